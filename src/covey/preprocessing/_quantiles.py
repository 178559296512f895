"""RobustScaler and QuantileTransformer, which scale by each column's quantiles."""

import warnings
from typing import Any, Self

import numpy as np
from scipy.special import ndtri
from sklearn import preprocessing
from sklearn.utils import check_random_state

from covey._algorithms.sampling import sample_indices
from covey._algorithms.scaling.affine_map import AffineMap
from covey._algorithms.scaling.quantile_map import QuantileMap
from covey._algorithms.scaling.quantiles import compute_quantiles
from covey._algorithms.scaling.statistics import check_no_infinity
from covey._backend.block_matrix import ArrayMatrix, BlockMatrix
from covey._utils.arrays import IntArray
from covey._utils.exceptions import InputError
from covey._utils.parameters import check_choice, check_number
from covey._utils.sklearn_dispatch import drop_in
from covey._utils.sklearn_fallback import SKLEARN_1_9
from covey.preprocessing._base import BaseScaler, check_number_pair, compute_range_scale

# scikit-learn 1.9 subsamples by shuffling every row index. Above this row count, that costs too much time
# and memory to reproduce.
_MAX_SHUFFLE_ROWS = 20_000_000


@drop_in
class RobustScaler(BaseScaler):
    """Subtract each column's median and divide by its interquartile range, which are robust to outliers.

    The quantiles are exact. Fitting takes linear time, and a copy of one column per thread.

    Parameters
    ----------
    with_centering, with_scaling : bool, default=True
        Whether to subtract the median, and whether to divide by the range.
    quantile_range : (low, high), default=(25.0, 75.0)
        The percentiles whose difference is the scale.
    unit_variance : bool, default=False
        Whether to adjust the scale so that a normal column gets a variance of 1.
    copy, n_jobs
        See `StandardScaler`.

    Attributes
    ----------
    center_, scale_ : ndarray of shape (n_features,), or None where not needed
        A range of zero gives a scale of 1.

    Examples
    --------
    >>> RobustScaler().fit_transform([[1], [2], [3], [4], [103]]).ravel()
    array([-1. , -0.5,  0. ,  0.5, 50. ])
    """

    _sklearn_class = preprocessing.RobustScaler
    _boolean_parameters = ("with_centering", "with_scaling", "copy", "unit_variance")

    def __init__(
        self,
        *,
        with_centering: bool = True,
        with_scaling: bool = True,
        quantile_range: tuple[float, float] = (25.0, 75.0),
        copy: bool = True,
        unit_variance: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.with_centering = with_centering
        self.with_scaling = with_scaling
        self.quantile_range = quantile_range
        self.copy = copy
        self.unit_variance = unit_variance
        self.n_jobs = n_jobs

    def _supports_sparse(self) -> bool:
        return not self.with_centering

    def _check_parameters(self) -> None:
        super()._check_parameters()
        low, high = check_number_pair("quantile_range", self.quantile_range)
        if not 0 <= low <= high <= 100:
            raise InputError(
                f"Invalid quantile range: {low, high}; quantile_range must satisfy 0 <= low <= high <= 100."
            )

    def _fit_rows(self, rows: BlockMatrix, reset: bool) -> None:
        probabilities = np.array([*self.quantile_range, 50]) / 100
        low, high, median = compute_quantiles(rows, probabilities)
        scale = compute_range_scale(low, high)
        if self.unit_variance:
            scale /= ndtri(probabilities[1]) - ndtri(probabilities[0])
        self.center_ = median.astype(rows.dtype) if self.with_centering else None
        self.scale_ = scale if self.with_scaling else None

    def _build_column_map(self, rows: BlockMatrix, inverse: bool) -> AffineMap:
        center = self.center_ if self.with_centering else None
        scale = self.scale_ if self.with_scaling else None
        return AffineMap(rows, center, scale, divide=not inverse)


@drop_in
class QuantileTransformer(BaseScaler):
    """Map each column to a uniform or normal distribution, through its empirical distribution function.

    Transforming takes a binary search per value. Tied values map to the midpoint of their probabilities, and
    values outside the fitted range map to the output bounds. The quantiles and the subsample are those of
    the installed scikit-learn, whose release 1.10 changed both and added `sample_weight` to `fit`.

    Parameters
    ----------
    n_quantiles : int, default=1000
        The number of quantiles to interpolate between; with scikit-learn 1.9, at most the number of rows.
    output_distribution : {"uniform", "normal"}, default="uniform"
        Uniform on [0, 1], or a standard normal clipped at ±5.2.
    ignore_implicit_zeros : bool, default=False
        For sparse matrices, which are delegated to scikit-learn.
    subsample : int or None, default=10_000
        The maximum number of rows to compute the quantiles from. None uses all rows.
    random_state : int, RandomState or None
        Seeds the subsample, which is the same as in scikit-learn; for 1.9, up to 20 million rows.
    copy, n_jobs
        See `StandardScaler`.

    Attributes
    ----------
    quantiles_ : ndarray of shape (n_quantiles_, n_features)
    references_ : ndarray of shape (n_quantiles_,)
        The cumulative probability of each quantile.
    n_quantiles_ : int

    Examples
    --------
    >>> QuantileTransformer(n_quantiles=3).fit_transform([[1], [10], [1000]]).ravel()
    array([0. , 0.5, 1. ])
    """

    _sklearn_class = preprocessing.QuantileTransformer
    _boolean_parameters = ("ignore_implicit_zeros", "copy")

    def __init__(
        self,
        *,
        n_quantiles: int = 1000,
        output_distribution: str = "uniform",
        ignore_implicit_zeros: bool = False,
        subsample: int | None = 10_000,
        random_state: Any = None,
        copy: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.n_quantiles = n_quantiles
        self.output_distribution = output_distribution
        self.ignore_implicit_zeros = ignore_implicit_zeros
        self.subsample = subsample
        self.random_state = random_state
        self.copy = copy
        self.n_jobs = n_jobs

    if not SKLEARN_1_9:

        def fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
            """Compute the quantiles of X, ignoring NaN. A fit with weights is delegated to scikit-learn."""
            return self._fit("fit", X, use_sklearn=sample_weight is not None, sample_weight=sample_weight)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("n_quantiles", self.n_quantiles, 1, integer=True)
        check_choice("output_distribution", self.output_distribution, ("uniform", "normal"))
        if self.subsample is not None:
            check_number("subsample", self.subsample, 1, integer=True)
            if self.n_quantiles > self.subsample:
                raise InputError(
                    "The number of quantiles cannot be greater than the number of samples used. "
                    f"Got {self.n_quantiles} quantiles and {self.subsample} samples."
                )

    def _fit_rows(self, rows: BlockMatrix, reset: bool) -> None:
        n_rows = rows.shape[0]
        n_quantiles = min(self.n_quantiles, n_rows) if SKLEARN_1_9 else self.n_quantiles
        if n_quantiles < self.n_quantiles:
            warnings.warn(
                f"n_quantiles ({self.n_quantiles}) is greater than the total number of samples ({n_rows}). "
                "n_quantiles is set to n_samples.",
                stacklevel=4,
            )
        if self.ignore_implicit_zeros:
            warnings.warn(
                "'ignore_implicit_zeros' takes effect only with sparse matrix. This parameter has no effect.",
                stacklevel=4,
            )
        if self.subsample is not None and self.subsample < n_rows:
            check_no_infinity(rows)  # Also in the rows outside the subsample.
            rows = ArrayMatrix(rows.take(self._draw_subsample(n_rows, self.subsample)).X)
        references = np.linspace(0, 1, n_quantiles)
        # scikit-learn converts to percentiles and back. That rounding decides where a run of ties ends.
        probabilities = references * 100 / 100
        method = "linear" if SKLEARN_1_9 else "averaged_inverted_cdf"
        self.quantiles_ = compute_quantiles(rows, probabilities, method)
        self.references_ = references
        self.n_quantiles_ = len(references)

    def _draw_subsample(self, n_rows: int, size: int) -> IntArray:
        """Return the sorted indices of the rows that the installed scikit-learn would draw."""
        random_state = check_random_state(self.random_state)
        if not SKLEARN_1_9:
            return np.sort(random_state.randint(n_rows, size=size))
        if n_rows <= _MAX_SHUFFLE_ROWS:
            # The default intp index is the fastest: NumPy's shuffle has a special case for its item size.
            return np.sort(random_state.permutation(n_rows)[:size])
        return sample_indices(n_rows, size, random_state.randint(2**31))

    def _build_column_map(self, rows: BlockMatrix, inverse: bool) -> QuantileMap:
        normal = self.output_distribution == "normal"
        return QuantileMap(self.quantiles_, self.references_, rows.dtype, normal=normal, inverse=inverse)
