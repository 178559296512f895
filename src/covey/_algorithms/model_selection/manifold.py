"""A sample's fuzzy neighbor graph and UMAP embedding, which keep structure that 16 components lose."""

from typing import NamedTuple

import numpy as np

from covey._algorithms.neighbors.kdtree import build_kdtree
from covey._algorithms.neighbors.search import query_neighbors
from covey._algorithms.pca.fit import fit_pca
from covey._algorithms.umap.fit import UMAPFit, fit_umap
from covey._algorithms.umap.options import UMAPOptions
from covey._backend.block_matrix import ArrayMatrix
from covey._utils.arrays import FloatArray, IntArray

# Wider rows are reduced by PCA, which removes noise and bounds the time of the neighbor search.
_MAX_UNREDUCED_COLUMNS = 50
_COMPONENT_COUNT_BOUNDS = (30, 128)
_TARGET_VARIANCE_RATIO = 0.85

_NEIGHBOR_COUNT_BOUNDS = (8, 15)  # A small table has small clusters, which fewer neighbors keep apart.
_N_EMBEDDING_DIMENSIONS = 6
_N_EPOCHS = 150


class Manifold(NamedTuple):
    origin: FloatArray
    axes: FloatArray
    points: FloatArray  # (rows - origin) @ axes.T
    umap: UMAPFit  # Of `points`.
    embedding: FloatArray  # (n_samples, _N_EMBEDDING_DIMENSIONS)


def fit_manifold(rows: FloatArray, seed: int) -> Manifold:
    """Embed `rows`, which are in random order."""
    n_rows, n_columns = rows.shape
    origin = rows.mean(axis=0)
    axes = np.eye(n_columns) if n_columns <= _MAX_UNREDUCED_COLUMNS else _fit_principal_axes(rows)
    axes = axes / (np.sqrt(rows.var(axis=0).sum()) or 1)
    points = (rows - origin) @ axes.T
    options = UMAPOptions(
        n_neighbors=int(np.clip(n_rows**0.5 / 2, *_NEIGHBOR_COUNT_BOUNDS)) + 1,
        n_components=_N_EMBEDDING_DIMENSIONS,
        min_dist=0.0,
        n_epochs=_N_EPOCHS,
        seed=seed,
    )
    umap = fit_umap(points, options, _search_neighbors)
    return Manifold(origin, axes, points, umap, umap.embedding.astype(np.float64))


def _fit_principal_axes(rows: FloatArray) -> FloatArray:
    min_components, max_components = _COMPONENT_COUNT_BOUNDS
    pca = fit_pca(ArrayMatrix(rows), min(*rows.shape, max_components))
    n_required = np.searchsorted(pca.variance_ratio.cumsum(), _TARGET_VARIANCE_RATIO) + 1
    return pca.components[: max(n_required, min_components)]


def _search_neighbors(points: FloatArray, n_neighbors: int, queries: None) -> tuple[FloatArray, IntArray]:
    """Search distinct points with the tree kernels, which the boundary tests have already compiled."""
    distances, indices = query_neighbors(build_kdtree(points), n_neighbors + 1)
    return distances[:, 1:], indices[:, 1:]
