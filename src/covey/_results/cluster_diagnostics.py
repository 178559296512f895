"""The records behind the HTML report of a clustering."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from covey._results.clusters import ClusteringSummary, DistinguishingFeature
from covey._results.column_scale import ColumnScale, ValueFormat
from covey._utils.arrays import FloatArray, IntArray


class ProjectionView(NamedTuple):
    """A 2-D projection of the rows, whose axes have no units."""

    coordinates: FloatArray  # Shape (n_points, 2), as in the other views.
    method: Literal["pca", "discriminant", "cluster_layout"]


class ColumnView(NamedTuple):
    """Two columns against each other, or one column against random jitter."""

    coordinates: FloatArray
    scales: Sequence[ColumnScale]
    has_jittered_ties: bool


class GeographicView(NamedTuple):
    """An equirectangular projection: x is longitude times `longitude_factor`, and y is latitude."""

    coordinates: FloatArray
    latitude_name: str
    longitude_name: str
    west_longitude: float  # Longitudes are wrapped to the 360 degrees that start here.
    standard_parallel: float
    longitude_factor: float
    span: float  # The larger extent of the data, in degrees of longitude.


MapView = ProjectionView | ColumnView | GeographicView


class ClusterMap(NamedTuple):
    """A sample of the rows, in random order, with alternative views of it."""

    views: Sequence[MapView]  # The default view is first.
    labels: IntArray
    row_names: Sequence[str]
    solution_labels: Sequence[IntArray]  # For each solution, its labels for the first points.


class FeatureInterval(NamedTuple):
    """A cluster's interquartile range or level frequency, as axis positions from 0 to 100."""

    feature: DistinguishingFeature
    start: float
    stop: float
    overall: float  # The position of the statistic over all rows.


class LevelFrequencies(NamedTuple):
    """The distribution of a categorical column in each cluster."""

    name: str
    is_binary: bool  # If so, `levels` holds only the positive level.
    levels: Sequence[str]
    has_more_levels: bool
    fractions: FloatArray  # Shape (n_labels, n_levels).
    overall_fractions: FloatArray


class Histograms(NamedTuple):
    """The distribution of a numeric column in each cluster."""

    scale: ColumnScale
    edges: FloatArray  # Axis positions.
    counts: IntArray  # Shape (n_labels, n_bins).
    center_statistic: str  # "mean" or "median".
    centers: FloatArray
    total_fractions: FloatArray | None  # Each cluster's fraction of the column's sum, if that is of interest.


class ColumnDistributions(NamedTuple):
    """The distributions of the most informative columns, with one row for each entry of `labels`."""

    labels: Sequence[int]
    used: Sequence[LevelFrequencies | Histograms]
    descriptive: Sequence[LevelFrequencies | Histograms]
    n_omitted: int


class Outlier(NamedTuple):
    """A value far outside the range of its column."""

    row_name: str
    column: str
    value: float
    percentiles: tuple[float, float]  # The column's 5th and 95th.
    value_format: ValueFormat


class CorrelatedColumns(NamedTuple):
    names: Sequence[str]
    correlation: float  # The mean absolute rank correlation over all pairs.


class DataQuality(NamedTuple):
    """The results of the data-quality checks. The sequences hold only the first examples."""

    n_outliers: int
    outliers: Sequence[Outlier]
    n_duplicates: int
    duplicates: Sequence[IntArray]  # Groups of input row indices.
    ignores_excluded_columns: bool  # Whether duplicates may differ in columns such as identifiers.
    correlated_columns: Sequence[CorrelatedColumns]


class ClusterDiagnostics(NamedTuple):
    """Everything that is computed for the report alone."""

    map: ClusterMap
    intervals: Sequence[Sequence[FeatureInterval]]  # For the largest clusters, in label order.
    distributions: ColumnDistributions
    data_quality: DataQuality
    has_row_names: bool


@dataclass(frozen=True, eq=False)
class ClusteringReport:
    """The contents of the report."""

    summary: ClusteringSummary
    diagnostics: ClusterDiagnostics
    column_transforms: Mapping[str, str]
    descriptive_columns: Sequence[str]
    label_column: str | None
    input_name: str | None  # The last component of the input path, or None for data in memory.
    options: Mapping[str, Any]  # The non-default keywords of `find_clusters`.
    custom_names: Mapping[int, str]
