"""Data-quality checks: outliers, duplicate rows and highly correlated columns."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from covey._inspection.cluster_profiles import ClusterProfiles
from covey._inspection.column_statistics import NumericStatistics, select_numeric_columns
from covey._results.cluster_diagnostics import CorrelatedColumns, DataQuality, Outlier

_MAX_EXAMPLES = 10
# An outlier lies beyond the 5th or 95th percentile by this multiple of that percentile's distance from
# the median.
_OUTLIER_THRESHOLD = 2.5
# With this many profiled and numeric columns, rows rarely agree by chance, so they count as duplicates even
# if an excluded column, such as an identifier, differs.
_MIN_COMPARED_COLUMNS = 8
_MIN_COMPARED_NUMERIC_COLUMNS = 4
_MIN_CORRELATION = 0.8
# These bound the cost of the correlation matrix.
_MAX_CORRELATION_COLUMNS = 1000
_MAX_CORRELATION_ROWS = 2000


def check_data_quality(profiles: ClusterProfiles) -> DataQuality:
    """Run every check on the profiled rows."""
    numeric_columns = select_numeric_columns(profiles.informative_columns + profiles.descriptive_columns)
    outliers = find_outliers(numeric_columns)
    ignores_excluded_columns = (
        _MIN_COMPARED_COLUMNS <= len(profiles.columns) < profiles.frame.width
        and len(numeric_columns) >= _MIN_COMPARED_NUMERIC_COLUMNS
    )
    profiled_names = [column.name for column in profiles.columns]
    duplicates = find_duplicate_rows(
        profiles.frame, profiled_names if ignores_excluded_columns else profiles.frame.columns
    )
    correlated_columns = find_correlated_columns(select_numeric_columns(profiles.informative_columns))
    return DataQuality(
        n_outliers=len(outliers),
        outliers=[_describe_outlier(profiles, row, column) for row, column in outliers[:_MAX_EXAMPLES]],
        n_duplicates=sum(len(rows) - 1 for rows in duplicates),
        duplicates=[profiles.input_rows[rows] for rows in duplicates[:_MAX_EXAMPLES]],
        ignores_excluded_columns=ignores_excluded_columns,
        correlated_columns=correlated_columns[:_MAX_EXAMPLES],
    )


def find_outliers(columns: Sequence[NumericStatistics]) -> list[tuple[int, NumericStatistics]]:
    """Return each row that has an outlier, with the column in which it is most extreme.

    The order is round-robin: the most extreme row of every column, then the second most extreme, and so on.
    """
    if not columns:
        return []
    scores = np.zeros(len(columns[0].values))
    column_indices = np.zeros(len(scores), int)
    for index, column in enumerate(columns):
        low, median, high = map(column.get_quantile, (0.05, 0.5, 0.95))
        for percentile in {low, high} - {median}:
            deviations = (column.values - percentile) / (percentile - median)
            rows = np.flatnonzero(deviations > np.maximum(scores, _OUTLIER_THRESHOLD))
            scores[rows] = deviations[rows]
            column_indices[rows] = index
    ranked_rows: list[tuple[int, int]] = []
    for index in np.unique(column_indices):
        rows = np.flatnonzero((column_indices == index) & (scores > 0))
        ranked_rows += enumerate(rows[np.argsort(-scores[rows], kind="stable")].tolist())
    ranked_rows.sort(key=lambda rank_and_row: (rank_and_row[0], -scores[rank_and_row[1]]))
    return [(row, columns[column_indices[row]]) for _, row in ranked_rows]


def find_duplicate_rows(frame: pl.DataFrame, names: Sequence[str]) -> list[list[int]]:
    """Return the groups of rows that are equal in the columns `names`, largest group first."""
    # Columns are renamed by position, since polars treats a name such as "^a.*$" as a pattern.
    selected = pl.DataFrame({str(index): frame.get_column(name) for index, name in enumerate(names)})
    hashes = pl.DataFrame({"hash": selected.hash_rows()}).with_row_index()
    duplicates = hashes.filter(pl.col("hash").is_duplicated())
    groups = duplicates.group_by("hash", maintain_order=True).agg("index")["index"].to_list()
    return sorted(groups, key=len, reverse=True)


def find_correlated_columns(columns: Sequence[NumericStatistics]) -> list[CorrelatedColumns]:
    """Return disjoint groups of columns, each highly rank-correlated with one member of its group."""
    if len(columns) < 2:
        return []
    columns = columns[:_MAX_CORRELATION_COLUMNS]
    stride = len(columns[0].values) // _MAX_CORRELATION_ROWS + 1
    ranks = np.array(
        [column.compute_midranks()[column.bin_indices[::stride]] for column in columns], np.float32
    )
    ranks -= ranks.mean(axis=1, keepdims=True)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1e-9)
    correlations = abs(ranks @ ranks.T)
    is_correlated = correlations >= _MIN_CORRELATION
    groups = []
    while (degrees := is_correlated.sum(axis=1)).max() > 1:
        members = np.flatnonzero(is_correlated[degrees.argmax()])
        pair_correlations = correlations[np.ix_(members, members)][np.triu_indices(len(members), 1)]
        names = [columns[index].name for index in members.tolist()]
        groups.append(CorrelatedColumns(names, float(pair_correlations.mean())))
        is_correlated[members] = False
        is_correlated[:, members] = False
    return groups


def _describe_outlier(profiles: ClusterProfiles, row: int, column: NumericStatistics) -> Outlier:
    return Outlier(
        row_name=profiles.get_row_names(np.array([row]))[0],
        column=column.name,
        value=column.values[row],
        percentiles=(column.get_quantile(0.05), column.get_quantile(0.95)),
        value_format=column.value_format,
    )
