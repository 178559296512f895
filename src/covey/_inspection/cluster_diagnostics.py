"""Everything that the clustering report shows beyond the summary."""

from collections.abc import Mapping, Sequence

from covey._algorithms.model_selection.solutions import Verdict
from covey._inspection.cluster_distributions import compute_distributions
from covey._inspection.cluster_map import build_cluster_map
from covey._inspection.cluster_profiles import ClusterProfiles
from covey._inspection.column_statistics import CategoricalStatistics, ColumnStatistics, NumericStatistics
from covey._inspection.data_quality import check_data_quality
from covey._results.cluster_diagnostics import ClusterDiagnostics, FeatureInterval
from covey._results.cluster_pipeline import ClusterPipeline
from covey._results.clusters import DistinguishingFeature

# This keeps the report under 3 MB. clusters.csv has every cluster.
_MAX_CLUSTERS = 200
_MAX_FEATURES = 3


def compute_diagnostics(
    profiles: ClusterProfiles, verdict: Verdict, pipelines: Sequence[ClusterPipeline], max_points: int
) -> ClusterDiagnostics:
    """Compute the map, the distributions and the data-quality checks. See `build_cluster_map`."""
    n_clusters = min(profiles.n_clusters, _MAX_CLUSTERS)
    columns = {column.name: column for column in profiles.columns}
    return ClusterDiagnostics(
        map=build_cluster_map(profiles, verdict, pipelines, max_points),
        intervals=[_compute_intervals(profiles, columns, cluster) for cluster in range(n_clusters)],
        distributions=compute_distributions(profiles, n_clusters),
        data_quality=check_data_quality(profiles),
        has_row_names=profiles.has_row_names,
    )


def _compute_intervals(
    profiles: ClusterProfiles, columns: Mapping[str, ColumnStatistics], cluster: int
) -> list[FeatureInterval]:
    description = profiles.descriptions[cluster]
    features = [*description.features[:_MAX_FEATURES], *description.descriptive_features]
    return [_compute_interval(feature, columns[feature.column], cluster) for feature in features]


def _compute_interval(
    feature: DistinguishingFeature, column: ColumnStatistics, cluster: int
) -> FeatureInterval:
    if isinstance(column, CategoricalStatistics):
        index = column.levels.index(feature.value)
        fraction = column.fractions[cluster, index]
        return FeatureInterval(feature, 0, 100 * fraction, 100 * column.overall_fractions[index])
    assert isinstance(column, NumericStatistics)
    first_quartile, _, third_quartile = column.quartiles[cluster]
    positions = column.scale.to_positions([first_quartile, third_quartile, column.overall_center])
    return FeatureInterval(feature, *positions)
