"""Whether a rule is armed, that is, whether it could tell that its limit is passed.

A member of a rule is not armed

    while it has had no value for a few seconds, or
    after a limit lay inside its interval, if that interval is wider than a fifth of the limit.

With a narrower interval, a value a fifth past the limit raises the alarm. The second condition is dropped if
the alarm follows at once, as it does when a value rises through a limit. A member is armed again only after
it has been able to watch for a while, so that a poor link or a row of lorries makes one event and not many.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from streams.block import SECOND_NS, Floats, Mask, Times
from streams.compiled import compiled
from streams.timing.grid import Grid
from twin.alarms.kinds.evaluator import Bounds, SignalEvaluator
from twin.util.formatting import listed

_WIDEST_MARGIN = 0.1  # half the interval's width, as a fraction of the limit
_SHORTEST_DELAY_NS = 3 * SECOND_NS
_LONGEST_DELAY_NS = 60 * SECOND_NS
_RECOVERY_NS = 30 * SECOND_NS
_HARMLESS_SHARE = 0.05  # of a rule's window; an outage of this length hardly changes the value
_SETTLING_NS = 10 * SECOND_NS  # A filter's first intervals are those of its prior.
# A first value is awaited for this long, plus the time that half fills the rule's window, up to a limit.
_FIRST_VALUE_S, _LONGEST_FILLING_S = 60.0, 300.0
_ARMED, _DOUBTFUL, _LOST = range(3)
_NEVER = -(2**62)

_NO_DATA = "its sensors send no usable data, or send it too late"
_TOO_SHORT = "the record ended before the rule had a value"


@dataclass
class ArmingState:
    """Each array holds the latest time of something. They are (members,), or else (members, levels)."""

    TAG: ClassVar[str] = "ArmingState"
    known_ns: Annotated[Times, "known_ns"]  # it had a value
    lost_ns: Annotated[Times, "lost_ns"]  # it had lacked one for too long
    inside_ns: Annotated[Times, "inside_ns"]  # its upper bound was not above the limit
    unsure_ns: Annotated[Times, "unsure_ns"]  # its lower bound was not above the limit
    passed_ns: Annotated[Times, "passed_ns"]  # it had surely been past the limit for the on delay
    doubt_ns: Annotated[Times, "doubt_ns"]  # it may have been, and its interval was too wide
    settled_ns: Annotated[Times, "settled_ns"]  # no such doubt was open
    causes: Annotated[list[str], "causes"]  # why each member is not armed; empty if it is
    reason: Annotated[str, "reason"] = ""  # why the rule is not armed; empty if it is
    began_ns: Annotated[int | None, "began_ns"] = None
    resumed_ns: Annotated[int | None, "resumed_ns"] = None  # the first row since the start or since a gap
    disarmed_ns: Annotated[int, "disarmed_ns"] = _NEVER  # of the latest change that had a reason


class ArmingChange(NamedTuple):
    time_ns: int
    subject: str
    reason: str  # empty if the rule is armed again
    lacks_data: bool = False  # whether that is the only cause, and the rule was armed before


class Arming:
    """Follows the bounds of one rule. Like the latches, it does not depend on how the rows are cut."""

    def __init__(self, evaluator: SignalEvaluator, grid: Grid) -> None:
        rule, count = evaluator.rule, len(evaluator.members)
        self.evaluator, self._grid = evaluator, grid
        self._limits = np.array(rule.limits, float)
        self._lowest_limit = min(rule.limits)
        self._on_delay_ns = round(rule.on_delay_s * SECOND_NS)
        # An exceedance that is shorter than the on delay raises nothing, so neither does such an outage.
        harmless_ns = max(self._on_delay_ns, round(_HARMLESS_SHARE * evaluator.window_s * SECOND_NS))
        delay_ns = min(max(harmless_ns, _SHORTEST_DELAY_NS), _LONGEST_DELAY_NS)
        self._delay_ns = max(delay_ns, 3 * grid.step_ns)
        self._doubt_lasts_ns = max(round(rule.off_delay_s * SECOND_NS), _RECOVERY_NS, 3 * grid.step_ns)
        filling_s = min(evaluator.window_s / 2, _LONGEST_FILLING_S)
        self._first_value_ns = round((_FIRST_VALUE_S + filling_s) * SECOND_NS)
        is_slow_to_fill = evaluator.window_s / 2 > _LONGEST_FILLING_S
        self._too_wide = evaluator.why_too_wide
        self._no_data = _NO_DATA + ", or its window is not yet full" * is_slow_to_fill
        # A rule that has said from the start why it cannot watch some members does not say it again.
        told = evaluator.unarmed_members
        self._is_told = np.full(count, bool(evaluator.unarmed_reason)) if told is None else told
        known_ns, lost_ns = np.full((2, count), _NEVER)
        inside_ns, unsure_ns, passed_ns, doubt_ns, settled_ns = np.full((5, count, len(rule.limits)), _NEVER)
        self.state = ArmingState(
            known_ns, lost_ns, inside_ns, unsure_ns, passed_ns, doubt_ns, settled_ns, [""] * count
        )

    def begin(self, now_ns: int) -> None:
        """Expects values from now on. Only the first call counts."""
        if self.state.began_ns is None:
            self.state.began_ns = now_ns

    def run(self, time_ns: Times, bounds: Bounds) -> list[ArmingChange]:
        """Takes the bounds of the next rows."""
        state = self.state
        self.begin(int(time_ns[0]))
        if state.resumed_ns is None:
            state.resumed_ns = int(time_ns[0])
        return self._changes(time_ns, bounds)

    def advance_to(self, now_ns: int, last_ns: int) -> list[ArmingChange]:
        """Crosses a gap in the rows after `last_ns`. It visits only the times at which a delay ends."""
        state, grid = self.state, self._grid
        self.begin(last_ns)
        state.resumed_ns = None
        due_ns = np.r_[self._overdue_ns(), state.settled_ns.ravel() + _SHORTEST_DELAY_NS]
        due_ns += (grid.phase_ns - due_ns) % grid.step_ns
        time_ns = np.unique(np.r_[due_ns[(due_ns > last_ns) & (due_ns < now_ns)], now_ns])
        return self._changes(time_ns, Bounds.uniform(np.nan, len(time_ns), len(state.causes)))

    def finish(self, end_ns: int) -> list[ArmingChange]:
        """Ends the record, in which a member may never have had a value, or may have left a doubt open."""
        state = self.state
        is_open = np.vectorize(_is_open, [bool])(
            end_ns, state.doubt_ns, state.passed_ns, self._doubt_lasts_ns
        )
        never_known = (state.known_ns == _NEVER) & ~self._is_told
        found = np.select([never_known, is_open.any(axis=1)], [_TOO_SHORT, self._too_wide], "").tolist()
        return self._change(end_ns, [old or new for old, new in zip(state.causes, found, strict=True)])

    def _changes(self, time_ns: Times, bounds: Bounds) -> list[ArmingChange]:
        state = self.state
        is_calm = not state.reason and (state.settled_ns >= state.doubt_ns).all()
        if is_calm and (bounds.upper <= self._lowest_limit).all():  # as nearly always
            for latest_ns in (state.known_ns, state.inside_ns, state.unsure_ns, state.settled_ns):
                latest_ns[...] = time_ns[-1]
            return []

        condition = np.where(self._is_lost(time_ns, bounds), _LOST, self._is_doubtful(time_ns, bounds))
        if not (state.reason or np.count_nonzero(condition)):
            return []
        before = [{"": _ARMED, self._too_wide: _DOUBTFUL}.get(cause, _LOST) for cause in state.causes]
        has_changed = condition != np.vstack([before, condition[:-1]])
        changes = []
        for row in np.flatnonzero(has_changed.any(axis=1)).tolist():
            causes = list(state.causes)
            for member in np.flatnonzero(has_changed[row]).tolist():
                is_unfit = bounds.unfit is not None and bounds.unfit[row, member]
                unknown = bounds.why_unfit if is_unfit else self._no_data
                causes[member] = ("", self._too_wide, unknown)[condition[row, member]]
            changes += self._change(int(time_ns[row]), causes)
        return changes

    def _overdue_ns(self) -> Times:
        """When each member is no longer armed if it has no further value."""
        known_ns, awaited_ns = self.state.known_ns, np.where(self._is_told, -_NEVER, self.state.began_ns or 0)
        return np.where(known_ns == _NEVER, awaited_ns + self._first_value_ns, known_ns) + self._delay_ns

    def _is_lost(self, time_ns: Times, bounds: Bounds) -> Mask:
        """(rows, members): whether it has lately been without a value for too long."""
        is_lost, is_known = np.zeros(bounds.upper.shape, bool), ~np.isnan(bounds.upper, order="C")
        if bounds.unfit is not None:  # No first value will come.
            is_lost |= bounds.unfit & ~self._is_told
        past = self.state.known_ns, self.state.lost_ns, self._overdue_ns()
        _follow_outages(time_ns, is_known, self._delay_ns, past, is_lost)
        return is_lost

    def _is_doubtful(self, time_ns: Times, bounds: Bounds) -> Mask:
        """(rows, members): whether it may lately have passed a limit without raising the alarm."""
        state, interval = self.state, np.empty((3, *bounds.upper.shape))
        interval[0], interval[1] = bounds.lower, bounds.upper
        interval[2] = bounds.margin if self.evaluator.reports_wide_intervals else 0
        settling_ns = -_NEVER if state.resumed_ns is None else state.resumed_ns + _SETTLING_NS
        past = state.inside_ns, state.unsure_ns, state.passed_ns, state.doubt_ns, state.settled_ns
        times_ns, is_doubtful = (
            (settling_ns, self._on_delay_ns, self._doubt_lasts_ns),
            np.zeros(interval[0].shape, bool),
        )
        _follow_doubts(time_ns, interval, self._limits, times_ns, past, is_doubtful)
        return is_doubtful

    def _change(self, time_ns: int, causes: list[str]) -> list[ArmingChange]:
        """Takes each member's cause. Notice is given of a further cause, or member without data."""
        state = self.state
        before, state.causes, told = state.causes, causes, state.reason
        subjects: dict[str, list[str]] = {}
        for member, cause in zip(self.evaluator.members, causes, strict=True):
            if cause and member.subject not in subjects.setdefault(cause, []):
                subjects[cause].append(member.subject)
        state.reason = " ".join(
            f"It cannot tell whether a limit is passed at {listed(names)}: {cause}."
            for cause, names in subjects.items()
        )
        is_news = any(
            new and new != old and (new != self._too_wide or new not in before)
            for old, new in zip(before, causes, strict=True)
        )
        if state.reason == told or (subjects and not is_news):
            return []
        state.disarmed_ns = time_ns if subjects else state.disarmed_ns
        lacks_data = not told and list(subjects) == [self._no_data]
        everyone = list(dict.fromkeys(name for names in subjects.values() for name in names))
        return [ArmingChange(time_ns, listed(everyone) if everyone else "", state.reason, lacks_data)]


@compiled
def _follow_outages(
    time_ns: Times, is_known: Mask, delay_ns: int, past: tuple[Times, Times, Times], is_lost: Mask
) -> None:
    """Fills `is_lost`, which on entry marks where a member that never had a value will get none."""
    known_ns, lost_ns, overdue_ns = past
    for row, now_ns in enumerate(time_ns):
        for member in range(len(known_ns)):
            if is_known[row, member]:
                known_ns[member], overdue_ns[member] = now_ns, now_ns + delay_ns
            elif now_ns >= overdue_ns[member] or (is_lost[row, member] and known_ns[member] == _NEVER):
                lost_ns[member] = now_ns
            is_lost[row, member] = now_ns - lost_ns[member] < _RECOVERY_NS


@compiled
def _follow_doubts(
    time_ns: Times,
    interval: Floats,
    limits: Floats,
    times_ns: tuple[int, int, int],
    past: tuple[Times, Times, Times, Times, Times],
    is_doubtful: Mask,
) -> None:
    """`interval` (3, rows, members) is the lower bound, the upper bound and the margin."""
    settling_ns, on_delay_ns, lasts_ns = times_ns
    inside_ns, unsure_ns, passed_ns, doubt_ns, settled_ns = past
    for row, now_ns in enumerate(time_ns):
        for member in range(len(inside_ns)):
            for level, limit in enumerate(limits):
                at = member, level
                if not interval[1, row, member] > limit or now_ns < settling_ns:
                    inside_ns[at] = now_ns
                if not interval[0, row, member] > limit:
                    unsure_ns[at] = now_ns
                if now_ns - unsure_ns[at] > on_delay_ns:
                    passed_ns[at] = now_ns
                if now_ns - inside_ns[at] > on_delay_ns and interval[2, row, member] > _WIDEST_MARGIN * limit:
                    doubt_ns[at] = now_ns
                if not _is_open(now_ns, doubt_ns[at], passed_ns[at], lasts_ns):
                    settled_ns[at] = now_ns
                is_doubtful[row, member] |= now_ns - settled_ns[at] >= _SHORTEST_DELAY_NS


@compiled
def _is_open(now_ns: int, doubt_ns: int, passed_ns: int, lasts_ns: int) -> bool:
    """A doubt is closed by time, or by the alarm, which also covers the value's way back down."""
    return now_ns - doubt_ns < lasts_ns and doubt_ns - passed_ns > lasts_ns
