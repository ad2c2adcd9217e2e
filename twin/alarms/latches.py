"""Where an alarm is latched: limits, hysteresis and delays, which are the same for every kind of rule.

A member is one thing that a rule applies to, such as a series or a channel. It has a latch for each level,
which turns

    on   once its lower bound has been above the limit for the on delay,
    off  once its upper bound has been below (1 − hysteresis) × the limit for the off delay.

Where a value is missing, neither delay runs and neither starts again.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from numpy.typing import NDArray

from streams.block import SECOND_NS, Floats, Mask, Times
from streams.compiled import compiled
from twin.config.rules.base import Rule
from twin.config.rules.readings import SensorRule
from twin.results import LEVELS

Counts = NDArray[np.int64]

NO_LEVEL = -1  # stands in for an index into `LEVELS` where no latch is on
_SUM_OVER_LEVELS = np.ones(len(LEVELS), np.int64)  # A product with it is quicker than `sum(axis=1)`.


@dataclass
class LatchState:
    """The arrays are (members, levels), except for `known_ns`, which is (members,)."""

    TAG: ClassVar[str] = "LatchState"
    on: Annotated[Mask, "on"]
    rows_above: Annotated[Counts, "rows_above"]
    rows_below: Annotated[Counts, "rows_below"]
    # When a member whose latches are in play last had a value that could clear them.
    known_ns: Annotated[Times, "known_ns"]

    def of_members(self, members: slice) -> "LatchState":
        return LatchState(
            self.on[members], self.rows_above[members], self.rows_below[members], self.known_ns[members]
        )

    def set_members(self, members: slice, saved: "LatchState") -> None:
        self.on[members], self.known_ns[members] = saved.on, saved.known_ns
        self.rows_above[members], self.rows_below[members] = saved.rows_above, saved.rows_below


class AlarmLatches:
    """The latches of all members of several rules, which are updated together for speed."""

    def __init__(self, rules: Sequence[Rule], member_counts: Sequence[int], step_ns: int) -> None:
        self._rule_of = rule_of = np.repeat(np.arange(len(rules)), member_counts)
        self._limits = np.array([rule.limits for rule in rules])[rule_of]
        self._lowest_limit = self._limits.min(axis=1)
        release_limits = self._limits * np.array([[1 - rule.hysteresis] for rule in rules])[rule_of]
        delays_ns = np.array([[rule.on_delay_s, rule.off_delay_s] for rule in rules]) * SECOND_NS
        delay_rows = (np.ceil(delays_ns.round() / step_ns) + 1)[rule_of]
        on_rows, off_rows = delay_rows[:, :1], delay_rows[:, 1:]
        self._thresholds = np.array(np.broadcast_arrays(self._limits, release_limits, on_rows, off_rows))
        self._is_grouped = np.array([isinstance(rule, SensorRule) for rule in rules])[rule_of]

        shape = self._limits.shape
        rows_above, rows_below = np.zeros((2, *shape), np.int64)
        self.state = LatchState(np.zeros(shape, bool), rows_above, rows_below, np.zeros(shape[0], np.int64))

    @property
    def levels(self) -> Counts:
        """Each member's highest latch that is on, as an index into `LEVELS`, or `NO_LEVEL`."""
        return np.asarray((self.state.on * (1, 2, 3)).max(axis=1) - 1)

    def force_on(self, member: int, level: int) -> int:
        """Turns on those of a member's latches up to `level` that have a limit, and returns its level."""
        self.state.on[member, : level + 1] = np.isfinite(self._limits[member, : level + 1])
        return int(self.levels[member])

    def run(self, time_ns: Times, lower: Floats, upper: Floats) -> Iterator[tuple[int, Counts, Counts]]:
        """Yields each row at which a latch changes, with `levels` before and after it.

        `lower` and `upper` (rows, members) bound each member's value, and are NaN where it is unknown.
        """
        state, members = self.state, self._members_in_play(lower)
        if not len(members):
            return
        lower, upper = lower.take(members, axis=1), upper.take(members, axis=1)
        due_on, due_off = np.zeros((2, *lower.shape, len(LEVELS)), bool)
        past = state.rows_above, state.rows_below, state.known_ns
        _count_delays(time_ns, members, (lower, upper), self._thresholds, past, (due_on, due_off))

        row = 0
        while True:
            changes = np.where(state.on.take(members, axis=0), due_off[row:], due_on[row:])
            if not np.count_nonzero(changes):
                return
            rows_ahead = int(changes.any(axis=(1, 2)).argmax())
            row += rows_ahead
            changing, levels_before = changes[rows_ahead], self.levels
            is_past_half = lower[row, :, None] > self._limits[members] / 2
            joining = self._joining_group(members, changing & due_on[row], is_past_half)
            state.on[members] = (state.on[members] ^ changing) | joining
            yield row, levels_before, self.levels
            row += 1

    def _members_in_play(self, lower: Floats) -> NDArray[np.intp]:
        """The members whose latches may change in these rows. Usually there are none."""
        highest = np.fmax.reduce(lower)
        is_on_or_timing = (self.state.on + self.state.rows_above) @ _SUM_OVER_LEVELS > 0
        in_play = (highest > self._lowest_limit) | is_on_or_timing
        if np.count_nonzero(in_play & self._is_grouped):
            in_play |= self._is_grouped & (highest > self._lowest_limit / 2)
        return np.asarray(in_play.nonzero()[0])

    def _joining_group(self, members: NDArray[np.intp], turning_on: Mask, past_half_limit: Mask) -> Mask:
        """The latches that turn on early, together with another one of the same sensor rule.

        Sensors that fail at about the same time have one cause, and should make one event.
        """
        rule_of = self._rule_of[members]
        rule_turns_on = np.zeros((self._rule_of.max() + 1, len(LEVELS)), bool)
        np.logical_or.at(rule_turns_on, rule_of, turning_on)
        return np.asarray(rule_turns_on[rule_of] & past_half_limit & self._is_grouped[members, None])


@compiled
def _count_delays(
    time_ns: Times,
    members: NDArray[np.intp],
    bounds: tuple[Floats, Floats],
    thresholds: Floats,
    past: tuple[Counts, Counts, Times],
    due: tuple[Mask, Mask],
) -> None:
    """Finds where the latches (rows, members, levels) of these `members` are due to be on, and off.

    `thresholds` (4, all members, levels) are the limit, the release limit, and the rows of the two delays.
    """
    (rows_above, rows_below, known_ns), (due_on, due_off) = past, due
    for row, now_ns in enumerate(time_ns):
        for column, member in enumerate(members):
            lower, upper = bounds[0][row, column], bounds[1][row, column]
            if not math.isnan(upper):
                known_ns[member] = now_ns
            for level in range(rows_above.shape[1]):
                limit, release = thresholds[0, member, level], thresholds[1, member, level]
                above, below = lower > limit, upper < release
                rows_above[member, level] = (
                    0 if lower <= limit or below else rows_above[member, level] + above
                )
                is_unreleased = lower >= release or upper >= release
                rows_below[member, level] = 0 if is_unreleased else rows_below[member, level] + below
                due_on[row, column, level] = (
                    above and rows_above[member, level] >= thresholds[2, member, level]
                )
                due_off[row, column, level] = (
                    below and rows_below[member, level] >= thresholds[3, member, level]
                )
