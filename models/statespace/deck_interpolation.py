"""The deck between its sensors in an earthquake, on a short bridge whose supports carry accelerometers.

There the model would drive the deck with the measured motion of the supports, through resonances and piers
that no sensor checks. A frequency that is 10 % out gives a resonance of the wrong phase, and a pier on real
soil is several times softer than on a fixed base. So most of the weight goes to the deck's measured shape.

That shape is the kriging of the displacement at the sensors, and at the supports that hold the deck, with

    k = (1 + r) exp(−r) (1 + y y' / b²),    r = √3 |x − x'| / L

Between near places this is the cubic spline of a continuous beam. The model keeps the weight w + (1 − w) v,
where v is the kriging variance, and so has all of it far from any. The shift is added to the error bar.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fem.modal import ModalModel, Probe
from models.arrays import Floats, Mask
from models.sensors import Observation
from models.statespace.output_axes import AXES
from models.statespace.supports import NEAR_M, depth_below_deck

_LENGTH_M, _WIDTH_M = 150.0, 30.0  # L and b
_NUGGET = 1e-6  # so that two sensors may share a place
_LEAST_HOLD = 0.05  # a support holds the deck along an axis if it moves some probe by this much of its own


@dataclass(frozen=True, eq=False)
class DeckInterpolation:
    """What the interpolation adds to the outputs, as far as the regime is an earthquake."""

    readout: Floats  # (outputs, the first states), with no columns on a bridge that needs none
    is_earthquake: Mask  # (regimes,)

    def of_earthquake(self, probabilities: Floats) -> Floats:
        """The probability (rows, 1) of an earthquake, from those of the regimes."""
        return (probabilities @ self.is_earthquake)[:, None]

    def shift(self, means: Floats, probabilities: Floats) -> Floats:
        """The shift (rows, outputs), for the states' means and the regimes' probabilities at those rows."""
        return self.of_earthquake(probabilities) * (means[:, : self.readout.shape[1]] @ self.readout.T)


def shift_of_probes(
    model: ModalModel, observations: Sequence[Observation], model_weight: float
) -> tuple[Floats, Floats]:
    """Each probe's shift, as weights on the probes (probes, probes) and supports (probes, 3, supports)."""
    assert model.supports
    supports_m = model.supports.places_m
    probes_m = np.array([model.places_m.get(probe.place, (np.nan,) * 3) for probe in model.probes])
    is_on_deck = np.abs(depth_below_deck(model, probes_m)) < NEAR_M
    of_probes, of_supports = np.zeros((len(probes_m),) * 2), np.zeros((len(probes_m), 3, len(supports_m)))
    # The deck is rigid along the bridge, and gauges measure its vertical shape.
    for name in "y" if any(one.is_gauge for one in observations) else "yz":
        axis = AXES.index(name)
        (wanted,) = np.nonzero(is_on_deck & [probe.quantity == name for probe in model.probes])
        read = [Probe._make((one.place, name)) for one in observations if one.model.row.main_quantity == name]
        sensed = np.intersect1d(wanted, model.rows(read))
        # Piers are rigid in their length, but only a support at the deck's own level holds it sideways.
        holds = np.abs(model.supports.influence[axis][:, wanted]).max(axis=1, initial=0) > _LEAST_HOLD
        holds &= (name == "z") | (depth_below_deck(model, supports_m) < NEAR_M)
        holds &= (np.abs(supports_m[:, :1] - probes_m[sensed, 0]) > NEAR_M).all(axis=1)

        known_m = np.vstack([probes_m[sensed], supports_m[holds]])
        # Neighbouring spans may vibrate with each other or against, so a pier cuts the vertical shape.
        cuts_m = supports_m[:, 0] if name == "z" else np.zeros(0)
        weights, explained = _kriging(probes_m[wanted], known_m, cuts_m)
        share = (1 - model_weight) * explained
        of_probes[wanted, wanted] = -share
        of_probes[np.ix_(wanted, sensed)] += share[:, None] * weights[:, : len(sensed)]
        of_supports[wanted[:, None], axis, np.flatnonzero(holds)] = share[:, None] * weights[:, len(sensed) :]
    return of_probes, of_supports


def _kriging(wanted_m: Floats, known_m: Floats, cuts_m: Floats) -> tuple[Floats, Floats]:
    """The weights (wanted, known) on the places that no cut hides, and the share 1 − v that they explain."""
    weights, explained = np.zeros((len(wanted_m), len(known_m))), np.zeros(len(wanted_m))
    for row, place_m in enumerate(wanted_m[:, None]):
        ends_m = np.sort(np.broadcast_arrays(place_m[0, 0], known_m[:, :1]), axis=0)
        used = ~((ends_m[0] + NEAR_M < cuts_m) & (cuts_m < ends_m[1] - NEAR_M)).any(axis=1)
        (cross,), among = _kernel(place_m, known_m[used]), _kernel(known_m[used], known_m[used])
        weights[row, used] = np.linalg.solve(among + _NUGGET * np.eye(len(among)), cross)
        explained[row] = weights[row, used] @ cross / _kernel(place_m, place_m).item()
    return weights, explained


def _kernel(first_m: Floats, second_m: Floats) -> Floats:
    distance = np.sqrt(3) * np.abs(first_m[:, :1] - second_m[:, 0]) / _LENGTH_M
    twist = np.outer(first_m[:, 1], second_m[:, 1]) / _WIDTH_M**2
    return np.asarray((1 + distance) * np.exp(-distance) * (1 + twist))
