"""The DISCO score of a density-based clustering."""

import numpy as np
from numpy.typing import ArrayLike

from covey._algorithms.density.disco import compute_disco_scores
from covey._algorithms.density.spanning_tree import SpanningTree, build_spanning_tree
from covey._algorithms.distances import TREE_METRICS
from covey._algorithms.neighbors.kdtree import build_kdtree
from covey._backend.blas import single_threaded_blas
from covey._backend.thread_pool import limit_threads
from covey._utils.exceptions import InputError
from covey._utils.parameters import check_choice, check_number
from covey._utils.validation import validate_matrix


def density_score(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    min_samples: int = 5,
    metric: str = "euclidean",
    n_jobs: int | None = None,
) -> float:
    """Score a clustering of arbitrary shapes, including its noise labels, from -1 to 1. Higher is better.

    This is DISCO (Beer et al., 2025, doi:10.48550/arXiv.2503.00127): the silhouette coefficient under the
    density-connectivity distance, which is the largest mutual reachability distance on the minimax path
    between two rows. A noise row scores well if it is sparser than every cluster and not connected to one.
    The cost is about one `HDBSCAN` fit, in linear memory. Clusters that do not follow the density add up to
    O(n_samples × n_clusters) time.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
    labels : array of shape (n_samples,)
        Numbers or strings. Negative numbers are noise.
    min_samples : int, default=5
        Density is measured by the distance to a row's `min_samples`-th nearest row, counting itself.
    metric : {"euclidean", "manhattan", "cosine", "haversine"}, default="euclidean"
        As for `covey.cluster.DBSCAN`.
    n_jobs : int or None, default=None
        Threads to use. None is every core, or ``OMP_NUM_THREADS``.

    Returns
    -------
    float
        The mean over all rows. One cluster without noise scores 0, and noise alone -1.

    Examples
    --------
    >>> from covey.metrics import density_score
    >>> density_score([[0], [1], [2], [12], [13], [14]], [0, 0, 0, 1, 1, 1], min_samples=2)
    0.9
    """
    matrix = validate_matrix(None, X)
    labels = np.asarray(labels)
    check_choice("metric", metric, TREE_METRICS)
    check_number("min_samples", min_samples, 1, len(matrix), integer=True)
    if labels.shape != matrix.shape[:1]:
        raise InputError(f"labels has shape {labels.shape}, but X has {len(matrix)} rows; give one per row.")
    values, codes = np.unique(labels, return_inverse=True)
    # Shift the codes so that those of negative labels are negative.
    codes -= sum(not isinstance(value, str | bytes) and value < 0 for value in values.tolist())
    tree_metric = TREE_METRICS[metric]
    tree_metric.check_rows_defined(matrix)
    with limit_threads(n_jobs), single_threaded_blas:
        edges, weights, core_distances = build_spanning_tree(
            build_kdtree(tree_metric.embed_checked_rows(matrix), tree_metric.manhattan), min_samples
        )
    weights = tree_metric.from_embedded_distances(weights)
    core_distances = tree_metric.from_embedded_distances(core_distances)
    return float(compute_disco_scores(SpanningTree(edges, weights, core_distances), codes).mean())
