"""Initial positions for the layout: spectral, principal components, or random."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from covey._algorithms.neighbors.knn import find_neighbors
from covey._algorithms.pca.fit import fit_pca
from covey._algorithms.sampling import sample_indices
from covey._algorithms.umap.options import UMAPOptions
from covey._backend.blas import single_threaded_blas
from covey._backend.block_matrix import ArrayMatrix
from covey._utils.arrays import Array, FloatArray, IntArray

# The vertex count of the coarse graph. More resolve finer structure, at a cubic cost.
_N_LANDMARKS = 192
# The weight of the dense affinities, relative to the graph's. They should decide only what the graph cannot.
_AFFINITY_WEIGHT = 0.003
# Random-walk steps that interpolate between the landmarks.
_N_SMOOTHING_STEPS = 4
# The standard deviation of each initial coordinate, in units of `spread`: about that of a final layout.
_INITIAL_STD = 4.0
# A point that starts further out cannot reach its neighbors within the step schedule.
_MAX_Z_SCORE = 3.0
# Separates coincident points, between which there is no force.
_JITTER_STD = 1e-3


def initialize_positions(graph: csr_array, X: Array | None, options: UMAPOptions) -> FloatArray:
    """Return positions in units of `spread`. X is the dense data, which only init="pca" requires."""
    rng = np.random.default_rng(options.seed)
    shape = graph.shape[0], options.n_components
    positions = rng.normal(scale=_JITTER_STD, size=shape)
    if not isinstance(options.init, str):
        return positions + options.init / options.spread
    if options.init == "random":
        return positions * (_INITIAL_STD / _JITTER_STD)
    if options.init == "pca":
        assert X is not None
        rows = ArrayMatrix(X)
        coordinates = fit_pca(rows, min(options.n_components, *X.shape)).compute_scores(rows)
    else:
        coordinates = compute_spectral_coordinates(graph, X, options.n_components, rng)
    positions[:, : coordinates.shape[1]] += _INITIAL_STD * _equalize_columns(coordinates)
    return positions


def _equalize_columns(coordinates: FloatArray) -> FloatArray:
    """Average the z-scores of each column's values and of their ranks.

    The values keep the gaps between clusters. The ranks expand what outliers or other components compress.
    """
    columns = np.array(coordinates.T, np.float64, order="C")
    for column in columns:
        ranks = np.searchsorted(np.sort(column), column)
        column[:] = (
            np.clip(_compute_z_scores(column), -_MAX_Z_SCORE, _MAX_Z_SCORE) + _compute_z_scores(ranks)
        ) / 2
    return columns.T


def _compute_z_scores(values: Array) -> FloatArray:
    return (values - values.mean()) / (values.std() or 1)


def compute_spectral_coordinates(
    graph: csr_array, X: Array | None, n_components: int, rng: np.random.Generator
) -> FloatArray:
    """Approximate up to `n_components` coordinates of the Laplacian eigenmap, from a coarse graph.

    Weak affinities between all landmarks arrange the connected components by their distances in X.
    """
    n_vertices = graph.shape[0]
    landmarks = sample_indices(n_vertices, _N_LANDMARKS, rng)
    with single_threaded_blas:
        cells = _assign_to_landmarks(graph, X, landmarks)
        n_cells = len(landmarks)
        pairs = np.repeat(cells * n_cells, np.diff(graph.indptr)) + cells[graph.indices]
        coarse = np.bincount(pairs, graph.data, n_cells**2).reshape(n_cells, n_cells)
        volumes = coarse.sum(axis=1) + 1  # Positive even for an isolated vertex.
        affinities = np.outer(volumes, volumes) * _compute_affinities(None if X is None else X[landmarks])
        coarse = coarse + affinities * (_AFFINITY_WEIGHT * volumes.sum() / affinities.sum())
        scales = coarse.sum(axis=1, keepdims=True) ** -0.5
        eigenvectors = np.linalg.eigh(scales * coarse * scales.T).eigenvectors[:, ::-1]
    coordinates = (scales * eigenvectors[:, 1 : n_components + 1]).astype(np.float32)[cells]
    # A self-loop of weight 1 keeps an isolated vertex in position.
    degrees = graph @ np.ones((n_vertices, 1), np.float32) + 1
    for _ in range(_N_SMOOTHING_STEPS):
        coordinates = (graph @ coordinates + coordinates) / degrees
    return coordinates


def _assign_to_landmarks(graph: csr_array, X: Array | None, landmarks: IntArray) -> IntArray:
    """Return each vertex's nearest landmark, as an index into `landmarks`. Stronger edges are shorter.

    A connected component without a landmark joins the one that is nearest in X, or else an arbitrary one.
    """
    lengths = csr_array((2 - graph.data.astype(float), graph.indices, graph.indptr), graph.shape)
    sources = dijkstra(lengths, indices=landmarks, min_only=True, return_predecessors=True)[2]
    cells = np.searchsorted(landmarks, sources)
    unreached = np.flatnonzero(sources < 0)
    if len(unreached):
        labels = connected_components(graph[unreached][:, unreached], directed=False)[1]
        if X is None:
            cells[unreached] = labels % len(landmarks)
        else:
            representatives = unreached[np.unique(labels, return_index=True)[1]]
            cells[unreached] = find_neighbors(X[landmarks], 1, X[representatives])[1][labels, 0]
    return cells


def _compute_affinities(X: Array | None) -> FloatArray | float:
    """Return a Cauchy kernel of the distances between rows, at the scale of their median."""
    if X is None:
        return 1.0
    centered = X - X.mean(axis=0, dtype=np.float64)
    products = centered @ centered.T
    sq_distances = np.maximum(products.diagonal() + products.diagonal()[:, None] - 2 * products, 0)
    return 1 / (1 + sq_distances / (np.median(sq_distances) or 1))
