"""Reads the store's SQLite tables, together with the rows that are still on their way there."""

import json
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from models.outputs import Quantity
from twin import assessments
from twin.config.indicators import INDICATOR_KINDS
from twin.results import AlarmEvent, Capture, Indicator, SensorHealth, Statistics
from twin.store.batch import StoreBatch
from twin.store.index import StoreIndex
from twin.store.indicators import COLUMNS as INDICATOR_COLUMNS
from twin.store.indicators import indicator_rows, stored_indicators
from twin.store.journal_tail import JournalTail
from twin.store.time_range import EARLIEST_NS, LATEST_NS, UTC_TIME
from twin.store.writer import StoreWriter
from twin.util.state_codec import from_tagged, to_tagged

_FIGURES = ("count", "mean", "std", "low", "high")
_STATISTICS_SCHEMA = pl.Schema(
    dict.fromkeys(("start", "end"), pl.Int64)
    | dict.fromkeys(("of", "name", "component"), pl.String)
    | {name: pl.Int64 if name == "count" else pl.Float64 for name in _FIGURES}
)
_INDICATOR_SCHEMA = pl.Schema(
    dict.fromkeys(INDICATOR_COLUMNS, pl.String)
    | {"time": pl.Int64, "value": pl.Float64, "std": pl.Float64, "hindsight": pl.Int8}
)


class RowReader(StoreWriter):
    """`tail` is for a reader beside the service, whose unstored batches are only in the journal."""

    def __init__(self, folder: Path, index: StoreIndex, tail: JournalTail | None) -> None:
        super().__init__(folder, index)
        self._tail = tail

    def statistics(self, start_ns: int = EARLIEST_NS, end_ns: int = LATEST_NS) -> pl.DataFrame:
        """Returns the statistics of the ten-minute periods that start in the range."""
        unstored = [row for batch in self._unstored() for row in batch.statistic_rows()]
        query = 'SELECT start_ns, end_ns, "of", name, component, count, mean, std, low, high FROM statistics'
        stored = self.index.rows(f"{query} WHERE start_ns >= ? AND start_ns < ?", start_ns, end_ns)
        key = ("start", "of", "name", "component")
        return (
            pl.DataFrame(stored + unstored, _STATISTICS_SCHEMA, orient="row")
            .filter(pl.col("start").is_between(start_ns, end_ns, closed="left"))
            .unique(key, keep="last")
            .sort(key)
            .fill_nan(None)
            .cast(dict.fromkeys(("start", "end"), UTC_TIME))
        )

    def indicators(
        self, start_ns: int = EARLIEST_NS, end_ns: int = LATEST_NS, live: bool = False
    ) -> pl.DataFrame:
        """Returns `time`, `quantity`, `point`, `component`, `value`, `std`, their SI `unit` and `hindsight`.

        They are those of a revision where there is one. With `live` it gives what was said at the time.
        """
        unstored = [row for batch in self._unstored() for row in indicator_rows(batch.indicators)]
        key = INDICATOR_COLUMNS[:4]
        return (
            pl.DataFrame(
                stored_indicators(self.index, start_ns, end_ns, live) + unstored,
                _INDICATOR_SCHEMA,
                orient="row",
            )
            .filter(pl.col("time").is_between(start_ns, end_ns, closed="left"))
            .unique(key, keep="last")
            .sort(key)
            .fill_nan(None)
            .cast({"time": UTC_TIME, "hindsight": pl.Boolean})
        )

    def events(
        self,
        start_ns: int = EARLIEST_NS,
        end_ns: int = LATEST_NS,
        limit: int | None = None,
        matching: Mapping[str, str] | None = None,
    ) -> list[AlarmEvent]:
        """Returns the alarm history, in the order in which it happened. `limit` keeps the newest events.

        `matching` gives the values that some of their fields must have, by their stored names.
        """
        wanted = dict(matching or {})
        with self._lock:
            unstored = self._events.copy()
        unstored = [
            event
            for event in (*(self._tail.read()[1] if self._tail else ()), *unstored)
            if start_ns <= event.time_ns < end_ns and wanted.items() <= to_tagged(event).items()
        ]
        fields = "AND json_extract(event, '$.' || ?) = ? " * len(wanted)
        query = (
            f"SELECT event FROM events WHERE time_ns >= ? AND time_ns < ? {fields}ORDER BY rowid DESC LIMIT ?"
        )
        rows = self.index.rows(query, start_ns, end_ns, *chain(*wanted.items()), limit or -1)
        stored = [from_tagged(AlarmEvent, json.loads(text)) for (text,) in reversed(rows)]
        # The journal's events are the newest, and may be in the table too.
        unstored_ids = {event.id for event in unstored}
        events = [event for event in stored if event.id not in unstored_ids]
        events += {event.id: event for event in unstored}.values()
        return events[-limit:] if limit else events

    def health(self, start_ns: int = EARLIEST_NS, end_ns: int = LATEST_NS) -> list[SensorHealth]:
        """Returns the changes of the sensors' states."""
        unstored = [change for batch in self._unstored() for change in batch.health]
        query = "SELECT time_ns, sensor, state, reason FROM health WHERE time_ns >= ? AND time_ns < ?"
        stored = [SensorHealth(*row) for row in self.index.rows(f"{query} ORDER BY rowid", start_ns, end_ns)]
        return [change for change in dict.fromkeys(stored + unstored) if start_ns <= change.time_ns < end_ns]

    def captures(self) -> list[Capture]:
        unstored = [capture for batch in self._unstored() for capture in batch.captures]
        rows = self.index.rows("SELECT id, start_ns, end_ns, reason FROM captures ORDER BY start_ns")
        stored = [Capture(*row) for row in rows]
        return list({capture.id: capture for capture in stored + unstored}.values())

    def _unstored(self) -> list[StoreBatch]:
        return [*(self._tail.read()[0] if self._tail else ()), *super()._unstored()]


def to_indicators(table: pl.DataFrame) -> Iterator[Indicator]:
    quantities = {quantity.name: quantity for quantity in (*INDICATOR_KINDS, *assessments.QUANTITIES)}
    rows = table.cast({"time": pl.Int64}).with_columns(pl.col("value", "std").fill_null(np.nan)).iter_rows()
    for time_ns, name, point, component, value, std, unit, hindsight in rows:
        quantity = quantities.get(name) or Quantity(name, unit, unit, 1)
        yield Indicator(time_ns, quantity, point, component, value, std, hindsight=hindsight)


def to_statistics(table: pl.DataFrame) -> Iterator[Statistics]:
    in_ns = table.cast(dict.fromkeys(("start", "end"), pl.Int64))
    for (start_ns, end_ns, of), rows in in_ns.group_by("start", "end", "of", maintain_order=True):
        count, mean, std, low, high = (rows[name].to_numpy() for name in _FIGURES)
        names = tuple(rows.select("name", "component").rows())
        yield Statistics(start_ns, end_ns, of, names, count, mean, std, low, high)
