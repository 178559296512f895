"""The objective of one search pass: fits models to a sample of rows, and scores them."""

import math
from typing import Any, NamedTuple

import numpy as np

from covey._algorithms.symbolic_regression.autodiff import Workspace, run_backward_pass, run_forward_pass
from covey._algorithms.symbolic_regression.description_length import (
    FREE_PARAMETER_COST,
    compute_model_cost,
    select_free_constants,
)
from covey._algorithms.symbolic_regression.formula import (
    ABS,
    PRODUCT,
    Node,
    ensure_intercept,
    get_columns,
    make_model,
    walk_tree,
)
from covey._algorithms.symbolic_regression.least_squares import compute_whitening_matrix
from covey._algorithms.symbolic_regression.levenberg_marquardt import (
    Target,
    compute_deviance,
    fit_levenberg_marquardt,
)
from covey._algorithms.symbolic_regression.tape import COEFFICIENT, EXPONENT, Tape
from covey._utils.arrays import BoolArray, FloatArray, IntArray

# Below this fraction of the variance a fit counts as exact. Further digits then have a tenth of the weight in
# the loss, so that a short formula beats a long one.
_EXACT_TOLERANCE = 1e-10
# Below this fraction of the variance only rounding error is left.
_ROUNDING_TOLERANCE = 1e-20
# A logistic loss below this, in nats, is less than any further formula costs.
_SEPARATED_LOSS = 6
# Bounds the size of the Jacobian when products are extended with extra columns.
_MAX_EXTRA_EXPONENTS = 48
# Integer powers are multiplied out, so a tape with a larger exponent is rejected without being run.
_MAX_INITIAL_EXPONENT = 100
# The cost of a divisor that could be 0 on a new row.
_POLE_COST = 15


class ScoredModel(NamedTuple):
    model: Node
    loss: float  # Leave-one-out negative log-likelihood, in nats, up to a constant.
    cost: float  # Description length, in nats.
    is_exact: bool = False

    @property
    def score(self) -> float:
        """The quantity that the search minimizes."""
        return self.loss + self.cost


FAILED_FIT = ScoredModel(make_model(), np.inf, 0.0)


class Linearization(NamedTuple):
    """A model's first-order expansion as a least-squares problem, scaled by the roots of the row weights."""

    deviance: float
    residual: FloatArray
    jacobian: FloatArray  # One row for each free constant.
    values: FloatArray  # One row for each node, unscaled.
    adjoints: FloatArray  # The output's derivative with respect to each node.


class Objective:
    """The penalized likelihood of models on distinct rows, whose `target` holds their means and counts.

    `within_variance` is the variance of the target over each row's duplicates. The loss is scaled to
    `effective_size` rows, however many there are: a smaller value favors shorter formulas.
    """

    def __init__(
        self, X: FloatArray, target: Target, within_variance: FloatArray, effective_size: float
    ) -> None:
        self.X = X
        self.target = target
        self.n_rows, self.n_columns = X.shape
        self.total_weight = float(target.sample_weight.sum())
        self.effective_size = min(effective_size, self.total_weight)
        self.columns = np.ascontiguousarray(X.T)
        self._logs = np.log(self.columns)
        self._positive_columns = np.flatnonzero(self.columns.min(axis=1) > 0).tolist()
        self._within_variance = within_variance
        self._pure_error = float(within_variance @ target.sample_weight)
        mean = float(target.y @ target.sample_weight) / self.total_weight
        total_squares = float(np.square(target.y - mean) @ target.sample_weight) + self._pure_error
        self._rounding_error = (
            _ROUNDING_TOLERANCE * total_squares + 1e-29 * mean * mean * self.total_weight + 1e-300
        )
        self._exact_error = _EXACT_TOLERANCE * total_squares + self._rounding_error

    def compute_loss(self, deviance: float) -> float:
        """Convert a deviance to a negative log-likelihood, in nats, up to a constant."""
        if self.target.is_logistic:
            return self.effective_size * deviance / (2 * self.total_weight)
        error = deviance + self._pure_error
        log_error = 0.9 * math.log(error + self._exact_error) + 0.1 * math.log(error + self._rounding_error)
        return self.effective_size / 2 * log_error

    def estimate_dispersion(self, deviance: float) -> float:
        """Return the increase in the deviance that raises the loss by half a nat."""
        if self.target.is_logistic:
            return self.total_weight / self.effective_size
        return (deviance + self._pure_error + self._rounding_error) / self.effective_size

    def estimate_gain(self, partial_r2: Any, residual: FloatArray) -> Any:
        """Return the decrease in the loss from explaining a fraction of `residual`, or an array of them."""
        squares = residual @ residual
        if self.target.is_logistic:
            return self.compute_loss(partial_r2 * squares)
        error = squares + self._pure_error + self._exact_error
        return -self.effective_size / 2 * np.log1p(-partial_r2 * squares / error)

    def make_extended_tape(self, model: Node) -> Tape:
        """Return a tape whose products may gain all the positive columns, those of the model, or none.

        It takes the first of these that does not add too many exponents.
        """
        n_products = sum(node.op == PRODUCT for _, node in walk_tree(model))
        max_exponents = min(_MAX_EXTRA_EXPONENTS, self.n_rows // 4)
        model_columns = [index for index in get_columns(model) if index in self._positive_columns]
        for extra_columns in self._positive_columns, model_columns:
            if len(extra_columns) * (n_products - 1) <= max_exponents:
                return Tape(model, self.n_columns, extra_columns)
        return Tape(model, self.n_columns)

    def fit_constants(self, tape: Tape, is_free: BoolArray, max_iter: int) -> float:
        """Fit the free entries of `tape.constants` in place, and return the loss."""
        constants = tape.constants
        max_exponent = np.abs(constants[tape.roles == EXPONENT]).max(initial=0)
        if not (np.isfinite(constants).all() and max_exponent < _MAX_INITIAL_EXPONENT):
            return np.inf
        deviance = fit_levenberg_marquardt(
            tape.program,
            constants,
            _get_jacobian_rows(is_free),
            self._make_workspace(tape),
            self.target,
            max_iter,
        )
        return self.compute_loss(deviance)

    def linearize_model(self, tape: Tape, is_free: BoolArray) -> Linearization:
        workspace = self._make_workspace(tape)
        residual = np.empty(self.n_rows)
        adjoints = np.empty((len(tape.paths), self.n_rows))
        jacobian = np.empty((is_free.sum(), self.n_rows))
        run_forward_pass(tape.program, tape.constants, workspace)
        deviance = compute_deviance(workspace.values[-1], self.target, adjoints[-1], residual)
        run_backward_pass(
            tape.program, tape.constants, _get_jacobian_rows(is_free), workspace, adjoints, jacobian
        )
        return Linearization(deviance, residual, jacobian, workspace.values[self.n_columns :], adjoints)

    def score_model(self, model: Node) -> ScoredModel:
        """Fit a model's coefficients, and estimate its leave-one-out loss from the leverages."""
        tape = Tape(ensure_intercept(model), self.n_columns)
        if not self.fit_constants(tape, tape.roles == COEFFICIENT, max_iter=0) < np.inf:
            return FAILED_FIT
        is_free = select_free_constants(tape, FREE_PARAMETER_COST)
        deviance, residual, jacobian, values, _ = self.linearize_model(tape, is_free)
        weight = self.target.sample_weight
        leverage = np.square(compute_whitening_matrix(jacobian) @ jacobian).sum(axis=0) / weight
        inflation = 1 / np.maximum(1 - leverage, 1e-4)
        if self.target.is_logistic:
            is_exact = self.compute_loss(deviance) < _SEPARATED_LOSS
            deviance += 2 * (np.square(residual) + weight - 1) @ (inflation - 1)
        else:
            is_exact = bool(deviance + self._pure_error < self._exact_error)
            deviance += (np.square(residual) + self._within_variance * weight) @ (inflation**2 - 1)
        loss = self.compute_loss(deviance) if deviance < np.inf else np.inf
        cost = compute_model_cost(model, self.n_columns) + _POLE_COST * self._count_poles(tape, values)
        return ScoredModel(tape.to_tree(tape.constants), loss, cost, is_exact)

    def _count_poles(self, tape: Tape, values: FloatArray) -> int:
        """Count the divisors that may be 0 between rows: absolute values, and those that change sign."""
        n_poles = 0
        for slot in tape.program.children[(tape.roles == EXPONENT) & (tape.constants < 0)].tolist():
            node = slot - self.n_columns
            divisor = self.columns[slot] if node < 0 else values[node]
            if divisor.min() < 0 < divisor.max() or (node >= 0 and tape.program.ops[node] == ABS):
                n_poles += 1
        return n_poles

    def _make_workspace(self, tape: Tape) -> Workspace:
        workspace = tape.allocate_workspace(self.n_rows)
        workspace.values[: self.n_columns] = self.columns
        workspace.logs[: self.n_columns] = self._logs
        return workspace


def _get_jacobian_rows(is_free: BoolArray) -> IntArray:
    """Number the free constants from 0, and give the others -1."""
    return np.where(is_free, is_free.cumsum() - 1, -1)
