"""The life of an alarm, as the control room sees it: raised, acknowledged, shelved and cleared.

The states are those of ANSI/ISA-18.2. An alarm that has returned to normal stays listed while it is
unacknowledged, unless it was only a notice, and while it is shelved.
"""

import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Annotated, ClassVar

from streams.block import SECOND_NS
from twin.alarms.latches import NO_LEVEL
from twin.results import ANNOUNCEMENTS, LEVELS, WORST, ActiveAlarm, AlarmEvent, OperatorAction, Transition
from twin.util.formatting import duration, listed

_IDS_KEPT = 200
_WARNING = LEVELS.index("warning")
EASED = "It has eased, but is not yet back within its limits."


@dataclass(frozen=True)
class Cause:
    """One reason why an alarm stands: a member whose latch is on, or a condition that was reported."""

    TAG: ClassVar[str] = "Cause"
    key: Annotated[str, "key"]  # stays the same for as long as the rule applies to the same member
    level: Annotated[int, "level"]  # an index into `LEVELS`, or `NO_LEVEL` once the cause has ended
    subject: Annotated[str, "subject"]
    message: Annotated[str, "message"]


@dataclass
class _Shelf:
    """A shelf silences the level and the causes that the operator knew of, and nothing worse."""

    TAG: ClassVar[str] = "_Shelf"
    until_ns: Annotated[int, "until_ns"]
    level: Annotated[int, "level"]
    keys: Annotated[list[str], "keys"]


@dataclass(frozen=True)
class _Worst:
    TAG: ClassVar[str] = "_Worst"
    level: Annotated[int, "level"]
    ratio: Annotated[float, "ratio"]  # of the value to that level's limit
    message: Annotated[str, "message"]


@dataclass
class _Alarm:
    TAG: ClassVar[str] = "_Alarm"
    rule: Annotated[str, "rule"]
    # The latest cause is the last. The alarm stands while there is any.
    causes: Annotated[list[Cause], "causes"] = field(default_factory=list)
    subject: Annotated[str, "subject"] = ""
    peak_level: Annotated[int, "peak"] = 0  # the highest since it was raised
    raised_ns: Annotated[int, "raised_ns"] = 0
    alarm_id: Annotated[str, "alarm_id"] = ""
    event_id: Annotated[str, "event_id"] = ""
    acknowledged_by: Annotated[str | None, "acknowledged_by"] = None
    shelf: Annotated[_Shelf | None, "shelf"] = None
    worst: Annotated[_Worst | None, "worst"] = None  # its worst value, if it has values
    # The worst of the rule's earlier alarms that cleared and came back before anyone acknowledged them.
    missed: Annotated[_Worst | None, "missed"] = None
    was_notified: Annotated[bool, "was_notified"] = True  # of anything since it was raised
    cleared_ns: Annotated[int | None, "cleared_ns"] = None
    last_message: Annotated[str, "last_message"] = ""  # its `description` before it cleared
    awaits_acknowledgement: Annotated[bool, "awaits_acknowledgement"] = False  # although it has cleared

    @property
    def is_listed(self) -> bool:
        return bool(self.causes or self.shelf or self.awaits_acknowledgement)

    @property
    def listed_level(self) -> int:
        """Once it has cleared, that is the highest level that nobody has seen."""
        return self.level if self.causes else max(self.peak_level, self.missed.level if self.missed else 0)

    @property
    def severity(self) -> tuple[int, float]:
        """Its highest level, and its worst value over that level's limit."""
        return self.peak_level, self.worst.ratio if self.worst else 0.0

    @property
    def missed_a_worse_one(self) -> bool:
        return self.missed is not None and (self.missed.level, self.missed.ratio) > self.severity

    @property
    def description(self) -> str:
        """The message with its worst value so far."""
        if not self.causes:
            return self.last_message
        if not self.worst:
            return self.message
        return f"{EASED} {WORST}{self.worst.message}" if self.level < self.worst.level else self.worst.message

    @property
    def level(self) -> int:
        return max((cause.level for cause in self.causes), default=NO_LEVEL)

    @property
    def message(self) -> str:
        """The message of the latest cause at the highest level."""
        return max(reversed(self.causes), key=lambda cause: cause.level).message


@dataclass
class LifecycleState:
    TAG: ClassVar[str] = "BoardState"
    alarms: Annotated[list[_Alarm], "alarms"] = field(default_factory=list)
    now_ns: Annotated[int, "now_ns"] = 0  # in the samples' time; 0 before there is any
    # These give different ids to events that are alike and have the same time.
    latest_ids: Annotated[list[str], "latest_ids"] = field(default_factory=list)
    # The reason for each `Condition` that was last reported as not armed.
    unarmed: Annotated[dict[str, str], "unarmed"] = field(default_factory=dict)


class AlarmLifecycle:
    """Keeps one alarm for each rule name. Each method returns the events that it causes."""

    def __init__(self, site_name: str) -> None:
        self._site_name = site_name
        self.state = LifecycleState()

    def causes(self, rule: str) -> list[Cause]:
        return self._alarm(rule).causes

    def update(
        self, rule: str, time_ns: int, changed: Sequence[Cause], is_independent: bool, clear_message: str
    ) -> list[AlarmEvent]:
        """Adds, replaces or ends causes of an alarm.

        `is_independent` says that new causes are unrelated to those that stand, and so renew the alarm.
        """
        alarm = self._alarm(rule)
        level_before, keys_before = alarm.level, {cause.key for cause in alarm.causes}
        description = alarm.worst.message if alarm.worst and alarm.causes else alarm.description
        changed_keys = {cause.key for cause in changed}
        lasting = [cause for cause in changed if cause.level != NO_LEVEL]
        alarm.causes = [*(cause for cause in alarm.causes if cause.key not in changed_keys), *lasting]
        renewing = [cause for cause in lasting if is_independent and cause.key not in keys_before]

        if not alarm.causes:
            if level_before == NO_LEVEL:
                return []
            alarm.cleared_ns, alarm.last_message = time_ns, description
            is_unseen = alarm.acknowledged_by is None and not alarm.shelf
            alarm.awaits_acknowledgement = is_unseen and alarm.listed_level >= _WARNING
            message = f"{clear_message} {WORST}{description}" if alarm.worst else clear_message
            return [self._event(alarm, time_ns, "cleared", message)]
        shelf = alarm.shelf
        new = lasting if level_before == NO_LEVEL else renewing
        if shelf and (alarm.level > shelf.level or any(cause.key not in shelf.keys for cause in new)):
            alarm.shelf = None  # This needs no event of its own, because an announcement follows.
        if level_before == NO_LEVEL:
            if alarm.awaits_acknowledgement and not alarm.missed_a_worse_one:
                alarm.missed = _Worst(*alarm.severity, description)
            alarm.raised_ns, alarm.cleared_ns, alarm.worst = time_ns, None, None
            alarm.awaits_acknowledgement = alarm.was_notified = False
            return [self._event(alarm, time_ns, "raised", alarm.message)]
        if alarm.level > level_before:
            return [self._event(alarm, time_ns, "escalated", alarm.message)]
        if renewing:
            return [self._event(alarm, time_ns, "renewed", renewing[-1].message)]
        if alarm.level < level_before:
            return [self._event(alarm, time_ns, "eased", alarm.message)]
        return []

    def note_value(self, rule: str, level: int, ratio: float, describe: Callable[[], str]) -> None:
        """Keeps a value if it is the alarm's worst so far. It is `ratio` times the limit of its `level`."""
        alarm = self._alarm(rule)
        if alarm.worst is None or (level, ratio) > (alarm.worst.level, alarm.worst.ratio):
            alarm.worst = _Worst(level, ratio, describe())

    def act(self, action: OperatorAction) -> list[AlarmEvent]:
        alarm = self._find(action.rule)
        if alarm is None or not alarm.is_listed or action.event_id not in (None, alarm.event_id):
            return []
        time_ns = self.state.now_ns or alarm.raised_ns
        if action.action == "acknowledge" and alarm.acknowledged_by is None:
            event = self._event(alarm, time_ns, "acknowledged", action.note, action.operator)
            alarm.acknowledged_by, alarm.awaits_acknowledgement, alarm.missed = action.operator, False, None
            return [event]
        if action.action == "shelve" and alarm.causes:
            until_ns = time_ns + round(action.duration_s * SECOND_NS)
            alarm.shelf = _Shelf(until_ns, alarm.level, [cause.key for cause in alarm.causes])
            minutes = action.duration_s / 60
            length = f"{minutes:.4g} min" if minutes < 120 else duration(until_ns - time_ns)
            message = f"For {length}. {action.note}".strip()
            return [self._event(alarm, time_ns, "shelved", message, action.operator)]
        if action.action == "unshelve" and alarm.shelf:
            alarm.shelf = None
            message = action.note or (alarm.description if alarm.causes else "Its alarm has cleared.")
            return [self._event(alarm, time_ns, "unshelved", message, action.operator)]
        return []

    def advance_to(self, now_ns: int) -> list[AlarmEvent]:
        """Ends the shelves that have expired. An alarm that still stands must be acknowledged again."""
        self.state.now_ns = now_ns
        shelved = [(alarm.shelf.until_ns, alarm) for alarm in self.state.alarms if alarm.shelf]
        events = []
        for until_ns, alarm in sorted(shelved, key=lambda pair: pair[0]):
            if until_ns <= now_ns:
                alarm.shelf, alarm.acknowledged_by = None, None
                if alarm.causes:
                    message = f"Its time on the shelf is over. {alarm.description}"
                    events.append(self._event(alarm, until_ns, "unshelved", message))
        return events

    def arming(self, rule: str, time_ns: int, subject: str, reason: str) -> AlarmEvent:
        """The event for a rule that is not armed for this `reason`, or with none is armed again."""
        event: Transition = "not-armed" if reason else "armed"
        event_id = self._new_id(time_ns, rule, event)
        return AlarmEvent(time_ns, rule, "notice", event, subject, reason or "It can watch again.", event_id)

    def active(self, stale_keys: Collection[str]) -> list[ActiveAlarm]:
        """The alarms that are listed, by falling level. `stale_keys` are those of causes that lack data."""

        def rank(alarm: _Alarm) -> tuple[bool, int, int, str]:
            return not alarm.causes, -alarm.listed_level, -alarm.raised_ns, alarm.rule

        return [
            ActiveAlarm(
                rule=alarm.rule,
                level=LEVELS[alarm.listed_level],
                subject=_subject(alarm.causes) if alarm.causes else alarm.subject,
                message=alarm.description + _missed_sentence(alarm),
                raised_ns=alarm.raised_ns,
                alarm_id=alarm.alarm_id,
                event_id=alarm.event_id,
                acknowledged=alarm.acknowledged_by is not None,
                acknowledged_by=alarm.acknowledged_by or "",
                shelved_until_ns=alarm.shelf.until_ns if alarm.shelf else None,
                stale=bool(alarm.causes) and all(cause.key in stale_keys for cause in alarm.causes),
                cleared_ns=None if alarm.causes else alarm.cleared_ns or alarm.raised_ns,
            )
            for alarm in sorted(self.state.alarms, key=rank)
            if alarm.is_listed
        ]

    def _find(self, rule: str) -> _Alarm | None:
        return next((alarm for alarm in self.state.alarms if alarm.rule == rule), None)

    def _alarm(self, rule: str) -> _Alarm:
        """The rule's alarm, which is created on first use."""
        alarm = self._find(rule)
        if alarm is None:
            alarm = _Alarm(rule)
            self.state.alarms.append(alarm)
        return alarm

    def _event(
        self, alarm: _Alarm, time_ns: int, event: Transition, message: str, operator: str = ""
    ) -> AlarmEvent:
        """Makes the event, and notes it in the alarm if it must be acknowledged."""
        event_id = self._new_id(time_ns, alarm.rule, event)
        if event == "raised":
            alarm.alarm_id, alarm.peak_level = event_id, 0
        if event in ANNOUNCEMENTS:
            alarm.event_id, alarm.acknowledged_by = event_id, None
            alarm.subject, alarm.peak_level = _subject(alarm.causes), max(alarm.peak_level, alarm.level)
        # Whoever was told of an alarm is told that it has cleared, even if it has been shelved since.
        is_muted = alarm.shelf is not None and not (event == "cleared" and alarm.was_notified)
        alarm.was_notified |= not is_muted
        return AlarmEvent(
            time_ns=time_ns,
            rule=alarm.rule,
            level=LEVELS[alarm.level if alarm.causes else alarm.peak_level],
            event=event,
            subject=_subject(alarm.causes) if alarm.causes else alarm.subject,
            message=message,
            id=event_id,
            alarm_id=alarm.alarm_id,
            operator=operator,
            shelved=is_muted,
        )

    def _new_id(self, time_ns: int, rule: str, event: Transition) -> str:
        """An id depends only on the monitor's inputs, so a replay gives the same ids as the live run."""
        event_id = _digest(json.dumps([self._site_name, rule, event, time_ns]))
        while event_id in self.state.latest_ids:
            event_id = _digest(event_id)
        self.state.latest_ids = [*self.state.latest_ids[-_IDS_KEPT:], event_id]
        return event_id


def _missed_sentence(alarm: _Alarm) -> str:
    """Tells of an earlier alarm that nobody saw, if it was worse than this one."""
    if not (alarm.missed and alarm.missed_a_worse_one):
        return ""
    return f" An earlier {LEVELS[alarm.missed.level]} alarm was never acknowledged: {alarm.missed.message}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _subject(causes: Sequence[Cause]) -> str:
    """Lists the subjects by falling level, so that a shortened list still names the worst."""
    return listed([cause.subject for cause in sorted(causes, key=lambda cause: -cause.level)])
