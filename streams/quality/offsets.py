"""Finds a step in an accelerometer's bias that vibration or a gap has hidden from the test for jumps.

A bridge cannot go on accelerating one way: 0.3 m/s² for three periods of 2 s would move it by 5 m. It may
tilt or fall, but then other accelerometers read an offset as well.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from streams.block import Floats
from streams.compiled import compiled
from streams.quality.steps import DECISION_S, LARGEST_TILT_M_S2, Step

_PERIODS = 3


@dataclass
class Offsets:
    """Arrays are (channels,)."""

    TAG: ClassVar[str] = "Offsets"
    level: Annotated[Floats, "level"]  # the mean before the offset began
    periods: Annotated[Floats, "periods"]  # for which it has lasted, with its sign

    @classmethod
    def none(cls, channels: int) -> "Offsets":
        return cls(np.zeros(channels), np.zeros(channels))

    def add(self, means: Floats, recent_mean: Floats, usual_change: Floats) -> Step | None:
        """Takes a period's `means`, with NaN where a channel is not judged, and returns the fault, if any."""
        channel = _lone_offset(means, recent_mean, LARGEST_TILT_M_S2, self.level, self.periods)
        if channel < 0 or abs(self.periods[channel]) < _PERIODS:
            return None
        level, self.periods[channel] = self.level[channel], 0
        size = means[channel] - level
        return Step(channel, abs(size), size, level, usual_change[channel], 0.0, DECISION_S, is_fault=True)


@compiled
def _lone_offset(means: Floats, recent_mean: Floats, least: float, level: Floats, periods: Floats) -> int:
    """Counts the periods of each offset. Returns the only channel that has one, or else −1."""
    found, count = -1, 0
    for channel in range(len(means)):
        if not periods[channel]:
            level[channel] = recent_mean[channel]
        offset = means[channel] - level[channel]
        side = 1 if offset > least else -1 if offset < -least else 0
        periods[channel] = periods[channel] + side if side * periods[channel] > 0 else side
        if side:
            found, count = channel, count + 1
    return found if count == 1 else -1
