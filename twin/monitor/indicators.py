"""The stages of a monitor that compute indicators from its rows, its raw samples and its estimates."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from models.outputs import Quantity
from streams.block import Block
from streams.timing.align import Rows
from streams.timing.grid import Grid
from twin.config.crossings import why_no_crossings
from twin.config.site import Site
from twin.indicators.stage import IndicatorStage
from twin.registry.version import ModelVersion
from twin.results import Estimates, Indicator
from twin.util.components import Component, SavedComponents, saved_states, take_over

if TYPE_CHECKING:
    from twin.indicators.crossings import CrossingStage
    from twin.indicators.fatigue import FatigueStage


class Indicators:
    """Runs the stages that the site needs, and gathers their indicators until `drain` is called."""

    def __init__(self, site: Site, version: ModelVersion, grid: Grid) -> None:
        # Each stage is imported only for a site that has it, because parts of SciPy are slow to import.
        self.fatigue: FatigueStage | None = None
        self.crossings: CrossingStage | None = None
        if site.details:
            from twin.indicators import fatigue

            self.fatigue = fatigue.FatigueStage(site, version, grid)
        if not why_no_crossings(site, version.model, grid.step_s):
            from twin.indicators import crossings

            self.crossings = crossings.CrossingStage(site, version, grid)
        self._stages: list[IndicatorStage] = [stage for stage in (self.fatigue, self.crossings) if stage]
        if measured := [cable for cable in site.cables if cable.sensor]:
            from twin.indicators.cables import CableStage

            self._stages += map(CableStage, measured)
        if site.bearings:
            from twin.indicators.bearings import BearingStage

            self._stages += (BearingStage(bearing, site) for bearing in site.bearings)
        self._sampled = {name for stage in self._stages for name in stage.sampled_channels}
        self._gathered: list[Indicator] = []

    def run(self, aligned: Rows, zeroed: Block, estimates: Mapping[Quantity, Estimates]) -> list[Indicator]:
        """Returns the new indicators. `zeroed` holds the `aligned` rows less their zeros and their faults."""
        samples = list(self._samples(aligned, zeroed)) if self._sampled else []
        return self._gather([one for stage in self._stages for one in stage.run(zeroed, estimates, samples)])

    def finish(self, last_row_ns: int) -> list[Indicator]:
        """Returns those that were waiting, where no row follows this one."""
        return self._gather([one for stage in self._stages for one in stage.finish(last_row_ns)])

    def use(self, version: ModelVersion) -> None:
        for stage in self._stages:
            stage.use(version)

    def inherit(self, earlier: SavedComponents) -> None:
        """Lets each stage take an earlier monitor's state, if that has more experience than its own."""
        for stage in self._stages:
            own, experience = saved_states(stage.components()), stage.experience
            take_over(stage.components(), earlier)
            if stage.experience <= experience:
                take_over(stage.components(), own)

    def drain(self) -> tuple[Indicator, ...]:
        gathered, self._gathered = self._gathered, []
        return tuple(gathered)

    def components(self) -> list[Component]:
        return [component for stage in self._stages for component in stage.components()]

    def _gather(self, indicators: list[Indicator]) -> list[Indicator]:
        indicators.sort(key=lambda indicator: indicator.known_ns)
        self._gathered += indicators
        return indicators

    def _samples(self, aligned: Rows, zeroed: Block) -> Iterator[Block]:
        """Each sample loses the zero of its row, and is missing if that row was withheld."""
        for raw in aligned.samples:
            if len(raw.block) and (names := tuple(filter(self._sampled.__contains__, raw.block.channels))):
                zeros = aligned.columns(names) - zeroed.columns(names)
                yield Block(names, raw.block.time_ns, raw.block.columns(names) - raw.by_sample(zeros))
