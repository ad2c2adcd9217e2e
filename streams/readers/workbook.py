"""Reads Excel workbooks, by turning each sheet into delimited text for the reader of that format."""

import io
import re
import zipfile
from datetime import time
from functools import partial

import fastexcel
import polars as pl

from streams.readers.containers import check_unpacked
from streams.readers.files import File
from streams.readers.table import LONGEST_CELL

MOST_CELLS = 50_000_000  # from A1 to a sheet's last row and column, all of which fastexcel holds in memory
_CELLS_OF_ANY_FILE, _CELLS_A_BYTE = 16_000_000, 10  # a small file spans more only by a stray cell
MOST_UNPACKED_BYTES = 2_000_000_000  # about as many filled cells, and known without reading them

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s(?:[^<>]*?\s)?r=["']([A-Z]{1,3})(\d{1,10})["'][^<>]*(?<!/)>""")
_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si\b")
_USE_OF_SHARED_TEXT = re.compile(rb"""\st=["']s["'][^<>]{0,200}>\s*<(?:\w+:)?v>\s*(\d{1,10})""")
_STAMP = r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?$"
_NO_DATE = r"^1899-12-3[01] "  # how a time of day alone is stored


def sheets_as_text(workbook: File) -> dict[str, bytes]:
    with workbook.decoding("workbook", (fastexcel.FastExcelError, ValueError)):
        with workbook.open() as stream:
            content = stream.read()
            _check_ranges(workbook, content)
        reader = fastexcel.read_excel(content)
        return {name: _sheet_as_text(reader, name) for name in reader.sheet_names}


def _check_ranges(workbook: File, content: bytes) -> None:
    """Refuses a workbook too large to load. It counts filled cells, not a sheet's stated range."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MOST_UNPACKED_BYTES:
            raise workbook.error(
                f"it unpacks to over {MOST_UNPACKED_BYTES / 1e9:g} GB, and is loaded whole. Save it as CSV."
            )
        check_unpacked(workbook, _repeated_text_bytes(archive))
        for name in (name for name in archive.namelist() if name.endswith(".xml")):
            columns, rows = {b"A"}, 1
            for cell in _FILLED_CELL.finditer(archive.read(name)):
                columns.add(cell[1])
                rows = max(rows, int(cell[2]))
            last = max(columns, key=_column_number)
            most = min(MOST_CELLS, max(_CELLS_OF_ANY_FILE, _CELLS_A_BYTE * len(content)))
            if rows * _column_number(last) > most:
                raise workbook.error(
                    f"a sheet reaches column {last.decode()} and row {rows}, which spans over "
                    f"{most // 10**6} million cells. Delete any stray cells, or save it as CSV."
                )


def _repeated_text_bytes(archive: zipfile.ZipFile) -> int:
    """A workbook stores each text once, and fastexcel makes a copy for every cell that shows it."""
    names = [name for name in archive.namelist() if name.endswith(".xml")]
    tables = (archive.read(name) for name in names if name.lower().endswith("sharedstrings.xml"))
    lengths = [len(text) for table in tables for text in _SHARED_TEXT.split(table)[1:]]
    if max(lengths, default=0) <= LONGEST_CELL:
        return 0
    uses = (int(use[1]) for name in names for use in _USE_OF_SHARED_TEXT.finditer(archive.read(name)))
    return sum(lengths[index] for index in uses if index < len(lengths))


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _sheet_as_text(reader: fastexcel.ExcelReader, name: str) -> bytes:
    """Loads a sheet as text, as numbers and as dates, and takes each cell from the one that suits it.

    fastexcel gives a whole column one type, and rounds the numbers that it turns into text.
    """
    load = partial(reader.load_sheet, name, header_row=None, skip_rows=0, schema_sample_rows=1)
    sheet = load(dtypes="string")
    if sheet.visible != "visible" or not sheet.width:
        return b""
    texts, numbers, stamps = (
        sheet.to_polars(),
        load(dtypes="float").to_polars(),
        load(dtypes="datetime").to_polars(),
    )
    columns = []
    for text, number, stamp in zip(texts, numbers, stamps, strict=True):
        is_stamp = (text.str.contains(_STAMP) & stamp.is_not_null()).fill_null(False)
        is_rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False) & number.is_finite()
        only_dates = (stamp.filter(is_stamp).dt.time() == time()).all()
        written = stamp.dt.to_string("%F" if only_dates else "%F %T%.3f").str.replace(_NO_DATE, "")
        cells = written.zip_with(is_stamp, number.cast(pl.String).zip_with(is_rounded, text))
        columns.append(cells.str.replace_all(r"\s+", " ").alias(text.name))
    return pl.DataFrame(columns).write_csv(include_header=False, separator="\t").encode()
