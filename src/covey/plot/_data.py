"""Validates the rows, labels and centers that the plots share, and projects them to two dimensions."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from covey._algorithms.pca.fit import fit_pca
from covey._algorithms.sampling import sample_indices
from covey._algorithms.scaling.standardization import fit_standardization
from covey._backend.block_matrix import ArrayMatrix
from covey._results.components import get_component_names
from covey._utils.arrays import FloatArray, get_float_dtype
from covey._utils.exceptions import InputError
from covey._utils.formatting import format_percent
from covey.plot._labels import Labeling, encode_labels
from covey.plot._tables import (
    Columns,
    find_column_indices,
    get_column,
    get_fitted_columns,
    list_numeric_columns,
    read_frame,
)

# The size of the sample that a projection is fitted to. It trades the accuracy of the axes for time.
_PCA_SAMPLE_VALUES = 2_000_000
_MIN_PCA_SAMPLE_ROWS = 2000


class Projection(NamedTuple):
    """A map from rows to two dimensions."""

    transform: Callable[[FloatArray], FloatArray]
    axis_labels: list[str]  # The second is empty if the y axis is only jitter.


class PlotData(NamedTuple):
    """The validated input of a plot."""

    X: FloatArray
    column_names: list[str]
    labeling: Labeling
    centers: FloatArray | None = None
    table: Any = None  # The whole input as a Polars frame, or None if it was an array.

    def drop_incomplete_rows(self) -> "PlotData":
        """Keep the rows whose values are all finite, as a fit or a score requires."""
        is_finite = np.isfinite(self.X)
        if is_finite.all():
            return self
        is_complete = is_finite.all(axis=1)
        if not is_complete.any():
            raise InputError("Every row of X has a missing value; impute them, or pass fewer columns.")
        return self._take_rows(is_complete)

    def sample_rows(self, max_rows: int) -> "PlotData":
        """Keep a seeded random sample of `max_rows` rows. Return `self` if there are no more than that."""
        if len(self.X) <= max_rows:
            return self
        return self._take_rows(sample_indices(len(self.X), max_rows))

    def _take_rows(self, rows: Any) -> "PlotData":
        return self._replace(X=self.X[rows], labeling=self.labeling.take_rows(rows))

    def select_columns(self, columns: Columns) -> "PlotData":
        """Keep the columns with these names or positions, or all if `columns` is None."""
        if columns is None:
            return self
        indices = find_column_indices(columns, self.column_names)
        return self._replace(
            X=self.X[:, indices],
            column_names=[self.column_names[index] for index in indices],
            centers=None if self.centers is None else self.centers[:, indices],
        )

    def project_to_2d(self) -> "PlotData":
        """Return the rows and centers in the coordinates of `fit_projection`."""
        transform, axis_labels = self.fit_projection()
        centers = None if self.centers is None else transform(self.centers)
        return self._replace(X=transform(self.X), column_names=axis_labels, centers=centers)

    def fit_projection(self) -> Projection:
        """Return vertical jitter for one column, the identity for two, and PCA for more."""
        n_columns = self.X.shape[1]
        if n_columns == 1:
            return Projection(_append_jitter, [*self.column_names, ""])
        if n_columns == 2:
            return Projection(np.asarray, self.column_names)

        max_rows = max(_PCA_SAMPLE_VALUES // n_columns, _MIN_PCA_SAMPLE_ROWS)
        sample = self.sample_rows(max_rows).drop_incomplete_rows().X.astype(float)
        if len(sample) < 2:
            raise InputError(
                f"A projection of X needs 2 rows with no missing value, not {len(sample)}; "
                "select two columns instead."
            )
        # A table's columns rarely share a unit, whereas an array is assumed to be preprocessed.
        scale = 1 if self.table is None else fit_standardization(sample).scale
        pca = fit_pca(ArrayMatrix(sample / scale), 2)
        mean = pca.mean * scale
        components = pca.components / scale
        return Projection(lambda X: (X - mean) @ components.T, format_component_labels(pca.variance_ratio))


def _append_jitter(X: FloatArray) -> FloatArray:
    return np.column_stack([X, np.random.default_rng(0).random(len(X))])


def format_component_labels(variance_ratio: FloatArray) -> list[str]:
    """Return a label such as "PC1 (62%)" for each component."""
    names = get_component_names(len(variance_ratio))
    return [f"{name} ({format_percent(ratio)})" for name, ratio in zip(names, variance_ratio, strict=True)]


def validate_plot_data(X: Any, labels: Any = None, centers: Any = None, reference: Any = None) -> PlotData:
    """Validate and convert the parameters that `scatter` documents."""
    if isinstance(X, str | os.PathLike) or hasattr(X, "columns"):
        table = read_frame(X)
        column_names = _list_plotted_columns(table, labels, reference)
        # Select series rather than names, because Polars interprets a name such as "*" as a selector.
        matrix = as_matrix(table.select(table[name] for name in column_names).to_numpy(), "X")
    else:
        table = None
        matrix = as_matrix(X, "X")
        column_names = [f"x{index}" for index in range(matrix.shape[1])]

    labeling = _resolve_labels(labels, table, len(matrix), "labels")
    if reference is not None:
        labeling = labeling.match_colors(_resolve_labels(reference, table, len(matrix), "reference"))
    if centers is None:
        centers = getattr(labels, "cluster_centers_", None)
    if centers is not None:
        centers = as_matrix(centers, "centers")
        if centers.shape[1] != len(column_names):
            raise InputError(
                f"centers has {centers.shape[1]} columns, but X has {len(column_names)} numeric columns."
            )
    return PlotData(matrix, column_names, labeling, centers, table)


def as_matrix(values: Any, parameter: str) -> FloatArray:
    """Return a 2-D float array with NaN for masked values. A 1-D input becomes one column."""
    try:
        array = np.asanyarray(values)
        matrix = np.asarray(np.ma.filled(array.astype(get_float_dtype(array.dtype), copy=False), np.nan))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{parameter} must be a dense numeric array; this {type(values).__name__} cannot be converted."
        ) from error
    if matrix.ndim not in (1, 2) or not matrix.size:
        raise InputError(f"{parameter} must be a nonempty 1-D or 2-D array, not of shape {matrix.shape}.")
    return matrix.reshape(len(matrix), -1)


def _list_plotted_columns(table: Any, labels: Any, reference: Any) -> list[str]:
    """Return the columns that a model in `labels` was fitted to, or else the numeric non-label columns."""
    numeric_columns = list_numeric_columns(table)
    label_columns = [get_column(table, name).name for name in (labels, reference) if isinstance(name, str)]
    fitted_columns = [name for name in get_fitted_columns(labels) if name in numeric_columns]
    column_names = fitted_columns or [name for name in numeric_columns if name not in label_columns]
    if not column_names:
        raise InputError("X has no numeric column to plot.")
    return column_names


def _resolve_labels(labels: Any, table: Any, n_rows: int, parameter: str) -> Labeling:
    """Encode `labels`, which can also be a column name, a result of `find_clusters`, or an estimator."""
    if isinstance(labels, str):
        labels = get_column(table, labels)
    elif hasattr(labels, "segments"):
        return encode_labels(labels.segments, n_rows, parameter).rename_clusters(labels.names)
    elif hasattr(labels, "fit"):
        estimator = labels[-1] if hasattr(labels, "steps") else labels  # The last step of a pipeline.
        if not hasattr(estimator, "labels_"):
            raise InputError(f"The {type(estimator).__name__} in {parameter} has no labels_; fit it first.")
        labels = estimator.labels_
    return encode_labels(labels, n_rows, parameter)
