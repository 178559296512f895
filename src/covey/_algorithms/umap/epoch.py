"""The kernel of one epoch: the gradient of UMAP's loss and an Adam step, for one vertex per SIMD lane."""

from typing import NamedTuple

import numpy as np

from covey._algorithms.umap.sliced_graph import SlicedGraph
from covey._backend import simd
from covey._backend.jit import kernel
from covey._backend.simd_gather import gather
from covey._backend.simd_power import approximate_power
from covey._utils.arrays import FloatArray, IntArray

# As in umap-learn: the softening of the squared distance in the repulsion, and its bound per coordinate.
_REPULSION_SOFTENING = 1e-3
_MAX_REPULSION = 4.0
# Keeps a division finite for coincident points, and for a gradient of zero.
_EPSILON = 1e-12


class AdamState(NamedTuple):
    """Each array has shape (n_slices, n_components, SLICE_WIDTH)."""

    positions: FloatArray
    first_moments: FloatArray
    second_moments: FloatArray


class EpochParameters(NamedTuple):
    a: float
    b: float
    repulsion: float  # Times a vertex's degree, the weight of each of its negative samples.
    step_size: float  # With Adam's bias corrections.
    beta1: float
    beta2: float
    n_negatives: int
    negative_stride: int  # Slice s takes n_negatives samples from negatives[s * negative_stride:].


@kernel
def update_slices(
    graph: SlicedGraph,
    reference: FloatArray,
    negatives: IntArray,
    parameters: EpochParameters,
    state: AdamState,
    out: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Update slices start:stop of `state`, and copy their positions to their rows of `out`.

    Edges and `negatives` hold flat indices into `reference`, which is only read. A vertex's result therefore
    does not depend on the order of the slices.
    """
    width = simd.get_lane_count(reference)
    n_components = reference.shape[1]
    n_negatives = parameters.n_negatives
    max_edges = 0
    for s in range(start, stop):
        if graph.starts[s + 1] - graph.starts[s] > max_edges:
            max_edges = graph.starts[s + 1] - graph.starts[s]
    # A slice's pairs are its negative samples, then its edges. Three short passes over them have independent
    # iterations, and need no specialization on n_components. `factors` first holds the squared distances.
    pair_stride = (n_negatives + max_edges) * width
    buffer = np.empty((n_components + 1) * pair_stride, np.float32)
    factors = differences = buffer  # Component c's differences start at (c + 1) * pair_stride.
    first_edge = n_negatives * width

    zero = simd.splat(reference, 0)
    one = simd.splat(reference, 1)
    epsilon = simd.splat(reference, _EPSILON)
    softening = simd.splat(reference, _REPULSION_SOFTENING)
    bound = simd.splat(reference, _MAX_REPULSION)
    a = simd.splat(reference, parameters.a)
    b = simd.splat(reference, parameters.b)
    beta1 = simd.splat(reference, parameters.beta1)
    beta2 = simd.splat(reference, parameters.beta2)
    attraction = simd.splat(reference, 4 * parameters.b)  # 2b, for each direction of an edge.
    repulsion = simd.splat(reference, parameters.repulsion)
    step_size = simd.splat(reference, parameters.step_size)

    for s in range(start, stop):
        edge_offset = graph.starts[s] * width - first_edge
        last_pair = graph.starts[s + 1] * width - edge_offset
        for pair in range(0, last_pair, width):
            simd.store(factors, pair, epsilon)
        for c in range(n_components):
            position = simd.load(state.positions, (s * n_components + c) * width)
            row = (c + 1) * pair_stride
            for k in range(n_negatives):
                address = negatives[np.uint64(s * parameters.negative_stride + k)] + c
                difference = position - simd.splat(reference, reference.flat[np.uint64(address)])
                simd.store(differences, row + k * width, difference)
                simd.store(
                    factors, k * width, simd.fma(difference, difference, simd.load(factors, k * width))
                )
            for pair in range(first_edge, last_pair, width):
                difference = gather(reference, c, graph.addresses, edge_offset + pair) - position
                simd.store(differences, row + pair, difference)
                simd.store(factors, pair, simd.fma(difference, difference, simd.load(factors, pair)))

        for pair in range(0, first_edge, width):
            sq_distance = simd.load(factors, pair)
            odds = a * approximate_power(sq_distance, b)
            simd.store(factors, pair, (b + b) / ((softening + sq_distance) * (one + odds)))
        for pair in range(first_edge, last_pair, width):
            sq_distance = simd.load(factors, pair)
            odds = a * approximate_power(sq_distance, b)
            weight = simd.load(graph.weights, edge_offset + pair)
            simd.store(factors, pair, weight * odds / simd.fma(sq_distance, odds, sq_distance))

        negative_weight = repulsion * simd.load(graph.degrees, s * width)
        for c in range(n_components):
            row = (c + 1) * pair_stride
            repulsive = attractive = zero
            for pair in range(0, first_edge, width):
                force = simd.load(factors, pair) * simd.load(differences, row + pair)
                repulsive = repulsive + simd.maximum(simd.minimum(force, bound), zero - bound)
            for pair in range(first_edge, last_pair, width):
                attractive = simd.fma(
                    simd.load(factors, pair), simd.load(differences, row + pair), attractive
                )
            force = attraction * attractive + negative_weight * repulsive

            index = (s * n_components + c) * width
            first_moment = simd.fma(beta1, simd.load(state.first_moments, index) - force, force)
            sq_force = simd.fma(force, force, epsilon)
            second_moment = simd.fma(beta2, simd.load(state.second_moments, index) - sq_force, sq_force)
            position = simd.load(state.positions, index) + step_size * first_moment / simd.sqrt(second_moment)
            simd.store(state.first_moments, index, first_moment)
            simd.store(state.second_moments, index, second_moment)
            simd.store(state.positions, index, position)
            for lane in range(width):
                out[np.uint64(s * width + lane), np.uint64(c)] = state.positions.flat[np.uint64(index + lane)]
