"""What loads a record holds. This module imports no numerical library, so a command line can list them."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from fem.loads.settings import Flow, Settlement, Traffic, VortexShedding

if TYPE_CHECKING:
    from fem.loads.ground import GroundRecord
    from fem.loads.measured_wind import WindRecord

ScenarioName = Literal["storm", "earthquake", "traffic", "ambient", "mixed"]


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
    # The speed at which an earthquake travels toward +x. Without it, all the supports shake alike.
    wave_speed_m_s: float | None = None
    settlements: tuple[Settlement, ...] = ()

    @property
    def moves_supports_unevenly(self) -> bool:
        return bool(self.settlements or self.wave_speed_m_s)

    def carrying(self, busy_hour: Traffic | None) -> "Scenario":
        """Returns the scenario with a bridge's own traffic, thinned as it thins the reference traffic."""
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
    """Looks up a scenario by its name, and returns a `Scenario` as it is."""
    if isinstance(scenario, Scenario):
        return scenario
    if scenario not in SCENARIOS:
        raise ValueError(f"there is no scenario '{scenario}'; use one of {', '.join(SCENARIOS)}")
    return SCENARIOS[scenario]
