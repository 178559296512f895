"""PCA of ordinary columns beside nanosecond timestamps, which are 1e16 times as large."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from covey import find_components
from covey._algorithms.pca.fit import fit_pca
from covey._backend.block_matrix import ArrayMatrix
from covey._backend.thread_pool import limit_threads
from covey.decomposition import PCA
from tests.naive.pca import compute_naive_residual_variances, make_data_with_spectrum
from tests.remote_matrix import RemoteMatrix

TIME_COLUMN = 2


def add_timestamps(X):
    """Replace a column with a year of timestamps, with which the first column is correlated."""
    years = np.random.default_rng(1).uniform(size=len(X))
    X[:, 0] += years * X[:, 0].std()
    X[:, TIME_COLUMN] = 1.7e18 + 3e16 * years
    return X


def make_table(*shape):
    return add_timestamps(np.random.default_rng(0).normal(size=shape) * 10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize(
    ("shape", "k", "solver"),
    [
        ((500, 6), 6, "auto"),
        ((500, 6), 1, "full"),
        ((30, 200), 29, "full"),
        ((30, 200), 4, "auto"),
        ((900, 150), 4, "covariance_eigh"),
    ],
)
def test_small_components_are_accurate(shape, k, solver, dtype):
    assert_accurate(make_table(*shape).astype(dtype), k, solver)


@pytest.mark.parametrize("shape", [(520, 500), (500, 520)])
def test_small_components_are_accurate_after_lanczos(shape):
    assert_accurate(make_table(*shape).astype(np.float32), 3, "randomized")


def assert_accurate(X, k, solver):
    rtol = 1e-5 if X.dtype == np.float32 else 1e-9
    expected = compute_naive_residual_variances(X, TIME_COLUMN)
    pca = PCA(k, svd_solver=solver)
    for scores in pca.fit_transform(X), pca.transform(X):
        assert_allclose(scores[:, 1:].astype(float).var(axis=0, ddof=1), expected[: k - 1], rtol=rtol)
    assert_allclose(pca.explained_variance_[1:], expected[: k - 1], rtol=rtol)
    residual_variance = pca.noise_variance_ * (min(X.shape) - k)
    assert_allclose(residual_variance, expected[k - 1 :].sum(), rtol=rtol, atol=1e-9)
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(k), atol=rtol)


def test_duplicate_timestamp_column_adds_no_component():
    X = make_table(500, 6)
    fit = fit_pca(RemoteMatrix(np.column_stack([X, X[:, TIME_COLUMN]])))
    assert_allclose(fit.variance[1:], [*compute_naive_residual_variances(X, TIME_COLUMN), 0], rtol=1e-9)


@pytest.mark.parametrize("shape", [(300, 40), (40, 300)])
def test_components_beyond_rank_have_zero_variance(shape):
    fit = fit_pca(ArrayMatrix(add_timestamps(make_data_with_spectrum(*shape, [3, 2, 1]))))
    assert_array_equal(fit.variance > 0, np.arange(40) < 4)
    assert_allclose(fit.components @ fit.components.T, np.eye(40), atol=1e-9)


def test_result_is_thread_invariant():
    rows = ArrayMatrix(make_table(150_000, 6))
    results = []
    for n_jobs in 1, 3:
        with limit_threads(n_jobs):
            results.append(fit_pca(rows).components)
    assert_array_equal(*results)


@pytest.mark.parametrize("n_rows", [20, 500], ids=["loaded", "streamed"])
def test_find_components_without_scaling(n_rows):
    X = make_table(n_rows, 6)
    result = find_components(X, 6, scale="none")
    expected = compute_naive_residual_variances(X, TIME_COLUMN)
    assert_allclose(result.explained_variance[1:], expected, rtol=1e-9)
    assert_allclose(result.scores[:, 1:].var(axis=0, ddof=1), expected, rtol=1e-9)
