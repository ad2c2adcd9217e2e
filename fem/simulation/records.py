"""Simulated records: what instruments on a bridge would read, and the truth that goes with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fem.analysis.modal_response import resample, static_flexibility
from fem.loads.measured_wind import WindRecord
from fem.loads.random import DAY_S, Seed, generator
from fem.loads.settings import Flow, Traffic
from fem.loads.traffic import lane_forces, mean_lane_loads
from fem.loads.turbulence import ALONG_WIND
from fem.loads.weather import Weather, deck_lag_of
from fem.loads.wind import changing_wind, wind_forces
from fem.modal import Floats, ModalModel, Probe
from fem.simulation.history import ResponseHistory, history
from fem.simulation.loading import CHUNK_NS, CHUNK_S, SECOND_NS, check_loads, offsets
from fem.simulation.scenarios import HEAVY_FLOW, Scenario, ScenarioName, named
from fem.simulation.sensors import (
    DATASHEETS,
    Instrument,
    Readout,
    SensorErrors,
    air_at,
    by_kind,
    temperature_at,
    wind_at,
)
from fem.simulation.solvers import MODAL, Solver

__all__ = ["MEAN_INTERVAL_S", "Chunk", "Instrument", "Samples", "simulate", "simulate_means"]

MEAN_INTERVAL_S = 600
# How far one anemometer's mean departs from the mean along the span, as a share of it: the gusts that
# ten minutes do not average out.
MEAN_WIND_SCATTER = 0.02

_YEAR_STARTS_S = 1_735_689_600  # 2025-01-01 UTC


@dataclass(frozen=True)
class Samples:
    """Rows of values with their time stamps."""

    time_ns: NDArray[np.int64]  # (rows,)
    values: Floats  # (rows, channels)


@dataclass(frozen=True)
class Chunk:
    """Part of a record: what the instruments read, and the true outputs."""

    readings: dict[str, Samples]  # by kind, with columns in the order of that kind's instruments
    truth: Samples  # with columns in the order of the outputs


class _InstrumentGroup:
    """The instruments of one kind, whose errors carry on from one chunk to the next."""

    def __init__(self, bridge: ModalModel, instruments: Sequence[Instrument], seed: Seed) -> None:
        self.kind, self._instruments = instruments[0].kind, instruments
        self.period_ns, self._source = DATASHEETS[self.kind].period_ns, DATASHEETS[self.kind].source
        self._readout = Readout.of(bridge, instruments)
        self._errors = SensorErrors(generator(seed, f"{self.kind} errors"), instruments)

    def read(self, chunk: ResponseHistory) -> Floats:
        """Returns the readings (rows, instruments), with their errors."""
        if self._source == "wind":
            true = wind_at(chunk.bridge, self._instruments, chunk.loading.wind)[:-1]
        elif self._source == "air":
            true = air_at(self._instruments, chunk.air)[:-1]
        elif self._source == "warming":
            true = temperature_at(self._instruments, chunk.warming_c)[:-1]
        else:
            true = chunk.read(self._readout, self.period_ns)
        return self._errors.read(true, resample(chunk.warming_c[:, :1], SECOND_NS, offsets(self.period_ns)))


def simulate(
    bridge: ModalModel,
    scenario: ScenarioName | Scenario,
    duration_s: float,
    seed: Seed,
    instruments: Sequence[Instrument],
    outputs: Sequence[Probe],
    truth_hz: float = 10,
    *,
    solver: Solver = MODAL,
) -> Iterator[Chunk]:
    """Yields one record in chunks of two minutes. The truth does not depend on the instruments."""
    if not 0 < duration_s < np.inf:
        raise ValueError(f"a record must last a positive time, not {duration_s} s")
    if not 0 < truth_hz <= 1000 or CHUNK_NS % (truth_period_ns := round(SECOND_NS / truth_hz)):
        raise ValueError(f"the truth cannot come at {truth_hz} Hz; use a rate such as 5, 10, 50 or 200")

    conditions = named(scenario)
    check_loads(bridge, conditions, duration_s)
    truth = Readout.direct(bridge, outputs)
    groups = [_InstrumentGroup(bridge, group, seed) for group in by_kind(instruments).values()]
    wind = conditions.wind
    start_ns = SECOND_NS * (wind.start_s if isinstance(wind, WindRecord) else _start_s(seed, CHUNK_S))
    end_ns = start_ns + max(round(duration_s * SECOND_NS), 1)

    def stamped(chunk: ResponseHistory, period_ns: int, values: Floats) -> Samples:
        time_ns = chunk.start_ns + offsets(period_ns)
        rows = np.searchsorted(time_ns, end_ns)
        return Samples(time_ns[:rows], values[:rows])

    return (
        Chunk(
            {group.kind: stamped(chunk, group.period_ns, group.read(chunk)) for group in groups},
            stamped(chunk, truth_period_ns, chunk.read(truth, truth_period_ns)),
        )
        for chunk in history(bridge, conditions, solver, _weather(bridge, seed), start_ns, duration_s, seed)
    )


def simulate_means(
    bridge: ModalModel,
    days: float,
    seed: Seed,
    instruments: Sequence[Instrument],
    outputs: Sequence[Probe],
    *,
    flow: Flow | Traffic | None = None,
) -> Chunk:
    """Returns ten-minute means of the static response, each stamped with its interval's start.

    Of the instruments, only anemometers and weather stations are read. `flow` is the traffic at rush hour.
    """
    if not MEAN_INTERVAL_S <= days * DAY_S < np.inf:
        raise ValueError(f"a record of means must last ten minutes or more, not {days} days")
    groups, probes = by_kind(instruments), bridge.rows(outputs)
    intervals = np.arange(round(days * DAY_S / MEAN_INTERVAL_S), dtype=np.int64)
    starts_s = _start_s(seed, multiple_of_s=MEAN_INTERVAL_S) + MEAN_INTERVAL_S * intervals
    middles_s = starts_s.astype(np.float64) + MEAN_INTERVAL_S / 2

    weather = _weather(bridge, seed)
    wind = changing_wind(generator(seed, "wind"), bridge, middles_s)
    traffic = generator(seed, "traffic")
    lane_loads = mean_lane_loads(traffic, bridge.lanes_y_m, flow or HEAVY_FLOW, middles_s, MEAN_INTERVAL_S)
    flexibility = static_flexibility(bridge)[:, :, probes]
    # Gusts raise the mean of the speed's square.
    of_wind = (1 + ALONG_WIND.intensity**2) * np.tensordot(wind_forces(bridge, wind), flexibility)
    of_traffic = lane_loads @ np.tensordot(lane_forces(bridge), flexibility)
    truth = weather.warming(middles_s) @ bridge.thermal[:, probes] + of_wind + of_traffic

    # The instruments' white noise averages out.
    means = {}
    for kind in (kind for kind in groups if DATASHEETS[kind].source == "wind"):
        true = wind_at(bridge, groups[kind], wind)
        means[kind] = true * generator(seed, "gusts").normal(1, MEAN_WIND_SCATTER, true.shape)
    for kind in (kind for kind in groups if DATASHEETS[kind].source == "air"):
        means[kind] = air_at(groups[kind], weather.air(middles_s))
    time_ns = starts_s * SECOND_NS
    return Chunk({kind: Samples(time_ns, values) for kind, values in means.items()}, Samples(time_ns, truth))


def _start_s(seed: Seed, multiple_of_s: int) -> int:
    into_year_s = int(generator(seed, "start").integers(round(365 * DAY_S)))
    return _YEAR_STARTS_S + into_year_s - into_year_s % multiple_of_s


def _weather(bridge: ModalModel, seed: Seed) -> Weather:
    return Weather.random(generator(seed, "weather"), deck_lag_of(bridge))
