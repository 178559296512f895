"""The terminal summary of `covey reduce`."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from covey._results.components import (
    ComponentSummary,
    DominantFeatures,
    ImageDetails,
    TableDetails,
    UMAPSummary,
    get_component_names,
)
from covey._utils.formatting import format_list, format_percent, pluralize, truncate_text

# These limits trade completeness for a summary that fits on one screen.
MAX_LISTED_COMPONENTS = 10
_MAX_USED_COLUMNS = 8
_MAX_SKIPPED_COLUMNS = 5
_MAX_DOMINANT_FEATURES = 3
_MAX_FEATURE_LENGTH = 28
_MAX_FIELD_LENGTH = 600


def format_headline(summary: ComponentSummary) -> str:
    """Return the sentence that starts the summary and the report, without its period."""
    subject = pluralize(summary.n_components, "component")
    verb = "keeps" if summary.n_components == 1 else "keep"
    rows = pluralize(summary.n_rows, summary.row_noun)
    return f"{subject} {verb} {summary.variance_kept:.2%} of the variance in {rows}"


def render_summary(summary: ComponentSummary) -> str:
    """Return the headline, the variance table, and a description of the input."""
    field_lines = _format_fields(_describe_input(summary.details), summary.notes)
    return "\n".join([f"{format_headline(summary)}.", "", *_format_variance_table(summary), "", *field_lines])


def format_umap_headline(summary: UMAPSummary) -> str:
    """Return the phrase that starts the summary and the report, without a period."""
    rows = pluralize(summary.n_rows, summary.row_noun)
    return f"A UMAP map of {rows} in {pluralize(summary.n_components, 'dimension')}"


def format_neighbor_recall(summary: UMAPSummary) -> str:
    """Return the sentence that says how faithful the embedding is."""
    recall = summary.neighbor_recall
    neighbors = pluralize(recall.n_neighbors, "nearest neighbor")
    return (
        f"Of each {summary.row_noun}'s {neighbors}, {format_percent(recall.recall)} are also its nearest on "
        f"the map, against {format_percent(recall.null_recall)} by chance."
    )


def render_umap_summary(summary: UMAPSummary) -> str:
    """Return the headline, the neighbor recall with a caution, and a description of the input."""
    caution = "The axes measure nothing, and the sizes of groups and the gaps between them are distorted."
    fields = [*_describe_input(summary.details), ("Distance", summary.distance_description)]
    lines = [f"{format_umap_headline(summary)}.", "", format_neighbor_recall(summary), caution, ""]
    return "\n".join(lines + _format_fields(fields, summary.notes))


def _format_fields(fields: Sequence[tuple[str, str]], notes: Sequence[str]) -> list[str]:
    fields = [*fields, *(("Note", note) for note in notes)]
    return [f"{title:12}{truncate_text(text, _MAX_FIELD_LENGTH)}" for title, text in fields]


def _format_variance_table(summary: ComponentSummary) -> list[str]:
    n_listed = min(summary.n_components, MAX_LISTED_COMPONENTS)
    ratios = summary.variance_ratio[:n_listed]
    cumulative_ratios = np.minimum(ratios.cumsum(), 1)

    lines = [f"{'':5}{'Share':>7}{'Total':>8}"]
    for name, ratio, cumulative_ratio, features in zip_longest(
        get_component_names(n_listed), ratios.tolist(), cumulative_ratios.tolist(), summary.dominant_features
    ):
        description = "" if features is None else _format_dominant_features(features)
        line = f"{name:5}{format_percent(ratio):>7}{format_percent(cumulative_ratio):>8}  {description}"
        lines.append(line.rstrip())
    if summary.n_components > n_listed:
        lines.append(f"and {summary.n_components - n_listed:,} more")
    return lines


def _format_dominant_features(features: DominantFeatures) -> str:
    """Return text such as "high mass and length; low depth"."""
    phrases = []
    for direction, names in (("high", features.positive), ("low", features.negative)):
        if names:
            truncated = [truncate_text(name, _MAX_FEATURE_LENGTH) for name in names]
            phrases.append(f"{direction} {format_list(truncated, _MAX_DOMINANT_FEATURES)}")
    return "; ".join(phrases)


def _describe_input(details: TableDetails | ImageDetails) -> list[tuple[str, str]]:
    """Return (title, text) pairs about the columns or the images."""
    if isinstance(details, ImageDetails):
        mode = "color" if details.is_color else "gray"
        return [("Images", f"{details.width} × {details.height} pixels, {mode}")]
    used = format_list([truncate_text(name) for name in details.column_transforms], _MAX_USED_COLUMNS)
    units = "standardized" if details.is_standardized else "in their own units"
    fields = [("Used", f"{used}, {units}")]
    if details.skipped_columns:
        skipped = [f"{truncate_text(name)} ({reason})" for name, reason in details.skipped_columns.items()]
        fields.append(("Left out", format_list(skipped, _MAX_SKIPPED_COLUMNS)))
    return fields
