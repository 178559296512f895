"""Greedy k-means++ (Arthur and Vassilvitskii, 2007).

Each round draws `n_trials` candidate rows by their weighted squared distance to the nearest center, and keeps
the one that gives the lowest potential: the sum of those distances. A round takes one pass over the rows,
with one candidate per SIMD lane.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from covey._algorithms.distances import compute_sq_distance
from covey._backend import simd
from covey._backend.jit import inline_kernel, kernel
from covey._backend.thread_pool import map_ranges
from covey._utils.arrays import UNIT_WEIGHTS, FloatArray, IntArray

_N_LANES = simd.VECTOR_BYTES // 8  # Of float64.
_UNROLL_ROWS = 4  # Rows per iteration of `_fill_candidate_distances`.
# Rows per partial sum of the potential. A draw bisects the partial sums, and then scans one segment.
_SEGMENT_ROWS = 64
# A task with fewer values does not repay its scheduling. The bookkeeping of a row counts as more values.
_MIN_TASK_VALUES = 2**19
_ROW_OVERHEAD_VALUES = 8
_MAX_TASKS = 64
# The serial path returns to Python after reading this many values, so that Ctrl-C is handled.
_VALUES_PER_CALL = 2**27


class _SeedingState(NamedTuple):
    """The arrays that persist between rounds. `width` is a multiple of _N_LANES.

    Lane 0 holds the latest center, which `labels` and `sq_distances` do not yet include. Lanes 1 to
    `n_trials` hold the candidates for the next one. In the first round, all hold the first center.
    """

    candidate_rows: IntArray  # (width,): indices into X.
    candidates: FloatArray  # (n_features, width): those rows, transposed.
    # (n_clusters,): a quarter of the squared distance from each center to its nearest candidate. By the
    # triangle inequality, no candidate is nearer to a row within this radius than that center is.
    sq_radii: FloatArray
    labels: IntArray  # (n_rows,): the nearest center.
    sq_distances: FloatArray  # (n_rows,): to that center.
    potentials: FloatArray  # (n_segments, width): the potential of each segment if that candidate is chosen.


def run_kmeans_plusplus(
    X: FloatArray,
    weight: FloatArray | None,
    n_clusters: int,
    random_state: np.random.RandomState,
    n_trials: int | None = None,
) -> IntArray:
    """Return the indices of the rows chosen as centers.

    The random numbers are drawn in scikit-learn's order, so that the same seed selects the same rows.
    """
    n_rows, n_features = X.shape
    n_trials = n_trials or 2 + int(np.log(n_clusters))
    first_index = _draw_first_center(n_rows, weight, random_state.random_sample())
    uniforms = random_state.random_sample((n_clusters - 1, n_trials))
    center_rows = np.full(n_clusters, first_index)
    if n_clusters == 1:
        return center_rows

    weight = UNIT_WEIGHTS if weight is None else weight
    width = (n_trials // _N_LANES + 1) * _N_LANES
    state = _SeedingState(
        candidate_rows=np.full(width, first_index),
        candidates=np.empty((n_features, width)),
        sq_radii=np.zeros(n_clusters),
        labels=np.zeros(n_rows, np.uint32),
        sq_distances=np.full(n_rows, np.inf),
        potentials=np.empty((math.ceil(n_rows / _SEGMENT_ROWS), width)),
    )
    state.candidates.T[:] = X[first_index]
    run_rounds = partial(_run_rounds, X, weight, uniforms, center_rows, state)

    n_tasks = min(n_rows * (n_features + _ROW_OVERHEAD_VALUES) // _MIN_TASK_VALUES, _MAX_TASKS)
    if n_tasks < 2:
        rounds_per_call = max(_VALUES_PER_CALL // X.size, 1)
        for center in range(0, n_clusters, rounds_per_call):
            run_rounds(center, min(center + rounds_per_call, n_clusters), 0)
    else:
        task_rows = math.ceil(n_rows / (n_tasks * _SEGMENT_ROWS)) * _SEGMENT_ROWS
        for center in range(n_clusters):
            map_ranges(partial(_evaluate_candidates, X, weight, state, center), n_rows, task_rows)
            run_rounds(center, center + 1, n_rows)
    return center_rows


def _draw_first_center(n_rows: int, weight: FloatArray | None, uniform: float) -> int:
    """Return the index of a row drawn by weight, given a uniform variate in [0, 1)."""
    if weight is None:
        return int(uniform * n_rows)
    cumulative_weight = weight.cumsum()
    return int(cumulative_weight.searchsorted(uniform * cumulative_weight[-1], "right"))


@inline_kernel
def _fill_candidate_distances(
    X: FloatArray, rows: IntArray, n_rows: int, candidates: FloatArray, out: FloatArray
) -> None:
    """Write the squared distance from each row of `X[rows[:n_rows]]` to each candidate.

    `out` needs space for `n_rows` rounded up to a multiple of _UNROLL_ROWS.
    """
    width = candidates.shape[1]
    last = np.uintp(n_rows - 1)
    for start in range(0, n_rows, _UNROLL_ROWS):
        row0 = np.uintp(rows[np.uintp(start)])
        row1 = np.uintp(rows[min(np.uintp(start + 1), last)])
        row2 = np.uintp(rows[min(np.uintp(start + 2), last)])
        row3 = np.uintp(rows[min(np.uintp(start + 3), last)])
        for lane in range(0, width, _N_LANES):
            sum0 = sum1 = sum2 = sum3 = simd.splat(candidates, 0)
            for column in range(len(candidates)):
                values = simd.load(candidates, column * width + lane)
                sum0 = simd.add_square(sum0, simd.splat(values, X[row0, column]) - values)
                sum1 = simd.add_square(sum1, simd.splat(values, X[row1, column]) - values)
                sum2 = simd.add_square(sum2, simd.splat(values, X[row2, column]) - values)
                sum3 = simd.add_square(sum3, simd.splat(values, X[row3, column]) - values)
            simd.store(out, start * width + lane, sum0)
            simd.store(out, (start + 1) * width + lane, sum1)
            simd.store(out, (start + 2) * width + lane, sum2)
            simd.store(out, (start + 3) * width + lane, sum3)


@kernel
def _evaluate_candidates(
    X: FloatArray, weight: FloatArray, state: _SeedingState, center: int, start: int, stop: int
) -> None:
    """For rows start:stop, apply the latest center, and sum the potentials of the candidates for `center`.

    `start` must be a multiple of _SEGMENT_ROWS, unless the range is empty.
    """
    _, candidates, sq_radii, labels, sq_distances, potentials = state
    width = candidates.shape[1]
    unpruned_rows = np.empty(_SEGMENT_ROWS, np.intp)
    to_candidates = np.empty((_SEGMENT_ROWS, width))
    for segment_start in range(start, stop, _SEGMENT_ROWS):
        n_unpruned = 0
        pruned_potential = 0.0
        for i in range(np.uintp(segment_start), np.uintp(min(segment_start + _SEGMENT_ROWS, stop))):
            # A branch-free append: the entry is overwritten unless the count grows.
            is_unpruned = sq_distances[i] > sq_radii[labels[i]]
            unpruned_rows[np.uintp(n_unpruned)] = i
            n_unpruned += is_unpruned
            pruned_potential += (0.0 if is_unpruned else sq_distances[i]) * (
                weight[i] if len(weight) else 1.0
            )
        _fill_candidate_distances(X, unpruned_rows, n_unpruned, candidates, to_candidates)
        for lane in range(0, width, _N_LANES):
            potential = simd.splat(to_candidates, pruned_potential)
            for index in range(n_unpruned):
                row = np.uintp(unpruned_rows[index])
                to_latest = to_candidates[index, 0]
                labels[row] = max(center - 1, 0) if to_latest < sq_distances[row] else labels[row]
                to_nearest = min(to_latest, sq_distances[row])
                sq_distances[row] = to_nearest
                if_chosen = simd.minimum(
                    simd.load(to_candidates, index * width + lane), simd.splat(to_candidates, to_nearest)
                )
                row_weight = simd.splat(to_candidates, weight[row] if len(weight) else 1.0)
                potential = simd.fma(if_chosen, row_weight, potential)
            simd.store(potentials, segment_start // _SEGMENT_ROWS * width + lane, potential)


@inline_kernel
def _draw_candidate(
    X: FloatArray,
    weight: FloatArray,
    sq_distances: FloatArray,
    latest_row: int,
    cumulative_potentials: FloatArray,
    uniform: float,
) -> int:
    """Return the row at which the cumulative potential reaches the fraction `uniform` of its total.

    If rounding leaves the target unreached, this is the last row of the segment with a positive potential.
    """
    segment = 0
    high = len(cumulative_potentials) - 1
    target = uniform * cumulative_potentials[high]
    while segment < high:
        middle = (segment + high) // 2
        if cumulative_potentials[middle] < target:
            segment = middle + 1
        else:
            high = middle
    if segment:
        target -= cumulative_potentials[segment - 1]
    row = segment * _SEGMENT_ROWS
    for i in range(segment * _SEGMENT_ROWS, min((segment + 1) * _SEGMENT_ROWS, len(X))):
        sq_distance = min(sq_distances[i], compute_sq_distance(X, i, X, latest_row))
        potential = sq_distance * (weight[i] if len(weight) else 1.0)
        if potential > 0:
            row = i
            target -= potential
            if target <= 0:
                break
    return row


@kernel
def _run_rounds(
    X: FloatArray,
    weight: FloatArray,
    uniforms: FloatArray,
    center_rows: IntArray,
    state: _SeedingState,
    first_center: int,
    stop_center: int,
    n_evaluated_rows: int,
) -> None:
    """Choose `center_rows[first_center:stop_center]`, and draw the candidates for the next center.

    `n_evaluated_rows` is len(X) if the caller has run `_evaluate_candidates` for this round, and otherwise 0.
    """
    candidate_rows, candidates, sq_radii, _, sq_distances, potentials = state
    n_segments, width = potentials.shape
    n_trials = uniforms.shape[1]
    total_potentials = np.empty(width)
    cumulative_potentials = np.empty(n_segments)
    to_candidates = np.empty((stop_center + _UNROLL_ROWS, width))
    for center in range(first_center, stop_center):
        _evaluate_candidates(X, weight, state, center, n_evaluated_rows, len(X))
        for lane in range(0, width, _N_LANES):
            total = simd.splat(potentials, 0)
            for segment in range(n_segments):
                total = total + simd.load(potentials, segment * width + lane)
            simd.store(total_potentials, lane, total)
        best_lane = 1
        for lane in range(2, n_trials + 1):
            best_lane = lane if total_potentials[lane] < total_potentials[best_lane] else best_lane
        latest_row = candidate_rows[best_lane]
        center_rows[center] = latest_row
        if center == len(center_rows) - 1:
            return

        running_sum = 0.0
        for segment in range(n_segments):
            running_sum += potentials[segment, best_lane]
            cumulative_potentials[segment] = running_sum
        for lane in range(width):
            row = latest_row
            if 0 < lane <= n_trials:
                uniform = uniforms[center, lane - 1]
                row = _draw_candidate(X, weight, sq_distances, latest_row, cumulative_potentials, uniform)
            candidate_rows[lane] = row
            for column in range(len(candidates)):
                candidates[column, lane] = X[np.uintp(row), column]

        _fill_candidate_distances(X, center_rows, center + 1, candidates, to_candidates)
        for j in range(center + 1):
            sq_radii[j] = np.inf
            for lane in range(n_trials + 1):
                sq_radii[j] = min(sq_radii[j], to_candidates[j, lane] / 4)
