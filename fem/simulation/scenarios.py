"""What loads a record holds. This module imports no numerical library, so a command line can list them."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

from fem.errors import StructureError

if TYPE_CHECKING:
    from fem.loads.ground import GroundRecord
    from fem.loads.measured_wind import WindRecord

ScenarioName = Literal["storm", "earthquake", "traffic", "ambient", "mixed"]
PerLane = float | tuple[float, ...]


class Flow(NamedTuple):
    """The reference traffic: Poisson streams of point loads, in vehicles an hour over all lanes."""

    cars: float
    buses: float
    lorries: float

    def times(self, factor: float) -> "Flow":
        return Flow(*(factor * each for each in self))


@dataclass(frozen=True)
class Traffic:
    """A bridge's own traffic: Pearson type III headways, and vehicles whose axles ride on springs.

    Each flow is in vehicles an hour: one number for all lanes together, or one for each lane.
    """

    cars: PerLane = 0.0
    buses: PerLane = 0.0
    lorries: PerLane = 0.0
    speed_km_h: tuple[float, float] = (60.0, 100.0)  # each lane keeps one speed from this range
    least_headway_s: float = 1.0
    headway_shape: float = 1.5  # 1 is as irregular as a Poisson stream, and more is more even
    road_class: Literal["A", "B", "C", "D"] = "B"  # the surface's roughness, by ISO 8608

    def __post_init__(self) -> None:
        for name, flow in zip(Flow._fields, self.flows, strict=True):
            if not all(0 <= each < math.inf for each in (flow if isinstance(flow, tuple) else [flow])):
                raise StructureError(f"{name} is in vehicles an hour, 0 or more, not {flow}")
        if not 5 <= self.speed_km_h[0] <= self.speed_km_h[1] <= 200:
            raise StructureError("speed_km_h must be [slowest, fastest], both from 5 to 200")
        if not 0.3 <= self.least_headway_s <= 60:
            raise StructureError(f"least_headway_s must be from 0.3 to 60, not {self.least_headway_s}")
        if not 0.1 <= self.headway_shape <= 1000:
            raise StructureError(f"headway_shape must be from 0.1 to 1000, not {self.headway_shape}")

    @property
    def flows(self) -> tuple[PerLane, PerLane, PerLane]:
        return self.cars, self.buses, self.lorries

    def times(self, factor: float) -> "Traffic":
        cars, buses, lorries = (
            tuple(factor * each for each in flow) if isinstance(flow, tuple) else factor * flow
            for flow in self.flows
        )
        return replace(self, cars=cars, buses=buses, lorries=lorries)


@dataclass(frozen=True)
class VortexShedding:
    """A spell in which vortices can lock on to a vertical mode of the deck."""

    start_s: float = 0.0
    duration_s: float = math.inf
    frequency_hz: float | None = None  # they take the mode nearest to this; without it, the wind decides
    amplitude_m: float | None = None  # that the deck's liveliest point tends to; without it, the lift decides

    def __post_init__(self) -> None:
        if not (math.isfinite(self.start_s) and self.duration_s > 0):
            raise StructureError("vortex shedding must end after it starts")
        for name in ("frequency_hz", "amplitude_m"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise StructureError(f"the {name} of vortex shedding must be above 0, not {value}")


SPARSE_FLOW = Flow(cars=200, buses=5, lorries=20)
LIGHT_FLOW = Flow(cars=600, buses=20, lorries=100)
ORDINARY_FLOW = Flow(cars=1500, buses=60, lorries=300)
HEAVY_FLOW = Flow(cars=3000, buses=150, lorries=600)
NO_FLOW = Flow(cars=0, buses=0, lorries=0)

LIGHT_WIND_M_S = (2.0, 8.0)
STORM_WIND_M_S = (20.0, 35.0)


@dataclass(frozen=True)
class Scenario:
    """Any mix of loads. The default is a closed bridge in still air."""

    wind: "tuple[float, float] | WindRecord" = (0.0, 0.0)  # the range of the mean speed across the deck, m/s
    flow: Flow | Traffic = NO_FLOW
    earthquake: "bool | GroundRecord" = False  # True for a synthetic one
    ambient_forces: bool = False
    vortices: tuple[VortexShedding, ...] = ()
    temperature: bool = True  # whether it moves the structure

    def carrying(self, busy_hour: Traffic | None) -> "Scenario":
        """With a bridge's own traffic, thinned as this scenario thins the reference traffic."""
        if busy_hour is None or isinstance(self.flow, Traffic):
            return self
        return replace(self, flow=busy_hour.times(sum(self.flow) / sum(HEAVY_FLOW)))


SCENARIOS: dict[ScenarioName, Scenario] = {
    "storm": Scenario(STORM_WIND_M_S, ORDINARY_FLOW),
    "earthquake": Scenario(LIGHT_WIND_M_S, LIGHT_FLOW, earthquake=True),
    "traffic": Scenario(LIGHT_WIND_M_S, HEAVY_FLOW),
    "ambient": Scenario(LIGHT_WIND_M_S, SPARSE_FLOW, ambient_forces=True),
    "mixed": Scenario(STORM_WIND_M_S, ORDINARY_FLOW, earthquake=True),
}


def named(scenario: ScenarioName | Scenario) -> Scenario:
    if isinstance(scenario, Scenario):
        return scenario
    if scenario not in SCENARIOS:
        raise ValueError(f"there is no scenario '{scenario}'; use one of {', '.join(SCENARIOS)}")
    return SCENARIOS[scenario]
