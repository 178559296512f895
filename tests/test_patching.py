"""Running unedited scikit-learn code: pass-through, the patch, `covey run` and Array API input."""

import os
import pickle
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from unittest import mock

import numpy as np
import pytest
import sklearn.cluster
import sklearn.metrics.cluster
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.mixture import BayesianGaussianMixture

import covey
from covey._utils.sklearn_dispatch import _DispatchedMethod

PACKAGES = [name for name in covey.__all__ if name.islower() and find_spec(f"sklearn.{name}")]
X = np.random.default_rng(0).normal(size=(60, 3))

GALLERY_SCRIPT = '''
"""Compare pipelines on the iris data."""
import sys
from scipy import sparse
from sklearn import datasets, decomposition
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from settings import N_COMPONENTS

class CountingPCA(decomposition.PCA):
    def fit(self, X, y=None):
        self.n_fits_ = 1
        return super().fit(X)

if __name__ == "__main__":
    X, y = datasets.load_iris(return_X_y=True)
    pipeline = make_pipeline(decomposition.PCA(N_COMPONENTS), LogisticRegression())
    assert cross_val_score(pipeline, X, y, cv=2, n_jobs=2).min() > 0.9
    assert CountingPCA(2).fit(X).n_fits_ == 1
    MaxAbsScaler().fit(sparse.csr_array(X))
    print(sys.argv[1:], decomposition.PCA.__module__.split(".")[0])
    sys.exit(3)
'''

ARRAY_API_SCRIPT = """
import array_api_strict as xp, numpy as np, sklearn, covey
from sklearn import decomposition, mixture, preprocessing
sklearn.set_config(array_api_dispatch=True)
values = np.random.default_rng(0).normal(size=(60, 3))
X = xp.asarray(values, device=xp.Device("device1"))  # This device cannot be converted to NumPy.
report = covey.patch_sklearn()
scalers = preprocessing.StandardScaler(), preprocessing.MinMaxScaler(), preprocessing.MaxAbsScaler()
pca = decomposition.PCA(3, svd_solver="full")
for estimator in *scalers, pca:
    assert estimator.fit(X) is estimator and type(estimator).__module__.startswith("covey.")
    restored = estimator.inverse_transform(estimator.transform(X))
    assert restored.device == X.device and xp.max(xp.abs(restored - X)) < 1e-9
    assert estimator.fit_transform(X).device == X.device
assert pca.get_covariance().device == X.device
model = mixture.GaussianMixture(2, init_params="random", random_state=0).fit(X)
assert model.predict(X).device == model.sample(2)[0].device == X.device
assert not report.accelerated and report.delegated["PCA.fit", "Array API input"] == 1
assert type(pca.fit(values).transform(values)) is np.ndarray and report.accelerated["PCA.fit"] == 1
covey.unpatch_sklearn()
assert covey.decomposition.PCA(2).fit_transform(X).device == X.device
assert covey.preprocessing.RobustScaler().fit(xp.asarray(values)).center_.shape == (3,)
"""


@pytest.fixture
def report():
    yield covey.patch_sklearn()
    covey.unpatch_sklearn()


@pytest.mark.parametrize("package", PACKAGES)
def test_every_name_passes_through_or_is_a_drop_in(package):
    original_package = import_module(f"sklearn.{package}")
    covey_package = import_module(f"covey.{package}")
    assert set(original_package.__all__) <= set(covey_package.__all__)
    for name in original_package.__all__:
        value = getattr(covey_package, name)
        if value is not getattr(original_package, name):
            assert hasattr(value, "__wrapped__") or isinstance(vars(value)["fit"], _DispatchedMethod), name
    with pytest.raises(AttributeError, match=f"'covey.{package}' has no attribute 'missing'"):
        _ = covey_package.missing


def test_patch_replaces_names_until_unpatched():
    original = sklearn.cluster.KMeans
    assert covey.patch_sklearn() is covey.patch_sklearn()
    try:
        assert sklearn.cluster.KMeans is covey.cluster.KMeans
        assert sklearn.metrics.cluster.silhouette_score is covey.metrics.silhouette_score
        assert sklearn.cluster.Birch.__module__.startswith("sklearn.")
        assert type(pickle.loads(pickle.dumps(original()))) is original
        with mock.patch("sklearn.cluster.KMeans") as replacement:
            assert sklearn.cluster.KMeans is replacement
    finally:
        covey.unpatch_sklearn()
    assert sklearn.cluster.KMeans is original


def test_sklearn_internals_keep_the_originals(report):
    BayesianGaussianMixture(n_components=2, random_state=0).fit(X)
    sklearn.cluster.SpectralClustering(2, random_state=0).fit(X)
    assert str(report) == "No call used a class or function that covey replaces."


def test_fallback_does_not_recurse_and_is_reported(report):
    model = sklearn.cluster.KMeans(2, random_state=0)
    labels = model.fit_predict(sparse.csr_array(X))
    model.predict(sparse.csr_array(X))
    sklearn.metrics.silhouette_score(X, labels, metric="chebyshev")
    sklearn.decomposition.PCA().fit_transform(X)
    assert report.accelerated == {"PCA.fit_transform": 1}
    assert report.delegated == {
        ("KMeans.fit_predict", "sparse input"): 1,
        ("KMeans.predict", "sparse input"): 1,
        ("silhouette_score", "options that covey does not accelerate"): 1,
    }


def test_patched_estimators_clone_and_pickle(report):
    model = clone(sklearn.decomposition.PCA(2)).fit(X)
    assert_allclose(pickle.loads(pickle.dumps(model.transform))(X), model.transform(X))
    assert not hasattr(sklearn.cluster.DBSCAN(metric="precomputed"), "predict")


def test_run_command_passes_arguments_and_exit_status(tmp_path):
    (tmp_path / "script.py").write_text(GALLERY_SCRIPT)
    (tmp_path / "settings.py").write_text("N_COMPONENTS = 2")
    command = [sys.executable, "-m", "covey", "run", "--report", tmp_path / "script.py", "--help", "a b"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (3, "['--help', 'a b'] covey\n"), process.stderr
    assert [line.split(maxsplit=2) for line in process.stderr.splitlines()[-2:]] == [
        ["MaxAbsScaler.fit", "1", "scikit-learn: sparse input"],
        ["PCA.fit", "1", "covey"],
    ]


def test_run_command_rejects_a_missing_script(covey_command):
    status, _, message = covey_command("run", "missing.py")
    assert status == 2
    assert "missing.py" in message


def test_array_api_input_is_delegated():
    pytest.importorskip("array_api_strict")
    # SciPy reads this variable on import.
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    subprocess.run([sys.executable, "-c", ARRAY_API_SCRIPT], env=environment, check=True)
