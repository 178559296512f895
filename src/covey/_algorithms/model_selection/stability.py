"""Cluster-wise stability: the Jaccard similarity of each cluster to its best match under subsampling."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from covey._algorithms.model_selection.agglomeration import Dendrogram
from covey._algorithms.model_selection.gap_statistic import GaussianCopulaNull
from covey._algorithms.model_selection.proposals import Proposal
from covey._algorithms.model_selection.representation import Representation
from covey._algorithms.model_selection.search_sample import SearchSample
from covey._utils.arrays import FloatArray, IntArray

_SUBSAMPLE_FRACTION = 0.8
# Each subsample is clustered again, so these three trade precision against time.
_MAX_SUBSAMPLE_SIZE = 2000
_N_SUBSAMPLES = 4
_N_NULL_SUBSAMPLES = 2


class _Subsample(NamedTuple):
    indices: IntArray
    sample: SearchSample


class StabilityEstimator:
    """Subsamples of a representation and of its null, drawn on first use and shared by its candidates."""

    def __init__(self, representation: Representation, rng: np.random.Generator) -> None:
        self._representation = representation
        self._rng = rng
        self._dendrograms: dict[tuple[object, ...], Dendrogram] = {}

    def estimate_stability(self, proposal: Proposal, labels: IntArray) -> tuple[FloatArray, float]:
        """Return the stability of each cluster, and the mean stability of the same method on null data."""
        null_labels = self._cluster_sample(proposal, self._null_sample, labels.max() + 1)
        null_stability = self._compute_mean_jaccard(proposal, null_labels, self._null_subsamples)
        return self._compute_mean_jaccard(proposal, labels, self._subsamples), float(null_stability.mean())

    @cached_property
    def _subsamples(self) -> list[_Subsample]:
        return [self._draw_subsample(self._representation.sample) for _ in range(_N_SUBSAMPLES)]

    @cached_property
    def _null_sample(self) -> SearchSample:
        max_samples = int(_MAX_SUBSAMPLE_SIZE / _SUBSAMPLE_FRACTION)
        return GaussianCopulaNull(self._representation, max_samples).draw_sample(self._rng)

    @cached_property
    def _null_subsamples(self) -> list[_Subsample]:
        return [self._draw_subsample(self._null_sample) for _ in range(_N_NULL_SUBSAMPLES)]

    def _draw_subsample(self, sample: SearchSample) -> _Subsample:
        size = np.clip(int(_SUBSAMPLE_FRACTION * sample.n_samples), 2, _MAX_SUBSAMPLE_SIZE)
        indices = self._rng.permutation(sample.n_samples)[:size]
        seed = int(self._rng.integers(2**31))
        return _Subsample(indices, SearchSample(sample.points[indices], seed, sample.rows[indices]))

    def _cluster_sample(self, proposal: Proposal, sample: SearchSample, n_clusters: int) -> IntArray:
        """Apply the proposal's method to `sample`, and merge down to at most `n_clusters` clusters."""
        key = (proposal.partition_sample, proposal.compute_merge_weights, sample)
        if key not in self._dendrograms:
            subcluster_labels = proposal.partition_sample(sample)
            if subcluster_labels.max() < n_clusters:
                return subcluster_labels
            self._dendrograms[key] = proposal.merge_subclusters(sample, subcluster_labels)
        dendrogram = self._dendrograms[key]
        return dendrogram.get_labels(max(dendrogram.n_subclusters - n_clusters, 0))

    def _compute_mean_jaccard(
        self, proposal: Proposal, labels: IntArray, subsamples: list[_Subsample]
    ) -> FloatArray:
        """Return each cluster's Jaccard similarity to its best match, averaged over `subsamples`."""
        n_clusters = int(labels.max()) + 1
        similarities = []
        for indices, sample in subsamples:
            pair_codes = labels[indices] * n_clusters + self._cluster_sample(proposal, sample, n_clusters)
            intersections = np.bincount(pair_codes, minlength=n_clusters**2).reshape(n_clusters, n_clusters)
            unions = intersections.sum(axis=1)[:, None] + intersections.sum(axis=0) - intersections
            similarities.append((intersections / np.maximum(unions, 1)).max(axis=1))
        return np.mean(similarities, axis=0)
