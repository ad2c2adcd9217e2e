"""Deletes what has been stored for longer than the site file allows. By default that is nothing."""

import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from twin.journal.input_log import Journal
from twin.store.index import DAY_S
from twin.store.store import Store

_NO_CAPTURE_NEEDS_IT = (
    "NOT EXISTS (SELECT 1 FROM captures WHERE NOT written "
    "AND last_ns >= start_ns AND first_ns < coalesce(end_ns, first_ns + 1))"
)
_OLD_FILES = (  # A merged file stays while any of its batches must.
    "SELECT path FROM parts WHERE kind {} GROUP BY path "
    f"HAVING max(stored_day) < ? AND min({_NO_CAPTURE_NEEDS_IT})"
)


def apply_retention(store: Store, rows_too: bool = True, clock: Callable[[], float] = time.time) -> None:
    """Deletes the files that are too old, and with `rows_too` the old rows of the SQLite tables.

    Files go before their records, which makes room even on a full disk. Deleting rows reads whole tables,
    so the service does it less often.
    """
    retention, today = store.site.store, clock() / DAY_S

    old_parts: list[tuple[str]] = []
    for kind, which in (
        ("raw", "IN ('raw', 'refused')"),
        ("records", "= 'records'"),
        ("estimates", "NOT IN ('raw', 'refused', 'records')"),
    ):
        if days := retention.days_of(kind):
            old_parts += store.index.rows(_OLD_FILES.format(which), today - days)
    remove_files(store.folder / path for (path,) in old_parts)
    old_revisions: list[tuple[str]] = []
    if retention.estimates_days:
        query = "SELECT path FROM revised GROUP BY path HAVING max(stored_day) < ?"
        old_revisions = store.index.rows(query, today - retention.estimates_days)
    remove_files(store.revisions.folder / path for (path,) in old_revisions)

    if retention.raw_days:
        oldest_s = DAY_S * (today - retention.raw_days)
        set_aside = store.folder.glob("set-aside/*.jsonl")
        remove_files([path for path in set_aside if path.stat().st_mtime < oldest_s])

    old_captures: list[tuple[str]] = []
    if retention.captures_days:
        query = "SELECT id FROM captures WHERE written AND stored_day < ?"
        old_captures = store.index.rows(query, today - retention.captures_days)
    for (name,) in old_captures:
        shutil.rmtree(store.folder / "captures" / name, ignore_errors=True)

    days_by_table = {
        "statistics": retention.statistics_days,
        "extremes": retention.statistics_days,
        "indicators": retention.statistics_days,
        "events": retention.events_days,
        "health": retention.events_days,
    }
    with store.index.transaction() as database:
        database.executemany("DELETE FROM parts WHERE path = ?", old_parts)
        database.executemany("DELETE FROM revised WHERE path = ?", old_revisions)
        database.executemany("DELETE FROM captures WHERE id = ?", old_captures)
        for table, days in days_by_table.items():
            if days and rows_too:
                database.execute(f"DELETE FROM {table} WHERE stored_day < ?", (today - days,))


def prune_journal(journal: Journal, days: float | None) -> None:
    """Removes segments older than `days`, up to one at which a replay can start.

    A segment whose results have yet to reach the store is always kept.
    """
    if days is None:
        return
    cutoff_s = time.time() - days * DAY_S
    first_unstored = journal.stored_before()
    candidates = []  # the segments that may go, and the first one that must stay
    for number in journal.numbers():
        candidates.append(number)
        if number >= first_unstored or journal.path(number).stat().st_mtime >= cutoff_s:
            break
    first_kept = next((number for number in reversed(candidates) if journal.begins(number)), 0)
    remove_files(journal.path(number) for number in candidates if number < first_kept)


def remove_files(paths: Iterable[Path]) -> None:
    """Deletes the files, and each folder that this leaves empty."""
    for path in paths:
        path.unlink(missing_ok=True)
        with suppress(OSError):
            path.parent.rmdir()
