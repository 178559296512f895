"""Scale-free statistics of one partition, from which the selector's features are derived."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from covey._algorithms.model_selection.representation import Representation
from covey._algorithms.model_selection.search_sample import compute_sampled_silhouettes
from covey._utils.arrays import FloatArray, IntArray

_RELATIVE_RIDGE = 1e-3  # Keeps the log determinant of a singular scatter matrix finite.
_EPSILON = 1e-9
_MAX_DISCRETE_VALUES = 12
_MAX_PROBED_ROWS = 200  # Enough to tell a discrete column from a continuous one.
# Bounds the time of the per-column statistics. Among more columns, no single one decides a partition.
_MAX_EXAMINED_COLUMNS = 200


class PartitionStatistics(NamedTuple):
    # Of the sizes.
    log_n_clusters: float
    entropy: float  # In nats.
    balance: float  # The entropy over its maximum.
    max_fraction: float
    min_fraction: float
    # Of the distances, between the manifold's points and in its embedding.
    silhouette: float
    negative_silhouette_fraction: float
    umap_silhouette: float
    explained_variance: float
    log_calinski_harabasz: float  # Per sample.
    # Of the neighbor graph.
    modularity: float
    mean_conductance: float
    max_conductance: float
    # Per sample, in nats: how much better a mixture with tied covariance fits than a single Gaussian.
    likelihood_gain: float
    bic_gain: float
    # The largest fraction of a column's variance that the partition explains, and the median over that.
    max_column_r2: float
    relative_median_column_r2: float
    # Of the representation.
    log_n_samples: float
    log_n_columns: float
    discrete_fraction: float


class PartitionEvaluator:
    """Computes `PartitionStatistics` in one representation."""

    def __init__(self, representation: Representation) -> None:
        self._sample = representation.sample
        self._manifold = self._sample.manifold
        self._edges = self._manifold.umap.graph.tocoo()
        self._vertex_rows = self._manifold.umap.first_indices
        self._scatter = self._sample.points.T @ self._sample.points

        rows = representation.rows
        self._n_columns = rows.shape[1]
        columns = rows[:, :_MAX_EXAMINED_COLUMNS]
        self._columns = columns - columns.mean(axis=0)
        self._column_scatter = np.square(self._columns).sum(axis=0) + _EPSILON
        n_values = np.count_nonzero(np.diff(np.sort(columns[:_MAX_PROBED_ROWS], axis=0), axis=0), axis=0) + 1
        self._discrete_fraction = float(np.mean(n_values <= _MAX_DISCRETE_VALUES))
        self._total_scatter = np.square(self._manifold.points).sum() + _EPSILON

    def compute_statistics(self, labels: IntArray) -> PartitionStatistics:
        """`labels` are consecutive from 0, and have two or more clusters."""
        n_samples = len(labels)
        sizes = np.bincount(labels)
        n_clusters = len(sizes)
        fractions = sizes / n_samples
        entropy = -float(fractions @ np.log(fractions))
        # Its product with centered points is a square root of their between-cluster scatter matrix.
        indicator = csr_array((sizes[labels] ** -0.5, (labels, np.arange(n_samples))))

        explained = np.square(indicator @ self._manifold.points).sum() / self._total_scatter
        explained = np.clip(explained, _EPSILON, 1 - _EPSILON)
        degrees_ratio = max(n_samples - n_clusters, 1) / (n_clusters - 1) / n_samples
        likelihood_gain = self._compute_log_determinant_ratio(indicator @ self._sample.points) / 2 - entropy
        n_parameters = (n_clusters - 1) * (self._sample.n_features + 1)
        column_r2 = np.square(indicator @ self._columns).sum(axis=0) / self._column_scatter
        silhouettes = compute_sampled_silhouettes(self._manifold.points, labels)
        modularity, conductances = self._measure_graph_cut(labels[self._vertex_rows], n_clusters)
        return PartitionStatistics(
            log_n_clusters=np.log(n_clusters),
            entropy=entropy,
            balance=entropy / np.log(n_clusters),
            max_fraction=fractions.max(),
            min_fraction=fractions.min(),
            silhouette=silhouettes.mean(),
            negative_silhouette_fraction=float(np.mean(silhouettes < 0)),
            umap_silhouette=compute_sampled_silhouettes(self._manifold.embedding, labels).mean(),
            explained_variance=explained,
            log_calinski_harabasz=np.log(explained / (1 - explained) * degrees_ratio).clip(-10, 10),
            modularity=modularity,
            mean_conductance=conductances.mean(),
            max_conductance=conductances.max(),
            likelihood_gain=likelihood_gain,
            bic_gain=likelihood_gain - n_parameters * np.log(n_samples) / (2 * n_samples),
            max_column_r2=column_r2.max(),
            relative_median_column_r2=np.median(column_r2) / (column_r2.max() + _EPSILON),
            log_n_samples=np.log(n_samples),
            log_n_columns=np.log(self._n_columns),
            discrete_fraction=self._discrete_fraction,
        )

    def _compute_log_determinant_ratio(self, between_root: FloatArray) -> float:
        """Return log(det(total scatter) / det(within-cluster scatter)), which is -log of Wilks' lambda."""
        n_features = len(self._scatter)
        total = self._scatter + _RELATIVE_RIDGE * self._scatter.trace() / n_features * np.eye(n_features)
        within = total - between_root.T @ between_root
        return np.linalg.slogdet(total)[1] - np.linalg.slogdet(within)[1]

    def _measure_graph_cut(self, vertex_labels: IntArray, n_clusters: int) -> tuple[float, FloatArray]:
        """Return the modularity, and the fraction of each cluster's edge weight that leaves it."""
        sources = vertex_labels[self._edges.row]
        is_internal = sources == vertex_labels[self._edges.col]
        volumes = np.bincount(sources, self._edges.data, n_clusters) + _EPSILON
        internal = np.bincount(sources, self._edges.data * is_internal, n_clusters)
        modularity = internal.sum() / volumes.sum() - np.square(volumes / volumes.sum()).sum()
        return modularity, 1 - internal / volumes
