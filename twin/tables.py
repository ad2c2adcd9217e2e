"""The long-form result tables, written as results stream by. docs/outputs.md lists their columns."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from streams.block import Floats, Times
from twin.results import PARTS, AlarmEvent, Caveat, Estimates, Results, Series
from twin.staging import staged

FORMAT_VERSION = "1"
ROW_GROUP_ROWS = 131_072
ROW_GROUP_BATCHES = 1_000  # a batch costs some kilobytes however few rows it has

_TIME = pa.timestamp("ns", "UTC")
_TEXT = pa.dictionary(pa.int32(), pa.string())
TRUTH_SCHEMA = pa.schema({"time": _TIME, "point": _TEXT, "axis": _TEXT, "value_m": pa.float64()})
DISPLACEMENT_SCHEMA = pa.schema(
    [
        *TRUTH_SCHEMA,
        ("std_m", pa.float64()),
        *((f"{part}_m", pa.float64()) for part in PARTS),
        ("method", _TEXT),
        *((name.lower(), pa.bool_()) for name in Caveat.__members__),
        ("relative_to", _TIME),
        ("delay_s", pa.float64()),
        ("version", _TEXT),
    ]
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

# Bit i of an index into this list says whether PARTS[i] is present.
_METHODS = [
    "+".join(part for bit, part in enumerate(PARTS) if present >> bit & 1)
    for present in range(2 ** len(PARTS))
]
FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")


class _Writer:
    """A context manager around the files that `_open` puts on a stack."""

    def _open(self, stack: ExitStack) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._open(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._stack.__exit__(kind, error, trace)


class ResultWriter(_Writer):
    """Writes `displacement.parquet` and `alarms.csv` into a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _open(self, stack: ExitStack) -> None:
        # Both are staged before either is opened, so both are complete before either is renamed.
        alarms = stack.enter_context(staged(self._folder / "alarms.csv"))
        displacement = stack.enter_context(staged(self._folder / "displacement.parquet"))
        self._displacement = stack.enter_context(_parquet(displacement, DISPLACEMENT_SCHEMA))
        self._alarms = csv.writer(stack.enter_context(alarms.open("w", newline="", encoding="utf-8")))
        self._alarms.writerow(ALARM_COLUMNS)

    def write(self, results: Results) -> None:
        for estimates in results.estimates:
            self._displacement.append(displacement_columns(estimates))
        self._alarms.writerows(map(alarm_row, results.alarms))


class TruthWriter(_Writer):
    """Writes a simulation's true displacement."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def _open(self, stack: ExitStack) -> None:
        self._truth = stack.enter_context(_parquet(stack.enter_context(staged(self._path)), TRUTH_SCHEMA))

    def write(self, time_ns: Times, series: Sequence[Series], value_m: Floats) -> None:
        """`value_m` is (times, series)."""
        self._truth.append(_Cells(time_ns, series, value_m).columns)


class _RowGroups:
    """Gathers batches of any size into row groups that are worth their overhead."""

    def __init__(self, writer: pq.ParquetWriter) -> None:
        self._writer = writer
        self._batches: list[pa.RecordBatch] = []
        self._rows = 0

    def append(self, columns: list[pa.Array]) -> None:
        self._batches.append(pa.record_batch(columns, schema=self._writer.schema))
        self._rows += len(columns[0])
        if self._rows >= ROW_GROUP_ROWS or len(self._batches) >= ROW_GROUP_BATCHES:
            self.flush()

    def flush(self) -> None:
        if self._rows:
            self._writer.write_table(pa.Table.from_batches(self._batches).combine_chunks())
        self._batches, self._rows = [], 0


@contextmanager
def _parquet(path: Path, schema: pa.Schema) -> Iterator[_RowGroups]:
    with pq.ParquetWriter(
        path,
        schema,
        store_schema=False,  # so that readers see plain strings, not categories
        use_dictionary=[field.name for field in schema if field.type == _TEXT or field.name == "delay_s"],
        column_encoding={field.name: "DELTA_BINARY_PACKED" for field in schema if field.type == _TIME},
        compression="none",  # the rest is noisy floats, which do not compress
        write_statistics=["time"],
    ) as writer:
        writer.add_key_value_metadata({"bridgetwin.format": FORMAT_VERSION})
        groups = _RowGroups(writer)
        yield groups
        groups.flush()


class _Cells:
    """The cells of a (times, series) array that hold a value, as rows in time order."""

    def __init__(self, time_ns: Times, series: Sequence[Series], value_m: Floats) -> None:
        self._present = ~np.isnan(value_m)
        series_index = np.arange(len(series), dtype=np.int32)
        self.series_index = self.pick(series_index)
        self.columns = [
            pa.array(self.pick(time_ns[:, None]), _TIME),
            self._label([one.point for one in series]),
            self._label([one.axis for one in series]),
            pa.array(self.pick(value_m), pa.float64()),
        ]

    def pick(self, array: NDArray[Any]) -> NDArray[Any]:
        """A copy of these cells from any array that broadcasts to (times, series)."""
        return np.broadcast_to(array, self._present.shape)[self._present]

    def _label(self, by_series: list[str]) -> pa.Array:
        return pa.array(by_series, pa.string()).dictionary_encode().take(self.series_index)


def displacement_columns(estimates: Estimates) -> list[pa.Array]:
    cells = _Cells(estimates.time_ns, estimates.series, estimates.value_m)
    rows = len(cells.series_index)
    parts = [
        _nullable(cells.pick(estimates.parts_m[part]))
        if part in estimates.parts_m
        else pa.nulls(rows, pa.float64())
        for part in PARTS
    ]
    method = np.zeros(rows, np.int32)
    for bit, part in enumerate(parts):
        method |= part.is_valid().to_numpy(zero_copy_only=False).view(np.uint8) << bit
    caveats = cells.pick(estimates.caveats)
    return [
        *cells.columns,
        _nullable(cells.pick(estimates.std_m)),
        *parts,
        pa.DictionaryArray.from_arrays(method, _METHODS),
        *(pa.array(caveats & caveat.value != 0) for caveat in Caveat),
        pa.array(estimates.relative_to_ns, _TIME).take(cells.series_index),
        pa.array(np.full(rows, estimates.delay_s), pa.float64()),
        pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [estimates.version]),
    ]


def _nullable(values: Floats) -> pa.Array:
    return pa.array(values, pa.float64(), from_pandas=True)  # which means only that NaN is null


def alarm_row(alarm: AlarmEvent) -> list[str]:
    time = np.datetime_as_string(np.datetime64(alarm.time_ns, "ns"), unit="ms", timezone="UTC")
    texts = (alarm.rule, alarm.level, alarm.event, alarm.subject, alarm.message, alarm.operator)
    inert = (f"'{text}" if FORMULA.match(text) else text for text in texts)
    return [str(time), *inert, str(alarm.shelved).lower(), alarm.id, alarm.alarm_id]
