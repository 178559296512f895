"""The profile of each cluster: its distinguishing features, a rule, typical rows and a name."""

import numpy as np
import polars as pl

from covey._algorithms.microaggregation import MIN_GROUP_SIZE
from covey._inspection.cluster_names import make_feature_names, make_location_names, select_unique_names
from covey._inspection.column_statistics import (
    ColumnStatistics,
    compute_column_statistics,
    select_numeric_columns,
)
from covey._inspection.rules import find_rule
from covey._io.tables.sampling import TableSample
from covey._io.tables.values.schema import TableSchema
from covey._results.cluster_pipeline import ClusterPipeline, Predictions
from covey._results.clusters import ClusterDescription, DistinguishingFeature
from covey._utils.arrays import Array, BoolArray, FloatArray, IntArray
from covey._utils.formatting import truncate_text

# How many of a cluster's strongest columns are considered, and how many features are kept.
_MAX_CANDIDATE_COLUMNS = 8
_MAX_FEATURES = 4
_MAX_DESCRIPTIVE_CANDIDATE_COLUMNS = 5
_MAX_DESCRIPTIVE_FEATURES = 2
# A weaker feature is not reported, even if it is statistically significant.
_MIN_STRENGTH = 0.2
# A stronger feature of a used column is reported, even if the cluster is too small for significance.
_SUFFICIENT_STRENGTH = 0.5
# The strength that a descriptive column needs to name a cluster of an embedding.
_MIN_NAMING_STRENGTH = 0.6
# "high" and "low" are more informative than "mid", whose strength is discounted when features are ranked.
_MID_DISCOUNT = 0.8
_N_TYPICAL_ROWS = 3
# These bound the cost of the search for typical rows, per cluster.
_MAX_TYPICAL_CANDIDATES = 5000
_MAX_TYPICAL_CELLS = 500_000
# Rows of an embedding are often named by their text, which needs more room than an identifier.
_MAX_ROW_NAME_WIDTH = 23
_MAX_EMBEDDING_ROW_NAME_WIDTH = 60


class ClusterProfiles:
    """Column statistics and cluster descriptions, computed on the sampled rows that were assigned.

    The `rows` arguments of the methods index `frame`, and `input_rows` maps them to rows of the input.
    `row_names` has an entry for each sampled row; without it, rows are identified only by number.
    """

    def __init__(
        self,
        sample: TableSample,
        predictions: Predictions,
        pipeline: ClusterPipeline,
        row_names: pl.Series | None,
        schema: TableSchema,
    ) -> None:
        preprocessor = pipeline.preprocessor
        self.pipeline = pipeline
        self.n_clusters = pipeline.predictor.n_clusters

        is_assigned = ~predictions.is_unassigned
        self.input_rows = sample.rows[is_assigned]
        self.labels = predictions.labels[is_assigned].astype(np.intp)
        self.frame = sample.frame if is_assigned.all() else sample.frame.filter(is_assigned)
        self.values = preprocessor.extract_values(self.frame)
        self._row_names = None if row_names is None else row_names.filter(is_assigned)

        self.columns = compute_column_statistics(
            self.frame, preprocessor, schema, self.labels, self.n_clusters
        )
        self._column_indices = {name: index for index, name in enumerate(preprocessor.used_columns)}
        self.used_columns = [column for column in self.columns if column.name in self._column_indices]
        self.descriptive_columns = self.columns[len(self.used_columns) :]
        self._is_embedding = preprocessor.is_embedding
        # The dimensions of an embedding have no individual meaning.
        self.informative_columns = [] if self._is_embedding else self.used_columns
        numeric_columns = {column.name: column for column in select_numeric_columns(self.columns)}
        coordinates = [
            numeric_columns[name] for name in preprocessor.coordinates or () if name in numeric_columns
        ]
        self.coordinate_columns = coordinates if len(coordinates) == 2 else []  # Latitude, longitude.
        self.is_geographic = set(self.coordinate_columns) == set(self.used_columns)

        self.typical_rows: list[IntArray] = []
        self.descriptions: list[ClusterDescription] = []
        for cluster in range(self.n_clusters):
            is_member = self.labels == cluster
            self.typical_rows.append(self._find_typical_rows(np.flatnonzero(is_member)))
            self.descriptions.append(self._describe_cluster(cluster, is_member))
        self.names = select_unique_names(list(map(self._make_candidate_names, range(self.n_clusters))))

    @property
    def has_row_names(self) -> bool:
        return self._row_names is not None

    def get_row_names(self, rows: IntArray) -> list[str]:
        """Return each row's 1-based number in the input, preceded by its name if it has one."""
        numbers = [f"row {row + 1}" for row in self.input_rows[rows].tolist()]
        if self._row_names is None:
            return numbers
        column_name = self._row_names.name
        width = _MAX_EMBEDDING_ROW_NAME_WIDTH if self._is_embedding else _MAX_ROW_NAME_WIDTH

        def format_row_name(name: object, number: str) -> str:
            if name is None:
                return number
            if isinstance(name, float) or str(name).isdecimal():
                name = f"{column_name} {name}"
            return f"{truncate_text(name, width)} ({number})"

        return list(map(format_row_name, self._row_names.alias("").gather(rows), numbers))

    def get_table_columns(self) -> dict[str, Array]:
        """Return the per-cluster statistics of every column, keyed by their header in the cluster table."""
        return {
            f"{column.name}: {statistic}": values[: self.n_clusters]
            for column in self.columns
            for statistic, values in column.get_table_columns().items()
        }

    def transform_rows(self, rows: IntArray) -> FloatArray:
        """Return the rows in the representation that was clustered."""
        return self.pipeline.preprocessor.transform_values(self.values[rows], self.pipeline.representation)

    def _describe_cluster(self, cluster: int, is_member: BoolArray) -> ClusterDescription:
        n_members = int(np.count_nonzero(is_member))
        n_smaller_group = max(min(n_members, len(is_member) - n_members), 1)
        # The second term is the strength that sampling error alone can produce.
        min_strength = max(_MIN_STRENGTH, 2 / np.sqrt(n_smaller_group))
        strongest = _select_strongest(self.informative_columns, cluster, _MAX_CANDIDATE_COLUMNS)
        columns = [column for column in strongest if column.strength[cluster] > 1e-9]
        return ClusterDescription(
            # A geographic cluster is described by the location in its name, not by "high longitude".
            features=[] if self.is_geographic else _select_features(columns, cluster, min_strength),
            descriptive_features=self._select_descriptive_features(cluster, min_strength),
            rule=find_rule(columns, is_member) if columns else None,
            typical_rows=self.get_row_names(self.typical_rows[cluster]),
        )

    def _select_descriptive_features(self, cluster: int, min_strength: float) -> list[DistinguishingFeature]:
        columns = _select_strongest(self.descriptive_columns, cluster, _MAX_DESCRIPTIVE_CANDIDATE_COLUMNS)
        # Longitude is circular, so it is neither high nor low.
        features = [
            column.describe_cluster(cluster)
            for column in columns
            if column not in self.coordinate_columns[1:]
        ]
        features = [
            feature for feature in features if feature.strength > min_strength and feature.kind != "mid"
        ]
        return features[:_MAX_DESCRIPTIVE_FEATURES]

    def _find_typical_rows(self, rows: IntArray) -> IntArray:
        """Return the `rows` nearest their median. Complete rows rank first, since imputation adds bias."""
        if not rows.size:
            return rows
        max_rows = min(_MAX_TYPICAL_CANDIDATES, _MAX_TYPICAL_CELLS // self.pipeline.predictor.n_columns + 100)
        rows = rows[:: len(rows) // max_rows + 1]
        X = self.transform_rows(rows)
        n_missing = np.isnan(self.values[rows]).sum(axis=1)
        distances = np.linalg.norm(X - np.median(X, axis=0), axis=1)
        return rows[np.lexsort((distances, n_missing))[:_N_TYPICAL_ROWS]]

    def _make_candidate_names(self, cluster: int) -> list[str]:
        """Return increasingly specific names, based on location, an example row or features."""
        description = self.descriptions[cluster]
        typical_rows = self.typical_rows[cluster]
        n_members = np.count_nonzero(self.labels == cluster)
        if self.is_geographic and n_members:
            # Means, because a median is one row's coordinate. Those of a few rows are given in whole degrees.
            latitude, longitude = self.coordinate_columns
            names = make_location_names(latitude.means[cluster], longitude.centers[cluster])
            return names if n_members >= MIN_GROUP_SIZE else names[:1]
        if self._is_embedding and typical_rows.size:
            # Names are saved in the model, so the example is identified by its number, not its content.
            example = f"like row {self.input_rows[typical_rows[0]] + 1}"
            features = [
                feature
                for feature in description.descriptive_features
                if feature.strength > _MIN_NAMING_STRENGTH
            ]
            if features and n_members >= 2 * MIN_GROUP_SIZE:
                return [make_feature_names(features, {})[0], example]
            return [example]
        features = [feature for feature in description.features if not self._is_rare_level(feature)]
        names = make_feature_names(features, self._column_indices)
        return names if n_members >= MIN_GROUP_SIZE else names[:2]  # The third quotes the rows' values.

    def _is_rare_level(self, feature: DistinguishingFeature) -> bool:
        """Return whether the feature quotes a level that the model omits."""
        encoder = self.pipeline.preprocessor.columns[self._column_indices[feature.column]]
        return encoder.kind == "category" and encoder.extract_values(pl.Series([feature.value]))[0] < 0


def _select_strongest(
    columns: list[ColumnStatistics], cluster: int, n_columns: int
) -> list[ColumnStatistics]:
    return sorted(columns, key=lambda column: -column.strength[cluster])[:n_columns]


def _select_features(
    columns: list[ColumnStatistics], cluster: int, min_strength: float
) -> list[DistinguishingFeature]:
    """Return the strongest feature, and any further features that are strong enough to report."""
    features = [column.describe_cluster(cluster) for column in columns]
    features.sort(key=lambda feature: -feature.strength * (_MID_DISCOUNT if feature.kind == "mid" else 1))
    threshold = min(min_strength, _SUFFICIENT_STRENGTH)
    return (features[:1] + [feature for feature in features[1:] if feature.strength > threshold])[
        :_MAX_FEATURES
    ]
