"""Reads the rows of delimited text, in chunks of whole lines."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TextIO

import numpy as np
import polars as pl

from streams.block import Block
from streams.readers.recording import NoRows
from streams.readers.table import Batch, Cells
from streams.readers.tabular import TableRecording
from streams.readers.time_axis import TimeAxis

HEAD_CHARACTERS = 1 << 18
_LONGEST_LINE = 1 << 20
_PADDING = "\0\x1a"  # left by a power cut, or by DOS
_PADDING_AT_LINE_ENDS = re.compile(f"(?m)^[{_PADDING}]+|(?<![{_PADDING}])[{_PADDING}]++$")
_SKIP = "\x01"  # stands in for a comment or blank line, so that line numbers stay right
_COMMENT = r"(?:#(?!N/A|NV|DIV/0!|[A-Z]+!)|//|%)[^\n]*"
_SPACED_CELL = re.compile(r'"[^"]*"|[^\s"]+')
_ROWS_TO_JUDGE_WIDTH = 20


def split_line(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [cell.strip('"') for cell in _SPACED_CELL.findall(line)]
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def without_cut_line(text: str, separator: str, width: int) -> str:
    """Drops an unfinished last line: one with fewer cells, or a shorter last cell, than all before it."""
    if text.endswith("\n"):
        return text
    *earlier, last = text[-HEAD_CHARACTERS:].split("\n")[-200:]
    rows = [split_line(line, separator) for line in earlier if line.strip()]
    cells = split_line(last, separator)
    widths = [len(row[-1].lstrip("-")) for row in rows if len(row) == len(cells) and row[-1]]
    cut = (
        len(cells) < min(map(len, rows), default=width)
        or last.count('"') % 2
        or (len(widths) >= _ROWS_TO_JUDGE_WIDTH and 0 < len(cells[-1].lstrip("-")) < min(widths))
        or (cells and re.fullmatch(r"[-+]?[\d.,]+[eE][-+]?", cells[-1]))
    )
    return text.removesuffix(last) if cut else text + "\n"


class TextRecording(TableRecording):
    """A table in a text file. A subclass sets `header`, `separator` and `header_lines`."""

    encoding: str
    separator: str
    header_lines: int
    _usual_cells = 1
    _growing_axis: TimeAxis | None = None
    _chunk_characters = 1 << 22

    def batches(self, positions: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Batch]:
        first_row, first_line = 0, self.header_lines + 1
        for text in self._chunks():
            if batch := self._batch(text, positions, numeric, first_line, first_row):
                yield batch
            first_row += len(batch)
            first_line += text.count("\n")

    def appended(
        self, data: bytes, wanted: dict[str, int], first_line: int, first_row: int, may_wait: bool
    ) -> tuple[list[Block], int, int | None]:
        """Parses the lines that a growing file has gained.

        Returns their samples, the number of rows used, and the first line that is left for the next call. If
        `may_wait`, those are the rows under the last of coarse stamps, since more of them may follow.
        """
        text = _unpadded(data.decode(self.encoding, "replace").replace("\r\n", "\n"))
        text = without_cut_line(text, self.separator, len(self.header.headings))
        batch = self._batch(text, *self._to_read(wanted), first_line, first_row)
        self._clock.look_again()
        axis = self._growing_axis = self._growing_axis or TimeAxis(self)
        series = self._series(batch, wanted) if batch else []
        waiting = [
            int(rows.places[rows.last_stamp_from() if axis.is_coarse or rows.shows_its_clock() else 0])
            for rows in series
            if may_wait and self._awaits_more(rows, axis)
        ]
        if (left_from := min(waiting, default=None)) is None:
            return [axis.checked(rows.block, rows.places) for rows in series], len(batch), None
        series = [rows.part(rows.places < left_from) for rows in series]
        blocks = [axis.checked(rows.block, rows.places) for rows in series]
        return blocks, int(np.count_nonzero(batch.places < left_from)), left_from

    def _batch(
        self, text: str, positions: Sequence[int], numeric: Collection[int], first_line: int, first_row: int
    ) -> Batch:
        text = self._with_damaged_lines_blanked(text, first_line) if self.file.is_growing else text
        frame = self._parse(text, positions, numeric, first_line)
        cells = {position: _cells(frame[str(position)]) for position in positions}
        return Batch(first_row, frame["line"].to_numpy().astype(np.int64), cells)

    def _with_damaged_lines_blanked(self, text: str, first_line: int) -> str:
        """Replaces each line that is cut off, or run together with the next, by a row of missing values."""
        lines, width = text.split("\n"), len(self.header.headings)
        for index, line in enumerate(lines):
            odd_quotes = line.count('"') % 2
            if self.separator != " " and line.count(self.separator) == width - 1 and not odd_quotes:
                continue
            if line.strip() and not re.fullmatch(_COMMENT, line.strip()):
                cells = split_line(line.replace("\r", " "), self.separator)
                if odd_quotes or len(cells) < self._usual_cells or any(cells[width:]):
                    self.damaged.add(first_line + index)
                    lines[index] = self.separator.join(["nan"] * width)
        return "\n".join(lines)

    def _read_head(self, usual_encoding: str | None = None) -> list[str]:
        """Reads the first whole lines. The encoding is that of a byte-order mark, or else UTF-8."""
        self.encoding = self.options.encoding or usual_encoding or json.detect_encoding(self.file.head(4))
        with self._open() as text:
            head = (text.read(HEAD_CHARACTERS) + text.readline(_LONGEST_LINE)).rstrip(_PADDING)
        if self.file.is_growing:
            head = head[: head.rfind("\n") + 1]
        if not head.strip():
            raise NoRows(f"{self.path}: the file is empty. Export it again, or leave it out.")
        is_control = [not (character.isprintable() or character.isspace()) for character in head[:1000]]
        if np.mean(is_control) > 0.02:
            raise self.error("this is a binary file of an unknown kind. Export it as CSV or Parquet.")
        return head.lstrip("\ufeff").split("\n")

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        with self.file.open() as stream, io.TextIOWrapper(stream, self.encoding, "replace") as text:
            yield text

    def _chunks(self) -> Iterator[str]:
        with self._open() as file:
            for _ in range(self.header_lines):
                file.readline()
            size = HEAD_CHARACTERS
            while text := file.read(size):
                rest = file.readline(_LONGEST_LINE)
                if len(rest.strip(_PADDING)) == _LONGEST_LINE:
                    raise self.error("a line is over a million characters long. Write one sample a line.")
                text = _unpadded(text + rest)
                if self.file.is_growing:
                    text = text[: text.rfind("\n") + 1] or "\n"
                elif '"' in text:
                    text += self._rest_of_quoted_cell(text, file)
                whole_lines = without_cut_line(text, self.separator, len(self.header.headings))
                if text[len(whole_lines) :].strip():
                    self.findings["cut"] = "Its last line has no line end and looks cut, so it was set aside."
                yield whole_lines
                size = self._chunk_characters

    @staticmethod
    def _rest_of_quoted_cell(text: str, file: TextIO) -> str:
        """A quoted note may run over several lines. A quote that stays open for long is a stray one."""
        rest, quotes = "", text.count('"')
        for _ in range(100):
            if (quotes + rest.count('"')) % 2:
                rest += file.readline(_LONGEST_LINE)
        return rest

    def _parse(
        self, text: str, positions: Sequence[int], numeric: Collection[int], first_line: int
    ) -> pl.DataFrame:
        """Returns the wanted cells, in columns named by their position, and each row's `line`."""
        width = len(self.header.headings)
        # In a file of one column a blank line is a sample without a value.
        text = re.sub(rf"\n *(?:{_COMMENT}){'?' if width > 1 else ''}(?=\n)", "\n" + _SKIP, "\n" + text)
        spaced = self.separator == " "
        try:
            frame = self._split_cells(_tabs_for_spaces(text) if spaced else text, positions, numeric)
        except pl.exceptions.PolarsError as error:
            odd = next((i for i, line in enumerate(text[1:].split("\n")) if line.count('"') % 2), 0)
            raise self.error(
                f"a quote on or after line {first_line + odd} is out of place. Remove it."
            ) from error
        frame = frame.with_row_index("line", first_line).filter(pl.col("0").ne_missing(_SKIP))
        misfit = pl.any_horizontal(pl.col(str(width), str(width + 1)).str.strip_chars() != "")
        if spaced:  # no separator marks an empty cell, so the cells after it would move into its column
            misfit |= pl.col(str(width - 1)).is_null()
        if len(misfits := frame.filter(misfit)):
            cells = pl.exclude("line").cast(pl.String)
            lines = misfits.filter(pl.any_horizontal(cells.str.contains(r"^[ +-]*\d")))["line"]
            if len(lines) and not self.tolerates(
                lines.to_numpy(), first_line - self.header_lines + len(frame) - 1
            ):
                raise self.error(
                    f"line {lines[0]} does not have the {width} cells of the header, so its values cannot be "
                    "told apart. Correct the line, or set [files] separator."
                )
            # The row stays, without values, since a file with no time column is timed by counting its rows.
            frame = frame.select(
                "line", pl.when(~pl.col("line").is_in(lines.to_list())).then(pl.exclude("line"))
            )
        return frame

    def _split_cells(self, text: str, positions: Sequence[int], numeric: Collection[int]) -> pl.DataFrame:
        """Splits lines into cells. Numbers are parsed at once if all are plain; otherwise they stay text."""
        width = len(self.header.headings)
        separator = self.separator.replace(" ", "\t")
        quoted = '"' in text and any(f'{before}"' in text for before in f"\n {separator}")  # not 5" bolts
        read = partial(
            pl.read_csv,
            (separator.join(map(str, range(width + 2))) + text).encode(),
            separator=separator,
            columns=sorted({0, *positions, width - 1, width, width + 1}),  # the last two catch long rows
            quote_char='"' if quoted else None,
            infer_schema=False,
            truncate_ragged_lines=True,
        )
        comma = (self.options.decimal or self.decimal_mark) == ","
        # Among decimal commas polars would take the point of 1.234 for a decimal mark too.
        if not comma or not pl.Series([text]).str.contains(r'[,;|\t"] *[+-]?[0-9]+\.[0-9]+[,;|"\s]').item():
            with suppress(pl.exceptions.PolarsError):
                floats = {str(position): pl.Float64 for position in numeric if position > 0}
                return read(schema_overrides=floats, decimal_comma=comma)
        return read()


def _unpadded(text: str) -> str:
    text = text.lstrip("\ufeff")
    return _PADDING_AT_LINE_ENDS.sub("", text) if "\0" in text or "\x1a" in text else text


def _cells(column: pl.Series) -> Cells:
    return column.to_numpy() if column.dtype == pl.Float64 else column


def _tabs_for_spaces(text: str) -> str:
    if '"' in text:
        return "\n".join("\t".join(_SPACED_CELL.findall(line)) for line in text.split("\n"))
    lines = pl.Series(text.split("\n")).str.strip_chars().str.replace_all(r"[ \t]+", "\t")
    return str(lines.str.join("\n").item())
