import pickle

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from covey import find_clusters
from covey.cluster import AutoCluster
from covey.preprocessing import StandardScaler

X, _ = make_blobs([150, 100, 50], centers=[[0, 0], [10, 0], [0, 10]], random_state=0)


@parametrize_with_checks([AutoCluster()])
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


def test_labels_match_find_clusters_and_survive_pickling():
    model = AutoCluster().fit(X)
    assert (model.n_clusters_, model.verdict_) == (3, "distinct")
    assert_array_equal(model.labels_, find_clusters(X).labels)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.labels_)


def test_fit_predict_in_pipeline():
    labels = make_pipeline(StandardScaler(), AutoCluster()).fit_predict(X)
    assert np.bincount(labels).tolist() == [150, 100, 50]


def test_dataframe_with_text_column():
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(name=[f"row {i}" for i in range(300)])
    model = AutoCluster().fit(frame)
    assert model.feature_names_in_.tolist() == ["a", "b", "name"]
    assert_array_equal(model.predict(frame), model.labels_)


def test_structureless_data_is_predicted_as_one_cluster():
    gaussian = np.random.default_rng(0).normal(size=(300, 2))
    model = AutoCluster().fit(gaussian)
    assert (model.verdict_, model.n_clusters_) == ("none", 1)
    assert not model.predict(gaussian).any()
