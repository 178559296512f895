"""Breathing k-means (Fritzke, 2020, arXiv:2006.15666), a search past the optima of Lloyd's algorithm.

Each cycle adds `depth` centers to the clusters with the largest inertia, and removes the `depth` centers with
the lowest utility, running Lloyd's algorithm after each step.
"""

import numpy as np

from covey._algorithms.distances import compute_sq_distance
from covey._algorithms.kmeans.assignment import Assigner, choose_block_rows
from covey._algorithms.kmeans.centers import LloydOptions
from covey._algorithms.kmeans.lloyd import run_lloyd
from covey._backend.block_matrix import Block, BlockMatrix
from covey._backend.jit import kernel
from covey._utils.arrays import BoolArray, FloatArray, IntArray

# The depth is halved after a cycle that reduces the best inertia by less than this fraction.
_MIN_IMPROVEMENT = 1e-4
# The initial depth is one per this many clusters, and at least _MIN_DEPTH if that is under half of them.
_CLUSTERS_PER_DEPTH = 8
_MIN_DEPTH = 4
# The offset of an added center, relative to the RMS error per feature. It only has to break the tie.
_JITTER_SCALE = 0.01
# Merging two adjacent clusters of uniform data adds up to 6 times the inertia of one. A higher ratio means
# that they are separated.
_MIN_SEPARATION_RATIO = 8


def run_breathing_kmeans(
    matrix: BlockMatrix,
    initial_centers: FloatArray,
    options: LloydOptions,
    random_state: np.random.RandomState,
    max_cycles: int,
    max_iter: int,
) -> FloatArray:
    """Return the best centers found in `max_cycles` cycles. `max_iter` applies to each `run_lloyd`."""
    matrix = matrix.persist().with_stored_layout()
    n_rows, n_features = matrix.shape
    n_clusters = len(initial_centers)
    best = current = run_lloyd(matrix, initial_centers, options, max_iter)
    depth = max(n_clusters // _CLUSTERS_PER_DEPTH, min(n_clusters // 2, _MIN_DEPTH))
    depth = min(depth, n_rows - n_clusters, n_clusters - options.n_fixed)
    for _ in range(max_cycles):
        if depth == 0:
            break
        if _is_well_separated(
            best.centers.astype(np.float64), best.cluster_weights, best.cluster_inertias.max()
        ):
            break

        # A random direction does as well as the principal axis, which Lloyd's iterations find anyway.
        split_centers = current.centers[current.cluster_inertias.argsort()[-depth:]]
        rms_error = (current.inertia / n_rows / n_features) ** 0.5
        jitter = random_state.standard_normal((depth, n_features)) * (_JITTER_SCALE * rms_error)
        centers = np.concatenate([current.centers, split_centers + jitter])
        centers = run_lloyd(matrix, centers, options, max_iter).centers

        utilities = _compute_utilities(matrix, centers, options)
        is_kept = np.ones(len(centers), np.bool_)
        _remove_centers(centers.astype(np.float64), utilities, options.n_fixed, depth, is_kept)
        current = run_lloyd(matrix, centers[is_kept], options, max_iter)

        if current.inertia > best.inertia * (1 - _MIN_IMPROVEMENT):
            depth //= 2
        if current.inertia < best.inertia:
            best = current
    return best.centers


@kernel
def _is_well_separated(centers: FloatArray, weights: FloatArray, max_inertia: float) -> bool:
    """Return whether merging any two clusters adds far more inertia than splitting another could remove."""
    if max_inertia == 0:
        return True
    for i in range(len(centers)):
        for j in range(i):
            # Ward's merge cost, multiplied by the sum of the weights, which may be 0.
            scaled_cost = compute_sq_distance(centers, i, centers, j) * weights[i] * weights[j]
            if scaled_cost <= _MIN_SEPARATION_RATIO * max_inertia * (weights[i] + weights[j]):
                return False
    return True


def _compute_utilities(matrix: BlockMatrix, centers: FloatArray, options: LloydOptions) -> FloatArray:
    """Return the utility of each center: the increase in inertia if it were removed."""
    assigner = Assigner.from_centers(centers, options)
    block_rows = choose_block_rows(matrix.shape[0], *centers.shape)
    return matrix.reduce(_compute_block_utilities, assigner, combine=np.add, block_rows=block_rows)


def _compute_block_utilities(block: Block, assigner: Assigner) -> FloatArray:
    X, weight = assigner.prepare_block(block)
    state = assigner.assign_rows(X)
    utilities = np.zeros(len(assigner.centers))
    _accumulate_utilities(X, weight, state.labels, state.compute_margins(), assigner.centers, utilities)
    return utilities


@kernel
def _accumulate_utilities(
    X: FloatArray,
    weight: FloatArray,
    labels: IntArray,
    margins: FloatArray,
    centers: FloatArray,
    utilities: FloatArray,
) -> None:
    for i in range(len(X)):
        distance = np.sqrt(compute_sq_distance(X, i, centers, labels[i]))
        increase = margins[i] * (margins[i] + 2 * distance)  # (distance + margin)² - distance²
        utilities[labels[i]] += (weight[i] if len(weight) else 1.0) * increase


@kernel
def _remove_centers(
    centers: FloatArray, utilities: FloatArray, n_fixed: int, count: int, is_kept: BoolArray
) -> None:
    """Clear `is_kept` for the `count` centers of lowest utility, excluding the first `n_fixed`.

    The nearest neighbor of a removed center receives its rows, so its utility is overwritten with infinity.
    """
    for _ in range(count):
        removed_index = -1
        for j in range(n_fixed, len(centers)):
            if is_kept[j] and (removed_index < 0 or utilities[j] < utilities[removed_index]):
                removed_index = j
        is_kept[removed_index] = False
        neighbor_index = removed_index
        min_sq_distance = np.inf
        for j in range(len(centers)):
            sq_distance = compute_sq_distance(centers, removed_index, centers, j)
            if is_kept[j] and sq_distance < min_sq_distance:
                neighbor_index = j
                min_sq_distance = sq_distance
        utilities[neighbor_index] = np.inf
