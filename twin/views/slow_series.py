"""A site's slow series: each channel's ten-minute statistics, and each indicator."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streams.block import Floats, Times
from twin.config.site import Site
from twin.results import Indicator, Statistics
from twin.util.formatting import Z_95

CHANNELS = "channels"

SeriesKey = tuple[str, str, str]  # `Statistics.of` or an indicator's quantity, then a place and a component


class SlowSeries(NamedTuple):
    """How one series is shown. Its band is a channel's range, or an indicator's 95 % interval."""

    key: SeriesKey
    heading: str  # which it shares with the others of its kind
    label: str
    unit: str
    scale: float  # the number of `unit` in one SI unit

    @property
    def is_channel(self) -> bool:
        return self.key[0] == CHANNELS


class SlowValues(NamedTuple):
    """The values of some series at some times, with the edges of their bands. Arrays are (times, keys)."""

    time_ns: Times
    keys: tuple[SeriesKey, ...]
    value: Floats
    low: Floats
    high: Floats
    std: Floats


def slow_series(site: Site) -> list[SlowSeries]:
    """Lists the indicators, and then the channels by their kind."""
    listed = [
        SlowSeries(
            (quantity.name, *one),
            quantity.label.capitalize(),
            f"{one.point} ({one.axis})" if len({other.axis for other in series}) > 1 else one.point,
            quantity.display_unit,
            quantity.display_scale,
        )
        for quantity, series in site.indicators.items()
        for one in series
    ]
    kinds = list(dict.fromkeys(sensor.kind for sensor in site.sensors))
    for channel in sorted(site.measured_channels, key=lambda channel: kinds.index(channel.kind)):
        key = (CHANNELS, channel.sensor, channel.component)
        is_alone = channel.component in ("value", channel.sensor)
        label = channel.sensor if is_alone else f"{channel.sensor} ({channel.component})"
        heading = channel.traits.title or channel.kind.capitalize()
        listed.append(SlowSeries(key, heading, label, *channel.display))
    return listed


def slow_values(periods: Sequence[Statistics], indicators: Sequence[Indicator]) -> Iterator[SlowValues]:
    """Yields the periods that share their names together, each at its start, and then each indicator."""
    by_names, by_key = defaultdict(list), defaultdict(list)
    for period in periods:
        by_names[period.of, period.names].append(period)
    for (of, names), group in by_names.items():
        layers = np.stack([(period.mean, period.low, period.high, period.std) for period in group], axis=1)
        starts_ns = np.array([period.start_ns for period in group])
        yield SlowValues(starts_ns, tuple((of, *name) for name in names), *layers)
    for one in sorted(indicators, key=lambda one: one.time_ns):
        by_key[one.quantity.name, one.place, one.component].append(one)
    for key, own in by_key.items():
        value, std = np.array([(one.value, one.std) for one in own]).T[..., None]
        half_width = Z_95 * np.nan_to_num(std)
        time_ns = np.array([one.time_ns for one in own])
        yield SlowValues(time_ns, (key,), value, value - half_width, value + half_width, std)
