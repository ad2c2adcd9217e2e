"""What a short span's gauges read with no load, which is their drift and what temperature does to them.

The weights that carry the strain of traffic from the gauges to a detail do not hold for any of that.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from models.filters.gauge_zeros import GaugeZeros, GaugeZerosState
from streams.block import Block, Floats
from twin.config.site import Site
from twin.estimation.filters import system_of
from twin.estimation.offsets import is_relative
from twin.registry.version import ModelVersion
from twin.util.components import Component


@dataclass
class RestState:
    TAG: ClassVar[str] = "RestState"
    latest: Annotated[Floats, "latest"]  # (gauges,), which stands in while the zeros are learned anew
    zeros: Annotated[GaugeZerosState | None, "zeros"] = None


class StrainsAtRest:
    def __init__(self, site: Site, version: ModelVersion, step_s: float) -> None:
        self.gauges = tuple(channel.name for channel in site.strain_channels)
        self._settings = step_s, is_relative(site), [one.zero for one in site.strain_channels]
        self._zeros: GaugeZeros | None = None
        if version.model and site.details and self.gauges:
            system = system_of(site, version.model, step_s, version.learned)
            if system.gauges and system.separate_zeros:
                self._zeros = GaugeZeros(system.gauges, step_s)
        self.state = RestState(np.full(len(self.gauges), np.nan))

    def component(self, key: str) -> Component:
        return Component.of(key, self, RestState, self.gauges, self._settings)

    def restart(self) -> None:
        """Learns the zeros anew, as it must after a gap in the rows."""
        self.state.zeros = None

    def run(self, zeroed: Block) -> Floats:
        """The strains at rest (rows, gauges) in consecutive rows. They are NaN while they are unknown."""
        if not self._zeros:
            return np.full((len(zeroed), len(self.gauges)), np.nan)
        state = self.state
        state.zeros = state.zeros or self._zeros.initial_state()
        zeros = self._zeros.follow(state.zeros, zeroed.columns(self.gauges))
        at_rest = np.where(zeros.has_begun[:, None], zeros.by_row, state.latest)
        state.latest = at_rest[-1].copy()
        return at_rest
