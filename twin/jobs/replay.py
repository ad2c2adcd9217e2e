"""`twin replay`: recorded files, or a service's journal, through the monitor."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, NamedTuple

from twin.config.site import Site
from twin.errors import SiteError
from twin.estimation.rate import require_band
from twin.journal.input_log import Journal, is_journal
from twin.monitor.monitor import Monitor
from twin.registry.storage import load_predictors
from twin.results import AlarmEvent, Results, Series
from twin.site.recordings import Recordings
from twin.store.assessment_tables import AssessmentTables
from twin.store.result_tables import ResultWriter
from twin.util.formatting import counted, listed, moment
from twin.util.progress import Progress, ignore_progress
from twin.util.read_ahead import Item, read_ahead
from twin.views.report import Report

_SLICES_AHEAD = 2


@dataclass(frozen=True)
class Replayed:
    TAG: ClassVar[str] = "Replayed"
    estimates: Annotated[int, "estimates"]  # the number of displacements, or else of the gauges' readings
    alarms: Annotated[int, "alarms"]  # the number of alarms that were raised
    notes: Annotated[list[str], "notes"]


def replay(
    site: Site,
    files: Sequence[Path],
    out: Path,
    progress: Progress = ignore_progress,
    to_influx: bool = False,
    hindsight: bool = False,
) -> Replayed:
    """Writes `displacement.parquet`, `alarms.csv`, `report.html` and the site's other tables in `out`.

    With `hindsight`, each estimate also uses the samples that came after it.
    """
    with ExitStack() as threads:
        if len(files) == 1 and is_journal(files[0]):
            source = _journal(site, files[0], hindsight)
        else:
            source = _recordings(site, files, hindsight, to_influx, threads)
        return _write(site, files[0], source, out, progress, to_influx)


class _Source(NamedTuple):
    results: Iterable[Results]
    monitor: Callable[[], Monitor]  # the one that gives them, which a journal may replace
    notes: list[str]  # grows as the files are read
    is_journal: bool = False


def _journal(site: Site, folder: Path, hindsight: bool) -> _Source:
    from twin.service.journal_applier import JournalApplier, replay_journal  # which imports polars

    if hindsight:
        raise SiteError(
            f"{folder}: a journal repeats what the service did live. For hindsight, write its samples "
            "with twin export, and replay the folder raw that this makes."
        )
    applier = JournalApplier(site.folder)
    return _Source(replay_journal(Journal(folder), applier), lambda: applier.monitor, [], is_journal=True)


def _recordings(
    site: Site, files: Sequence[Path], hindsight: bool, to_influx: bool, threads: ExitStack
) -> _Source:
    """Reading, screening and estimating each get a thread, so that they keep two cores busy."""

    def ahead(items: Iterator[Item]) -> Iterator[Item]:
        return threads.enter_context(read_ahead(items, _SLICES_AHEAD))

    predictors, recordings = load_predictors(site), Recordings(site, files)
    require_band(site, predictors, recordings.fastest)
    slices = ahead(recordings.slices())
    if to_influx:
        from twin.sinks.influx.replay import split_at_heartbeats  # which imports polars

        slices = split_at_heartbeats(slices)
    if hindsight:
        from twin.monitor.hindsight import Hindsight

        smoother = Hindsight(site, predictors, recordings.fastest)
        monitor, results = smoother.monitor, smoother.estimate(ahead(smoother.screen(slices)))
    else:
        monitor = Monitor(site, predictors, recordings.fastest)
        results = map(monitor.take, ahead(monitor.screen(slices)))
    if (fatigue := monitor.indicators.fatigue) and site.strain_channels:
        results = fatigue.with_every_sample(results)
    # InfluxDB is told the monitor's status after each slice, so the monitor must not run on meanwhile.
    return _Source(results if to_influx else ahead(results), lambda: monitor, recordings.notes)


def _write(
    site: Site, path: Path, source: _Source, out: Path, progress: Progress, to_influx: bool
) -> Replayed:
    influx = None
    if to_influx:
        from twin.sinks.influx.replay import ReplayWriter

        influx = ReplayWriter(site)
    report, summary, assessments = Report(site), _Summary(site), AssessmentTables()
    with ResultWriter(out, site.reported) as tables, influx or nullcontext():
        for results in source.results:
            tables.write(results)
            report.add(results)
            summary.add(results)
            assessments.add(results.indicators)
            if influx:
                influx.add(results, source.monitor())
            for estimates in results.outputs[:1]:
                progress(f"Replaying, at {moment(int(estimates.time_ns[-1]))}", None)
        if not (summary.estimates or summary.has_indicators or source.is_journal):
            raise SiteError(
                f"{path}: nothing can be estimated from these records. "
                + "".join(f"{note} " for note in source.notes)
                + "Look at them with twin check. They need position sensors, a minute of acceleration, "
                "or predictors from twin train."
            )
    assessments.write(site, out)
    fit, standing = None, []
    if not source.is_journal:  # A service's clock runs on after its last sample.
        monitor = source.monitor()
        report.extend_to(monitor.clock_ns)
        fit = monitor.model_fit
        standing = [
            f"The alarm '{alarm.rule}' still stood at the end. {alarm.message}"
            for alarm in monitor.active_alarms
            if alarm.stands
        ]
    report.write(out / "report.html", [*standing, *source.notes, *([fit.message] if fit else [])])
    poor_fit = [fit.message] if fit and fit.verdict == "poor" else []
    notes = [*source.notes, *poor_fit, *summary.notes(site), *(influx.notes if influx else [])]
    return Replayed(summary.estimates, summary.alarms, notes)


def run(monitor: Monitor, recordings: Recordings) -> Iterator[Results]:
    """Feeds whole recordings to a monitor, and finishes it."""
    with read_ahead(monitor.screen(recordings.slices()), _SLICES_AHEAD) as parts:
        yield from map(monitor.take, parts)


class _Summary:
    """Counts the displacements and the alarms of a replay."""

    def __init__(self, site: Site) -> None:
        self._has_displacement, self.has_indicators = bool(site.displacement_series), False
        self.estimates = 0
        self.alarms = 0
        self._not_armed: dict[str, list[AlarmEvent]] = {}  # by rule
        # For each series that has been estimated, the date of its provisional zero, if it has one.
        self._relative_to_ns: dict[Series, int | None] = {}

    def add(self, results: Results) -> None:
        self.alarms += sum(event.event == "raised" for event in results.alarms)
        for event in results.alarms:
            if event.event == "not-armed":
                self._not_armed.setdefault(event.rule, []).append(event)
        self.has_indicators |= bool(results.indicators)
        for estimates in results.estimates if self._has_displacement else results.outputs:
            counts = estimates.present.sum(axis=0)
            self.estimates += int(counts.sum())
            for series, zero_ns, count in zip(
                estimates.series, estimates.relative_to_ns, counts, strict=True
            ):
                if count:
                    self._relative_to_ns[series] = zero_ns

    def notes(self, site: Site) -> Iterator[str]:
        """What the user must know of the estimates as a whole."""
        for rule, (first, *later) in self._not_armed.items():
            more = f" alarms.csv has {counted(len(later), 'more such event')}." if later else ""
            yield f"The rule '{rule}' was not armed at {moment(first.time_ns)}. {first.message}{more}"
        wanted = site.displacement_series
        if missing := [" ".join(series) for series in wanted if series not in self._relative_to_ns]:
            yield f"No estimate could be made for {listed(missing)}."
        if zeros_ns := [zero_ns for zero_ns in self._relative_to_ns.values() if zero_ns is not None]:
            earliest = moment(min(zeros_ns))
            what = "GNSS has no zero" if self._has_displacement else "Some gauges have no zero"
            yield f"{what}, so estimates are relative to {earliest}. Set one with: twin zero"
