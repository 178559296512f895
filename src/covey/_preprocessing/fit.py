"""Fitting of a `TablePreprocessor`: column encoders, candidate representations and the imputer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
import polars as pl

from covey._algorithms.microaggregation import MIN_GROUP_SIZE, average_order_statistics
from covey._algorithms.sampling import get_sorted_quantile, sample_indices
from covey._io.tables.values.numbers import parse_sentinels
from covey._preprocessing.column_selection import (
    MAX_CATEGORY_LEVELS,
    MIN_WIDE_COLUMNS,
    ColumnNames,
    ColumnSelection,
    Purpose,
    resolve_columns,
    select_feature_columns,
)
from covey._preprocessing.column_types import ColumnProfile, SemanticType, profile_columns
from covey._preprocessing.encoding import (
    ColumnEncoder,
    get_dtype_kind,
    normalize_levels,
)
from covey._preprocessing.imputation import MixtureImputer, fit_imputer
from covey._preprocessing.preprocessor import TablePreprocessor
from covey._utils.arrays import FloatArray
from covey._utils.exceptions import InputError
from covey._utils.formatting import format_list, pluralize, quote_text
from covey._utils.parameters import check_choice, format_option

Scale = Literal["auto", "standard", "none"]

# Ratios of the largest to the smallest standard deviation. Below the first, scaling has little effect.
# Above the second, the columns are unlikely to share a unit.
_MAX_EQUAL_STD_RATIO = 1.3
_MAX_SAME_UNIT_STD_RATIO = 30
# A skewed column exceeds both, so that neither a few outliers nor a mild asymmetry triggers asinh.
_MIN_TAIL_TO_MEDIAN_RATIO = 3.5
_MIN_SKEWNESS = 1

# Sample sizes, which trade the precision of the estimates against time and memory.
_MAX_SAMPLE_ROWS = 200_000
_MIN_SAMPLE_ROWS = 20_000
_MAX_SAMPLE_CELLS = 6_000_000
_MAX_IMPUTER_ROWS = 10_000
_MIN_IMPUTER_ROWS = 500
_MAX_IMPUTER_CELLS = 400_000
_MAX_QUANTILES = 4096

# A level needs MIN_GROUP_SIZE rows. In a tiny table, this fraction of the rows is enough, from two rows up.
_TINY_TABLE_LEVEL_FRACTION = 1 / 6
# Rows that match no level form a group of their own from this fraction up. Fewer count as unseen.
_MIN_OTHER_LEVELS_FRACTION = 0.05

_MAX_LISTED_COLUMNS = 4


def get_sample_size(n_columns: int) -> int:
    """Return the number of rows to sample for fitting and profiling a table."""
    return min(max(_MAX_SAMPLE_CELLS // n_columns, _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS)


def fit_preprocessor(
    frame: pl.DataFrame,
    columns: ColumnNames = None,
    ignore: ColumnNames = None,
    scale: Scale = "auto",
    log: ColumnNames = "auto",
    purpose: Purpose = "cluster",
    missing: Sequence[str] | None = None,
    describe: ColumnNames = None,
) -> TablePreprocessor:
    """Select columns, and fit their scaling and imputation, on a whole table or a uniform sample of it.

    `log` is "auto", "none" or the columns to transform with asinh. `missing` is `Table.missing_tokens`. Only
    purpose="cluster" applies asinh automatically, winsorizes, and can give several representations.
    The columns in `describe` are profiled but not used, and those in `ignore` are not read at all.
    """
    profiles = profile_frame(frame, ignore, missing)
    selection = select_feature_columns(profiles, columns, describe, purpose)
    return fit_selection(frame, profiles, selection, scale, log, purpose, missing)


def profile_frame(
    frame: pl.DataFrame, ignore: ColumnNames, missing: Sequence[str] | None
) -> list[ColumnProfile]:
    """Profile the columns. The parameters are those of `fit_preprocessor`."""
    ignored_names = resolve_columns(ignore, frame.columns)
    return profile_columns(frame, None if missing is None else parse_sentinels(missing), ignored_names)


def fit_selection(
    frame: pl.DataFrame,
    profiles: Sequence[ColumnProfile],
    selection: ColumnSelection,
    scale: Scale,
    log: ColumnNames,
    purpose: Purpose,
    missing: Sequence[str] | None,
) -> TablePreprocessor:
    """Fit the encoders and the imputer of the selected columns."""
    check_choice("scale", scale, get_args(Scale))
    used = selection.used
    is_automatic = purpose == "cluster" and scale == "auto"
    is_spherical = is_automatic and selection.coordinates == tuple(profile.name for profile in used)

    requested_log_names = resolve_log_columns(log, used, frame.columns)
    if requested_log_names is None and purpose == "cluster" and scale != "none" and not is_spherical:
        log_names = {profile.name for profile in used if _is_skewed(profile)}
    else:
        log_names = requested_log_names or set()
    encoders = [fit_encoder(profile, profile.name in log_names, scale, purpose) for profile in used]

    if is_spherical:
        representations: tuple[str, ...] = ("sphere",)
    elif requested_log_names:
        representations = ("scaled",)
    elif is_automatic:
        representations = _choose_representations(used, encoders)
    else:
        representations = ("raw",) if scale == "none" else ("scaled",)

    sentinels = {profile.name: profile.sentinels for profile in profiles if profile.sentinels}
    # It extracts the values to which its imputer is then fitted.
    preprocessor = TablePreprocessor(
        columns=encoders,
        representations=representations,
        sentinels=sentinels,
        skipped_columns=selection.skipped_columns,
        descriptive_columns=selection.descriptive_columns,
        name_column=selection.name_column,
        coordinates=selection.coordinates,
    )
    imputer = _fit_imputer(preprocessor, frame)
    if any(profile.n_observed < frame.height for profile in used):
        counts = _count_imputed(preprocessor, frame)
        encoders = [
            replace(encoder, n_imputed=count) for encoder, count in zip(encoders, counts, strict=True)
        ]

    notes = _describe_sentinels(sentinels) if missing is None else []
    notes += _describe_imputation(encoders, frame.height)
    notes += _describe_dropped_levels(used, encoders)
    return replace(preprocessor, columns=encoders, imputer=imputer, notes=notes)


def _fit_imputer(preprocessor: TablePreprocessor, frame: pl.DataFrame) -> MixtureImputer:
    n_rows = min(max(_MAX_IMPUTER_CELLS // preprocessor.width, _MIN_IMPUTER_ROWS), _MAX_IMPUTER_ROWS)
    sample = frame[sample_indices(frame.height, n_rows)]
    return fit_imputer(preprocessor.columns, preprocessor.extract_values(sample))


def _count_imputed(preprocessor: TablePreprocessor, frame: pl.DataFrame) -> list[int]:
    """Count the missing values of each used column, in the rows that have enough values to be used."""
    values = preprocessor.extract_values(frame)
    counts = np.count_nonzero(np.isnan(values)[preprocessor.has_enough_values(values)], axis=0)
    return [int(count) for count in counts]


def resolve_log_columns(
    log: ColumnNames, used: Sequence[ColumnProfile], all_names: Sequence[str]
) -> set[str] | None:
    """Return the columns that `log` selects, or None for "auto"."""
    if log is None:
        return None
    selectors = [log] if isinstance(log, str | int) else list(log)
    if selectors == ["auto"]:
        return None
    names = set() if selectors == ["none"] else set(resolve_columns(selectors, all_names))
    numeric_names = {profile.name for profile in used if get_dtype_kind(profile.series.dtype) == "number"}
    if invalid_names := sorted(names - numeric_names):
        name = quote_text(invalid_names[0])
        raise InputError(f"{format_option('log')} names {name}, which is not a numeric column in use.")
    return names


def _take_quantiles(sorted_values: FloatArray) -> FloatArray:
    """Return at most _MAX_QUANTILES evenly spaced order statistics."""
    return sorted_values[:: len(sorted_values) // _MAX_QUANTILES + 1]


def _clip_tails(sorted_values: FloatArray) -> FloatArray:
    """Winsorize at the 1st and 99th percentiles, so that a few outliers cannot determine a scale."""
    low = get_sorted_quantile(sorted_values, 0.01)
    high = get_sorted_quantile(sorted_values, 0.99)
    return np.clip(sorted_values, low, high)


def _is_skewed(profile: ColumnProfile) -> bool:
    """Return whether a measurement is essentially nonnegative with a long right tail, like spending."""
    if profile.semantic_type != SemanticType.MEASUREMENT:
        return False
    if get_sorted_quantile(profile.sorted_values, 0.02) < 0:
        return False
    values = _take_quantiles(profile.sorted_values)
    positive_values = values[values > 0]
    if not len(positive_values):
        return False
    tail = get_sorted_quantile(positive_values, 0.99)
    if tail < _MIN_TAIL_TO_MEDIAN_RATIO * get_sorted_quantile(positive_values, 0.5):
        return False
    values = np.clip(values, 0, tail)
    z_scores = (values - values.mean()) / values.std()
    return bool((z_scores**2 * z_scores).mean() > _MIN_SKEWNESS)


def _choose_asinh_scale(sorted_values: FloatArray) -> float:
    """Return the magnitude below which asinh(x / scale) is approximately linear.

    A logarithm would stretch the smallest values into a tail, and separate a point mass at zero from the
    rest. The scale is the lower quartile of the nonzero magnitudes, rising to their median at 10% zeros.
    """
    magnitudes = np.sort(np.abs(sorted_values[sorted_values != 0]))
    zero_fraction = 1 - len(magnitudes) / len(sorted_values)
    probability = np.array([min(0.25 + 2.5 * zero_fraction, 0.5)])
    return float(average_order_statistics(magnitudes, probability)[0]) if len(magnitudes) else 1.0


def fit_encoder(profile: ColumnProfile, use_asinh: bool, scale: Scale, purpose: Purpose) -> ColumnEncoder:
    kind = get_dtype_kind(profile.series.dtype) or "category"
    if kind == "category":
        return _fit_category_encoder(profile, purpose)
    asinh_scale = _choose_asinh_scale(_take_quantiles(profile.sorted_values)) if use_asinh else None
    values = np.arcsinh(profile.sorted_values / asinh_scale) if asinh_scale else profile.sorted_values
    if scale == "none" or profile.n_distinct == 1:
        divisor = 1.0
    elif purpose == "cluster" and profile.n_distinct == 2:
        # Put the two values sqrt(2) apart, like two one-hot levels, however rare one of them is.
        divisor = float(values[-1] - values[0]) / 2**0.5
    else:
        # If 90% of the values are equal, the tails contain all the variance and must not be clipped.
        if purpose == "cluster" and get_sorted_quantile(values, 0.05) < get_sorted_quantile(values, 0.95):
            values = _clip_tails(values)
        divisor = float(values.std()) or 1.0
    return ColumnEncoder(profile.name, kind, asinh_scale, center=float(values.mean()), scale=divisor)


def _count_levels(series: pl.Series) -> pl.DataFrame:
    """Return each normalized `level` and its `count`, by descending count and then by name."""
    counts = series.alias("level").drop_nulls().value_counts()
    counts = counts.group_by(level=normalize_levels(counts["level"])).agg(pl.sum("count"))
    return counts.sort("count", "level", descending=[True, False])


def _get_min_level_count(n_rows: int) -> int:
    return min(max(int(_TINY_TABLE_LEVEL_FRACTION * n_rows), 2), MIN_GROUP_SIZE)


def _fit_category_encoder(profile: ColumnProfile, purpose: Purpose) -> ColumnEncoder:
    """Keep the most frequent levels. A cluster model is saved, so it omits those that identify a few rows."""
    min_count = _get_min_level_count(len(profile.series)) if purpose == "cluster" else 1
    kept = _count_levels(profile.series).filter(pl.col("count") >= min_count).head(MAX_CATEGORY_LEVELS)
    n_other_rows = profile.n_observed - int(kept["count"].sum())
    return ColumnEncoder(
        profile.name,
        "category",
        levels=tuple(kept["level"]),
        has_other_levels=n_other_rows >= _MIN_OTHER_LEVELS_FRACTION * profile.n_observed,
    )


def _choose_representations(
    profiles: Sequence[ColumnProfile], encoders: Sequence[ColumnEncoder]
) -> tuple[str, ...]:
    """Return the representations to search. "raw" is included if the columns could share a unit."""
    if any(encoder.kind != "number" for encoder in encoders):
        return ("scaled",)
    stds = np.sort([_clip_tails(_take_quantiles(profile.sorted_values)).std() for profile in profiles])
    # Many columns of similar variance are pixels or an embedding, where scaling would amplify noise.
    if len(stds) >= MIN_WIDE_COLUMNS and stds[-1] <= 2 * get_sorted_quantile(stds, 0.5):
        return ("raw",)
    if stds[-1] > _MAX_SAME_UNIT_STD_RATIO * stds[0]:
        return ("scaled",)
    if stds[-1] <= _MAX_EQUAL_STD_RATIO * stds[0] and not any(encoder.asinh_scale for encoder in encoders):
        return ("raw",)
    return ("scaled", "raw")


def _describe_sentinels(sentinels: Mapping[str, Sequence[float]]) -> list[str]:
    notes = []
    for sentinel in sorted({value for values in sentinels.values() for value in values}):
        names = [quote_text(name) for name, values in sentinels.items() if sentinel in values]
        notes.append(
            f"{sentinel:.15g} is far from every other value in {format_list(names, _MAX_LISTED_COLUMNS)}, "
            f"so it counts as missing; {format_option('missing', 'none')} keeps it."
        )
    return notes


def _describe_dropped_levels(
    profiles: Sequence[ColumnProfile], encoders: Sequence[ColumnEncoder]
) -> list[str]:
    notes = []
    names_with_rare_levels = []
    for profile, encoder in zip(profiles, encoders, strict=True):
        if encoder.kind != "category" or len(_count_levels(profile.series)) == len(encoder.levels):
            continue
        name = quote_text(profile.name)
        if len(encoder.levels) == MAX_CATEGORY_LEVELS:
            notes.append(
                f"{name} keeps its {MAX_CATEGORY_LEVELS} most frequent levels; the others match none."
            )
        else:
            names_with_rare_levels.append(name)
    if names_with_rare_levels:
        min_count = _get_min_level_count(len(profiles[0].series))
        names = format_list(names_with_rare_levels, _MAX_LISTED_COLUMNS)
        notes.append(f"Levels with fewer than {min_count} rows are left out of the model, in {names}.")
    return notes


def _describe_imputation(encoders: Sequence[ColumnEncoder], n_rows: int) -> list[str]:
    imputed = [encoder for encoder in encoders if encoder.n_imputed]
    if not imputed:
        return []
    imputed.sort(key=lambda encoder: -encoder.n_imputed)
    counts = [f"{encoder.n_imputed:,} in {quote_text(encoder.name)}" for encoder in imputed]
    details = format_list(counts, _MAX_LISTED_COLUMNS)
    if len(imputed) > _MAX_LISTED_COLUMNS:
        details += " columns"  # Completes "and 3 more".
    total = pluralize(sum(encoder.n_imputed for encoder in imputed), "missing value")
    return [f"Filled {total} among {pluralize(n_rows, 'row')} from similar rows: {details}."]
