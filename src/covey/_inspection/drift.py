"""Drift detection: which columns of new rows are distributed differently from the fitted rows.

Each column is reduced to events, such as "at most this decile", "this level" and "missing". An event has
drifted if its frequency changed both significantly, by a G-test, and substantially. The first condition keeps
small samples quiet, and the second keeps large ones quiet.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from covey._preprocessing.encoding import ColumnEncoder
from covey._results.column_histograms import ColumnHistograms, get_level_slices
from covey._utils.arrays import FloatArray, IntArray
from covey._utils.formatting import format_list, format_number, format_percent, pluralize, quote_text

# The probability of any false alarm in one table, with a Bonferroni correction over its events.
_FALSE_ALARM_PROBABILITY = 0.001
# A Gaussian that shifts by a quarter of its standard deviation changes the frequency of an event by this.
_MIN_FREQUENCY_CHANGE = 0.1
# The fit may have used a sample, which can lack a level as rare as this.
_MIN_UNSEEN_FRACTION = 0.001

_MAX_DESCRIBED_COLUMNS = 8
_MAX_NAMED_COLUMNS = 40


class ColumnDrift(NamedTuple):
    """One way in which a column of the new rows differs from the fitted rows."""

    column: str
    kind: Literal["empty", "missing", "unseen", "drifted"]
    message: str


class _Change(NamedTuple):
    """The frequencies of an event in the new and in the fitted rows."""

    event_index: int
    new: float
    fitted: float

    def format_frequencies(self, event: str) -> str:
        return f"{format_percent(self.new)} {event}, against {format_percent(self.fitted)} in the fitted rows"


def detect_drift(
    columns: Sequence[ColumnEncoder], fitted: ColumnHistograms, new: ColumnHistograms
) -> list[ColumnDrift]:
    """Compare histograms with the same edges, and return the differences in column order."""
    # By the Chernoff bound, the G statistic exceeds g with a probability of about exp(-g / 2) at most.
    n_events = fitted.cumulative_counts.size + fitted.level_counts.size
    threshold = 2 * np.log(n_events / _FALSE_ALARM_PROBABILITY)
    level_slices = get_level_slices(columns)
    drift = []
    for index, column in enumerate(columns):
        name = quote_text(column.name)
        n_new = new.observed_counts[index]
        n_fitted = fitted.observed_counts[index]
        change = _find_change(np.array([n_new]), new.n_rows, np.array([n_fitted]), fitted.n_rows, threshold)
        if not n_new and (change or n_fitted == fitted.n_rows):
            drift.append(ColumnDrift(column.name, "empty", f"{name} is empty."))
        elif change and change.new < change.fitted:
            missing = _Change(0, 1 - change.new, 1 - change.fitted).format_frequencies("are missing")
            drift.append(ColumnDrift(column.name, "missing", f"{name} has more missing values: {missing}."))
        if not (n_new and n_fitted):
            continue
        if levels := level_slices.get(index):
            drift += _compare_levels(column, new.level_counts[levels], fitted.level_counts[levels], threshold)
        elif change := _find_change(
            new.cumulative_counts[:, index], n_new, fitted.cumulative_counts[:, index], n_fitted, threshold
        ):
            drift.append(_describe_shift(column, change, fitted.edges[change.event_index, index]))
    return drift


def format_drift(drift: Sequence[ColumnDrift]) -> list[str]:
    """Return one sentence for each of the first differences, and one that names the remaining columns."""
    lines = [entry.message for entry in drift[:_MAX_DESCRIBED_COLUMNS]]
    if names := list(dict.fromkeys(quote_text(entry.column) for entry in drift[_MAX_DESCRIBED_COLUMNS:])):
        lines.append(f"The new rows also differ in {format_list(names, _MAX_NAMED_COLUMNS)}.")
    return lines


def _compare_levels(
    column: ColumnEncoder, new_counts: IntArray, fitted_counts: IntArray, threshold: float
) -> list[ColumnDrift]:
    """Compare the counts of a category, which begin with the values that match no level."""
    name = quote_text(column.name)
    n_new = new_counts.sum()
    n_fitted = fitted_counts.sum()
    drift = []
    # If the fitted rows had rare levels too, some unseen values are expected.
    if new_counts[0] >= _MIN_UNSEEN_FRACTION * n_new and (
        not fitted_counts[0]
        or (
            new_counts[0] / n_new > fitted_counts[0] / n_fitted
            and _find_change(new_counts[:1], n_new, fitted_counts[:1], n_fitted, threshold)
        )
    ):
        rows = f"{pluralize(int(new_counts[0]), 'row')} ({format_percent(new_counts[0] / n_new)})"
        drift.append(ColumnDrift(column.name, "unseen", f"{name} has unseen values in {rows}."))
        n_new -= new_counts[0]
        n_fitted -= fitted_counts[0]
    if not (n_new and n_fitted):
        return drift
    if change := _find_change(new_counts[1:], n_new, fitted_counts[1:], n_fitted, threshold):
        frequencies = change.format_frequencies(f"are {quote_text(column.levels[change.event_index])}")
        drift.append(ColumnDrift(column.name, "drifted", f"{name} has drifted: {frequencies}."))
    return drift


def _describe_shift(column: ColumnEncoder, change: _Change, edge: float) -> ColumnDrift:
    if column.kind == "date":
        bound = str(np.datetime64(round(edge), "D"))
    else:
        bound = format_number(0 if abs(edge) <= np.finfo(np.float32).tiny else edge)
    if change.new > change.fitted:
        frequencies = change.format_frequencies(f"are {'at most' if change.event_index else 'below'} {bound}")
    else:
        complement = _Change(change.event_index, 1 - change.new, 1 - change.fitted)
        frequencies = complement.format_frequencies(
            f"are {'above' if change.event_index else 'at least'} {bound}"
        )
    return ColumnDrift(column.name, "drifted", f"{quote_text(column.name)} has drifted: {frequencies}.")


def _find_change(
    new_counts: IntArray, n_new: int, fitted_counts: IntArray, n_fitted: int, threshold: float
) -> _Change | None:
    """Return the event whose frequency changed most significantly, or None if none changed enough."""
    new = new_counts / n_new
    fitted = fitted_counts / n_fitted
    pooled = (new_counts + fitted_counts) / (n_new + n_fitted)
    g_statistics = 2 * (
        (n_new + n_fitted) * _compute_entropy(pooled)
        - n_new * _compute_entropy(new)
        - n_fitted * _compute_entropy(fitted)
    )
    g_statistics[np.abs(new - fitted) < _MIN_FREQUENCY_CHANGE] = 0
    if g_statistics.max(initial=0) <= threshold:
        return None
    index = int(g_statistics.argmax())
    return _Change(index, new[index], fitted[index])


def _compute_entropy(probabilities: FloatArray) -> FloatArray:
    """Return the entropy of Bernoulli distributions, in nats."""
    outcomes = np.array([probabilities, 1 - probabilities])
    return -(outcomes * np.log(np.where(outcomes > 0, outcomes, 1))).sum(axis=0)
