"""Scores and ranks the cuts of the dendrograms by their boundary tests.

The constants are tuned on low-dimensional shapes. docs/benchmarks/ablation.md has an ablation of each term.
"""

from typing import NamedTuple

import numpy as np

from covey._algorithms.model_selection.boundaries import compute_separation_and_kurtosis
from covey._algorithms.model_selection.candidates import Candidate, CandidatePool
from covey._algorithms.model_selection.proposals import KMEANS_METHOD
from covey._utils.arrays import IntArray

# Combination of the terms.
_BOUNDARY_WEIGHT = 2
_SCORE_NORMALIZER = 4  # Keeps the score within 0 to 1.
_MAX_CONSENSUS = 0.7  # Methods agree most readily on the coarsest partition, so consensus is capped.
_COMPACTNESS_WEIGHT = 0.75
_MAX_COMPACTNESS_SCORE = 0.95  # Compactness offsets a poor Gaussian fit, but never beats a good one.

# Boundary probabilities: clipping and a temperature keep them between about 0.02 and 0.98.
_MAX_ABS_LOG_ODDS = 8
_LOG_ODDS_TEMPERATURE = 2
_PRIOR_INFORMATION = 1  # In bits. It makes `boundary_score` increase with the number of real boundaries.

# Ranges that are mapped to 0 to 1. The halves of a Gaussian have a separation of 1.3. Those of a uniform
# distribution have a separation of 1.7 and a kurtosis of 1.8.
_SEPARATION_RANGE = (1.4, 2)
_KURTOSIS_RANGE = (1.8, 2.6)
_NONCONVEX_SEPARATION_RANGE = (0, 1.7)
_DIP_RANGE = (0, 12)  # In standard errors.
_BIC_DEFICIT_RANGE = (0, 0.3)  # BIC / 2 above the best mixture, in nats per sample and feature.

# Offsets, so that low kurtosis or low separation reduces `gaussian_fit` without zeroing it.
_KURTOSIS_OFFSET = 0.2
_SEPARATION_OFFSET = 0.5
# Any cut through a spiral is nonconvex, so the dip statistic modulates `nonconvexity`.
_NONCONVEXITY_BASE_WEIGHT = 0.9
_NONCONVEXITY_DIP_WEIGHT = 0.15
# In many features, enough Gaussians fit any large table. Beyond both limits, they need density dips too.
_MAX_UNSUPPORTED_CLUSTERS = 20
_MAX_UNSUPPORTED_FEATURES = 3
_MIN_COMPACTNESS_FEATURES = 3

# A finer partition replaces the best one if it is this similar and all its boundaries are this probable.
_REFINEMENT_MIN_ARI = 0.97
_REFINEMENT_MIN_LOG_ODDS = 1
_MAX_ARI_SAMPLES = 1000


class ScoreTerms(NamedTuple):
    """The evidence for a partition. Each term ranges from 0 to about 1."""

    boundary_score: float  # The information in the labels, weighted by the probability of each boundary.
    consensus: float  # Agreement with the base partitions, times the probability of the weakest boundary.
    nonconvexity: float  # Lack of linear separation, which neither convex clusters nor random cuts show.
    gaussian_fit: float  # How well a mixture of well-separated Gaussians fits.
    compactness: float  # The separation of k-means clusters. In many features, few real ones are Gaussian.

    @property
    def score(self) -> float:
        """The boundary score, plus the better of the evidence for arbitrary shapes and for convex blobs."""
        shape_score = min(self.consensus, _MAX_CONSENSUS) + self.nonconvexity
        compact_score = self.gaussian_fit + _COMPACTNESS_WEIGHT * self.compactness
        blob_score = max(self.gaussian_fit, min(compact_score, _MAX_COMPACTNESS_SCORE))
        return (_BOUNDARY_WEIGHT * self.boundary_score + max(shape_score, blob_score)) / _SCORE_NORMALIZER


class ScoredCandidate(NamedTuple):
    candidate: Candidate
    terms: ScoreTerms


def rank_candidates(pools: list[CandidatePool], cluster_counts: range | None = None) -> list[ScoredCandidate]:
    """Return the candidates of all pools, best first."""
    ranking = [
        ScoredCandidate(candidate, compute_score_terms(candidate))
        for pool in pools
        for candidate in pool.list_candidates(cluster_counts)
    ]
    ranking.sort(key=lambda scored: -scored.terms.score)
    # A small cluster barely changes the score, so promote a partition that only adds such clusters.
    for index in range(1, len(ranking)):
        if _is_supported_refinement(ranking[index].candidate, ranking[0].candidate):
            ranking.insert(0, ranking.pop(index))
    return ranking


def compute_score_terms(candidate: Candidate) -> ScoreTerms:
    sample = candidate.pool.sample
    log_odds, dip_statistics, information = np.array(candidate.boundaries).T
    logits = np.clip(log_odds, -_MAX_ABS_LOG_ODDS, _MAX_ABS_LOG_ODDS) / _LOG_ODDS_TEMPERATURE
    probabilities = 1 / (1 + np.exp(-logits))
    separation, kurtosis = compute_separation_and_kurtosis(sample, candidate.labels)

    sq_agreements = [
        compute_adjusted_rand_index(candidate.labels, labels) ** 2
        for labels in candidate.pool.base_partitions
    ]
    dip_score = _scale_to_unit_interval(information @ dip_statistics / information.sum(), _DIP_RANGE)
    nonconvexity = 1 - _scale_to_unit_interval(separation, _NONCONVEX_SEPARATION_RANGE)

    gaussian_fit = compactness = 0.0
    fit = candidate.proposal.mixture_fit
    is_overfitted = (
        sample.n_features > _MAX_UNSUPPORTED_FEATURES
        and candidate.n_clusters > _MAX_UNSUPPORTED_CLUSTERS
        and np.median(log_odds) < 0
    )
    if fit and candidate.is_finest_cut and not is_overfitted:
        bic_deficit = (fit.bic - candidate.pool.best_mixture_fit.bic) / 2 / sample.points.size
        separation_score = _scale_to_unit_interval(separation, _SEPARATION_RANGE)
        kurtosis_score = _scale_to_unit_interval(kurtosis, _KURTOSIS_RANGE)
        gaussian_fit = 1 - _scale_to_unit_interval(bic_deficit, _BIC_DEFICIT_RANGE) ** 0.5
        gaussian_fit = gaussian_fit * (_KURTOSIS_OFFSET + kurtosis_score) / (_KURTOSIS_OFFSET + 1)
        gaussian_fit = gaussian_fit * (_SEPARATION_OFFSET + separation_score) / (_SEPARATION_OFFSET + 1)
        if candidate.proposal.method == KMEANS_METHOD and sample.n_features >= _MIN_COMPACTNESS_FEATURES:
            compactness = separation_score

    return ScoreTerms(
        boundary_score=float(information @ probabilities / (information.sum() + _PRIOR_INFORMATION)),
        consensus=float(np.mean(sq_agreements) * probabilities.min()),
        nonconvexity=nonconvexity * (_NONCONVEXITY_BASE_WEIGHT + _NONCONVEXITY_DIP_WEIGHT * dip_score),
        gaussian_fit=float(gaussian_fit),
        compactness=compactness,
    )


def compute_adjusted_rand_index(labels_a: IntArray, labels_b: IntArray) -> float:
    """Return the adjusted Rand index (ARI) on the first `_MAX_ARI_SAMPLES` samples, clipped below at 0."""
    labels_a = labels_a[:_MAX_ARI_SAMPLES]
    labels_b = labels_b[:_MAX_ARI_SAMPLES]
    n_samples = len(labels_a)
    n_pairs_a = _count_same_label_pairs(labels_a)
    n_pairs_b = _count_same_label_pairs(labels_b)
    n_common_pairs = _count_same_label_pairs(labels_a * (labels_b.max() + 1) + labels_b)
    expected = n_pairs_a * n_pairs_b / (n_samples * (n_samples - 1))
    max_excess = (n_pairs_a + n_pairs_b) / 2 - expected
    return max((n_common_pairs - expected) / (max_excess or 1), 0)


def _count_same_label_pairs(labels: IntArray) -> float:
    """Count the ordered pairs of samples that have the same label."""
    sizes = np.bincount(labels)
    return float(sizes @ (sizes - 1))


def _is_supported_refinement(candidate: Candidate, best: Candidate) -> bool:
    return (
        candidate.n_clusters > best.n_clusters
        and min(boundary.log_odds for boundary in candidate.boundaries) > _REFINEMENT_MIN_LOG_ODDS
        and compute_adjusted_rand_index(candidate.labels, best.labels) > _REFINEMENT_MIN_ARI
    )


def _scale_to_unit_interval(value: float, bounds: tuple[float, float]) -> float:
    """Map `bounds` linearly to 0 and 1, and clip."""
    lower, upper = bounds
    return min(max((value - lower) / (upper - lower), 0), 1)
