"""The dendrogram of a matrix, by any linkage."""

import math
import os

import numpy as np

from covey._algorithms.density.dendrogram import Dendrogram, merge_along_edges, orient_edges
from covey._algorithms.density.spanning_tree import build_spanning_tree
from covey._algorithms.distances import EUCLIDEAN, MANHATTAN, Metric
from covey._algorithms.linkage.distance_matrix import AVERAGE, COMPLETE, merge_by_distance_matrix
from covey._algorithms.linkage.ward import find_ward_merges
from covey._algorithms.neighbors.kdtree import build_kdtree, validate_points
from covey._backend.blas import single_threaded_blas
from covey._utils.arrays import Array, FloatArray, IntArray
from covey._utils.exceptions import InputError

LINKAGES = ("ward", "average", "complete", "single")

# Of physical memory, for the distance matrix. The rest is for the data and for other processes.
_MAX_MEMORY_FRACTION = 0.75


def build_hierarchy(X: Array, linkage: str = "ward", metric: Metric = EUCLIDEAN) -> Dendrogram:
    """Return the exact dendrogram of two or more rows, with scikit-learn's heights and order of children.

    Ward linkage is Euclidean, whatever `metric` is.
    """
    if linkage in ("average", "complete"):
        _check_matrix_fits_memory(len(X), linkage)
    with single_threaded_blas:
        points = validate_points(metric.embed_rows(X))
        if linkage == "ward":
            edges, heights = find_ward_merges(points)
        elif linkage == "single":
            edges, heights = _find_single_merges(points, metric)
        else:
            update_rule = AVERAGE if linkage == "average" else COMPLETE
            chain = merge_by_distance_matrix(points, np.ones(len(X)), metric, update_rule)
            edges, heights = chain.edges, chain.edge_costs
    order = heights.argsort(kind="stable")
    dendrogram = merge_along_edges(edges[order], heights[order])
    # scikit-learn takes all other trees from SciPy, which puts the lower node first.
    if not (linkage == "single" and metric in (EUCLIDEAN, MANHATTAN)):
        dendrogram.children.sort(axis=1)
    return dendrogram


def _find_single_merges(points: FloatArray, metric: Metric) -> tuple[IntArray, FloatArray]:
    tree = orient_edges(build_spanning_tree(build_kdtree(points, metric.manhattan)))
    return tree.edges, metric.from_embedded_distances(tree.weights**2 if metric.squared else tree.weights)


def _check_matrix_fits_memory(n_rows: int, linkage: str) -> None:
    """Raise unless the machine can hold the float64 distance matrix."""
    max_bytes = _MAX_MEMORY_FRACTION * _get_physical_memory()
    if 8 * n_rows**2 > max_bytes:
        raise InputError(
            f"linkage={linkage!r} needs {8 * n_rows**2 / 1e9:,.0f} GB for the distances of {n_rows:,} "
            f"rows, but the limit on this machine is {max_bytes / 1e9:,.0f} GB. Use linkage='ward' or "
            f"'single', or a sample of at most {math.isqrt(int(max_bytes) // 8):,} rows."
        )


def _get_physical_memory() -> float:
    """Return the bytes of memory. It is unknown on Windows, where an excessive allocation fails."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf
