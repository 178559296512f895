"""The `find_features` workflow."""
