"""The rules on what the twin estimates: outputs, indicators, crossings, twists and gaps."""

import math
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import AliasChoices, Field

from models.outputs import DISPLACEMENT, Quantity
from streams.units import ANGLE, LENGTH
from twin.assessments import DYNAMIC_AMPLIFICATION, VEHICLE_SPEED, VEHICLE_WEIGHT
from twin.config.base import ANY_CASE, Name
from twin.config.channels import Channel
from twin.config.indicators import INDICATOR_KINDS
from twin.config.outputs import OUTPUT_KINDS
from twin.config.rules.base import (
    Axes,
    Confidence,
    Delay,
    Direction,
    EstimatedSite,
    Limit,
    Names,
    Rule,
    Window,
)
from twin.config.rules.matching import at_points, matching
from twin.config.rules.units import size_of_quantity_unit
from twin.results import Series


class QuantityLimit(Rule):
    """The keys of the rules whose `kind` is the name of a quantity. A saved state depends on their order."""

    kind: str
    """What the limits apply to."""
    points: Names = ("*",)
    """The points to watch."""
    axes: Names | None = Field(default=None, validation_alias=AliasChoices("axes", "components"))
    """The axes, or `components`, to watch; by default all."""
    direction: Direction = "both"
    """`"positive"` or `"negative"` watches one side only."""

    @property
    def quantity(self) -> Quantity:
        raise NotImplementedError

    @property
    def unit_si(self) -> float:
        return size_of_quantity_unit(self.unit, self.quantity)

    def targets(self, site: EstimatedSite) -> list[Series]:
        reported = {**site.reported, **site.indicators}.get(self.quantity, ())
        components = list(dict.fromkeys(series.axis for series in reported))
        if reported and (unknown := set(self.axes or ()) - set(components)):
            raise ValueError(
                f"{self.quantity.label} has no component '{min(unknown)}'. Use {', '.join(components)}"
            )
        candidates = [series for series in reported if series.axis in (self.axes or components)]
        return at_points(self.points, candidates, f"point whose {self.quantity.label} is estimated")


class OutputLimit(QuantityLimit):
    """Limits on the estimates of one quantity of `OUTPUT_KINDS`."""

    part: Annotated[Literal["total", "load", "dynamic"], ANY_CASE] = "total"
    """`"dynamic"` measures from the last minute's mean. With a model, `"load"` leaves thermal movement out of
    a displacement."""
    confidence: Confidence = 0.95
    """How sure it must be that a limit is passed. At 0.5 the value alone decides."""

    @property
    def quantity(self) -> Quantity:
        return by_kind(OUTPUT_KINDS)[self.kind]

    def targets(self, site: EstimatedSite) -> list[Series]:
        if self.part == "load":
            raise ValueError('only a displacement has part = "load". Use total or dynamic')
        return super().targets(site)


class IndicatorLimit(QuantityLimit):
    """Limits on one quantity of `INDICATOR_KINDS`. A value stands until the next, for at most `valid_s`."""

    confidence: Confidence = 0.95
    valid_s: Window = 7200.0
    """How long a value stands if no other follows."""
    capture: bool = False

    @property
    def quantity(self) -> Quantity:
        return by_kind(INDICATOR_KINDS)[self.kind]


class CrossingLimit(Rule):
    """Limits on each vehicle or train."""

    kind: Literal["overload", "vehicle-speed", "dynamic-amplification"]
    confidence: Confidence = 0.95

    @property
    def quantity(self) -> Quantity:
        return by_kind([VEHICLE_WEIGHT, VEHICLE_SPEED, DYNAMIC_AMPLIFICATION])[self.kind]

    @property
    def unit_si(self) -> float:
        return size_of_quantity_unit(self.unit, self.quantity)

    def targets(self, site: EstimatedSite) -> list[Series]:
        if self.quantity not in site.indicators:
            raise ValueError("the site lists no crossings. They need strain gauges; see [crossings]")
        return list(site.indicators[self.quantity])


class Displacement(OutputLimit):
    """The `OutputLimit` of displacement, whose components are always the bridge's axes."""

    dimension = LENGTH
    kind: Literal["displacement"] = "displacement"
    axes: Axes = ("x", "y", "z")

    @property
    def unit_si(self) -> float:
        return super(QuantityLimit, self).unit_si

    def targets(self, site: EstimatedSite) -> list[Series]:
        if self.part == "load" and not site.structure:
            raise ValueError('part = "load" needs a [structure]. Add one, or use total or dynamic')
        candidates = [series for series in site.reported.get(DISPLACEMENT, ()) if series.axis in self.axes]
        return at_points(self.points, candidates, f"point that is estimated in {' or '.join(self.axes)}")


class Twist(Rule):
    """Limits on the rotation of the deck between pairs of points on its two edges."""

    dimension = ANGLE
    kind: Literal["twist"] = "twist"
    pairs: tuple[tuple[Name, Name], ...] = Field(min_length=1)
    """Points on the deck's two edges, such as `[["left", "right"]]`."""
    width_m: Limit | None = None
    """The distance between them; by default from their places."""
    part: Annotated[Literal["total", "dynamic"], ANY_CASE] = "total"
    confidence: Confidence = 0.95

    def targets(self, site: EstimatedSite) -> list[Series]:
        """The vertical displacements of both points of each pair in turn."""
        edges = [Series(point, "z") for pair in self.pairs for point in pair]
        if unknown := set(edges) - set(site.reported.get(DISPLACEMENT, ())):
            raise ValueError(f"no point '{min(unknown).point}' is estimated in z. Name one that is")
        self.widths_m(site)  # It refuses a pair whose width is unknown.
        return edges

    def widths_m(self, site: EstimatedSite) -> list[float]:
        """The horizontal distance between the points of each pair."""
        widths_m, positions_m = [], site.positions_m
        for first, second in self.pairs:
            are_placed = first in positions_m and second in positions_m
            distance_m = math.dist(positions_m[first][:2], positions_m[second][:2]) if are_placed else 0.0
            if first == second or not (self.width_m or distance_m):
                raise ValueError(
                    f"'{first}' and '{second}' must be two points a known way apart. Give width_m"
                )
            widths_m.append(self.width_m or distance_m)
        return widths_m


class Gap(Rule):
    """Limits on the gap between what position sensors measure and what the BNN expects."""

    dimension = LENGTH
    kind: Literal["gap"] = "gap"
    points: Names = ("*",)
    axes: Axes = ("x", "y", "z")
    window_s: Window = 600.0
    """The length of the moving window."""
    confidence: Confidence = 0.95
    on_delay_s: Delay = 3600.0
    off_delay_s: Delay = 3600.0

    def targets(self, site: EstimatedSite) -> list[Channel]:
        channels = [channel for channel in site.position_channels if channel.component in self.axes]
        description = f"point with a gnss or displacement sensor in {' or '.join(self.axes)}"
        points = matching(self.points, (channel.point or "" for channel in channels), description)
        return [channel for channel in channels if channel.point in points]


def by_kind(quantities: Iterable[Quantity]) -> dict[str, Quantity]:
    """The quantities by the `kind` of their rules."""
    return {"overload" if one == VEHICLE_WEIGHT else one.name.replace("_", "-"): one for one in quantities}
