"""Gaussian mixtures

A whole `fit` of 20 iterations with `tol=0`, from the k-means initialization of the same seed, which is
included in the time. Both libraries use every core. Results are compared by the mean log-likelihood of the
last iteration, and by the fraction of equal labels on the first 5,000 rows. "Unscaled" data has a component
that is narrow and far from the others, so covey computes every difference to every mean.
"""

import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.data import make_blobs
from benchmarks.harness import SHARED_DATA, Case, ResultMismatch

N_COMPONENTS = 9
N_ITERATIONS = 20
N_COMPARED_ROWS = 5000


def fit_mixture(X: np.ndarray, library: str, covariance_type: str) -> Any:
    estimator_class = import_module(f"{library}.mixture").GaussianMixture
    model = estimator_class(
        N_COMPONENTS, covariance_type=covariance_type, tol=0, max_iter=N_ITERATIONS, random_state=0
    )
    with warnings.catch_warnings(action="ignore"):  # With tol=0, no fit converges.
        return model.fit(X)


def check_agreement(X: np.ndarray, model: Any, baseline: Any) -> str:
    difference = abs(model.lower_bound_ - baseline.lower_bound_)
    agreement = np.mean(model.predict(X[:N_COMPARED_ROWS]) == baseline.predict(X[:N_COMPARED_ROWS]))
    description = f"log-likelihood within {difference:.0e}, {agreement:.1%} of labels equal"
    if difference > 1e-3 or agreement < 0.99:
        raise ResultMismatch(description)
    return description


def make_unscaled_blobs() -> np.ndarray:
    X = make_blobs(50_000, 10, N_COMPONENTS)
    X[::10, 0] = 1e4
    return X


def load_mnist_components() -> np.ndarray:
    X = np.load(SHARED_DATA / "labelled" / "wide" / "mnist.npz")["X"].astype(np.float64)
    X = X.reshape(len(X), -1)
    X -= X.mean(axis=0)
    return X @ np.linalg.eigh(X.T @ X).eigenvectors[:, -50:]


def make_case(
    name: str, make_data: Callable[[], np.ndarray], covariance_type: str = "full", target: float | None = None
) -> Case:
    fit = partial(fit_mixture, covariance_type=covariance_type)
    return Case(
        f"{name}, {covariance_type}",
        make_data,
        partial(fit, library="covey"),
        {"scikit-learn": partial(fit, library="sklearn")},
        check_agreement,
        target,
        single_run=["scikit-learn"],
    )


make_tall_blobs = partial(make_blobs, 150_000, 10, N_COMPONENTS)
make_wide_blobs = partial(make_blobs, 20_000, 100, N_COMPONENTS)

CASES = [
    make_case("Blobs, 150k × 10", make_tall_blobs, target=15),
    make_case("Blobs, 150k × 10", make_tall_blobs, "tied"),
    make_case("Blobs, 150k × 10", make_tall_blobs, "diag"),
    make_case("Blobs, 150k × 10", make_tall_blobs, "spherical"),
    make_case("Blobs, 20k × 100", make_wide_blobs, target=3),
    make_case("Blobs, 20k × 100", make_wide_blobs, "diag"),
    make_case("Unscaled blobs, 50k × 10", make_unscaled_blobs),
    make_case("MNIST, 50 principal components", load_mnist_components),
]
