"""The best linear prediction of displacements from strains, under loads that may stand anywhere on the deck.

If i(x) holds the influence lines of the responses, loads at random places give them a covariance that is
proportional to C = ∫ i(x) i(x)ᴴ dx. The prediction of a displacement d from the strains e is then Tᵀe, with
T = Cₑₑ⁻¹ Cₑd, and its error has the variance Cdd − Cdₑ T. This is kriging. It needs no weight of any load.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fem.modal import SIDEWAYS, TWISTING, UPWARD, ModalModel
from models.arrays import Floats

# The model's frequencies are some per cent off, so its resonances are widened to this damping ratio.
_DAMPING = 0.1
_GAUGE_ERROR = 0.03  # the fraction of a gauge's strain that no load on the model explains
_ECCENTRICITY_M = 0.5  # of loads from the middle of their lane
_SIDEWAYS_SHARE = 0.1  # the lateral loads, as a fraction of the vertical ones
_VERTICAL_SHARE = 0.1  # of the largest generalised load, from which vertical loads excite a mode


@dataclass(frozen=True, eq=False)
class Kriging:
    """The covariances are those of loads of an arbitrary size."""

    weights: Floats  # T (gauges, targets)
    error_variance: Floats  # (targets,)
    strain_covariance: Floats  # Cₑₑ (gauges, gauges)


def kriging(model: ModalModel, gauges: Sequence[int], targets: Floats, frequency_hz: float = 0.0) -> Kriging:
    """From the probes `gauges` to the weighted sums of probes `targets` (targets, probes), at a frequency."""
    readout = np.vstack([np.eye(len(model.probes))[list(gauges)], targets])
    natural, omega = model.angular_frequency, 2 * np.pi * frequency_hz
    receptance = 1 / (natural**2 - omega**2 + 2j * _DAMPING * natural * omega)
    influence = _deck_loads(model, model.load_shapes) * receptance @ (readout @ model.shapes).T
    influence += _deck_loads(model, model.load_flexibility) @ readout.T
    covariance, count = (influence.conj().T @ influence).real, len(gauges)

    among, between = covariance[:count, :count], covariance[:count, count:]
    # A gauge that the model leaves unstrained is as uncertain as a tenth of the most strained one.
    own_variance = np.maximum(np.diag(among), 0.01 * np.diag(among).max()) + 1e-200
    among = among + _GAUGE_ERROR**2 * np.diag(own_variance)
    weights = np.linalg.solve(among, between)
    return Kriging(weights, np.diag(covariance)[count:] - np.sum(between * weights, axis=0), among)


def first_vertical_hz(model: ModalModel) -> float:
    """The frequency of the lowest mode that vertical loads on the deck excite."""
    excitation = model.deck_length_m @ model.load_shapes[UPWARD] ** 2
    return float(model.frequency_hz[np.argmax(excitation >= _VERTICAL_SHARE * excitation.max())])


def _deck_loads(model: ModalModel, by_station: Floats) -> Floats:
    """The responses (loads, n) to independent loads along the deck, from those (3, stations, n) to units."""
    lanes = [model.lane(y_m) for y_m in model.lanes_y_m] or [model.lane(0.0)]
    root_length = np.sqrt(model.deck_length_m[model.deck_length_m > 0])[:, None]
    responses = [
        root_length * response
        for stations, lever_m in lanes
        for response in (
            by_station[UPWARD, stations] + lever_m * by_station[TWISTING, stations],
            _ECCENTRICITY_M * by_station[TWISTING, stations],
            _SIDEWAYS_SHARE * by_station[SIDEWAYS, stations],
        )
    ]
    return np.vstack(responses)
