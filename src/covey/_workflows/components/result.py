"""The base classes of the results of `find_components`."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, get_args

import numpy as np
import polars as pl

from covey._algorithms.pca.fit import PCAFit
from covey._io.files import PathLike, Writers, write_files_atomically
from covey._io.tables.options import OutputFormat
from covey._io.tables.table import Batch
from covey._io.tables.writer import write_csv
from covey._reporting.component_summary import render_summary
from covey._results.components import (
    ComponentReport,
    ComponentSummary,
    DominantFeatures,
    get_component_names,
)
from covey._utils.arrays import FloatArray
from covey._utils.parameters import check_choice
from covey._workflows.components.inputs import ImageInput, TableInput
from covey._workflows.result import WorkflowResult


class Reduction(WorkflowResult):
    """The coordinates of a table's rows, or of images, in a few dimensions.

    `print` gives a summary, and a notebook displays the report.

    Attributes
    ----------
    source : str
        The name of the input, without its suffix.
    n_rows : int
        The number of rows or images.
    n_components : int
        The number of dimensions.
    component_names : list of str
        The names of the dimensions in every output.
    """

    def __init__(self, data: TableInput | ImageInput, component_names: list[str], n_scored_rows: int) -> None:
        self.source = data.name
        self.noun = data.noun
        self.n_rows = data.n_rows
        self.n_components = len(component_names)
        self.component_names = component_names
        self._input = data
        self._input_paths = data.paths
        self._n_scored_rows = n_scored_rows

    @property
    @abstractmethod
    def scores(self) -> FloatArray:
        """The coordinates of the rows, of shape (n_rows, n_components), in input order."""

    @property
    def names(self) -> list[Any] | None:
        """Each row's name, or None if the rows have no names."""
        return self._input.names

    @property
    def notes(self) -> list[str]:
        """Messages about what was inferred, imputed or skipped in the input."""
        return self._input.get_notes(self._n_scored_rows)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON-serializable summary that `covey reduce --json` prints."""
        return {
            "n_rows": self.n_rows,
            "n_components": self.n_components,
            "notes": self.notes,
            **self._input.to_dict(),
        }

    def save_scores(self, path: PathLike) -> None:
        """Write each row's identifying columns and scores, in the file format of the suffix."""
        self._input.write_scores(path, lambda batch: self._to_named_columns(self._get_batch_scores(batch)))

    def save_all(self, folder: PathLike, format: OutputFormat = "csv") -> list[Path]:
        """Write the files of `covey reduce`. If any write fails, no existing file is changed.

        Parameters
        ----------
        folder : path
            The output directory, which is created if necessary.
        format : {"csv", "parquet", "xlsx"}, default "csv"
            The file format of the scores.

        Returns
        -------
        list of Path
            The files written. The report is last.
        """
        check_choice("format", format, get_args(OutputFormat))
        writers = {
            f"scores.{format}": self.save_scores,
            **self._make_extra_writers(),
            "report.html": self.save_report,  # Last, because writing the scores can add a note.
        }
        return write_files_atomically(folder, writers, self._input_paths)

    def _get_batch_scores(self, batch: Batch) -> FloatArray:
        return self.scores[batch.rows]

    def _to_named_columns(self, values: FloatArray) -> dict[str, FloatArray]:
        """Return the columns of `values`, of shape (n, n_components), by component name."""
        return dict(zip(self.component_names, values.T, strict=True))

    def _make_extra_writers(self) -> Writers:
        """Return the writers of the files in `save_all` other than the scores and the report."""
        return {}


class Components(Reduction):
    """Principal components, in order of decreasing variance."""

    def __init__(
        self, data: TableInput | ImageInput, pca: PCAFit, n_components: int, n_scored_rows: int
    ) -> None:
        super().__init__(data, get_component_names(n_components), n_scored_rows)
        self._pca = pca

    @property
    def components(self) -> FloatArray:
        """The principal axes, as orthonormal rows of shape (n_components, n_features)."""
        return self._pca.components[: self.n_components]

    @property
    def explained_variance(self) -> FloatArray:
        """The variance of each component's scores."""
        return self._pca.variance[: self.n_components]

    @property
    def explained_variance_ratio(self) -> FloatArray:
        """The fraction of the total variance that each component explains."""
        return self._pca.variance_ratio[: self.n_components]

    @property
    def variance_kept(self) -> float:
        """The fraction of the total variance that the kept components explain together."""
        return min(float(self.explained_variance_ratio.sum()), 1.0)

    def describe(self) -> pl.DataFrame:
        """Return one row for each component, as in variance.csv."""
        ratios = self.explained_variance_ratio
        return pl.DataFrame(
            {
                "component": self.component_names,
                "variance": self.explained_variance,
                "share": ratios,
                "cumulative_share": np.minimum(ratios.cumsum(), 1),
            }
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "method": "pca",
            **super().to_dict(),
            "variance_kept": self.variance_kept,
            "explained_variance": self.explained_variance.tolist(),
            "explained_variance_ratio": self.explained_variance_ratio.tolist(),
        }

    def __repr__(self) -> str:
        return render_summary(self._build_summary())

    def _render_report(self) -> str:
        # Deferred, so that a caller who renders no report does not import Jinja.
        from covey._reporting.component_report import render_report

        return render_report(self._build_report())

    def _build_summary(self) -> ComponentSummary:
        """Return a new record on each call, because saving the scores can add a note."""
        return ComponentSummary(
            source=self.source,
            row_noun=self.noun,
            n_rows=self.n_rows,
            n_components=self.n_components,
            variance_kept=self.variance_kept,
            variance_ratio=self._pca.variance_ratio,
            dominant_features=self._find_dominant_features(),
            details=self._input.build_details(),
            notes=self.notes,
        )

    def _make_extra_writers(self) -> Writers:
        return {"variance.csv": lambda path: write_csv(self.describe(), path)}

    def _find_dominant_features(self) -> list[DominantFeatures]:
        """Return those of the leading components, if the features are interpretable."""
        return []

    @abstractmethod
    def _build_report(self) -> ComponentReport:
        """Return the record from which the report is rendered."""
