"""Column statistics, which skip NaN, and the per-column maps built from them, which propagate it."""
