"""Keeps the scale of a site's gauges up to date; `models.learning.strain_scale` has the method."""

import numpy as np

from fem.modal import ModalModel
from models.learning.segments import Segment, Segmenter
from models.learning.strain_scale import ScaleRegression, StrainRatios, posterior
from models.statespace.strain_scale import StrainScale
from twin.config.channels import Channel
from twin.config.site import Site
from twin.layout import probe_of
from twin.registry.learned import MeasuredRatios
from twin.util.components import Component


def vertical_motion_channels(site: Site) -> list[Channel]:
    """The channels that measure the deck's vibration exactly. Horizontal ones also read its tilt."""
    return [channel for channel in site.motion_channels if channel.component == "z"]


class RunningScale:
    """Begins with the `stored` ratios, and adds those of each segment, which fade in `memory_s`.

    The site must have gauges and `vertical_motion_channels`.
    """

    def __init__(
        self,
        site: Site,
        model: ModalModel,
        segmenter: Segmenter,
        prior: StrainScale,
        stored: tuple[MeasuredRatios, ...],
        memory_s: float,
    ) -> None:
        gauges, references = site.strain_channels, vertical_motion_channels(site)
        self._gauges = [channel.name for channel in gauges]
        self._references = [channel.name for channel in references]
        names = [channel.name for channel in site.filter_channels]
        self._columns = np.array([names.index(name) for name in (*self._gauges, *self._references)])
        self._reference_std = site.priors.reference_gain_error
        self._prior, self._decay = prior, float(np.exp(-segmenter.duration_s / 2 / memory_s))
        self._regression = ScaleRegression(
            model,
            [probe_of(channel) for channel in gauges],
            [probe_of(channel) for channel in references],
            np.array([channel.traits.is_acceleration for channel in references], bool),
            segmenter.frequency_hz,
            prior,
        )
        self._stored = self._regression.earlier_equations(*self._unpacked(stored))
        self.state = StrainRatios.empty(len(self._regression.reference), len(gauges))

    def add(self, segment: Segment) -> None:
        """Takes a segment of the filter's channels, whose gauges are as they were read."""
        self.state = self._sums.plus(self._regression.measure(segment.of(self._columns)), self._decay)

    @property
    def measured(self) -> tuple[MeasuredRatios, ...]:
        """What the segments have shown, without what it began with."""
        sums, regression = self._sums, self._regression
        return tuple(
            MeasuredRatios(
                reference=self._references[regression.reference[row]],
                frequency_hz=regression.centre_hz[row],
                strain_per_m=dict(zip(self._gauges, sums.ratios[row] / sums.weight[row], strict=True)),
                weight=sums.weight[row],
                bias_variance=sums.bias_variance[row] / sums.weight[row],
            )
            for row in np.flatnonzero(sums.is_used)
        )

    def component(self) -> Component:
        bands_hz = tuple(self._regression.centre_hz.tolist())
        return Component.of("strain-scale", self, StrainRatios, self._gauges, self._references, bands_hz)

    @property
    def state(self) -> StrainRatios:
        return self._sums

    @state.setter
    def state(self, sums: StrainRatios) -> None:
        self._sums = sums
        self.scale = posterior(
            self._prior, self._stored.joined(self._regression.equations(sums)), self._reference_std
        )

    def _unpacked(self, rows: tuple[MeasuredRatios, ...]) -> tuple[StrainRatios, list[int], list[float]]:
        """The stored rows as sums, with the reference and the frequency of each."""
        weight = np.array([row.weight for row in rows])
        ratios = np.reshape(
            [[row.strain_per_m[name] for name in self._gauges] for row in rows], (-1, len(self._gauges))
        )
        sums = StrainRatios(weight, weight[:, None] * ratios, weight * [row.bias_variance for row in rows])
        return (
            sums,
            [self._references.index(row.reference) for row in rows],
            [row.frequency_hz for row in rows],
        )
