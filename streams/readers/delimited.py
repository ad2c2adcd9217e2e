"""Delimited text as people save it, Campbell's TOA5 included."""

from pathlib import Path
from typing import cast

import polars as pl

from streams.readers.columns import Header
from streams.readers.layout import find_layout
from streams.readers.numerals import proven_mark
from streams.readers.options import ReadOptions
from streams.readers.text import TextRecording


class DelimitedRecording(TextRecording):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options = path, options
        lines = self._read_head()
        self.format = "toa5" if lines[0].lstrip('"').startswith("TOA5") else "delimited"
        layout = find_layout(lines, options.separator)
        if layout is None:
            raise self.error(
                f'there are no rows of numbers below "{lines[0][:60]}". Export it again, or leave it out.'
            )
        if not layout.headings and options.columns and len(options.columns) != layout.width:
            raise self.error(
                f"it has {layout.width} columns, but [files] columns names {len(options.columns)}. "
                "Name every column, the time too."
            )
        numbered = [f"column{position + 1}" for position in range(layout.width)]
        self.header = Header(layout.headings or options.columns or numbered, layout.units)
        self.separator, self.header_lines = layout.separator, layout.header_lines
        sample = self._first_batch(range(len(self.header.headings)))
        cells = pl.concat([cast(pl.Series, cells) for cells in sample.cells.values()])
        only_commas = self.separator == ";" and not cells.str.contains(r"^[^.]*\d\.\d+$").any()
        self.decimal_mark = proven_mark(cells) or ("," if only_commas else ".")
        self._survey(sample)
