"""Gap-statistic test for cluster structure.

The null is a Gaussian copula with the marginals and rank correlations of the data.
"""

from statistics import NormalDist

import numpy as np

from covey._algorithms.model_selection.representation import Representation, fit_representation
from covey._algorithms.model_selection.search_sample import SearchSample
from covey._backend.thread_pool import map_tasks
from covey._utils.arrays import FloatArray, IntArray

_N_NULL_SAMPLES = 24
_TEST_SAMPLE_SIZE = 600
_MAX_CELLS = 1_000_000  # Limits a null sample above `_TEST_SAMPLE_SIZE` rows.
# The gap, in standard deviations of the null, that rejects it at each cluster count. Most of the
# false-positive rate is allocated to two clusters, the most common weak structure.
_CRITICAL_VALUES = {2: 2.4, 3: 3.2, 4: 3.2, 6: 3.2}
_STD_OFFSET = 0.005  # Keeps a negligible gap from being significant when the null barely varies.
_MIN_DISPERSION = 1e-9  # Keeps the logarithm finite.


class GaussianCopulaNull:
    """A null distribution with the data's marginals and correlations, and no other structure.

    Each column keeps its own values, and so its skewness, heavy tails, rounding or constancy.
    """

    def __init__(self, representation: Representation, max_samples: int = _TEST_SAMPLE_SIZE) -> None:
        n_features = representation.jittered_rows.shape[1]
        max_samples = min(max_samples, max(_MAX_CELLS // n_features, _TEST_SAMPLE_SIZE))
        self._rows = representation.jittered_rows[:max_samples]
        n_samples = len(self._rows)

        self._one_hot_groups = _find_one_hot_groups(representation.rows[:n_samples])
        self._one_hot_columns = self._rows.T[self._one_hot_groups >= 0]
        numeric_columns = self._rows.T[self._one_hot_groups < 0]
        self._sorted_columns = np.sort(numeric_columns)

        quantiles = np.array([NormalDist().inv_cdf((rank + 0.5) / n_samples) for rank in range(n_samples)])
        normal_scores = _assign_by_rank(quantiles[None], numeric_columns)
        # A square root of the Gram matrix of the normal scores.
        self._loadings = np.transpose(np.linalg.qr(normal_scores.T, mode="r"))

    def draw_sample(self, rng: np.random.Generator) -> SearchSample:
        """Draw a null sample, preprocessed like the data."""
        n_samples, n_features = self._rows.shape
        groups = self._one_hot_groups
        is_one_hot = groups >= 0
        columns = np.empty((n_features, n_samples))

        # Orthonormal noise reproduces the correlations without sampling error.
        noise = rng.normal(size=(n_samples, self._loadings.shape[1]))
        normal_scores = self._loadings @ np.linalg.qr(noise - noise.mean(axis=0))[0].T
        columns[~is_one_hot] = _assign_by_rank(self._sorted_columns, normal_scores)

        # The mutual exclusion of one-hot columns is not cluster structure, so each group is permuted jointly.
        permutations = rng.permuted(np.tile(np.arange(n_samples), (groups.max() + 1, 1)), axis=1)
        indices = permutations[groups[is_one_hot]]
        columns[is_one_hot] = np.take_along_axis(self._one_hot_columns, indices, axis=1)
        return _make_search_sample(columns.T, rng)

    def rejects_null(self, rng: np.random.Generator) -> bool:
        """Return whether the k-means dispersion of the data is significantly below that of the null."""
        observed = _compute_log_dispersion(_make_search_sample(self._rows, rng))

        def simulate_null(child_rng: np.random.Generator) -> FloatArray:
            return _compute_log_dispersion(self.draw_sample(child_rng))

        simulated = np.array(map_tasks(simulate_null, rng.spawn(_N_NULL_SAMPLES)))
        z_scores = (simulated.mean(axis=0) - observed) / (simulated.std(axis=0, ddof=1) + _STD_OFFSET)
        return bool(np.any(z_scores > list(_CRITICAL_VALUES.values())))


def _make_search_sample(rows: FloatArray, rng: np.random.Generator) -> SearchSample:
    return fit_representation("null", rows, rows, seed=int(rng.integers(2**31))).sample


def _find_one_hot_groups(X: FloatArray) -> IntArray:
    """Number the runs of two or more adjacent, mutually exclusive binary columns. Other columns get -1."""
    n_features = X.shape[1]
    is_set = X.min(axis=0) < X
    is_binary = (is_set == (X.max(axis=0) == X)).all(axis=0)
    groups = np.full(n_features, -1)
    start = 0
    for stop in range(1, n_features + 1):
        extended = slice(start, stop + 1)
        if stop == n_features or not is_binary[extended].all() or is_set[:, extended].sum(axis=1).max() > 1:
            if stop - start > 1:
                groups[start:stop] = groups.max() + 1
            start = stop
    return groups


def _assign_by_rank(sorted_values: FloatArray, scores: FloatArray) -> FloatArray:
    """Permute each row of `sorted_values` so that it has the ranks of the same row of `scores`."""
    result = np.empty(scores.shape)
    np.put_along_axis(result, scores.argsort(), sorted_values, axis=1)
    return result


def _compute_log_dispersion(sample: SearchSample) -> FloatArray:
    """Return log(within-cluster / total sum of squares) of k-means at each tested cluster count."""
    total_sum_of_squares = np.square(sample.points).sum()
    dispersions = []
    for n_clusters in _CRITICAL_VALUES:
        labels = sample.get_kmeans_labels(n_clusters)
        cluster_sums = (labels == np.arange(labels.max() + 1)[:, None]) @ sample.points
        between_sum_of_squares = (np.square(cluster_sums).sum(axis=1) / np.bincount(labels)).sum()
        dispersions.append(1 - between_sum_of_squares / total_sum_of_squares)
    return np.log(np.maximum(dispersions, _MIN_DISPERSION))
