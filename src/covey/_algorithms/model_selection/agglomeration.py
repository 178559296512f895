"""Merges subclusters pairwise into a dendrogram, and tests the boundary that each merge removes."""

import heapq
from typing import NamedTuple

import numpy as np

from covey._algorithms.model_selection.boundaries import (
    UNDERSIZED_LOG_ODDS,
    BoundaryTest,
    compute_cluster_statistics,
    find_adjacent_pairs,
    test_boundary,
)
from covey._algorithms.model_selection.graph import compress_labels
from covey._algorithms.model_selection.search_sample import SearchSample
from covey._utils.arrays import FloatArray, IntArray


class Dendrogram(NamedTuple):
    """Subclusters, and the sequence of merges that reduces them to one cluster."""

    subcluster_labels: IntArray  # (n_samples,)
    assignments: list[IntArray]  # The cluster of each subcluster after 0, 1, … merges.
    boundaries: list[BoundaryTest]  # The boundary that each merge removes.

    @property
    def n_subclusters(self) -> int:
        return len(self.assignments)

    @property
    def n_forced_merges(self) -> int:
        """The number of merges that absorb a cluster below the minimum size."""
        return sum(boundary.log_odds == UNDERSIZED_LOG_ODDS for boundary in self.boundaries)

    def get_labels(self, n_merges: int) -> IntArray:
        """Return the label of each sample after `n_merges` merges."""
        return compress_labels(self.assignments[n_merges])[self.subcluster_labels]

    def find_best_cut(self, log_odds_threshold: float = 0) -> tuple[int, float]:
        """Return the number of merges that maximizes the gain of the remaining boundaries, and that gain.

        A boundary's gain is its information, weighted from -1 far below `log_odds_threshold` to 1 far above.
        """
        gains = [
            boundary.information * np.tanh((boundary.log_odds - log_odds_threshold) / 2)
            for boundary in self.boundaries
        ]
        remaining_gains = np.cumsum([0, *gains[::-1]])[::-1]
        return int(remaining_gains.argmax()), float(remaining_gains.max())


def build_dendrogram(
    sample: SearchSample, subcluster_labels: IntArray, edge_weights: FloatArray | None = None
) -> Dendrogram:
    """Merge the weakest boundary first or, if `edge_weights` is given, by single linkage on them."""
    builder = _DendrogramBuilder(sample, subcluster_labels)
    if edge_weights is None:
        builder.merge_by_log_odds()
    else:
        builder.merge_by_edge_weight(edge_weights)
    return builder.dendrogram


class _ClusterPair(NamedTuple):
    """Two clusters. Their sizes reveal whether either has changed since the pair was recorded."""

    a: int
    b: int
    size_a: int
    size_b: int


class _DendrogramBuilder:
    """The current clusters, and the merges that produced them."""

    def __init__(self, sample: SearchSample, subcluster_labels: IntArray) -> None:
        self.sample = sample
        self.labels = subcluster_labels.copy()
        self.clusters = compute_cluster_statistics(sample, subcluster_labels)
        self.dendrogram = Dendrogram(subcluster_labels, [np.arange(len(self.clusters))], [])

    def merge_by_edge_weight(self, edge_weights: FloatArray) -> None:
        sources = self.labels[self.sample.graph.sources]
        targets = self.labels[self.sample.graph.targets]
        cut_edges = np.flatnonzero(sources < targets)
        cut_edges = cut_edges[np.argsort(edge_weights[cut_edges], kind="stable")]
        for a, b in dict.fromkeys(zip(sources[cut_edges].tolist(), targets[cut_edges].tolist(), strict=True)):
            pair = self._find_pair(a, b)
            if pair.a != pair.b:
                self._merge_pair(pair, self._test_pair(pair))

    def merge_by_log_odds(self) -> None:
        """Use a heap with lazy updates: a stale boundary is retested only when it reaches the top."""
        tested = {self._find_pair(a, b) for a, b in find_adjacent_pairs(self.sample.graph, self.labels)}
        heap = sorted((self._test_pair(pair), pair) for pair in tested)
        while heap:
            boundary, recorded_pair = heapq.heappop(heap)
            pair = self._find_pair(recorded_pair.a, recorded_pair.b)
            if pair == recorded_pair:
                self._merge_pair(pair, boundary)
            elif pair.a != pair.b and pair not in tested:
                tested.add(pair)
                heapq.heappush(heap, (self._test_pair(pair), pair))

    def _find_pair(self, subcluster_a: int, subcluster_b: int) -> _ClusterPair:
        """Return the clusters that currently contain two subclusters."""
        a, b = sorted(self.dendrogram.assignments[-1][[subcluster_a, subcluster_b]].tolist())
        return _ClusterPair(a, b, self.clusters[a].size, self.clusters[b].size)

    def _test_pair(self, pair: _ClusterPair) -> BoundaryTest:
        return test_boundary(self.sample, self.labels, self.clusters[pair.a], self.clusters[pair.b])

    def _merge_pair(self, pair: _ClusterPair, boundary: BoundaryTest) -> None:
        self.labels[self.clusters[pair.b].indices] = pair.a
        self.clusters[pair.a] = self.clusters[pair.a].merge_with(self.clusters[pair.b])
        assignment = self.dendrogram.assignments[-1]
        self.dendrogram.assignments.append(np.where(assignment == pair.b, pair.a, assignment))
        self.dendrogram.boundaries.append(boundary)
