"""Automatic choice of the clustering method and the cluster count. The entry point is `search.py`."""
