"""`twin report`: writes the report of recordings, of a captured event, or of a stored period."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, ClassVar

from twin.config.site import Site
from twin.errors import SiteError
from twin.jobs.replay import run
from twin.monitor.monitor import Monitor
from twin.registry.storage import load_predictors
from twin.site.recordings import Recordings
from twin.store import Store, period_ns
from twin.store.incidents import Incident, find_incident
from twin.store.time_range import EARLIEST_NS, LATEST_NS
from twin.util.atomic_write import atomic_write
from twin.util.formatting import moment
from twin.util.progress import Progress, ignore_progress
from twin.views.report import Report
from twin.views.report.stored import report_incident, report_period

_LISTED_EVENTS = 5


@dataclass(frozen=True)
class Reported:
    """The path of the report, and the remarks that a person should read."""

    TAG: ClassVar[str] = "Reported"
    report: Annotated[str, "report"]
    notes: Annotated[list[str], "notes"]


def report(
    site: Site,
    out: Path,
    files: Sequence[Path] = (),
    event: str | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
    progress: Progress = ignore_progress,
) -> Reported:
    """Reports on `files`, or else on an `event` or a period of the store.

    `out` is an HTML file, or a folder for `report.html`. Times with no zone are in the site's.
    """
    path, period = html_path(out), period_ns(site, start, end)
    if event is not None and (files or start or end):
        raise SiteError("--event names its own period. Leave out the files, --start and --end.")

    if not files:
        store = Store(site, create=False)
        if event is None:
            return Reported(str(path), report_period(store, *period, path, progress))
        return Reported(str(path), report_incident(store, _incident(store, event), path, progress))
    if len(files) == 1 and _is_replay_output(files[0]):
        if start or end:
            raise SiteError(
                f"{files[0]} is a replay's output. For a part of it, name the recordings instead."
            )
        with atomic_write(path) as scratch:
            shutil.copyfile(files[0] / "report.html", scratch)
        return Reported(str(path), [])

    recordings = Recordings(site, files)
    monitor = Monitor(site, load_predictors(site), recordings.fastest)
    document = Report(site, *(None if time_ns in (EARLIEST_NS, LATEST_NS) else time_ns for time_ns in period))
    for results in run(monitor, recordings):
        document.add(results)
        if results.outputs:
            progress(f"Reading, at {moment(int(results.outputs[0].time_ns[-1]))}", None)
    if document.is_empty:
        raise SiteError(f"{files[0]} gives nothing for that period. Check --start and --end.")
    document.extend_to(monitor.clock_ns)
    document.write(path, recordings.notes)
    return Reported(str(path), list(recordings.notes))


def html_path(out: Path) -> Path:
    return out if out.suffix.lower() in (".html", ".htm") else out / "report.html"


def _is_replay_output(folder: Path) -> bool:
    return (folder / "displacement.parquet").exists() and (folder / "report.html").exists()


def _incident(store: Store, name: str) -> Incident:
    """Finds a capture or an alarm by its id, or the newest capture by the word "latest"."""
    names = [capture.id for capture in store.captures()]
    if incident := find_incident(store, names[-1] if names and name.lower() == "latest" else name):
        return incident
    if not names:
        raise SiteError(f"{store.folder} holds no event. Report on a period with --start and --end.")
    latest = ", ".join(names[-_LISTED_EVENTS:])
    raise SiteError(f"{store.folder} holds no event '{name}'. Use 'latest', or an id such as {latest}.")
