"""A graph in sliced ELLPACK format (SELL-C-sigma), which gives each SIMD lane one vertex."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from covey._backend.simd import VECTOR_BYTES
from covey._utils.arrays import Array, FloatArray, IntArray

SLICE_WIDTH = VECTOR_BYTES // np.dtype(np.float32).itemsize


class SlicedGraph(NamedTuple):
    """Slice s holds the edges of SLICE_WIDTH consecutive vertices, in rows starts[s]:starts[s + 1].

    Shorter edge lists are padded with weight 0, so vertices should be sorted by edge count.
    """

    starts: IntArray  # (n_slices + 1,)
    addresses: IntArray  # (n_rows, SLICE_WIDTH): the flat index of each neighbor's first coordinate
    weights: FloatArray  # (n_rows, SLICE_WIDTH)
    degrees: FloatArray  # (n_slices, SLICE_WIDTH): the sum of each vertex's weights


def build_sliced_graph(graph: csr_array, n_components: int) -> SlicedGraph:
    """Convert a graph whose column indices refer to rows of `n_components` coordinates."""
    edge_counts = np.diff(graph.indptr)
    starts = np.append(0, to_slices(edge_counts).max(axis=1).cumsum(dtype=np.int64))
    slices, lanes = np.divmod(np.arange(graph.shape[0]), SLICE_WIDTH)
    vertex_offsets = (starts[slices] - graph.indptr[:-1]) * SLICE_WIDTH + lanes
    slots = np.repeat(vertex_offsets, edge_counts) + np.arange(0, graph.nnz * SLICE_WIDTH, SLICE_WIDTH)
    addresses = np.zeros((starts[-1], SLICE_WIDTH), np.int32)
    weights = np.zeros(addresses.shape, np.float32)
    addresses.ravel()[slots] = graph.indices * n_components
    weights.ravel()[slots] = graph.data
    degrees = graph @ np.ones(graph.shape[1], np.float32)
    return SlicedGraph(starts, addresses, weights, to_slices(degrees.astype(np.float32)))


def to_slices(values: Array) -> Array:
    """Rearrange (n_vertices, ...) to (n_slices, ..., SLICE_WIDTH), padding the last slice with zeros."""
    padding = np.zeros((-len(values) % SLICE_WIDTH, *values.shape[1:]), values.dtype)
    slices = np.concatenate([values, padding]).reshape(-1, SLICE_WIDTH, *values.shape[1:])
    return np.ascontiguousarray(np.moveaxis(slices, 1, -1))
