"""Passes over a block matrix. A table of responsibilities exists for one block at a time."""

import math
from typing import NamedTuple

import numpy as np

from covey._algorithms.mixture import differences
from covey._algorithms.mixture.gaussians import Gaussians, Moments
from covey._algorithms.mixture.monomials import (
    Monomials,
    Polynomials,
    count_monomials,
    estimate_cancellation,
    expand_log_densities,
)
from covey._algorithms.mixture.softmax import MIN_LOG_NORMAL, apply_softmax
from covey._backend.block_matrix import Block, BlockMatrix
from covey._utils.arrays import Array, FloatArray
from covey._utils.finite import raise_non_finite

# Monomials may cost up to 6 of float64's 16 digits.
_MAX_CANCELLATION = 1e6
# With more features, the monomials of full matrices take longer to write than differences take to whiten.
_MAX_MONOMIAL_FEATURES = 24
# Intermediate values per block. More amortize the Python calls, and fewer stay in cache.
_BLOCK_VALUES = 2**20
_MIN_BLOCK_ROWS = 512


class Evaluator(NamedTuple):
    """Gaussians, prepared for one pass."""

    gaussians: Gaussians
    origin: FloatArray
    polynomials: Polynomials | None  # Relative to `origin`. None selects the method of differences.

    @property
    def block_rows(self) -> int:
        n_components, n_features = self.gaussians.means.shape
        if self.polynomials is None:
            return choose_block_rows(n_components, n_features)
        n_monomials = count_monomials(n_features, self.gaussians.is_diagonal)
        return max(_BLOCK_VALUES // (n_components + n_monomials), _MIN_BLOCK_ROWS)


class EMSummary(NamedTuple):
    log_likelihood: float  # The sum over samples.
    moments: Moments

    def merge(self, other: "EMSummary") -> "EMSummary":
        return EMSummary(self.log_likelihood + other.log_likelihood, self.moments.merge(other.moments))


def choose_block_rows(n_components: int, n_features: int) -> int:
    """Return the rows per block for the method of differences, which holds four copies of a block."""
    return max(_BLOCK_VALUES // (n_components + 4 * n_features), _MIN_BLOCK_ROWS)


def make_evaluator(gaussians: Gaussians) -> Evaluator:
    """Prepare the monomial method if it is the faster one and accurate, and otherwise that of differences."""
    origin = gaussians.weights @ gaussians.means / gaussians.weights.sum()
    is_faster = gaussians.is_diagonal or len(origin) <= _MAX_MONOMIAL_FEATURES
    if not (is_faster and are_monomials_accurate(gaussians, origin)):
        return Evaluator(gaussians, origin, None)
    return Evaluator(
        gaussians, origin, expand_log_densities(gaussians._replace(means=gaussians.means - origin))
    )


def are_monomials_accurate(gaussians: Gaussians, origin: FloatArray) -> bool:
    return estimate_cancellation(gaussians, origin) <= _MAX_CANCELLATION


def run_em_pass(matrix: BlockMatrix, evaluator: Evaluator) -> EMSummary:
    """Run the E step, and accumulate the moments for the M step."""
    log_likelihood, moments = matrix.reduce(
        _summarize_block, evaluator, combine=EMSummary.merge, block_rows=evaluator.block_rows
    )
    if evaluator.polynomials is not None:
        moments = moments._replace(means=moments.means + evaluator.origin)
    return EMSummary(log_likelihood, moments)


def compute_log_densities(matrix: BlockMatrix, gaussians: Gaussians) -> Array:
    evaluator = make_evaluator(gaussians)
    return matrix.map(_fill_log_densities, evaluator, width=None, block_rows=evaluator.block_rows)


def compute_responsibilities(matrix: BlockMatrix, gaussians: Gaussians) -> Array:
    """Return the probability of each component for each sample, with one row per sample."""
    evaluator = make_evaluator(gaussians)
    width = len(gaussians.means)
    return matrix.map(_fill_responsibilities, evaluator, width=width, block_rows=evaluator.block_rows)


def assign_components(matrix: BlockMatrix, gaussians: Gaussians) -> Array:
    """Return each sample's most probable component."""
    evaluator = make_evaluator(gaussians)
    return matrix.map(_fill_labels, evaluator, width=None, dtype=np.intp, block_rows=evaluator.block_rows)


def check_block_finite(X: FloatArray) -> None:
    """Raise InputError if X has NaN, infinity, or values whose squares overflow."""
    values = X.ravel()
    with np.errstate(all="ignore"):
        if not math.isfinite(values @ values):
            raise_non_finite(X)


def _evaluate_block(X: FloatArray, evaluator: Evaluator) -> tuple[FloatArray, Monomials | None]:
    """Return the table of log(weight × density), and the monomials if they were used."""
    check_block_finite(X)
    gaussians, origin, polynomials = evaluator
    if polynomials is None:
        return differences.compute_log_densities(np.ascontiguousarray(X.T, np.float64), gaussians), None
    monomials = Monomials(X, origin, gaussians.is_diagonal)
    return monomials.evaluate_polynomials(polynomials), monomials


def _summarize_block(block: Block, evaluator: Evaluator) -> EMSummary:
    gaussians = evaluator.gaussians
    table, monomials = _evaluate_block(block.X, evaluator)
    if monomials is None:
        log_densities = apply_softmax(table, min_log=MIN_LOG_NORMAL)
        moments = differences.compute_moments(block.X, table, gaussians.precision_factors.shape)
    else:
        log_densities = apply_softmax(table)
        moments = monomials.compute_moments(table, gaussians.is_tied)
    return EMSummary(float(log_densities.sum()), moments)


def _fill_log_densities(X: FloatArray, evaluator: Evaluator, out: FloatArray) -> None:
    out[:] = apply_softmax(_evaluate_block(X, evaluator)[0])


def _fill_responsibilities(X: FloatArray, evaluator: Evaluator, out: FloatArray) -> None:
    table, _ = _evaluate_block(X, evaluator)
    apply_softmax(table, min_log=MIN_LOG_NORMAL)
    out[:] = table.T


def _fill_labels(X: FloatArray, evaluator: Evaluator, out: Array) -> None:
    _evaluate_block(X, evaluator)[0].argmax(axis=0, out=out)
