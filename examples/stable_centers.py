"""The stability of centers, for k from 1 to 6.

k-means is restarted 100 times from random rows. With too few centers, runs disagree on which blobs to
merge; with too many, on which to split and how. At the true k nearly all runs agree, but all do at k = 1
too: stability can reject a value of k, but cannot confirm one.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs

from covey import plot

X, _ = make_blobs(900, centers=[(-3, -1.7), (3, -1.7), (0, 3.5)], cluster_std=1.1, random_state=0)
plot.restarts(X, range(1, 7), n_restarts=100)
plt.savefig("stable_centers.png")
