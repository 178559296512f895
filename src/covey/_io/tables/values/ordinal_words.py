"""The built-in ordinal scales. A scale gives each of its words a score, of which only the order matters."""

import re
import unicodedata
from collections.abc import Collection
from typing import NamedTuple

# Answers that are not on a scale.
NONRESPONSE_WORDS = {
    *("don't know", "dont know", "do not know", "i don't know", "dk", "not sure", "unsure", "can't say"),
    *("no opinion", "no answer", "no response", "not answered", "refused", "declined", "skipped"),
    *("not applicable", "does not apply", "prefer not to say", "prefer not to answer", "rather not say"),
    *("unknown", "missing", "n/a", "na", "weiss nicht", "keine angabe", "ne sais pas", "no sabe"),
}
# Each scale ascends, and | separates synonyms.
_LISTED_SCALES = [
    "never|none of the time < almost never|hardly ever < very rarely < rarely|seldom|infrequently|not often"
    " < a little of the time|once in a while < occasionally < sometimes|some of the time"
    " < about half the time < fairly often < often|frequently < regularly < very often|very frequently"
    " < usually|most of the time < almost always|nearly always < always|all the time|all of the time",
    "never < rarely < yearly|annually|once a year < a few times a year|several times a year|quarterly"
    " < less than once a month|less than monthly < monthly|once a month"
    " < a few times a month|several times a month|fortnightly < weekly|once a week"
    " < a few times a week|several times a week < almost daily < daily|every day|once a day"
    " < several times a day < hourly",
    "not at all < several days < more than half the days < nearly every day",
    "xxs|2xs < xs|x small|extra small|very small|tiny < s|small < m|medium|mid < l|large|big"
    " < xl|x large|extra large|very large < xxl|2xl|xx large|huge < xxxl|3xl < 4xl < 5xl",
    "terrible|awful < very poor|very bad < poor|bad < below average < fair"
    " < average|typical|ok|okay|neutral|acceptable|satisfactory < above average < good < very good < great"
    " < excellent < outstanding|exceptional",
    "none|absent|normal < minimal < very mild < mild|slight|minor < moderate < moderately severe"
    " < severe|major < very severe < extreme|critical",
    "none < lowest < very low < low < medium|moderate|mid|middle|normal|average < high < very high"
    " < highest|extreme|critical|urgent",
    "none|not at all|none at all < very little < a little|a little bit < some|somewhat"
    " < moderately|a moderate amount < quite a bit|quite a lot < a lot|much < very much|a great deal"
    " < extremely",
    "definitely not|definitely no < probably not|probably no < maybe|possibly|might or might not"
    " < probably|probably yes < definitely|definitely yes",
    "very light < light < medium|moderate < heavy < very heavy",
    "very short < short < medium|average < long|tall < very long|very tall",
    "beginner|novice < intermediate < advanced < expert",
    "nie < sehr selten < selten < gelegentlich < manchmal < oft|häufig < sehr oft|sehr häufig < immer",
    "jamais < rarement < parfois < souvent < très souvent < toujours",
    "nunca < casi nunca < rara vez|raramente < a veces|às vezes < a menudo|frecuentemente|frequentemente"
    " < casi siempre < siempre|sempre",
    "stimme überhaupt nicht zu|stimme gar nicht zu < stimme nicht zu < stimme eher nicht zu"
    " < neutral|teils/teils|weder noch < stimme eher zu < stimme zu < stimme voll zu|stimme voll und ganz zu",
    "pas du tout d'accord < pas d'accord < plutôt pas d'accord < neutre|ni d'accord ni pas d'accord"
    " < plutôt d'accord < d'accord < tout à fait d'accord",
    "totalmente en desacuerdo < muy en desacuerdo < en desacuerdo < neutral|ni de acuerdo ni en desacuerdo"
    " < de acuerdo < muy de acuerdo < totalmente de acuerdo",
]
# Any other scale modifies one word and its opposite: very unlikely, somewhat likely, not at all likely.
_MODIFIER_SCALE = (
    "not at all < not < not very|notvery|not too|not so|not really|not that < _"
    " < slightly|a little|a bit|mildly < somewhat|tend to|partly|partially|rather < moderately|fairly"
    " < mostly < _ < quite < very|strongly|much|highly|definitely"
    " < extremely|completely|totally|entirely|absolutely|very strongly"
)
_OPPOSITES = {
    "difficult": "easy",
    "hard": "easy",
    "bad": "good",
    "poor": "good",
    "negative": "positive",
    "worse": "better",
    "low": "high",
    "lower": "higher",
    "less": "more",
    "weak": "strong",
    "oppose": "support",
    "false": "true",
    "liberal": "conservative",
}
_NEGATION_PREFIXES = ("dis", "un", "in", "im", "ir")
_NEUTRAL_PATTERN = r"neutral|undecided|uncertain|indifferent|moderate|neither(?: .*)?|(?:about )?the same"


class WordScores(NamedTuple):
    """The scores of some words, and an identifier of the scale on which scores are comparable."""

    scale: str
    scores: dict[str, int]


def _parse_scale(scale: str) -> dict[str, int]:
    return {word: index for index, level in enumerate(scale.split(" < ")) for word in level.split("|")}


_SCALE_SCORES = {scale: _parse_scale(scale) for scale in _LISTED_SCALES}
_NEUTRAL_INDEX = _MODIFIER_SCALE.split(" < ").index("_")
# The first _ is the neutral level, and the second is the word without a modifier.
_MODIFIER_SCORES = {word: index - _NEUTRAL_INDEX for word, index in _parse_scale(_MODIFIER_SCALE).items()}
_MODIFIER = "|".join(sorted(_MODIFIER_SCORES, key=len, reverse=True))
_DEGREE_PATTERN = (
    rf"\b(?:{_MODIFIER}|{'|'.join([*_OPPOSITES, *_OPPOSITES.values()])}|neutral|neither|(?:dis)?agree"
    r"|(?:dis|un)?(?:satisfied|likely|like|important|happy)|best|worst|least|most|sehr|très|muy|muito|molto)\b"
)


def normalize_word(label: str) -> str:
    """Return a key that ignores case, spacing, a final period, and punctuation between words."""
    text = unicodedata.normalize("NFKC", label).replace("’", "'").strip().removesuffix(".")
    return re.sub(r"(?:[\s_]|(?<=[^\W\d])[-,](?=\s*[^\W\d]))+", " ", text).casefold()


def has_scale_word(words: Collection[str]) -> bool:
    """Return whether one of the normalized `words` expresses a degree, unlike "north" or "married"."""
    return any(
        re.search(_DEGREE_PATTERN, word) or any(word in scores for scores in _SCALE_SCORES.values())
        for word in words
    )


def score_words(words: Collection[str]) -> WordScores | None:
    """Return the scores of normalized `words`, if they are distinct levels of one scale."""
    candidates = [
        WordScores(scale, {word: scores[word] for word in words})
        for scale, scores in _SCALE_SCORES.items()
        if all(word in scores for word in words)
    ]
    for candidate in [*candidates, _score_modified_words(words)]:
        if candidate and len(set(candidate.scores.values())) == len(words):
            return candidate
    return None


def _score_modified_words(words: Collection[str]) -> WordScores | None:
    parts = {word: _split_modifier(word) for word in words if not re.fullmatch(_NEUTRAL_PATTERN, word)}
    stems = {stem for _, stem in parts.values()} - {""}
    positive_stems = {_get_positive_stem(stem, stems) for stem in stems}
    # A modifier alone, as in "Very", implies a stem only if the other stems have modifiers too.
    is_plain = [score == _MODIFIER_SCORES["_"] for score, stem in parts.values() if stem]
    has_unrelated_word = bool(is_plain) and all(is_plain) and len(is_plain) < len(parts)
    if len(positive_stems) > 1 or has_unrelated_word or not parts:
        return None
    scores = dict.fromkeys(words, 0)
    for word, (score, stem) in parts.items():
        scores[word] = -score if stem and stem not in positive_stems else score
    return WordScores("".join(positive_stems), scores)


def _split_modifier(word: str) -> tuple[int, str]:
    """Return the score of the modifier before or after a stem, and the stem."""
    if match := re.fullmatch("not (.+) at all", word):
        return _MODIFIER_SCORES["not at all"], match[1]
    if match := re.fullmatch(rf"({_MODIFIER})(?: (.+))?", word):
        return _MODIFIER_SCORES[match[1]], match[2] or ""
    if match := re.fullmatch(rf"(.+?) ({_MODIFIER})", word):
        return _MODIFIER_SCORES[match[2]], match[1]
    return _MODIFIER_SCORES["_"], word


def _get_positive_stem(stem: str, stems: Collection[str]) -> str:
    """Return the opposite of a negative stem. A prefix negates only if `stems` has the stem without it."""
    if stem in ("disagree", "dissatisfied"):
        return stem.removeprefix("dis")
    opposites = [_OPPOSITES.get(stem), *(stem.removeprefix(prefix) for prefix in _NEGATION_PREFIXES)]
    return next(
        (opposite for opposite in opposites if opposite and opposite != stem and opposite in stems), stem
    )
