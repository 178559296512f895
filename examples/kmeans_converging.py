"""Convergence of k-means.

Lloyd's algorithm alternates two steps: assign each row to its nearest center, and move each center to the
mean of its rows. Neither can increase the inertia, so it converges, here even from four initial centers in
one corner.
"""

from sklearn.datasets import make_blobs

from covey import plot

X, _ = make_blobs(700, centers=[(-4, -3), (-3, 3.5), (3.5, 3), (4, -3.5)], cluster_std=1.25, random_state=0)
initial_centers = [(-6.5, -1), (-5.5, -4), (-3, -3), (-1.5, -5.5)]
plot.kmeans_animation(X, 4, init=initial_centers, out="kmeans_converging.gif")
