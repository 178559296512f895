"""Histograms of the used columns. A model stores those of its fitted rows, to compare new rows with."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covey._algorithms.microaggregation import MIN_GROUP_SIZE, average_order_statistics
from covey._algorithms.sampling import sample_indices
from covey._backend.jit import kernel
from covey._backend.thread_pool import map_ranges
from covey._preprocessing.encoding import ColumnEncoder
from covey._utils.arrays import FloatArray, IntArray

# More edges detect smaller shifts, at one comparison per cell each.
_EDGE_PROBABILITIES = np.linspace(0, 1, 11)
_MAX_EDGE_SAMPLE_ROWS = 5000
# Relative. Moves edges off tied values, whose bin would otherwise depend on float32 rounding.
_EDGE_OFFSET = 2e-7
_BLOCK_CELLS = 1 << 16  # 512 kB of float64, which stays in cache for one pass per edge.


class ColumnHistograms(NamedTuple):
    """Row counts by column. Those with the same edges add up over batches."""

    n_rows: int
    edges: FloatArray  # (n_edges, n_columns). The last is infinite.
    cumulative_counts: IntArray  # (n_edges, n_columns). The values that are at most each edge.
    level_counts: IntArray  # For each category in turn: the values that match no level, then each level.

    @property
    def observed_counts(self) -> IntArray:
        """The number of values in each column that are not missing."""
        return self.cumulative_counts[-1]

    def merge(self, other: "ColumnHistograms") -> "ColumnHistograms":
        return ColumnHistograms(
            self.n_rows + other.n_rows,
            self.edges,
            self.cumulative_counts + other.cumulative_counts,
            self.level_counts + other.level_counts,
        )


def get_level_slices(columns: Sequence[ColumnEncoder]) -> dict[int, slice]:
    """Map the index of each category column to its range in `level_counts`."""
    slices = {}
    start = 0
    for index, column in enumerate(columns):
        if column.kind == "category":
            slices[index] = slice(start, start + len(column.levels) + 1)
            start = slices[index].stop
    return slices


def fit_histograms(columns: Sequence[ColumnEncoder], values: FloatArray) -> ColumnHistograms:
    """Count the output of `extract_values`, with edges near its deciles. No edge is a single row's value."""
    edges = np.full((len(_EDGE_PROBABILITIES) + 1, len(columns)), np.inf)
    for index, cells in enumerate(values[sample_indices(len(values), _MAX_EDGE_SAMPLE_ROWS)].T):
        observed = np.sort(cells[~np.isnan(cells)])
        if columns[index].kind != "category" and len(observed) >= MIN_GROUP_SIZE:
            quantiles = average_order_statistics(observed, _EDGE_PROBABILITIES)
            offsets = _EDGE_OFFSET * np.abs(quantiles) + np.finfo(np.float32).tiny
            offsets[0] *= -1  # The first bin holds only values below a tied minimum.
            edges[:-1, index] = quantiles + offsets
    return compute_histograms(columns, values, edges)


def compute_histograms(
    columns: Sequence[ColumnEncoder], values: FloatArray, edges: FloatArray
) -> ColumnHistograms:
    """Count the output of `extract_values` at the given edges."""

    def count_block(start: int, stop: int) -> IntArray:
        counts = np.zeros(edges.shape, np.int64)
        _count_at_most(np.ascontiguousarray(values[start:stop].T), edges, counts)
        return counts

    block_counts = map_ranges(count_block, len(values), _BLOCK_CELLS // len(columns) + 1)
    level_counts = [np.zeros(0, np.int64)]
    for index in get_level_slices(columns):
        cells = values[:, index]
        bins = cells[~np.isnan(cells)].astype(np.intp) + 1
        level_counts.append(np.bincount(bins, minlength=len(columns[index].levels) + 1))
    cumulative_counts = sum(block_counts, np.zeros(edges.shape, np.int64))
    return ColumnHistograms(len(values), edges, cumulative_counts, np.concatenate(level_counts))


@kernel
def _count_at_most(columns: FloatArray, edges: FloatArray, counts: IntArray) -> None:
    """Set counts[e, j] to the number of values in columns[j] that are at most edges[e, j]. NaN never is."""
    for j in range(columns.shape[0]):
        for e in range(edges.shape[0]):
            edge = edges[e, j]
            count = 0
            for i in range(columns.shape[1]):
                count += columns[j, i] <= edge
            counts[e, j] = count
