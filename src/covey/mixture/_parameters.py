"""Validation of initial parameters, and conversion between scikit-learn's shapes and those of `Gaussians`."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from covey._utils.arrays import FloatArray
from covey._utils.exceptions import InputError

# How far the sum of the weights may be from 1, by dtype, as in scikit-learn.
_WEIGHT_SUM_TOLERANCES = {"float32": 1e-6, "float64": 1e-8}


def get_sklearn_shape(covariance_type: str, n_components: int, n_features: int) -> tuple[int, ...]:
    """Return the shape of `covariances_`."""
    shapes = {
        "full": (n_components, n_features, n_features),
        "tied": (n_features, n_features),
        "diag": (n_components, n_features),
        "spherical": (n_components,),
    }
    return shapes[covariance_type]


def from_sklearn_shape(values: FloatArray, covariance_type: str, n_features: int) -> FloatArray:
    """Convert covariances, precisions or their factors to float64, in the shapes of `Gaussians`."""
    values = np.asarray(values, np.float64)
    if covariance_type == "spherical":
        return values[:, None].repeat(n_features, axis=1)
    return values[None] if covariance_type == "tied" else values


def to_sklearn_shape(values: FloatArray, covariance_type: str) -> FloatArray:
    if covariance_type == "spherical":
        return values[:, 0]
    return values[0] if covariance_type == "tied" else values


def validate_weights(weights_init: Any, n_components: int) -> FloatArray:
    weights = _validate_shape(weights_init, "weights_init", "weights", (n_components,))
    if weights.min() < 0 or weights.max() > 1:
        raise InputError(
            "weights_init: The parameter 'weights' should be in the range [0, 1], but got max value "
            f"{weights.max():.5f}, min value {weights.min():.5f}."
        )
    if abs(1 - weights.sum()) > _WEIGHT_SUM_TOLERANCES[weights.dtype.name]:
        raise InputError(
            "weights_init: The parameter 'weights' should be normalized, but got sum(weights) = "
            f"{weights.sum():.5f}; divide by that sum."
        )
    return weights.astype(np.float64)


def validate_means(means_init: Any, n_components: int, n_features: int) -> FloatArray:
    return _validate_shape(means_init, "means_init", "means", (n_components, n_features)).astype(np.float64)


def validate_precisions(
    precisions_init: Any, covariance_type: str, n_components: int, n_features: int
) -> tuple[FloatArray, FloatArray]:
    """Return the precision factors and the covariances of the given precisions."""
    shape = get_sklearn_shape(covariance_type, n_components, n_features)
    name = f"{covariance_type} precision"
    given = _validate_shape(precisions_init, "precisions_init", name, shape)
    precisions = from_sklearn_shape(given, covariance_type, n_features)
    if precisions.ndim == 2:
        if precisions.min() <= 0:
            raise InputError(f"precisions_init: '{name}' should be positive, but has {precisions.min():g}.")
        return np.sqrt(precisions), 1 / precisions
    message = f"precisions_init: '{name}' should be symmetric, positive-definite, but it is not"
    if not np.allclose(precisions, precisions.mT):
        raise InputError(f"{message} symmetric.")
    try:
        # Reversing both axes turns the lower triangular factor into the upper one.
        factors = np.linalg.cholesky(precisions[:, ::-1, ::-1])[:, ::-1, ::-1].copy()
    except np.linalg.LinAlgError:
        raise InputError(f"{message} positive-definite.") from None
    return factors, np.linalg.inv(precisions)


def _validate_shape(values: Any, parameter: str, name: str, shape: tuple[int, ...]) -> FloatArray:
    """Return finite floats. `name` is what scikit-learn's message calls `parameter`."""
    if np.shape(values) != shape:
        raise InputError(
            f"{parameter}: The parameter '{name}' should have the shape of {shape}, "
            f"but got {np.shape(values)}."
        )
    return check_array(
        values, dtype=[np.float64, np.float32], ensure_2d=False, allow_nd=True, input_name=parameter
    )
