"""UMAP

`fit_transform` with default parameters, neighbor search included. umap-learn runs after a warm-up fit that
compiles it, without a seed so that it can use every core, and in both of its modes: "Adam" is
`compatibility_layout=False`, and "classic" is its default. The embeddings are four sets of MiniLM sentence
vectors, stacked.

Quality is compared with the classic mode, which mostly scores higher. Trustworthiness is for 15
neighbors of 1,000 random rows. Accuracy is that of a leave-one-out vote among 10 neighbors in the embedding.
"""

from functools import partial

import numpy as np

from benchmarks.harness import SHARED_DATA, Case, ResultMismatch

_N_NEIGHBORS = 15
_N_VOTES = 10
_N_QUERIES = 1000
_MAX_QUALITY_LOSS = 0.01


def load_data(pattern):
    """Return the stacked rows of the matching sets, and labels that are distinct between sets."""
    paths = sorted((SHARED_DATA / "labelled" / "wide").glob(f"{pattern}.npz"))
    if not paths:
        raise FileNotFoundError(f"{pattern}.npz is absent")
    archives = list(map(np.load, paths))
    labels = [archive["y"] * len(archives) + index for index, archive in enumerate(archives)]
    return np.vstack([archive["X"] for archive in archives]).astype(np.float32), np.concatenate(labels)


def score_embedding(X, y, embedding):
    """Return the trustworthiness and the neighbor-classifier accuracy."""
    from scipy.stats import mode
    from sklearn.metrics import euclidean_distances
    from sklearn.neighbors import NearestNeighbors

    neighbors = NearestNeighbors(n_neighbors=_N_NEIGHBORS).fit(embedding).kneighbors(return_distance=False)
    queries = np.random.default_rng(0).permutation(len(X))[:_N_QUERIES]
    ranks = euclidean_distances(X[queries], X).argsort(axis=1).argsort(axis=1)
    excess_ranks = (np.take_along_axis(ranks, neighbors[queries], axis=1) - _N_NEIGHBORS).clip(0)
    trustworthiness = 1 - 2 * excess_ranks.mean() / (2 * len(X) - 3 * _N_NEIGHBORS - 1)
    accuracy = np.mean(mode(y[neighbors[:, :_N_VOTES]], axis=1).mode == y)
    return np.array([trustworthiness, accuracy])


def check_agreement(data, actual, expected):
    scores = score_embedding(*data, actual)
    baseline_scores = score_embedding(*data, expected)
    description = ", ".join(
        f"{name} {score:.3f} against {baseline_score:.3f}"
        for name, score, baseline_score in zip(
            ("trustworthiness", "accuracy"), scores, baseline_scores, strict=True
        )
    )
    if (scores < baseline_scores - _MAX_QUALITY_LOSS).any():
        raise ResultMismatch(description)
    return description


def run_covey(data):
    from covey.manifold import UMAP

    return UMAP(random_state=0).fit_transform(data[0])


def run_umap_learn(data, compatibility_layout):
    from umap import UMAP

    return UMAP(compatibility_layout=compatibility_layout).fit_transform(data[0])


BASELINES = {
    "umap-learn classic": partial(run_umap_learn, compatibility_layout=True),
    "umap-learn Adam": partial(run_umap_learn, compatibility_layout=False),
}
CASES = [
    Case(name, partial(load_data, pattern), run_covey, BASELINES, check_agreement, 3)
    for name, pattern in [
        ("Embeddings, 11,305 × 384", "text_*"),
        ("MNIST, 4,000 × 784", "mnist"),
        ("COIL-20, 1,440 × 1,024", "coil20"),
    ]
]
