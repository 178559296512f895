"""Ordinal columns: words on a built-in scale or on one of the `ordinal` option, and numbered labels."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from covey._io.tables.column_names import make_unknown_name_error, normalize_name
from covey._io.tables.options import ReadOptions
from covey._io.tables.values.columns import map_distinct, take_probe
from covey._io.tables.values.ordinal_words import (
    NONRESPONSE_WORDS,
    WordScores,
    has_scale_word,
    normalize_word,
    score_words,
)
from covey._io.tables.values.schema import ColumnFormat
from covey._utils.exceptions import InputError
from covey._utils.formatting import quote_text, truncate_text
from covey._utils.parameters import format_option

Levels = dict[str, float]  # Label -> number, ascending.

_MIN_LEVELS = 3  # Two words are a flag, whose order does not matter.
_MIN_ITEMS = 3  # Two columns may share codes, as an origin and a destination do.
_MAX_LEVELS = 12  # Covers a scale from 0 to 10.
_MAX_LABELS = 64  # Leaves room for variants in case and spacing, and for nonresponses.
_MAX_LABEL_BYTES = 200
_NUMBERED_LABEL_PATTERNS = [
    r"[(\[]?(?P<number>[-+]?[0-9]{1,2})(?:\s*[-–—.:=)\]]\s*|\s+\()(?P<word>[^\W\d].*?)\)?",
    r"(?P<word>[^\W\d].*?)\s*(?:\(|[-–=] )(?P<number>[-+]?[0-9]{1,2})\)?",
    r"(?P<number>[-+]?[0-9]{1,2})(?P<word>)",
]


class _UserScale(NamedTuple):
    column: str | None
    labels: list[str]


def infer_ordinals(
    columns: Mapping[str, pl.Series],
    options: ReadOptions,
    expected: Mapping[str, ColumnFormat],
    null_tokens: Collection[str],
) -> dict[str, ColumnFormat]:
    """Return the format of each ordinal column. `columns` are text, Categorical or Enum, without nulls.

    Columns on the same built-in scale share their numbers, even if one lacks a level.
    """
    user_scales = _parse_option(options, list(columns))
    named_scales = {scale.column: scale for scale in user_scales or () if scale.column}
    # None is a level of some scales, but a null token among numbers.
    null_words = {*null_tokens, *NONRESPONSE_WORDS} - {"none"}
    levels_by_column: dict[str, Levels] = {}
    scored_columns: dict[str, dict[str, WordScores]] = defaultdict(dict)
    labels_by_column = {}
    numbered_columns: dict[str, Levels] = {}
    for name, cells in columns.items():
        column_format = expected.get(name)
        labels = _get_labels(cells, null_words, is_required=bool(column_format or name in named_scales))
        labels_by_column[name] = labels
        if name in named_scales:
            levels_by_column[name] = _apply_user_scale(name, named_scales[name], labels)
        elif column_format:
            if column_format.kind == "ordinal":
                levels_by_column[name] = _extend_levels(column_format.levels, labels)
        elif not labels or user_scales is None:
            continue
        elif scale := next((s for s in user_scales if not s.column and _has_all_labels(s, labels)), None):
            levels_by_column[name] = _apply_user_scale(name, scale, labels)
        elif scores := score_words(labels):
            scored_columns[scores.scale][name] = scores
        elif levels := _parse_numbered_labels(labels):
            numbered_columns[name] = levels
        elif levels := _rank_enum_categories(cells.dtype, null_words):
            levels_by_column[name] = levels
    levels_by_column |= _select_ordered(numbered_columns)
    for scores_by_column in scored_columns.values():
        levels_by_column |= _rank_scores(scores_by_column, labels_by_column)
    return {
        name: ColumnFormat("ordinal", levels=levels_by_column[name])
        for name in columns
        if name in levels_by_column
    }


def parse_ordinals(text: pl.Series, levels: Mapping[str, float]) -> pl.Series:
    """Return the number of each cell's level as Float64. A level's number denotes it too."""
    numbers = {f"{number:g}": number for number in levels.values()}
    numbers |= {normalize_word(label): number for label, number in levels.items()}

    def get_numbers(cells: pl.Series) -> pl.Series:
        return pl.Series([numbers.get(normalize_word(cell)) for cell in cells], dtype=pl.Float64)

    return map_distinct(text, get_numbers)


def describe_levels(levels: Mapping[str, float]) -> str:
    """Return "1 = Low, 2 = Medium, 3 = High"."""
    return ", ".join(f"{number:g} = {truncate_text(label)}" for label, number in levels.items())


def _parse_option(options: ReadOptions, names: Sequence[str]) -> list[_UserScale] | None:
    """Return the scales of the `ordinal` option, or None if it is "none"."""
    option = options.ordinal or []
    if option in ("none", ["none"]):
        return None
    scales = []
    if isinstance(option, Mapping):
        scales = [_UserScale(str(name), _split_labels(labels)) for name, labels in option.items()]
    elif isinstance(option, str):
        scales = [_split_scale(option)]
    elif not isinstance(option, Sequence):
        raise InputError(f"{format_option('ordinal')} must be a list of levels or a dict, not {option!r}.")
    elif all(isinstance(entry, list | tuple) or re.search(",(?![0-9]{3})", str(entry)) for entry in option):
        scales = [_split_scale(entry) for entry in option]
    else:
        scales = [_UserScale(None, _split_labels(option))]
    names_by_key = {normalize_name(name): name for name in names}
    for column, labels in scales:
        if len(labels) < 2 or len(set(map(normalize_word, labels))) < len(labels):
            levels = quote_text(",".join(labels))
            raise InputError(f"{format_option('ordinal')} needs at least 2 distinct levels, not {levels}.")
        if column and normalize_name(column) not in names_by_key:
            raise make_unknown_name_error("text column", column, names)
    return [
        scale._replace(column=scale.column and names_by_key[normalize_name(scale.column)]) for scale in scales
    ]


def _split_scale(entry: str | Sequence[str]) -> _UserScale:
    if isinstance(entry, str) and (match := re.fullmatch(r'([^,<>="]+)=(.*)', entry)):
        return _UserScale(match[1], _split_labels(match[2]))
    return _UserScale(None, _split_labels(entry))


def _split_labels(labels: str | Sequence[object]) -> list[str]:
    items = (
        next(csv.reader(labels.splitlines(), skipinitialspace=True), [])
        if isinstance(labels, str)
        else labels
    )
    return [str(item).strip() for item in items]


def _get_labels(cells: pl.Series, null_words: Collection[str], is_required: bool) -> dict[str, str]:
    """Return a spelling of each normalized answer, or {} if the cells are too diverse for a scale."""
    if not is_required and take_probe(cells).n_unique() > _MAX_LABELS:
        return {}
    distinct = cells.unique().cast(pl.String).str.strip_chars().sort()
    is_diverse = len(distinct) > _MAX_LABELS or (distinct.str.len_bytes() > _MAX_LABEL_BYTES).any()
    if is_diverse and not is_required:
        return {}
    labels = {normalize_word(label): label for label in distinct.head(_MAX_LABELS).reverse()}
    return {word: label for word, label in labels.items() if not is_nonresponse(label, null_words)}


def is_nonresponse(label: str, null_words: Collection[str] = NONRESPONSE_WORDS) -> bool:
    """Return whether `label` is one of `null_words`, even after a number, as in "9 - Refused"."""
    parts = _split_number(label)
    word = normalize_word(parts[1] if parts and parts[1] else label)
    return label.lower() in null_words or all(part.strip() in null_words for part in word.split("/"))


def _has_all_labels(scale: _UserScale, labels: Mapping[str, str]) -> bool:
    return labels.keys() <= set(map(normalize_word, scale.labels))


def _apply_user_scale(name: str, scale: _UserScale, labels: Mapping[str, str]) -> Levels:
    if unknown_words := labels.keys() - {"none", *map(normalize_word, scale.labels)}:
        raise InputError(
            f"Column {quote_text(name)} has the value {quote_text(labels[min(unknown_words)])}; "
            f"add it to {format_option('ordinal')} or to {format_option('missing')}."
        )
    return {label: rank for rank, label in enumerate(scale.labels, 1)}


def _rank_scores(
    scores_by_column: Mapping[str, WordScores], labels_by_column: Mapping[str, Mapping[str, str]]
) -> dict[str, Levels]:
    """Number the words of columns that share a scale, from 1."""
    scores = {word: score for column in scores_by_column.values() for word, score in column.scores.items()}
    labels = {word: label for name in scores_by_column for word, label in labels_by_column[name].items()}
    ascending = sorted(set(scores.values()))
    if len(ascending) < _MIN_LEVELS:
        return {}
    words = sorted(sorted(scores), key=scores.__getitem__)
    levels: Levels = {labels[word]: ascending.index(scores[word]) + 1 for word in words}
    return dict.fromkeys(scores_by_column, levels)


def _extend_levels(levels: Mapping[str, float], labels: Mapping[str, str]) -> Levels:
    """Add the levels of a new file that the training table lacked, between or beside the known ones."""
    numbers = {normalize_word(label): number for label, number in levels.items()}
    extended = dict(levels)
    one_word_per_level = list({number: word for word, number in numbers.items()}.values())
    for word in sorted(labels.keys() - numbers.keys()):
        parts = _split_number(labels[word])
        if parts and any(map(_split_number, levels)):
            extended[labels[word]] = parts[0]
        elif levels and (scored := score_words([*one_word_per_level, word])):
            known_scores = sorted(scored.scores[known] for known in one_word_per_level)
            known_numbers = sorted(numbers[known] for known in one_word_per_level)
            outer_numbers = (known_numbers[0] - 1, known_numbers[-1] + 1)
            number = float(np.interp(scored.scores[word], known_scores, known_numbers, *outer_numbers))
            extended[labels[word]] = number
    return dict(sorted(extended.items(), key=lambda level: level[1]))


def _split_number(label: str) -> tuple[int, str] | None:
    """Split "3 - Neutral", "Neutral (3)" or "3" into the number and the word."""
    for pattern in _NUMBERED_LABEL_PATTERNS:
        if match := re.fullmatch(pattern, label):
            return int(match["number"]), match["word"]
    match = re.fullmatch("([0-9]{1,2}) (.+)", label)  # Without punctuation, "3 years" is a quantity.
    if match and re.search(r"(?i)agree|neutral|satisf|likely|\b(?:not|very|never|always)\b", match[2]):
        return int(match[1]), match[2]
    return None


def _parse_numbered_labels(labels: Mapping[str, str]) -> Levels | None:
    """Number labels that carry their own number, or the two words at the ends of a numeric scale."""
    parts = {word: split for word, label in labels.items() if (split := _split_number(label))}
    levels: Levels = {labels[word]: number for word, (number, _) in parts.items()}
    words = [normalize_word(word) for _, word in parts.values() if word]
    end_words = [word for word in labels if word not in parts]
    if end_words:
        scored = score_words(end_words)
        if not (levels and scored and len(end_words) == 2):
            return None
        lowest, highest = sorted(end_words, key=scored.scores.__getitem__)
        levels |= {labels[lowest]: min(levels.values()) - 1, labels[highest]: max(levels.values()) + 1}
    numbers = sorted(set(levels.values()))
    is_one_to_one = len(set(words)) == len(words) and len(numbers) == len(levels)
    if not ((words or end_words) and is_one_to_one and len(numbers) >= _MIN_LEVELS):
        return None
    is_compact = numbers[-1] - numbers[0] < _MAX_LEVELS
    return dict(sorted(levels.items(), key=lambda level: level[1])) if is_compact else None


def _select_ordered(numbered_columns: Mapping[str, Levels]) -> dict[str, Levels]:
    """Return the columns whose numbered labels are a scale, and not codes such as "1 - North".

    A scale has a word of degree, a bare or negative number, or labels that questionnaire items share.
    """
    n_columns = Counter(label for levels in numbered_columns.values() for label in levels)

    def is_ordered(levels: Levels) -> bool:
        parts = filter(None, map(_split_number, levels))
        words = [normalize_word(word) for _, word in parts]
        is_shared = sum(n_columns[label] >= _MIN_ITEMS for label in levels) >= _MIN_LEVELS
        return is_shared or not all(words) or min(levels.values()) < 0 or has_scale_word(words)

    return {name: levels for name, levels in numbered_columns.items() if is_ordered(levels)}


def _rank_enum_categories(dtype: pl.DataType, null_words: Collection[str]) -> Levels | None:
    """Number an Enum's categories in their own order, if its first and last are on one scale."""
    if not isinstance(dtype, pl.Enum) or len(dtype.categories) > _MAX_LABELS:
        return None
    labels = [label for label in dtype.categories if not is_nonresponse(label, null_words)]
    if not _MIN_LEVELS <= len(labels) <= _MAX_LEVELS:
        return None
    end_words = [normalize_word(labels[0]), normalize_word(labels[-1])]
    scored = score_words(end_words)
    if scored is None:
        return None
    if scored.scores[end_words[0]] > scored.scores[end_words[1]]:
        labels.reverse()
    return {label: rank for rank, label in enumerate(labels, 1)}
