"""The covariance of a sliding window of rows, gathered in memory that does not grow with the record."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.linalg.blas import dger

from fem.modal import Floats

_SEGMENTS_AT_ONCE = 16  # so that their spectra stay in the cache


class WindowMoments:
    """Accumulates the covariance of a block Hankel matrix, whose columns are windows of `width` gapless rows.

    Only the products with a window's first row are summed row by row. The others differ from those by what
    enters and leaves at the two ends of each unbroken run, so the result is exact at 1 / `width` of the cost.
    """

    def __init__(self, channels: int, width: int) -> None:
        self.channels, self.width = channels, width
        self.windows = 0
        self._carried = np.empty((0, channels))
        self._sums = np.zeros((width, channels))
        self._products = np.zeros((width, channels, channels))
        self._ends = np.zeros(((width - 1) * channels,) * 2, order="F")
        # These are the sum and the sum of squares of the power, over segments that are one window long.
        self._power = np.zeros((2, channels))
        self._segments = 0

    def add(self, rows: Floats) -> None:
        """Adds `rows` (rows, channels), which follow those added before. A row with a NaN is a gap."""
        rows = np.concatenate([self._carried, rows])
        self._carried = rows[1 - self.width :].copy()
        is_whole = np.isfinite(rows).all(axis=1)
        edges = np.flatnonzero(np.diff(is_whole, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2):
            if stop - start >= self.width:
                self._add_run(rows[start:stop])

    def _add_run(self, run: Floats) -> None:
        count = len(run) - self.width + 1
        self.windows += count
        self._sums += np.ones(count) @ run[:count]
        self._sums[1:] += np.cumsum(run[count:] - run[: self.width - 1], axis=0)
        self._products += _lagged_products(run, self.width)
        for sign, end in ((-1, run[: self.width - 1].ravel()), (1, run[count:].ravel())):
            self._ends = dger(sign, end, end, a=self._ends, overwrite_a=True)

        changes = np.diff(run[: (len(run) - 1) // self.width * self.width + 1], axis=0)
        by_segment = changes.reshape(-1, self.width, self.channels)
        power = np.einsum("src,src->sc", by_segment, by_segment) / self.width
        self._power += [power.sum(axis=0), np.square(power).sum(axis=0)]
        self._segments += len(power)

    @property
    def effective_windows(self) -> float:
        """The record's worth in windows of steady vibration. A few strong bursts lower it.

        It is windows × (Σ p)² / (n Σ p²), for the power p of n segments: Kish's effective sample size.
        """
        total, of_squares = self._power[:, self._power[1] > 0]
        if not total.size:
            return 0.0
        return self.windows * float(np.median(total**2 / (self._segments * of_squares)))

    def covariance(self) -> Floats:
        """Returns the covariance of a window, (width, channels, width, channels)."""
        width, channels = self.width, self.channels
        ends = np.ascontiguousarray(self._ends).reshape(width - 1, channels, width - 1, channels)
        products = np.empty((width, channels, width, channels))
        products[0] = self._products.transpose(1, 0, 2)
        products[:, :, 0] = self._products.transpose(0, 2, 1)
        for row in range(1, width):
            products[row, :, 1:] = products[row - 1, :, :-1] + ends[row - 1]
        mean = self._sums / self.windows
        return products / self.windows - np.multiply.outer(mean, mean)


def _lagged_products(run: Floats, width: int) -> Floats:
    """The sums Σ y[t] y[t + lag]ᵀ (width, channels, channels), over each t at which a whole window begins.

    They are cross-correlations of short segments, which are summed as spectra (the overlap-save method).
    """
    length, count = 4 << (width - 1).bit_length(), len(run) - width + 1
    hop = length - width + 1
    signals = np.zeros((run.shape[1], len(run) + -count % hop))
    signals[:, : len(run)] = run.T
    segments = sliding_window_view(signals, length, axis=1)[:, ::hop].swapaxes(0, 1)
    spectra = np.zeros((length // 2 + 1, len(signals), len(signals)), complex)
    for start in range(0, len(segments), _SEGMENTS_AT_ONCE):
        later = segments[start : start + _SEGMENTS_AT_ONCE]
        row = hop * np.arange(start, start + len(later))[:, None, None] + np.arange(length)
        first = later * ((row < count) & (np.arange(length) < hop))
        of_first, of_later = (np.ascontiguousarray(fft.rfft(each).T) for each in (first, later))
        spectra += of_first.conj() @ of_later.mT
    return np.asarray(fft.irfft(spectra, length, axis=0)[:width])
