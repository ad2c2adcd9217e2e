"""Changes the stiffness of a modal model along its deck, without solving the FE model again.

This is structural dynamic modification. With D the second differences of the deck's deflection between its
stations, factors k on the bending stiffness add ΔK = Dᵀ diag((k − 1) EI h) D. The new modes solve

    (Ω² + Φᵀ ΔK Φ) V = V Ω'²

and each probe also gets the static response of the modes that were left out to the forces −ΔK Φ V.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fem.modal import UPWARD, Floats, ModalModel

_RIGID_BELOW = 0.15  # of the greatest flexibility on each side, under which a station is at a support


class Deck:
    """The deck of a modal model, as a beam with one EI. Other members keep their stiffness."""

    def __init__(self, model: ModalModel) -> None:
        self.model, self.stations = model, np.flatnonzero(model.deck_length_m)
        self.x_m = x_m = model.stations_m[self.stations, 0]
        self._shapes = model.load_shapes[UPWARD, self.stations]
        slopes = np.diff(np.eye(len(x_m)), axis=0) / np.diff(x_m)[:, None]
        # Its rows are the curvatures at the inner stations, each times the root of the length that it covers.
        self._bending = np.diff(slopes, axis=0) / np.sqrt((x_m[2:] - x_m[:-2]) / 2)[:, None]
        # EI is the largest with which the deck's bending holds no more than all the energy of any motion.
        flexible = self._shapes / model.angular_frequency
        self._rigidity = 1 / max(float(np.linalg.norm(self._bending @ flexible, 2)) ** 2, 1e-30)
        self.supports = _supports(np.sum(flexible**2, axis=1))
        places_m = [_place_of_support(x_m, flexible, station) for station in self.supports]
        self.span_ends_m: Floats = np.unique([x_m[0], *places_m, x_m[-1]])
        self._turning = np.asarray(np.gradient(np.eye(len(x_m)), x_m, axis=0))

    def share_within(self, start_m: float, end_m: float) -> Floats:
        """How much of the length that each station covers lies between these places."""
        edges_m = np.r_[self.x_m[0], (self.x_m[1:] + self.x_m[:-1]) / 2, self.x_m[-1]]
        return np.asarray(np.diff(edges_m.clip(start_m, end_m)) / np.diff(edges_m))

    def modified(
        self, stiffness: Floats, restraint: Floats | float = 0.0, overall: float = 1.0
    ) -> ModalModel:
        """The model with factors (stations,) on the deck's EI, and then one on the stiffness of all members.

        `restraint` (stations,) is how stiffly a bearing there resists rotation, in EI over the deck's length.
        """
        model, bending, turning = self.model, self._bending, self._turning
        springs = restraint / np.ptp(self.x_m)
        added = (bending.T * (stiffness[1:-1] - 1)) @ bending + (turning.T * springs) @ turning
        forces = self._rigidity * added @ self._shapes
        squares, mixing = np.linalg.eigh(np.diag(model.angular_frequency**2) + self._shapes.T @ forces)
        residual = model.load_flexibility[UPWARD, self.stations].T @ forces
        supports = model.supports
        return replace(
            model,
            frequency_hz=np.sqrt(overall * squares) / (2 * np.pi),
            shapes=(model.shapes - residual) @ mixing,
            load_shapes=model.load_shapes @ mixing,
            participation=model.participation @ mixing,
            load_flexibility=model.load_flexibility / overall,
            ground_flexibility=model.ground_flexibility / overall,
            supports=supports
            and replace(
                supports,
                participation=supports.participation @ mixing,
                flexibility=supports.flexibility / overall,
            ),
        )


@dataclass(frozen=True)
class DeckChange:
    """What updating has changed in a model's stiffness. The names of the fields are stored, so they stay."""

    overall: float  # the factor on the stiffness of all members
    stiffness: tuple[tuple[float, float], ...]  # places along x in metres, with the factor on the EI there
    restraint: tuple[tuple[float, float], ...]  # the same for bearings, as `Deck.modified` takes it

    def applied(self, deck: Deck) -> ModalModel:
        restraint = np.zeros(len(deck.x_m))
        for x_m, spring in self.restraint:
            restraint[np.abs(deck.x_m - x_m).argmin()] = spring
        return deck.modified(np.interp(deck.x_m, *np.transpose(self.stiffness)), restraint, self.overall)


def with_strain_factors(model: ModalModel, factors: Mapping[str, float]) -> ModalModel:
    """Returns the model with every response of each named gauge multiplied by its factor."""
    gain = np.array([factors.get(place, 1.0) if what == "strain" else 1.0 for place, what in model.probes])
    return replace(
        model,
        shapes=model.shapes * gain[:, None],
        thermal=model.thermal * gain,
        ground_flexibility=model.ground_flexibility * gain,
        load_flexibility=model.load_flexibility * gain,
        supports=model.supports and model.supports.scaled(gain),
    )


def _supports(flexibility: Floats) -> NDArray[np.intp]:
    """The stations at which the deck's flexibility has a deep minimum. Not every model lists its supports."""
    beside = np.pad(flexibility, 1, constant_values=np.inf)
    is_minimum = (flexibility <= beside[:-2]) & (flexibility < beside[2:])
    before, after = np.maximum.accumulate(flexibility), np.maximum.accumulate(flexibility[::-1])[::-1]
    before[0], after[-1] = np.inf, np.inf
    return np.flatnonzero(is_minimum & (flexibility < _RIGID_BELOW * np.minimum(before, after)))


def _place_of_support(x_m: Floats, deflections: Floats, station: int) -> float:
    """Returns where the `deflections` (stations, modes) pass through zero beside this station.

    A pier may lie between two stations. It is then on the side on which the deck moves the other way.
    """
    if not 0 < station < len(x_m) - 1:
        return float(x_m[station])
    own = deflections[station]
    other = min(station - 1, station + 1, key=lambda each: own @ deflections[each])
    step = own - deflections[other]
    share = np.clip(own @ step / (step @ step), 0, 1)
    return float(x_m[station] + share * (x_m[other] - x_m[station]))
