"""A batch holds in memory what has been written to the store and is not yet on the disk."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streams.block import SECOND_NS, Floats, Times
from twin.results import (
    AlarmEvent,
    Capture,
    Estimates,
    Indicator,
    Results,
    SensorHealth,
    Series,
    Statistics,
    Wind,
)
from twin.store import parts
from twin.store.history import STORED_WIDTHS_S, WIND_AXIS, SeriesHistory, extremes_key


class Signals(NamedTuple):
    """Some series that have a history. The arrays are (times, series)."""

    time_ns: Times
    keys: tuple[Series, ...]  # as in the table `extremes`
    value: Floats
    std: Floats


@dataclass
class StoreBatch:
    """Data that becomes one Parquet file of each kind, and one SQLite transaction.

    Writing a batch to the disk a second time changes nothing.
    """

    number: int = -1
    expendable: bool = False  # see `StoreWriter.seal`
    raw: list[parts.Raw] = field(default_factory=list)
    refused: list[parts.Refused] = field(default_factory=list)
    estimates: list[Estimates] = field(default_factory=list)  # of any quantities
    wind: list[Wind] = field(default_factory=list)
    statistics: list[Statistics] = field(default_factory=list)
    health: list[SensorHealth] = field(default_factory=list)
    captures: list[Capture] = field(default_factory=list)
    indicators: list[Indicator] = field(default_factory=list)
    events: list[AlarmEvent] = field(default_factory=list)  # stored at once, and here only for its records

    def add(self, results: Results) -> None:
        self.events += results.alarms
        self.estimates += results.outputs
        self.wind += results.wind
        self.statistics += results.statistics
        self.health += results.health
        self.captures += results.captures
        self.indicators += results.indicators

    def near(self, start_ns: int, end_ns: int) -> "StoreBatch":
        """Returns the samples, and those pieces of the estimates and the wind that reach into a range."""

        def reaches(time_ns: Times) -> bool:
            return bool(len(time_ns) and time_ns[0] < end_ns and time_ns[-1] >= start_ns)

        return StoreBatch(
            raw=self.raw,
            refused=self.refused,
            estimates=[estimates for estimates in self.estimates if reaches(estimates.time_ns)],
            wind=[wind for wind in self.wind if reaches(wind.time_ns)],
        )

    def copy(self) -> "StoreBatch":
        """Returns a copy that another thread can read while this batch grows."""
        return StoreBatch(**{name: copy(content) for name, content in vars(self).items()})

    def kinds(self) -> list[parts.Kind]:
        """Returns the kinds of Parquet file that this batch may have rows for."""
        return ["refused", "raw", *dict.fromkeys(estimates.quantity for estimates in self.estimates), "wind"]

    def tables(self, kind: parts.Kind) -> Iterator[pa.Table]:
        """Returns the rows of one kind, as tables that are not empty."""
        if kind == "raw":
            return filter(len, parts.raw_tables(parts.sample_groups(self.raw)))
        if kind == "refused":
            return filter(len, parts.refused_tables(self.refused))
        if kind == "wind":
            return filter(len, parts.wind_tables(self.wind))
        return filter(len, parts.estimate_tables(self.estimates, kind))

    def span(self, kind: parts.Kind) -> tuple[int, int] | None:
        """Returns the first and the last time of one kind, or None if there is none."""
        if kind == "raw":
            pieces = [block.time_ns for _, block in self.raw]
        elif kind == "refused":
            pieces = [time_ns for _, time_ns in self.refused]
        elif kind == "wind":
            pieces = [wind.time_ns for wind in self.wind]
        else:
            pieces = [estimates.time_ns for estimates in parts.of_quantity(self.estimates, kind)]
        time_ns = np.concatenate([np.empty(0, np.int64), *pieces])
        return (int(time_ns.min()), int(time_ns.max())) if len(time_ns) else None

    def signals(self) -> Iterator[Signals]:
        """Yields all that has a history: every output, and the speed of the wind."""
        for estimates in parts.joined(self.estimates):
            keys = tuple(extremes_key(estimates.quantity, series) for series in estimates.series)
            yield Signals(estimates.time_ns, keys, estimates.value, estimates.std)
        if self.wind:
            time_ns = np.concatenate([wind.time_ns for wind in self.wind])
            speed_m_s = np.concatenate([wind.speed_m_s for wind in self.wind])
            keys = tuple(Series(name, WIND_AXIS) for name in self.wind[0].sensors)
            yield Signals(time_ns, keys, speed_m_s, np.zeros_like(speed_m_s))

    def extreme_rows(self) -> Iterator[tuple[object, ...]]:
        """Yields the rows for the table `extremes`, without the day of storing."""
        for time_ns, keys, value, std in self.signals():
            for width_s in STORED_WIDTHS_S:
                history = SeriesHistory.of(time_ns, value, value, std, width_s * SECOND_NS)
                for row, column in zip(*np.nonzero(np.isfinite(history.low)), strict=True):
                    figures = (
                        float(array[row, column]) for array in (history.low, history.high, history.std)
                    )
                    yield width_s, *keys[column], int(history.time_ns[row]), *figures

    def statistic_rows(self) -> Iterator[tuple[object, ...]]:
        """Yields the rows for the table `statistics`, without the day of storing."""
        for period in self.statistics:
            arrays = (period.count, period.mean, period.std, period.low, period.high)
            for name, *figures in zip(period.names, *(array.tolist() for array in arrays), strict=True):
                yield int(period.start_ns), int(period.end_ns), period.of, *name, *figures
