"""Relocation of empty clusters to the rows that are farthest from their centers."""

from typing import NamedTuple

import numpy as np

from covey._algorithms.kmeans.assignment import Assigner, AssignmentState
from covey._algorithms.kmeans.centers import COUNT_COLUMN, move_row
from covey._backend.block_matrix import Block, BlockMatrix, BlockStates
from covey._backend.jit import kernel
from covey._utils.arrays import FloatArray, IntArray, as_readonly_contiguous

# The rounding error of a center: that of the running sums, relative to `center - origin`, and that of adding
# the origin, relative to the center.
_SUM_RTOL = 1e-10
_CENTER_RTOL = 1e-15


class _Candidates(NamedTuple):
    """Rows to which an empty cluster may be relocated."""

    sq_distances: FloatArray  # To the row's center; 0 if the row is not eligible.
    X: FloatArray
    weight: FloatArray
    labels: IntArray

    def select_farthest(self, count: int) -> "_Candidates":
        order = np.argsort(-self.sq_distances, kind="stable")[:count]
        order = order[self.sq_distances[order] > 0]
        return _Candidates._make(field[order] for field in self)


def relocate_empty_clusters(
    totals: FloatArray, matrix: BlockMatrix, assigner: Assigner, states: BlockStates, block_rows: int
) -> FloatArray:
    """Return totals in which one of the farthest rows has been moved to each empty cluster.

    `totals` and the labels in `states` are unchanged: the next assignment step relabels those rows.
    """
    n_fixed = assigner.options.n_fixed
    counts = totals[n_fixed:, COUNT_COLUMN]
    if counts.all():
        return totals
    empty_clusters = n_fixed + np.flatnonzero(counts == 0)
    n_empty = len(empty_clusters)

    def merge_candidates(first: _Candidates, second: _Candidates) -> _Candidates:
        fields = map(np.concatenate, zip(first, second, strict=True))
        return _Candidates._make(fields).select_farthest(n_empty)

    farthest = matrix.fold(_find_candidates, (assigner, n_empty), merge_candidates, states, block_rows)
    totals = totals.copy()
    totals[empty_clusters] = 0
    X = as_readonly_contiguous(farthest.X, np.float64)
    weight = as_readonly_contiguous(farthest.weight)
    _move_rows(X, weight, farthest.labels, empty_clusters, assigner.origin, totals)
    return totals


def _find_candidates(
    block: Block, params: tuple[Assigner, int], state: AssignmentState | None
) -> tuple[_Candidates, AssignmentState]:
    assigner, count = params
    X, weight = assigner.prepare_block(block)
    if block.weight is None:
        weight = np.ones(len(X))
    if state is None:
        state = assigner.assign_rows(X)
    sq_distances = assigner.compute_sq_distances(X, state.labels)
    # Exclude rows within rounding error of their center. Otherwise duplicates are relocated to empty clusters
    # on every iteration, until `max_iter`.
    sq_tolerances = np.square(_SUM_RTOL * (assigner.centers - assigner.origin)).sum(axis=1)
    sq_tolerances += np.square(_CENTER_RTOL * assigner.centers).sum(axis=1)
    sq_distances *= (weight > 0) & (sq_distances > sq_tolerances[state.labels])
    return _Candidates(sq_distances, X, weight, state.labels).select_farthest(count), state


@kernel
def _move_rows(
    X: FloatArray,
    weight: FloatArray,
    old_labels: IntArray,
    new_labels: IntArray,
    origin: FloatArray,
    totals: FloatArray,
) -> None:
    for i in range(len(X)):
        move_row(X, weight, i, old_labels[i], new_labels[i], origin, totals)
