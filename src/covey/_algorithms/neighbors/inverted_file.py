"""An inverted file: k-means cells, for rows with too many dimensions for a tree to prune.

Exact search scans every cell that the triangle inequality does not exclude. Approximate search *probes* only
the cells with the nearest centers, and calibrates their number against exact search on a sample of the rows.
"""

import math

import numpy as np

from covey._algorithms.neighbors.candidates import CandidateLists, allocate_candidates
from covey._algorithms.neighbors.cell_scan import (
    ScanPlan,
    build_cells,
    plan_scan,
    refine_distances,
    scan_cells,
)
from covey._algorithms.neighbors.filters import estimate_center_and_scale
from covey._algorithms.neighbors.ordering import argsort_labels
from covey._algorithms.neighbors.sorting import Neighbors, allocate_neighbors, write_sorted_neighbors
from covey._backend.jit import kernel
from covey._backend.thread_pool import map_ranges, map_tasks
from covey._utils.arrays import FloatArray, IntArray, as_readonly_contiguous

# Mean rows per cell. Smaller cells fit a neighborhood more tightly, but a query is encoded once for each.
_APPROXIMATE_CELL_ROWS = 160
_MIN_EXACT_CELL_ROWS = 512
# The k-means sample and iterations. More of either give better cells and a slower build.
_TRAINING_ROWS_PER_CELL = 32
_N_KMEANS_ITERATIONS = 2
# Residuals are scaled in the dtype of the rows, so for float32 the scale must be well within its range.
_MAX_FLOAT32_SCALE = 1e30

# The recall on the calibration sample. Its excess over 0.95 covers the sampling error.
_TARGET_RECALL = 0.97
# The size of that sample. It grows with the rows, since a query of more rows costs more per row.
_MIN_CALIBRATION_QUERIES = 256
_MAX_CALIBRATION_QUERIES = 1024
_ROWS_PER_CALIBRATION_QUERY = 100
# The neighbors of a query that count. More cost time, and add little because their ranks are correlated.
_CALIBRATION_NEIGHBORS = 8
# If a self-query must probe a larger fraction of the cells, the exact search visits fewer pairs.
_MAX_PROBED_FRACTION = 0.5
# For each this many neighbors, approximate search keeps one more candidate, since it ranks by estimates.
_NEIGHBORS_PER_EXTRA_CANDIDATE = 16

# With more centers, searching an inverted file of the centers is faster than a matrix product with all.
_MAX_FLAT_CENTERS = 1024
# That holds only while the probes are a small fraction of the centers.
_MIN_CENTERS_PER_PROBE = 64
# Queries per task. More fill the batches of each cell better, and balance the load worse.
_BLOCK_ROWS = 1024
# Few queries are split into smaller blocks, so that several threads have work.
_MIN_BLOCKS = 4
_MIN_BLOCK_ROWS = 64
# A self-query has a task for each pair of groups of cells, and runs up to half this many at a time.
_MAX_CELL_GROUPS = 32


class InvertedFile:
    """An index of rows from `validate_points`. It holds a copy of them, and about a byte more per value."""

    def __init__(self, X: FloatArray, approximate: bool, seed: int) -> None:
        self._approximate = approximate
        self._seed = seed
        self._probe_counts: dict[tuple[int, bool], int] = {}  # By k, and whether the search is symmetric.
        cell_rows = _APPROXIMATE_CELL_ROWS if approximate else max(_MIN_EXACT_CELL_ROWS, math.isqrt(len(X)))
        self._quantizer = _train_quantizer(X, math.ceil(len(X) / cell_rows), seed)
        labels = self._quantizer.assign_cells(X)
        self.cells = build_cells(X, self._quantizer.centers, labels, self._quantizer.scale)

    def query_neighbors(self, k: int, X: FloatArray | None = None, exclude_self: bool = False) -> Neighbors:
        """Return the k nearest neighbors of each row of X. See `search.query_neighbors`."""
        cells = self.cells
        n_results = k + exclude_self
        n_probes = self._choose_probe_count(n_results, symmetric=X is None)
        exact = n_probes == len(cells.centers)
        n_extra = 0 if exact else 1 + n_results // _NEIGHBORS_PER_EXTRA_CANDIDATE
        n_candidates = min(n_results + n_extra, len(cells.points))
        if X is None:
            order = cells.order
            all_lists = self._search_symmetric(n_candidates, n_probes)
        elif len(X) > _BLOCK_ROWS:
            # Queries of one cell probe mostly the same cells, so they share a block.
            order = argsort_labels(self._quantizer.assign_cells(X))
        else:
            order = np.arange(len(X))
        neighbors = allocate_neighbors(len(order), k)

        def search_block(start: int, stop: int) -> None:
            rows = order[start:stop]
            if X is None:
                queries = cells.points[start:stop]
                lists = all_lists.slice_queries(start, stop)
            else:
                queries = as_readonly_contiguous(X[rows])
                lists = self._search_probes(queries, n_candidates, n_probes)
            if not exact:
                self._complete_lists(queries, lists)
            indices = cells.order.take(lists.get_positions())
            write_sorted_neighbors(lists.compute_distances(), indices, rows, exclude_self, neighbors)

        # Blocks do not depend on the thread count, because BLAS rounds the scores of a row by its block.
        block_rows = min(max(math.ceil(len(order) / _MIN_BLOCKS), _MIN_BLOCK_ROWS), _BLOCK_ROWS)
        map_ranges(search_block, len(order), block_rows)
        return neighbors

    def _search_probes(self, queries: FloatArray, k: int, n_probes: int) -> CandidateLists:
        """Return k candidates for each query. The search is exact if it probes all cells."""
        lists = allocate_candidates(len(queries), k)
        probes = self._quantizer.find_probes(queries, n_probes)
        indices = np.arange(len(queries))
        # The nearest cell comes first, because it lowers the limits most.
        plans = [
            plan_scan(indices, probes[:, 0]),
            plan_scan(indices.repeat(n_probes - 1), probes[:, 1:].ravel()),
        ]
        scan_cells(self.cells, queries, plans, lists, exact=n_probes == len(self.cells.centers))
        return lists

    def _search_symmetric(self, k: int, n_probes: int) -> CandidateLists:
        """Return k candidates by position. A pair is visited if either point probes the other's cell."""
        cells = self.cells
        starts = cells.starts
        sizes = np.diff(starts)
        exact = n_probes == len(cells.centers)
        lists = allocate_candidates(len(cells.points), k)
        positions = np.arange(len(cells.points))
        occupied = np.flatnonzero(sizes)
        n_groups = min(math.ceil(len(positions) / _BLOCK_ROWS), _MAX_CELL_GROUPS)
        cell_groups = starts[:-1] * n_groups // len(positions)

        def scan_plans(plans: list[ScanPlan]) -> None:
            scan_cells(cells, cells.points, plans, lists, exact=exact, symmetric=True)

        def scan_within_group(group: int) -> list[ScanPlan]:
            """Scan a group's cells for its points, and return the plans for those points by scanned group."""
            start, stop = starts[cell_groups.searchsorted([group, group + 1])]
            if exact:  # Each point scans the cells after its own.
                later = occupied[(starts[occupied] > start) & (start < stop)]
                runs = np.column_stack([later, np.full(len(later), start), np.minimum(starts[later], stop)])
                plan = ScanPlan(positions, runs)
            else:
                plan = self._plan_other_cells(start, stop, n_probes)
            boundaries = cell_groups[plan.runs[:, 0]].searchsorted(np.arange(1, n_groups))
            plans = [plan._replace(runs=runs) for runs in np.split(plan.runs, boundaries)]
            own_cells = occupied[cell_groups[occupied] == group]
            own_runs = np.column_stack([own_cells, starts[own_cells], starts[own_cells + 1]])
            scan_plans([ScanPlan(positions, own_runs), plans[group]])
            return plans

        def count_pairs(plans: list[ScanPlan]) -> int:
            return sum(sizes[runs[:, 0]] @ (runs[:, 2] - runs[:, 1]) for _, runs in plans)

        plans = map_tasks(scan_within_group, range(n_groups))
        for round_index in range(n_groups):
            # A group is in one task of each round, so no two threads update the same list.
            pairs = [(i, (round_index - i) % n_groups) for i in range(n_groups)]
            tasks = [[plans[i][j], plans[j][i]] for i, j in pairs if i < j]
            map_tasks(scan_plans, sorted(tasks, key=count_pairs, reverse=True))
        return lists

    def _plan_other_cells(self, start: int, stop: int, n_probes: int) -> ScanPlan:
        """Return the probes of the positions start:stop, other than their own cells."""
        points = self.cells.points[start:stop]
        probes = np.empty((len(points), n_probes), np.intp)
        for offset in range(0, len(points), _BLOCK_ROWS):
            block = slice(offset, offset + _BLOCK_ROWS)
            probes[block] = self._quantizer.find_probes(points[block], n_probes)
        is_other = probes != self._find_cells(np.arange(start, stop))[:, None]
        return plan_scan(start + is_other.nonzero()[0], probes[is_other])

    def _complete_lists(self, queries: FloatArray, lists: CandidateLists) -> None:
        """Search all cells for the queries whose probes held too few points, and make all distances exact."""
        incomplete = np.flatnonzero(lists.positions[:, 0] < 0)
        if len(incomplete):
            remaining = as_readonly_contiguous(queries[incomplete])
            lists.positions[incomplete] = self._search_probes(
                remaining, lists.k, len(self.cells.centers)
            ).positions
        refine_distances(self.cells.points, queries, lists)

    def _choose_probe_count(self, k: int, symmetric: bool) -> int:
        n_cells = len(self.cells.centers)
        if not self._approximate or n_cells == 1:
            return n_cells
        if (k, symmetric) not in self._probe_counts:
            self._probe_counts[k, symmetric] = self._calibrate_probe_count(max(k - 1, 1), symmetric)
        n_probes = self._probe_counts[k, symmetric]
        return n_cells if symmetric and n_probes > _MAX_PROBED_FRACTION * n_cells else n_probes

    def _calibrate_probe_count(self, k: int, symmetric: bool) -> int:
        """Return the fewest probes that reach _TARGET_RECALL for k other rows, on a sample of the rows."""
        cells = self.cells
        n_queries = len(cells.points) // _ROWS_PER_CALIBRATION_QUERY
        n_queries = min(max(n_queries, _MIN_CALIBRATION_QUERIES), _MAX_CALIBRATION_QUERIES)
        sample_size = max(n_queries, n_queries * _CALIBRATION_NEIGHBORS // k)
        sample = _sample_indices(len(cells.points), sample_size, self._seed + 1)

        def rank_cells(queries: IntArray, targets: IntArray) -> IntArray:
            """Return how many cells each query probes before the cell of its target. Both are positions."""
            unique_queries, inverse = np.unique(queries, return_inverse=True)
            scores = self._quantizer.score_centers(cells.points[unique_queries])[inverse]
            target_scores = scores[np.arange(len(scores)), self._find_cells(targets)]
            return np.count_nonzero(scores < target_scores[:, None], axis=1)

        def rank_neighbors(start: int, stop: int) -> IntArray:
            queries = sample[start:stop]
            points = as_readonly_contiguous(cells.points[queries])
            neighbors = self._search_probes(points, k + 1, len(cells.centers)).get_positions()
            rows, columns = (neighbors != queries[:, None]).nonzero()
            chosen = _sample_indices(len(rows), _CALIBRATION_NEIGHBORS * len(queries), start)
            sources = queries[rows[chosen]]
            targets = neighbors[rows[chosen], columns[chosen]]
            ranks = rank_cells(sources, targets)
            if symmetric:
                is_other_cell = ranks > 0
                reverse_ranks = rank_cells(targets[is_other_cell], sources[is_other_cell])
                ranks[is_other_cell] = np.minimum(ranks[is_other_cell], reverse_ranks)
            return ranks

        ranks = np.concatenate(map_ranges(rank_neighbors, len(sample), _MIN_CALIBRATION_QUERIES // 2))
        return int(np.sort(ranks)[int(_TARGET_RECALL * len(ranks))]) + 1

    def _find_cells(self, positions: IntArray) -> IntArray:
        return self.cells.starts.searchsorted(positions, side="right") - 1


class _CoarseQuantizer:
    """Finds the nearest centers of rows. Its errors cost time or recall, and never change an exact result."""

    def __init__(self, centers: FloatArray, origin: FloatArray, scale: float, seed: int) -> None:
        self.centers = as_readonly_contiguous(centers)
        self.scale = scale
        self._origin = origin
        with np.errstate(all="ignore"):
            scaled_centers = ((centers - origin) * scale).astype(np.float32)
            self._half_sq_norms = np.vecdot(scaled_centers, scaled_centers) / 2
        self._center_columns = np.ascontiguousarray(scaled_centers.T)
        self._index = InvertedFile(self.centers, True, seed) if len(centers) > _MAX_FLAT_CENTERS else None

    def get_center_order(self) -> IntArray:
        """Return an order in which nearby centers are mostly adjacent, for locality in memory."""
        return np.arange(len(self.centers)) if self._index is None else self._index.cells.order

    def assign_cells(self, X: FloatArray) -> IntArray:
        if self._index is not None:
            return self._index.query_neighbors(1, X).indices[:, 0]

        def assign_block(start: int, stop: int) -> IntArray:
            return self.score_centers(X[start:stop]).argmin(axis=1)

        return np.concatenate(map_ranges(assign_block, len(X), _BLOCK_ROWS))

    def find_probes(self, X: FloatArray, n_probes: int) -> IntArray:
        """Return the `n_probes` nearest centers of each row: the nearest, then the rest in any order."""
        n_cells = len(self.centers)
        if n_probes == n_cells:
            return (self.assign_cells(X)[:, None] + np.arange(n_cells)) % n_cells
        if self._index is not None and n_probes * _MIN_CENTERS_PER_PROBE <= n_cells:
            return self._index.query_neighbors(n_probes, X).indices
        scores = self.score_centers(X)
        nearest = scores.argmin(axis=1)
        scores[np.arange(len(X)), nearest] = np.nan  # Sorts last.
        others = scores.argpartition(n_probes - 1, axis=1)[:, : n_probes - 1]
        return np.column_stack([nearest, others])

    def score_centers(self, X: FloatArray) -> FloatArray:
        """Return a score for each row and center that increases with their distance, and is not NaN."""
        with np.errstate(all="ignore"):
            rows = X - self._origin
            rows *= self.scale
            scores = rows.astype(np.float32, copy=False) @ self._center_columns
            np.subtract(self._half_sq_norms, scores, out=scores)
        return np.fmin(scores, np.inf, out=scores)


def _train_quantizer(X: FloatArray, n_cells: int, seed: int) -> _CoarseQuantizer:
    """Move random rows to the means of their cells in a sample, and drop the centers of empty cells."""
    sample = as_readonly_contiguous(X[_sample_indices(len(X), _TRAINING_ROWS_PER_CELL * n_cells, seed)])
    origin, scale = estimate_center_and_scale(sample[:_TRAINING_ROWS_PER_CELL].astype(np.float64))
    origin = origin.astype(X.dtype)
    if X.dtype == np.float32:
        scale = min(max(scale, 1 / _MAX_FLOAT32_SCALE), _MAX_FLOAT32_SCALE)
    quantizer = _CoarseQuantizer(sample[:n_cells], origin, scale, seed)
    for _ in range(_N_KMEANS_ITERATIONS):
        labels = quantizer.assign_cells(sample)
        sums = np.zeros(quantizer.centers.shape)
        _sum_rows_by_label(sample, labels, sums)
        sizes = np.bincount(labels, minlength=len(sums))
        order = quantizer.get_center_order()
        kept = order[sizes[order] > 0]
        quantizer = _CoarseQuantizer((sums[kept] / sizes[kept, None]).astype(X.dtype), origin, scale, seed)
    return quantizer


@kernel(_nrt=False)
def _sum_rows_by_label(X: FloatArray, labels: IntArray, sums: FloatArray) -> None:
    for i in range(len(X)):
        total = sums[labels[i]]
        for column in range(X.shape[1]):
            total[column] += X[i, column]


def _sample_indices(n_rows: int, size: int, seed: int) -> IntArray:
    return np.random.default_rng(seed).choice(n_rows, min(size, n_rows), replace=False)
