"""The `quantize` and `find_palette` workflows."""
