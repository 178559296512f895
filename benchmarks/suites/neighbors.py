"""Nearest neighbors

Each contender builds its index and finds the 15 nearest other rows of every row, unless the case names other
queries. The embeddings are the MiniLM sentence embeddings of ../shared/data, stacked. Recall is the fraction
of the returned neighbors that are no farther than the true 15th, on 500 rows. pynndescent is timed after its
compilation, with the `n_neighbors` that is in its name.
"""

from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.harness import SHARED_DATA, Case, ResultMismatch, format_duration, format_table, measure_call

K = 15
_RECALL_ROWS = 500


def load_embeddings():
    paths = sorted(SHARED_DATA.glob("labelled/wide/text_*.npz"))
    return np.vstack([np.load(path)["X"] for path in paths]).astype(np.float32)


def make_uniform_rows(n_rows, n_columns):
    return np.random.default_rng(0).random((n_rows, n_columns))


def make_low_rank_clusters(n_rows, n_columns=128, n_clusters=100, rank=12):
    """Return clusters that each span their own subspace, with a little noise in every column."""
    rng = np.random.default_rng(0)
    X = 0.05 * rng.standard_normal((n_rows, n_columns), np.float32)
    for rows in np.array_split(rng.permutation(n_rows), n_clusters):
        basis = rng.standard_normal((rank, n_columns), np.float32) / rank**0.5
        X[rows] += rng.standard_normal((len(rows), rank), np.float32) @ basis + rng.normal(size=n_columns)
    return X


def search_with_covey(X, algorithm="auto"):
    from covey.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=K, algorithm=algorithm).fit(X).kneighbors()[1]


def search_with_sklearn(X):
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=K, n_jobs=-1).fit(X).kneighbors()[1]


def search_with_faiss(X):
    import faiss

    index = faiss.IndexFlatL2(X.shape[1])
    index.add(X)
    return index.search(X, K + 1)[1][:, 1:]


def search_with_scipy(X):
    from scipy.spatial import cKDTree

    return cKDTree(X).query(X, K + 1, workers=-1)[1][:, 1:]


def search_with_pynndescent(X, n_neighbors):
    from pynndescent import NNDescent

    return NNDescent(X, n_neighbors=n_neighbors, random_state=0, n_jobs=-1).neighbor_graph[0][:, 1 : K + 1]


def search_radius(library, X):
    return (
        import_module(f"{library}.neighbors")
        .NearestNeighbors(radius=0.03, n_jobs=-1)
        .fit(X)
        .radius_neighbors_graph()
    )


def compute_recall(X, indices):
    from sklearn.neighbors import NearestNeighbors

    rows = np.linspace(0, len(X) - 1, _RECALL_ROWS, dtype=int)
    exact = NearestNeighbors(algorithm="brute").fit(X).kneighbors(X[rows], K + 1, return_distance=False)
    queries = X[rows, None].astype(float)
    kth_distances = np.linalg.norm(X[exact] - queries, axis=2).max(axis=1, keepdims=True)
    return (np.linalg.norm(X[indices[rows]] - queries, axis=2) <= kth_distances).mean()


def check_recall(min_recall, X, result, baseline_result):
    recall = compute_recall(X, result)
    if recall < min_recall:
        raise ResultMismatch(f"recall {recall:.3f}")
    return f"recall {recall:.3f} against {compute_recall(X, baseline_result):.3f}"


def check_graphs(X, graph, baseline_graph):
    if (graph != baseline_graph).nnz:
        raise ResultMismatch("different edges")
    return "same edges"


search_approximately = partial(search_with_covey, algorithm="approximate")
check_exact = partial(check_recall, 1)
check_approximate = partial(check_recall, 0.95)

EMBEDDING_CASES = [
    Case(
        "Embeddings, exact",
        load_embeddings,
        search_with_covey,
        {"faiss": search_with_faiss, "scikit-learn": search_with_sklearn},
        check_exact,
        target=4,
    ),
    Case(
        "Embeddings, approximate",
        load_embeddings,
        search_approximately,
        {"faiss (exact)": search_with_faiss},
        check_approximate,
        target=10,
    ),
    Case(
        "Embeddings, approximate, at similar recall",
        load_embeddings,
        search_approximately,
        {"pynndescent (20)": partial(search_with_pynndescent, n_neighbors=20)},
        check_approximate,
        target=2,
    ),
]
CASES = [
    *(EMBEDDING_CASES if SHARED_DATA.is_dir() else []),
    Case(
        "1,000,000 × 3, uniform",
        partial(make_uniform_rows, 1_000_000, 3),
        search_with_covey,
        {"cKDTree": search_with_scipy},
        check_exact,
        target=2,
        single_run=["cKDTree"],
    ),
    Case(
        "200,000 × 3, graph of radius 0.03",
        partial(make_uniform_rows, 200_000, 3),
        partial(search_radius, "covey"),
        {"scikit-learn": partial(search_radius, "sklearn")},
        check_graphs,
        single_run=["scikit-learn"],
    ),
]


def build_report():
    search_approximately(make_low_rank_clusters(5000))
    rows = []
    for n_rows in (62_500, 250_000, 1_000_000):
        X = make_low_rank_clusters(n_rows)
        seconds, _, indices = measure_call(partial(search_approximately, X), 1, False, 1)
        recall = compute_recall(X, indices)
        rows.append(
            [f"{n_rows:,}", format_duration(seconds), f"{seconds / n_rows * 1e6:.1f} µs", f"{recall:.3f}"]
        )
    table = format_table(["Rows", "Time", "Time per row", "Recall"], rows)
    return f"## Scaling of approximate search\n\n128 columns, in 100 clusters of rank 12.\n\n{table}"
