"""DBSCAN, HDBSCAN and the DISCO score, built on the neighbor search."""
