"""Agglomerative clustering

A whole `fit` against fastcluster's tree alone. fastcluster uses one thread, and covey every core. For Ward
and single linkage, fastcluster runs `linkage_vector`, which needs no distance matrix, and otherwise
`linkage`. Results are compared by the heights of all merges. Where merges tie, either library may choose
another tree, so that case compares the total sum of squares, which every Ward tree adds up to.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.data import make_blobs
from benchmarks.harness import SHARED_DATA, Case, ResultMismatch


def run_covey(X: np.ndarray, linkage: str) -> np.ndarray:
    from covey.cluster import AgglomerativeClustering

    return AgglomerativeClustering(10, linkage=linkage, compute_distances=True).fit(X).distances_


def run_fastcluster(X: np.ndarray, linkage: str) -> np.ndarray:
    import fastcluster

    has_vector_method = linkage in ("ward", "single")
    build_tree = fastcluster.linkage_vector if has_vector_method else fastcluster.linkage
    return build_tree(X, linkage)[:, 2]


def compare_heights(X: np.ndarray, heights: np.ndarray, expected: np.ndarray) -> str:
    if not np.allclose(heights, expected, rtol=1e-8):
        raise ResultMismatch(f"heights differ by up to {np.abs(heights - expected).max():.1e}")
    return "same heights"


def compare_sums_of_squares(X: np.ndarray, heights: np.ndarray, expected: np.ndarray) -> str:
    if not np.isclose(heights @ heights, expected @ expected, rtol=1e-8):
        raise ResultMismatch(f"sums of squares {heights @ heights:.8g} and {expected @ expected:.8g}")
    return "same sum of squares"


def load_embeddings() -> np.ndarray:
    return np.load(SHARED_DATA / "labelled" / "wide" / "text_banking77.npz")["X"].astype(np.float64)


def make_ratings() -> np.ndarray:
    return np.random.default_rng(0).integers(5, size=(15_000, 6)).astype(np.float64)


def make_chain() -> np.ndarray:
    """Return points on a line, each nearest to the next, so that only one pair is reciprocal at a time."""
    return np.arange(15_000.0, 0, -1)[:, None] ** 1.1 * np.ones(2)


def make_case(
    name: str,
    make_data: Callable[[], np.ndarray],
    linkage: str = "ward",
    target: float | None = None,
    check_agreement: Callable[..., str] = compare_heights,
) -> Case:
    baselines = {"fastcluster": partial(run_fastcluster, linkage=linkage)}
    covey = partial(run_covey, linkage=linkage)
    return Case(f"{name}, {linkage}", make_data, covey, baselines, check_agreement, target, ["fastcluster"])


CASES = [
    make_case("Blobs, 35k × 6", partial(make_blobs, 35_000, 6, 10), target=5),
    make_case("Blobs, 10k × 50", partial(make_blobs, 10_000, 50, 10)),
    make_case("Text embeddings, 3k × 384", load_embeddings),
    make_case("Ratings with duplicates, 15k × 6", make_ratings, check_agreement=compare_sums_of_squares),
    make_case("Chain, 15k × 2", make_chain),
    *(
        make_case("Blobs, 15k × 6", partial(make_blobs, 15_000, 6, 10), linkage, target=1)
        for linkage in ("average", "complete", "single")
    ),
    make_case("Text embeddings, 3k × 384", load_embeddings, "average", target=1),
    Case(
        "Blobs, 500k × 6, ward",
        partial(make_blobs, 500_000, 6, 10),
        partial(run_covey, linkage="ward"),
        {},
        compare_heights,
    ),
]
