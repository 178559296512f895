"""Counts the calls that ran on covey, and those that were delegated to scikit-learn."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


class CallReport:
    """The calls of covey's drop-in replacements in this process, as returned by `patch_sklearn`.

    `str(report)` is a table of both attributes.

    Attributes
    ----------
    accelerated : Counter
        The calls that ran on covey, by name, such as "KMeans.fit".
    delegated : Counter
        The calls that fell back to scikit-learn, by (name, reason).
    """

    def __init__(self) -> None:
        self.accelerated: Counter[str] = Counter()
        self.delegated: Counter[tuple[str, str]] = Counter()

    def __repr__(self) -> str:
        return f"<CallReport: {self.accelerated.total()} on covey, {self.delegated.total()} on scikit-learn>"

    def __str__(self) -> str:
        rows = [(name, "covey", count) for name, count in self.accelerated.items()]
        rows += [(name, f"scikit-learn: {reason}", count) for (name, reason), count in self.delegated.items()]
        if not rows:
            return "No call used a class or function that covey replaces."
        width = max(len(name) for name, _, _ in rows)
        lines = [f"{name:<{width}}  {count:>7,}  {backend}" for name, backend, count in sorted(rows)]
        return "\n".join([f"{'Call':<{width}}  {'Count':>7}  Ran on", *lines])


@dataclass
class _Call:
    is_delegated: bool = False


_report: CallReport | None = None
_lock = threading.Lock()
_current_call: ContextVar[_Call | None] = ContextVar("current_call", default=None)


def set_report(report: CallReport | None) -> None:
    """Count the calls of all threads in `report`, or stop counting if it is None."""
    global _report
    _report = report


def get_report() -> CallReport | None:
    return _report


@contextmanager
def record_call(name: str, fallback_reason: str) -> Iterator[None]:
    """Count the call that runs in this block, unless it raises or another recorded call made it."""
    report = _report
    if report is None or _current_call.get() is not None:
        yield
        return
    call = _Call()
    token = _current_call.set(call)
    try:
        yield
    finally:
        _current_call.reset(token)
    with _lock:
        if call.is_delegated:
            report.delegated[name, fallback_reason] += 1
        else:
            report.accelerated[name] += 1


def mark_fallback() -> None:
    """Record that scikit-learn does the work of the current call."""
    if (call := _current_call.get()) is not None:
        call.is_delegated = True
