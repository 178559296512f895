"""Candidate partitions: the cuts through the dendrograms of all base methods."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covey._algorithms.mixture.em import merge_redundant_components
from covey._algorithms.model_selection.agglomeration import Dendrogram
from covey._algorithms.model_selection.boundaries import BoundaryTest
from covey._algorithms.model_selection.proposals import (
    Proposal,
    make_linkage_proposals,
    make_mixture_proposal,
    refit_mixture,
    select_kmeans_proposal,
    select_mixtures,
)
from covey._algorithms.model_selection.representation import Representation
from covey._algorithms.model_selection.solutions import Verdict
from covey._utils.arrays import IntArray

_LOG_ODDS_THRESHOLDS = (-2.5, -1, 0, 1, 2.5, 5)  # Each dendrogram is cut once per threshold, fine to coarse.
_MIN_SIGNIFICANT_FRACTION = 0.85  # Of the information in the labels, for the verdict "distinct".
_MAX_POINT_MASS_ROWS = 1000  # The rows that are checked for being copies of one value per cluster.


class CandidatePool:
    """The results of all base methods on one representation.

    Attributes
    ----------
    entries : list of (Proposal, Dendrogram)
    best_mixture_fit : MixtureFit
        The initial fit with the lowest BIC.
    base_partitions : list of ndarray
        The labels at the best cut of each initial dendrogram. The consensus is measured against them.
    """

    def __init__(self, representation: Representation) -> None:
        self.representation = representation
        self.sample = sample = representation.sample
        self.entries: list[tuple[Proposal, Dendrogram]] = []

        fits = select_mixtures(sample)
        self.add_proposals(*map(make_mixture_proposal, fits.values()), *make_linkage_proposals(sample))

        # EM may have split a cluster or missed a small one, so restart it from two other partitions.
        dendrograms = [dendrogram for _, dendrogram in self.entries]
        strongest = max(dendrograms, key=lambda dendrogram: dendrogram.find_best_cut()[1])
        for labels in _get_best_labels(strongest), merge_redundant_components(sample.monomials, fits["full"]):
            self.add_proposals(make_mixture_proposal(refit_mixture(sample, labels)))
        self.add_proposals(select_kmeans_proposal(sample))

        all_fits = [proposal.mixture_fit for proposal, _ in self.entries if proposal.mixture_fit]
        self.best_mixture_fit = min(all_fits, key=lambda fit: fit.bic)
        self.base_partitions = [_get_best_labels(dendrogram) for _, dendrogram in self.entries]

    def add_proposals(self, *proposals: Proposal) -> None:
        for proposal in proposals:
            self.entries.append((proposal, self._get_dendrogram(proposal)))

    def list_candidates(self, cluster_counts: range | None = None) -> list["Candidate"]:
        """Return the cuts with `cluster_counts` clusters, by default those that the boundaries support."""
        candidates = []
        for proposal, dendrogram in self.entries:
            min_merges = dendrogram.n_forced_merges
            max_merges = dendrogram.n_subclusters - 2
            if cluster_counts is None:
                cuts = {dendrogram.find_best_cut(threshold)[0] for threshold in _LOG_ODDS_THRESHOLDS}
                if proposal.mixture_fit:
                    cuts.add(min_merges)
            else:
                cuts = {dendrogram.n_subclusters - count for count in cluster_counts}
            candidates += [
                Candidate(self, proposal, dendrogram, n_merges)
                for n_merges in sorted(cuts)
                if min_merges <= n_merges <= max_merges
            ]
        return candidates

    def _get_dendrogram(self, proposal: Proposal) -> Dendrogram:
        """Reuse the dendrogram of an equivalent proposal, or build one."""
        for other, dendrogram in self.entries:
            has_same_order = other.compute_merge_weights == proposal.compute_merge_weights
            if has_same_order and np.array_equal(other.subcluster_labels, proposal.subcluster_labels):
                return dendrogram
        return proposal.merge_subclusters(self.sample, proposal.subcluster_labels)


@dataclass(frozen=True, eq=False)
class Candidate:
    """The partition that remains after `n_merges` merges of a proposal's subclusters."""

    pool: CandidatePool
    proposal: Proposal
    dendrogram: Dendrogram
    n_merges: int

    @property
    def n_clusters(self) -> int:
        return self.dendrogram.n_subclusters - self.n_merges

    @property
    def boundaries(self) -> list[BoundaryTest]:
        return self.dendrogram.boundaries[self.n_merges :]

    @property
    def is_finest_cut(self) -> bool:
        """Whether only undersized subclusters were merged, so that this is the base method's partition."""
        return self.n_merges == self.dendrogram.n_forced_merges

    @cached_property
    def labels(self) -> IntArray:
        return self.dendrogram.get_labels(self.n_merges)

    @property
    def verdict(self) -> Verdict:
        """How the clusters are separated, assuming that the data has cluster structure."""
        information = np.array([boundary.information for boundary in self.boundaries])
        is_significant = np.array([boundary.is_significant for boundary in self.boundaries])
        if information @ is_significant > _MIN_SIGNIFICANT_FRACTION * information.sum():
            return "distinct"
        # Jitter closes the gaps between point masses, which are distinct nevertheless.
        n_distinct_rows = self.pool.representation.count_distinct_rows(_MAX_POINT_MASS_ROWS)
        return "distinct" if n_distinct_rows == self.n_clusters else "overlapping"


def _get_best_labels(dendrogram: Dendrogram) -> IntArray:
    n_merges, _ = dendrogram.find_best_cut()
    return dendrogram.get_labels(n_merges)
