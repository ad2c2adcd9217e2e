"""The routes behind the Events view: the list, one incident's details, and the deck's motion."""

from itertools import chain
from typing import Annotated

import numpy as np
from fastapi import APIRouter, HTTPException, Query

from models.outputs import DISPLACEMENT
from streams.block import SECOND_NS
from twin.results import ANNOUNCEMENTS, LEVELS, WORST, Level, Series
from twin.store import Store, incidents
from twin.store.history import WIND_AXIS, Extremes
from twin.store.parts import stamps
from twin.store.peaks import PeakFinder
from twin.web import messages, schema
from twin.web.api import Moment, range_ns
from twin.web.messages import MILLISECOND_NS
from twin.web.running import NamedSite, RunningSite

_MOST_EVENTS = 500
# A piece of motion lasts this long, or until it has this many rows.
_MOTION_NS, _MOTION_ROWS = 10 * SECOND_NS, 50

router = APIRouter(prefix="/api")


class IncidentAlarm(schema.Message):
    id: str
    rule: str
    level: Level
    """The highest that it reached."""
    subject: str
    message: str
    """That of its worst moment."""
    raised: int
    cleared: int | None


class Incident(schema.Message):
    """An alarm, or a captured storm or earthquake with its alarms."""

    id: str
    reasons: list[str]
    """The names of its rules, and `storm`."""
    level: Level | None
    time: int
    """When it was detected."""
    ended: int | None
    """It is null while it goes on."""
    alarms: list[IncidentAlarm]


class IncidentDetails(Incident):
    """All that is known of one incident."""

    period: tuple[int, int] | None
    """The start and the end of its data, if any is stored."""
    is_complete: bool
    """If not, later data may still belong to it."""
    worst: list[schema.Peak]
    """The value furthest from zero in each quantity and axis, and the highest speed of the wind."""
    events: list[schema.Event]
    """The latest 500 events of its alarms and of its period, oldest first."""


class MotionSeries(schema.Message):
    point: str
    axis: str
    step: float | None
    """The shortest time between two of these rows."""
    time: list[int]
    value: schema.Column


class Motion(schema.Message):
    """Every displacement, at its full rate."""

    end: int
    """Where this piece ends, and the next begins."""
    series: list[MotionSeries]


@router.get("/incidents")
def latest(running: NamedSite, limit: Annotated[int, Query(ge=1, le=1000)] = 100) -> list[Incident]:
    """Storms, earthquakes and alarms, the newest first."""
    return [_message(incident) for incident in incidents.latest_incidents(running.archive, limit)]


@router.get("/incident")
def details(
    running: NamedSite, id: Annotated[str, Query(description="A capture's id, or an `alarm_id`.")]
) -> IncidentDetails:
    """What happened in one incident, its worst values, and who did what."""
    store = running.archive
    if not (incident := incidents.find_incident(store, id)):
        raise HTTPException(404, f"There is no event '{id}'. It may have been deleted for its age.")
    period = incidents.recorded_period(store, incident)
    own = [event for alarm in incident.alarms for event in alarm]
    events = {event.id: event for event in (*(store.events(*period, _MOST_EVENTS) if period else ()), *own)}
    in_order = sorted(events.values(), key=lambda event: event.time_ns)
    return IncidentDetails(
        **dict(_message(incident)),
        period=(period[0] // MILLISECOND_NS, -(-period[1] // MILLISECOND_NS)) if period else None,
        is_complete=bool(period and period[1] == incident.end_ns),
        worst=_worst(running, period) if period else [],
        events=[messages.event(event) for event in in_order[-_MOST_EVENTS:]],
    )


@router.get("/motion")
def motion(running: NamedSite, start: Moment, end: Moment) -> Motion:
    """The first piece of a range: 10 s, or longer where that holds few rows."""
    store, (start_ns, last_ns) = running.archive, range_ns(start, end)
    end_ns = _end_of_piece(store, start_ns, last_ns)
    values = store.extremes(store.site.reported[DISPLACEMENT], start_ns, end_ns, widest_s=0)
    return Motion(end=end_ns // MILLISECOND_NS, series=[_motion_series(*item) for item in values.items()])


def _motion_series(series: Series, values: Extremes) -> MotionSeries:
    time_ns, rows = np.unique(values.time_ns, return_index=True)
    return MotionSeries(
        point=series.point,
        axis=series.axis,
        step=np.diff(time_ns).min() / MILLISECOND_NS if len(time_ns) > 1 else None,
        time=(time_ns // MILLISECOND_NS).tolist(),
        value=messages.column(DISPLACEMENT.display_scale * values.low[rows]),
    )


def _end_of_piece(store: Store, start_ns: int, last_ns: int) -> int:
    """Lengthens a piece until it holds enough rows, which serves a slow site and crosses a gap."""
    usual_end_ns = min(start_ns + _MOTION_NS, last_ns)
    rows = 0
    for window in chain([(start_ns, usual_end_ns)], store.windows("estimates", usual_end_ns, last_ns)):
        time_ns = np.unique(stamps(store.estimates(*window)))
        if rows + len(time_ns) > _MOTION_ROWS:
            return max(usual_end_ns, int(time_ns[_MOTION_ROWS - rows]))
        rows += len(time_ns)
    return last_ns


def _message(incident: incidents.Incident) -> Incident:
    alarms = []
    for events in incident.alarms:
        announced = [event for event in events if event.event in ANNOUNCEMENTS]
        worst = max(announced, key=lambda event: LEVELS.index(event.level))
        cleared_ns = incidents.cleared_ns(events)
        at_clearing = (event.message.partition(WORST)[2] for event in events if event.event == "cleared")
        alarms.append(
            IncidentAlarm(
                id=worst.alarm_id,
                rule=worst.rule,
                level=worst.level,
                subject=worst.subject,
                message=next(at_clearing, "") or worst.message,
                raised=events[0].time_ns // MILLISECOND_NS,
                cleared=cleared_ns and cleared_ns // MILLISECOND_NS,
            )
        )
    return Incident(
        id=incident.id,
        reasons=list(incident.reasons),
        level=incident.level,
        time=incident.time_ns // MILLISECOND_NS,
        ended=incident.ended_ns and incident.ended_ns // MILLISECOND_NS,
        alarms=alarms,
    )


def _worst(running: RunningSite, period: tuple[int, int]) -> list[schema.Peak]:
    store, worst = running.archive, []
    for quantity, series in store.site.reported.items():
        finder = PeakFinder(store, series, *period, quantity)
        peaks = [
            finder.largest([one for one in series if one.axis == axis])
            for axis in sorted({axis for _, axis in series})
        ]
        worst += [
            messages.peak(peak, quantity)
            for peak in sorted(filter(None, peaks), key=lambda peak: -abs(peak.value))
        ]
    anemometers = [Series(name, WIND_AXIS) for name in running.feed.facts.anemometers]
    gust = PeakFinder(store, anemometers, *period).peak("high")
    return [*worst, messages.peak(gust, None)] if gust else worst
