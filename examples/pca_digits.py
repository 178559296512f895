"""Principal components of handwritten digits.

Each image is the mean plus a weighted sum of the components. The first few capture the main strokes, and a
third of the 64 are enough to recognize the digit. The data are Alpaydin and Kaynak's, as shipped with
scikit-learn.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from covey import plot
from covey.decomposition import PCA

digits = load_digits()
pca = PCA().fit(digits.data)

top, bottom = plt.figure(figsize=(11, 6), layout="constrained").subfigures(
    2, 1, height_ratios=[1, 2.5], hspace=0.05
)
left, right = bottom.subfigures(1, 2, width_ratios=[1, 1.15], wspace=0.04)
plot.component_images(pca, (8, 8), n_components=7, ax=top.subplots(1, 8))
plot.explained_variance(pca, keep=0.9, ax=left.subplots())
plot.reconstructions(pca, digits.images[[3, 4, 6]], n_components=[2, 8, 21], ax=right.subplots(3, 4))
plt.savefig("pca_digits.png")
