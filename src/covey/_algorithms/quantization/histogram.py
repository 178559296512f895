"""A color histogram of bounded size: exact while the colors fit, then with progressively coarser bins."""

import math
from itertools import accumulate
from operator import and_

import numpy as np

from covey._algorithms.quantization.color_spaces import OPAQUE_ALPHA_BITS, hash_pixel, load_pixel
from covey._backend.jit import inline_kernel, kernel
from covey._backend.thread_pool import fold_tasks
from covey._utils.arrays import Array, IntArray

# The key mask of each level. Each clears one more low bit, of alpha, blue, red and green in turn.
_KEY_MASKS = list(
    accumulate((~(1 << bit + shift) for bit in range(8) for shift in (24, 16, 0, 8)), and_, initial=-1)
)
# The columns of a bin: its key, its pixel count, and its sums of red, green, blue and alpha.
_KEY = 0
_COUNT = 1
_SUMS = 2
_N_COLUMNS = 6
# Every block has its own histogram to merge, so blocks are few and large.
_MIN_BLOCK_PIXELS = 2**18
_MAX_BLOCKS = 16


class ColorHistogram:
    """A hash table of at most `capacity` bins, at the finest level that fits. Level 0 is exact.

    `capacity` must be below 65,535, because the table stores bin numbers as uint16.
    """

    def __init__(self, capacity: int, level: int = 0) -> None:
        self.capacity = capacity
        self._reset_table(level)

    @classmethod
    def from_pixels(cls, pixels: Array, capacity: int) -> "ColorHistogram":
        """Count an array of shape (height, width, n_channels)."""
        pixels = pixels.reshape(-1, pixels.shape[2])
        blocks = np.array_split(pixels, min(math.ceil(len(pixels) / _MIN_BLOCK_PIXELS), _MAX_BLOCKS))
        return fold_tasks(lambda i: cls(capacity)._add_pixels(blocks[i]), len(blocks), cls.add_histogram)

    @property
    def bins(self) -> IntArray:
        return self._bins[: self._n_bins]

    @property
    def counts(self) -> IntArray:
        return self.bins[:, _COUNT]

    @property
    def colors(self) -> Array:
        """The mean color of each bin, as RGBA bytes."""
        return np.rint(self.bins[:, _SUMS:] / self.counts[:, None]).astype(np.uint8)

    def add_histogram(self, other: "ColorHistogram") -> "ColorHistogram":
        """Add the counts of `other` in place, and return self."""
        if other.level > self.level:
            self._set_level(other.level)
        self._add_bins(other.bins)
        return self

    def _reset_table(self, level: int) -> None:
        self.level = level
        self._n_bins = 0
        self._bins = np.empty((self.capacity + 1, _N_COLUMNS), np.int64)  # The extra row takes an overflow.
        # A slot holds a bin index + 1, or 0 if empty. The load factor is at most about 1/4.
        self._slots = np.zeros(4 << (self.capacity - 1).bit_length(), np.uint16)

    def _set_level(self, level: int) -> None:
        bins = self.bins
        self._reset_table(level)
        self._add_bins(bins)

    def _add_bins(self, bins: IntArray) -> None:
        while len(bins):
            mask = _KEY_MASKS[self.level]
            n_added, self._n_bins = _insert_bins(bins, mask, self._slots, self._bins, self._n_bins)
            bins = bins[n_added:]
            if self._n_bins > self.capacity:
                self._set_level(self.level + 1)

    def _add_pixels(self, pixels: Array) -> "ColorHistogram":
        while len(pixels):
            mask = _KEY_MASKS[self.level]
            n_added, self._n_bins = _insert_pixels(
                pixels.reshape(-1), pixels.shape[1], mask, self._slots, self._bins, self._n_bins
            )
            pixels = pixels[n_added:]
            if self._n_bins > self.capacity:
                self._set_level(self.level + 1)
        return self


@inline_kernel
def _find_or_create_bin(key: int, slots: Array, bins: IntArray, n_bins: int) -> int:
    """Return the index of the bin with `key`, by linear probing. A new bin gets index `n_bins`."""
    slot = hash_pixel(key)
    while True:
        slot &= len(slots) - 1
        index = slots[np.uint64(slot)] - 1
        if index < 0:
            slots[slot] = n_bins + 1
            bins[n_bins, _KEY] = key
            for column in range(_COUNT, _N_COLUMNS):
                bins[n_bins, column] = 0
            return n_bins
        if bins[np.uint64(index), _KEY] == key:
            return index
        slot += 1


@kernel
def _insert_pixels(
    values: Array, n_channels: int, mask: int, slots: Array, bins: IntArray, n_bins: int
) -> tuple[int, int]:
    """Insert pixels until they end or `bins` is full. Return the number inserted and the new `n_bins`."""
    n_pixels = len(values) // n_channels
    for i in range(n_pixels):
        pixel = load_pixel(values, n_channels, i)
        # No mask clears bits 32 and 33, so opaque, translucent and transparent pixels never share a bin.
        key = pixel & mask | (pixel >= OPAQUE_ALPHA_BITS) << 32 | (pixel == 0) << 33
        index = _find_or_create_bin(key, slots, bins, n_bins)
        bins[np.uint64(index), _COUNT] += 1
        for channel in range(4):
            bins[np.uint64(index), _SUMS + channel] += pixel >> 8 * channel & 255
        n_bins += index == n_bins
        if n_bins == len(bins):
            return i + 1, n_bins
    return n_pixels, n_bins


@kernel
def _insert_bins(source: IntArray, mask: int, slots: Array, bins: IntArray, n_bins: int) -> tuple[int, int]:
    """Like `_insert_pixels`, for bins of the same or a finer level."""
    for i in range(len(source)):
        index = _find_or_create_bin(source[i, _KEY] & mask, slots, bins, n_bins)
        for column in range(_COUNT, _N_COLUMNS):
            bins[index, column] += source[i, column]
        n_bins += index == n_bins
        if n_bins == len(bins):
            return i + 1, n_bins
    return len(source), n_bins
