"""Column selection: which columns are features, which are only profiled, and which are skipped."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from covey._io.tables.column_names import make_unknown_name_error, normalize_name
from covey._io.tables.vectors import MIN_EMBEDDING_LENGTH, get_vector_name
from covey._preprocessing.column_types import (
    MAX_CATEGORY_LEVELS,
    MAX_DISCRETE_LEVELS,
    ColumnProfile,
    SemanticType,
)
from covey._preprocessing.encoding import get_dtype_kind
from covey._utils.exceptions import InputError
from covey._utils.formatting import format_list, pluralize, quote_text
from covey._utils.parameters import format_option

Purpose = Literal["cluster", "reduce", "features"]
ColumnNames = str | int | Sequence[str | int] | None

# Among this many measurements, no single column can dominate the result, however few levels it has.
MIN_WIDE_COLUMNS = 30

_INDEX_WORDS = {"", "column", "unnamed", "index", "idx", "row", "rownames", "no", "nr", "rank"}
_LOCATION_WORDS = {
    *("geo", "gps", "location", "loc", "position", "pos", "coord", "coords", "coordinates", "point", "map"),
    *("deg", "degrees", "decimal", "dd", "wgs", "center", "centroid", "start", "end", "pickup", "dropoff"),
    *("origin", "home", "site", "station", "city", "store", "address"),
}
_TARGET_SUFFIXES = {"label", "class", "target"}
_NUMERIC_TYPES = (SemanticType.MEASUREMENT, SemanticType.RATING, SemanticType.FLAG)
_DESCRIPTIVE_TYPES = (*_NUMERIC_TYPES, SemanticType.CATEGORY, SemanticType.DATE, SemanticType.TIME_OF_DAY)
_ROW_NAME_TYPES = (SemanticType.NAME, SemanticType.IDENTIFIER, SemanticType.FREE_TEXT)  # Best first.


class ColumnSelection(NamedTuple):
    """The profiles of the feature columns. The other fields are as in `TablePreprocessor`."""

    used: list[ColumnProfile]
    skipped_columns: dict[str, str]
    descriptive_columns: list[str]
    name_column: str | None
    coordinates: tuple[str, ...] | None


def resolve_columns(selectors: ColumnNames, names: Sequence[str]) -> list[str]:
    """Return the entries of `names` that `selectors` match, or raise InputError.

    A selector is a column index, a name, or a comma-separated list of names. Names ignore case and extra
    whitespace, and a vector's name selects all of its elements.
    """
    exact_names = set(names)
    names_by_key: dict[str, list[str]] = {}
    for name in names:
        if vector_name := get_vector_name(name):
            names_by_key.setdefault(normalize_name(vector_name), []).append(name)
    names_by_key |= {normalize_name(name): [name] for name in names}

    def match_selector(selector: str | int) -> list[str]:
        if str(selector) in exact_names:
            return [str(selector)]
        if not isinstance(selector, str):
            if not -len(names) <= selector < len(names):
                raise InputError(f"There is no column {selector}; the indices are 0 to {len(names) - 1}.")
            return [names[selector]]
        if matches := names_by_key.get(normalize_name(selector)):
            return matches
        if "," not in selector:
            raise make_unknown_name_error("column", selector.strip(), names)
        return [name for item in selector.split(",") if item.strip() for name in match_selector(item)]

    if selectors is None:
        return []
    if isinstance(selectors, str | int):
        selectors = [selectors]
    return list(dict.fromkeys(name for selector in selectors for name in match_selector(selector)))


def get_ignored_columns(skipped_columns: Mapping[str, str]) -> list[str]:
    """Return the columns that `ignore` excluded, as `Table.get_notes` takes them."""
    return [name for name, reason in skipped_columns.items() if reason == SemanticType.IGNORED.value]


def select_feature_columns(
    profiles: Sequence[ColumnProfile], columns: ColumnNames, describe: ColumnNames, purpose: Purpose
) -> ColumnSelection:
    """Select `columns`, or by default the columns that suit `purpose`, unless ignored or in `describe`."""
    by_name = {profile.name: profile for profile in profiles}
    ignored_names = {profile.name for profile in profiles if profile.semantic_type == SemanticType.IGNORED}
    described_names = set(resolve_columns(describe, list(by_name)))
    excluded_names = ignored_names | described_names
    requested_names = resolve_columns(columns, list(by_name))
    candidates = [by_name[name] for name in requested_names or by_name if name not in excluded_names]
    coordinates = [] if purpose == "features" else _find_coordinates(candidates)
    if requested_names:
        _check_usable(candidates)
        used = candidates
    elif purpose == "features":
        used = _select_predictors(candidates)
    else:
        used = _select_unsupervised(candidates, coordinates, purpose)

    used_names = {profile.name for profile in used}
    skipped = {}
    for name, profile in by_name.items():
        if name in used_names:
            continue
        if name in ignored_names:
            skipped[name] = SemanticType.IGNORED.value
        elif name in described_names:
            skipped[name] = (
                "describes only"
                if profile.semantic_type in _DESCRIPTIVE_TYPES
                else profile.semantic_type.value
            )
        elif requested_names:
            skipped[name] = "not chosen"
        else:
            skipped[name] = _describe_exclusion(profile, coordinates, used_names)
            if purpose == "cluster" and profile.semantic_type in _DESCRIPTIVE_TYPES:
                skipped[name] += "; describes only"
    if not used:
        raise _make_no_columns_error(profiles, skipped)

    if purpose == "cluster" and used_names == {profile.name for profile in coordinates}:
        used = coordinates  # The "sphere" representation needs the latitude first.
    return ColumnSelection(
        used=used,
        skipped_columns=skipped,
        descriptive_columns=[name for name in skipped if by_name[name].semantic_type in _DESCRIPTIVE_TYPES],
        name_column=_select_name_column([by_name[name] for name in skipped if name not in described_names]),
        coordinates=tuple(profile.name for profile in _find_coordinates(profiles)) or None,
    )


def list_usable_columns(
    profiles: Sequence[ColumnProfile], used_names: Collection[str], describe: ColumnNames
) -> list[ColumnProfile]:
    """Return the used columns and the discrete ones that could join them, except class labels."""
    described_names = resolve_columns(describe, [profile.name for profile in profiles])

    def could_join(profile: ColumnProfile) -> bool:
        return (
            profile.semantic_type in (SemanticType.RATING, SemanticType.FLAG, SemanticType.CATEGORY)
            and profile.n_distinct <= MAX_CATEGORY_LEVELS
            and profile.name not in described_names
            and not _is_class_label(profile)
        )

    return [profile for profile in profiles if profile.name in used_names or could_join(profile)]


def _check_usable(profiles: Sequence[ColumnProfile]) -> None:
    for profile in profiles:
        if profile.semantic_type in (SemanticType.EMPTY, SemanticType.UNSUPPORTED):
            raise InputError(
                f"Column {quote_text(profile.name)} is {profile.semantic_type.value}; "
                f"remove it from {format_option('columns')}."
            )


def _make_no_columns_error(profiles: Sequence[ColumnProfile], skipped: dict[str, str]) -> InputError:
    if not any(
        profile.n_distinct > 1 or profile.semantic_type == SemanticType.IGNORED for profile in profiles
    ):
        rows = pluralize(len(profiles[0].series) if profiles else 0, "row")
        return InputError(f"The table has {rows}, and no column with two different values.")
    reasons = format_list([f"{quote_text(name)}: {reason}" for name, reason in skipped.items()])
    return InputError(f"No column is left to use ({reasons}); select some with {format_option('columns')}.")


def _select_predictors(candidates: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    """Select the columns that could predict a target, including counters not named like an index."""
    has_default_names = all(profile.name_words == ["column"] for profile in candidates)

    def is_predictor(profile: ColumnProfile) -> bool:
        if profile.semantic_type == SemanticType.ROW_NUMBER:
            return has_default_names or not _INDEX_WORDS.intersection(profile.name_words)
        if profile.semantic_type == SemanticType.CATEGORY:
            return profile.n_distinct <= MAX_DISCRETE_LEVELS
        return profile.semantic_type in _DESCRIPTIVE_TYPES

    return list(filter(is_predictor, candidates))


def _select_unsupervised(
    candidates: Sequence[ColumnProfile], coordinates: Sequence[ColumnProfile], purpose: Purpose
) -> list[ColumnProfile]:
    """Select the measurements. If they are too few, add ratings, and then flags and categories."""
    coordinate_names = {profile.name for profile in coordinates}

    def filter_by_type(*types: SemanticType) -> list[ColumnProfile]:
        return [
            profile
            for profile in candidates
            if profile.semantic_type in types
            and profile.name not in coordinate_names
            and (profile.semantic_type != SemanticType.CATEGORY or profile.n_distinct <= MAX_CATEGORY_LEVELS)
        ]

    numeric = filter_by_type(*_NUMERIC_TYPES)
    if embedding := _select_embedding(numeric):
        return embedding
    measurements = filter_by_type(SemanticType.MEASUREMENT)
    # Survey tools record where each respondent was, but the answers are the subject.
    if coordinates and len(measurements) <= 2 and not any(profile.is_item for profile in candidates):
        return [*coordinates] if purpose == "cluster" else [*coordinates, *measurements]
    if len(measurements) >= MIN_WIDE_COLUMNS:
        return [profile for profile in numeric if not _is_class_label(profile)]

    types = [SemanticType.MEASUREMENT]
    if len(measurements) < 2 or len(filter_by_type(SemanticType.RATING)) > len(measurements):
        types.append(SemanticType.RATING)
    selected = filter_by_type(*types)
    types.append(SemanticType.FLAG)
    if purpose == "cluster" or not filter_by_type(*types):
        types.append(SemanticType.CATEGORY)
    with_discrete = filter_by_type(*types)
    return with_discrete if len(selected) < 2 and len(with_discrete) > 2 * len(selected) else selected


def _is_class_label(profile: ColumnProfile) -> bool:
    return profile.semantic_type != SemanticType.MEASUREMENT and profile.name_words[-1] in _TARGET_SUFFIXES


def _select_embedding(profiles: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    """Select the elements of embeddings. Other columns have different units and would distort distances."""
    vector_names = [get_vector_name(profile.name) for profile in profiles]
    lengths = Counter(filter(None, vector_names))
    return [
        profile
        for profile, vector_name in zip(profiles, vector_names, strict=True)
        if vector_name and lengths[vector_name] >= MIN_EMBEDDING_LENGTH
    ]


def _find_coordinates(profiles: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    """Return [latitude, longitude] if there is exactly one of each, and otherwise []."""

    def find_matches(full_word: str, abbreviations: set[str], low: float, high: float) -> list[ColumnProfile]:
        return [
            profile
            for profile in profiles
            if profile.semantic_type in (SemanticType.MEASUREMENT, SemanticType.RATING)
            and (full_word in profile.name_words or _is_abbreviated_coordinate(profile, abbreviations))
            and low <= profile.sorted_values[0] <= profile.sorted_values[-1] <= high
        ]

    latitudes = find_matches("latitude", {"lat"}, -90, 90)
    longitudes = find_matches("longitude", {"lon", "lng", "long"}, -180, 360)
    return latitudes + longitudes if len(latitudes) == len(longitudes) == 1 else []


def _is_abbreviated_coordinate(profile: ColumnProfile, abbreviations: set[str]) -> bool:
    """Return whether a name such as pickup_lat denotes a coordinate. In lat_force, lat means lateral."""
    words = profile.name_words
    if not abbreviations.intersection(words):
        return False
    if set(words) <= abbreviations | _LOCATION_WORDS:
        return True
    # Positions have at least three decimals (100 m). Unlike forces and offsets, they are not centered on 0.
    values = profile.sorted_values
    is_precise = not np.allclose(values, values.round(2), rtol=0, atol=1e-5)
    return words[-1] in abbreviations and is_precise and abs(np.median(values)) > values.std()


def _describe_exclusion(
    profile: ColumnProfile, coordinates: Sequence[ColumnProfile], used_names: Collection[str]
) -> str:
    """Return the reason why automatic selection skipped a column."""
    semantic_type = profile.semantic_type
    if any(profile is coordinate for coordinate in coordinates):
        return "a coordinate"
    if semantic_type == SemanticType.SPARSE:
        return f"{1 - profile.n_observed / len(profile.series):.0%} missing"
    if semantic_type not in _DESCRIPTIVE_TYPES:
        return semantic_type.value
    if semantic_type == SemanticType.MEASUREMENT:
        uses_coordinates = coordinates and coordinates[0].name in used_names
        return "not a coordinate" if uses_coordinates else "not part of the embedding"
    if semantic_type in (SemanticType.RATING, SemanticType.FLAG):
        return f"only {profile.n_distinct} different values"
    return f"a {semantic_type.value}"


def _select_name_column(profiles: Sequence[ColumnProfile]) -> str | None:
    """Select the mostly unique column that best names the rows, preferring text to numbers."""

    def rank_profile(profile: ColumnProfile) -> tuple[int, bool]:
        return _ROW_NAME_TYPES.index(profile.semantic_type), get_dtype_kind(
            profile.series.dtype
        ) != "category"

    candidates = [
        profile
        for profile in profiles
        if profile.semantic_type in _ROW_NAME_TYPES and profile.n_distinct > len(profile.series) / 2
    ]
    return min(candidates, key=rank_profile).name if candidates else None
