"""Opens SQLite files. It checks the format version, creates the tables and explains the errors.

The version is kept in the file's `PRAGMA user_version`, which is 0 in a new file.
"""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from twin.errors import SiteError
from twin.util.schema_version import too_new


@dataclass(frozen=True)
class SqliteFormat:
    """One kind of SQLite file."""

    version: int
    schema: str  # Two processes may create a file at once, so every statement must say IF NOT EXISTS.
    remedy: str  # This sentence tells the user what to do about a file that cannot be used.
    pragmas: tuple[str, ...] = ()  # They are applied to every connection.
    lock_timeout_s: float = 20.0
    migrations: Mapping[int, str] = field(default_factory=dict)  # the statements for each earlier version


_SIDE_FILES = ("-journal", "-wal", "-shm")
_LARGEST_CHECKED_BYTES = 100_000_000  # Checking each page of a larger file would delay a start by seconds.


def is_damaged(path: Path) -> bool:
    """Says whether a file is cut off or garbled. A full disk or a lock is no damage."""
    if not path.exists():
        return False
    try:
        with closing(sqlite3.connect(path)) as database:
            database.execute("SELECT count(*) FROM sqlite_master")  # which compares the size with the header
            size_bytes, (page_bytes,) = path.stat().st_size, database.execute("PRAGMA page_size").fetchone()
            if size_bytes % page_bytes:
                return True
            is_small = size_bytes <= _LARGEST_CHECKED_BYTES
            return is_small and database.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def set_aside(path: Path) -> Path:
    """Renames a damaged file to NAME.damaged, with the files that SQLite keeps beside it."""
    aside = path.with_name(f"{path.name}.damaged")
    for suffix in _SIDE_FILES:
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").replace(f"{aside}{suffix}")
    path.replace(aside).touch()
    return aside


def copy_database(path: Path, target: Path) -> None:
    """Copies a file as it was at one moment, even while another process writes to it."""
    try:
        with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(target)) as copy:
            source.backup(copy)
    except sqlite3.DatabaseError as error:
        raise OSError(f"{path}: {error}") from error


class SqliteFile:
    """An SQLite file of a known format.

    Each use has a connection of its own, so any thread may use the file. After `hold`, all uses share one
    connection, and the caller must let only one thread use it at a time.
    """

    def __init__(self, path: Path | str, file_format: SqliteFormat) -> None:
        self.path, self._format = path, file_format
        self._held: sqlite3.Connection | None = None

    @contextmanager
    def opened(self) -> Iterator[sqlite3.Connection]:
        """Connects, and gives a new file its tables. Any failure, in the block too, is a `SiteError`."""
        with self.explaining_errors(), self._connection() as database:
            self.create_tables(database)
            yield database

    def prepare(self) -> None:
        """Gives a new file its tables, and raises a `SiteError` if the file cannot be used."""
        with self.opened():
            pass

    def hold(self) -> None:
        """Prepares the file, and keeps one connection to it open until `close`."""
        with self.explaining_errors():
            self._held = self._connect()
        try:
            self.prepare()
        except SiteError:
            self.close()
            raise

    def close(self) -> None:
        if self._held:
            self._held.close()

    def has_tables(self) -> bool:
        """Says whether the file exists and has been given its tables. It creates nothing."""
        return self.version() > 0

    def version(self) -> int:
        """Returns the format of the file as it is, or 0 if it has no tables. It creates nothing."""
        if not Path(self.path).exists():
            return 0
        with self.explaining_errors(), self._connection() as database:
            return self._stored_version(database)

    def create_tables(self, database: sqlite3.Connection) -> None:
        """Gives a new file its tables, or migrates an older one, in one transaction that sets the version."""
        stored = self._stored_version(database)
        if script := self._format.migrations.get(stored) if stored else self._format.schema:
            version = self._format.version
            database.executescript(f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {version}; COMMIT;")

    def rows(self, query: str, *values: object) -> list[Any]:
        with self._connection() as database:
            return database.execute(query, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Commits when the block ends. It fails with an `OSError`, as any other write to the disk does."""
        try:
            with self._connection() as database, database:
                yield database
        except sqlite3.DatabaseError as error:
            raise OSError(f"{self.path}: {error}") from error

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Turns an error of SQLite's into a `SiteError` that names the file and the remedy."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise SiteError(f"{self.path} cannot be used: {error}. {self._format.remedy}") from error

    def _stored_version(self, database: sqlite3.Connection) -> int:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > self._format.version:
            raise too_new(self.path)
        return int(version)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        if self._held:
            yield self._held
        else:
            with closing(self._connect()) as database:
                yield database

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(self.path, timeout=self._format.lock_timeout_s, check_same_thread=False)
        try:
            for pragma in self._format.pragmas:
                database.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            database.close()
            raise
        return database
