"""A k-means fit: check the data, initialize the centers on a coreset, and iterate on all rows."""

import math
import operator

import numpy as np

from covey._algorithms.distances import normalize_rows
from covey._algorithms.kmeans.breathing import run_breathing_kmeans
from covey._algorithms.kmeans.centers import LloydOptions
from covey._algorithms.kmeans.coreset import sample_coreset
from covey._algorithms.kmeans.lloyd import DEFAULT_MAX_ITER, KMeansResult, run_lloyd
from covey._algorithms.kmeans.plusplus import run_kmeans_plusplus
from covey._algorithms.scaling.statistics import Moments, compute_block_moments, compute_min_max
from covey._backend.block_matrix import Block, BlockMatrix
from covey._utils.arrays import FloatArray, IntArray
from covey._utils.exceptions import InputError
from covey._utils.finite import MIN_SQUARABLE, check_ranges_squarable, raise_non_finite

_DEFAULT_TOL = 1e-4  # scikit-learn's default.

# The size of the coreset trades the quality of the initial centers against the time to find them.
_CORESET_VALUES_PER_CLUSTER = 2048
_MIN_CORESET_ROWS_PER_CLUSTER = 32
_MAX_CORESET_ROWS_PER_CLUSTER = 256
_MIN_CORESET_ROWS = 4096

# Breathing corrects a poor seeding. Before it, k-means++ runs on a smaller coreset and, if the centers hold
# many values, with few trials.
_SEEDING_ROWS_PER_CLUSTER = 8
_MIN_SEEDING_ROWS = 2048
_MAX_CENTER_VALUES_FOR_ALL_TRIALS = 1024
_REDUCED_TRIALS = 2

# Breathing may cost _BASE_PASSES + _EXTRA_PASS_VALUES / (n_features + _ROW_OVERHEAD_VALUES) passes over all
# rows. With few features, passes are cheaper and local optima more numerous.
_BASE_PASSES = 12
_EXTRA_PASS_VALUES = 900
_ROW_OVERHEAD_VALUES = 4
_MAX_CYCLES = 40
# Its runs of Lloyd's algorithm only rank solutions, so they stop early.
_BREATHING_TOL_FACTOR = 3
_BREATHING_MAX_ITER = 4
_LOW_DIMENSION_MAX_ITER = 12
_LOW_DIMENSION_MAX_FEATURES = 8


def fit_kmeans(
    matrix: BlockMatrix, n_clusters: int, random_state: np.random.RandomState, refine: bool = True
) -> KMeansResult:
    """Run k-means with the defaults of the `KMeans` estimator, without importing scikit-learn."""
    options = make_lloyd_options(matrix)
    centers = initialize_centers(matrix, n_clusters, options, random_state, refine)
    return run_lloyd(matrix, centers, options)


def make_lloyd_options(matrix: BlockMatrix, tol: float = _DEFAULT_TOL, cosine: bool = False) -> LloydOptions:
    """Return options whose tolerance is `tol` times the mean variance of the columns.

    Raises InputError if the matrix contains NaN, infinity or values whose squares overflow or all underflow.
    """
    if tol == 0 and matrix.with_stored_layout().reduce(_is_block_finite, combine=operator.and_):
        return LloydOptions(0.0, cosine)
    _, mean, variance = matrix.reduce(_compute_finite_moments, combine=Moments.merge)
    if not cosine and variance.sum() < MIN_SQUARABLE**2:
        check_ranges_squarable(*compute_min_max(matrix))
    # With the cosine metric, the tolerance applies to rows of unit norm.
    mean_sq_norm = variance.sum() + mean @ mean if cosine else 1
    return LloydOptions(float(tol * variance.sum() / len(mean) / (mean_sq_norm or 1)), cosine)


def _is_block_finite(block: Block) -> bool:
    """Return whether the sum of squares is finite, reading the block in its storage order."""
    is_column_major = block.X.strides[0] < block.X.strides[1]
    vectors = block.X.T if is_column_major else block.X.reshape(1, -1)
    with np.errstate(all="ignore"):
        return math.isfinite(np.vecdot(vectors, vectors).sum())


def _compute_finite_moments(block: Block) -> Moments:
    """Return the unweighted moments of a block, or raise InputError if they are not finite."""
    try:
        moments = compute_block_moments(Block(block.X, None, block.start))
    except InputError:  # That message recommends NaN for missing values, which k-means does not accept.
        raise_non_finite(block.X)
    has_nan = moments.weight.min() < len(block.X)
    if has_nan or not np.isfinite(moments.variance.sum()):
        raise_non_finite(block.X)
    return moments


def initialize_centers(
    matrix: BlockMatrix,
    n_clusters: int,
    options: LloydOptions,
    random_state: np.random.RandomState,
    refine: bool = True,
    max_iter: int = DEFAULT_MAX_ITER,
) -> FloatArray:
    """Return initial centers from k-means++, improved by breathing k-means on a coreset if `refine`.

    `max_iter` also limits the breathing cycles and their iterations, and 1 disables them.
    """
    n_rows, n_features = matrix.shape
    refine = refine and max_iter > 1
    if not refine and matrix.has_random_access:
        return select_plusplus_centers(matrix, n_clusters, options, random_state)[0]
    coreset_size = _choose_coreset_size(n_clusters, n_features)
    coreset = sample_coreset(matrix, n_clusters, coreset_size, options, random_state)
    if not refine:
        return select_plusplus_centers(coreset, n_clusters, options, random_state)[0]

    seeding_size = max(_SEEDING_ROWS_PER_CLUSTER * n_clusters, _MIN_SEEDING_ROWS)
    seeding_coreset = sample_coreset(coreset, n_clusters, seeding_size, options, random_state)
    n_trials = _REDUCED_TRIALS if n_clusters * n_features > _MAX_CENTER_VALUES_FOR_ALL_TRIALS else None
    centers, _ = select_plusplus_centers(seeding_coreset, n_clusters, options, random_state, n_trials)
    if n_clusters == 1:
        return centers

    n_full_passes = _BASE_PASSES + _EXTRA_PASS_VALUES / (n_features + _ROW_OVERHEAD_VALUES)
    n_coreset_passes = n_full_passes * n_rows / coreset.shape[0]
    n_iter = _LOW_DIMENSION_MAX_ITER if n_features <= _LOW_DIMENSION_MAX_FEATURES else _BREATHING_MAX_ITER
    passes_per_cycle = 2 * (n_iter + 1)
    n_cycles = max(int(n_coreset_passes / passes_per_cycle), 1)
    return run_breathing_kmeans(
        coreset,
        centers,
        options._replace(tol=options.tol * _BREATHING_TOL_FACTOR),
        random_state,
        max_cycles=min(n_cycles, 2 * n_clusters, _MAX_CYCLES, max_iter - 1),
        max_iter=min(n_iter, max_iter),
    )


def _choose_coreset_size(n_clusters: int, n_features: int) -> int:
    rows_per_cluster = max(_CORESET_VALUES_PER_CLUSTER // n_features, _MIN_CORESET_ROWS_PER_CLUSTER)
    rows_per_cluster = min(rows_per_cluster, _MAX_CORESET_ROWS_PER_CLUSTER)
    return max(n_clusters * rows_per_cluster, _MIN_CORESET_ROWS)


def select_plusplus_centers(
    matrix: BlockMatrix,
    n_clusters: int,
    options: LloydOptions,
    random_state: np.random.RandomState,
    n_trials: int | None = None,
) -> tuple[FloatArray, IntArray]:
    """Return the centers that k-means++ selects, and their row indices. The matrix needs random access."""
    (block,) = matrix.with_stored_layout().reduce(
        lambda block: [block], combine=operator.add, block_rows=matrix.shape[0]
    )
    X = normalize_rows(block.X) if options.cosine else block.X
    indices = run_kmeans_plusplus(X, block.weight, n_clusters, random_state, n_trials)
    return X[indices], indices
