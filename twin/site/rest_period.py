"""Decides whether the bridge was at rest in a period, so that the period can give sensors their zeros."""

from collections.abc import Mapping, Sequence

import numpy as np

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


def _moved(channel: Channel, readings: ColumnSummary) -> bool:
    zeroing = channel.traits.zeroing
    return zeroing is not None and zeroing.max_rest_std is not None and readings.std > zeroing.max_rest_std
