"""A million points.

Above 10,000 rows, `scatter` rasterizes the points into per-pixel counts. Every row is drawn: dense regions
are darker, and a single outlier is still visible.
"""

import matplotlib.pyplot as plt
import numpy as np

from covey import plot
from covey.cluster import DBSCAN

rng = np.random.default_rng(0)
n_rows = 1_000_000
radius = rng.uniform(0.15, 1, n_rows)
angle = 5.5 * radius + rng.integers(5, size=n_rows) * 2 * np.pi / 5
X = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
X += rng.normal(scale=0.003 + 0.017 * radius[:, None], size=(n_rows, 2))
X[:6000] = rng.uniform(-1.1, 1.1, (6000, 2))

_, ax = plt.subplots(figsize=(6, 6), layout="constrained")
plot.scatter(X, DBSCAN(0.008, min_samples=25).fit(X), legend=False, ax=ax).set_axis_off()
plt.savefig("million_points.png")
