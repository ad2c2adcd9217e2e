"""The tension of a deck that ties an arch.

A sliding bearing that sticks under traffic passes a share of that tension to the abutments. Every gauge on
the deck then reads less by the same strain, while the deflection hardly changes. The gauges
see symmetric loads through the tension alone, so half of their deflection can be missed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fem.modal import UPWARD, ModalModel, Probe
from models.arrays import Floats, Mask
from models.statespace.kriging import kriging

_ON_THE_DECK_M = 3.0  # above or below its axis
_LEAST_SHARE = 0.2  # of the gauges' RMS strain under a uniform load; less tension is not worth following
_MOST_SHARE = 0.7  # of that under traffic; with more, as in a truss's chord, the gauges' shared factor serves


@dataclass(frozen=True, eq=False)
class Tie:
    """The covariances are those of `models.statespace.kriging`."""

    strain_covariance: Floats  # (gauges, gauges)
    weights: Floats  # (gauges,), which give the deck's mean axial strain
    is_relieved: Mask  # (gauges,), those on the deck

    def axial_strain(self, strain: Floats) -> Floats:
        """That of the deck (rows,), from whichever of the gauges' strains (rows, gauges) are not NaN."""
        present = ~np.isnan(strain)
        axial = np.where(present, strain, 0) @ self.weights
        is_partial = present.any(axis=1) & ~present.all(axis=1)
        for some in np.unique(present[is_partial], axis=0) if is_partial.any() else ():
            rows, among = (present == some).all(axis=1), self.strain_covariance[some]
            axial[rows] = strain[rows][:, some] @ np.linalg.solve(among[:, some], among @ self.weights)
        return np.asarray(axial)


def tie_of(model: ModalModel, gauges: Sequence[Probe]) -> Tie | None:
    """The axial strain is the slope of the deck's points' x along the bridge. It is None without tension."""
    deck_m = model.stations_m[model.deck_length_m > 0]

    def is_on_deck(place: str) -> bool:
        """A table of modes does not say where its gauges are, and most are on the deck."""
        x_m, _, z_m = model.places_m.get(place, deck_m[0])
        return bool(abs(z_m - np.interp(x_m, deck_m[:, 0], deck_m[:, 2])) < _ON_THE_DECK_M)

    lengthwise = [each for each in model.probes if each.quantity == "x" and each.place in model.places_m]
    points = [each for each in lengthwise if len(deck_m) and is_on_deck(each.place)]
    x_m = np.array([model.places_m[each.place][0] for each in points])
    if not gauges or len(set(x_m)) < 2:
        return None
    slope = np.zeros(len(model.probes))
    slope[model.rows(points)] = (x_m - x_m.mean()) / np.sum((x_m - x_m.mean()) ** 2)

    modal = model.load_shapes[UPWARD] / model.angular_frequency**2 @ model.shapes.T
    under_uniform_load = -model.deck_length_m @ (modal + model.load_flexibility[UPWARD])
    rows = model.rows(gauges)
    if slope @ under_uniform_load <= _LEAST_SHARE * np.sqrt(np.mean(under_uniform_load[rows] ** 2)):
        return None
    fit = kriging(model, rows, slope[None])
    weights, covariance = fit.weights[:, 0], fit.strain_covariance
    if weights @ covariance @ weights > _MOST_SHARE**2 * covariance.diagonal().mean():
        return None
    return Tie(covariance, weights, np.array([is_on_deck(each.place) for each in gauges]))
