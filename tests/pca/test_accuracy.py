import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from covey import InputError
from covey._algorithms.pca import simd_products
from covey._algorithms.pca.eigensolvers import compute_leading_eigenpairs
from covey._algorithms.pca.fit import fit_pca
from covey._algorithms.pca.projection import project_rows, reconstruct_rows
from covey._algorithms.pca.scatter import ScatterMatrix
from covey._backend.block_matrix import ArrayMatrix, Block
from covey._backend.thread_pool import limit_threads
from covey._utils.arrays import as_readonly_contiguous
from tests.naive.pca import compute_naive_pca, make_data_with_spectrum
from tests.remote_matrix import RemoteMatrix

SMALL_SHAPES = [(3000, 30), (30, 3000), (30, 30)]
# (n_rows, n_columns, k), tall and wide, for each solver: LAPACK, Lanczos on the Gram matrix, matrix-free.
SOLVER_CASES = [
    (3000, 30, 30),
    (30, 3000, 29),
    (2100, 520, 12),
    (520, 2100, 12),
    (1230, 860, 1),
    (860, 1230, 1),
]
RTOL = {np.float32: 1e-4, np.float64: 1e-7}


def assert_orthonormal(components):
    assert_allclose(components @ components.T, np.eye(len(components)), atol=RTOL[components.dtype.type])


@pytest.mark.parametrize(("n_rows", "n_columns", "k"), SOLVER_CASES)
@pytest.mark.parametrize("decay", [0, 1], ids=["flat", "decaying"])
def test_every_solver_matches_svd(n_rows, n_columns, k, decay):
    X = make_data_with_spectrum(n_rows, n_columns, 1 / np.arange(1, min(n_rows, n_columns) + 1) ** decay) + 3
    X = X.astype(np.float32)
    variance, components = compute_naive_pca(X)
    for dtype, rtol in RTOL.items():
        rows = ArrayMatrix(X.astype(dtype))
        fit = fit_pca(rows, k)
        assert_allclose(fit.variance, variance[:k], rtol=rtol)
        assert_allclose(fit.variance_ratio, variance[:k] / variance.sum(), rtol=rtol)
        assert_allclose(fit.residual_variance, variance[k:].sum(), rtol=10 * rtol, atol=1e-20)
        assert_allclose(fit.components, components[:k], atol=rtol**0.5 / 10)
        assert_allclose(
            fit.compute_scores(rows), project_rows(rows, fit.mean, fit.components), atol=10 * rtol
        )
        assert_orthonormal(fit.components)


@pytest.mark.parametrize("shape", SMALL_SHAPES)
def test_ill_conditioned_spectrum_is_refined(shape):
    X = make_data_with_spectrum(*shape, np.logspace(0, -10, 25))
    fit = fit_pca(ArrayMatrix(X), 25)
    assert_allclose(fit.variance, compute_naive_pca(X)[0][:25], rtol=1e-4)
    assert_orthonormal(fit.components)


@pytest.mark.parametrize("dtype", RTOL)
@pytest.mark.parametrize("shape", [*SMALL_SHAPES, (600, 520)])
def test_dominant_column_does_not_mask_small_variances(shape, dtype):
    X = np.random.default_rng(0).normal(size=shape).astype(dtype)
    X[:, 0] *= 1e8
    fit = fit_pca(ArrayMatrix(X), 4)
    variance = compute_naive_pca(X)[0]
    assert_allclose(fit.variance, variance[:4], rtol=10 * RTOL[dtype])
    assert_allclose(fit.residual_variance, variance[4:].sum(), rtol=10 * RTOL[dtype])


@pytest.mark.parametrize("dtype", RTOL)
@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize("shape", [*SMALL_SHAPES, (600, 520)])
def test_components_beyond_rank_have_zero_variance(shape, offset, dtype):
    fit = fit_pca(ArrayMatrix((make_data_with_spectrum(*shape, [3, 2, 1]) + offset).astype(dtype)), 6)
    assert_array_equal(fit.variance > 0, [True] * 3 + [False] * 3)
    assert_orthonormal(fit.components)


def test_lanczos_finds_full_multiplicity():
    X = np.tile(np.eye(520), (2, 1)) * np.r_[[5] * 9, [1] * 511]
    assert_allclose(fit_pca(ArrayMatrix(X), 10).variance, compute_naive_pca(X)[0][:10], rtol=1e-7)


@pytest.mark.parametrize("k", [1, 12])
@pytest.mark.parametrize("cluster_width", [0, 1e-6])
def test_eigenvalue_cluster_larger_than_block_is_resolved(cluster_width, k):
    rng = np.random.default_rng(0)
    values = np.r_[4 + cluster_width * np.linspace(1, 0, 10), np.linspace(3.9, 0, 690)]
    components = np.linalg.qr(rng.normal(size=(700, 700)))[0]
    assert_allclose(
        compute_leading_eigenpairs(components * values @ components.T, k, 1e-10).values[:k],
        values[:k],
        rtol=1e-9,
    )


@pytest.mark.parametrize("shape", [(700, 900), (900, 700)])
@pytest.mark.parametrize("seed", range(4))
def test_lanczos_gives_zero_variance_beyond_rank(shape, seed):
    fit = fit_pca(ArrayMatrix(make_data_with_spectrum(*shape, np.ones(4 + seed), seed)), 6 + seed)
    assert np.count_nonzero(fit.variance) == 4 + seed


@pytest.mark.parametrize("shape", [(620, 600), (600, 620)])
def test_lanczos_small_residual_variance_is_accurate(shape):
    X = make_data_with_spectrum(*shape, [2, 1, 1e-9])
    assert_allclose(
        fit_pca(ArrayMatrix(X), 2).residual_variance, compute_naive_pca(X)[0][2:].sum(), rtol=1e-5
    )


@pytest.mark.parametrize("shape", [(1400, 520), (520, 1400)])
def test_float32_warm_start_keeps_float64_accuracy_at_large_offset(shape):
    X = np.random.default_rng(0).normal(size=shape) + 1e9
    fit = fit_pca(ArrayMatrix(X), 3)
    assert_allclose(fit.variance, compute_naive_pca(X)[0][:3], rtol=1e-7)
    assert_allclose(fit.mean, (X - 1e9).mean(axis=0) + 1e9, rtol=1e-15)


@pytest.mark.parametrize("shape", [(60, 60), (60, 61), (60, 300)])
def test_full_basis_is_orthonormal_despite_rank_deficiency(shape):
    X = np.random.default_rng(0).normal(size=shape)
    fit = fit_pca(ArrayMatrix(X))
    assert_allclose(fit.variance, np.r_[compute_naive_pca(X)[0][:-1], 0], rtol=1e-7)
    assert_orthonormal(fit.components)


@pytest.mark.parametrize("decay", [0, 1], ids=["flat", "decaying"])
@pytest.mark.parametrize("order", "CF")
def test_all_components_of_tall_float32(order, decay):
    X = make_data_with_spectrum(5000, 140, 1 / np.arange(1, 141) ** decay).astype(np.float32, order) + 3
    assert_allclose(fit_pca(ArrayMatrix(X)).variance, compute_naive_pca(X)[0], rtol=1e-4)


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_lanczos_is_scale_invariant(scale):
    X = make_data_with_spectrum(600, 520, 1 / np.arange(1, 99))
    assert_allclose(
        fit_pca(ArrayMatrix(X * scale), 3).variance / scale**2, compute_naive_pca(X)[0][:3], rtol=1e-7
    )


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_float32_overflow_and_underflow_fall_back_to_float64(scale):
    X = (make_data_with_spectrum(8200, 130, [4, 3, 2, 1]) * scale).astype(np.float32)
    assert_allclose(fit_pca(ArrayMatrix(X), 4).variance, compute_naive_pca(X)[0][:4], rtol=1e-4)


@pytest.mark.parametrize("signal_scale", [0.3, 0.1, 0.01])
@pytest.mark.parametrize("shape", [(8200, 130), (44_000, 48)])
def test_float32_with_few_distinct_values(shape, signal_scale):
    flags = np.random.default_rng(0).random(shape) < 0.5
    X = np.where(flags[:, :1], 0.7, -0.1) + signal_scale * flags * np.linspace(1, 0, shape[1]) ** 9
    X = X.astype(np.float32)
    assert_allclose(fit_pca(ArrayMatrix(X), 8).variance, compute_naive_pca(X)[0][:8], rtol=1e-4)


def test_outlying_first_rows_do_not_reduce_accuracy():
    X = make_data_with_spectrum(200_000, 2, [2, 1]).astype(np.float32) + 1000
    X[:64] = 0
    assert_allclose(fit_pca(ArrayMatrix(X)).variance, compute_naive_pca(X)[0], rtol=1e-4)


@pytest.mark.parametrize("dtype", RTOL)
@pytest.mark.parametrize(("n_columns", "n_outputs"), [(1, 1), (3, 2), (8, 8), (17, 9), (2, 33), (128, 5)])
@pytest.mark.parametrize("n_rows", [1, 63, 2051])
def test_simd_products_match_numpy(n_rows, n_columns, n_outputs, dtype):
    X, matrix, shift, bias = (
        np.random.default_rng(0).integers(-5, 5, shape).astype(dtype)
        for shape in [(n_rows, n_columns), (n_columns, n_outputs), n_columns, n_outputs]
    )
    sums, gram = simd_products.compute_shifted_moments(
        Block(as_readonly_contiguous(X), None, 0), shift.astype(float)
    )
    assert_array_equal(sums, (X - shift).sum(axis=0))
    assert_array_equal(gram, (X - shift).T @ (X - shift))
    out = np.empty((n_rows, n_outputs), dtype)
    simd_products.apply_affine(as_readonly_contiguous(X), shift, matrix, bias, out)
    assert_array_equal(out, (X - shift) @ matrix + bias)


@pytest.mark.parametrize("shape", [(220_000, 10), (5000, 140), (40, 30_000)])
def test_projection_is_thread_invariant_and_invertible(shape):
    X = np.random.default_rng(0).normal(size=shape)
    rows = ArrayMatrix(X)
    results = []
    for n_jobs in (1, 3):
        with limit_threads(n_jobs):
            fit = fit_pca(rows)
            results.append(project_rows(rows, fit.mean, fit.components))
    assert_array_equal(*results)
    assert abs(reconstruct_rows(ArrayMatrix(results[0]), fit.mean, fit.components) - X).max() < 1e-10


@pytest.mark.parametrize("shape", [(100, 150_000), (150_000, 100)])
def test_uint8_input_is_converted_blockwise(shape):
    rows = ArrayMatrix(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))
    fit_pca(rows, 2).compute_scores(rows)
    tracemalloc.start()
    with limit_threads(2):
        fit = fit_pca(rows, 2)
        project_rows(rows, fit.mean, fit.components)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * rows.X.nbytes


@pytest.mark.parametrize("shape", [(500, 12), (20, 60)])
def test_remote_matrix_matches_svd(shape):
    X = make_data_with_spectrum(*shape, np.logspace(0, -7, 8)) + 5
    fit = fit_pca(RemoteMatrix(X), 8)
    variance, components = compute_naive_pca(X)
    assert_allclose(fit.variance, variance[:8], rtol=1e-6)
    assert_allclose(fit.compute_scores(RemoteMatrix(X)), (X - X.mean(axis=0)) @ components[:8].T, atol=1e-9)


def test_full_fit_of_very_wide_remote_matrix_raises():
    with pytest.raises(InputError, match="ask for 1 to 500 components"):
        fit_pca(RemoteMatrix(np.zeros((600, 10_001), np.uint8)))


def test_sigma_points_have_covariance_of_merged_batches():
    X = make_data_with_spectrum(300, 4, [4, 3, 2, 1]) * [1e6, 1, 1e-3, 0] + 1e3
    scatter = (
        ScatterMatrix.from_array(X[:1])
        .merge(ScatterMatrix.from_array(X[1:200]))
        .merge(ScatterMatrix.from_array(X[200:]))
    )
    assert_allclose(np.cov(scatter.compute_sigma_points().T), np.cov(X.T), rtol=1e-7)


def test_small_input_imports_neither_numba_nor_sklearn():
    code = """if True:
        import sys, numpy
        from covey._algorithms.pca.fit import fit_pca
        from covey._backend.block_matrix import ArrayMatrix
        rows = ArrayMatrix(numpy.eye(50)[:, :9])
        fit_pca(rows).compute_scores(rows)
        sys.exit("numba" in sys.modules or "sklearn" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
