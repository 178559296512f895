import numpy as np
import pytest

from covey._algorithms.error_bounds import (
    bound_dot_error,
    bound_sq_distance_above,
    bound_sq_distance_below,
    estimate_dot_error,
)


@pytest.mark.parametrize("compute_relative_error", [bound_dot_error, estimate_dot_error])
@pytest.mark.parametrize("n_features", [1, 30, 1000])
@pytest.mark.parametrize("offset", [0, 1000])
def test_bounds_contain_exact_sq_distance(compute_relative_error, n_features, offset):
    X, Y = np.random.default_rng(0).normal(offset, size=(2, 200, n_features)).astype(np.float32)
    exact = np.square(X.astype(float) - Y).sum(axis=1)
    sq_norms = np.vecdot(X, X)
    expansions = sq_norms + np.vecdot(Y, Y) - 2 * np.vecdot(X, Y)
    relative_error = compute_relative_error(n_features, 4)
    for expected, expansion, sq_norm in zip(exact, expansions.tolist(), sq_norms.tolist(), strict=True):
        assert bound_sq_distance_below(expansion, sq_norm, relative_error) <= expected
        assert bound_sq_distance_above(expansion, sq_norm, relative_error) >= expected


@pytest.mark.parametrize(("sq_distance", "sq_norm"), [(np.nan, 1.0), (np.inf, 1e35)])
def test_lower_bound_is_zero_after_overflow(sq_distance, sq_norm):
    assert bound_sq_distance_below(sq_distance, sq_norm, 1e-6) == 0
