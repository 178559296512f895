"""Nearest-neighbor search, from one column to thousands.

`knn` is the entry point. It chooses between two indexes, which both order their results with `sorting`.

The k-d tree, where each module imports only those before it:

- `ordering`: recursive median splits, which give each row its position in the tree.
- `filters`: float32 lower bounds on the distances between high-dimensional rows.
- `kdtree`: construction of the tree.
- `queries`: preparation of query rows, and their distribution over threads.
- `traversal`: the steps that kernels compose to visit nodes and scan leaves.
- `search` and `radius`: the k nearest neighbors, and all within a radius.

The inverted file, likewise:

- `residual_codes`: 8-bit codes, whose dot products bound distances.
- `candidates`: the nearest points so far.
- `cell_scan`: cells of nearby rows, and the scan of a cell for a batch of queries.
- `inverted_file`: k-means cells, and the choice of those to scan, exactly or approximately.
"""
