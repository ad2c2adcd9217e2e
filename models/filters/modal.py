"""The physics filter with an FE model: a bank of Kalman filters, one for each regime of load.

This module takes the gauges' zeros off the readings, and decides where the gains must be designed anew.
`regime_steps` has the equations of a step, `gain_schedule` the gains, and `modal_outputs` the results.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np

from models.arrays import Floats, Mask, zero_where_missing
from models.filters.availability import Reporting
from models.filters.gain_schedule import GainSchedule, ScheduleState
from models.filters.gauge_zeros import FollowedZeros, GaugeZeros
from models.filters.kalman_gain import GainSegment
from models.filters.modal_outputs import USUAL_ERROR_SIGMAS, GaugeReadings, ModalOutputs, Steps
from models.filters.modal_state import ModalFilterState
from models.filters.regime_steps import Bank, StepInputs, StepResults, run_steps
from models.filters.settlement import missed_settlement
from models.filters.slow_levels import GAUGE_NOISE, RECENT_DRIFT, SlowLevels, SlowLevelsState
from models.filters.tilt_zeros import TiltZeros
from models.outputs import Estimate
from models.statespace.assembly import ModalSystem
from models.statespace.strain_scale import StrainScale

_OUTAGE_S = 5.0  # a sensor that was silent for longer than this may return with another bias


class ModalFilter:
    """Estimates the outputs of a `ModalSystem` from whichever of its channels report.

    `strain_scales` has the scale of the gauges in the next run, by the row from which each holds. It is the
    prior until a caller sets those that were learned from the site's records.
    """

    def __init__(self, system: ModalSystem) -> None:
        self._system, self._space, self._step_s = system, system.space, system.step_s
        self._sensor_errors = system.blocks["sensor_errors"]
        self._bank, self._outputs, self._slow_levels = (
            Bank.of(system),
            ModalOutputs(system),
            SlowLevels(system),
        )
        gauges, tilts = system.gauges, system.tiltmeters
        self._zeros = GaugeZeros(gauges, system.step_s) if gauges and system.separate_zeros else None
        self._tilts = TiltZeros(tilts, system.step_s, system.tilt_thermal) if tilts else None
        self.strain_scales: Mapping[int, StrainScale] = {0: system.strain_scale}
        self.restart()

    @property
    def state(self) -> ModalFilterState:
        return self._state

    @state.setter
    def state(self, state: ModalFilterState) -> None:
        self._state = state.laid_out_for(self._system)
        self._space = self._slow_levels.space_at(self._state.slow_levels.levels)
        self._schedule = GainSchedule(self._space, self._state.schedule)

    def restart(self) -> None:
        """Returns to the prior."""
        self.state = ModalFilterState.initial(self._system)

    def resume_after(self, gap_s: float) -> None:
        """Forgets the bridge's motion, and keeps what is known of the sensors.

        Zeros that were learned afresh would take in a load that stands on the deck.
        """
        before = self.state
        self.restart()
        for zeros, state in ((self._zeros, before.gauge_zeros), (self._tilts, before.tilt_zeros)):
            if zeros and state:
                zeros.skip(state, gap_s)
        self.state.gauge_zeros, self.state.tilt_zeros = before.gauge_zeros, before.tilt_zeros

    def initial_variance(self) -> Floats:
        """The variance (outputs,) after a first reading of every channel, in the least certain regime."""
        space = self._system.space
        first = GainSegment(space, space.prior, np.ones(len(space.observation)))
        return np.asarray(first.output_variances[0].max(axis=0))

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
        system, state, present = self._system, self._state, np.isfinite(readings)
        gauges, zeros = system.gauge_channels, None
        if self._zeros:
            state.gauge_zeros = state.gauge_zeros or self._zeros.initial_state()
            zeros = self._zeros.follow(state.gauge_zeros, readings[:, gauges])
        # The filter reads (reading − offset) / unit.
        offset, unit = np.zeros(readings.shape), np.empty(readings.shape)
        offset[:, gauges] = zeros.by_row if zeros else 0
        unloaded = offset[:, gauges]
        for start, stop in pairwise([*self.strain_scales, len(readings)]):
            rows, scale = slice(start, stop), self.strain_scales[start]
            unit[rows] = system.channel_scale
            unit[rows, gauges] /= scale.factor
            offset[rows, gauges] -= scale.relief(readings[rows, gauges] - unloaded[rows]) / scale.factor

        age_before = state.availability.age
        reporting = state.availability.run(present, state.schedule.sample_fraction)
        inputs = StepInputs(
            readings=np.ascontiguousarray((readings - offset) / unit),
            extra_noise=np.zeros(readings.shape) if noise_scale is None else noise_scale.copy() ** 2 - 1.0,
            usual_interval=reporting.usual_interval,
        )
        runs = list(self._runs(inputs, reporting, age_before, zeros))
        steps = runs[0] if len(runs) == 1 else Steps(*map(np.concatenate, zip(*runs, strict=True)))

        completed = np.where(present, readings, steps.mean @ self._space.observation.T * unit + offset)
        strain = GaugeReadings(completed[:, gauges] - unloaded, self.strain_scales, zeros)
        bias_step = steps.mean[:, self._sensor_errors] - steps.error_before_outage
        completed -= zero_where_missing(bias_step) * system.sensor_error_scale
        return self._outputs.estimate(state, steps, reporting, strain), completed

    def _runs(
        self, inputs: StepInputs, reporting: Reporting, age_before: Floats, zeros: FollowedZeros | None
    ) -> Iterator[Steps]:
        """Filters the rows in runs, each of which ends where the gain may change."""
        state, period_steps, changes = self._state, self._slow_levels.period_steps, reporting.has_changed
        for start, stop in pairwise(sorted({0, *changes.nonzero()[0].tolist(), len(changes)})):
            if changes[start]:
                age = reporting.age[start - 1] if start else age_before
                self._change_channels(reporting.sample_fraction[start].copy(), age)
            while start < stop:
                until_test = max(period_steps - state.slow_levels.steps, 1)
                rows = slice(start, min(stop, start + self._schedule.steps_left, start + until_test))
                steps = self._steps(StepInputs._make(each[rows] for each in inputs))
                state.slow_levels.steps += rows.stop - start
                if state.slow_levels.steps >= period_steps:
                    self._adapt_slow_levels(int(steps.likeliest[-1]), _measured_levels(zeros, rows.stop - 1))
                    steps.is_raised[-1] = state.slow_levels.is_raised
                yield steps
                start = rows.stop

    def _steps(self, inputs: StepInputs) -> Steps:
        """Filters rows that share a gain."""
        state, held, (rows, channels) = self._state, self._schedule.segment.held_gain, inputs.readings.shape
        regimes, states = state.means.shape
        results = StepResults(
            np.empty((rows, states)),
            np.empty((rows, regimes)),
            np.empty(rows, int),
            np.empty((rows, channels)),
        )
        changing = state.means.copy(), state.log_weights.copy(), state.outlier_count.copy()
        run_steps(self._bank, held, inputs, *changing, results)
        state.means, state.log_weights, state.outlier_count = changing
        return Steps(
            *results,
            variances=self._schedule.advance(results.probabilities).swapaxes(0, 1),
            innovation_variance=held.innovation_variance[results.likeliest],
            error_before_outage=state.error_before_outage[None].repeat(rows, axis=0),
            is_raised=np.full((rows, 1), state.slow_levels.is_raised),
        )

    def _adapt_slow_levels(self, likeliest: int, measured: dict[str, float]) -> None:
        """Starts a new gain schedule where a settlement or a change of level adds variance."""
        state, covariance = self._state, self._schedule.covariance(likeliest)
        state.slow_levels.steps = 0
        mean, prior = state.means[likeliest], self._space.prior[likeliest]
        if (settled := missed_settlement(self._system, prior, mean, covariance)) is not None:
            state.means = state.means + settled
            self._start_schedule(self._schedule.covariance() + np.outer(settled, settled))
        elif self._slow_levels.test(state.slow_levels, mean, covariance, measured):
            before, self._space = self._space, self._slow_levels.space_at(state.slow_levels.levels)
            self._start_schedule(
                self._schedule.covariance() + np.maximum(self._space.prior - before.prior, 0)
            )

    def _start_schedule(self, covariance: Floats) -> None:
        self._state.schedule = ScheduleState(covariance, self._state.schedule.sample_fraction)
        self._schedule = GainSchedule(self._space, self._state.schedule)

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
        is_leaving = error_sigmas[worst] > USUAL_ERROR_SIGMAS and sample_fraction[worst] == 0
        on_its_axis = position_channels[position_channels[:, worst]]
        return bool(is_leaving and on_its_axis[:, sample_fraction > 0].any())

    def _reset(self) -> None:
        """Returns the states to their prior. The slow ones would keep a false sensor's error for minutes."""
        state = self.state
        state.means, state.slow_levels = np.zeros_like(state.means), SlowLevelsState({}, {})
        self._space = self._system.space
        self._start_schedule(self._space.prior)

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


def _measured_levels(zeros: FollowedZeros | None, row: int) -> dict[str, float]:
    """The levels of `SlowLevels` that the filter of the gauges' zeros has found by this row."""
    return (
        {GAUGE_NOISE: max(zeros.noise_level(row), 1.0), RECENT_DRIFT: zeros.drift_level(row)} if zeros else {}
    )
