"""Eigenfaces.

The leading components of 39 people's faces capture lighting, and later ones capture facial features. They
can reconstruct a fortieth, held-out person, though a recognizable face takes a hundred or more.

    python pca_faces.py olivetti.npz

The faces are from AT&T Laboratories Cambridge, ten of each of 40 people. To make the file:

    numpy.savez("olivetti.npz", images=sklearn.datasets.fetch_olivetti_faces().images)
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from covey import plot
from covey.decomposition import PCA

if len(sys.argv) != 2:
    sys.exit(__doc__)
faces = np.load(sys.argv[1])["images"]
train = faces[:-10]
test = faces[-10:]
pca = PCA(300, random_state=0).fit(train.reshape(len(train), -1))

top, bottom = plt.figure(figsize=(10, 7.6), layout="constrained").subfigures(2, 1, hspace=0.05)
plot.component_images(pca, faces.shape[1:], ax=top.subplots(2, 6))
plot.reconstructions(pca, test[:2], n_components=[3, 10, 30, 100, 300], ax=bottom.subplots(2, 6))
plt.savefig("pca_faces.png")
