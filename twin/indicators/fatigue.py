"""The rainflow count of the stress at a site's details, at the gauges' own rate.

The samples wait until a stretch of ten seconds of the clock is whole, with a margin for the removal of noise.
So the counts do not depend on how the samples were cut into blocks. A site with no gauges counts the Kalman
filter's estimates instead.

The live monitor keeps the totals. A revision counts only the samples that those lack, and adds its count.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, ClassVar

import numpy as np

from models.arrays import zero_where_missing
from models.fatigue.denoising import MARGIN_S
from models.gauges import STRAIN_DRIFT
from models.outputs import Quantity
from models.statespace.kriging import first_vertical_hz
from streams.block import SECOND_NS, Block, Floats, Times, concatenate
from streams.timing.grid import Grid
from twin.config.details import STRESS
from twin.config.site import Site
from twin.estimation.detail_strains import DetailStrain, gauged_stress
from twin.estimation.strains_at_rest import StrainsAtRest
from twin.indicators.fatigue_totals import DetailTotals, LateCycles
from twin.indicators.stage import IndicatorStage
from twin.registry.version import ModelVersion
from twin.results import PERIOD_NS, Estimates, Indicator, Results
from twin.util.components import Component, SavedComponents, fingerprint_of, take_over

_STRETCH_NS, _MARGIN_NS = 10 * SECOND_NS, round(MARGIN_S * SECOND_NS)
_LONGEST_STEP_S = 0.11  # slower samples miss the peaks under vehicles
_LARGEST_STRAIN = 0.1  # Anything larger is a fault, and would stay in the count for life.
# A filter that has just started swings by more than the traffic does, for so many periods of the first mode.
_SETTLING_PERIODS, _SETTLING_S = 20, (5.0, 60.0)


@dataclass
class WaitingSamples:
    TAG: ClassVar[str] = "WaitingSamples"
    samples: Annotated[Block, "samples"]
    counted_until_ns: Annotated[int, "counted_until_ns"] = 0
    at_rest: Annotated[Block | None, "at_rest"] = None  # what the gauges read with no load, in their rows
    settled_ns: Annotated[int | None, "settled_ns"] = None  # from when the filter's estimates are counted


class FatigueStage(IndicatorStage):
    def __init__(self, site: Site, version: ModelVersion, grid: Grid) -> None:
        self._site, self._grid = site, grid
        self.sampled_channels = self._gauges = [channel.name for channel in site.strain_channels]
        self._pa_per_strain = np.array([detail.pa_per_strain for detail in site.details])
        self._totals = [DetailTotals() for _ in site.details]
        of_filter = (f"{part} {detail.name}" for part in ("value", "std") for detail in site.details)
        self._columns = tuple(self._gauges or of_filter)
        self.state = WaitingSamples(
            Block(self._columns, np.empty(0, np.int64), np.empty((0, len(self._columns))))
        )
        self._stress_samples: list[Estimates] | None = None
        self._zero_ns: int | None = None
        self._live_totals: list[DetailTotals] = []  # These two are a revision's.
        self._late_span_ns = 0, 0
        self._unloaded = StrainsAtRest(site, version, grid.step_s)
        periods_s = _SETTLING_PERIODS / first_vertical_hz(version.model) if version.model else 0
        self._settling_ns = round(np.clip(periods_s, *_SETTLING_S) * SECOND_NS)
        self.use(version)

    def use(self, version: ModelVersion) -> None:
        self._strains = gauged_stress(self._site, version)

    def run(
        self, rows: Block, estimates: Mapping[Quantity, Estimates], samples: Sequence[Block]
    ) -> list[Indicator]:
        stress = estimates[STRESS]
        self._zero_ns, state = stress.relative_to_ns[0], self.state
        if self._gauges:
            at_rest = Block(self._columns, rows.time_ns, self._unloaded.run(rows))
            state.at_rest = concatenate([state.at_rest, at_rest]) if state.at_rest else at_rest
        else:
            state.settled_ns = state.settled_ns or int(rows.time_ns[0]) + self._settling_ns
            strain = np.c_[stress.measured / self._pa_per_strain, stress.std / self._pa_per_strain]
            samples = [Block(self._columns, stress.time_ns, strain).rows(stress.time_ns >= state.settled_ns)]
        own = (Block(self._columns, each.time_ns, each.columns(self._columns)) for each in samples)
        own = (each for each in own if not np.isnan(each.values).all())
        self.state.samples = concatenate([self.state.samples, *own])

        # Each total is reported at the first row by which its period of ten minutes has been counted.
        whole_ns = rows.time_ns - _MARGIN_NS - self._grid.step_ns
        indicators = []
        periods = whole_ns // PERIOD_NS
        last_period = self.state.counted_until_ns // PERIOD_NS
        for row in np.flatnonzero(np.diff(np.maximum(periods, last_period), prepend=last_period)):
            end_ns = int(periods[row]) * PERIOD_NS
            self._count_until(end_ns)
            indicators += self._report(end_ns, int(rows.time_ns[row]))
        self._count_until(int(whole_ns[-1]) // _STRETCH_NS * _STRETCH_NS)
        return indicators

    def finish(self, last_row_ns: int) -> list[Indicator]:
        """Counts all that waits, where no row follows this one."""
        self._unloaded.restart()
        self.state.settled_ns = None
        if not len(self.state.samples):
            return []
        self._count_until(last_row_ns + self._grid.step_ns)
        self.state.samples = self.state.samples.rows(slice(0))
        return self._report(last_row_ns + self._grid.step_ns, last_row_ns)

    def with_every_sample(self, all_results: Iterable[Results]) -> Iterator[Results]:
        """Yields its monitor's results, with the stress as it is counted in place of that at `rate_hz`."""
        self._stress_samples = []
        for results in all_results:
            others = (each for each in results.outputs if each.quantity != STRESS)
            yield replace(results, outputs=(*others, *self._stress_samples))
            self._stress_samples = []

    def count_only_late(self, live: SavedComponents, start_ns: int, end_ns: int, horizon_ns: int) -> None:
        """Begins a count of the samples of a span that the `live` monitor has passed without counting.

        That monitor has come as far as `horizon_ns`, and may still count the last stretch before it.
        """
        self._totals = [DetailTotals() for _ in self._totals]
        take_over(self._totals_components(), live)
        self._live_totals, self._totals = self._totals, [DetailTotals() for _ in self._totals]
        self._late_span_ns = start_ns, min(end_ns, horizon_ns - 2 * _STRETCH_NS - _MARGIN_NS)

    @property
    def late_cycles(self) -> list[LateCycles]:
        """What has been counted since `count_only_late`."""
        pairs = zip(self._totals, self._site.details, strict=True)
        return [totals.as_late(detail.name) for totals, detail in pairs if totals.counted_s]

    def add_late(self, counts: Iterable[LateCycles], now_ns: int) -> list[Indicator]:
        """Adds a revision's `late_cycles`, and returns the new totals."""
        by_name = {
            detail.name: totals for totals, detail in zip(self._totals, self._site.details, strict=True)
        }
        for late in counts:
            if late.detail in by_name:
                by_name[late.detail].add_late(late)
        return self._report(max(self.state.counted_until_ns, *(one.last_ns for one in self._totals)), now_ns)

    def components(self) -> list[Component]:
        return [
            *self._totals_components(),
            Component.of("fatigue/waiting", self, WaitingSamples, self._columns),
            self._unloaded.component("fatigue/at-rest"),
        ]

    def _totals_components(self) -> list[Component]:
        """A detail's count outlasts every edit of the site file but one of its place."""
        places = [fingerprint_of(one.model_dump_json(include={"at", "gauge"})) for one in self._site.details]
        return [
            Component(
                f"fatigue/totals/{place}-{places[:number].count(place)}",  # Details may share a place.
                place,
                DetailTotals,
                partial(self._totals.__getitem__, number),
                partial(self._totals.__setitem__, number),
            )
            for number, place in enumerate(places)
        ]

    def _report(self, until_ns: int, now_ns: int) -> list[Indicator]:
        if self._live_totals:  # A count of late samples alone says nothing of a detail's life.
            return []
        pairs = zip(self._totals, self._site.details, strict=True)
        results = (totals.fatigue(detail, until_ns, now_ns) for totals, detail in pairs)
        return [indicator for fatigue in results if fatigue for indicator in fatigue.indicators()]

    def _count_until(self, until_ns: int) -> None:
        state = self.state
        if until_ns <= state.counted_until_ns:
            return
        time_ns = state.samples.time_ns
        due_ns = time_ns[(time_ns >= state.counted_until_ns) & (time_ns < until_ns)]
        for start_ns in (np.unique(due_ns // _STRETCH_NS) * _STRETCH_NS).tolist():
            self._count(max(start_ns, state.counted_until_ns), min(start_ns + _STRETCH_NS, until_ns))
        state.samples, state.counted_until_ns = state.samples.rows(time_ns >= until_ns - _MARGIN_NS), until_ns
        if rest := state.at_rest:
            state.at_rest = rest.rows(rest.time_ns >= until_ns - _MARGIN_NS - self._grid.step_ns)

    def _count(self, start_ns: int, end_ns: int) -> None:
        samples = self.state.samples
        near = (samples.time_ns >= start_ns - _MARGIN_NS) & (samples.time_ns < end_ns + _MARGIN_NS)
        time_ns, values = _on_one_time_base(samples.rows(near))
        if not (is_due := (time_ns >= start_ns) & (time_ns < end_ns)).any():
            return
        step_s = float(np.median(np.diff(time_ns))) / SECOND_NS if len(time_ns) > 1 else self._grid.step_s
        is_blind = step_s > _LONGEST_STEP_S or not self._site.quasi_static_channels
        strains, absolute, jumps = self._strains_of(time_ns, values, step_s)
        for detail, totals in enumerate(self._totals):
            counted = (np.abs(strains.value[:, detail]) < _LARGEST_STRAIN) & is_due
            if self._live_totals:
                counted &= (time_ns >= self._late_span_ns[0]) & (time_ns < self._late_span_ns[1])
                counted &= ~self._live_totals[detail].has_counted(time_ns)
            if not counted.any():
                continue
            relative = math.inf if is_blind else float(strains.range_error[counted, detail].mean())
            shift = jumps[counted, detail].cumsum()
            strain, error = strains.value[counted, detail] - shift, float(absolute[counted, detail].max())
            totals.add(time_ns[counted], strain, step_s, relative, error)
            totals.count.residue = totals.count.residue + shift[-1]
        if self._stress_samples is not None and self._strains:
            delay_s = (_STRETCH_NS + _MARGIN_NS) / SECOND_NS
            self._stress_samples.append(
                self._strains.stress(time_ns, strains, delay_s, self._zero_ns).rows(is_due)
            )

    def _strains_of(
        self, time_ns: Times, values: Floats, step_s: float
    ) -> tuple[DetailStrain, Floats, Floats]:
        """The strains, the error of a range whatever its size, and the jumps that are not cycles.

        A strain jumps where what its gauges read at rest is first learned, or is found to have been wrong.
        """
        if not self._strains:
            strains = _of_the_filter(values)
            return strains, math.sqrt(2) * strains.std, np.zeros_like(strains.std)
        values, rest = np.where(np.abs(values) < _LARGEST_STRAIN, values, np.nan), self.state.at_rest
        at_rest = np.full(values.shape, np.nan)
        if rest:
            at_rest = rest.values[np.maximum(rest.time_ns.searchsorted(time_ns, "right") - 1, 0)]
        strains = self._strains.of(values, at_rest)
        change, noise = self._strains.refinement(values, step_s)
        steps = np.diff(zero_where_missing(at_rest), axis=0, prepend=zero_where_missing(at_rest[:1]))
        steps, jumps = steps * (np.abs(steps) > STRAIN_DRIFT), np.zeros_like(change)
        if (rows := steps.any(axis=1)).any():
            jumps[rows] = self._strains.of(0 * values[rows], steps[rows]).value
        absolute = np.hypot(noise, strains.noise_gain * STRAIN_DRIFT)
        return strains._replace(value=strains.value + change), absolute, jumps


def _of_the_filter(values: Floats) -> DetailStrain:
    value, std = np.split(values, 2, axis=1)
    return DetailStrain(value, std, np.zeros_like(value), np.zeros_like(value))


def _on_one_time_base(samples: Block) -> tuple[Times, Floats]:
    """The stamps of the fastest channel, and every channel interpolated there, but across no gap."""
    samples = samples.rows(np.argsort(samples.time_ns, kind="stable"))
    known = np.isfinite(samples.values)
    if known.all():
        return samples.time_ns, samples.values
    time_ns = samples.time_ns[known[:, known.sum(axis=0).argmax()]]
    values = np.full((len(time_ns), len(samples.channels)), np.nan)
    for column in np.flatnonzero(known.sum(axis=0) > 1):
        own_ns = samples.time_ns[known[:, column]]
        reach_ns = min(1.5 * float(np.median(np.diff(own_ns))), _LONGEST_STEP_S * SECOND_NS)
        after = np.searchsorted(own_ns, time_ns).clip(1, len(own_ns) - 1)
        distance_ns = np.minimum(np.abs(own_ns[after] - time_ns), np.abs(own_ns[after - 1] - time_ns))
        between = np.interp(time_ns - own_ns[0], own_ns - own_ns[0], samples.values[known[:, column], column])
        values[:, column] = np.where(distance_ns <= reach_ns, between, np.nan)
    return time_ns, values
