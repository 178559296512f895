"""Least-squares building blocks in NumPy. Regressors are the rows of a matrix."""

import numpy as np

from covey._utils.arrays import FloatArray


def compute_whitening_matrix(regressors: FloatArray) -> FloatArray:
    """Return W such that W @ regressors is orthonormal. Zero rows are ignored, and collinearity is damped."""
    gram = np.nan_to_num(regressors @ regressors.T, nan=0.0, posinf=0.0, neginf=0.0)
    norms = np.sqrt(gram.diagonal())
    inverse_norms = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 1e-140)
    eigenvalues, eigenvectors = np.linalg.eigh(gram * inverse_norms * inverse_norms[:, None])
    return eigenvectors.T * inverse_norms / np.sqrt(np.maximum(eigenvalues, 1e-13))[:, None]


def orthonormalize_rows(regressors: FloatArray) -> FloatArray:
    return np.nan_to_num(compute_whitening_matrix(regressors) @ regressors)


def compute_partial_r2(
    candidates: FloatArray,
    sq_norms: FloatArray,
    basis: FloatArray,
    residual: FloatArray,
    scale: FloatArray | float = 1.0,
) -> FloatArray:
    """Return the fraction of `residual` that each float32 candidate, times `scale`, explains beyond `basis`.

    `basis` is orthonormal, `residual` is orthogonal to it, and `sq_norms` are those of the scaled candidates.
    """
    directions = np.vstack([residual / np.linalg.norm(residual), basis]) * scale
    products = candidates @ directions.T.astype(np.float32)
    projected_sq_norms = np.einsum("ij,ij->i", products[:, 1:], products[:, 1:])
    # The last term covers the float32 rounding error of the subtraction.
    orthogonal_sq_norms = np.abs(sq_norms - projected_sq_norms) + 2e-6 * sq_norms
    return np.nan_to_num(np.square(products[:, 0]) / orthogonal_sq_norms).clip(0, 0.9999)
