"""Builds the representations to search: sample rows, jitter ties, drop outliers and reduce dimensions."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from covey._algorithms.microaggregation import get_canonical_order
from covey._algorithms.model_selection.search_sample import SearchSample, get_min_cluster_size
from covey._algorithms.pca.fit import fit_pca
from covey._backend.block_matrix import ArrayMatrix
from covey._utils.arrays import Array, BoolArray, FloatArray

INFORMATIVE = "informative"  # The name of the matrix, if any, whose columns differ from those of the others.

# The sample size bounds the search time, and sets the smallest cluster that can be found.
_MAX_SAMPLE_SIZE = 10_000
_MAX_SAMPLE_CELLS = 4_000_000
_MIN_SAMPLE_SIZE = 3_000  # Overrides `_MAX_SAMPLE_CELLS`.

_MIN_COMPONENTS = 8
_MAX_COMPONENTS = 16
_TARGET_VARIANCE_RATIO = 0.9
_RANK_TOLERANCE = 1e-12  # A smaller explained variance ratio is rounding error.

_OUTLIER_RADIUS_FACTOR = 2.5
_EQUIVALENT_MAX_MSE = 0.01  # Two normalized matrices that differ by less are searched once.

_MAX_GAP_RATIO = 2  # A gap that exceeds its neighbors by more is real, not a rounding step.
# A point mass is a value that is much more frequent than the adjacent values of a many-valued column.
_POINT_MASS_COUNT_RATIO = 4
_POINT_MASS_MIN_COUNT = 5
_POINT_MASS_MIN_FRACTION = 0.03
_ISOLATION_IQR_FACTOR = 3  # Tukey's far fence.
_MAX_DISCRETE_VALUES = 10


class Representation(NamedTuple):
    """The sampled rows of one input matrix, and their affine map to the searched points."""

    name: str
    rows: FloatArray
    jittered_rows: FloatArray
    origin: FloatArray
    axes: FloatArray
    sample: SearchSample  # Its points are (jittered_rows - origin) @ axes.T.

    def project_rows(self) -> FloatArray:
        """Return the searched points without their jitter."""
        return (self.rows - self.origin) @ self.axes.T

    def count_distinct_rows(self, max_rows: int | None = None) -> int:
        """Count the distinct rows among the first `max_rows`."""
        return len({row.tobytes() for row in self.rows[:max_rows] + 0.0})  # Adding 0.0 turns -0.0 into 0.0.


def get_search_sample_size(n_columns: int) -> int:
    """Return the maximum number of rows that a search uses."""
    return max(min(_MAX_SAMPLE_SIZE, _MAX_SAMPLE_CELLS // n_columns), _MIN_SAMPLE_SIZE)


def build_representations(matrices: Mapping[str, Array], rng: np.random.Generator) -> list[Representation]:
    """Sample the same rows of each matrix.

    Constant matrices are dropped, and so is the first if it nearly equals the second up to shift and scale.
    """
    n_rows = len(next(iter(matrices.values())))
    n_columns = max(X.shape[1] for X in matrices.values())
    indices = np.sort(rng.choice(n_rows, min(n_rows, get_search_sample_size(n_columns)), replace=False))
    samples = {name: np.asarray(X[indices], np.float64) for name, X in matrices.items()}
    order = rng.permutation(get_canonical_order(max(samples.values(), key=lambda X: X.shape[1])))
    samples = {name: X[order] for name, X in samples.items() if X.var(axis=0).any()}
    if len(samples) > 1 and _is_equivalent(*list(samples.values())[:2]):
        del samples[next(iter(samples))]

    jittered = {
        name: np.column_stack([jitter_ties(column, rng) for column in X.T]) for name, X in samples.items()
    }
    is_inlier = ~np.any([_find_outliers(X) for X in jittered.values()], axis=0)
    seed = int(rng.integers(2**31))
    return [
        fit_representation(name, X[is_inlier], jittered[name][is_inlier], seed) for name, X in samples.items()
    ]


def fit_representation(name: str, rows: FloatArray, jittered_rows: FloatArray, seed: int) -> Representation:
    """Center the rows and scale them to unit total variance. Apply PCA only if it drops dimensions."""
    n_rows, n_columns = jittered_rows.shape
    pca = fit_pca(ArrayMatrix(jittered_rows), min(n_rows, n_columns, _MAX_COMPONENTS))
    n_required = np.searchsorted(pca.variance_ratio.cumsum(), _TARGET_VARIANCE_RATIO) + 1
    rank = max(np.count_nonzero(pca.variance_ratio > _RANK_TOLERANCE), 1)
    n_components = min(max(n_required, _MIN_COMPONENTS), rank)
    axes = pca.components[:n_components] if n_components < n_columns else np.eye(n_columns)
    axes = axes / np.sqrt(pca.total_variance)
    sample = SearchSample((jittered_rows - pca.mean) @ axes.T, seed, rows)
    return Representation(name, rows, jittered_rows, pca.mean, axes, sample)


def jitter_ties(column: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Spread each repeated value uniformly over its rounding interval, so that rounding leaves no gaps."""
    values, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
    if len(values) in (1, len(column)):
        return column
    gaps = np.diff(values)
    if len(gaps) > 1:
        gaps = np.minimum(gaps, _MAX_GAP_RATIO * _compute_adjacent_max(gaps))
    lower_widths = np.r_[gaps[0], gaps] / 2
    upper_widths = np.r_[gaps, gaps[-1]] / 2

    if len(values) > _MAX_DISCRETE_VALUES:
        # A point mass, such as the zeros in a column of amounts, is spread into the nearest other values.
        is_point_mass = counts > _POINT_MASS_COUNT_RATIO * _compute_adjacent_max(counts)
        is_point_mass &= counts > _POINT_MASS_MIN_COUNT + _POINT_MASS_MIN_FRACTION * len(column)
        for index in np.flatnonzero(is_point_mass):
            distances = np.abs(column[inverse != index] - values[index])
            lower_quartile, upper_quartile = np.quantile(distances, [0.25, 0.75])
            # One that lies far from all other values, such as a fixed price, is a group of its own.
            if distances.min() < _ISOLATION_IQR_FACTOR * (upper_quartile - lower_quartile):
                lower_widths[index] = upper_widths[index] = lower_quartile

    jitter = rng.uniform(-lower_widths[inverse], upper_widths[inverse])
    return column + np.where(counts[inverse] > 1, jitter, 0.0)


def _compute_adjacent_max(values: Array) -> Array:
    """Return the larger of each element's two neighbors, with 0 beyond the ends."""
    padded = np.r_[0, values, 0]
    return np.maximum(padded[:-2], padded[2:])


def _is_equivalent(a: FloatArray, b: FloatArray) -> bool:
    """Return whether two matrices are nearly equal up to a shift and one scale factor for all columns."""
    a, b = ((X - X.mean(axis=0)) / X.std(axis=0).mean() for X in (a, b))
    return a.shape == b.shape and np.mean((a - b) ** 2) < _EQUIVALENT_MAX_MSE


def _find_outliers(X: FloatArray) -> BoolArray:
    """Flag the rows, too few to form a cluster, that are much farther from the median than all others."""
    radii = np.linalg.norm(X - np.median(X, axis=0), axis=1)
    return radii > _OUTLIER_RADIUS_FACTOR * np.sort(radii)[-get_min_cluster_size(len(X))]
