"""Fits the origin of polar coordinates for points in a plane."""

from itertools import product

import numpy as np
from scipy.optimize import minimize

from covey._algorithms.scaling.standardization import Standardization
from covey._algorithms.symbolic_regression.deduplication import deduplicate_rows
from covey._algorithms.symbolic_regression.least_squares import compute_whitening_matrix
from covey._utils.arrays import FloatArray

# Every evaluation of the objective is a regression on this many distinct points at most.
_MAX_POINTS = 3000
# Knots of the linear spline in the radius, as fractions of its range.
_KNOTS = np.array([0, 0.05, 0.15, 0.3, 0.5, 0.75])
# The order of the Fourier series in the angle.
_N_HARMONICS = 4
# Nelder-Mead starts from the best point of a grid at these quantiles of each coordinate.
_GRID_QUANTILES = np.linspace(0.02, 0.98, 7)


def fit_circle_center(points: FloatArray) -> FloatArray:
    """Return the center of the least-squares circle, by Kåsa's method. For a blob, it is near the mean."""
    mean = points.mean(axis=0)
    offsets = points - mean
    return mean + np.linalg.lstsq(2 * offsets, np.square(offsets).sum(axis=1))[0]


def fit_supervised_center(points: FloatArray, targets: list[FloatArray]) -> FloatArray:
    """Return the center about which a smooth function of the radius, or of the angle, fits `targets` best."""
    unique = deduplicate_rows(points, np.random.default_rng(0))
    row_scale = np.sqrt(unique.counts[:_MAX_POINTS])
    Y = np.array([unique.compute_means(y - y.mean())[:_MAX_POINTS] for y in targets]) * row_scale
    # Both axes share one scale, which preserves circles and angles.
    scaling = Standardization(points.mean(axis=0), np.full(2, points.std(axis=0).max() or 1.0))
    x, y = scaling.transform(unique.X[:_MAX_POINTS]).T

    def compute_unexplained_variance(center: FloatArray, by_angle: bool) -> float:
        dx = x - center[0]
        dy = y - center[1]
        radius = np.sqrt(dx * dx + dy * dy)
        if by_angle:
            harmonics = np.cumprod(np.tile((dx + 1j * dy) / (radius + 1e-12), (_N_HARMONICS, 1)), axis=0)
            basis = np.vstack([harmonics.real, harmonics.imag])
        else:
            basis = np.maximum(radius - (radius.min() + _KNOTS[:, None] * np.ptp(radius)), 0)
        basis = np.vstack([basis * row_scale, row_scale])
        explained = np.square(compute_whitening_matrix(basis) @ (basis @ Y.T)).sum()
        return 1 - explained / (np.square(Y).sum() or 1)

    grid = np.array(list(product(np.quantile(x, _GRID_QUANTILES), np.quantile(y, _GRID_QUANTILES))))
    fits = []
    for by_angle in False, True:
        start = min(grid, key=lambda center: compute_unexplained_variance(center, by_angle))
        options = {"initial_simplex": start + 0.2 * np.eye(3, 2), "xatol": 1e-5, "maxfev": 150}
        fits.append(
            minimize(compute_unexplained_variance, start, (by_angle,), "Nelder-Mead", options=options)
        )
    return scaling.center + scaling.scale * min(fits, key=lambda fit: fit.fun).x
