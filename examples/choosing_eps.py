"""Choosing DBSCAN's radius.

The k-distance plot sorts the rows by the distance to their tenth nearest neighbor. The curve is flat within
the clusters and steep in the noise, and `eps="auto"` selects the knee between the two.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from covey import plot
from covey.cluster import DBSCAN

moons, _ = make_moons(1500, noise=0.06, random_state=0)
X = np.vstack([moons, np.random.default_rng(0).uniform((-1.5, -1), (2.5, 1.5), (200, 2))])
model = DBSCAN(eps="auto", min_samples=10).fit(X)

_, (left, right) = plt.subplots(1, 2, figsize=(11, 3.9), layout="constrained")
plot.k_distance(model, ax=left)
plot.scatter(X, model, legend=False, ax=right).set_axis_off()
plt.savefig("choosing_eps.png")
