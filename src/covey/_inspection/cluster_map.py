"""The sample of rows on the cluster map, and the 2-D views that separate its clusters best."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from covey._algorithms.model_selection.solutions import Verdict
from covey._inspection import projections
from covey._inspection.cluster_profiles import ClusterProfiles
from covey._inspection.column_statistics import NumericStatistics, rank_columns, select_numeric_columns
from covey._results.cluster_diagnostics import ClusterMap, ColumnView, GeographicView, MapView, ProjectionView
from covey._results.cluster_pipeline import ClusterPipeline
from covey._utils.arrays import FloatArray, IntArray

# Wide data is sampled more sparsely, to bound the cost of the projections.
_MAX_SAMPLE_CELLS = 1_500_000
_MIN_SAMPLE_SIZE = 1500
# Small clusters are oversampled to about this many points, so that they stay visible.
_MIN_POINTS_PER_CLUSTER = 40
_N_THUMBNAIL_POINTS = 700
# Every pair of this many columns is tried as a view.
_MAX_PAIRED_COLUMNS = 6

# Views are compared by their nearest-neighbor accuracy. The discriminant projection exaggerates any
# partition, so it must beat PCA by a margin. A pair of columns is easier to read, so it may trail by one.
_DISCRIMINANT_MARGIN = 0.04
_COLUMN_PAIR_MARGIN = 0.02
# The nonlinear layout is offered below the first accuracy, and can be the default view up to the second.
_MAX_ACCURACY_FOR_LAYOUT = 0.85
_MAX_ACCURACY_FOR_DEFAULT_LAYOUT = 0.75
_MIN_LAYOUT_CLUSTERS = 4

# Ties are jittered, by a fraction of the step, if distinct values are farther apart than this on the axis.
_MIN_JITTER_RESOLUTION = 4
_JITTER_FRACTION = 0.3
# The lower bound on the cosine of the standard parallel, which tends to 0 at the poles.
_MIN_LONGITUDE_FACTOR = 0.2


def build_cluster_map(
    profiles: ClusterProfiles, verdict: Verdict, pipelines: Sequence[ClusterPipeline], max_points: int
) -> ClusterMap:
    """Sample at most `max_points` rows and project them. `pipelines` has one entry per solution."""
    rows = _sample_rows(profiles, max_points)
    numeric_columns = select_numeric_columns(rank_columns(profiles.informative_columns))
    views: list[MapView] = []
    if not profiles.is_geographic:
        views += _select_views(profiles, rows, numeric_columns[:_MAX_PAIRED_COLUMNS], verdict)
    if profiles.coordinate_columns:
        views.append(_build_geographic_view(rows, *profiles.coordinate_columns))
    thumbnail_rows = rows[:_N_THUMBNAIL_POINTS]
    return ClusterMap(
        views=views,
        labels=profiles.labels[rows],
        row_names=profiles.get_row_names(rows),
        solution_labels=[pipeline.predict(profiles.frame[thumbnail_rows]).labels for pipeline in pipelines],
    )


def _sample_rows(profiles: ClusterProfiles, max_points: int) -> IntArray:
    """Return a shuffled Poisson sample. A quarter of `max_points` is reserved for small clusters."""
    n_rows = len(profiles.labels)
    cluster_sizes = np.bincount(profiles.labels + 1)[profiles.labels + 1]
    affordable_size = max(_MAX_SAMPLE_CELLS // profiles.pipeline.predictor.n_columns, _MIN_SAMPLE_SIZE)
    sample_size = min(3 * max_points // 4, affordable_size)
    probabilities = np.maximum(sample_size / n_rows, _MIN_POINTS_PER_CLUSTER / cluster_sizes)
    rng = np.random.default_rng(0)
    return rng.permutation(np.flatnonzero(rng.random(n_rows) < probabilities))[:max_points]


def _select_views(
    profiles: ClusterProfiles, rows: IntArray, candidates: Sequence[NumericStatistics], verdict: Verdict
) -> list[MapView]:
    """Return a projection, the best pair of the `candidates` and, if needed, a layout; the default first."""
    columns = [column for column in select_numeric_columns(profiles.used_columns) if column in candidates]
    if len(columns) == len(profiles.used_columns) <= 2:
        return [_build_column_view(columns, rows)]
    labels = profiles.labels[rows]
    n_clusters = len(np.unique(labels[labels >= 0]))

    def score_view(view: MapView) -> float:
        return projections.compute_neighbor_accuracy(view.coordinates, labels)

    X = projections.project_principal_components(profiles.transform_rows(rows))
    views: list[MapView] = [ProjectionView(_clip_outliers(X[:, :2]), "pca")]
    # Supervised views are never used for segments, which they would show as separated.
    if n_clusters > 1 and verdict != "none":
        discriminant = ProjectionView(
            _clip_outliers(projections.project_discriminant(X, labels)), "discriminant"
        )
        if score_view(discriminant) > score_view(views[0]) + _DISCRIMINANT_MARGIN:
            views = [discriminant]
    if len(columns) > 1:
        best_pair = max((_build_column_view(pair, rows) for pair in combinations(columns, 2)), key=score_view)
        is_default = score_view(best_pair) >= score_view(views[0]) - _COLUMN_PAIR_MARGIN
        views.insert(0 if is_default else 1, best_pair)
    if n_clusters >= _MIN_LAYOUT_CLUSTERS and verdict != "none":
        accuracy = score_view(views[0])
        if accuracy < _MAX_ACCURACY_FOR_LAYOUT:
            layout = ProjectionView(projections.compute_cluster_layout(X, labels), "cluster_layout")
            # The layout separates clusters by construction, so it is the default only for distinct ones.
            is_default = verdict == "distinct" and accuracy <= _MAX_ACCURACY_FOR_DEFAULT_LAYOUT
            views.insert(0 if is_default else 1, layout)
    return views


def _clip_outliers(coordinates: FloatArray) -> FloatArray:
    """Move outliers to the edge of the view, so that they do not compress the other points."""
    low, high = np.quantile(coordinates, [0.02, 0.98], axis=0)
    margin = np.where(high > low, 0.5 * (high - low), np.inf)
    return np.clip(coordinates, low - margin, high + margin)


def _build_column_view(columns: Sequence[NumericStatistics], rows: IntArray) -> ColumnView:
    jitter = np.random.default_rng(0).uniform(-_JITTER_FRACTION, _JITTER_FRACTION, (2, len(rows)))
    coordinates = jitter.T.copy()  # A single column keeps the jitter as its second coordinate.
    has_jittered_ties = False
    for axis, column in enumerate(columns):
        coordinates[:, axis] = column.scale.to_positions(column.values[rows])
        if column.scale.resolution > _MIN_JITTER_RESOLUTION:
            coordinates[:, axis] += column.scale.resolution * jitter[axis]
            has_jittered_ties = True
    return ColumnView(coordinates, [column.scale for column in columns], has_jittered_ties)


def _build_geographic_view(
    rows: IntArray, latitude: NumericStatistics, longitude: NumericStatistics
) -> GeographicView:
    # Cut the globe in the widest gap between longitudes, so that a region on the antimeridian stays whole.
    stride = len(longitude.sorted_values) // 100 + 1
    percentiles = np.sort(longitude.sorted_values % 360)[::stride]
    gaps = np.diff(percentiles, append=percentiles[0] + 360)
    west_longitude = percentiles[gaps.argmax()] + gaps.max() / 2 - 360
    longitudes = (longitude.values[rows] % 360 - west_longitude) % 360 + west_longitude

    min_latitude = latitude.get_quantile(0)
    max_latitude = latitude.get_quantile(1)
    standard_parallel = (min_latitude + max_latitude) / 2
    longitude_factor = max(np.cos(np.radians(standard_parallel)), _MIN_LONGITUDE_FACTOR)
    longitude_span = np.ptp((longitude.sorted_values - west_longitude) % 360)
    return GeographicView(
        coordinates=np.column_stack([longitudes * longitude_factor, latitude.values[rows]]),
        latitude_name=latitude.name,
        longitude_name=longitude.name,
        west_longitude=west_longitude,
        standard_parallel=standard_parallel,
        longitude_factor=longitude_factor,
        span=float(max(longitude_span, (max_latitude - min_latitude) / longitude_factor, 1e-4)),
    )
