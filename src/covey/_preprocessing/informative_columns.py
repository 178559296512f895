"""A second selection of columns for the cluster search, by their statistics rather than their types."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from covey._algorithms.model_selection.column_relevance import find_informative_columns
from covey._algorithms.sampling import sample_indices
from covey._preprocessing.column_selection import ColumnNames, list_usable_columns, select_feature_columns
from covey._preprocessing.fit import Scale, fit_encoder, fit_selection, profile_frame, resolve_log_columns
from covey._preprocessing.preprocessor import TablePreprocessor

_MAX_TESTED_COLUMNS = 200  # The test compares all pairs.
_MAX_TESTED_ROWS = 3000  # More rows would only reveal dependence too weak to form clusters.

# Discrete columns join the measurements only if there are several, and they outnumber them. A few that depend
# on the measurements, such as a species or a region, are more useful for describing the clusters.
_MIN_ADDED_COLUMNS = 3
# A subset gets a search of its own only if it is much smaller, and if the columns are too many to plot.
_MAX_SUBSET_FRACTION = 0.7
_MIN_REDUCIBLE_COLUMNS = 4


def fit_cluster_preprocessors(
    frame: pl.DataFrame,
    columns: ColumnNames = None,
    ignore: ColumnNames = None,
    scale: Scale = "auto",
    log: ColumnNames = None,
    missing: Sequence[str] | None = None,
    describe: ColumnNames = None,
) -> list[TablePreprocessor]:
    """Return the result of `fit_preprocessor`, and one for the informative columns if they differ enough."""
    profiles = profile_frame(frame, ignore, missing)

    def fit_columns(names: ColumnNames) -> TablePreprocessor:
        selection = select_feature_columns(profiles, names, describe, "cluster")
        return fit_selection(frame, profiles, selection, scale, log, "cluster", missing)

    default = fit_columns(columns)
    usable = list_usable_columns(profiles, default.used_columns, describe)
    is_chosen_by_user = columns is not None or bool(resolve_log_columns(log, profiles, frame.columns))
    is_fixed = is_chosen_by_user or default.is_embedding or "sphere" in default.representations
    if is_fixed or len(usable) > _MAX_TESTED_COLUMNS:
        return [default]
    encoders = [fit_encoder(profile, False, "none", "cluster") for profile in usable]
    names = _select_informative_columns(replace(default, columns=encoders), default.used_columns, frame)
    return [default, _explain_dropped_columns(fit_columns(names), default)] if names else [default]


def _select_informative_columns(
    usable: TablePreprocessor, default_names: Sequence[str], frame: pl.DataFrame
) -> list[str]:
    """Return an alternative to `default_names` among the columns of `usable`, or [] if none is promising."""
    values = usable.extract_values(frame[sample_indices(frame.height, _MAX_TESTED_ROWS)])
    is_category = np.array([column.kind == "category" for column in usable.columns])
    is_informative = find_informative_columns(values, is_category)
    informative = [name for name, keep in zip(usable.used_columns, is_informative, strict=True) if keep]
    kept = [name for name in informative if name in default_names]
    if len(informative) - len(kept) >= max(_MIN_ADDED_COLUMNS, len(kept) + 1):
        return informative
    n_default = len(default_names)
    return (
        kept if n_default >= _MIN_REDUCIBLE_COLUMNS and len(kept) <= _MAX_SUBSET_FRACTION * n_default else []
    )


def _explain_dropped_columns(alternative: TablePreprocessor, default: TablePreprocessor) -> TablePreprocessor:
    """Give each column that `alternative` skips its reason in `default`, or that it is uninformative."""
    reasons = {
        name: default.skipped_columns.get(name, "unrelated to the other columns; describes only")
        for name in alternative.skipped_columns
    }
    return replace(alternative, skipped_columns=reasons)
