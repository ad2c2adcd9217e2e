"""Simulated instruments: what each kind senses, how often, and with what errors.

The datasheets here describe the simulated truth. They share no constant with the estimator's models of the
same sensors, so that a simulated record is a fair test of it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from scipy.signal import lfilter

from fem.errors import StructureError
from fem.loads.weather import QUANTITIES, REFERENCE_C
from fem.loads.wind import Wind, nearest_station
from fem.modal import TILT, Floats, ModalModel, Probe

Kind = str  # a key of `DATASHEETS`
AXES = ("x", "y", "z")

# For each component, the weights on the probes at the instrument's place.
Weights = Mapping[str, Mapping[str, float]]


class Instrument(NamedTuple):
    """One channel of a simulated sensor."""

    kind: Kind
    place: str  # a probe's place; any label for an anemometer or a weather station
    component: str  # a key of its datasheet's `noise`
    at_m: tuple[float, float, float] | None = None  # an anemometer reads the wind of the nearest station


@dataclass(frozen=True)
class Datasheet:
    """One kind of simulated sensor. Errors are standard deviations, in the SI unit of the reading."""

    rate_hz: int
    noise: dict[str, float]  # white noise, by component
    senses: Weights = field(default_factory=dict)  # the response of the structure that it reads
    senses_acceleration: Weights = field(default_factory=dict)  # the absolute acceleration that it reads
    # One that is not fixed to the structure reads the wind, the state of the air, or the warming.
    source: Literal["structure", "wind", "air", "warming"] = "structure"
    bias: float = 0.0
    gain_error: float = 0.0
    drift_per_noise: float = 0.0  # a first-order Gauss-Markov error, as a multiple of the white noise
    drift_time_constant_s: float = np.inf
    apparent_per_c: float = 0.0  # added to every channel, for each °C of the deck's warming

    @property
    def period_ns(self) -> int:
        return 10**9 // self.rate_hz


_ALONG_EACH_AXIS = {axis: {axis: 1.0} for axis in AXES}
# A thermometer's weights on the warming of the deck, the cables and the towers, and on the deck's gradient.
_THERMOMETERS = {
    "deck": (1, 0, 0, 0),
    "top": (1, 0, 0, 0.5),
    "bottom": (1, 0, 0, -0.5),
    "cables": (0, 1, 0, 0),
    "towers": (0, 0, 1, 0),
    "value": (1, 0, 0, 0),
}

DATASHEETS: dict[Kind, Datasheet] = {
    "accelerometer": Datasheet(
        200,
        dict.fromkeys(AXES, 1e-3),
        senses={axis: {rotation: per_radian} for axis, (rotation, per_radian) in TILT.items()},
        senses_acceleration=_ALONG_EACH_AXIS,
        bias=0.02,
    ),
    "gnss": Datasheet(
        10,
        {"x": 5e-3, "y": 5e-3, "z": 10e-3},
        senses=_ALONG_EACH_AXIS,
        drift_per_noise=0.7,
        drift_time_constant_s=60,
    ),
    "displacement": Datasheet(10, dict.fromkeys(AXES, 1e-4), senses=_ALONG_EACH_AXIS),
    "strain": Datasheet(
        50,
        {"value": 1e-6},
        senses={"value": {"strain": 1.0}},
        gain_error=0.03,
        drift_per_noise=2,
        drift_time_constant_s=600,
        apparent_per_c=2e-6,
    ),
    "tilt": Datasheet(
        10,
        {"x": 3e-6, "y": 3e-6},
        senses={"x": {"rx": 1.0}, "y": {"ry": 1.0}},
        gain_error=0.01,
        drift_per_noise=2,
        drift_time_constant_s=1800,
        apparent_per_c=2e-6,
    ),
    "temperature": Datasheet(1, dict.fromkeys(_THERMOMETERS, 0.05), source="warming", bias=0.5),
    "anemometer": Datasheet(10, dict.fromkeys(AXES, 0.1), source="wind"),
    "weather": Datasheet(1, {"temperature": 0.1, "humidity": 0.5, "pressure": 0.1}, source="air"),
}


def by_kind(instruments: Sequence[Instrument]) -> dict[Kind, list[Instrument]]:
    """Groups the instruments by kind, and checks each against its datasheet."""
    groups: dict[Kind, list[Instrument]] = {}
    for instrument in instruments:
        kind, place, component, at_m = instrument
        if kind not in DATASHEETS:
            raise StructureError(
                f"'{place}' has the unknown kind '{kind}'; use one of {', '.join(DATASHEETS)}"
            )
        if component not in (components := DATASHEETS[kind].noise):
            raise StructureError(
                f"the {kind} at '{place}' has no '{component}'; use {' or '.join(components)}"
            )
        if DATASHEETS[kind].source == "wind" and at_m is None:
            raise StructureError(f"the {kind} at '{place}' needs a position to take the wind from")
        groups.setdefault(kind, []).append(instrument)
    return groups


@dataclass(frozen=True)
class Readout:
    """Channels as linear combinations of the bridge's movement."""

    of_probes: Floats  # (channels, probes)
    of_probe_acceleration: Floats  # (channels, probes), relative to the ground
    of_ground_acceleration: Floats  # (channels, 3)

    @classmethod
    def direct(cls, bridge: ModalModel, probes: Sequence[Probe]) -> "Readout":
        """One channel for each of `probes`, which reads it exactly."""
        selection = np.zeros((len(probes), len(bridge.probes)))
        selection[np.arange(len(probes)), bridge.rows(probes)] = 1
        return cls(selection, np.zeros_like(selection), np.zeros((len(probes), 3)))

    @classmethod
    def of(cls, bridge: ModalModel, instruments: Sequence[Instrument]) -> "Readout":
        """What the datasheets say that these instruments sense of the structure."""
        of_probes, of_acceleration = np.zeros((2, len(instruments), len(bridge.probes)))
        of_ground = np.zeros((len(instruments), 3))
        for channel, (kind, place, component, _) in enumerate(instruments):
            sheet = DATASHEETS[kind]
            for quantity, weight in sheet.senses.get(component, {}).items():
                of_probes[channel, bridge.rows([Probe._make((place, quantity))])] = weight
            for quantity, weight in sheet.senses_acceleration.get(component, {}).items():
                of_acceleration[channel, bridge.rows([Probe._make((place, quantity))])] = weight
                of_ground[channel] += [weight * (quantity == axis) for axis in AXES]
        return cls(of_probes, of_acceleration, of_ground)


def wind_at(bridge: ModalModel, anemometers: Sequence[Instrument], wind: Wind) -> Floats:
    """The true wind at each anemometer's channel, as (rows, channels)."""
    velocity = dict(zip(AXES, (wind.along, wind.across, wind.upward), strict=True))
    return np.column_stack(
        [velocity[channel.component][:, nearest_station(bridge, channel.at_m)] for channel in anemometers]
    )


def air_at(stations: Sequence[Instrument], air: Floats) -> Floats:
    """The columns of `Weather.air` that the weather stations read, as (rows, channels)."""
    return air[:, [QUANTITIES.index(station.component) for station in stations]]


def temperature_at(thermometers: Sequence[Instrument], warming_c: Floats) -> Floats:
    """The true temperature at each thermometer (rows, channels), from the warming (rows, thermal cases)."""
    weights = np.transpose([_THERMOMETERS[one.component] for one in thermometers])
    return np.asarray(REFERENCE_C + warming_c @ weights)


class SensorErrors:
    """Adds a datasheet's errors to consecutive chunks of true values, for instruments of one kind."""

    def __init__(self, rng: np.random.Generator, instruments: Sequence[Instrument]) -> None:
        self._rng = rng
        self._sheet = sheet = DATASHEETS[instruments[0].kind]
        self._noise = np.array([sheet.noise[instrument.component] for instrument in instruments])
        self._bias = rng.normal(0, sheet.bias, len(instruments))
        self._gain = rng.normal(1, sheet.gain_error, len(instruments))
        self._unit_drift = rng.standard_normal((1, len(instruments)))

    def read(self, true: Floats, deck_warming_c: Floats) -> Floats:
        """The readings, from the `true` values (rows, channels) and the deck's warming (rows, 1)."""
        sheet = self._sheet
        error = self._rng.standard_normal(true.shape)
        if sheet.drift_per_noise:
            error += sheet.drift_per_noise * self._drift(len(true))
        offset = self._bias + sheet.apparent_per_c * deck_warming_c
        return np.asarray(self._gain * true + self._noise * error + offset)

    def _drift(self, rows: int) -> Floats:
        """The next rows of a first-order Gauss-Markov process of unit variance."""
        decay = np.exp(-1 / (self._sheet.rate_hz * self._sheet.drift_time_constant_s))
        shocks = self._rng.standard_normal((rows, len(self._noise)))
        drift, _ = lfilter([np.sqrt(1 - decay**2)], [1, -decay], shocks, axis=0, zi=decay * self._unit_drift)
        self._unit_drift = drift[-1:]
        return np.asarray(drift)
