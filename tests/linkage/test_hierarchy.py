import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy as scipy_hierarchy

from covey import InputError
from covey._algorithms.density.dendrogram import cut_into_clusters
from covey._algorithms.linkage import ward
from covey._algorithms.linkage.hierarchy import LINKAGES, build_hierarchy
from covey._backend.thread_pool import limit_threads
from tests.naive.linkage import compute_merge_distances

RANDOM = np.random.default_rng(0)
INPUTS = {
    "gaussian": RANDOM.normal(size=(70, 3)),
    "two rows": RANDOM.normal(size=(2, 3)),
    "one leaf and a row": RANDOM.normal(size=(33, 1)),
    "grid": np.indices((8, 8)).reshape(2, -1).T.astype(float),
    "duplicates": RANDOM.integers(3, size=(70, 2)) / 10,
    "identical": np.full((40, 2), 0.1),
    "chain": np.arange(70.0, 0, -1)[:, None] ** 1.1,
    "simplex": np.eye(12),
    "hub": np.diag(1.1 ** np.arange(12)),
}
# The limits that force each method of Ward linkage on a small input.
WARD_METHODS = {
    "matrix": {},
    "tree": {"_MAX_NARROW_MATRIX_ROWS": 1},
    "batches": {"_MAX_TREE_COLUMNS": 0, "_MAX_WIDE_MATRIX_ROWS": 5, "_TILE_QUERIES": 4, "_TILE_CLUSTERS": 16},
    "batches, then tree": {"_MAX_TREE_COLUMNS": 0, "_MAX_WIDE_MATRIX_ROWS": 5},
}


@pytest.fixture(params=WARD_METHODS)
def ward_method(request, monkeypatch):
    for name, value in WARD_METHODS[request.param].items():
        monkeypatch.setattr(ward, name, value)


def assert_merges_nearest_pairs(X, linkage):
    dendrogram = build_hierarchy(X, linkage)
    merged, least = compute_merge_distances(X, dendrogram.children, linkage)
    assert_allclose(dendrogram.heights, merged, atol=1e-7)
    assert_allclose(dendrogram.heights, least, atol=1e-7)


@pytest.mark.parametrize("name", INPUTS)
@pytest.mark.parametrize("linkage", ["average", "complete", "single"])
def test_each_merge_joins_a_nearest_pair(linkage, name):
    assert_merges_nearest_pairs(INPUTS[name], linkage)


@pytest.mark.parametrize("name", INPUTS)
def test_each_ward_merge_joins_a_nearest_pair(ward_method, name):
    assert_merges_nearest_pairs(INPUTS[name], "ward")


@pytest.mark.parametrize(("scale", "offset"), [(2.0**-600, 0), (2.0**470, 0), (1, 2.0**31)])
def test_ward_is_invariant_to_scale_and_offset(ward_method, scale, offset):
    X = np.round(INPUTS["gaussian"] * 2**20) / 2**20
    expected = scipy_hierarchy.ward(X)
    dendrogram = build_hierarchy(X * scale + offset)
    assert_array_equal(dendrogram.children, expected[:, :2])
    assert_allclose(dendrogram.heights / scale, expected[:, 2], rtol=1e-12)


@pytest.mark.parametrize("n_columns", [4, 60])
@pytest.mark.parametrize("linkage", ["ward", "average"])
def test_large_input_matches_scipy_on_any_thread_count(linkage, n_columns):
    X = np.random.default_rng(1).normal(size=(2200, n_columns))
    with limit_threads(1):
        serial = build_hierarchy(X, linkage)
    with limit_threads(2):
        parallel = build_hierarchy(X, linkage)
    expected = scipy_hierarchy.linkage(X, linkage)
    assert_array_equal(serial.children, expected[:, :2])
    assert_allclose(serial.heights, expected[:, 2], rtol=1e-10)
    assert_array_equal(parallel.heights, serial.heights)


@pytest.mark.parametrize("linkage", LINKAGES)
def test_cuts_are_nested_and_have_the_requested_count(linkage):
    dendrogram = build_hierarchy(INPUTS["duplicates"], linkage)
    for n_clusters in 1, 5, 69:
        coarse = cut_into_clusters(dendrogram, n_clusters)
        fine = cut_into_clusters(dendrogram, n_clusters + 1)
        assert set(coarse) == set(range(n_clusters))
        assert len(set(zip(coarse, fine, strict=True))) == n_clusters + 1


@pytest.mark.parametrize("linkage", ["average", "complete"])
def test_matrix_larger_than_memory_is_refused(linkage):
    X = np.broadcast_to(0.0, (10**7, 2))
    with pytest.raises(InputError, match=f"linkage='{linkage}' needs 800,000 GB.*linkage='ward'"):
        build_hierarchy(X, linkage)
