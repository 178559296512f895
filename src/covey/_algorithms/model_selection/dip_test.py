"""A test for a density dip between two clusters of any shape.

Each sample is mapped to its graph distance from the boundary, measured through its own cluster and signed
by cluster. A cut through one cluster gives an even density around 0, and a real boundary gives a dip there.
The statistic is a Poisson likelihood ratio at a known location; it is not Hartigan's dip statistic.
"""

from math import log, sqrt

import numpy as np

from covey._algorithms.model_selection.graph import NeighborGraph
from covey._backend.jit import inline_kernel, kernel
from covey._utils.arrays import FloatArray, IntArray

_MAX_SAMPLES_PER_SIDE = 1500  # Samples farther from the boundary say little about it.
_MIN_SAMPLES_PER_SIDE = 3
_N_MODE_SCALES = 4  # The mode intervals hold 80%, 40%, 20% and 10% of a side's samples.
_MIN_MODE_COUNT = 8
_SCANNED_QUANTILES = np.linspace(0.1, 0.9, 9)


def compute_dip_statistic(
    graph: NeighborGraph, labels: IntArray, indices_a: IntArray, indices_b: IntArray
) -> tuple[float, int]:
    """Return the dip between two clusters in standard errors, and the number of edges between them."""
    distances = np.full(len(labels), np.inf)
    sides = []
    for indices, other_indices in (indices_a, indices_b), (indices_b, indices_a):
        queue = np.empty(len(indices), np.intp)
        other_label = labels[other_indices[0]]
        n_visited, n_cut_edges = _traverse_cluster(graph, labels, indices, other_label, queue, distances)
        visited = queue[:n_visited]
        # Samples are distinct, so every boundary has a gap of about one nearest-neighbor distance.
        # Subtracting the jitter removes that bias.
        sides.append(distances[visited] - graph.jitter[visited])
    positions = np.sort(np.concatenate([-sides[0], sides[1]]))
    boundary = int(np.searchsorted(positions, 0))
    return _find_max_dip(positions, boundary, np.empty((2, _N_MODE_SCALES, 2))), n_cut_edges


def scan_for_dip(sorted_values: FloatArray) -> float:
    """Return the largest dip near any decile of one variable, in standard errors."""
    modes = np.empty((2, _N_MODE_SCALES, 2))
    boundaries = (_SCANNED_QUANTILES * len(sorted_values)).astype(int).tolist()
    return max(_find_max_dip(sorted_values, boundary, modes) for boundary in boundaries)


@kernel(_nrt=False)
def _traverse_cluster(
    graph: NeighborGraph,
    labels: IntArray,
    indices: IntArray,
    other_label: int,
    queue: IntArray,
    distances: FloatArray,
) -> tuple[int, int]:
    """Search the cluster `indices` breadth first from its boundary, writing `queue` and `distances`.

    Return the number of samples visited and the number of edges to the cluster `other_label`.
    """
    indptr = graph.indptr
    targets = graph.targets
    lengths = graph.lengths
    n_queued = n_cut_edges = n_visited = 0
    for source in indices:
        for edge in range(indptr[source], indptr[source + 1]):
            if labels[targets[edge]] == other_label:
                n_cut_edges += 1
                distances[source] = min(distances[source], lengths[edge] / 2)
        if distances[source] < np.inf:
            queue[n_queued] = source
            n_queued += 1
    while n_visited < n_queued and n_visited < _MAX_SAMPLES_PER_SIDE:
        source = queue[n_visited]
        n_visited += 1
        for edge in range(indptr[source], indptr[source + 1]):
            target = targets[edge]
            if labels[target] == labels[source]:
                if distances[target] == np.inf:
                    queue[n_queued] = target
                    n_queued += 1
                distances[target] = min(distances[target], distances[source] + lengths[edge])
    return n_visited, n_cut_edges


@kernel(_nrt=False)
def _find_max_dip(positions: FloatArray, boundary: int, modes: FloatArray) -> float:
    """Compare the sparsest intervals that span index `boundary` with the densest interval on each side.

    `positions` is sorted. `modes` is a buffer for the count and width of the densest interval, by side
    and scale.
    """
    n_left = boundary
    n_samples = len(positions)
    n_right = n_samples - boundary
    if n_left < _MIN_SAMPLES_PER_SIDE or n_right < _MIN_SAMPLES_PER_SIDE:
        return 0.0

    for side in range(2):
        # Exclude the eighth next to the boundary: a mode there would make a density step look like a dip.
        start = boundary + n_right // 8 if side else 0
        stop = n_samples if side else boundary - n_left // 8
        n_spacings = stop - start - 1
        for scale in range(_N_MODE_SCALES):
            count = max((4 * n_spacings // 5) >> scale, min(n_spacings, _MIN_MODE_COUNT))
            width = np.inf
            for i in range(start, stop - count):
                width = min(width, positions[i + count] - positions[i])
            modes[side, scale, 0] = count
            modes[side, scale, 1] = width + 1e-12

    max_log_ratio = 0.0
    n_inside = 0
    while n_inside < n_samples // 2:
        # The widest interval with `n_inside` interior samples, excluding the outer third of each side.
        start = max(boundary - 1 - n_inside, n_left // 3)
        stop = min(boundary, n_samples - n_right // 3 - n_inside - 1)
        width = 0.0
        for i in range(start, stop):
            width = max(width, positions[i + n_inside + 1] - positions[i])
        # A dip needs a mode on both sides, so the weaker side decides.
        log_ratio = np.inf
        for side in range(2):
            side_log_ratio = 0.0
            for scale in range(_N_MODE_SCALES):
                mode_log_ratio = _compute_log_likelihood_ratio(
                    modes[side, scale, 0], modes[side, scale, 1], n_inside + 0.5, width
                )
                side_log_ratio = max(side_log_ratio, mode_log_ratio)
            log_ratio = min(log_ratio, side_log_ratio)
        max_log_ratio = max(max_log_ratio, log_ratio)
        n_inside += 1 + n_inside // 2
    return sqrt(2 * max_log_ratio)


@inline_kernel
def _compute_log_likelihood_ratio(
    mode_count: float, mode_width: float, dip_count: float, dip_width: float
) -> float:
    """Test a higher Poisson rate in the mode than in the dip against one common rate."""
    if mode_count * dip_width <= dip_count * mode_width:
        return 0.0
    rate = (mode_count + dip_count) / (mode_width + dip_width)
    return mode_count * log(mode_count / mode_width / rate) + dip_count * log(dip_count / dip_width / rate)
