"""Rows of delimited text, read in chunks of whole lines."""

import csv
import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TextIO

import numpy as np
import polars as pl

from streams.readers.recording import Recording
from streams.readers.table import Batch, Cells

HEAD_CHARACTERS = 1 << 18
_CHUNK_CHARACTERS = 1 << 22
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


class TextRecording(Recording):
    """A subclass reads the head of the file, and sets `header`, `separator` and `header_lines`."""

    encoding: str
    separator: str
    header_lines: int

    def batches(self, positions: Sequence[int], numeric: Collection[int] = ()) -> Iterator[Batch]:
        first_row, first_line = 0, self.header_lines + 1
        for text in self._chunks():
            frame = self._parse(text, positions, numeric, first_line)
            if len(frame):
                cells = {position: _cells(frame[str(position)]) for position in positions}
                yield Batch(first_row, frame["line"].to_numpy().astype(np.int64), cells)
            first_row += len(frame)
            first_line += text.count("\n")

    def _read_head(self, usual_encoding: str | None = None) -> list[str]:
        """The first whole lines. json's `detect_encoding` reads byte-order marks, and else says UTF-8."""
        with self.path.open("rb") as file:
            self.encoding = self.options.encoding or usual_encoding or json.detect_encoding(file.read(4))
        with self._open() as text:
            head = (text.read(HEAD_CHARACTERS) + text.readline(_LONGEST_LINE)).rstrip(_PADDING)
        if not head.strip():
            raise self.error("the file is empty. Export it again, or leave it out.")
        if np.mean([not (each.isprintable() or each.isspace()) for each in head[:1000]]) > 0.02:
            raise self.error("this is a binary file of an unknown kind. Export it as CSV or Parquet.")
        return head.lstrip("\ufeff").split("\n")

    def _open(self) -> TextIO:
        try:
            return self.path.open(encoding=self.encoding, errors="replace")
        except OSError as error:
            raise self.error(f"{error.strerror}. Check the path and its permissions.") from error

    def _chunks(self) -> Iterator[str]:
        with self._open() as file:
            for _ in range(self.header_lines):
                file.readline()
            size = HEAD_CHARACTERS
            while text := file.read(size):
                rest = file.readline(_LONGEST_LINE)
                if len(rest.strip(_PADDING)) == _LONGEST_LINE:
                    raise self.error("a line is over a million characters long. Write one sample a line.")
                text = (text + rest).lstrip("\ufeff")
                if "\0" in text or "\x1a" in text:
                    text = _PADDING_AT_LINE_ENDS.sub("", text)
                if '"' in text:
                    text += self._rest_of_quoted_cell(text, file)
                yield text if text.endswith("\n") else self._without_cut_line(text)
                size = _CHUNK_CHARACTERS

    @staticmethod
    def _rest_of_quoted_cell(text: str, file: TextIO) -> str:
        """A quoted note may run over several lines. A quote that stays open for long is a stray one."""
        rest, quotes = "", text.count('"')
        for _ in range(100):
            if (quotes + rest.count('"')) % 2:
                rest += file.readline(_LONGEST_LINE)
        return rest

    def _without_cut_line(self, text: str) -> str:
        """Drops an unfinished last line: one with fewer cells, or a shorter last cell, than all before it."""
        *earlier, last = text[-HEAD_CHARACTERS:].split("\n")[-200:]
        rows = [split_line(line, self.separator) for line in earlier if line.strip()]
        cells = split_line(last, self.separator)
        widths = [len(row[-1].lstrip("-")) for row in rows if len(row) == len(cells) and row[-1]]
        cut = (
            len(cells) < min(map(len, rows), default=len(self.header.headings))
            or last.count('"') % 2
            or (len(widths) >= _ROWS_TO_JUDGE_WIDTH and 0 < len(cells[-1].lstrip("-")) < min(widths))
            or (cells and re.fullmatch(r"[-+]?[\d.,]+[eE][-+]?", cells[-1]))
        )
        return text.removesuffix(last) if cut else text + "\n"

    def _parse(
        self, text: str, positions: Sequence[int], numeric: Collection[int], first_line: int
    ) -> pl.DataFrame:
        """The wanted cells, in columns named by their position, and each row's `line`."""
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
            for line in misfits.filter(pl.any_horizontal(cells.str.contains(r"^[ +-]*\d")))["line"]:
                raise self.error(
                    f"line {line} does not have the {width} cells of the header, so its values cannot be "
                    "told apart. Correct the line, or set [files] separator."
                )
        return frame

    def _split_cells(self, text: str, positions: Sequence[int], numeric: Collection[int]) -> pl.DataFrame:
        """Numbers are parsed on the way if all are plain. Else every cell stays text, for a closer look."""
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


def _cells(column: pl.Series) -> Cells:
    return column.to_numpy() if column.dtype == pl.Float64 else column


def _tabs_for_spaces(text: str) -> str:
    if '"' in text:
        return "\n".join("\t".join(_SPACED_CELL.findall(line)) for line in text.split("\n"))
    lines = pl.Series(text.split("\n")).str.strip_chars().str.replace_all(r"[ \t]+", "\t")
    return str(lines.str.join("\n").item())
