"""Renders the HTML report of a clustering."""

import shlex
from typing import Any

from covey._io.tables.vectors import collapse_vector_columns
from covey._reporting.charts import layout_scatter
from covey._reporting.cluster_map import build_view, layout_thumbnail
from covey._reporting.cluster_panels import layout_panel
from covey._reporting.cluster_summary import format_advice, format_headline, format_solution_title
from covey._reporting.page import render_template
from covey._results.cluster_diagnostics import ClusteringReport, DataQuality
from covey._results.cluster_pipeline import NOISE_NAME
from covey._utils.formatting import format_list, pluralize, truncate_text
from covey._utils.parameters import format_option, format_options_as_flags

# This keeps the report under 3 MB.
_MAX_LISTED_COLUMNS = 1000
_CELL_DIGITS = 6


def render_report(report: ClusteringReport) -> str:
    """Return the report as one self-contained HTML page."""
    summary = report.summary
    cluster_map = report.diagnostics.map
    distributions = report.diagnostics.distributions
    views = [build_view(view) for view in cluster_map.views]
    titles = {
        label: f"{summary.noun.capitalize()} {label}: {name}" for label, name in enumerate(summary.names)
    }
    return render_template(
        "clusters.html",
        summary=summary,
        title=report.input_name or "",
        headline=format_headline(summary),
        advice=format_advice(summary),
        n_drawn=len(cluster_map.labels),
        map=layout_scatter(
            views,
            cluster_map.labels,
            titles | {-1: NOISE_NAME.capitalize()},
            names=cluster_map.row_names,
            group_labels={label: str(label) for label in titles} if len(titles) > 1 else None,
        ),
        cards=[_layout_card(report, label) for label in range(len(report.diagnostics.intervals))],
        used_panels=[layout_panel(column, distributions.labels) for column in distributions.used],
        descriptive_panels=[
            layout_panel(column, distributions.labels) for column in distributions.descriptive
        ],
        n_omitted_columns=distributions.n_omitted,
        solutions=[
            (
                solution,
                format_solution_title(solution, summary.noun),
                # The selected solution is already numbered by size, and must match the main map.
                layout_thumbnail(views[0], labels, sort_by_size=not solution.is_selected),
            )
            for solution, labels in zip(summary.solutions, cluster_map.solution_labels, strict=True)
        ],
        quality=report.diagnostics.data_quality,
        **_format_quality_tables(report.diagnostics.data_quality),
        columns=_format_column_roles(report),
        python=_format_python_script(report),
        command=_format_command(report),
    )


def _layout_card(report: ClusteringReport, label: int) -> dict[str, Any]:
    description = report.summary.descriptions[label]
    # The summary line has room for one named row, or two row numbers.
    n_examples = 1 if report.diagnostics.has_row_names else 2
    return {
        "label": label,
        "name": report.summary.names[label],
        "has_features": bool(description.features),
        "intervals": report.diagnostics.intervals[label],
        "rule": description.rule,
        "typical_names": description.typical_rows[:n_examples],
        "typical_rows": description.typical_rows,
    }


def _format_quality_tables(quality: DataQuality) -> dict[str, Any]:
    return {
        "outliers": [
            (
                outlier.row_name,
                truncate_text(outlier.column),
                outlier.value_format.format_value(outlier.value, _CELL_DIGITS),
                " to ".join(map(outlier.value_format.format_value, outlier.percentiles)),
            )
            for outlier in quality.outliers
        ],
        "duplicates": [format_list([str(row + 1) for row in rows]) for rows in quality.duplicates],
        "correlated_columns": [
            (
                format_list([truncate_text(name) for name in names], 12),
                pluralize(len(names), "column"),
                f"{correlation:.2f}",
            )
            for names, correlation in quality.correlated_columns
        ],
    }


def _format_column_roles(report: ClusteringReport) -> list[tuple[str, str, str]]:
    """Return each column's name and role, and its transform or the reason that it was skipped."""
    transforms = collapse_vector_columns(report.column_transforms)
    reasons = collapse_vector_columns(report.summary.columns_skipped)
    roles = dict.fromkeys(report.descriptive_columns, "describes them")
    if report.label_column is not None:
        roles[report.label_column] = "names the rows"
    rows = [(name, f"forms the {report.summary.noun}s", transform) for name, transform in transforms.items()]
    rows += [(name, roles.get(name, "left out"), reason) for name, reason in reasons.items()]
    listed_rows = [
        (truncate_text(name, 120), role, truncate_text(text, 200))
        for name, role, text in rows[:_MAX_LISTED_COLUMNS]
    ]
    if len(rows) > _MAX_LISTED_COLUMNS:
        listed_rows.append((f"{len(rows) - _MAX_LISTED_COLUMNS:,} more", "", "--json lists them"))
    return listed_rows


def _format_python_script(report: ClusteringReport) -> str:
    """Return Python code that reproduces the result."""
    arguments = ["data" if report.input_name is None else repr(report.input_name)]
    arguments += [f"{keyword}={value!r}" for keyword, value in report.options.items()]
    call = f"covey.find_clusters({', '.join(arguments)})"
    if report.custom_names:
        call += f".rename({dict(report.custom_names)!r})"
    return f"import covey\n\nresult = {call}\nresult.save_all('clusters')"


def _format_command(report: ClusteringReport) -> str:
    """Return the command line that reproduces the result, or "" if the input was not a file."""
    if report.input_name is None:
        return ""
    arguments = ["covey", "cluster", report.input_name]
    for keyword, value in report.options.items():
        with format_options_as_flags():
            flag = format_option(keyword)
        if isinstance(value, bool):  # A flag without a value, which is off by default.
            if value:
                arguments.append(flag)
            continue
        items = list(map(str, value if isinstance(value, list | tuple) else [value]))
        # If an item contains a comma, the flag is repeated for each item instead.
        if not any("," in item for item in items):
            separator = "-" if keyword == "n_clusters" else ","
            items = [separator.join(items)]
        for item in items:
            arguments += [flag, item]
    for label, name in report.custom_names.items():
        arguments += ["--name", f"{label}={name}"]
    return shlex.join(arguments)
