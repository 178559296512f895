import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from covey._algorithms.scaling.quantiles import compute_quantiles
from covey._algorithms.scaling.statistics import compute_moments
from covey._backend.block_matrix import ArrayMatrix
from covey.preprocessing import MaxAbsScaler, MinMaxScaler, QuantileTransformer, RobustScaler, StandardScaler
from tests.remote_matrix import RemoteMatrix

pytestmark = pytest.mark.filterwarnings(
    "ignore:n_quantiles", "ignore:.*slice", "ignore:invalid value:RuntimeWarning:sklearn"
)

DEFAULT_SCALERS = [
    StandardScaler(),
    MinMaxScaler(),
    MaxAbsScaler(),
    RobustScaler(),
    QuantileTransformer(random_state=0),
]
NONDEFAULT_SCALERS = [
    StandardScaler(with_mean=False),
    StandardScaler(with_std=False),
    MinMaxScaler((-2, 3), clip=True),
    MaxAbsScaler(clip=True),
    RobustScaler(quantile_range=(0, 90), with_centering=False),
    RobustScaler(unit_variance=True),
    QuantileTransformer(n_quantiles=37, output_distribution="normal", subsample=None),
]
parametrize_scalers = pytest.mark.parametrize("scaler", DEFAULT_SCALERS, ids=repr)


def make_column(*values, dtype=np.float64):
    return np.array(values, dtype)[:, None]


def make_mixed_columns(n_rows, dtype=np.float64, seed=0):
    """Return columns that are normal, skewed, tied, partly NaN, constant and all NaN."""
    rng = np.random.default_rng(seed)
    normal = rng.normal(5, 2, n_rows)
    partly_missing = np.where(np.arange(n_rows) % 3 == 1, np.nan, -normal)
    columns = normal, rng.exponential(size=n_rows), rng.integers(4, size=n_rows), partly_missing
    return np.column_stack([*columns, np.full(n_rows, 2), np.full(n_rows, np.nan)]).astype(dtype)


def get_expected_failures(scaler):
    reason = "As in scikit-learn, sparse matrices take no weights."
    is_quantile = isinstance(scaler, QuantileTransformer)
    return {"check_sample_weight_equivalence_on_sparse_data": reason} if is_quantile else {}


@parametrize_with_checks(DEFAULT_SCALERS, expected_failed_checks=get_expected_failures)
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("scaler", DEFAULT_SCALERS + NONDEFAULT_SCALERS, ids=repr)
@pytest.mark.parametrize(("n_rows", "dtype"), [(2, np.float64), (257, np.float32), (45_001, np.float64)])
def test_matches_sklearn(scaler, n_rows, dtype):
    X = make_mixed_columns(n_rows, dtype)
    X_test = make_mixed_columns(300, dtype, seed=1)
    X_test[:100] *= 3
    fitted = clone(scaler).fit(X)
    reference = getattr(preprocessing, type(scaler).__name__)(**scaler.get_params()).fit(X)
    tolerance = {"rtol": 1e-4, "atol": 1e-4} if dtype == np.float32 else {"rtol": 1e-9, "atol": 1e-9}
    for name, value in vars(reference).items():
        if name.endswith("_") and value is not None:
            assert_allclose(getattr(fitted, name), value, **tolerance, err_msg=name)
            assert np.asarray(getattr(fitted, name)).dtype == np.asarray(value).dtype, name
    scaled = reference.transform(X_test)
    assert_allclose(fitted.transform(X_test), scaled, **tolerance, strict=True)
    assert_allclose(
        fitted.inverse_transform(scaled), reference.inverse_transform(scaled), **tolerance, strict=True
    )


@pytest.mark.parametrize("scaler", DEFAULT_SCALERS[:3], ids=repr)
def test_partial_fit_matches_fit_with_all_nan_batch(scaler):
    X = make_mixed_columns(100)
    batched = clone(scaler)
    for batch in X[1:2], X[:1], X[2:]:
        batched.partial_fit(batch)
    assert_allclose(batched.transform(X), clone(scaler).fit_transform(X), atol=1e-12)


def test_weights_match_repeated_rows():
    X = make_mixed_columns(300)
    weight = np.arange(300) % 4
    weighted = StandardScaler().fit(X, sample_weight=weight)
    assert_allclose(weighted.transform(X), StandardScaler().fit(X.repeat(weight, 0)).transform(X), atol=1e-12)


@parametrize_scalers
def test_memory_layouts(scaler, layout):
    X = np.random.default_rng(0).integers(-9, 9, (40, 3)).astype(float)
    X_layout = layout(X)
    assert_array_equal(clone(scaler).fit_transform(X_layout), clone(scaler).fit_transform(X))
    assert_array_equal(X_layout, X)


@parametrize_scalers
def test_result_is_thread_invariant(scaler):
    X = make_mixed_columns(140_000)
    assert_array_equal(*(clone(scaler).set_params(n_jobs=n).fit_transform(X) for n in (1, 3)))


def test_clone_preserves_n_jobs():
    assert clone(MinMaxScaler(n_jobs=3)).n_jobs == 3


@parametrize_scalers
@pytest.mark.parametrize("order", "CF")
def test_scaling_in_place(scaler, order):
    X = make_mixed_columns(30_000).copy(order)
    expected = clone(scaler).fit_transform(X)
    assert clone(scaler).set_params(copy=False).fit_transform(X) is X
    assert_array_equal(X, expected)


@parametrize_scalers
@pytest.mark.parametrize("infinity", [np.inf, -np.inf])
def test_infinity_raises_and_leaves_input_unmodified(scaler, infinity):
    X = make_mixed_columns(30_000)
    fitted = clone(scaler).fit(X)
    X[-1, 0] = infinity
    original = X.copy()
    in_place = clone(fitted).set_params(copy=False).fit(X[:-1])
    for method in clone(scaler).fit, fitted.transform, fitted.inverse_transform, in_place.transform:
        with pytest.raises(ValueError, match="infinity"):
            method(X)
    assert_array_equal(X, original)


@parametrize_scalers
@pytest.mark.parametrize("library", [pd, pl])
def test_dataframe_input_and_output(scaler, library):
    frame = library.DataFrame({"a": [1, 2, 4], "b": [0.5, None, 0.1]})
    scaled = clone(scaler).set_output(transform=library.__name__).fit_transform(frame)
    assert (type(scaled), list(scaled.columns)) == (type(frame), ["a", "b"])
    assert_array_equal(scaled.to_numpy(), clone(scaler).fit_transform(frame.to_numpy().astype(float)))


def test_partial_fit_mixes_sparse_and_dense_batches():
    X = sparse.random_array((40, 3), density=0.5, rng=0, format="csr")
    scaler = StandardScaler(with_mean=False).partial_fit(X[:10].toarray()).partial_fit(X[10:])
    assert_allclose(scaler.transform(X).toarray().std(axis=0), 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n_rows", "n_quantiles"), [(1, 3), (2, 5), (500, 3), (500, 101), (9000, 5)])
def test_local_and_remote_quantiles_match_numpy(n_rows, n_quantiles, dtype):
    X = make_mixed_columns(n_rows, dtype)
    probabilities = np.linspace(0, 1, n_quantiles)
    X[0, 0] = -1e30
    for rows in ArrayMatrix(X), RemoteMatrix(X, n_rows // 3 + 1):
        assert_array_equal(compute_quantiles(rows, probabilities), np.nanquantile(X, probabilities, axis=0))


@pytest.mark.parametrize(("n_rows", "size"), [(2, 1), (9, 8), (256, 1), (257, 100), (140_000, 500)])
def test_subsample_matches_sklearn(n_rows, size):
    X = np.arange(n_rows, dtype=float)[:, None]
    scaler, reference = (
        cls(n_quantiles=size, subsample=size, random_state=np.random.RandomState(n_rows)).fit(X)
        for cls in (QuantileTransformer, preprocessing.QuantileTransformer)
    )
    assert_allclose(scaler.quantiles_, reference.quantiles_, rtol=1e-12)
    assert scaler.random_state.rand() == reference.random_state.rand()


def test_remote_moments_match_numpy():
    X = make_mixed_columns(1000)
    assert_allclose(compute_moments(RemoteMatrix(X))[1:], [np.nanmean(X, axis=0), np.nanvar(X, axis=0)])


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler(), RobustScaler()], ids=repr)
@pytest.mark.parametrize("X", [np.full((1000, 1), 0.1), make_column(0.3, 0.1 + 0.2, 0.3)])
def test_near_constant_column_has_unit_scale(scaler, X):
    scaler = clone(scaler)
    assert abs(scaler.fit_transform(X)).max() < 1e-15
    assert scaler.scale_ == 1


def test_zero_column_has_unit_scale():
    assert MaxAbsScaler().fit(make_column(0, 0)).scale_ == 1


@pytest.mark.parametrize(
    "X",
    [1e9 + make_column(1, 2, 3), 1e6 + make_column(1, 2, 3, dtype=np.float32), 1e-20 * make_column(1, 2, 3)],
)
def test_output_is_invariant_to_offset_and_scale(X):
    expected = make_column(-1.224745, 0, 1.224745, dtype=X.dtype)
    assert_allclose(StandardScaler().fit_transform(X), expected, atol=1e-6, strict=True)
    assert_allclose(MinMaxScaler().fit_transform(X), make_column(0, 0.5, 1), atol=1e-6)
    assert_allclose(RobustScaler().fit_transform(X), make_column(-1, 0, 1), atol=1e-6)


def test_small_variance_is_not_constant_for_many_rows():
    X = 1e9 + np.tile(make_column(-0.125, 0.125), (500_000, 1))
    assert StandardScaler().fit(X).scale_ == 0.125


def test_float32_is_summed_in_float64():
    assert_allclose(StandardScaler().fit(np.full((2**20, 2), 0.1, np.float32)).mean_, 0.1, rtol=0, atol=1e-8)


def test_int8_does_not_overflow():
    X = make_column(-128, 0, 127, dtype=np.int8)
    assert_allclose(MinMaxScaler().fit_transform(X), make_column(0, 128 / 255, 1))
    assert_allclose(MaxAbsScaler().fit_transform(X), make_column(-1, 0, 127 / 128))


def test_nan_is_ignored_and_propagated():
    assert_array_equal(StandardScaler().fit_transform(make_column(1, np.nan, 3)), make_column(-1, np.nan, 1))


def test_zero_interquartile_range_has_unit_scale():
    assert_array_equal(
        RobustScaler().fit_transform(make_column(5, 5, 5, 5, 100)), make_column(0, 0, 0, 0, 95)
    )


def test_quantile_transform_of_ties_and_out_of_range_values():
    X = make_column(1, 2, 2, 2, 3)
    scaler = QuantileTransformer(n_quantiles=5)
    assert_array_equal(scaler.fit_transform(X), make_column(0, 0.5, 0.5, 0.5, 1))
    assert_array_equal(scaler.transform(make_column(-9, 99)), make_column(0, 1))
    normal = scaler.set_params(output_distribution="normal").fit_transform(X)
    assert_allclose(normal[[0, -1]], make_column(-5.199338, 5.199338), atol=1e-6)


def test_min_max_uses_manually_set_attributes():
    scaler = MinMaxScaler()
    scaler.min_, scaler.scale_ = np.float64(-1), np.float64(0.5)
    assert_array_equal(scaler.inverse_transform(make_column(0, 1)), make_column(2, 4))


@parametrize_scalers
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
@pytest.mark.parametrize("shape", [(130, 2100), (270_001, 2)])
def test_column_major_matches_row_major(scaler, shape, dtype):
    X = np.random.default_rng(0).normal(np.arange(shape[1]), 30, shape).astype(dtype)
    X_layout = np.asfortranarray(np.vstack([X, X[:1]]))[:-1]
    fitted = clone(scaler).fit(X_layout)
    reference = clone(scaler).fit(X)
    scaled = fitted.transform(X_layout)
    assert_allclose(scaled, reference.transform(X), atol=1e-6, strict=True)
    assert_allclose(
        fitted.inverse_transform(scaled), reference.inverse_transform(scaled.copy("C")), atol=1e-3
    )


@pytest.mark.parametrize("first_value", [np.nan, 1e9 + 1, -1e15])
def test_outlying_first_row_does_not_reduce_accuracy(first_value):
    X = 1e9 + np.random.default_rng(0).normal(size=(5000, 1))
    weight = np.arange(5000).clip(0, 1)
    X[0] = first_value
    assert_allclose(StandardScaler().fit(X, sample_weight=weight).var_, X[1:].var(), rtol=1e-9)


@pytest.mark.parametrize("parameter", ["with_mean", "with_std"])
def test_partial_fit_rejects_a_statistic_that_earlier_batches_omitted(parameter):
    scaler = StandardScaler(with_mean=False, with_std=False).partial_fit([[10.0], [20.0]])
    scaler.set_params(**{parameter: True})
    with pytest.raises(ValueError, match=f"{parameter}=True, but the earlier batches"):
        scaler.partial_fit([[30.0]])
    assert scaler.fit([[1.0], [3.0]]).mean_ == 2


def test_partial_fit_can_start_centering_if_the_mean_was_tracked():
    scaler = StandardScaler(with_mean=False).partial_fit([[10.0], [20.0]])
    assert scaler.set_params(with_mean=True).partial_fit([[30.0]]).mean_ == pytest.approx(20)


def test_standard_scaler_rejects_a_variance_that_overflows():
    with pytest.raises(ValueError, match="Column 1 of X has values too large to square"):
        StandardScaler().fit([[1, 1e200], [2, -1e200]])
