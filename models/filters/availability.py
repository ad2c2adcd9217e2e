"""Which channels are reporting, and how often."""

from dataclasses import dataclass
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
        limited_interval = np.minimum(interval, 4 * self.usual_interval)
        self.usual_interval += _INTERVAL_SMOOTHING * present * (limited_interval - self.usual_interval)
        was_live = sample_fraction > 0
        live = present | (was_live & (self.age <= _TIMEOUT_STEPS + 2 * self.usual_interval))
        rate_ratio = sample_fraction * self.usual_interval
        was_slow = sample_fraction < SLOW_FRACTION
        is_slow = self.usual_interval > np.where(was_slow, _SLOW_UNTIL_STEPS, _SLOW_FROM_STEPS)
        has_changed = (rate_ratio < 0.5) | (rate_ratio > 2) | (is_slow != was_slow)
        is_wrong = np.count_nonzero(np.where(live, has_changed, was_live))
        is_unsettled = is_wrong or np.count_nonzero(np.where(present, self.usual_interval > 1 + 1e-9, live))
        self._steady_pattern = None if is_unsettled else present.tobytes()
        return np.where(live, 1 / self.usual_interval, 0.0) if is_wrong else None
