"""Initialization and EM iteration over a block matrix, as scikit-learn defines them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from covey._algorithms.kmeans.assignment import assign_labels
from covey._algorithms.kmeans.fit import fit_kmeans, initialize_centers, make_lloyd_options
from covey._algorithms.mixture import differences
from covey._algorithms.mixture.gaussians import (
    Gaussians,
    Moments,
    compute_precision_factors,
    estimate_parameters,
    get_scatter_shape,
)
from covey._algorithms.mixture.passes import (
    Evaluator,
    are_monomials_accurate,
    check_block_finite,
    choose_block_rows,
    make_evaluator,
    run_em_pass,
)
from covey._backend.block_matrix import ArrayMatrix, Block, BlockMatrix
from covey._backend.thread_pool import limit_threads
from covey._utils.arrays import FloatArray

INIT_METHODS = ("kmeans", "k-means++", "random", "random_from_data")


class Estimate(NamedTuple):
    """The result of an M step."""

    gaussians: Gaussians
    covariances: FloatArray


def iterate_em(
    matrix: BlockMatrix, gaussians: Gaussians, covariance_type: str, reg_covar: float
) -> Iterator[tuple[float, Estimate]]:
    """Yield, for each iteration, the mean log-likelihood before it and the estimate after it.

    Raises LinAlgError if a covariance is not positive definite.
    """

    def run_iteration(evaluator: Evaluator) -> tuple[float, Estimate]:
        log_likelihood, moments = run_em_pass(matrix, evaluator)
        counts, means, covariances = estimate_parameters(moments, covariance_type, reg_covar)
        updated = Gaussians(counts / counts.sum(), means, compute_precision_factors(covariances))
        return log_likelihood / matrix.shape[0], Estimate(updated, covariances)

    def run_accurate_iteration(evaluator: Evaluator) -> tuple[float, Estimate]:
        # A component can narrow so much in one iteration that its moments from monomials have cancelled.
        if evaluator.polynomials is not None:
            with suppress(np.linalg.LinAlgError):
                log_likelihood, estimate = run_iteration(evaluator)
                if are_monomials_accurate(estimate.gaussians, evaluator.origin):
                    return log_likelihood, estimate
        return run_iteration(evaluator._replace(polynomials=None))

    while True:
        log_likelihood, estimate = run_accurate_iteration(make_evaluator(gaussians))
        gaussians = estimate.gaussians
        yield log_likelihood, estimate


def compute_initial_moments(
    matrix: BlockMatrix,
    n_components: int,
    covariance_type: str,
    method: str,
    random_state: np.random.RandomState,
) -> Moments:
    """Return the moments of the initial responsibilities. In memory, a seed draws as in scikit-learn."""
    n_samples, n_features = matrix.shape
    shape = get_scatter_shape(covariance_type, n_components, n_features)

    def reduce_moments(get_responsibilities: Callable[[Block], FloatArray]) -> Moments:
        block_rows = choose_block_rows(n_components, n_features)
        return matrix.reduce(
            _compute_block_moments, get_responsibilities, shape, combine=Moments.merge, block_rows=block_rows
        )

    if method == "kmeans":
        centers = fit_kmeans(matrix, n_components, random_state, refine=False).centers
        return reduce_moments(partial(_assign_to_centers, centers))
    if method == "random" and matrix.has_random_access:
        with limit_threads(1):  # The blocks draw from one stream, in order.
            return reduce_moments(partial(_draw_responsibilities, n_components, random_state))
    if method == "random":
        return reduce_moments(partial(_draw_responsibilities, n_components, random_state.randint(2**31)))
    if method == "k-means++":
        rows = initialize_centers(
            matrix, n_components, make_lloyd_options(matrix), random_state, refine=False
        )
    elif matrix.has_random_access:
        rows = matrix.take(random_state.choice(n_samples, n_components, replace=False)).X
    else:
        rows = matrix.sample_rows(n_components, random_state)
    check_block_finite(rows)
    return Moments(np.ones(n_components), rows.astype(np.float64), np.zeros(shape))


def _compute_block_moments(
    block: Block, get_responsibilities: Callable[[Block], FloatArray], scatter_shape: tuple[int, ...]
) -> Moments:
    check_block_finite(block.X)
    return differences.compute_moments(block.X, get_responsibilities(block), scatter_shape)


def _assign_to_centers(centers: FloatArray, block: Block) -> FloatArray:
    labels = assign_labels(ArrayMatrix(block.X), centers, False)
    return (labels == np.arange(len(centers))[:, None]).astype(np.float64)


def _draw_responsibilities(
    n_components: int, source: np.random.RandomState | int, block: Block
) -> FloatArray:
    """Draw from a shared stream, or from a seed and the block's first row."""
    generator = (
        source if isinstance(source, np.random.RandomState) else np.random.default_rng([source, block.start])
    )
    draws = generator.uniform(size=(len(block.X), n_components))
    return draws.T / draws.sum(axis=1)
