"""What really happens to a bridge in a scenario, chunk by chunk, before any instrument looks at it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import NDArray

from fem.loads import turbulence
from fem.loads.ambient import ambient_forces
from fem.loads.chance import Seed, generator
from fem.loads.ground import Earthquake
from fem.loads.traffic import traffic_forces
from fem.loads.weather import Weather
from fem.loads.wind import Wind, damping_in_wind, turbulent_wind, wind_forces
from fem.modal import Floats, ModalModel
from fem.response import Motion, integrate, resample, settle
from fem.scenarios import Scenario
from fem.sensors import Readout

SECOND_NS = 10**9
CHUNK_S = 120
CHUNK_NS = CHUNK_S * SECOND_NS
LOAD_RATES_HZ = (20, 50, 100, 200)
SAMPLES_PER_CYCLE = 6


@dataclass(frozen=True)
class Episode:
    """One chunk of the history. Every array includes both of the chunk's ends."""

    bridge: ModalModel
    start_ns: int
    motion: Motion
    correction: Floats  # (rows, probes) at the motion's steps: the static response that the modes leave out
    ground_acceleration: Floats  # (rows, 3) at the motion's steps
    wind: Wind  # at the turbulence's rate
    air: Floats  # (seconds, weather quantities)
    warming_c: Floats  # (seconds, thermal cases)

    def read(self, readout: Readout, period_ns: int) -> Floats:
        """(rows, channels), at `offsets(period_ns)`."""
        shapes, at_ns = self.bridge.shapes, offsets(period_ns)
        modal = self.motion.sample(
            period_ns, readout.of_probes @ shapes, readout.of_probe_acceleration @ shapes
        )
        direct = (
            self.correction @ readout.of_probes.T
            + self.ground_acceleration @ readout.of_ground_acceleration.T
        )
        return modal + resample(direct, self.motion.step_ns, at_ns)


def offsets(period_ns: int) -> NDArray[np.int64]:
    """The instants of one chunk, in ns from its start."""
    return np.arange(0, CHUNK_NS, period_ns, dtype=np.int64)


def load_rate_hz(bridge: ModalModel) -> int:
    """Fast enough for the loads to reach the highest mode. The integration is exact at any rate."""
    wanted_hz = SAMPLES_PER_CYCLE * bridge.frequency_hz.max()
    return next((rate for rate in LOAD_RATES_HZ if rate >= wanted_hz), LOAD_RATES_HZ[-1])


def history(
    bridge: ModalModel, scenario: Scenario, weather: Weather, start_ns: int, duration_s: float, seed: Seed
) -> Iterator[Episode]:
    """Whole chunks, until they cover the duration."""
    rate_hz = load_rate_hz(bridge)
    step_ns = SECOND_NS // rate_hz
    steps_ns = np.append(offsets(step_ns), CHUNK_NS)
    quake = Earthquake.random(generator(seed, "ground"), rate_hz, duration_s) if scenario.earthquake else None
    loads = _wind_and_deck_loads(bridge, scenario, seed, rate_hz)

    # One chunk of loads passes before the record starts.
    wind, force, _ = next(loads)
    state = settle(bridge.angular_frequency, damping_in_wind(bridge, wind), force, step_ns)

    for elapsed_s in count(0, CHUNK_S):
        if elapsed_s >= duration_s:
            return
        wind, force, correction = next(loads)
        ground = quake.at(elapsed_s + steps_ns / SECOND_NS) if quake else np.zeros((len(steps_ns), 3))
        seconds = start_ns // SECOND_NS + elapsed_s + np.arange(CHUNK_S + 1.0)
        warming_c = weather.warming(seconds)

        force = force - ground @ bridge.participation
        motion = integrate(bridge.angular_frequency, damping_in_wind(bridge, wind), force, step_ns, state)
        state = motion.end
        correction = (
            correction
            + ground @ bridge.ground_flexibility
            + resample(warming_c, SECOND_NS, steps_ns) @ bridge.thermal
        )
        chunk_start_ns = start_ns + elapsed_s * SECOND_NS
        yield Episode(
            bridge, chunk_start_ns, motion, correction, ground, wind, weather.air(seconds), warming_c
        )


def _wind_and_deck_loads(
    bridge: ModalModel, scenario: Scenario, seed: Seed, rate_hz: int
) -> Iterator[tuple[Wind, Floats, Floats]]:
    """Chunks of the wind, the modal force (rows, modes) and the correction (rows, probes)."""
    modes = len(bridge.frequency_hz)
    influence = np.concatenate([bridge.load_shapes, bridge.load_flexibility], axis=2)
    steps_ns = np.append(offsets(SECOND_NS // rate_hz), CHUNK_NS)
    on_deck = [traffic_forces(generator(seed, "traffic"), bridge, scenario.flow, rate_hz, CHUNK_S)]
    if scenario.ambient_forces:
        on_deck.append(ambient_forces(generator(seed, "ambient"), bridge, rate_hz, CHUNK_S))

    for wind in turbulent_wind(generator(seed, "wind"), bridge, scenario.mean_wind_m_s, CHUNK_S):
        of_wind = np.tensordot(wind_forces(bridge, wind), influence)
        effect = resample(of_wind, SECOND_NS // turbulence.RATE_HZ, steps_ns)
        for load in on_deck:
            effect += np.tensordot(next(load), influence)
        yield wind, effect[:, :modes], effect[:, modes:]
