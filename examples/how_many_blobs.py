"""Choosing the number of clusters.

Inertia decreases with every added cluster, so it offers at most an elbow. The silhouette score has a
maximum, and the silhouette plot shows how well each cluster is separated. `find_clusters` selects k itself.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs

import covey
from covey import plot

centers = [(-6, -3), (-4.5, 4), (1, -0.5), (6.5, 4), (6.5, -4)]
X, _ = make_blobs([260, 180, 300, 120, 200], centers=centers, cluster_std=1.15, random_state=0)
result = covey.find_clusters(X)
print(result)

_, axes = plt.subplots(2, 2, figsize=(10, 7.4), layout="constrained")
plot.score_by_k(X, range(1, 11), score="inertia", ax=axes[0, 0]).set_title("Inertia bends")
plot.score_by_k(X, range(2, 11), ax=axes[0, 1]).set_title("The silhouette peaks")
plot.scatter(X, result.labels, legend=False, ax=axes[1, 0]).set_title(
    f"find_clusters: {result.n_clusters}, {result.verdict}"
)
plot.silhouette(X, result.labels, ax=axes[1, 1]).set_title("Each row's silhouette")
plt.savefig("how_many_blobs.png")
