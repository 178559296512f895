"""The partitions of all methods and representations, and the selector's features for each of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covey._algorithms.model_selection.agreement import compute_pairwise_ari
from covey._algorithms.model_selection.candidates import Candidate, CandidatePool
from covey._algorithms.model_selection.partition_statistics import PartitionEvaluator, PartitionStatistics
from covey._algorithms.model_selection.proposals import Proposal, make_manifold_proposals
from covey._algorithms.model_selection.representation import INFORMATIVE
from covey._algorithms.model_selection.scoring import ScoredCandidate, ScoreTerms
from covey._backend.thread_pool import map_tasks
from covey._utils.arrays import FloatArray, IntArray

_MAX_COMPARED_SAMPLES = 1500
_FAMILIES = ("mixture", "k-means", "linkage", "umap", "louvain")
# Higher values of these are better, so each is also compared with those of the other partitions.
_CRITERIA = ("silhouette", "umap_silhouette", "modularity", "bic_gain", "consensus")
# Differences in entropy, in nats, that make another partition finer, coarser or of the same granularity.
_FINER_ENTROPY = 0.6
_COARSER_ENTROPY = -0.4
_SIMILAR_ENTROPY = 0.15
_SCORE_TRANSFER_POWER = 4  # Of the ARI, so that only similar partitions inherit a boundary-test score.
_MAX_ABS_LOG_ODDS = 9


class Member(NamedTuple):
    """One partition. It has `scored` if it is a cut that the boundary tests have scored."""

    pool: CandidatePool
    proposal: Proposal
    labels: IntArray
    scored: ScoredCandidate | None = None

    @property
    def n_clusters(self) -> int:
        return int(self.labels.max()) + 1

    def to_candidate(self) -> Candidate:
        """Return the partition with its boundary tests, which are costly for many clusters."""
        if self.scored:
            return self.scored.candidate
        dendrogram = self.proposal.merge_subclusters(self.pool.sample, self.labels)
        return Candidate(self.pool, self.proposal, dendrogram, n_merges=0)


class Ensemble(NamedTuple):
    members: list[Member]  # The first is the best by the boundary tests.
    agreement: FloatArray  # The ARI between each pair of members.
    features: dict[str, FloatArray]  # Each has one value per member.


def build_ensemble(
    pools: Sequence[CandidatePool], ranking: Sequence[ScoredCandidate], extra_counts: Sequence[int] = ()
) -> Ensemble:
    """Join the nonempty `ranking` with partitions of each pool's manifold, including `extra_counts`."""
    members = [
        Member(scored.candidate.pool, scored.candidate.proposal, scored.candidate.labels, scored)
        for scored in ranking
    ]
    for pool in pools:
        proposals = make_manifold_proposals(pool.sample, extra_counts)
        members += [Member(pool, proposal, proposal.subcluster_labels) for proposal in proposals]
    agreement = compute_pairwise_ari(np.array([member.labels[:_MAX_COMPARED_SAMPLES] for member in members]))

    evaluators = {pool: PartitionEvaluator(pool.representation) for pool in pools}
    statistics = map_tasks(lambda member: evaluators[member.pool].compute_statistics(member.labels), members)
    features = dict(zip(PartitionStatistics._fields, np.array(statistics).T, strict=True))
    features |= _compute_method_features(members, agreement)
    features |= _compute_boundary_features(members, agreement)
    features |= _compute_relative_features(features, agreement)
    return Ensemble(members, agreement, features)


def _compute_method_features(members: Sequence[Member], agreement: FloatArray) -> dict[str, FloatArray]:
    """Return indicators of the method and the representation, and how well other methods reproduce each."""
    families = np.array([member.proposal.family for member in members])
    names = np.array([member.pool.representation.name for member in members])
    features = {f"is_{family}": (families == family).astype(float) for family in _FAMILIES}
    features |= {f"is_{name}": (names == name).astype(float) for name in ("raw", INFORMATIVE)}

    present = np.unique(families)
    best_matches = np.column_stack([agreement[:, families == family].max(axis=1) for family in present])
    is_other = families[:, None] != present
    features["consensus"] = (best_matches * is_other).sum(axis=1) / is_other.sum(axis=1).clip(1)
    features["min_consensus"] = np.where(is_other, best_matches, 1).min(axis=1)
    features["mean_agreement"] = agreement.mean(axis=1)
    return features


def _compute_boundary_features(members: Sequence[Member], agreement: FloatArray) -> dict[str, FloatArray]:
    """Return the score terms, which are 0 without boundary tests, and the agreement with good scores."""
    terms = np.zeros((len(members), len(ScoreTerms._fields)))
    scores = np.zeros(len(members))
    min_log_odds = np.full(len(members), -np.inf)
    for index, member in enumerate(members):
        if member.scored:
            terms[index] = member.scored.terms
            scores[index] = member.scored.terms.score
            min_log_odds[index] = min(member.scored.candidate.boundaries).log_odds
    min_log_odds = min_log_odds.clip(-_MAX_ABS_LOG_ODDS, _MAX_ABS_LOG_ODDS)
    inherited_scores = (agreement**_SCORE_TRANSFER_POWER * scores).max(axis=1)
    return {f"term_{name}": column for name, column in zip(ScoreTerms._fields, terms.T, strict=True)} | {
        "score_deficit": scores - scores.max(),
        "inherited_score": inherited_scores / (scores.max() or 1),
        "min_log_odds": min_log_odds,
        "agreement_with_best_score": agreement[0],
        "best_score": np.full(len(members), scores[0]),
        "best_min_log_odds": np.full(len(members), min_log_odds[0]),
    }


def _compute_relative_features(
    features: dict[str, FloatArray], agreement: FloatArray
) -> dict[str, FloatArray]:
    """Compare each criterion with its best value overall, and among finer, coarser and similar partitions."""
    entropy = features["entropy"]
    entropy_differences = entropy - entropy[:, None]
    peer_masks = {
        "finer": entropy_differences > _FINER_ENTROPY,
        "coarser": entropy_differences < _COARSER_ENTROPY,
        "similar": np.abs(entropy_differences) < _SIMILAR_ENTROPY,
    }
    relative = {
        "entropy_above_best_score": entropy - entropy[0],
        "log_n_columns_deficit": features["log_n_columns"] - features["log_n_columns"].max(),
    }
    for name in _CRITERIA:
        values = features[name]
        relative[f"{name}_deficit"] = values - values.max()
        relative[f"agreement_with_best_{name}"] = agreement[values.argmax()]
        relative[f"entropy_above_best_{name}"] = entropy - entropy[values.argmax()]
        for peers, is_peer in peer_masks.items():
            relative[f"{name}_above_{peers}"] = values - np.where(is_peer, values, values.min()).max(axis=1)
    return relative
