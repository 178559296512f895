"""The layout of the panels that compare one column across clusters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from covey._reporting.cluster_axes import build_column_axis
from covey._results.cluster_diagnostics import Histograms, LevelFrequencies
from covey._utils.formatting import format_percent

_HISTOGRAM_HEIGHT = 20  # The height of the viewBox in clusters.html.
_MAX_TICKS = 4


def layout_panel(distribution: LevelFrequencies | Histograms, labels: Sequence[int]) -> dict[str, Any]:
    """Return the argument of the `panel` macro, with one row for each of `labels`."""
    if isinstance(distribution, Histograms):
        return _layout_histograms(distribution, labels)
    return {
        "name": distribution.name,
        "kind": "rate" if distribution.is_binary else "levels",
        "levels": distribution.levels,
        "has_more_levels": distribution.has_more_levels,
        "rows": list(zip(labels, distribution.fractions.tolist(), strict=True)),
        "overall": distribution.overall_fractions.tolist(),
    }


def _layout_histograms(histograms: Histograms, labels: Sequence[int]) -> dict[str, Any]:
    scale = histograms.scale
    max_counts = np.maximum(histograms.counts.max(axis=1, keepdims=True), 1)
    bar_tops = _HISTOGRAM_HEIGHT - np.ceil(_HISTOGRAM_HEIGHT * histograms.counts / max_counts).astype(int)
    # An SVG outline with a placeholder for the top of each bar.
    steps = "".join(f"V{{}}H{edge:.3g}" for edge in histograms.edges[1:])
    path_template = f"M{histograms.edges[0]:.3g} {_HISTOGRAM_HEIGHT}{steps}V{_HISTOGRAM_HEIGHT}z"
    totals = histograms.total_fractions
    return {
        "name": scale.name,
        "kind": "histograms",
        "ticks": build_column_axis(scale, _MAX_TICKS).ticks,
        "is_log": bool(scale.asinh_scale),
        "center_statistic": histograms.center_statistic,
        "has_totals": totals is not None,
        "rows": [
            (
                label,
                path_template.format(*bar_tops[index]),
                scale.value_format.format_value(histograms.centers[index]),
                "" if totals is None else format_percent(totals[index]),
            )
            for index, label in enumerate(labels)
        ],
    }
