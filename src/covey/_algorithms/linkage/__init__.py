"""Exact agglomerative clustering.

Each module imports only those before it:

- `chain`: the nearest-neighbor chain, which decides the merges whatever finds the neighbors.
- `distance_matrix`: the chain on the distance matrix, for Ward, average and complete linkage.
- `centroid_tree`: the chain on a k-d tree of centroids, for Ward linkage on few columns.
- `ward`: Ward linkage in bounded memory, which chooses among those and batched searches.
- `hierarchy`: `build_hierarchy` is the entry point. `density.dendrogram` cuts its result.
"""
