"""Predicts a position sensor's readings from the double integral of the accelerometer beside it.

Within a period, with X the double integral of the acceleration since the period began,

    reading(t) = X(t) + x + v t − b t² / 2 + noise

A Kalman filter follows the displacement x, the velocity v and the bias b, with one update for each period. So
a reading is predicted from earlier periods alone, and the prediction coasts through a gap in the readings.
"""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from streams.block import Floats, Mask
from streams.compiled import compiled

OUTLIER_SIGMAS = 6.0
_UNKNOWN = np.diag([1e2, 1e2, 1e3])  # the covariance at a start; the bias may hold gravity
_POSITION_WALK_S = 60.0  # in this time, multipath and movement too slow to feel add the variance of the noise
_VELOCITY_WALK, _BIAS_WALK = 3e-4, 5e-5  # in m/s and m/s², for each √s
_SCALE_MEMORY_PERIODS, _FIRST_SCALE = 15, 9.0  # until it is measured, the noise may be thrice the stated


@dataclass
class IntegrationState:
    """Arrays have the pairs as their last axis, apart from the filter's mean and covariance."""

    TAG: ClassVar[str] = "PairIntegration"
    acceleration: Annotated[Floats, "acceleration"]  # this period's rows, after the last period's last row
    position: Annotated[Floats, "position"]  # this period's rows
    mean: Annotated[Floats, "mean"]  # (pairs, 3), at the end of the last period
    covariance: Annotated[Floats, "covariance"]  # (pairs, 3, 3)
    scale: Annotated[Floats, "scale"]  # how many times their expected variance the residuals lately had
    last_residual_m: Annotated[Floats, "last_residual_m"]
    next_row: Annotated[int, "next_row"] = 0

    @classmethod
    def initial(cls, period_rows: int, pairs: int) -> "IntegrationState":
        acceleration, position = (np.full((rows, pairs), np.nan) for rows in (period_rows + 1, period_rows))
        unknown = np.tile(_UNKNOWN, (pairs, 1, 1))
        return cls(
            acceleration,
            position,
            np.zeros((pairs, 3)),
            unknown,
            np.full(pairs, _FIRST_SCALE),
            np.zeros(pairs),
        )


class PositionPredictor:
    """`noise_m` (pairs,) is that of the position sensors."""

    def __init__(self, noise_m: Floats, state: IntegrationState, step_s: float) -> None:
        self._noise_m2, self._state, self._step_s = noise_m**2, state, step_s
        period_s = step_s * len(state.position)
        self._transition = np.array([[1, period_s, -(period_s**2) / 2], [0, 1, -period_s], [0, 0, 1]])
        self._process_noise = np.tile(np.diag([0, _VELOCITY_WALK, _BIAS_WALK]) ** 2, (len(noise_m), 1, 1))
        self._process_noise[:, 0, 0] = self._noise_m2 / _POSITION_WALK_S
        self._process_noise *= period_s
        # Of this period so far: each reading's residual and its variance, and the two integrals at the end.
        self._residual_m, self._variance_m2 = np.empty((2, *state.position.shape))
        self._integrals = np.empty((len(noise_m), 2))

    def residuals(self, first: int, position_m: Floats, acceleration: Floats) -> Floats:
        """Each reading less its prediction, the change of that, and its deviation, as (3, rows, pairs).

        The rows, from number `first` on, must all lie in one period.
        """
        state, start = self._state, first % len(self._state.position)
        if first != state.next_row:  # after a gap in all data
            state.acceleration[:] = state.position[:] = np.nan
        stop, state.next_row = start + len(position_m), first + len(position_m)
        state.position[start:stop], state.acceleration[start + 1 : stop + 1] = position_m, acceleration
        readings, estimate = (state.acceleration, state.position[:stop]), (state.mean, state.covariance)
        so_far, found = (self._residual_m, self._variance_m2), np.empty((3, *position_m.shape))
        _predict(readings, estimate, self._noise_m2, self._step_s, so_far, self._integrals)
        _describe(so_far, start, state.scale, state.last_residual_m, found)
        return found

    def end_period(self, coasts: Mask, lacks_acceleration: Mask) -> None:
        """Updates the filter. A pair that `coasts` has a step in its readings that is still being judged."""
        state, restarts = self._state, lacks_acceleration.copy()
        so_far, estimate = (self._residual_m, self._variance_m2), (state.mean, state.covariance)
        _update(so_far, self._noise_m2, self._step_s, coasts, estimate, state.scale, restarts)
        state.mean = state.mean @ self._transition.T
        state.mean[:, :2] += self._integrals
        state.covariance = self._transition @ state.covariance @ self._transition.T + self._process_noise
        restarts |= np.isnan(state.mean[:, 0])
        state.mean[restarts], state.covariance[restarts] = 0, _UNKNOWN
        state.acceleration[0] = state.acceleration[-1]


@compiled
def _design(row: int, step_s: float) -> tuple[float, float, float]:
    """How the reading in a row of the period depends on x, v and b."""
    time_s = step_s * (row + 1)
    return 1.0, time_s, -(time_s**2) / 2


@compiled
def _predict(
    readings: tuple[Floats, Floats],
    estimate: tuple[Floats, Floats],
    noise_m2: Floats,
    step_s: float,
    so_far: tuple[Floats, Floats],
    integrals: Floats,
) -> None:
    (acceleration, position_m), (mean, covariance), (residual_m, variance_m2) = readings, estimate, so_far
    for pair in range(len(mean)):
        velocity, summed_m = 0.0, 0.0
        for row in range(len(position_m)):
            before, after = acceleration[row, pair], acceleration[row + 1, pair]
            velocity += (before + after) * step_s / 2
            # Numerov's weights, which integrate a vibration that is fast for the grid with the least error.
            summed_m += velocity * step_s - (before + 2 * after) * step_s**2 / 6
            moved_m = summed_m - (after - acceleration[0, pair]) * step_s**2 / 12
            integrals[pair, 0], integrals[pair, 1] = moved_m, velocity
            residual_m[row, pair], variance_m2[row, pair] = position_m[row, pair] - moved_m, noise_m2[pair]
            design = _design(row, step_s)
            for i in range(3):
                residual_m[row, pair] -= design[i] * mean[pair, i]
                for j in range(3):
                    variance_m2[row, pair] += design[i] * covariance[pair, i, j] * design[j]


@compiled
def _describe(
    so_far: tuple[Floats, Floats], start: int, scale: Floats, last_m: Floats, found: Floats
) -> None:
    residual_m, variance_m2 = so_far
    for row in range(found.shape[1]):
        for pair, latest_m in enumerate(residual_m[start + row]):
            found[0, row, pair], found[1, row, pair] = latest_m, latest_m - last_m[pair]
            found[2, row, pair] = math.sqrt(scale[pair] * variance_m2[start + row, pair])
            if math.isfinite(latest_m):
                last_m[pair] = latest_m


@compiled
def _update(
    so_far: tuple[Floats, Floats],
    noise_m2: Floats,
    step_s: float,
    coasts: Mask,
    estimate: tuple[Floats, Floats],
    scale: Floats,
    is_lost: Mask,
) -> None:
    """Takes the period's readings one at a time. A pair `is_lost` if most of them are outliers."""
    (residual_m, variance_m2), (means, covariances) = so_far, estimate
    for pair in range(len(means)):
        mean, covariance, largest = means[pair], covariances[pair], OUTLIER_SIGMAS**2 * scale[pair]
        prior, used, outliers, ratios = (mean[0], mean[1], mean[2]), 0, 0, 0.0
        for row in range(len(residual_m)):
            if coasts[pair] or not math.isfinite(residual_m[row, pair]):
                continue
            ratio = residual_m[row, pair] ** 2 / variance_m2[row, pair]
            used, outliers, ratios = used + 1, outliers + (ratio >= largest), ratios + min(ratio, largest)
            design = _design(row, step_s)
            cross = _dot(covariance[0], design), _dot(covariance[1], design), _dot(covariance[2], design)
            innovation_m, spread_m2 = residual_m[row, pair], noise_m2[pair]
            for i in range(3):
                innovation_m -= design[i] * (mean[i] - prior[i])
                spread_m2 += design[i] * cross[i]
            for i in range(3):
                mean[i] += cross[i] * innovation_m / spread_m2
                for j in range(i + 1):
                    covariance[i, j] = covariance[j, i] = covariance[i, j] - cross[i] * cross[j] / spread_m2
        if used:
            scale[pair] += (max(ratios / used, 1.0) - scale[pair]) / _SCALE_MEMORY_PERIODS
        is_lost[pair] |= outliers > used / 2


@compiled
def _dot(vector: Floats, design: tuple[float, float, float]) -> float:
    return float(vector[0] * design[0] + vector[1] * design[1] + vector[2] * design[2])
