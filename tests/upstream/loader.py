"""Loads the tests that scikit-learn ships, with covey's classes and functions substituted for its own."""

import inspect
import re
from contextlib import ExitStack
from importlib import import_module
from unittest import mock


def load_sklearn_tests(module, package, *names):
    """Return the tests in `sklearn.<module>` that mention any of `names`, which are replaced by covey's."""
    replacements = {name: getattr(import_module(f"covey.{package}"), name) for name in names}
    sklearn_package = import_module(f"sklearn.{package}")
    # Patch the package only during the import, since covey delegates some inputs to the original classes.
    with ExitStack() as patches:
        for name, replacement in replacements.items():
            patches.enter_context(mock.patch.object(sklearn_package, name, replacement))
        test_module = import_module(f"sklearn.{module}")
    for name, replacement in replacements.items():
        if hasattr(test_module, name):
            setattr(test_module, name, replacement)
    name_pattern = re.compile(rf"\b({'|'.join(names)})\b")
    return {
        name: test
        for name, test in vars(test_module).items()
        if name.startswith("test_")
        and inspect.isfunction(test)
        and name_pattern.search(inspect.getsource(test))
    }
