"""The physics filter with an FE model: a bank of Kalman filters, one for each regime of load.

This is multiple-model estimation (Magill, 1965). At each step, for each regime r,

    ν = y − H x                                      the innovation
    x ← x + K ν                                      the update; `kalman_gain` computes K and S
    log pᵣ ← λ log pᵣ − α (νᵀ S⁻¹ ν + log |S|) / 2    the regime's probability, with a fading memory
    x̄ = Σ pᵣ xᵣ                                      the estimate
    x ← A (x + μ (x̄ − x))                            the mixing, and the prediction

The mixing is a simpler form of that in the interacting multiple-model filter (Blom and Bar-Shalom, 1988):
only the means interact. A reading is tested by its normalised innovation squared (NIS), ν² / S.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from models.arrays import Floats, Integers, Mask, consecutive_slices
from models.averages import linear_scan
from models.filters.availability import ChannelAvailability, Reporting
from models.filters.gain_schedule import GainSchedule, ScheduleState
from models.filters.gauge_zeros import GaugeZeros, GaugeZerosState
from models.filters.kalman_gain import GainSegment
from models.filters.settlement import missed_settlement
from models.filters.slow_levels import GAUGE_NOISE, RECENT_DRIFT, SlowLevels, SlowLevelsState
from models.filters.tilt_zeros import TiltZeros
from models.outputs import Estimate, LoadResponse
from models.statespace.assembly import ModalSystem
from models.statespace.load_priors import EARTHQUAKE

_LIKELIHOOD_MEMORY_S = 2.0  # sets λ
_LIKELIHOOD_WEIGHT = 0.4  # α; the model's errors repeat from step to step, so steps are not independent
_LOWEST_LOG_WEIGHT = -30.0  # relative to the likeliest regime, so that any regime can return quickly
_TYPICAL_SIGMAS = 3.0  # a state that is larger than this for a regime counts against that regime
_MIXING_S = 1.0  # sets μ; an unlikely regime follows the estimate, to be ready when it becomes likely

_GATE_SIGMAS = 8.0  # a reading further than this from every regime's prediction is an outlier
_SPIKE_S = 1.0  # outliers that last longer than this widen the error bars
_LONGEST_REJECTION_S = 10.0  # and after this they are accepted, because the bridge may really have moved

# A position sensor disagrees with the model if its mean NIS, or its slow error, exceeds these.
_NIS_MEMORY_S, _USUAL_NIS = 10.0, 2.0
_USUAL_ERROR_SIGMAS = 4.0

_AIDED_S = 10.0  # for how long a position reading aids its axis
_OUTAGE_S = 5.0  # a sensor that was silent for longer than this may return with another bias
# A state that does not name its blocks has these.
_FIRST_BLOCKS = (
    "vibration",
    "steady_loads",
    "temperatures",
    "apparent_strain",
    "unknown_zeros",
    "sensor_errors",
)


@dataclass
class ModalFilterState:
    TAG: ClassVar[str] = "ModalFilterState"
    means: Annotated[Floats, "means"]  # (regimes, states), predicted for the next step
    log_weights: Annotated[Floats, "evidence"]  # (regimes,), log probabilities less the largest of them
    outlier_count: Annotated[Floats, "doubted_steps"]  # (channels,), the consecutive outliers up to now
    mean_nis: Annotated[Floats, "misfit"]  # (channels,), over the last few seconds
    # (channels,), each channel's slow error before its first outage, and NaN until it returns from one.
    error_before_outage: Annotated[Floats, "first_error"]
    availability: Annotated[ChannelAvailability, "attendance"]
    schedule: Annotated[ScheduleState, "schedule"]
    block_sizes: Annotated[dict[str, int], "block_sizes"] = field(default_factory=dict)  # in their order
    gauge_zeros: Annotated[GaugeZerosState | None, "gauge_zeros"] = None
    tilt_zeros: Annotated[GaugeZerosState | None, "tilt_zeros"] = None
    slow_levels: Annotated[SlowLevelsState, "slow_levels"] = field(
        default_factory=lambda: SlowLevelsState({}, {})
    )


class Steps(NamedTuple):
    """What the filter found at consecutive steps, which are the first axis of each array."""

    mean: Floats  # of the states, after the update
    probabilities: Floats  # of the regimes
    likeliest: Integers  # the regime, before the step
    variances: Floats  # (rows, 3, outputs): of the whole, slow and load response
    nis: Floats  # of each channel, scaled so that its mean is per sample, and without brief spikes
    innovation_variance: Floats
    sample_fraction: Floats
    error_before_outage: Floats
    is_raised: Mask  # (rows, 1): whether a group of slow states has more than its prior variance


class ModalFilter:
    """Estimates the outputs of a `ModalSystem` from whichever of its channels report.

    `strain_scale` is the prior until a caller sets one that was learned from the site's records.
    """

    def __init__(self, system: ModalSystem) -> None:
        self._system, self._space, self._step_s = system, system.space, system.step_s
        self._sensor_errors = system.blocks["sensor_errors"]
        self._forgetting = math.exp(-system.step_s / _LIKELIHOOD_MEMORY_S)
        self._mixing = -math.expm1(-system.step_s / _MIXING_S)
        self._typical_square = _TYPICAL_SIGMAS**2 * system.regime_state_variance
        self._regime_precision = 1 / system.regime_state_variance
        self._block_sizes: dict[str, int] = {name: at.stop - at.start for name, at in system.blocks.items()}
        gauges = system.gauges
        self._zeros = GaugeZeros(gauges, system.step_s) if gauges and system.separate_zeros else None
        tilts = system.tiltmeters
        self._tilts = TiltZeros(tilts, system.step_s, system.tilt_thermal) if tilts else None
        self._sensitivity = lru_cache(maxsize=16)(self._sensitivity_to_gauges)
        self._slow_levels = SlowLevels(system)
        self.strain_scale = system.strain_scale
        self.restart()

    @property
    def state(self) -> ModalFilterState:
        return self._state

    @state.setter
    def state(self, state: ModalFilterState) -> None:
        """A state that lacks some blocks carries on, and those start from their prior."""
        is_whole = state.block_sizes == self._block_sizes and len(state.means) == len(self._space.prior)
        self._state = state if is_whole else self._with_all_blocks(state)
        self._space = self._slow_levels.space_at(self._state.slow_levels.levels)
        self._schedule = GainSchedule(self._space, self._state.schedule)

    def _with_all_blocks(self, saved: ModalFilterState) -> ModalFilterState:
        """The saved state, laid out as this system's. One that was for other regimes or modes is dropped."""
        fresh, sizes = self._initial_state(), self._block_sizes
        saved_sizes = saved.block_sizes or {name: sizes[name] for name in _FIRST_BLOCKS}
        fits = all(size in (0, sizes.get(name)) for name, size in saved_sizes.items())
        if not fits or saved.means.shape != (len(fresh.means), sum(saved_sizes.values())):
            return fresh
        index, blocks = np.arange(fresh.means.shape[1]), consecutive_slices(sizes)
        kept = np.concatenate([index[blocks[name]] for name, size in saved_sizes.items() if size])
        fresh.means[:, kept] = saved.means
        covariance = self._system.space.prior.copy()
        covariance[:, kept[:, None], kept] = saved.schedule.covariance
        # The new states' variance falls steeply at first, which takes short segments.
        schedule = (
            saved.schedule
            if len(kept) == len(index)
            else ScheduleState(covariance, saved.schedule.sample_fraction)
        )
        return replace(
            saved,
            means=fresh.means,
            schedule=schedule,
            block_sizes=sizes,
            gauge_zeros=saved.gauge_zeros or fresh.gauge_zeros,
        )

    def restart(self) -> None:
        """Returns to the prior."""
        self.state = self._initial_state()

    def resume_after(self, gap_s: float) -> None:
        """Forgets the bridge's motion, and keeps what is known of the sensors.

        Zeros that were learned afresh would take in a load that stands on the deck.
        """
        before = self.state
        self.restart()
        for zeros, state in ((self._zeros, before.gauge_zeros), (self._tilts, before.tilt_zeros)):
            if zeros and state:
                zeros.skip(state, gap_s)
        self.state = replace(self.state, gauge_zeros=before.gauge_zeros, tilt_zeros=before.tilt_zeros)

    def _initial_state(self) -> ModalFilterState:
        prior = self._system.space.prior
        regimes, states, _ = prior.shape
        channels = len(self._space.observation)
        return ModalFilterState(
            means=np.zeros((regimes, states)),
            log_weights=np.zeros(regimes),
            outlier_count=np.zeros(channels),
            mean_nis=np.zeros(channels),
            error_before_outage=np.full(channels, np.nan),
            availability=ChannelAvailability.initial(channels),
            schedule=ScheduleState(prior, np.zeros(channels)),
            block_sizes=self._block_sizes,
            gauge_zeros=self._zeros.initial_state() if self._zeros else None,
        )

    def run(self, readings: Floats, noise_scale: Floats | None = None) -> tuple[Estimate, Floats]:
        """Filters consecutive `readings` (rows, channels), which are in SI units and less their zeros.

        `noise_scale` is how many times its channel's usual noise each reading has. Returns the estimate of
        the outputs, and the readings with each missing one replaced by the filter's prediction of it. Those
        of a sensor that has returned with another bias carry on without the step.
        """
        if not self._tilts:
            return self._run(readings, noise_scale)
        self.state.tilt_zeros = self.state.tilt_zeros or self._tilts.initial_state()
        at_rest = self._tilts.run(self.state.tilt_zeros, readings)
        estimate, completed = self._run(readings - at_rest.readings, noise_scale)
        return at_rest.added_to(estimate), completed + at_rest.readings

    def _run(self, readings: Floats, noise_scale: Floats | None) -> tuple[Estimate, Floats]:
        system, present = self._system, np.isfinite(readings)
        gauges, factor = system.gauge_channels, self.strain_scale.factor
        zeros, periods = self._follow_gauge_zeros(readings[:, gauges])
        corrected = readings.copy()
        corrected[:, gauges] = (readings[:, gauges] - zeros) * factor
        scaled = np.where(present, corrected / system.channel_scale, 0.0)
        extra_noise = np.zeros(present.shape) if noise_scale is None else noise_scale**2 - 1
        reporting = self._state.availability.run(present, self._state.schedule.sample_fraction)
        runs = self._runs(scaled, present, extra_noise, reporting, periods)
        steps, age = Steps(*map(np.concatenate, zip(*runs, strict=True))), reporting.age
        mean, probabilities, sample_fraction = steps.mean, steps.probabilities, steps.sample_fraction

        is_recent = (age * self._step_s <= _AIDED_S) & (sample_fraction > 0)
        is_axis_unaided = is_recent.astype(float) @ system.position_channels.T == 0
        unaided = is_axis_unaided.astype(float) @ system.output_axes.aiding.T > 0
        excess = self._excess_variance(mean, steps.nis, steps.innovation_variance)
        excess += (np.abs(mean[:, system.blocks["standing_loads"]]) @ system.standing_error.T) ** 2
        shift = system.interpolation.shift(mean, probabilities)
        excess += shift**2
        predicted = mean @ self._space.observation.T * system.channel_scale
        strain = np.where(present, corrected, predicted)[:, gauges] / factor
        zero_variance, scale_variance = self._gauge_variances(strain, sample_fraction > 0, periods)
        variance, slow_variance, load_variance = steps.variances.swapaxes(0, 1) + zero_variance[[0, 0, 1]]
        # Slow states that are less certain than the whole are confounded with the vibration, so knowing them
        # would gain less than their own variance.
        slow_variance = np.minimum(slow_variance, variance**2 / (slow_variance + 1e-30))
        load = LoadResponse(mean @ self._space.load_output.T + shift, load_variance + excess)
        value = mean @ self._space.output.T + shift
        estimate = Estimate(
            value, variance + excess, slow_variance, unaided, excess, load, scale_variance, steps.is_raised
        )

        predicted[:, gauges] = predicted[:, gauges] / factor + zeros
        completed = np.where(present, readings, predicted)
        bias_step = np.nan_to_num(mean[:, self._sensor_errors] - steps.error_before_outage)
        return estimate, completed - bias_step * system.sensor_error_scale

    def _follow_gauge_zeros(
        self, strain: Floats
    ) -> tuple[Floats, list[tuple[slice, GaugeZerosState | None]]]:
        """The zeros (rows, gauges), and each run of rows that shares them with the state that they had."""
        zeros, state = np.zeros(strain.shape), self.state.gauge_zeros
        if not (self._zeros and state):
            return zeros, [(slice(0, len(strain)), None)]
        periods: list[tuple[slice, GaugeZerosState | None]] = []
        for rows in self._zeros.periods(state, strain):
            zeros[rows] = self._zeros.zeros(state)
            periods.append((rows, replace(state)))
        return zeros, periods

    def _gauge_variances(
        self, strain: Floats, is_live: Mask, periods: list[tuple[slice, GaugeZerosState | None]]
    ) -> tuple[Floats, Floats]:
        """The variances from the gauges' zeros (2, rows, outputs), and from their scale (rows, outputs).

        The first are of the whole response and of that to load. Where position sensors hold the whole, a
        wrong zero passes for thermal movement, and spoils the response to load alone.
        """
        shape = len(strain), len(self._space.output)
        of_zeros, of_scale = np.zeros((2, *shape)), np.zeros(shape)
        if not self._system.gauges:
            return of_zeros, of_scale
        changes = 1 + np.flatnonzero((is_live[1:] != is_live[:-1]).any(axis=1))
        for start, stop in zip([0, *changes], [*changes, len(strain)], strict=True):
            sensitivity, to_zeros = self._sensitivity(is_live[start].tobytes())
            of_scale[start:stop] = self.strain_scale.variance(strain[start:stop], sensitivity)
            for rows, state in periods:
                if self._zeros and state and rows.start < stop and start < rows.stop:
                    shared = slice(max(start, rows.start), min(stop, rows.stop))
                    of_zeros[:, shared] = np.vecdot(to_zeros @ self._zeros.covariance(state), to_zeros)[
                        :, None
                    ]
        return of_zeros, of_scale

    def _sensitivity_to_gauges(self, is_live: bytes) -> tuple[Floats, Floats]:
        """That to a passing error (outputs, gauges), and those to a lasting one (2, outputs, gauges)."""
        gauges, live = self._system.gauges, np.frombuffer(is_live, bool)
        assert gauges
        to_lasting = [gauges.sensitivity(live, lasting) for lasting in self._system.lasting_covariance]
        return gauges.sensitivity(live), np.array(to_lasting)

    def initial_variance(self) -> Floats:
        """The variance (outputs,) after a first reading of every channel, in the least certain regime."""
        space = self._system.space
        first = GainSegment(space, space.prior, np.ones(len(space.observation)))
        return np.asarray(first.output_variances[0].max(axis=0))

    def _runs(
        self,
        readings: Floats,
        present: Mask,
        extra_noise: Floats,
        reporting: Reporting,
        periods: list[tuple[slice, GaugeZerosState | None]],
    ) -> Iterator[Steps]:
        """Filters the rows in runs, each of which ends where the gain may change."""
        state, period_steps = self._state, self._slow_levels.period_steps
        for start, stop in pairwise(sorted({0, *reporting.changes, len(readings)})):
            if start in reporting.changes:
                self._change_channels(*reporting.changes[start])
            while start < stop:
                until_test = max(period_steps - state.slow_levels.steps, 1)
                rows = slice(start, min(stop, start + self._schedule.steps_left, start + until_test))
                steps = self._steps(
                    readings[rows], present[rows], extra_noise[rows], reporting.usual_interval[rows]
                )
                state.slow_levels.steps += rows.stop - start
                if state.slow_levels.steps >= period_steps:
                    zeros = next(zeros for period, zeros in periods if rows.stop <= period.stop)
                    self._adapt_slow_levels(int(steps.likeliest[-1]), zeros)
                    steps.is_raised[-1] = self._state.slow_levels.is_raised
                yield steps
                start = rows.stop

    def _steps(self, readings: Floats, present: Mask, extra_noise: Floats, usual_interval: Floats) -> Steps:
        """The update and the prediction of every regime, for rows that share a gain.

        A replay spends much of its time in this loop. So all that can be done for many rows at once is done
        outside it, and it keeps to NumPy's cheapest calls, such as `dot` and `argmax`.
        """
        state, segment, count = self._state, self._schedule.segment, len(readings)
        means, log_weights, predict = state.means, state.log_weights.tolist(), self._space.predict
        to_readings, gain, precision = self._space.observation.T, segment.gain, segment.innovation_precision
        unmixed = (1 - self._mixing) * np.eye(len(means))
        nis = present[:, None] / (
            segment.innovation_variance + extra_noise[:, None]
        )  # 1 / S, until it is ν² / S
        is_usual = ((present == segment.live) & (extra_noise <= 0)).all(axis=1).tolist()
        has_outliers, is_spike = state.outlier_count.any(), np.zeros(present.shape, bool)
        mean, probabilities = np.empty((count, means.shape[1])), np.empty((count, len(means)))
        likeliest_by_row = []

        for row in range(count):
            likeliest_by_row.append(likeliest := log_weights.index(max(log_weights)))
            innovation, nis_by_regime = readings[row] - means.dot(to_readings), nis[row]
            nis_by_regime *= innovation * innovation
            used, own_nis, log_determinant = None, nis_by_regime[likeliest], segment.log_determinant
            if has_outliers or np.count_nonzero(own_nis > _GATE_SIGMAS**2):
                used, is_spike[row] = self._gate(nis_by_regime, present[row], usual_interval[row], likeliest)
                has_outliers = state.outlier_count.any()
            elif not is_usual[row]:
                used = present[row]
            if used is not None:
                innovation, log_determinant = segment.condition_on_missing(innovation, used, extra_noise[row])

            misfit = np.vecdot(innovation, np.matvec(precision, innovation)) + log_determinant
            log_weights, probabilities[row] = self._weigh_regimes(log_weights, misfit, means[likeliest])
            means, probability = means + np.matvec(gain, innovation), probabilities[row]
            probability.dot(means, mean[row])
            means = predict((unmixed + self._mixing * probability).dot(means))

        state.means, state.log_weights = means, np.array(log_weights)
        return Steps(
            mean=mean,
            probabilities=probabilities,
            likeliest=np.array(likeliest_by_row),
            variances=self._schedule.advance(probabilities).swapaxes(0, 1),
            nis=nis[np.arange(count), likeliest_by_row] * usual_interval * ~is_spike,
            innovation_variance=segment.innovation_variance[likeliest_by_row],
            sample_fraction=segment.sample_fraction[None].repeat(count, axis=0),
            error_before_outage=state.error_before_outage[None].repeat(count, axis=0),
            is_raised=np.full((count, 1), self._state.slow_levels.is_raised),
        )

    def _adapt_slow_levels(self, likeliest: int, zeros: GaugeZerosState | None) -> None:
        """Starts a new gain schedule where a settlement or a change of level adds variance."""
        state, covariance = self._state, self._schedule.covariance(likeliest)
        state.slow_levels.steps = 0
        mean, prior = state.means[likeliest], self._space.prior[likeliest]
        measured = {}
        if self._zeros and zeros:
            measured = {
                GAUGE_NOISE: max(self._zeros.noise_level(zeros), 1.0),
                RECENT_DRIFT: self._zeros.drift_level(zeros),
            }
        if (settled := missed_settlement(self._system, prior, mean, covariance)) is not None:
            state.means = state.means + settled
            covariance = self._schedule.covariance() + np.outer(settled, settled)
            state.schedule = ScheduleState(covariance, state.schedule.sample_fraction)
            self._schedule = GainSchedule(self._space, state.schedule)
        elif self._slow_levels.test(state.slow_levels, mean, covariance, measured):
            space = self._slow_levels.space_at(state.slow_levels.levels)
            covariance = self._schedule.covariance() + np.maximum(space.prior - self._space.prior, 0)
            state.schedule = ScheduleState(covariance, state.schedule.sample_fraction)
            self._space, self._schedule = space, GainSchedule(space, state.schedule)

    def _weigh_regimes(
        self, log_weights: list[float], neg2_log_likelihood: Floats, mean: Floats
    ) -> tuple[list[float], list[float]]:
        """The log weight and the probability of each regime, after a step with these likelihoods."""
        # Innovations tell mostly of fast vibration, so a gale on a quiet deck shows only in the states' size.
        sizes = mean[self._system.regime_states]
        penalties = np.vecdot(np.maximum(sizes * sizes - self._typical_square, 0.0), self._regime_precision)
        log_weights = [
            self._forgetting * remembered - 0.5 * _LIKELIHOOD_WEIGHT * misfit - penalty
            for remembered, misfit, penalty in zip(
                log_weights, neg2_log_likelihood.tolist(), penalties.tolist(), strict=True
            )
        ]
        largest = max(log_weights)
        log_weights = [max(each - largest, _LOWEST_LOG_WEIGHT) for each in log_weights]
        total = sum(weights := list(map(math.exp, log_weights)))
        return log_weights, [weight / total for weight in weights]

    def _gate(
        self, nis_by_regime: Floats, present: Mask, usual_interval: Floats, likeliest: int
    ) -> tuple[Mask, Mask | bool]:
        """Rejects the readings that no regime explains, unless they are so many that the bridge is the cause.

        Returns the readings to use, and those that are brief spikes.
        """
        state, is_outlier = self.state, nis_by_regime.min(axis=0) > _GATE_SIGMAS**2
        np.copyto(state.outlier_count, (state.outlier_count + 1) * is_outlier, where=present)
        outliers = np.count_nonzero(is_outlier)
        # In an earthquake, several readings at once may move faster than the model.
        if likeliest == EARTHQUAKE and outliers > 1:
            return present, False
        if outliers > max(3, np.count_nonzero(present) / 4):
            return present, False
        duration_s = state.outlier_count * usual_interval * self._step_s
        is_rejected = is_outlier & (duration_s <= _LONGEST_REJECTION_S)
        return present & ~is_rejected, is_outlier & (duration_s <= _SPIKE_S)

    def _excess_variance(self, mean: Floats, nis: Floats, innovation_variance: Floats) -> Floats:
        """The variance (rows, outputs) to add where position sensors keep disagreeing with the model.

        A disagreement shows first in the innovations, and then in the slow error that the filter ascribes to
        the sensor. The largest on an axis applies to every output that depends on that axis.
        """
        system = self._system
        decay = float(np.exp(-self._step_s / _NIS_MEMORY_S))
        mean_nis = linear_scan(decay, (1 - decay) * nis, self.state.mean_nis)
        self.state.mean_nis = mean_nis[-1].copy()
        error_sigmas = mean[:, self._sensor_errors]
        excess_m2 = np.maximum(mean_nis - _USUAL_NIS, 0) * innovation_variance * system.channel_scale**2
        excess_m2 += np.maximum(error_sigmas**2 - _USUAL_ERROR_SIGMAS**2, 0) * system.sensor_error_scale**2
        is_position = system.position_channels.any(axis=0)
        on_each_axis_m2 = excess_m2[:, None, is_position] * system.position_channels[:, is_position]
        return np.asarray(np.max(on_each_axis_m2, axis=2, initial=0) @ system.output_axes.variance_per_m2.T)

    def _change_channels(self, sample_fraction: Floats, age_before: Floats) -> None:
        """Starts a new gain schedule, because channels have come, gone or changed their rate."""
        was_silent = self.state.schedule.sample_fraction == 0
        has_returned = (sample_fraction > 0) & was_silent & (age_before * self._step_s > _OUTAGE_S)
        faulty_reference_dropped = self._faulty_reference_dropped(sample_fraction)
        self._schedule.change_channels(sample_fraction)
        if faulty_reference_dropped:
            self._reset()
        elif has_returned.any():
            self._reset_bias_covariance(has_returned)

    def _faulty_reference_dropped(self, sample_fraction: Floats) -> bool:
        """Whether the position sensor that disagrees most is leaving, while others remain on its axis."""
        position_channels = self._system.position_channels
        was_reference = position_channels.any(axis=0) & (self.state.schedule.sample_fraction > 0)
        error_sigmas = np.abs(self._likeliest_sensor_errors()) * was_reference
        worst = error_sigmas.argmax()
        is_leaving = error_sigmas[worst] > _USUAL_ERROR_SIGMAS and sample_fraction[worst] == 0
        on_its_axis = position_channels[position_channels[:, worst]]
        return bool(is_leaving and on_its_axis[:, sample_fraction > 0].any())

    def _reset(self) -> None:
        """Returns the states to their prior. The slow ones would keep a false sensor's error for minutes."""
        state = self.state
        state.means, state.slow_levels = np.zeros_like(state.means), SlowLevelsState({}, {})
        self._space = self._system.space
        state.schedule = ScheduleState(self._space.prior, state.schedule.sample_fraction)
        self._schedule = GainSchedule(self._space, state.schedule)

    def _reset_bias_covariance(self, has_returned: Mask) -> None:
        """Restores the prior variance of these sensors' slow errors, because they may have been knocked."""
        state, schedule, prior = self.state, self.state.schedule, self._space.prior
        is_first_return = has_returned & np.isnan(state.error_before_outage)
        state.error_before_outage = np.where(
            is_first_return, self._likeliest_sensor_errors(), state.error_before_outage
        )
        errors = np.arange(prior.shape[-1])[self._sensor_errors][has_returned]
        covariance = schedule.covariance.copy()
        covariance[:, errors, errors] = np.maximum(covariance[:, errors, errors], prior[:, errors, errors])
        schedule.covariance = covariance
        self._schedule = GainSchedule(self._space, schedule)

    def _likeliest_sensor_errors(self) -> Floats:
        """Each channel's slow error in the likeliest regime, in units of its prior standard deviation."""
        return self.state.means[self.state.log_weights.argmax(), self._sensor_errors]
