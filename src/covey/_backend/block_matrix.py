"""The interface through which algorithms read a matrix in blocks of rows, and its in-memory implementation.

An algorithm that uses only the methods of `BlockMatrix`, with module-level functions and small arguments,
runs unchanged on an array, a memory map or a Dask cluster.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from covey._backend.thread_pool import fold_tasks, map_ranges
from covey._utils.arrays import Array, FloatArray, IntArray, as_readonly_contiguous, get_float_dtype
from covey._utils.exceptions import InputError

R = TypeVar("R")
# The states of all blocks between two calls of `fold`. Its contents are private to the matrix.
BlockStates = dict[Any, Any]

# A block of this many values stays in cache, and still amortizes the scheduling of a task.
_BLOCK_VALUES = 2**18
_MIN_BLOCK_ROWS = 16
# Up to this size, a copy by NumPy takes less time than loading or compiling a kernel for another layout.
_MAX_SMALL_VALUES = 2**19
# The dtype characters that kernels can read directly: float32, float64 and the common integers.
_KERNEL_DTYPE_CHARS = "fdbBhHiIlq"


class Block(NamedTuple):
    """Consecutive rows of a matrix. The arrays are read-only, and by default C-contiguous."""

    X: FloatArray
    weight: FloatArray | None  # float64
    start: int  # The index of the first row.


class BlockMatrix(ABC):
    """A matrix with optional row weights. Blocks are converted to `dtype` one at a time, as they are read."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    # Whether the rows have weights.
    is_weighted: bool = False
    # Whether `read` is available, and `take` and additional passes have no scheduling or transfer cost.
    has_random_access: bool = False
    # Whether each column is contiguous, as in a data frame. Implies `has_random_access`.
    is_column_major: bool = False

    @abstractmethod
    def fold(
        self,
        step: Callable[[Block, Any, Any], tuple[R, Any]],
        params: Any,
        combine: Callable[[R, R], R],
        states: BlockStates,
        block_rows: int | None = None,
    ) -> R:
        """Run `step(block, params, state) -> (summary, state)` per block, and fold the summaries in order.

        `states` starts as an empty dict, and carries each block's state to the next call with the same
        `block_rows`. A state is a cache: `step` must return the same summary when it receives None instead.
        """

    @abstractmethod
    def map(
        self,
        fill: Callable[..., object],
        *args: Any,
        width: int | None,
        dtype: DTypeLike | None = None,
        block_rows: int | None = None,
    ) -> Array:
        """Return an array of `width` columns (1-D for None), written by `fill(X, *args, out)` per block."""

    @abstractmethod
    def take(self, indices: IntArray) -> Block:
        """Return a copy of the given rows, in the given order."""

    def reduce(
        self,
        summarize: Callable[..., R],
        *args: Any,
        combine: Callable[[R, R], R],
        block_rows: int | None = None,
    ) -> R:
        """Fold `summarize(block, *args)` over the blocks, in order."""
        return self.fold(_run_stateless_step, (summarize, args), combine, {}, block_rows)

    def pop_local_states(self, states: BlockStates) -> Iterator[Any] | None:
        """Remove and iterate over the states of the last `fold`, in order. None if they are on workers."""
        return None

    def read(self, rows: slice = slice(None), columns: slice | IntArray = slice(None)) -> Array:
        """Return a submatrix in stored dtype and layout (a view for slices). Needs `has_random_access`."""
        raise NotImplementedError(f"{type(self).__name__} has no random access; use fold, map or take.")

    def sample_rows(self, count: int, random_state: np.random.RandomState) -> FloatArray:
        """Return `count` rows, drawn without replacement and in proportion to their weights."""
        seed = random_state.randint(2**31)
        if not self.is_weighted:
            return self.take(np.random.default_rng(seed).choice(self.shape[0], count, replace=False)).X
        _, indices = self.reduce(_draw_sampling_keys, count, seed, combine=partial(_keep_lowest_keys, count))
        _check_positive_weight_count(len(indices), count)
        return self.take(indices).X

    def persist(self) -> "BlockMatrix":
        """Return this matrix with its values computed and cached, for algorithms that make many passes."""
        return self

    def with_stored_layout(self) -> "BlockMatrix":
        """Return this matrix with `fold` passing blocks in their stored dtype and layout, where it can.

        That avoids a copy per pass, for steps that accept any layout. It computes and caches nothing.
        """
        return self


def _run_stateless_step(
    block: Block, params: tuple[Callable[..., R], tuple[Any, ...]], state: None
) -> tuple[R, None]:
    summarize, args = params
    return summarize(block, *args), None


def _draw_sampling_keys(block: Block, count: int, seed: int) -> tuple[FloatArray, IntArray]:
    """Return the `count` lowest random keys of a block, and their row indices.

    With exponential keys divided by the weights, the lowest are a weighted sample without replacement
    (Efraimidis and Spirakis, 2006). Logarithms keep the keys of tiny weights finite.
    """
    assert block.weight is not None
    indices = np.flatnonzero(block.weight)
    generator = np.random.default_rng([seed, block.start])
    keys = -generator.gumbel(size=len(indices)) - np.log(block.weight[indices])
    return _keep_lowest_keys(count, (keys, block.start + indices))


def _keep_lowest_keys(count: int, *samples: tuple[FloatArray, IntArray]) -> tuple[FloatArray, IntArray]:
    keys, indices = map(np.concatenate, zip(*samples, strict=True))
    lowest = np.argsort(keys)[:count]
    return keys[lowest], indices[lowest]


def _check_positive_weight_count(n_positive: int, count: int) -> None:
    if n_positive < count:
        raise InputError(
            f"Cannot draw {count} distinct rows, since only {n_positive} have a sample_weight above 0; "
            f"request at most {n_positive}."
        )


def to_c_order(X: Array) -> Array:
    """Return a read-only C-contiguous copy of a column-major float matrix, and any other matrix unchanged."""
    if X.strides[0] != X.itemsize or not X.flags.aligned or X.dtype not in (np.float32, np.float64):
        return X
    from covey._backend.transpose import TRANSPOSE_WIDTH, copy_to_c_order  # Imports Numba.

    return as_readonly_contiguous(copy_to_c_order(X)) if min(X.shape) >= TRANSPOSE_WIDTH else X


class ArrayMatrix(BlockMatrix):
    """A NumPy array of any numeric dtype and layout, whose blocks are processed on the thread pool.

    `first_row` is added to `Block.start`, for an array that is a chunk of a larger matrix.
    """

    has_random_access = True

    def __init__(
        self, X: Array, weight: FloatArray | None = None, dtype: DTypeLike | None = None, first_row: int = 0
    ) -> None:
        self.X = X
        self.weight = weight
        self.first_row = first_row
        self.shape = (X.shape[0], X.shape[1])
        self.dtype = get_float_dtype(X.dtype) if dtype is None else np.dtype(dtype)
        self.is_weighted = weight is not None
        self.is_column_major = X.strides[0] == X.itemsize

    def fold(
        self,
        step: Callable[[Block, Any, Any], tuple[R, Any]],
        params: Any,
        combine: Callable[[R, R], R],
        states: BlockStates,
        block_rows: int | None = None,
    ) -> R:
        size = block_rows or self._default_block_rows

        def run_step(index: int) -> R:
            start = index * size
            rows = slice(start, start + size)
            block = Block(self._read_block(rows), self._read_weight(rows), self.first_row + start)
            summary, states[index] = step(block, params, states.get(index))
            return summary

        n_blocks = max(math.ceil(self.shape[0] / size), 1)
        return fold_tasks(run_step, n_blocks, combine)

    def map(
        self,
        fill: Callable[..., object],
        *args: Any,
        width: int | None,
        dtype: DTypeLike | None = None,
        block_rows: int | None = None,
    ) -> Array:
        shape = self.shape[:1] if width is None else (self.shape[0], width)
        out = np.empty(shape, self.dtype if dtype is None else dtype)

        def fill_block(start: int, stop: int) -> None:
            fill(self._convert_rows(slice(start, stop)), *args, out[start:stop])

        map_ranges(fill_block, self.shape[0], block_rows or self._default_block_rows)
        return out

    def take(self, indices: IntArray) -> Block:
        return Block(self._convert_rows(indices), self._read_weight(indices), 0)

    def pop_local_states(self, states: BlockStates) -> Iterator[Any]:
        return (states.pop(index) for index in range(len(states)))

    def read(self, rows: slice = slice(None), columns: slice | IntArray = slice(None)) -> Array:
        return self.X[rows, columns]

    def sample_rows(self, count: int, random_state: np.random.RandomState) -> FloatArray:
        n_rows = self.shape[0]
        if self.weight is None:
            # Explicit probabilities select the sampling algorithm that scikit-learn's KMeans uses.
            probabilities = np.broadcast_to(1 / n_rows, n_rows)
        else:
            _check_positive_weight_count(int(np.count_nonzero(self.weight)), count)
            probabilities = self.weight / self.weight.sum()
        return self.take(random_state.choice(n_rows, count, replace=False, p=probabilities)).X

    def with_stored_layout(self) -> BlockMatrix:
        if self.X.size <= _MAX_SMALL_VALUES:
            X = as_readonly_contiguous(self.X, self.dtype)
        elif self.X.dtype.isnative and self.X.dtype.char in _KERNEL_DTYPE_CHARS and self.X.flags.aligned:
            X = self.X.view()
            X.flags.writeable = False
        else:
            return self
        return _ViewMatrix(X, self.weight, self.dtype, self.first_row)

    @property
    def _default_block_rows(self) -> int:
        return max(_BLOCK_VALUES // max(self.shape[1], 1), _MIN_BLOCK_ROWS)

    def _read_block(self, rows: slice) -> Array:
        """Return the values that `fold` passes to its step."""
        return self._convert_rows(rows)

    def _read_weight(self, rows: slice | IntArray) -> FloatArray | None:
        return None if self.weight is None else as_readonly_contiguous(self.weight[rows], np.float64)

    def _convert_rows(self, rows: slice | IntArray) -> Array:
        """Return rows as a read-only C-contiguous array of `dtype`."""
        values = self.X[rows]
        if self.X.size > _MAX_SMALL_VALUES:
            values = to_c_order(values)
        return as_readonly_contiguous(values, self.dtype)


class _ViewMatrix(ArrayMatrix):
    """A read-only array whose blocks are views, without conversion."""

    def with_stored_layout(self) -> BlockMatrix:
        return self

    def _read_block(self, rows: slice) -> Array:
        return self.X[rows]
