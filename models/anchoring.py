"""Keeps an estimate of displacement on the position sensors, where the bridge has moved as its model cannot.

A settlement or a lost cable is no load, so the filter ascribes it to the sensors' errors. The residual r of a
sound sensor, smoothed, then stays at many times the standard deviation σ of its slow error. From 5 σ on it is
added to the estimate at that sensor, and spread to the other points by inverse distance weighting (Shepard,
1968). The filter is left as it is, so the correction fades wherever the filter catches up.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from models.arrays import Floats, Integers, Mask, zero_where_missing
from models.averages import ExponentialAverage, linear_scan

_SMOOTHING_S, _MEMORY_S = 1.5, 300.0
_FIRST_SIGMAS, _FULL_SIGMAS = 5.0, 7.0  # between these, the correction is phased in
_MOST_MULTIPATH = 3.0  # times the prior; the receivers' median residual says how large it is
_GAIN_ERROR = 0.01
_NOISE_LEFT = 0.1  # the share of the white noise's variance that the smoothing leaves
_HELD_NS = 10 * 10**9  # for how long a residual stands in for missing ones
_SHAPE_ERROR = 0.3  # of a correction, at a point that has no sensor
_SAME_PLACE_M = 1e-3


@dataclass(frozen=True, eq=False)
class Anchors:
    """The position channels, as arrays (sensors,) unless they say otherwise."""

    columns: Integers  # of the series that each reads
    noise_m: Floats
    slow_error_m: Floats
    is_receiver: Mask
    neighbours: Mask  # (sensors, sensors): those that would move with it
    distance_m: Floats  # (sensors, series), and infinite to a series on another axis


class Anchored(NamedTuple):
    """Arrays are (rows, series)."""

    value_m: Floats
    variance_m2: Floats
    is_unconfirmed: Mask  # the correction rests on one sensor alone


@dataclass
class AnchoringState:
    TAG: ClassVar[str] = "AnchoringState"
    moments: Annotated[ExponentialAverage, "moments"]  # of the residuals, and then of their squares
    usual_m2: Annotated[ExponentialAverage, "usual_m2"]  # of r²


class Anchoring:
    def __init__(self, anchors: Anchors) -> None:
        self._anchors, count = anchors, len(anchors.columns)
        self._closeness = 1 / np.maximum(anchors.distance_m, _SAME_PLACE_M) ** 2
        self._on_axis, self._at_sensor = np.isfinite(anchors.distance_m), anchors.distance_m == 0
        self._at_sensor &= anchors.columns[:, None] == np.arange(self._at_sensor.shape[1])
        self.state = AnchoringState(ExponentialAverage.empty(2 * count), ExponentialAverage.empty(count))

    def run(
        self,
        time_ns: Integers,
        reading_m: Floats,
        has_moved: Mask,
        is_confirmed: Mask,
        value_m: Floats,
        std_m: Floats,
    ) -> Anchored | None:
        """The corrected estimate, or None where it needs no correction.

        The masks are (rows, sensors), as the readings are. A sensor that `has_moved` is followed even if its
        neighbours are not, and one that `is_confirmed` does not need a second.
        """
        anchors, state = self._anchors, self.state
        residual_m = reading_m - value_m[:, anchors.columns]
        moments = _held(state.moments, time_ns, np.hstack([residual_m, residual_m**2]), _SMOOTHING_S)
        mean_m, square_m2 = np.hsplit(moments, 2)
        usual_m2 = _held(state.usual_m2, time_ns, mean_m**2, _MEMORY_S)
        prior_m2 = anchors.slow_error_m**2 + _NOISE_LEFT * anchors.noise_m**2
        if not np.count_nonzero(mean_m**2 > _FIRST_SIGMAS**2 * prior_m2):
            return None

        scale = np.ones(mean_m.shape)
        if anchors.is_receiver.any():
            ratios = zero_where_missing(usual_m2 / prior_m2)[:, anchors.is_receiver]
            median = np.quantile(ratios, 0.5, axis=1, keepdims=True, method="lower")
            scale[:, anchors.is_receiver] = np.clip(median, 1, _MOST_MULTIPATH**2)
        present, mean_m = np.isfinite(mean_m), zero_where_missing(mean_m)
        error_m2 = scale * prior_m2 + (_GAIN_ERROR * (value_m[:, anchors.columns] + mean_m)) ** 2
        share = np.clip(
            (np.abs(mean_m) / np.sqrt(error_m2) - _FIRST_SIGMAS) / (_FULL_SIGMAS - _FIRST_SIGMAS), 0, 1
        )
        # One that leaves its neighbours behind may be drifting, and waits for the fault detector's verdict.
        share *= has_moved | ~(present @ anchors.neighbours) | ((share > 0) @ anchors.neighbours)

        shift_m, weights = share * mean_m, present @ self._closeness + 1e-300
        spread_m = shift_m @ self._closeness / weights
        scatter_m2 = np.maximum(shift_m**2 @ self._closeness / weights - spread_m**2, 0)
        sensors_here = present @ self._at_sensor.astype(float)
        variance_m2 = std_m**2 + scatter_m2 + (sensors_here == 0) * (_SHAPE_ERROR * spread_m) ** 2

        # At a sensor's own point, the sensor bounds the error, however far the filter has widened its own.
        lag_m2 = np.maximum(zero_where_missing(square_m2) - mean_m**2 - scale * anchors.noise_m**2, 0)
        own_m2 = present * (error_m2 + lag_m2 + (mean_m - shift_m) ** 2)
        bound_m2 = own_m2 @ self._at_sensor / np.maximum(sensors_here, 1) + scatter_m2
        share_on_axis = np.max(share[:, :, None] * self._on_axis, axis=1)
        variance_m2 += share_on_axis * (sensors_here > 0) * (bound_m2 - variance_m2)
        support = ((share > 0) * (1.0 + is_confirmed)) @ self._on_axis
        return Anchored(value_m + spread_m, variance_m2, support == 1)


def _held(average: ExponentialAverage, time_ns: Integers, values: Floats, time_constant_s: float) -> Floats:
    """The running average, which stands for a while where values are missing."""
    before, before_ns = average.mean, average.latest_ns
    mean, _ = average.update(time_ns, values, time_constant_s)
    if not (missing := np.isnan(mean)).any():
        return mean
    latest_ns = np.maximum.accumulate(np.where(missing, before_ns, time_ns[:, None]))
    held = linear_scan(missing.astype(float), zero_where_missing(mean), before)
    return np.where(time_ns[:, None] - latest_ns <= _HELD_NS, held, np.nan)
