"""Formats one point, or a table of points, in InfluxDB's line protocol."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

import polars as pl

Value = str | int | float | None

LINES_A_REQUEST = 5_000  # InfluxDB's documentation advises this size.

_LONGEST_TEXT = 4_000  # InfluxDB refuses a string of 64 kB.
# These are the characters that a tag cannot hold, or that start a variable or a template in Grafana.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\\$]|\[(?=\[)|\{(?=\{)|%(?=[0-9A-F]{2})")
_IN_TAGS = str.maketrans({",": r"\,", "=": r"\=", " ": r"\ "})
_IN_STRINGS = str.maketrans({"\\": r"\\", '"': r"\"", "\n": " ", "\r": " "})


def escape_name(name: str) -> str:
    """Percent-encodes what is unsafe in a user's name for InfluxDB and Grafana. Names stay distinct."""
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name)


def line(measurement: str, tags: Mapping[str, str], fields: Mapping[str, Value], time_ns: int) -> str:
    """Formats a point. Missing and infinite fields are left out, or InfluxDB would refuse all of it."""
    labels = "".join(f",{key}={_tag(tags[key])}" for key in sorted(tags))
    known = ",".join(f"{key}={text}" for key, value in fields.items() if (text := _field(value)))
    return f"{measurement}{labels} {known} {time_ns}"


def table_lines(measurement: str, table: pl.DataFrame, tags: Sequence[str]) -> Iterator[list[str]]:
    """Yields a line for each row whose first field is finite, in lists that each fill one request.

    The columns that are neither `time` nor `tags` are the fields.
    """
    if table.is_empty():
        return
    fields = [name for name in table.columns if name not in ("time", *tags)]
    pieces = [pl.lit(measurement)]
    for name in sorted(tags):
        pieces.append(
            pl.col(name).replace_strict({text: f",{name}={_tag(text)}" for text in table[name].unique()})
        )
    for name in fields:
        column, key = pl.col(name), f"{' ' if name == fields[0] else ','}{name}="
        if table[name].dtype == pl.String:
            pieces.append(
                column.replace_strict({text: f"{key}{_field(text)}" for text in table[name].unique()})
            )
        elif table[name].dtype.is_integer():
            pieces.append(pl.concat_str(pl.lit(key), column, pl.lit("i")))
        elif table[name].dtype == pl.Boolean:
            pieces.append(pl.concat_str(pl.lit(key), column))
        elif table[name].null_count() < len(table):
            pieces.append(pl.when(column.is_finite()).then(pl.concat_str(pl.lit(key), column)))
    whole_line = pl.concat_str(*pieces, pl.lit(" "), pl.col("time").cast(pl.Int64), ignore_nulls=True)
    for rows in table.filter(pl.col(fields[0]).is_finite()).iter_slices(LINES_A_REQUEST):
        yield rows.select(whole_line).to_series().to_list()


def _tag(name: str) -> str:
    return escape_name(name).translate(_IN_TAGS)


def _field(value: Value) -> str:
    if isinstance(value, str):
        return f'"{value[:_LONGEST_TEXT].translate(_IN_STRINGS)}"'
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return f"{value}i"
    return "" if value is None or not math.isfinite(value) else repr(float(value))
