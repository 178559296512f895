"""Converts a clustering to JSON data and tables. The keys and column names here are public."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from covey._results.clusters import ClusteringSummary, SolutionSummary
from covey._utils.arrays import Array


def export_summary(summary: ClusteringSummary) -> dict[str, Any]:
    """Return the object that `covey cluster --json` prints."""
    clusters = _export_clusters(summary)
    return {
        "n_rows": summary.counts.n_rows,
        "n_clusters": summary.n_clusters,
        "verdict": summary.verdict,
        "evidence": summary.evidence,
        "method": summary.method,
        "n_noise": summary.counts.n_noise,
        "n_unassigned": summary.counts.n_unassigned,
        "n_rows_described": summary.n_described,
        "columns_used": summary.columns_used,
        "columns_skipped": summary.columns_skipped,
        "clusters": clusters if summary.noun == "cluster" else [],
        "segments": clusters if summary.noun == "segment" else [],
        "runners_up": export_solutions(summary.solutions),
        "notes": summary.notes,
    }


def export_solutions(solutions: Sequence[SolutionSummary]) -> list[dict[str, Any]]:
    """Return the rows of `runners_up`."""
    return [
        {
            "choice": index,
            "chosen": solution.is_selected,
            "n_clusters": solution.n_clusters,
            "verdict": solution.verdict,
            "score": solution.score,
            "method": solution.method,
            "geometry": solution.representation,
            "reason": solution.reason,
        }
        for index, solution in enumerate(solutions)
    ]


def build_cluster_table(summary: ClusteringSummary, statistics: Mapping[str, Array]) -> pl.DataFrame:
    """Return the contents of clusters.csv: the descriptions, followed by the per-cluster `statistics`."""
    rows = [
        {key: "; ".join(value) if isinstance(value, list) else value for key, value in cluster.items()}
        for cluster in _export_clusters(summary)
    ]
    columns = {name: pl.Series(values, nan_to_null=True) for name, values in statistics.items()}
    table = pl.DataFrame(rows, infer_schema_length=None).hstack(pl.DataFrame(columns))
    return table.with_columns(pl.col(pl.Float64).round_sig_figs(10))


def _export_clusters(summary: ClusteringSummary) -> list[dict[str, Any]]:
    clusters = []
    for label, description in enumerate(summary.descriptions):
        size = int(summary.counts.sizes[label])
        rule = description.rule
        clusters.append(
            {
                summary.noun: label,
                "name": summary.names[label],
                "rows": size,
                "share": round(size / summary.counts.n_rows, 6),
                "stability": _round_fraction(summary.stability[label]),
                "chance_stability": _round_fraction(summary.null_stability),
                "set_apart_by": list(map(str, description.features)),
                "also": list(map(str, description.descriptive_features)),
                "rule": rule.text if rule else None,
                "rule_precision": _round_fraction(rule.precision) if rule else None,
                "rule_recall": _round_fraction(rule.recall) if rule else None,
                "typical_rows": list(description.typical_rows),
            }
        )
    return clusters


def _round_fraction(fraction: float) -> float | None:
    """Round to 4 decimals. JSON has no NaN, so that becomes None."""
    return round(float(fraction), 4) if np.isfinite(fraction) else None
