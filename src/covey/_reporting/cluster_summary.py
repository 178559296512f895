"""Renders the terminal summary of a clustering, and the sentences that it shares with the report."""

from collections.abc import Sequence
from textwrap import fill

from covey._io.tables.vectors import collapse_vector_columns
from covey._results.cluster_pipeline import NOISE_NAME, UNASSIGNED_NAME, LabelCounts
from covey._results.clusters import ClusteringSummary, SolutionSummary
from covey._utils.arrays import FloatArray
from covey._utils.formatting import format_list, format_percent, pluralize, truncate_text

_LINE_WIDTH = 100
_HEADING_WIDTH = 12
_MAX_LISTED_CLUSTERS = 15
_MAX_LISTED_REASONS = 6
_ADVICE = {
    "distinct": "The groups come from the data, not from the method.",
    "overlapping": "Rows near a border could go either way.",
    "none": "Segments can still be useful, but their borders are a choice, not a finding.",
}


def render_summary(summary: ClusteringSummary) -> str:
    """Return the text that `print(result)` and `covey cluster` show."""
    lines = [
        format_headline(summary),
        fill(f"{summary.evidence} {format_advice(summary)}", _LINE_WIDTH),
        "",
        *format_count_table(summary.noun, summary.names, summary.counts, summary.stability),
        "",
    ]
    indent = " " * _HEADING_WIDTH
    for heading, paragraphs in _build_sections(summary).items():
        for index, paragraph in enumerate(paragraphs):
            prefix = heading.ljust(_HEADING_WIDTH) if index == 0 else indent
            text = truncate_text(paragraph, 2000)
            lines.append(fill(text, _LINE_WIDTH, initial_indent=prefix, subsequent_indent=indent))
    return "\n".join(lines)


def format_headline(summary: ClusteringSummary) -> str:
    n_labels = len(summary.names)
    rows = pluralize(summary.counts.n_rows, "row")
    if summary.noun == "segment":
        headline = f"No natural clusters in {rows}"
        return f"{headline}, but they can be cut into {n_labels} segments" if n_labels > 1 else headline
    if summary.verdict == "none":
        headline = f"{pluralize(n_labels, 'cluster')} in {rows}, as asked"
        return f"{headline}, but not natural ones" if n_labels > 1 else headline
    return f"{pluralize(n_labels, summary.verdict + ' cluster')} in {rows}"


def format_advice(summary: ClusteringSummary) -> str:
    """Return what the verdict implies, and the verdict of the unconstrained search if that differs."""
    sentences = []
    if len(summary.names) > 1:
        sentences.append(_ADVICE[summary.verdict])
    if summary.search_verdict != summary.verdict:
        adjective = "no" if summary.search_verdict == "none" else summary.search_verdict
        sentences.append(f"By default, covey finds {adjective} clusters here.")
    return " ".join(sentences)


def format_solution_title(solution: SolutionSummary, noun: str) -> str:
    """Return a title such as "3 distinct clusters" or "4 segments"."""
    if solution.verdict == "none" or noun == "segment":
        return pluralize(solution.n_clusters, "segment")
    return pluralize(solution.n_clusters, f"{solution.verdict} cluster")


def format_count_table(
    noun: str, names: Sequence[str], counts: LabelCounts, stability: FloatArray | None = None
) -> list[str]:
    """Return the lines of an aligned table of the largest clusters."""

    def format_row(label: object, count: int, name: str, stability_text: str = "") -> list[str]:
        return [str(label), f"{count:,}", format_percent(count / counts.n_rows), stability_text, name]

    rows = [[noun.capitalize(), "Rows", "Share", "Stability", "Name"]]
    for label, name in enumerate(names[:_MAX_LISTED_CLUSTERS]):
        stability_text = "" if stability is None else format_percent(stability[label])
        rows.append(format_row(label, counts.sizes[label], name, stability_text))
    unlisted_sizes = counts.sizes[_MAX_LISTED_CLUSTERS:]
    if unlisted_sizes.size:
        rows.append(format_row("", unlisted_sizes.sum(), f"({len(unlisted_sizes)} more)"))
    if counts.n_noise:
        rows.append(format_row(-1, counts.n_noise, NOISE_NAME))
    if counts.n_unassigned:
        rows.append(format_row(-1, counts.n_unassigned, UNASSIGNED_NAME))
    # The name is last and unpadded, since its display width depends on the script.
    n_aligned_columns = 3 if stability is None else 4
    widths = [max(len(row[index]) for row in rows) for index in range(n_aligned_columns)]
    return ["  ".join(["", *map(str.rjust, row, widths), truncate_text(row[-1], 80)]) for row in rows]


def _build_sections(summary: ClusteringSummary) -> dict[str, Sequence[str]]:
    """Return the paragraphs below the table, by heading."""
    null_stability = format_percent(summary.null_stability)
    stability_note = f"how much comes back in other samples; chance alone gives {null_stability}"
    used_names = collapse_vector_columns(dict.fromkeys(summary.columns_used, ""))
    return {
        "Stability": [stability_note] if len(summary.names) > 1 else [],
        "Method": [summary.method],
        "Used": [format_list([truncate_text(name) for name in used_names], 12)],
        "Left out": _format_skipped_columns(summary),
        "Runners-up": [
            f"{index}: {format_solution_title(solution, summary.noun)} ({solution.method})"
            for index, solution in enumerate(summary.solutions)
            if not solution.is_selected
        ],
        "Notes": summary.notes,
    }


def _format_skipped_columns(summary: ClusteringSummary) -> list[str]:
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in collapse_vector_columns(summary.columns_skipped).items():
        names_by_reason.setdefault(reason, []).append(truncate_text(name))
    paragraphs = [f"{format_list(names, 4)} ({reason})" for reason, names in names_by_reason.items()]
    if len(paragraphs) > _MAX_LISTED_REASONS:
        return [*paragraphs[:_MAX_LISTED_REASONS], "and more; the report lists them"]
    return paragraphs
