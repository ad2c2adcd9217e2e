"""The channels in which a site's modes are tracked, and the mode shapes that channels measure."""

from collections.abc import Sequence

import numpy as np

from fem.identification.automated_ssi import MOST_CHANNELS
from fem.updating.pairing import MeasuredShape
from twin.config.channels import Channel
from twin.config.site import Site
from twin.errors import SiteError
from twin.layout import probe_of
from twin.site.ambient_records import channel_groups


def tracked_channels(site: Site) -> list[Channel]:
    """Returns the channels that [tracking] names, or else those of the kind that shows modes best."""
    sensors = site.tracking.sensors
    groups = channel_groups(site, sensors)
    channels = groups[0] if groups else []
    if absent := set(sensors) - {channel.sensor for channel in channels}:
        raise SiteError(
            f"{site.path}: [tracking] cannot use the sensor '{min(absent)}'. Name sensors of the site that "
            "all measure one thing: acceleration, position or strain."
        )
    if len(channels) > MOST_CHANNELS:
        raise SiteError(
            f"{site.path}: modes are tracked in at most {MOST_CHANNELS} channels. List sensors in [tracking]."
        )
    return channels


def measured_shape(channels: Sequence[Channel], values: Sequence[float]) -> MeasuredShape:
    """Describes a mode shape that has one of `values` at each of `channels`, for comparison with a model."""
    is_acceleration = tuple(channel.traits.is_acceleration for channel in channels)
    return MeasuredShape(tuple(map(probe_of, channels)), is_acceleration, np.array(values))
