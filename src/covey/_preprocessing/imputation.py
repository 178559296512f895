"""Stochastic imputation from a mixture of many small Gaussians, each fitted to a group of similar rows.

Mean imputation creates a point mass, and regression imputation creates stripes; both look like clusters.
Drawing a component by its posterior, and then a value from that component, preserves the variance and keeps
each row within its own cluster.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covey._algorithms.microaggregation import (
    MIN_GROUP_SIZE,
    average_order_statistics,
    compute_group_means,
    get_canonical_order,
    group_similar_rows,
)
from covey._backend.thread_pool import map_ranges
from covey._preprocessing.encoding import ColumnEncoder, encode_one_hot, scale_features
from covey._utils.arrays import FloatArray, IntArray

# More components follow the data more closely, but enlarge the model and the cost of each imputed row.
_MAX_COMPONENTS = 128
_MIN_COMPONENTS = 24
_MAX_COMPONENT_CELLS = 20_000
_BLOCK_CELLS = 1 << 19  # Trades the overhead per block against cache misses.

# The fit uses the most complete rows: at least this many, or this fraction if that is fewer.
_MIN_FITTED_ROWS = 500
_MIN_FITTED_FRACTION = 0.2
_N_EM_ITERATIONS = 2  # Of stochastic EM, if those rows have missing values too.

# A variance from a few rows is noisy, so the likelihood adds these fractions of the mean variance within
# components and of the column's variance. Larger fractions would let rows cross into adjacent clusters.
_POOLED_VARIANCE_FRACTION = 0.25
_TOTAL_VARIANCE_FRACTION = 0.002
_MAX_Z_SCORE = 1e6  # Beyond this, rounding error would hide the differences between components.
_MIN_LOG_RATIO = -50  # Avoids underflow in `exp`.
# A column in which tied values cover this fraction of the rows is imputed with tied values only.
_DISCRETE_COVERAGE = 0.95
# A value in this fraction of the rows is a point mass, which a Gaussian would smear.
_MIN_POINT_MASS_FRACTION = 0.1


class _Components(NamedTuple):
    """The fields of `MixtureImputer` that depend on how the rows are grouped."""

    weights: FloatArray
    means: FloatArray
    variances: FloatArray
    bounds: FloatArray
    point_mass_probabilities: FloatArray


@dataclass(frozen=True, eq=False)
class MixtureImputer:
    """Imputes the output of `TablePreprocessor.extract_values`, row by row.

    The parameters describe the features after `encode_one_hot` and `scale_features`, so the means of a
    category are the probabilities of its levels.
    """

    columns: Sequence[ColumnEncoder]
    weights: FloatArray  # (n_components,)
    means: FloatArray  # (n_components, n_features)
    variances: FloatArray  # (n_components, n_features)
    bounds: FloatArray  # (2, n_features). Draws are reflected at the lower and upper bound.
    point_mass_probabilities: FloatArray  # (n_components, n_columns)
    point_masses: FloatArray  # (n_columns,), in original units. Infinite if the column has none.
    # In original units. A draw within its column's snap distance of a tied value takes that value, which
    # keeps discrete and rounded columns on their grid.
    tied_values: FloatArray  # (n_tied_values,), ascending within each column.
    tie_counts: IntArray  # (n_columns,). How many of `tied_values` belong to each column.
    snap_distances: FloatArray  # (n_columns,)

    def impute(self, values: FloatArray) -> None:
        """Replace each NaN in place. Draws are a hash of the row, so it gets the same result in any batch."""
        if not np.isnan(values.sum()):
            return
        incomplete_rows = np.flatnonzero(np.isnan(values).any(axis=1))

        def impute_block(start: int, stop: int) -> None:
            indices = incomplete_rows[start:stop]
            block = values[indices]
            columns, rows = np.nonzero(np.isnan(block).T)
            uniforms = hash_to_uniforms(np.nan_to_num(block))
            components = self._draw_components(block, uniforms[:, :1])
            values[indices[rows], columns] = self._draw_cells(
                columns, components[rows, 0], uniforms[rows, columns + 1]
            )

        map_ranges(impute_block, len(incomplete_rows), self.block_rows)

    def iter_imputations(self, values: FloatArray, n_draws: int) -> Iterator[FloatArray]:
        """Yield `n_draws` completed copies of `values`: a Latin hypercube sample of each row's posterior."""
        columns, rows = np.nonzero(np.isnan(values).T)
        strata = (np.arange(n_draws) + 0.5) / n_draws
        column_strata = np.random.default_rng(0).permuted(np.tile(strata, (len(self.columns), 1)), axis=1)
        components = self._draw_components(values, strata)
        # One call for all draws amortizes the cost per column.
        drawn = self._draw_cells(
            columns.repeat(n_draws), components[rows].ravel(), column_strata[columns].ravel()
        )
        for cells in drawn.reshape(-1, n_draws).T:
            completed = values.copy()
            completed[rows, columns] = cells
            yield completed

    @property
    def block_rows(self) -> int:
        """The number of rows to impute at a time."""
        return _BLOCK_CELLS // sum(self.means.shape) + 1

    @cached_property
    def _feature_offsets(self) -> IntArray:
        return np.cumsum([0, *(column.width for column in self.columns)])

    @cached_property
    def _likelihood_terms(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The center and scale of the z-scores, and the log density's coefficients of 1, z and z²."""
        center = self.weights @ self.means
        pooled = self.weights @ self.variances
        total = pooled + self.weights @ (self.means - center) ** 2
        total = np.where(total > 0, total, 1)
        variances = (self.variances + _POOLED_VARIANCE_FRACTION * pooled) / total + _TOTAL_VARIANCE_FRACTION
        means = (self.means - center) / np.sqrt(total)
        constants = -(np.log(variances) + means**2 / variances) / 2
        return center, np.sqrt(total), np.hstack([constants, means / variances, -0.5 / variances]).T

    def _draw_components(self, values: FloatArray, uniforms: FloatArray) -> IntArray:
        """Draw a component from each row's posterior per entry of `uniforms`: ([n_rows,] n_draws)."""
        center, scale, coefficients = self._likelihood_terms
        X = _to_scaled_features(self.columns, values)
        is_observed = ~np.isnan(X)
        z_scores = np.where(is_observed, (X - center) / scale, 0).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)
        posterior = np.hstack([is_observed, z_scores, z_scores**2]) @ coefficients
        posterior -= posterior.max(axis=1, keepdims=True)
        np.exp(np.maximum(posterior, _MIN_LOG_RATIO, out=posterior), out=posterior)
        posterior *= self.weights
        cumulative = np.cumsum(posterior, axis=1, out=posterior)
        cumulative /= cumulative[:, -1:].copy()
        # Row i rises from i to i + 1, so that one search serves all rows.
        offsets = np.arange(len(values))[:, None]
        cumulative += offsets
        flat_indices = np.searchsorted(cumulative.ravel(), offsets + uniforms, "right")
        n_components = len(self.weights)
        return np.minimum(flat_indices - n_components * offsets, n_components - 1)

    def _draw_cells(self, columns: IntArray, components: IntArray, uniforms: FloatArray) -> FloatArray:
        """Return a value for each cell, given its column, component and uniform. `columns` is sorted."""
        drawn = np.empty(len(uniforms))
        limits = np.searchsorted(columns, np.arange(len(self.columns) + 1))
        for column in np.flatnonzero(np.diff(limits)).tolist():
            span = slice(limits[column], limits[column + 1])
            draw = self._draw_levels if self.columns[column].kind == "category" else self._draw_numbers
            drawn[span] = draw(column, components[span], uniforms[span])
        return drawn

    def _draw_levels(self, column: int, components: IntArray, uniforms: FloatArray) -> FloatArray:
        probabilities = self.means[:, self._feature_offsets[column] : self._feature_offsets[column + 1]]
        indices = np.count_nonzero(probabilities.cumsum(axis=1)[components] <= uniforms[:, None], axis=1)
        return np.where(indices < len(self.columns[column].levels), indices, -1.0)

    def _draw_numbers(self, column: int, components: IntArray, uniforms: FloatArray) -> FloatArray:
        encoder = self.columns[column]
        feature = self._feature_offsets[column]
        means = self.means[:, feature]
        variances = self.variances[:, feature]
        point_mass = self.point_masses[column]
        if np.isinf(point_mass):
            return self._draw_gaussian(column, means[components], variances[components], uniforms)
        # Subtract the point mass from the moments of each component.
        remaining = np.maximum(1 - self.point_mass_probabilities[:, column], np.finfo(np.float32).eps)
        scaled_mass = scale_features([encoder], np.array([[point_mass]])).item()
        offsets = (means - scaled_mass) / remaining
        variances = np.maximum(variances / remaining - (1 - remaining) * offsets**2, 0)
        uniforms = uniforms / remaining[components]
        numbers = self._draw_gaussian(
            column, scaled_mass + offsets[components], variances[components], np.minimum(uniforms, 1)
        )
        return np.where(uniforms < 1, numbers, point_mass)

    def _draw_gaussian(
        self, column: int, means: FloatArray, variances: FloatArray, uniforms: FloatArray
    ) -> FloatArray:
        """Draw scaled values within the column's bounds. Return them in original units, snapped to ties."""
        # The triangular distribution of unit variance stands in for a Gaussian, whose tails cross gaps.
        deviates = np.copysign(6**0.5 * (1 - np.sqrt(1 - np.abs(2 * uniforms - 1))), uniforms - 0.5)
        scaled = means + deviates * np.sqrt(variances)
        lower, upper = self.bounds[:, self._feature_offsets[column]]
        reflected = 2 * scaled.clip(lower, upper) - scaled
        numbers = self.columns[column].unscale_values(reflected.clip(lower, upper))

        start = self.tie_counts[:column].sum()
        ties = self.tied_values[start : start + self.tie_counts[column]]
        if not ties.size:
            return numbers
        nearest = ties[np.searchsorted((ties[:-1] + ties[1:]) / 2, numbers)]
        return np.where(np.abs(numbers - nearest) <= self.snap_distances[column], nearest, numbers)


def fit_imputer(columns: Sequence[ColumnEncoder], values: FloatArray) -> MixtureImputer:
    """Fit to a sample of `extract_values`. The result does not depend on the row order."""
    values = values[get_canonical_order(values)]
    rng = np.random.default_rng(0)
    random_values = np.zeros_like(values)
    ties: list[FloatArray] = [np.empty(0)] * len(columns)
    snap_distances = np.zeros(len(columns))
    point_masses = np.full(len(columns), np.inf)
    for index, cells in enumerate(values.T):
        observed = np.sort(cells[~np.isnan(cells)])
        if columns[index].kind != "category" and observed.size:
            lower, upper = _compute_fences(observed)
            cells[(cells < lower) | (cells > upper)] = np.nan
            observed = observed[(observed >= lower) & (observed <= upper)]
            ties[index], snap_distances[index] = _find_tied_values(observed)
            point_masses[index] = _find_point_mass(observed)
        if observed.size and observed.size < len(cells):
            random_values[:, index] = rng.choice(observed, len(cells))

    missing_counts = np.isnan(values).sum(axis=1)
    min_rows = max(min(_MIN_FITTED_ROWS, int(_MIN_FITTED_FRACTION * len(values))), 2 * MIN_GROUP_SIZE)
    is_fitted = missing_counts <= np.sort(missing_counts)[:min_rows][-1]
    values = values[is_fitted]

    def fit_completed(completed: FloatArray) -> MixtureImputer:
        components = _fit_components(columns, completed, point_masses)
        tie_counts = np.array(list(map(len, ties)))
        return MixtureImputer(
            columns, *components, point_masses, np.concatenate(ties), tie_counts, snap_distances
        )

    imputer = fit_completed(np.where(np.isnan(values), random_values[is_fitted], values))
    if np.isnan(values).any():
        for _ in range(_N_EM_ITERATIONS):
            completed = values.copy()
            imputer.impute(completed)
            imputer = fit_completed(completed)
    return imputer


def _to_scaled_features(columns: Sequence[ColumnEncoder], values: FloatArray) -> FloatArray:
    return scale_features(columns, encode_one_hot(columns, values.copy()))


def _compute_fences(sorted_values: FloatArray) -> tuple[float, float]:
    """Return the limits beyond which a few extreme values would dominate the mean of their group."""
    n_trimmed = min(MIN_GROUP_SIZE - 1, len(sorted_values) // 4)
    lower = sorted_values[n_trimmed]
    upper = sorted_values[-1 - n_trimmed]
    return 2 * lower - upper, 2 * upper - lower


def _find_tied_values(sorted_values: FloatArray) -> tuple[FloatArray, float]:
    """Return the values that MIN_GROUP_SIZE rows share, and the distance within which draws snap to them."""
    distinct, counts = np.unique(sorted_values, return_counts=True)
    is_tied = counts >= MIN_GROUP_SIZE
    if counts[is_tied].sum() >= _DISCRETE_COVERAGE * len(sorted_values):
        return distinct[is_tied], np.inf
    has_step = is_tied.any() and len(distinct) > MIN_GROUP_SIZE
    return distinct[is_tied], float(np.median(np.diff(distinct))) / 2 if has_step else 0.0


def _find_point_mass(sorted_values: FloatArray) -> float:
    """Return the most frequent value if it is a point mass, and otherwise infinity."""
    distinct, counts = np.unique(sorted_values, return_counts=True)
    min_count = max(_MIN_POINT_MASS_FRACTION * len(sorted_values), MIN_GROUP_SIZE)
    return float(distinct[counts.argmax()]) if counts.max() >= min_count else np.inf


def _fit_components(
    columns: Sequence[ColumnEncoder], values: FloatArray, point_masses: FloatArray
) -> _Components:
    """Fit to complete rows. Overwrites `values`."""
    X = _to_scaled_features(columns, values)
    n_rows, n_features = X.shape
    if n_rows < MIN_GROUP_SIZE:  # Any statistic would reveal the rows, so impute the encoder's center.
        zeros = np.zeros((2, n_features))
        return _Components(np.ones(1), zeros[:1], zeros[:1], zeros, np.zeros((1, len(columns))))
    widths = [column.width for column in columns]
    is_numeric = np.repeat([column.kind != "category" for column in columns], widths)
    stds = X.std(axis=0)
    standardized = (X - X.mean(axis=0)) / np.where(is_numeric & (stds > 0), stds, 1)
    max_components = min(max(_MAX_COMPONENT_CELLS // n_features, _MIN_COMPONENTS), _MAX_COMPONENTS)
    groups = group_similar_rows(standardized, max_components)
    sizes = np.bincount(groups[groups >= 0])

    # Beside a point mass, a group may have a single other value, which its moments would reveal.
    is_point_mass = values == point_masses
    probabilities = compute_group_means(is_point_mass.astype(np.float64), groups)
    is_revealing = np.round((1 - probabilities) * sizes[:, None]) < MIN_GROUP_SIZE
    for column in np.flatnonzero(is_revealing.any(axis=0)):
        rows = np.flatnonzero(~is_point_mass[:, column])
        rows = rows[np.argsort(values[rows, column], kind="stable")]
        if rows.size:
            smoothed = average_order_statistics(values[rows, column], np.linspace(0, 1, len(rows)))
            is_smoothed = is_revealing[groups[rows], column]
            values[rows[is_smoothed], column] = smoothed[is_smoothed]
    X = _to_scaled_features(columns, values)

    means = compute_group_means(X, groups)
    variances = compute_group_means((X - means[groups]) ** 2, groups) * (sizes / (sizes - 1))[:, None]
    bounds = average_order_statistics(np.sort(X, axis=0), np.array([0, 1]))
    return _Components(sizes / sizes.sum(), means, variances, bounds, probabilities)


def hash_to_uniforms(points: FloatArray) -> FloatArray:
    """Hash each row to n_features + 1 numbers in [0, 1): one for the row, and one per feature."""
    n_features = points.shape[1]
    multipliers = np.random.default_rng(0).integers(2**63, size=2 * n_features + 1, dtype=np.uint64) * 2 + 1
    # float32 hides rounding differences, and adding 0.0 turns -0.0 into 0.0.
    bits = (points.clip(-1e38, 1e38).astype(np.float32) + 0.0).view(np.uint32).astype(np.uint64)
    hashes = (bits * multipliers[:n_features]).sum(axis=1, keepdims=True)
    mixed = (hashes ^ (hashes >> 32)) * multipliers[n_features:]
    return (mixed >> 11) / 2**53
