"""A batch's file of records holds every row that the batch adds to the index, which can so be rebuilt.

It is the last file of its batch to be written, so a batch that has one is complete.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from twin.util.row_groups import row_groups

KIND = "records"
SCHEMA = pa.schema({"batch": pa.int64(), "rows_by_table": pa.string()})

RowsByTable = Mapping[str, Sequence[Sequence[object]]]

# Applying a statement to the same row again changes nothing. Each row gains the day on which it was stored.
_STATEMENTS = {
    "events": "INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?)",
    "health": "INSERT OR IGNORE INTO health VALUES (?, ?, ?, ?, ?)",
    "statistics": "INSERT OR REPLACE INTO statistics VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    "indicators": "INSERT OR REPLACE INTO indicators VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
    "extremes": (
        "INSERT INTO extremes VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
        "low = min(low, excluded.low), high = max(high, excluded.high), std = max(std, excluded.std)"
    ),
    "captures": (
        "INSERT INTO captures VALUES (?, ?, ?, ?, ?, 0) ON CONFLICT DO UPDATE SET "
        "end_ns = coalesce(excluded.end_ns, end_ns), reason = excluded.reason"
    ),
    "losses": "INSERT OR IGNORE INTO losses VALUES (?, ?, ?, ?, ?, ?)",
    # If the part has since been merged, the index already lists it under its new path.
    "parts": "INSERT OR IGNORE INTO parts VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
}


def insert(database: sqlite3.Connection, rows_by_table: RowsByTable, stored_day: float) -> None:
    for table, rows in rows_by_table.items():
        database.executemany(_STATEMENTS[table], ((*row, stored_day) for row in rows))


def to_table(batch: int, rows_by_table: RowsByTable) -> pa.Table:
    return pa.table([[batch], [json.dumps(rows_by_table)]], schema=SCHEMA)


def read(path: Path, batch: int) -> Iterator[RowsByTable]:
    """Yields the records of one batch."""
    for table in row_groups(path, lambda number: number == batch):
        yield from map(json.loads, table["rows_by_table"].to_pylist())
