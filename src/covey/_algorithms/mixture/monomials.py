"""Log densities and moments by one matrix product each.

A Gaussian's log density and its sufficient statistics are both linear in the monomials 1, x and x xᵀ. Their
terms cancel where a component is narrow and far from the origin, which `estimate_cancellation` measures.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from covey._algorithms.mixture.gaussians import (
    TINY,
    Gaussians,
    Moments,
    compute_precisions,
    sum_outer_products,
)
from covey._utils.arrays import FloatArray, IntArray


class Polynomials(NamedTuple):
    """Each component's log(weight × density), as coefficients of the monomials."""

    affine: FloatArray  # (n_components, 1 + n_features)
    quadratic: FloatArray  # One row per component, or one in all if they are tied.


class Monomials:
    """The monomials of X - origin up to degree 2.

    `values` has one column per sample. Its rows are 1, then x, then the upper triangle of x xᵀ, or only the
    diagonal if `is_diagonal`.
    """

    def __init__(self, X: FloatArray, origin: FloatArray | None = None, is_diagonal: bool = False) -> None:
        self.n_samples, self.n_features = X.shape
        self.is_diagonal = is_diagonal
        self.values = np.empty((count_monomials(self.n_features, is_diagonal), self.n_samples))
        offset = 1 + self.n_features
        self.values[0] = 1
        self.features = features = self.values[1:offset]
        features[:] = X.T
        if origin is not None:
            features -= origin[:, None]
        if is_diagonal:
            np.square(features, out=self.values[offset:])
            return
        for i in range(self.n_features):
            stop = offset + self.n_features - i
            np.multiply(features[i], features[i:], out=self.values[offset:stop])
            offset = stop

    def evaluate_polynomials(self, polynomials: Polynomials) -> FloatArray:
        """Return a table with one row per polynomial."""
        affine, quadratic = polynomials
        if len(quadratic) == len(affine):
            return np.hstack(polynomials) @ self.values
        table = affine @ self.values[: affine.shape[1]]
        table += quadratic @ self.values[affine.shape[1] :]
        return table

    def compute_moments(self, responsibilities: FloatArray, is_tied: bool) -> Moments:
        """Return the moments, with means relative to the origin."""
        n_affine = 1 + self.n_features
        sums = responsibilities @ (self.values[:n_affine] if is_tied else self.values).T
        if is_tied:
            quadratic_sums = (self.values[n_affine:] @ responsibilities.sum(axis=0))[None]
        else:
            quadratic_sums = sums[:, n_affine:]
        counts = sums[:, 0]
        means = sums[:, 1:n_affine] / np.maximum(counts, TINY)[:, None]
        second_moments = quadratic_sums if self.is_diagonal else self.unpack_symmetric(quadratic_sums)
        return Moments(
            counts, means, second_moments - sum_outer_products(counts, means, second_moments.shape)
        )

    def unpack_symmetric(self, packed: FloatArray) -> FloatArray:
        """Expand the upper triangles along the last axis of `packed` into symmetric matrices."""
        rows, columns = _get_triu_indices(self.n_features)
        matrices = np.empty((*packed.shape[:-1], self.n_features, self.n_features))
        matrices[..., rows, columns] = packed
        matrices[..., columns, rows] = packed
        return matrices


def count_monomials(n_features: int, is_diagonal: bool) -> int:
    return 1 + n_features + (n_features if is_diagonal else n_features * (n_features + 1) // 2)


def expand_log_densities(gaussians: Gaussians) -> Polynomials:
    """Return the polynomials of Gaussians whose means are relative to the origin of the monomials."""
    means = gaussians.means
    precisions = compute_precisions(gaussians.precision_factors)
    if gaussians.is_diagonal:
        linear: FloatArray = precisions * means
        quadratic: FloatArray = -precisions / 2
    else:
        rows, columns = _get_triu_indices(means.shape[1])
        linear = (precisions @ means[:, :, None])[:, :, 0]
        quadratic = precisions[:, rows, columns] * np.where(rows == columns, -0.5, -1)
    constant = gaussians.compute_log_peaks() - np.vecdot(linear, means) / 2
    return Polynomials(np.column_stack([constant, linear]), quadratic)


def estimate_cancellation(gaussians: Gaussians, origin: FloatArray) -> float:
    """Return the largest sum of magnitudes of a polynomial's terms, at a typical sample of its component.

    A log density's absolute error and a covariance's relative error are about this times the machine epsilon.
    """
    factors = gaussians.precision_factors
    if gaussians.is_diagonal:
        whitened = np.abs(gaussians.means - origin) * factors + 1
    else:
        deviations = np.linalg.norm(np.linalg.inv(factors), axis=1)
        whitened = ((np.abs(gaussians.means - origin) + deviations)[:, None] @ np.abs(factors))[:, 0]
    return float(np.vecdot(whitened, whitened).max())


@cache
def _get_triu_indices(n_features: int) -> tuple[IntArray, ...]:
    return np.triu_indices(n_features)
