"""Tests which columns can carry cluster structure.

Clusters make columns depend on each other, or give a single column several modes. A column with neither
property only adds noise to the distances. A discrete column has several modes by construction, so only
dependence counts for it.
"""

import numpy as np
from scipy.special import chdtrc, xlogy

from covey._algorithms.model_selection.dip_test import scan_for_dip
from covey._algorithms.model_selection.graph import compress_labels
from covey._algorithms.model_selection.representation import jitter_ties
from covey._utils.arrays import BoolArray, FloatArray, IntArray

_FAMILYWISE_ERROR_RATE = 0.01  # Of the dependence tests, over all pairs of columns.
# More bins detect finer dependence, but leave too few rows in a cell for the chi-squared approximation.
_BIN_COUNT_BOUNDS = (3, 6)
_MIN_EXPECTED_CELL_COUNT = 25
_MAX_CATEGORY_BINS = 12  # Rarer levels share the last bin.
_MAX_DISCRETE_VALUES = 12
_SIGNIFICANT_DIP = 4.5  # In standard errors. Above a boundary's threshold, since many locations are tried.


def find_informative_columns(values: FloatArray, is_category: BoolArray) -> BoolArray:
    """Flag the columns that depend on another column, or that are continuous and multimodal.

    `values` has NaN for a missing value. A category holds level indices, most frequent first, or -1.
    """
    rng = np.random.default_rng(0)
    n_bins = int(np.clip(np.sqrt(len(values) / _MIN_EXPECTED_CELL_COUNT), *_BIN_COUNT_BOUNDS))
    columns = list(zip(values.T, is_category, strict=True))
    bins = np.array([_bin_column(column, category, n_bins, rng) for column, category in columns])
    is_informative = _find_dependent_columns(bins)
    for index in np.flatnonzero(~is_informative & ~is_category):
        observed = np.sort(values[~np.isnan(values[:, index]), index])
        if len(np.unique(observed)) > _MAX_DISCRETE_VALUES:
            is_informative[index] = scan_for_dip(np.sort(jitter_ties(observed, rng))) > _SIGNIFICANT_DIP
    return is_informative


def _bin_column(column: FloatArray, is_category: bool, n_bins: int, rng: np.random.Generator) -> IntArray:
    """Return consecutive bin numbers. A missing value draws one, so that missingness is no dependence."""
    is_missing = np.isnan(column)
    observed = column[~is_missing]
    if not len(observed):
        return np.zeros(len(column), np.intp)
    if is_category:
        observed_bins = np.minimum(observed, _MAX_CATEGORY_BINS - 1).astype(np.intp) + 1
    else:
        edges = np.unique(observed)
        if len(edges) > n_bins:
            edges = np.quantile(observed, np.arange(1, n_bins) / n_bins, method="lower")
        observed_bins = np.searchsorted(edges, observed)
    bins = np.empty(len(column), np.intp)
    bins[~is_missing] = observed_bins
    bins[is_missing] = rng.choice(observed_bins, np.count_nonzero(is_missing))
    return compress_labels(bins)


def _find_dependent_columns(bins: IntArray) -> BoolArray:
    """Apply the G-test of independence to each pair of rows of `bins`, with a Bonferroni correction."""
    n_columns, n_samples = bins.shape
    widths = bins.max(axis=1) + 1
    offsets = widths.cumsum() - widths
    one_hot = np.zeros((n_samples, widths.sum()), np.float32)
    np.put_along_axis(one_hot, bins.T + offsets, 1, axis=1)
    counts = (one_hot.T @ one_hot).astype(np.float64)  # All pairwise contingency tables.
    expected = np.outer(counts.diagonal(), counts.diagonal()) / n_samples
    terms = 2 * xlogy(counts, counts / expected)
    statistics = np.add.reduceat(np.add.reduceat(terms, offsets, axis=0), offsets, axis=1)
    p_values = chdtrc(np.outer(widths - 1, widths - 1).clip(1), statistics.clip(0))
    np.fill_diagonal(p_values, 1)
    n_pairs = max(n_columns * (n_columns - 1) // 2, 1)
    return p_values.min(axis=1) < _FAMILYWISE_ERROR_RATE / n_pairs
