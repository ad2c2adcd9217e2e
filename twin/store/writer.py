"""The writing half of the store. Writes go to memory and never fail; `flush` takes them to the disk."""

import json
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from streams.block import Block
from twin.config.sensors import Sensor
from twin.results import AlarmEvent, Results
from twin.store import parts, raw_parts, records
from twin.store.batch import StoreBatch
from twin.store.index import DAY_S, StoreIndex, list_part
from twin.store.indicators import indicator_rows
from twin.util.state_codec import to_tagged

MOST_WAITING_BATCHES = 6  # of those that are expendable, and as many of those that are not


class StoreWriter:
    """Gathers results in an open batch, which `seal` closes and `flush` writes to the disk.

    One thread may write and seal while another flushes. Alarm events do not wait for their batch: the next
    flush stores them.
    """

    def __init__(self, folder: Path, index: StoreIndex) -> None:
        self.folder, self.index = folder, index
        self.writing = threading.Lock()  # held by whichever thread adds a part
        self.has_gap = False  # whether a batch that was not expendable has been dropped
        self._lock = threading.Lock()
        self._open = StoreBatch()
        self._sealed: list[StoreBatch] = []
        self._events: list[AlarmEvent] = []

    def write(self, results: Results) -> None:
        with self._lock:
            self._events += results.alarms
            self._open.add(results)

    def write_raw(self, sensors: Sequence[Sensor], block: Block) -> None:
        """Archives `block`, which holds the columns of `sensors` as their logger sent them, however late."""
        with self._lock:
            self._open.raw.append((tuple(sensors), block))

    def write_refused(self, refused: Sequence[parts.Refused]) -> None:
        """Notes which archived samples lay in the future, so that none is believed once its time has come."""
        with self._lock:
            self._open.refused += refused

    def seal(self, number: int | None = None, expendable: bool = False) -> None:
        """Closes the open batch. Its files replace any of the same number that have fewer rows.

        If flushing fails for long, the oldest batches are dropped, to bound memory. A batch is `expendable`
        if no journal holds its data. Any other can and must be written again from the journal, and
        `has_gap` says so.
        """
        with self._lock:
            batch, self._open = self._open, StoreBatch()
            batch.number = time.time_ns() if number is None else number
            batch.expendable = expendable
            self._sealed.append(batch)
            waiting = [sealed for sealed in self._sealed if sealed.expendable == expendable]
            if len(waiting) > MOST_WAITING_BATCHES:
                self._remove_sealed(waiting[0])
                self._open.captures += waiting[0].captures
                self._open.events += waiting[0].events
                self.has_gap |= not expendable

    def flush(self) -> None:
        """Writes the alarm events and the sealed batches. What an `OSError` stops waits for the next call."""
        with self._lock:
            events, batches = self._events.copy(), self._sealed.copy()
        if events:
            with self.index.transaction() as database:
                records.insert(database, {"events": _event_rows(events)}, time.time() / DAY_S)
            with self._lock:
                del self._events[: len(events)]
        for batch in batches:
            with self.writing:
                self._write_batch(batch)
            with self._lock:
                self._remove_sealed(batch)

    def commit(self) -> None:
        """Takes all that was written to the disk."""
        self.seal()
        self.flush()

    def last_batch(self) -> int:
        """Returns the highest number of a batch on the disk, or 0."""
        queries = "SELECT max(number) FROM batches", "SELECT max(batch) FROM parts"
        return max(int(self.index.rows(query)[0][0] or 0) for query in queries)

    def has_batch(self, number: int) -> bool:
        """Whether all of a batch is on the disk."""
        return bool(self.index.rows("SELECT 1 FROM batches WHERE number = ?", number))

    def _unstored(self) -> list[StoreBatch]:
        """Returns the batches that are still in memory."""
        with self._lock:
            return [*self._sealed, self._open.copy()]

    def _remove_sealed(self, batch: StoreBatch) -> None:
        self._sealed = [sealed for sealed in self._sealed if sealed is not batch]

    def _write_batch(self, batch: StoreBatch) -> None:
        """Writes the Parquet files first, so that the index never lists a file that is not whole."""
        today = time.time() / DAY_S
        files = [row for kind in batch.kinds() if (row := self._write_part(batch, kind, today))]
        losses = (
            "SELECT kind, batch, path, first_ns, last_ns FROM losses WHERE batch = ? AND kind = 'journal'"
        )
        rows_by_table: dict[str, list[tuple[object, ...]]] = {
            "parts": files,
            "losses": self.index.rows(losses, batch.number),
            "events": _event_rows(batch.events),
            "health": [
                (int(change.time_ns), change.sensor, change.state, change.reason) for change in batch.health
            ],
            "statistics": list(batch.statistic_rows()),
            "indicators": list(indicator_rows(batch.indicators)),
            "extremes": list(batch.extreme_rows()),
            "captures": [
                (capture.id, capture.start_ns, capture.end_ns, capture.reason) for capture in batch.captures
            ],
        }
        contents = [parts.Content(batch.number, None, None, 1, today)]
        name = parts.path_of(records.KIND, contents)
        if has_rows := any(rows_by_table.values()):
            parts.write(
                self.folder / name, records.SCHEMA, [records.to_table(batch.number, rows_by_table)], contents
            )
        with self.index.transaction() as database:
            database.executemany(
                "DELETE FROM parts WHERE kind = ? AND batch = ? AND rows < ?",
                ((row[1], row[2], row[5]) for row in files),
            )
            records.insert(database, rows_by_table, today)
            if has_rows:
                list_part(database, name, records.KIND, contents, (self.folder / name).stat().st_size)
            database.execute("INSERT OR IGNORE INTO batches (number) VALUES (?)", (batch.number,))

    def _write_part(self, batch: StoreBatch, kind: parts.Kind, today: float) -> tuple[object, ...] | None:
        """Writes the batch's file of one kind, if it has such rows, and returns its row for the index.

        A batch that comes from a damaged journal may have less than the file that was written before.
        """
        if not (span := batch.span(kind)):
            return None
        kind_name = parts.kind_name(kind)
        groups = parts.sample_groups(batch.raw) if kind == "raw" else []
        tables = [] if groups else list(batch.tables(kind))
        content = parts.Content(batch.number, *span, raw_parts.count(groups) + sum(map(len, tables)), today)
        query = (
            "SELECT path, kind, batch, first_ns, last_ns, rows, bytes FROM parts "
            "WHERE batch = ? AND kind = ? AND rows >= ?"
        )
        if listed := self.index.rows(query, batch.number, kind_name, content.rows):
            return tuple(listed[0])
        if groups:
            name = raw_parts.write(
                self.folder, content, groups, content.rows >= raw_parts.PACKED_FROM_SAMPLES
            )
        else:
            name = parts.path_of(kind_name, [content])
            parts.write(self.folder / name, parts.schema_of(kind), tables, [content])
        return name, kind_name, *content[:-1], (self.folder / name).stat().st_size


def _event_rows(events: Sequence[AlarmEvent]) -> list[tuple[object, ...]]:
    return [(event.id, int(event.time_ns), json.dumps(to_tagged(event))) for event in events]
