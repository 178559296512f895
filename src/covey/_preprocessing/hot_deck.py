"""The preprocessing of model format 1, which only files of that format use. Its results must not change.

It is random hot-deck imputation: a missing value is copied, with jitter, from one of the nearest donors,
which are input rows.
"""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from covey._algorithms.sphere import to_unit_sphere
from covey._backend.thread_pool import map_ranges
from covey._preprocessing.encoding import ColumnEncoder, encode_one_hot, normalize_levels, scale_features
from covey._preprocessing.imputation import hash_to_uniforms
from covey._preprocessing.preprocessor import TablePreprocessor
from covey._utils.arrays import FloatArray

_BLOCK_ROWS = 256
# In standard deviations. Bounds the jitter, and its square bounds a donor's excess squared distance.
_TOLERANCE = 0.2


class CaseSensitiveEncoder(ColumnEncoder):
    """An encoder whose levels match only in the same case and spacing."""

    def _make_match_keys(self, text: pl.Series) -> pl.Series:
        return normalize_levels(text)


@dataclass(frozen=True)
class HotDeckPreprocessor(TablePreprocessor):
    # One-hot encoded, in original units.
    donors: FloatArray = field(kw_only=True, repr=False, compare=False)

    def transform_values(self, values: FloatArray, representation: str | None = None) -> FloatArray:
        representation = representation or self.representations[0]
        X = encode_one_hot(self.columns, values)
        if representation == "sphere":
            _impute_hot_deck(X, self.donors)
            return to_unit_sphere(np.radians(X))
        if representation == "scaled":
            scale_features(self.columns, X)
            _impute_hot_deck(X, scale_features(self.columns, self.donors.copy()))
        else:
            std = self.donors.std(axis=0)
            _impute_hot_deck(X, self.donors, weights=1 / np.where(std > 0, std, 1))
        return X


def _impute_hot_deck(X: FloatArray, donors: FloatArray, weights: FloatArray | float = 1.0) -> None:
    """Replace each NaN in `X`, in place, from a donor that is near in the row's observed columns.

    `weights` scale the columns to unit variance. The random draws are a hash of the row's values, so a row
    gets the same result in any batch.
    """
    if not np.isnan(X.sum()):
        return
    incomplete_rows = np.flatnonzero(np.isnan(X).any(axis=1))
    # Center on the median: one extreme donor would shift the mean and cause catastrophic cancellation.
    center = np.median(donors, axis=0)
    scaled_donors = (donors - center) * weights
    jitter_widths = _compute_jitter_widths(scaled_donors) / weights
    distance_terms = np.vstack([scaled_donors.T**2, -2 * scaled_donors.T])

    def impute_block(start: int, stop: int) -> None:
        indices = incomplete_rows[start:stop]
        rows = X[indices]
        is_observed = ~np.isnan(rows)
        points = np.where(is_observed, (rows - center) * weights, 0)
        # Squared distances over the observed columns, minus each row's own squared norm.
        sq_dist = np.hstack([is_observed, points]) @ distance_terms
        # Flat indices into sq_dist; offsets[i]:offsets[i + 1] are the near donors of row i.
        near_pairs = np.flatnonzero(sq_dist <= sq_dist.min(axis=1, keepdims=True) + _TOLERANCE**2)
        offsets = np.searchsorted(near_pairs, len(donors) * np.arange(len(rows) + 1))
        uniforms = hash_to_uniforms(points)
        chosen = near_pairs[offsets[:-1] + (uniforms[:, 0] * np.diff(offsets)).astype(int)] % len(donors)
        jitter = (2 * uniforms[:, 1:] - 1) * jitter_widths[chosen]
        X[indices] = np.where(is_observed, rows, donors[chosen] + jitter)

    map_ranges(impute_block, len(incomplete_rows), _BLOCK_ROWS)


def _compute_jitter_widths(donors: FloatArray) -> FloatArray:
    """Return the distance between each value's two neighbors in its column, capped at _TOLERANCE.

    Tied values get 0, so that discrete columns stay discrete.
    """
    order = np.argsort(donors, axis=0)
    spacings = np.diff(np.take_along_axis(donors, order, axis=0), axis=0, prepend=-np.inf, append=np.inf)
    below = spacings[:-1]
    above = spacings[1:]
    widths = np.where(np.minimum(below, above) > 0, np.minimum(below + above, _TOLERANCE), 0)
    return np.take_along_axis(widths, np.argsort(order, axis=0), axis=0)
