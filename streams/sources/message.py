"""The JSON message in which samples come over MQTT and HTTP. docs/how-to/inputs.md describes it."""

import time
import zlib
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import chain, islice
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from pydantic_core import from_json, to_json

from streams.block import SECOND_NS, Block, Floats, RawBlock, Times, concatenate
from streams.errors import MessageError
from streams.readers.columns import fold, parse_heading
from streams.readers.missing import blank_marks, missing_words
from streams.readers.options import ReadOptions
from streams.sources.nested_json import JsonPaths, flattened
from streams.timing.rate_limit import rate_problem

LARGEST_BYTES = 4_000_000
LARGEST_UNPACKED_BYTES = 16_000_000
MOST_RECORDS = 10_000
# Parsed JSON takes far more memory than its text, so these are counted in the text first.
MOST_CELLS, MOST_CONTAINERS = 4_000_000, 500_000

_GZIP_MAGIC = b"\x1f\x8b"
_UTF8_BOM = b"\xef\xbb\xbf"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The years 1980 and 2200. A Unix time lies between them in only one unit, which is how its unit is found.
_FIRST_S, _LAST_S = 315_532_800, 7_258_118_400
LAST_NS = _LAST_S * SECOND_NS
_UNIX_UNITS_NS = (SECOND_NS, 1_000_000, 1000, 1)
_TIME_KEYS = ("time", "timestamp", "time_ns")
_LONGEST_NAME = 300
_SEVERAL_DEVICES = (
    "an earlier one has the same columns and time but other tags, so they seem to be different devices. "
    'Name the tag that tells them apart in the [[source]] table, such as json = { file = "tags.device" }.'
)
_SEND_LESS = "Send fewer samples at a time."


class TooLarge(MessageError):
    """A message is past one of the limits."""


class MessageReader:
    """Reads the `columns` named, in any of their spellings, and ignores all else in a message."""

    def __init__(self, columns: Sequence[str], options: ReadOptions, paths: JsonPaths | None = None) -> None:
        self._paths = paths
        self._wanted = {_normalised_name(name) for name in columns}
        self._zone, self._missing = ZoneInfo(options.timezone), options.missing
        self._missing_words = missing_words(options.missing)

    def read(self, payload: bytes, origin: str) -> list[RawBlock]:
        """Returns a block for each file and set of columns. `origin` is the default for `file`."""
        try:
            message = from_json(_countable(_decompressed(payload)).removeprefix(_UTF8_BOM))
        except MessageError:
            raise
        except ValueError as error:
            raise MessageError(f"The message is not JSON: {error}. Send it whole, in UTF-8.") from None
        items = message if isinstance(message, list) else [message]
        records = list(
            islice(chain.from_iterable(flattened(item, self._paths) for item in items), MOST_RECORDS + 1)
        )
        if len(records) > MOST_RECORDS:
            raise TooLarge(f"The message has over {MOST_RECORDS:,} records. {_SEND_LESS}")
        grouped: dict[tuple[str, tuple[str, ...]], list[Block]] = defaultdict(list)
        tags_at: dict[tuple[object, ...], object] = {}
        for number, record in enumerate(records, 1):
            try:
                if not isinstance(record, dict):
                    raise MessageError('it is not an object. Send one such as {"time": ..., "Acc_Z": ...}.')
                if block := self._block(record):
                    series, tags = (str(record.get("file", origin)), block.channels), record.get("tags")
                    # Telegraf tells devices apart by tags alone, and one device has one value at a time.
                    if tags and tags_at.setdefault((series, *block.time_ns[:1].tolist()), tags) != tags:
                        raise MessageError(_SEVERAL_DEVICES)
                    grouped[series].append(block)
            except MessageError as error:
                raise MessageError(f"Record {number} of the message: {error}") from None
        if not grouped:
            raise MessageError(
                "The message has no samples of the site's columns. Name them as the site file does, "
                "and if they are nested, give their path under json in the [[source]] table."
            )
        return [check_rate(RawBlock(file, concatenate(blocks))) for (file, _), blocks in grouped.items()]

    def _block(self, record: dict[str, Any]) -> Block | None:
        columns = {
            name: self._values(name, given)
            for name, given in record.items()
            if _normalised_name(name[:_LONGEST_NAME]) in self._wanted
        }
        if not columns:
            return None
        time_ns = self._times(record, rows=len(next(iter(columns.values()))))
        for name, values in columns.items():
            if len(values) != len(time_ns):
                raise MessageError(
                    f'"{name}" has {len(values)} values for {len(time_ns)} times. '
                    "Give each column as many, with null for none, or add rate_hz to a single time."
                )
        return Block(
            tuple(columns), time_ns, blank_marks(np.column_stack(list(columns.values())), self._missing)
        )

    def _values(self, name: str, given: object) -> Floats:
        cells = given if isinstance(given, list) else [given]
        kinds = set(map(type, cells))
        if str in kinds:
            blank = self._missing_words
            cells = [
                None if isinstance(cell, str) and cell.strip().lower() in blank else cell for cell in cells
            ]
        try:
            if kinds <= {float, int, str, type(None)}:
                return np.array(cells, np.float64)
        except (ValueError, OverflowError):
            pass
        raise MessageError(f'"{name}" is not a number or a list of numbers. Use null where there is none.')

    def _times(self, record: dict[str, Any], rows: int) -> Times:
        keys = {name.lower(): name for name in record}
        key = next((name for name in _TIME_KEYS if name in keys), None)
        if key is None:
            raise MessageError('it has no "time". Add one, as ISO 8601 text or a Unix time.')
        given = record[keys[key]]
        stamps = given if isinstance(given, list) else [given]
        read_stamp = _exact_ns if key == "time_ns" else self._stamp_ns
        try:
            time_ns = np.array([read_stamp(stamp) for stamp in stamps], np.int64)
        except (ValueError, OverflowError):
            raise MessageError(
                f'"{key}" is not a time from 1980 to 2200. Write "2027-01-31T12:00:00.25Z" or a Unix time.'
            ) from None
        if isinstance(given, list) or "rate_hz" not in keys:
            return time_ns
        rate_hz = record[keys["rate_hz"]]
        if type(rate_hz) not in (int, float) or not 1e-6 <= rate_hz <= 1e6 or rows / rate_hz > 1e8:
            raise MessageError('"rate_hz" is not a rate. Give the samples per second, above 0.')
        return np.asarray(time_ns[0] + np.round(np.arange(rows) * (SECOND_NS / rate_hz)).astype(np.int64))

    def _stamp_ns(self, given: object) -> int:
        """Reads ISO 8601 text, or a Unix time in s, ms, µs or ns. Raises `ValueError` for all else."""
        number = self._iso_to_microseconds(given) if isinstance(given, str) else given
        units_ns = (1000,) if isinstance(given, str) else _UNIX_UNITS_NS
        if isinstance(number, int | float):
            for unit_ns in units_ns:
                time_ns = number * unit_ns
                if _FIRST_S * SECOND_NS <= time_ns < LAST_NS:
                    # A float holds today's date only to a quarter of a microsecond, so it is rounded to one.
                    return time_ns if isinstance(time_ns, int) else 1000 * round(time_ns / 1000)
        raise ValueError

    def _iso_to_microseconds(self, text: str) -> int:
        moment = datetime.fromisoformat(text)
        if moment.tzinfo is None:
            # When the clocks go back, an hour occurs twice. Live data means the occurrence nearer to now.
            occurrences = (moment.replace(tzinfo=self._zone, fold=number) for number in (0, 1))
            moment = min(occurrences, key=lambda occurrence: abs(occurrence.timestamp() - time.time()))
        return (moment - _EPOCH) // timedelta(microseconds=1)


def _exact_ns(given: object) -> int:
    if type(given) is int and 0 <= given < LAST_NS:
        return given
    raise ValueError


def encode(raw_blocks: Sequence[RawBlock]) -> bytes:
    """Returns a message that reads back as exactly these samples."""
    records = [
        {"file": raw.origin, "time_ns": raw.block.time_ns.tolist()}
        | dict(zip(raw.block.channels, raw.block.values.T.tolist(), strict=True))
        for raw in raw_blocks
    ]
    return to_json(records, inf_nan_mode="null")


def check_size(size_bytes: int) -> None:
    """Raises `TooLarge` for a message that is over the limit."""
    if size_bytes > LARGEST_BYTES:
        raise TooLarge(f"The message is larger than {LARGEST_BYTES // 10**6} MB. {_SEND_LESS}")


def check_rate(raw: RawBlock) -> RawBlock:
    """Returns the block, or raises `TooLarge` if it is sampled too fast."""
    if problem := rate_problem(raw.block.time_ns):
        raise TooLarge(f"{raw.origin:.200}: {problem}")
    return raw


def _countable(text: bytes) -> bytes:
    if len(text) > MOST_CONTAINERS and (
        text.count(b",") > MOST_CELLS or text.count(b"[") + text.count(b"{") > MOST_CONTAINERS
    ):
        limits = f"{MOST_CELLS:,} values, or {MOST_CONTAINERS:,} lists and objects"
        raise TooLarge(f"The message has over {limits}. {_SEND_LESS}")
    return text


def _decompressed(payload: bytes) -> bytes:
    check_size(len(payload))
    if not payload.startswith(_GZIP_MAGIC):
        return payload
    decompressor = zlib.decompressobj(wbits=31)
    try:
        text = decompressor.decompress(payload, LARGEST_UNPACKED_BYTES + 1)
    except zlib.error as error:
        raise MessageError(f"The message's gzip is damaged ({error}). Send it again.") from None
    if len(text) > LARGEST_UNPACKED_BYTES:
        raise TooLarge(f"The message unpacks to more than {LARGEST_UNPACKED_BYTES // 10**6} MB. {_SEND_LESS}")
    if not decompressor.eof or decompressor.unused_data:
        raise MessageError("The message's gzip is cut off, or more follows it. Send one whole gzip stream.")
    return text


@lru_cache(maxsize=8192)
def _normalised_name(heading: str) -> str:
    return fold(parse_heading(heading).name)
