"""Notes on how columns were read. They are kept per column, so that ignored columns can be omitted."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from covey._utils.formatting import format_list, quote_text


class ColumnNote(NamedTuple):
    """The sentence `before + names + after`. Columns with the same sentence share one note."""

    column: str
    before: str
    after: str = "."


def format_column_notes(notes: Iterable[ColumnNote], ignored_names: Collection[str]) -> list[str]:
    names_by_sentence: dict[tuple[str, str], list[str]] = {}
    for name, before, after in notes:
        if name not in ignored_names:
            names_by_sentence.setdefault((before, after), []).append(quote_text(name))
    return [before + format_list(names) + after for (before, after), names in names_by_sentence.items()]
