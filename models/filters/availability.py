"""Which channels are reporting, and how often."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from models.arrays import Floats, Mask

_TIMEOUT_STEPS = 4  # a channel counts as silent this many steps after two of its usual intervals
_INTERVAL_SMOOTHING = 0.2  # the weight of each new interval in the running mean
# A slow channel reports at less than this fraction of the steps, as one at half the grid's rate does.
# Its gain is designed otherwise, to stay stable. A channel enters and leaves that class at these intervals.
SLOW_FRACTION, _SLOW_FROM_STEPS, _SLOW_UNTIL_STEPS = 0.6, 1.8, 1.25


class Reporting(NamedTuple):
    """How the channels reported in consecutive rows. Arrays are (rows, channels)."""

    age: Floats
    usual_interval: Floats
    # For each row that brings new sample fractions, those and the channels' ages before it.
    changes: dict[int, tuple[Floats, Floats]]


@dataclass
class ChannelAvailability:
    """Tracks each channel's sample fraction, which is the fraction of the steps at which it has a reading."""

    TAG: ClassVar[str] = "Attendance"
    age: Annotated[Floats, "age"]  # (channels,), the steps since the last sample
    usual_interval: Annotated[Floats, "usual_gap"]  # (channels,), the mean steps between samples

    def __post_init__(self) -> None:
        # The pattern of present channels for which a step changes nothing but the ages, if there is one.
        self._steady_pattern: bytes | None = None

    @classmethod
    def initial(cls, channels: int) -> "ChannelAvailability":
        return cls(np.zeros(channels), np.ones(channels))

    def run(self, present: Mask, sample_fraction: Floats) -> Reporting:
        """Does `update` for each row of `present` (rows, channels), from these sample fractions."""
        age, usual_interval = np.empty((2, *present.shape))
        changes = {}
        new_patterns = 1 + (present[1:] != present[:-1]).any(axis=1).nonzero()[0]
        for start, stop in pairwise([0, *new_patterns.tolist(), len(present)]):
            pattern, row = present[start], start
            while row < stop and pattern.tobytes() != self._steady_pattern:
                age_before = self.age
                if (changed := self.update(pattern, sample_fraction)) is not None:
                    sample_fraction, changes[row] = changed, (changed, age_before)
                age[row], usual_interval[row], row = self.age, self.usual_interval, row + 1
            if row < stop:
                age[row:stop] = (self.age + np.arange(1, 1 + stop - row)[:, None]) * ~pattern
                self.age, usual_interval[row:stop] = age[stop - 1].copy(), self.usual_interval
        return Reporting(age, usual_interval, changes)

    def update(self, present: Mask, sample_fraction: Floats) -> Floats | None:
        """Takes one step's samples, and returns new sample fractions if those in use have become wrong.

        New fractions mean new Kalman gains, which are costly. So a dropped sample or an uneven rate does not
        bring them, but only a channel that comes, goes, changes its rate by a factor of two, or
        becomes or ceases to be slow.
        """
        interval = self.age + 1.0
        self.age = interval * ~present
        interval *= np.logical_or(present, sample_fraction)  # that of a silent channel changes nothing
        pattern = present.tobytes()
        self.usual_interval, new_fraction, is_steady = _after_step(
            pattern, interval.tobytes(), self.usual_interval.tobytes(), sample_fraction.tobytes()
        )
        self._steady_pattern = pattern if is_steady else None
        return new_fraction


@lru_cache(maxsize=512)  # channels that are slower than the grid bring the same few steps over and over
def _after_step(pattern: bytes, *arrays: bytes) -> tuple[Floats, Floats | None, bool]:
    """The usual intervals, any new sample fractions, and whether the same step again would change nothing."""
    present, (interval, usual_interval, sample_fraction) = (
        np.frombuffer(pattern, bool),
        map(np.frombuffer, arrays),
    )
    limited_interval = np.minimum(interval, 4 * usual_interval)
    usual_interval = usual_interval + _INTERVAL_SMOOTHING * present * (limited_interval - usual_interval)
    was_live = sample_fraction > 0
    live = present | (was_live & (interval <= _TIMEOUT_STEPS + 2 * usual_interval))
    rate_ratio = sample_fraction * usual_interval
    was_slow = sample_fraction < SLOW_FRACTION
    is_slow = usual_interval > np.where(was_slow, _SLOW_UNTIL_STEPS, _SLOW_FROM_STEPS)
    has_changed = (rate_ratio < 0.5) | (rate_ratio > 2) | (is_slow != was_slow)
    if np.count_nonzero(np.where(live, has_changed, was_live)):
        return usual_interval, np.where(live, 1 / usual_interval, 0.0), False
    return usual_interval, None, not np.count_nonzero(np.where(present, usual_interval > 1 + 1e-9, live))
