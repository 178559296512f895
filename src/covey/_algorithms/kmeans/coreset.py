"""A coreset for k-means: a small weighted sample whose inertia approximates that of the whole data set."""

import numpy as np

from covey._algorithms.distances import normalize_rows
from covey._algorithms.kmeans.assignment import Assigner, choose_block_rows
from covey._algorithms.kmeans.centers import LloydOptions
from covey._algorithms.kmeans.plusplus import run_kmeans_plusplus
from covey._backend.block_matrix import ArrayMatrix, Block, BlockMatrix
from covey._utils.arrays import FloatArray, as_readonly_contiguous

# The pilot centers only set the sampling probabilities, so a few of them from a uniform sample suffice.
_MAX_PILOT_ROWS = 2048
_MAX_PILOT_CENTERS = 32


def sample_coreset(
    matrix: BlockMatrix,
    n_clusters: int,
    size: int,
    options: LloydOptions,
    random_state: np.random.RandomState,
) -> BlockMatrix:
    """Return about `size` weighted rows with random access, or `matrix` itself if that is nearly as small.

    This is importance sampling. Half of the rows are drawn by weight, and half by their weighted squared
    distance to the nearest pilot center, so that a small, distant cluster is represented.
    """
    n_rows = matrix.shape[0]
    if n_rows <= 2 * size and matrix.has_random_access:
        return matrix
    pilot = matrix.take(np.sort(random_state.randint(n_rows, size=min(size, _MAX_PILOT_ROWS)))).X
    if options.cosine:
        pilot = normalize_rows(pilot)
    n_centers = min(n_clusters, _MAX_PILOT_CENTERS)
    pilot_centers = pilot[run_kmeans_plusplus(pilot, None, n_centers, random_state, n_trials=1)]
    samples = matrix.reduce(
        _sample_block,
        Assigner.from_centers(pilot_centers, options),
        size / n_rows,
        random_state.randint(2**31),
        combine=list.__iadd__,
        block_rows=choose_block_rows(n_rows, *pilot_centers.shape),
    )
    X, weight = map(np.concatenate, zip(*samples, strict=True))
    if len(X) <= n_clusters:  # Nearly all weights are 0. Pad with rows of zero weight.
        X = np.concatenate([X, matrix.take(np.arange(n_clusters)).X])
        weight = np.append(weight, np.zeros(n_clusters))
    return ArrayMatrix(as_readonly_contiguous(X), weight * (len(weight) / weight.sum()))


def _sample_block(
    block: Block, assigner: Assigner, sampling_rate: float, seed: int
) -> list[tuple[FloatArray, FloatArray]]:
    """Return the sampled rows of a block, and their weights divided by their inclusion probabilities."""
    X, weight = assigner.prepare_block(block)
    costs = assigner.compute_sq_distances(X, assigner.assign_rows(X).labels)
    relative_weight: FloatArray | float = 1.0
    if block.weight is not None:
        costs *= weight
        relative_weight = weight / (weight.mean() or 1)
    importance = relative_weight + costs / (costs.mean() or 1)
    probabilities = np.minimum(importance * (sampling_rate / 2), 1)
    uniforms = np.random.default_rng([seed, block.start]).random(len(X))
    indices = np.flatnonzero(uniforms < probabilities)
    sampled_weight = 1.0 if block.weight is None else weight[indices]
    return [(X[indices], sampled_weight / probabilities[indices])]
