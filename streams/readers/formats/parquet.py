"""Parquet files, read a page at a time so that the size of a row group does not matter."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streams.readers.columns import Header
from streams.readers.containers import check_unpacked
from streams.readers.files import File
from streams.readers.options import ReadOptions
from streams.readers.table import LONGEST_CELL, Batch, Cells
from streams.readers.tabular import TableRecording
from streams.readers.traces import BLOCK_VALUES

_BUFFER_BYTES = 1 << 16
_PROBED_ROWS = 16
_TEXT_BYTES = 32_000_000  # that are decoded at a time
_COPIES_OF_A_CELL = 8


class ParquetRecording(TableRecording):
    format = "parquet"
    place_word = "row"

    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        self._repeated_text: list[str] = []
        self._most_rows = BLOCK_VALUES  # in one batch
        with self._open() as parquet:
            self._fields = list(parquet.schema_arrow)
            self._check_size(parquet)
            if b"bridgetwin.format" in (parquet.metadata.metadata or {}):  # our own export needs no settings
                self.options = ReadOptions()
        self.header = Header([field.name for field in self._fields], [_unit(field) for field in self._fields])
        self._survey(self._first_batch([i for i, field in enumerate(self._fields) if _is_flat(field.type)]))

    def _check_size(self, parquet: Any) -> None:
        """Runs of equal values take no room, so a tiny file can decode to any size.

        Text that is stored once, in a dictionary, is also read that way, and is measured by its first rows.
        """
        groups = [parquet.metadata.row_group(i) for i in range(parquet.metadata.num_row_groups)]
        chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
        size = sum(max(chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)
        check_unpacked(self.file, size)
        text = [chunk for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
        # All of a chunk may be one cell, which reading copies several times.
        longest_cell = max((chunk.total_uncompressed_size for chunk in text), default=0)
        check_unpacked(self.file, longest_cell, copies=_COPIES_OF_A_CELL)

        by_differences = [chunk for chunk in text if "DELTA_BYTE_ARRAY" in chunk.encodings]
        size = self._measure_differences(parquet, by_differences, size) if by_differences else size
        in_dictionaries = {chunk.path_in_schema for chunk in text if "DICTIONARY" in "".join(chunk.encodings)}
        in_deltas = {chunk.path_in_schema for chunk in text if "DELTA" in "".join(chunk.encodings)}
        self._repeated_text = sorted(in_dictionaries - in_deltas)
        flat = [
            field.name for field in self._fields if field.name in self._repeated_text and _is_flat(field.type)
        ]
        with self._open() as file:
            batches = file.iter_batches(_PROBED_ROWS, columns=flat, use_threads=False) if flat else iter(())
            if first := next(batches, None):
                first_bytes = sum(_cut_text(column).nbytes for column in first.columns)
                check_unpacked(self.file, size + first_bytes * parquet.metadata.num_rows // len(first))

    def _measure_differences(self, parquet: Any, chunks: Sequence[Any], size: int) -> int:
        """Adds the size of text that is stored as its differences from the row before, by reading it through.

        Any row may be as long as its whole chunk, so only a few are read at a time.
        """
        longest = {chunk.path_in_schema: chunk.total_uncompressed_size for chunk in sorted(chunks, key=_size)}
        rows = max(1, _TEXT_BYTES // sum(longest.values()))
        for batch in parquet.iter_batches(rows, columns=list(longest), use_threads=False):
            size += batch.nbytes
            self._most_rows = min(
                self._most_rows, max(rows, _TEXT_BYTES * len(batch) // max(batch.nbytes, 1))
            )
            check_unpacked(self.file, size)
        return size

    def batches(self, positions: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Batch]:
        for position in positions:
            if not _is_flat((field := self._fields[position]).type):
                raise self.error(f"column {field.name} holds {field.type}. Store one number in each cell.")
        names = list(dict.fromkeys(self._fields[position].name for position in positions))
        # Columns of one name all come back, in the file's order.
        nth = {i: [field.name for field in self._fields[:i]].count(self._fields[i].name) for i in positions}
        rows = min(max(1000, BLOCK_VALUES // max(len(names), 4)), self._most_rows)
        first_row = 0
        with self._open() as file:
            for batch in file.iter_batches(rows, columns=names, use_threads=False):
                indices = batch.schema.get_all_field_indices
                cells = {i: _cells(batch.column(indices(self._fields[i].name)[nth[i]])) for i in nth}
                if len(batch):
                    yield Batch(first_row, first_row + 1 + np.arange(len(batch)), cells)
                first_row += len(batch)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with (
            self.file.decoding("Parquet file", (pa.ArrowException, OSError, UnicodeDecodeError)),
            self.file.on_disk() as path,
            pq.ParquetFile(
                path, buffer_size=_BUFFER_BYTES, pre_buffer=False, read_dictionary=self._repeated_text
            ) as file,
        ):
            yield file


def _unit(field: Any) -> str | None:
    if pa.types.is_timestamp(field.type) and field.type.tz:
        return "UTC"  # whatever zone it is shown in, Arrow stores UTC
    if pa.types.is_duration(field.type):
        return str(field.type.unit)
    metadata = field.metadata or {}
    return str(metadata.get(b"unit", metadata.get(b"units", b"")).decode(errors="replace"))


def _is_flat(kind: Any) -> bool:
    return not (pa.types.is_nested(kind) or "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType))


def _size(chunk: Any) -> int:
    return int(chunk.total_uncompressed_size)


def _cut_text(array: Any) -> Any:
    """Writes out a column that was read as a dictionary, with no text longer than `LONGEST_CELL`."""
    if not pa.types.is_dictionary(array.type):
        return array
    values = array.dictionary
    if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
        import pyarrow.compute as pc

        values = pc.utf8_slice_codeunits(values, 0, LONGEST_CELL)
    return values.take(array.indices)


def _cells(array: Any) -> Cells:
    array = _cut_text(array)
    kind = array.type
    if pa.types.is_timestamp(kind):
        stamps = array.to_numpy(zero_copy_only=False)
        in_range = np.abs(stamps.astype("datetime64[Y]").view(np.int64)) < 230 if kind.unit != "ns" else True
        return np.where(in_range, stamps.astype("datetime64[ns]"), np.datetime64("NaT", "ns"))
    if pa.types.is_duration(kind):
        array = array.view(pa.int64())
    elif pa.types.is_boolean(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
        array = array.cast(pa.float64())
    elif not (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
        import polars as pl

        return pl.Series(array.cast(pa.large_string()))
    return np.asarray(array.to_numpy(zero_copy_only=False))
