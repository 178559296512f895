"""The cluster colors of plots and reports. This module must not import matplotlib."""

# Six Okabe-Ito colors, extended by farthest-point sampling in Oklab under normal vision and simulated
# protanopia, deuteranopia and tritanopia.
CLUSTER_COLORS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#333377",
    "#771100",
    "#9977ee",
    "#77ee88",
    "#885577",
    "#aa3322",
)
NOISE_COLOR = "#b9bcc3"


def get_cluster_color(label: int) -> str:
    """Return the hex color of `label`. Negative labels are noise, and the palette repeats cyclically."""
    return NOISE_COLOR if label < 0 else CLUSTER_COLORS[label % len(CLUSTER_COLORS)]
