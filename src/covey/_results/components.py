"""Frozen records of a PCA or a UMAP embedding, from which its summary and report are rendered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from covey._utils.arrays import Array, FloatArray, IntArray


def get_component_names(n_components: int) -> list[str]:
    """Return "PC1", "PC2", ..., the names of the components in every output."""
    return [f"PC{index + 1}" for index in range(n_components)]


def get_umap_names(n_components: int) -> list[str]:
    """Return "UMAP1", "UMAP2", ..., the names of the coordinates in every output."""
    return [f"UMAP{index + 1}" for index in range(n_components)]


@dataclass(frozen=True)
class DominantFeatures:
    """The features with the largest loadings in one component, by sign and in order of magnitude."""

    positive: Sequence[str]
    negative: Sequence[str]


@dataclass(frozen=True)
class TableDetails:
    """The part of a summary that is specific to a table. A vector column has one entry in each mapping."""

    is_standardized: bool
    column_transforms: Mapping[str, str]  # Used column -> description of its preprocessing.
    skipped_columns: Mapping[str, str]  # Unused column -> reason.


@dataclass(frozen=True)
class ImageDetails:
    """The part of a summary that is specific to a set of images."""

    width: int
    height: int
    is_color: bool


@dataclass(frozen=True)
class ComponentSummary:
    """The facts about a fit that are available without another pass over the data."""

    source: str
    row_noun: str  # "row" or "image".
    n_rows: int
    n_components: int
    variance_kept: float
    variance_ratio: FloatArray  # Of every fitted component, which can be more than `n_components`.
    dominant_features: Sequence[DominantFeatures]  # Of the leading components; empty for images and vectors.
    details: TableDetails | ImageDetails
    notes: Sequence[str]


@dataclass(frozen=True)
class ColorGroups:
    """A partition of the plotted rows by the values of the `color` column."""

    column: str
    codes: IntArray  # Each row's index in `categories` or `bins`, or -1 if it is in no group.
    # Exactly one of these two is nonempty, unless every value is missing. A bin is (minimum, maximum).
    categories: Sequence[str]
    bins: Sequence[tuple[object, object]]
    # What code -1 stands for: "other" if it includes infrequent categories, and None if no row has it.
    remainder: Literal["missing", "other"] | None


@dataclass(frozen=True)
class PlottedRows:
    """The rows in the report's scatter plot."""

    indices: IntArray  # Positions in the input.
    labels: Sequence[object]  # The values of the column `label`; empty without that option.
    color_groups: ColorGroups | None


@dataclass(frozen=True)
class ScoreSample:
    """The plotted rows with their coordinates."""

    rows: PlottedRows
    scores: FloatArray  # At most three columns. For PCA, they include components that are not kept.
    annotated_indices: Sequence[int]  # Positions in this sample of the rows to name, by priority.


@dataclass(frozen=True)
class LoadingProfile:
    """The largest loadings of a table's leading components."""

    top_loadings: Sequence[Sequence[tuple[str, float]]]  # Per component: (feature, loading), descending.
    feature_names: Sequence[str]  # The rows of `matrix`.
    matrix: FloatArray  # Shape (len(feature_names), number of leading components).
    is_truncated: bool  # Whether `matrix` omits a feature or a component.


@dataclass(frozen=True)
class ImagePreviews:
    """uint8 images of shape (height, width) or (height, width, 3), ready to display."""

    mean: Array
    components: Sequence[Array]
    # Per example image: the original, then one reconstruction for each of `component_counts`.
    reconstructions: Sequence[Sequence[Array]]
    component_counts: Sequence[int]


@dataclass(frozen=True)
class ComponentReport:
    """Everything that the HTML report shows."""

    summary: ComponentSummary
    score_sample: ScoreSample
    loadings: LoadingProfile | None = None  # For a table that is not an embedding.
    previews: ImagePreviews | None = None  # For images.


@dataclass(frozen=True)
class NeighborRecall:
    """The mean fraction of a row's `n_neighbors` nearest rows that are also its nearest in an embedding."""

    n_neighbors: int
    recall: float
    null_recall: float  # The expectation for random coordinates.


@dataclass(frozen=True)
class UMAPSummary:
    """The facts about a UMAP embedding."""

    source: str
    row_noun: str  # "row" or "image".
    n_rows: int
    n_components: int
    distance_description: str
    neighbor_recall: NeighborRecall
    details: TableDetails | ImageDetails
    notes: Sequence[str]


@dataclass(frozen=True)
class UMAPReport:
    """Everything that the HTML report of a UMAP embedding shows."""

    summary: UMAPSummary
    score_sample: ScoreSample
    mosaic: Array | None  # For images: uint8 thumbnails, arranged by their first two coordinates.
