"""The settings by which the site file turns readings into channels.

A predictor that learned from measured records is valid only while those settings stay as they were.
"""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field

from models.stored import StoredModel
from twin.config.base import Position
from twin.config.site import Site
from twin.site.conversion import rotation_deg


class Calibration(StoredModel):
    """The settings of one channel."""

    model_config = ConfigDict(frozen=True)

    factors: Annotated[tuple[float, ...], Field(alias="factors")]  # everything in the conversion but the zero
    zero: Annotated[float | None, Field(alias="zero")]
    point: Annotated[str | None, Field(alias="point")]
    origin: Annotated[Position | None, Field(alias="origin")] = None

    def is_compatible_with(self, now: "Calibration") -> bool:
        """Whether the channel's values still mean the same under the settings `now`.

        A zero that is set for the first time can be compensated for. A changed one cannot, because the sensor
        may or may not be a new one.
        """
        return (
            len(self.factors) == len(now.factors)
            and np.allclose(self.factors, now.factors, atol=0)
            and (self.point, self.origin) == (now.point, now.origin)
            and self.zero in (None, now.zero)
        )


def calibrations(site: Site) -> dict[str, Calibration]:
    """The present settings of each measured channel, by its name."""
    by_channel = {}
    for sensor in site.sensors:
        for channel in (channel for channel in sensor.channels if channel.is_measurement):
            factors = [sensor.scale(channel.component)]
            if sensor.is_polar and channel.component != "z":
                factors = [sensor.scale("speed"), sensor.offset("speed")]
                factors += [sensor.scale("direction"), sensor.offset("direction")]
            if sensor.is_turned and channel.component != "z":
                factors.append(rotation_deg(site, sensor))
            for table in filter(None, (sensor.transducer, sensor.compensation)):
                factors += [value for _, value in table if isinstance(value, float)]
            by_channel[channel.name] = Calibration(
                factors=tuple(factors), origin=sensor.origin, zero=channel.zero, point=channel.point
            )
    return by_channel


def recalibrated(site: Site, then: Mapping[str, Calibration]) -> list[str]:
    """The channels whose values do not mean what they did under the settings `then`."""
    now = calibrations(site)
    return [name for name, old in then.items() if name in now and not old.is_compatible_with(now[name])]
