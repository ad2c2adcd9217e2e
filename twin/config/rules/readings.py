"""The rules on the sensors' own readings, and on their condition."""

import math
from typing import Literal, Self

from pydantic import AliasChoices, Field, model_validator

from streams.units import ACCELERATION, SPEED, Dimension, to_si, weather_scale
from twin.config.channels import Channel
from twin.config.rules.base import (
    LONGEST_S,
    Axes,
    Delay,
    Direction,
    EstimatedSite,
    Limit,
    Names,
    Rule,
    Window,
)
from twin.config.rules.matching import matching, of_sensors
from twin.config.rules.units import unknown_unit

_TIME = Dimension("time", {"s": 1.0, "min": 60.0, "h": 3600.0})
_RATE_TIMES_S = {**_TIME.units, "day": 86_400.0, "week": 7 * 86_400.0, "year": 365.25 * 86_400.0}


class WindSpeed(Rule):
    dimension = SPEED
    kind: Literal["gust", "mean-wind"]
    sensors: Names = ("*",)
    """The sensors to watch."""

    def targets(self, site: EstimatedSite) -> list[Channel]:
        return of_sensors(self.sensors, site.wind_channels, ("x", "y"), "anemometer")


class AccelerationRule(Rule):
    """The keys that all rules on accelerometers' readings have."""

    dimension = ACCELERATION
    sensors: Names = ("*",)
    axes: Axes

    def targets(self, site: EstimatedSite) -> list[Channel]:
        return of_sensors(self.sensors, site.acceleration_channels, self.axes, "accelerometer")


class RmsAcceleration(AccelerationRule):
    kind: Literal["rms-acceleration"] = "rms-acceleration"
    axes: Axes = ("x", "y", "z")
    window_s: Window = 600.0


class Vortex(AccelerationRule):
    kind: Literal["vortex"] = "vortex"
    axes: Axes = ("z",)
    purity: float = Field(default=0.8, gt=0, lt=1)
    """The share of the power that one tone must hold."""
    strongest_wind_m_s: Limit | None = None
    """Above this mean wind no tone counts."""
    on_delay_s: Delay = 60.0


class Earthquake(AccelerationRule):
    kind: Literal["earthquake"] = "earthquake"
    axes: Axes = ("x", "y")
    suddenness: float = Field(default=3.0, ge=1)
    """How many times stronger than in the ten minutes before the shaking must be."""
    agreeing: int = Field(default=2, ge=1)
    """How many sensors must reach the limit together."""


class ChannelRule(Rule):
    """The keys of the rules on any channel. It applies to its sensors' channels that can have its unit."""

    sensors: Names
    axes: Names | None = Field(default=None, validation_alias=AliasChoices("axes", "components"))
    direction: Direction = "both"

    @property
    def unit_si(self) -> float:
        """The limits stay in the rule's unit. "kn" may be a force or a speed."""
        return 1.0

    @property
    def reading_unit(self) -> str:
        return self.unit

    def size_of_unit(self, channel: Channel) -> float | None:
        """The size of `reading_unit` in the channel's SI unit, or None if it is no unit of that."""
        if dimension := channel.traits.dimension:
            return to_si(self.reading_unit, dimension)
        quantity = "temperature" if channel.traits.is_temperature else channel.component
        gain, zero = weather_scale(quantity, self.reading_unit) or (None, 0)
        return None if zero else gain

    def targets(self, site: EstimatedSite) -> list[Channel]:
        measured = [
            one
            for one in site.channels
            if one.is_measurement and one.component in (self.axes or [one.component])
        ]
        description = f"sensor in {' or '.join(self.axes)}" if self.axes else "sensor"
        fitting = [channel for channel in measured if self.size_of_unit(channel)]
        for pattern in self.sensors:
            named = matching((pattern,), (channel.sensor for channel in measured), description)
            if named.isdisjoint(channel.sensor for channel in fitting):
                units = dict.fromkeys(one.display[0] for one in measured if one.sensor in named)
                raise unknown_unit(self.reading_unit, f"what '{min(named)}' reads", units)
        sensors = matching(self.sensors, (channel.sensor for channel in fitting), description)
        return [channel for channel in fitting if channel.sensor in sensors]


class Reading(ChannelRule):
    """Limits on how far a reading, or its mean over a window, lies from `reference`."""

    kind: Literal["reading"] = "reading"
    reference: float = 0.0
    """The reading from which the limits are counted."""
    window_s: Window | None = None


class Rate(ChannelRule):
    """Limits on how fast a reading changes. Its `unit` is a reading's over a time, such as mm/day."""

    kind: Literal["rate"] = "rate"
    window_s: Window = 3600.0

    @model_validator(mode="after")
    def _has_a_time(self) -> Self:
        self.per_s  # noqa: B018 - It refuses an unknown time.
        return self

    @property
    def reading_unit(self) -> str:
        return self.unit.rpartition("/")[0]

    @property
    def per_s(self) -> float:
        if (
            not self.reading_unit
            or (per := self.unit.rpartition("/")[2].strip().lower()) not in _RATE_TIMES_S
        ):
            raise ValueError(f"the unit of a rate ends in one of /{', /'.join(_RATE_TIMES_S)}, as in mm/day")
        return _RATE_TIMES_S[per]


class SensorRule(Rule):
    """Limits on how long a sensor has been faulty or silent. They take the place of the on delay."""

    dimension = _TIME
    kind: Literal["sensor-fault", "silent-sensor", "silent-site"]
    sensors: Names = ("*",)
    unit: str = "s"
    off_delay_s: Delay = 60.0
    capture: bool = False

    @model_validator(mode="after")
    def _has_no_other_delay(self) -> Self:
        if self.on_delay_s:
            raise ValueError("the limits of this kind are its delays. Remove on_delay_s")
        if self.kind == "silent-site" and self.sensors != ("*",):
            raise ValueError("silent-site watches all sensors. Remove sensors, or use silent-sensor")
        if any(LONGEST_S < limit < math.inf for limit in self.limits):
            raise ValueError("a limit may be at most 30 days")
        return self

    def targets(self, site: EstimatedSite) -> list[Channel]:
        sensors = matching(self.sensors, (sensor.name for sensor in site.sensors), "sensor")
        return [channel for channel in site.channels if channel.sensor in sensors]
