"""`influx.sqlite`: what InfluxDB has not yet acknowledged, kept beside the store to outlast the process.

Results, revisions and tracked modes are stored elsewhere, so one position for each is enough. Heartbeats
are stored nowhere else, so those that could not be sent wait here in an outbox. A spare file has a copy of
the positions.
"""

import gzip
from pathlib import Path
from typing import NamedTuple

from twin.sinks.outbox import MemoryLimit, Outbox, OutboxTable, Row
from twin.util.sqlite_file import SqliteFile, SqliteFormat

FORMAT_VERSION = 1

_SCHEMA = """
CREATE TABLE IF NOT EXISTS marks (name TEXT PRIMARY KEY, value INTEGER);
CREATE TABLE IF NOT EXISTS beats (time_ns INTEGER PRIMARY KEY, lines BLOB);
"""
_FORMAT = SqliteFormat(FORMAT_VERSION, _SCHEMA, "Make room on its disk, or remove it if it is damaged.")
MAX_HEARTBEATS_IN_MEMORY = 8_640  # This is one day's worth.


class Position(NamedTuple):
    """How far InfluxDB has acknowledged what the store and the mode database hold."""

    results_ns: int  # It has every result from before this time.
    mode_serial: int  # It has the modes of every window up to this one.
    revised_day: float = 0.0  # It has every revision that was stored up to then.


class Heartbeat(NamedTuple):
    """The points that describe the monitor's state at one moment, in line protocol."""

    time_ns: int
    lines: list[str]


class BacklogCursor:
    """The stored position, and the outbox of unsent heartbeats."""

    def __init__(self, path: Path) -> None:
        self._files = [SqliteFile(each, _FORMAT) for each in (path, path.with_suffix(".spare.sqlite"))]
        self._files[0].prepare()
        self.heartbeats = Outbox(
            OutboxTable(self._files[0], "beats", _to_row, _from_row),
            memory_limit=MemoryLimit(MAX_HEARTBEATS_IN_MEMORY),
        )

    def load(self) -> Position | None:
        """Returns None if the site has never written to InfluxDB."""
        for file in filter(SqliteFile.has_tables, self._files):
            with file.opened() as database:
                if marks := dict(database.execute("SELECT name, value FROM marks")):
                    return Position(marks["results"], marks["modes"], marks.get("revised", 0.0))
        return None

    def save(self, position: Position) -> None:
        marks = list(zip(("results", "modes", "revised"), position, strict=True))
        for file in self._files:
            with file.transaction() as database:
                file.create_tables(database)
                database.executemany("INSERT OR REPLACE INTO marks VALUES (?, ?)", marks)


def _to_row(heartbeat: Heartbeat) -> Row:
    return heartbeat.time_ns, gzip.compress("\n".join(heartbeat.lines).encode(errors="replace"))


def _from_row(row: Row) -> Heartbeat:
    time_ns, compressed = row
    return Heartbeat(time_ns, gzip.decompress(compressed).decode().split("\n"))
