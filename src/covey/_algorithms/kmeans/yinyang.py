"""The assignment step for many features and many clusters, vectorized over centers.

This is Yinyang k-means (Ding et al., 2015). Nearby centers form a group. Each row stores an upper bound on
the distance to its center, and for each group a lower bound on the distance to the other centers in it. A row
is compared only with its *candidate* groups: those whose lower bound does not exceed its upper bound.

A lower bound decays by the largest shift in its group. After a few iterations most centers barely move, so
the distances to the few *active* centers are computed directly, and their shifts are left out of the decay.

Distances are computed in float32, and again in float64 if the rounding error could change the label.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from covey._algorithms.distances import compute_sq_distance
from covey._algorithms.error_bounds import (
    FLOAT32_EPS,
    SQ_DISTANCE_UNDERFLOW,
    bound_sq_distance_above,
    bound_sq_distance_below,
    estimate_dot_error,
)
from covey._algorithms.kmeans.centers import move_row
from covey._algorithms.kmeans.panels import (
    BATCH_ROWS,
    PANEL_SIZE,
    Panels,
    find_two_smallest,
    pack_centers,
    pack_row,
    score_batch,
)
from covey._backend import simd
from covey._backend.jit import inline_kernel, kernel
from covey._utils.arrays import FloatArray, IntArray

# Allows for centering, conversion to float32, and the addition of the squared norms.
_EXTRA_ROUNDINGS = 12
# The principal axis only guides the grouping, so it need not converge.
_POWER_ITERATIONS = 3

# The size of a tile of packed rows: small enough to stay in cache, large enough to fill each group's batches.
_TILE_VALUES = 2**17
_MIN_TILE_BATCHES = 8
_MAX_TILE_BATCHES = 64

# The cost model of `choose_active_panel_count`: overheads per row, in multiply-adds.
_ACTIVE_CENTER_COST = 48
_PACKING_COST_PER_FEATURE = 32
_BOUND_UPDATE_COST = 128
_CANDIDATE_GROUP_COST = 2048
# The number of rows on which that model is evaluated.
_COST_SAMPLE_ROWS = 32


class CenterGroups(NamedTuple):
    """The packed centers of one iteration, and the decay of the lower bounds since the previous one."""

    panels: Panels
    group_indices: IntArray  # (n_clusters + 1,): the group of each center. Padding writes to the last entry.
    active_panels: Panels  # The centers in descending order of shift, in groups of one panel.
    # (n_active_panels + 1, n_groups): entry [p, g] is the largest shift in group g, excluding the centers of
    # the first p active panels.
    decays: FloatArray

    @classmethod
    def from_centers(
        cls, centers: FloatArray, shifts: FloatArray, origin: FloatArray, center_indices: IntArray
    ) -> Self:
        """Pack centers that have moved by `shifts`, in the groups that `group_centers` returned."""
        n_clusters = len(centers)
        n_groups = len(center_indices)
        group_indices = np.empty(n_clusters + 1, np.intp)
        group_indices[center_indices] = np.arange(n_groups)[:, None]

        # At most half of the centers are active.
        n_panels = min(math.ceil(np.count_nonzero(shifts) / PANEL_SIZE), n_clusters // 2 // PANEL_SIZE)
        order = np.argsort(-shifts)
        active_indices = order[: n_panels * PANEL_SIZE].reshape(-1, PANEL_SIZE)

        panel_indices = np.minimum(np.arange(n_clusters) // PANEL_SIZE, n_panels)
        max_shifts = np.zeros((n_panels + 1, n_groups))
        np.maximum.at(max_shifts, (panel_indices, group_indices[order]), shifts[order])
        decays = np.maximum.accumulate(max_shifts[::-1])[::-1] * (1 + FLOAT32_EPS)
        return cls(
            panels=pack_centers(centers, origin, center_indices),
            group_indices=group_indices,
            active_panels=pack_centers(centers, origin, active_indices),
            decays=decays,
        )


def group_centers(centers: FloatArray, max_groups: int) -> IntArray:
    """Return `Panels.center_indices`, by recursive bisection of the centers along their principal axis."""
    n_panels = math.ceil(len(centers) / PANEL_SIZE)
    group_size = math.ceil(n_panels / max_groups) * PANEL_SIZE

    def split_indices(indices: IntArray) -> list[IntArray]:
        if len(indices) <= group_size:
            return [indices, np.full(group_size - len(indices), -1)]
        deviations = centers[indices] - centers[indices].mean(axis=0)
        projections = deviations @ deviations[np.vecdot(deviations, deviations).argmax()]
        for _ in range(_POWER_ITERATIONS):
            axis = projections / (np.abs(projections).max() or 1) @ deviations
            projections = deviations @ axis
        ordered = indices[projections.argsort()]
        n_left = math.ceil(len(indices) / group_size) // 2 * group_size
        return split_indices(ordered[:n_left]) + split_indices(ordered[n_left:])

    return np.concatenate(split_indices(np.arange(len(centers)))).reshape(-1, group_size)


@kernel
def choose_active_panel_count(
    upper_bounds: FloatArray, lower_bounds: FloatArray, decays: FloatArray, group_size: int, n_features: int
) -> tuple[int, float]:
    """Return the number of active panels of lowest estimated cost, and the fraction of rows then read."""
    n_rows, n_groups = lower_bounds.shape
    sample = range(0, n_rows, n_rows // _COST_SAMPLE_ROWS + 1)
    best_count = 0
    best_cost = np.inf
    n_rows_read = 0  # In the sample, with no active panel.
    for n_panels in range(len(decays)):
        n_candidates = 0
        for i in sample:
            n_previous = n_candidates
            for group in range(n_groups):
                n_candidates += not lower_bounds[i, group] - upper_bounds[i] > decays[n_panels, group]
            n_rows_read += n_panels == 0 and n_candidates > n_previous
        active_cost = n_panels * PANEL_SIZE * (n_features + _ACTIVE_CENTER_COST)
        if n_panels:
            active_cost += _PACKING_COST_PER_FEATURE * n_features + _BOUND_UPDATE_COST * n_groups
        cost = active_cost + n_candidates / len(sample) * (group_size * n_features + _CANDIDATE_GROUP_COST)
        if cost < best_cost:
            best_count = n_panels
            best_cost = cost
    return best_count, 1.0 if best_count else n_rows_read / len(sample)


@inline_kernel
def _bound_distance_below(sq_distance: float, sq_norm: float, relative_error: float) -> float:
    return np.sqrt(np.float32(bound_sq_distance_below(sq_distance, sq_norm, relative_error)))


@kernel
def bound_active_centers(
    X: FloatArray,
    labels: IntArray,
    lower_bounds: FloatArray,
    origin: FloatArray,
    active_panels: Panels,
    n_panels: int,
    group_indices: IntArray,
) -> None:
    """Include the centers of the first `n_panels` active panels in `lower_bounds`, except a row's own."""
    n_features = len(origin)
    n_groups = lower_bounds.shape[1]
    relative_error = estimate_dot_error(n_features, _EXTRA_ROUNDINGS)
    tile = np.zeros((BATCH_ROWS, n_features), np.float32)
    tile_rows = np.empty(BATCH_ROWS, np.uint32)
    sq_norms = np.empty(BATCH_ROWS)
    scores = np.empty((BATCH_ROWS, PANEL_SIZE), np.float32)
    min_scores = np.empty((n_groups, BATCH_ROWS), np.float32)
    row_stride = X.strides[0] // X.itemsize
    line_values = simd.CACHE_LINE_BYTES // X.itemsize
    batch_values = BATCH_ROWS * min(row_stride, n_features)
    active_slots = np.full(len(group_indices), -1)  # By center.
    for slot in range(n_panels * PANEL_SIZE):
        active_slots[active_panels.center_indices[slot // PANEL_SIZE, slot % PANEL_SIZE]] = slot

    for start in range(0, len(X), BATCH_ROWS):
        n_rows = min(BATCH_ROWS, len(X) - start)
        for i in range(BATCH_ROWS):
            tile_rows[i] = i
            sq_norms[i] = pack_row(X, start + min(i, n_rows - 1), origin, tile, i)
            for group in range(n_groups):
                min_scores[group, i] = np.inf
        for panel in range(n_panels):
            # The prefetching of the next batch is interleaved with the panels.
            for offset in range(panel * line_values, batch_values, n_panels * line_values):
                simd.prefetch(X, (start + BATCH_ROWS) * row_stride + offset)
            score_batch(tile, tile_rows, 0, active_panels, panel, scores)
            for i in range(n_rows):
                own_slot = active_slots[labels[start + i]]
                if own_slot // PANEL_SIZE == panel:
                    scores[i, own_slot % PANEL_SIZE] = np.inf
            for slot in range(PANEL_SIZE):
                slot_group = np.uintp(group_indices[np.uintp(active_panels.center_indices[panel, slot])])
                for i in range(BATCH_ROWS):
                    score = scores[i, slot]
                    min_score = min_scores[slot_group, i]
                    min_scores[slot_group, i] = score if score < min_score else min_score
        for i in range(n_rows):
            row = np.uintp(start + i)
            for group in range(n_groups):
                bound = _bound_distance_below(min_scores[group, i] + sq_norms[i], sq_norms[i], relative_error)
                lower_bounds[row, group] = min(lower_bounds[row, group], bound)


@inline_kernel
def _find_nearest_exact(
    X: FloatArray,
    i: int,
    label: int,
    upper_bound: float,
    centers: FloatArray,
    center_indices: IntArray,
    lower_bounds: FloatArray,
) -> int:
    """Return the first of the centers nearest to row i in float64, among `label` and the candidate groups.

    Returns len(centers) if no distance is finite.
    """
    best_sq_distance = compute_sq_distance(X, i, centers, label) if label < len(centers) else np.inf
    for group in range(len(center_indices)):
        if lower_bounds[i, group] > upper_bound:
            continue
        for slot in range(center_indices.shape[1]):
            j = center_indices[group, slot]
            sq_distance = compute_sq_distance(X, i, centers, j) if j >= 0 else np.inf
            if sq_distance < best_sq_distance or (sq_distance == best_sq_distance < np.inf and j < label):
                best_sq_distance = sq_distance
                label = j
    return label if best_sq_distance < np.inf else len(centers)


@kernel
def update_assignment(
    X: FloatArray,
    weight: FloatArray,
    labels: IntArray,
    upper_bounds: FloatArray,
    lower_bounds: FloatArray,
    centers: FloatArray,
    shifts: FloatArray,
    origin: FloatArray,
    totals: FloatArray,
    panels: Panels,
    group_indices: IntArray,
    decay: FloatArray,
) -> None:
    """Update `labels`, the bounds and, unless it is empty, `totals` after the centers moved by `shifts`.

    Unassigned rows have the label len(centers), an infinite upper bound and lower bounds of 0. Non-finite
    rows keep that label. `decay` is the row of `CenterGroups.decays` for the active panels already applied.
    """
    n_clusters, n_features = centers.shape
    center_indices = panels.center_indices
    n_groups, group_size = center_indices.shape
    relative_error = estimate_dot_error(n_features, _EXTRA_ROUNDINGS)
    n_batches = min(max(_TILE_VALUES // n_features // BATCH_ROWS, _MIN_TILE_BATCHES), _MAX_TILE_BATCHES)
    capacity = n_batches * BATCH_ROWS
    tile = np.empty((capacity, n_features), np.float32)
    scores = np.empty((BATCH_ROWS, group_size), np.float32)
    # For each group, the rows of the tile for which it is a candidate.
    queues = np.empty((n_groups, capacity + BATCH_ROWS), np.uint32)
    queue_lengths = np.empty(n_groups, np.intp)
    # For each row of the tile: its index in X, its squared norm, and the nearest center found so far.
    source_rows = np.empty(capacity, np.intp)
    sq_norms = np.empty(capacity)
    best_labels = np.empty(capacity, np.intp)
    best_sq_distances = np.empty(capacity)

    i = 0
    while i < len(X):
        # 1. Update the bounds, and fill the tile with rows that have a candidate group.
        n_packed = 0
        for group in range(n_groups):
            queue_lengths[group] = 0
        while i < len(X) and n_packed < capacity:
            label = labels[i]
            upper_bound = np.float32(np.inf)
            if label < n_clusters:
                upper_bound = np.float32((upper_bounds[i] + shifts[label]) * (1 + FLOAT32_EPS))
            n_candidates = 0
            for group in range(n_groups):
                decayed = lower_bounds[np.uintp(i), group] * (1 - FLOAT32_EPS) - decay[group]
                lower_bounds[np.uintp(i), group] = decayed
                n_candidates += not lower_bounds[np.uintp(i), group] > upper_bound
            own_sq_distance = np.inf
            if n_candidates and label < n_clusters:  # Tighten the upper bound, and count again.
                own_sq_distance = compute_sq_distance(X, i, centers, label)
                upper_bound = np.float32(np.sqrt(own_sq_distance) * (1 + FLOAT32_EPS) + SQ_DISTANCE_UNDERFLOW)
                n_candidates = 0
            for group in range(n_groups if own_sq_distance < np.inf or n_candidates else 0):
                # A branch-free append: the entry is overwritten unless the length grows.
                is_candidate = not lower_bounds[np.uintp(i), group] > upper_bound
                queues[group, np.uintp(queue_lengths[group])] = n_packed
                queue_lengths[group] += is_candidate
                n_candidates += is_candidate
            upper_bounds[i] = upper_bound
            if n_candidates:
                source_rows[n_packed] = i
                best_labels[n_packed] = label
                best_sq_distances[n_packed] = own_sq_distance
                sq_norms[n_packed] = pack_row(X, i, origin, tile, n_packed)
                n_packed += 1
            i += 1

        # 2. Compare each group with its queued rows in float32.
        for group in range(n_groups):
            queue = queues[group]
            for position in range(queue_lengths[group], queue_lengths[group] + BATCH_ROWS):
                queue[position] = 0  # Pads the last batch with a valid row.
            for start in range(0, queue_lengths[group], BATCH_ROWS):
                score_batch(tile, queue, start, panels, group, scores)
                for offset in range(min(BATCH_ROWS, queue_lengths[group] - start)):
                    tile_row = queue[np.uintp(start + offset)]
                    best_score, second_score, slot = find_two_smallest(scores, offset)
                    row = np.uintp(source_rows[tile_row])
                    j = center_indices[group, np.uintp(slot)]
                    sq_norm = sq_norms[tile_row]
                    sq_distance = best_score + sq_norm
                    previous_best = best_labels[tile_row]
                    is_best = sq_distance < best_sq_distances[tile_row] or j == previous_best
                    other_sq_distance = second_score + sq_norm if is_best else sq_distance
                    lower_bounds[row, group] = _bound_distance_below(
                        other_sq_distance, sq_norm, relative_error
                    )
                    if is_best and j != previous_best:
                        if previous_best < n_clusters:  # Its group's lower bound must now include it.
                            previous_group = group_indices[previous_best]
                            bound = _bound_distance_below(
                                best_sq_distances[tile_row], sq_norm, relative_error
                            )
                            lower_bounds[row, previous_group] = min(lower_bounds[row, previous_group], bound)
                        best_labels[tile_row] = j
                        best_sq_distances[tile_row] = sq_distance

        # 3. Recheck in float64 the rows that still have a candidate group, and store the labels.
        for index in range(n_packed):
            source_row = source_rows[index]
            label = best_labels[index]
            if label != labels[source_row] and 0 <= label < n_clusters:
                sq_bound = bound_sq_distance_above(best_sq_distances[index], sq_norms[index], relative_error)
                upper_bounds[source_row] = np.sqrt(sq_bound)
            n_candidates = 0
            for group in range(n_groups):
                n_candidates += not lower_bounds[np.uintp(source_row), group] > upper_bounds[source_row]
            if n_candidates:
                label = _find_nearest_exact(
                    X, source_row, label, upper_bounds[source_row], centers, center_indices, lower_bounds
                )
                if label != best_labels[index] and best_labels[index] < n_clusters:
                    # The lower bound of that group excluded the center that was nearest in float32.
                    lower_bounds[source_row, group_indices[best_labels[index]]] = 0
            if label != labels[source_row] and label < n_clusters:
                if len(totals):
                    move_row(X, weight, source_row, labels[source_row], label, origin, totals)
                labels[source_row] = label
