"""The steps of the kinematic filter, compiled. `models.filters.kinematic` has its equations.

The series are independent, so each function here works on one: a record of `SERIES`, changed in place.
"""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.arrays import Floats
from streams.compiled import compiled

Record = Any  # one element of a structured array, whose fields Numba reads as attributes

POSITION, VELOCITY, BIAS = range(3)  # the states

TRANSITION = np.array([[1, 1, -0.5], [0, 1, -1], [0, 0, 1.0]])
COASTING_TRANSITION = np.array([[1, 1, 0], [0, 1, 0], [0, 0, 1.0]])  # without an acceleration reading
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
MEMBERS = len(_PROCESS_NOISE)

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

# The settings of a series, and then its part of each field of `KinematicState`.
SERIES = np.dtype(
    [
        ("step_s", float),
        ("noise_m2", float),
        ("is_gnss", bool),
        ("zero_variance", float),  # of a provisional zero, in units of σ²
        ("mean", float, (MEMBERS, 3)),
        ("covariance", float, (MEMBERS, 3, 3)),
        ("samples", float, (1,)),
        ("nis_sum_m2", float, (MEMBERS,)),
        ("log_variance_sum", float, (MEMBERS,)),
        ("probabilities", float, (MEMBERS,)),
        ("acceleration", float),
        ("acceleration_variance", float),
        ("centre_m", float),
        ("dynamic_variance_m2", float),
        ("aided_steps", float),
        ("position_age_s", float),
        ("position_interval_s", float),
        ("outlier_s", float),
        ("acceleration_age_s", float),
        ("fix_error_m", float),
    ],
    align=True,
)
# What one step gives for one series: its estimate, and then what the smoother needs.
STEP = np.dtype(
    [
        ("value_m", float),
        ("fast_m2", float),  # the two parts of its variance
        ("slow_m2", float),
        ("unaided", bool),
        # The bank's merged mean is in the first column of these two, and its covariance in the others.
        ("predicted", float, (3, 4)),
        ("updated", float, (3, 4)),
        ("reweighting", float, (3,)),  # by which the new probabilities moved the predicted mean
        ("was_measured", bool),  # whether an acceleration made the prediction
        ("follows_on", bool),  # False where the series has not started, or has started anew
        ("reading_share", float),  # of the value; so much is a precise sensor's own reading
    ],
    align=True,
)


@compiled
def run_steps(
    all_series: NDArray[np.void],
    position_m: Floats,
    acceleration: Floats,
    noise_scale: Floats,
    steps: NDArray[np.void],
) -> None:
    """Filters the readings (rows, series), and fills in `steps`, which are zeros of the same shape."""
    for column in range(len(all_series)):
        for row in range(len(steps)):
            series, step, reading_m = all_series[column], steps[row, column], position_m[row, column]
            step.follows_on = np.isfinite(series.position_age_s)
            _predict(series, step, acceleration[row, column])
            _merge(series, step.predicted)
            if np.isfinite(reading_m):
                _update(series, step, reading_m, noise_scale[row, column])
            _estimate(series, step, reading_m)
            _merge(series, step.updated)


@compiled
def _estimate(series: Record, step: Record, position_m: float) -> None:
    """Adds the value and its variance to the step, and holds the series near its centre in an outage."""
    lacks_acceleration, has_started = np.isnan(series.acceleration), np.isfinite(series.position_age_s)
    aided_s = _COASTING_S if lacks_acceleration else _AIDED_S
    step.unaided = series.position_age_s > max(aided_s, 3 * series.position_interval_s)
    in_outage = has_started and step.unaided
    if in_outage:
        # Integration alone runs away, but a bridge keeps moving about where it was. So the centre serves
        # as a pseudo-measurement, whose noise is the dynamic part.
        dynamic_m2 = series.dynamic_variance_m2 * max(1.0, _DYNAMIC_CORRELATION_S / series.step_s)
        for member in range(MEMBERS):
            _correct(series, member, series.centre_m, dynamic_m2 / _sigma_m2(series, member) + 1)

    value_m, noise_m2, variance_m2 = _weighted_mean(series, POSITION), 0.0, step.fast_m2
    for member in range(MEMBERS):
        probability, sigma_m2 = series.probabilities[member], _sigma_m2(series, member)
        own_m2 = series.covariance[member, POSITION, POSITION] * sigma_m2
        variance_m2 += probability * (own_m2 + (series.mean[member, POSITION] - value_m) ** 2)
        noise_m2 += probability * sigma_m2
    variance_m2 += series.zero_variance * noise_m2
    if not step.unaided and series.outlier_s == 0:
        _follow_centre(series, value_m)
    step.slow_m2 = series.fix_error_m**2
    if in_outage:
        step.slow_m2 += (series.dynamic_variance_m2 + series.noise_m2) * series.position_age_s / _CENTRE_S
        variance_m2 += _runaway_m2(series, value_m)

    if lacks_acceleration:
        # Without an accelerometer, fast movement passes for noise. A precise sensor is then followed.
        movement_m2 = max(noise_m2 - series.noise_m2, 0.0)
        variance_m2 = max(variance_m2 + movement_m2, 0.0 if series.is_gnss else series.noise_m2)
        if not series.is_gnss and series.position_age_s == 0:
            step.reading_share = movement_m2 / noise_m2
            value_m += step.reading_share * (position_m - value_m)
    step.value_m, step.fast_m2 = value_m if has_started else np.nan, variance_m2


@compiled
def _sigma_m2(series: Record, member: int) -> float:
    """A member's maximum-likelihood estimate of σ²."""
    return float(max(series.nis_sum_m2[member] / series.samples[0], 1e-14))


@compiled
def _weighted_mean(series: Record, state: int) -> float:
    total = 0.0
    for member in range(MEMBERS):
        total += series.probabilities[member] * series.mean[member, state]
    return total


@compiled
def _merge(series: Record, merged: Floats) -> None:
    """Adds the bank's weighted mean and covariance to `merged` (3, 4)."""
    for member in range(MEMBERS):
        probability, sigma_m2 = series.probabilities[member], _sigma_m2(series, member)
        for i in range(3):
            merged[i, 0] += probability * series.mean[member, i]
            for j in range(3):
                merged[i, 1 + j] += probability * sigma_m2 * series.covariance[member, i, j]


@compiled
def _runaway_m2(series: Record, value_m: float) -> float:
    """By how much the squared distance of a value from the centre exceeds what is usual."""
    usual_m2 = _RUNAWAY_SIGMAS**2 * (series.dynamic_variance_m2 + series.noise_m2)
    return float(max((value_m - series.centre_m) ** 2 - usual_m2, 0.0))


@compiled
def _predict(series: Record, step: Record, acceleration: float) -> None:
    """The time update, with the acceleration taken as linear over the step."""
    previous, series.acceleration = series.acceleration, acceleration
    step.was_measured = is_measured = np.isfinite(previous + acceleration)
    series.position_age_s += series.step_s
    if is_measured and series.acceleration_age_s > _OUTAGE_S:
        _reset_bias_covariance(series)
    series.acceleration_age_s = 0.0 if is_measured else series.acceleration_age_s + series.step_s

    transition = TRANSITION if is_measured else COASTING_TRANSITION
    # Without a reading, the unknown acceleration is white noise as large as it has recently been.
    unknown_variance = 0.0 if is_measured else series.acceleration_variance / min(series.step_s, 1.0)
    mean, half_propagated = series.mean, np.empty((3, 3))
    for member in range(MEMBERS):
        mean[member, POSITION] += mean[member, VELOCITY]
        if is_measured:
            mean[member, POSITION] += previous / 3 + acceleration / 6 - mean[member, BIAS] / 2
            mean[member, VELOCITY] += previous / 2 + acceleration / 2 - mean[member, BIAS]
        _times_transposed(transition, series.covariance[member], half_propagated)
        _times_transposed(transition, half_propagated, series.covariance[member])  # A (A Pᵀ)ᵀ = A P Aᵀ
        intensity = unknown_variance / _sigma_m2(series, member)
        for i in range(3):
            for j in range(3):
                noise = _PROCESS_NOISE[member, i, j] + intensity * _WHITE_ACCELERATION[i, j]
                series.covariance[member, i, j] += noise
    if is_measured:
        unbiased = previous / 2 + acceleration / 2 - _weighted_mean(series, BIAS)
        rate = min(1.0, series.step_s / 10)
        series.acceleration_variance += rate * (unbiased**2 - series.acceleration_variance)


@compiled
def _times_transposed(left: Floats, right: Floats, result: Floats) -> None:
    """result = left rightᵀ, for matrices of 3 × 3."""
    for i in range(3):
        for j in range(3):
            result[i, j] = left[i, 0] * right[j, 0] + left[i, 1] * right[j, 1] + left[i, 2] * right[j, 2]


@compiled
def _reset_bias_covariance(series: Record) -> None:
    """Merges the bank and frees the bias, as an accelerometer may return with another bias and noise."""
    sigma_m2 = 0.0
    for member in range(MEMBERS):
        sigma_m2 += series.probabilities[member] * _sigma_m2(series, member)
    for i in range(3):
        _merge_members(series.probabilities, series.mean[:, i])
        for j in range(3):
            _merge_members(series.probabilities, series.covariance[:, i, j])
    series.samples[0] = 1
    for member in range(MEMBERS):
        series.nis_sum_m2[member], series.log_variance_sum[member] = sigma_m2, 0.0
        series.covariance[member, BIAS, BIAS] += min(series.step_s**4 / sigma_m2, 1e8)


@compiled
def _merge_members(probabilities: Floats, values: Floats) -> None:
    total = 0.0
    for member in range(MEMBERS):
        total += probabilities[member] * values[member]
    for member in range(MEMBERS):
        values[member] = total


@compiled
def _update(series: Record, step: Record, position_m: float, noise_scale: float) -> None:
    """The measurement update. Where positions keep being rejected, it gives the step a variance for that."""
    noise, has_accelerometer = noise_scale**2, np.isfinite(series.acceleration)
    fix_error_m = np.sqrt((noise - 1) * series.noise_m2)  # A poor fix's error does not average out.
    if np.isinf(series.position_age_s):
        _start(series, step, position_m)
        series.centre_m, series.fix_error_m = position_m, fix_error_m
        return
    if series.fix_error_m > 2 * fix_error_m:  # A better fix can correct what came from poor ones.
        for member in range(MEMBERS):
            _add_position_variance(series, step, member, series.fix_error_m**2)
        series.fix_error_m = 0.0

    predicted_m, expected_m2 = _weighted_mean(series, POSITION), 0.0
    for member in range(MEMBERS):
        innovation_variance = series.covariance[member, POSITION, POSITION] + noise
        expected_m2 += series.probabilities[member] * innovation_variance * _sigma_m2(series, member)
    miss_m2 = (position_m - predicted_m) ** 2
    is_outlier = miss_m2 > _GATE_SIGMAS**2 * max(expected_m2, noise * series.noise_m2)

    # Accelerometers fail too, so of two that disagree, the one further from the centre is suspected.
    is_prediction_suspect = abs(predicted_m - series.centre_m) > abs(position_m - series.centre_m)
    has_run_away = is_prediction_suspect and _runaway_m2(series, predicted_m) > 0
    interval_s = max(series.position_interval_s, series.step_s)
    # Where the two stay apart, the integral has missed a jolt, so its velocity is wrong as well.
    stays_apart = has_accelerometer and series.outlier_s + interval_s > _LONGEST_REJECTION_S
    if is_outlier and (has_run_away or stays_apart):
        _start(series, step, position_m)
        return

    series.outlier_s = series.outlier_s + interval_s if is_outlier else 0.0
    is_rejected = is_outlier and (has_accelerometer or series.outlier_s <= _SPIKE_S)
    if not is_rejected and noise_scale < _POOR_NOISE_SCALE:
        _add_to_likelihoods(series, position_m, noise)
    _update_probabilities(series, step)
    if is_rejected:
        is_spike = has_accelerometer and not is_prediction_suspect and series.outlier_s <= _SPIKE_S
        step.fast_m2 = 0.0 if is_spike and series.samples[0] > _START_UP_SAMPLES else miss_m2
        return

    gain = 0.0
    for member in range(MEMBERS):
        if (
            is_outlier
        ):  # One that is accepted at last is a real step, which the position must be free to take.
            _add_position_variance(series, step, member, (position_m - series.mean[member, POSITION]) ** 2)
        variance = series.covariance[member, POSITION, POSITION]
        gain += series.probabilities[member] * variance / (variance + noise)
        _correct(series, member, position_m, noise)
    series.fix_error_m += gain * (fix_error_m - series.fix_error_m)
    series.position_interval_s, series.position_age_s = min(series.position_age_s, 2 * interval_s), 0.0


@compiled
def _add_position_variance(series: Record, step: Record, member: int, variance_m2: float) -> None:
    series.covariance[member, POSITION, POSITION] += variance_m2 / _sigma_m2(series, member)
    step.predicted[POSITION, 1 + POSITION] += series.probabilities[member] * variance_m2


@compiled
def _start(series: Record, step: Record, position_m: float) -> None:
    """Starts the series at a position. Velocity is unsure by 1 m/s, and the bias by 1 m/s²."""
    bias = series.acceleration if np.isfinite(series.acceleration) else 0.0  # it may hold gravity
    mean, covariance = series.mean, series.covariance
    for member in range(MEMBERS):
        mean[member, POSITION], mean[member, VELOCITY], mean[member, BIAS] = position_m, 0.0, bias
        for i in range(3):
            for j in range(3):
                covariance[member, i, j] = 0.0
        covariance[member, POSITION, POSITION] = 1.0
        covariance[member, VELOCITY, VELOCITY] = min(series.step_s**2 / series.noise_m2, 1e8)
        covariance[member, BIAS, BIAS] = min(series.step_s**4 / series.noise_m2, 1e8)
    series.position_age_s = series.outlier_s = series.acceleration_variance = 0.0
    step.follows_on = False
    _update_probabilities(series, step)


@compiled
def _add_to_likelihoods(series: Record, position_m: float, noise: float) -> None:
    kept = 1 - 1 / _LIKELIHOOD_MEMORY_SAMPLES
    for member in range(MEMBERS):
        innovation_variance = series.covariance[member, POSITION, POSITION] + noise
        nis_m2 = (position_m - series.mean[member, POSITION]) ** 2 / innovation_variance
        nis_m2 = min(nis_m2, _GATE_SIGMAS**2 * _sigma_m2(series, member))
        series.nis_sum_m2[member] = kept * series.nis_sum_m2[member] + nis_m2
        series.log_variance_sum[member] = kept * series.log_variance_sum[member] + np.log(innovation_variance)
    series.samples[0] = kept * series.samples[0] + 1


@compiled
def _update_probabilities(series: Record, step: Record) -> None:
    """With σ² at its most likely value, a member's log likelihood is −(n log σ² + Σ log S) / 2."""
    weights, highest, total = series.probabilities, -np.inf, 0.0
    for member in range(MEMBERS):
        log_sigma_sum = series.samples[0] * np.log(_sigma_m2(series, member))
        weights[member] = -0.5 * (log_sigma_sum + series.log_variance_sum[member])
        highest = max(highest, weights[member])
    for member in range(MEMBERS):
        weights[member] = np.exp(max(weights[member] - highest, -100.0))
        total += weights[member]
    for member in range(MEMBERS):
        weights[member] /= total
    for state in range(3):
        step.reweighting[state] = _weighted_mean(series, state) - step.predicted[state, 0]


@compiled
def _correct(series: Record, member: int, position_m: float, noise: float) -> None:
    """Applies to one member the Kalman gain K = P Hᵀ / (H P Hᵀ + R) of a position measurement."""
    mean, covariance = series.mean[member], series.covariance[member]
    cross = covariance[0, POSITION], covariance[1, POSITION], covariance[2, POSITION]
    innovation_m, innovation_variance = position_m - mean[POSITION], cross[POSITION] + noise
    for i in range(3):
        gain = cross[i] / innovation_variance
        mean[i] += gain * innovation_m
        for j in range(i + 1):
            covariance[i, j] = covariance[j, i] = covariance[i, j] - gain * cross[j]


@compiled
def _follow_centre(series: Record, value_m: float) -> None:
    """Updates the centre and the dynamic variance: plain means at first, and exponential ones later."""
    series.aided_steps += 1
    rate = max(1 / series.aided_steps, min(0.2, series.step_s / _CENTRE_S))
    series.centre_m += rate * (value_m - series.centre_m)
    series.dynamic_variance_m2 += rate * ((value_m - series.centre_m) ** 2 - series.dynamic_variance_m2)
