"""Groups and ranks the rows in a scatter plot of PCA scores or UMAP coordinates."""

from collections import Counter
from typing import Literal

import numpy as np
import polars as pl

from covey._results.components import ColorGroups, PlottedRows, ScoreSample
from covey._utils.arrays import FloatArray, IntArray

# The report plots each pair of this many components.
N_PLOTTED_COMPONENTS = 3
# More names than this rarely fit in the plot without overlap.
_MAX_ANNOTATED_ROWS = 24
# Lower bound on a component's variance, relative to the total. It prevents a division by zero.
_MIN_VARIANCE_RATIO = 1e-9
# A numeric or temporal column with more distinct values than the palette has colors is binned.
_MAX_UNBINNED_VALUES = 12
# One bin for each color of the report's sequential palette.
_N_BINS = 5
# Trades detail for the length of the legend.
_MAX_CATEGORIES = 40
# Zero-padding to the digits of the largest 64-bit integer makes integers sort numerically as text.
_INTEGER_SORT_WIDTH = 20


def build_plotted_rows(indices: IntArray, labels: pl.Series | None, colors: pl.Series | None) -> PlottedRows:
    """Return the record of the sampled rows, given their values in the `label` and `color` columns."""
    return PlottedRows(
        indices=indices,
        labels=[] if labels is None else labels.to_list(),
        color_groups=None if colors is None else _group_values(colors),
    )


def build_score_sample(rows: PlottedRows, scores: FloatArray) -> ScoreSample:
    """Add coordinates to `rows`, and select the labeled rows to annotate."""
    return ScoreSample(rows, scores, _find_extreme_rows(scores[:, :2]) if rows.labels else [])


def _find_extreme_rows(scores: FloatArray) -> list[int]:
    """Return the rows farthest from the mean, in standard deviations. Rows with NaN are omitted."""
    indices = np.flatnonzero(~np.isnan(scores[:, 0]))
    if not len(indices):
        return []
    sq_deviations = (scores[indices] - scores[indices].mean(axis=0)) ** 2
    variance = sq_deviations.mean(axis=0)
    sq_dist = (sq_deviations / np.maximum(variance, _MIN_VARIANCE_RATIO * variance.sum() or 1)).sum(axis=1)
    return indices[np.argsort(-sq_dist)[:_MAX_ANNOTATED_ROWS]].tolist()


def _group_values(column: pl.Series) -> ColorGroups:
    """Group an ordered column of many values by quantile, and any other column by category."""
    values = column.alias("value")  # Polars would interpret a name such as "*" as a selector.
    categories: list[str] = []
    bins: list[tuple[object, object]] = []
    is_ordered = values.dtype.is_numeric() or values.dtype.is_temporal()
    if is_ordered and values.drop_nulls().n_unique() > _MAX_UNBINNED_VALUES:
        codes, bins = _encode_quantile_bins(values)
    else:
        codes, categories = _encode_categories(values)

    remainder: Literal["missing", "other"] | None = None
    if n_ungrouped := np.count_nonzero(codes < 0):
        remainder = "other" if n_ungrouped > values.null_count() else "missing"
    return ColorGroups(column.name, codes, categories, bins, remainder)


def _encode_quantile_bins(values: pl.Series) -> tuple[IntArray, list[tuple[object, object]]]:
    """Return each value's bin, or -1 for null, and each bin's range. Bins with tied edges are merged."""
    sorted_values = values.drop_nulls().sort()
    edge_indices = np.arange(_N_BINS) * len(sorted_values) // _N_BINS
    lower_edges = sorted_values.gather(edge_indices).unique(maintain_order=True)
    codes = np.where(values.is_null(), -1, lower_edges.search_sorted(values, "right").cast(int) - 1)
    bins = (values.filter(codes == code) for code in range(len(lower_edges)))
    return codes, [(members.min(), members.max()) for members in bins]


def _encode_categories(values: pl.Series) -> tuple[IntArray, list[str]]:
    """Return each value's index among the most frequent categories, or -1, and those categories, sorted."""
    counts = Counter(map(str, values.drop_nulls()))
    categories = sorted(
        (category for category, _ in counts.most_common(_MAX_CATEGORIES)),
        key=lambda category: category.zfill(_INTEGER_SORT_WIDTH) if category.isdecimal() else category,
    )
    if isinstance(values.dtype, pl.Enum):
        categories.sort(key=values.dtype.categories.to_list().index)
    code_by_category = {category: code for code, category in enumerate(categories)}
    codes = np.array([-1 if value is None else code_by_category.get(str(value), -1) for value in values])
    return codes, categories
