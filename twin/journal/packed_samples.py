"""Packed files hold the one lasting copy of each sample, which both the store and the journal read.

Such a file is Parquet, with a row group for each batch and a row for each `SampleGroup`. Each row describes
itself and has a checksum, so the rows of a file that has lost its end can still be found.
"""

import io
import json
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streams.block import Block
from twin.journal import integer_codec, number_codec
from twin.journal.framing import frame_record, join_pieces, read_records, split_pieces
from twin.util.row_groups import row_groups

SUFFIX = ".packed.parquet"
SCHEMA = pa.schema({"batch": pa.int64(), "packed_samples": pa.large_binary()})
# What reading raises for a file that is missing, cut off or garbled.
READ_ERRORS = (OSError, pa.ArrowException, ValueError)

_MARK = b"bridgetwin samples\n"


class SampleGroup(NamedTuple):
    """All the blocks of one batch that have the same sensors and columns, joined in order of arrival."""

    sensors: tuple[str, ...]
    readers: tuple[tuple[str, str], ...]  # each sensor with each of its columns that the block has
    block: Block

    @property
    def sample_count(self) -> int:
        counts = dict(zip(self.block.channels, (~np.isnan(self.block.values)).sum(axis=0), strict=True))
        return sum(int(counts[column]) for _, column in self.readers)


def to_table(batch: int, groups: Iterable[SampleGroup]) -> pa.Table:
    rows = [_MARK + frame_record(_pack(batch, group)) for group in groups]
    return pa.table([[batch] * len(rows), rows], schema=SCHEMA)


def read_batch(path: Path, batch: int) -> list[SampleGroup]:
    """Returns the groups of one batch, or none if the file is of other batches."""
    groups = []
    for table in row_groups(path, lambda number: number == batch):
        for row in table["packed_samples"].to_pylist():
            if not (record := _record_at(io.BytesIO(row), 0)):
                raise ValueError("a checksum is wrong")
            groups.append(_unpack(record))
    return groups


def find_batch(folder: Path, batch: int) -> list[SampleGroup]:
    """Reads a batch from whichever file of a date's folder has it. Names give the first and last batch."""
    for _ in range(2):  # a file may be merged into another between the listing and the reading
        for path in sorted(folder.glob(f"[0-9]*{SUFFIX}")):
            first, _, last = path.name.removesuffix(SUFFIX).partition("-")
            try:
                if int(first) <= batch <= int(last or first) and (groups := read_batch(path, batch)):
                    return groups
            except READ_ERRORS:
                continue
    return []


def salvage(path: Path) -> Iterator[tuple[int, SampleGroup]]:
    """Yields every group of a damaged file that is still whole, with its batch."""
    content, offset = path.read_bytes(), -1
    file = io.BytesIO(content)
    while (offset := content.find(_MARK, offset + 1)) >= 0:
        if record := _record_at(file, offset):
            yield _head(record)["batch"], _unpack(record)


def _record_at(file: io.BytesIO, offset: int) -> bytes | None:
    file.seek(offset + len(_MARK))
    return next(read_records(file), None)


def _head(record: bytes) -> Any:
    return json.loads(next(split_pieces(record)))


def _pack(batch: int, group: SampleGroup) -> bytes:
    """Writes a JSON head, the stamps, and for each column the places of its NaNs and then its arrays."""
    block, methods = group.block, []
    pieces = [integer_codec.compress(block.time_ns)]
    for values in block.values.T:
        is_missing = np.isnan(values)
        method, arrays = number_codec.encode(values[~is_missing])
        methods.append((method, len(arrays)))
        pieces += [np.packbits(is_missing).tobytes() if is_missing.any() else b"", *arrays]
    head = {"sensors": group.sensors, "readers": group.readers, "columns": block.channels, "methods": methods}
    return join_pieces([json.dumps({"batch": batch} | head).encode(), *pieces])


def _unpack(record: bytes) -> SampleGroup:
    pieces = split_pieces(record)
    head, time_ns = json.loads(next(pieces)), integer_codec.decompress(next(pieces))
    values = np.full((len(head["columns"]), len(time_ns)), np.nan)
    for column, (method, array_count) in zip(values, head["methods"], strict=True):
        bits = np.frombuffer(next(pieces), np.uint8)
        present = np.unpackbits(bits, count=len(time_ns)) == 0 if len(bits) else slice(None)
        column[present] = number_codec.decode(method, list(islice(pieces, array_count)))
    readers = tuple((sensor, column) for sensor, column in head["readers"])
    return SampleGroup(tuple(head["sensors"]), readers, Block(tuple(head["columns"]), time_ns, values.T))
