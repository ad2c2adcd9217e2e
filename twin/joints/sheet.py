"""A spreadsheet of joint types: reading one, and writing it back with each joint's η."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
import polars as pl

from fem.builders.truss_geometry import SYMBOLS
from fem.errors import StructureError
from fem.importers.mode_files import Sheet, read_sheet
from fem.modal import Floats
from fem.structure.checks import require
from streams.readers.numbers import parse_numbers, proven_mark
from streams.readers.options import ReadOptions
from twin.joints.eta import SHIPPED, Eta, Method, TrainingFolder, joint_eta, needed_sizes, validated_truss
from twin.util.atomic_write import atomic_write
from twin.util.progress import Progress, ignore_progress

LARGEST_BYTES = 2_000_000
_SPELLINGS = {name: (name,) for name in SYMBOLS} | {
    "name": ("name", "jointname", "jointtype", "joint", "type", "label", "id", "order", "no"),
    "panel": ("panel", "panellength"),
    "depth": ("depth", "trussdepth", "paneldepth"),
}
_MM_IN = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4, "ft": 304.8}
_SUMMARIES = ("total", "totals", "sum", "mean", "average")
_BLANKS = re.compile(r"[\s\x00-\x1f]+")  # a terminal would obey control characters


@dataclass(frozen=True)
class JointType:
    """One row of the spreadsheet, with its η."""

    name: str
    sizes_mm: dict[str, float]
    result: Eta


def joint_types(
    path: Path,
    method: Method = "network",
    shared_mm: Mapping[str, float] | None = None,
    learned: TrainingFolder = SHIPPED,
    progress: Progress = ignore_progress,
) -> list[JointType]:
    """Returns the η of each row. `shared_mm` are sizes that all rows have, and the file has no column for."""
    rows = _read(path, needed_sizes(method), shared_mm or {})
    joints: list[JointType] = []
    try:
        for line in rows:  # first, so that no slow solve is wasted on a file with a mistake
            validated_truss(method, rows[line][1])
        for line in rows:
            if method == "shell":
                progress("Solving shell models", len(joints) / len(rows))
            name, sizes_mm = rows[line]
            joints.append(JointType(name, sizes_mm, joint_eta(method, learned, **sizes_mm)))
    except StructureError as error:
        raise StructureError(f"{path}, line {line}: {error}") from None
    return joints


def write_joint_types(path: Path, joints: Sequence[JointType]) -> None:
    """Writes a CSV file, in which no name can be taken for a formula."""
    from twin.util.formatting import spreadsheet_text

    rows = []
    for joint in joints:
        result = joint.result
        numbers = joint.sizes_mm | {"eta": round(result.eta, 4)}
        numbers |= dict(zip(("eta_low", "eta_high"), result.interval or (), strict=False))
        numbers |= {f"{name}_arm": size for name, size in (result.arms_mm or {}).items()}
        rows.append(
            {"name": spreadsheet_text(joint.name)}
            | {name: f"{number:.10g}" for name, number in numbers.items()}
            | {"method": result.method, "outside": " ".join(result.outside)}
        )
    with atomic_write(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def _read(
    path: Path, needed: Sequence[str], shared_mm: Mapping[str, float]
) -> dict[int, tuple[str, dict[str, float]]]:
    """Returns each row's name and sizes in mm, by its line number."""
    require(path.stat().st_size <= LARGEST_BYTES, f"{path} is over {LARGEST_BYTES // 10**6} MB; split it")
    required = [name for name in needed if name not in shared_mm]
    require(bool(required), f"the options give every size, so {path} has nothing to add; leave out either")
    sheet = _without_summaries(read_sheet(path, required, list(_SPELLINGS), _SPELLINGS))
    require(bool(sheet.lines), f"{path} has no joint under its header")
    columns = [name for name in SYMBOLS if name in sheet.cells]
    if twice := [name for name in columns if name in shared_mm]:
        raise StructureError(f"{path} has a column {twice[0]}, so --{twice[0]} is in doubt; leave out either")
    sizes_mm = (_numbers(sheet, columns) * [_mm_in(sheet, name) for name in columns]).round(6).tolist()
    names = [_BLANKS.sub(" ", name) for name in sheet.cells.get("name", [""] * len(sizes_mm))]
    return {
        line: (name or f"joint {number}", {**dict(zip(columns, row, strict=True)), **shared_mm})
        for number, (line, name, row) in enumerate(zip(sheet.lines, names, sizes_mm, strict=True), 1)
    }


def _without_summaries(sheet: Sheet) -> Sheet:
    """Drops rows of totals or means, which may have their label in any column and numbers in only some."""
    rows = zip(*sheet.cells.values(), strict=True)
    kept = [all(cell.casefold().strip(": ") not in _SUMMARIES for cell in row) for row in rows]
    cells = {name: list(compress(column, kept)) for name, column in sheet.cells.items()}
    return replace(sheet, lines=list(compress(sheet.lines, kept)), cells=cells)


def _numbers(sheet: Sheet, columns: Sequence[str]) -> Floats:
    """Parses (rows, columns).

    No size is given to a micrometre, so 1,800 is 1800 unless other cells disagree.
    """
    cells = pl.Series([cell for name in columns for cell in sheet.cells[name]])
    mark = proven_mark(cells) or ("," if cells.str.contains(".", literal=True).any() else ".")
    options = ReadOptions(decimal="," if mark == "," else ".")
    numbers = parse_numbers(cells, mark, options)[0].reshape(len(columns), -1)
    for name, column in zip(columns, numbers, strict=True):
        sheet.require(np.isfinite(column), name, f"is not a plain number; write it as 1234{mark}5")
    return numbers.T


def _mm_in(sheet: Sheet, name: str) -> float:
    """Returns the millimetres in a column's unit."""
    unit = "" if name == "ns" else sheet.units[name].strip("-")
    known = ", ".join(_MM_IN)
    require(
        not unit or unit in _MM_IN,
        f"{sheet.path}, column {name}: the unit '{unit}' is not known; use {known}",
    )
    return _MM_IN.get(unit, 1.0)
