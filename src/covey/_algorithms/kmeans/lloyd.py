"""Lloyd's algorithm: alternately assign rows to their nearest centers, and move centers to their means.

Each iteration is one `BlockMatrix.fold`. A block keeps its labels and bounds as its state, and returns only
the change in the cluster totals.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from covey._algorithms.distances import compute_sq_distance
from covey._algorithms.kmeans import hamerly
from covey._algorithms.kmeans.assignment import (
    Assigner,
    AssignmentState,
    HamerlyState,
    assign_labels,
    choose_block_rows,
    compute_origin,
)
from covey._algorithms.kmeans.centers import (
    COUNT_COLUMN,
    WEIGHT_COLUMN,
    LloydOptions,
    add_totals,
    update_centers,
)
from covey._algorithms.kmeans.empty_clusters import relocate_empty_clusters
from covey._backend.block_matrix import Block, BlockMatrix, BlockStates, to_c_order
from covey._backend.jit import kernel
from covey._utils.arrays import FloatArray, IntArray

DEFAULT_MAX_ITER = 300  # scikit-learn's default.
# A Yinyang group must hold this many values for pruning it to repay the update of its bounds.
_MIN_GROUP_VALUES = 4096
# A running sum of weights can round to 0 or below although its cluster has rows.
_MIN_CLUSTER_WEIGHT = 1e-300

# Called with the number of completed iterations, starting at 0, and the centers. Returns True to stop.
Callback = Callable[[int, FloatArray], Any]


class KMeansResult(NamedTuple):
    """The result of one run of Lloyd's algorithm."""

    centers: FloatArray
    labels: IntArray
    inertia: float  # The weighted sum of squared distances from rows to their centers.
    cluster_inertias: FloatArray  # That sum within each cluster.
    cluster_weights: FloatArray  # Exactly 0 for an empty cluster, and positive otherwise.
    n_iter: int
    total_sq_shift: float  # The sum of the squared shifts of the centers in the last iteration.


def run_lloyd(
    matrix: BlockMatrix,
    initial_centers: FloatArray,
    options: LloydOptions,
    max_iter: int = DEFAULT_MAX_ITER,
    callback: Callback | None = None,
) -> KMeansResult:
    """Run Lloyd's algorithm on finite rows. The labels returned are those of the final centers."""
    matrix = matrix.persist().with_stored_layout()
    n_rows, n_features = matrix.shape
    n_clusters = len(initial_centers)
    block_rows = choose_block_rows(n_rows, n_clusters, n_features)
    options = options._replace(tol=float(options.tol), round_to_float32=matrix.dtype == np.float32)
    origin = np.zeros(n_features) if options.cosine else compute_origin(matrix)
    max_groups = _choose_max_groups(n_clusters, n_features)
    assigner = Assigner.from_centers(np.asarray(initial_centers, matrix.dtype), options, origin, max_groups)
    states: BlockStates = {}

    is_single_block = matrix.has_random_access and block_rows == n_rows
    if is_single_block and assigner.groups is None and callback is None:
        totals, n_iter, total_sq_shift = matrix.fold(
            _iterate_in_kernel, (assigner, max_iter), operator.add, states, block_rows
        )
    else:
        totals = matrix.fold(_reassign_block, (None, assigner), _combine_totals, states, block_rows)
        n_iter = 0
        total_sq_shift = np.inf

    while True:
        is_stopped = callback is not None and callback(n_iter, assigner.centers.astype(matrix.dtype))
        if is_stopped or n_iter >= max_iter or not total_sq_shift > options.tol:
            break
        previous_centers = assigner.centers
        centers = previous_centers.copy()
        shifts = np.empty(n_clusters)
        relocated_totals = relocate_empty_clusters(totals, matrix, assigner, states, block_rows)
        total_sq_shift = update_centers(relocated_totals, origin, options, centers, shifts)
        n_iter += 1
        if total_sq_shift > 0:
            assigner = assigner.with_centers(centers, shifts)
            delta = matrix.fold(
                _reassign_block, (previous_centers, assigner), _combine_totals, states, block_rows
            )
            add_totals(totals, delta)

    cluster_inertias = matrix.fold(_compute_block_inertias, assigner, operator.add, states, block_rows)
    local_states = matrix.pop_local_states(states)
    if local_states is None:
        labels = assign_labels(matrix, assigner.centers, options.cosine)
    else:
        labels = np.concatenate([state.labels for state in local_states])
    has_rows = totals[:, COUNT_COLUMN] > 0
    return KMeansResult(
        centers=assigner.centers.astype(matrix.dtype),
        labels=labels,
        inertia=float(cluster_inertias.sum()),
        cluster_inertias=cluster_inertias,
        cluster_weights=np.maximum(totals[:, WEIGHT_COLUMN], _MIN_CLUSTER_WEIGHT) * has_rows,
        n_iter=n_iter,
        total_sq_shift=total_sq_shift,
    )


def compute_inertia(matrix: BlockMatrix, centers: FloatArray, cosine: bool = False) -> float:
    """Return the weighted sum of squared distances from rows to their nearest centers."""
    assigner = Assigner.from_centers(centers, LloydOptions(cosine=cosine))
    block_rows = choose_block_rows(matrix.shape[0], *centers.shape)
    return float(matrix.fold(_compute_block_inertias, assigner, operator.add, {}, block_rows).sum())


def _choose_max_groups(n_clusters: int, n_features: int) -> int:
    """Return the maximum number of Yinyang groups."""
    # A row has a 4-byte bound per group and 3 other values. They may take a quarter of a float32 row.
    memory_limit = n_features // 4 - 3
    return max(min(memory_limit, n_clusters * n_features // _MIN_GROUP_VALUES), 1)


def _combine_totals(totals: FloatArray, delta: FloatArray) -> FloatArray:
    # Unlike the kernel, this wrapper is pickled by reference when it is sent to Dask workers.
    return add_totals(totals, delta)


def _iterate_in_kernel(block: Block, params: tuple[Assigner, int], state: None) -> tuple[Any, HamerlyState]:
    """Run the iterations inside Hamerly's kernel, on the only block. Updates `assigner.centers` in place."""
    assigner, max_iter = params
    centers, shifts, origin, options, _ = assigner
    X, weight = assigner.prepare_block(block)
    totals = assigner.create_totals()
    new_state = cast(HamerlyState, assigner.create_state(len(X)))
    n_iter, total_sq_shift = hamerly.update_assignment(
        X, weight, new_state.labels, new_state.margins, centers, shifts, origin, totals, options, max_iter
    )
    return (totals, n_iter, total_sq_shift), new_state


def _reassign_block(
    block: Block, params: tuple[FloatArray | None, Assigner], state: AssignmentState | None
) -> tuple[FloatArray, AssignmentState]:
    """Return the block's change in the totals since `previous_centers`, which is None in the first pass."""
    previous_centers, assigner = params
    X, weight = assigner.prepare_block(block)
    if state is None and previous_centers is not None:  # The state was lost: recompute the previous labels.
        state = assigner.with_centers(previous_centers, assigner.shifts).assign_rows(X)
    elif state is None:
        state = assigner.create_state(len(X))
    delta = assigner.create_totals()
    assigner.update_state(X, weight, state, delta)
    return delta, state


def _compute_block_inertias(
    block: Block, assigner: Assigner, state: AssignmentState | None
) -> tuple[FloatArray, AssignmentState]:
    X, weight = assigner.prepare_block(block)
    if state is None:
        state = assigner.assign_rows(X)
    inertias = np.zeros(len(assigner.centers))
    _accumulate_inertias(to_c_order(X), weight, state.labels, assigner.centers, inertias)
    return inertias, state


@kernel
def _accumulate_inertias(
    X: FloatArray, weight: FloatArray, labels: IntArray, centers: FloatArray, inertias: FloatArray
) -> None:
    for i in range(len(X)):
        row_weight = weight[i] if len(weight) else 1.0
        inertias[np.uint32(labels[i])] += row_weight * compute_sq_distance(X, i, centers, labels[i])
