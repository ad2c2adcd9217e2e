"""What has been written to the store and is not yet on the disk."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from streams.block import SECOND_NS, Floats, Times
from twin.results import Capture, Estimates, SensorHealth, Series, Statistics, Wind
from twin.store import parts
from twin.store.extremes import WIDTHS_S, widened

WIND_AXIS = "speed"

Curves = tuple[Times, tuple[Series, ...], Floats, Floats]  # values and their std are (times, series)


@dataclass
class Batch:
    """It becomes one file of each kind and one transaction. Writing it again changes nothing."""

    number: int = -1
    expendable: bool = False
    raw: list[parts.Raw] = field(default_factory=list)
    estimates: list[Estimates] = field(default_factory=list)
    wind: list[Wind] = field(default_factory=list)
    statistics: list[Statistics] = field(default_factory=list)
    health: list[SensorHealth] = field(default_factory=list)
    captures: list[Capture] = field(default_factory=list)

    def copy(self) -> "Batch":
        """One that another thread can read while this one grows."""
        return Batch(**{name: copy(each) for name, each in vars(self).items()})

    def tables(self, kind: parts.Kind) -> Iterator[pa.Table]:
        tables = {
            "raw": parts.raw_tables(self.raw),
            "estimates": parts.estimate_tables(self.estimates),
            "wind": parts.wind_tables(self.wind),
        }
        return filter(len, tables[kind])

    def span(self, kind: parts.Kind) -> tuple[int, int] | None:
        pieces = [block for _, block in self.raw] if kind == "raw" else getattr(self, kind)
        time_ns = np.concatenate([np.empty(0, np.int64), *(each.time_ns for each in pieces)])
        return (int(time_ns.min()), int(time_ns.max())) if len(time_ns) else None

    def curves(self) -> Iterator[Curves]:
        """All that has a history: displacement, and the speed of the wind."""
        for each in parts.joined(self.estimates):
            yield each.time_ns, each.series, each.value_m, each.std_m
        if self.wind:
            speed = np.concatenate([wind.speed_m_s for wind in self.wind])
            series = tuple(Series(name, WIND_AXIS) for name in self.wind[0].sensors)
            yield np.concatenate([wind.time_ns for wind in self.wind]), series, speed, np.zeros_like(speed)

    def extreme_rows(self) -> Iterator[tuple[object, ...]]:
        for time_ns, series, values, std in self.curves():
            for width_s in WIDTHS_S:
                found = widened(time_ns, values, values, std, width_s * SECOND_NS)
                for row, column in zip(*np.nonzero(np.isfinite(found.low_m)), strict=True):
                    figures = (each[row, column] for each in (found.low_m, found.high_m, found.std_m))
                    yield width_s, *series[column], int(found.time_ns[row]), *map(float, figures)

    def statistic_rows(self) -> Iterator[tuple[object, ...]]:
        for each in self.statistics:
            figures = (array.tolist() for array in (each.count, each.mean, each.std, each.low, each.high))
            for name, *its in zip(each.names, *figures, strict=True):
                yield int(each.start_ns), int(each.end_ns), each.of, *name, *its
