"""The zeros of the strain gauges on a short span, by a second Kalman filter (Friedland, 1969).

It reads the gauges' means y over half a second, in which any load is noise: y = H z + v, with

    Cov(v) = white noise + κ (activity + excess) C

C is the covariance of the strains of loads. The activity is how far the readings of the seconds before and
after change within the time that a load takes to cross, beyond their noise and drift. The excess is how far
|y − H z|² exceeds what the zeros' own uncertainty explains. So the zeros are learned while the deck is empty,
or in directions that no load can produce, and neither a train nor a parked lorry is learned as a zero.

The white noise is measured in the quietest seconds. The drift is found by multiple-model estimation (Magill,
1965): one filter runs for each of several levels of drift, and they are weighted by their likelihood.

A deck that is never quite empty leaves some mean load in the zeros. That bias b is carried as Schmidt (1966)
carries a parameter that is not estimated, b ← (I − K H) b + K m, where m is the mean strain of traffic or
wind with this activity. It belongs to the error bar, and changes no estimate.

A load that builds up over minutes, as a crowd does, cannot be told from drift while it does so. Where the
zeros have lately moved further than drift explains, the part with a load's shape joins their variance.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from models.arrays import Floats, Integers, Mask
from models.filters.gauge_activity import (
    FEWEST_PERIODS,
    NOISE_MARGIN,
    Activity,
    Windowing,
    activity_of,
    moments_of,
)
from models.filters.gauge_zeros_steps import Filters, mixture, predict, update
from models.statespace.gauge_system import DRIFT_LEVELS, GaugeSystem

_PERIOD_S = 0.5
_LAG_CROSSINGS = 0.7  # readings that lie this share of a crossing apart carry unrelated loads
_LOAD_WEIGHT = 150.0  # κ; a load lasts for many periods, and its mean is not zero
_NOISE_RANGE = 4.0  # the noise is within this factor of what the site file says
_USUAL_SIGMAS = 3.0  # an innovation within this many of its standard deviations has no excess
_LOADS_AT_ONCE = 10.0  # on a deck that is never empty; their mean grows as n, and their spread as √n
_MEAN_TO_SPREAD = 5.0  # of wind or of a stream of walkers, whose spread is that within one window
_STILL_FRACTION = 0.01  # of the excess; with less activity than this, the strains stand still
_MEMORY_S = 1800.0  # of the noise, of the zeros' movement, and of the likelihood of each level of drift
_USUAL_LEVEL = 2  # the level of drift that is nearest above the prior


@dataclass
class GaugeZerosState:
    TAG: ClassVar[str] = "GaugeZerosState"
    means: Annotated[Floats, "means"]  # z (levels, states)
    covariances: Annotated[Floats, "covariances"]  # (levels, states, states)
    biases: Annotated[Floats, "biases"]  # b (levels, states)
    log_weights: Annotated[Floats, "log_weights"]  # (levels,), less the largest of them
    white: Annotated[Floats, "white"]  # (gauges,), the variance of the noise in one period's mean
    # (periods, 2, gauges): the mean and the variance of the latest periods' readings, with the newest last.
    window: Annotated[Floats, "window"]
    pending: Annotated[Floats, "pending"]  # (rows, gauges), the readings of the period in progress
    standing: Annotated[Floats, "standing"]  # (gauges,), the strains of a load that is on the deck, or zeros
    moved: Annotated[Floats, "moved"]  # (gauges,), how far the zeros have lately moved since they were known


class History(NamedTuple):
    """The filter before each new period and after the last, which is the first axis of each array."""

    weights: Floats  # (levels,), the probability of each level of drift
    zeros: Floats  # (gauges,)
    covariance: Floats  # (gauges, gauges) of the zeros, with the scatter among the levels
    biases: Floats  # b (levels, states)
    warming: Floats  # the mean of the states that are temperatures
    warming_covariance: Floats
    moved: Floats


@dataclass(frozen=True, eq=False)
class FollowedZeros:
    """The zeros through consecutive rows. They hold for a period, and arrays have an entry for each."""

    follower: "GaugeZeros"
    history: History
    white: Floats
    periods_read: Integers  # the length of the window
    entry_of_row: Integers

    @property
    def by_row(self) -> Floats:
        """The zeros (rows, gauges)."""
        return self.history.zeros[self.entry_of_row]

    @property
    def has_begun(self) -> Mask:
        """Whether, at each row, enough periods have been read to tell a zero from a load."""
        return self.periods_read[self.entry_of_row] >= FEWEST_PERIODS

    def noise_level(self, row: int) -> float:
        """The variance of the gauges' white noise, as a multiple of what the site file says."""
        return float(np.median(self.white[self.entry_of_row[row]] / self.follower.stated_white))

    def drift_level(self, row: int) -> float:
        """The variance of the gauges' drift, as a multiple of its prior."""
        return float(self.history.weights[self.entry_of_row[row]] @ DRIFT_LEVELS**2)

    def variance(self, sensitivity: Floats, rows: slice = slice(None)) -> Floats:
        """The variance (rows, outputs) of outputs that have this `sensitivity` (outputs, gauges)."""
        entries = self.entry_of_row[rows]
        covariance = self._covariance[entries[0] : entries[-1] + 1]
        return np.asarray(np.vecdot(sensitivity @ covariance, sensitivity)[entries - entries[0]])

    @cached_property
    def _covariance(self) -> Floats:
        """The zeros' covariance, with their drift since they were read and any load that they may hold."""
        history, follower, periods_since = self.history, self.follower, (self.periods_read[:, None] + 1) / 2
        drift = np.einsum("pl,lij->pij", periods_since * history.weights, follower.drift)
        biases = history.biases @ follower.system.observation.T
        of_bias = biases.mT * history.weights[:, None] @ biases
        covariance, squares = history.covariance + drift + of_bias, np.vecdot(history.moved, history.moved)
        unexplained = squares - _USUAL_SIGMAS**2 * follower.usual_move
        for entry in np.flatnonzero(unexplained > 0):
            load = _nearest_load(follower.system.influence, history.moved[entry])
            covariance[entry] += unexplained[entry] / squares[entry] * np.outer(load, load)
        return np.asarray(covariance)


class _Period(NamedTuple):
    """What the update of one period needs. Sums are over the gauges that have a reading."""

    reading: Floats  # (gauges,)
    present: Mask
    white: Floats  # (gauges, gauges), its part of Cov(v)
    mean_strain: Floats  # m (gauges,)
    drift: Floats  # (levels,), the part of `slow` that each level of drift explains
    slow: float  # These two are sums of those of `Activity`.
    vibration: float
    noise: float  # the sum of `white`
    trace: float  # of C
    has_begun: bool


class GaugeZeros:
    """Follows the zeros. Each method takes the state, which the main filter keeps with its own."""

    def __init__(self, system: GaugeSystem, step_s: float) -> None:
        period_rows = max(round(_PERIOD_S / step_s), 1)
        period_s, observation = period_rows * step_s, system.observation
        self.system, self.stated_white = system, system.noise**2 / period_rows
        self._observation = np.ascontiguousarray(observation)
        self._decay = np.exp(-period_s / system.time_constant_s)
        self._process_noise = system.priors * (1 - np.outer(self._decay, self._decay))
        self.drift = observation @ self._process_noise @ observation.T  # of the zeros, in a period
        self._windowing = Windowing(
            period_rows=period_rows,
            window_periods=round(system.window_s / period_s),
            lag_periods=max(round(_LAG_CROSSINGS * system.crossing_s / period_s), 1),
            forgetting=math.exp(-period_s / _MEMORY_S),
            white_limits=np.outer([_NOISE_RANGE**-2, _NOISE_RANGE**2], self.stated_white),
            load_shape=np.ascontiguousarray(system.load_shape),
        )
        # The variance of `moved` in the direction that drift and temperature move most.
        recent = system.priors[_USUAL_LEVEL] * _MEMORY_S / (_MEMORY_S + system.time_constant_s)
        self.usual_move = float(np.linalg.norm(observation @ recent @ observation.T, 2))

    def initial_state(self) -> GaugeZerosState:
        levels, states, _ = self.system.priors.shape
        gauges, nothing = len(self.stated_white), np.zeros((levels, states))
        return GaugeZerosState(
            means=nothing,
            covariances=self.system.priors,
            biases=nothing,
            log_weights=np.zeros(levels),
            white=_NOISE_RANGE**2 * self.stated_white,
            window=np.empty((0, 2, gauges)),
            pending=np.empty((0, gauges)),
            standing=np.zeros(gauges),
            moved=np.zeros(gauges),
        )

    def skip(self, state: GaugeZerosState, gap_s: float) -> None:
        """Lets the zeros drift unseen for this long."""
        priors, decay = self.system.priors, np.exp(-gap_s / self.system.time_constant_s)
        state.means, state.biases = decay * state.means, decay * state.biases
        state.covariances = priors + np.outer(decay, decay) * (state.covariances - priors)
        state.window, state.pending = state.window[:0], state.pending[:0]

    def follow(self, state: GaugeZerosState, strain: Floats) -> FollowedZeros:
        """Takes the next readings (rows, gauges)."""
        (period_rows, window_periods, *_), gauges = self._windowing, strain.shape[1]
        # The very first period is one row.
        pending = state.pending if len(state.window) else np.full((period_rows - 1, gauges), np.nan)
        joined = np.concatenate([pending, strain])
        periods = len(joined) // period_rows
        whole, state.pending = joined[: periods * period_rows], joined[periods * period_rows :].copy()
        moments = np.concatenate([state.window, moments_of(whole.reshape(periods, period_rows, gauges))])
        periods_read = np.minimum(len(state.window) + np.arange(periods + 1), window_periods)
        activity = activity_of(self._windowing, moments, periods, state.white)
        white = np.concatenate([state.white[None], activity.white])
        state.window, state.white = moments[-window_periods:].copy(), white[-1].copy()

        filters = Filters._make(getattr(state, name).copy() for name in Filters._fields)
        state.means, state.biases, state.covariances, state.log_weights = filters
        entries = [self._entry(filters, state.moved)]
        for period in self._periods(activity, periods_read[1:]):
            predict(filters, self._decay, self._process_noise)
            entries.append(
                self._update(state, filters, period) if period.trace else self._entry(filters, state.moved)
            )
        history = History._make(map(np.array, zip(*entries, strict=True)))
        return FollowedZeros(
            self, history, white, periods_read, np.arange(len(pending), len(joined)) // period_rows
        )

    def _periods(self, activity: Activity, periods_read: Integers) -> list[_Period]:
        present, white = np.isfinite(activity.reading), NOISE_MARGIN * activity.white / 2
        slow, trace = activity.slow.sum(axis=1), present @ self.system.load_shape.diagonal()
        traffic = np.maximum(slow, 0) / np.where(trace, trace, 1)  # Light traffic passes for drift.
        mean_load = np.sqrt(np.maximum(_LOADS_AT_ONCE * traffic, _MEAN_TO_SPREAD**2 * activity.shared))
        columns = (
            activity.reading,
            present,
            white[:, None] * np.eye(present.shape[1]),
            mean_load[:, None] * self.system.mean_load,
            activity.lag_periods / 2 @ self.drift.diagonal(axis1=1, axis2=2).T,
            slow.tolist(),
            activity.vibration.sum(axis=1).tolist(),
            np.vecdot(white, present).tolist(),
            trace.tolist(),
            (periods_read >= FEWEST_PERIODS).tolist(),
        )
        return list(map(_Period._make, zip(*columns, strict=True)))

    def _update(self, state: GaugeZerosState, filters: Filters, period: _Period) -> History:
        """Reads one period, and returns the entry of the history that follows it."""
        before, present, forgetting = (
            self._entry(filters, state.moved),
            period.present,
            self._windowing.forgetting,
        )
        innovation = np.where(present, period.reading - before.zeros, 0)
        square = float(innovation.dot(innovation))
        activity = max(period.slow - float(period.drift.dot(before.weights)), 0) + max(period.vibration, 0)
        if not period.has_begun:  # Nothing shows yet that the deck is empty.
            activity += square
        expected = float(before.covariance.diagonal().dot(present)) + period.noise
        excess = max(square - _USUAL_SIGMAS**2 * expected, 0)

        if activity < _STILL_FRACTION * excess and not _is_a_load(
            self.system.influence[present], innovation[present]
        ):
            # The zeros are wrong, as when they were learned under a parked load that has now left.
            observation = self._observation[present]
            cross = self.system.priors[-1] @ observation.T
            among = observation @ cross + period.white[present][:, present]
            shift = cross @ np.linalg.solve(among, innovation[present])
            state.covariances += np.outer(shift, shift)
            state.moved, state.standing, excess, expected = 0 * innovation, 0 * innovation, 0, math.inf
        elif excess:
            state.standing = innovation
        elif (innovation - state.standing / 2).dot(state.standing * present) > 0:
            # The zeros grow uncertain under a load, which is no reason to believe that it has left.
            excess = square
        else:
            state.standing = np.zeros(len(innovation))

        noise = period.white + _LOAD_WEIGHT * (activity + excess) / period.trace * self.system.load_shape
        update(filters, self._observation, noise, period.reading, period.mean_strain, forgetting)
        after = self._entry(filters, forgetting * state.moved)
        state.moved = after.moved
        if expected < np.count_nonzero(present) * self.usual_move:  # The zeros were known.
            state.moved += after.zeros - before.zeros
        return after

    def _entry(self, filters: Filters, moved: Floats) -> History:
        weights, mean, covariance, zeros, of_zeros = mixture(filters, self._observation)
        warming = self.system.warming
        return History(
            weights,
            zeros,
            of_zeros,
            filters.biases.copy(),
            mean[warming],
            covariance[warming, warming].copy(),
            moved,
        )


def _is_a_load(influence: Floats, strain: Floats) -> bool:
    """Whether downward loads in the lanes explain at least half of the strains' square."""
    return bool(np.sum(_nearest_load(influence, strain) ** 2) > 0.5 * strain @ strain)


def _nearest_load(influence: Floats, strain: Floats) -> Floats:
    """The strains of the downward loads in the lanes that come nearest to these."""
    from scipy.optimize import nnls  # which takes longer to import than a short replay takes to run

    size = np.linalg.norm(strain)
    return np.asarray(size * influence @ nnls(influence, strain / size)[0])
