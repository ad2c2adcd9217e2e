"""The report of a period or an incident that the service has stored."""

from pathlib import Path

from twin.errors import SiteError
from twin.results import Results
from twin.store import Store
from twin.store.incidents import Incident, recorded_period
from twin.store.losses import describe
from twin.store.time_range import EARLIEST_NS, LATEST_NS
from twin.util.formatting import counted, listed, moment
from twin.util.progress import Progress, ignore_progress
from twin.views.report.document import Report


def report_incident(
    store: Store, incident: Incident, path: Path, progress: Progress = ignore_progress
) -> list[str]:
    """Writes the report, and returns its notes."""
    if not (period := recorded_period(store, incident)):
        raise SiteError(f"{store.folder} holds no estimates of the event {incident.id}.")
    cause = "captured for" if incident.is_capture else "an alarm of"
    note = f"This is the event {incident.id}, {cause}: {', '.join(incident.reasons)}."
    if period[0] > incident.start_ns:
        note += " The report begins with the site's first data."
    if period[1] != incident.end_ns:
        note += " It had not ended" if incident.end_ns is None else " It ends with the latest data"
        note += " when this report was made."
    return report_period(store, *period, path, progress, [note])


def report_period(
    store: Store,
    start_ns: int,
    end_ns: int,
    path: Path,
    progress: Progress = ignore_progress,
    notes: list[str] | None = None,
) -> list[str]:
    """Writes the report, and returns its notes. An open end of the period is that of the monitoring."""
    notes, monitored = list(notes or ()), store.monitored_period()
    if monitored:
        start_ns = monitored[0] if start_ns == EARLIEST_NS else start_ns
        end_ns = monitored[1] if end_ns == LATEST_NS else end_ns
    asked_ns = (None if time_ns in (EARLIEST_NS, LATEST_NS) else time_ns for time_ns in (start_ns, end_ns))
    document = Report(store.site, *asked_ns)
    # The earlier alarms and sensor states say how things stood at the start.
    document.add(
        Results(alarms=tuple(store.events(end_ns=start_ns)), health=tuple(store.health(end_ns=start_ns)))
    )
    for results in store.results(start_ns, end_ns):
        document.add(results)
        if results.outputs:
            progress(f"Reading, at {moment(int(results.outputs[0].time_ns[-1]))}", None)
    if document.is_empty:
        held = f"It runs from {moment(monitored[0])} to {moment(monitored[1] - 1)} UTC. " if monitored else ""
        raise SiteError(f"{store.folder} gives nothing for that period. {held}Check --start and --end.")
    if monitored and end_ns >= monitored[1] and (later := store.events(end_ns)):
        rules = ", ".join(dict.fromkeys(event.rule for event in later))
        notes.append(f"After the last data came {counted(len(later), 'more alarm event')}, of: {rules}.")
    if revised := store.revisions.spans(start_ns, end_ns):
        spans = listed(f"from {moment(first_ns)} to {moment(last_ns)}" for first_ns, last_ns in revised)
        notes.append(
            f"Estimates and indicators are those of hindsight {spans} UTC, and the live ones at other times."
        )
    notes += describe(store.losses(start_ns, end_ns))
    document.write(path, notes)
    return notes
