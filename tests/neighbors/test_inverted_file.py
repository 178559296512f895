"""Exact and approximate search in the inverted file."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from covey._algorithms.neighbors import inverted_file
from covey._algorithms.neighbors.inverted_file import InvertedFile
from covey._algorithms.neighbors.knn import find_neighbors
from covey._backend.thread_pool import limit_threads
from covey._utils.arrays import as_readonly_contiguous
from tests.naive.neighbors import compute_distances

K = 10
N_QUERIES = 300  # The standard error of a recall is then below 0.01.


def make_clusters(n_rows, n_columns=32, n_clusters=10, rank=10, separation=1.0):
    rng = np.random.default_rng(0)
    labels = rng.integers(n_clusters, size=n_rows)
    bases = rng.normal(size=(n_clusters, rank, n_columns)) / np.sqrt(rank)
    centers = separation * rng.normal(size=(n_clusters, n_columns))
    return centers[labels] + np.einsum("ij,ijk->ik", rng.normal(size=(n_rows, rank)), bases[labels])


def scale_first_rows(X, factor):
    return np.vstack([X[:3] * factor, X[3:]])


DISTORTIONS = {
    "unchanged": lambda X: X,
    "offset": lambda X: X + 1e5,
    "tiny": lambda X: X * 1e-36,
    "huge": lambda X: X * 1e36,
    "outliers": lambda X: scale_first_rows(X, 1e30),
    "row scales": lambda X: X * 10 ** np.random.default_rng(1).uniform(-25, 25, size=(len(X), 1)),
    "column scales": lambda X: X * np.logspace(-3, 3, X.shape[1]),
    "signs": np.sign,  # Parallel codes of equal magnitude give the largest 16-bit sums.
    "one-hot": lambda X: X.max(axis=1)[:, None] == X,
    "duplicates": lambda X: X[np.arange(len(X)) % 7],
    "near duplicates": lambda X: X[np.arange(len(X)) % 50] + 1e-4 * X,
    "constant": np.ones_like,
}


def compute_recall(X, queries, distances, indices):
    """Check that a result is consistent, and return the fraction of it that is among the true neighbors."""
    expected = compute_distances(queries, X)
    assert_allclose(distances, np.take_along_axis(expected, indices, axis=1), rtol=1e-12)
    assert (np.diff(distances) >= 0).all()
    assert (np.diff(np.sort(indices)) > 0).all()
    kth_distances = np.sort(expected)[:, [indices.shape[1] - 1]]
    return (distances <= kth_distances * (1 + 1e-12)).mean()


def compute_recalls(X, approximate, k=K):
    """Return the recall of a self-query, and that of a query of held-out rows."""
    X = as_readonly_contiguous(X)
    fitted = X[:-N_QUERIES]
    index = InvertedFile(fitted, approximate, seed=0)
    step = len(X) // N_QUERIES
    distances, indices = index.query_neighbors(k)
    self_recall = compute_recall(fitted, fitted[::step], distances[::step], indices[::step])
    return self_recall, compute_recall(fitted, X[-N_QUERIES:], *index.query_neighbors(k, X[-N_QUERIES:]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("distortion", DISTORTIONS)
def test_exact_search(distortion, dtype):
    assert compute_recalls(DISTORTIONS[distortion](make_clusters(2300)).astype(dtype), False) == (1, 1)


@pytest.mark.parametrize("n_columns", [1, 5, 191, 192, 193, 400])
@pytest.mark.parametrize("distortion", ["unchanged", "signs"])
def test_exact_search_at_stage_boundaries(n_columns, distortion):
    X = DISTORTIONS[distortion](make_clusters(700, n_columns, n_clusters=2, rank=2))
    assert compute_recalls(X, False) == (1, 1)


@pytest.mark.parametrize("distortion", DISTORTIONS)
def test_approximate_recall(distortion):
    assert min(compute_recalls(DISTORTIONS[distortion](make_clusters(5000)).astype(np.float32), True)) >= 0.95


@pytest.mark.parametrize(("separation", "k"), [(0, 10), (1e4, 10), (1, 1), (1, 400)])
def test_approximate_recall_by_separation_and_k(separation, k):
    assert min(compute_recalls(make_clusters(5000, separation=separation), True, k)) >= 0.95


def test_centers_in_their_own_inverted_file(monkeypatch):
    monkeypatch.setattr(inverted_file, "_APPROXIMATE_CELL_ROWS", 16)
    monkeypatch.setattr(inverted_file, "_MAX_FLAT_CENTERS", 50)
    monkeypatch.setattr(inverted_file, "_MIN_CENTERS_PER_PROBE", 4)
    assert min(compute_recalls(make_clusters(5000), True)) >= 0.95


@pytest.mark.parametrize("n_queries", [None, 300])
def test_approximate_search_on_any_thread_count(n_queries):
    X = make_clusters(5000)
    queries = None if n_queries is None else X[:n_queries] + 0.1
    results = []
    for n_jobs in (1, 2):
        with limit_threads(n_jobs):
            results.append(find_neighbors(X, K, queries, approximate=True))
    assert_array_equal(*results)


def test_recall_on_sentence_embeddings(shared_data):
    X = np.vstack([np.load(path)["X"] for path in sorted(shared_data.glob("labelled/wide/text_*.npz"))])
    kth_distances = find_neighbors(X, 15)[0][:, -1:]
    assert (find_neighbors(X, 15, approximate=True)[0] <= kth_distances).mean() >= 0.95


@pytest.mark.skipif(platform.machine() != "x86_64", reason="other processors always use the portable code")
def test_portable_multiplication():
    test = f"{__file__}::test_exact_search_at_stage_boundaries"
    environment = os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+sse2"}
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", test], env=environment, capture_output=True
    )
    assert result.returncode == 0, result.stdout.decode()
