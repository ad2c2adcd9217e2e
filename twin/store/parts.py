"""The store's Parquet files, called parts, and the conversion of results to their tables and back.

Every table is in long form: it has one row for each time and series that has a value. Only raw
samples are stored otherwise, once there are many: see `twin.journal.packed_samples`.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from models.outputs import DISPLACEMENT, Quantity
from streams.block import Block, Floats, Times, concatenate
from twin.config.sensors import Sensor
from twin.journal import packed_samples
from twin.journal.packed_samples import SampleGroup
from twin.results import CAVEAT_COLUMNS, PARTS, Estimates, Series, Wind
from twin.store.index import DAY_S
from twin.store.result_tables import TEXT, TIME, estimate_columns, estimate_schema, load_columns
from twin.util.atomic_write import atomic_write
from twin.util.state_codec import to_tagged

FORMAT_VERSION = 1  # of the tables; a packed file is told by its name

# What a part holds: samples, the stamps of those that lay in the future, wind, or one quantity's estimates.
Kind = Literal["raw", "refused", "wind"] | Quantity
Refused = tuple[str, Times]  # a sensor's name, and stamps as its logger sent them
Raw = tuple[tuple[Sensor, ...], Block]  # a logger's own columns, and the sensors that they belong to

_WIND_COLUMNS = ("x_m_s", "y_m_s", "speed_m_s", "gust_m_s", "mean_m_s")
_RAW_SCHEMA = pa.schema({"time": TIME, "sensor": TEXT, "column": TEXT, "value": pa.float64()})
_REFUSED_SCHEMA = pa.schema({"time": TIME, "sensor": TEXT})
_WIND_SCHEMA = pa.schema({"time": TIME, "sensor": TEXT} | dict.fromkeys(_WIND_COLUMNS, pa.float64()))
_DISPLAY_RESOLUTION = 1e-4  # in a quantity's display unit; the digits below it are noise
_CONTENTS_KEY = b"bridgetwin.batches"


class Content(NamedTuple):
    """What a file holds of one batch. Its footer lists these, so that the index can be rebuilt."""

    batch: int
    first_ns: int | None
    last_ns: int | None
    rows: int  # in long form
    stored_day: float


def kind_name(kind: Kind) -> str:
    """Returns the name of a kind's folder, which is also its `kind` in the table `parts`."""
    if not isinstance(kind, Quantity):
        return kind
    return "estimates" if kind == DISPLACEMENT else f"estimates_{kind.name}"


def schema_of(kind: Kind) -> pa.Schema:
    if isinstance(kind, Quantity):
        return estimate_schema(kind)
    return {"raw": _RAW_SCHEMA, "refused": _REFUSED_SCHEMA, "wind": _WIND_SCHEMA}[kind]


def resolution(quantity: Quantity) -> float:
    """Returns the step, in SI units, to which stored estimates are rounded: 0.06 µm for displacement.

    It is a power of two, so that the lowest bits of every value are 0. That halves the compressed size.
    """
    return 2.0 ** math.floor(math.log2(_DISPLAY_RESOLUTION / quantity.display_scale))


def decimal_places(quantity: Quantity) -> int:
    """Returns how many decimals of its SI unit a quantity is sent with as text: 7 for displacement."""
    return max(0, math.floor(-math.log10(resolution(quantity))))


def sample_groups(raws: Sequence[Raw]) -> list[SampleGroup]:
    """Joins the blocks that have the same sensors and columns."""
    blocks_by_layout: dict[tuple[tuple[str, ...], tuple[str, ...]], list[Block]] = defaultdict(list)
    readers_by_names = {}
    for sensors, block in raws:
        names = tuple(sensor.name for sensor in sensors)
        if names not in readers_by_names:
            readers_by_names[names] = readers_of(sensors)
        blocks_by_layout[names, block.channels].append(block)
    return [
        SampleGroup(
            names, tuple(pair for pair in readers_by_names[names] if pair[1] in channels), concatenate(blocks)
        )
        for (names, channels), blocks in blocks_by_layout.items()
    ]


def readers_of(sensors: Iterable[Sensor]) -> list[tuple[str, str]]:
    """Returns each sensor's name with each of its columns."""
    return [(sensor.name, column) for sensor in sensors for column in sensor.columns.values()]


def raw_tables(groups: Iterable[SampleGroup]) -> Iterator[pa.Table]:
    """Yields one table for each column, so that its regular stamps take no room and it can be read alone."""
    for _, readers, block in groups:
        for sensor, column in readers:
            values = block.values[:, block.channels.index(column)]
            present = ~np.isnan(values)
            labels = (_repeated(text, int(present.sum())) for text in (sensor, column))
            yield pa.table([block.time_ns[present], *labels, values[present]], schema=_RAW_SCHEMA)


def refused_tables(refused: Iterable[Refused]) -> Iterator[pa.Table]:
    """Yields one table for each sensor."""
    by_sensor: dict[str, list[Times]] = defaultdict(list)
    for sensor, time_ns in refused:
        by_sensor[sensor].append(time_ns)
    for sensor, pieces in by_sensor.items():
        time_ns = np.concatenate(pieces)
        yield pa.table([time_ns, _repeated(sensor, len(time_ns))], schema=_REFUSED_SCHEMA)


def estimate_tables(outputs: Sequence[Estimates], quantity: Quantity) -> Iterator[pa.Table]:
    """Yields the rounded rows of those of `outputs` that are of this quantity."""
    step = resolution(quantity)

    def rounded(values: Floats) -> Floats:
        return np.round(values / step) * step

    for estimates in joined(of_quantity(outputs, quantity)):
        loads: dict[str, Any] = {name: rounded(array) for name, array in estimates.load_columns.items()}
        stored = replace(
            estimates,
            value=rounded(estimates.value),
            std=rounded(estimates.std),
            parts={name: rounded(part) for name, part in estimates.parts.items()},
            **loads,
        )
        yield pa.table(estimate_columns(stored), schema=estimate_schema(quantity))


def wind_tables(winds: Sequence[Wind]) -> Iterator[pa.Table]:
    """Yields one table for each anemometer. All of `winds` must be of the same anemometers."""
    if not winds:
        return
    time_ns = np.concatenate([wind.time_ns for wind in winds])
    tagged_winds = [to_tagged(wind) for wind in winds]
    arrays = {name: np.concatenate([wind[name] for wind in tagged_winds]) for name in _WIND_COLUMNS}
    for column, sensor in enumerate(winds[0].sensors):
        present = np.isfinite(arrays["speed_m_s"][:, column])
        values = (pa.array(array[present, column], from_pandas=True) for array in arrays.values())
        label = _repeated(sensor, int(present.sum()))
        yield pa.table([time_ns[present], label, *values], schema=_WIND_SCHEMA)


def of_quantity(outputs: Iterable[Estimates], quantity: Quantity) -> list[Estimates]:
    return [estimates for estimates in outputs if estimates.quantity == quantity]


def joined(outputs: Iterable[Estimates]) -> Iterator[Estimates]:
    """Yields the same estimates in as few pieces as can hold them. A live monitor gives many small ones."""
    groups: dict[object, list[Estimates]] = defaultdict(list)
    for piece in outputs:
        layout = (piece.quantity, piece.series, tuple(piece.parts), tuple(piece.load_columns))
        groups[layout, piece.relative_to_ns, piece.delay_s, piece.version].append(piece)
    for pieces in groups.values():
        yield Estimates.joined([replace(piece, expected_std=None, dynamic_std=None) for piece in pieces])


def write(
    path: Path, schema: pa.Schema, tables: Iterable[pa.Table], contents: Sequence[Content] = ()
) -> None:
    """Writes a compressed Parquet file, which is whole and on the disk when this returns."""
    encodings = {TIME: "DELTA_BINARY_PACKED", pa.float64(): "BYTE_STREAM_SPLIT"}
    is_packed = schema == packed_samples.SCHEMA
    with (
        atomic_write(path, durable=True) as scratch,
        pq.ParquetWriter(
            scratch,
            schema,
            store_schema=False,  # so that readers see plain strings, not categories
            use_dictionary=[field.name for field in schema if field.type == TEXT],
            column_encoding={
                field.name: encodings[field.type] for field in schema if field.type in encodings
            },
            compression="none" if is_packed else "zstd",
            write_page_checksum=True,
            write_statistics=["batch"] if is_packed else True,
        ) as writer,
    ):
        writer.add_key_value_metadata({"bridgetwin.format": str(2 if is_packed else FORMAT_VERSION)})
        if contents:
            writer.add_key_value_metadata({_CONTENTS_KEY: json.dumps(contents)})
        for table in tables:
            writer.write_table(table)


def contents_of(path: Path) -> list[Content]:
    """Reads a part's footer. A part of format 1 lists nothing there, and is named after its one batch."""
    if listed := (pq.read_metadata(path).metadata or {}).get(_CONTENTS_KEY):
        return list(map(Content._make, json.loads(listed)))
    with pq.ParquetFile(path) as file:
        time_ns = file.read(["time"], use_threads=False)[0].to_numpy().view(np.int64)
    stored_day = path.stat().st_mtime / DAY_S
    return [Content(int(path.stem), int(time_ns.min()), int(time_ns.max()), len(time_ns), stored_day)]


def path_of(kind: str, contents: Sequence[Content], is_packed: bool = False) -> str:
    """Names a file after its batches, under the date of its earliest row, or else that of its storing."""
    first, last = contents[0], contents[-1]
    time_ns = round(first.stored_day * DAY_S * 1e9) if first.first_ns is None else first.first_ns
    batches = f"{first.batch:09}" if first is last else f"{first.batch:09}-{last.batch:09}"
    date = np.datetime64(time_ns, "ns").astype("datetime64[D]")
    return f"{kind}/{date}/{batches}{packed_samples.SUFFIX if is_packed else '.parquet'}"


def is_packed(path: Path | str) -> bool:
    return str(path).endswith(packed_samples.SUFFIX)


def scan(kind: Kind, paths: list[Path]) -> pl.LazyFrame:
    """Returns the rows of these parts. A column that was added after a part was written is null there."""
    schema = as_frame(kind, []).schema
    return pl.scan_parquet(
        paths, glob=False, hive_partitioning=False, schema=schema, missing_columns="insert"
    )


def as_frame(kind: Kind, tables: Iterable[pa.Table]) -> pl.DataFrame:
    """Returns the tables as they would read back from a part."""
    frame = pl.DataFrame(pa.concat_tables([schema_of(kind).empty_table(), *tables]))
    return frame.cast({pl.Categorical: pl.String})


def estimate_frame(outputs: Sequence[Estimates], quantity: Quantity = DISPLACEMENT) -> pl.DataFrame:
    """Returns those of `outputs` that are of this quantity, as they would read back from the store."""
    return as_frame(quantity, estimate_tables(outputs, quantity))


def to_estimates(table: pl.DataFrame, quantity: Quantity) -> Iterator[Estimates]:
    """Reverses `estimate_frame`."""
    for (delay_s, version), rows in table.group_by("delay_s", "version", maintain_order=True):
        zeros = rows.select("point", "axis", "relative_to").unique()
        if len(zeros) == zeros.n_unique(["point", "axis"]):
            yield _to_estimates(rows, quantity, delay_s, version)
        else:  # a provisional zero has changed, and one `Estimates` has only one for each series
            for _, rows_of_zero in rows.group_by("relative_to", maintain_order=True):
                yield _to_estimates(rows_of_zero, quantity, delay_s, version)


def _to_estimates(table: pl.DataFrame, quantity: Quantity, delay_s: float, version: str) -> Estimates:
    pivot = _Pivot(table, "point", "axis")
    caveats = pl.sum_horizontal(pl.col(name) * flag.value for name, flag in CAVEAT_COLUMNS.items())
    zeros = table.unique(["point", "axis"], keep="first", maintain_order=True)["relative_to"].cast(pl.Int64)
    part_columns = {part: table[quantity.column(part)] for part in PARTS}
    loads: dict[str, Any] = {
        name: pivot.to_array(table[name]) for name in load_columns(quantity) if table[name].count()
    }
    return Estimates(
        time_ns=pivot.time_ns,
        series=tuple(Series(*name) for name in pivot.names),
        value=pivot.to_array(table[quantity.column("value")]),
        std=pivot.to_array(table[quantity.column("std")]),
        parts={part: pivot.to_array(column) for part, column in part_columns.items() if column.count()},
        caveats=np.nan_to_num(pivot.to_array(table.select(caveats).to_series())).astype(np.uint8),
        relative_to_ns=tuple(zeros),
        delay_s=delay_s,
        version=version,
        quantity=quantity,
        hindsight=bool(table["hindsight"].any()),
        **loads,
    )


def to_wind(table: pl.DataFrame, bearing_deg: float | None) -> Wind:
    """Reverses `wind_tables`."""
    pivot = _Pivot(table, "sensor")
    x, y, speed, gust, mean = (pivot.to_array(table[name]) for name in _WIND_COLUMNS)
    return Wind(pivot.time_ns, tuple(name for (name,) in pivot.names), x, y, speed, gust, mean, bearing_deg)


def to_block(table: pl.DataFrame) -> Block:
    """Sets raw samples side by side. Where a column has several values with one stamp, each keeps a row."""
    repetition = pl.int_range(pl.len()).over("time", "column")
    blocks = []
    for _, rows in table.with_columns(repetition=repetition).group_by("repetition", maintain_order=True):
        pivot = _Pivot(rows, "column")
        blocks.append(
            Block(tuple(name for (name,) in pivot.names), pivot.time_ns, pivot.to_array(rows["value"]))
        )
    block = concatenate(blocks)
    return block.rows(np.argsort(block.time_ns, kind="stable"))


class _Pivot:
    """Turns the columns of a long table into arrays (times, names), where `keys` make up a name."""

    def __init__(self, table: pl.DataFrame, *keys: str) -> None:
        names = table.select(keys).unique(maintain_order=True)
        self.names = names.rows()
        numbered = table.select(keys).join(names.with_row_index(), on=keys, maintain_order="left")
        self._columns = numbered["index"].to_numpy()
        self.time_ns, self._rows = np.unique(stamps(table), return_inverse=True)

    def to_array(self, values: pl.Series) -> Floats:
        array = np.full((len(self.time_ns), len(self.names)), np.nan)
        array[self._rows, self._columns] = values.to_numpy()
        return array


def stamps(table: pl.DataFrame) -> Times:
    """Returns a table's `time` column in nanoseconds."""
    return table["time"].cast(pl.Int64).to_numpy()


def _repeated(text: str, rows: int) -> pa.Array:
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [text])
