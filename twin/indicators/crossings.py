"""Finds the passages in a site's rows, and has each one weighed when it has ended."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, ClassVar

import numpy as np

from models.arrays import zero_where_missing
from models.outputs import Quantity
from models.weighing.passages import CELL_S, PassageDetector, PassageState, Stretch
from streams.block import SECOND_NS, Block, Floats, Times, concatenate
from streams.timing.grid import Grid
from twin.assessments import Crossing
from twin.config.site import Site
from twin.indicators.stage import IndicatorStage
from twin.indicators.weighing import unweighed, weigher_for
from twin.registry.version import ModelVersion
from twin.results import Estimates, Indicator
from twin.util.components import Component

_CELL_NS = round(CELL_S * SECOND_NS)
_MOST_MISSING = 0.05  # a gauge with gaps over a larger share of a passage is left out of it
_LONGEST_STEP_NS = SECOND_NS // 9  # between a gauge's readings; a longer one is a gap


@dataclass
class RecentRows:
    TAG: ClassVar[str] = "RecentRows"
    earlier: Annotated[list[Block], "earlier"] = field(default_factory=list)  # in whole cells
    open_cell: Annotated[Block | None, "open_cell"] = None


class CrossingStage(IndicatorStage):
    """Set `passages` to a list, and it gathers the strains of each passage, less their level at rest."""

    def __init__(self, site: Site, version: ModelVersion, grid: Grid) -> None:
        self._site, self._grid = site, grid
        self.weigher = weigher_for(site, version, grid.step_s)
        self._channels = tuple(channel.name for channel in self.weigher.gauges)
        self._detector = PassageDetector(self.weigher.threshold, self.weigher.rest_s)
        self.state = RecentRows()
        self.passages: list[Block] | None = None

    def use(self, version: ModelVersion) -> None:
        self.weigher = weigher_for(self._site, version, self._grid.step_s)

    def run(
        self, rows: Block, estimates: Mapping[Quantity, Estimates], samples: Sequence[Block]
    ) -> list[Indicator]:
        state, rows = self.state, Block(self._channels, rows.time_ns, rows.columns(self._channels))
        rows = concatenate([state.open_cell, rows]) if state.open_cell else rows
        cells = rows.time_ns // _CELL_NS
        starts = np.flatnonzero(np.diff(cells, prepend=-1))
        state.open_cell = rows.rows(slice(starts[-1], None))
        if len(starts) == 1:
            return []
        whole = rows.rows(slice(starts[-1]))
        state.earlier.append(whole)
        found = []
        for start, stop, mean in zip(starts, starts[1:], _means(whole.values, starts[:-1]), strict=False):
            if stretch := self._detector.add(int(cells[start]), mean):
                found += self._indicators(stretch, int(rows.time_ns[stop]))
        first = self._detector.state.first or int(cells[-1]) - self._detector.rest_cells
        while state.earlier and state.earlier[0].time_ns[-1] < first * _CELL_NS:
            del state.earlier[0]
        return found

    def finish(self, last_row_ns: int) -> list[Indicator]:
        open_cell = self.state.open_cell
        stretch = self._detector.finish(int(open_cell.time_ns[0]) // _CELL_NS if open_cell else 0)
        found = self._indicators(stretch, last_row_ns) if stretch else []
        self.state = RecentRows()
        return found

    def components(self) -> list[Component]:
        settings = (self._channels, int(self._grid.step_ns), int(self._grid.phase_ns))
        return [
            Component.of("crossings/rows", self, RecentRows, *settings),
            Component.of("crossings/passage", self._detector, PassageState, *settings),
        ]

    def _indicators(self, stretch: Stretch, known_ns: int) -> list[Indicator]:
        return [one for crossing in self._weighed(stretch) for one in crossing.indicators(known_ns)]

    def _weighed(self, stretch: Stretch) -> list[Crossing]:
        rows = concatenate(self.state.earlier)
        rows = rows.rows(slice(*np.searchsorted(rows.time_ns, np.multiply(stretch[:2], _CELL_NS))))
        if len(rows) * self._grid.step_s < 1:
            return []
        strain = np.column_stack([_without_gaps(each, self._grid.step_ns) for each in rows.values.T])
        ends = max(round(self.weigher.rest_s / 2 / self._grid.step_s), 1)
        before, after = np.median(strain[:ends], axis=0), np.median(strain[-ends:], axis=0)
        strain -= np.linspace(before, after, len(strain)) if stretch.ends_at_rest else before
        if np.isnan(strain).all():
            return []
        passage = Block(self._channels, rows.time_ns, strain)
        if not stretch.ends_at_rest:  # A load has stopped on the deck, or the traffic or the record was cut.
            return unweighed(self.weigher, passage)
        if self.passages is not None:
            self.passages.append(passage)
        found = self.weigher.crossings(passage)
        return [replace(each, overlaps=True) for each in found] if stretch.beside_standing_load else found


def _means(values: Floats, starts: Times) -> Floats:
    """The mean (cells, gauges) of the values that are known, from each of the `starts` to the next."""
    counts = np.add.reduceat(np.isfinite(values), starts, dtype=float)
    return np.asarray(np.add.reduceat(zero_where_missing(values), starts) / np.where(counts, counts, np.nan))


def _without_gaps(strain: Floats, step_ns: int) -> Floats:
    """A gauge's rows with the missing ones interpolated, or all NaN. A slow gauge misses most rows."""
    known = np.flatnonzero(np.isfinite(strain))
    gaps = np.diff(known, prepend=0, append=len(strain))
    if gaps[gaps * step_ns > max(_LONGEST_STEP_NS, step_ns)].sum() > _MOST_MISSING * len(strain):
        return np.full(len(strain), np.nan)
    return np.asarray(np.interp(np.arange(len(strain)), known, strain[known]))
