"""The route behind the Structure view: frequencies, FE parameters and versions over time."""

from fastapi import APIRouter, HTTPException

from twin.errors import SiteError
from twin.results import Level
from twin.util.formatting import Z_95
from twin.views.trends import ModeTrend, trends
from twin.web.messages import MILLISECOND_NS, column
from twin.web.running import NamedSite
from twin.web.schema import Column, Message

router = APIRouter(prefix="/api")


class TrackedMode(Message):
    """Columns are in per cent of `reference_hz`."""

    mode: str
    kind: str
    """The deck's main motion, if the FE model knows the mode."""
    reference_hz: float
    is_in_baseline: bool
    """If not, the reference is the mode's own median."""
    measured: Column
    corrected: Column
    """The frequency without the effect of temperature, wind and traffic."""
    half_width: Column
    """Half the width of the corrected value's 95 % interval."""


class StructuralAlarm(Message):
    level: Level
    onset: int
    message: str


class Parameter(Message):
    name: str
    factor: list[float]
    """The factor on the site file's figure, at each of `switches`."""


class LogEntry(Message):
    time: int | None
    what: str
    person: str
    detail: str


class Structure(Message):
    time: list[int]
    """The mean time of each bucket of tracked hours. An empty bucket is left out."""
    width: int
    newest: int | None
    """The middle of the newest hour, or part of one, that was tracked."""
    not_judged: list[int]
    """The buckets whose weather was learned from and not judged: frost, or weather unlike any before."""
    learning_since: int | None
    """When such weather began, if the newest hour has it."""
    temperature: Column
    modes: list[TrackedMode]
    alarm: StructuralAlarm | None
    switches: list[tuple[int, str]]
    """When each version of the predictors came into use."""
    parameters: list[Parameter]
    log: list[LogEntry]
    """Versions, structural alarms and decisions, the newest first."""


@router.get("/structure")
def structure(running: NamedSite) -> Structure:
    """Tracked frequencies, FE parameters and versions, over the site's whole life."""
    try:
        site_trends = trends(running.archive.site)
    except SiteError as error:
        raise HTTPException(503, str(error)) from error
    frequencies, alarm = site_trends.frequencies, site_trends.frequencies.standing
    standing = None
    if alarm:
        onset = alarm.onset_ns // MILLISECOND_NS
        standing = StructuralAlarm(level=alarm.level, onset=onset, message=alarm.message)
    return Structure(
        time=(frequencies.time_ns // MILLISECOND_NS).tolist(),
        width=frequencies.width_ns // MILLISECOND_NS,
        newest=frequencies.newest_ns and frequencies.newest_ns // MILLISECOND_NS,
        not_judged=list(frequencies.not_judged),
        learning_since=frequencies.learning_since_ns and frequencies.learning_since_ns // MILLISECOND_NS,
        temperature=column(frequencies.temperature_c),
        modes=[_mode(trend) for trend in frequencies.modes],
        alarm=standing,
        switches=[(time_ns // MILLISECOND_NS, version.version) for time_ns, version in site_trends.in_use],
        parameters=[Parameter(name=name, factor=factors) for name, factors in site_trends.parameters.items()],
        log=[
            LogEntry(time=time_ns // MILLISECOND_NS or None, what=what, person=person, detail=detail)
            for time_ns, what, person, detail in site_trends.log
        ],
    )


def _mode(trend: ModeTrend) -> TrackedMode:
    return TrackedMode(
        mode=trend.mode,
        kind=trend.kind,
        reference_hz=trend.reference_hz,
        is_in_baseline=trend.is_in_baseline,
        measured=column(100 * trend.measured),
        corrected=column(100 * trend.corrected),
        half_width=column(100 * Z_95 * trend.std),
    )
