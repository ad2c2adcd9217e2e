"""`twin report --month`: writes the monthly report, and may send it by e-mail."""

import time
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from streams.block import SECOND_NS
from twin.config.site import Site
from twin.errors import SiteError
from twin.jobs.replay import run
from twin.jobs.report import Reported, html_path
from twin.monitor.monitor import Monitor
from twin.registry.storage import load_predictors
from twin.results import Results
from twin.service.journal_applier import JournalApplier
from twin.sinks.notify.reports import send_report, subscribers
from twin.site.recordings import Recordings
from twin.store import Store
from twin.store.losses import describe
from twin.util.formatting import duration, listed, moment
from twin.util.months import Month
from twin.util.progress import Progress, ignore_progress
from twin.views.monthly.document import write_monthly_report
from twin.views.monthly.record import MonthlyRecord


def monthly_report(
    site: Site,
    out: Path,
    month: str = "last",
    files: Sequence[Path] = (),
    send: bool = False,
    progress: Progress = ignore_progress,
) -> Reported:
    """Reports on a month such as "2026-03", from `files` or else from the store.

    `out` is an HTML file, or a folder for `report.html`. With `send`, it goes to each address that takes
    the monthly report and has not had this month's.
    """
    record = MonthlyRecord(site, Month.named(month, time.time(), site.files.timezone))
    path, notes = html_path(out), []
    if send and record.month.end_ns > time.time() * SECOND_NS:
        raise SiteError(f"{record.month.label} has not ended, so its report cannot be sent yet.")
    if files:
        recordings = Recordings(site, files)
        for results in run(monitor := Monitor(site, load_predictors(site), recordings.fastest), recordings):
            record.add(results)
            progress(f"Reading, at {moment(monitor.released_ns or 0)}", None)
            if results.statistics and results.statistics[0].start_ns >= record.month.end_ns:
                break
        if not record.has_data:
            raise SiteError(f"{files[0]} gives nothing for {record.month.label}. Check --month.")
        record.add_standing(monitor.active_alarms)
        notes = list(recordings.notes)
    else:
        record.read(store := Store(site, create=False), progress)
        notes = _notes_of(store, record.month)
        try:
            _add_the_open_period(record, store)
        except SiteError as error:  # The rest is still worth having.
            notes.append(f"The last minutes of data are left out. {error}")
        record.unarmed |= Monitor(site, load_predictors(site)).unarmed
    progress("Drawing the charts", None)
    summary = write_monthly_report(record, path, notes)
    notes = [summary.headline, *notes]
    if send:
        sent = send_report(site, record.month, path, summary.headline, summary.as_text())
        nobody = "Everyone has had it already." if any(subscribers(site)) else "No [[notify]] table takes it."
        notes.append(f"It was sent to {listed(sent)}." if sent else nobody)
    return Reported(str(path), notes)


def _add_the_open_period(record: MonthlyRecord, store: Store) -> None:
    """Where the data end within the month, their last ten-minute period is only in the monitor's state."""
    [(newest_ns,)] = store.index.rows("SELECT coalesce(max(start_ns), 0) FROM statistics")
    number, snapshot = store.journal.checkpoint()
    if not snapshot or newest_ns >= record.month.end_ns:
        return
    applier = JournalApplier(store.site.folder)
    entries = chain([snapshot], *map(store.journal.entries, store.journal.numbers(number)))
    periods = [period for entry in entries for period in applier.apply(entry).statistics]
    record.add_standing(applier.monitor.active_alarms)
    last = applier.monitor.finish()
    unstored = (one for one in (*periods, *last.statistics) if one.start_ns > newest_ns)
    record.add(Results(statistics=tuple(unstored), indicators=last.indicators))


def _notes_of(store: Store, month: Month) -> list[str]:
    """Says how much of the month has been revised, and what the store has lost of it."""
    period, notes = (month.start_ns, month.end_ns), []
    if revised_ns := sum(last_ns - first_ns for first_ns, last_ns in store.revisions.spans(*period)):
        notes.append(f"The figures are those of hindsight for {duration(revised_ns)}, and live for the rest.")
    return notes + describe(store.losses(*period))
