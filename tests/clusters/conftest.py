import numpy as np
import polars as pl
import pytest

import covey


def make_shoppers(seed=0):
    """Return three separated clusters of 150, 100 and 50 shuffled rows, with name and descriptive columns."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat([0, 1, 2], [150, 100, 50]))
    centers = np.array([[30, 200, 10], [60, 200, 25], [45, 800, 25]])
    age, spend, visits = (centers[labels] + rng.normal(size=(300, 3)) * [2, 30, 1]).round(2).T
    return pl.DataFrame(
        {
            "customer": [f"Shopper {row:03}" for row in range(300)],
            "age": age,
            "spend": spend,
            "visits": visits,
            "plan": np.array(["basic", "family", "gold"])[labels],
            "replied": (rng.random(300) < np.array([0.1, 0.2, 0.8])[labels]).astype(int),
        }
    )


@pytest.fixture(scope="session")
def shoppers():
    return make_shoppers()


@pytest.fixture(scope="session")
def new_shoppers():
    return make_shoppers(1)


@pytest.fixture(scope="session")
def true_labels():
    """A function that returns the true label of each row of a frame of shoppers."""
    return lambda frame: np.searchsorted(["basic", "family", "gold"], frame["plan"].to_list())


@pytest.fixture(scope="session")
def result(shoppers):
    return covey.find_clusters(shoppers)


@pytest.fixture
def shoppers_csv(shoppers, tmp_path):
    shoppers.write_csv(tmp_path / "shoppers.csv")
    return tmp_path / "shoppers.csv"


@pytest.fixture(scope="session")
def segment_result():
    return covey.find_clusters(np.random.default_rng(0).normal(size=(500, 3)))
