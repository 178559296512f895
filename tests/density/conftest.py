import numpy as np
import pytest

# (n_columns, metric, filter) for each code path of the neighbor search.
SEARCH_CASES = [
    *((n_columns, "euclidean", None) for n_columns in (1, 2, 7)),
    *((n_columns, "euclidean", "projection") for n_columns in (17, 70, 300)),
    *((n_columns, "euclidean", "pairwise") for n_columns in (40, 128)),
    *((n_columns, "manhattan", None) for n_columns in (2, 20)),
]


@pytest.fixture
def force_filter(monkeypatch):
    """A function that makes small high-dimensional inputs use the "pairwise" or the "projection" filter."""

    def set_filter(name):
        package = "covey._algorithms.neighbors"
        monkeypatch.setattr(f"{package}.filters._MIN_ROWS_FOR_PCA_STAGE", 0)
        monkeypatch.setattr(f"{package}.kdtree._MAX_PAIRWISE_ROWS", 4096 if name == "pairwise" else 0)

    return set_filter


@pytest.fixture(params=SEARCH_CASES, ids=lambda case: "-".join(map(str, case)))
def tied_inputs(request, force_filter):
    """Seeded (X, metric, rng) triples. X holds small integers, so distances are exact and often tied."""
    n_columns, metric, filter_name = request.param
    force_filter(filter_name)

    def generate_inputs():
        for seed, n_rows in enumerate([2, 3, 31, 32, 33, 64, 65, 100, 129, 200, 257, 330]):
            rng = np.random.default_rng([seed, n_columns])
            centers = rng.integers(rng.choice([2, 6, 40]), size=(rng.integers(1, 12), n_columns))
            offsets = rng.integers(-3, 4, (n_rows, n_columns))
            offsets[rng.random((n_rows, n_columns)) >= 2 / n_columns] = 0
            yield (centers[rng.integers(len(centers), size=n_rows)] + offsets).astype(float), metric, rng

    return generate_inputs()


@pytest.fixture
def make_blobs():
    """A function that draws six Gaussian blobs of different variance, with 5% uniform noise."""

    def draw_rows(n_rows, n_columns, seed=0):
        rng = np.random.default_rng(seed)
        labels = rng.integers(6, size=n_rows)
        X = rng.uniform(-20, 20, (6, n_columns))[labels]
        X += rng.normal(size=X.shape) * rng.uniform(0.5, 1.5, 6)[labels, None]
        X[::20] = rng.uniform(-25, 25, X[::20].shape)
        return X

    return draw_rows
