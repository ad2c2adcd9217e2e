"""Ten-minute statistics of the channels, of the outputs of every quantity, and of the wind."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Annotated, ClassVar

import numpy as np

from models.filters.fir_integrator import PERIODS_OF_DELAY
from models.outputs import Quantity
from streams.block import SECOND_NS, Block, Floats, Times
from streams.stats.moments import RunningMoments
from streams.timing.raw_samples import WithinRows
from twin.config.site import Site
from twin.results import PERIOD_NS as PERIOD_NS
from twin.results import Estimates, Series, Statistics, Wind, statistics_group
from twin.util.components import Component


@dataclass
class _PeriodStart:
    """This is a base class so that the start comes first among the saved fields of a `Period`."""

    start_ns: Annotated[int, "start_ns"]


@dataclass
class Period(RunningMoments, _PeriodStart):
    """The running moments of one ten-minute period of the clock that is still open."""

    TAG: ClassVar[str] = "Period"


class GroupStatistics:
    """Gathers the statistics of one group of columns. Its `state` lists the open periods in order."""

    def __init__(self, group: str, names: tuple[tuple[str, str], ...]) -> None:
        self.group, self.names = group, names
        self.state: list[Period] = []

    def add(self, time_ns: Times, values: Floats, *spread: Floats) -> None:
        """`spread` is the lowest, the highest and the variance of the samples behind each value, if any."""
        if not self.names:
            return
        for number in range(int(time_ns[0]) // PERIOD_NS, int(time_ns[-1]) // PERIOD_NS + 1):
            start_ns = number * PERIOD_NS
            first, stop = time_ns.searchsorted((start_ns, start_ns + PERIOD_NS))
            if first < stop:
                period = self._period(start_ns)
                period.add(values[first:stop])
                if spread:
                    period.widen(*(figure[first:stop] for figure in spread))

    def close(self, until_ns: int | None) -> list[Statistics]:
        """Closes the periods that end by `until_ns`, or with None all of them."""
        closed, still_open = [], []
        for period in self.state:
            end_ns = period.start_ns + PERIOD_NS
            if until_ns is not None and until_ns < end_ns:
                still_open.append(period)
            elif period.count.any():
                figures = (period.count, period.mean, period.std, period.low, period.high)
                closed.append(Statistics(period.start_ns, end_ns, self.group, self.names, *figures))
        self.state = still_open
        return closed

    def component(self) -> Component:
        names = [tuple(name) for name in self.names]
        return Component.of(f"statistics/{self.group}", self, list[Period], names)

    def _period(self, start_ns: int) -> Period:
        index = bisect_left(self.state, start_ns, key=attrgetter("start_ns"))
        if index == len(self.state) or self.state[index].start_ns != start_ns:
            self.state.insert(index, Period.empty(len(self.names), start_ns=start_ns))
        return self.state[index]


class PeriodStatistics:
    def __init__(
        self,
        site: Site,
        series: Mapping[Quantity, tuple[Series, ...]],
        anemometers: tuple[str, ...],
        has_late_estimates: bool,
    ) -> None:
        """With `has_late_estimates`, a period stays open for those of accelerometers that stand alone."""
        measured = {column: channel for column, channel in enumerate(site.channels) if channel.is_measurement}
        self._channel_columns = np.array(list(measured))
        channel_names = tuple((channel.sensor, channel.component) for channel in measured.values())
        wind_names = tuple((sensor, figure) for figure in ("speed", "gust") for sensor in anemometers)
        self._channels = GroupStatistics("channels", channel_names)
        self._outputs = {
            quantity: GroupStatistics(statistics_group(quantity), names) for quantity, names in series.items()
        }
        self._wind = GroupStatistics("wind", wind_names)
        delay_s = PERIODS_OF_DELAY / site.estimate.lowest_hz if has_late_estimates else 0.0
        self._delay_ns = round(delay_s * SECOND_NS)

    def add(self, rows: Block, within: WithinRows, outputs: Iterable[Estimates], wind: Wind | None) -> None:
        values, columns = rows.values, self._channel_columns
        variance = np.where(np.isnan(values), 0, within.variance)
        figures = (values + within.mean, values + within.low, values + within.high, variance)
        self._channels.add(rows.time_ns, *(figure[:, columns] for figure in figures))
        self.add_outputs(outputs)
        if wind:
            self._wind.add(wind.time_ns, np.concatenate([wind.speed_m_s, wind.gust_m_s], axis=1))

    def add_outputs(self, outputs: Iterable[Estimates]) -> None:
        for estimates in outputs:
            group = self._outputs[estimates.quantity]
            group.add(estimates.time_ns, estimates.of(group.names).measured)

    def close(self, now_ns: int | None) -> list[Statistics]:
        """Returns the periods that are complete at `now_ns`, or with None all of them."""
        until_ns = None if now_ns is None else now_ns - self._delay_ns
        groups = (self._channels, *self._outputs.values(), self._wind)
        closed = [statistics for group in groups for statistics in group.close(until_ns)]
        return sorted(closed, key=lambda statistics: statistics.start_ns)

    def input_components(self) -> list[Component]:
        return [self._channels.component(), self._wind.component()]

    def output_components(self) -> list[Component]:
        return [group.component() for group in self._outputs.values()]
