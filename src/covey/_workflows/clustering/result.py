"""The result of `find_clusters`. It builds the records that the summary and the report render."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, Self, get_args

import numpy as np
import polars as pl

from covey._algorithms.model_selection.representation import INFORMATIVE
from covey._algorithms.model_selection.solutions import ClusteringSolution, SearchResult, Verdict
from covey._inspection.cluster_diagnostics import compute_diagnostics
from covey._inspection.cluster_profiles import ClusterProfiles
from covey._io.files import PathLike, Writers, check_not_input, write_files_atomically
from covey._io.tables.options import OutputFormat, ReadOptions
from covey._io.tables.reader import TableLike
from covey._io.tables.sampling import TableSample
from covey._io.tables.table import Batch, Table
from covey._io.tables.writer import write_csv, write_rows
from covey._preprocessing.column_selection import get_ignored_columns
from covey._preprocessing.preprocessor import TablePreprocessor
from covey._reporting.charts import MAX_POINTS
from covey._reporting.cluster_export import build_cluster_table, export_solutions, export_summary
from covey._reporting.cluster_summary import render_summary
from covey._results.cluster_diagnostics import ClusterDiagnostics, ClusteringReport
from covey._results.cluster_pipeline import ClusterPipeline, LabelCounts, Predictions
from covey._results.clusters import ClusteringSummary, SolutionSummary
from covey._results.column_histograms import ColumnHistograms, fit_histograms
from covey._results.serialization import ModelRecord
from covey._utils.arrays import BoolArray, FloatArray, IntArray
from covey._utils.exceptions import InputError
from covey._utils.parameters import check_choice, format_option
from covey._workflows.clustering.assignment import assign_rows
from covey._workflows.clustering.model import ClusterModel, check_names, merge_names
from covey._workflows.result import WorkflowResult, describe_stale_rows


class ClusteringRun(NamedTuple):
    """The input and output of one search, shared by the results for all of its solutions."""

    table: Table
    sample: TableSample
    preprocessors: Sequence[TablePreprocessor]  # For the default columns, then any for the informative ones.
    search_result: SearchResult
    input_name: str | None  # The last component of the input path, or None for data in memory.
    row_labels: pl.Series | None  # The sampled rows' values in the column `label`.
    options: dict[str, Any]  # The non-default keywords of `find_clusters`.

    def build_pipeline(self, solution: ClusteringSolution) -> ClusterPipeline:
        if solution.representation == INFORMATIVE:
            alternative = self.preprocessors[1]
            return ClusterPipeline(alternative, alternative.representations[0], solution.predictor)
        return ClusterPipeline(self.preprocessors[0], solution.representation, solution.predictor)


@dataclass(frozen=True, eq=False, repr=False)
class Clusters(WorkflowResult):
    """The result of `covey.find_clusters`. Printing it gives a summary, and a notebook displays its report.

    If the verdict is "none" and `n_clusters` was not given, `labels` has a single cluster. Everything else
    (`segments`, `sizes`, `names`, `assign` and the files) then refers to the best partition into segments.

    Cluster descriptions are computed on first use, and projections only for the report.
    """

    _run: ClusteringRun
    _solution_index: int
    _solution: ClusteringSolution  # With its clusters renumbered by decreasing size.
    _predictions: Predictions
    _counts: LabelCounts
    _custom_names: Mapping[int, str] = field(default_factory=dict)
    _output_notes: list[str] = field(default_factory=list, init=False)  # From the last `save_all`.

    @classmethod
    def _from_run(cls, run: ClusteringRun, index: int) -> Self:
        """Label every row with solution `index`, and renumber its clusters by decreasing size."""
        solutions = run.search_result.solutions
        if not (isinstance(index, Integral) and 0 <= index < len(solutions)):
            raise InputError(
                f"There is no runner-up {index!r}; "
                f"{format_option('choose')} must be an integer from 0 to {len(solutions) - 1}."
            )
        solution = solutions[index]
        predictions, counts = run.build_pipeline(solution).predict_table(run.table)
        order = np.argsort(-counts.sizes, kind="stable")
        label_map = np.append(np.argsort(order), -1).astype(np.int32)  # The last entry maps -1 to itself.
        solution = replace(
            solution,
            stability=solution.stability[order],
            predictor=solution.predictor.renumber_clusters(label_map),
        )
        # Unlike `take`, fancy indexing does not convert all the labels to int64 at once.
        labels = label_map.astype(predictions.labels.dtype)[predictions.labels]
        predictions = predictions._replace(labels=labels)
        return cls(run, int(index), solution, predictions, counts._replace(sizes=counts.sizes[order]))

    @property
    def source(self) -> str:
        """The name of the input, without its suffix."""
        return self._run.table.name

    @property
    def verdict(self) -> Verdict:
        """Whether the clusters are "distinct" (separated by density dips), "overlapping" or "none"."""
        return self._run.search_result.verdict if self._uses_search_verdict else self._solution.verdict

    @property
    def evidence(self) -> str:
        """One sentence that justifies the verdict."""
        return self._run.search_result.evidence if self._uses_search_verdict else self._solution.reason

    @property
    def method(self) -> str:
        """The algorithm that produced the clusters."""
        return self._solution.method

    @property
    def noun(self) -> str:
        """What the labels denote: "cluster", or "segment" if the data has no cluster structure."""
        if self._run.search_result.verdict == "none" and "n_clusters" not in self._run.options:
            return "segment"
        return "cluster"

    @property
    def n_rows(self) -> int:
        """The number of input rows."""
        return len(self._predictions.labels)

    @property
    def n_clusters(self) -> int:
        """The number of clusters in `labels`, excluding noise."""
        return 1 if self.noun == "segment" else len(self.sizes)

    @cached_property
    def labels(self) -> IntArray:
        """Each row's cluster, in input order. 0 is the largest; -1 marks noise and unassigned rows."""
        if self.noun == "segment":
            return -self._predictions.is_unassigned.astype(np.int32)
        return self.segments

    @cached_property
    def segments(self) -> IntArray:
        """Each row's label in the best partition. It equals `labels` unless `noun` is "segment"."""
        return self._predictions.labels.astype(np.int32)

    @cached_property
    def confidence(self) -> FloatArray:
        """The confidence in each row's label, from 0 to 1; NaN for unassigned rows."""
        return self._predictions.confidence

    @property
    def outliers(self) -> BoolArray:
        """Whether each row is far from its cluster. Noise always is; a segment keeps its outliers."""
        return self._predictions.is_outlier

    @property
    def sizes(self) -> IntArray:
        """The number of rows in each cluster, in decreasing order."""
        return self._counts.sizes

    @property
    def n_noise(self) -> int:
        """The number of rows outside every cluster."""
        return self._counts.n_noise

    @property
    def n_unassigned(self) -> int:
        """The number of rows that are missing over half of the columns used."""
        return self._counts.n_unassigned

    @property
    def stability(self) -> FloatArray:
        """How well each cluster is recovered from resampled rows, from 0 to 1; see `chance_stability`."""
        return self._solution.stability

    @property
    def chance_stability(self) -> float:
        """The stability that the same method reaches on data without cluster structure."""
        return float(self._solution.null_stability)

    @property
    def names(self) -> tuple[str, ...]:
        """A short name for each label; see `rename`."""
        return merge_names(self._profiles.names, self._custom_names)

    @property
    def columns_used(self) -> list[str]:
        """The columns that were clustered."""
        return self._pipeline.preprocessor.used_columns

    @property
    def columns_skipped(self) -> dict[str, str]:
        """For each column that was not clustered, the reason."""
        return dict(self._pipeline.preprocessor.skipped_columns)

    @property
    def notes(self) -> list[str]:
        """What was assumed or changed in reading, in preprocessing and in the last `save_all`."""
        table_notes = self._run.table.get_notes(get_ignored_columns(self.columns_skipped))
        return [*table_notes, *self._pipeline.preprocessor.notes, *self._output_notes]

    @property
    def runners_up(self) -> pl.DataFrame:
        """Every solution that the search kept, with its score. Choice 0 is the default; see `choose`."""
        return pl.DataFrame(export_solutions(self._summarize_solutions()))

    @property
    def model(self) -> ClusterModel:
        """The model that labels new rows, as `covey.load` returns it."""
        return ClusterModel(self._make_model_record(self.names))

    def describe(self) -> pl.DataFrame:
        """Return one row per cluster, as in clusters.csv."""
        return build_cluster_table(self._build_summary(), self._profiles.get_table_columns())

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `covey cluster --json` prints."""
        return export_summary(self._build_summary())

    def choose(self, choice: int) -> Self:
        """Return the result for row `choice` of `runners_up`, without repeating the search."""
        return self._from_run(self._run, choice)

    def rename(self, names: Mapping[int, str]) -> Self:
        """Return a copy in which the labels in `names` have new names."""
        check_names(names, len(self.sizes), self.noun)
        return replace(self, _custom_names={**self._custom_names, **names})

    def assign(self, data: TableLike, **read_options: Any) -> IntArray:
        """Predict the cluster of each row of `data`; see `ClusterModel.assign`."""
        options = ReadOptions.from_keywords(self.assign, read_options)
        return assign_rows(self._make_model_record(names=()), data, options)

    def save(self, path: PathLike) -> None:
        """Write the model for `covey.load` and `covey assign`. It holds no input row."""
        check_not_input(self._input_paths, [path])
        self.model.save(path)

    def save_rows(self, path: PathLike) -> list[str]:
        """Write each input row with its label, confidence, cluster name and outlier flag.

        Parameters
        ----------
        path : path
            The output file: Parquet if it ends in .parquet, a workbook if in .xlsx, and otherwise CSV.

        Returns
        -------
        notes : list of str
            What was changed on output, such as cells escaped so that spreadsheets do not evaluate them.
        """
        names = self.names

        def get_prediction_columns(batch: Batch) -> Mapping[str, Any]:
            return self._predictions.select_rows(batch.rows).to_columns(self.noun, names)

        return write_rows(self._run.table, path, get_prediction_columns).notes

    def save_all(self, folder: PathLike, format: OutputFormat = "csv") -> list[Path]:
        """Write the rows, the cluster table, the model and the report, as `covey cluster` does.

        Parameters
        ----------
        folder : path
            The output directory. If any file cannot be written, its contents are left unchanged.
        format : {"csv", "parquet", "xlsx"}, default "csv"
            The format of the labeled rows.

        Returns
        -------
        paths : list of Path
            The files written, with the report last.
        """
        check_choice("format", format, get_args(OutputFormat))
        rows_name = f"rows.{format}"
        writers: Writers = {
            rows_name: lambda path: self._output_notes.extend(self.save_rows(path)),
            "clusters.csv": lambda path: write_csv(self.describe(), path),
            "model.covey": self.save,
            "report.html": self.save_report,  # Last, because writing the rows can add a note.
        }
        self._output_notes[:] = describe_stale_rows(folder, rows_name)
        return write_files_atomically(folder, writers, self._input_paths)

    def __repr__(self) -> str:
        return render_summary(self._build_summary())

    def __getstate__(self) -> dict[str, Any]:
        """Omit the cached inspection results, which are large and can be recomputed."""
        return {
            name: value for name, value in vars(self).items() if name not in ("_profiles", "_diagnostics")
        }

    def _render_report(self) -> str:
        from covey._reporting.cluster_report import render_report  # Deferred, since it imports Jinja.

        preprocessor = self._pipeline.preprocessor
        row_labels = self._run.row_labels
        options = dict(self._run.options)
        if self._solution_index:
            options["choose"] = self._solution_index
        report = ClusteringReport(
            summary=self._build_summary(),
            diagnostics=self._diagnostics,
            column_transforms=preprocessor.describe_transforms(self._pipeline.representation),
            descriptive_columns=preprocessor.descriptive_columns,
            label_column=None if row_labels is None else row_labels.name,
            input_name=self._run.input_name,
            options=options,
            custom_names=self._custom_names,
        )
        return render_report(report)

    def _build_summary(self) -> ClusteringSummary:
        """Return the summary record. It is not cached, since `save_all` changes `notes`."""
        return ClusteringSummary(
            noun=self.noun,
            verdict=self.verdict,
            search_verdict=self._run.search_result.verdict,
            evidence=self.evidence,
            method=self.method,
            n_clusters=self.n_clusters,
            counts=self._counts,
            n_searched=self._run.search_result.n_searched,
            n_described=len(self._run.sample.rows),
            stability=self.stability,
            null_stability=self.chance_stability,
            names=self.names,
            descriptions=self._profiles.descriptions,
            solutions=self._summarize_solutions(),
            columns_used=self.columns_used,
            columns_skipped=self.columns_skipped,
            notes=self.notes,
        )

    def _make_model_record(self, names: tuple[str, ...]) -> ModelRecord:
        schema = self._run.table.schema.select(self.columns_used)
        return ModelRecord(self._pipeline, names, self.noun, schema, self._histograms)

    def _summarize_solutions(self) -> list[SolutionSummary]:
        return [
            SolutionSummary(
                is_selected=index == self._solution_index,
                n_clusters=solution.n_clusters,
                verdict=solution.verdict,
                score=round(float(solution.score), 4),
                method=solution.method,
                representation=solution.representation,
                reason=solution.reason,
            )
            for index, solution in enumerate(self._run.search_result.solutions)
        ]

    @property
    def _input_paths(self) -> Sequence[Path]:  # type: ignore[override]
        return self._run.table.input_paths

    @property
    def _uses_search_verdict(self) -> bool:
        """False if `choose` or `n_clusters` selected the clusters, which then have their own verdict."""
        return self.noun == "segment" or not (self._solution_index or "n_clusters" in self._run.options)

    @property
    def _pipeline(self) -> ClusterPipeline:
        return self._run.build_pipeline(self._solution)

    @cached_property
    def _histograms(self) -> ColumnHistograms:
        preprocessor = self._pipeline.preprocessor
        return fit_histograms(preprocessor.columns, preprocessor.extract_values(self._run.sample.frame))

    @cached_property
    def _profiles(self) -> ClusterProfiles:
        sample = self._run.sample
        predictions = self._predictions.select_rows(sample.rows)
        return ClusterProfiles(
            sample, predictions, self._pipeline, self._run.row_labels, self._run.table.schema
        )

    @cached_property
    def _diagnostics(self) -> ClusterDiagnostics:
        pipelines = [self._run.build_pipeline(solution) for solution in self._run.search_result.solutions]
        pipelines[self._solution_index] = self._pipeline
        return compute_diagnostics(self._profiles, self.verdict, pipelines, MAX_POINTS)
