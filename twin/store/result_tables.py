"""The long-form result tables, written as results stream by. See docs/reference/outputs.md."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from models.outputs import DISPLACEMENT, Quantity
from streams.block import Floats, Times
from streams.times import iso
from twin.config.details import STRESS
from twin.results import CAVEAT_COLUMNS, LOAD_COLUMNS, PARTS, AlarmEvent, Estimates, Results, Series
from twin.store.indicators import COLUMNS as INDICATOR_COLUMNS
from twin.store.indicators import indicator_rows
from twin.util.atomic_write import atomic_write
from twin.util.formatting import spreadsheet_text

FORMAT_VERSION = "1"
_ROW_GROUP_CELLS = 2_200_000
_ROW_GROUP_BATCHES = 1_000  # a batch costs some kilobytes however few rows it has

TIME = pa.timestamp("ns", "UTC")
TEXT = pa.dictionary(pa.int32(), pa.string())
_KEY_FIELDS = (("time", TIME), ("point", TEXT), ("axis", TEXT))
TRUTH_SCHEMA = pa.schema([*_KEY_FIELDS, ("value_m", pa.float64())])
INDICATOR_SCHEMA = pa.schema(
    dict.fromkeys(INDICATOR_COLUMNS, TEXT)
    | {"time": TIME, "value": pa.float64(), "std": pa.float64(), "hindsight": pa.bool_()}
)
ALARM_COLUMNS = (
    "time",
    "rule",
    "level",
    "event",
    "subject",
    "message",
    "operator",
    "shelved",
    "id",
    "alarm_id",
)

# The values of the column `method`. Bit i of an index into this list says whether PARTS[i] is present.
_METHODS = [
    "+".join(part for bit, part in enumerate(PARTS) if present >> bit & 1)
    for present in range(2 ** len(PARTS))
]


def load_columns(quantity: Quantity) -> tuple[str, ...]:
    """Returns the columns of the response to load, which only displacement has."""
    return LOAD_COLUMNS if quantity == DISPLACEMENT else ()


@cache
def estimate_schema(quantity: Quantity) -> pa.Schema:
    """Returns the columns of a quantity's table. Those that hold the quantity end in its SI unit."""
    return pa.schema(
        [
            *_KEY_FIELDS,
            *((quantity.column(stem), pa.float64()) for stem in ("value", "std", *PARTS)),
            ("method", TEXT),
            *((name, pa.bool_()) for name in CAVEAT_COLUMNS),
            ("relative_to", TIME),
            ("delay_s", pa.float64()),
            ("version", TEXT),
            *((name, pa.float64()) for name in load_columns(quantity)),
            ("hindsight", pa.bool_()),
        ]
    )


def place_column(quantity: Quantity) -> str:
    """Returns the name that the column `point` has in a replay's or an export's table."""
    return "detail" if quantity == STRESS else "point"


@cache
def _file_schema(quantity: Quantity) -> pa.Schema:
    return estimate_schema(quantity).set(1, pa.field(place_column(quantity), TEXT))


class ResultWriter(ExitStack):
    """Writes `alarms.csv` into a folder, and a table for each quantity, such as `displacement.parquet`.

    Displacement and each of `quantities` get a table even if they have no estimate. No file takes its name
    until all are complete, so a run that fails leaves the earlier run's files as they were.
    """

    def __init__(
        self, folder: Path, quantities: Iterable[Quantity] = (), row_group_cells: int = _ROW_GROUP_CELLS
    ) -> None:
        super().__init__()
        self._folder = folder
        self._quantities = (DISPLACEMENT, *quantities)
        self._row_group_cells = row_group_cells
        self._tables: dict[str, RowGroups] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            # The stacks unwind in reverse, so every file is closed before the first is renamed.
            self._staged_files = stack.enter_context(ExitStack())
            self._open_files = stack.enter_context(ExitStack())
            scratch = self._staged_files.enter_context(atomic_write(self._folder / "alarms.csv"))
            self._alarms = csv.writer(
                self._open_files.enter_context(scratch.open("w", newline="", encoding="utf-8"))
            )
            self._alarms.writerow(ALARM_COLUMNS)
            for quantity in self._quantities:
                self._table(quantity.name, _file_schema(quantity))
            self.push(stack.pop_all())
        return self

    def write(self, results: Results) -> None:
        for estimates in results.outputs:
            table = self._table(estimates.quantity.name, _file_schema(estimates.quantity))
            table.append(estimate_columns(estimates))
        if results.indicators:
            columns = zip(*indicator_rows(results.indicators), strict=True)
            self._table("indicators", INDICATOR_SCHEMA).append(
                [
                    pa.array(*pair, from_pandas=True)
                    for pair in zip(columns, INDICATOR_SCHEMA.types, strict=True)
                ]
            )
        self._alarms.writerows(map(alarm_row, results.alarms))

    def _table(self, name: str, schema: pa.Schema) -> "RowGroups":
        """Returns the writer of a table, which is opened on first use."""
        if name not in self._tables:
            scratch = self._staged_files.enter_context(atomic_write(self._folder / f"{name}.parquet"))
            writer = parquet_writer(scratch, schema, row_group_cells=self._row_group_cells)
            self._tables[name] = self._open_files.enter_context(writer)
        return self._tables[name]


class RowGroups:
    """Gathers batches into large row groups, because a reader holds the footer that lists them all."""

    def __init__(self, writer: pq.ParquetWriter, row_group_cells: int) -> None:
        self._writer = writer
        self._row_group_cells = row_group_cells
        self._batches: list[pa.RecordBatch] = []
        self._rows = 0

    def append(self, columns: list[pa.Array]) -> None:
        self._batches.append(pa.record_batch(columns, schema=self._writer.schema))
        self._rows += len(columns[0])
        if self._rows * len(columns) >= self._row_group_cells or len(self._batches) >= _ROW_GROUP_BATCHES:
            self.flush()

    def flush(self) -> None:
        if self._rows:
            self._writer.write_table(pa.Table.from_batches(self._batches).combine_chunks())
        self._batches, self._rows = [], 0


@contextmanager
def parquet_writer(
    path: Path, schema: pa.Schema, own_format: bool = True, row_group_cells: int = _ROW_GROUP_CELLS
) -> Iterator[RowGroups]:
    """Opens a Parquet file for rows that arrive in pieces.

    Without `own_format` the file bears no format version, and is read as a logger's file would be.
    """
    with pq.ParquetWriter(
        path,
        schema,
        store_schema=False,  # so that readers see plain strings, not categories
        use_dictionary=[field.name for field in schema if field.type == TEXT or field.name == "delay_s"],
        column_encoding={field.name: "DELTA_BINARY_PACKED" for field in schema if field.type == TIME},
        compression="none",  # the rest is noisy floats, which do not compress
        write_statistics=["time"],
    ) as writer:
        if own_format:
            writer.add_key_value_metadata({"bridgetwin.format": FORMAT_VERSION})
        groups = RowGroups(writer, row_group_cells)
        yield groups
        groups.flush()


class _LongForm:
    """Turns the cells of a (times, series) array that hold a value into rows, in time order.

    NumPy does the work, because Arrow's kernels take longer to import than a short replay takes to write.
    """

    def __init__(self, time_ns: Times, series: Sequence[Series], value: Floats) -> None:
        self._present = ~np.isnan(value)
        self.series_index = self.pick(np.arange(len(series), dtype=np.int32))
        self.columns = [
            pa.array(self.pick(time_ns[:, None]), TIME),
            self._label([point for point, _ in series]),
            self._label([axis for _, axis in series]),
            pa.array(self.pick(value), pa.float64()),
        ]

    def pick(self, array: NDArray[Any]) -> NDArray[Any]:
        """Returns a copy of these cells from any array that broadcasts to (times, series)."""
        whole = np.broadcast_to(array, self._present.shape)
        return whole.flatten() if self._present.all() else whole[self._present]

    def _label(self, by_series: list[str]) -> pa.Array:
        labels, codes = np.unique(np.array(by_series, object), return_inverse=True)
        indices = codes.astype(np.int32)[self.series_index]
        return pa.DictionaryArray.from_arrays(indices, pa.array(labels, pa.string()))


def truth_columns(time_ns: Times, series: Sequence[Series], value_m: Floats) -> list[pa.Array]:
    """Returns the columns of `TRUTH_SCHEMA` for `value_m` (times, series)."""
    return _LongForm(time_ns, series, value_m).columns


def estimate_columns(estimates: Estimates) -> list[pa.Array]:
    """Returns the columns of `estimate_schema`."""
    cells = _LongForm(estimates.time_ns, estimates.series, estimates.value)
    rows = len(cells.series_index)
    parts = {part: cells.pick(estimates.parts[part]) for part in PARTS if part in estimates.parts}
    method = np.zeros(rows, np.int32)
    for part, values in parts.items():
        method |= (~np.isnan(values)).view(np.uint8) << PARTS.index(part)
    zero_ns = np.array(estimates.relative_to_ns, "datetime64[ns]")[cells.series_index]
    caveats = cells.pick(estimates.caveats)
    return [
        *cells.columns,
        _nullable(cells.pick(estimates.std)),
        *(_nullable(parts[part]) if part in parts else pa.nulls(rows, pa.float64()) for part in PARTS),
        pa.DictionaryArray.from_arrays(method, _METHODS),
        *(pa.array(caveats & caveat.value != 0) for caveat in CAVEAT_COLUMNS.values()),
        pa.array(zero_ns, TIME),
        pa.array(np.full(rows, estimates.delay_s), pa.float64()),
        pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [estimates.version]),
        *(
            _nullable(cells.pick(estimates.load_columns.get(name, np.array(np.nan))))
            for name in load_columns(estimates.quantity)
        ),
        pa.array(np.full(rows, estimates.hindsight)),
    ]


def _nullable(values: Floats) -> pa.Array:
    return pa.array(values, pa.float64(), from_pandas=True)  # which means only that NaN is null


def alarm_row(alarm: AlarmEvent) -> list[str]:
    """Returns the `ALARM_COLUMNS`."""
    texts = (alarm.rule, alarm.level, alarm.event, alarm.subject, alarm.message, alarm.operator)
    escaped = map(spreadsheet_text, texts)
    return [iso(alarm.time_ns, "ms"), *escaped, str(alarm.shelved).lower(), alarm.id, alarm.alarm_id]
