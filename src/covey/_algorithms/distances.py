"""Metrics, and kernels that compute the distances of one pair of rows or of a tile of pairs."""

import math
from dataclasses import dataclass

import numpy as np

from covey._algorithms.error_bounds import get_cancellation_threshold
from covey._algorithms.sphere import check_latitudes, to_unit_sphere
from covey._backend import simd
from covey._backend.block_matrix import ArrayMatrix
from covey._backend.jit import inline_kernel, kernel
from covey._utils.arrays import Array, BoolArray, FloatArray, as_readonly_contiguous
from covey._utils.exceptions import InputError
from covey._utils.finite import raise_non_finite

# Outside this range of magnitudes, a sum of squares may underflow or overflow float64.
MIN_MAGNITUDE = 1e-150
MAX_MAGNITUDE = 1e150

# Two of the widest SIMD vectors, in float32 values.
_PADDING = 32
# With more columns, a matrix product is faster than differences, even with its recomputed pairs.
_MAX_DIFFERENCE_COLUMNS = 48


@dataclass(frozen=True)
class Metric:
    """A distance between rows, defined as an increasing function of a distance between embedded rows.

    Kernels and trees compute only the *embedded distance*, which is Euclidean unless `manhattan` or `squared`
    is set. In this base class, the embedding and the function are the identity.
    """

    manhattan: bool = False
    squared: bool = False

    def embed_rows(self, X: Array) -> Array:
        return X

    def embed_checked_rows(self, X: Array) -> Array:
        """Like `embed_rows`, but reject values in the wrong unit, which scikit-learn accepts."""
        return self.embed_rows(X)

    def to_embedded_distance(self, distance: float) -> float:
        return distance

    def from_embedded_distances(self, distances: FloatArray) -> FloatArray:
        return distances

    def find_undefined_rows(self, X: Array) -> BoolArray:
        """Return a mask of the rows whose distance to other rows is undefined, as is their embedding."""
        return np.zeros(len(X), bool)

    def check_rows_defined(self, X: Array) -> None:
        if self.find_undefined_rows(X).any():
            raise InputError("X has a row of zeros, for which metric='cosine' is undefined; drop that row.")


class _CosineMetric(Metric):
    """Half the squared Euclidean distance between rows of unit norm."""

    def embed_rows(self, X: Array) -> Array:
        return ArrayMatrix(X, dtype=np.float64).map(_divide_by_norms, width=X.shape[1])

    def to_embedded_distance(self, distance: float) -> float:
        return float(np.sqrt(2.0 * distance)) if distance < 2 else np.inf

    def from_embedded_distances(self, distances: FloatArray) -> FloatArray:
        return distances**2 / 2

    def find_undefined_rows(self, X: Array) -> BoolArray:
        """Return a mask of the rows whose squared norm is zero or underflows."""
        is_zero = np.abs(X[:, 0]) <= MIN_MAGNITUDE
        is_zero[is_zero] = (np.abs(X[is_zero]) <= MIN_MAGNITUDE).all(axis=1)
        return is_zero


class _HaversineMetric(Metric):
    """The angle between two (latitude, longitude) rows, in radians. The embedded distance is the chord."""

    def embed_rows(self, X: Array) -> Array:
        if X.shape[1] != 2:
            raise InputError(
                f"metric='haversine' needs 2 columns, latitude and longitude, but X has {X.shape[1]}."
            )
        if not np.isfinite(X).all():
            raise_non_finite(X)
        return to_unit_sphere(X)

    def embed_checked_rows(self, X: Array) -> Array:
        points = self.embed_rows(X)
        check_latitudes(X)
        return points

    def to_embedded_distance(self, distance: float) -> float:
        return 2 * float(np.sin(float(distance) / 2)) if distance < np.pi else np.inf

    def from_embedded_distances(self, distances: FloatArray) -> FloatArray:
        return 2 * np.arcsin(np.minimum(distances / 2, 1))


EUCLIDEAN = Metric()
SQEUCLIDEAN = Metric(squared=True)
MANHATTAN = Metric(manhattan=True)
COSINE = _CosineMetric()
HAVERSINE = _HaversineMetric()

METRICS = {
    "euclidean": EUCLIDEAN,
    "l2": EUCLIDEAN,
    "sqeuclidean": SQEUCLIDEAN,
    "manhattan": MANHATTAN,
    "cityblock": MANHATTAN,
    "l1": MANHATTAN,
    "cosine": COSINE,
    "haversine": HAVERSINE,
}
# The metrics that a k-d tree can search.
TREE_METRICS = {name: metric for name, metric in METRICS.items() if not metric.squared}
_MINKOWSKI_METRICS: dict[float | None, str] = {None: "euclidean", 2: "euclidean", 1: "manhattan"}
# By `algorithm`: the metrics that scikit-learn rejects. Those fits are delegated, to raise its error.
_REJECTED_METRICS = {"ball_tree": ("cosine",), "kd_tree": ("cosine", "haversine")}


def resolve_metric_name(metric: object, p: float | None, algorithm: str) -> str | None:
    """Return the key of TREE_METRICS that scikit-learn's neighbor parameters stand for, if there is one."""
    name = _MINKOWSKI_METRICS.get(p) if metric == "minkowski" else metric
    if not isinstance(name, str) or name in _REJECTED_METRICS.get(algorithm, ()):
        return None
    return name if name in TREE_METRICS else None


def normalize_rows(X: FloatArray) -> FloatArray:
    """Return the rows scaled to unit norm, as a read-only array. Rows of zeros are unchanged."""
    out = np.empty(X.shape, np.float32 if X.dtype == np.float32 else np.float64)
    _scale_to_unit_norm(as_readonly_contiguous(X, out.dtype), out)
    return as_readonly_contiguous(out)


@kernel(fastmath={"reassoc", "contract"})
def _scale_to_unit_norm(X: FloatArray, out: FloatArray) -> None:
    for i in range(len(X)):
        sq_norm = 0.0
        for column in range(X.shape[1]):
            sq_norm += np.float64(X[i, column]) ** 2
        if MIN_MAGNITUDE**2 < sq_norm < MAX_MAGNITUDE**2:
            scale = 1 / np.sqrt(sq_norm)
            for column in range(X.shape[1]):
                out[i, column] = X[i, column] * scale
        else:
            _scale_row_without_squares(X, i, out)


@inline_kernel
def _scale_row_without_squares(X: FloatArray, i: int, out: FloatArray) -> None:
    """Normalize a row whose squares underflow or overflow."""
    norm = 0.0
    for column in range(X.shape[1]):
        norm = math.hypot(norm, np.float64(X[i, column]))
    for column in range(X.shape[1]):
        out[i, column] = X[i, column] / norm if norm != 0 else 0.0


def _divide_by_norms(X: FloatArray, out: FloatArray) -> None:
    """Normalize rows by division, which rounds differently from the reciprocal in `normalize_rows`."""
    with np.errstate(over="ignore"):
        norms = np.sqrt(np.vecdot(X, X))
    if not np.isfinite(norms).all():
        raise_non_finite(X)
    np.divide(X, np.maximum(norms, MIN_MAGNITUDE)[:, None], out=out)


@kernel(fastmath={"reassoc", "contract"}, forceinline=True)
def compute_sq_distance(A: FloatArray, i: int, B: FloatArray, j: int) -> float:
    """Return the squared distance from A[i] to B[j], by differences in float64."""
    total = 0.0
    for column in range(A.shape[1]):
        difference = np.float64(A[np.uintp(i), column]) - np.float64(B[np.uintp(j), column])
        total += difference * difference
    return total


def compute_pairwise_distances(A: FloatArray, B: FloatArray, metric: Metric = EUCLIDEAN) -> FloatArray:
    """Return the embedded distance from each row of A to each row of B.

    Both hold embedded rows of one dtype, and come from `as_readonly_contiguous`.
    """
    if not should_use_matrix_product(A.shape[1], metric):
        B_columns = to_padded_columns(B)
        out = np.empty((len(A), B_columns.shape[1]), A.dtype)
        fill_distances(A, 0, len(A), B_columns, metric.manhattan, metric.squared, out)
        return out[:, : len(B)]
    origin = B.mean(axis=0)
    A_centered = A - origin
    B_centered = A_centered if B is A else B - origin  # BLAS does half the work for a matrix with itself.
    A_sq_norms = np.vecdot(A_centered, A_centered)
    B_sq_norms = np.vecdot(B_centered, B_centered)
    out = A_centered @ B_centered.T
    threshold = get_cancellation_threshold(A.dtype)
    _convert_dot_products(A, B, A_sq_norms, B_sq_norms, threshold, metric.squared, out)
    return out


def should_use_matrix_product(n_columns: int, metric: Metric) -> bool:
    return n_columns > _MAX_DIFFERENCE_COLUMNS and not metric.manhattan


def to_padded_columns(B: FloatArray) -> FloatArray:
    """Return B transposed and padded with zeros to whole pairs of vectors, as `fill_distances` takes it."""
    B_columns = np.zeros((B.shape[1], math.ceil(len(B) / _PADDING) * _PADDING), B.dtype)
    B_columns[:, : len(B)] = B.T
    return B_columns


@kernel
def fill_distances(
    A: FloatArray,
    start: int,
    stop: int,
    B_columns: FloatArray,
    manhattan: bool,
    squared: bool,
    out: FloatArray,
) -> None:
    """Write the distances from A[start:stop] to the rows of B to out[: stop - start].

    The inner loop accumulates two rows of A by two vectors of B in registers.
    """
    n_lanes = simd.get_lane_count(B_columns)
    width = B_columns.shape[1]
    for row0 in range(start, stop, 2):
        row1 = min(row0 + 1, stop - 1)
        for j in range(0, width, 2 * n_lanes):
            sum00 = sum01 = sum10 = sum11 = simd.splat(B_columns, 0)
            for column in range(A.shape[1]):
                b0 = simd.load(B_columns, column * width + j)
                b1 = simd.load(B_columns, column * width + j + n_lanes)
                a0 = simd.splat(b0, A[np.uintp(row0), column])
                a1 = simd.splat(b0, A[np.uintp(row1), column])
                sum00 = _add_term(sum00, a0 - b0, manhattan)
                sum01 = _add_term(sum01, a0 - b1, manhattan)
                sum10 = _add_term(sum10, a1 - b0, manhattan)
                sum11 = _add_term(sum11, a1 - b1, manhattan)
            if not (manhattan or squared):
                sum00 = simd.sqrt(sum00)
                sum01 = simd.sqrt(sum01)
                sum10 = simd.sqrt(sum10)
                sum11 = simd.sqrt(sum11)
            simd.store(out, (row0 - start) * width + j, sum00)
            simd.store(out, (row0 - start) * width + j + n_lanes, sum01)
            simd.store(out, (row1 - start) * width + j, sum10)
            simd.store(out, (row1 - start) * width + j + n_lanes, sum11)


@inline_kernel
def _add_term(total: simd.Vector, difference: simd.Vector, manhattan: bool) -> simd.Vector:
    return total + simd.absolute(difference) if manhattan else simd.fma(difference, difference, total)


@kernel
def _convert_dot_products(
    A: FloatArray,
    B: FloatArray,
    A_sq_norms: FloatArray,
    B_sq_norms: FloatArray,
    threshold: float,
    squared: bool,
    out: FloatArray,
) -> None:
    """Convert the dot products in `out` to distances. Recompute by differences where cancellation is high."""
    for i in range(len(A)):
        n_inaccurate = 0
        for j in range(len(B)):
            out[i, j] = A_sq_norms[i] + B_sq_norms[j] - (out[i, j] + out[i, j])
            n_inaccurate += not out[i, j] > threshold * (A_sq_norms[i] + B_sq_norms[j])
        if n_inaccurate:
            for j in range(len(B)):
                if not out[i, j] > threshold * (A_sq_norms[i] + B_sq_norms[j]):
                    out[i, j] = compute_sq_distance(A, i, B, j)
        if not squared:
            for j in range(len(B)):
                out[i, j] = np.sqrt(out[i, j])
