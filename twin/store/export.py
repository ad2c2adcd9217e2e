"""Copies a period of the store into files of its own."""

import csv
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import polars as pl
import pyarrow.parquet as pq

from models.outputs import Quantity
from twin.errors import SiteError
from twin.store.assessment_tables import AssessmentTables
from twin.store.losses import describe
from twin.store.parts import FORMAT_VERSION
from twin.store.recordings import write_recordings
from twin.store.result_tables import ALARM_COLUMNS, alarm_row, place_column
from twin.store.row_reader import to_indicators
from twin.store.store import Store
from twin.util.atomic_write import atomic_write
from twin.util.formatting import FORMULA, moment
from twin.util.progress import Progress, ignore_progress

TableFormat = Literal["parquet", "csv"]


@dataclass(frozen=True)
class Exported:
    """How many of each thing were written. `estimates` counts those of all quantities."""

    TAG: ClassVar[str] = "Exported"
    samples: Annotated[int, "samples"]
    estimates: Annotated[int, "estimates"]
    statistics: Annotated[int, "statistics"]
    alarms: Annotated[int, "alarms"]
    notes: Annotated[list[str], "notes"] = field(default_factory=list)  # what the store has lost of it


def export_period(
    store: Store,
    period: tuple[int, int],
    out: Path,
    table_format: TableFormat = "parquet",
    progress: Progress = ignore_progress,
) -> Exported:
    """Writes the samples in `raw/`, and tables of each quantity, wind, statistics and alarms.

    Where any of the period has been revised, `live/` has the estimates and indicators as they were then.
    """
    events = store.events(*period)
    if not events:
        _require_data(store, *period)
    if out.exists() and any(out.iterdir()):
        raise SiteError(f"{out} is not empty, and two exports would mix. Name a new folder.")

    progress("Exporting samples", None)
    samples = sum(write_recordings(store, *period, out / "raw"))
    progress("Exporting estimates", None)
    windows = list(store.windows("estimates", *period))

    def write(name: str, read: Callable[[int, int], pl.DataFrame]) -> int:
        return _write_table(out / f"{name}.{table_format}", (read(*window) for window in windows))

    def estimates_of(quantity: Quantity, live: bool, start_ns: int, end_ns: int) -> pl.DataFrame:
        table = store.estimates(start_ns, end_ns, quantity=quantity, live=live)
        return table.rename({"point": place_column(quantity)})

    estimates = sum(write(one.name, partial(estimates_of, one, False)) for one in store.quantities())
    if store.revisions.spans(*period):
        for quantity in store.quantities():
            write(f"live/{quantity.name}", partial(estimates_of, quantity, True))
        if len(live := store.indicators(*period, live=True)):
            _write_table(out / f"live/indicators.{table_format}", iter([live]))
    write("wind", store.wind)
    if len(indicators := store.indicators(*period)):
        _write_table(out / f"indicators.{table_format}", iter([indicators]))
        assessments = AssessmentTables()
        assessments.add(list(to_indicators(indicators)))
        assessments.write(store.site, out)
    statistics = write("statistics", store.statistics)
    with atomic_write(out / "alarms.csv") as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([ALARM_COLUMNS, *map(alarm_row, events)])
    if notes := describe(store.losses(*period)):
        (out / "LOST.txt").write_text("".join(f"{note}\n" for note in notes), encoding="utf-8")
    return Exported(samples, estimates, statistics, len(events), notes)


def _require_data(store: Store, start_ns: int, end_ns: int) -> None:
    """Raises a `SiteError` if the store has no samples, estimates or statistics of the period."""
    spans = [span for span in (store.span("raw"), store.span("estimates")) if span]
    if any(first_ns < end_ns and last_ns >= start_ns for first_ns, last_ns in spans):
        return
    if len(store.statistics(start_ns, end_ns)):  # retention may have left only these
        return
    held = "It is still empty."
    if spans:
        firsts_ns, lasts_ns = zip(*spans, strict=True)
        held = f"It runs from {moment(min(firsts_ns))} to {moment(max(lasts_ns))}."
    lost = describe(store.losses(start_ns, end_ns))
    raise SiteError(" ".join([f"{store.folder} holds nothing of that period.", *(lost or [held])]))


def _write_table(path: Path, pieces: Iterator[pl.DataFrame]) -> int:
    """Writes one piece at a time, so that a year takes no more memory than an hour. It returns the rows."""
    first, rows = next(pieces), 0
    with atomic_write(path) as scratch, scratch.open("wb") as file:
        if path.suffix == ".csv":
            first.clear().write_csv(file)
            for piece in chain([first], pieces):
                escaped = pl.col(pl.String).str.replace(f"^(?:{FORMULA.pattern})", "'$0")
                piece.with_columns(escaped).write_csv(file, include_header=False)
                rows += len(piece)
            return rows
        with pq.ParquetWriter(
            file, first.to_arrow().schema, compression="zstd", store_schema=False
        ) as writer:
            writer.add_key_value_metadata({"bridgetwin.format": str(FORMAT_VERSION)})
            for piece in chain([first], pieces):
                writer.write_table(piece.to_arrow())
                rows += len(piece)
    return rows
