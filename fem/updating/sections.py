"""How far each gauged section strains, against the model, as passing traffic shows it.

Frequencies give the stiffness of a whole deck, but a gauge feels that of its own few metres. The same
vehicles cross every section, so the sharp peaks that they leave compare the sections with each other. The
slow deflection and tilt that come with them then give the scale. Neither needs the vehicles' weights.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.signal import detrend

from fem.loads.traffic import SPEED_M_S
from fem.modal import TWISTING, UPWARD, Floats, ModalModel
from fem.simulation.sensors import Instrument, Readout

Mask = NDArray[np.bool_]
Band = tuple[float, float]

# At a vehicle's speed these are waves of 30 to 110 m, and of 280 m and more.
PEAKS_HZ, DEFLECTION_HZ = (0.2, 0.7), (0.01, 0.08)
LARGEST_FACTOR = 1.15

_SECTION_M = 1.0
_SCATTER, _LEAST_DOUBT = 0.05, 0.02  # of sections about their model, and of what any record says of one
_SCALE_SHARE = 0.8  # of the scale that is found, which is about 1 % off where bridges are 2 % off
_CLEAR_OF_NOISE = 2.0
_UNEXPLAINED = np.log(1.3)  # a gauge this far from the others feels something that the model lacks
_COHERENT = 0.5  # the squared correlation from which a channel says something of the scale
_SPELLS, _SPEEDS, _FREQUENCIES, _PLACES = 6, 3, 40, 1000
_DAMPING = 0.03  # wide enough that a few frequencies sample each resonance


@dataclass(frozen=True, eq=False)
class Traffic:
    """Consecutive readings (rows, instruments), and the rows (rows,) in which traffic alone moved them."""

    readings: Floats
    usable: Mask


def strain_factors(
    model: ModalModel,
    instruments: Sequence[Instrument],
    noise: Floats,
    runs: Sequence[Traffic],
    step_s: float,
) -> dict[str, float]:
    """By gauge; empty where traffic does not explain most of them.

    A section's gauges share the factor of their median, so one that is wrong still stands out.
    """
    is_gauge = np.array([each.kind == "strain" for each in instruments])
    places = [each.place for each in instruments if each.kind == "strain"]
    x_m = np.array([model.places_m[place][0] for place in places])
    beside = np.abs(x_m[:, None] - x_m) < _SECTION_M

    spells = np.array_split(_within(PEAKS_HZ, runs, step_s)[:, is_gauge], _SPELLS)
    power = np.array([np.mean(each**2, axis=0) for each in spells]) + 1e-40
    expected = np.diag(_under_traffic(model, instruments, PEAKS_HZ))[is_gauge] + 1e-80
    ratio = np.log(power.mean(axis=0) / expected) / 2
    explained = power.mean(axis=0) > _CLEAR_OF_NOISE**2 * noise[is_gauge] ** 2 * 2 * step_s * np.ptp(PEAKS_HZ)
    explained &= np.abs(ratio - np.median(ratio)) < _UNEXPLAINED
    if 2 * explained.sum() <= len(explained):
        return {}

    ratio, beside, power = ratio[explained], beside[np.ix_(explained, explained)], power[:, explained]
    section = np.array([np.median(ratio[each]) for each in beside])
    unsteady = np.log(power / power.mean(axis=0)) / 2
    doubt = np.var(unsteady - unsteady.mean(axis=1, keepdims=True), axis=0, ddof=1).mean() / _SPELLS
    relative = (section - section.mean()) * _SCATTER**2 / (_SCATTER**2 + max(doubt, _LEAST_DOUBT**2))

    slow = _within(DEFLECTION_HZ, runs, step_s)
    gauges, gains = np.flatnonzero(is_gauge)[explained], np.ones(len(instruments))
    gains[gauges] = np.exp(relative + ratio - section)
    modelled = _under_traffic(model, instruments, DEFLECTION_HZ) * np.outer(gains, gains)
    scale = _scale(slow.T @ slow, modelled, gauges, np.flatnonzero(~is_gauge))
    factors = np.clip(np.exp(relative) * scale**_SCALE_SHARE, 1 / LARGEST_FACTOR, LARGEST_FACTOR)
    return dict(zip(np.compress(explained, places).tolist(), factors.tolist(), strict=True))


def with_strain_factors(model: ModalModel, factors: Mapping[str, float]) -> ModalModel:
    gain = np.array([factors.get(place, 1.0) if what == "strain" else 1.0 for place, what in model.probes])
    return replace(
        model,
        shapes=model.shapes * gain[:, None],
        thermal=model.thermal * gain,
        ground_flexibility=model.ground_flexibility * gain,
        load_flexibility=model.load_flexibility * gain,
    )


def _within(band_hz: Band, runs: Sequence[Traffic], step_s: float) -> Floats:
    """(usable rows, instruments): what lies in the band. Gaps are bridged by straight lines."""
    parts = []
    for run in runs:
        rows = np.arange(len(run.readings))
        frequency_hz, part = np.fft.rfftfreq(len(rows), step_s), np.zeros(run.readings.shape)
        passed = (band_hz[0] < frequency_hz) & (frequency_hz < band_hz[1])
        for column, values in enumerate(run.readings.T):
            if (known := np.isfinite(values)).any():
                whole = detrend(np.interp(rows, rows[known], values[known]))
                part[:, column] = np.fft.irfft(np.fft.rfft(whole) * passed, len(rows))
        parts.append(part[run.usable])
    return np.concatenate(parts)


def _under_traffic(model: ModalModel, instruments: Sequence[Instrument], band_hz: Band) -> Floats:
    """The readings' covariance within a band, but for a factor, as loads cross each lane at random times."""
    readouts = [Readout.of(model, [each]) for each in instruments]
    posed = np.vstack([each.of_probes for each in readouts])
    shaken = np.vstack([each.of_probe_acceleration for each in readouts])
    omega, own = 2 * np.pi * np.linspace(*band_hz, 2 * _FREQUENCIES + 1)[1::2, None], model.angular_frequency
    receptance = 1 / (own**2 - omega**2 + 2j * _DAMPING * own * omega)
    covariance = np.zeros((len(instruments),) * 2)
    for y_m in model.lanes_y_m:
        stations, lever_m = model.lane(y_m)
        forces, residual = (
            each[UPWARD, stations] + lever_m * each[TWISTING, stations]
            for each in (model.load_shapes, model.load_flexibility)
        )
        x_m = model.stations_m[stations, 0]
        along_m = np.linspace(x_m[0], x_m[-1], _PLACES)
        shares = np.column_stack([np.interp(along_m, x_m, each) for each in np.eye(len(x_m))])
        for speed_m_s in np.linspace(*SPEED_M_S, 2 * _SPEEDS + 1)[1::2]:
            load = np.exp(1j * omega * along_m / np.copysign(speed_m_s, y_m)) @ shares / speed_m_s
            probes = (load @ forces * receptance) @ model.shapes.T + load @ residual
            read = probes @ posed.T - omega**2 * (probes @ shaken.T)
            covariance += (read.conj().T @ read).real
    return covariance


def _scale(measured: Floats, modelled: Floats, gauges: NDArray[np.intp], others: NDArray[np.intp]) -> float:
    """How many times the gauges overstate what the other channels read, from two covariances."""
    among = modelled[np.ix_(gauges, gauges)]
    weights = np.linalg.solve(among + _SCATTER**2 * np.diag(np.diag(among)), modelled[np.ix_(gauges, others)])
    shared = np.sum(weights * measured[np.ix_(gauges, others)], axis=0)
    implied = np.sum(weights * (measured[np.ix_(gauges, gauges)] @ weights), axis=0)
    coherence = np.maximum(shared, 0) ** 2 / (implied * np.diag(measured)[others] + 1e-300)
    if not (telling := coherence > _COHERENT).any():
        return 1.0
    precision = coherence[telling] / (1 + _LEAST_DOUBT**2 - coherence[telling])
    return float(
        np.quantile(implied[telling] / shared[telling], 0.5, weights=precision, method="inverted_cdf")
    )
