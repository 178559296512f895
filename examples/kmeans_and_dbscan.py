"""k-means compared with DBSCAN and HDBSCAN.

k-means is given the true number of clusters, and still splits those that are not spherical. The
density-based methods are given no count: they follow dense regions of any shape, and label outliers as
noise, in gray.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs, make_circles, make_moons

from covey import plot
from covey.cluster import DBSCAN, HDBSCAN, KMeans

blobs, blob_labels = make_blobs(900, centers=[(-4, 0), (0, 0), (4, 0)], cluster_std=0.5, random_state=0)
datasets = {
    "Moons": make_moons(900, noise=0.06, random_state=0),
    "Circles": make_circles(900, noise=0.05, factor=0.45, random_state=0),
    "Blobs": make_blobs(900, centers=[(-3, -2), (3, -2), (0, 3)], cluster_std=0.8, random_state=0),
    "Stretched blobs": (blobs @ [[0.5, 0], [2.8, 3.8]], blob_labels),
}
dbscan = DBSCAN(eps="auto", min_samples=10)
hdbscan = HDBSCAN(min_cluster_size=30, min_samples=10, copy=True)

_, axes = plt.subplots(3, 4, figsize=(10, 8.4), layout="constrained")
for column, (title, (X, y_true)) in zip(axes.T, datasets.items(), strict=True):
    kmeans = KMeans(y_true.max() + 1, random_state=0)
    for ax, model in zip(column, [kmeans, dbscan, hdbscan], strict=True):
        plot.scatter(X, model.fit(X), reference=y_true, legend=False, ax=ax)
        ax.set_title(f"{title}: {type(model).__name__}", fontsize="medium")
        ax.set_axis_off()
plt.savefig("kmeans_and_dbscan.png")
