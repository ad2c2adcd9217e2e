"""The keys that every rule has, and what a rule may ask of its site."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar, Literal, Protocol, Self

from pydantic import Field, model_validator

from models.outputs import Quantity
from streams.units import Dimension, to_si
from twin.config.base import ANY_CASE, ONE_OR_MORE, Name, Position, Settings
from twin.config.channels import Channel
from twin.config.rules.units import unknown_unit
from twin.config.site_tables import SiteTables
from twin.results import LEVELS, Series

LONGEST_S = 30 * 86_400


Names = Annotated[tuple[Name, ...], ONE_OR_MORE, Field(min_length=1)]
Axis = Annotated[Literal["x", "y", "z"], ANY_CASE]
Axes = Annotated[tuple[Axis, ...], ONE_OR_MORE, Field(min_length=1)]
Direction = Annotated[Literal["both", "positive", "negative"], ANY_CASE]
Limit = Annotated[float, Field(gt=0)]
Delay = Annotated[float, Field(ge=0, le=LONGEST_S)]
Window = Annotated[float, Field(ge=1, le=LONGEST_S)]
Confidence = Annotated[float, Field(ge=0.5, le=0.9999)]


class EstimatedSite(SiteTables, Protocol):
    """What a rule may ask of a `Site`, which cannot be imported here because it holds the rules."""

    @property
    def reported(self) -> Mapping[Quantity, Sequence[Series]]: ...

    @property
    def structure(self) -> object: ...

    @property
    def indicators(self) -> Mapping[Quantity, Sequence[Series]]: ...

    @property
    def positions_m(self) -> Mapping[str, Position]: ...

    @property
    def position_channels(self) -> Sequence[Channel]: ...

    @property
    def acceleration_channels(self) -> Sequence[Channel]: ...

    @property
    def wind_channels(self) -> Sequence[Channel]: ...


class Rule(Settings):
    """The keys that every `[[alarm]]` has. Rules that share a name make one alarm."""

    dimension: ClassVar[Dimension]  # of the limits

    name: Name
    """By default its kind. Rules that share a name make one alarm."""
    unit: str
    """The unit of the limits."""
    notice: Limit | None = None
    """The lowest limit. Give at least one of the three."""
    warning: Limit | None = None
    """The middle limit."""
    critical: Limit | None = None
    """The highest limit."""
    source: Annotated[str, Field(max_length=500)] = ""
    """A note of where the limits come from."""
    hysteresis: float = Field(default=0.1, ge=0, le=0.9)
    """The share by which the value must fall below a limit again."""
    on_delay_s: Delay = 0.0
    """How long the value must stay above a limit to raise the alarm."""
    off_delay_s: Delay = 600.0
    """How long it must stay below to clear the alarm."""
    capture: bool = True
    """Whether the raw data around the alarm is kept."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = [limit for level in LEVELS if (limit := getattr(self, level)) is not None]
        if not given:
            raise ValueError("there is no limit. Give at least one of notice, warning and critical")
        if given != sorted(set(given)):
            raise ValueError("the limits must rise from notice to warning to critical")
        self.unit_si  # noqa: B018 - It refuses an unknown unit.
        return self

    @property
    def unit_si(self) -> float:
        """The size of the rule's `unit` in SI units."""
        size = to_si(self.unit, self.dimension)
        if size is None:
            raise unknown_unit(self.unit, self.dimension.name, self.dimension.units)
        return size

    @property
    def limits(self) -> list[float]:
        """The limit of each level in SI units, which is infinite for a level that the rule does not use."""
        return [(getattr(self, level) or math.inf) * self.unit_si for level in LEVELS]

    def format(self, value: float, digits: int = 3) -> str:
        """Writes an SI value in the rule's own unit."""
        rounded = float(f"{value / self.unit_si:.{digits}g}")
        return f"{rounded:g} {self.unit}"

    def targets(self, site: EstimatedSite) -> list[Series] | list[Channel]:
        """The series or channels that the rule applies to. A ValueError says what the site lacks."""
        raise NotImplementedError
