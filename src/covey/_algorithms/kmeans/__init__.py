"""k-means. `fit` initializes the centers, and `lloyd` iterates from them with the kernels of `assignment`."""
