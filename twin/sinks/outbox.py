"""At-least-once delivery through outages and restarts: one outbox, and one retry loop that empties it.

An item is added to an `Outbox`, sent by an `OutboxSender` on a thread of its own, and removed only when the
receiver has acknowledged it. Notifications, InfluxDB's heartbeats and all that goes to Kafka take this way.
"""

import math
import sqlite3
import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from streams.background import Backoff, repeat
from twin.util.sqlite_file import SqliteFile

Item = TypeVar("Item")
Row = tuple[Any, ...]


@dataclass(frozen=True)
class OutboxTable(Generic[Item]):
    """The SQLite table in which an outbox keeps its items. They are read back in the order of their rowids.

    Without `to_receipt`, acknowledged rows are deleted, and items must be acknowledged in order. With it,
    they may be acknowledged in any order, and each row is replaced by a receipt with the same primary key.
    """

    file: SqliteFile
    name: str
    to_row: Callable[[Item], Row]
    from_row: Callable[[Row], Item]
    to_receipt: Callable[[Item], Row] | None = None
    is_waiting: str = "TRUE"  # This SQL condition tells the row of an item from a receipt.


@dataclass(frozen=True)
class MemoryLimit:
    """The total size of the items that an outbox may hold in memory, and which it drops beyond that."""

    max_size: float = math.inf
    drop: Literal["oldest", "newest"] = "oldest"


@dataclass(eq=False)
class Entry(Generic[Item]):
    """An item that waits in an outbox."""

    item: Item
    rowid: int | None = None

    @property
    def is_on_disk(self) -> bool:
        return self.rowid is not None


_NO_LIMIT = MemoryLimit()


class Outbox(Generic[Item]):
    """A queue whose items stay until they are acknowledged. Any thread may use it.

    With a table, an item is on the disk when `add` returns. What the disk refuses waits in memory, is sent in
    its turn, and is written when there is room again. Without a table, all items wait in memory, which suits
    items that the journal produces again after a restart.
    """

    def __init__(
        self,
        table: OutboxTable[Item] | None = None,
        size_of: Callable[[Item], int] = lambda item: 1,
        memory_limit: MemoryLimit = _NO_LIMIT,
    ) -> None:
        self.write_failure: str | None = None  # why the latest attempt to write items failed
        self.dropped = 0  # the number of items that were lost to the memory limit
        self.removed = 0  # the number of items that have been acknowledged, or dropped as the oldest
        self.on_added: Callable[[], None] = lambda: None
        self._table, self._size_of, self._memory_limit = table, size_of, memory_limit
        self._lock = threading.Lock()
        self._in_memory: OrderedDict[Entry[Item], int] = OrderedDict()  # each with its size
        self._size_in_memory = 0
        # These hold the acknowledgements that the disk has not yet taken.
        self._unwritten_receipts: list[Row] = []
        self._delete_through: int | None = None
        self._count_on_disk = 0
        if table and table.file.has_tables():
            with table.file.opened() as database:
                query = f"SELECT count(*) FROM {table.name} WHERE {table.is_waiting}"
                (self._count_on_disk,) = database.execute(query).fetchone()

    def __len__(self) -> int:
        return self._count_on_disk + len(self._in_memory)

    @property
    def total_added(self) -> int:
        """The value that `removed` will have when all the items that wait now have gone."""
        with self._lock:
            return self.removed + len(self)

    def close(self) -> None:
        if self._table:
            with self._lock:
                self._table.file.close()

    def add(self, items: Iterable[Item]) -> list[Entry[Item]]:
        """Appends the items. Either all of them reach the disk, or none does."""
        entries = [Entry(item) for item in items]
        if not entries:
            return []
        with self._lock:
            # Nothing may reach the disk ahead of what waits in memory, or the order would change.
            if self._in_memory or not self._write_entries(entries):
                self._hold_in_memory(entries)
        self.on_added()
        return entries

    def oldest(self, max_items: float = math.inf, max_size: float = math.inf) -> list[Entry[Item]]:
        """Returns the next batch without removing it. The item that reaches `max_size` is its last."""
        if self.write_failure:
            self.flush()
        batch: list[Entry[Item]] = []
        batch_size = 0
        with self._lock, closing(self._waiting()) as waiting:
            for entry in waiting:
                batch.append(entry)
                batch_size += self._size_of(entry.item)
                if len(batch) >= max_items or batch_size >= max_size:
                    break
        return batch

    def acknowledge(self, entries: Sequence[Entry[Item]]) -> None:
        """Removes entries that have been delivered. If the disk refuses that, a later call records it."""
        to_receipt = self._table.to_receipt if self._table else None
        with self._lock:
            for entry in entries:
                if to_receipt:
                    self._unwritten_receipts.append(to_receipt(entry.item))
                elif entry.is_on_disk:
                    self._delete_through = entry.rowid
                if entry.is_on_disk:
                    self._count_on_disk -= 1
                    self.removed += 1
                elif entry in self._in_memory:
                    self._size_in_memory -= self._in_memory.pop(entry)
                    self.removed += 1
            with suppress(OSError):
                self._write_acknowledgements()

    def flush(self) -> str | None:
        """Tries again to write all that the disk has refused. Returns the reason if it fails again."""
        with self._lock:
            failure = None
            try:
                self._write_acknowledgements()
            except OSError as error:
                failure = _reason(error)
            if self._in_memory and self._write_entries(list(self._in_memory)):
                self._in_memory.clear()
                self._size_in_memory = 0
            return self.write_failure if self._in_memory else failure

    def _waiting(self) -> Generator[Entry[Item], None, None]:
        """Yields the entries on the disk, or, if there are none, the later ones in memory."""
        if self._table and self._count_on_disk:
            table, has_rows = self._table, False
            after = -math.inf if self._delete_through is None else self._delete_through
            query = f"SELECT rowid, * FROM {table.name} WHERE {table.is_waiting} AND rowid > ? ORDER BY rowid"
            with table.file.opened() as database, closing(database.execute(query, (after,))) as rows:
                for row in rows:
                    has_rows = True
                    yield Entry(table.from_row(row[1:]), rowid=row[0])
            if has_rows:
                return
            self._count_on_disk = 0  # The file has been removed.
        yield from self._in_memory

    def _hold_in_memory(self, entries: Sequence[Entry[Item]]) -> None:
        limit = self._memory_limit
        for entry in entries:
            if limit.drop == "newest" and self._size_in_memory >= limit.max_size:
                self.dropped += 1
                continue
            self._in_memory[entry] = self._size_of(entry.item)
            self._size_in_memory += self._in_memory[entry]
        while limit.drop == "oldest" and self._size_in_memory > limit.max_size:
            _, size = self._in_memory.popitem(last=False)
            self._size_in_memory -= size
            self.dropped += 1
            self.removed += 1

    def _write_entries(self, entries: Sequence[Entry[Item]]) -> bool:
        if not (table := self._table):
            return False
        try:
            with _writing(table.file) as database:
                rowids = [_insert(database, table.name, table.to_row(entry.item)) for entry in entries]
        except OSError as error:
            self.write_failure = _reason(error)
            return False
        for entry, rowid in zip(entries, rowids, strict=True):
            entry.rowid = rowid
        self._count_on_disk += len(entries)
        self.write_failure = None
        return True

    def _write_acknowledgements(self) -> None:
        if not self._table or (not self._unwritten_receipts and self._delete_through is None):
            return
        with _writing(self._table.file) as database:
            for receipt in self._unwritten_receipts:
                _insert(database, self._table.name, receipt)
            if self._delete_through is not None:
                database.execute(f"DELETE FROM {self._table.name} WHERE rowid <= ?", (self._delete_through,))
        self._unwritten_receipts, self._delete_through = [], None


@contextmanager
def _writing(file: SqliteFile) -> Iterator[sqlite3.Connection]:
    """Opens a transaction. The first one creates the file."""
    Path(file.path).parent.mkdir(parents=True, exist_ok=True)
    with file.transaction() as database:
        file.create_tables(database)
        yield database


def _insert(database: sqlite3.Connection, table_name: str, row: Row) -> int | None:
    placeholders = ", ".join("?" * len(row))
    return database.execute(f"INSERT OR REPLACE INTO {table_name} VALUES ({placeholders})", row).lastrowid


def _reason(error: OSError) -> str:
    """Returns SQLite's own words if it has any, since the callers' messages already name the file."""
    return str(error.__cause__ or error)


class OutboxSender(ABC):
    """The retry loop. A subclass says how to make one attempt, and how to word a failure."""

    retry_on: type[Exception] = Exception

    def __init__(self, retry_s: float, sends_on_stop: bool) -> None:
        """`retry_s` is the pause after a failure. With `sends_on_stop`, `run` ends with one more attempt."""
        self.problem: str | None = None  # why delivery fails at present, for the caller to raise an alarm
        self._retry_s, self._sends_on_stop = retry_s, sends_on_stop
        self._wake = threading.Event()
        self._attempted = threading.Condition()

    @abstractmethod
    def send_pending(self) -> float:
        """Sends some of what waits, and returns the pause before the next attempt, in seconds."""

    @abstractmethod
    def describe(self, error: Exception) -> str:
        """Words a failure of `send_pending` for an operator."""

    def has_recovered(self) -> bool:
        """Says whether the attempt that has just succeeded ends the problem."""
        return True

    def close(self) -> None:  # noqa: B027
        """Releases the sender's connections, if it keeps any. It is called when `run` ends."""

    def wake(self) -> None:
        """Ends the pause after a successful attempt. The pause after a failure always runs its course."""
        self._wake.set()

    def run(self, stop: threading.Event) -> None:
        """Sends until `stop` is set. What is still unsent then stays in the outbox."""
        with closing(self):
            repeat(
                self._attempt,
                stop,
                interval_s=0,
                on_failure=self._note_failure,
                retry_on=self.retry_on,
                backoff=Backoff(self._retry_s, self._retry_s),
                wake=self._wake,
                final_step=self._sends_on_stop,
            )

    def wait_until_sent(self, outbox: Outbox[Any], timeout_s: float) -> bool:
        """Says whether all that is in the outbox now has left it. It does not wait out a known outage."""
        target = outbox.total_added
        with self._attempted:
            self._attempted.wait_for(lambda: outbox.removed >= target or self.problem, timeout_s)
        return outbox.removed >= target

    def _attempt(self) -> float:
        pause_s = self.send_pending()
        self._set_problem(None if self.has_recovered() else self.problem)
        return pause_s

    def _note_failure(self, error: Exception) -> None:
        self._set_problem(self.describe(error))

    def _set_problem(self, problem: str | None) -> None:
        with self._attempted:
            self.problem = problem
            self._attempted.notify_all()
