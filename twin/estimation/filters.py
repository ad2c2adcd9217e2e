"""Connects a site's channels to the physics filter, with an FE model or without one."""

from functools import lru_cache
from itertools import product

import numpy as np

from fem.modal import ModalModel
from models.arrays import consecutive_slices
from models.filters.kinematic import KinematicFilter
from models.filters.modal import ModalFilter
from models.fusion import combine_correlated
from models.measurements import Readings
from models.outputs import DISPLACEMENT, Estimate, Output, Quantity
from models.sensors import Observation
from models.statespace.assembly import ModalSystem, modal_system
from models.statespace.gauge_system import has_separate_zeros
from streams.block import Block
from streams.geo.fix_quality import POOR
from twin.config.channels import Channel
from twin.config.site import Site
from twin.estimation.noise_scale import NoiseScale
from twin.estimation.offsets import is_relative
from twin.estimation.priors import noise_of, priors_of, slow_error_of
from twin.estimation.thermal import MeasuredWarming
from twin.estimation.unobservable import drop_unobservable
from twin.registry.learned import NOTHING_LEARNED, Learned

# On a long span, a monitor's filter and its health checks share one.
_last_system = lru_cache(maxsize=1)(modal_system)


def all_outputs(site: Site) -> tuple[Output, ...]:
    """The site's outputs of every quantity, with the displacements first."""
    return tuple(output for outputs in site.outputs.values() for output in outputs)


def system_of(
    site: Site,
    model: ModalModel,
    step_s: float,
    learned: Learned = NOTHING_LEARNED,
    *,
    raw_gauges: bool = False,
) -> ModalSystem:
    """The state-space model whose channels are `site.filter_channels` and whose outputs are `all_outputs`."""
    relative, priors, learned = is_relative(site), priors_of(site), learned.valid_for(site)
    observations = tuple(
        Observation(
            channel.model,
            channel.place,
            noise_of(channel, learned, step_s),
            _zero_std(channel, relative),
            slow_error_of(channel, priors, learned),
            channel.traits.is_receiver,
        )
        for channel in site.filter_channels
    )
    raw_gauges = raw_gauges and has_separate_zeros(model, step_s)
    return _last_system(
        drop_unobservable(site, model), observations, all_outputs(site), step_s, priors, raw_gauges=raw_gauges
    )


def _zero_std(channel: Channel, relative: bool) -> float:
    if not channel.model.unknown_zero_std:
        return 0.0
    if relative:
        return 2 * channel.noise  # the error of the one reading that was taken as zero
    return channel.model.unknown_zero_std if channel.zero is None else 0.0


class ModalPhysics:
    """The physics filter with a model, in which every channel informs every output."""

    def __init__(
        self, site: Site, model: ModalModel, step_s: float, learned: Learned = NOTHING_LEARNED
    ) -> None:
        self._channels = tuple(channel.name for channel in site.filter_channels)
        self._noise_scale = NoiseScale(site, site.filter_channels)
        self.system = system_of(site, model, step_s, learned)
        self.filter = ModalFilter(self.system)
        self.warming = None
        if site.warming_channels:
            self.warming = MeasuredWarming(site, model, all_outputs(site), self.system.separate_zeros)
        # Where the outputs of each quantity lie among `all_outputs`.
        self.columns = consecutive_slices(
            {quantity: len(outputs) for quantity, outputs in site.outputs.items()}
        )

    def run_outputs(self, zeroed: Readings) -> tuple[dict[Quantity, Estimate], Block]:
        """The estimate of each quantity, and the readings with the missing ones filled in."""
        noise_scale = self._noise_scale(zeroed)
        # The model knows the bridge's place better than a poor fix, whose error does not average out.
        readings = np.where(noise_scale > POOR, np.nan, zeroed.columns(self._channels))
        if self.warming:
            of_channels, of_outputs = self.warming.run(zeroed)
            estimate, completed = self.filter.run(readings - of_channels, noise_scale)
            estimate, completed = of_outputs.added_to(estimate), completed + of_channels
        else:
            estimate, completed = self.filter.run(readings, noise_scale)
        estimates = {quantity: estimate.columns(columns) for quantity, columns in self.columns.items()}
        return estimates, Block(self._channels, zeroed.time_ns, completed)

    def run(self, zeroed: Block) -> tuple[Estimate, Block]:
        """Works like `run_outputs`, for the displacement alone."""
        estimates, completed = self.run_outputs(zeroed)
        return estimates[DISPLACEMENT], completed


class KinematicPhysics:
    """The physics filter without a model, in which each series is on its own.

    There is one filter for each pair of a position sensor and an accelerometer that measure the same series.
    """

    def __init__(self, site: Site, step_s: float) -> None:
        pairs_by_series = []
        for series in site.sensed_series:
            accelerometers = [channel.name for channel in site.accelerations_at(series)]
            # No channel has an empty name, so that one reads as an accelerometer that is always silent.
            pairs_by_series.append(list(product(site.positions_at(series), accelerometers or [""])))
        positions = [position for pairs in pairs_by_series for position, _ in pairs]
        self._positions = [channel.name for channel in positions]
        self._accelerations = [acceleration for pairs in pairs_by_series for _, acceleration in pairs]
        self._noise_scale = NoiseScale(site, positions)
        self.filter = KinematicFilter(
            np.array([channel.noise for channel in positions]),
            np.array([channel.traits.is_receiver for channel in positions]),
            step_s,
            np.array([channel.zero is None for channel in positions]),
        )
        # Row n holds the nth filter of each series, or −1 for a series that has no more.
        counts = np.array([len(pairs) for pairs in pairs_by_series], int)
        rank = np.arange(counts.max(initial=1))[:, None]
        self._filters_by_rank = np.where(rank < counts, np.cumsum(counts) - counts + rank, -1)

    def run_outputs(self, zeroed: Readings) -> tuple[dict[Quantity, Estimate], Readings]:
        """The estimate of displacement, and the readings as they came, for it cannot fill in missing ones."""
        by_pair = self.filter.run(
            zeroed.columns(self._positions), zeroed.columns(self._accelerations), self._noise_scale(zeroed)
        )
        estimate = combine_correlated([by_pair.picked(filters) for filters in self._filters_by_rank])
        return {DISPLACEMENT: estimate}, zeroed

    def run(self, zeroed: Block) -> tuple[Estimate, Block]:
        """Works like `run_outputs`, and returns the displacement by itself."""
        return self.run_outputs(zeroed)[0][DISPLACEMENT], zeroed
