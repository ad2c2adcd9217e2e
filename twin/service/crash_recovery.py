"""Keeps one site's monitor, journal and store in step, so that a crash at any moment loses nothing.

This is write-ahead logging with checkpoints.

1. An entry goes into the journal's open segment, and only then into the monitor.
2. Its results go into the output log, are published, and gather in the store's open batch, which has the
   segment's number.
3. When the segment closes, its batch is sealed and a snapshot of the monitor is taken.
4. `flush_and_checkpoint` writes the sealed batches, and then that snapshot as the checkpoint.
5. After a crash, `recover` heals the store, and applies the segments after the checkpoint again. Their
   results come from the output log as far as it goes, and a batch that is in the store stays as it is.
"""

import logging
import math
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile, islice

import numpy as np

from streams.timing.grid import Grid
from twin.config.site import Site
from twin.errors import SiteError
from twin.journal.entries import Entry, Samples, Snapshot
from twin.journal.input_log import Journal
from twin.journal.output_log import OutputLog, OutputRecord
from twin.registry.storage import checked_against_site, load_predictors, load_version
from twin.results import ARMING, ActiveAlarm, Level, Results
from twin.service.cpu_limiter import CpuLimiter
from twin.service.journal_applier import JournalApplier, newest_estimate_ns
from twin.service.settings import DEFAULT_SETTINGS, ServiceSettings
from twin.store import Store

_SNAPSHOT_EVERY_S = 3600.0  # Retention can cut the journal only at a segment that begins with a snapshot.
_REOPEN_EVERY_S = 1.0
_ROOM_TO_REOPEN_BYTES = 4_000_000
# The memory that results take until they are stored, counted in values of 8 bytes.
_VALUES_PER_BLOCK, _VALUES_PER_ESTIMATE, _VALUES_PER_RUN = 100, 5, 300
# Work that takes this long is mostly the design of a gain, which leaves the interpreter to a second core.
_APPLYING, _STORING = CpuLimiter(0.04, 2.0), CpuLimiter(15.0)

log = logging.getLogger(__name__)


class DurableMonitor:
    """One thread calls `flush_and_checkpoint`, and another thread calls all other methods."""

    def __init__(
        self,
        site: Site,
        store: Store,
        publish: Callable[[Results], None],
        has_delivered: Callable[[], bool] = lambda: True,
        most_work_s: float = math.inf,
        settings: ServiceSettings = DEFAULT_SETTINGS,
        check_lease: Callable[[], None] = lambda: None,
    ) -> None:
        """`publish` gets all results, including those that `recover` repeats.

        A checkpoint waits for `has_delivered`, because the results before it are never published again.
        `most_work_s` lowers the settings' `segment_work_s`. `check_lease` raises once the site is lost.
        """
        self.check_lease = check_lease
        self.journal = Journal(store.folder / "journal")
        self.applier = JournalApplier(site.folder)
        self.failure: str | None = None  # why the journal is closed
        self._site, self._store, self._settings = site, store, settings
        self._publish, self._has_delivered = publish, has_delivered
        self._most_work_s = min(settings.segment_work_s, most_work_s)
        self._output_log = OutputLog(self.journal.folder)

        self._number = 0  # of the open batch, and of its segment
        self._ending_number: int | None = None
        self._batch_has_segment = True  # It has none if the disk was full.
        self._batch_values, self._batch_work_s = 0, 0.0
        self._unwritten_checkpoints: dict[int, Snapshot] = {}  # the latest at most, by its number
        # These are times of the monotonic clock.
        self._batch_opened_s = self._snapshot_written_s = self._reopen_tried_s = time.monotonic()

    def recover(self, head_start: float = 0.0) -> None:
        """Goes on from where the last run ended, with the site file and predictors as they are now.

        The first segment counts as `head_start` full, so that sites that start together store in turn.
        """
        first_number, saved = self.journal.checkpoint()
        numbers = self.journal.numbers(first_number)
        if not saved:
            numbers = list(dropwhile(lambda number: not self.journal.begins(number), numbers))
        next_number = self.journal.next_number()
        replayed_from = first_number if saved else next(iter(numbers), next_number)
        self._try_to(lambda: self._store.heal(max(replayed_from, self.journal.stored_before())))
        if numbers and saved:
            self.applier.apply(saved)
        for number in numbers:
            self._replay_segment(number)
        if self.applier.last_snapshot:
            standing = (alarm for alarm in self.applier.monitor.active_alarms if alarm.stands)
            if not (saved or all(map(self._stands_in_the_store, standing))):
                self.applier.restart_filters(b"")  # An alarm that was never announced would hide the next.
            saved = self.applier.snapshot()

        self._number = max(next_number, self._store.last_batch() + 1)
        snapshot = self._first_snapshot(saved)
        self._open_segment(self._number, [snapshot])
        self._batch_has_segment = self.journal.is_open
        self._batch_values, self._batch_work_s = round(head_start * self._settings.segment_values), 0.0
        self.apply(snapshot)

    def _replay_segment(self, number: int) -> None:
        """Applies a segment again, and stores its batch unless the store has it."""
        is_stored = number < self.journal.stored_before() or self._store.has_batch(number)
        entries, count = self.journal.entries(number), 0

        # The results of the first entries were published, so the logged ones stand.
        if records := self._output_log.resume(number):
            before = (
                self.applier.snapshot() if self.applier.last_snapshot else next(self.journal.entries(number))
            )
            assert isinstance(before, Snapshot)
            count = records[-1].entries
            recomputed = [self._run(entry, archive=not is_stored) for entry in islice(entries, count)]
            for record in records:
                if not is_stored:
                    self._store.write(record.results)
                self._publish(record.results)
            self._emit(number, count, self._reconcile(records, recomputed, before.state))

        for entry in entries:
            results = self._run(entry, archive=not is_stored)
            count += 1
            if not is_stored:
                self._emit(number, count, results)
        if not is_stored:
            self._output_log.close(number, count)
            self._store.seal(number)
        self._try_to(self._store.flush)

    def _reconcile(
        self, records: Sequence[OutputRecord], recomputed: Sequence[Results], state_before: bytes
    ) -> Results:
        """Makes the monitor go on from the published results, if it has now computed others.

        That can happen when the service was upgraded after the crash.
        """
        published = [record.results for record in records]
        alarms_differ = _alarm_events(published) != _alarm_events(recomputed)
        if alarms_differ or newest_estimate_ns(published) != newest_estimate_ns(recomputed):
            log.warning("%s: the journal now gives other results. The earlier ones stand.", self._site.name)
            self.applier.skip_until(newest_estimate_ns(published))
        if not alarms_differ:
            return Results()
        states = [record.state for record in records if len(record.state)]
        return self.applier.restart_filters(states[-1].tobytes() if states else state_before)

    def _stands_in_the_store(self, alarm: ActiveAlarm) -> bool:
        history = [event for event in self._store.events(alarm.raised_ns) if event.alarm_id == alarm.alarm_id]
        return bool(history) and history[-1].event != "cleared"

    def _first_snapshot(self, saved: Snapshot | None) -> Snapshot:
        """The saved state, with the site file as it is now.

        The version that was running goes on if it still can, until a `Switch` brings the current one.
        """
        site_toml = self._site.path.read_text(encoding="utf-8-sig")
        if saved:
            with suppress(SiteError):
                checked_against_site(self._site, load_version(self._site, saved.predictors))
                return replace(saved, site_toml=site_toml)
        version = load_predictors(self._site).version
        if saved:
            return replace(saved, site_toml=site_toml, predictors=version, next_predictors=None)
        return Snapshot(site_toml, version, None, b"")

    def record(self, entries: Sequence[Entry]) -> bool:
        """Journals the entries, and returns whether that worked. Either way they must then be applied."""
        self.check_lease()
        if self.journal.is_open and entries and not self._try_to(lambda: self.journal.append(entries)):
            self._seal_batch()
            self._batch_has_segment = False
        return self.journal.is_open

    def apply(self, entry: Entry) -> None:
        """Gives a recorded entry to the monitor, and logs, stores and publishes the results."""
        began_s = time.thread_time()
        self._emit(self._number if self.journal.is_open else None, self.journal.count, self._run(entry))
        self._batch_work_s += time.thread_time() - began_s

    @_APPLYING.slot()
    def _run(self, entry: Entry, archive: bool = True) -> Results:
        results = self.applier.apply(entry)
        if archive and isinstance(entry, Samples):
            self._store.write_refused(self.applier.refused)
            for sensors, block in self.applier.raw(entry):
                self._store.write_raw(sensors, block)
                self._batch_values += block.values.size + _VALUES_PER_BLOCK
        return results

    def _emit(self, segment: int | None, entry_count: int, results: Results) -> None:
        """Logs, stores and publishes the results that follow the first `entry_count` entries of a segment."""
        self.check_lease()
        if segment is not None and results != Results():
            state = self.applier.monitor.save() if _alarm_events([results]) or results.captures else b""
            self._output_log.add(segment, OutputRecord(entry_count, results, np.frombuffer(state, np.uint8)))
        self._store.write(results)
        for estimates in results.outputs:
            self._batch_values += _VALUES_PER_ESTIMATE * estimates.value.size + _VALUES_PER_RUN
        self._publish(results)

    def regrid(self, fastest: Grid | None) -> None:
        """Moves the monitor to the grid that suits this sampling of the fastest sensor."""
        snapshot = replace(self.applier.snapshot(), fastest=fastest)
        self.record([snapshot])
        self.apply(snapshot)

    def end_segment(self) -> int:
        """Any thread may ask that the open segment end with the loop's next round. Returns its number."""
        self._ending_number = number = self._number
        return number

    def rotate_segment(self) -> bool:
        """Starts a new segment if it is time. Returns whether there is then a batch to store."""
        now_s = time.monotonic()
        is_full = (
            self._batch_values >= self._settings.segment_values or self._batch_work_s >= self._most_work_s
        )
        if not self.journal.is_open and self._may_reopen(now_s):
            # The monitor has had input that the journal lacks, so a replay needs its state.
            self._open_segment(self._number + 1, [self.applier.snapshot()])
            if not (self.journal.is_open or is_full):
                return False
            self._seal_batch()
        elif (
            is_full
            or self._ending_number == self._number
            or now_s - self._batch_opened_s >= self._settings.segment_s
        ):
            snapshot = self._seal_batch()
            if self.journal.is_open:
                is_snapshot_due = now_s - self._snapshot_written_s >= _SNAPSHOT_EVERY_S
                self._open_segment(self._number, [snapshot] if is_snapshot_due else [])
        else:
            return False
        self._batch_has_segment = self.journal.is_open
        return True

    def close(self) -> None:
        self.journal.close()
        self._seal_batch()

    def flush_and_checkpoint(self) -> None:
        """Stores the sealed batches, and then the checkpoint. After an `OSError` it can be called again."""
        unwritten = self._unwritten_checkpoints  # It is read first, so that the flush covers all before it.
        with _STORING.slot():
            self.check_lease()
            self._store.flush()
        # While the store has a gap the old checkpoint stays, so that the next start fills the gap.
        if unwritten and not self._store.has_gap and self._has_delivered():
            [(number, snapshot)] = unwritten.items()
            self.check_lease()
            self.journal.write_checkpoint(number, snapshot)
            self._output_log.forget_before(number)
            unwritten.clear()

    def _seal_batch(self) -> Snapshot:
        """Ends the open batch, and returns the snapshot that will be the checkpoint once that is stored."""
        self.check_lease()
        if self._batch_has_segment:
            self._output_log.close(self._number, self.journal.count)
        self._store.seal(self._number, expendable=not self._batch_has_segment)
        self._number += 1
        self._batch_values, self._batch_work_s, self._batch_opened_s = 0, 0.0, time.monotonic()
        snapshot = self.applier.snapshot()
        self._unwritten_checkpoints = {self._number: snapshot}
        return snapshot

    def _open_segment(self, number: int, snapshots: Sequence[Snapshot]) -> None:
        if self._try_to(lambda: self.journal.open(number, snapshots)) and snapshots:
            self._snapshot_written_s = time.monotonic()

    def _may_reopen(self, now_s: float) -> bool:
        """Whether the disk has room for the journal again. It looks at most once a second."""
        if now_s - self._reopen_tried_s < _REOPEN_EVERY_S:
            return False
        self._reopen_tried_s = now_s
        return shutil.disk_usage(self._store.folder).free >= _ROOM_TO_REOPEN_BYTES

    def _try_to(self, write: Callable[[], None]) -> bool:
        try:
            write()
        except OSError as error:
            self.failure = error.strerror or str(error)
            return False
        return True


def _alarm_events(all_results: Sequence[Results]) -> list[tuple[str, Level]]:
    """What has happened to the alarms. An id stands for the rule, the transition and its time."""
    events = (event for results in all_results for event in results.alarms)
    return [(event.id, event.level) for event in events if event.event not in ARMING]
