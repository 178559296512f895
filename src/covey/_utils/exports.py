"""The lazy exports of a package that stands in for the scikit-learn package of the same name."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

import lazy_loader


def attach_exports(package: str, path: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return a package's `__getattr__` and `__dir__`: the names in its stub, and else scikit-learn's."""
    get_own_attribute, _, own_names = lazy_loader.attach_stub(package, path)

    def import_counterpart() -> ModuleType:
        return import_module(package.replace("covey", "sklearn", 1))

    def list_names() -> list[str]:
        return sorted({*own_names, *import_counterpart().__all__})

    def get_attribute(name: str) -> Any:
        if name in own_names:
            return get_own_attribute(name)
        if name == "__all__":
            return list_names()
        if name.startswith("_") or not hasattr(import_counterpart(), name):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_counterpart(), name)

    return get_attribute, list_names
