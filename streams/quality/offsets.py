"""Finds a step in an accelerometer's bias that vibration or a gap has hidden from the test for jumps.

A bridge cannot go on accelerating one way: 0.3 m/s² for three periods of 2 s would move it by 5 m. It may
tilt or fall, but then other accelerometers read an offset as well.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from streams.block import Floats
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

    def add(self, means: Floats, recent_mean: Floats, usual_change: Floats) -> Iterator[Step]:
        """Takes a period's `means`, with NaN where a channel is not judged, and gives the faults."""
        self.level = np.where(self.periods, self.level, recent_mean)
        offset = means - self.level
        side = 1.0 * (offset > LARGEST_TILT_M_S2) - (offset < -LARGEST_TILT_M_S2)
        self.periods = np.where(side * self.periods > 0, self.periods + side, side)
        if np.count_nonzero(side) == 1 and np.abs(self.periods).max() >= _PERIODS:
            channel = int(side.nonzero()[0][0])
            size, level, self.periods[channel] = offset[channel], self.level[channel], 0
            yield Step(channel, abs(size), size, level, usual_change[channel], 0.0, DECISION_S, is_fault=True)
