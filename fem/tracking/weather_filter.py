"""A Kalman filter for each feature, which learns how the weather moves it and how predictably.

    value = level + offset + regressors · slopes + disturbances + noise

The slopes have wide priors, so a prediction is uncertain in weather that has not been seen. The disturbances
are Gauss-Markov processes, for what the regressors leave out. Their sizes are learned from
the innovations. The offset is the sum of the changes that have been detected.

The filter also runs on the signature of each hypothesised change, with the same gains (Willsky and Jones,
1976). That tells how much of the change the filter would have taken for weather by now, so a change that
began in new weather is still found when the weather is one that it knows.
"""

from typing import NamedTuple

import numpy as np

from fem.modal import Floats, Mask
from fem.tracking.features import FROST_REGRESSORS, LAYER_REGRESSORS
from fem.tracking.periods import Periods
from fem.tracking.robust_averages import median

_FIRST_SLOPE = 9
_LEVEL, _OFFSET, _DAILY, _SEASONAL, _DECK_ICE, _GROUND_ICE, _MELT, _UNSEEN, _UNMEASURED = range(_FIRST_SLOPE)
_DISTURBANCES, _SLOPES = slice(_DAILY, _FIRST_SLOPE), slice(_FIRST_SLOPE, None)
_ICE = [_DECK_ICE, _GROUND_ICE]
_ANY_LEVEL_STD, _ANY_CHANGE_STD = 1.0, 0.1

# The disturbances are daily and seasonal noise, as shares of a value; ice in the deck and in the ground, as
# shares for each degree of frost; the error of the frozen layers, as a share of their effect; a share for
# each degree beyond the range seen; and unmeasured degrees.
_TIME_CONSTANTS_H = np.array([36.0, 90 * 24.0, 24.0, 240.0, 240.0, 24.0, 72.0])
_FIRST_SIZES = np.array([2e-3, 2.4e-3, 2e-3, 2e-3, 0.3, 5e-4, 6.0])
_LEAST_SIZES = np.array([1e-3, 1.2e-3, 1e-4, 1e-4, 0.3, 5e-4, 3.0])
_LARGEST_SIZES = np.array([0.1, 0.12, 0.01, 0.01, 0.3, 5e-4, 100.0])
_NEW_WEATHER_STD = 5e-3  # With more error than this from ice or new weather, a period counts as not judged.

_LIGHT_FROST_C, _DEEP_FROST_C = 2.0, 5.0  # In a deep frost, whatever can freeze has frozen.
_LEAST_MILD_PERIODS = 8  # After this many, the unfrozen frequencies are known.
_ICE_ERROR = 0.5  # The error that ice causes is at most this share of the rise.
_THAW_WEAKENING = 0.02  # Thawed ground stays soft for months, so each period of ice leaves this share behind.
# Without a thermometer, frost shows as a rise by this many standard deviations, of all modes or of one.
_ALL_RISE_STDS, _ONE_RISE_STDS, _RISE_DISTRUST = 1.0, 2.5, 5.0
_LONGEST_FROST_H = 180 * 24.0

_SMOOTHING = 0.75  # Sizes are learned from innovations that are smoothed over about a day.
_LEAST_GAIN, _FROST_GAIN, _RISE_WEIGHT, _LARGEST_SQUARE = 0.01, 0.15, 3.0, 6.0
_OUTLIER_STDS = 3.0


class Estimates(NamedTuple):
    """The size of each hypothesised change in each feature. The arrays are (hypotheses, features)."""

    change: Floats
    variance: Floats
    noise_variance: Floats  # the part of that which comes from the scatter of single windows
    counts: Floats  # how many windows had the feature, before the onset or after it, whichever is fewer


class WeatherFilter:
    """Filters the periods one by one. It holds a fixed number of hypotheses, which can be restarted."""

    def __init__(self, periods: Periods, hypotheses: int, are_frequencies: bool) -> None:
        self._periods, self._are_frequencies = periods, are_frequencies
        count = periods.values.shape[1]
        size = _FIRST_SLOPE + len(periods.prior_std)
        self._sizes = np.zeros((count, size))  # the prior standard deviation of each state
        self._sizes[:] = np.r_[_ANY_LEVEL_STD, 0, _FIRST_SIZES, periods.prior_std]
        self._sizes[:, _UNMEASURED] *= 1 + periods.without_temperature[0] / 2
        # One array holds the covariance, the state, and the state that each signature gives, since a
        # measurement updates all three alike.
        self._joint = np.zeros((count, size, size + 1 + hypotheses))
        self._covariance, self._state = self._joint[:, :, :size], self._joint[:, :, size]
        self._responses = self._joint[:, :, size + 1 :]
        self._variances = np.einsum("fss->fs", self._covariance)  # a view of the diagonals
        self._variances[:] = self._sizes**2
        self._state[:, _LEVEL] = np.nan_to_num(
            periods.values[np.isfinite(periods.values).argmax(axis=0), np.arange(count)]
        )
        # With g the innovation of a signature, v that of the data and S its variance, these are Σ g v / S,
        # Σ g gᵀ / S, and what the diagonal of the latter would be if there were only the windows' own noise.
        self._score = np.zeros((count, hypotheses))
        self._information = np.zeros((count, hypotheses, hypotheses))
        self._noise_information = np.zeros((count, hypotheses))
        self._counts, self._counts_at_onset = np.zeros(count), np.zeros((count, hypotheses))

        self._smoothed, self._last_innovations = np.zeros(count), np.zeros((2, count))
        self._unfrozen_h = 0.0
        self._mild_periods = 0
        self.innovation_covariance = np.eye(count)  # of the smoothed, standardised innovations
        self.unmeasured_std = np.zeros(count)  # the effect of the last period's unmeasured temperature
        self.is_judged = True  # whether the last period's weather was familiar enough to show a change

    def update(self, index: int, signatures: Floats) -> None:
        """Takes in one period. `signatures` (hypotheses,) is what each change of unit size adds to it."""
        periods = self._periods
        self._predict(periods.elapsed_h[index] - periods.elapsed_h[max(index - 1, 0)])
        self._mild_periods += periods.frost_c[index] < _LIGHT_FROST_C
        observation = self._observation_rows(index)
        size, is_seen = observation.shape[1], periods.counts[index] > 0
        predicted = (observation[:, None] @ self._joint)[:, 0]
        innovation = np.where(is_seen, periods.values[index] - predicted[:, size], 0)
        variance = (predicted[:, :size] * observation).sum(axis=1) + periods.variance[index]

        frost_variance = self._unmeasured_frost_variance(index, observation, innovation, is_seen)
        stds = observation * self._sizes
        weather_variance = (stds[:, [_DECK_ICE, _MELT, _UNSEEN]] ** 2).sum(axis=1) + frost_variance
        is_extreme = weather_variance > _NEW_WEATHER_STD**2
        self.is_judged = bool(2 * (is_extreme & is_seen).sum() <= is_seen.sum())
        self._variances[:, _SEASONAL] += (_THAW_WEAKENING * stds[:, _GROUND_ICE]) ** 2
        self.unmeasured_std = stds[:, _UNMEASURED]
        standardised = innovation / np.sqrt(variance)
        weight = 1 / (variance + frost_variance + self._outlier_variance(innovation, variance, is_seen))
        self._learn_sizes(index, standardised, is_seen & (frost_variance == 0), observation[:, _DECK_ICE])

        residuals = -predicted
        residuals[:, size] = innovation
        residuals[:, size + 1 :] += signatures
        self._joint += (predicted[:, :size] * weight[:, None])[:, :, None] * residuals[:, None]
        unexplained = residuals[:, size + 1 :]
        weighted = unexplained * weight[:, None]
        self._score += weighted * innovation[:, None]
        self._information += weighted[:, :, None] * unexplained[:, None]
        self._noise_information += signatures**2 / periods.variance[index][:, None]
        self._counts += periods.counts[index]

    def estimates(self) -> Estimates:
        """Returns the generalised least-squares estimate of each hypothesised change."""
        variance = 1 / (np.diagonal(self._information, axis1=1, axis2=2) + _ANY_CHANGE_STD**-2)
        noise_variance = np.minimum(1 / (self._noise_information + _ANY_CHANGE_STD**-2), variance)
        counts = np.minimum(self._counts_at_onset, self._counts[:, None] - self._counts_at_onset)
        return Estimates((self._score * variance).T, variance.T, noise_variance.T, counts.T)

    def offset(self) -> Estimates:
        """Returns the sum of the changes that have been detected since the baseline, as one hypothesis."""
        variance = self._covariance[None, :, _OFFSET, _OFFSET] + 1e-12
        return Estimates(self._state[None, :, _OFFSET].copy(), variance, 0 * variance, self._counts[None])

    def restart(self, hypothesis: int | slice) -> None:
        """Makes a hypothesis begin with the next period."""
        self._counts_at_onset.T[hypothesis] = self._counts
        for sums in (self._responses, self._score, self._noise_information, self._information):
            sums[..., hypothesis] = 0
        self._information[:, hypothesis] = 0

    def absorb(self, hypothesis: int, signature: float) -> None:
        """Adds a detected change to the offset, and conditions the state and the other hypotheses on it."""
        shared = self._information[:, hypothesis].copy()
        variance = 1 / (shared[:, hypothesis] + _ANY_CHANGE_STD**-2)[:, None]
        change = self._score[:, hypothesis, None] * variance
        effect = -self._responses[:, :, hypothesis]
        effect[:, _OFFSET] += signature
        self._joint += effect[:, :, None] * np.c_[effect * variance, change, shared * variance][:, None]
        self._score -= shared * change
        self._information -= shared[:, :, None] * (shared * variance)[:, None]
        self.restart(hypothesis)

    def start_baseline(self) -> None:
        """Forgets the level, the offset and every hypothesis, and keeps what is known of the weather."""
        self._state[:, _LEVEL] += self._state[:, _OFFSET]
        self._joint[:, _OFFSET] = self._covariance[:, :, _OFFSET] = 0
        self._covariance[:, _LEVEL, _LEVEL] += _ANY_CHANGE_STD**2
        self._mild_periods = 0
        self.restart(slice(None))

    def _predict(self, step_h: float) -> None:
        kept = np.exp(-step_h / _TIME_CONSTANTS_H)
        self._joint[:, _DISTURBANCES] *= kept[:, None]
        self._covariance[:, :, _DISTURBANCES] *= kept
        self._variances[:, _DISTURBANCES] += self._sizes[:, _DISTURBANCES] ** 2 * (1 - kept**2)

    def _observation_rows(self, index: int) -> Floats:
        """Returns what each state adds to each feature in this period, (features, states)."""
        periods = self._periods
        rows = np.zeros(self._state.shape)
        rows[:, [_LEVEL, _OFFSET, _DAILY, _SEASONAL]] = 1
        rows[:, _SLOPES] = periods.regressors[index]
        if frost_c := min(periods.frost_c[index], _DEEP_FROST_C):
            rows[:, _ICE] = np.minimum(frost_c, self._most_frost_c(index, rows))[:, None]
        # Nothing says just when the ice of a layer will be gone, so the error grows with what it adds.
        rows[:, _MELT] = np.maximum((rows * self._state)[:, _SLOPES][:, LAYER_REGRESSORS].sum(axis=1), 0)
        rows[:, _UNSEEN] = periods.unseen_c[index]
        if (unmeasured := max(periods.without_temperature[index], periods.gap_effect[index])) > 0.01:
            per_degree = periods.per_degree[index]
            slope_variance = self._covariance[:, _SLOPES, _SLOPES] @ per_degree @ per_degree
            slope = np.sqrt((self._state[:, _SLOPES] @ per_degree) ** 2 + slope_variance)
            rows[:, _UNMEASURED] = unmeasured * slope
        return rows

    def _most_frost_c(self, index: int, rows: Floats) -> Floats:
        """Returns the most degrees of frost that the rise, as it is seen or predicted, leaves room for.

        Ice only raises a frequency. So one that lies below its unfrozen value is judged, even in a thaw,
        once that value is known.
        """
        if not self._are_frequencies or self._mild_periods < _LEAST_MILD_PERIODS:
            return np.full(len(rows), np.inf)
        effects = rows * self._state
        predicted = effects[:, FROST_REGRESSORS].sum(axis=1)
        rise = self._periods.values[index] - effects.sum(axis=1) + predicted
        return np.asarray(_ICE_ERROR * np.fmax(rise, np.abs(predicted)) / self._sizes[:, _DECK_ICE])

    def _unmeasured_frost_variance(
        self, index: int, observation: Floats, innovation: Floats, is_seen: Mask
    ) -> Floats:
        """Returns the variance to add where there is no thermometer, and frequencies rise as in a frost.

        The level then stays that of the unfrozen bridge, so the thaw is not taken for a loss of stiffness.
        """
        periods, variance = self._periods, np.zeros(len(innovation))
        if self._are_frequencies and periods.without_temperature[index] and is_seen.any():
            passing = [_DAILY, _UNMEASURED]
            rise = innovation + (observation[:, passing] * self._state[:, passing]).sum(axis=1)
            lasting = observation.copy()
            lasting[:, passing] = 0
            lasting_variance = (lasting[:, None] @ self._covariance @ lasting[:, :, None])[:, 0, 0]
            std = np.sqrt(lasting_variance + ((observation * self._sizes)[:, passing] ** 2).sum(axis=1))
            is_frozen = rise > _ONE_RISE_STDS * np.sqrt(std**2 + periods.variance[index])
            is_frozen |= (rise / std)[is_seen].mean() > _ALL_RISE_STDS
            variance = is_frozen * (_RISE_DISTRUST * np.maximum(rise, rise[is_seen].mean())) ** 2
        if not variance.any():
            self._unfrozen_h = periods.elapsed_h[index]
        elif periods.elapsed_h[index] - self._unfrozen_h > _LONGEST_FROST_H:
            self._covariance[:, _LEVEL, _LEVEL] += (variance > 0) * _ANY_CHANGE_STD**2
        return variance

    def _outlier_variance(self, innovation: Floats, variance: Floats, is_seen: Mask) -> Floats:
        """Returns the variance to add to a value that neither the last two nor other features bear out.

        One mode can be taken for another for two periods, and the filter must not learn that as weather.
        """
        departure = np.minimum(np.abs(innovation), np.abs(innovation - self._last_innovations).max(axis=0))
        if is_seen.sum() > 2:
            departure = np.minimum(departure, np.abs(innovation - median(innovation[is_seen])))
        self._last_innovations[:, is_seen] = [innovation[is_seen], self._last_innovations[0, is_seen]]
        return np.where(departure**2 > _OUTLIER_STDS**2 * variance, departure**2, 0)

    def _learn_sizes(self, index: int, standardised: Floats, is_used: Mask, frost_c: Floats) -> None:
        """Scales the disturbances until the innovations have unit variance, by stochastic approximation."""
        periods = self._periods
        standardised = is_used * standardised.clip(-_OUTLIER_STDS, _OUTLIER_STDS)
        smoothed = _SMOOTHING * self._smoothed + np.sqrt(1 - _SMOOTHING**2) * standardised
        self._smoothed = np.where(is_used, smoothed, self._smoothed)
        excess = is_used * (np.minimum(smoothed**2, _LARGEST_SQUARE) - 1)
        gain = max(2 / (index + 20), _LEAST_GAIN)

        if periods.without_temperature[index]:
            self._scale([_UNMEASURED], gain * excess)
        elif periods.frost_c[index] > _LIGHT_FROST_C:
            if self._are_frequencies:  # A fall must not widen its own limit, so rises count the more.
                excess = np.where(
                    smoothed > 0, np.maximum(excess, _RISE_WEIGHT * excess), np.minimum(excess, 0)
                )
            self._scale(_ICE, _FROST_GAIN * excess * frost_c / _DEEP_FROST_C)
            return
        else:  # Where days are badly explained, seasons are too.
            self._scale([_DAILY, _SEASONAL], gain * excess)
        moved = np.outer(is_used, is_used) * (np.outer(smoothed, smoothed) - self.innovation_covariance)
        self.innovation_covariance += gain / 2 * moved

    def _scale(self, disturbances: list[int], log_variance_steps: Floats) -> None:
        self._sizes[:, disturbances] *= np.exp(log_variance_steps / 2)[:, None]
        self._sizes[:, _DISTURBANCES] = self._sizes[:, _DISTURBANCES].clip(_LEAST_SIZES, _LARGEST_SIZES)
