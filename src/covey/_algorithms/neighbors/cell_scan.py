"""Cells of nearby rows, and the scan that updates each query's candidates from a cell.

A scan encodes the queries' residuals from the cell's center, so the precision of the 8-bit codes is relative
to the size of the cell. Only the pairs that the codes cannot exclude are computed in float64.
"""

import math
from typing import NamedTuple

import numpy as np

from covey._algorithms.distances import compute_sq_distance
from covey._algorithms.neighbors.candidates import CandidateLists, insert_candidate
from covey._algorithms.neighbors.ordering import argsort_labels, gather_rows
from covey._algorithms.neighbors.residual_codes import (
    ERROR,
    HALF_SQ_NORM,
    NORM,
    STEP,
    TILE_ROWS,
    CodeBatch,
    allocate_batch,
    allocate_tiles,
    encode_residual,
    encode_tiles,
    load_residual,
    multiply_codes,
)
from covey._backend import simd
from covey._backend.bitset import iter_set_bits
from covey._backend.jit import inline_kernel, kernel
from covey._backend.thread_pool import map_ranges
from covey._utils.arrays import FloatArray, IntArray, as_readonly_contiguous

# Rounding errors of codes are nearly independent, so the error of a dot product of d columns has a standard
# deviation of about 0.7 / sqrt(d) of its bound. An approximate scan allows for about three of those.
_TYPICAL_ERROR_FACTOR = 2.0
# An approximate scan computes a distance exactly if that allowance exceeds this fraction of its estimate.
_MAX_ESTIMATE_ERROR = 0.04
# Cells per encoding task. More cost fewer Python calls, and balance the load worse.
_CELLS_PER_TASK = 4
_CACHE_LINE_BYTES = 64


class Cells(NamedTuple):
    points: FloatArray  # (n_rows, n_columns): the rows by position, which is in order of cell.
    order: IntArray  # (n_rows,): the row index at each position.
    centers: FloatArray  # (n_cells, n_columns)
    starts: IntArray  # (n_cells + 1,): each cell's first position.
    tile_starts: IntArray  # (n_cells + 1,): each cell's first tile.
    tile_words: IntArray
    tile_terms: FloatArray
    radii: FloatArray  # (n_cells,): an upper bound on the norms of each cell's residuals.
    scale: float  # Of the residuals.


class ScanPlan(NamedTuple):
    """For each row (cell, start, stop) of `runs`, the queries query_indices[start:stop] scan that cell."""

    query_indices: IntArray
    runs: IntArray


class _ScanState(NamedTuple):
    queries: FloatArray
    batch: CodeBatch
    lane_queries: IntArray  # The query in each lane of the batch.
    error_factor: float  # The fraction of the error bound that is allowed for: 1 in an exact scan.
    symmetric: bool


def build_cells(X: FloatArray, centers: FloatArray, labels: IntArray, scale: float) -> Cells:
    """Group the rows of X by label, and encode their residuals from `centers`."""
    order = argsort_labels(labels)
    points = as_readonly_contiguous(gather_rows(X, order))
    sizes = np.bincount(labels, minlength=len(centers))
    starts = np.append(0, sizes.cumsum())
    tile_starts = np.append(0, np.ceil(sizes / TILE_ROWS).astype(np.intp).cumsum())
    words, terms = allocate_tiles(tile_starts[-1], X.shape[1])
    radii = np.empty(len(centers))

    def encode_cells(start: int, stop: int) -> None:
        batch = allocate_batch(X.shape[1])
        for cell in range(start, stop):
            tiles = slice(tile_starts[cell], tile_starts[cell + 1])
            rows = points[starts[cell] : starts[cell + 1]]
            radii[cell] = encode_tiles(rows, centers[cell], scale, batch, words[tiles], terms[tiles])

    map_ranges(encode_cells, len(centers), _CELLS_PER_TASK)
    return Cells(points, order, centers, starts, tile_starts, words, terms, radii, scale)


def plan_scan(query_indices: IntArray, cells: IntArray) -> ScanPlan:
    """Return the plan in which query query_indices[i] scans the cell cells[i]."""
    counts = np.bincount(cells)
    probed = np.flatnonzero(counts)
    stops = counts[probed].cumsum()
    runs = np.column_stack([probed, stops - counts[probed], stops])
    return ScanPlan(query_indices[argsort_labels(cells)], runs)


def scan_cells(
    cells: Cells,
    queries: FloatArray,
    plans: list[ScanPlan],
    lists: CandidateLists,
    *,
    exact: bool,
    symmetric: bool = False,
) -> None:
    """Update the lists of the queries from the cells that `plans` assign to them.

    Unless `exact`, the lists receive estimates: see `refine_distances`. If `symmetric`, the queries are
    `cells.points`, and each pair updates both lists. A run then has all the cell's own points, or none.
    """
    n_columns = queries.shape[1]
    error_factor = 1.0 if exact else min(_TYPICAL_ERROR_FACTOR / math.sqrt(n_columns), 1.0)
    state = _ScanState(
        queries, allocate_batch(n_columns), np.empty(TILE_ROWS, np.intp), error_factor, symmetric
    )
    for plan in plans:
        _scan_runs(cells, plan, state, lists)


@kernel(_nrt=False)
def refine_distances(points: FloatArray, queries: FloatArray, lists: CandidateLists) -> None:
    """Replace the estimates in full lists by exact squared distances, which may be out of order."""
    for query in range(len(queries)):
        for i in range(lists.k):
            _prefetch_row(points, lists.positions[min(query + 1, len(queries) - 1), i])
            lists.sq_distances[query, i] = _compute_sq_distance(
                queries, query, points, lists.positions[query, i]
            )


@kernel(_nrt=False)
def _scan_runs(cells: Cells, plan: ScanPlan, state: _ScanState, lists: CandidateLists) -> None:
    batch = state.batch
    for run in range(len(plan.runs)):
        cell = plan.runs[run, 0]
        cursor = plan.runs[run, 1]
        stop = plan.runs[run, 2]
        cell_start = cells.starts[cell]
        cell_stop = cells.starts[cell + 1]
        is_own_cell = state.symmetric and cell_start <= plan.query_indices[cursor] < cell_stop
        cell_limit = -np.inf
        if state.symmetric:
            for position in range(cell_start, cell_stop):
                cell_limit = max(cell_limit, lists.limits[position])
        while cursor < stop:
            n_lanes = 0
            while cursor < stop and n_lanes < TILE_ROWS:
                query = plan.query_indices[cursor]
                cursor += 1
                _prefetch_row(state.queries, plan.query_indices[min(cursor + 1, stop - 1)])
                load_residual(state.queries, query, cells.centers[cell], cells.scale, batch.residual)
                encode_residual(batch, n_lanes)
                # By the triangle inequality, no point of the cell is nearer than `gap`.
                gap = np.sqrt(2.0 * batch.terms[HALF_SQ_NORM, n_lanes]) - cells.radii[cell]
                limit = max(cell_limit, lists.limits[query])
                state.lane_queries[n_lanes] = query
                n_lanes += not (limit < 0 or gap > np.sqrt(2 * limit))
            for start in range(cell_start, cell_stop if n_lanes else 0, TILE_ROWS):
                if not is_own_cell or start + TILE_ROWS > state.lane_queries[0]:
                    tile = cells.tile_starts[cell] + (start - cell_start) // TILE_ROWS
                    n_rows = min(cell_stop - start, TILE_ROWS)
                    _scan_tile(cells, tile, start, n_rows, is_own_cell, state, n_lanes, lists)


@inline_kernel
def _scan_tile(
    cells: Cells,
    tile: int,
    start: int,
    n_rows: int,
    is_own_cell: bool,
    state: _ScanState,
    n_lanes: int,
    lists: CandidateLists,
) -> None:
    """Update the lists from the pairs of the batch's queries and the tile's points, from position `start`."""
    batch = state.batch
    is_estimated = state.error_factor < 1
    # Two points of different cells may each probe the cell of the other.
    may_repeat = state.symmetric and not is_own_cell
    multiply_codes(batch.words, n_lanes, cells.tile_words, tile, n_rows, batch.dots)
    for lane in range(np.uintp(n_lanes)):
        query = state.lane_queries[lane]
        candidates = _bound_distances(cells.tile_terms, tile, start, state, lane, lists) & ((1 << n_rows) - 1)
        if is_own_cell and query > start:  # The earlier point of a pair is its query.
            candidates &= -1 << min(query - start, TILE_ROWS)
        for j in iter_set_bits(candidates):
            position = start + j
            bound = batch.dots[lane, j]
            error = state.error_factor * _bound_error(cells.tile_terms, tile, j, batch, lane)
            if is_estimated and error < _MAX_ESTIMATE_ERROR * bound:
                sq_distance = (bound + error) * (2 / (cells.scale * cells.scale))
            elif bound > lists.limits[query] and (not state.symmetric or bound > lists.limits[position]):
                continue  # An earlier candidate has lowered the limit.
            else:
                sq_distance = _compute_sq_distance(state.queries, query, cells.points, position)
            insert_candidate(lists, query, position, sq_distance, cells.scale, may_repeat)
            if state.symmetric and position != query:
                insert_candidate(lists, position, query, sq_distance, cells.scale, may_repeat)


@inline_kernel
def _bound_distances(
    terms: FloatArray, tile: int, start: int, state: _ScanState, lane: int, lists: CandidateLists
) -> int:
    """Convert a lane's dot products to lower bounds on half the scaled squared distances.

    Return a bitset of the points whose bound is within the limit, or is NaN.
    """
    batch = state.batch
    error = batch.terms[ERROR, lane]
    step = simd.splat(terms, batch.terms[STEP, lane])
    half_sq_norm = simd.splat(terms, batch.terms[HALF_SQ_NORM, lane])
    norm_weight = simd.splat(terms, np.float32(state.error_factor) * error)
    error_weight = simd.splat(terms, np.float32(state.error_factor) * (batch.terms[NORM, lane] + error))
    query_limit = simd.splat(terms, lists.limits[np.uintp(state.lane_queries[lane])])
    excluded = 0
    for j in range(0, TILE_ROWS, simd.get_lane_count(terms)):
        offset = 4 * tile * TILE_ROWS + j
        dot_offset = np.intp(lane) * TILE_ROWS + j
        dots = simd.load(batch.dots, dot_offset) * step * simd.load(terms, offset + STEP * TILE_ROWS)
        dots = simd.fma(norm_weight, simd.load(terms, offset + NORM * TILE_ROWS), dots)
        dots = simd.fma(error_weight, simd.load(terms, offset + ERROR * TILE_ROWS), dots)
        bounds = half_sq_norm + simd.load(terms, offset + HALF_SQ_NORM * TILE_ROWS) - dots
        simd.store(batch.dots, dot_offset, bounds)
        limits = query_limit
        if state.symmetric:
            limits = simd.maximum(limits, simd.load(lists.limits, start + j))
        excluded |= simd.to_bitmask(bounds > limits) << j
    return ~excluded


@inline_kernel
def _bound_error(terms: FloatArray, tile: int, j: int, batch: CodeBatch, lane: int) -> float:
    """Return the bound on the error of one pair's dot product."""
    error = batch.terms[ERROR, lane]
    return error * terms[tile, NORM, j] + (batch.terms[NORM, lane] + error) * terms[tile, ERROR, j]


@kernel(_nrt=False, no_cpython_wrapper=True, fastmath={"reassoc", "contract"})
def _compute_sq_distance(queries: FloatArray, query: int, points: FloatArray, position: int) -> float:
    """Compiled once for all callers, which keeps their own arithmetic free of `fastmath`."""
    return compute_sq_distance(queries, query, points, position)


@inline_kernel
def _prefetch_row(X: FloatArray, i: int) -> None:
    for column in range(0, X.shape[1], _CACHE_LINE_BYTES // X.itemsize):
        simd.prefetch(X, i * X.shape[1] + column)
