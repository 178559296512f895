"""Progress reporting, decoupled from its display. Without a display, it does nothing."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

# Called with the number of steps completed since the previous call.
Advance = Callable[[float], None]
# Called with the title and the total number of steps of a stage.
Display = Callable[[str, float | None], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


def report_stage(title: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """Return the context of a stage of `total` steps, or of unknown length. It yields an `Advance`."""
    display = _display.get()
    return display(title, total) if display else nullcontext(lambda steps: None)


@contextmanager
def set_progress_display(display: Display) -> Iterator[None]:
    """Send the stages reported in this context to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
