"""The settings of traffic, settlement and vortex shedding. This module imports no numerical library."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from fem.errors import StructureError

PerLane = float | tuple[float, ...]

_TRAFFIC_RANGES = {
    "least_headway_s": (0.3, 60),
    "headway_shape": (0.1, 1000),
    "jams": (0, 30),
    "parked_tonnes": (0, 2000),
    "trains": (0, 120),
    "axle_tonnes": (1, 50),
    "walkers": (0, 50_000),
    "crowd_per_m2": (0, 5),
}


class Flow(NamedTuple):
    """The reference traffic: Poisson streams of point loads, in vehicles an hour over all lanes."""

    cars: float
    buses: float
    lorries: float

    def times(self, factor: float) -> "Flow":
        return Flow(*(factor * flow for flow in self))


@dataclass(frozen=True)
class Traffic:
    """A bridge's own traffic in its busy hour: road vehicles, trains and people on foot.

    Each flow of road vehicles is one number an hour for all lanes together, or one for each lane.
    """

    cars: PerLane = 0.0
    """Cars an hour: a list by lane, or one number for all lanes."""
    buses: PerLane = 0.0
    """Buses an hour, likewise."""
    lorries: PerLane = 0.0
    """Lorries an hour, likewise."""
    speed_km_h: tuple[float, float] = (60.0, 100.0)
    """Each lane keeps one speed from this range."""
    least_headway_s: float = 1.0
    """The shortest time between two vehicles."""
    headway_shape: float = 1.5
    """The shape of the gamma variable that is added to it; 1 is a Poisson stream."""
    road_class: Literal["A", "B", "C", "D"] = "B"
    """The surface's roughness, A to D of ISO 8608."""
    lorry_axles: Literal[2, 3, 4, 5, 6] = 3
    """From 2 to 6."""
    jams: float = 0.0
    """Traffic jams an hour."""
    parked_tonnes: float = 0.0
    """The heaviest load that may stand on the deck."""
    trains: float = 0.0
    """Trains an hour, over all tracks. Each lane is a track."""
    train_speed_km_h: tuple[float, float] = (60.0, 160.0)
    """Freight trains take the slower half of this range."""
    axle_tonnes: float = 22.5
    """The heaviest axle of a train."""
    walkers: float = 0.0
    """People on foot an hour."""
    crowd_per_m2: float = 0.0
    """The densest crowd."""

    def __post_init__(self) -> None:
        for name, flow in zip(Flow._fields, self.flows, strict=True):
            if not all(0 <= rate < math.inf for rate in (flow if isinstance(flow, tuple) else [flow])):
                raise StructureError(f"{name} is in vehicles an hour, 0 or more, not {flow}")
        for name, most in (("speed_km_h", 200), ("train_speed_km_h", 400)):
            slowest, fastest = getattr(self, name)
            if not 5 <= slowest <= fastest <= most:
                raise StructureError(f"{name} must be [slowest, fastest], both from 5 to {most}")
        for name, (least, most) in _TRAFFIC_RANGES.items():
            if not least <= (value := getattr(self, name)) <= most:
                raise StructureError(f"{name} must be from {least} to {most}, not {value}")
        if self.jams and not self.has_road_vehicles:
            raise StructureError("jams need vehicles; give cars, buses or lorries too")

    @property
    def has_road_vehicles(self) -> bool:
        return any(any(flow) if isinstance(flow, tuple) else flow for flow in self.flows)

    @property
    def flows(self) -> tuple[PerLane, PerLane, PerLane]:
        return self.cars, self.buses, self.lorries

    def times(self, factor: float) -> "Traffic":
        """Multiplies the flows. Thinner traffic than the busy hour's has no jam, parked load or crowd."""
        cars, buses, lorries = (
            tuple(factor * rate for rate in flow) if isinstance(flow, tuple) else factor * flow
            for flow in self.flows
        )
        busy = self if factor >= 1 else replace(self, jams=0.0, parked_tonnes=0.0, crowd_per_m2=0.0)
        trains, walkers = (
            min(factor * getattr(self, name), _TRAFFIC_RANGES[name][1]) for name in ("trains", "walkers")
        )
        return replace(busy, cars=cars, buses=buses, lorries=lorries, trains=trains, walkers=walkers)


@dataclass(frozen=True)
class Settlement:
    """The support that is nearest to `x_m` sinks by `depth_m`, too slowly to shake the bridge."""

    x_m: float
    depth_m: float
    period_s: tuple[float, float] | None = None  # by default the middle third of the record

    def __post_init__(self) -> None:
        if not (math.isfinite(self.x_m) and abs(self.depth_m) <= 5):
            raise StructureError("a settlement needs the support's x, and a depth of at most 5 m")
        if self.period_s and not -math.inf < self.period_s[0] < self.period_s[1] < math.inf:
            raise StructureError("a settlement must end after it starts")


@dataclass(frozen=True)
class VortexShedding:
    """A period in which vortices can lock on to a vertical mode of the deck."""

    start_s: float = 0.0
    duration_s: float = math.inf
    frequency_hz: float | None = None  # they take the mode nearest to this; without it, the wind decides
    # It is the steady amplitude at the mode's antinode. Without it, the lift coefficient decides.
    amplitude_m: float | None = None

    def __post_init__(self) -> None:
        if not (math.isfinite(self.start_s) and self.duration_s > 0):
            raise StructureError("vortex shedding must end after it starts")
        for name in ("frequency_hz", "amplitude_m"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise StructureError(f"the {name} of vortex shedding must be above 0, not {value}")
