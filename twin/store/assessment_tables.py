"""`fatigue.csv` and `crossings.csv`. docs/how-to/fatigue.md explains their columns."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from streams.times import iso
from twin.assessments import FATIGUE_FIELDS, VEHICLE_WEIGHT, Crossing, Fatigue
from twin.config.site import Site
from twin.results import Indicator
from twin.util.atomic_write import atomic_write
from twin.util.formatting import spreadsheet_text

_FATIGUE_COLUMNS = ("detail", *FATIGUE_FIELDS, "time")
_CROSSING_COLUMNS = (
    "time",
    "speed_m_s",
    "tonnes",
    "speed_std_m_s",
    "tonnes_std",
    "direction",
    "lane",
    "length_m",
    "duration_s",
    "gauge",
    "peak_strain",
    "dynamic_amplification",
    "overlaps",
    "calibrated",
    "hindsight",
)


class AssessmentTables:
    """Gathers each detail's latest totals, and every crossing."""

    def __init__(self) -> None:
        self._fatigue: dict[str, Fatigue] = {}
        self._crossings: list[Crossing] = []

    def add(self, indicators: Sequence[Indicator]) -> None:
        self._fatigue |= {each.detail: each for each in Fatigue.among(indicators)}
        self._crossings += Crossing.among(indicators)

    def write(self, site: Site, folder: Path) -> None:
        """Writes the tables that the site has, even with no row, so that none stays from an earlier run."""
        if site.details or self._fatigue:
            write_csv(folder / "fatigue.csv", _FATIGUE_COLUMNS, map(_row, self._fatigue.values()))
        if VEHICLE_WEIGHT in site.indicators or self._crossings:
            write_csv(folder / "crossings.csv", _CROSSING_COLUMNS, map(_row, self._crossings))


def _row(result: Fatigue | Crossing) -> dict[str, object]:
    return vars(result) | {"time": iso(result.time_ns, "ms")}


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """What is not known is left empty."""
    with atomic_write(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *([_cell(row[name]) for name in columns] for row in rows)])


def _cell(value: object) -> str:
    if isinstance(value, str):
        return spreadsheet_text(value)
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None or value != value else repr(float(f"{value:.9g}"))
