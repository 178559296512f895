"""Short, unique cluster names.

Each cluster has a list of candidate names, from short to specific, and gets the first that is unique.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from covey._results.clusters import DistinguishingFeature
from covey._utils.formatting import truncate_text

_MAX_CANDIDATES = 4
# The shortest name includes the second feature if that has over this fraction of the first one's strength.
_SECOND_FEATURE_RATIO = 0.5
_MAX_COLUMN_WIDTH = 28
_MAX_LEVEL_WIDTH = 24
_UNIT_SUFFIX = re.compile(r"(?<=\S)\s+\(.*\)$")  # As in "Body mass (g)".


def select_unique_names(candidates: Sequence[list[str]]) -> tuple[str, ...]:
    """Return one name per cluster. A cluster that runs out of candidates gets its label as a suffix."""
    if len(candidates) == 1:
        return ("all rows",)
    names = [cluster_candidates[0] for cluster_candidates in candidates]
    for index in range(1, _MAX_CANDIDATES + 1):
        name_counts = Counter(names)
        for cluster, cluster_candidates in enumerate(candidates):
            if name_counts[names[cluster]] == 1:
                continue
            if index < len(cluster_candidates):
                names[cluster] = cluster_candidates[index]
            else:
                names[cluster] = f"{cluster_candidates[0]} ({cluster})"
    return tuple(names)


def make_feature_names(
    features: Sequence[DistinguishingFeature], column_indices: Mapping[str, int]
) -> list[str]:
    """Return candidates such as "low age, high spend", with the columns in the order of `column_indices`."""
    if not features:
        return ["like the rest"]

    def join_features(n_features: int, with_values: bool = False) -> str:
        selected = sorted(features[:n_features], key=lambda feature: column_indices.get(feature.column, 0))
        return ", ".join(_format_feature(feature, with_values) for feature in selected)

    has_strong_second = (
        len(features) > 1 and features[1].strength > _SECOND_FEATURE_RATIO * features[0].strength
    )
    n_features = 2 if has_strong_second else 1
    return [join_features(n_features), join_features(n_features + 1), join_features(2, with_values=True)]


def make_location_names(latitude: float, longitude: float) -> list[str]:
    """Return candidates such as "around 48°N 2°E", with an increasing number of decimals."""
    longitude = (longitude + 180) % 360 - 180
    north_south = "S" if latitude < 0 else "N"
    east_west = "W" if longitude < 0 else "E"
    return [
        f"around {abs(latitude):.{decimals}f}°{north_south} {abs(longitude):.{decimals}f}°{east_west}"
        for decimals in range(_MAX_CANDIDATES)
    ]


def _format_feature(feature: DistinguishingFeature, with_value: bool) -> str:
    column = truncate_text(_UNIT_SUFFIX.sub("", feature.column).replace("_", " "), _MAX_COLUMN_WIDTH)
    if feature.kind == "level":
        return f"{column} is {truncate_text(feature.value, _MAX_LEVEL_WIDTH)}"
    return f"{column} near {feature.value}" if with_value else f"{feature.kind} {column}"
