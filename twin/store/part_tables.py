"""Reads samples, estimates and wind as tables: from the parts, from memory and from the revisions."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

import polars as pl
import pyarrow as pa

from models.outputs import DISPLACEMENT, Quantity
from twin.config.outputs import OUTPUT_KINDS
from twin.config.sensor_kinds import READING_QUANTITIES
from twin.monitor.period_statistics import PERIOD_NS
from twin.results import Series
from twin.store import parts
from twin.store.index import StoreIndex
from twin.store.journal_tail import JournalTail
from twin.store.part_reader import PartReader
from twin.store.revisions import FOLDER, Revisions
from twin.store.row_reader import RowReader
from twin.store.time_range import EARLIEST_NS, LATEST_NS, UTC_TIME

Content = Literal["raw", "estimates", "wind"]  # "estimates" are those of all quantities together


class PartTables(RowReader):
    """A long range is read in `windows` of about `window_cells` table cells each."""

    def __init__(self, folder: Path, index: StoreIndex, tail: JournalTail | None, window_cells: int) -> None:
        super().__init__(folder, index, tail)
        self.files, self.revisions = PartReader(folder, index), Revisions(folder / FOLDER)
        self._window_cells = window_cells

    def raw(
        self, start_ns: int = EARLIEST_NS, end_ns: int = LATEST_NS, with_repeats: bool = False
    ) -> pl.DataFrame:
        """Returns `time`, `sensor`, `column` and `value` in the logger's units, with or without repeats."""
        return self._read(
            "raw", start_ns, end_ns, lambda rows: rows if with_repeats else rows.unique(maintain_order=True)
        )

    def refused(self, start_ns: int = EARLIEST_NS, end_ns: int = LATEST_NS) -> pl.DataFrame:
        """Returns `time` and `sensor` of the samples whose stamps lay in the future when they came."""
        return self._read("refused", start_ns, end_ns, lambda rows: rows, live=True)

    def estimates(
        self,
        start_ns: int = EARLIEST_NS,
        end_ns: int = LATEST_NS,
        series: Series | None = None,
        quantity: Quantity = DISPLACEMENT,
        live: bool = False,
    ) -> pl.DataFrame:
        """Returns one quantity's best estimates, with the columns of its table from a replay.

        Those are the hindsight estimates where there are any. With `live` it gives what was said at the time.
        """

        def wanted(rows: pl.LazyFrame) -> pl.LazyFrame:
            rows = rows.with_columns(pl.col("hindsight").fill_null(False))
            return rows.filter(point=series.point, axis=series.axis) if series else rows

        return self._read(quantity, start_ns, end_ns, wanted, live)

    def wind(self, start_ns: int = EARLIEST_NS, end_ns: int = LATEST_NS) -> pl.DataFrame:
        return self._read("wind", start_ns, end_ns, lambda rows: rows)

    def span(self, content: Content = "estimates") -> tuple[int, int] | None:
        """Returns the first and the last time stored, or None if nothing is."""
        spans = [span for kind in _kinds(content) for span in self._spans(kind)]
        return (min(first for first, _ in spans), max(last for _, last in spans)) if spans else None

    def size_bytes(self, content: Content, start_ns: int, end_ns: int) -> int:
        """Returns the size of the files that hold a range."""
        query = "SELECT total(bytes) FROM parts WHERE kind = ? AND last_ns >= ? AND first_ns < ?"
        names = map(parts.kind_name, _kinds(content))
        return sum(int(self.index.rows(query, name, start_ns, end_ns)[0][0]) for name in names)

    def windows(self, content: Content, start_ns: int, end_ns: int) -> Iterator[tuple[int, int]]:
        """Cuts a range into consecutive ranges whose rows fit in memory."""
        query = "SELECT last_ns, rows * ? FROM parts WHERE kind = ? AND last_ns >= ? AND last_ns < ?"
        sizes: list[tuple[int, int]] = []
        for kind in _kinds(content):
            sizes += self.index.rows(
                query, len(parts.schema_of(kind)), parts.kind_name(kind), start_ns, end_ns - 1
            )
            # A revised period may have no live part to tell its size, so each fills a window.
            for period_ns in self.revisions.periods(kind, start_ns, end_ns - PERIOD_NS):
                sizes.append((period_ns + PERIOD_NS - 1, self._window_cells))
        window_cells = 0
        for last_ns, cells in sorted(sizes):
            window_cells += cells
            if window_cells >= self._window_cells and last_ns >= start_ns:
                yield start_ns, last_ns + 1
                start_ns, window_cells = last_ns + 1, 0
        yield start_ns, end_ns

    def _spans(self, kind: parts.Kind) -> list[tuple[int, int]]:
        """Returns the spans of time that the batches in memory and the files hold of one kind."""
        spans = [span for batch in self._unstored() if (span := batch.span(kind))]
        spans += filter(None, [self.revisions.span(kind)])
        # SQLite takes a lone minimum or maximum from an index, and reads every row for the two together.
        query = (
            "SELECT (SELECT min(first_ns) FROM parts WHERE kind = ?1), "
            "(SELECT max(last_ns) FROM parts WHERE kind = ?1)"
        )
        [(first_ns, last_ns)] = self.index.rows(query, parts.kind_name(kind))
        return spans if first_ns is None else [*spans, (first_ns, last_ns)]

    def _read(
        self,
        kind: parts.Kind,
        start_ns: int,
        end_ns: int,
        wanted: Callable[[pl.LazyFrame], pl.LazyFrame],
        live: bool = False,
    ) -> pl.DataFrame:
        """Returns what is `wanted` of one kind's rows in a range, in order of time."""
        table = self.files.collect(
            kind, start_ns, end_ns, lambda: wanted(self._scan(kind, start_ns, end_ns, live))
        )
        return table.sort("time", maintain_order=True)

    def _scan(self, kind: parts.Kind, start_ns: int, end_ns: int, live: bool = False) -> pl.LazyFrame:
        """Returns the rows of one kind in a range, from the files, from memory and from the revisions."""
        unstored = self._unstored()  # first, so that a batch that is being stored is seen once
        # Samples are read from both, since repeats are dropped and a damaged journal may have fewer.
        left_out = set() if kind == "raw" else {batch.number for batch in unstored}
        frames = self.files.scan(kind, start_ns, end_ns, left_out)

        tables: list[pa.Table] = []
        for batch in (batch.near(start_ns, end_ns) for batch in unstored):
            if (span := batch.span(kind)) and span[0] < end_ns and span[1] >= start_ns:
                tables += batch.tables(kind)
        frames.append(parts.as_frame(kind, tables).lazy())
        start, end = (pl.lit(time_ns).cast(UTC_TIME) for time_ns in (start_ns, end_ns))
        table = pl.concat(frames) if live else self.revisions.over(pl.concat(frames), kind, start_ns, end_ns)
        return table.filter(pl.col("time").is_between(start, end, closed="left"))


def _kinds(content: Content) -> list[parts.Kind]:
    return [*OUTPUT_KINDS, *READING_QUANTITIES] if content == "estimates" else [content]
