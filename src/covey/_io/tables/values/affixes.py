"""The text around a number: sign, limit, currency, magnitude, unit and flags.

A cell's template is the cell with its number replaced by 0, such as "($0)" or "<0 mg/L". A column has few
distinct templates, so they are parsed one at a time in Python, while polars parses the digits.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from covey._io.tables.values.schema import SuffixMeaning
from covey._io.tables.values.units import CURRENCY_PATTERN, is_currency, is_known_unit

# Words for a quantity that is too small to measure, or absent.
ZERO_WORDS = {
    *("bdl", "bql", "blq", "bloq", "<lod", "<loq", "<lloq", "<dl", "<mdl", "<rl", "notdetected"),
    *("undetectable", "trace", "free"),
}
_MAGNITUDE_WORDS = {
    **dict.fromkeys(["thousand", "tsd", "千"], 1e3),
    **dict.fromkeys(["million", "mn", "mln", "mio"], 1e6),
    **dict.fromkeys(["billion", "bn", "bln", "mrd"], 1e9),
    **dict.fromkeys(["trillion", "tn", "trn"], 1e12),
    **dict.fromkeys(["lakh", "lac"], 1e5),
    "crore": 1e7,
    "万": 1e4,
    "億": 1e8,
    "亿": 1e8,
}
# These are also units or flags, so they need a currency or the evidence of other cells.
_MAGNITUDE_LETTERS = {"k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12}
_CURRENCY_MAGNITUDES = {**_MAGNITUDE_LETTERS, "mm": 1e6, "l": 1e5}

_MINUS = "[-−–]"
_TEMPLATE = re.compile(
    r"(?i:(?P<below><(?!=)|less than|under|below)|(?P<above>>(?!=)|more than|over|above)"
    r"|[<>]=|[≤≥~≈]|ca?\.|approx\.?|about|up to|at least)?\s*"
    rf"(?P<open>\()?\s*(?:(?P<minus>{_MINUS})|\+)?\s*(?P<currency>{CURRENCY_PATTERN}|%)?\s*"
    rf"(?:(?P<inner_minus>{_MINUS})|(?P<inner_open>\()|\+)?\s*"
    rf"0(?:[.,]{_MINUS}{{0,2}}|/-)?"  # 12,- and 12/- are whole amounts.
    rf"(?P<trailing_minus>{_MINUS}(?!\w))?\+?(?P<inner_close>\))?"
    r"(?P<words>[^()\[*†‡+]*?)\+?(?P<close>\))?(?i: or (?:more|less|fewer|older|above))?"
    r"\s*(?P<footnote>[*†‡]+|\([A-Za-z]{1,2}\)|\[\w{1,4}\])?"
)
_UNIT = re.compile(rf"(?:[^\W\d_]|[°℃℉%‰/]|{CURRENCY_PATTERN})[\w/.^%° ]{{0,13}}")
_LEDGER_SIDE = re.compile(r"\s*\b((?i:cr|dr)|DB|Db)\.?$")  # dB is decibels.
# Pairs of letters that mark debits and credits if a column has both. S and H are German: Soll and Haben.
_LEDGER_LETTERS = ({" S", " H"}, {" D", " C"})  # Without the space, 32C and 32D are sizes.
_LEDGER_LETTER = re.compile(r"\s*\b([SHDC])$")
_FIRST_WORD = re.compile(r"\s*([^\W\d_]+)\.?(?![\w/])")
# Eurostat's and other statistical offices' observation flags, and laboratories' high and low flags.
_FLAG = re.compile(r"(?:\s+(?:(?!bps)[bcdefimnprsuz]{1,4}|@[A-Z]|[A-FJPRU]|UJ|HH?|LL?)|^[eprEHL])$")


class Affixes(NamedTuple):
    """A cell's value is `factor` times its digits, in `unit`. `limit` is -1 for < and 1 for >."""

    factor: float = 1.0
    unit: str = ""
    limit: int = 0
    is_flagged: bool = False


@lru_cache(maxsize=4096)
def parse_affixes(template: str, meaning: SuffixMeaning | None = None) -> Affixes | None:
    """Parse a template, or return None if its cells are not numbers."""
    if "0" not in template:
        return _parse_zero(template)
    match = _TEMPLATE.fullmatch(template)
    if not match:
        return None
    has_parentheses = bool(match["open"] or match["inner_open"])
    if has_parentheses != bool(match["close"] or match["inner_close"]):
        return None
    has_trailing_minus = match["trailing_minus"] and meaning != "limit"
    is_negative = has_parentheses or any([match["minus"], match["inner_minus"], has_trailing_minus])
    currency = match["currency"] or ""
    words = match["words"]
    is_flagged = bool(match["footnote"])
    factor = 1.0
    if side := _LEDGER_SIDE.search(words):
        words = words[: side.start()]
        if side[1].lower() != "cr":
            is_negative = True
        elif meaning == "magnitude":
            factor = _MAGNITUDE_WORDS["crore"]
        elif meaning == "credit":
            is_negative = True
    if meaning == "ledger" and (side := _LEDGER_LETTER.search(words)):
        words = words[: side.start()]
        is_negative = is_negative or side[1] in "SD"
    if meaning == "flag" and (flag := _find_flag(words)):
        words = words[: flag.start()]
        is_flagged = True
    magnitude, words = _split_magnitude(words, bool(currency), meaning)
    if words and not _UNIT.fullmatch(words):
        return None
    unit = words if is_currency(words) else currency + words  # In "$5 CAD", the code is more specific.
    limit = bool(match["above"]) - bool(match["below"])
    return Affixes(factor * (-magnitude if is_negative else magnitude), unit, limit, is_flagged)


def infer_suffix_meaning(template_counts: dict[str, int]) -> SuffixMeaning | None:
    """Decide what the ambiguous suffixes of a column mean, given the number of cells with each template."""
    suffixes = set()
    n_bare = 0
    for template, count in template_counts.items():
        match = _TEMPLATE.fullmatch(template)
        if match and match["words"].strip() and not is_currency(match["words"].strip()):
            suffixes.add(match["words"])
        elif match:
            n_bare += count
    if not suffixes:
        return None
    if not n_bare and {suffix[-2:] for suffix in suffixes} in _LEDGER_LETTERS:
        return "ledger"
    words = {suffix.strip(" .").lower() for suffix in suffixes}
    last_words = {word.split()[-1] for word in words if word}
    if "cr" in last_words and not last_words & {"dr", "db"}:
        if words & {"l", "k", "lakh", "lakhs", "lac", "lacs"}:
            return "magnitude"
        return "credit" if n_bare else None  # A card statement marks only the credits.
    if not any(map(is_known_unit, words - {*_MAGNITUDE_LETTERS})):
        letters = {suffix.strip() for suffix in suffixes if suffix.strip().lower() in _MAGNITUDE_LETTERS}
        # Alone, "300 K" is a temperature, "5m" a length and "34B" a size.
        has_large_letters = len(letters) > 1 and bool(letters & {"k", "K", "M"})
        if has_large_letters or suffixes & {"k", "K", "M"}:
            return "magnitude"
    flags = {flag[0].strip() for flag in map(_find_flag, suffixes) if flag}
    has_other_units = any(is_known_unit(suffix.strip()) for suffix in suffixes if not _find_flag(suffix))
    is_mostly_bare = 2 * n_bare >= sum(template_counts.values())
    has_certain_flag = any(flag.islower() and not is_known_unit(flag) for flag in flags)
    if (has_certain_flag and not words & {"c"}) or (flags and is_mostly_bare and not has_other_units):
        return "flag"
    return "unit"


def _parse_zero(cell: str) -> Affixes | None:
    """Parse a zero without digits: one of ZERO_WORDS, or the dash of an accounting format such as "$ -"."""
    if cell.replace(" ", "").lower() in ZERO_WORDS:
        return Affixes(0.0)
    currency = re.sub(r"[-−–—\s]", "", cell)
    return Affixes(0.0, currency) if currency != cell and is_currency(currency) else None


def _find_flag(words: str) -> re.Match[str] | None:
    flag = _FLAG.search(words)
    letters = flag[0].strip() if flag else ""
    return None if len(letters) > 1 and is_known_unit(letters) else flag


def _split_magnitude(words: str, has_currency: bool, meaning: SuffixMeaning | None) -> tuple[float, str]:
    """Return the value of a leading magnitude such as K or million, or 1, and the remaining words."""
    match = _FIRST_WORD.match(words)
    if not match:
        return 1.0, words.strip()
    word = match[1].lower()
    remainder = words[match.end() :].strip()
    magnitude = _MAGNITUDE_WORDS.get(word.removesuffix("s"))
    if has_currency or is_currency(remainder) or meaning == "magnitude":
        magnitude = magnitude or _CURRENCY_MAGNITUDES.get(word)
    return (magnitude, remainder) if magnitude else (1.0, words.strip())
