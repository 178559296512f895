"""The block matrix over a Dask array. Each chunk is an `ArrayMatrix` on the worker that holds it."""

import copy
import pickle
import uuid
import weakref
from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any, NamedTuple, TypeVar

import cloudpickle
import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from numpy.typing import DTypeLike

from covey._backend.block_matrix import ArrayMatrix, Block, BlockMatrix, BlockStates
from covey._backend.thread_pool import limit_threads
from covey._utils.arrays import Array, FloatArray, IntArray, as_readonly_contiguous, get_float_dtype
from covey._utils.exceptions import InputError

R = TypeVar("R")

# Summaries per task of the tree reduction. It trades the number of tasks against the transfers to each.
_FAN_IN = 16
# The limit on what `take` transfers, so that a large request fails before it exhausts the client's memory.
_MAX_TAKE_BYTES = 2**30

# On a worker, by the id of a chunk's array: the (pass id, first row) that wrote its block states, and those
# states. An entry is deleted when the array is garbage collected.
_state_cache: dict[int, tuple[tuple[str, int] | None, BlockStates]] = {}


def as_dask_matrix(X: Any) -> Any:
    """Convert a Dask array or frame to a numeric 2-D array, with chunks of whole rows and known size."""
    if not isinstance(X, da.Array):
        X = _convert_frame(X)
    if X.ndim != 2 or X.dtype.kind not in "biuf":
        raise InputError(f"Expected a 2D numeric array, got a {X.ndim}D array of dtype {X.dtype}.")
    if np.isnan(X.shape).any():
        X = copy.copy(X).compute_chunk_sizes()  # It modifies the array in place.
    return X if X.numblocks[1] == 1 else X.rechunk({0: "auto", 1: -1})


def _convert_frame(frame: Any) -> Any:
    """Convert a Dask frame or series to an array: float32 if every column is, and otherwise float64."""
    is_float32 = False
    if frame.ndim == 2:
        for name, dtype in frame.dtypes.items():
            if dtype.kind not in "biuf":
                raise InputError(f"Column {name!r} has the non-numeric dtype {dtype}; drop or convert it.")
        is_float32 = all(dtype == np.float32 for dtype in frame.dtypes)
    return frame.astype(np.float32 if is_float32 else np.float64).to_dask_array()


def _has_distributed_client() -> bool:
    # With a client, the scheduler is a bound method of it. This test does not import `distributed`.
    client = getattr(get_scheduler(), "__self__", None)
    return type(client).__module__.startswith("distributed")


class Chunk(NamedTuple):
    """Rows start:stop of a Dask matrix, as delayed arrays."""

    X: Any
    weight: Any  # None if the matrix is unweighted.
    start: int
    stop: int


class DaskMatrix(BlockMatrix):
    """An array from `as_dask_matrix`. Only parameters and summaries are transferred, and `map` is lazy."""

    def __init__(self, X: Any, weight: Any = None) -> None:
        self.X = X
        self.weight = None if weight is None else da.asarray(weight).rechunk(X.chunks[:1])
        self.shape = X.shape
        self.dtype = get_float_dtype(X.dtype)
        self.is_weighted = weight is not None
        self._is_persisted = False

    @cached_property
    def chunks(self) -> list[Chunk]:
        """The non-empty chunks, in order."""
        stops = np.cumsum(self.X.chunks[0]).tolist()
        starts = [0, *stops[:-1]]
        weights = [None] * len(stops) if self.weight is None else self.weight.to_delayed()
        chunks = map(Chunk._make, zip(self.X.to_delayed()[:, 0], weights, starts, stops, strict=True))
        return [chunk for chunk in chunks if chunk.start < chunk.stop]

    def persist(self) -> BlockMatrix:
        """Keep the chunks on the workers, which spill to disk. Without a cluster, each pass recomputes."""
        if self._is_persisted or not _has_distributed_client():
            return self
        persisted = copy.copy(self)
        persisted._is_persisted = True
        persisted.X, persisted.weight = dask.persist(self.X, self.weight)
        vars(persisted).pop("chunks", None)  # The cached value refers to the lazy arrays.
        return persisted

    def fold(
        self,
        step: Callable[[Block, Any, Any], tuple[R, Any]],
        params: Any,
        combine: Callable[[R, R], R],
        states: BlockStates,
        block_rows: int | None = None,
    ) -> R:
        # A state is valid only in the pass after the one that wrote it, so a task that is retried or moved to
        # another worker never reads a stale one.
        previous_pass_id = states.get("pass_id")
        states["pass_id"] = uuid.uuid4().hex
        job = _serialize_job(_FoldJob(step, params, combine, block_rows, previous_pass_id, states["pass_id"]))
        summaries = [dask.delayed(_fold_chunk)(X, weight, start, job) for X, weight, start, _ in self.chunks]
        while len(summaries) > 1:
            summaries = [
                dask.delayed(_combine_summaries)(job, *summaries[start : start + _FAN_IN])
                for start in range(0, len(summaries), _FAN_IN)
            ]
        return summaries[0].compute(optimize_graph=False)

    def map(
        self,
        fill: Callable[..., object],
        *args: Any,
        width: int | None,
        dtype: DTypeLike | None = None,
        block_rows: int | None = None,
    ) -> Array:
        dtype = np.dtype(self.dtype if dtype is None else dtype)
        job = _serialize_job((fill, args, {"width": width, "dtype": dtype, "block_rows": block_rows}))
        layout = {"drop_axis": 1} if width is None else {"chunks": (self.X.chunks[0], (width,))}
        meta = np.empty((0,) if width is None else (0, width), dtype)
        return self.X.map_blocks(_map_chunk, job, dtype=dtype, meta=meta, **layout)

    def take(self, indices: IntArray) -> Block:
        if len(indices) * self.shape[1] * self.dtype.itemsize > _MAX_TAKE_BYTES:
            raise InputError(
                f"This would transfer {len(indices):,} rows of X from the Dask workers to this process. "
                "Fit on a sample, or pass X.compute() if it fits in memory."
            )
        order = np.argsort(indices, kind="stable")
        sorted_indices = np.asarray(indices)[order]
        tasks = []
        for X, weight, start, stop in self.chunks:
            low, high = np.searchsorted(sorted_indices, [start, stop])
            if low < high:
                tasks.append(dask.delayed(_take_from_chunk)(X, weight, sorted_indices[low:high] - start))
        blocks = dask.compute(*tasks)
        inverse_order = np.argsort(order)

        def concatenate_rows(arrays: list[Array]) -> Array:
            return as_readonly_contiguous(np.concatenate(arrays)[inverse_order])

        weight = concatenate_rows([block.weight for block in blocks]) if self.is_weighted else None
        return Block(concatenate_rows([block.X for block in blocks]), weight, 0)


class _FoldJob(NamedTuple):
    step: Callable[[Block, Any, Any], tuple[Any, Any]]
    params: Any
    combine: Callable[[Any, Any], Any]
    block_rows: int | None
    previous_pass_id: str | None
    pass_id: str


def _serialize_job(job: Any) -> Any:
    """Return `job` as delayed bytes. A worker receives them once, and each task unpickles a private copy."""
    return dask.delayed(cloudpickle.dumps(job, protocol=5), traverse=False)


def _fold_chunk(X: Array, weight: FloatArray | None, start: int, serialized_job: bytes) -> Any:
    job: _FoldJob = pickle.loads(serialized_job)
    version, states = _state_cache.pop(id(X), (None, {}))
    if version is None:
        weakref.finalize(X, _state_cache.pop, id(X), None)
    if version != (job.previous_pass_id, start):
        states = {}
    matrix = ArrayMatrix(X, weight, first_row=start)
    with limit_threads(1):  # Dask runs one task per core.
        summary = matrix.fold(job.step, job.params, job.combine, states, job.block_rows)
    _state_cache[id(X)] = (job.pass_id, start), states
    return summary


def _combine_summaries(serialized_job: bytes, first: Any, *others: Any) -> Any:
    # `combine` may modify its first argument, but a Dask task must not modify its inputs.
    return reduce(pickle.loads(serialized_job).combine, others, copy.deepcopy(first))


def _map_chunk(X: Array, serialized_job: bytes) -> Array:
    fill, args, options = pickle.loads(serialized_job)
    with limit_threads(1):
        return ArrayMatrix(X).map(fill, *args, **options)


def _take_from_chunk(X: Array, weight: FloatArray | None, indices: IntArray) -> Block:
    return ArrayMatrix(X, weight).take(indices)
