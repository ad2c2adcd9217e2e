"""The store's SQLite file holds its format version, the small tables, and the list of Parquet parts."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from twin.util.sqlite_file import SqliteFile, SqliteFormat

if TYPE_CHECKING:
    from twin.store.parts import Content

FORMAT_VERSION = 2
DAY_S = 86_400

# `stored_day` counts days since 1970 by the machine's clock. Retention goes by it, never by the stamps.
# `parts` has a row for each kind and batch. Those of a merged file share its path, and divide its bytes.
# `batches` lists those that are completely stored, and whether the journal may still hold their samples.
# `revised` has a row for each period of each file of hindsight estimates, with the bytes of the whole file.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS parts (
    path TEXT, kind TEXT, batch INTEGER, first_ns INTEGER, last_ns INTEGER,
    rows INTEGER, bytes INTEGER, stored_day REAL, PRIMARY KEY (batch, kind));
CREATE INDEX IF NOT EXISTS parts_by_end ON parts (kind, last_ns, first_ns);
CREATE INDEX IF NOT EXISTS parts_by_start ON parts (kind, first_ns);
CREATE INDEX IF NOT EXISTS parts_by_path ON parts (path, bytes);
CREATE TABLE IF NOT EXISTS batches (number INTEGER PRIMARY KEY, has_second_copy INTEGER DEFAULT 1);
CREATE TABLE IF NOT EXISTS revised (
    path TEXT, start_ns INTEGER, bytes INTEGER, stored_day REAL, PRIMARY KEY (path, start_ns)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS revised_by_start ON revised (start_ns);
CREATE INDEX IF NOT EXISTS revised_by_day ON revised (stored_day);
CREATE TABLE IF NOT EXISTS losses (
    kind TEXT, batch INTEGER, path TEXT, first_ns INTEGER, last_ns INTEGER, found_day REAL,
    PRIMARY KEY (batch, kind));
CREATE TABLE IF NOT EXISTS events (id TEXT UNIQUE, time_ns INTEGER, event TEXT, stored_day REAL);
CREATE INDEX IF NOT EXISTS events_by_time ON events (time_ns);
CREATE TABLE IF NOT EXISTS health (
    time_ns INTEGER, sensor TEXT, state TEXT, reason TEXT, stored_day REAL,
    UNIQUE (time_ns, sensor, state, reason));
CREATE TABLE IF NOT EXISTS statistics (
    start_ns INTEGER, end_ns INTEGER, "of" TEXT, name TEXT, component TEXT,
    count INTEGER, mean REAL, std REAL, low REAL, high REAL, stored_day REAL,
    PRIMARY KEY (start_ns, "of", name, component)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS indicators (
    time_ns INTEGER, quantity TEXT, point TEXT, component TEXT, value REAL, std REAL, unit TEXT,
    hindsight INTEGER, stored_day REAL, is_replaced INTEGER,
    PRIMARY KEY (time_ns, quantity, point, component, hindsight)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS extremes (
    width_s INTEGER, name TEXT, component TEXT, start_ns INTEGER, low REAL, high REAL, std REAL,
    stored_day REAL, PRIMARY KEY (width_s, name, component, start_ns)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS captures (
    id TEXT PRIMARY KEY, start_ns INTEGER, end_ns INTEGER, reason TEXT, stored_day REAL, written INTEGER);
"""
_FROM_VERSION_1 = f"""
ALTER TABLE parts RENAME TO parts_1; {_SCHEMA}
INSERT OR REPLACE INTO parts SELECT * FROM parts_1 ORDER BY rowid;
INSERT INTO batches (number) SELECT DISTINCT batch FROM parts;
DROP TABLE parts_1;
"""
_FORMAT = SqliteFormat(
    FORMAT_VERSION,
    _SCHEMA,
    "Make room on its disk. If it is damaged, remove it, and the next start rebuilds it from the files.",
    migrations={1: _FROM_VERSION_1},
)


class StoreIndex(SqliteFile):
    """The file `store.sqlite`. It uses SQLite's rollback journal, so it can be read on a full disk."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, _FORMAT)


def list_part(
    database: sqlite3.Connection, path: str, kind: str, contents: Sequence["Content"], size_bytes: int
) -> None:
    """Lists a file as the one that holds these batches, in place of any other."""
    share, rest = divmod(size_bytes, len(contents))
    rows = (
        (path, kind, *content[:-1], share + (number < rest), content.stored_day)
        for number, content in enumerate(contents)
    )
    database.executemany("INSERT OR REPLACE INTO parts VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
