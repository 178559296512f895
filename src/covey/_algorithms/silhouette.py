"""Exact silhouette coefficients, in memory linear in the number of rows.

Rows are sorted by cluster and divided into tiles. The distances between two tiles are computed once, and
summed by cluster in both directions. Each row receives the tiles in order, so it needs a running sum for only
one cluster at a time.
"""

from math import isqrt
from typing import NamedTuple

import numpy as np

from covey._algorithms.distances import (
    EUCLIDEAN,
    Metric,
    compute_pairwise_distances,
    fill_distances,
    should_use_matrix_product,
    to_padded_columns,
)
from covey._backend.jit import kernel
from covey._backend.thread_pool import fold_tasks
from covey._utils.arrays import FloatArray, IntArray, as_readonly_contiguous

# Rows whose distances to a tile are computed at once, so that they stay in the L1 cache.
_STRIP_ROWS = 4
# The limit on a tile's rows times its clusters, so that its sums stay in the L2 cache.
_MAX_TILE_SUMS = 2**15
_MIN_TILE_ROWS = 256
_MAX_TILE_ROWS = 1024


class _Tile(NamedTuple):
    start: int
    X: FloatArray
    first_cluster: int
    offsets: IntArray  # The start of each cluster within the tile, then len(X).


class _TileSums(NamedTuple):
    """The sums of the distances from each row of `source` to each cluster's rows in `target`."""

    source: _Tile
    target: _Tile
    sums: FloatArray  # (clusters in target, rows in source)


def compute_silhouette_samples(X: FloatArray, labels: IntArray, metric: Metric = EUCLIDEAN) -> FloatArray:
    """Return each row's silhouette coefficient, by the embedded distance of `metric`.

    X must be finite and floating-point, and `labels` must contain every value from 0 to its maximum.
    """
    n_rows = len(X)
    order = np.argsort(labels, kind="stable")
    cluster_ends = np.cumsum(np.bincount(labels))
    labels = labels[order].astype(np.intp)
    tiles = _make_tiles(as_readonly_contiguous(X[order]), labels, cluster_ends)
    running_sums = np.zeros(n_rows)
    intra_sums = np.zeros(n_rows)
    inter_means = np.full(n_rows, np.inf)

    def sum_tile_pair(index: int) -> list[_TileSums]:
        j = (isqrt(8 * index + 1) - 1) // 2  # `index` enumerates the pairs i <= j, by j and then i.
        i = index - j * (j + 1) // 2
        return _sum_distances(tiles[i], tiles[j], metric)

    def accumulate_results(*results: list[_TileSums]) -> list[_TileSums]:
        for source, target, sums in (tile_sums for result in results for tile_sums in result):
            _accumulate_sums(
                sums,
                source.start,
                target.first_cluster,
                target.start + len(target.X),
                labels,
                cluster_ends,
                running_sums,
                intra_sums,
                inter_means,
            )
        return []

    # With a single task, `fold_tasks` returns its result without accumulating it.
    accumulate_results(fold_tasks(sum_tile_pair, len(tiles) * (len(tiles) + 1) // 2, accumulate_results))
    n_others = np.diff(cluster_ends, prepend=0)[labels] - 1
    intra_means = intra_sums / np.maximum(n_others, 1)
    denominators = np.maximum(intra_means, inter_means)
    is_defined = (n_others > 0) & (denominators > 0)
    scores = np.empty(n_rows)
    scores[order] = np.divide(inter_means - intra_means, denominators, out=np.zeros(n_rows), where=is_defined)
    return scores


def _make_tiles(X: FloatArray, labels: IntArray, cluster_ends: IntArray) -> list[_Tile]:
    """Divide the rows, which are sorted by label, into tiles."""
    n_rows, n_columns = X.shape
    # With few rows but enough work to parallelize, smaller tiles give more tasks.
    needs_more_tasks = n_rows <= 4 * _MAX_TILE_ROWS and n_rows * n_rows * n_columns >= 2**22
    max_rows = _MAX_TILE_ROWS // 2 if needs_more_tasks else _MAX_TILE_ROWS
    tile_rows = min(max_rows, max(isqrt(_MAX_TILE_SUMS * n_rows // len(cluster_ends)), _MIN_TILE_ROWS))
    tiles = []
    for start in range(0, n_rows, tile_rows):
        stop = min(start + tile_rows, n_rows)
        offsets = np.concatenate([[start], cluster_ends[labels[start] : labels[stop - 1]], [stop]]) - start
        tiles.append(_Tile(start, X[start:stop], labels[start], offsets))
    return tiles


def _sum_distances(a: _Tile, b: _Tile, metric: Metric) -> list[_TileSums]:
    """Return the sums from `a` to `b` and, if they are different tiles, from `b` to `a`."""
    a_to_b = np.zeros((len(b.offsets) - 1, len(a.X)))
    b_to_a = np.zeros((len(a.offsets) - 1, len(b.X)), a.X.dtype)
    if should_use_matrix_product(a.X.shape[1], metric):
        distances = compute_pairwise_distances(a.X, b.X, metric)
        _sum_by_cluster(distances, 0, len(a.X), a.offsets, b.offsets, a_to_b, b_to_a)
    else:
        B_columns = to_padded_columns(b.X)
        _sum_strips(a.X, B_columns, metric.manhattan, metric.squared, a.offsets, b.offsets, a_to_b, b_to_a)
    if a is b:
        return [_TileSums(a, b, a_to_b)]
    return [_TileSums(a, b, a_to_b), _TileSums(b, a, b_to_a.astype(np.float64, copy=False))]


@kernel(fastmath={"reassoc"})
def _sum_by_cluster(
    distances: FloatArray,
    start: int,
    stop: int,
    a_offsets: IntArray,
    b_offsets: IntArray,
    a_to_b: FloatArray,
    b_to_a: FloatArray,
) -> None:
    """Add distances[: stop - start], which are those of A[start:stop], to the sums in both directions."""
    a_cluster = 0
    for i in range(start, stop):
        while a_offsets[a_cluster + 1] <= i:
            a_cluster += 1
        for b_cluster in range(len(a_to_b)):
            total = distances.dtype.type(0)
            for j in range(np.uintp(b_offsets[b_cluster]), np.uintp(b_offsets[b_cluster + 1])):
                distance = distances[np.uintp(i - start), j]
                total += distance
                b_to_a[np.uintp(a_cluster), j] += distance
            a_to_b[b_cluster, i] = total


@kernel
def _sum_strips(
    A: FloatArray,
    B_columns: FloatArray,
    manhattan: bool,
    squared: bool,
    a_offsets: IntArray,
    b_offsets: IntArray,
    a_to_b: FloatArray,
    b_to_a: FloatArray,
) -> None:
    """Compute and sum the distances from A to B, _STRIP_ROWS rows at a time."""
    strip = np.empty((_STRIP_ROWS, B_columns.shape[1]), A.dtype)
    for start in range(0, len(A), _STRIP_ROWS):
        stop = min(start + _STRIP_ROWS, len(A))
        fill_distances(A, start, stop, B_columns, manhattan, squared, strip)
        _sum_by_cluster(strip, start, stop, a_offsets, b_offsets, a_to_b, b_to_a)


@kernel
def _accumulate_sums(
    sums: FloatArray,
    source_start: int,
    first_cluster: int,
    target_stop: int,
    labels: IntArray,
    cluster_ends: IntArray,
    running_sums: FloatArray,
    intra_sums: FloatArray,
    inter_means: FloatArray,
) -> None:
    """Add `sums` to `running_sums`, and finalize the clusters that end within the target tile.

    `intra_sums` is the sum over a row's own cluster, and `inter_means` the lowest mean over another cluster.
    """
    for cluster_offset in range(len(sums)):
        cluster = first_cluster + cluster_offset
        inverse_size = 1 / (cluster_ends[cluster] - (cluster_ends[cluster - 1] if cluster else 0))
        for row_offset in range(sums.shape[1]):
            i = np.uintp(source_start + row_offset)
            running_sums[i] += sums[cluster_offset, row_offset]
            if cluster_ends[cluster] <= target_stop:
                if labels[i] == cluster:
                    intra_sums[i] = running_sums[i]
                elif running_sums[i] * inverse_size < inter_means[i]:
                    inter_means[i] = running_sums[i] * inverse_size
                running_sums[i] = 0
