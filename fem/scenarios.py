"""The named load scenarios. This module imports no numerical library, so a command line can list them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

ScenarioName = Literal["storm", "earthquake", "traffic", "ambient", "mixed"]


class Flow(NamedTuple):
    """Vehicles an hour, over all lanes."""

    cars: float
    buses: float
    lorries: float


SPARSE_FLOW = Flow(cars=200, buses=5, lorries=20)
LIGHT_FLOW = Flow(cars=600, buses=20, lorries=100)
ORDINARY_FLOW = Flow(cars=1500, buses=60, lorries=300)
HEAVY_FLOW = Flow(cars=3000, buses=150, lorries=600)
# Twenty minutes' count on the four-lane city bridge that the girder example follows, times three.
CITY_FLOW = Flow(cars=2985, buses=276, lorries=33)

LIGHT_WIND_M_S = (2.0, 8.0)
STORM_WIND_M_S = (20.0, 35.0)


@dataclass(frozen=True)
class Scenario:
    mean_wind_m_s: tuple[float, float]  # the range of the mean speed across the deck
    flow: Flow
    earthquake: bool = False
    ambient_forces: bool = False


SCENARIOS: dict[ScenarioName, Scenario] = {
    "storm": Scenario(STORM_WIND_M_S, ORDINARY_FLOW),
    "earthquake": Scenario(LIGHT_WIND_M_S, LIGHT_FLOW, earthquake=True),
    "traffic": Scenario(LIGHT_WIND_M_S, HEAVY_FLOW),
    "ambient": Scenario(LIGHT_WIND_M_S, SPARSE_FLOW, ambient_forces=True),
    "mixed": Scenario(STORM_WIND_M_S, ORDINARY_FLOW, earthquake=True),
}
