"""Two-dimensional projections that keep labeled clusters apart."""

import numpy as np

from covey._algorithms.pca.fit import fit_pca
from covey._algorithms.scaling.standardization import standardize_columns
from covey._backend.block_matrix import ArrayMatrix
from covey._utils.arrays import FloatArray, IntArray

# With more components per row, some direction separates any labels by chance.
_MAX_COMPONENTS = 40
_MIN_ROWS_PER_COMPONENT = 10
# Relative to the mean within-cluster variance. Without it, whitening would let a direction in which no
# cluster varies, such as a one-hot column, dominate the projection.
_RIDGE = 0.05
# Added to the squared distance of two centroids, so that the weight of a close pair stays bounded.
_SQ_DISTANCE_OFFSET = 16
_N_SMACOF_ITERATIONS = 150
# A cluster's standard deviation in the layout, relative to the median distance between adjacent clusters.
_CLUSTER_SPREAD = 0.16
# The neighbor accuracy takes quadratic time, so it is computed on at most this many points.
_MAX_SCORED_POINTS = 700


def project_principal_components(X: FloatArray) -> FloatArray:
    """Return the leading principal component scores, with at least two columns and unit overall variance."""
    matrix = ArrayMatrix(X)
    n_components = min(*X.shape, max(min(len(X) // _MIN_ROWS_PER_COMPONENT, _MAX_COMPONENTS), 2))
    scores = fit_pca(matrix, n_components).compute_scores(matrix)
    return np.pad(scores, ((0, 0), (0, max(2 - scores.shape[1], 0)))) / (scores.std() or 1)


def project_discriminant(X: FloatArray, labels: IntArray) -> FloatArray:
    """Project on two linear discriminants, by a weighted pairwise Fisher criterion.

    The weights keep distant pairs of clusters from dominating close pairs. See Loog, Duin and Haeb-Umbach
    (2001), doi:10.1109/34.935849.
    """
    X_whitened, centroids, _ = _whiten_within_clusters(X, labels)
    weights = 1 / (_compute_distances(centroids, centroids) ** 2 + _SQ_DISTANCE_OFFSET)
    between_scatter = centroids.T @ (np.diag(weights.sum(axis=1)) - weights) @ centroids
    # Two clusters determine only one axis. The tie is broken toward the largest within-cluster variance.
    tie_breaker = 1e-6 * np.diag(np.arange(len(between_scatter)))
    return X_whitened @ _compute_leading_axes(between_scatter + tie_breaker)


def compute_cluster_layout(X: FloatArray, labels: IntArray) -> FloatArray:
    """Return a nonlinear layout, for more clusters than a linear projection can separate.

    The centroids are embedded by multidimensional scaling. Each row is drawn at the mean of their positions,
    weighted by its responsibilities, so overlap shows as points between clusters. Its offset along its own
    cluster's principal axes is then added.
    """
    X_whitened, centroids, cluster_indices = _whiten_within_clusters(X, labels)
    positions = _embed_centroids(centroids)
    spacing = np.median(np.sort(_compute_distances(positions, positions), axis=1)[:, 1])
    log_densities = -(_compute_distances(X_whitened, centroids) ** 2) / 2
    densities = np.exp(log_densities - log_densities.max(axis=1, keepdims=True))
    coordinates = densities @ positions / densities.sum(axis=1, keepdims=True)
    cluster_indices = np.where(cluster_indices >= 0, cluster_indices, densities.argmax(axis=1))
    for index, centroid in enumerate(centroids):
        is_member = cluster_indices == index
        residuals = X_whitened[is_member] - centroid
        offsets = residuals @ _compute_leading_axes(residuals.T @ residuals)
        coordinates[is_member] += _CLUSTER_SPREAD * spacing * offsets / (offsets.std() or 1)
    return coordinates


def compute_neighbor_accuracy(coordinates: FloatArray, labels: IntArray) -> float:
    """Return the leave-one-out nearest-neighbor accuracy of `labels` in a view, ignoring noise."""
    rows = np.flatnonzero((labels >= 0) & np.isfinite(coordinates).all(axis=1))
    rows = rows[:: len(rows) // _MAX_SCORED_POINTS + 1]
    if len(rows) < 2:
        return 0
    points = standardize_columns(coordinates[rows])
    distances = _compute_distances(points, points)
    np.fill_diagonal(distances, np.inf)
    return float(np.mean(labels[rows][distances.argmin(axis=1)] == labels[rows]))


def _whiten_within_clusters(X: FloatArray, labels: IntArray) -> tuple[FloatArray, FloatArray, IntArray]:
    """Whiten by the pooled within-cluster covariance.

    Returns the whitened rows, the whitened centroids, and each row's centroid index (-1 for noise).
    """
    unique_labels = np.unique(labels[labels >= 0])
    cluster_indices = np.where(labels >= 0, np.searchsorted(unique_labels, labels), -1)
    centroids = np.array([X[labels == label].mean(axis=0) for label in unique_labels])
    residuals = (X - centroids[cluster_indices])[cluster_indices >= 0]
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    whitening = axes / np.sqrt(variances + _RIDGE * variances.mean() + 1e-9)
    return X @ whitening, centroids @ whitening, cluster_indices


def _embed_centroids(centroids: FloatArray) -> FloatArray:
    """Embed by stress majorization (SMACOF) on square-root distances, starting from the principal axes."""
    distances = _compute_distances(centroids, centroids)
    target_distances = np.sqrt(distances / (distances.mean() or 1))
    positions = centroids @ _compute_leading_axes(np.cov(centroids.T))
    positions += np.random.default_rng(0).normal(size=positions.shape) * 1e-3  # Separates equal positions.
    for _ in range(_N_SMACOF_ITERATIONS):
        ratios = target_distances / np.maximum(_compute_distances(positions, positions), 1e-3)
        np.fill_diagonal(ratios, 0)
        positions = (ratios.sum(axis=1)[:, None] * positions - ratios @ positions) / len(positions)
    return positions


def _compute_distances(A: FloatArray, B: FloatArray) -> FloatArray:
    """Return pairwise Euclidean distances in NumPy: accurate enough for a plot, and no kernel to compile."""
    return np.sqrt(np.maximum((A**2).sum(axis=1)[:, None] + (B**2).sum(axis=1) - 2 * A @ B.T, 0))


def _compute_leading_axes(scatter: FloatArray) -> FloatArray:
    """Return the eigenvectors of the two largest eigenvalues, as columns."""
    return np.linalg.eigh(scatter)[1][:, :-3:-1]
