import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import decomposition
from sklearn.utils.estimator_checks import parametrize_with_checks

from covey.decomposition import PCA
from tests.naive.pca import make_data_with_spectrum

X_RANK_ONE = np.array([[-3.0, 4], [0, 0], [3, -4]])
SOLVERS = ["auto", "full", "covariance_eigh", "arpack", "randomized"]
FITTED_ATTRIBUTES = [
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
    "mean_",
    "noise_variance_",
]


@parametrize_with_checks([PCA(), PCA(1, whiten=True)])
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize(
    ("shape", "n_components"),
    [((200, 12), k) for k in (None, 3, 0.8, "mle")] + [((15, 40), 3), ((15, 40), 0.8)],
)
def test_matches_sklearn_full_svd(shape, n_components, whiten):
    X = make_data_with_spectrum(*shape, np.r_[9, 7, 5, 3, np.linspace(1, 0.9, 8)]) + 10
    X_test = X[:7] + 0.5
    pca = PCA(n_components, whiten=whiten)
    reference = decomposition.PCA(n_components, whiten=whiten, svd_solver="full")
    scores = reference.fit_transform(X)
    assert_allclose(pca.fit_transform(X), scores, atol=1e-9)
    for name in FITTED_ATTRIBUTES:
        assert_allclose(getattr(pca, name), getattr(reference, name), atol=1e-9, err_msg=name)
    calls = {
        "transform": [X_test],
        "inverse_transform": [scores],
        "score_samples": [X_test],
        "score": [X_test],
    }
    for method, args in (calls | {"get_covariance": [], "get_precision": []}).items():
        assert_allclose(
            getattr(pca, method)(*args), getattr(reference, method)(*args), atol=1e-8, err_msg=method
        )


@pytest.mark.parametrize("seed", range(20))
def test_mle_rank_matches_sklearn(seed):
    rng = np.random.default_rng(seed)
    X = make_data_with_spectrum(rng.integers(15, 300), 14, 1 + rng.exponential(size=14) ** 2 / 3, seed)
    assert PCA("mle").fit(X).n_components_ == decomposition.PCA("mle").fit(X).n_components_


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("sign", [1, -1])
def test_largest_component_entry_is_positive(solver, sign):
    pca = PCA(1, svd_solver=solver)
    assert_allclose(pca.fit_transform(sign * X_RANK_ONE).ravel(), sign * np.array([5, 0, -5]), atol=1e-12)
    assert_allclose(pca.transform(X_RANK_ONE).ravel(), [5, 0, -5], atol=1e-12)
    assert_allclose(pca.components_, [[-0.6, 0.8]])
    assert_allclose(pca.explained_variance_, [25])


def test_fit_is_translation_invariant():
    pca = PCA(1).fit(np.tile(X_RANK_ONE, (100, 1)) + 1e9)
    assert_allclose(pca.components_, [[-0.6, 0.8]])
    assert_allclose(pca.explained_variance_, [5000 / 299])


@pytest.mark.parametrize("offset", [0.5, 1e6])
def test_float32_scores_are_accurate_at_any_offset(offset):
    X = (make_data_with_spectrum(500, 70, [3, 2, 1]) + offset).astype(np.float32)
    pca = PCA(3).fit(X)
    assert_allclose(pca.transform(X), (X.astype(float) - pca.mean_) @ pca.components_.T, atol=1e-5)


def test_n_components_above_rank():
    pca = PCA(2).fit(X_RANK_ONE)
    assert_allclose(pca.explained_variance_, [25, 0], atol=1e-12)
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(2), atol=1e-12)
    with pytest.raises(ValueError, match="n_components=3 must be between 0 and"):
        PCA(3).fit(X_RANK_ONE)


@pytest.mark.parametrize("X", [X_RANK_ONE, np.c_[X_RANK_ONE, X_RANK_ONE, X_RANK_ONE]], ids=["tall", "wide"])
def test_whitened_scores_of_zero_variance_component_are_zero(X):
    pca = PCA(2, whiten=True)
    for scores in pca.fit_transform(X), pca.transform(X):
        assert_allclose(scores, [[1, 0], [0, 0], [-1, 0]], atol=1e-12)


@pytest.mark.parametrize("n_columns", [2, 9])
def test_identical_rows(n_columns):
    X = np.full((4, n_columns), 7.0)
    pca = PCA(1)
    scores = pca.fit_transform(X)
    assert not (scores.any() or pca.explained_variance_.any() or pca.explained_variance_ratio_.any())
    assert_array_equal(pca.inverse_transform(scores), X)


@pytest.mark.parametrize("shape", [(40, 3), (3, 40)])
def test_memory_layouts(layout, shape):
    X = np.random.default_rng(0).integers(20, size=shape).astype(float)
    X_layout = layout(X)
    assert_allclose(PCA(2, copy=False).fit_transform(X_layout), PCA(2).fit_transform(X), atol=1e-12)
    assert_array_equal(X_layout, X)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "infinity")])
@pytest.mark.parametrize("shape", [(100, 3), (3, 9000), (300_000, 8)])
def test_non_finite_input_raises_and_leaves_estimator_unfitted(shape, value, name):
    X = np.random.default_rng(0).normal(size=shape)
    fitted = PCA(2).fit(X)
    unfitted = PCA(2)
    X[-1, -1] = value
    for method in unfitted.fit, fitted.transform, fitted.score_samples:
        with pytest.raises(ValueError, match=f"{name} in column {shape[1] - 1}"):
            method(X)
    assert not hasattr(unfitted, "components_")


@pytest.mark.parametrize("X", [np.empty((0, 2)), np.arange(3.0)])
def test_empty_or_1d_input_raises(X):
    with pytest.raises(ValueError, match=r"0 sample|2D array"):
        PCA().fit(X)


@pytest.mark.parametrize("parameter", [{"n_components": k} for k in (-1, 1.0, "all")] + [{"svd_solver": "x"}])
def test_invalid_parameter_error_names_parameter(parameter):
    with pytest.raises(ValueError, match=next(iter(parameter))):
        PCA(**parameter).fit(X_RANK_ONE)


def test_sparse_and_dense_fits_are_interchangeable():
    X = sparse.random_array((60, 8), density=0.4, rng=0, format="csr")
    assert_allclose(PCA(2).fit(X).transform(X.toarray()), PCA(2).fit(X.toarray()).transform(X), atol=1e-9)


def test_pandas_output_preserves_index():
    scores = (
        PCA(1).set_output(transform="pandas").fit_transform(pd.DataFrame(X_RANK_ONE, list("xyz"), ["a", "b"]))
    )
    assert (list(scores.index), list(scores.columns)) == (list("xyz"), ["pca0"])


@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.filterwarnings("ignore:overflow encountered")
def test_whitening_float32_whose_variance_is_out_of_range(scale):
    X = (np.random.default_rng(0).normal(size=(100, 3)) * scale).astype(np.float32)
    pca = PCA(whiten=True).fit(X)
    scores = pca.transform(X)
    assert_allclose(scores.std(axis=0, ddof=1), 1, rtol=1e-5)
    assert_allclose(pca.inverse_transform(scores), X, atol=1e-5 * scale)


def test_fit_rejects_data_whose_squared_differences_underflow():
    with pytest.raises(ValueError, match="too small to square"):
        PCA().fit(np.eye(3) * 1e-200)
