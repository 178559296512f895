"""The `find_components` workflow."""
