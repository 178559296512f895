"""Optimizes positions for a fuzzy graph, by Adam on the expected gradient of UMAP's sampled loss."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from covey._algorithms.umap.curve import fit_similarity_curve
from covey._algorithms.umap.epoch import AdamState, EpochParameters, update_slices
from covey._algorithms.umap.options import UMAPOptions
from covey._algorithms.umap.sliced_graph import SLICE_WIDTH, SlicedGraph, build_sliced_graph, to_slices
from covey._backend.blas import single_threaded_blas
from covey._backend.thread_pool import get_thread_count, map_tasks
from covey._utils.arrays import FloatArray
from covey._utils.progress import report_stage

# The default epoch count is this many vertex updates, within the bounds. Small inputs can afford the longer
# schedule, which raises the neighbor-classifier accuracy by about 0.01 on COIL-20.
_DEFAULT_VERTEX_UPDATES = 1_000_000
_MIN_DEFAULT_EPOCHS = 200
_MAX_DEFAULT_EPOCHS = 500
# A transform takes this many times fewer epochs, as in umap-learn.
_TRANSFORM_EPOCH_DIVISOR = 3
# Adam's first step at learning_rate=1, in units of `spread`. A new row starts near its optimum.
_STEP_SIZE = 2.0
_TRANSFORM_STEP_SIZE = 0.25
# Short memories, because the forces change quickly while points pass each other.
_BETA1 = 0.5
_BETA2 = 0.9
# Negative samples per vertex and epoch, per unit of `negative_sample_rate`. Trades noise for time.
_NEGATIVES_PER_RATE = 4
# With fewer pairs of coordinates per thread, an epoch is shorter than a thread takes to start.
_MIN_TASK_COST = 150_000
# The repulsion starts this much stronger, relatively, and is nominal after this fraction of the epochs. It
# lets overlapping groups separate, which raises the trustworthiness by about 0.004 on text embeddings.
_EXTRA_REPULSION = 2.0
_EXTRA_REPULSION_DURATION = 0.8


def optimize_layout(graph: csr_array, positions: FloatArray, options: UMAPOptions) -> FloatArray:
    """Return the embedding of a symmetric graph, from initial `positions` in units of `spread`."""
    order = np.argsort(-np.diff(graph.indptr), kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    graph = graph[order]
    graph.indices = ranks[graph.indices]
    return _run_epochs(graph, positions[order], None, options)[ranks]


def optimize_new_positions(
    graph: csr_array, positions: FloatArray, embedding: FloatArray, options: UMAPOptions
) -> FloatArray:
    """Return the positions of new rows, given their edges to the rows of a fixed `embedding`."""
    reference = np.ascontiguousarray(embedding / options.spread, np.float32)
    return _run_epochs(graph, positions / options.spread, reference, options)


def _run_epochs(
    graph: csr_array, positions: FloatArray, fixed_reference: FloatArray | None, options: UMAPOptions
) -> FloatArray:
    """Each epoch reads only the previous epoch's positions, so any thread count gives the same bits."""
    n_vertices, n_references = graph.shape
    n_components = positions.shape[1]
    sliced_graph = build_sliced_graph(graph, n_components)
    sliced_positions = to_slices(positions.astype(np.float32))
    state = AdamState(sliced_positions, np.zeros_like(sliced_positions), np.zeros_like(sliced_positions))
    n_slices = len(sliced_positions)
    current = np.zeros((n_slices * SLICE_WIDTH, n_components), np.float32)
    current[:n_vertices] = positions
    updated = np.empty_like(current)

    schedule = _build_schedule(options, n_references, is_transform=fixed_reference is not None)
    rng = np.random.default_rng(options.seed)
    # An epoch's negative samples are consecutive entries of one cyclic permutation, from a random offset.
    n_negatives = _count_negatives(options) * (n_slices if fixed_reference is None else 1)
    negatives = np.resize(rng.permutation(n_references).astype(np.int32), n_references + n_negatives)
    negatives *= n_components
    offsets = rng.integers(n_references, size=len(schedule))

    ranges = _partition_slices(sliced_graph, _count_negatives(options), n_components)
    with single_threaded_blas, report_stage("Optimizing the layout", len(schedule)) as advance:
        for parameters, offset in zip(schedule, offsets, strict=True):
            reference = current if fixed_reference is None else fixed_reference
            arguments = sliced_graph, reference, negatives[offset:], parameters, state, updated
            map_tasks(partial(_call_on_range, partial(update_slices, *arguments)), ranges)
            current, updated = updated, current
            advance(1)
    return current[:n_vertices] * np.float32(options.spread)


def _partition_slices(graph: SlicedGraph, n_negatives: int, n_components: int) -> list[tuple[int, int]]:
    """Return at most one (start, stop) range of slices per thread, with about equal numbers of pairs."""
    costs = (graph.starts + n_negatives * np.arange(len(graph.starts))) * SLICE_WIDTH * n_components
    n_tasks = int(np.clip(costs[-1] // _MIN_TASK_COST, 1, get_thread_count()))
    inner_bounds = np.searchsorted(costs, np.linspace(0, costs[-1], n_tasks + 1)[1:-1]).tolist()
    return list(pairwise([0, *inner_bounds, len(costs) - 1]))


def _call_on_range(task: Callable[[int, int], None], bounds: tuple[int, int]) -> None:
    task(*bounds)


def _count_negatives(options: UMAPOptions) -> int:
    return _NEGATIVES_PER_RATE * int(options.negative_sample_rate)


def _build_schedule(options: UMAPOptions, n_fitted_rows: int, is_transform: bool) -> list[EpochParameters]:
    """Return the parameters of each epoch. The step size decays quadratically to zero."""
    if options.a is None or options.b is None:
        a, b = fit_similarity_curve(options.min_dist / options.spread)
    else:
        a = float(options.a * options.spread ** (2 * options.b))
        b = float(options.b)
    n_epochs = options.n_epochs
    if n_epochs is None:
        n_epochs = min(
            max(_DEFAULT_VERTEX_UPDATES // n_fitted_rows, _MIN_DEFAULT_EPOCHS), _MAX_DEFAULT_EPOCHS
        )
    if is_transform:
        n_epochs //= _TRANSFORM_EPOCH_DIVISOR
    first_step = options.learning_rate * (_TRANSFORM_STEP_SIZE if is_transform else _STEP_SIZE)
    n_negatives = _count_negatives(options)
    schedule = []
    for epoch in range(n_epochs):
        progress = epoch / n_epochs
        extra_repulsion = (
            0 if is_transform else _EXTRA_REPULSION * max(1 - progress / _EXTRA_REPULSION_DURATION, 0)
        )
        bias_correction = (1 - _BETA2 ** (epoch + 1)) ** 0.5 / (1 - _BETA1 ** (epoch + 1))
        parameters = EpochParameters(
            a=a,
            b=b,
            repulsion=float(options.repulsion_strength * (1 + extra_repulsion) / _NEGATIVES_PER_RATE),
            step_size=float(first_step * (1 - progress) ** 2 * bias_correction),
            beta1=_BETA1,
            beta2=_BETA2,
            n_negatives=n_negatives,
            # New rows share their negative samples, so a row's result does not depend on its batch.
            negative_stride=0 if is_transform else n_negatives,
        )
        schedule.append(parameters)
    return schedule
