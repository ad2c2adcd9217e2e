"""What the modal filter remembers from one row to the next, and how a state with fewer blocks carries on."""

from dataclasses import dataclass, field, replace
from typing import Annotated, ClassVar

import numpy as np

from models.arrays import Floats, consecutive_slices
from models.filters.availability import ChannelAvailability
from models.filters.gain_schedule import ScheduleState
from models.filters.gauge_zeros import GaugeZerosState
from models.filters.slow_levels import SlowLevelsState
from models.statespace.assembly import ModalSystem

# A state that does not name its blocks has these.
_FIRST_BLOCKS = (
    "vibration",
    "steady_loads",
    "temperatures",
    "apparent_strain",
    "unknown_zeros",
    "sensor_errors",
)


@dataclass
class ModalFilterState:
    TAG: ClassVar[str] = "ModalFilterState"
    means: Annotated[Floats, "means"]  # (regimes, states), predicted for the next step
    log_weights: Annotated[Floats, "evidence"]  # (regimes,), log probabilities less the largest of them
    outlier_count: Annotated[Floats, "doubted_steps"]  # (channels,), the consecutive outliers up to now
    mean_nis: Annotated[Floats, "misfit"]  # (channels,), over the last few seconds
    # (channels,), each channel's slow error before its first outage, and NaN until it returns from one.
    error_before_outage: Annotated[Floats, "first_error"]
    availability: Annotated[ChannelAvailability, "attendance"]
    schedule: Annotated[ScheduleState, "schedule"]
    block_sizes: Annotated[dict[str, int], "block_sizes"] = field(default_factory=dict)  # in their order
    gauge_zeros: Annotated[GaugeZerosState | None, "gauge_zeros"] = None
    tilt_zeros: Annotated[GaugeZerosState | None, "tilt_zeros"] = None
    slow_levels: Annotated[SlowLevelsState, "slow_levels"] = field(
        default_factory=lambda: SlowLevelsState({}, {})
    )

    @classmethod
    def initial(cls, system: ModalSystem) -> "ModalFilterState":
        regimes, states, _ = system.space.prior.shape
        channels = len(system.channel_scale)
        return cls(
            means=np.zeros((regimes, states)),
            log_weights=np.zeros(regimes),
            outlier_count=np.zeros(channels),
            mean_nis=np.zeros(channels),
            error_before_outage=np.full(channels, np.nan),
            availability=ChannelAvailability.initial(channels),
            schedule=ScheduleState(system.space.prior, np.zeros(channels)),
            block_sizes={name: at.stop - at.start for name, at in system.blocks.items()},
        )

    def laid_out_for(self, system: ModalSystem) -> "ModalFilterState":
        """This state, with each missing block at its prior. One for other regimes or modes is dropped."""
        fresh = self.initial(system)
        sizes = fresh.block_sizes
        if self.block_sizes == sizes and self.means.shape == fresh.means.shape:
            return self
        own_sizes = self.block_sizes or {name: sizes[name] for name in _FIRST_BLOCKS}
        fits = all(size in (0, sizes.get(name)) for name, size in own_sizes.items())
        if not fits or self.means.shape != (len(fresh.means), sum(own_sizes.values())):
            return fresh
        index, blocks = np.arange(fresh.means.shape[1]), consecutive_slices(sizes)
        kept = np.concatenate([index[blocks[name]] for name, size in own_sizes.items() if size])
        fresh.means[:, kept] = self.means
        schedule = self.schedule
        if len(kept) < len(index):  # The new states' variance falls steeply, which takes short segments.
            schedule = ScheduleState(system.space.prior.copy(), schedule.sample_fraction)
            schedule.covariance[:, kept[:, None], kept] = self.schedule.covariance
        return replace(self, means=fresh.means, schedule=schedule, block_sizes=sizes)
