"""Infers whether a target is for regression or classification, and encodes it as floats or class indices."""

from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from covey._utils.arrays import Array
from covey._utils.exceptions import InputError
from covey._utils.parameters import check_choice, format_option

Task = Literal["auto", "regression", "classification"]

# Each class takes a search of its own.
MAX_CLASSES = 30
# Integers are taken for classes if they have at most this many values, with enough rows each on average.
_MAX_INTEGER_CLASSES = 10
_MIN_ROWS_PER_CLASS = 5


class EncodedTarget(NamedTuple):
    y: Array  # float64 values, or indices into `labels`.
    labels: list[Any]  # Empty for regression.


def encode_target(values: Array, task: Task, name: str) -> EncodedTarget:
    """Encode a target that has no missing values. Error messages call it `name`."""
    check_choice("task", task, get_args(Task))
    is_numeric = values.dtype.kind in "biuf"
    labels, codes = np.unique(values, return_inverse=True)
    if len(labels) == 1:
        raise InputError(
            f"{name} is constant: every row has {labels.tolist()[0]!r}, so there is nothing to fit."
        )
    if task == "regression" and not is_numeric:
        raise InputError(
            f"{name} holds text, such as {labels.tolist()[0]!r:.40}, but {format_option('task', task)} needs "
            f"numbers; use {format_option('task', 'classification')}."
        )
    if task == "auto" and is_numeric:
        max_classes = min(_MAX_INTEGER_CLASSES, len(values) / _MIN_ROWS_PER_CLASS)
        has_few_integers = len(labels) <= max_classes and not (labels % 1).any()
        task = "classification" if has_few_integers or len(labels) == 2 else "regression"
    if task == "regression":
        return EncodedTarget(values.astype(np.float64), [])
    if len(labels) > min(MAX_CLASSES, len(values) / 2):
        kind = "numbers" if is_numeric else "free text or names"
        raise InputError(
            f"{name} has {len(labels):,} distinct values in {len(values):,} rows: {kind}, not classes. "
            f"A target is a number, or one of at most {MAX_CLASSES} classes."
        )
    return EncodedTarget(codes, labels.tolist())
