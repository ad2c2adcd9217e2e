"""The part of a site that other tables of the site file refer to. `Site` itself imports those tables."""

from collections.abc import Mapping
from typing import Protocol

from twin.config.base import Name, Settings
from twin.config.channels import Channel
from twin.config.places import Place
from twin.config.sensors import Sensor


class Point(Settings):
    """A `[[point]]`: a named place on the structure, at which outputs are estimated."""

    name: Name
    """What sensors and results call it."""
    at: Place
    """`[x, y, z]` in metres, or a node or an element of the model."""


class SiteTables(Protocol):
    """What a table may ask of its site. `Site` satisfies it."""

    @property
    def points(self) -> tuple[Point, ...]: ...

    @property
    def sensors(self) -> tuple[Sensor, ...]: ...

    @property
    def channels(self) -> tuple[Channel, ...]: ...

    @property
    def twist_widths_m(self) -> Mapping[tuple[str, str], float]: ...
