"""The strain at a place with no gauge, as a weighted sum of the gauges that there are.

The weights are fitted to typical vehicles on the model's influence lines, by ridge regression. Fatigue goes
by ranges, so each position of a vehicle counts in proportion to the strain that it causes at the place.
The ridge is the error that the gauges' own gains, noise and drift would give.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fem.modal import ModalModel, Probe
from models.arrays import Floats, Mask
from models.influence import InfluenceLines

Use = Literal["road", "rail", "foot"]

GAIN_ERROR = 0.035  # of one gauge, with the error of its own section in the model
MODEL_ERROR = 0.04  # of the model's strain at the place, relative to that at the gauges
_MOST_PLACES = 400


def _train(vehicle_m: float, count: int, bogie_m: float, overhang_m: float) -> Floats:
    of_one = [0, bogie_m, vehicle_m - overhang_m - bogie_m, vehicle_m - overhang_m]
    return np.ravel(np.add.outer(vehicle_m * np.arange(count), of_one))


# Each axle's distance behind the first, and its tonnes. The lorries are the first, the third and
# the fifth of fatigue load model 4 in EN 1991-2.
_VEHICLES: dict[Use, list[tuple[Floats, Floats]]] = {
    "road": [
        (np.array([0, 4.5]), np.array([7.0, 13])),
        (np.array([0, 3.2, 8.4, 9.7, 11]), np.array([7.0, 15, 9, 9, 9])),
        (np.array([0, 4.8, 8.4, 12.8, 14.1]), np.array([7.0, 13, 9, 8, 8])),
    ],
    "rail": [
        (_train(14, 15, 1.8, 3.2), np.full(60, 20.0)),
        (_train(18, 12, 1.8, 3.2), np.full(48, 20.0)),
        (_train(26.4, 8, 2.5, 4.9), np.full(32, 12.0)),
    ],
    "foot": [(np.zeros(1), np.full(1, 2.0))],
}


@dataclass(frozen=True, eq=False)
class VirtualGauge:
    weights: Floats  # (gauges,), 0 for those that it does not read
    range_error: float  # the standard deviation of the logarithm of a range
    covariance: Floats  # C (gauges, gauges): at the gauges' strains ε, the error's variance is εᵀ C ε

    @classmethod
    def reading(cls, gauge: int, gauges: int) -> "VirtualGauge":
        """The virtual gauge of a place that has a real one, which it simply reads."""
        weights = np.eye(gauges)[gauge]
        return cls(weights, GAIN_ERROR, GAIN_ERROR**2 * np.diag(weights))


class TypicalStrains:
    """The strains at the gauges, and then at the places, under typical vehicles."""

    def __init__(
        self, model: ModalModel, probes: Sequence[Probe], factors: Floats, uses: Sequence[Use]
    ) -> None:
        """The model's strain at each probe is multiplied by its `factors` (probes,)."""
        lines = InfluenceLines.of(model, probes).scaled(factors)
        responses = (lines.response(*vehicle) for use in uses for vehicle in _VEHICLES[use])
        self._crossings = [lane[:: -(-len(lane) // _MOST_PLACES)] for each in responses for lane in each]

    def virtual_gauge(self, place: int, works: Mask, error: Floats) -> VirtualGauge | None:
        """Fits the probe numbered `place` to the gauges that work, or is None if no vehicle strains them.

        `error` (gauges,) is the strain by which each errs whatever the load, from its noise and its drift.
        """
        used, ranges = np.flatnonzero(works), np.array([np.ptp(each[:, place]) for each in self._crossings])
        if not (ranges.all() and all(each[:, used].any() for each in self._crossings)):
            return None
        gauges = [each[:, used] / size for each, size in zip(self._crossings, ranges, strict=True)]
        wanted = [each[:, place] / size for each, size in zip(self._crossings, ranges, strict=True)]

        # Every vehicle has the same total weight in the fit.
        root = np.concatenate([np.sqrt(np.abs(each) / np.abs(each).sum() / len(wanted)) for each in wanted])
        x, y = np.vstack(gauges) * root[:, None], np.concatenate(wanted) * root
        peaks = np.mean([np.abs(each).max(axis=0) ** 2 for each in gauges], axis=0)
        ridge = GAIN_ERROR**2 * (peaks + 0.01 * peaks.max()) + (error[used] / ranges.max()) ** 2
        weights = np.linalg.solve(x.T @ x + np.diag(ridge), x.T @ y)
        # A regression falls short of the ranges where it explains little, which would be unsafe.
        weights /= min(np.exp(np.mean([np.log(np.ptp(each @ weights)) for each in gauges])), 1)

        unexplained = np.sum((x @ weights - y) ** 2)
        of_ranges = np.mean([np.log(np.ptp(each @ weights)) ** 2 for each in gauges])
        of_gains = GAIN_ERROR**2 * peaks @ weights**2
        range_error = float(np.sqrt(of_ranges + unexplained + of_gains + MODEL_ERROR**2))

        of_all = np.zeros(len(works))
        of_all[used] = weights
        covariance = np.diag(GAIN_ERROR**2 * of_all**2 + works * unexplained / np.sum(x**2))
        return VirtualGauge(of_all, range_error, covariance + MODEL_ERROR**2 * np.outer(of_all, of_all))
