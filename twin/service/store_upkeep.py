"""Keeps a running site's store sound and small: it heals it, applies retention, and merges small files."""

import math
import time
from contextlib import suppress

from twin.service.crash_recovery import DurableMonitor
from twin.service.system_alarms import SystemAlarms
from twin.store import Store, compaction
from twin.store.index import DAY_S
from twin.store.losses import describe
from twin.store.opening import FilesInUse, files_lock
from twin.store.retention import apply_retention, prune_journal

_ROUND_EVERY_S = 600.0
_MERGING_SHARE = 0.1  # of the time, so that a store of many small files does not take a core for days
_LOSS_ALARM_DAYS = 1.0


class StoreUpkeep:
    """One thread calls `step`, and another may call `drop_second_copies`. Both give way to a backup."""

    def __init__(self, store: Store, durable: DurableMonitor, alarms: SystemAlarms) -> None:
        self._store, self._check_lease, self._alarms = store, durable.check_lease, alarms
        self._merges: list[compaction.Merge] = []
        self._is_healed = True  # by the start
        self._loss_subject = "store"
        self._outlined_before: int | None = None
        # These are times of the monotonic clock.
        self._round_due_s = self._rows_due_s = self._merge_due_s = -math.inf

    def step(self) -> None:
        """Every ten minutes it looks for work, and in between it does one merge at most."""
        now_s, store = time.monotonic(), self._store
        with suppress(FilesInUse), files_lock(store.folder, wait=False):
            if now_s >= self._round_due_s:
                self._round_due_s = now_s + _ROUND_EVERY_S
                self._do_round(now_s)
            if self._merges and now_s >= self._merge_due_s:
                self._check_lease()
                compaction.merge(store, *self._merges.pop())
                self._drop_all_second_copies()
                self._merge_due_s = now_s + (time.monotonic() - now_s) / _MERGING_SHARE

    def drop_second_copies(self) -> None:
        """Call it after a checkpoint, so that a site that has stopped holds its packed samples once."""
        if (stored_before := self._store.journal.stored_before()) != self._outlined_before:
            with suppress(FilesInUse, OSError), files_lock(self._store.folder, wait=False):
                self._check_lease()
                compaction.drop_second_copies(self._store)
                self._outlined_before = stored_before

    def report_losses(self) -> None:
        """`data-loss` stands for a day from when a loss was found, through restarts too."""
        since_day = time.time() / DAY_S - _LOSS_ALARM_DAYS
        losses = [loss for loss in self._store.losses() if loss.found_day >= since_day]
        problems = describe(losses) + [
            f"{path.stem} was damaged, and is kept as {path.name}. The new one lacks what only it held."
            for path in sorted(self._store.folder.glob("*.sqlite.damaged"))
            if path.stat().st_mtime >= since_day * DAY_S
        ]
        # Each further loss gives the alarm another subject, and so an event of its own.
        subject = f"store ({len(losses)})" if len(losses) > 1 else "store"
        if subject != self._loss_subject or not problems:
            self._alarms.clear("data-loss", self._loss_subject)
        if problems:
            self._alarms.set("data-loss", subject, "warning", " ".join(problems))
        self._loss_subject = subject

    def _do_round(self, now_s: float) -> None:
        store, prunes_rows = self._store, now_s >= self._rows_due_s
        prune_journal(store.journal, store.site.store.journal_days)
        apply_retention(store, prunes_rows)
        if prunes_rows:
            self._rows_due_s = now_s + DAY_S
        if not self._is_healed:
            store.heal()
        self._is_healed = False
        self._merges = compaction.due_merges(store, time.time() / DAY_S)

    def _drop_all_second_copies(self) -> None:
        while compaction.drop_second_copies(self._store):
            self._check_lease()
