"""Parameter checks, and parameter names as the caller spells them: keywords in Python, flags in a command."""

import math
import shlex
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real
from typing import Any

from covey._utils.exceptions import InputError

# Keywords whose flag is not the keyword with hyphens.
_FLAGS = {
    "n_clusters": "clusters",
    "n_colors": "colors",
    "n_components": "components",
    "n_neighbors": "neighbors",
    "random_state": "seed",
    "path": "out",
    "folder": "out",
}
_in_command: ContextVar[bool] = ContextVar("in_command", default=False)


@contextmanager
def format_options_as_flags() -> Iterator[None]:
    """Make `format_option` return command-line flags inside the block."""
    token = _in_command.set(True)
    try:
        yield
    finally:
        _in_command.reset(token)


def is_in_command() -> bool:
    """Return whether messages address the user of a command, rather than a Python caller."""
    return _in_command.get()


def format_option(keyword: str, value: object = ...) -> str:
    """Spell an option for a message: `decimal=','` for a Python caller, and `--decimal ,` in a command."""
    if not _in_command.get():
        return f"`{keyword}`" if value is ... else f"{keyword}={value!r}"
    flag = "--" + _FLAGS.get(keyword, keyword).replace("_", "-")
    return flag if value is ... or value is True else f"{flag} {shlex.quote(str(value))}"


def check_number(
    name: str,
    value: Any,
    low: float,
    high: float = math.inf,
    *,
    integer: bool = False,
    exclusive_low: bool = False,
) -> None:
    """Raise InputError unless `low <= value <= high`. With `exclusive_low`, the lower bound is exclusive."""
    is_number = isinstance(value, (int, Integral) if integer else (float, int, Real))
    if not (is_number and (low < value if exclusive_low else low <= value) and value <= high):
        expected = f"{'an integer' if integer else 'a number'} {'>' if exclusive_low else '>='} {low}"
        if high < math.inf:
            expected += f" and <= {high}"
        raise InputError(f"{_format_subject(name)} must be {expected}, not {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Raise InputError unless `value` is one of the given strings, booleans or None."""
    if not (isinstance(value, Hashable) and value in choices):
        raise InputError(f"{_format_subject(name)} must be one of {list(choices)}, not {value!r}.")


def _format_subject(name: str) -> str:
    """Return the flag in a command, and otherwise scikit-learn's wording, which its tests match."""
    return format_option(name) if _in_command.get() else f"The {name!r} parameter"
