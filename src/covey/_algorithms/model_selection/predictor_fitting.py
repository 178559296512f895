"""Fits a predictor that extends a partition of the search sample to any row.

Predictors are saved, so no parameter may be a single row: each mean averages MIN_GROUP_SIZE or more rows.
"""

import hashlib
from dataclasses import replace

import numpy as np

from covey._algorithms.kmeans.fit import fit_kmeans
from covey._algorithms.microaggregation import (
    MIN_GROUP_SIZE,
    average_order_statistics,
    compute_group_means,
    drop_small_groups,
    split_groups,
)
from covey._algorithms.mixture.em import MixtureFit
from covey._algorithms.model_selection.candidates import Candidate
from covey._algorithms.model_selection.graph import compute_neighbor_agreement, link_subclusters
from covey._algorithms.model_selection.predictors import (
    ClusterPredictor,
    GaussianPredictor,
    PrototypePredictor,
)
from covey._algorithms.model_selection.proposals import refit_mixture
from covey._algorithms.model_selection.representation import Representation
from covey._algorithms.model_selection.scoring import compute_adjusted_rand_index
from covey._backend.block_matrix import ArrayMatrix
from covey._utils.arrays import IntArray

# A refitted mixture replaces a partition if it cuts at most this many times as many neighbor edges,
_MAX_CUT_RATIO = 1.1
# and agrees with it to this adjusted Rand index.
_MIN_REFIT_ARI = 0.8

# Noise thresholds. For a Gaussian, in multiples of the typical Mahalanobis distance, √n_features.
_GAUSSIAN_RADIUS_FACTOR = 3.2
# For prototypes, in multiples of the cluster's median core distance. Stricter if there is background noise.
_PROTOTYPE_RADIUS_FACTOR = 6
_NOISY_PROTOTYPE_RADIUS_FACTOR = 2.7
_NOISY_BACKGROUND_FRACTION = 0.03
# For a partition of the manifold, in multiples of the cluster's RMS distance to its prototypes.
_MANIFOLD_RADIUS_FACTOR = 4
# For the whole row, in multiples of the distance of the farthest searched rows from their mean.
_MAX_NORM_FACTOR = 2

# Of the distance to the nearest other mean. Below one half, a cluster keeps the row at its true mean.
_DISPLACEMENT_FRACTION = 0.3

_MAX_MANIFOLD_PROTOTYPES = 600  # Trades fidelity to the partition against the time to label a row.

_REG_VARIANCE = 1e-7  # Keeps the covariance invertible when the inertia is 0.


def fit_predictor(candidate: Candidate) -> ClusterPredictor:
    """Return one Gaussian per cluster if that reproduces the partition, and prototypes otherwise."""
    representation = candidate.pool.representation
    fit = candidate.proposal.mixture_fit
    if candidate.proposal.family in ("umap", "louvain"):
        return _fit_manifold_prototypes(candidate)
    if fit is None or len(fit.mixture.weights) != candidate.n_clusters:
        fit = refit_mixture(representation.sample, candidate.labels)
        if not _is_faithful_refit(fit.labels, candidate) and (predictor := _fit_prototypes(candidate)):
            return predictor
    return _make_mixture_predictor(representation, fit)


def fit_kmeans_predictor(representation: Representation, n_clusters: int) -> ClusterPredictor:
    """Fit k-means to the unjittered rows. Return it as equal spherical Gaussians that label every row."""
    points = representation.project_rows()
    n_features = points.shape[1]
    fit = fit_kmeans(ArrayMatrix(points), n_clusters, np.random.RandomState(representation.sample.seed))
    variance = fit.inertia / points.size + _REG_VARIANCE
    predictor = GaussianPredictor(
        representation.origin,
        representation.axes,
        clusters=np.arange(n_clusters, dtype=np.int32),
        radii=np.full(n_clusters, np.inf),
        weights=np.full(n_clusters, 1 / n_clusters),
        means=fit.centers,
        covariances=np.tile(np.eye(n_features) * variance, (n_clusters, 1, 1)),
        max_norm=_compute_max_norm(representation),
        has_noise=False,
    )
    predictor = _mask_small_clusters(predictor, representation)
    # The segments share one variance, but a wide one must not have its own rows flagged as outliers.
    labels = predictor.predict(representation.rows).labels
    sq_distances = ((points - predictor.means[labels]) ** 2).mean(axis=1)
    variances = np.bincount(labels, sq_distances, n_clusters) / np.bincount(labels, None, n_clusters).clip(1)
    relative_stds = np.sqrt(np.maximum(variances / variance, 1))
    return replace(predictor, radii=_get_gaussian_radius(n_features) * relative_stds)


def make_constant_predictor(n_columns: int) -> ClusterPredictor:
    """Return a predictor that projects every row onto the mean of a single Gaussian."""
    return GaussianPredictor(
        origin=np.zeros(n_columns),
        axes=np.zeros((1, n_columns)),
        clusters=np.zeros(1, np.int32),
        radii=np.full(1, np.inf),
        weights=np.ones(1),
        means=np.zeros((1, 1)),
        covariances=np.ones((1, 1, 1)),
        has_noise=False,
    )


def _is_faithful_refit(labels: IntArray, candidate: Candidate) -> bool:
    graph = candidate.pool.sample.graph
    cut_fraction = 1 - compute_neighbor_agreement(graph, labels).mean()
    original_cut_fraction = 1 - compute_neighbor_agreement(graph, candidate.labels).mean()
    return (
        cut_fraction <= _MAX_CUT_RATIO * original_cut_fraction
        and compute_adjusted_rand_index(labels, candidate.labels) >= _MIN_REFIT_ARI
        and len(np.unique(labels)) == candidate.n_clusters
    )


def _get_gaussian_radius(n_features: int) -> float:
    return _GAUSSIAN_RADIUS_FACTOR * max(n_features, 2) ** 0.5


def _compute_max_norm(representation: Representation) -> float:
    norms = np.sort(np.linalg.norm(representation.jittered_rows - representation.origin, axis=1))
    return _MAX_NORM_FACTOR * float(average_order_statistics(norms, np.ones(1))[0])


def _make_mixture_predictor(representation: Representation, fit: MixtureFit) -> ClusterPredictor:
    n_clusters, n_features = fit.mixture.means.shape
    predictor = GaussianPredictor(
        representation.origin,
        representation.axes,
        clusters=np.arange(n_clusters, dtype=np.int32),
        radii=np.full(n_clusters, _get_gaussian_radius(n_features)),
        weights=fit.mixture.weights,
        means=fit.mixture.means,
        covariances=np.broadcast_to(fit.mixture.covariances, (n_clusters, n_features, n_features)).copy(),
        max_norm=_compute_max_norm(representation),
    )
    return _mask_small_clusters(predictor, representation)


def _mask_small_clusters(predictor: GaussianPredictor, representation: Representation) -> GaussianPredictor:
    """Replace the Gaussian of each cluster under MIN_GROUP_SIZE rows, which would reveal those rows.

    It gets the pooled covariance, and the mean of the nearest MIN_GROUP_SIZE rows. If that changes any
    label, as in a tiny table, the mean is displaced in a random direction instead.
    """
    labels = predictor.predict(representation.rows).labels
    is_small = np.bincount(labels[labels >= 0], minlength=predictor.n_clusters) < MIN_GROUP_SIZE
    if not is_small.any():
        return predictor
    points = representation.project_rows()
    averaged = predictor.means.copy()
    displaced = predictor.means.copy()
    # The seed depends on the rows, so the displacement is reproducible from them but not from the model.
    rng = np.random.default_rng(list(hashlib.sha256(points.astype(np.float32).tobytes()).digest()))
    for cluster in np.flatnonzero(is_small):
        mean = predictor.means[cluster]
        nearest_rows = np.linalg.norm(points - mean, axis=1).argsort(kind="stable")[:MIN_GROUP_SIZE]
        averaged[cluster] = points[nearest_rows].mean(axis=0)
        spacing = np.linalg.norm(np.delete(predictor.means, cluster, axis=0) - mean, axis=1).min(
            initial=np.inf
        )
        direction = rng.normal(size=len(mean))
        length = rng.uniform(0.5, 1) * _DISPLACEMENT_FRACTION * spacing
        displaced[cluster] += length * direction / np.linalg.norm(direction)

    pooled = np.average(predictor.covariances, axis=0, weights=predictor.weights)
    masked = replace(
        predictor,
        covariances=np.where(is_small[:, None, None], pooled, predictor.covariances),
        radii=np.where(is_small, np.inf, predictor.radii),  # Its rows are no longer near its mean.
        means=averaged,
    )
    is_unchanged = np.array_equal(
        masked.predict(representation.rows).labels[labels >= 0], labels[labels >= 0]
    )
    return masked if is_unchanged else replace(masked, means=displaced)


def _fit_manifold_prototypes(candidate: Candidate) -> ClusterPredictor:
    """Average groups of each cluster's rows in the space of the neighbor graph, not in the embedding.

    The partition covers every row, so there is no noise.
    """
    manifold = candidate.pool.sample.manifold
    labels = candidate.labels
    sizes = np.bincount(labels)
    groups = split_groups(manifold.points, labels, max(_MAX_MANIFOLD_PROTOTYPES // len(sizes), 2))
    prototypes = compute_group_means(manifold.points, groups)
    sq_distances = np.square(manifold.points - prototypes[groups]).sum(axis=1)
    # The pooled term keeps a cluster of duplicates from flagging every similar row.
    variances = np.maximum(np.bincount(labels, sq_distances) / sizes, sq_distances.mean()) + _REG_VARIANCE

    graph = manifold.umap.graph
    vertex_labels = labels[manifold.umap.first_indices]
    is_internal = vertex_labels.repeat(np.diff(graph.indptr)) == vertex_labels[graph.indices]
    agreement = np.add.reduceat(graph.data * is_internal, graph.indptr[:-1]) / graph.sum(axis=1)
    row_statistics = np.column_stack([labels, (1 + agreement[manifold.umap.inverse].clip(0, 1)) / 2])
    group_labels, confidence = compute_group_means(row_statistics, groups).T
    clusters = group_labels.astype(np.int32)
    return PrototypePredictor(
        manifold.origin,
        manifold.axes,
        clusters=clusters,
        radii=_MANIFOLD_RADIUS_FACTOR * np.sqrt(variances[clusters]),
        points=prototypes,
        confidence=confidence.copy(),
        max_norm=_compute_max_norm(candidate.pool.representation),
        has_noise=False,
    )


def _fit_prototypes(candidate: Candidate) -> ClusterPredictor | None:
    """Average small groups of each cluster's rows. Return None if a cluster is too small to have a group."""
    pool = candidate.pool
    graph = pool.sample.graph
    points = pool.sample.points
    labels = candidate.labels
    n_clusters = candidate.n_clusters
    is_noisy = pool.best_mixture_fit.background_probability.mean() > _NOISY_BACKGROUND_FRACTION
    medians = np.array([np.median(graph.core_distances[labels == label]) for label in range(n_clusters)])
    radii = medians * (_NOISY_PROTOTYPE_RADIUS_FACTOR if is_noisy else _PROTOTYPE_RADIUS_FACTOR)
    expected = np.where(graph.core_distances <= radii[labels], labels, -1)
    row_statistics = np.column_stack([labels, (1 + compute_neighbor_agreement(graph, labels)) / 2])

    def make_predictor(groups: IntArray) -> PrototypePredictor:
        groups = split_groups(points, groups, max_parts=len(points))
        group_labels, confidence = compute_group_means(row_statistics, groups).T
        clusters = group_labels.astype(np.int32)
        return PrototypePredictor(
            pool.representation.origin,
            pool.representation.axes,
            clusters=clusters,
            radii=radii[clusters],
            points=compute_group_means(points, groups),
            confidence=confidence.copy(),
            max_norm=_compute_max_norm(pool.representation),
        )

    # Bisecting whole clusters gives the most compact groups, but can pair two turns of a thin spiral.
    # Groups of linked neighbors cannot.
    is_between_clusters = labels[graph.sources] != labels[graph.targets]
    linked = link_subclusters(graph, np.where(is_between_clusters, np.inf, graph.lengths), MIN_GROUP_SIZE)
    groupings = [drop_small_groups(expected)]
    groupings.append(drop_small_groups(np.where(expected < 0, -1, linked * n_clusters + labels)))
    predictors = [
        make_predictor(groups) for groups in groupings if len(np.unique(labels[groups >= 0])) == n_clusters
    ]
    rows = pool.representation.jittered_rows
    return max(predictors, key=lambda each: (each.predict(rows).labels == expected).sum(), default=None)
