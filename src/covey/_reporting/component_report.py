"""The HTML reports of `covey reduce`: the map and, for PCA, the variance and the loadings or the images."""

from collections.abc import Mapping
from itertools import combinations, zip_longest
from typing import Any

import numpy as np
from PIL import Image

from covey._reporting import page
from covey._reporting.charts import Axis, Series, View, layout_chart, layout_scatter, to_data_uri
from covey._reporting.component_summary import format_headline, format_neighbor_recall, format_umap_headline
from covey._reporting.contact_sheet import (
    Tile,
    make_component_tiles,
    make_reconstruction_tiles,
    resize_for_display,
)
from covey._results.components import (
    ColorGroups,
    ComponentReport,
    ComponentSummary,
    ImagePreviews,
    LoadingProfile,
    ScoreSample,
    UMAPReport,
    UMAPSummary,
    get_component_names,
    get_umap_names,
)
from covey._utils.arrays import FloatArray
from covey._utils.formatting import format_number, format_percent, pluralize, truncate_text
from covey._utils.parameters import format_option

# A sequential palette from dark to light, based on viridis.
_BIN_COLORS = ("#440154", "#3b528b", "#21918c", "#5ec962", "#dfc600")
# The variance chart continues past the kept components, to show what more would add.
_MIN_CHARTED_COMPONENTS = 20
# Pixels on the longer side. These trade detail for the size of the page; larger images are JPEG.
_MAX_THUMBNAIL_SIZE = 256
_MAX_PNG_SIZE = 128


def render_report(report: ComponentReport) -> str:
    """Return the report as one self-contained HTML page."""
    summary = report.summary
    names = get_component_names(report.score_sample.scores.shape[1])
    axes = {
        name: Axis(f"{name}, {format_percent(ratio)} of the variance")
        for name, ratio in zip(names, summary.variance_ratio, strict=False)
    }
    context = {
        "summary": summary,
        "headline": format_headline(summary),
        "variance_chart": _build_variance_chart(summary),
        "score_plot": _build_score_plot(summary, report.score_sample, axes),
    }
    if report.previews is not None:
        thumbnails = _build_thumbnails(report.previews, summary.variance_ratio)
        return page.render_template("components_images.html", **context, thumbnails=thumbnails)
    loadings = None if report.loadings is None else _format_loadings(report.loadings, summary.variance_ratio)
    return page.render_template("components_table.html", **context, loadings=loadings)


def render_umap_report(report: UMAPReport) -> str:
    """Return the report of a UMAP embedding. Its axes have no ticks, since the coordinates have no units."""
    summary = report.summary
    axes = {name: Axis(name, ticks={}) for name in get_umap_names(report.score_sample.scores.shape[1])}
    return page.render_template(
        "components_umap.html",
        summary=summary,
        noun=summary.row_noun,
        headline=format_umap_headline(summary),
        recall=format_neighbor_recall(summary),
        score_plot=_build_score_plot(summary, report.score_sample, axes),
        mosaic=None if report.mosaic is None else to_data_uri(report.mosaic, "jpeg"),
    )


def _build_variance_chart(summary: ComponentSummary) -> Any:
    n_kept = summary.n_components
    variance_kept = summary.variance_kept
    ratios = summary.variance_ratio[: max(2 * n_kept, _MIN_CHARTED_COMPONENTS)]
    counts = np.arange(1, len(ratios) + 1)
    series = [
        Series(counts, ratios, "bars", "Each component"),
        Series(counts, ratios.cumsum(), "line", "Cumulative", 1),
        Series([n_kept, n_kept, 1], [0, variance_kept, variance_kept], "dashed", f"The {n_kept:,} kept", 2),
    ]
    y_axis = Axis("Share of the variance", (0, 1.03), as_percent=True)
    return layout_chart(series, Axis("Component"), y_axis, 1.5)


def _build_score_plot(
    summary: ComponentSummary | UMAPSummary, sample: ScoreSample, axes: Mapping[str, Axis]
) -> dict[str, Any]:
    noun = summary.row_noun
    groups = sample.rows.color_groups
    legend = {} if groups is None else _format_legend(groups)
    names = [
        f"{noun} {row_index + 1}" if name is None else truncate_text(name)
        for row_index, name in zip_longest(sample.rows.indices, sample.rows.labels)
    ]
    layout = layout_scatter(
        _build_views(sample.scores, axes),
        None if groups is None else groups.codes,
        legend,
        names=names,
        annotated=sample.annotated_indices,
    )
    identifier = "name" if sample.rows.labels else f"number, or name them with {format_option('label')}"
    caption = f"Similar {noun}s lie close together. Point at one to see its {identifier}."
    if len(names) < summary.n_rows:
        caption += f" A sample of {pluralize(len(names), noun)} is drawn."
    return {
        "layout": layout,
        "legend": legend,
        "bin_colors": _BIN_COLORS if groups is not None and groups.bins else (),
        "title": "Map" if groups is None else f"Map, colored by {truncate_text(groups.column)}",
        "caption": caption,
    }


def _build_views(scores: FloatArray, axes_by_name: Mapping[str, Axis]) -> list[View]:
    """Return a view of each pair of components, or of a single component against the row order."""
    n_rows, n_components = scores.shape
    names = list(axes_by_name)
    axes = list(axes_by_name.values())
    if n_components == 1:
        return [View(np.c_[scores, np.arange(n_rows)], axes[0], Axis("In input order", ticks={}))]
    return [
        View(scores[:, [i, j]], axes[i], axes[j], f"{names[i]} and {names[j]}", same_units=True)
        for i, j in combinations(range(n_components), 2)
    ]


def _format_legend(groups: ColorGroups) -> dict[int, str]:
    """Return the text for each group code."""
    ranges = [f"{_format_value(low)} to {_format_value(high)}" for low, high in groups.bins]
    legend = dict(enumerate(ranges or groups.categories))
    if groups.remainder is not None:
        legend[-1] = groups.remainder
    return legend


def _format_value(value: object) -> str:
    return format_number(value) if isinstance(value, float) else str(value)


def _format_loadings(profile: LoadingProfile, variance_ratio: FloatArray) -> dict[str, Any]:
    """Return the arguments of the macros that draw the bar charts and the heat map."""
    names = get_component_names(profile.matrix.shape[1])
    bar_charts = []
    for name, ratio, loadings in zip(names, variance_ratio, profile.top_loadings, strict=False):
        bars = [(feature, loading, f"{loading:z.2f}") for feature, loading in loadings]
        bar_charts.append((f"{name}: {format_percent(ratio)} of the variance", bars))
    return {
        "bar_charts": bar_charts,
        "heat_map": (profile.feature_names, names, profile.matrix.tolist()),
        "is_truncated": profile.is_truncated,
    }


def _build_thumbnails(previews: ImagePreviews, variance_ratio: FloatArray) -> dict[str, Any]:
    mean_tile = Tile(Image.fromarray(previews.mean), "The mean")
    component_tiles = [mean_tile, *make_component_tiles(previews, variance_ratio)]
    return {
        "components": [_encode_tile(tile) for tile in component_tiles],
        "reconstructions": [list(map(_encode_tile, row)) for row in make_reconstruction_tiles(previews)],
    }


def _encode_tile(tile: Tile) -> tuple[str, str]:
    """Return the tile's data URI and its caption."""
    pixels = np.asarray(resize_for_display(tile.image, _MAX_THUMBNAIL_SIZE))
    return to_data_uri(pixels, "png" if max(tile.image.size) <= _MAX_PNG_SIZE else "jpeg"), tile.caption
