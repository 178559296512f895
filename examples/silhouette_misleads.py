"""Where the silhouette score misleads.

It rewards clusters that are compact and well separated, so on concentric rings it prefers a linear split to
the rings themselves. `density_score` measures distance along dense paths instead, and ranks the two
correctly.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_circles

from covey import plot
from covey.cluster import DBSCAN, KMeans
from covey.metrics import density_score, silhouette_score

X, y_true = make_circles(1000, noise=0.04, factor=0.45, random_state=0)
models = {"k-means": KMeans(2, random_state=0), "DBSCAN": DBSCAN(0.15)}

_, axes = plt.subplots(2, 2, figsize=(9, 7), width_ratios=[1, 1.3], layout="constrained")
for (left, right), (name, model) in zip(axes, models.items(), strict=True):
    labels = model.fit_predict(X)
    plot.scatter(X, labels, reference=y_true, legend=False, ax=left).set_title(name)
    left.set_axis_off()
    plot.silhouette(X, labels, reference=y_true, ax=right).set_xlim(-0.5, 1)
    right.set_title(
        f"silhouette {silhouette_score(X, labels):.2f}, density score {density_score(X, labels):.2f}"
    )
plt.savefig("silhouette_misleads.png")
