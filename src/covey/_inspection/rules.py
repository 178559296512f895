"""Greedy induction of a short conjunctive rule that identifies one cluster."""

from collections.abc import Mapping, Sequence

import numpy as np

from covey._inspection.column_statistics import ColumnStatistics
from covey._results.clusters import Rule
from covey._utils.arrays import BoolArray, IntArray

_MAX_CONDITIONS = 3
_MAX_ITERATIONS = 6
# The F1 penalty for each additional condition; it trades accuracy for brevity.
_CONDITION_PENALTY = 0.015
# The search stops when an iteration improves the penalized F1 score by no more than this.
_TOLERANCE = 1e-3
# The most rows inside, and outside, the cluster that the search counts; it bounds the time per rule.
_MAX_SEARCH_ROWS = 20_000

# The bins that a rule accepts, by column.
Conditions = dict[ColumnStatistics, IntArray]


def find_rule(columns: Sequence[ColumnStatistics], is_member: BoolArray) -> Rule | None:
    """Return a conjunction of conditions on `columns` that predicts `is_member` with a high F1 score.

    Each iteration adds a condition or refits one given the others, so an early condition can be relaxed.
    The search uses a subsample; the returned precision and recall are computed on all rows.
    """
    positives = _BinnedSample(columns, np.flatnonzero(is_member))
    negatives = _BinnedSample(columns, np.flatnonzero(~is_member))
    conditions: Conditions = {}
    best_score = 0.0
    for _ in range(_MAX_ITERATIONS):
        candidates = []
        for column in columns if len(conditions) < _MAX_CONDITIONS else conditions:
            fixed_conditions = {other: bins for other, bins in conditions.items() if other is not column}
            positive_counts = positives.count_rows(column, fixed_conditions)
            negative_counts = negatives.count_rows(column, fixed_conditions)
            score, bins = _find_best_range(column, positive_counts, negative_counts, positives.n_rows)
            candidates.append((score - _CONDITION_PENALTY * len(fixed_conditions), column, bins))
        score, column, bins = max(candidates, key=lambda candidate: candidate[0])
        if score <= best_score + _TOLERANCE:
            break
        best_score = score
        conditions[column] = bins
    if not conditions:
        return None
    is_match = _evaluate_conditions(conditions, {column: column.bin_indices for column in conditions})
    n_true_positives = np.count_nonzero(is_match & is_member)
    return Rule(
        text=" and ".join(column.format_condition(bins) for column, bins in conditions.items()),
        precision=n_true_positives / np.count_nonzero(is_match),
        recall=n_true_positives / positives.n_rows,
    )


class _BinnedSample:
    """The bin indices of a strided subsample of `rows`."""

    def __init__(self, columns: Sequence[ColumnStatistics], rows: IntArray) -> None:
        self.n_rows = len(rows)
        self._stride = len(rows) // _MAX_SEARCH_ROWS + 1
        self._bin_indices = {column: column.bin_indices[rows[:: self._stride]] for column in columns}
        self._match_cache: dict[object, IntArray] = {}

    def count_rows(self, column: ColumnStatistics, conditions: Conditions) -> IntArray:
        """Estimate the number of rows that satisfy `conditions` in each bin of `column`."""
        bin_indices = self._bin_indices[column]
        n_bins = column.counts.shape[1]
        if conditions:
            key = tuple((other, bins.tobytes()) for other, bins in conditions.items())
            if key not in self._match_cache:
                self._match_cache[key] = np.flatnonzero(_evaluate_conditions(conditions, self._bin_indices))
            bin_indices = bin_indices[self._match_cache[key]]
        return self._stride * np.bincount(bin_indices, minlength=n_bins)[:n_bins]


def _evaluate_conditions(
    conditions: Conditions, bin_indices: Mapping[ColumnStatistics, IntArray]
) -> BoolArray:
    """Return the mask of the rows that satisfy every condition."""
    masks = []
    for column, bins in conditions.items():
        is_accepted = np.zeros(256, bool)  # A lookup table over uint8 bin indices.
        is_accepted[bins] = True
        masks.append(is_accepted.take(bin_indices[column]))
    return np.logical_and.reduce(masks)


def _find_best_range(
    column: ColumnStatistics, positive_counts: IntArray, negative_counts: IntArray, n_positives: int
) -> tuple[float, IntArray]:
    """Return the highest penalized F1 score among the column's candidate ranges, and that range's bins."""
    total_counts = positive_counts + negative_counts
    order, penalties = column.get_candidate_ranges(positive_counts / (total_counts + 1))
    cumulative_positives = np.append(0.0, np.cumsum(positive_counts[order]))
    cumulative_totals = np.append(0.0, np.cumsum(total_counts[order]))
    # Entry [i, j] refers to the range order[i:j].
    n_true_positives = cumulative_positives - cumulative_positives[:, None]
    n_matches = abs(cumulative_totals - cumulative_totals[:, None])
    scores = 2 * n_true_positives / (n_positives + n_matches) - penalties
    start, stop = divmod(int(scores.argmax()), len(scores))
    return float(scores[start, stop]), order[start:stop]
