"""Pair plots of Iris, by species and by k-means.

One species is separated in every pair of columns. The other two overlap, and k-means, which does not see
the species, places their boundary slightly differently. The data are Fisher's (1936), as shipped with
scikit-learn.
"""

import matplotlib.pyplot as plt
import polars as pl
from sklearn.datasets import load_iris

from covey import plot
from covey.cluster import KMeans

iris = load_iris()
X = pl.DataFrame(iris.data, schema=[name.removesuffix(" (cm)") for name in iris.feature_names])
species = iris.target_names[iris.target]
model = KMeans(3, random_state=0).fit(X)

left, right = plt.figure(figsize=(12.5, 6.4), layout="constrained").subfigures(1, 2, wspace=0.04)
left.suptitle("The species")
plot.pair_plot(X, species, ax=left.subplots(4, 4))
right.suptitle("k-means, with its centers")
plot.pair_plot(X, model, reference=species, ax=right.subplots(4, 4))  # Colors match the species.
plt.savefig("iris_pairs.png")
