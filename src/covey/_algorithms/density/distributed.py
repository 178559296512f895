"""Exact DBSCAN on a Dask array: partition space into slabs, cluster each with its halo, and merge them.

The halo of a slab is the rows within 2 eps of it, which determine the core rows within eps of it. Every edge
between core rows is then in some slab, and the core rows that two slabs share connect their clusters.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from covey._algorithms.density.core_points import find_core_components
from covey._algorithms.density.dbscan import BorderPredictor, BorderRule
from covey._algorithms.neighbors.kdtree import build_kdtree
from covey._algorithms.neighbors.ordering import restore_row_order
from covey._algorithms.neighbors.queries import make_self_queries
from covey._backend.dask_matrix import DaskMatrix
from covey._backend.thread_pool import limit_threads
from covey._utils.arrays import Array, BoolArray, FloatArray, IntArray
from covey._utils.exceptions import InputError
from covey._utils.finite import raise_non_finite

# Rows sent to the client to choose the slab boundaries.
_SAMPLE_SIZE = 20_000
# There is one slab per chunk up to this count. More slabs add parallelism, and duplicate more halo rows.
_MAX_DEFAULT_SLABS = 16
# More slabs are added if each would own more rows than this.
_MAX_OWNED_ROWS = 2_000_000
# Limits one worker's memory: the values in a slab and its halo.
_MAX_SLAB_VALUES = 100_000_000


class _Plan(NamedTuple):
    """The parameters of the fit, and the partition of space."""

    embed_rows: Callable[[Array], Array]
    manhattan: bool
    eps: float
    min_samples: int
    border: BorderRule
    axis: int
    boundaries: FloatArray  # Slab i owns boundaries[i] <= x < boundaries[i + 1] along `axis`.

    @property
    def n_slabs(self) -> int:
        return len(self.boundaries) - 1

    def mask_owned(self, points: FloatArray, slab_index: int) -> BoolArray:
        x = points[:, self.axis].astype(np.float64)
        return (x >= self.boundaries[slab_index]) & (x < self.boundaries[slab_index + 1])

    def mask_with_halo(self, points: FloatArray, slab_index: int) -> BoolArray:
        x = points[:, self.axis].astype(np.float64)
        halo = 2 * self.eps * (1 + 1e-9)
        return (x >= self.boundaries[slab_index] - halo) & (x <= self.boundaries[slab_index + 1] + halo)


class _SlabPart(NamedTuple):
    """The rows that one chunk contributes to one slab and its halo."""

    row_indices: IntArray
    points: FloatArray
    weights: FloatArray


class _Slab(NamedTuple):
    row_indices: IntArray  # Ascending.
    points: FloatArray
    core_labels: IntArray  # Local to the slab, and -1 for a non-core row.


class _SlabSummary(NamedTuple):
    first_rows: IntArray  # By local label: the index of the cluster's first core row.
    shared_rows: IntArray  # The indices of the core rows that other slabs also contain.
    shared_labels: IntArray  # Their local labels.


def run_distributed_dbscan(
    matrix: DaskMatrix,
    embed_rows: Callable[[Array], Array],
    manhattan: bool,
    eps: float,
    min_samples: int,
    border: BorderRule,
) -> tuple[Any, Any]:
    """Return Dask arrays of the labels that `run_dbscan` would give, and of the core-row mask."""
    sample = _sample_points(matrix, embed_rows)
    axis, boundaries = _choose_slabs(matrix, sample)
    plan = _Plan(embed_rows, manhattan, eps, min_samples, border, axis, boundaries)
    _check_slab_size(plan, sample, matrix.shape)
    delayed_plan = dask.delayed(plan, traverse=False)
    parts = [
        dask.delayed(_split_chunk)(X, weights, start, delayed_plan) for X, weights, start, _ in matrix.chunks
    ]
    slabs = dask.persist(
        *(
            dask.delayed(_cluster_slab)([chunk_parts[i] for chunk_parts in parts], delayed_plan)
            for i in range(plan.n_slabs)
        )
    )
    summaries = [dask.delayed(_summarize_slab)(slab, i, delayed_plan) for i, slab in enumerate(slabs)]
    label_maps = _merge_clusters(dask.compute(*summaries))
    chunk_starts = np.array([start for _, _, start, _ in matrix.chunks])
    slab_results = [
        dask.delayed(_label_slab)(slab, i, label_maps[i], chunk_starts, delayed_plan)
        for i, slab in enumerate(slabs)
    ]
    chunks = []
    for i, (_, _, start, stop) in enumerate(matrix.chunks):
        chunk = dask.delayed(_join_chunk_results)([slab_result[i] for slab_result in slab_results])
        chunks.append(da.from_delayed(chunk, (stop - start, 2), np.intp))
    result = da.concatenate(chunks).persist()
    return result[:, 0], result[:, 1] > 0


def _sample_points(matrix: DaskMatrix, embed_rows: Callable[[Array], Array]) -> FloatArray:
    n_rows = matrix.shape[0]
    indices = np.random.default_rng(0).integers(n_rows, size=min(n_rows, _SAMPLE_SIZE))
    sample = embed_rows(matrix.take(indices).X)
    if not np.isfinite(sample).all():
        raise_non_finite(sample)
    return sample


def _choose_slabs(matrix: DaskMatrix, sample: FloatArray) -> tuple[int, FloatArray]:
    """Return the axis of widest spread, and boundaries that divide `sample` into slabs of equal size."""
    axis = int(np.ptp(np.quantile(sample, [0.1, 0.9], axis=0), axis=0).argmax())
    n_slabs = max(min(len(matrix.chunks), _MAX_DEFAULT_SLABS), math.ceil(matrix.shape[0] / _MAX_OWNED_ROWS))
    quantiles = np.quantile(sample[:, axis].astype(np.float64), np.arange(1, n_slabs) / n_slabs)
    return axis, np.concatenate([[-np.inf], np.unique(quantiles), [np.inf]])


def _check_slab_size(plan: _Plan, sample: FloatArray, shape: tuple[int, int]) -> None:
    n_rows, n_columns = shape
    max_rows = n_rows * max(plan.mask_with_halo(sample, i).mean() for i in range(plan.n_slabs))
    if max_rows * sample.shape[1] > _MAX_SLAB_VALUES:
        raise InputError(
            f"With this eps and {n_columns} columns, one worker would need {max_rows:,.0f} of the rows. "
            "Use a smaller eps or fewer columns, or pass X.compute() if it fits in memory."
        )


def _split_chunk(X: Array, weights: FloatArray | None, start: int, plan: _Plan) -> list[_SlabPart]:
    if not np.isfinite(X).all():
        raise_non_finite(X)
    points = plan.embed_rows(X)
    if weights is None:
        weights = np.ones(len(X))
    slab_rows = (np.flatnonzero(plan.mask_with_halo(points, i)) for i in range(plan.n_slabs))
    return [_SlabPart(start + rows, points[rows], weights[rows]) for rows in slab_rows]


def _cluster_slab(parts: list[_SlabPart], plan: _Plan) -> _Slab:
    row_indices, points, weights = map(np.concatenate, zip(*parts, strict=True))
    if not len(row_indices):
        return _Slab(row_indices, points, np.empty(0, np.intp))
    sample_weight = None if (weights == 1).all() else weights
    with limit_threads(1):
        tree = build_kdtree(points, plan.manhattan)
        cores = find_core_components(tree, make_self_queries(tree), plan.eps, plan.min_samples, sample_weight)
        return _Slab(row_indices, points, restore_row_order(tree.order, cores.labels))


def _summarize_slab(slab: _Slab, slab_index: int, plan: _Plan) -> _SlabSummary:
    is_core = slab.core_labels >= 0
    first_rows = slab.row_indices[is_core][np.unique(slab.core_labels[is_core], return_index=True)[1]]
    is_shared = ~plan.mask_owned(slab.points, slab_index)
    for adjacent in slab_index - 1, slab_index + 1:
        if 0 <= adjacent < plan.n_slabs:
            is_shared |= plan.mask_with_halo(slab.points, adjacent)
    is_shared &= is_core
    return _SlabSummary(first_rows, slab.row_indices[is_shared], slab.core_labels[is_shared])


def _merge_clusters(summaries: list[_SlabSummary]) -> list[IntArray]:
    """Return each slab's map from local labels to final ones, which are in order of first core row."""
    first_rows, shared_rows, shared_labels = zip(*summaries, strict=True)
    # Local clusters are the nodes of a graph, with an edge wherever two of them share a row.
    offsets = np.cumsum([0, *map(len, first_rows)])
    rows = np.concatenate(shared_rows)
    order = rows.argsort()
    nodes = [labels + offset for labels, offset in zip(shared_labels, offsets[:-1], strict=True)]
    sorted_nodes = np.concatenate(nodes)[order]
    repeats = np.flatnonzero(np.diff(rows[order]) == 0)
    edges = sorted_nodes[repeats], sorted_nodes[repeats + 1]
    n_nodes = offsets[-1] + 1  # A dummy node keeps the graph non-empty when there are no clusters.
    graph = coo_array((np.ones(len(repeats), bool), edges), shape=(n_nodes, n_nodes))
    components = connected_components(graph, directed=False)[1][:-1]
    component_first_rows = np.full(n_nodes, np.iinfo(np.int64).max)
    np.minimum.at(component_first_rows, components, np.concatenate(first_rows))
    return np.split(component_first_rows.argsort().argsort()[components], offsets[1:-1])


def _label_slab(
    slab: _Slab, slab_index: int, label_map: IntArray, chunk_starts: IntArray, plan: _Plan
) -> list[IntArray]:
    """Return (row index, label, is core) for each row that the slab owns, split by input chunk."""
    labels = np.append(label_map, -1)[slab.core_labels]
    is_core = labels >= 0
    is_owned = plan.mask_owned(slab.points, slab_index)
    non_core = np.flatnonzero(is_owned & ~is_core)
    if len(non_core):
        with limit_threads(1):
            predictor = BorderPredictor(
                slab.points[is_core], labels[is_core], plan.manhattan, plan.eps, plan.border
            )
            labels[non_core] = predictor.predict(slab.points[non_core])
    records = np.column_stack([slab.row_indices, labels, is_core])[is_owned]
    return np.split(records, np.searchsorted(records[:, 0], chunk_starts[1:]))


def _join_chunk_results(slab_records: list[IntArray]) -> IntArray:
    """Return (label, is core) for the rows of one chunk, in row order."""
    records = np.concatenate(slab_records)
    result = np.empty((len(records), 2), np.intp)
    result[records[:, 0] - records[:, 0].min()] = records[:, 1:]
    return result
