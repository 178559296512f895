"""The public model that labels new rows."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

from covey._io.files import PathLike
from covey._io.tables.options import ReadOptions
from covey._io.tables.reader import TableLike
from covey._results.cluster_pipeline import LabelCounts
from covey._results.serialization import ModelRecord, read_model, write_model
from covey._utils.arrays import IntArray
from covey._utils.exceptions import InputError
from covey._workflows.clustering.assignment import assign_rows, warn_of_drift, write_assignments


@dataclass(frozen=True, eq=False, repr=False)
class ClusterModel:
    """Assigns new rows to fitted clusters. It is returned by `covey.load` and `Clusters.model`."""

    _record: ModelRecord

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each label."""
        return self._record.names

    @property
    def noun(self) -> str:
        """What the labels denote: "cluster", or "segment" if the data had no cluster structure."""
        return self._record.noun

    @property
    def columns_used(self) -> list[str]:
        """The columns that new rows must have."""
        return list(self._record.pipeline.preprocessor.used_columns)

    def assign(self, data: TableLike, **read_options: Any) -> IntArray:
        """Predict the cluster of each row.

        Parameters
        ----------
        data, **read_options
            As in `covey.find_clusters`. `data` must have the `columns_used`, in any order. They are read
            as the fitted table's were.

        Returns
        -------
        labels : ndarray of shape (n_rows,)
            -1 marks noise, and rows that are missing most of the columns. If `data` is a Dask collection,
            this is a lazy Dask array.

        Warns
        -----
        DriftWarning
            If a column has drifted from the fitted rows, is empty or has unseen values.
        UserWarning
            If rows of a file, such as blank rows or totals, are left out and so get no label.
        """
        return assign_rows(self._record, data, ReadOptions.from_keywords(self.assign, read_options))

    def assign_to_file(
        self, data: TableLike, path: PathLike, **read_options: Any
    ) -> tuple[LabelCounts, list[str]]:
        """Write each row with its label, confidence, cluster name and outlier flag, one batch at a time.

        Parameters
        ----------
        data, **read_options
            As in `assign`.
        path : path
            The output file: Parquet if it ends in .parquet, a workbook if in .xlsx, and otherwise CSV.

        Returns
        -------
        counts : named tuple
            `sizes` (the row count of each cluster), `n_noise` and `n_unassigned`.
        notes : list of str
            What was assumed or changed while the rows were read and written.

        Warns
        -----
        DriftWarning
            As in `assign`.
        """
        options = ReadOptions.from_keywords(self.assign_to_file, read_options)
        summary = write_assignments(self._record, data, path, options)
        warn_of_drift(summary.drift, stacklevel=2)
        return summary.counts, summary.notes

    def rename(self, names: Mapping[int, str]) -> Self:
        """Return a copy in which the labels in `names` have new names."""
        check_names(names, len(self.names), self.noun)
        return replace(self, _record=self._record._replace(names=merge_names(self.names, names)))

    def save(self, path: PathLike) -> None:
        """Write the model file that `covey.load` and `covey assign` read. It holds no input row.

        A model that was loaded from format 1 predicts from input rows. It keeps that format, with a warning.
        """
        write_model(self._record, path)
        if self._record.format_1_archive:
            warnings.warn(
                f"{path} has format 1, which holds input rows; fit the model again before sharing it.",
                stacklevel=2,
            )

    def __repr__(self) -> str:
        return f"ClusterModel(names={self.names!r}, columns_used={self.columns_used!r})"


def check_names(names: Mapping[int, str], n_labels: int, noun: str) -> None:
    """Raise InputError unless `names` maps valid labels to nonblank strings."""
    for label, name in names.items():
        if not (isinstance(label, Integral) and 0 <= label < n_labels):
            raise InputError(f"There is no {noun} {label!r} to rename; the labels are 0 to {n_labels - 1}.")
        if not (isinstance(name, str) and name.strip()):
            raise InputError(f"The name of {noun} {label} must be a nonblank string, not {name!r}.")


def merge_names(names: tuple[str, ...], overrides: Mapping[int, str]) -> tuple[str, ...]:
    return tuple(overrides.get(label, name) for label, name in enumerate(names))


def load(path: PathLike) -> ClusterModel:
    """Load a saved cluster model.

    Parameters
    ----------
    path : path
        A file written by `covey cluster` or `Clusters.save`, in this release or an earlier one.

    Returns
    -------
    ClusterModel

    Examples
    --------
    >>> covey.load("customers-clusters/model.covey").assign("new.csv")  # doctest: +SKIP
    array([0, 2, 0, 1], dtype=int32)
    """
    return ClusterModel(read_model(path))
