"""The `find_clusters` workflow, and the model that labels new rows."""
