"""What a site with an FE model learns from its own rows: the scale of its gauges, and the model's fit."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fem.modal import ModalModel
from models.arrays import Floats
from models.learning.segments import Segment, Segmenter, SegmenterState
from models.statespace.assembly import ModalSystem
from models.statespace.kriging import first_vertical_hz
from models.statespace.strain_scale import StrainScale
from streams.block import Block
from twin.config.site import Site
from twin.estimation.model_fit import UNKNOWN_FIT, FitState, ModelFit, RunningFit
from twin.estimation.scale import RunningScale, vertical_motion_channels
from twin.registry.learned import Learned
from twin.util.components import Component

_LONGEST_STEP_S = 1.0  # slower rows show the weather, and not how the bridge responds to a load
_PERIODS = 17.0  # of the first mode in a segment, so that ten lines lie in the band around that mode
_SCALE_MEMORY_S = 86_400.0


class SiteLearning:
    """Begins with what was `learned`, and learns from each segment of the rows that it is given.

    `running_scale` and `fit` are None where the site's sensors, or its rate, cannot tell them.
    """

    def __init__(
        self,
        site: Site,
        model: ModalModel,
        system: ModalSystem,
        learned: Learned,
        scale_memory_s: float = _SCALE_MEMORY_S,
    ) -> None:
        self._system, self._names = system, [channel.name for channel in site.filter_channels]
        first_mode_hz, is_fast_enough = first_vertical_hz(model), system.step_s <= _LONGEST_STEP_S
        self.segmenter = Segmenter(len(self._names), system.step_s, _PERIODS / first_mode_hz)
        self.running_scale, self.fit = None, None
        # On a long span with position sensors, the filter's own states follow each gauge's gain better.
        if is_fast_enough and system.gauges and vertical_motion_channels(site):
            stored = learned.valid_for(site).ratios
            self.running_scale = RunningScale(
                site, model, self.segmenter, system.strain_scale, stored, scale_memory_s
            )
        if is_fast_enough and len({channel.sensor for channel in site.filter_channels}) > 1:
            self.fit = RunningFit(site, system, self.segmenter, first_mode_hz)

    def add(self, zeroed: Block) -> list[Segment]:
        """Learns from consecutive rows, and returns the segments that they completed."""
        segments = list(self.segments(zeroed))
        for segment in segments:
            if self.running_scale:
                self.running_scale.add(segment)
            if self.fit:
                self.fit.add(self.scaled(segment))
        return segments

    def pieces(self, zeroed: Block, hop: int) -> list[slice]:
        """Cuts rows after each hop that completes a segment.

        A caller that estimates each piece and then adds it gets the same results however its rows came.
        """
        ends = (-(-end // hop) * hop for end in self.segmenter.segment_ends(zeroed.time_ns))
        return [slice(*bounds) for bounds in pairwise(sorted({0, *ends, len(zeroed)}))]

    def segments(self, zeroed: Block) -> Iterator[Segment]:
        """Takes consecutive rows without learning from them, and yields the segments that they complete."""
        return self.segmenter.add(zeroed.time_ns, zeroed.columns(self._names))

    def scaled(self, segment: Segment) -> Segment:
        """The segment with the present scale applied to its gauges."""
        lines = np.where(segment.is_valid, segment.transform, np.nan)
        return Segment(np.where(segment.is_valid, self.at_scale(lines), segment.transform), segment.is_valid)

    def at_scale(self, readings: NDArray[Any]) -> NDArray[Any]:
        """Readings or spectral lines (rows, the filter's channels), with the gauges at the present scale."""
        scaled, gauges = readings * self.factors, self._system.gauge_channels
        scaled[:, gauges] += self.scale.relief(readings[:, gauges])
        return np.asarray(scaled)

    @property
    def scale(self) -> StrainScale:
        return self.running_scale.scale if self.running_scale else self._system.strain_scale

    @property
    def factors(self) -> Floats:
        """The scale's factor on each of the filter's channels, which is 1 for all but the gauges."""
        factors = np.ones(len(self._names))
        factors[self._system.gauge_channels] = self.scale.factor
        return factors

    @property
    def misfit(self) -> float:
        """See `RunningFit.recent_misfit`."""
        return self.fit.recent_misfit if self.fit else 0.0

    @property
    def verdict(self) -> ModelFit:
        return self.fit.verdict if self.fit else UNKNOWN_FIT

    def components(self, model_digest: str) -> list[Component]:
        """The strain ratios are measured, so of all these only the fit depends on the model."""
        return [
            Component.of("segments", self.segmenter, SegmenterState, self._names, self.segmenter.rows),
            *([self.running_scale.component()] if self.running_scale else []),
            *([Component.of("model-fit", self.fit, FitState, self._names, model_digest)] if self.fit else []),
        ]
