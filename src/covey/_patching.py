"""Makes scikit-learn's public packages return covey's drop-in replacements."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import sklearn

from covey._utils.call_report import CallReport, get_report, set_report

# Code in these packages keeps the originals: scikit-learn uses their private attributes, and covey delegates
# to them.
_EXEMPT_DIRECTORIES = tuple(f"{Path(path).parent}{os.sep}" for path in (sklearn.__file__, __file__))


class _PatchedModule(ModuleType):
    """The class of a patched module. Its namespace is unchanged, so restoring the class undoes the patch."""

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        # A value from elsewhere, such as a mock, was put there by the caller.
        if name.startswith("_") or not str(getattr(value, "__module__", "")).startswith("sklearn."):
            return value
        if sys._getframe(1).f_code.co_filename.startswith(_EXEMPT_DIRECTORIES):
            return value
        # Covey's package returns the original for a name that it does not replace.
        return getattr(import_module(f"covey.{self.__name__.split('.')[1]}"), name, value)


def patch_sklearn() -> CallReport:
    """Make scikit-learn's packages return covey's classes and functions, wherever covey has one.

    Call it before the imports: a name that was already imported from scikit-learn keeps the original, as does
    scikit-learn's own code. A second call changes nothing.

    Returns
    -------
    CallReport
        Counts the calls that run on covey, and those that fall back, until `unpatch_sklearn`.

    Examples
    --------
    >>> report = covey.patch_sklearn()
    >>> from sklearn.preprocessing import StandardScaler
    >>> scaler = StandardScaler().fit([[0], [1]])
    >>> covey.unpatch_sklearn()
    >>> print(report)
    Call                  Count  Ran on
    StandardScaler.fit        1  covey
    """
    for module in _import_counterparts():
        module.__class__ = _PatchedModule
    report = get_report() or CallReport()
    set_report(report)
    return report


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`. Names that were imported in between keep referring to covey."""
    set_report(None)
    for module in list(sys.modules.values()):
        if type(module) is _PatchedModule:
            module.__class__ = ModuleType  # type: ignore[assignment]


def _import_counterparts() -> list[ModuleType]:
    """Return scikit-learn's namesakes of covey's public packages, and their public subpackages."""
    names = [f"sklearn.{name}" for name in import_module("covey").__all__ if name.islower()]
    packages = [import_module(name) for name in names if find_spec(name)]
    # sklearn.metrics.cluster also exports the silhouette.
    subpackages = [
        value
        for package in packages
        for name, value in vars(package).items()
        if name in package.__all__ and isinstance(value, ModuleType)
    ]
    return packages + subpackages
