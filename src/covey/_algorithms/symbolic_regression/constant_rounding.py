"""Rounds fitted constants where the description length saved exceeds the log-likelihood lost."""

from typing import NamedTuple

import numpy as np

from covey._algorithms.symbolic_regression.description_length import (
    FULL_PRECISION_COST,
    get_rounding_candidates,
)
from covey._algorithms.symbolic_regression.least_squares import compute_whitening_matrix
from covey._algorithms.symbolic_regression.tape import WEIGHT
from covey._utils.arrays import BoolArray, FloatArray, IntArray


class RoundingStep(NamedTuple):
    """The index of the constant that was rounded, and all the constants after that step."""

    rounded_index: int
    constants: FloatArray


def round_constants(
    constants: FloatArray, covariance: FloatArray, roles: IntArray, zero_savings: FloatArray
) -> list[RoundingStep]:
    """Round constants greedily, in order of net gain, while the gain is positive.

    The loss is approximated as quadratic, with this `covariance`, and the remaining constants are conditioned
    on each rounding. `zero_savings` is the additional cost that each constant saves by becoming 0.
    """
    covariance = covariance.copy()
    min_variances = 1e-13 * covariance.diagonal()
    is_pending: BoolArray = min_variances > 0
    steps = []
    while is_pending.any():
        values, costs = get_rounding_candidates(constants, roles)
        costs[:, 0] -= zero_savings
        variances = np.maximum(covariance.diagonal(), min_variances)
        sq_distances = np.square(values - constants[:, None])
        # For an undetermined constant the last term is tiny, but still prefers the nearest value.
        gains = FULL_PRECISION_COST - costs - sq_distances / (2 * variances[:, None])
        gains[~is_pending] = -1
        index, candidate = divmod(int(gains.argmax()), gains.shape[1])
        if not gains[index, candidate] > 0:
            break
        slopes = covariance[index] / variances[index] * is_pending
        constants = constants + slopes * (values[index, candidate] - constants[index])
        constants[index] = values[index, candidate]
        covariance -= np.outer(slopes, covariance[index])
        is_pending[index] = False
        steps.append(RoundingStep(index, constants))
    return steps


@np.errstate(all="ignore")
def round_weights(weights: FloatArray, regressors: FloatArray, y: FloatArray, max_loss: float) -> FloatArray:
    """Round least-squares weights, losing at most `max_loss` nats for each. `regressors` has a row each."""
    noise_variance = np.mean(np.square(y - weights @ regressors)) + 1e-22 * y.var() + 1e-28 * y.mean() ** 2
    whitening = compute_whitening_matrix(regressors)
    covariance = whitening.T @ whitening * (noise_variance * max_loss / FULL_PRECISION_COST)
    steps = round_constants(weights, covariance, np.full(len(weights), WEIGHT), np.zeros(len(weights)))
    # The quadratic approximation is inaccurate for nearly collinear regressors, so check the predictions.
    for _, rounded in reversed(steps):
        if np.mean(np.square((rounded - weights) @ regressors)) < noise_variance * len(rounded) / len(y):
            return rounded
    return weights
