"""Decides whether a sudden change in a channel is the sensor's or the bridge's.

A jump in a reading, or in its residual from the accelerometer beside it, opens a `Step`, and the channel is
suspect. If the step has lasted after 3 s, it gets the `verdict` of what the other sensors did at its time.

A channel that returns to its level or goes on shaking has made no step, so the onset of an earthquake is
never taken for a fault. Arrays have one element for each channel, in SI units.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from streams.block import Floats, Mask
from streams.quality.integration import OUTLIER_SIGMAS
from streams.quality.states import References, State, verdict

# Over a longer interval between two readings, the bridge may have moved far, and gently.
MAX_INTERVAL_S = 1.5
# A jump is at least the first of these times the usual change from one reading to the next, and a sensor that
# changes by the second is shaken.
JUMP_SIGMAS, SHAKEN_SIGMAS = 8.0, 6.0
DECISION_S = 3.0
# A step is complete within this time, however the low-pass filter rings.
RISE_S = 0.55
# Another sensor has felt a step if it shows this share of it. A blow may shake one accelerometer the most.
_FELT_SHARE, FELT_SHARE_OF_JOLT = 0.25, 0.05
# To move by d in the time T takes an acceleration of 4 d / T². A tenth of that must reach an accelerometer.
_FELT_ACCELERATION = 0.4
_IMPOSSIBLE_MEAN_M_S2 = 2.0  # while a step is judged, this would move the bridge by metres
LARGEST_TILT_M_S2 = 0.3  # what a deck that tilts by a thirtieth adds to a level accelerometer
# After a step, a channel is still if its changes are usual, or amount to this share of the step a second.
_STILL_SIGMAS, _STILL_RATE = 3.0, 0.5
# A jump is undone once less than this fraction of it is left.
_UNDONE_FRACTION = 0.3
_LEVEL_MEMORY_S = 60.0
_SHORTEST_S = 15.0  # a step that has been decided stands for at least this long
_LONGEST_MOVEMENT_S = 3600.0  # after this, the new level is the usual one
_LONGEST_COMPARED_GAP_S = 30.0  # the neighbours' recent mean tells nothing of a longer one


@dataclass
class Step:
    """A jump in one channel, from when it is seen until it is dropped or has ended."""

    TAG: ClassVar[str] = "Trial"
    channel: Annotated[int, "channel"]
    size: Annotated[float, "size"]  # of the jump at its largest
    offset: Annotated[float, "offset"]  # what is left of the jump
    mean_before: Annotated[float, "centre"]  # of the readings before the jump
    usual_change: Annotated[float, "usual"]  # between those readings
    grace_s: Annotated[float, "grace_s"]  # the time for which the channel's readings are still used
    age_s: Annotated[float, "age_s"] = 0.0
    squared_changes: Annotated[float, "restless"] = 0.0  # summed since the step
    readings: Annotated[int, "readings"] = 0  # counted since the step
    mean_after: Annotated[float, "level"] = 0.0  # of those readings
    is_fault: Annotated[bool, "convicted"] = False
    is_movement: Annotated[bool, "is_movement"] = False  # it has lasted, and is taken to be the bridge's
    is_felt: Annotated[bool, "is_felt"] = False
    is_integrated: Annotated[bool, "is_integrated"] = False  # the double integral has the same step
    is_contradicted: Annotated[bool, "is_contradicted"] = True
    is_in_residual: Annotated[bool, "is_in_residual"] = False  # so the residual says what is left of it
    interval_s: Annotated[float, "interval_s"] = 0.0  # between the readings on its two sides

    @property
    def is_pending(self) -> bool:
        return not (self.is_fault or self.is_movement)

    @property
    def has_new_level(self) -> bool:
        return bool(self.readings and abs(self.mean_after - self.mean_before) > _UNDONE_FRACTION * self.size)

    @property
    def is_withheld(self) -> bool:
        if self.is_pending:
            return self.age_s >= self.grace_s and not self.is_felt
        return self.is_fault

    @property
    def state(self) -> State:
        if self.is_pending:
            return State.MOVED if self.is_felt else State.SUSPECT
        return State.FAULTY if self.is_fault else verdict(is_confirmed=self.is_felt, is_contradicted=False)

    @property
    def new_bias(self) -> float | None:
        """For an accelerometer that has jumped, how far, once it has rested long enough to tell."""
        has_settled = self.is_fault and self.age_s >= _SHORTEST_S
        return self.mean_after - self.mean_before if has_settled else None


@dataclass
class Shaking:
    """Each channel's latest burst of changes beyond `SHAKEN_SIGMAS`."""

    TAG: ClassVar[str] = "Shaking"
    last_s: Annotated[Floats, "last_s"]
    sigmas: Annotated[Floats, "sigmas"]  # the largest change, over the usual one
    change: Annotated[Floats, "change"]  # the same in SI units

    @classmethod
    def none(cls, channels: int) -> "Shaking":
        return cls(np.full(channels, -np.inf), np.zeros(channels), np.zeros(channels))


@dataclass(frozen=True, eq=False)
class StepInputs:
    """One row of readings, with what the signal checks know of each channel."""

    time_s: float
    value: Floats
    latest: Floats  # the latest reading, of this row or an earlier one
    change: Floats  # from the channel's last reading, or 0 where it has no new one
    interval_s: Floats  # since that last reading
    jumped: Mask
    is_too_fast: Mask  # for the bridge to have moved so far without a jolt
    residual: Floats  # from the double integral of the accelerometer beside it, or NaN
    residual_std: Floats
    usual_change: Floats
    recent_mean: Floats
    stuck: Mask


class StepTest:
    """Opens, decides and closes steps, one row at a time."""

    def __init__(self, references: References, shaking: Shaking, step_s: float) -> None:
        self._references, self._shaking, self._step_s = references, shaking, step_s

    def advance(self, steps: list[Step], row: StepInputs) -> list[Step]:
        """Takes the next row, and returns the steps that are open after it."""
        self._note_shaking(row)
        newly_jumped = row.jumped.copy()
        newly_jumped[[step.channel for step in steps if step.is_pending or step.is_withheld]] = False
        continuing = [step for step in steps if self._update(step, row)]
        # A jump that has just undone a step is the end of that step.
        newly_jumped[[step.channel for step in steps if not any(step is each for each in continuing)]] = False
        self._discount_knocks(continuing)
        working = (row.interval_s <= MAX_INTERVAL_S) & ~row.stuck
        working[[step.channel for step in continuing if step.is_fault]] = False
        opened = [self._open(int(channel), row, working) for channel in np.flatnonzero(newly_jumped)]
        return [step for step in [*continuing, *filter(None, opened)] if self._decide(step, row)]

    def _discount_knocks(self, steps: list[Step]) -> None:
        """An accelerometer that rests at a new level was not shaken, so it confirms no other step."""
        for step in steps:
            if self._is_knock(step) and self._shaking.change[step.channel]:
                self._shaking.change[step.channel] = self._shaking.sigmas[step.channel] = 0
                for other in steps:
                    other.is_felt &= not other.is_pending

    def _note_shaking(self, row: StepInputs) -> None:
        shaking, change = self._shaking, np.abs(row.change)
        sigmas = change / row.usual_change
        if np.count_nonzero(shaken := (sigmas > SHAKEN_SIGMAS) & (row.interval_s <= MAX_INTERVAL_S)):
            goes_on = row.time_s - shaking.last_s <= MAX_INTERVAL_S
            np.maximum(sigmas, goes_on * shaking.sigmas, out=shaking.sigmas, where=shaken)
            np.maximum(change, goes_on * shaking.change, out=shaking.change, where=shaken)
            shaking.last_s[shaken] = row.time_s

    def _open(self, channel: int, row: StepInputs, working: Mask) -> Step | None:
        references, mean_before = self._references, row.recent_mean[channel]
        is_near_zero = abs(row.value[channel]) < _UNDONE_FRACTION * abs(mean_before)
        if references.has_known_zero[channel] and is_near_zero:
            return None
        change, residual, interval_s = row.change[channel], row.residual[channel], row.interval_s[channel]
        least_residual = OUTLIER_SIGMAS * row.residual_std[channel]
        is_in_residual = bool(abs(residual) > least_residual)
        offset = residual if is_in_residual else change
        step = Step(channel, abs(offset), offset, mean_before, row.usual_change[channel], np.inf)
        step.is_in_residual, step.interval_s = is_in_residual, interval_s
        step.is_integrated = bool(max(abs(residual) / _UNDONE_FRACTION, least_residual) < abs(change))

        if interval_s <= MAX_INTERVAL_S:
            calm = references.contradicting[channel] & working & row.is_too_fast[channel]
            if not (references.is_position[channel] or references.is_acceleration[channel]):
                # A train strains several gauges at once, though after other traffic none counts as shaken.
                calm &= not (calm & (np.abs(row.change) > _FELT_SHARE * abs(change))).any()
        else:
            moved = abs(row.value[channel] - mean_before)
            calm = references.neighbours[channel] & working & (interval_s <= _LONGEST_COMPARED_GAP_S)
            calm &= np.abs(row.latest - row.recent_mean) < _FELT_SHARE * moved
        step.is_contradicted = is_in_residual or bool(calm.any())
        if references.is_acceleration[channel]:
            # A wave reaches one accelerometer first, so the others get a moment to respond.
            step.grace_s = RISE_S if step.is_contradicted else np.inf
        elif step.is_contradicted or step.size > references.impossible_step[channel]:
            step.grace_s = 0.0
        return step

    def _update(self, step: Step, row: StepInputs) -> bool:
        """Adds the row to the step, and returns whether the step is still there."""
        channel = step.channel
        step.age_s += self._step_s
        if row.stuck[channel]:
            return False
        if np.isnan(value := float(row.value[channel])):
            return True
        change, residual, size = float(row.change[channel]), float(row.residual[channel]), step.size
        _accumulate(step, value, change, row.interval_s[channel])
        if step.is_pending and step.is_in_residual and np.isfinite(residual):
            step.offset, step.size = residual, max(size, abs(residual))
            # A residual that goes on growing is the accelerometer's error.
            if step.age_s > RISE_S and step.size > (1 + _UNDONE_FRACTION) * size + row.residual_std[channel]:
                return False
            step.size = step.size if step.age_s <= RISE_S else size
        if step.is_pending:
            return step.age_s <= RISE_S or abs(step.offset) >= _UNDONE_FRACTION * step.size
        if step.is_movement and step.age_s > _LONGEST_MOVEMENT_S:
            return False
        is_back = step.age_s >= _SHORTEST_S and not step.has_new_level
        left = abs(step.offset)
        if self._references.is_acceleration[channel]:  # Strong vibration adds to the offset at random.
            left = max(left, abs(value - step.mean_before))
        return not (is_back or left < _UNDONE_FRACTION * step.size)

    def _decide(self, step: Step, row: StepInputs) -> bool:
        """Weighs the evidence on a pending step, and returns whether it stays open."""
        if not step.is_pending:
            return True
        is_acceleration = self._references.is_acceleration[step.channel]
        # While a step rises, its size is not known, so what others felt of it is weighed anew.
        step.is_felt = (
            step.is_integrated or (step.is_felt and step.age_s > RISE_S) or self._is_felt(step, row)
        )
        if step.is_felt and is_acceleration and step.age_s > RISE_S and step.size < LARGEST_TILT_M_S2:
            return False
        if self._is_knock(step):
            step.is_felt, step.grace_s = False, 0.0
        if step.age_s < DECISION_S or not step.readings:
            return True

        is_still = _is_still(step)
        if is_acceleration:  # A bridge cannot go on accelerating, so that needs no other sensor.
            is_impossible = abs(step.mean_after - step.mean_before) > _IMPOSSIBLE_MEAN_M_S2
            step.is_fault = bool((is_still or is_impossible) and step.has_new_level)
        elif verdict(is_confirmed=step.is_felt, is_contradicted=step.is_contradicted) == State.FAULTY:
            step.is_fault = bool(is_still)
        else:
            step.is_movement = step.has_new_level
        return not step.is_pending

    def _is_felt(self, step: Step, row: StepInputs) -> bool:
        """Whether another sensor has been shaken enough since the reading before the step."""
        references, shaking = self._references, self._shaking
        since_s = row.time_s - step.age_s - step.interval_s - RISE_S
        if references.is_position[step.channel]:
            of_acceleration = _FELT_ACCELERATION / (step.interval_s + RISE_S) ** 2
            is_enough = shaking.change > step.size * np.where(
                references.is_acceleration, of_acceleration, _FELT_SHARE
            )
        elif references.is_acceleration[step.channel]:
            is_enough = FELT_SHARE_OF_JOLT * step.size < np.where(
                references.is_acceleration, shaking.change, shaking.sigmas * step.usual_change
            )
        else:
            is_enough = shaking.sigmas > _FELT_SHARE * step.size / step.usual_change
        return bool((references.confirming[step.channel] & (shaking.last_s >= since_s) & is_enough).any())

    def _is_knock(self, step: Step) -> bool:
        """Whether an accelerometer has come to rest at a level that no tilt of the deck explains."""
        has_risen = step.is_pending and step.age_s > 2 * RISE_S and step.size >= LARGEST_TILT_M_S2
        is_acceleration = bool(self._references.is_acceleration[step.channel])
        return has_risen and is_acceleration and _is_still(step) and step.has_new_level


def _is_still(step: Step) -> bool:
    interval_s = min((step.age_s - RISE_S) / max(step.readings, 1), 0.1)
    still_change = max(_STILL_SIGMAS * step.usual_change, _STILL_RATE * step.size * interval_s)
    return bool(step.squared_changes < step.readings * still_change**2)


def _accumulate(step: Step, value: float, change: float, interval_s: float) -> None:
    """While the step rises, every change belongs to it. After that, only a further jump does."""
    if step.age_s <= RISE_S:
        step.offset += change
    else:
        step.readings += 1
        weight = max(1 / step.readings, min(interval_s / _LEVEL_MEMORY_S, 1))
        step.mean_after += (value - step.mean_after) * weight
        if abs(change) > max(JUMP_SIGMAS / 2 * step.usual_change, _UNDONE_FRACTION / 2 * step.size):
            step.offset += change
        step.squared_changes += change**2
    step.size = max(step.size, abs(step.offset))
