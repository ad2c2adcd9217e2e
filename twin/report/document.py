"""Gathers results as they stream by, and fills the report's template."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from streams.block import Floats, Times
from twin.report import wording
from twin.report.envelope import Envelope
from twin.report.plot import HEIGHT, WIDTH, Plot, plot
from twin.report.tally import AlarmTally, EstimateTally
from twin.results import Results, Series
from twin.staging import staged

ALL_WIDE_UP_TO = 4  # series; with more, only the one with the largest displacement gets a wide plot


class Report:
    """One self-contained HTML file about a record of any length, gathered in bounded memory."""

    def __init__(self, site_name: str) -> None:
        self._site_name = site_name
        self._tally = EstimateTally()
        self._alarms = AlarmTally()
        self._estimates = Envelope()
        self._truth = Envelope()
        self._truth_step_ns = np.inf
        self._truth_end_ns: dict[tuple[Series, ...], Times] = {}

    def add(self, results: Results) -> None:
        for estimates in results.estimates:
            if estimates.value_m.size:
                self._tally.add(estimates)
                value_m = estimates.value_m
                half_m = np.where(np.isfinite(estimates.std_m), wording.Z_95 * estimates.std_m, np.nan)
                caveats = np.where(np.isnan(value_m), np.nan, estimates.caveats)
                layers = [value_m, value_m - half_m, value_m + half_m, caveats]
                self._estimates.add(estimates.time_ns, estimates.series, layers)
        for alarm in results.alarms:
            self._alarms.add(alarm)

    def add_truth(self, time_ns: Times, series: Sequence[Series], value_m: Floats) -> None:
        """`value_m` is (times, series)."""
        if value_m.size:
            group = tuple(series)
            steps_ns = np.diff(np.r_[self._truth_end_ns.get(group, time_ns[:0]), time_ns])
            self._truth_step_ns = min(self._truth_step_ns, steps_ns.astype(float).min(initial=np.inf))
            self._truth_end_ns[group] = time_ns[-1:].copy()
            self._truth.add(time_ns, group, [value_m])

    def write(
        self, path: Path, notes: Sequence[str] = (), score_rows: Sequence[tuple[str, str]] = ()
    ) -> None:
        """`notes` join the summary. `score_rows` are (label, figure), and are marked as simulated."""
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.globals.update(say=wording, WIDTH=WIDTH, HEIGHT=HEIGHT)
        html = templates.get_template("report.html").render(
            site_name=self._site_name,
            notes=notes,
            score_rows=score_rows,
            simulated=bool(score_rows or self._truth_end_ns),
            alarms=self._alarms,
            **self._findings(),
        )
        with staged(path) as scratch:
            scratch.write_text(html, encoding="utf-8")

    def _findings(self) -> dict[str, Any]:
        tallies = self._tally.series
        peaks = [tally.peak for tally in tallies.values() if tally.peak]
        if not peaks:
            return {"largest": None}
        largest = max(peaks, key=lambda peak: abs(peak.value_m))
        start_ns = min(tally.first_ns for tally in tallies.values())
        end_ns = max(tally.last_ns for tally in tallies.values())
        points = {point: rank for rank, point in enumerate(dict.fromkeys(one.point for one in tallies))}
        ordered = sorted(tallies, key=lambda one: (points[one.point], one.axis))
        wide, small = (ordered, []) if len(ordered) <= ALL_WIDE_UP_TO else ([largest.series], ordered)
        return {
            "largest": largest,
            "start_ns": start_ns,
            "end_ns": end_ns,
            "points": len(points),
            "tallies": {one: tallies[one] for one in ordered},
            "value_count": sum(tally.values for tally in tallies.values()),
            "slot_count": sum(tally.slots(start_ns, end_ns) for tally in tallies.values()),
            "caveats": +self._tally.caveats,
            "zeros": self._tally.zeros,
            "wide_plots": {one: self._plot(one, start_ns, end_ns, coarser=0, ticks=6) for one in wide},
            "small_plots": {one: self._plot(one, start_ns, end_ns, coarser=1, ticks=4) for one in small},
        }

    def _plot(self, series: Series, start_ns: int, end_ns: int, coarser: int, ticks: int) -> Plot | None:
        estimate = self._estimates.outline(series, self._tally.series[series].step_ns, coarser)
        truth = self._truth.outline(series, self._truth_step_ns, coarser)
        return plot(estimate, truth, start_ns, end_ns, ticks) if estimate else None
