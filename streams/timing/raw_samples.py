"""The samples behind the rows of the grid, at their own rate.

A row's value is filtered against aliasing, so it lacks all that is faster than about half the grid's rate.
Peaks, variances and spectra need the samples themselves. Each sample belongs to the row that is nearest.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streams.block import Block, Floats, Times, positions
from streams.compiled import compiled

# The rate is taken over two runs of this many intervals. The faster counts, as one may hold an outage.
_RATE_INTERVALS = 4


class RawSamples(NamedTuple):
    """The samples of one time base that belong to some consecutive rows, without their jitter and spikes."""

    block: Block
    starts: Times  # (rows + 1,): the samples of row k are `starts[k]` up to `starts[k + 1]`
    rate_hz: Floats  # (rows,): of the latest samples; NaN until there are enough

    @classmethod
    def of(cls, timebase: Block, edges_ns: Times) -> "RawSamples":
        """Row k takes the samples after `edges_ns[k]`, up to and including `edges_ns[k + 1]`."""
        starts, rate_hz = timebase.time_ns.searchsorted(edges_ns, "right"), np.empty(len(edges_ns) - 1)
        _measure_rates(timebase.time_ns, starts, rate_hz)
        return cls(timebase.rows(slice(starts[0], starts[-1])), starts - starts[0], rate_hz)

    def by_sample(self, by_row: Floats) -> Floats:
        """Repeats each row of (rows, channels) for its samples."""
        return by_row.T.repeat(self.starts[1:] - self.starts[:-1], axis=1).T

    def part(self, rows: slice) -> "RawSamples":
        first, stop, _ = rows.indices(len(self.rate_hz))
        starts = self.starts[first : stop + 1]
        return RawSamples(
            self.block.rows(slice(starts[0], starts[-1])), starts - starts[0], self.rate_hz[rows]
        )


@dataclass(frozen=True, eq=False)
class WithinRows:
    """How each row's samples lie about the row's value. The arrays are (rows, channels).

    The first four are 0 where a row has no sample. Being relative, they apply as well to rows that have lost
    their zeros or their faulty readings.
    """

    mean: Floats
    low: Floats
    high: Floats
    variance: Floats  # about `mean`
    rate_hz: Floats
    samples: Sequence[RawSamples]
    rows: Block  # as they were aligned

    @classmethod
    def of(cls, rows: Block, samples: Sequence[RawSamples], channels: Collection[str]) -> "WithinRows":
        """Summarises the time bases that hold any of these `channels`, and leaves 0 for the others."""
        figures, rate_hz = np.zeros((4, *rows.values.shape)), np.full(rows.values.shape, np.nan)
        for raw in samples:
            if names := tuple(filter(channels.__contains__, raw.block.channels)):
                columns, _ = positions(rows.channels, names)
                values = raw.block.values if names == raw.block.channels else raw.block.columns(names)
                rate_hz[:, columns] = raw.rate_hz[:, None]
                _summarise(np.ascontiguousarray(values.T), raw.starts, rows.values, columns, figures)
        mean, low, high, variance = figures
        return cls(mean, low, high, variance, rate_hz, samples, rows)


@compiled
def _measure_rates(time_ns: Times, starts: Times, rate_hz: Floats) -> None:
    for row in range(len(rate_hz)):
        last = starts[row + 1] - 1
        middle, first = last - _RATE_INTERVALS, last - 2 * _RATE_INTERVALS
        if first < 0:
            rate_hz[row] = np.nan
        else:
            span_ns = min(time_ns[last] - time_ns[middle], time_ns[middle] - time_ns[first])
            rate_hz[row] = _RATE_INTERVALS * 1e9 / max(span_ns, 1)


@compiled
def _summarise(
    by_channel: Floats, starts: Times, rows: Floats, columns: NDArray[np.intp], figures: Floats
) -> None:
    """Fills these `columns` of the mean, the lowest, the highest and the variance (4, rows, channels)."""
    for row in range(len(rows)):
        for channel, column in enumerate(columns):
            samples, value = by_channel[channel, starts[row] : starts[row + 1]], rows[row, column]
            if len(samples) and math.isfinite(value):
                total, squares, low, high = 0.0, 0.0, np.inf, -np.inf
                for index in range(len(samples)):
                    relative = samples[index] - value
                    total, squares = total + relative, squares + relative * relative
                    low, high = min(low, relative), max(high, relative)
                mean = total / len(samples)
                figures[0, row, column], figures[1, row, column], figures[2, row, column] = mean, low, high
                figures[3, row, column] = max(squares / len(samples) - mean * mean, 0.0)
