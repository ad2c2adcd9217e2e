"""Decides whether a period is calm enough to give sensors their zeros, and finds their levels at rest."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain

import numpy as np

from streams.block import Block
from streams.stats.column_summaries import ColumnSummary
from twin.config.channels import Channel
from twin.config.site import Site
from twin.util.formatting import listed

_SHORTEST_S = 59.0  # a minute of samples at 1 Hz spans this
_MAX_RMS_WIND_M_S = 10.0


def rejection_reason(
    site: Site, readings: Mapping[str, ColumnSummary], channels: Sequence[Channel]
) -> str | None:
    """Why the period with these `readings` cannot give the `channels` their zeros, or None if it can."""
    if brief := [channel.name for channel in channels if readings[channel.name].span_s < _SHORTEST_S]:
        return f"the period holds under a minute of {listed(brief)}"
    for channel in site.wind_channels:
        wind = readings.get(channel.name)
        if wind and (rms := np.hypot(wind.mean, wind.std)) > _MAX_RMS_WIND_M_S:
            return f"the wind at {channel.sensor} is {rms:.0f} m/s"
    if moving := [channel.name for channel in channels if _moved(channel, readings[channel.name])]:
        return f"{listed(moving)} moved too much for the bridge to be at rest"
    return None


def median_readings(slices: Iterable[Sequence[Block]], names: Collection[str]) -> dict[str, float]:
    """The level of each channel between vehicles, which load a gauge one way only and so bias its mean.

    It is the median of the blocks' medians, weighted by their readings, so that little is held in memory.
    """
    parts: dict[str, list[tuple[float, int]]] = defaultdict(list)
    for block in chain.from_iterable(slices):
        for name, column in zip(block.channels, block.values.T, strict=True):
            if name in names and len(known := column[np.isfinite(column)]):
                parts[name].append((float(np.median(known)), len(known)))
    levels = {}
    for name, own in parts.items():
        medians, counts = np.transpose(own)
        levels[name] = float(np.quantile(medians, 0.5, weights=counts, method="inverted_cdf"))
    return levels


def _moved(channel: Channel, readings: ColumnSummary) -> bool:
    zeroing = channel.traits.zeroing
    return zeroing is not None and zeroing.max_rest_std is not None and readings.std > zeroing.max_rest_std
