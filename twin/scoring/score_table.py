"""The scores of all methods, as `scores.csv` and as a page with charts."""

import csv
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from models.evaluation.accumulation import PartialScore
from streams.stats.envelope import Envelope
from twin.results import Series
from twin.scoring.method import MethodEstimate, Scores, values_at
from twin.scoring.scores import pooled, score_record, scored_rows
from twin.scoring.spool import Spool
from twin.scoring.spooled_record import SpooledRecord
from twin.scoring.withheld import EACH, WITHHELD_COLUMNS, WithheldLine, WithheldScores
from twin.util.atomic_write import atomic_write
from twin.views.charts import Chart, chart_svg
from twin.views.html import write_page
from twin.views.layers import estimate_layers
from twin.views.time_charts import SMALL, envelope_chart

FORMAT_VERSION = 1
_PLOTTED_ROWS = 600  # around the largest displacement

# The headings of scores.csv, in the order of the fields of `ScoreLine`.
COLUMNS = (
    "records",
    "method",
    "part",
    "axis",
    "r2",
    "rmse_mm",
    "coverage",
    "mean_std_mm",
    "peak_error",
    "answered",
)


class ScoreLine(NamedTuple):
    """One row of scores.csv. A figure that does not exist is None."""

    records: str
    method: str
    part: str
    axis: str
    r2: float | None
    rmse_mm: float | None
    coverage: float | None
    mean_std_mm: float | None
    peak_error: float | None
    answered: float | None  # the share of the truth's samples for which the method gave a value

    @classmethod
    def of(cls, records: str, method: str, part: str, axis: str, partial: PartialScore) -> "ScoreLine":
        score = partial.score
        coverage = score.coverage if math.isfinite(score.mean_std_m) else math.nan
        answered = score.samples / partial.truth_samples if partial.truth_samples else math.nan
        figures = score.r2, 1e3 * score.rmse_m, coverage, 1e3 * score.mean_std_m, score.peak_error, answered
        existing = (figure if math.isfinite(figure) else None for figure in figures)
        return cls(records, method, part, axis, *existing)


@dataclass
class ScoreTable:
    """The result of `twin score`. `scores` and `plots` are keyed by the kind of records, then by method."""

    site_name: str
    is_simulated: bool
    scores: dict[str, dict[str, Scores]] = field(default_factory=dict)
    plots: dict[str, dict[str, dict[Series, Chart | None]]] = field(default_factory=dict)
    training_s: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    withheld: list[WithheldLine] = field(default_factory=list)

    def add_withheld(self, scores: WithheldScores, sensor: str) -> None:
        """Keeps the scores of this sensor, or of `EACH`, and the verdict on the model."""
        own = [line for line in scores.lines if line.sensor == sensor]
        self.withheld += own or (scores.lines if sensor == EACH else [])
        self.notes.append(scores.fit.message)

    @property
    def withheld_table(self) -> list[list[str]]:
        """The headings, and then a row of text for each withheld channel."""
        rows = [
            [
                line.sensor,
                line.axis,
                f"{line.lowest_hz:.2g}-{line.highest_hz:.2g}",
                f"{line.rms:.3g}",
                f"{line.rmse:.3g}",
                line.unit,
                _formatted(line.r2, ".4f"),
                _formatted(line.gain, ".2f"),
                _formatted(line.misfit, ".0%"),
            ]
            for line in self.withheld
        ]
        return [["Sensor", "", "Band, Hz", "RMS", "RMSE", "", "R²", "Gain", "Misfit"], *rows] if rows else []

    def add(self, records: str, method: str, estimates: Spool[MethodEstimate], record: SpooledRecord) -> None:
        """Scores one more record, and pools it with the others of its kind. Only the first is plotted."""
        scores, plots = self.scores.setdefault(records, {}), self.plots.setdefault(records, {})
        scores[method] = pooled(scores.get(method, {}), score_record(estimates, record))
        if method not in plots:
            plots[method] = _plots(estimates, record)

    @property
    def lines(self) -> list[ScoreLine]:
        of_methods = [
            ScoreLine.of(records, method, part, axis, score)
            for records, by_method in self.scores.items()
            for method, scores in by_method.items()
            for (part, axis), score in scores.items()
        ]
        # Beside the methods' scores against a position sensor, its own line is in withheld.csv alone.
        return of_methods or [
            ScoreLine(line.sensor, "leave-one-out", "dynamic", line.axis, line.r2, line.rmse_mm, *(None,) * 4)
            for line in self.withheld
        ]

    def table(self, records: str, part: str) -> list[list[str]]:
        """The headings, and then a row of text for each method. It is empty if there is no such part."""
        lines = {
            (line.method, line.axis): line
            for line in self.lines
            if (line.records, line.part) == (records, part)
        }
        axes = sorted({axis for _, axis in lines} - {"all"})
        rows = [
            [
                method,
                _formatted(line.r2, ".4f"),
                *(_formatted(lines[method, axis].rmse_mm, ".2f") for axis in axes),
                *(_formatted(share, ".1%") for share in (line.coverage, line.peak_error, line.answered)),
            ]
            for (method, line_axis), line in lines.items()
            if line_axis == "all"
        ]
        headings = ["Method", "R²", *(f"RMSE {axis}" for axis in axes), "Covered", "Peak", "Answered"]
        return [headings, *rows] if rows else []

    def write(self, out: Path) -> None:
        """Writes `scores.csv` and `scores.html` into the folder, and `withheld.csv` if a sensor was."""
        _write_csv(
            out / "scores.csv", [*COLUMNS, "simulated"], [[*line, self.is_simulated] for line in self.lines]
        )
        if self.withheld:
            _write_csv(out / "withheld.csv", WITHHELD_COLUMNS, self.withheld)
        else:
            (out / "withheld.csv").unlink(missing_ok=True)  # that of an earlier run would pass for this one's
        write_page(out / "scores.html", "scoring/templates/scores.html", result=self, svg=chart_svg)


def _write_csv(path: Path, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with atomic_write(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*headings, "format_version"])
        writer.writerows([*row, FORMAT_VERSION] for row in rows)


def _formatted(figure: float | None, form: str) -> str:
    return "–" if figure is None else format(figure, form)


def _plots(estimates: Spool[MethodEstimate], record: SpooledRecord) -> dict[Series, Chart | None]:
    """Charts, for each axis, the series that moved most, around the time when it did."""
    periods = list(record.truth.periods(record.stretch_ns))
    axes = [series.axis for series in record.series]
    # The largest true displacement, (periods, series).
    peak_m = np.array(
        [np.fmax.reduce(np.abs(scored_rows(record, period)[1]), initial=0) for period in periods]
    )
    plots: dict[Series, Chart | None] = {}
    for axis in sorted(set(axes)):
        on_axis_m = peak_m * np.equal(axes, axis)
        if not on_axis_m.any():
            continue
        period, column = divmod(int(on_axis_m.argmax()), len(record.series))
        time_ns, truth_m = scored_rows(record, periods[period].widened(_PLOTTED_ROWS * record.grid.step_ns))
        peak_row = int(np.nanargmax(np.abs(truth_m[:, column])))
        first = max(min(peak_row - _PLOTTED_ROWS // 2, len(time_ns) - _PLOTTED_ROWS), 0)
        rows, series = slice(first, first + _PLOTTED_ROWS), record.series[column]
        value_m, std_m = values_at(estimates, time_ns[rows], [series])
        estimate, truth = Envelope(), Envelope()
        estimate.add(time_ns[rows], (series,), estimate_layers(value_m, std_m))
        truth.add(time_ns[rows], (series,), [truth_m[rows, [column]]])
        plots[series] = None
        if (envelope := estimate.of(series)) and (span := estimate.span):
            plots[series] = envelope_chart(envelope, truth.of(series), span, SMALL, 1e3, (1.4, 0.6))
    return plots
