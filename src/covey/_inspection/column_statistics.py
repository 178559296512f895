"""Per-cluster statistics of each column, in the column's original units."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import polars as pl

from covey._algorithms.sampling import get_sorted_quantile
from covey._backend.thread_pool import map_tasks
from covey._inspection.column_scale import fit_column_scale
from covey._io.tables.values.schema import TableSchema
from covey._preprocessing.encoding import as_numbers, get_dtype_kind
from covey._preprocessing.preprocessor import TablePreprocessor
from covey._results.clusters import DistinguishingFeature
from covey._results.column_scale import DURATION_STEPS, SECONDS_PER_DAY, ColumnScale, ValueFormat
from covey._utils.arrays import Array, FloatArray, IntArray
from covey._utils.formatting import format_list, format_number, format_percent

TOTAL_FRACTION_KEY = "share of total"

# Bin indices, including the one for missing values, must fit in uint8.
_MAX_BINS = 100
# The most levels of one column that a rule names, and that the cluster table has columns for.
_MAX_RULE_LEVELS = 3
_MAX_TABLE_LEVELS = 8
# A rarer level is never named, since it may identify its rows.
_MIN_LEVEL_ROWS = 3
# Except in a used column of a table this short, whose clusters may have no more rows themselves.
_MAX_TINY_TABLE_ROWS = 17
# A numeric column with at most this many distinct quantiles is discrete.
_MAX_DISCRETE_VALUES = 12
# Numeric columns with at most this many distinct values are treated as categorical. A binary column is best
# shown as a rate, and a descriptive column with few values is usually a code.
_MAX_USED_LEVELS = 2
_MAX_DESCRIPTIVE_LEVELS = 6
# The F1 penalty for each threshold or level that a condition names; it trades accuracy for brevity.
_TERM_PENALTY = 0.01
# A cluster is "mid" if its smaller one-sided statistic exceeds this fraction of the larger.
_MID_RATIO = 0.45
# Dates that span at most this many days are shown with the time of day.
_MAX_DAYS_WITH_TIME = 30
# Thresholds are printed with enough digits that the text of a rule selects exactly its rows.
_EXACT_DIGITS = 15


class ColumnStatistics(ABC):
    """The contingency table of one binned column against the cluster labels.

    `counts`, `fractions` and the other per-cluster arrays end with an entry for noise, so that label -1
    indexes it. `excess_fractions` and `strength` have no such entry.
    """

    def __init__(
        self, name: str, bin_indices: IntArray, n_bins: int, labels: IntArray, n_clusters: int
    ) -> None:
        self.name = name
        self.bin_indices = bin_indices.astype(np.uint8)  # One per row; `n_bins` for a missing value.
        cell_indices = np.where(labels < 0, n_clusters, labels) * (n_bins + 1) + self.bin_indices
        cell_counts = np.bincount(cell_indices, minlength=(n_clusters + 1) * (n_bins + 1))
        self.counts = cell_counts.reshape(n_clusters + 1, n_bins + 1)[:, :-1]
        self.fractions = _normalize_counts(self.counts)
        rest_counts = self.counts[:-1].sum(axis=0) - self.counts[:-1]
        is_comparable = self.counts[:-1].any(axis=1) & rest_counts.any(axis=1)
        # Each cluster's distribution minus that of all other clusters together.
        self.excess_fractions = (self.fractions[:-1] - _normalize_counts(rest_counts)) * is_comparable[
            :, None
        ]
        self.strength = self._compute_strength()

    @abstractmethod
    def _compute_strength(self) -> FloatArray:
        """Return each cluster's `DistinguishingFeature.strength`."""

    @abstractmethod
    def describe_cluster(self, cluster: int) -> DistinguishingFeature:
        """Return how `cluster` differs from the other clusters in this column."""

    @abstractmethod
    def get_candidate_ranges(self, precision: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return an order of the bins, and at [i, j] the penalty for a condition that accepts order[i:j].

        `precision` is the fraction of each bin's rows that belong to the target cluster.
        """

    @abstractmethod
    def format_condition(self, bins: IntArray) -> str:
        """Return the text of the condition that accepts `bins`, one of the candidate ranges."""

    @abstractmethod
    def get_table_columns(self) -> dict[str, Array]:
        """Return this column's per-cluster statistics for the cluster table, by name."""


class NumericStatistics(ColumnStatistics):
    """A column of numbers, durations or dates, binned at round numbers near its percentiles."""

    def __init__(
        self,
        name: str,
        column: pl.Series,
        labels: IntArray,
        n_clusters: int,
        level_labels: Mapping[float, str] | None = None,
    ) -> None:
        is_duration = column.dtype == pl.Duration
        is_date = get_dtype_kind(column.dtype) == "date"
        self.values = as_numbers(column)
        finite_rows = np.flatnonzero(np.isfinite(self.values))
        sorted_rows = finite_rows[np.argsort(self.values[finite_rows])]
        self.sorted_values = sorted_values = self.values[sorted_rows]
        n_values = len(sorted_values)

        quantiles = np.unique(sorted_values[np.linspace(0, n_values - 1, _MAX_BINS).astype(int)])
        n_bins = len(quantiles)
        if level_labels:
            self.edges = quantiles[1:]
        elif is_duration:
            self.edges = _find_round_durations(quantiles[:-1], quantiles[1:])
        else:
            self.edges = _find_round_numbers(quantiles[:-1], quantiles[1:])
        bin_sizes = np.diff([0, *np.searchsorted(sorted_values, self.edges), n_values])
        bin_indices = np.full(len(labels), n_bins, np.uint8)
        bin_indices[sorted_rows] = np.arange(n_bins).repeat(bin_sizes)
        super().__init__(name, bin_indices, n_bins, labels, n_clusters)

        sorted_labels = labels[sorted_rows].astype(np.uint16)  # -1 wraps around, so noise sorts last.
        sizes = self.counts.sum(axis=1)
        self.sums = np.bincount(np.minimum(sorted_labels, n_clusters), sorted_values, n_clusters + 1)
        self.means = self.sums / np.where(sizes, sizes, np.nan)
        self.quartiles = _compute_quartiles(sorted_values[np.argsort(sorted_labels, kind="stable")], sizes)
        self.medians = self.quartiles[:, 1]

        self.is_discrete = n_bins <= _MAX_DISCRETE_VALUES and not is_date
        # With few distinct values, or half of the rows at the minimum, most clusters have the same median.
        if self.is_discrete or self.get_quantile(0) == self.get_quantile(0.5):
            self.center_statistic = "mean"
            self.centers: FloatArray = self.means
            self.overall_center = float(sorted_values.mean())
        else:
            self.center_statistic = "median"
            self.centers = self.medians
            self.overall_center = float(_compute_quartiles(sorted_values, np.array([n_values]))[0, 1])

        value_range = quantiles[-1] - quantiles[0]
        # Values that share a large offset need more digits to be told apart.
        digits = 3 + int(np.log10(max(abs(self.overall_center) / (value_range or 1), 1)))
        includes_time = bool(value_range <= _MAX_DAYS_WITH_TIME)
        self.value_format = ValueFormat(digits, is_date, includes_time, is_duration)
        self._level_labels = level_labels or {}

    @cached_property
    def scale(self) -> ColumnScale:
        """The axis on which the column is plotted."""
        return fit_column_scale(self.name, self.sorted_values, self.value_format, self.is_discrete)

    def get_quantile(self, fraction: float) -> float:
        return get_sorted_quantile(self.sorted_values, fraction)

    def compute_midranks(self) -> FloatArray:
        """Return each bin's midrank, from 0 to 1, followed by 0.5 for missing values."""
        fractions = _normalize_counts(self.counts.sum(axis=0))
        return np.append(np.cumsum(fractions) - fractions / 2, 0.5)

    def _compute_ks_statistics(self) -> tuple[FloatArray, FloatArray]:
        """Return each cluster's one-sided Kolmogorov-Smirnov statistics: for higher and for lower values."""
        cdf_difference = np.cumsum(self.excess_fractions, axis=1)
        return -cdf_difference.min(axis=1), cdf_difference.max(axis=1)

    def _compute_strength(self) -> FloatArray:
        """Return Kuiper's statistic, which also detects a cluster in the middle of the range."""
        return np.add(*self._compute_ks_statistics())

    def describe_cluster(self, cluster: int) -> DistinguishingFeature:
        higher, lower = (statistics[cluster] for statistics in self._compute_ks_statistics())
        is_date = self.value_format.is_date
        if min(higher, lower) > _MID_RATIO * max(higher, lower):
            kind = "mid"
        elif higher > lower:
            kind = "late" if is_date else "high"
        else:
            kind = "early" if is_date else "low"
        center = self.centers[cluster]
        is_temporal = self.value_format.is_temporal
        rounded_center = center if is_temporal else float(f"{center:.{self.value_format.digits - 1}g}")
        format_value = self.value_format.format_value
        return DistinguishingFeature(
            column=self.name,
            kind=kind,
            value=format_value(rounded_center),
            cluster_statistic=format_value(center),
            overall_statistic=format_value(self.overall_center),
            strength=float(higher + lower),
        )

    def get_candidate_ranges(self, precision: FloatArray) -> tuple[IntArray, FloatArray]:
        bounds = np.arange(len(precision) + 1)
        n_thresholds = (bounds > 0)[:, None].astype(float) + (bounds < len(precision))
        return bounds[:-1], _TERM_PENALTY * n_thresholds

    def format_condition(self, bins: IntArray) -> str:
        comparisons = []
        if bins[0] > 0:
            comparisons.append(f"at least {self._format_edge(bins[0] - 1)}")
        if bins[-1] < len(self.edges):
            comparisons.append(f"under {self._format_edge(bins[-1])}")
        return f"{self.name} is {' but '.join(comparisons) or 'known'}"

    def _format_edge(self, index: int) -> str:
        edge = self.edges[index]
        text = self.value_format.format_value(edge, _EXACT_DIGITS)
        label = self._level_labels.get(edge)
        if label is None:
            return text
        return label if text in label else f"{text} ({label})"

    def get_table_columns(self) -> dict[str, Array]:
        columns: dict[str, Array] = {"median": self.medians}
        if not self.value_format.is_date:
            columns["mean"] = self.means
        if self.value_format.is_temporal:
            format_value = self.value_format.format_value
            return {key: np.array(list(map(format_value, values))) for key, values in columns.items()}
        if self.sorted_values[0] >= 0 and self.sorted_values[-1] > 0:
            columns[TOTAL_FRACTION_KEY] = self.sums / self.sums.sum()
        return columns


class LongitudeStatistics(NumericStatistics):
    """A longitude column. It is circular, so a cluster may straddle the antimeridian."""

    def __init__(self, name: str, column: pl.Series, labels: IntArray, n_clusters: int) -> None:
        super().__init__(name, column, labels, n_clusters)
        is_finite = np.isfinite(self.values)
        angles = np.radians(self.values[is_finite])
        cluster_indices = labels[is_finite] % (n_clusters + 1)
        sine_sums = np.bincount(cluster_indices, np.sin(angles), n_clusters + 1)
        cosine_sums = np.bincount(cluster_indices, np.cos(angles), n_clusters + 1)
        # Follow the column's convention: -180 to 180, or 0 to 360.
        start = -180 if self.sorted_values[0] < 0 else 0
        circular_means = (np.degrees(np.arctan2(sine_sums, cosine_sums)) - start) % 360 + start
        self.centers = np.where(np.isnan(self.means), np.nan, circular_means)
        self.center_statistic = "mean"

    def get_candidate_ranges(self, precision: FloatArray) -> tuple[IntArray, FloatArray]:
        # Rotate the most precise bin to the middle, so that a range around it can wrap.
        order = np.roll(np.arange(len(precision)), len(precision) // 2 - int(precision.argmax()))
        return order, np.zeros(1)

    def format_condition(self, bins: IntArray) -> str:
        if bins[0] <= bins[-1]:
            return super().format_condition(bins)
        return f"{self.name} is outside {self._format_edge(bins[-1])} to {self._format_edge(bins[0] - 1)}"

    def get_table_columns(self) -> dict[str, Array]:
        return {"mean": self.centers}


class CategoricalStatistics(ColumnStatistics):
    """A categorical column, with a bin for each of its most frequent levels and a last bin for the rest."""

    def __init__(
        self, name: str, column: pl.Series, labels: IntArray, n_clusters: int, min_level_rows: int = 1
    ) -> None:
        levels = _find_frequent_levels(column, min_level_rows)
        if column.dtype != pl.String:
            levels = levels.sort()
        self.levels = [
            format_number(level, _EXACT_DIGITS) if column.dtype.is_float() else str(level) for level in levels
        ]
        n_levels = len(levels)
        codes = column.replace_strict(levels, range(n_levels), default=n_levels, return_dtype=pl.UInt8)
        bin_indices = np.where(column.is_null().to_numpy(), n_levels + 1, codes.to_numpy())
        super().__init__(name, bin_indices, n_levels + 1, labels, n_clusters)
        self.overall_fractions = _normalize_counts(self.counts.sum(axis=0))

    def _compute_strength(self) -> FloatArray:
        return self.excess_fractions[:, :-1].max(axis=1)

    def describe_cluster(self, cluster: int) -> DistinguishingFeature:
        level_index = int(self.excess_fractions[cluster, :-1].argmax())
        return DistinguishingFeature(
            column=self.name,
            kind="level",
            value=self.levels[level_index],
            cluster_statistic=format_percent(self.fractions[cluster, level_index]),
            overall_statistic=format_percent(self.overall_fractions[level_index]),
            strength=float(self.strength[cluster]),
        )

    def get_candidate_ranges(self, precision: FloatArray) -> tuple[IntArray, FloatArray]:
        order = np.argsort(-precision[:-1], kind="stable")[:_MAX_RULE_LEVELS]
        bounds = np.arange(len(order) + 1)
        # Only prefixes of the order are allowed.
        return order, np.where(bounds[:, None] == 0, _TERM_PENALTY * bounds, np.inf)

    def format_condition(self, bins: IntArray) -> str:
        levels = format_list([self.levels[index] for index in sorted(bins)], conjunction="or")
        return f"{self.name} is {levels}"

    def get_table_columns(self) -> dict[str, Array]:
        return {
            f"share that is {level}": self.fractions[:, index]
            for index, level in enumerate(self.levels[:_MAX_TABLE_LEVELS])
        }


def compute_column_statistics(
    frame: pl.DataFrame,
    preprocessor: TablePreprocessor,
    schema: TableSchema,
    labels: IntArray,
    n_clusters: int,
) -> list[ColumnStatistics]:
    """Return statistics for the used columns and then the descriptive columns, if they have any."""
    used_names = set(preprocessor.used_columns)
    longitude_name = preprocessor.coordinates[1] if preprocessor.coordinates else None

    def summarize_column(name: str) -> ColumnStatistics | None:
        column = preprocessor.mask_missing(frame.get_column(name)).alias("")
        if column.dtype == pl.Boolean or get_dtype_kind(column.dtype) == "category":
            column = column.cast(pl.String)
        elif not (column.dtype.is_integer() or column.dtype.is_temporal()):
            column = pl.Series(as_numbers(column), nan_to_null=True)
        if column.null_count() == len(column):
            return None
        max_levels = _MAX_USED_LEVELS if name in used_names else _MAX_DESCRIPTIVE_LEVELS
        if column.dtype == pl.String or (column.dtype.is_numeric() and _has_few_values(column, max_levels)):
            min_level_rows = (
                1 if name in used_names and len(column) <= _MAX_TINY_TABLE_ROWS else _MIN_LEVEL_ROWS
            )
            if _find_frequent_levels(column, min_level_rows).is_empty():
                return None
            column = schema.restore_labels(column.alias(name)).alias("")
            return CategoricalStatistics(name, column, labels, n_clusters, min_level_rows)
        if name == longitude_name:
            return LongitudeStatistics(name, column, labels, n_clusters)
        return NumericStatistics(name, column, labels, n_clusters, schema.get_level_labels(name))

    results = map_tasks(summarize_column, [*preprocessor.used_columns, *preprocessor.descriptive_columns])
    return [statistics for statistics in results if statistics is not None]


def select_numeric_columns(columns: Iterable[ColumnStatistics]) -> list[NumericStatistics]:
    return [column for column in columns if isinstance(column, NumericStatistics)]


def rank_columns(columns: Iterable[ColumnStatistics]) -> list[ColumnStatistics]:
    """Sort `columns` by decreasing mean strength over the clusters."""
    return sorted(columns, key=lambda column: -column.strength.mean())


def _find_frequent_levels(column: pl.Series, min_rows: int) -> pl.Series:
    level_counts = column.drop_nulls().alias("level").value_counts().filter(pl.col("count") >= min_rows)
    return level_counts.sort("count", "level", descending=[True, False])["level"].head(_MAX_BINS)


def _has_few_values(column: pl.Series, max_values: int) -> bool:
    # The first rows rule out most columns without a full scan.
    first_values = set(column.slice(0, 100).to_list()) - {None}
    return len(first_values) <= max_values and column.drop_nulls().n_unique() <= max_values


def _normalize_counts(counts: Array) -> FloatArray:
    return counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)


def _compute_quartiles(values: FloatArray, sizes: IntArray) -> FloatArray:
    """Return the three quartiles of each sorted segment of `values`; NaN where its entry in `sizes` is 0."""
    ranks = np.array([sizes // 4, (sizes - 1) // 2, sizes // 2, 3 * sizes // 4])
    offsets = np.cumsum(sizes) - sizes
    first, low_median, high_median, third = np.where(sizes, values.take(offsets + ranks, mode="clip"), np.nan)
    return np.column_stack([first, (low_median + high_median) / 2, third])


def _find_round_durations(low: FloatArray, high: FloatArray) -> FloatArray:
    """Return a duration in each interval (low, high], in days, that is short when written as h:mm:ss."""
    durations = high.copy()
    for step in DURATION_STEPS:
        rounded = np.floor(high * SECONDS_PER_DAY / step + 1e-9) * step / SECONDS_PER_DAY
        durations = np.where((low < rounded) & (rounded <= high), rounded, durations)
    return durations


def _find_round_numbers(low: FloatArray, high: FloatArray) -> FloatArray:
    """Return a number with few significant digits in each interval (low, high]."""
    numbers = high.copy()
    min_exponent = np.floor(np.log10(high - low))
    for exponent in (min_exponent, min_exponent + 1, min_exponent + 2):
        # Dividing by an integer power of ten gives the same float as parsing the decimal number.
        multiplier = 10.0 ** np.clip(exponent, 0, 300)
        divisor = 10.0 ** np.clip(-exponent, 0, 300)
        rounded = np.floor(high * divisor / multiplier + 1e-9) * multiplier / divisor
        numbers = np.where((low < rounded) & (rounded <= high), rounded, numbers)
    return numbers
