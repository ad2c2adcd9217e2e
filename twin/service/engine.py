"""Applies journal entries to a monitor. The live service, a restart and a replay all go through here."""

import logging
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from streams.block import Block
from twin.errors import SiteError
from twin.intake import to_channels
from twin.monitor import Monitor
from twin.predictors import load_version
from twin.results import Condition, OperatorAction, Results
from twin.service.entries import Begin, Entry, Samples, Tick
from twin.service.journal import Journal
from twin.site import Site
from twin.store.parts import Raw

# What restoring the state of another site file, other predictors or another release raises.
_FOREIGN_STATE = (SiteError, KeyError, TypeError)

log = logging.getLogger(__name__)


class Engine:
    """The first entry must be a `Begin`. `folder` is the site's, where its predictors are."""

    site: Site
    monitor: Monitor

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.begun: Begin | None = None
        self.fed: list[Block] = []  # what the monitor got of each block of the latest samples
        self.faults = 0

    def apply(self, entry: Entry) -> Results:
        if isinstance(entry, Begin):
            return self._begin(entry)
        try:
            match entry:
                case Samples():
                    self.fed = list(self.channels(entry))
                    return self.monitor.feed(*self.fed, lateness_s=entry.lateness_s)
                case Tick():
                    return self.monitor.tick(entry.now_ns)
                case OperatorAction():
                    return self.monitor.act(entry)
                case Condition():
                    return self.monitor.report(entry)
        except Exception:
            # The entry is in the journal for good, so letting this out would fail every restart too.
            log.exception("%s: the monitor failed, and starts afresh", self.site.name)
            self.faults += 1
            return self._afresh(self.snapshot())

    def snapshot(self) -> Begin:
        assert self.begun
        return replace(self.begun, state=self.monitor.save())

    def raw(self, samples: Samples) -> Iterator[Raw]:
        return ((tuple(self._sensors[name] for name in names), block) for names, block in samples.blocks)

    def channels(self, samples: Samples) -> Iterator[Block]:
        for sensors, block in self.raw(samples):
            channels = to_channels(self.site, block, sensors)
            possible = channels.time_ns <= samples.latest_ns
            yield channels if possible.all() else channels.rows(possible)

    def _begin(self, begin: Begin) -> Results:
        old, self.begun = self.begun, replace(begin, state=b"")
        if not old or (old.site_toml, old.predictors) != (begin.site_toml, begin.predictors):
            self.site = _parsed(begin.site_toml, self._folder)
            self._sensors = {sensor.name: sensor for sensor in self.site.sensors}
            self._predictors = load_version(self.site, begin.predictors)
        if not old or vars(old) != vars(self.begun):
            self.monitor = Monitor(self.site, self._predictors, begin.fastest)
        try:
            if begin.state:
                self.monitor.restore(begin.state)
        except _FOREIGN_STATE:
            return self._afresh(begin)
        return Results()

    def _afresh(self, begin: Begin) -> Results:
        """New filters, with the alarms that stood."""
        self.monitor = Monitor(self.site, self._predictors, begin.fastest)
        try:
            return self.monitor.inherit(begin.state)
        except _FOREIGN_STATE:
            log.exception("%s: the alarms that stood cannot be taken over", self.site.name)
            return Results()


def replay_journal(journal: Journal, engine: Engine) -> Iterator[Results]:
    """What the live service made of the journal, from the earliest segment at which a replay can start."""
    for number in journal.numbers():
        if engine.begun or journal.begins(number):
            yield from map(engine.apply, journal.entries(number))


def _parsed(site_toml: str, folder: Path) -> Site:
    try:
        return Site.model_validate(tomllib.loads(site_toml), context=folder)
    except ValidationError as error:
        raise SiteError(
            f"{folder}: the journal holds an earlier site file that cannot be used now "
            f"({error.errors()[0]['msg']}). Put back what it refers to, or use the release that wrote it."
        ) from None
