from pathlib import Path

import numpy as np
import pytest

# The expected failures, and the private attribute that each reads. SPY_TESTS patch a private function.
SPY_TESTS = (
    "test_kmeans_blas_limited_in_openmp_loop",
    "test_gaussian_mixture_all_init_does_not_estimate_gaussian_parameters",
)
PRIVATE_NAMES = {
    "test_kmeans_init_auto_with_initial_centroids": "_n_init",
    "test_n_init_auto": "_n_init",
    "test_sample_weight_init": "_init_centroids",
    "test_sample_weight_zero": "_init_centroids",
    "test_kmeans_tol_scaled_by_mean_feature_variance": "_tol",
    "test_kmeans_blas_limited_in_openmp_loop": "lloyd_iter_chunked_dense",
    "test_labelling_distinct": "_single_linkage_tree_",
    "test_pca_svd_solver_auto": "_fit_svd_solver",
    "test_gaussian_mixture_precisions_init": "_set_parameters",
    "test_gaussian_mixture_all_init_does_not_estimate_gaussian_parameters": "_estimate_gaussian_parameters",
}
# The tests that expect a fault of scikit-learn, and that fault.
UPSTREAM_FAULTS = {"test_check_weights": "its message swaps the maximum and the minimum"}


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent == Path(__file__).parent and item.originalname in PRIVATE_NAMES:
            reason = f"depends on the private name {PRIVATE_NAMES[item.originalname]}"
            error = AssertionError if item.originalname in SPY_TESTS else AttributeError
            item.add_marker(pytest.mark.xfail(reason=reason, raises=error))
        if item.path.parent == Path(__file__).parent and item.originalname in UPSTREAM_FAULTS:
            reason = f"expects a fault of scikit-learn: {UPSTREAM_FAULTS[item.originalname]}"
            item.add_marker(pytest.mark.xfail(reason=reason, raises=AssertionError))


@pytest.fixture(params=[np.float32, np.float64])
def global_dtype(request):
    return request.param


@pytest.fixture
def global_random_seed():
    return 42
