"""Finds sinusoids in a residual, by a binned Fourier transform along each of many arguments."""

from itertools import combinations, islice

import numpy as np

from covey._algorithms.symbolic_regression.basis_library import generate_monomials
from covey._algorithms.symbolic_regression.formula import (
    ANGLE,
    ONE,
    RADIUS,
    SIN,
    Node,
    make_call,
    make_column,
    make_sum,
)
from covey._algorithms.symbolic_regression.tape import evaluate_formulas
from covey._utils.arrays import FloatArray

# The zero-padding factor, which refines the frequency grid.
_OVERSAMPLING = 4
# The lowest frequency, in cycles over the range of an argument.
_MIN_CYCLES = 0.4
# Columns get a fine grid. Compound arguments are many, so they get a coarse one.
_MIN_COLUMN_BINS = 512
_COMPOUND_BINS = 128
# These bound the number of compound arguments.
_MAX_MONOMIALS_SCANNED = 400
_MAX_MONOMIALS = 40
_MAX_POLAR_COLUMNS = 3


class Periodogram:
    """Searches the columns, and simple formulas of them, for a sinusoid of any frequency and phase."""

    def __init__(self, X: FloatArray) -> None:
        columns = [make_column(index) for index in range(X.shape[1])]
        monomials = islice(generate_monomials(len(columns)), _MAX_MONOMIALS_SCANNED)
        compounds = list(filter(_is_slowly_varying, monomials))[:_MAX_MONOMIALS]
        for pair in combinations(columns[:_MAX_POLAR_COLUMNS], 2):
            compounds += [make_call(RADIUS, *pair), make_call(ANGLE, *pair)]
        self._transforms = [
            _BinnedTransform(columns, X, max(2 * len(X), _MIN_COLUMN_BINS)),
            _BinnedTransform(compounds, X, _COMPOUND_BINS),
        ]

    def find_peaks(self, signal: FloatArray) -> list[tuple[float, Node]]:
        """Return the approximate R² and the formula of the best sinusoid of a column, and of a compound."""
        return [transform.find_peak(signal) for transform in self._transforms if transform.arguments]


def _is_slowly_varying(monomial: Node) -> bool:
    """Return whether a monomial is not a raw column, and its degree suits a sinusoid's argument."""
    powers = [power for _, power in monomial.operands]
    return powers != [1] and sum(map(abs, powers)) <= 3 and sum(powers) >= 0


class _BinnedTransform:
    """A nonuniform Fourier transform along each argument, by rounding its values to equal bins."""

    def __init__(self, arguments: list[Node], X: FloatArray, min_bins: int) -> None:
        values = evaluate_formulas(arguments, X)
        spans = np.ptp(values, axis=1)
        usable = np.flatnonzero((spans > 0) & (spans < np.inf))
        values = values[usable]
        spans = spans[usable]
        self.arguments = [arguments[index] for index in usable]
        self.n_bins = 1 << (min_bins - 1).bit_length()
        self.minima = values.min(axis=1)
        self.bin_widths = spans / (self.n_bins - 1)
        bins = np.rint((values - self.minima[:, None]) / self.bin_widths[:, None]).astype(np.intp)
        self.bins = (bins + self.n_bins * np.arange(len(usable))[:, None]).ravel()
        # Evenly spaced values cannot tell a frequency from its aliases, so stop at the Nyquist frequency.
        spacings = np.diff(np.sort(values, axis=1), axis=1)
        is_distinct = spacings > 1e-6 * self.bin_widths[:, None]
        min_spacings = np.where(is_distinct, spacings, np.inf).min(axis=1, initial=np.inf)
        max_cycles = np.minimum(spans / (2 * min_spacings), self.n_bins / 4)
        cycles = np.arange(_OVERSAMPLING * self.n_bins // 2 + 1) / _OVERSAMPLING
        self.is_in_band = (cycles >= _MIN_CYCLES) & (cycles <= max_cycles[:, None])

    def find_peak(self, signal: FloatArray) -> tuple[float, Node]:
        n_arguments = len(self.arguments)
        fft_length = _OVERSAMPLING * self.n_bins
        sums = np.bincount(self.bins, np.tile(signal, n_arguments), n_arguments * self.n_bins)
        spectrum = np.fft.rfft(sums.reshape(n_arguments, -1).astype(np.float32), fft_length)
        amplitudes = np.abs(spectrum) * self.is_in_band
        index, peak = np.unravel_index(amplitudes.argmax(), amplitudes.shape)
        frequency = 2 * np.pi * peak / (fft_length * self.bin_widths[index])
        phase = np.angle(spectrum[index, peak]).item() + np.pi / 2 - frequency * self.minima[index]
        argument = make_sum((self.arguments[index], float(frequency)), (ONE, float(phase % (2 * np.pi))))
        r2 = float(2 * amplitudes[index, peak] ** 2 / (len(signal) * (signal @ signal)))
        return r2, make_call(SIN, argument)
