"""`twin replay`: recorded files through the monitor."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from twin.errors import SiteError
from twin.monitor import Monitor
from twin.predictors import load_predictors
from twin.progress import Progress, quietly
from twin.recordings import Recordings, listed
from twin.report import Report
from twin.report.wording import moment
from twin.results import Results, Series
from twin.site import Site
from twin.tables import ResultWriter


@dataclass(frozen=True)
class Replayed:
    estimates: int
    alarms: int
    notes: list[str]


def replay(site: Site, files: Sequence[Path], out: Path, progress: Progress = quietly) -> Replayed:
    """Writes `displacement.parquet`, `alarms.csv` and `report.html` in `out`."""
    predictors, recordings = load_predictors(site), Recordings(site, files)
    report = Report(site.name)
    estimates = alarms = 0
    answered: dict[Series, int | None] = {}
    with ResultWriter(out) as tables:
        for results in run(Monitor(site, predictors, recordings.fastest), recordings):
            tables.write(results)
            report.add(results)
            alarms += sum(alarm.event == "raised" for alarm in results.alarms)
            for each in results.estimates:
                counts = each.present.sum(axis=0)
                estimates += int(counts.sum())
                answered |= {
                    its: zero
                    for its, zero, count in zip(each.series, each.relative_to_ns, counts, strict=True)
                    if count
                }
                progress(f"Replaying, at {moment(int(each.time_ns[-1]))}", None)
        if not estimates:
            raise SiteError(
                f"{files[0]}: nothing can be estimated from these records. "
                + "".join(f"{note} " for note in recordings.notes)
                + "Look at them with twin check. They need position sensors, a minute of acceleration, "
                "or predictors from twin train."
            )
    notes = list(recordings.notes)
    if unanswered := [" ".join(each) for each in site.series(bool(site.structure)) if each not in answered]:
        notes.append(f"No estimate could be made for {listed(unanswered)}.")
    report.write(out / "report.html", notes)
    if dates := [date for date in answered.values() if date is not None]:
        notes.append(
            f"GNSS has no zero, so estimates are relative to {moment(min(dates))}. Set one with: twin zero"
        )
    return Replayed(estimates, alarms, notes)


def run(monitor: Monitor, recordings: Recordings) -> Iterator[Results]:
    for blocks in recordings.slices():
        yield monitor.feed(*blocks)
    yield monitor.finish()
