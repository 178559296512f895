"""MinMaxScaler and MaxAbsScaler, which scale by each column's minimum and maximum."""

from typing import Any, Self

import numpy as np
from sklearn import preprocessing

from covey._algorithms.scaling.affine_map import AffineMap
from covey._algorithms.scaling.statistics import compute_min_max
from covey._backend.block_matrix import BlockMatrix
from covey._utils.arrays import FloatArray
from covey._utils.exceptions import InputError
from covey._utils.sklearn_dispatch import drop_in
from covey.preprocessing._base import BaseScaler, check_number_pair, compute_range_scale


class _BaseRangeScaler(BaseScaler):
    _boolean_parameters = ("copy", "clip")
    n_samples_seen_: int

    def partial_fit(self, X: Any, y: object = None) -> Self:
        """Update the statistics with the rows of X."""
        return self._fit("partial_fit", X)

    def _update_sample_count(self, rows: BlockMatrix, reset: bool) -> None:
        self.n_samples_seen_ = rows.shape[0] + (0 if reset else self.n_samples_seen_)


@drop_in
class MinMaxScaler(_BaseRangeScaler):
    """Scale each column to a given range. Fitting is one pass over X, with no copy.

    Parameters
    ----------
    feature_range : (low, high), default=(0, 1)
        The outputs for a column's minimum and maximum.
    clip : bool, default=False
        Whether to clip transformed values to `feature_range`.
    copy, n_jobs
        See `StandardScaler`.

    Attributes
    ----------
    data_min_, data_max_, data_range_ : ndarray of shape (n_features,)
    scale_, min_ : ndarray of shape (n_features,)
        The output is ``X * scale_ + min_``.
    n_samples_seen_ : int

    Examples
    --------
    >>> MinMaxScaler().fit_transform([[2], [3], [6]]).ravel()
    array([0.  , 0.25, 1.  ])
    """

    _sklearn_class = preprocessing.MinMaxScaler
    data_min_: FloatArray
    data_max_: FloatArray

    def __init__(
        self,
        feature_range: tuple[float, float] = (0, 1),
        *,
        copy: bool = True,
        clip: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.feature_range = feature_range
        self.copy = copy
        self.clip = clip
        self.n_jobs = n_jobs

    def _supports_sparse(self) -> bool:
        return False

    def _check_parameters(self) -> None:
        super()._check_parameters()
        low, high = check_number_pair("feature_range", self.feature_range)
        if not low < high:
            raise InputError(
                "Minimum of desired feature range must be smaller than maximum. "
                f"Got feature_range={low, high}."
            )

    def _fit_rows(self, rows: BlockMatrix, reset: bool) -> None:
        low, high = compute_min_max(rows)
        if not reset:
            low = np.fmin(low, self.data_min_)
            high = np.fmax(high, self.data_max_)
        output_min, output_max = np.array(self.feature_range, low.dtype)
        self.data_min_ = low
        self.data_max_ = high
        self.data_range_ = high - low
        self.scale_ = (output_max - output_min) / compute_range_scale(low, high)
        self.min_ = output_min - low * self.scale_
        self._update_sample_count(rows, reset)

    def _build_column_map(self, rows: BlockMatrix, inverse: bool) -> AffineMap:
        clip = self.feature_range if self.clip and not inverse else None
        return AffineMap(rows, self.min_, self.scale_, divide=inverse, clip=clip)


@drop_in
class MaxAbsScaler(_BaseRangeScaler):
    """Divide each column by its maximum absolute value, which preserves zeros.

    Fitting is one pass over X, with no copy.

    Parameters
    ----------
    clip : bool, default=False
        Whether to clip transformed values to [-1, 1].
    copy, n_jobs
        See `StandardScaler`.

    Attributes
    ----------
    max_abs_, scale_ : ndarray of shape (n_features,)
        They differ only for a column of zeros, whose scale is 1.
    n_samples_seen_ : int

    Examples
    --------
    >>> MaxAbsScaler().fit_transform([[-4], [0], [2]]).ravel()
    array([-1. ,  0. ,  0.5])
    """

    _sklearn_class = preprocessing.MaxAbsScaler
    max_abs_: FloatArray

    def __init__(self, *, copy: bool = True, clip: bool = False, n_jobs: int | None = None) -> None:
        self.copy = copy
        self.clip = clip
        self.n_jobs = n_jobs

    def _fit_rows(self, rows: BlockMatrix, reset: bool) -> None:
        max_abs = np.abs(compute_min_max(rows)).max(axis=0)
        self.max_abs_ = max_abs if reset else np.fmax(max_abs, self.max_abs_)
        self.scale_ = np.where(self.max_abs_ == 0, 1, self.max_abs_)
        self._update_sample_count(rows, reset)

    def _build_column_map(self, rows: BlockMatrix, inverse: bool) -> AffineMap:
        clip = (-1, 1) if self.clip and not inverse else None
        return AffineMap(rows, None, self.scale_, divide=not inverse, clip=clip)
