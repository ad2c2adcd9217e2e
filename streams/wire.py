"""The binary message in which blocks of samples cross Kafka. docs/reference/formats.md gives its layout."""

import struct
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streams.block import Block, RawBlock
from streams.errors import MessageError
from streams.readers.missing import blank_marks
from streams.sources.message import LAST_NS, MOST_RECORDS, check_rate, check_size

MAGIC = b"BTWB"
FORMAT_VERSION = 1

_HEADER = struct.Struct("<4sHH")  # the magic bytes, the version and the number of blocks
_BLOCK_HEADER = struct.Struct("<IHBB")  # rows, columns, whether the stamps are even, and bytes a value
_TEXT = struct.Struct("<H")  # the number of bytes of a text
_MESSAGE_BYTES = 900_000  # This is within the 1 MB that a broker accepts by default.
_FIX = "Write it as docs/reference/formats.md describes."


def encode(raw_blocks: Sequence[RawBlock]) -> Iterator[bytes]:
    """Yields as few messages as can hold the samples. `decode` gives back exactly the same values."""
    blocks: list[bytes] = []
    size_bytes = 0
    for block in (packed for raw in raw_blocks for packed in _pack(raw)):
        if blocks and (size_bytes + len(block) > _MESSAGE_BYTES or len(blocks) == MOST_RECORDS):
            yield _message(blocks)
            blocks, size_bytes = [], 0
        blocks.append(block)
        size_bytes += len(block)
    if blocks:
        yield _message(blocks)


def decode(message: bytes, missing: Sequence[float | str] = ()) -> list[RawBlock]:
    """Reads a message, in memory proportional to its size. `missing` are a site's marks for no value."""
    check_size(len(message))
    cursor = _Cursor(message)
    magic, version, count = _HEADER.unpack(cursor.take(_HEADER.size))
    if magic != MAGIC:
        raise MessageError(f"The message does not start with {MAGIC.decode()}. {_FIX}")
    if version != FORMAT_VERSION:
        raise MessageError(
            f"The message is of format {version}, and this bridgetwin reads {FORMAT_VERSION}. Upgrade it."
        )
    if not 0 < count <= MOST_RECORDS:
        raise MessageError(f"The message has {count:,} blocks. Send from 1 to {MOST_RECORDS:,}.")
    raw_blocks = [check_rate(_unpack(cursor, missing)) for _ in range(count)]
    if cursor.bytes_left:
        raise MessageError(
            f"The message goes on for {cursor.bytes_left:,} bytes after its last block. {_FIX}"
        )
    return raw_blocks


def _message(blocks: list[bytes]) -> bytes:
    return b"".join([_HEADER.pack(MAGIC, FORMAT_VERSION, len(blocks)), *blocks])


def _pack(raw: RawBlock) -> Iterator[bytes]:
    """Yields the binary blocks of a raw block, which is cut so that each fits in a message."""
    if not (channels := raw.block.channels):
        return
    units = raw.units or (None,) * len(channels)
    texts = [raw.origin]
    for channel, unit in zip(channels, units, strict=True):
        texts += [channel, unit or ""]
    encoded_texts = [text.encode(errors="replace") for text in texts]
    names = b"".join(_TEXT.pack(len(text)) + text for text in encoded_texts)
    rows_a_block = max(1, (_MESSAGE_BYTES - len(names)) // (8 + 8 * len(channels)))
    for start in range(0, len(raw.block), rows_a_block):
        block = raw.block.rows(slice(start, start + rows_a_block))
        steps_ns = np.diff(block.time_ns)
        is_even = len(steps_ns) > 1 and bool((steps_ns == steps_ns[0]).all())
        stamps = np.array([block.time_ns[0], steps_ns[0]]) if is_even else block.time_ns
        with np.errstate(over="ignore"):
            single = block.values.astype("<f4")
        is_lossless = np.array_equal(single, block.values, equal_nan=True)
        values = single if is_lossless else block.values.astype("<f8")
        head = _BLOCK_HEADER.pack(len(block), len(channels), is_even, values.itemsize)
        yield b"".join([head, names, stamps.astype("<i8").tobytes(), values.tobytes()])


def _unpack(cursor: "_Cursor", missing: Sequence[float | str]) -> RawBlock:
    rows, columns, is_even, value_bytes = _BLOCK_HEADER.unpack(cursor.take(_BLOCK_HEADER.size))
    if not (rows and columns and is_even in (0, 1) and value_bytes in (4, 8)):
        raise MessageError(
            f"The block at byte {cursor.position - _BLOCK_HEADER.size} has an invalid header. {_FIX}"
        )
    origin, *texts = (cursor.text() for _ in range(1 + 2 * columns))
    stamps = cursor.array("<i8", 2 if is_even else rows)
    with np.errstate(invalid="ignore"):  # A signalling NaN would otherwise warn when it is widened.
        values = cursor.array(f"<f{value_bytes}", rows * columns).astype(np.float64).reshape(rows, columns)
    first_ns, step_ns = int(stamps[0]), int(stamps[-1])
    ends_ns = (
        (first_ns, first_ns + (rows - 1) * step_ns) if is_even else (int(stamps.min()), int(stamps.max()))
    )
    if min(ends_ns) < 0 or max(ends_ns) >= LAST_NS:
        raise MessageError(f"{origin:.200}: a stamp is not from 1970 to 2200. Give nanoseconds since 1970.")
    time_ns = first_ns + step_ns * np.arange(rows) if is_even else stamps.astype(np.int64)
    block = Block(tuple(texts[::2]), time_ns, blank_marks(values, missing))
    return RawBlock(origin, block, tuple(unit or None for unit in texts[1::2]))


class _Cursor:
    """Reads a message from front to back, and refuses to read past its end."""

    def __init__(self, message: bytes) -> None:
        self._message, self.position = memoryview(message), 0

    @property
    def bytes_left(self) -> int:
        return len(self._message) - self.position

    def take(self, size_bytes: int) -> memoryview:
        if size_bytes > self.bytes_left:
            raise MessageError(f"The message is cut off after {len(self._message):,} bytes. Send it whole.")
        self.position += size_bytes
        return self._message[self.position - size_bytes : self.position]

    def text(self) -> str:
        try:
            return str(self.take(_TEXT.unpack(self.take(_TEXT.size))[0]), "utf-8")
        except UnicodeDecodeError:
            raise MessageError(f"The name that ends at byte {self.position} is not UTF-8. {_FIX}") from None

    def array(self, kind: DTypeLike, count: int) -> NDArray[np.number]:
        return np.frombuffer(self.take(count * np.dtype(kind).itemsize), kind)
