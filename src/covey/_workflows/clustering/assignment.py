"""Labeling of new rows with a fitted model, and their comparison with the fitted rows."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from covey._inspection.drift import ColumnDrift, detect_drift, format_drift
from covey._io.files import PathLike
from covey._io.tables.options import ReadOptions
from covey._io.tables.reader import TableLike, open_table
from covey._io.tables.table import Batch, Table
from covey._io.tables.writer import check_rows_path, write_rows
from covey._results.cluster_pipeline import LabelCounts, Predictions
from covey._results.column_histograms import ColumnHistograms, compute_histograms
from covey._results.serialization import ModelRecord
from covey._utils.arrays import FloatArray, IntArray, is_dask
from covey._utils.exceptions import DriftWarning


class AssignmentSummary(NamedTuple):
    """What was written for a table of new rows."""

    counts: LabelCounts
    n_outliers: int
    drift: list[ColumnDrift]
    notes: list[str]


class _BatchResult(NamedTuple):
    predictions: Predictions
    histograms: ColumnHistograms | None


def assign_rows(model: ModelRecord, data: TableLike, options: ReadOptions) -> IntArray:
    """Return the int32 labels, and warn the caller's caller of drift and of rows that were left out.

    A Dask collection gets lazy labels, and the drift of its sample.
    """
    table: Any = _open_new_rows(model, data, options)
    pipeline = model.pipeline
    if is_dask(data):
        labels = table.map_to_array(lambda frame: pipeline.predict(frame).labels.astype(np.int32), np.int32)
        values = pipeline.preprocessor.extract_values(table.sample(table.n_rows).frame)
        histograms = [_compute_histograms(model, values)]
    else:
        labels = np.empty(table.n_rows, np.int32)
        histograms = []
        for rows, result in table.map_batches(partial(_process_batch, model), "Labeling rows"):
            labels[rows] = result.predictions.labels
            histograms.append(result.histograms)
    for note in table.dropped_row_notes:  # The labels would not align with another reader's rows.
        warnings.warn(note, stacklevel=3)
    warn_of_drift(_detect_drift(model, histograms), stacklevel=3)
    return labels


def write_assignments(
    model: ModelRecord, data: TableLike, path: PathLike, options: ReadOptions
) -> AssignmentSummary:
    """Write each row with its predictions, holding one batch at a time."""
    check_rows_path(path)
    table = _open_new_rows(model, data, options)
    counts = LabelCounts(np.zeros(len(model.names), np.int64))
    n_outliers = 0
    histograms = []

    def predict_columns(batch: Batch) -> Mapping[str, Any]:
        nonlocal counts, n_outliers
        result = _process_batch(model, batch.frame)
        counts = counts.add_predictions(result.predictions)
        n_outliers += int(np.count_nonzero(result.predictions.is_outlier))
        histograms.append(result.histograms)
        return result.predictions.to_columns(model.noun, model.names)

    write_summary = write_rows(table, path, predict_columns)
    notes = table.notes + write_summary.notes
    if model.format_1_archive:
        notes.append("The model has format 1, which holds input rows and cannot detect drift; fit it again.")
    return AssignmentSummary(counts, n_outliers, _detect_drift(model, histograms), notes)


def warn_of_drift(drift: Sequence[ColumnDrift], stacklevel: int) -> None:
    """Issue one warning for all columns. `stacklevel` is that of a `warnings.warn` in the caller."""
    if drift:
        warnings.warn(" ".join(format_drift(drift)), DriftWarning, stacklevel=stacklevel + 1)


def _open_new_rows(model: ModelRecord, data: TableLike, options: ReadOptions) -> Table:
    """Open `data` with the model's schema, transposed if its first column names the model's columns."""
    table = open_table(data, options, schema=model.schema)
    used_names = set(model.pipeline.preprocessor.used_columns)
    is_reopenable = not (is_dask(data) or (isinstance(data, str) and data == "-"))
    if is_reopenable and used_names.isdisjoint(table.columns):
        first_column = table.sample(table.n_rows).frame.to_series()
        if first_column.dtype == pl.String and used_names.issubset(first_column):
            return open_table(data, replace(options, transpose=True), schema=model.schema)
    return table


def _process_batch(model: ModelRecord, frame: pl.DataFrame) -> _BatchResult:
    values = model.pipeline.preprocessor.extract_values(frame)
    histograms = _compute_histograms(model, values)  # First, because the prediction overwrites `values`.
    return _BatchResult(model.pipeline.predict_values(values), histograms)


def _compute_histograms(model: ModelRecord, values: FloatArray) -> ColumnHistograms | None:
    if model.histograms is None:
        return None
    return compute_histograms(model.pipeline.preprocessor.columns, values, model.histograms.edges)


def _detect_drift(model: ModelRecord, batch_histograms: list[ColumnHistograms | None]) -> list[ColumnDrift]:
    if model.histograms is None:
        return []
    merged = reduce(ColumnHistograms.merge, filter(None, batch_histograms))
    return detect_drift(model.pipeline.preprocessor.columns, model.histograms, merged)
