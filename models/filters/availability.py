"""Which channels are reporting, and how often."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from models.arrays import Floats, Mask
from streams.compiled import compiled

_TIMEOUT_STEPS = 4  # a channel counts as silent this many steps after two of its usual intervals
_INTERVAL_SMOOTHING = 0.2  # the weight of each new interval in the running mean
# A slow channel reports at less than this fraction of the steps, as one at half the grid's rate does.
# Its gain is designed otherwise, to stay stable. A channel enters and leaves that class at these intervals.
SLOW_FRACTION, _SLOW_FROM_STEPS, _SLOW_UNTIL_STEPS = 0.6, 1.8, 1.25


class Reporting(NamedTuple):
    """How the channels reported in consecutive rows. Arrays are (rows, channels)."""

    age: Floats
    usual_interval: Floats
    sample_fraction: Floats
    has_changed: Mask  # (rows,), whether the row brings new sample fractions


@dataclass
class ChannelAvailability:
    """Tracks each channel's sample fraction, which is the fraction of the steps at which it has a reading."""

    TAG: ClassVar[str] = "Attendance"
    age: Annotated[Floats, "age"]  # (channels,), the steps since the last sample
    usual_interval: Annotated[Floats, "usual_gap"]  # (channels,), the mean steps between samples

    @classmethod
    def initial(cls, channels: int) -> "ChannelAvailability":
        return cls(np.zeros(channels), np.ones(channels))

    def run(self, present: Mask, sample_fraction: Floats) -> Reporting:
        """Takes rows of `present` (rows, channels), and renews the sample fractions where they become wrong.

        New fractions mean new Kalman gains, which are costly. So a dropped sample or an uneven rate does not
        bring them, but only a channel that comes, goes, changes its rate by a factor of two, or
        becomes or ceases to be slow.
        """
        ages, usual_intervals, fractions = np.empty((3, *present.shape))
        reporting = Reporting(ages, usual_intervals, fractions, np.zeros(len(present), bool))
        self.age, self.usual_interval = self.age.copy(), self.usual_interval.copy()
        _follow(
            np.ascontiguousarray(present), self.age, self.usual_interval, sample_fraction.copy(), reporting
        )
        return reporting


@compiled
def _follow(present: Mask, age: Floats, usual: Floats, fraction: Floats, reporting: Reporting) -> None:
    """Fills `reporting`, and keeps each channel's age, usual interval and sample fraction up to date."""
    is_live = np.empty(len(age), np.bool_)
    for row in range(len(present)):
        for channel in range(len(age)):
            interval, was_live = age[channel] + 1, fraction[channel] > 0
            if present[row, channel]:
                usual[channel] += _INTERVAL_SMOOTHING * (min(interval, 4 * usual[channel]) - usual[channel])
                age[channel], is_live[channel] = 0, True
            else:
                age[channel] = interval
                is_live[channel] = was_live and interval <= _TIMEOUT_STEPS + 2 * usual[channel]
            was_slow = fraction[channel] < SLOW_FRACTION
            is_slow = usual[channel] > (_SLOW_UNTIL_STEPS if was_slow else _SLOW_FROM_STEPS)
            is_alike = is_slow == was_slow and 0.5 <= fraction[channel] * usual[channel] <= 2
            reporting.has_changed[row] |= not is_alike if is_live[channel] else was_live
        for channel in range(len(age)):
            if reporting.has_changed[row]:
                fraction[channel] = is_live[channel] / usual[channel]
            reporting.age[row, channel], reporting.usual_interval[row, channel] = age[channel], usual[channel]
            reporting.sample_fraction[row, channel] = fraction[channel]
