"""Orders the partitions: by the boundary tests alone in few columns, and by the selector otherwise."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from covey._algorithms.model_selection import selector
from covey._algorithms.model_selection.candidates import Candidate, CandidatePool
from covey._algorithms.model_selection.ensemble import Member, build_ensemble
from covey._algorithms.model_selection.representation import INFORMATIVE
from covey._algorithms.model_selection.scoring import ScoredCandidate
from covey._utils.arrays import FloatArray

# Up to this many columns, density is estimated well enough for the boundary tests to decide.
_MAX_LOW_DIMENSIONAL_COLUMNS = 3
_MIN_MANIFOLD_SAMPLES = 50  # With fewer, a row's neighbors span most of the table.
_DUPLICATE_MIN_ARI = 0.8  # The ensemble holds many near copies, which are no alternatives.
_EQUIVALENT_MIN_ARI = 0.95
_MAX_FEW_COLUMNS = 10
_EXPLAINED_FEATURES = ("min_consensus", "umap_silhouette", "modularity", "inherited_score", "mean_agreement")


class RankedCandidate(NamedTuple):
    candidate: Candidate
    score: float  # From 0 to 1.
    criteria: dict[str, float]  # Comparable evidence from about 0 to 1, which explains the order.


def iter_best_candidates(
    pools: Sequence[CandidatePool],
    scored_cuts: Sequence[ScoredCandidate],
    allowed_counts: range | None = None,
    fitted_counts: Sequence[int] = (),
) -> Iterator[RankedCandidate]:
    """Yield the partitions with `allowed_counts` clusters, best first.

    `scored_cuts` is the ranking by the boundary tests. The manifold is also cut into `fitted_counts` parts.
    """
    n_columns = max(pool.representation.rows.shape[1] for pool in pools)
    is_simple = n_columns <= _MAX_LOW_DIMENSIONAL_COLUMNS or pools[0].sample.n_samples < _MIN_MANIFOLD_SAMPLES
    if is_simple or not scored_cuts:
        for candidate, terms in scored_cuts:
            yield RankedCandidate(candidate, terms.score, terms._asdict())
        return

    members, agreement, features = build_ensemble(pools, scored_cuts, fitted_counts)
    is_allowed = np.array([allowed_counts is None or each.n_clusters in allowed_counts for each in members])
    scores = selector.load_selector().score_partitions(features, agreement, is_allowed)
    preferred = _prefer_tested_cut(members[: len(scored_cuts)], agreement, int(scores.argmax()))
    scores[preferred] = scores.max()
    order = np.append(preferred, np.argsort(-scores, kind="stable"))
    yielded: list[int] = []
    for index in order[is_allowed[order]]:
        if agreement[index, yielded].max(initial=0) < _DUPLICATE_MIN_ARI:
            yielded.append(index)
            criteria = {name: float(features[name][index]) for name in _EXPLAINED_FEATURES}
            yield RankedCandidate(members[index].to_candidate(), float(scores[index]), criteria)


def _prefer_tested_cut(cuts: Sequence[Member], agreement: FloatArray, selected: int) -> int:
    """Return the best cut by the boundary tests if it is equivalent to member `selected`, else `selected`.

    The ARI barely notices a small cluster or a few misplaced rows, and the boundary tests do. Fewer columns
    are preferred, but dropping some of a few default columns gains nothing.
    """

    def rank_columns(index: int) -> tuple[int, bool]:
        representation = cuts[index].pool.representation
        return max(representation.rows.shape[1], _MAX_FEW_COLUMNS), representation.name == INFORMATIVE

    for index in min(range(len(cuts)), key=rank_columns), 0:
        if agreement[index, selected] >= _EQUIVALENT_MIN_ARI:
            return index
    return selected
