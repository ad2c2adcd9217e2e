"""An incident is an alarm, or a capture with the alarms that it holds. The page calls each an event."""

from dataclasses import dataclass

from streams.block import SECOND_NS
from twin.results import LEVELS, AlarmEvent, Capture, Level
from twin.store.store import Store
from twin.store.time_range import LATEST_NS


@dataclass(frozen=True)
class Incident:
    id: str  # that of the capture, or the alarm's `alarm_id`
    reasons: tuple[str, ...]  # the names of its rules, and "storm"
    time_ns: int  # when it was detected
    ended_ns: int | None  # None while it goes on
    start_ns: int  # of the period that is shown for it, which has a margin at each end
    end_ns: int | None  # None while that period is still open
    alarms: tuple[tuple[AlarmEvent, ...], ...]  # the events of each of its alarms
    is_capture: bool

    @property
    def level(self) -> Level | None:
        """The highest level that any of its alarms reached. A storm may have raised none."""
        return max((event.level for alarm in self.alarms for event in alarm), key=LEVELS.index, default=None)


def latest_incidents(store: Store, most: int) -> list[Incident]:
    """Returns the latest captures, and the latest alarms that belong to none, with the newest first."""
    captures = store.captures()
    raised = store.events(limit=most, matching={"event": "raised"})
    starts_ns = [*(event.time_ns for event in raised), *(capture.start_ns for capture in captures[-most:])]
    alarms = _alarms(store.events(min(starts_ns))) if starts_ns else []
    incidents = [_of_capture(store, capture, alarms) for capture in captures[-most:]]
    captured = {alarm[0].id for incident in incidents for alarm in incident.alarms}
    incidents += [_of_alarm(store, alarm) for alarm in alarms[-most:] if alarm[0].id not in captured]
    return sorted(incidents, key=lambda incident: -incident.time_ns)[:most]


def find_incident(store: Store, name: str) -> Incident | None:
    """Returns the capture or the alarm that has this id."""
    if capture := next((capture for capture in store.captures() if capture.id == name), None):
        return _of_capture(store, capture, _alarms(store.events(capture.start_ns)))
    alarms = _alarms(store.events(matching={"alarm_id": name}))
    return _of_alarm(store, alarms[0]) if alarms else None


def cleared_ns(alarm: tuple[AlarmEvent, ...]) -> int | None:
    """Returns when the alarm with these events cleared, or None if it stands."""
    return next((event.time_ns for event in alarm if event.event == "cleared"), None)


def _alarms(events: list[AlarmEvent]) -> list[tuple[AlarmEvent, ...]]:
    """Groups the events by alarm, and leaves out the alarms that were raised before them."""
    by_id: dict[str, list[AlarmEvent]] = {event.alarm_id: [] for event in events if event.event == "raised"}
    for event in events:
        if event.alarm_id in by_id:
            by_id[event.alarm_id].append(event)
    return list(map(tuple, by_id.values()))


def _of_capture(store: Store, capture: Capture, alarms: list[tuple[AlarmEvent, ...]]) -> Incident:
    """An open capture names only the first of its reasons, and a closed one names them all."""
    reasons, end_ns = capture.reason.split(", "), capture.end_ns or LATEST_NS
    capturing = {rule.name for rule in store.site.alarms if rule.capture}
    own = [
        alarm
        for alarm in alarms
        if capture.start_ns <= alarm[0].time_ns < end_ns
        and (alarm[0].rule in reasons or (capture.end_ns is None and alarm[0].rule in capturing))
    ]
    settings = store.site.capture
    onset_ns = min(capture.start_ns + round(settings.before_s * SECOND_NS), end_ns)
    time_ns = own[0][0].time_ns if own and reasons[0] != "storm" else onset_ns
    ends_ns = [cleared_ns(alarm) for alarm in own]
    if "storm" in reasons or not own:  # Only the capture's end tells when a storm was over.
        ends_ns.append(capture.end_ns and max(capture.end_ns - round(settings.after_s * SECOND_NS), time_ns))
    return Incident(
        id=capture.id,
        reasons=tuple(dict.fromkeys([*reasons, *(alarm[0].rule for alarm in own)])),
        time_ns=time_ns,
        ended_ns=None if None in ends_ns else max(filter(None, ends_ns)),
        start_ns=capture.start_ns,
        end_ns=capture.end_ns,
        alarms=tuple(own),
        is_capture=True,
    )


def _of_alarm(store: Store, alarm: tuple[AlarmEvent, ...]) -> Incident:
    """An alarm's period has the margins of a capture."""
    settings, raised, ended_ns = store.site.capture, alarm[0], cleared_ns(alarm)
    return Incident(
        id=raised.alarm_id,
        reasons=(raised.rule,),
        time_ns=raised.time_ns,
        ended_ns=ended_ns,
        start_ns=raised.time_ns - round(settings.before_s * SECOND_NS),
        end_ns=ended_ns and ended_ns + round(settings.after_s * SECOND_NS),
        alarms=(alarm,),
        is_capture=False,
    )


def recorded_period(store: Store, incident: Incident) -> tuple[int, int] | None:
    """Returns the part of an incident's period in which the site was monitored, or None if there is none."""
    if not (monitored := store.monitored_period()):
        return None
    start_ns, end_ns = max(incident.start_ns, monitored[0]), min(incident.end_ns or LATEST_NS, monitored[1])
    return (start_ns, end_ns) if start_ns < end_ns else None
