"""Converts nearest neighbors to UMAP's fuzzy graph, whose weights are membership strengths from 0 to 1."""

import numpy as np
from scipy.sparse import csr_array

from covey._backend.thread_pool import map_ranges
from covey._utils.arrays import FloatArray, IntArray

# Small enough for a block's temporary arrays to stay in cache.
_BLOCK_ROWS = 4096
# The smallest bandwidth, relative to the row's mean distance, as in umap-learn. It applies if neighbors tie.
_MIN_BANDWIDTH = 1e-3
# Newton's method stops at this relative error of a row's sum of memberships, or at the iteration limit.
_TOLERANCE = 1e-3
_MAX_ITERATIONS = 64


def compute_memberships(distances: FloatArray, local_connectivity: float = 1.0) -> FloatArray:
    """Return exp(-max(distance - rho, 0) / sigma) as float32, for rows of sorted neighbor distances.

    `rho` is the distance of rank `local_connectivity` among the positive ones, interpolated. `sigma` makes
    the row sum to log2(k + 1), for k neighbors other than the row itself.
    """
    memberships = np.empty(distances.shape, np.float32)

    def fill_block(start: int, stop: int) -> None:
        block = np.array(distances[start:stop].T, np.float64, order="C")
        block /= np.maximum(block.mean(axis=0), np.finfo(float).tiny)
        excess = np.maximum(block - _interpolate_radii(block, local_connectivity), 0).astype(np.float32)
        memberships[start:stop] = _solve_memberships(excess).T

    map_ranges(fill_block, len(distances), _BLOCK_ROWS)
    return memberships


def _interpolate_radii(distances: FloatArray, rank: float) -> FloatArray:
    """Return each column's positive distance of the given fractional rank, where rank 0 has distance 0."""
    n_neighbors, n_rows = distances.shape
    padded = np.vstack([np.zeros(n_rows), distances])
    lower_index = (distances == 0).sum(axis=0) + int(rank)
    lower = padded[np.minimum(lower_index, n_neighbors), np.arange(n_rows)]
    upper = padded[np.minimum(lower_index + 1, n_neighbors), np.arange(n_rows)]
    return lower + rank % 1 * (upper - lower)


def _solve_memberships(excess: FloatArray) -> FloatArray:
    """Return exp(-excess / sigma) for each column's sigma.

    The logarithm of a column's sum is convex and decreasing in 1 / sigma, so Newton's method from 0 converges
    monotonically. A converged column stops changing, which makes it independent of the other columns.
    """
    target = np.float32(np.log2(len(excess) + 1))
    rates = np.zeros(excess.shape[1], np.float32)
    for _ in range(_MAX_ITERATIONS):
        memberships = np.exp(-rates * excess)
        # Python's sum adds in row order for any number of columns, which NumPy's does not.
        totals = sum(memberships)
        errors = np.log(totals / target)
        is_active = (errors > _TOLERANCE) & (rates < 1 / _MIN_BANDWIDTH)
        if not is_active.any():
            break
        with np.errstate(all="ignore"):
            steps = errors * totals / sum(memberships * excess)
        rates = np.where(is_active, np.minimum(rates + steps, 1 / _MIN_BANDWIDTH), rates)
    return memberships


def build_directed_graph(weights: FloatArray, indices: IntArray, n_columns: int) -> csr_array:
    """Return the sparse matrix that has weights[i, j] at (i, indices[i, j])."""
    row_starts = np.arange(0, indices.size + 1, indices.shape[1])
    return csr_array((weights.ravel(), indices.ravel(), row_starts), (len(indices), n_columns), copy=True)


def symmetrize_graph(directed: csr_array, set_op_mix_ratio: float = 1.0) -> csr_array:
    """Interpolate between the fuzzy union (1) and the fuzzy intersection (0) of a graph and its transpose."""
    directed.sort_indices()
    transposed = directed.T.tocsr()
    intersection = directed * transposed
    return set_op_mix_ratio * (directed + transposed) + (1 - 2 * set_op_mix_ratio) * intersection
