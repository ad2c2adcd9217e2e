"""`twin load-test`: what each sensor measured under each step of a static load, against the FE model."""

import csv
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import chain, zip_longest
from pathlib import Path
from typing import Annotated, ClassVar
from zoneinfo import ZoneInfo

import numpy as np
from pydantic import Field, ValidationError

from fem.modal import ModalModel, Probe
from models.influence import tonne_response
from streams.readers.timestamps.starts import written_start
from streams.stats.column_summaries import ColumnSummaries, ColumnSummary
from twin.config.base import Name, Settings
from twin.config.site import Site
from twin.errors import SiteError
from twin.registry.storage import load_predictors
from twin.site.recordings import Recordings
from twin.store.assessment_tables import write_csv

_CLEAR_OF_NOISE = 3.0  # A ratio is given only where the prediction is this many times the channel's noise.


class PlacedLoad(Settings):
    """A row of the file of steps: one axle or vehicle. A step with no load has one row, of 0 tonnes."""

    step: Name
    start: str
    end: str
    tonnes: float = Field(ge=0)
    x_m: float | None = None
    y_m: float = 0.0


@dataclass(frozen=True)
class _Step:
    start_ns: int
    end_ns: int
    loads: list[PlacedLoad]

    @property
    def tonnes(self) -> float:
        return sum(load.tonnes for load in self.loads)


@dataclass(frozen=True)
class StepReading:
    """One channel in one step, in SI units, relative to the first step with no load."""

    TAG: ClassVar[str] = "StepReading"
    step: Annotated[str, "step"]
    tonnes: Annotated[float, "tonnes"]
    channel: Annotated[str, "channel"]
    measured: Annotated[float, "measured"]  # the mean over the step
    scatter: Annotated[float, "scatter"]  # the standard deviation of its readings in the step
    predicted: Annotated[float, "predicted"]
    ratio: Annotated[float | None, "ratio"]  # measured / predicted
    # In a later step with no load: what is left, as a share of the largest reading so far.
    residual: Annotated[float | None, "residual"]


def load_test(site: Site, files: Sequence[Path], steps: Path, out: Path) -> list[StepReading]:
    """Writes `load-test.csv` in `out`, for every gauge, tiltmeter and position sensor."""
    model, channels = load_predictors(site).model, site.quasi_static_channels
    if model is None or not channels:
        raise SiteError(
            f"{site.path}: a load test needs a [structure], and sensors other than accelerometers."
        )
    by_step = _read_steps(steps, site, model)
    unloaded = next((name for name, step in by_step.items() if not step.tonnes), None)
    if unloaded is None:
        raise SiteError(f"{steps}: add a step with 0 tonnes. The readings are taken relative to it.")

    measured = _summarise(site, files, by_step)
    if empty := [name for name in by_step if not any(each.name in measured[name] for each in channels)]:
        raise SiteError(
            f"{steps}: the files have no reading in step '{empty[0]}'. Check its times and their zone."
        )

    readings, largest = [], dict.fromkeys(channels, 0.0)
    for name, step in by_step.items():
        tonnes = step.tonnes
        for channel, predicted in zip(channels, _predictions(site, model, step.loads), strict=True):
            own, zero = measured[name].get(channel.name), measured[unloaded].get(channel.name)
            if not (own and zero):
                continue
            value, least = own.mean - zero.mean, _CLEAR_OF_NOISE * channel.noise
            ratio = value / predicted if abs(predicted) > least else None
            residual = value / largest[channel] if not tonnes and abs(largest[channel]) > least else None
            largest[channel] = max(largest[channel], value, key=abs)
            readings.append(
                StepReading(name, tonnes, channel.name, value, own.std, predicted, ratio, residual)
            )
    write_csv(out / "load-test.csv", [each.name for each in fields(StepReading)], map(vars, readings))
    return readings


def _summarise(
    site: Site, files: Sequence[Path], steps: dict[str, _Step]
) -> dict[str, dict[str, ColumnSummary]]:
    """The readings of each step, by channel."""
    summaries = {name: ColumnSummaries(channel.name for channel in site.channels) for name in steps}
    for block in chain.from_iterable(Recordings(site, files).slices()):
        for name, step in steps.items():
            within = block.rows((block.time_ns >= step.start_ns) & (block.time_ns < step.end_ns))
            if len(within):
                summaries[name].add(within.time_ns, within.columns(summaries[name].names))
    return {name: summary.by_name() for name, summary in summaries.items()}


def _predictions(site: Site, model: ModalModel, loads: Sequence[PlacedLoad]) -> Iterator[float]:
    for channel in site.quasi_static_channels:
        weights = channel.model.row.response
        rows = model.rows([Probe._make((channel.place, quantity)) for quantity in weights])
        per_tonne = [tonne_response(model, rows, np.array([load.x_m or 0.0]), load.y_m)[0] for load in loads]
        yield float([load.tonnes for load in loads] @ np.array(per_tonne) @ list(weights.values()))


def _read_steps(path: Path, site: Site, model: ModalModel) -> dict[str, _Step]:
    deck_m, by_step = model.stations_m[model.deck_length_m > 0, 0], dict[str, _Step]()
    for line, row in _rows(path):
        try:
            load = PlacedLoad.model_validate(row)
        except ValidationError as error:
            problem = error.errors()[0]
            raise SiteError(
                f"{path}, line {line}: {problem['loc'][0]}: {problem['msg']}. "
                f"The columns are {', '.join(PlacedLoad.model_fields)}."
            ) from None
        if load.tonnes and not deck_m[0] <= (math.nan if load.x_m is None else load.x_m) <= deck_m[-1]:
            raise SiteError(
                f"{path}, line {line}: x_m must be on the deck, from {deck_m[0]:g} to {deck_m[-1]:g}."
            )
        start_ns, end_ns = (_time_ns(site, text, f"{path}, line {line}") for text in (load.start, load.end))
        step = by_step.setdefault(load.step, _Step(start_ns, end_ns, []))
        if (step.start_ns, step.end_ns) != (start_ns, end_ns):
            raise SiteError(
                f"{path}, line {line}: the rows of step '{load.step}' must share its start and end."
            )
        step.loads.append(load)
    return by_step


def _time_ns(site: Site, text: str, place: str) -> int:
    """Reads a time in any spelling that a logger's file may have."""
    if not (written := written_start(text, ZoneInfo(site.files.timezone), site.files.day_first)):
        raise SiteError(
            f'{place}: "{text:.60}" is not a time, or can be read in two ways. '
            "Write it like 2026-03-01 10:00, or set [files] day_first."
        )
    return written[0]


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields the number and the filled cells of each line below the header, as a spreadsheet saves them."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    first = next((number for number, line in enumerate(lines) if "tonnes" in line.lower()), None)
    if first is None:
        raise SiteError(f"{path} has no header. The columns are {', '.join(PlacedLoad.model_fields)}.")
    rows = csv.reader(lines[first:], delimiter=max(",;\t", key=lines[first].count), skipinitialspace=True)
    names = [name.strip().lower() for name in next(rows)]
    for line, cells in enumerate(rows, start=first + 2):
        named = zip_longest(names, map(str.strip, cells), fillvalue="")
        if row := {name: text for name, text in named if text}:
            if rows.dialect.delimiter != ",":
                row |= {name: row[name].replace(",", ".") for name in ("tonnes", "x_m", "y_m") if name in row}
            yield line, row
