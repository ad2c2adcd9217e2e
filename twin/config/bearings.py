"""The `[[bearing]]` tables of the site file, and the results that they give."""

from collections.abc import Sequence
from typing import Annotated, Protocol

from pydantic import Field

from models.outputs import Quantity
from streams.units import LENGTH
from twin.config.base import ONE_OR_MORE, Name, Settings
from twin.config.channels import Channel
from twin.results import Series

BEARING_TRAVEL = Quantity("bearing_travel", "m", "m", 1.0)
BEARING_MOVEMENT = Quantity("bearing_movement", "m/K", "mm/°C", 1000.0)
BEARING_STICKING = Quantity("bearing_sticking", "1", "%", 100.0)  # the share of that movement that is lost
SLIDING = "sliding"

# It applies wherever no rule of this kind does. Days of even temperature give no new value.
DEFAULT_STICKING_RULE = {
    "kind": "bearing-sticking",
    "unit": "%",
    "direction": "positive",
    "warning": 50,
    "on_delay_s": 6 * 3600,
    "off_delay_s": 24 * 3600,
    "valid_s": 3 * 86_400,
}


class Bearing(Settings):
    """A `[[bearing]]`: a bearing or an expansion joint whose movement a sensor reads."""

    name: Name
    """What results call the bearing or joint."""
    sensor: Name
    """The `displacement` or `crack` sensor across it."""
    axis: str | None = None
    """The axis along which it slides, if the sensor has several."""
    thermometers: Annotated[tuple[Name, ...], Field(min_length=1), ONE_OR_MORE] | None = None
    """The sensors of its temperature; by default the deck's, or else any."""
    mm_per_c: float | None = Field(default=None, gt=0)
    """What it should move; by default what it moved in its first week."""

    def movement_channel(self, channels: Sequence[Channel]) -> Channel:
        own = [channel for channel in channels if channel.sensor == self.sensor and channel.is_measurement]
        if not own or own[0].traits.dimension is not LENGTH:
            raise ValueError(
                f"bearing '{self.name}': the site has no displacement or crack sensor '{self.sensor}'"
            )
        if len(along := [channel for channel in own if self.axis in (None, channel.component)]) != 1:
            axes = ", ".join(channel.component for channel in own)
            raise ValueError(f"bearing '{self.name}': give the axis along which it slides, one of {axes}")
        return along[0]

    def temperature_channels(self, channels: Sequence[Channel]) -> list[Channel]:
        """Those that it names, or else those on the deck, or else any on the bridge, or else the air's."""
        structural = [channel for channel in channels if channel.traits.is_temperature]
        air = [channel for channel in channels if channel.is_air_temperature]
        if self.thermometers is None:
            return [channel for channel in structural if "deck" in channel.model.warming] or structural or air
        if unknown := set(self.thermometers) - {channel.sensor for channel in structural + air}:
            raise ValueError(f"bearing '{self.name}': the site has no thermometer '{min(unknown)}'")
        return [channel for channel in structural + air if channel.sensor in self.thermometers]


class SiteWithBearings(Protocol):
    @property
    def bearings(self) -> Sequence[Bearing]: ...

    @property
    def channels(self) -> Sequence[Channel]: ...


def check_bearings(site: SiteWithBearings) -> None:
    for bearing in site.bearings:
        bearing.movement_channel(site.channels)
        if not bearing.temperature_channels(site.channels):
            raise ValueError(
                f"bearing '{bearing.name}': only temperature shows whether it sticks. "
                "Add a sensor of the kind temperature, or a weather station"
            )


def bearing_series(site: SiteWithBearings) -> list[Series]:
    return [Series(bearing.name, SLIDING) for bearing in site.bearings]
