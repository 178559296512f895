"""One reader per input format. Each returns a `Source`."""
