"""Promises about the package as a whole."""

import doctest
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from importlinter.cli import lint_imports

import covey

ROOT = Path(__file__).parents[1]
MODULES = [
    "covey",
    *(
        f"covey.{name}"
        for name in (
            "cluster",
            "decomposition",
            "manifold",
            "metrics",
            "mixture",
            "neighbors",
            "plot",
            "preprocessing",
        )
    ),
]
PUBLIC = [
    f"{module}.{name}"
    for module in MODULES
    for name in import_module(module).__all__
    if getattr(getattr(import_module(module), name), "__module__", "").startswith("covey.")
]


def test_imports_point_down():
    assert lint_imports(config_filename=str(ROOT / "pyproject.toml"), no_cache=True) == 0


def test_import_and_help_load_nothing_heavy():
    code = "import sys, covey._cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "numba", "polars", "sklearn", "matplotlib", "PIL"} & set(loaded)


@pytest.mark.parametrize("name", PUBLIC)
def test_public_names_are_documented_and_their_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module, _, short = name.rpartition(".")
    public_object = getattr(import_module(module), short)
    assert public_object.__doc__
    assert f"`{short}" in (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    for example in doctest.DocTestFinder().find(public_object, extraglobs={"np": np, "covey": covey}):
        assert runner.run(example).failed == 0
