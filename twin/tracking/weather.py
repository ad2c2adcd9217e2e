"""The temperature and the wind speed of a window, from the readings of a site's sensors."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fem.tracking.robust_averages import median
from streams.block import Block, Floats, Times
from streams.times import HOUR_NS, MINUTE_NS
from twin.config.channels import Channel
from twin.config.site import Site

_VALID_NS = HOUR_NS  # A sensor with no reading in a window gives those of this long before it.

_Instrument = tuple[str, ...]  # a thermometer's channel, or the two horizontal ones of an anemometer


def thermometers(site: Site) -> list[Channel]:
    """Returns the thermometers in the air or, if there are none, those on the structure."""
    in_air = [channel for channel in site.channels if channel.is_air_temperature]
    return in_air or [channel for channel in site.channels if channel.kind == "temperature"]


class WeatherMeans:
    """Keeps the mean of each thermometer and anemometer in each minute."""

    def __init__(self, site: Site) -> None:
        self._thermometers = [(channel.name,) for channel in thermometers(site)]
        anemometers = dict.fromkeys(channel.sensor for channel in site.wind_channels)
        self._anemometers = [(f"{name}.x", f"{name}.y") for name in anemometers]
        self._minutes: defaultdict[_Instrument, list[tuple[Times, Floats]]] = defaultdict(list)

    def add(self, block: Block) -> None:
        for names in (*self._thermometers, *self._anemometers):
            if present := [name for name in names if name in block.channels]:
                readings = block.columns(present)
                values = readings[:, 0] if len(names) == 1 else np.linalg.norm(readings, axis=1)
                is_known = np.isfinite(values)
                minutes, index = np.unique(block.time_ns[is_known] // MINUTE_NS, return_inverse=True)
                if len(minutes):
                    means = np.bincount(index, values[is_known]) / np.bincount(index)
                    self._minutes[names].append((minutes, means))

    def over(self, start_ns: Times, end_ns: Times) -> tuple[Floats, Floats]:
        """Returns the temperature and the wind speed of each window, or NaN."""
        return (
            self._median_over(self._thermometers, start_ns, end_ns),
            self._median_over(self._anemometers, start_ns, end_ns),
        )

    def forget_before(self, start_ns: int) -> None:
        """Discards the readings that no window from this time on can use."""
        first = (start_ns - _VALID_NS) // MINUTE_NS
        for pieces in self._minutes.values():
            pieces[:] = [(minutes, means) for minutes, means in pieces if minutes[-1] >= first]

    def _median_over(self, instruments: Sequence[_Instrument], start_ns: Times, end_ns: Times) -> Floats:
        means = np.full((max(len(instruments), 1), len(start_ns)), np.nan)
        for number, names in enumerate(instruments):
            if not self._minutes[names]:
                continue
            minutes, values = map(np.concatenate, zip(*self._minutes[names], strict=True))
            order = np.argsort(minutes)
            minutes, sums = minutes[order], np.r_[0, values[order].cumsum()]
            stops = minutes.searchsorted((end_ns - 1) // MINUTE_NS, "right")
            for earlier_ns in (_VALID_NS, 0):
                starts = minutes.searchsorted((start_ns - earlier_ns) // MINUTE_NS)
                np.divide(sums[stops] - sums[starts], stops - starts, out=means[number], where=stops > starts)
        return median(means).round(6)  # Rounding keeps the readings of a stuck thermometer equal.
