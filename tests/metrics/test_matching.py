import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.optimize import linear_sum_assignment

from covey.metrics import match_labels


@pytest.mark.parametrize("seed", range(30))
def test_match_labels_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    labels, reference = (rng.integers(-1, rng.integers(0, 5), 25) for _ in range(2))
    matched = match_labels(labels, reference)
    best = max((np.r_[values, -1][labels] == reference).sum() for values in itertools.permutations(range(4)))
    assert (matched == reference).sum() == best
    assert_array_equal(matched[:, None] == matched, labels[:, None] == labels)
    assert_array_equal(matched < 0, labels < 0)


@pytest.mark.parametrize("seed", range(10))
def test_match_labels_is_optimal_with_dominant_and_ambiguous_entries(seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(40, size=300)
    reference = np.where(rng.random(300) < seed / 10, rng.integers(40, size=300), labels * 2 // 3)
    overlaps = np.bincount(labels * 40 + reference, minlength=1600).reshape(40, 40)
    matched = match_labels(labels, reference)
    assert (matched == reference).sum() == overlaps[linear_sum_assignment(overlaps, maximize=True)].sum()
    assert len(set(matched)) == len(set(labels))


def test_match_labels_gives_unmatched_clusters_unused_numbers():
    assert match_labels([5, 5, 9, 10**15, -3], [2, 2, 2, 0, 0]).tolist() == [2, 2, 1, 0, -3]


def test_match_labels_inverts_a_permutation_of_many_clusters():
    reference = np.arange(60_000) // 2
    assert_array_equal(
        match_labels(np.random.default_rng(0).permutation(30_000)[reference], reference), reference
    )


@pytest.mark.parametrize("labels", [[0], [0.5, 1], ["a", "b"], [[0, 1]], [0, np.nan]])
def test_match_labels_rejects_invalid_labels(labels):
    with pytest.raises(ValueError, match="labels"):
        match_labels(labels, [0, 1])
