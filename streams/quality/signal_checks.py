"""The evidence that a channel's own signal gives: silence, gaps, repeats, clipping, spikes, bursts and steps.

Rows are grouped into periods of about 2 s. Each row is judged against what was usual for its channel up to
the end of the last period. Periods are fixed to the grid, so the results do not depend on how the rows were
cut into blocks.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streams.block import Floats, Mask
from streams.quality import readings
from streams.quality.bursts import BurstState, BurstTest
from streams.quality.faults import FAULTS
from streams.quality.gaps import Gaps
from streams.quality.integration import OUTLIER_SIGMAS, IntegrationState, PositionPredictor
from streams.quality.jumps import find_jumps, spread_residuals
from streams.quality.offsets import Offsets
from streams.quality.readings import SILENT_INTERVALS, SILENT_S
from streams.quality.sequential import cusum, period_rows, poisson_log_ratio
from streams.quality.states import References
from streams.quality.steps import (
    DECISION_S,
    MAX_INTERVAL_S,
    SHAKEN_SIGMAS,
    Shaking,
    Step,
    StepInputs,
    StepTest,
)
from streams.quality.usual_values import UsualValues

_SOUND_SPIKES, _MANY_SPIKES = 0.25, 2.4  # in a period; the test divides them at one in 2 s


@dataclass(frozen=True, eq=False)
class SignalThresholds:
    """The limits for each channel, in SI units. Infinity turns a check off."""

    noise: Floats
    stuck_s: Floats  # a varying channel is stuck once it has repeated one value for at least this long
    dead_s: Floats  # any channel is stuck once it has repeated one value for this long
    rests_at_zero: Mask  # a constant zero is a sound reading, as from a cup anemometer in a calm
    min_step: Floats
    max_rate: Floats  # the fastest change per second that the bridge can make without a jolt
    references: References
    pairs: NDArray[np.intp]  # (2, pairs): position channels, and the accelerometer beside each


class Marks(NamedTuple):
    """What is known of the samples behind each reading, as (rows, channels)."""

    spiked: Mask
    clipped: Mask
    poor: Mask  # from a poor GNSS fix, which counts as missing
    variance: Floats  # of the samples about their mean

    def rows(self, which: slice) -> "Marks":
        return Marks(self.spiked[which], self.clipped[which], self.poor[which], self.variance[which])


@dataclass
class StepMemory:
    """What the tests for steps, gaps and bursts carry on, beside the steps themselves."""

    TAG: ClassVar[str] = "StepMemory"
    shaking: Annotated[Shaking, "shaking"]
    integration: Annotated[IntegrationState, "integration"]
    bias: Annotated[Floats, "bias"]  # what knocks have added to each accelerometer
    gaps: Annotated[Gaps, "gaps"]
    bursts: Annotated[BurstState, "bursts"]
    offsets: Annotated[Offsets | None, "offsets"] = None

    @classmethod
    def initial(cls, channels: int, pairs: int, period_rows: int) -> "StepMemory":
        integration = IntegrationState.initial(period_rows, pairs)
        return cls(
            Shaking.none(channels),
            integration,
            np.zeros(channels),
            Gaps.none(channels),
            BurstState.none(channels),
        )


@dataclass
class SignalChecksState:
    """What the checks carry from one block of rows to the next, by channel. Times are numbers of rows."""

    TAG: ClassVar[str] = "ScreenState"
    last_value: Annotated[Floats, "last"]
    last_reading_row: Annotated[Floats, "heard"]
    last_change_row: Annotated[Floats, "changed"]
    repeats: Annotated[Floats, "repeats"]  # the number of readings since the last change
    last_poor_row: Annotated[Floats, "poor"]
    last_clipped_row: Annotated[Floats, "clipped"]
    last_stuck_row: Annotated[Floats, "stuck"]
    interval: Annotated[Floats, "interval"]  # between the last two readings
    spiking: Annotated[Mask, "spiking"]
    spikes: Annotated[Floats, "spikes"]  # the evidence against `spiking`
    # (5, channels): this period's sums of readings, repeats, values, squared changes and spikes.
    period_sums: Annotated[Floats, "spell"]
    # (2, 3, channels): the weights, and then the exponentially weighted sums, of repeats, values and squared
    # changes.
    usual_sums: Annotated[Floats, "usual"]
    max_repeats: Annotated[Floats, "most_repeats"]  # from which a varying channel is stuck
    steps: Annotated[list[Step], "trials"]
    memory: Annotated[StepMemory | None, "memory"] = None

    @classmethod
    def at(cls, row: int, channels: int) -> "SignalChecksState":
        """The state before any reading, where the first row will have the number `row`."""

        def full(value: float, *shape: int) -> Floats:
            return np.full((*shape, channels), float(value))

        return cls(
            last_value=full(np.nan),
            last_reading_row=full(row - 1),
            last_change_row=full(row - 1),
            repeats=full(0),
            last_poor_row=full(-np.inf),
            last_clipped_row=full(-np.inf),
            last_stuck_row=full(-np.inf),
            interval=full(1),
            spiking=np.zeros(channels, bool),
            spikes=full(0),
            period_sums=full(0, 5),
            usual_sums=full(0, 2, 3),
            max_repeats=full(np.inf),
            steps=[],
        )


@dataclass(frozen=True, eq=False)
class SignalFaults:
    """The result of the checks. Arrays are (rows, channels) unless they say otherwise."""

    faults: Mask  # (faults, rows, channels), in the order of `FAULTS`
    withheld: Mask  # the readings to keep out of the estimate
    states: NDArray[np.uint8]  # the `State` that steps give them
    values: Floats  # the readings, less what knocks have added to an accelerometer's bias


class _Readings(NamedTuple):
    """Each reading beside the last of its channel, as (rows, channels); see `streams.quality.readings`."""

    values: Floats
    latest: Floats
    change: Floats
    interval: Floats
    follows: Mask
    repeated: Mask
    stuck: Mask
    stuck_before_row: Floats  # (channels,): the last row before these in which it was stuck


class SignalChecks:
    """Runs the fast checks on consecutive rows, and keeps `state` up to date."""

    def __init__(self, thresholds: SignalThresholds, state: SignalChecksState, step_s: float) -> None:
        self._thresholds, self._state, self._step_s = thresholds, state, step_s
        self._period_rows = period_rows(step_s)
        self._channels = len(thresholds.noise)
        sums = state.period_sums, state.usual_sums, state.max_repeats
        self._usual = UsualValues(thresholds.noise, thresholds.min_step, sums, step_s)
        positions, references = thresholds.pairs[0], thresholds.references
        self._is_motion = references.is_position | references.is_acceleration
        self._memory = state.memory = state.memory or StepMemory.initial(
            self._channels, len(positions), self._period_rows
        )
        self._offsets = self._memory.offsets = self._memory.offsets or Offsets.none(self._channels)
        self._predictor = PositionPredictor(thresholds.noise[positions], self._memory.integration, step_s)
        self._step_test = StepTest(thresholds.references, self._memory.shaking, step_s)
        self._burst_test = BurstTest(references, thresholds.noise, self._memory.bursts, step_s)

    @property
    def has_moved(self) -> Mask:
        """The channels that stand at a new level since a step that other sensors felt too."""
        has_moved = np.zeros(self._channels, bool)
        for step in self._state.steps:
            has_moved[step.channel] |= step.is_movement and step.is_felt
        return has_moved

    def is_jolted(self, row: int) -> bool:
        """Whether the deck was shaken suddenly just before this row: widely, and mainly up and down.

        An earthquake shakes it sideways about as much.
        """
        references, shaking = self._thresholds.references, self._memory.shaking
        shaken = references.is_acceleration & (shaking.last_s > row * self._step_s - DECISION_S)
        if np.count_nonzero(shaken) <= 2:
            return False
        vertical, level = (
            shaking.change[shaken & on] for on in (references.is_vertical, ~references.is_vertical)
        )
        is_wide = len(vertical) > max(
            2, np.count_nonzero(references.is_acceleration & references.is_vertical) / 2
        )
        return bool(is_wide and vertical.max() > 2 * level.max(initial=0))

    def run(self, first: int, values: Floats, marks: Marks) -> SignalFaults:
        """Checks the rows from number `first` on, which must all lie in one period."""
        state, step_s, gaps = self._state, self._step_s, self._memory.gaps
        faults = np.zeros((len(FAULTS), *values.shape), bool)
        silent, imprecise, recently_stuck, recently_clipped, spiking, jumped, *_, intermittent = faults
        spiking[:], intermittent[:] = state.spiking, gaps.is_intermittent
        unbiased = values - self._memory.bias
        found = self._follow(first, np.where(marks.poor, np.nan, unbiased), marks.poor, silent, imprecise)
        readings.hold(first, step_s, found.stuck, found.stuck_before_row, recently_stuck)
        readings.hold(first, step_s, marks.clipped, state.last_clipped_row, recently_clipped)
        silence = np.maximum(SILENT_S / step_s, (SILENT_INTERVALS + 1) * gaps.usual_interval)
        gaps.add(np.where(found.follows, found.interval, np.nan), silence)

        (step_withheld, jumped[:], has_step), states = self._steps(first, found)
        is_out = np.isnan(found.values) | found.stuck
        amplitude = np.where(is_out | jumped, np.nan, np.sqrt(marks.variance + found.change**2 / 2))
        in_burst, glitched = self._burst_test.run(first, amplitude, found.interval, has_step)
        set_aside = step_withheld | in_burst
        withheld = found.stuck | recently_clipped | spiking | set_aside
        spiking |= glitched

        self._usual.add(found.repeated, found.values, found.change, marks.spiked, is_out | set_aside)
        if (first + len(values)) % self._period_rows == 0:
            self._end_period()
        return SignalFaults(faults, withheld, states, unbiased)

    def _follow(self, first: int, values: Floats, poor: Mask, silent: Mask, imprecise: Mask) -> _Readings:
        """Compares each reading with the last, and fills in where a channel is `silent` or `imprecise`."""
        state, thresholds, stuck_before_row = self._state, self._thresholds, self._state.last_stuck_row.copy()
        interval, latest, change = np.empty((3, *values.shape))
        follows, repeated, stuck = np.zeros((3, *values.shape), bool)
        rows = state.last_reading_row, state.interval, state.last_poor_row
        readings.follow_intervals(first, self._step_s, values, poor, rows, (interval, silent, imprecise))
        readings.follow_values(
            first,
            self._step_s,
            values,
            (
                thresholds.noise,
                state.max_repeats,
                thresholds.stuck_s,
                thresholds.dead_s,
                thresholds.rests_at_zero,
            ),
            (state.last_value, state.last_change_row, state.repeats, state.last_stuck_row),
            (latest, change, follows, repeated, stuck),
        )
        return _Readings(values, latest, change, interval, follows, repeated, stuck, stuck_before_row)

    def _residuals(self, first: int, values: Floats) -> tuple[Floats, Floats, Mask]:
        """Each reading's residual from the accelerometer beside it, its std, and whether that jumped."""
        residual, std = np.full((2, *values.shape), np.nan)
        jumped, (positions, accelerometers) = np.zeros(values.shape, bool), self._thresholds.pairs
        if len(positions):
            found = self._predictor.residuals(first, values[:, positions], values[:, accelerometers])
            spread_residuals(
                found, positions, OUTLIER_SIGMAS, self._thresholds.min_step, residual, std, jumped
            )
        return residual, std, jumped

    def _steps(self, first: int, found: _Readings) -> tuple[Mask, NDArray[np.uint8]]:
        """Which readings (3, rows, channels) are withheld, jumped and at a new level, and their states."""
        state, (values, latest, change, *_) = self._state, found
        residual, residual_std, jumped = self._residuals(first, values)
        is_too_fast, is_eventful = np.empty(values.shape, bool), np.zeros(len(values), bool)
        interval_s, shaken = found.interval * self._step_s, SHAKEN_SIGMAS * self._usual.change
        limits = self._usual.min_jump, self._thresholds.max_rate, shaken, self._is_motion, MAX_INTERVAL_S
        find_jumps(change, interval_s, limits, jumped, is_too_fast, is_eventful)

        marks, states = np.zeros((3, *values.shape), bool), np.zeros(values.shape, np.uint8)
        for row in range(len(values)) if state.steps or np.count_nonzero(is_eventful) else ():
            if not (is_eventful[row] or state.steps):
                continue
            inputs = StepInputs(
                time_s=(first + row) * self._step_s,
                value=values[row],
                latest=latest[row],
                change=change[row],
                interval_s=interval_s[row],
                jumped=jumped[row],
                is_too_fast=is_too_fast[row],
                residual=residual[row],
                residual_std=residual_std[row],
                usual_change=self._usual.change,
                recent_mean=self._usual.mean,
                stuck=found.stuck[row],
            )
            state.steps = self._step_test.advance(state.steps, inputs)
            for step in state.steps:
                marks[:, row, step.channel] |= step.is_withheld, step.is_fault, step.has_new_level
                states[row, step.channel] = max(states[row, step.channel], step.state)
        return marks, states

    def _end_steps_period(self) -> None:
        """Gives an accelerometer that has jumped its new bias, and updates the double integrals."""
        state, memory, (positions, accelerometers) = self._state, self._memory, self._thresholds.pairs
        is_pending, is_withheld = np.zeros((2, self._channels), bool)
        for step in state.steps.copy():
            is_pending[step.channel] |= step.is_pending and step.is_withheld
            is_withheld[step.channel] |= step.is_withheld
            if self._thresholds.references.is_acceleration[step.channel] and step.new_bias is not None:
                memory.bias[step.channel] += step.new_bias
                state.last_value[step.channel] -= step.new_bias
                state.steps = [other for other in state.steps if other is not step]
        if len(positions):
            self._predictor.end_period(is_pending[positions], is_withheld[accelerometers])

    def _end_period(self) -> None:
        """Adds the period's sums to the averages that say what is usual."""
        state = self._state
        self._end_steps_period()
        self._memory.gaps.end_period(self._step_s)
        self._burst_test.end_period(self._period_rows * self._step_s)
        count, _, total, _, spikes = state.period_sums
        is_judged = self._thresholds.references.is_acceleration & np.isfinite(self._usual.min_jump)
        is_judged &= (count > 0) & (not np.count_nonzero(self.has_moved))  # for the deck may have tilted
        if step := self._offsets.add(
            total / np.where(is_judged, count, np.nan), self._usual.mean, self._usual.change
        ):
            state.steps = [*(other for other in state.steps if other.channel != step.channel), step]
        cusum(state.spiking, state.spikes, poisson_log_ratio(spikes, _SOUND_SPIKES, _MANY_SPIKES))
        self._usual.end_period()
