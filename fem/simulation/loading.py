"""A scenario's loads on a bridge, chunk by chunk. Both solvers are given the same ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from numpy.typing import NDArray

from fem.analysis.modal_response import resample
from fem.errors import StructureError
from fem.loads import turbulence
from fem.loads.ambient import ambient_forces
from fem.loads.arrivals import stream_forces
from fem.loads.ground import Earthquake, GroundRecord
from fem.loads.interaction import SprungTraffic
from fem.loads.measured_wind import WindRecord, measured_wind
from fem.loads.random import Seed, generator
from fem.loads.settings import Traffic
from fem.loads.standing import standing_streams
from fem.loads.supports import UnevenShaking, settled_m
from fem.loads.traffic import per_lane, traffic_forces
from fem.loads.trains import train_streams
from fem.loads.vortex import check_shedding, vortex_lift
from fem.loads.walkers import walker_streams
from fem.loads.wind import Wind, damping_in_wind, still_air, turbulent_wind, wind_forces
from fem.modal import UPWARD, Floats, ModalModel
from fem.simulation.scenarios import Scenario

SECOND_NS = 10**9
CHUNK_S = 120
CHUNK_NS = CHUNK_S * SECOND_NS
LOAD_RATES_HZ = (20, 50, 100, 200)
SAMPLES_PER_CYCLE = 6
RECORDED_GROUND_HZ = 100
STRONGEST_WIND_M_S = 100.0
WAVE_SPEEDS_M_S = (50, 100_000)


@dataclass(frozen=True)
class Loading:
    """The loads during one chunk of a record. Every array includes both of the chunk's ends."""

    step_ns: int
    wind: Wind  # at the turbulence's rate
    of_wind: Floats  # (rows, 3, stations) at that rate too
    on_deck: Floats  # (steps + 1, 3, stations): every other force
    ground_acceleration: Floats  # (steps + 1, 3)
    damping_ratio: Floats  # (modes,), with the wind's
    # How the supports depart from the ground's mean motion, each (steps + 1, 3, supports), if they do.
    support_displacement: Floats | None = None
    support_acceleration: Floats | None = None

    def effects(self, influence: Floats) -> Floats:
        """Returns the forces' (steps + 1, effects), given those of unit forces (3, stations, effects)."""
        return self._at_steps(np.tensordot(self.of_wind, influence)) + np.tensordot(self.on_deck, influence)

    def forces(self) -> Floats:
        """Returns the wind's forces and all others together, (steps + 1, 3, stations)."""
        return (
            self._at_steps(self.of_wind.reshape(len(self.of_wind), -1)).reshape(self.on_deck.shape)
            + self.on_deck
        )

    def modal_force(self, bridge: ModalModel) -> Floats:
        """Returns the right-hand side of the modal equations, (steps + 1, modes)."""
        return self.effects(bridge.load_shapes) + self.of_inertia(bridge)[0]

    def of_inertia(self, bridge: ModalModel) -> tuple[Floats, Floats]:
        """Returns the shaking's modal force (steps + 1, modes) and static correction (steps + 1, probes)."""
        force = -self.ground_acceleration @ bridge.participation
        correction = self.ground_acceleration @ bridge.ground_flexibility
        if bridge.supports and self.support_acceleration is not None:
            force -= np.tensordot(self.support_acceleration, bridge.supports.participation)
            correction += np.tensordot(self.support_acceleration, bridge.supports.flexibility)
        return force, correction

    def _at_steps(self, of_wind: Floats) -> Floats:
        return resample(of_wind, SECOND_NS // turbulence.RATE_HZ, steps(self.step_ns))


def offsets(period_ns: int) -> NDArray[np.int64]:
    """Returns the sampling instants of one chunk, in ns from its start, without its end."""
    return np.arange(0, CHUNK_NS, period_ns, dtype=np.int64)


def steps(step_ns: int) -> NDArray[np.int64]:
    """Returns the instants of one chunk's time steps, in ns from its start, with its end."""
    return np.append(offsets(step_ns), CHUNK_NS)


def load_rate_hz(bridge: ModalModel) -> int:
    """Chooses a rate at which the loads reach the highest mode. The integration is exact at any rate."""
    wanted_hz = SAMPLES_PER_CYCLE * bridge.frequency_hz.max()
    return next((rate for rate in LOAD_RATES_HZ if rate >= wanted_hz), LOAD_RATES_HZ[-1])


def check_loads(bridge: ModalModel, scenario: Scenario, duration_s: float) -> None:
    """Refuses a scenario that this bridge or this duration cannot have."""
    if isinstance(scenario.wind, WindRecord):
        if duration_s > scenario.wind.duration_s + 1e-3:
            raise StructureError(
                f"the wind record lasts {scenario.wind.duration_s / 60:.4g} minutes; simulate no longer"
            )
    elif not 0 <= scenario.wind[0] <= scenario.wind[1] <= STRONGEST_WIND_M_S:
        raise StructureError(f"the mean wind must be from 0 to {STRONGEST_WIND_M_S:g} m/s, the lowest first")
    per_lane(scenario.flow, bridge.lanes_y_m)
    if (speed := scenario.wave_speed_m_s) is not None:
        if not WAVE_SPEEDS_M_S[0] <= speed <= WAVE_SPEEDS_M_S[1]:
            raise StructureError("the wave speed must be from {:,} to {:,} m/s".format(*WAVE_SPEEDS_M_S))
        if not scenario.earthquake:
            raise StructureError("a wave speed needs an earthquake; add one")
    if scenario.moves_supports_unevenly and not bridge.supports:
        raise StructureError("the structure's supports were not found, so they can only move all alike")
    for settlement in scenario.settlements:
        if settlement.period_s and not settlement.period_s[0] < duration_s:
            raise StructureError(f"the settlement starts at {settlement.period_s[0]:g} s, after the record")
    for shedding in scenario.vortices:
        check_shedding(bridge, shedding)
        if not shedding.start_s < duration_s:
            raise StructureError(f"the vortices start at {shedding.start_s:g} s, after the record has ended")


def loadings(bridge: ModalModel, scenario: Scenario, duration_s: float, seed: Seed) -> Iterator[Loading]:
    """Yields one lead-in chunk before the record, and then whole chunks until they cover it."""
    rate_hz = load_rate_hz(bridge)
    if isinstance(scenario.earthquake, GroundRecord):
        rate_hz = max(rate_hz, RECORDED_GROUND_HZ)
    quake = _earthquake(scenario, rate_hz, duration_s, seed)
    step_ns = SECOND_NS // rate_hz
    uneven, supports_x_m = None, bridge.supports.places_m[:, 0] if bridge.supports else np.zeros(0)
    if quake and scenario.wave_speed_m_s:
        uneven = UnevenShaking.of(generator(seed, "supports"), quake, supports_x_m, scenario.wave_speed_m_s)
        quake = uneven.mean

    on_deck, sprung = list(_deck_forces(bridge, scenario, rate_hz, duration_s, seed)), None
    if isinstance(scenario.flow, Traffic) and scenario.flow.has_road_vehicles:
        sprung = SprungTraffic(generator(seed, "traffic"), bridge, scenario.flow, -CHUNK_S)

    winds = _winds(generator(seed, "wind"), bridge, scenario.wind)
    for start_s in count(-CHUNK_S, CHUNK_S):
        if start_s >= duration_s:
            return
        wind = next(winds)
        time_s = start_s + steps(step_ns) / SECOND_NS
        damping_ratio = damping_in_wind(bridge, wind)
        forces = np.zeros((len(time_s), 3, len(bridge.stations_m)))
        for load in on_deck:
            forces += next(load)
        for shedding in scenario.vortices:
            forces[:, UPWARD] += vortex_lift(bridge, shedding, wind, damping_ratio, time_s)
        ground = quake.at(time_s) if quake and start_s >= 0 else np.zeros((len(time_s), 3))
        loading = Loading(step_ns, wind, wind_forces(bridge, wind), forces, ground, damping_ratio)
        moved_m = [settled_m(each, supports_x_m, duration_s, time_s) for each in scenario.settlements]
        if uneven and start_s >= 0:
            displacement, acceleration = uneven.at(time_s)
            moved_m.append(displacement)
            loading = replace(loading, support_acceleration=acceleration)
        if moved_m:
            loading = replace(loading, support_displacement=np.sum(moved_m, axis=0))
        if sprung:
            of_traffic = sprung.forces(loading.modal_force(bridge), damping_ratio, time_s)
            loading = replace(loading, on_deck=forces + of_traffic)
        yield loading


def _earthquake(scenario: Scenario, rate_hz: int, duration_s: float, seed: Seed) -> Earthquake | None:
    if isinstance(scenario.earthquake, GroundRecord):
        return scenario.earthquake.earthquake(rate_hz, duration_s)
    return Earthquake.random(generator(seed, "ground"), rate_hz, duration_s) if scenario.earthquake else None


def _deck_forces(
    bridge: ModalModel, scenario: Scenario, rate_hz: int, duration_s: float, seed: Seed
) -> Iterator[Iterator[Floats]]:
    """Yields the chunks of each load on the deck that does not depend on the wind or the deck's motion."""
    flow = scenario.flow
    if not isinstance(flow, Traffic):
        yield traffic_forces(generator(seed, "traffic"), bridge, flow, rate_hz, CHUNK_S)
    elif streams := [
        *train_streams(generator(seed, "trains"), bridge.lanes_y_m, flow, duration_s),
        *walker_streams(generator(seed, "walkers"), bridge, flow, -CHUNK_S, duration_s),
        *standing_streams(generator(seed, "standing"), bridge, flow, duration_s),
    ]:
        yield stream_forces(bridge, streams, rate_hz, CHUNK_S)
    if scenario.ambient_forces:
        yield ambient_forces(generator(seed, "ambient"), bridge, rate_hz, CHUNK_S)


def _winds(
    rng: np.random.Generator, bridge: ModalModel, wind: tuple[float, float] | WindRecord
) -> Iterator[Wind]:
    if isinstance(wind, WindRecord):
        return measured_wind(rng, bridge, wind, -CHUNK_S, CHUNK_S)
    return turbulent_wind(rng, bridge, wind, CHUNK_S) if wind[1] else still_air(bridge, CHUNK_S)
