"""Learns a site's strain scale, noise, drift and load level from whole records. It needs no torch."""

import math
from collections.abc import Iterator

import numpy as np

from fem.modal import ModalModel
from models.arrays import Floats
from models.learning.sensor_errors import SensorErrors
from streams.block import Block
from streams.timing.grid import Grid
from twin.config.site import Site
from twin.estimation.filters import system_of
from twin.estimation.learning import SiteLearning
from twin.estimation.priors import priors_of, slow_error_of
from twin.registry.learned import NOTHING_LEARNED, Learned, installations
from twin.util.formatting import listed

_NOTABLE_RATIO = 2.0  # noise or drift that is this many times what was assumed is worth a note


class SiteLearner:
    """Takes the rows in turn, in bounded memory. Unlike the monitor, it forgets none of them."""

    def __init__(self, site: Site, model: ModalModel, grid: Grid) -> None:
        self._site, self._grid, channels = site, grid, site.filter_channels
        self._system = system_of(site, model, grid.step_s)
        self._learning = SiteLearning(site, model, self._system, NOTHING_LEARNED, scale_memory_s=math.inf)
        slow_errors = [slow_error_of(channel, priors_of(site)) for channel in channels]
        self._errors = SensorErrors(
            noise=np.array([channel.noise for channel in channels]),
            drift_std=np.array([error.std for error in slow_errors]),
            drift_time_s=np.array([error.time_constant_s for error in slow_errors]),
            is_gauge=np.array([channel.traits.is_strain for channel in channels], bool),
            duration_s=self._learning.segmenter.duration_s,
        )

    def add(self, zeroed: Block) -> None:
        """Takes consecutive rows that have passed the health checks."""
        for segment in self._learning.add(zeroed):
            self._errors.add(segment)

    @property
    def learned(self) -> Learned:
        """What these rows have shown."""
        scale = self._learning.running_scale
        return Learned(
            installations=installations(self._site),
            ratios=scale.measured if scale else (),
            noise=self._by_channel(self._errors.noise),
            step_ns=self._grid.step_ns,
            drift=self._by_channel(self._errors.drift_std),
        )

    def notes(self) -> Iterator[str]:
        """What was learned, in words."""
        learned, scale = self.learned, self._learning.scale
        if learned.ratios:
            gauges = slice(len(scale.factor))
            yield (
                f"Displacement from the gauges is scaled by {scale.factor.mean():.3f} ± "
                f"{math.sqrt(scale.covariance[gauges, gauges].mean()):.3f}, to agree with the other sensors."
            )
        elif self._system.gauges:
            yield (
                "These records do not show the scale from strain to displacement. That takes traffic, and an "
                "accelerometer or a position sensor that reads z."
            )
        if learned.noise:
            noise, drift = len(learned.noise), len(learned.drift)
            yield f"The noise of {noise} channels and the drift of {drift} gauges were measured."
        if noisy := [
            channel.name
            for channel in self._site.filter_channels
            if learned.noise.get(channel.name, 0) > _NOTABLE_RATIO * channel.noise
        ]:
            yield f"These have over twice the noise that was assumed: {listed(noisy)}."
        yield self._learning.verdict.message

    def _by_channel(self, values: Floats) -> dict[str, float]:
        pairs = zip(self._site.filter_channels, values.tolist(), strict=True)
        return {channel.name: value for channel, value in pairs if math.isfinite(value)}
