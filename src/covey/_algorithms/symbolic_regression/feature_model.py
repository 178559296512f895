"""The fitted model: formulas that map columns to features, and a linear model on those features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covey._algorithms.symbolic_regression.formula import (
    ONE,
    Node,
    get_columns,
    is_raw_column,
    make_sum,
    remap_columns,
)
from covey._algorithms.symbolic_regression.linear_model import LinearModel
from covey._algorithms.symbolic_regression.printing import format_formula
from covey._algorithms.symbolic_regression.tape import evaluate_formulas
from covey._utils.arrays import FloatArray, IntArray
from covey._utils.formatting import format_list, pluralize

# The square of a larger value may overflow, so the value counts as undefined.
_MAX_MAGNITUDE = 1e150


class FeatureMatrix(NamedTuple):
    values: FloatArray  # Shape (n_rows, n_features), all finite.
    n_imputed: IntArray  # For each feature, the number of rows outside its domain.


@dataclass(frozen=True)
class FeatureMap:
    """The formula of each feature, and the median that is imputed outside its domain."""

    terms: Sequence[Node]
    medians: FloatArray

    @classmethod
    def fit(cls, terms: Sequence[Node], X: FloatArray) -> "FeatureMap":
        defined = (values[np.abs(values) < _MAX_MAGNITUDE] for values in evaluate_formulas(terms, X))
        return cls(terms, np.array([np.median(values) if len(values) else 0.0 for values in defined]))

    @property
    def input_columns(self) -> list[int]:
        """The sorted indices of the columns that the features read."""
        return sorted({index for term in self.terms for index in get_columns(term)})

    def restrict_columns(self, columns: list[int]) -> "FeatureMap":
        """Return the same map for the input X[:, columns]. `columns` must include all `input_columns`."""
        positions = {index: position for position, index in enumerate(columns)}
        return FeatureMap([remap_columns(term, positions) for term in self.terms], self.medians)

    def transform(self, X: FloatArray) -> FeatureMatrix:
        values = evaluate_formulas(self.terms, X)
        is_undefined = ~(np.abs(values) < _MAX_MAGNITUDE)
        np.copyto(values, self.medians[:, None], where=is_undefined)
        return FeatureMatrix(values.T, is_undefined.sum(axis=1))

    def get_feature_names(self, column_names: Sequence[str]) -> list[str]:
        """Name each feature by its formula. A raw column keeps its name, unquoted."""
        return [
            column_names[term.operands[0][0].column]
            if is_raw_column(term)
            else format_formula(term, column_names)
            for term in self.terms
        ]


@dataclass(frozen=True)
class FeatureModel:
    feature_map: FeatureMap
    linear: LinearModel

    def format_equation(self, column_names: Sequence[str], target: str, labels: Sequence[object] = ()) -> str:
        """Return the model as one line of text, or one line per class if there are more than two."""
        weights, intercept, classes = self.linear
        coefficient_rows = np.column_stack([weights, intercept]).tolist()
        if classes is None:
            left_sides = [target]
        else:
            coefficient_rows = [[float(f"{weight:.6g}") for weight in row] for row in coefficient_rows]
            events = [target if labels[code] is True else f"{target} = {labels[code]}" for code in classes]
            if len(events) == 2:
                left_sides = [f"log-odds({events[1]})"]
            else:
                left_sides = [f"score({event})" for event in events]
        terms = [*self.feature_map.terms, ONE]
        lines = []
        for left_side, row in zip(left_sides, coefficient_rows, strict=True):
            right_side = make_sum(
                *((term, weight) for term, weight in zip(terms, row, strict=True) if weight)
            )
            lines.append(f"{left_side} = {format_formula(right_side, column_names)}")
        return "\n".join(lines)


def describe_imputation(n_imputed: IntArray, names: Sequence[str], rows_suffix: str = "") -> str | None:
    """Return a note on the features that were undefined in some rows, or None if there are none."""
    counts = [
        f"{name} in {pluralize(count, 'row')}"
        for name, count in zip(names, n_imputed.tolist(), strict=True)
        if count
    ]
    if not counts:
        return None
    return f"Outside a formula's domain, its training median is imputed: {format_list(counts)}{rows_suffix}."
