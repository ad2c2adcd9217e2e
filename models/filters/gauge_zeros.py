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
carries a parameter that is not estimated, b ← (I − K H) b + K m, where m is the mean strain of traffic with
this activity. It belongs to the zeros' variance.

A load that builds up over minutes, as a crowd does, cannot be told from drift while it does so. Where the
zeros have lately moved further than drift explains, the part with a load's shape joins their variance.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from models.arrays import Floats, symmetric
from models.statespace.gauge_system import DRIFT_LEVELS, GaugeSystem

_PERIOD_S = 0.5
_LAG_CROSSINGS = 0.7  # readings that lie this share of a crossing apart carry unrelated loads
_FEWEST_PERIODS = 4
_LOAD_WEIGHT = 150.0  # κ; a load lasts for many periods, and its mean is not zero
_NOISE_MARGIN = 3.0  # times the noise of the quietest seconds; so much is not yet activity
_NOISE_RANGE = 4.0  # the noise is within this factor of what the site file says
_USUAL_SIGMAS = 3.0  # an innovation within this many of its standard deviations has no excess
_LOADS_AT_ONCE = 10.0  # on a deck that is never empty; their mean grows as n, and their spread as √n
_STILL_FRACTION = 0.01  # of the excess; with less activity than this, the strains stand still
_MEMORY_S = 1800.0  # of the noise, of the zeros' movement, and of the likelihood of each level of drift
_USUAL_LEVEL = 2  # the level of drift that is nearest above the prior
_LOWEST_LOG_WEIGHT = -30.0  # relative to the likeliest level, so that any level can return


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
    absorbed: Annotated[Floats, "absorbed"]  # (gauges,), the part of that which may be a load

    @property
    def has_begun(self) -> bool:
        """Whether enough periods have been read to tell a zero from a load."""
        return len(self.window) >= _FEWEST_PERIODS

    @property
    def weights(self) -> Floats:
        """The probability of each level of drift."""
        weights: Floats = np.exp(self.log_weights)
        return weights / float(weights.sum())


class GaugeZeros:
    """Follows the zeros. Each method takes the state, which the main filter keeps with its own."""

    def __init__(self, system: GaugeSystem, step_s: float) -> None:
        self._system = system
        self._period_rows = max(round(_PERIOD_S / step_s), 1)
        period_s = self._period_rows * step_s
        self._window_periods = round(system.window_s / period_s)
        self._lag_periods = max(round(_LAG_CROSSINGS * system.crossing_s / period_s), 1)
        self._decay = np.exp(-period_s / system.time_constant_s)
        self._joint_decay = np.outer(self._decay, self._decay)
        self._process_noise = system.priors * (1 - self._joint_decay)
        self._drift = np.vecdot(system.observation @ self._process_noise, system.observation)  # in a period
        self._forgetting = np.exp(-period_s / _MEMORY_S)
        self._stated_white = system.noise**2 / self._period_rows
        # The variance of `moved` in the direction that drift and temperature move most.
        recent = system.priors[_USUAL_LEVEL] * _MEMORY_S / (_MEMORY_S + system.time_constant_s)
        self._usual_move = np.linalg.norm(system.observation @ recent @ system.observation.T, 2)

    def initial_state(self) -> GaugeZerosState:
        levels, states, _ = self._system.priors.shape
        gauges, nothing = len(self._stated_white), np.zeros((levels, states))
        return GaugeZerosState(
            means=nothing,
            covariances=self._system.priors,
            biases=nothing,
            log_weights=np.zeros(levels),
            white=_NOISE_RANGE**2 * self._stated_white,
            window=np.empty((0, 2, gauges)),
            pending=np.empty((0, gauges)),
            standing=np.zeros(gauges),
            moved=np.zeros(gauges),
            absorbed=np.zeros(gauges),
        )

    def rows_left(self, state: GaugeZerosState) -> int:
        """The number of rows for which the present zeros hold. The very first period is one row."""
        return self._period_rows - len(state.pending) if len(state.window) else 1

    def periods(self, state: GaugeZerosState, strain: Floats) -> Iterator[slice]:
        """Takes the readings (rows, gauges), and yields each run of rows while `state` is the one for it."""
        rows = slice(0, 0)
        while rows.stop < len(strain):
            rows = slice(rows.stop, rows.stop + self.rows_left(state))
            yield rows
            self.add(state, strain[rows])

    def zeros(self, state: GaugeZerosState) -> Floats:
        """The zero of each gauge."""
        return self._system.observation @ (state.weights @ state.means)

    def noise_level(self, state: GaugeZerosState) -> float:
        """The variance of the gauges' white noise, as a multiple of what the site file says."""
        return float(np.median(state.white / self._stated_white))

    def drift_level(self, state: GaugeZerosState) -> float:
        """The variance of the gauges' drift, as a multiple of its prior."""
        return float(state.weights @ DRIFT_LEVELS**2)

    def covariance(self, state: GaugeZerosState) -> Floats:
        """The covariance (gauges, gauges) of the zeros, with their drift since the period that was read."""
        observation, since = self._system.observation, (len(state.window) + 1) / 2
        drift = since * self._process_noise.T.dot(state.weights)
        absorbed = np.outer(state.absorbed, state.absorbed)
        return np.asarray(self._covariance(state) + observation @ drift @ observation.T + absorbed)

    def _covariance(self, state: GaugeZerosState) -> Floats:
        """The covariance (gauges, gauges) of the zeros, with the bias and the scatter among the levels."""
        weights, observation = state.weights, self._system.observation
        offsets = np.concatenate([state.biases, state.means - weights @ state.means])
        of_states = state.covariances.T.dot(weights) + offsets.T * np.concatenate([weights] * 2) @ offsets
        return np.asarray(observation @ of_states @ observation.T)

    def add(self, state: GaugeZerosState, strain: Floats) -> None:
        """Takes the next readings (rows, gauges), which are at most `rows_left`."""
        state.pending = np.concatenate([state.pending, strain])
        if len(state.window) and len(state.pending) < self._period_rows:
            return
        state.window = np.concatenate([state.window[1 - self._window_periods :], [_moments(state.pending)]])
        state.pending = state.pending[:0]
        state.means, state.biases = self._decay * state.means, self._decay * state.biases
        state.covariances = self._joint_decay * state.covariances + self._process_noise
        if len(state.window) >= _FEWEST_PERIODS:
            self._measure_noise(state)
        self._update(state)

    def skip(self, state: GaugeZerosState, gap_s: float) -> None:
        """Lets the zeros drift unseen for this long."""
        decay = np.exp(-gap_s / self._system.time_constant_s)
        state.means, state.biases = decay * state.means, decay * state.biases
        state.covariances = self._system.priors + np.outer(decay, decay) * (
            state.covariances - self._system.priors
        )
        state.window, state.pending = state.window[:0], state.pending[:0]

    def _follow_movement(self, state: GaugeZerosState, step: Floats) -> None:
        state.moved = self._forgetting * state.moved + step
        square, state.absorbed = state.moved @ state.moved, np.zeros(len(step))
        if (unexplained := square - _USUAL_SIGMAS**2 * self._usual_move) > 0:
            state.absorbed = np.sqrt(unexplained / square) * _nearest_load(
                self._system.influence, state.moved
            )

    def _measure_noise(self, state: GaugeZerosState) -> None:
        """The least that the means have lately varied from one period to the next (minimum statistics)."""
        steps = np.diff(state.window[:, 0], axis=0)
        measured = _mean_of_present(steps**2) / 2
        is_whole = len(state.window) == self._window_periods  # a few periods may be quiet by chance
        least = np.fmin(measured, state.white / self._forgetting if is_whole else np.inf)
        state.white = np.clip(
            least, self._stated_white / _NOISE_RANGE**2, self._stated_white * _NOISE_RANGE**2
        )

    def _update(self, state: GaugeZerosState) -> None:
        system, reading = self._system, state.window[len(state.window) // 2, 0]
        (present,) = np.isfinite(reading).nonzero()
        shape = system.load_shape[present][:, present]
        if not (trace := shape.trace()):
            return
        observation, idle = system.observation[present], _NOISE_MARGIN * state.white[present]
        means, variances = state.window[:, 0, present], state.window[:, 1, present]
        lag = min(self._lag_periods, max(len(means) // 2, 1))
        semivariance = _mean_of_present((means[lag:] - means[:-lag]) ** 2) / 2
        drift = lag / 2 * state.weights @ self._drift[:, present]
        slow = np.maximum(np.nansum(semivariance - idle - drift), 0) / trace
        vibration = np.maximum(np.sum(_mean_of_present(variances) - idle * self._period_rows), 0) / trace
        activity = slow + vibration
        if len(state.window) < _FEWEST_PERIODS:  # Nothing shows yet that the deck is empty.
            activity += np.sum((reading - self.zeros(state))[present] ** 2) / trace

        before = self.zeros(state)
        innovation, white = reading[present] - before[present], np.diag(idle / 2)
        expected = np.diag(self._covariance(state))[present].sum() + white.trace()
        excess = max(innovation @ innovation - _USUAL_SIGMAS**2 * expected, 0) / trace
        if activity < _STILL_FRACTION * excess and not _is_a_load(system.influence[present], innovation):
            # The zeros are wrong, as when they were learned under a parked load that has now left.
            cross = system.priors[-1] @ observation.T
            shift = cross @ np.linalg.solve(observation @ cross + white, innovation)
            state.covariances, excess = state.covariances + np.outer(shift, shift), 0.0
            state.moved, state.standing, expected = np.zeros(len(before)), np.zeros(len(before)), np.inf
        elif excess:
            state.standing = np.nan_to_num(reading - before)
        elif innovation @ state.standing[present] > state.standing[present] @ state.standing[present] / 2:
            # The zeros grow uncertain under a load, which is no reason to believe that it has left.
            excess = innovation @ innovation / trace
        else:
            state.standing = np.zeros(len(before))

        innovations = reading[present] - state.means @ observation.T
        cross = state.covariances @ observation.T
        covariance = observation @ cross + white + _LOAD_WEIGHT * (activity + excess) * shape
        precision = np.linalg.inv(covariance)
        gain = cross @ precision
        state.means = state.means + np.matvec(gain, innovations)
        state.covariances = symmetric(state.covariances - gain @ cross.mT)
        traffic = max(np.nansum(semivariance - idle), 0) / trace  # light traffic passes for drift
        mean_strain = np.sqrt(_LOADS_AT_ONCE * traffic) * system.mean_load[present]
        state.biases = state.biases + np.matvec(gain, mean_strain - state.biases @ observation.T)

        nis = np.vecdot(innovations, np.matvec(precision, innovations))
        log_weights = (
            self._forgetting * state.log_weights - (nis + np.linalg.slogdet(covariance).logabsdet) / 2
        )
        state.log_weights = np.maximum(log_weights - log_weights.max(), _LOWEST_LOG_WEIGHT)
        were_known = expected < len(present) * self._usual_move
        self._follow_movement(state, were_known * (self.zeros(state) - before))


def _is_a_load(influence: Floats, strain: Floats) -> bool:
    """Whether downward loads in the lanes explain at least half of the strains' square."""
    return bool(np.sum(_nearest_load(influence, strain) ** 2) > 0.5 * strain @ strain)


def _nearest_load(influence: Floats, strain: Floats) -> Floats:
    """The strains of the downward loads in the lanes that come nearest to these."""
    from scipy.optimize import nnls  # which takes longer to import than a short replay takes to run

    size = np.linalg.norm(strain)
    return np.asarray(size * influence @ nnls(influence, strain / size)[0])


def _moments(values: Floats) -> Floats:
    """The mean and the variance (2, columns) of each column."""
    mean = _mean_of_present(values)
    return np.array([mean, _mean_of_present((values - mean) ** 2)])


def _mean_of_present(values: Floats) -> Floats:
    """The mean of each column, which is NaN for one that has no value."""
    if math.isfinite((total := values.sum(axis=0)).sum()) and len(values):
        return np.asarray(total / len(values))
    present = np.isfinite(values)
    count = present.sum(axis=0)
    return np.asarray(np.where(present, values, 0).sum(axis=0) / np.where(count, count, np.nan))
