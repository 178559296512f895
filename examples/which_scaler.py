"""Choosing a scaler.

k-means sums squared differences, so the column with the largest scale dominates. Scaling by the standard
deviation or the range corrects that, unless outliers inflate them; scaling by quantiles is less precise,
but robust. Only whitening, which also rotates the data, corrects correlated columns, and no scaler
separates curved clusters. ARI is the adjusted Rand index against the true labels: 0 for chance, 1 for a
perfect match.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs, make_moons
from sklearn.pipeline import make_pipeline

from covey import plot
from covey.cluster import KMeans
from covey.decomposition import PCA
from covey.preprocessing import MinMaxScaler, QuantileTransformer, RobustScaler, StandardScaler

X, y = make_blobs(500, centers=[(0, -3), (0, 3)], cluster_std=0.8, random_state=0)
mixed_units = (X + np.outer(y, [1.3, 0])) * [1000, 1]
with_outliers = mixed_units.copy()
with_outliers[:4, 1] = [50, 54, -52, -56]
datasets = {
    "Mixed units": (mixed_units, y),
    "And outliers, out of view": (with_outliers, y),
    "Tilted": (X @ [[4, 4], [-0.35, 0.35]], y),
    "Moons": make_moons(500, noise=0.07, random_state=0),
}
scalers = {
    "StandardScaler": StandardScaler(),
    "MinMaxScaler": MinMaxScaler(),
    "RobustScaler": RobustScaler(),
    "QuantileTransformer": QuantileTransformer(n_quantiles=100),
    "PCA(whiten=True)": PCA(whiten=True),
}

kmeans = KMeans(2, n_init=10, random_state=0)
methods = {"No scaler": kmeans} | {name: make_pipeline(scaler, kmeans) for name, scaler in scalers.items()}
for ax in plot.compare(datasets, methods)[1]:
    ax.set_ylim(-6, 6)
plt.savefig("which_scaler.png")
