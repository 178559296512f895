"""8-bit codes of residuals, whose integer dot products bound Euclidean distances.

A row's *residual* x is its scaled offset from a center. Its *code* is x / s rounded to integers, for a step s
of its own. With e as the norm of x - s code, the Cauchy-Schwarz inequality gives

    |x·x' - s s' code·code'| <= e |x'| + (|x| + e) e'.

Products are summed in 16 bits, which is four times as fast as float32. To keep those sums exact, the columns
are split into *stages*, each stage has two sums (see `simd_bytes`), and s limits a code's norm in each sum.
A *word* is an int32 with the codes of four consecutive columns.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from covey._algorithms.error_bounds import MAX_SQ_NORM, bound_dot_error
from covey._algorithms.neighbors.kdtree import allocate_aligned
from covey._backend import simd
from covey._backend.jit import inline_kernel, kernel
from covey._backend.simd_bytes import add_halves, multiply_add_bytes, round_to_integers, store_bytes
from covey._utils.arrays import FloatArray, IntArray

# Rows per tile of codes, and per batch: two of the widest SIMD vectors of words.
TILE_ROWS = 32
# The terms that describe a code. HALF_SQ_NORM is reduced and ERROR is increased to cover float32 rounding.
STEP, HALF_SQ_NORM, NORM, ERROR = range(4)

# Longer stages need fewer conversions of the sums, and force larger steps.
_STAGE_WORDS = 48
_STAGE_COLUMNS = 4 * _STAGE_WORDS
# A batch stores code + _MAX_CODE as unsigned bytes. Two products then fit in an int16: 2 * 180 * 90 < 2**15.
_MAX_CODE = 90
# Rounding the 96 columns of one sum adds under 5 to this norm, and 181² < 2**15.
_MAX_SUM_NORM = 176
# Keeps 1 / step finite. Added to each norm and error, it also covers their underflow.
_MIN_STEP = 1e-15
# The allowance for centering, scaling, and the operations that combine the terms into a bound.
_N_EXTRA_ROUNDINGS = 32
# The columns that a residual is padded to a multiple of: the widest SIMD vector of float32.
_PADDING = 16
# 1 for the columns that belong to the low sum of a stage.
_IS_LOW_COLUMN = np.tile(np.array([1, 1, 0, 0], np.float32), _PADDING // 4)


class CodeBatch(NamedTuple):
    """Scratch arrays for the codes of up to TILE_ROWS rows, which are indexed by lane."""

    residual: FloatArray  # The row being encoded, padded with zeros.
    words: IntArray  # Unsigned codes, by stage, lane and word. It is flat, so that its strides are constants.
    terms: FloatArray  # (4, TILE_ROWS)
    dots: FloatArray  # (TILE_ROWS, TILE_ROWS): dot products with the codes of a tile.
    is_low_column: FloatArray


def allocate_batch(n_columns: int) -> CodeBatch:
    n_padded_columns = math.ceil(n_columns / _PADDING) * _PADDING
    residual = allocate_aligned((n_padded_columns,), np.float32)
    residual[:] = 0
    return CodeBatch(
        residual=residual,
        words=np.zeros(math.ceil(n_columns / _STAGE_COLUMNS) * TILE_ROWS * _STAGE_WORDS, np.int32),
        terms=np.zeros((4, TILE_ROWS), np.float32),
        dots=allocate_aligned((TILE_ROWS, TILE_ROWS), np.float32),
        is_low_column=_IS_LOW_COLUMN,
    )


def allocate_tiles(n_tiles: int, n_columns: int) -> tuple[IntArray, FloatArray]:
    """Return arrays for the words and the terms of tiles, with the rows along the last axis.

    A tile holds signed codes. Before each stage is a word of initial sums, which cancel a batch's offset.
    """
    n_words = math.ceil(n_columns / 4) + math.ceil(n_columns / _STAGE_COLUMNS)
    words = allocate_aligned((n_tiles, n_words, TILE_ROWS), np.int32)
    return words, allocate_aligned((n_tiles, 4, TILE_ROWS), np.float32)


@kernel(_nrt=False)
def encode_tiles(
    X: FloatArray, center: FloatArray, scale: float, batch: CodeBatch, words: IntArray, terms: FloatArray
) -> float:
    """Write the codes of X to tiles, padded with the last row. Return the largest norm, or NaN."""
    max_norm = 0.0
    n_words = (X.shape[1] + 3) // 4
    for i in range(len(words) * TILE_ROWS):
        tile, lane = divmod(i, TILE_ROWS)
        load_residual(X, min(i, len(X) - 1), center, scale, batch.residual)
        encode_residual(batch, lane)
        max_norm = np.maximum(max_norm, batch.terms[NORM, lane])
        for term in range(4):
            terms[tile, term, lane] = batch.terms[term, lane]
        for stage in range(words.shape[1] - n_words):
            stage_start = stage * (_STAGE_WORDS + 1)
            low_sum = np.int64(0)
            high_sum = np.int64(0)
            for j in range(min(_STAGE_WORDS, n_words - stage * _STAGE_WORDS)):
                word = np.int64(batch.words[(stage * TILE_ROWS + lane) * _STAGE_WORDS + j])
                low_sum += (word & 0xFF) + (word >> 8 & 0xFF) - 2 * _MAX_CODE
                high_sum += (word >> 16 & 0xFF) + (word >> 24 & 0xFF) - 2 * _MAX_CODE
                # Subtract _MAX_CODE from each byte, without a borrow between bytes.
                words[tile, stage_start + 1 + j, lane] = (word + (0x80 - _MAX_CODE) * 0x01010101) ^ 0x80808080
            initial_sums = (-_MAX_CODE * low_sum & 0xFFFF) | -_MAX_CODE * high_sum << 16
            words[tile, stage_start, lane] = initial_sums
    return max_norm


@inline_kernel
def load_residual(X: FloatArray, i: int, center: FloatArray, scale: float, residual: FloatArray) -> None:
    factor = center.dtype.type(scale)
    for column in range(np.uintp(len(center))):
        residual[column] = (X[np.uintp(i), column] - center[column]) * factor


@inline_kernel
def encode_residual(batch: CodeBatch, lane: int) -> None:
    """Write the code and terms of `batch.residual` to a lane. If its norm may overflow, the terms are NaN."""
    residual = batch.residual
    width = simd.get_lane_count(residual)
    zero = simd.splat(residual, 0.0)
    magnitudes = zero
    sq_norm = 0.0
    max_sum_sq_norm = 0.0
    for stage_start in range(0, len(residual), _STAGE_COLUMNS):
        squares = zero
        for column in range(stage_start, min(stage_start + _STAGE_COLUMNS, len(residual)), width):
            values = simd.load(residual, column)
            squares = simd.add_square(squares, values)
            magnitudes = simd.maximum(magnitudes, simd.absolute(values))
        stage_sq_norm = simd.reduce_sum(squares)
        low_sq_norm = simd.reduce_sum(squares * simd.load(batch.is_low_column, 0))
        max_sum_sq_norm = max(max_sum_sq_norm, low_sq_norm, stage_sq_norm - low_sq_norm)
        sq_norm += stage_sq_norm
    if not sq_norm < MAX_SQ_NORM:
        for term in range(4):
            batch.terms[term, lane] = np.nan
        return

    step = max(simd.reduce_max(magnitudes) / _MAX_CODE, np.sqrt(max_sum_sq_norm) / _MAX_SUM_NORM, _MIN_STEP)
    inverse_step = simd.splat(residual, 1 / step)
    offset = simd.splat(residual, _MAX_CODE)
    sq_errors = zero
    for stage_start in range(0, len(residual), _STAGE_COLUMNS):
        byte_offset = stage_start * TILE_ROWS + lane * _STAGE_COLUMNS - stage_start
        for column in range(stage_start, min(stage_start + _STAGE_COLUMNS, len(residual)), width):
            values = simd.load(residual, column) * inverse_step
            codes = round_to_integers(values)
            sq_errors = simd.add_square(sq_errors, values - codes)
            store_bytes(batch.words, byte_offset + column, codes + offset)
    rounding = bound_dot_error(len(residual), _N_EXTRA_ROUNDINGS)
    norm = np.sqrt(sq_norm) * (1 + rounding) + _MIN_STEP
    batch.terms[STEP, lane] = step
    batch.terms[HALF_SQ_NORM, lane] = sq_norm * (0.5 - rounding)
    batch.terms[NORM, lane] = norm
    batch.terms[ERROR, lane] = step * np.sqrt(simd.reduce_sum(sq_errors)) + rounding * norm + _MIN_STEP


@kernel(_nrt=False, no_cpython_wrapper=True)
def multiply_codes(
    batch_words: IntArray, n_lanes: int, tiles: IntArray, tile: int, n_rows: int, dots: FloatArray
) -> None:
    """Write the dot products of a batch's first `n_lanes` codes and a tile's first `n_rows` to `dots`.

    The inner loop accumulates four lanes by two vectors of rows in registers.
    """
    width = simd.get_lane_count(tiles)
    tile_words = tiles.shape[1]
    for j in range(0, n_rows, 2 * width):
        for lane in range(0, n_lanes, 4):
            offset = tile * tile_words * TILE_ROWS + j
            first_word = lane * _STAGE_WORDS
            for stage_start in range(0, tile_words, _STAGE_WORDS + 1):
                n_words = min(_STAGE_WORDS, tile_words - stage_start - 1)
                sums0 = sums1 = sums2 = sums3 = simd.load(tiles, offset), simd.load(tiles, offset + width)
                offset += TILE_ROWS
                for word in range(first_word, first_word + n_words):
                    codes = simd.load(tiles, offset), simd.load(tiles, offset + width)
                    sums0 = _accumulate_products(batch_words, word, codes, sums0)
                    sums1 = _accumulate_products(batch_words, word + _STAGE_WORDS, codes, sums1)
                    sums2 = _accumulate_products(batch_words, word + 2 * _STAGE_WORDS, codes, sums2)
                    sums3 = _accumulate_products(batch_words, word + 3 * _STAGE_WORDS, codes, sums3)
                    offset += TILE_ROWS
                _store_sums(dots, lane * TILE_ROWS + j, sums0, stage_start > 0)
                _store_sums(dots, (lane + 1) * TILE_ROWS + j, sums1, stage_start > 0)
                _store_sums(dots, (lane + 2) * TILE_ROWS + j, sums2, stage_start > 0)
                _store_sums(dots, (lane + 3) * TILE_ROWS + j, sums3, stage_start > 0)
                first_word += TILE_ROWS * _STAGE_WORDS


@inline_kernel
def _accumulate_products(batch_words: IntArray, word: int, codes: Any, sums: Any) -> Any:
    words = simd.splat(batch_words, batch_words[np.uintp(word)])
    return multiply_add_bytes(words, codes[0], sums[0]), multiply_add_bytes(words, codes[1], sums[1])


@inline_kernel
def _store_sums(dots: FloatArray, offset: int, sums: Any, accumulate: bool) -> None:
    width = simd.get_lane_count(dots)
    totals0 = add_halves(sums[0])
    totals1 = add_halves(sums[1])
    if accumulate:
        totals0 = totals0 + simd.load(dots, offset)
        totals1 = totals1 + simd.load(dots, offset + width)
    simd.store(dots, offset, totals0)
    simd.store(dots, offset + width, totals1)
