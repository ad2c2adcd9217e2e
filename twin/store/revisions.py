"""The files of the hindsight estimates, which take the place of the live ones when the store is read.

Each ten-minute period has a Parquet file for each kind, and a summary with its extremes, statistics and
indicators. They are named after the period, and a later revision replaces them. The live parts stay.

A day's small files are later merged into one of each kind. A period's own file always outranks that.
"""

import json
import logging
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pyarrow as pa

from streams.block import SECOND_NS
from twin.monitor.period_statistics import PERIOD_NS
from twin.store import parts
from twin.store.batch import StoreBatch
from twin.store.index import DAY_S
from twin.store.part_reader import READ_ERRORS
from twin.store.records import RowsByTable
from twin.store.result_tables import TIME
from twin.util.row_groups import row_groups

FOLDER = "revised"
SUMMARY = "summary"  # the kind of file that holds a period's rows for the index

_MERGED = "day"  # in a file's name, in place of a period's hour and minute
_FILE = re.compile(rf"(\d{{4}}|{_MERGED})\.\w+\.parquet")
_NAME_FORMAT = "%Y-%m-%d/%H%M"
_LAST_NAMED_NS = 2**62
_SUMMARY_SCHEMA = pa.schema({"time": TIME, "rows_by_table": pa.string()})

log = logging.getLogger(__name__)


class Revisions:
    """The revised periods in one folder. Any thread may read.

    A file's footer has a `Content` for each of its periods, whose `batch` is the period's start.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def write(self, start_ns: int, batch: StoreBatch) -> None:
        """Writes the estimates and the wind of the period that begins at `start_ns`."""
        for kind in batch.kinds():
            if span := batch.span(kind):
                tables = list(batch.tables(kind))
                content = parts.Content(start_ns, *span, sum(map(len, tables)), time.time() / DAY_S)
                parts.write(
                    self._path(start_ns, parts.kind_name(kind)), parts.schema_of(kind), tables, [content]
                )

    def write_summary(self, start_ns: int, until_ns: int, rows_by_table: RowsByTable) -> None:
        """Writes a period's rows for the index. Its results go as far as `until_ns`."""
        table = pa.table([[start_ns], [json.dumps(rows_by_table)]], schema=_SUMMARY_SCHEMA)
        content = parts.Content(start_ns, start_ns, until_ns - 1, 1, time.time() / DAY_S)
        parts.write(self._path(start_ns, SUMMARY), _SUMMARY_SCHEMA, [table], [content])

    def sizes(self) -> dict[str, int]:
        """Returns the size of each file, by its path within the folder."""
        sizes = {}
        for day in self.folder.glob("[0-9]*/"):
            with suppress(FileNotFoundError, NotADirectoryError), os.scandir(day) as files:
                for file in (file for file in files if _FILE.fullmatch(file.name)):
                    sizes[f"{day.name}/{file.name}"] = file.stat().st_size
        return sizes

    def periods(self, kind: parts.Kind, start_ns: int, end_ns: int) -> list[int]:
        """Returns the starts of the revised periods that reach into a range."""
        return sorted(self._files(parts.kind_name(kind), start_ns, end_ns))

    def spans(self, start_ns: int, end_ns: int) -> list[tuple[int, int]]:
        """Returns the parts of a range that have been revised."""
        spans: list[tuple[int, int]] = []
        files = sorted(self._files(SUMMARY, start_ns, end_ns).items())
        for period_ns, path in files:
            until_ns = period_ns + PERIOD_NS
            # Only the newest can end before its period does.
            if period_ns == files[-1][0] and (span := _span_of(path, period_ns)):
                until_ns = span[1] + 1
            first_ns = spans.pop()[0] if spans and spans[-1][1] == period_ns else max(period_ns, start_ns)
            if first_ns < until_ns:
                spans.append((first_ns, min(until_ns, end_ns)))
        return spans

    def span(self, kind: parts.Kind) -> tuple[int, int] | None:
        """Returns the first and the last time of one kind, or None if there is none."""
        first, last = (next(self._spans(kind, newest_first), None) for newest_first in (False, True))
        return first and last and (first[0], last[1])

    def over(self, live: pl.LazyFrame, kind: parts.Kind, start_ns: int, end_ns: int) -> pl.LazyFrame:
        """Returns the live rows of a range, with those of the revised periods in their place."""
        periods_by_path = defaultdict(list)
        for period_ns, path in self._files(parts.kind_name(kind), start_ns, end_ns).items():
            periods_by_path[path].append(period_ns)
        tables = [table for path, periods in periods_by_path.items() for table in _read(path, periods)]
        if not tables:
            return live
        lasts_ns = sorted(int(parts.stamps(table).max()) for table in tables)
        covered_until_ns = {last_ns - last_ns % PERIOD_NS: last_ns for last_ns in lasts_ns}
        time_ns = pl.col("time").cast(pl.Int64)
        until_ns = (time_ns - time_ns % PERIOD_NS).replace_strict(covered_until_ns, default=None)
        unrevised = live.filter(until_ns.is_null() | (time_ns > until_ns))
        return pl.concat([unrevised, *(table.lazy() for table in tables)], how="diagonal")

    def _spans(self, kind: parts.Kind, newest_first: bool) -> Iterator[tuple[int, int]]:
        for day in sorted(self.folder.glob("[0-9]*/"), reverse=newest_first):
            for period_ns, path in sorted(
                _files_of(day, parts.kind_name(kind)).items(), reverse=newest_first
            ):
                if span := _span_of(path, period_ns):
                    yield span

    def _path(self, start_ns: int, kind_name: str) -> Path:
        return self.folder / f"{_name(start_ns)}.{kind_name}.parquet"

    def _files(self, kind_name: str, start_ns: int, end_ns: int) -> dict[int, Path]:
        """Returns the file that holds each of the periods that reach into a range."""
        first, last = _name(start_ns)[:10], _name(end_ns - 1)
        return {
            period_ns: path
            for day in self.folder.glob("[0-9]*/")
            if first <= day.name <= last
            for period_ns, path in _files_of(day, kind_name).items()
            if start_ns - PERIOD_NS < period_ns < end_ns
        }


def periods_of(name: str) -> range:
    """Returns the starts of the periods that a file may hold, from its path within the folder."""
    clock, count = ("0000", DAY_S * SECOND_NS // PERIOD_NS) if name == merged_name(name) else (name[11:15], 1)
    first_ns = round(datetime.fromisoformat(f"{name[:10]}T{clock}Z").timestamp()) * SECOND_NS
    return range(first_ns, first_ns + count * PERIOD_NS, PERIOD_NS)


def merged_name(name: str) -> str:
    """Returns the path of the day's file into which this one is merged."""
    return f"{name[:10]}/{_MERGED}.{name.partition('.')[2]}"


def read_periods(path: Path, periods_ns: list[int]) -> Iterator[pa.Table]:
    return row_groups(path, lambda time_ns: time_ns - time_ns % PERIOD_NS in periods_ns)


def _read(path: Path, periods_ns: list[int]) -> list[pl.DataFrame]:
    try:
        try:
            tables = list(read_periods(path, periods_ns))
        except FileNotFoundError:  # It has just been merged.
            tables = list(read_periods(_merged_path(path), periods_ns))
    except READ_ERRORS as error:
        log.warning("%s cannot be read (%s), so the live estimates are given in its place.", path, error)
        return []
    return list(map(pl.DataFrame, tables))


def _files_of(day: Path, kind_name: str) -> dict[int, Path]:
    # The periods' own files are listed first, since a merge removes them last.
    paths = day.glob(f"[0-9][0-9][0-9][0-9].{kind_name}.parquet")
    own = {periods_of(f"{day.name}/{path.name}")[0]: path for path in paths}
    merged = day / f"{_MERGED}.{kind_name}.parquet"
    return {content.batch: merged for content in _contents(merged)} | own


def _span_of(path: Path, period_ns: int) -> tuple[int, int] | None:
    for content in _contents(path) or _contents(_merged_path(path)):
        if content.batch == period_ns and content.first_ns is not None and content.last_ns is not None:
            return content.first_ns, content.last_ns
    return None


def _contents(path: Path) -> list[parts.Content]:
    with suppress(*READ_ERRORS):  # Healing names a file that is missing or damaged.
        return parts.contents_of(path)
    return []


def _merged_path(path: Path) -> Path:
    return path.with_name(f"{_MERGED}.{path.name.partition('.')[2]}")


def _name(time_ns: int) -> str:
    time_s = min(max(time_ns, 0), _LAST_NAMED_NS) // SECOND_NS
    return datetime.fromtimestamp(time_s, UTC).strftime(_NAME_FORMAT)
