"""Applies journal entries to a monitor. The live service, a restart and a replay all go through here."""

import logging
import tomllib
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from streams.block import SECOND_NS, Block
from twin.config.rules.readings import ChannelRule
from twin.config.site import Site
from twin.errors import USER_ERRORS, SiteError
from twin.journal.entries import ClockCorrected, Entry, Revised, Samples, Snapshot, Switch, Tick, Unrevised
from twin.journal.input_log import Journal
from twin.monitor.monitor import Monitor
from twin.monitor.pipeline import Pipeline
from twin.registry.storage import checked_against_site, load_version
from twin.registry.version import ModelVersion
from twin.results import Condition, OperatorAction, Results
from twin.service.revision_backlog import RevisionBacklog
from twin.service.source_progress import LONGEST_WAIT_S
from twin.site.conversion import to_channels
from twin.store.parts import Raw, Refused

# A monitor raises these for a state of another site file, other predictors or another release.
FOREIGN_STATE_ERRORS = (SiteError, KeyError, TypeError)

log = logging.getLogger(__name__)


class _PreparedSwitch(NamedTuple):
    monitor: Monitor  # the only one that the pipeline fits
    pipeline: Pipeline


class JournalApplier:
    """The first entry must be a `Snapshot`, which sets `site` and `monitor`."""

    site: Site
    monitor: Monitor

    def __init__(self, folder: Path) -> None:
        """`folder` is the site's, which holds its predictors."""
        self.last_snapshot: Snapshot | None = None  # the latest that was applied, without its state
        self.fed_blocks: list[Block] = []  # the site's channels of each block of the latest `Samples`
        self.refused: list[Refused] = []  # and those of its stamps that lay in the future
        self.faults = 0  # how often the monitor has failed
        self.backlog = RevisionBacklog(Unrevised(), None)
        # `Snapshot` explains these three.
        self.source_offset = ""
        self.estimated_ns = 0
        self._emitted_until_ns = 0
        self._folder = folder
        self._versions: dict[str, ModelVersion] = {}  # those that are loaded, by name
        self._prepared: _PreparedSwitch | None = None
        self._converted: tuple[object, list[Block]] = None, []  # the latest blocks, and their channels

    @property
    def target_version(self) -> str:
        """The version that is about to take over, or else the one that runs."""
        next_version = self.monitor.next_version
        return self.monitor.version if next_version is None else next_version

    @property
    def used_until_ns(self) -> int:
        """A sample from up to this time comes too late for the live estimate."""
        return max(self.monitor.released_ns or 0, self._emitted_until_ns)

    def prepare(self, version: str) -> str:
        """Does the slow part of a `Switch` in the caller's thread. Returns the version that was loaded."""
        self._prepared = prepared = self._prepare_switch(version)
        return prepared.pipeline.predictors.version

    def apply(self, entry: Entry) -> Results:
        if isinstance(entry, Snapshot | Samples) and entry.source_offset:
            self.source_offset = entry.source_offset
        if isinstance(entry, Snapshot):
            return self._apply_snapshot(entry)
        if isinstance(entry, Switch):
            self._switch(entry.predictors)
            return Results()
        try:
            match entry:
                case Samples():
                    self.refused = []
                    self.fed_blocks = list(self.channels(entry))
                    self._note_unused_samples(entry)
                    timely = (self._without_uploads(block, entry.uploads_due_ns) for block in self.fed_blocks)
                    blocks = [block for block in map(self._unemitted_samples, timely) if block.values.size]
                    self.monitor.expect_uploads(entry.uploads_due_ns)
                    results = self.monitor.feed(
                        *blocks, lateness_s=entry.lateness_s, awaited_ns=entry.awaited_ns
                    )
                    return self._passed_on(results)
                case Tick():
                    return self._passed_on(self.monitor.tick(entry.now_ns))
                case Revised():
                    results = self.monitor.report_late(entry.exceedances)
                    follows_on = any(one.raised_ns < entry.end_ns for one in self.monitor.late_alarms)
                    self.backlog.note_revised(entry, follows_on)
                    return replace(results, indicators=self.monitor.add_late_cycles(entry.cycles).indicators)
                case ClockCorrected():
                    self.backlog.note_believed(entry.spans)
                    return Results()
                case OperatorAction():
                    return self.monitor.act(entry, is_recorded=True)
                case Condition():
                    return self.monitor.report(entry)
        except Exception:
            # The entry is in the journal for good, so an error that got out would fail every restart too.
            log.exception("%s: the monitor failed, and starts afresh", self.site.name)
            self.faults += 1
            return self.restart_filters(self.monitor.save())

    def snapshot(self) -> Snapshot:
        """The entry from which another applier can go on as this one would."""
        assert self.last_snapshot
        return replace(
            self.last_snapshot,
            predictors=self.monitor.version,
            next_predictors=self.monitor.next_version,
            state=self.monitor.save(),
            source_offset=self.source_offset,
            estimated_ns=self.estimated_ns,
            emitted_until_ns=self._emitted_until_ns,
            unrevised=self.backlog.state,
        )

    def skip_until(self, until_ns: int) -> None:
        """Gives no more results up to that time, because another monitor has published its own."""
        self._emitted_until_ns = self.estimated_ns = max(self._emitted_until_ns, until_ns)

    def restart_filters(self, state: bytes) -> Results:
        """Goes on with a new monitor, which takes only the alarms and the provisional zeros of `state`."""
        assert self.last_snapshot
        self.monitor = Monitor(self.site, self._load(self.target_version), self.last_snapshot.fastest)
        self.skip_until(self.estimated_ns)
        try:
            return self.monitor.take_over(state, restart_filters=True) if state else Results()
        except FOREIGN_STATE_ERRORS:
            log.exception("%s: the alarms that stood cannot be taken over", self.site.name)
            return Results()

    def raw(self, samples: Samples) -> Iterator[Raw]:
        """Each block in its logger's own columns, with its sensors."""
        return ((tuple(self._sensors[name] for name in names), block) for names, block in samples.blocks)

    def channels(self, samples: Samples) -> Iterator[Block]:
        """Each block as channels of the site, without the rows whose stamps lie too far in the future."""
        if self._converted[0] is not samples.blocks:  # The live loop asks before it journals them, too.
            converted = [to_channels(self.site, block, sensors) for sensors, block in self.raw(samples)]
            self._converted = samples.blocks, converted
        for channels in self._converted[1]:
            is_possible = channels.time_ns <= samples.latest_ns
            yield channels if is_possible.all() else channels.rows(is_possible)

    def _apply_snapshot(self, snapshot: Snapshot) -> Results:
        previous, self.last_snapshot = self.last_snapshot, replace(snapshot, state=b"")
        self.estimated_ns, self._emitted_until_ns = snapshot.estimated_ns, snapshot.emitted_until_ns
        self.backlog = RevisionBacklog(snapshot.unrevised, snapshot.fastest)
        if not previous or previous.site_toml != snapshot.site_toml:
            self.site, self._versions = parse_site(snapshot.site_toml, self._folder), {}
            self._sensors = {sensor.name: sensor for sensor in self.site.sensors}
            self._weather = _unjudged_weather(self.site)
        keeps_the_monitor = (
            previous is not None
            and (previous.site_toml, previous.fastest) == (snapshot.site_toml, snapshot.fastest)
            and self.monitor.version == snapshot.predictors
            and self.monitor.next_version == snapshot.next_predictors
        )
        if not keeps_the_monitor:
            self._build_monitor(snapshot)
        # A needless restore would drop the filter's gains, which take longer to design than all else here.
        if not snapshot.state or (keeps_the_monitor and snapshot.state == self.monitor.save()):
            return Results()
        try:
            self.monitor.restore(snapshot.state)
        except FOREIGN_STATE_ERRORS:
            return self._carry_on_after_a_change(snapshot, is_monitor_new=not keeps_the_monitor)
        return Results()

    def _carry_on_after_a_change(self, snapshot: Snapshot, is_monitor_new: bool) -> Results:
        """Takes over as much of a state as other settings allow, such as those of an edited site file."""
        with suppress(*FOREIGN_STATE_ERRORS):
            if self.monitor.continues_the_rows_of(snapshot.state):
                if not is_monitor_new:
                    self._build_monitor(snapshot)
                return self.monitor.take_over(snapshot.state)
        return self.restart_filters(snapshot.state)

    def _build_monitor(self, snapshot: Snapshot) -> None:
        self.monitor = Monitor(self.site, self._load(snapshot.predictors), snapshot.fastest)
        if snapshot.next_predictors is not None:
            self._switch(snapshot.next_predictors)

    def _prepare_switch(self, version: str) -> _PreparedSwitch:
        monitor = self.monitor
        predictors = checked_against_site(self.site, load_version(self.site, version))
        return _PreparedSwitch(monitor, monitor.prepare(predictors))

    def _switch(self, version: str) -> None:
        prepared, self._prepared = self._prepared, None
        if not (
            prepared and prepared.monitor is self.monitor and prepared.pipeline.predictors.version == version
        ):
            try:
                prepared = self._prepare_switch(version)
            except USER_ERRORS as error:
                log.warning("%s: version %s stays in use. %s", self.site.name, self.monitor.version, error)
                return
        running = self.monitor.version
        self._versions = {running: self._load(running), version: prepared.pipeline.predictors}
        self.monitor.switch(prepared.pipeline)

    def _load(self, version: str) -> ModelVersion:
        if version not in self._versions:
            self._versions[version] = load_version(self.site, version)
        return self._versions[version]

    def _note_unused_samples(self, samples: Samples) -> None:
        """Weather is of use however late, so it calls for no revision unless it is judged itself."""
        self.backlog.note_samples(self.fed_blocks, self.used_until_ns, self._weather)
        for (sensors, sent), fed in zip(self.raw(samples), self.fed_blocks, strict=True):
            for sensor in sensors if len(fed) != len(sent) else ():
                is_refused = sensor.clock.true_ns(sent.time_ns) > samples.latest_ns
                self.refused.append((sensor.name, sent.time_ns[is_refused]))

    def _without_uploads(self, block: Block, uploaders: Collection[str]) -> Block:
        """Leaves a late upload wholly to its revision. Its last seconds could raise an alarm for good."""
        if not uploaders or block.time_ns.max(initial=0) > self.used_until_ns + LONGEST_WAIT_S * SECOND_NS:
            return block
        uploaded = {channel.name for channel in self.site.channels if channel.sensor in uploaders}
        names = tuple(name for name in block.channels if name not in uploaded)
        return Block(names, block.time_ns, block.columns(names) if names else block.values[:, :0])

    def _passed_on(self, results: Results) -> Results:
        self.backlog.note_captures(results.captures)
        return self._unemitted_results(results)

    def _unemitted_samples(self, block: Block) -> Block:
        """A new filter would estimate a repeated sample again, and raise its alarms again."""
        is_new = block.time_ns > self._emitted_until_ns
        return block if is_new.all() else block.rows(is_new)

    def _unemitted_results(self, results: Results) -> Results:
        """A monitor's first rows, and those that come with a delay, may lie before its first sample."""
        until_ns = self._emitted_until_ns
        if any(estimates.time_ns[0] <= until_ns for estimates in results.outputs):
            outputs = (estimates.rows(estimates.time_ns > until_ns) for estimates in results.outputs)
            results = replace(results, outputs=tuple(rest for rest in outputs if rest.present.any()))
        if any(wind.time_ns[0] <= until_ns for wind in results.wind):
            winds = (wind.rows(wind.time_ns > until_ns) for wind in results.wind)
            results = replace(results, wind=tuple(rest for rest in winds if len(rest.time_ns)))
        self.estimated_ns = max(self.estimated_ns, newest_estimate_ns([results]))
        return results


def _unjudged_weather(site: Site) -> set[str]:
    """The weather's channels that no rule and no bearing reads."""
    rules = (rule for rule in site.alarms if isinstance(rule, ChannelRule))
    read = {channel.name for rule in rules for channel in rule.targets(site)}
    read |= {channel.name for one in site.bearings for channel in one.temperature_channels(site.channels)}
    return {channel.name for channel in site.channels if channel.traits.is_weather} - read


def replay_journal(journal: Journal, applier: JournalApplier) -> Iterator[Results]:
    """Repeats the live service's results, from the earliest segment that begins with a snapshot.

    It passes over the first segments if their samples have left the store.
    """
    has_warned = False
    for number in journal.numbers():
        if applier.last_snapshot or (journal.begins(number) and not journal.has_expired(number)):
            yield from map(applier.apply, journal.entries(number))
        elif not has_warned and journal.begins(number):
            has_warned = True
            log.warning(
                "The replay leaves out the start of %s, whose samples are not in the folder raw beside it.",
                journal.folder,
            )


def newest_estimate_ns(all_results: Iterable[Results]) -> int:
    """The time of the newest estimate, or 0 if there is none."""
    ends_ns = (int(estimates.time_ns[-1]) for results in all_results for estimates in results.outputs)
    return max(ends_ns, default=0)


def parse_site(site_toml: str, folder: Path) -> Site:
    try:
        return Site.model_validate(tomllib.loads(site_toml), context=folder)
    except ValidationError as error:
        raise SiteError(
            f"{folder}: the journal holds an earlier site file that cannot be used now "
            f"({error.errors()[0]['msg']}). Put back what it refers to, or use the release that wrote it."
        ) from None
