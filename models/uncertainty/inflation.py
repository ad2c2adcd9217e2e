"""Variance inflation: widens the error bars in service, by how far position sensors stay from the estimate.

A sensor's smoothed residual r should have the variance m + v, where m is that of its multipath and v that of
the estimate at the sensor. If the estimate's true variance is f v, then r² / (m + v) has the mean
1 + (f − 1) w, with w = v / (m + v). The factor f is fitted to that by least squares over the sensors of an
axis, and averaged over some minutes. It applies to every point alike, and is never below 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from models.arrays import Floats
from models.averages import ExponentialAverage, linear_scan
from models.measurements import Readings
from models.statespace.output_axes import AXES

_SMOOTHING_S = 5.0  # takes out white noise, which says nothing of the estimate
_MEMORY_S = 300.0
_CHANCE_RATIO = 1.5  # multipath alone keeps r² / (m + v) below this, so it stands in for the 1 above
_LARGEST_RATIO = 25.0  # so that one false fix is soon forgotten
_POOR_NOISE_SCALE = 1.5  # a fix with more than this times the usual noise is left out


class ReferenceSensor(NamedTuple):
    """A position channel with a known zero, at a point whose displacement is estimated."""

    channel: str
    column: int  # of the displacement that it reads, among the estimate's series
    axis: str
    multipath_m: float


@dataclass
class VarianceInflationState:
    TAG: ClassVar[str] = "ResidualsState"
    residual_m: Annotated[ExponentialAverage, "smooth"]  # (sensors,)
    excess: Annotated[ExponentialAverage, "lasting"]  # (axes,), f − 1
    factor: Annotated[Floats, "factor"]  # (axes,), at the last row that had a reading

    @classmethod
    def initial(cls, sensors: int) -> "VarianceInflationState":
        axes = len(AXES)
        return cls(ExponentialAverage.empty(sensors), ExponentialAverage.empty(axes), np.ones(axes))


class VarianceInflation:
    """Follows the residuals of the reference sensors, and gives a factor on the variance for each axis."""

    def __init__(self, references: Sequence[ReferenceSensor]) -> None:
        self._channels = [sensor.channel for sensor in references]
        self._columns = [sensor.column for sensor in references]
        self._multipath_m2 = np.array([sensor.multipath_m for sensor in references]) ** 2
        self._on_axis = np.array([[sensor.axis == axis for axis in AXES] for sensor in references], float)
        self.state = VarianceInflationState.initial(len(references))

    def update(self, zeroed: Readings, noise_scale: Floats, value_m: Floats, variance_m2: Floats) -> Floats:
        """The factors (rows, axes) for an estimate of displacement. `noise_scale` is (rows, sensors)."""
        if not self._channels:
            return np.ones((len(value_m), len(AXES)))
        state, time_ns = self.state, zeroed.time_ns
        reading_m = np.where(noise_scale > _POOR_NOISE_SCALE, np.nan, zeroed.columns(self._channels))
        residual_m, _ = state.residual_m.update(time_ns, reading_m - value_m[:, self._columns], _SMOOTHING_S)
        present, at_sensors_m2 = np.isfinite(residual_m), variance_m2[:, self._columns]
        expected_m2 = self._multipath_m2 + at_sensors_m2
        ratio = np.minimum(residual_m**2 / expected_m2, _LARGEST_RATIO)

        # Where the estimate is far surer than the sensor, as at a tower's top in z, a residual says little.
        weight = np.where(present, at_sensors_m2 / expected_m2, 0)
        information = weight**2 @ self._on_axis
        weighted_excess = np.where(present, weight * (ratio - _CHANCE_RATIO), 0) @ self._on_axis
        excess = weighted_excess / np.where(information, information, np.nan)
        mean_excess, imputed_fraction = state.excess.update(time_ns, excess, _MEMORY_S)
        measured = np.where(information, 1 + np.maximum(mean_excess, 0) * (1 - imputed_fraction), 0)
        # Through an outage the last factor is held.
        factor = linear_scan((information == 0).astype(float), measured, state.factor)
        state.factor = factor[-1].copy()
        return factor


def output_factors(axis_factors: Floats, variance_per_m2: Floats) -> Floats:
    """Each output's factor (rows, outputs): the largest among the axes that it depends on."""
    factors = np.ones((len(axis_factors), len(variance_per_m2)))
    for axis in np.flatnonzero((axis_factors > 1).any(axis=0)):
        np.maximum(factors, axis_factors[:, axis, None] * (variance_per_m2[:, axis] > 0), out=factors)
    return factors
