"""The nearest points that a scan has found so far for each query.

A query's list is sorted, farthest first. An insertion shifts it with a few branchless vector operations,
which for up to some hundreds of entries is faster than a heap.
"""

import math
from typing import NamedTuple

import numpy as np

from covey._algorithms.error_bounds import FLOAT32_EPS, SQ_DISTANCE_UNDERFLOW
from covey._algorithms.neighbors.residual_codes import TILE_ROWS
from covey._backend import simd
from covey._backend.jit import inline_kernel
from covey._utils.arrays import FloatArray, IntArray


class CandidateLists(NamedTuple):
    # (n_queries, padded k). An unfilled entry has infinity and -1; the padding has -infinity and -1.
    sq_distances: FloatArray
    positions: IntArray
    # By query: half the scaled squared distance above which a point cannot enter its list, rounded up.
    limits: FloatArray
    k: int

    def slice_queries(self, start: int, stop: int) -> "CandidateLists":
        rows = slice(start, stop)
        return CandidateLists(self.sq_distances[rows], self.positions[rows], self.limits[rows], self.k)

    def get_positions(self) -> IntArray:
        """Return a view of the positions without padding, nearest first."""
        return self.positions[:, self.k - 1 :: -1]

    def compute_distances(self) -> FloatArray:
        """Return the distances that correspond to `get_positions`."""
        return np.sqrt(self.sq_distances[:, self.k - 1 :: -1])


def allocate_candidates(n_queries: int, k: int) -> CandidateLists:
    width = simd.VECTOR_BYTES // 8
    sq_distances = np.empty((n_queries, math.ceil(k / width) * width + 1))
    sq_distances[:] = np.where(np.arange(sq_distances.shape[1]) < k, np.inf, -np.inf)
    limits = np.full(n_queries + TILE_ROWS, np.inf, np.float32)  # Padded for vector loads.
    return CandidateLists(sq_distances, np.full(sq_distances.shape, -1, np.int64), limits, k)


@inline_kernel
def insert_candidate(
    lists: CandidateLists, query: int, position: int, sq_distance: float, scale: float, may_repeat: bool
) -> None:
    """Replace the query's farthest point if `position` is nearer and, given `may_repeat`, is not listed."""
    sq_distances = lists.sq_distances
    positions = lists.positions
    row = np.uintp(query)
    if sq_distance >= sq_distances[row, 0]:
        return
    width = simd.get_lane_count(sq_distances)
    start = query * sq_distances.shape[1]
    new_distances = simd.splat(sq_distances, sq_distance)
    new_positions = simd.splat(positions, position)
    if may_repeat:
        matches = 0
        for i in range(start, start + lists.k, width):
            matches |= simd.to_bitmask(simd.load(positions, i) == new_positions)
        if matches:
            return
    farthest = max(sq_distances[row, 1], sq_distance)
    for i in range(start, start + lists.k, width):
        current = simd.load(sq_distances, i)
        following = simd.load(sq_distances, i + 1)
        kept_positions = simd.where(current > new_distances, new_positions, simd.load(positions, i))
        next_positions = simd.load(positions, i + 1)
        simd.store(positions, i, simd.where(following > new_distances, next_positions, kept_positions))
        simd.store(sq_distances, i, simd.maximum(following, simd.minimum(current, new_distances)))
    limit = farthest * scale * scale * (0.5 + FLOAT32_EPS) + SQ_DISTANCE_UNDERFLOW
    # Nothing is nearer than k duplicates, and excluding further ones keeps their cost linear.
    lists.limits[row] = limit if farthest > 0 else -np.inf
