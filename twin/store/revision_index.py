"""What the index holds of the revisions: the list of their files, and the rows of their summaries.

The list lets healing tell which files are new and which are lost, and a sink which periods it has not sent.
"""

import json
import sqlite3
from pathlib import Path
from typing import NamedTuple

from streams.block import SECOND_NS
from twin.monitor.period_statistics import PERIOD_NS
from twin.store import indicators, parts, records
from twin.store.history import STORED_WIDTHS_S
from twin.store.index import StoreIndex
from twin.store.revisions import FOLDER, SUMMARY, Revisions, merged_name, periods_of, read_periods
from twin.util.atomic_write import sync

_IS_SUMMARY = f"path LIKE '%.{SUMMARY}.parquet'"
_OF_SERIES = (
    "FROM extremes WHERE width_s = ? AND name = ? AND component = ? AND start_ns >= ? AND start_ns < ?"
)
_WIDEN_EXTREMES = (
    "INSERT OR REPLACE INTO extremes SELECT ?, name, component, ?, min(low), max(high), max(std), "
    f"max(stored_day) {_OF_SERIES} GROUP BY name"
)


class RevisedPeriod(NamedTuple):
    start_ns: int
    end_ns: int
    stored_day: float  # when it was revised


def next_revised(index: StoreIndex, after_day: float) -> RevisedPeriod | None:
    """Returns the first period to have been revised after that `stored_day`."""
    query = (
        f"SELECT start_ns, start_ns + {PERIOD_NS}, stored_day FROM revised "
        f"WHERE stored_day > ? AND {_IS_SUMMARY} ORDER BY stored_day LIMIT 1"
    )
    return next(map(RevisedPeriod._make, index.rows(query, after_day)), None)


def adopt(written: Revisions, start_ns: int, folder: Path, index: StoreIndex) -> None:
    """Moves one period of other revisions into a folder. Its live results must be in the index already."""
    if not (names := sorted(name for name in written.sizes() if start_ns in periods_of(name))):
        return
    (day := (folder / names[0]).parent).mkdir(parents=True, exist_ok=True)
    for name in names:
        (written.folder / name).replace(folder / name)
    sync(day)
    with index.transaction() as database:
        for name in names:
            enter(folder, name, database)


def enter(folder: Path, name: str, database: sqlite3.Connection) -> None:
    """Lists a file in the index, with its summaries' rows. A damaged file raises one of `READ_ERRORS`."""
    path = folder / name
    contents, size_bytes = parts.contents_of(path), path.stat().st_size
    is_known = f"SELECT 1 FROM revised WHERE start_ns = ? AND stored_day >= ? AND {_IS_SUMMARY}"
    for content in contents if name.endswith(f".{SUMMARY}.parquet") else ():
        if not database.execute(is_known, (content.batch, content.stored_day)).fetchone():
            for table in read_periods(path, [content.batch]):
                _index_summary(content, json.loads(table["rows_by_table"][0].as_py()), database)
    database.execute("DELETE FROM revised WHERE path = ?", (name,))
    rows = ((name, content.batch, size_bytes, content.stored_day) for content in contents)
    database.executemany("INSERT INTO revised VALUES (?, ?, ?, ?)", rows)
    paths = f"{FOLDER}/{name}", f"{FOLDER}/{merged_name(name)}"
    database.executemany(
        "DELETE FROM losses WHERE batch = ? AND kind = ? AND path IN (?, ?)",
        ((content.batch, FOLDER, *paths) for content in contents),
    )


def strike_out(name: str, today: float, database: sqlite3.Connection) -> list[parts.Content]:
    """Takes a missing or damaged file off the list. Returns its periods that no other file holds as well."""
    listed = database.execute("SELECT start_ns, stored_day FROM revised WHERE path = ?", (name,)).fetchall()
    database.execute("DELETE FROM revised WHERE path = ?", (name,))
    is_held = "SELECT 1 FROM revised WHERE start_ns = ? AND stored_day >= ? AND path LIKE ?"
    return [
        parts.Content(start_ns, start_ns, start_ns + PERIOD_NS - 1, 0, stored_day)
        for start_ns, stored_day in listed or ((start_ns, today) for start_ns in periods_of(name))
        if not database.execute(is_held, (start_ns, stored_day, f"%.{name.partition('.')[2]}")).fetchone()
    ]


def _index_summary(content: parts.Content, rows: records.RowsByTable, database: sqlite3.Connection) -> None:
    """Replaces the indicators, the statistics and each whole minute's extremes, and so the wider buckets."""
    start_ns, until_ns, minute_s = content.batch, (content.last_ns or 0) + 1, STORED_WIDTHS_S[0]
    series = {(name, component) for _, name, component, *_ in rows["extremes"]}
    whole_ns = until_ns - until_ns % (minute_s * SECOND_NS)
    database.executemany(f"DELETE {_OF_SERIES}", ((minute_s, *one, start_ns, whole_ns) for one in series))
    indicators.replace_range(database, start_ns, until_ns)
    records.insert(database, rows, content.stored_day)
    for width_s in STORED_WIDTHS_S[1:]:
        bucket_ns = start_ns - start_ns % (width_s * SECOND_NS)
        bucket = bucket_ns, bucket_ns + width_s * SECOND_NS
        database.executemany(
            _WIDEN_EXTREMES, ((width_s, bucket_ns, minute_s, *one, *bucket) for one in series)
        )
