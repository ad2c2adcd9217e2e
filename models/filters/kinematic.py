"""The physics filter without an FE model: at each point, integrated acceleration corrected by position.

It is a multi-rate Kalman filter (Smyth and Wu, 2007), with the accelerometer's bias as a third state:

    x = (displacement, velocity, bias)
    x[k + 1] = A x[k] + (the integrals of the measured acceleration) + w,   w ~ N(0, σ² Q)
    y[k] = displacement + v,                                                v ~ N(0, σ²)

How far the accelerometer can be trusted differs a thousandfold between installations, so the filter adapts by
multiple-model estimation (Magill, 1965). A bank of filters spans the plausible values of Q. Each estimates
σ² from its own innovations, and they are weighted by their likelihood.

The step is the unit of time, and covariances are in units of σ². Arrays are (series, members, ...).
"""

from dataclasses import dataclass
from itertools import product
from typing import Annotated, ClassVar

import numpy as np

from models.arrays import Floats, Mask, zero_where_missing
from models.outputs import Estimate
from models.sensors import MULTIPATH

POSITION, VELOCITY, BIAS = range(3)  # the states

TRANSITION = np.array([[1, 1, -0.5], [0, 1, -1], [0, 0, 1.0]])
COASTING_TRANSITION = np.array([[1, 1, 0], [0, 1, 0], [0, 0, 1.0]])  # without an acceleration reading
# A P Aᵀ as one product with the flattened covariances is far quicker than many products of 3 × 3.
_PROPAGATE = np.kron(TRANSITION, TRANSITION).T
_PROPAGATE_COASTING = np.kron(COASTING_TRANSITION, COASTING_TRANSITION).T
# The process noise that white acceleration of unit intensity gives.
_WHITE_ACCELERATION = np.array([[1 / 3, 1 / 2, 0], [1 / 2, 1, 0], [0, 0, 0]])
# The bank has a member for each pair of an acceleration that the accelerometer does not report, and a random
# walk of the position, which stands for movement that is too slow for the accelerometer.
_ACCELERATION_NOISES = 10.0 ** np.arange(-4.5, 1.6, 0.5)
_POSITION_WALKS = (0.0, 0.03, 0.1, 0.3, 3.0)
_BIAS_STEPS = 300.0  # over this many steps, an unreported acceleration may turn out to be a change of bias
_PROCESS_NOISE = np.array(
    [
        noise**2 * _WHITE_ACCELERATION + np.diag([walk**2, 0, (noise / _BIAS_STEPS) ** 2])
        for noise, walk in product(_ACCELERATION_NOISES, _POSITION_WALKS)
    ]
)

_LIKELIHOOD_MEMORY_SAMPLES = 300.0
_POOR_NOISE_SCALE = 2.0  # a position with this many times the usual noise says nothing of σ²

_GATE_SIGMAS = 8.0  # a position further than this from the prediction is an outlier
_SPIKE_S = 1.0  # outliers that last longer widen the error bars, or without an accelerometer are accepted
# With an accelerometer, they are accepted after this. A step that it contradicts never comes this far.
_LONGEST_REJECTION_S = 3.0
_START_UP_SAMPLES = 20  # a filter that has had fewer may itself have started on a false fix

_AIDED_S, _COASTING_S = 10.0, 1.0  # for how long a position aids a series with an accelerometer, and without
_OUTAGE_S = 5.0  # an accelerometer that was silent for longer than this may return with another bias
# The centre is the mean displacement over this time, and the dynamic part is the movement about it.
_CENTRE_S = 120.0
_DYNAMIC_CORRELATION_S = 2.0  # about how long the bridge stays on one side of its centre
_RUNAWAY_SIGMAS = 4.0  # integration that goes further from the centre than this may have run away


@dataclass
class KinematicState:
    TAG: ClassVar[str] = "KinematicState"
    mean: Annotated[Floats, "mean"]  # (series, members, 3)
    covariance: Annotated[Floats, "covariance"]  # (series, members, 3, 3)
    # Fading sums over the position samples, for each member's likelihood: of 1, of ν² / S and of log S,
    # where ν is the innovation and S its variance.
    samples: Annotated[Floats, "samples"]
    nis_sum_m2: Annotated[Floats, "squares"]
    log_variance_sum: Annotated[Floats, "log_spreads"]
    probabilities: Annotated[Floats, "weights"]  # (series, members)
    # The rest are (series,).
    acceleration: Annotated[Floats, "acceleration"]  # at the last step
    acceleration_variance: Annotated[Floats, "shaking"]  # recent, of the acceleration less its bias
    centre_m: Annotated[Floats, "centre_m"]
    dynamic_variance_m2: Annotated[Floats, "swing_m2"]
    aided_steps: Annotated[Floats, "anchored_steps"]  # the number that have gone into those two
    position_age_s: Annotated[Floats, "age_s"]  # of the last accepted position; infinite before the first
    position_interval_s: Annotated[Floats, "interval_s"]  # between the last two
    outlier_s: Annotated[Floats, "doubted_s"]  # for how long the positions have been outliers
    acceleration_age_s: Annotated[Floats, "unsensed_s"]
    # The part of the lasting error of poor fixes that the estimate has taken on.
    fix_error_m: Annotated[Floats, "inherited_m"]


class KinematicFilter:
    """Filters several series at once, each with one position sensor and at most one accelerometer.

    `noise_m` is the stated noise of each position sensor, and `is_gnss` marks those with multipath. Where
    `is_provisional`, one reading was taken as zero, so its error is in all the others.
    """

    def __init__(
        self, noise_m: Floats, is_gnss: Mask, step_s: float, is_provisional: Mask | bool = False
    ) -> None:
        self.arguments = noise_m, is_gnss, step_s, is_provisional  # for a smoother of the same series
        self._noise_m2, self._step_s, self._is_gnss = noise_m**2, step_s, is_gnss
        # Multipath cannot be told from slow movement, so no amount of averaging removes it.
        self._multipath_m2 = (MULTIPATH * noise_m * is_gnss) ** 2
        self._zero_variance = is_provisional * (1 + MULTIPATH**2 * is_gnss)  # in units of σ²
        self.restart()

    def restart(self) -> None:
        """Forgets everything. Each series starts again at its next position."""
        series, members = len(self._noise_m2), len(_PROCESS_NOISE)
        self.state = KinematicState(
            mean=np.zeros((series, members, 3)),
            covariance=np.zeros((series, members, 3, 3)),
            samples=np.ones((series, 1)),
            nis_sum_m2=np.ones((series, members)) * self._noise_m2[:, None],
            log_variance_sum=np.zeros((series, members)),
            probabilities=np.ones((series, members)) / members,
            acceleration=np.full(series, np.nan),
            acceleration_variance=np.zeros(series),
            centre_m=np.zeros(series),
            dynamic_variance_m2=np.zeros(series),
            aided_steps=np.zeros(series),
            position_age_s=np.full(series, np.inf),
            position_interval_s=np.zeros(series),
            outlier_s=np.zeros(series),
            acceleration_age_s=np.zeros(series),
            fix_error_m=np.zeros(series),
        )

    def run(
        self, position_m: Floats, acceleration_m_s2: Floats, noise_scale: Floats | None = None
    ) -> Estimate:
        """Filters consecutive readings (rows, series), which are NaN where missing.

        `noise_scale` is how many times its sensor's usual noise each position has.
        """
        if not position_m.size:  # A site of gauges alone has no series.
            return Estimate(position_m, position_m, position_m, position_m > 0)
        noise_scale = np.ones(position_m.shape) if noise_scale is None else noise_scale
        rows = zip(position_m, acceleration_m_s2 * self._step_s**2, noise_scale, strict=True)
        steps = [self._step(*row) for row in rows]
        value_m, fast_m2, slow_m2, unaided = (np.array(part) for part in zip(*steps, strict=True))
        return Estimate(
            value_m, fast_m2 + slow_m2 + self._multipath_m2, slow_m2 + self._multipath_m2, unaided
        )

    def _step(
        self, position_m: Floats, acceleration: Floats, noise_scale: Floats
    ) -> tuple[Floats, Floats, Floats, Mask]:
        """Returns the value, the fast and the slow part of its variance, and whether it is unaided."""
        state = self.state
        self._predict(acceleration)
        excess_m2: Floats | float = 0.0
        if np.count_nonzero(np.isfinite(position_m)):
            excess_m2 = self._update(position_m, np.isfinite(acceleration), noise_scale)
        sigma_m2, lacks_acceleration = self._sigma_m2, np.isnan(acceleration)

        has_started = np.isfinite(state.position_age_s)
        aided_s = np.where(lacks_acceleration, _COASTING_S, _AIDED_S)
        unaided = state.position_age_s > np.maximum(aided_s, 3 * state.position_interval_s)
        if np.count_nonzero(in_outage := has_started & unaided):
            # Integration alone runs away, but a bridge keeps moving about where it was. So the centre serves
            # as a pseudo-measurement, whose noise is the dynamic part.
            correlated_steps = max(1, _DYNAMIC_CORRELATION_S / self._step_s)
            noise = state.dynamic_variance_m2[:, None] * correlated_steps / sigma_m2 + 1
            self._correct(state.centre_m[:, None] - state.mean[..., POSITION], noise, in_outage)

        members_m = state.mean[..., POSITION]
        value_m = np.vecdot(state.probabilities, members_m)
        members_m2 = (
            state.covariance[..., POSITION, POSITION] * sigma_m2 + (members_m - value_m[:, None]) ** 2
        )
        self._follow_centre(value_m, ~unaided & (state.outlier_s == 0))
        outage_s = np.where(in_outage, state.position_age_s, 0)
        centre_drift_m2 = (state.dynamic_variance_m2 + self._noise_m2) * outage_s / _CENTRE_S
        noise_m2 = np.vecdot(state.probabilities, sigma_m2)
        variance_m2 = np.vecdot(state.probabilities, members_m2) + excess_m2 + self._zero_variance * noise_m2
        variance_m2 += in_outage * self._runaway_m2(value_m)

        self._reading_share: Floats | float = 0.0  # of the value, at this step
        if np.count_nonzero(lacks_acceleration):
            # Without an accelerometer, fast movement passes for noise. A precise sensor is then followed.
            movement_m2 = lacks_acceleration * np.maximum(noise_m2 - self._noise_m2, 0)
            is_precise = lacks_acceleration & ~self._is_gnss
            is_followed = is_precise & (state.position_age_s == 0)
            self._reading_share = is_followed * movement_m2 / noise_m2
            value_m += np.where(is_followed, self._reading_share * (position_m - value_m), 0)
            variance_m2 = np.maximum(variance_m2 + movement_m2, is_precise * self._noise_m2)
        slow_m2 = centre_drift_m2 + state.fix_error_m**2
        return np.where(has_started, value_m, np.nan), variance_m2, slow_m2, unaided

    @property
    def _sigma_m2(self) -> Floats:
        """Each member's maximum-likelihood estimate of σ² (series, members)."""
        return np.maximum(self.state.nis_sum_m2 / self.state.samples, 1e-14)

    def _runaway_m2(self, value_m: Floats) -> Floats:
        """By how much the squared distance of a value from the centre exceeds what is usual."""
        usual_m2 = _RUNAWAY_SIGMAS**2 * (self.state.dynamic_variance_m2 + self._noise_m2)
        return np.maximum((value_m - self.state.centre_m) ** 2 - usual_m2, 0)

    def _predict(self, acceleration: Floats) -> None:
        """The time update, with the acceleration taken as linear over the step."""
        state = self.state
        state.position_age_s += self._step_s
        previous, state.acceleration = state.acceleration, acceleration
        is_measured = np.isfinite(previous + acceleration)
        if np.count_nonzero(has_returned := is_measured & (state.acceleration_age_s > _OUTAGE_S)):
            self._reset_bias_covariance(has_returned)
        state.acceleration_age_s = (state.acceleration_age_s + self._step_s) * ~is_measured

        # Without a reading, the input cancels the bias, which leaves no acceleration at all.
        bias = state.mean[..., BIAS]
        to_position = np.where(is_measured[:, None], (previous / 3 + acceleration / 6)[:, None], bias / 2)
        to_velocity = np.where(is_measured[:, None], (previous / 2 + acceleration / 2)[:, None], bias)
        state.mean = state.mean @ TRANSITION.T
        state.mean[..., POSITION] += to_position
        state.mean[..., VELOCITY] += to_velocity

        flattened = state.covariance.reshape(*bias.shape, 9)
        propagated = flattened @ _PROPAGATE
        if not is_measured.all():
            intensity = state.acceleration_variance[:, None] / self._sigma_m2 / min(self._step_s, 1)
            coasting = flattened @ _PROPAGATE_COASTING + intensity[..., None] * _WHITE_ACCELERATION.ravel()
            propagated = np.where(is_measured[:, None, None], propagated, coasting)
        state.covariance = propagated.reshape(state.covariance.shape) + _PROCESS_NOISE
        unbiased = np.vecdot(state.probabilities, to_velocity - bias)
        rate = min(1, self._step_s / 10) * is_measured
        state.acceleration_variance += rate * (unbiased**2 - state.acceleration_variance)

    def _reset_bias_covariance(self, has_returned: Mask) -> None:
        """Merges the bank and frees the bias, as an accelerometer may return with another bias and noise."""
        state = self.state
        sigma_m2 = np.vecdot(state.probabilities, self._sigma_m2)[has_returned, None]
        state.samples[has_returned] = 1
        state.nis_sum_m2[has_returned] = sigma_m2
        state.log_variance_sum[has_returned] = 0
        for moment in (state.mean, state.covariance):
            merged = np.einsum("sm,sm...->s...", state.probabilities[has_returned], moment[has_returned])
            moment[has_returned] = merged[:, None]
        state.covariance[has_returned, :, BIAS, BIAS] += np.minimum(self._step_s**4 / sigma_m2, 1e8)

    def _update(self, position_m: Floats, has_accelerometer: Mask, noise_scale: Floats) -> Floats:
        """The measurement update. Returns the variance to add where positions keep being rejected."""
        state, sigma_m2 = self.state, self._sigma_m2
        present, noise = np.isfinite(position_m), noise_scale[:, None] ** 2
        # A poor fix's error does not average out.
        fix_error_m = np.sqrt((noise_scale**2 - 1) * self._noise_m2)
        if np.count_nonzero(is_first := present & np.isinf(state.position_age_s)):
            self._start(is_first, position_m)
            state.centre_m[is_first] = position_m[is_first]
            state.fix_error_m[is_first] = fix_error_m[is_first]
            present &= ~is_first
        if np.count_nonzero(is_better := present & (state.fix_error_m > 2 * fix_error_m)):
            # A better fix can correct what the estimate took on from poor ones.
            self._add_position_variance(np.where(is_better, state.fix_error_m, 0)[:, None] ** 2)
            state.fix_error_m[is_better] = 0

        innovation = np.where(present[:, None], position_m[:, None] - state.mean[..., POSITION], 0)
        innovation_variance = state.covariance[..., POSITION, POSITION] + noise
        predicted_m = np.vecdot(state.probabilities, state.mean[..., POSITION])
        miss_m2 = np.where(present, position_m - predicted_m, 0) ** 2
        expected_m2 = np.vecdot(state.probabilities, innovation_variance * sigma_m2)
        is_outlier = miss_m2 > _GATE_SIGMAS**2 * np.maximum(expected_m2, noise_scale**2 * self._noise_m2)

        # Accelerometers fail too, so of two that disagree, the one further from the centre is suspected.
        is_prediction_suspect = np.abs(predicted_m - state.centre_m) > np.abs(position_m - state.centre_m)
        has_run_away = is_outlier & is_prediction_suspect & (self._runaway_m2(predicted_m) > 0)
        interval_s = np.maximum(state.position_interval_s, self._step_s)
        # Where the two stay apart, the integral has missed a jolt, so its velocity is wrong as well.
        has_run_away |= is_outlier & has_accelerometer & (state.outlier_s + interval_s > _LONGEST_REJECTION_S)
        if np.count_nonzero(has_run_away):
            self._start(has_run_away, position_m)
            present, is_outlier = present & ~has_run_away, is_outlier & ~has_run_away

        np.copyto(state.outlier_s, is_outlier * (state.outlier_s + interval_s), where=present)
        rejected = is_outlier & (has_accelerometer | (state.outlier_s <= _SPIKE_S))
        accepted = present & ~rejected
        nis_m2 = np.minimum(innovation**2 / innovation_variance, _GATE_SIGMAS**2 * sigma_m2)
        self._update_probabilities(nis_m2, innovation_variance, accepted & (noise_scale < _POOR_NOISE_SCALE))

        # An outlier that is accepted at last is a real step, which the position must be free to take.
        if np.count_nonzero(is_step := is_outlier & accepted):
            self._add_position_variance(is_step[:, None] * innovation**2)
        if np.count_nonzero(fix_error_m + state.fix_error_m):
            variance = state.covariance[..., POSITION, POSITION]
            gain = accepted * np.vecdot(state.probabilities, variance / (variance + noise))
            state.fix_error_m += gain * (fix_error_m - state.fix_error_m)
        self._correct(innovation, noise, accepted)
        np.copyto(state.position_interval_s, np.minimum(state.position_age_s, 2 * interval_s), where=accepted)
        state.position_age_s[accepted] = 0

        is_spike = has_accelerometer & ~is_prediction_suspect & (state.outlier_s <= _SPIKE_S)
        is_spike &= state.samples[:, 0] > _START_UP_SAMPLES
        return np.asarray(miss_m2 * (rejected & ~is_spike))

    def _add_position_variance(self, variance_m2: Floats) -> None:
        self.state.covariance[..., POSITION, POSITION] += variance_m2 / self._sigma_m2

    def _start(self, which: Mask, position_m: Floats) -> None:
        """Starts the chosen series at a position. Velocity is unsure by 1 m/s, and the bias by 1 m/s²."""
        state = self.state
        unknown_m2 = np.array([0, self._step_s, self._step_s**2]) ** 2
        variances = np.minimum(unknown_m2 / self._noise_m2[which, None], 1e8) + np.array([1, 0, 0])
        state.covariance[which] = (variances[:, :, None] * np.eye(3))[:, None]
        bias = zero_where_missing(state.acceleration)  # it may hold gravity
        state.mean[which] = np.column_stack([position_m, np.zeros_like(bias), bias])[which, None]
        state.position_age_s[which] = state.outlier_s[which] = state.acceleration_variance[which] = 0

    def _update_probabilities(self, nis_m2: Floats, innovation_variance: Floats, which: Mask) -> None:
        """With σ² at its most likely value, a member's log likelihood is −(n log σ² + Σ log S) / 2."""
        state, counted = self.state, which[:, None]
        kept = 1 - counted / _LIKELIHOOD_MEMORY_SAMPLES
        state.samples = kept * state.samples + counted
        state.nis_sum_m2 = kept * state.nis_sum_m2 + counted * nis_m2
        state.log_variance_sum = kept * state.log_variance_sum + counted * np.log(innovation_variance)
        log_likelihood = -0.5 * (state.samples * np.log(self._sigma_m2) + state.log_variance_sum)
        weights = np.exp(np.maximum(log_likelihood - log_likelihood.max(axis=1, keepdims=True), -100))
        state.probabilities = weights / weights.sum(axis=1, keepdims=True)

    def _correct(self, innovation: Floats, noise: Floats | float, which: Mask) -> None:
        """Applies the Kalman gain K = P Hᵀ / (H P Hᵀ + R) of a position measurement to the chosen series."""
        state = self.state
        cross_covariance = state.covariance[..., POSITION]
        gain = cross_covariance * (which[:, None] / (cross_covariance[..., POSITION] + noise))[..., None]
        state.mean += gain * innovation[..., None]
        covariance = state.covariance - gain[..., :, None] * cross_covariance[..., None, :]
        state.covariance = (covariance + covariance.mT) / 2

    def _follow_centre(self, value_m: Floats, aided: Mask) -> None:
        """Updates the centre and the dynamic variance: plain means at first, and exponential ones later."""
        state = self.state
        state.aided_steps += aided
        rate = aided * np.maximum(1 / np.maximum(state.aided_steps, 1), min(0.2, self._step_s / _CENTRE_S))
        state.centre_m += rate * (value_m - state.centre_m)
        state.dynamic_variance_m2 += rate * ((value_m - state.centre_m) ** 2 - state.dynamic_variance_m2)
