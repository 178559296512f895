"""The search: representations, candidates, ranking, the test for structure, and the final solutions."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import numpy as np

from covey._algorithms.model_selection import explanations
from covey._algorithms.model_selection.candidates import Candidate, CandidatePool
from covey._algorithms.model_selection.gap_statistic import GaussianCopulaNull
from covey._algorithms.model_selection.predictor_fitting import (
    fit_kmeans_predictor,
    fit_predictor,
    make_constant_predictor,
)
from covey._algorithms.model_selection.proposals import (
    KMEANS_METHOD,
    make_kmeans_proposal,
    make_mixture_proposal,
    select_kmeans_proposal,
    select_mixtures,
)
from covey._algorithms.model_selection.ranking import RankedCandidate, iter_best_candidates
from covey._algorithms.model_selection.representation import (
    INFORMATIVE,
    Representation,
    build_representations,
)
from covey._algorithms.model_selection.scoring import (
    compute_adjusted_rand_index,
    rank_candidates,
)
from covey._algorithms.model_selection.solutions import ClusteringSolution, SearchResult, Verdict
from covey._algorithms.model_selection.stability import StabilityEstimator
from covey._backend.blas import single_threaded_blas
from covey._backend.thread_pool import map_tasks
from covey._utils import progress
from covey._utils.arrays import Array
from covey._utils.exceptions import InputError
from covey._utils.formatting import pluralize
from covey._utils.parameters import format_option

_MAX_SOLUTIONS = 4
_MAX_CLUSTERS = 1000
_MAX_GRID_SIZE = 12  # A longer range of cluster counts is fitted with a stride.
_DEFAULT_SEGMENT_COUNTS = range(2, 7)
_MIN_TESTABLE_SAMPLES = 10  # Fewer cannot show structure.
_DUPLICATE_MIN_ARI = 0.9  # More similar partitions with the same cluster count are reported once.
# A runner-up has at most factor × n_clusters + offset clusters, where n_clusters is that of the best.
_RUNNER_UP_COUNT_FACTOR = 2
_RUNNER_UP_COUNT_OFFSET = 8


def search_clusterings(
    matrices: Mapping[str, Array], n_clusters: int | tuple[int, int] | None = None, seed: int = 0
) -> SearchResult:
    """Select a clustering method and a cluster count.

    Parameters
    ----------
    matrices : mapping of str to ndarray of shape (n_rows, n_columns)
        Finite matrices that describe the same rows, such as scaled and raw. The preferred one is first.
    n_clusters : int, (int, int) or None
        A count or an inclusive range. It restricts the solutions, and does not affect the verdict.
    seed : int
    """
    rng = np.random.default_rng(seed)
    name, X = next(iter(matrices.items()))
    single_cluster = _make_single_cluster_solution(name, X.shape[1])
    min_clusters, max_clusters = np.broadcast_to(n_clusters or 0, 2).tolist()

    with single_threaded_blas, progress.report_stage("Searching for clusters", 3) as advance:
        representations = build_representations(matrices, rng)
        counts = _resolve_cluster_counts(min_clusters, max_clusters, representations) if n_clusters else None
        if not representations:
            return SearchResult("none", explanations.IDENTICAL_ROWS, [single_cluster], len(X))
        primary = representations[0]
        pools = map_tasks(CandidatePool, representations)
        advance(1)

        scored_cuts = rank_candidates(pools)
        ranking = iter_best_candidates(pools, scored_cuts)
        best = next(ranking, None)
        verdict: Verdict = "none"
        evidence = explanations.NO_STRUCTURE
        if best:
            primary = _find_primary_representation(representations, best.candidate)
            verdict = test_cluster_structure(best.candidate, scored_cuts[0].candidate, primary, rng)
        if best and verdict != "none":
            evidence = explanations.describe_evidence(best.candidate)
        advance(1)

        solutions = []
        if max_clusters == 1 or (min_clusters == 1 and verdict == "none"):
            solutions = [single_cluster]
        elif best and verdict != "none":
            ranking = _rank_with_counts(pools, counts) if counts else chain([best], ranking)
            solutions = _build_solutions(ranking, pools, rng)
        if not solutions:
            solutions = _build_segmentations(primary, counts or _DEFAULT_SEGMENT_COUNTS, rng)
        return SearchResult(verdict, evidence, solutions or [single_cluster], primary.sample.n_samples)


def test_cluster_structure(
    best: Candidate, best_cut: Candidate, representation: Representation, rng: np.random.Generator
) -> Verdict:
    """Return the verdict on `best`.

    Structure requires a significant boundary in `best_cut`, the best partition by the boundary tests, or a
    significant gap. The boundaries of `best` are no evidence, since UMAP cuts noise along its random gaps.
    """
    if representation.sample.n_samples < _MIN_TESTABLE_SAMPLES:
        return "none"
    has_density_dip = any(boundary.is_significant for boundary in best_cut.boundaries)
    if has_density_dip or GaussianCopulaNull(representation).rejects_null(rng):
        return best.verdict
    return "none"


def _find_primary_representation(representations: list[Representation], best: Candidate) -> Representation:
    """Return the preferred representation of the columns that `best` uses."""
    selected = best.pool.representation
    return selected if selected.name == INFORMATIVE else representations[0]


def _resolve_cluster_counts(
    min_clusters: int, max_clusters: int, representations: list[Representation]
) -> range:
    """Return the requested counts that are at least 2 and at most the number of distinct rows."""
    n_distinct = representations[0].count_distinct_rows() if representations else 1
    option = format_option("n_clusters")
    if min_clusters > _MAX_CLUSTERS:
        raise InputError(
            f"{option} requests {min_clusters:,} clusters, but the search supports at most "
            f"{_MAX_CLUSTERS:,}; request fewer, or use KMeans."
        )
    if min_clusters > n_distinct:
        raise InputError(
            f"{option} requests {min_clusters} clusters, but the search sample, which excludes extreme "
            f"outliers, has only {pluralize(n_distinct, 'distinct row')}; request at most {n_distinct:,}."
        )
    return range(max(min_clusters, 2), min(max_clusters, n_distinct, _MAX_CLUSTERS) + 1)


def _make_count_grid(cluster_counts: range) -> range:
    return cluster_counts[:: math.ceil(len(cluster_counts) / _MAX_GRID_SIZE)]


def _rank_with_counts(pools: list[CandidatePool], cluster_counts: range) -> Iterator[RankedCandidate]:
    """Add mixtures and k-means with `cluster_counts` to the pools, and rank the cuts with those counts."""
    grid = _make_count_grid(cluster_counts)
    for pool in pools:
        pool.add_proposals(*map(make_mixture_proposal, select_mixtures(pool.sample, grid).values()))
        pool.add_proposals(select_kmeans_proposal(pool.sample, grid))
    return iter_best_candidates(pools, rank_candidates(pools, cluster_counts), cluster_counts, grid)


def _build_solutions(
    ranking: Iterable[RankedCandidate], pools: list[CandidatePool], rng: np.random.Generator
) -> list[ClusteringSolution]:
    """Fit a predictor and estimate the stability of the best mutually different candidates."""
    estimators = {pool: StabilityEstimator(pool.representation, rng) for pool in pools}
    selected: list[RankedCandidate] = []
    solutions = []
    for ranked in ranking:
        candidate = ranked.candidate
        if selected and not _is_useful_alternative(candidate, [other.candidate for other in selected]):
            continue
        representation = candidate.pool.representation
        predictor = fit_predictor(candidate)
        predicted_labels = predictor.predict(representation.rows).labels
        if len(np.setdiff1d(predicted_labels, -1)) < candidate.n_clusters:
            continue  # A cluster is an artifact of the jitter: it contains no unjittered row.

        estimator = estimators[candidate.pool]
        stability, null_stability = estimator.estimate_stability(candidate.proposal, candidate.labels)
        if selected:
            reason = explanations.describe_runner_up(ranked, selected[0])
        else:
            reason = explanations.describe_evidence(candidate)
        selected.append(ranked)
        solutions.append(
            ClusteringSolution(
                representation=representation.name,
                method=candidate.proposal.method,
                verdict=candidate.verdict,
                score=ranked.score,
                reason=reason,
                stability=stability,
                null_stability=null_stability,
                predictor=predictor,
            )
        )
        if len(solutions) == _MAX_SOLUTIONS:
            break
    return solutions


def _is_useful_alternative(candidate: Candidate, selected: list[Candidate]) -> bool:
    """Return whether `candidate` is neither far finer than the best nor a duplicate of one in `selected`."""
    if candidate.n_clusters > _RUNNER_UP_COUNT_FACTOR * selected[0].n_clusters + _RUNNER_UP_COUNT_OFFSET:
        return False
    return not any(
        candidate.n_clusters == other.n_clusters
        and compute_adjusted_rand_index(candidate.labels, other.labels) > _DUPLICATE_MIN_ARI
        for other in selected
    )


def _build_segmentations(
    representation: Representation, segment_counts: range, rng: np.random.Generator
) -> list[ClusteringSolution]:
    """Return k-means partitions in order of decreasing silhouette."""
    sample = representation.sample
    segmentations = []
    for n_segments in _make_count_grid(segment_counts):
        predictor = fit_kmeans_predictor(representation, min(n_segments, sample.n_samples))
        labels = predictor.predict(representation.rows).labels.astype(np.intp)
        if len(np.unique(labels)) == n_segments:
            segmentations.append((sample.compute_silhouette(labels), predictor, labels))
    segmentations.sort(key=lambda segmentation: -segmentation[0])

    estimator = StabilityEstimator(representation, rng)
    solutions = []
    for silhouette, predictor, labels in segmentations[:_MAX_SOLUTIONS]:
        proposal = make_kmeans_proposal(sample, predictor.n_clusters)
        stability, null_stability = estimator.estimate_stability(proposal, labels)
        solutions.append(
            ClusteringSolution(
                representation=representation.name,
                method=KMEANS_METHOD,
                verdict="none",
                score=max(silhouette, 0),
                reason=explanations.describe_segmentation(predictor.n_clusters, silhouette),
                stability=stability,
                null_stability=null_stability,
                predictor=predictor,
            )
        )
    return solutions


def _make_single_cluster_solution(representation_name: str, n_columns: int) -> ClusteringSolution:
    return ClusteringSolution(
        representation=representation_name,
        method="single cluster",
        verdict="none",
        score=0,
        reason=explanations.SINGLE_CLUSTER,
        stability=np.ones(1),
        null_stability=1,
        predictor=make_constant_predictor(n_columns),
    )
