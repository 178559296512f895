"""The clustering scores that plots can display. Each is NaN where it is undefined."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from covey import metrics
from covey._algorithms.sampling import sample_indices
from covey._utils.arrays import FloatArray, IntArray
from covey._utils.parameters import check_choice

# The silhouette takes quadratic time, and its mean over this many rows is within about 0.005 of the exact.
MAX_SCORED_ROWS = 10_000


class Scorer(NamedTuple):
    """A score's display name, and a function of X and label codes (from 0, or -1 for noise)."""

    name: str
    compute: Callable[[FloatArray, IntArray], float]


def get_scorer(score: Any) -> Scorer:
    """Return the built-in scorer named `score`, or wrap a function of (X, labels)."""
    if callable(score):
        name = getattr(score, "__name__", "score").replace("_", " ").replace("<lambda>", "score")
        return Scorer(name, score)
    check_choice("score", score, _SCORERS)
    return _SCORERS[score]


def _sample_rows(X: FloatArray, labels: IntArray) -> tuple[FloatArray, IntArray]:
    rows = sample_indices(len(X), MAX_SCORED_ROWS)
    return X[rows], labels[rows]


def _compute_silhouette(X: FloatArray, labels: IntArray) -> float:
    X, labels = _sample_rows(X, labels)
    is_clustered = labels >= 0
    X = X[is_clustered]
    labels = labels[is_clustered]
    return metrics.silhouette_score(X, labels) if 1 < len(np.unique(labels)) < len(X) else np.nan


def _compute_density_score(X: FloatArray, labels: IntArray) -> float:
    return metrics.density_score(*_sample_rows(X, labels)) if labels.max() > 0 else np.nan


def _compute_inertia(X: FloatArray, labels: IntArray) -> float:
    """Return the sum of squared distances to the cluster means, excluding noise."""
    bins = labels + 1  # Bin 0 is noise.
    counts = np.maximum(np.bincount(bins), 1)
    inertia = 0.0
    for column in X.T:
        means = np.bincount(bins, column) / counts
        inertia += np.bincount(bins, (column - means[bins]) ** 2)[1:].sum()
    return inertia


_SCORERS = {
    "silhouette": Scorer("silhouette", _compute_silhouette),
    "density": Scorer("density score", _compute_density_score),
    "inertia": Scorer("inertia", _compute_inertia),
}
