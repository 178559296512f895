"""Each column's distribution by cluster, as histograms or level frequencies."""

import numpy as np

from covey._inspection.cluster_profiles import ClusterProfiles
from covey._inspection.column_statistics import (
    TOTAL_FRACTION_KEY,
    CategoricalStatistics,
    ColumnStatistics,
    NumericStatistics,
    rank_columns,
)
from covey._results.cluster_diagnostics import ColumnDistributions, Histograms, LevelFrequencies

# These bound the size of the report. clusters.csv has every column.
_MAX_COLUMNS = 48
_MAX_DISTRIBUTIONS = 1000
_MAX_LEVELS = 5
# Noise gets a distribution of its own from this many rows on.
_MIN_NOISE_ROWS = 10
# The bin count is this multiple of the square root of the mean cluster size, within the bounds.
_BIN_COUNT_FACTOR = 1.6
_MIN_BINS = 12
_MAX_BINS = 40
# A column whose distinct values are closer than this on the axis is binned as continuous.
_MIN_DISCRETE_RESOLUTION = 0.1
# A cluster's fraction of a column's sum is of interest only if few rows hold much of that sum, as with
# spending and unlike age. This is the coefficient of variation from which it is reported.
_MIN_TOTAL_VARIATION = 0.6


def compute_distributions(profiles: ClusterProfiles, n_clusters: int) -> ColumnDistributions:
    """Return the distributions of the most informative columns in the first `n_clusters` clusters."""
    labels = list(range(n_clusters))
    if np.count_nonzero(profiles.labels < 0) >= _MIN_NOISE_ROWS:
        labels.append(-1)
    max_columns = min(_MAX_COLUMNS, _MAX_DISTRIBUTIONS // len(labels))
    # Descriptive columns get half of the limit, or more if the used columns leave it free.
    max_descriptive = max(max_columns // 2, max_columns - len(profiles.informative_columns))
    descriptive = rank_columns(profiles.descriptive_columns)[:max_descriptive]
    used = rank_columns(profiles.informative_columns)[: max_columns - len(descriptive)]
    n_columns = len(profiles.informative_columns) + len(profiles.descriptive_columns)

    def compute_distribution(column: ColumnStatistics) -> LevelFrequencies | Histograms:
        if isinstance(column, CategoricalStatistics):
            return _compute_level_frequencies(column, labels)
        assert isinstance(column, NumericStatistics)
        return _compute_histograms(column, profiles, labels)

    return ColumnDistributions(
        labels=labels,
        used=list(map(compute_distribution, used)),
        descriptive=list(map(compute_distribution, descriptive)),
        n_omitted=n_columns - len(used) - len(descriptive),
    )


def _compute_level_frequencies(column: CategoricalStatistics, labels: list[int]) -> LevelFrequencies:
    is_binary = sorted(column.levels) in (["0", "1"], ["false", "true"])
    if is_binary:
        indices = [column.levels.index(max(column.levels))]
    else:
        indices = sorted(np.argsort(-column.overall_fractions[:-1], kind="stable")[:_MAX_LEVELS].tolist())
    return LevelFrequencies(
        name=column.name,
        is_binary=is_binary,
        levels=[column.levels[index] for index in indices],
        has_more_levels=len(column.levels) > _MAX_LEVELS or bool(column.overall_fractions[-1]),
        fractions=column.fractions[np.ix_(labels, indices)],
        overall_fractions=column.overall_fractions[indices],
    )


def _compute_histograms(
    column: NumericStatistics, profiles: ClusterProfiles, labels: list[int]
) -> Histograms:
    scale = column.scale
    mean_size = len(profiles.labels) / profiles.n_clusters
    bin_width = 100 / int(np.clip(_BIN_COUNT_FACTOR * mean_size**0.5, _MIN_BINS, _MAX_BINS))
    if scale.resolution > _MIN_DISCRETE_RESOLUTION:
        # Every bin then covers the same number of distinct values.
        bin_width = scale.resolution * max(round(bin_width / scale.resolution), 1)
    # The edges fall midway between distinct values.
    median_position = scale.to_positions(column.get_quantile(0.5))
    first_edge = float(median_position - scale.resolution / 2) % bin_width - bin_width

    positions = scale.to_positions(column.values)
    is_finite = np.isfinite(positions)
    bin_indices = ((positions[is_finite] - first_edge) / bin_width).astype(int)
    n_bins = bin_indices.max() + 1
    n_labels = profiles.n_clusters + 1  # Noise is last.
    cell_indices = profiles.labels[is_finite] % n_labels * n_bins + bin_indices
    counts = np.bincount(cell_indices, minlength=n_labels * n_bins).reshape(n_labels, n_bins)

    is_concentrated = column.sorted_values.std() > _MIN_TOTAL_VARIATION * column.sorted_values.mean()
    total_fractions = column.get_table_columns().get(TOTAL_FRACTION_KEY) if is_concentrated else None
    return Histograms(
        scale=scale,
        edges=np.clip(first_edge + bin_width * np.arange(n_bins + 1), 0, 100),
        counts=counts[labels],
        center_statistic=column.center_statistic,
        centers=column.centers[labels],
        total_fractions=None if total_fractions is None else total_fractions[labels],
    )
