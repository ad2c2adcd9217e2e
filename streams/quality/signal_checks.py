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
from streams.quality.bursts import BurstState, BurstTest
from streams.quality.faults import Fault
from streams.quality.gaps import Gaps
from streams.quality.integration import OUTLIER_SIGMAS, IntegrationState, PositionPredictor
from streams.quality.offsets import Offsets
from streams.quality.sequential import THRESHOLD, cusum, period_rows, poisson_log_ratio
from streams.quality.states import References, State
from streams.quality.steps import (
    DECISION_S,
    JUMP_SIGMAS,
    MAX_INTERVAL_S,
    SHAKEN_SIGMAS,
    Shaking,
    Step,
    StepInputs,
    StepTest,
)

# A channel is silent after this long without a reading, and after this many of its own intervals.
_SILENT_S, _SILENT_INTERVALS = 30.0, 3
# The fraction of a varying channel's readings that repeat the last: the least assumed, and the most allowed.
_MIN_REPEAT_FRACTION, _MAX_REPEAT_FRACTION = 0.02, 0.7
# The least RMS change between a varying channel's readings, as a fraction of its noise.
_MIN_VARIATION = 0.3
_SETTLED_READINGS = 20
# The time constants of the averages that say what is usual.
_REPEATS_MEMORY_S, _MEAN_MEMORY_S, _CHANGE_MEMORY_S = 300.0, 60.0, 10.0
# A channel stays stuck or clipped for this long after the last sign of it.
_HOLD_S = 10.0
_SOUND_SPIKES, _MANY_SPIKES = 0.25, 2.4  # in a period; the test divides them at one in 2 s
# The relative change that the low-pass filter's rounding leaves in a constant signal.
_ROUNDING = 1e-13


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
        return Marks._make(each[which] for each in self)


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
    """The result of the checks. Every mask broadcasts to (rows, channels)."""

    faults: dict[Fault, Mask]
    withheld: Mask  # the readings to keep out of the estimate
    states: NDArray[np.uint8]  # the `State` that steps give them
    values: Floats  # the readings, less what knocks have added to an accelerometer's bias


class SignalChecks:
    """Runs the fast checks on consecutive rows, and keeps `state` up to date."""

    def __init__(self, thresholds: SignalThresholds, state: SignalChecksState, step_s: float) -> None:
        self._thresholds, self._state, self._step_s = thresholds, state, step_s
        self._period_rows = period_rows(step_s)
        self._columns = np.arange(len(thresholds.noise))
        memories_s = np.array([[_REPEATS_MEMORY_S], [_MEAN_MEMORY_S], [_CHANGE_MEMORY_S]])
        # On a slow grid the averages still need to span several readings.
        least_decay = 0.9 if step_s > MAX_INTERVAL_S else 0.0
        self._decay = np.maximum(np.exp(-self._period_rows * step_s / memories_s), least_decay)
        self._derive_usual_values()
        positions, references = thresholds.pairs[0], thresholds.references
        self._is_motion = references.is_position | references.is_acceleration
        self._memory = state.memory = state.memory or StepMemory.initial(
            len(self._columns), len(positions), self._period_rows
        )
        self._offsets = self._memory.offsets = self._memory.offsets or Offsets.none(len(self._columns))
        self._predictor = PositionPredictor(thresholds.noise[positions], self._memory.integration, step_s)
        self._step_test = StepTest(thresholds.references, self._memory.shaking, step_s)
        self._burst_test = BurstTest(references, thresholds.noise, self._memory.bursts, step_s)

    @property
    def has_moved(self) -> Mask:
        """The channels that stand at a new level since a step that other sensors felt too."""
        has_moved = np.zeros(len(self._columns), bool)
        has_moved[[step.channel for step in self._state.steps if step.is_movement and step.is_felt]] = True
        return has_moved

    def is_jolted(self, row: int) -> bool:
        """Whether the deck was shaken suddenly just before this row: widely, and mainly up and down.

        An earthquake shakes it sideways about as much.
        """
        references, shaking = self._thresholds.references, self._memory.shaking
        shaken = references.is_acceleration & (shaking.last_s > row * self._step_s - DECISION_S)
        vertical, level = (
            shaking.change[shaken & on] for on in (references.is_vertical, ~references.is_vertical)
        )
        is_wide = len(vertical) > max(
            2, np.count_nonzero(references.is_acceleration & references.is_vertical) / 2
        )
        return bool(is_wide and vertical.max() > 2 * level.max(initial=0))

    def run(self, first: int, values: Floats, marks: Marks) -> SignalFaults:
        """Checks the rows from number `first` on, which must all lie in one period."""
        state, step_s, (spiked, clipped, poor, variance) = self._state, self._step_s, marks
        unbiased = values - self._memory.bias
        values = np.where(poor, np.nan, unbiased)
        present, row = np.isfinite(values), np.arange(first, first + len(values), dtype=float)[:, None]

        # The arrays from `_latest`, and `held`, have one more row than `values`: the state before them.
        reading_row = _latest(present, row, state.last_reading_row)
        interval = row - reading_row[:-1]
        held = np.concatenate([state.last_value[None], values])
        if not present.all():
            held = held[np.maximum(reading_row - first + 1, 0).astype(int), self._columns]
        change = values - held[:-1]
        repeated = np.abs(change) <= _ROUNDING * (np.abs(values) + self._thresholds.noise)
        was_stuck = state.last_stuck_row >= state.last_change_row
        stuck = self._stuck(present, repeated, row, held[1:])
        silent = self._silent(present, row, reading_row, interval)
        state.last_value, state.last_reading_row = held[-1], reading_row[-1]

        # The first reading after being stuck catches up with the bridge, which is no jump.
        after_stuck = np.concatenate([was_stuck[None], stuck[:-1]])
        change[np.isnan(change) | after_stuck] = 0
        steps = self._steps(first, values, held[1:], change, interval * step_s, stuck)
        (step_withheld, jumped, has_step), states = steps
        amplitude = np.where(present & ~stuck & ~jumped, np.sqrt(variance + change**2 / 2), np.nan)
        in_burst, glitched = self._burst_test.run(first, amplitude, interval * step_s, has_step)
        gaps = self._memory.gaps
        gaps.add(
            present & np.isfinite(held[:-1]),
            interval,
            np.maximum(_SILENT_S / step_s, (_SILENT_INTERVALS + 1) * gaps.usual_interval),
        )

        stuck_row = _latest(stuck, row, state.last_stuck_row)
        clipped_row = _latest(clipped, row, state.last_clipped_row)
        state.last_stuck_row, state.last_clipped_row = stuck_row[-1], clipped_row[-1]
        hold_from = row - _HOLD_S / step_s
        recently_stuck, recently_clipped = stuck_row[1:] > hold_from, clipped_row[1:] > hold_from
        imprecise = silent
        if silent.any() or poor.any():
            poor_row = _latest(poor, row, state.last_poor_row)
            state.last_poor_row = poor_row[-1]
            imprecise = silent & (poor_row[1:] > row - _SILENT_S / step_s)
        spiking, intermittent = state.spiking.copy(), gaps.is_intermittent.copy()

        counted = present & ~(stuck | step_withheld | in_burst)
        squares = np.minimum(change**2, self._max_squared_change)
        state.period_sums += np.where(counted, [present, repeated, values, squares, spiked], 0).sum(axis=1)
        if (first + len(values)) % self._period_rows == 0:
            self._end_period()
        return SignalFaults(
            faults={
                "silent": silent & ~imprecise,
                "imprecise": imprecise,
                "stuck": recently_stuck,
                "clipped": recently_clipped,
                "spiking": spiking | glitched,
                "jumped": jumped,
                "intermittent": intermittent,
            },
            withheld=stuck | recently_clipped | spiking | step_withheld | in_burst,
            states=states,
            values=unbiased,
        )

    def _stuck(self, present: Mask, repeated: Mask, row: Floats, values: Floats) -> Mask:
        state, thresholds = self._state, self._thresholds
        changed = present & ~repeated
        if changed.all():
            state.last_change_row = np.full_like(state.last_change_row, row[-1, 0])
            state.repeats = 0 * state.repeats
            return ~changed
        change_row = _latest(changed, row, state.last_change_row)[1:]
        repeats = state.repeats + np.cumsum(repeated, axis=0)
        repeats -= np.maximum.accumulate(repeats * changed)
        state.last_change_row, state.repeats = change_row[-1], repeats[-1]
        constant_s = (row - change_row) * self._step_s
        improbable = (repeats >= state.max_repeats) & ~(thresholds.rests_at_zero & (values == 0))
        dead = (constant_s >= thresholds.dead_s) & (repeats >= _SETTLED_READINGS)
        return np.asarray((improbable & (constant_s >= thresholds.stuck_s)) | dead)

    def _silent(self, present: Mask, row: Floats, reading_row: Floats, interval: Floats) -> Mask:
        state = self._state
        if present.all():
            state.interval = interval[-1]
            return ~present
        latest = np.maximum(reading_row[1:] - row[0] + 1, 0).astype(int)
        last_interval = np.concatenate([state.interval[None], interval])[latest, self._columns]
        state.interval = last_interval[-1]
        allowed_rows = np.maximum(_SILENT_S / self._step_s, _SILENT_INTERVALS * last_interval)
        return np.asarray(row - reading_row[1:] > allowed_rows)

    def _residuals(self, first: int, values: Floats) -> tuple[Floats, Floats, Mask]:
        """Each reading's residual from the accelerometer beside it, its std, and whether that jumped."""
        residual, std = np.full((2, *values.shape), np.nan)
        jumped, (positions, accelerometers) = np.zeros(values.shape, bool), self._thresholds.pairs
        if len(positions):
            found, change, found_std = self._predictor.residuals(
                first, values[:, positions], values[:, accelerometers]
            )
            residual[:, positions], std[:, positions] = found, found_std
            least = np.maximum(OUTLIER_SIGMAS * found_std, self._thresholds.min_step[positions])
            jumped[:, positions] = (np.abs(found) > least) & (change * found > found**2 / 2)
        return residual, std, jumped

    def _steps(
        self, first: int, values: Floats, latest: Floats, change: Floats, interval_s: Floats, stuck: Mask
    ) -> tuple[Mask, NDArray[np.uint8]]:
        """Which readings (3, rows, channels) are withheld, jumped and at a new level, and their states."""
        state, thresholds, size = self._state, self._thresholds, np.abs(change)
        residual, residual_std, jumped = self._residuals(first, values)
        jumped &= (size > 0) & np.isfinite(self._min_jump)
        is_too_fast = size > self._min_jump + thresholds.max_rate * np.maximum(interval_s - 0.1, 0)
        jumped |= np.where(
            self._is_motion, size > self._min_jump, is_too_fast & (interval_s <= MAX_INTERVAL_S)
        )
        is_eventful = (jumped | (size > SHAKEN_SIGMAS * self._usual_change)).any(axis=1)
        marks, states = np.zeros((3, *values.shape), bool), np.full(values.shape, State.SOUND, np.uint8)
        for row in range(len(values)) if state.steps or is_eventful.any() else ():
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
                usual_change=self._usual_change,
                recent_mean=self._recent_mean,
                stuck=stuck[row],
            )
            state.steps = self._step_test.advance(state.steps, inputs)
            for step in state.steps:
                marks[:, row, step.channel] |= step.is_withheld, step.is_fault, step.has_new_level
                states[row, step.channel] = max(states[row, step.channel], step.state)
        return marks, states

    def _end_steps_period(self) -> None:
        """Gives an accelerometer that has jumped its new bias, and updates the double integrals."""
        state, memory, (positions, accelerometers) = self._state, self._memory, self._thresholds.pairs
        is_pending, is_withheld = np.zeros((2, len(self._columns)), bool)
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
        readings, repeated, values, squares, spikes = state.period_sums
        is_judged = self._thresholds.references.is_acceleration & np.isfinite(self._min_jump) & (readings > 0)
        is_judged &= not self.has_moved.any()  # for the deck may have tilted
        means = values / np.where(is_judged, readings, np.nan)
        for step in self._offsets.add(means, self._recent_mean, self._usual_change):
            state.steps = [*(other for other in state.steps if other.channel != step.channel), step]
        # What was usual is forgotten only as new readings replace it.
        state.usual_sums *= np.where(readings > 0, self._decay, 1)
        state.usual_sums[0] += readings
        state.usual_sums[1] += state.period_sums[1:4]
        cusum(state.spiking, state.spikes, poisson_log_ratio(spikes, _SOUND_SPIKES, _MANY_SPIKES))

        # A channel that repeats with probability p does so n times running with probability pⁿ, so each
        # repeat adds −log p to the evidence of the sequential test.
        weight, repeats = state.usual_sums[:, 0]
        probability = np.clip((repeats + 1) / (weight + 1), _MIN_REPEAT_FRACTION, _MAX_REPEAT_FRACTION)
        # A quiet sensor that flickers between two steps of its scale may rest on either for long.
        changes_enough = squares > (readings - repeated) * (_MIN_VARIATION * self._thresholds.noise) ** 2
        is_varying = (probability < _MAX_REPEAT_FRACTION) & changes_enough
        max_repeats = np.where(is_varying, -THRESHOLD / np.log(probability), np.inf)
        state.max_repeats = np.where(readings > repeated, max_repeats, state.max_repeats)
        state.period_sums = np.zeros_like(state.period_sums)
        self._derive_usual_values()

    def _derive_usual_values(self) -> None:
        weights, sums = self._state.usual_sums
        _, self._recent_mean, mean_squared_change = sums / np.maximum(weights, 1e-9)
        self._usual_change = np.maximum(np.sqrt(mean_squared_change), self._thresholds.noise)
        min_jump = np.maximum(JUMP_SIGMAS * self._usual_change, self._thresholds.min_step)
        self._min_jump = np.where(weights[0] >= _SETTLED_READINGS, min_jump, np.inf)
        self._max_squared_change = (4 * self._min_jump) ** 2


def _latest(happened: Mask, row: Floats, before: Floats) -> Floats:
    """The last row at which each channel's event happened: before the first of `row`, and then at each."""
    return np.maximum.accumulate(np.concatenate([before[None], np.where(happened, row, -np.inf)]))
