"""Lower bounds on Euclidean distances between high-dimensional rows, at the speed of a float32 product.

A *float32 row* is a centered, scaled row x, with a *norm term* h inserted after each stage of STAGE_COLUMNS
columns: half the squared norm so far, less a margin for rounding. Over the stages so far, h + h' - x·x' is a
lower bound on half the squared distance between two scaled rows. Only the pairs that the bound does not
exclude are computed in float64, so a loose bound costs time and never changes a result.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from covey._algorithms.distances import MIN_MAGNITUDE
from covey._algorithms.error_bounds import MAX_SQ_NORM, SQ_DISTANCE_UNDERFLOW, bound_dot_error
from covey._algorithms.neighbors.ordering import LEAF_SIZE, count_leaves, get_block_size
from covey._backend.blas import single_threaded_blas
from covey._backend.jit import kernel
from covey._backend.thread_pool import map_ranges
from covey._utils.arrays import FloatArray, IntArray, as_readonly_contiguous

# Columns between two tests of the bound. Fewer exclude a pair sooner, and add more tests.
STAGE_COLUMNS = 64
# The dimension of the bounding boxes under a ProjectionFilter. Rows with no more columns need no filter.
N_PROJECTION_AXES = 16

# Clipping to this magnitude keeps squares within float32, and can only reduce a distance.
_CLIP_LIMIT = math.sqrt(MAX_SQ_NORM)
# A pair whose lower bound and norm term are both below this has no clipped value.
_MAX_UNCLIPPED_BOUND = (_CLIP_LIMIT / 100) ** 2
# The allowance for centering, rotation, conversion to float32 and adding the norm terms.
_N_EXTRA_ROUNDINGS = 32
# Covers underflow in a float64 squared distance.
_FLOAT64_UNDERFLOW = 1e-300

# The approximate number of rows from which principal axes are estimated.
_PCA_SAMPLE_SIZE = 1024
_N_POWER_ITERATIONS = 2
# With fewer rows, a leading stage of principal components costs more to compute than it saves.
_MIN_ROWS_FOR_PCA_STAGE = 6000
# That stage is kept only if it has the variance of this many stages of input columns.
_MIN_PCA_STAGE_GAIN = 3


class ProjectionFilter(NamedTuple):
    """For many rows: a projection on principal axes prunes nodes, and float32 rows exclude single pairs."""

    center: FloatArray
    scale: float
    relative_error: float
    # Orthonormal columns, by decreasing variance: STAGE_COLUMNS if `has_pca_stage`, else N_PROJECTION_AXES.
    axes: FloatArray

    @property
    def has_pca_stage(self) -> bool:
        """Whether a float32 row holds principal components, then the residual, in place of the columns."""
        return self.axes.shape[1] == STAGE_COLUMNS

    @property
    def float32_width(self) -> int:
        n_components = STAGE_COLUMNS if self.has_pca_stage else 0
        return _get_float32_width(len(self.center) + n_components)

    def project_rows(self, X: FloatArray) -> FloatArray:
        """Project X on the leading axes, contracted slightly so that rounding cannot increase a distance."""
        axes = self.axes[:, :N_PROJECTION_AXES] * (1 - 1e-9)
        projections = np.empty((len(X), N_PROJECTION_AXES))

        def project_block(start: int, stop: int) -> None:
            np.matmul(X[start:stop], axes, out=projections[start:stop])

        map_ranges(project_block, len(X), get_block_size(len(axes)))
        return projections

    def bound_projection_errors(self, X: FloatArray) -> FloatArray:
        """Bound the float64 rounding error of each row's projection, plus that of a nearby query's."""
        return 1e-15 * X.shape[1] * np.sqrt(np.vecdot(X, X))[:, None]

    def to_float32_rows(self, X: FloatArray) -> FloatArray:
        out = np.empty((len(X), self.float32_width), np.float32)

        def convert_block(start: int, stop: int) -> None:
            if self.has_pca_stage:
                scaled = ((X[start:stop] - self.center) * self.scale).clip(-_CLIP_LIMIT, _CLIP_LIMIT)
                components = scaled @ self.axes
                rotated = np.hstack([components, scaled - components @ self.axes.T])
                _write_float32_rows(rotated, np.zeros(rotated.shape[1]), 1.0, out[start:stop], np.inf)
            else:
                _write_float32_rows(X[start:stop], self.center, self.scale, out[start:stop])

        map_ranges(convert_block, len(X), get_block_size(X.shape[1]))
        return out


class PairwiseFilter(NamedTuple):
    """For few rows per column, where a tree prunes little: one matrix product bounds every pair."""

    center: FloatArray
    scale: float
    relative_error: float
    float32_rows: FloatArray  # Of the fitted rows, with zeros in place of the norm terms.
    norm_terms: FloatArray  # The last norm term of each fitted row.

    def project_rows(self, X: FloatArray) -> FloatArray:
        """Project every row on the origin, so that no node is pruned."""
        return np.zeros((len(X), 1))

    def compute_lower_bounds(self, X: FloatArray | None = None) -> FloatArray:
        """Return h + h' - x·x' from each row of X to each fitted row, padded with NaN to whole leaves.

        None stands for the fitted rows, for which only one triangle of the symmetric matrix is computed.
        """
        if X is None:
            rows, norm_terms = self.float32_rows, self.norm_terms
        else:
            rows, norm_terms = _split_float32_rows(X, self.center, self.scale)
        n_fitted = len(self.norm_terms)
        bounds = np.empty((len(rows), count_leaves(n_fitted) * LEAF_SIZE), np.float32)
        bounds[:, n_fitted:] = np.nan

        def fill_block(start: int, stop: int) -> None:
            first_column = start if X is None else 0
            block = bounds[start:stop, first_column:n_fitted]
            np.matmul(rows[start:stop], self.float32_rows[first_column:].T, out=block)
            np.subtract(self.norm_terms[first_column:], block, out=block)
            block += norm_terms[start:stop, None]
            if X is None:
                bounds[stop:, start:stop] = bounds[start:stop, stop:n_fitted].T

        map_ranges(fill_block, len(rows), 128 * (1 + n_fitted // 1024))
        return bounds

    def bound_kth_distances(
        self, lower_bounds: FloatArray, indices: IntArray, k: int
    ) -> tuple[FloatArray, FloatArray]:
        """Bound the squared distance from the fitted rows `indices` to their k-th neighbor on both sides."""
        kth_bounds = np.partition(lower_bounds[indices], k - 1)[:, k - 1].astype(float)
        norm_terms = self.norm_terms[indices].astype(float)
        lower = np.maximum(2 * kth_bounds / self.scale**2 - _FLOAT64_UNDERFLOW, 0)
        return lower, compute_upper_bound(kth_bounds, norm_terms, self.scale, self.relative_error)


def fit_projection_filter(X: FloatArray) -> ProjectionFilter:
    """Estimate the principal axes of X by subspace iteration on a sample of its rows."""
    n_rows, n_columns = X.shape
    center, scale = estimate_center_and_scale(X)
    sample = X[:: max(n_rows // _PCA_SAMPLE_SIZE, 8)] - center
    # Shrink large rows, so that an outlier does not determine an axis.
    sample /= np.maximum(np.abs(sample).max(axis=1), 1 / scale)[:, None]
    sample -= sample.mean(axis=0)
    min_gain_columns = _MIN_PCA_STAGE_GAIN * STAGE_COLUMNS
    try_pca_stage = n_columns > min_gain_columns and n_rows >= _MIN_ROWS_FOR_PCA_STAGE
    n_axes = STAGE_COLUMNS if try_pca_stage else N_PROJECTION_AXES
    axes = sample[np.arange(n_axes) * len(sample) // n_axes].T
    with single_threaded_blas:
        for _ in range(_N_POWER_ITERATIONS):
            axes = np.linalg.qr(sample.T @ (sample @ axes)).Q
        scores = sample @ axes
        axes = axes @ np.linalg.eigh(-scores.T @ scores).eigenvectors
        has_enough_variance = np.vdot(scores, scores) * n_columns > min_gain_columns * np.vdot(sample, sample)
    if try_pca_stage and has_enough_variance:
        return ProjectionFilter(center, scale, _bound_relative_error(n_columns + STAGE_COLUMNS), axes)
    leading_axes = axes[:, :N_PROJECTION_AXES].copy()
    return ProjectionFilter(center, scale, _bound_relative_error(n_columns), leading_axes)


def fit_pairwise_filter(X: FloatArray) -> PairwiseFilter:
    center, scale = estimate_center_and_scale(X)
    float32_rows, norm_terms = _split_float32_rows(X, center, scale)
    return PairwiseFilter(center, scale, _bound_relative_error(X.shape[1]), float32_rows, norm_terms)


def compute_upper_bound(lower_bound: Any, norm_term: Any, scale: float, relative_error: float) -> Any:
    """Return an upper bound on a squared distance d², in input units. Takes arrays, or scalars in kernels.

    `lower_bound` is the pair's bound over all stages, and `norm_term` is the last one of either row x. With r
    as `relative_error`, the lower bound is short of d² / 2 by less than r (|x|² + |x'|²), half of it margin
    and half rounding. Since |x'|² <= 2 |x|² + 2 d², that is at most 6 r h + 2 r d²; 7 covers the error of h.
    """
    may_be_clipped = (lower_bound > _MAX_UNCLIPPED_BOUND) | (norm_term > _MAX_UNCLIPPED_BOUND)
    is_unbounded = may_be_clipped | (relative_error > 1 / 8)
    numerator = lower_bound + 7 * relative_error * abs(norm_term) + 100 * SQ_DISTANCE_UNDERFLOW
    half_sq_distance = numerator / ((1 - 4 * relative_error) * scale * scale)
    # The last term is a branchless select that works on both scalars and arrays.
    return 2 * half_sq_distance + _FLOAT64_UNDERFLOW + 1e308 * is_unbounded


def _bound_relative_error(n_columns: int) -> float:
    return bound_dot_error(n_columns, _N_EXTRA_ROUNDINGS)


def _get_float32_width(n_columns: int) -> int:
    return n_columns + math.ceil(n_columns / STAGE_COLUMNS)


def estimate_center_and_scale(X: FloatArray) -> tuple[FloatArray, float]:
    """Return a center (Tukey's ninther), and a scale that maps the median row's largest deviation to 1."""
    nine_rows = X[np.arange(9) * len(X) // 9]
    center = _compute_median_of_three(*_compute_median_of_three(*nine_rows.reshape(3, 3, -1)))
    deviations = np.abs(X[:: 1 + len(X) // 16] - center).max(axis=1)
    deviations = np.sort(deviations[deviations > MIN_MAGNITUDE])
    scale = 1 / float(deviations[len(deviations) // 2]) if len(deviations) else 1.0
    return center, scale


def _compute_median_of_three(a: FloatArray, b: FloatArray, c: FloatArray) -> FloatArray:
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))


def _split_float32_rows(X: FloatArray, center: FloatArray, scale: float) -> tuple[FloatArray, FloatArray]:
    """Return the float32 rows of X with their norm terms set to zero, and the last norm term of each."""
    rows = np.empty((len(X), _get_float32_width(len(center))), np.float32)

    def convert_block(start: int, stop: int) -> None:
        _write_float32_rows(X[start:stop], center, scale, rows[start:stop])

    map_ranges(convert_block, len(X), get_block_size(len(center)))
    norm_terms = rows[:, -1].copy()
    rows[:, STAGE_COLUMNS :: STAGE_COLUMNS + 1] = 0
    rows[:, -1] = 0
    return rows, norm_terms


def _write_float32_rows(
    X: FloatArray, center: FloatArray, scale: float, out: FloatArray, clip_limit: float = _CLIP_LIMIT
) -> None:
    margin = _bound_relative_error(len(center)) / 2
    _convert_rows(as_readonly_contiguous(X), as_readonly_contiguous(center), scale, clip_limit, margin, out)


@kernel(_nrt=False, fastmath={"reassoc", "contract"})
def _convert_rows(
    X: FloatArray, center: FloatArray, scale: float, clip_limit: float, margin: float, out: FloatArray
) -> None:
    """Write the float32 rows of X to `out`. Each norm term is reduced by `margin` times the squared norm."""
    for i in range(len(X)):
        row = X[i]
        out_row = out[i]
        sq_norm = 0.0
        for start in range(0, len(row), STAGE_COLUMNS):
            stop = min(start + STAGE_COLUMNS, len(row))
            stage = np.uintp(start // STAGE_COLUMNS)
            for column in range(np.uintp(start), np.uintp(stop)):
                value = (row[column] - center[column]) * scale
                value = clip_limit if value > clip_limit else -clip_limit if value < -clip_limit else value
                out_row[column + stage] = value
                sq_norm += value * value
            out_row[np.uintp(stop) + stage] = sq_norm / 2
        for norm_column in range(STAGE_COLUMNS, len(out_row) + STAGE_COLUMNS, STAGE_COLUMNS + 1):
            out_row[min(norm_column, len(out_row) - 1)] -= margin * sq_norm + SQ_DISTANCE_UNDERFLOW
