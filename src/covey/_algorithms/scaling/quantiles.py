"""Exact quantiles of each column, interpolated as by `numpy.nanquantile`."""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from covey._algorithms.scaling.statistics import compute_min_max
from covey._algorithms.scaling.tiles import raise_if_infinite
from covey._backend.block_matrix import Block, BlockMatrix
from covey._backend.thread_pool import map_ranges
from covey._utils.arrays import Array, FloatArray, IntArray

# Short columns are grouped into tasks of this many values, to amortize the overhead per task.
_GROUP_VALUES = 2**17
# For shorter columns or more ranks, a full sort is faster than one partition per rank.
_MIN_PARTITION_ROWS = 2**13
_MAX_PARTITION_RANKS = 16
# The counts that a block returns per pass of the histogram search: fewer passes against more traffic.
_COUNTS_PER_PASS = 2**18
_MIN_BINS = 4
_MAX_BINS = 2048


def compute_quantiles(rows: BlockMatrix, probabilities: FloatArray, method: str = "linear") -> FloatArray:
    """Return float64 quantiles of shape (len(probabilities), n_columns); NaN for an all-NaN column.

    `method` is NumPy's "linear" or "averaged_inverted_cdf".
    """
    if not rows.has_random_access:
        counts = rows.reduce(_count_non_missing, combine=operator.add)
        return _interpolate_ranks(counts, probabilities, method, partial(_select_by_histogram, rows)).T

    def compute_group(start: int, stop: int) -> FloatArray:
        columns = rows.read(columns=slice(start, stop)).T.astype(rows.dtype, order="C")
        counts = np.full(len(columns), columns.shape[1])
        is_finite = np.isfinite(columns)
        if not is_finite.all():
            raise_if_infinite(np.isinf(columns).any())
            counts = is_finite.sum(axis=1)
            np.copyto(columns, np.inf, where=~is_finite)  # Sorts last as NaN does, but faster.
        return _interpolate_ranks(counts, probabilities, method, partial(_select_in_place, columns))

    n_rows, n_columns = rows.shape
    return np.vstack(map_ranges(compute_group, n_columns, max(_GROUP_VALUES // n_rows, 1))).T


def _interpolate_ranks(
    counts: IntArray, probabilities: FloatArray, method: str, select: Callable[[IntArray], FloatArray]
) -> FloatArray:
    """Interpolate between order statistics. select(ranks) returns them, given a row of ranks per column."""
    max_ranks = np.maximum(counts - 1, 0)[:, None]
    if method == "linear":
        lower_ranks, fraction = np.divmod(max_ranks * probabilities, 1)
    else:
        lower_ranks, remainder = np.divmod(counts[:, None] * probabilities - 1, 1)
        fraction = np.where(remainder, 1, 0.5)
    values = select(np.hstack([lower_ranks, lower_ranks + 1]).clip(0, max_ranks).astype(np.intp))
    values[counts == 0] = np.nan
    low = values[:, : len(probabilities)]
    high = values[:, len(probabilities) :]
    # From the nearer end, as in NumPy, so that both ends are exact.
    return np.where(fraction < 0.5, low + (high - low) * fraction, high - (high - low) * (1 - fraction))


def _select_in_place(columns: FloatArray, ranks: IntArray) -> FloatArray:
    """Return the order statistics of each row of `columns`, which is reordered."""
    if columns.shape[1] < _MIN_PARTITION_ROWS or ranks.shape[1] > _MAX_PARTITION_RANKS:
        columns.sort()
    else:
        for column, column_ranks in zip(columns, ranks, strict=True):
            _partition_at_ranks(column, np.unique(column_ranks))
    return np.take_along_axis(columns, ranks, axis=1)


def _partition_at_ranks(values: FloatArray, ranks: IntArray) -> None:
    """Partition `values` at the sorted `ranks`, one at a time, because NumPy vectorizes only that case."""
    if len(ranks) == 0:
        return
    middle = len(ranks) // 2
    rank = ranks[middle]
    if rank in (0, len(values) - 1):
        extremum = values.argmax() if rank else values.argmin()
        values[[rank, extremum]] = values[[extremum, rank]]
    else:
        values.partition(rank)
    _partition_at_ranks(values[:rank], ranks[:middle])
    _partition_at_ranks(values[rank + 1 :], ranks[middle + 1 :] - rank - 1)


def _select_by_histogram(rows: BlockMatrix, ranks: IntArray) -> FloatArray:
    """Return the order statistics of each column, without transferring rows.

    Each rank has an interval of integer keys that contains its value. A pass splits every interval into
    bins, counts the values up to each bin edge, and keeps the bin in which the count passes the rank.
    """
    low, high = (
        np.broadcast_to(_encode_sort_keys(np.nan_to_num(bound))[:, None, None], (*ranks.shape, 1))
        for bound in compute_min_max(rows)
    )
    n_bins = np.clip(_COUNTS_PER_PASS // ranks.size, _MIN_BINS, _MAX_BINS)
    bin_numbers = np.arange(1, n_bins + 1, dtype=np.uint64)
    while (low < high).any():
        bin_width = (high - low) // bin_numbers[-1] + 1
        upper_edges = low + np.minimum(bin_numbers * bin_width - 1, high - low)
        counts = rows.reduce(_count_at_most, _decode_sort_keys(upper_edges, rows.dtype), combine=operator.add)
        bin_index = (counts > ranks[..., None]).argmax(axis=2, keepdims=True)
        low = low + bin_index.astype(np.uint64) * bin_width
        high = np.take_along_axis(upper_edges, bin_index, axis=2)
    return _decode_sort_keys(low[..., 0], rows.dtype)


def _encode_sort_keys(values: FloatArray) -> Array:
    """Map floats to unsigned integers in the same order, so that an interval can be split exactly."""
    bits = values.view(f"u{values.itemsize}")
    sign_bit = 1 << (8 * values.itemsize - 1)
    return np.where(bits >= sign_bit, ~bits, bits | sign_bit).astype(np.uint64)


def _decode_sort_keys(keys: Array, dtype: np.dtype[np.floating]) -> FloatArray:
    """Invert `_encode_sort_keys`."""
    bits = keys.astype(f"u{dtype.itemsize}")
    sign_bit = 1 << (8 * dtype.itemsize - 1)
    return np.where(bits >= sign_bit, bits ^ sign_bit, ~bits).view(dtype)


def _count_non_missing(block: Block) -> IntArray:
    return len(block.X) - np.isnan(block.X).sum(axis=0)


def _count_at_most(block: Block, thresholds: FloatArray) -> IntArray:
    """Return how many values of column j are at most each entry of thresholds[j]."""
    columns = block.X.T.copy()
    columns.sort()
    return np.array(
        [column.searchsorted(edges, "right") for column, edges in zip(columns, thresholds, strict=True)]
    )
