"""Three failure modes of k-means.

It returns as many clusters as requested, it assumes that they are spherical, and its boundaries are linear.
It reports none of this: each fit below converged without a warning.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs, make_moons

from covey import plot
from covey.cluster import KMeans

blobs, blob_labels = make_blobs(900, centers=[(-4, 0), (0, 0), (4, 0)], cluster_std=0.6, random_state=0)
triangle, triangle_labels = make_blobs(
    900, centers=[(-3, -2), (3, -2), (0, 3)], cluster_std=0.9, random_state=0
)
cases = {
    "The wrong k": (triangle, triangle_labels, 4),
    "Stretched blobs": (blobs @ [[0.5, 0], [2.4, 3.2]], blob_labels, 3),
    "Moons": (*make_moons(900, noise=0.07, random_state=0), 2),
}

_, axes = plt.subplots(1, 3, figsize=(11, 3.9), layout="constrained")
for ax, (title, (X, y_true, k)) in zip(axes, cases.items(), strict=True):
    plot.scatter(X, KMeans(k, random_state=0).fit(X), reference=y_true, legend=False, ax=ax)
    ax.set_title(title)
    ax.set_axis_off()
plt.savefig("kmeans_failing.png")
