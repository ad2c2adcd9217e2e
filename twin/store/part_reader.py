"""Reads the parts that hold a range, and passes over those that cannot be read, which it remembers."""

import logging
import time
from collections.abc import Callable, Collection, Iterable
from itertools import groupby
from pathlib import Path

import polars as pl

from twin.journal import packed_samples
from twin.store import parts, raw_parts
from twin.store.index import DAY_S, StoreIndex
from twin.store.losses import Loss
from twin.util.row_groups import row_groups

READ_ERRORS = (*packed_samples.READ_ERRORS, pl.exceptions.PolarsError, pl.exceptions.PanicException)

_ATTEMPTS = 3
_IN_RANGE = "SELECT path, batch FROM parts WHERE kind = ? AND last_ns >= ? AND first_ns < ? ORDER BY batch"
_OF_FILE = "SELECT kind, batch, path, first_ns, last_ns FROM parts WHERE path = ?"

log = logging.getLogger(__name__)


class PartReader:
    """Any thread may read, even while files are merged or removed."""

    def __init__(self, folder: Path, index: StoreIndex) -> None:
        self._folder, self._index = folder, index
        self.unreadable: dict[str, list[Loss]] = {}  # by path, until the store is next healed
        self.garbled: set[str] = set()  # those of them whose content is at fault, and not the system

    def scan(
        self, kind: parts.Kind, start_ns: int, end_ns: int, left_out: Collection[int]
    ) -> list[pl.LazyFrame]:
        """Returns at least the rows of a range, without the batches `left_out`. Call it within `collect`."""
        rows = [row for row in self._listed(kind, start_ns, end_ns) if row[1] not in left_out]
        frames = []
        for is_packed, run in groupby(rows, lambda row: parts.is_packed(row[0])):
            if not is_packed:
                frames.append(parts.scan(kind, [self._folder / path for path in dict(run)]))
                continue
            tables = (
                table
                for path, batch in run
                for table in raw_parts.read_packed(self._folder / path, batch, start_ns, end_ns)
            )
            frames.append(parts.as_frame(kind, tables).lazy())
        return frames

    def collect(
        self, kind: parts.Kind, start_ns: int, end_ns: int, query: Callable[[], pl.LazyFrame]
    ) -> pl.DataFrame:
        """Runs a query over a `scan` of this range, and again if a file has gone or is damaged."""
        for _ in range(_ATTEMPTS - 1):
            try:
                return query().collect()
            except READ_ERRORS:
                self.check(dict(self._listed(kind, start_ns, end_ns)))
        return query().collect()

    def check(self, paths: Iterable[str]) -> None:
        """Reads these files through, and notes those for which that fails."""
        for path in paths:
            try:
                self._read_through(path)
            except READ_ERRORS as error:
                # A file that has just been merged is no longer listed.
                if rows := self._index.rows(_OF_FILE, path):
                    log.warning("%s cannot be read (%s), and is left out.", self._folder / path, error)
                    self.unreadable[path] = [Loss._make((*row, time.time() / DAY_S)) for row in rows]
                    if not is_the_systems_fault(error):
                        self.garbled.add(path)

    def _listed(self, kind: parts.Kind, start_ns: int, end_ns: int) -> list[tuple[str, int]]:
        rows = self._index.rows(_IN_RANGE, parts.kind_name(kind), start_ns, end_ns)
        return [row for row in rows if row[0] not in self.unreadable]

    def _read_through(self, path: str) -> None:
        if parts.is_packed(path):
            for content in parts.contents_of(self._folder / path):
                packed_samples.read_batch(self._folder / path, content.batch)
            return
        for _ in row_groups(self._folder / path):
            pass


def is_the_systems_fault(error: BaseException) -> bool:
    """Whether a file could not be reached, which says nothing of its content."""
    return isinstance(error, MemoryError) or getattr(error, "errno", None) is not None
