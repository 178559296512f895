"""The result of `find_features`."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
import polars as pl

from covey._algorithms.symbolic_regression.feature_model import (
    FeatureMatrix,
    FeatureModel,
    describe_imputation,
)
from covey._algorithms.symbolic_regression.formula import is_raw_column
from covey._inspection.feature_diagnostics import compute_diagnostics, compute_error, compute_r2
from covey._io.files import PathLike, Writers, check_not_input, write_files_atomically
from covey._io.tables.options import OutputFormat, ReadOptions
from covey._io.tables.reader import TableLike, open_table
from covey._io.tables.table import Batch, Table
from covey._io.tables.writer import check_rows_path, write_rows
from covey._preprocessing.preprocessor import TablePreprocessor
from covey._reporting.feature_summary import format_headline, render_summary
from covey._results.features import FeatureSummary, FitDiagnostics
from covey._utils.arrays import Array, FloatArray, IntArray
from covey._utils.parameters import check_choice
from covey._workflows.result import WorkflowResult, describe_stale_rows

_JSON_KEYS = (
    "target",
    "task",
    "classes",
    "features",
    "formulas",
    "equation",
    "metric",
    "errors",
    "r2",
    "ordered",
    "columns_used",
    "columns_skipped",
    "notes",
    "n_rows",
    "n_without_target",
    "n_train",
    "n_test",
)


class HoldoutSet(NamedTuple):
    """The test rows: their indices in the table, their values, and each model's predictions."""

    rows: IntArray
    X: FloatArray
    y: Array
    predictions: dict[str, Array]


@dataclass(frozen=True, repr=False, eq=False)
class FeatureResult(WorkflowResult):
    """The features that were found, the model on them, and its error on held-out rows.

    Attributes
    ----------
    source : str
        The name of the input, without its suffix.
    target : str
    classes : list
        The target's classes; empty for regression.
    n_rows, n_without_target, n_train : int
        The number of rows in the table, of those with a missing target, and of training rows.
    ordered : bool
        Whether the test rows are the last ones.
    columns_skipped : dict
        The reason that each unused column was excluded.
    """

    source: str
    target: str
    classes: list[Any]
    n_rows: int
    n_without_target: int
    n_train: int
    ordered: bool
    columns_skipped: dict[str, str]
    _fit_notes: list[str]
    _table: Table
    _preprocessor: TablePreprocessor
    _model: FeatureModel
    _holdout: HoldoutSet
    _file_notes: list[str] = field(default_factory=list)  # From the last `save_all`.

    @property
    def task(self) -> str:
        """Either "regression" or "classification"."""
        return "classification" if self.classes else "regression"

    @property
    def notes(self) -> list[str]:
        """Notes on how the table was read and preprocessed, and on the files of the last `save_all`."""
        return self._fit_notes + self._file_notes

    @property
    def columns_used(self) -> list[str]:
        """The columns that were available to the search."""
        return self._preprocessor.used_columns

    @property
    def features(self) -> list[str]:
        """The model's features: formulas, then any raw columns. Empty if nothing predicts the target."""
        return self._model.feature_map.get_feature_names(self._column_names)

    @property
    def formulas(self) -> list[str]:
        """The features that are not raw columns."""
        terms = self._model.feature_map.terms
        return [name for name, term in zip(self.features, terms, strict=True) if not is_raw_column(term)]

    @property
    def equation(self) -> str:
        """The fitted model. More than two classes get a line each, and the highest score is predicted."""
        return self._model.format_equation(self._column_names, self.target, self.classes)

    @property
    def test_rows(self) -> IntArray:
        """The indices of the held-out rows."""
        return self._holdout.rows

    @property
    def n_test(self) -> int:
        """The number of held-out rows."""
        return len(self.test_rows)

    @property
    def metric(self) -> str:
        """The metric of `errors`: "mean squared error" or "error rate"."""
        return "error rate" if self.classes else "mean squared error"

    @property
    def errors(self) -> dict[str, float]:
        """The test errors of the "baseline", "raw", "standardised" and "features" models."""
        _, _, y, predictions = self._holdout
        return {name: compute_error(y, predicted) for name, predicted in predictions.items()}

    @property
    def r2(self) -> dict[str, float] | None:
        """The same errors as R², or None for classification or a constant test target."""
        return compute_r2(self._holdout.y, self.errors)

    @property
    def headline(self) -> str:
        """The outcome, in one sentence."""
        return format_headline(self._summary)

    def transform(self, data: TableLike, **read_options: Any) -> pl.DataFrame:
        """Return the features of any rows, named by their formulas.

        Outside a formula's domain, the feature's training median is imputed, with a warning.
        """
        features = self._read_features(data, ReadOptions.from_keywords(self.transform, read_options))
        return pl.DataFrame(dict(zip(self.features, features.T, strict=True)))

    def predict(self, data: TableLike, **read_options: Any) -> Array:
        """Return the predicted value or class of each row. See `transform` for rows outside a domain."""
        features = self._read_features(data, ReadOptions.from_keywords(self.predict, read_options))
        return self._predict_from_features(features)

    def save_rows(self, data: TableLike, path: PathLike, **read_options: Any) -> list[str]:
        """Write a table with its formulas and predictions as CSV, Parquet or xlsx, and return notes."""
        check_not_input(self._input_paths, [path])
        check_rows_path(path)
        feature_names = self.features
        formula_indices = {name: feature_names.index(name) for name in self.formulas}
        n_imputed = np.zeros(len(feature_names), int)

        def compute_new_columns(batch: Batch) -> dict[str, Array]:
            features = self._compute_features(batch.frame)
            n_imputed[:] += features.n_imputed
            columns = {name: features.values[:, index] for name, index in formula_indices.items()}
            return columns | {f"predicted {self.target}": self._predict_from_features(features.values)}

        table = self._open_new_rows(data, ReadOptions.from_keywords(self.save_rows, read_options))
        writer_notes = list(write_rows(table, path, compute_new_columns).notes)
        note = describe_imputation(n_imputed, feature_names)
        return [note, *writer_notes] if note else writer_notes

    def save_all(self, folder: PathLike, format: OutputFormat = "csv") -> list[Path]:
        """Write the files of `covey features`, and return their paths. If one fails, none is replaced."""
        check_choice("format", format, get_args(OutputFormat))
        rows_name = f"rows.{format}"
        writers: Writers = {
            rows_name: lambda path: self._file_notes.extend(self.save_rows(self._table, path)),
            "report.html": self.save_report,  # Last, because writing the rows can add a note.
        }
        self._file_notes[:] = describe_stale_rows(folder, rows_name)
        return write_files_atomically(folder, writers, self._input_paths)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as plain data, as `covey features --json` prints it."""
        return {key: getattr(self, key) for key in _JSON_KEYS}

    def __repr__(self) -> str:
        return render_summary(self._summary)

    @property
    def _input_paths(self) -> Sequence[Path]:  # type: ignore[override]
        return self._table.input_paths

    @property
    def _column_names(self) -> list[str]:
        return self._preprocessor.get_feature_names("raw")

    @property
    def _summary(self) -> FeatureSummary:
        return FeatureSummary(**{entry.name: getattr(self, entry.name) for entry in fields(FeatureSummary)})

    @cached_property
    def _diagnostics(self) -> FitDiagnostics:
        _, X, y, _ = self._holdout
        return compute_diagnostics(self._model, X, y, self._column_names, len(self.classes))

    def _render_report(self) -> str:
        from covey._reporting.feature_report import render_report

        return render_report(self._summary, self._diagnostics)

    def _predict_from_features(self, features: FloatArray) -> Array:
        predicted = self._model.linear.predict(features)
        return np.array(self.classes)[predicted] if self.classes else predicted

    def _open_new_rows(self, data: TableLike, options: ReadOptions) -> Table:
        return open_table(data, options, schema=self._table.schema.select(self.columns_used))

    def _read_features(self, data: TableLike, options: ReadOptions) -> FloatArray:
        features, n_imputed = self._compute_features(self._open_new_rows(data, options).read_all())
        if note := describe_imputation(n_imputed, self.features):
            warnings.warn(note, stacklevel=3)
        return features

    def _compute_features(self, frame: pl.DataFrame) -> FeatureMatrix:
        return self._model.feature_map.transform(self._preprocessor.transform(frame, "raw"))
