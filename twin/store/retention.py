"""Deletes what has been stored for longer than the site file allows. By default that is nothing."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from twin.store.store import Store
from twin.store.writer import today

_NO_CAPTURE_NEEDS_IT = (
    "NOT EXISTS (SELECT 1 FROM captures WHERE NOT written "
    "AND last_ns >= start_ns AND first_ns < coalesce(end_ns, first_ns + 1))"
)


def apply_retention(store: Store, rows_too: bool = True) -> None:
    """Files go before their records, which makes room even on a full disk. `rows_too` reads whole tables."""
    days, now = store.site.store, today()
    kinds = (("raw", days.raw_days), ("estimates", days.estimates_days), ("wind", days.estimates_days))
    old: list[tuple[str]] = []
    for kind, kept in kinds:
        if kept:
            query = f"SELECT path FROM parts WHERE kind = ? AND stored_day < ? AND {_NO_CAPTURE_NEEDS_IT}"
            old += store.index.rows(query, kind, now - kept)
    remove_files(store.folder / path for (path,) in old)
    if days.raw_days:
        set_aside = store.folder.glob("set-aside/*.jsonl")
        remove_files([path for path in set_aside if path.stat().st_mtime < 86_400 * (now - days.raw_days)])
    captures: list[tuple[str]] = []
    if days.captures_days:
        query = "SELECT id FROM captures WHERE written AND stored_day < ?"
        captures = store.index.rows(query, now - days.captures_days)
    for (name,) in captures:
        shutil.rmtree(store.folder / "captures" / name, ignore_errors=True)

    tables = dict.fromkeys(("statistics", "extremes"), days.statistics_days)
    tables |= dict.fromkeys(("events", "health"), days.events_days)
    with store.index.transaction() as database:
        database.executemany("DELETE FROM parts WHERE path = ?", old)
        database.executemany("DELETE FROM captures WHERE id = ?", captures)
        for table, kept in tables.items():
            if kept and rows_too:
                database.execute(f"DELETE FROM {table} WHERE stored_day < ?", (now - kept,))


def remove_files(paths: Iterable[Path]) -> None:
    """And each folder that this empties."""
    for path in paths:
        path.unlink(missing_ok=True)
        with suppress(OSError):
            path.parent.rmdir()
