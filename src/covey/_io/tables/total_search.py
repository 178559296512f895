"""Search of a numeric matrix for rows that are the sum or the mean of other rows.

A hypothesis says that one row sums an adjacent run of rows. Its evidence, in bits, is the negative logarithm
of the probability that an ordinary row comes as close to that sum. Hypotheses are accepted only together:
they must cover most of the rows, and must not recur when the rows are shuffled.
"""

import math
from typing import NamedTuple

import numpy as np

from covey._utils.arrays import BoolArray, FloatArray, IntArray

# The evidence that the first totals need. It trades false positives against missed totals in tiny tables.
_MIN_BITS = 16
_MIN_NESTED_BITS = 12  # A table that has totals is likely to have more.
_MIN_MEAN_BITS = 20  # Higher, because a mean is a typical value.
_RUN_LENGTH_BITS = 3  # The cost of choosing where a run ends.
_LAST_ROW_BITS = 3  # The prior odds that a sum in the last row is a total, against one elsewhere.
_MIN_COVERAGE = 0.5  # The fraction of the rows that totals must account for.
_MIN_ADDITIVE_FRACTION = 2 / 3  # A column that matches in this many of the subtotals must match in all.
_MAX_LEVELS = 8  # Of nesting.
_MAX_DECIMALS = 6  # Longer fractions count as unrounded.
_RELATIVE_PRECISION = 1e-9  # Of an unrounded sum. It covers float64 accumulation error and printed digits.
_MIN_SHUFFLED_ROWS = 30  # Shuffling fewer rows often leaves a real total in position.
_MAX_SINGLE_ROW_GROUP_RATIO = 3  # To the number of larger groups. Beyond it, equal rows are duplicates.
EDGE_ROWS = 5  # Summary rows are expected this close to the first or last row.


class _Precision(NamedTuple):
    """For each column, the unit of its last decimal, and the greatest common divisor of its values."""

    unit: FloatArray
    step: FloatArray


class _Totals(NamedTuple):
    """Row `rows[i]` is the sum of the rows from `starts[i]` up to it, with `bits[i]` of evidence."""

    rows: IntArray
    starts: IntArray
    bits: FloatArray
    is_mismatch: BoolArray  # Of shape (n_totals, n_columns).

    def select_totals(self, indices: IntArray | BoolArray) -> "_Totals":
        return _Totals._make(array[indices] for array in self)


def find_total_rows(X: FloatArray, has_total_label: BoolArray) -> IntArray:
    """Return the sorted indices of the totals, subtotals and grand means in `X`, where NaN is a blank cell.

    A row marked in `has_total_label` needs less evidence, but its label alone never makes it a total.
    """
    populated_rows = np.flatnonzero(~np.isnan(X).all(axis=1))
    remaining = populated_rows
    precision = _estimate_precision(X)
    min_bits = _MIN_BITS
    for _ in range(_MAX_LEVELS):
        if len(remaining) < 3:
            break
        level = _find_level(X[remaining], precision, has_total_label[remaining], min_bits)
        if not len(level):
            break
        remaining = np.delete(remaining, level)
        min_bits = _MIN_NESTED_BITS
    return np.setdiff1d(populated_rows, remaining)


def _estimate_precision(X: FloatArray) -> _Precision:
    units = []
    steps = []
    for column in X.T:
        values = column[~np.isnan(column)]
        unit = step = _RELATIVE_PRECISION * np.abs(values).mean() if values.any() else 1.0
        for decimals in range(_MAX_DECIMALS + 1):
            scaled = values * 10**decimals
            is_whole = np.abs(scaled - scaled.round()) <= 1e-12 * np.abs(scaled)
            # A row of means has more decimals than the data, so one exception is allowed.
            if is_whole.sum() >= max(len(values) - 1, 1) and np.abs(scaled).max() < 2**53:
                unit = 10.0**-decimals
                step = unit * max(np.gcd.reduce(scaled[is_whole].round().astype(np.int64)), 1)
                break
        units.append(unit)
        steps.append(step)
    return _Precision(np.array(units), np.array(steps))


def _find_level(X: FloatArray, precision: _Precision, has_label: BoolArray, min_bits: float) -> IntArray:
    """Return the totals of one nesting level: those below their groups, those above, or one summary row."""
    below, below_bits = _find_subtotals(X, precision, min_bits)
    above, above_bits = _find_subtotals(X[::-1], precision, min_bits)
    if len(below) or len(above):
        return below if below_bits >= above_bits else len(X) - 1 - above
    grand_total = _find_grand_total(X, precision, has_label, min_bits)
    return grand_total if len(grand_total) else _find_grand_mean(X, precision, has_label)


def _find_subtotals(X: FloatArray, precision: _Precision, min_bits: float) -> tuple[IntArray, float]:
    """Return the rows that sum the rows directly above them, and their joint evidence."""
    hypotheses = _list_hypotheses(X, precision)
    totals, bits = _select_disjoint_runs(hypotheses, len(X))
    if bits >= min_bits:
        is_additive = (~totals.is_mismatch).mean(axis=0) >= _MIN_ADDITIVE_FRACTION
        is_consistent = hypotheses.is_mismatch[:, is_additive].sum(axis=1) == 0
        totals, bits = _select_disjoint_runs(hypotheses.select_totals(is_consistent), len(X))
    if bits < min_bits:
        return np.arange(0), 0.0
    repeated_rows = _find_single_row_groups(X, totals)
    n_covered = (totals.rows - totals.starts + 1).sum() + 2 * len(repeated_rows)
    if n_covered < _MIN_COVERAGE * len(X):
        return np.arange(0), 0.0
    if len(totals.rows) > 1 and len(X) >= _MIN_SHUFFLED_ROWS:
        # A permutation test, since dependent columns with few values overstate the evidence.
        shuffled = np.random.default_rng(0).permutation(X)
        _, null_bits = _select_disjoint_runs(_list_hypotheses(shuffled, precision), len(X))
        if bits < min_bits + 4 * null_bits:
            return np.arange(0), 0.0
    return np.concatenate([totals.rows, repeated_rows]), bits


def _list_hypotheses(X: FloatArray, precision: _Precision) -> _Totals:
    """Return the runs of at least two rows whose sum is the next row, ordered by that row."""
    n_rows = len(X)
    prefix_sums = np.vstack([np.zeros(X.shape[1]), np.nancumsum(X, axis=0)])[:-1]
    rows = np.arange(n_rows)
    pair_keys = []
    for values, sums, unit in zip(X.T, prefix_sums.T, precision.unit, strict=True):
        # Row i sums the rows from j if sums[j] equals sums[i] - values[i].
        targets = sums - values
        order = np.argsort(sums, kind="stable")
        positions = np.searchsorted(sums[order], targets)
        for starts in (order[positions.clip(max=n_rows - 1)], order[(positions - 1).clip(0)], 0 * rows):
            lengths = rows - starts
            is_close = np.abs(sums[starts] - targets) <= _get_tolerance(unit, lengths.clip(0))
            pair_keys.append((rows * n_rows + starts)[is_close & (lengths >= 2) & (values != 0)])
    rows, starts = np.divmod(np.unique(np.concatenate(pair_keys)), n_rows)
    bits, is_mismatch = _score_sums(
        X[rows], prefix_sums[rows] - prefix_sums[starts], rows - starts, precision
    )
    hypotheses = _Totals(rows, starts, bits - _RUN_LENGTH_BITS, is_mismatch).select_totals(
        bits > _RUN_LENGTH_BITS
    )
    # If most rows are sums, the columns follow a recurrence, as Fibonacci numbers do.
    is_recurrence = len(np.unique(hypotheses.rows)) > n_rows / 2
    return hypotheses.select_totals(np.arange(0)) if is_recurrence else hypotheses


def _get_tolerance(unit: FloatArray | float, n_terms: IntArray) -> FloatArray:
    """Return 3.5 standard deviations of the difference between a rounded sum and a sum of rounded terms."""
    return unit * np.sqrt(n_terms + 1)


def _score_sums(
    values: FloatArray, sums: FloatArray, lengths: IntArray, precision: _Precision
) -> tuple[FloatArray, BoolArray]:
    """Return the evidence that each row of `values` equals `sums`, of `lengths` terms, and the mismatches."""
    errors = np.abs(values - sums)
    is_compared = ~np.isnan(values) & ((values != 0) | (errors > precision.unit / 2))
    is_match = is_compared & (values != 0) & (errors <= _get_tolerance(precision.unit, lengths[:, None]))
    n_compared = is_compared.sum(axis=1)
    n_matches = is_match.sum(axis=1)
    ratios = np.where(is_match, np.abs(values) / (precision.step + 2 * errors), 1)
    # Each column costs the one bit that says whether it is additive. Prices and percentages are not.
    bits = _combine_column_evidence(ratios / 2) - (n_compared - n_matches) + np.log2(lengths)
    has_quorum = (2 * n_matches >= n_compared) | ((n_matches >= 2) & (4 * n_matches >= n_compared))
    return np.where(has_quorum & (n_matches > 0), bits, -np.inf), is_compared & ~is_match


def _combine_column_evidence(odds: FloatArray) -> FloatArray:
    """Return the joint evidence, in bits, of each row of `odds` against a chance match in each column.

    Columns may be dependent, so after the best two, each counts half as much as the previous one.
    Proportional columns have equal odds, which count once.
    """
    bits = np.sort(np.log2(odds.clip(1)), axis=1)
    bits[:, 1:] *= np.diff(bits, axis=1) > 1e-4
    weights = np.minimum(2.0 ** (1 - np.arange(bits.shape[1])), 1)
    return np.sort(bits, axis=1)[:, ::-1] @ weights


def _select_disjoint_runs(hypotheses: _Totals, n_rows: int) -> tuple[_Totals, float]:
    """Return the disjoint hypotheses with the most joint evidence, by weighted interval scheduling.

    A run that does not start at the first row or after a total also pays for the choice of its position.
    """
    gap_bits = math.log2(n_rows)
    # Each chain is (evidence, index of its last hypothesis), where -1 is the empty chain.
    chain_by_end = {0: (0.0, -1)}
    best_chains = [(0.0, -1)]  # Element i is the best chain among the first i hypotheses.
    predecessors = []
    n_earlier = np.searchsorted(hypotheses.rows, hypotheses.starts).tolist()
    for index, (row, start, bits) in enumerate(
        zip(*(array.tolist() for array in hypotheses[:3]), strict=True)
    ):
        best_bits, best_index = best_chains[n_earlier[index]]
        after_gap = (best_bits - gap_bits, best_index)
        previous_bits, predecessor = max(after_gap, chain_by_end.get(start, after_gap))
        predecessors.append(predecessor)
        chain = (previous_bits + bits, index)
        chain_by_end[row + 1] = max(chain, chain_by_end.get(row + 1, chain))
        best_chains.append(max(chain, best_chains[-1]))
    total_bits, index = best_chains[-1]
    indices = []
    while index >= 0:
        indices.append(index)
        index = predecessors[index]
    return hypotheses.select_totals(np.array(indices[::-1], np.intp)), total_bits


def _find_single_row_groups(X: FloatArray, totals: _Totals) -> IntArray:
    """Return the rows outside the runs of `totals` that repeat the row above: the subtotals of one row."""
    is_free = np.ones(len(X), bool)
    for start, row in zip(totals.starts, totals.rows, strict=True):
        is_free[start : row + 1] = False
    repeats_previous = ((X[1:] == X[:-1]) | np.isnan(X[1:])).all(axis=1)
    rows = []
    for row in np.flatnonzero(repeats_previous & is_free[1:] & is_free[:-1]) + 1:
        if is_free[row - 1]:
            rows.append(row)
            is_free[row] = False
    is_plausible = len(rows) <= _MAX_SINGLE_ROW_GROUP_RATIO * (len(totals.rows) - 1) + 1
    return np.array(rows if is_plausible else [], np.intp)


def _find_grand_total(
    X: FloatArray, precision: _Precision, has_label: BoolArray, min_bits: float
) -> IntArray:
    """Return the row, at any position, that is the sum of all other rows."""
    magnitudes = np.nan_to_num(np.abs(X))
    rows = np.union1d([0, len(X) - 1, *np.flatnonzero(has_label)], magnitudes.argmax(axis=0))
    sums = np.nansum(X, axis=0) - X[rows]
    bits, is_mismatch = _score_sums(X[rows], sums, np.full(len(rows), len(X) - 1), precision)
    if len(X) > EDGE_ROWS and not is_mismatch[-1].any():
        bits[-1] += _LAST_ROW_BITS
    is_total = (bits >= min_bits) | (has_label[rows] & np.isfinite(bits))
    if is_total.any():
        return rows[is_total][[bits[is_total].argmax()]]
    # A labeled total may also count rows that are suppressed or not listed, so it only exceeds their sum.
    for row in np.flatnonzero(has_label):
        is_filled = ~np.isnan(X[row])
        exceeds_sum = 2 * magnitudes[row] > magnitudes.sum(axis=0)
        if 2 * exceeds_sum.sum() > is_filled.sum():
            return np.array([row])
    return np.arange(0)


def _find_grand_mean(X: FloatArray, precision: _Precision, has_label: BoolArray) -> IntArray:
    """Return the row near the end that is the mean of all rows above it."""
    for row in range(max(len(X) - EDGE_ROWS, 2), len(X)):
        is_filled = ~np.isnan(X[row]) & ~np.isnan(X[:row]).all(axis=0)
        values = X[:row, is_filled]
        errors = np.abs(X[row, is_filled] - np.nanmean(values, axis=0))
        if is_filled.any() and (errors <= precision.unit[is_filled]).all():
            ratios = np.nanstd(values, axis=0) / (precision.step[is_filled] + 2 * errors)
            if has_label[row] or _combine_column_evidence(ratios[None])[0] >= _MIN_MEAN_BITS:
                return np.array([row])
    return np.arange(0)
