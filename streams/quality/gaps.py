"""Finds channels that lose many of their readings, in gaps that are each too short to be a silence."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from streams.block import Floats, Mask
from streams.compiled import compiled
from streams.quality.sequential import binomial_log_ratio, cusum

_SOUND_FRACTION, _INTERMITTENT_FRACTION = 0.03, 0.25  # of the time; the test divides them at 0.11
_TRIAL_S = 3.0  # readings are lost in runs, so those within this time count as one trial
# The usual interval follows the shortest of each period by at most these factors, to their lower quartile.
_SHRINKING, _GROWING = 0.86, 1.05


@dataclass
class Gaps:
    """Arrays are (channels,), and times are numbers of rows."""

    TAG: ClassVar[str] = "Gaps"
    usual_interval: Annotated[Floats, "usual_interval"]
    least_interval: Annotated[Floats, "least_interval"]  # in this period
    spanned: Annotated[Floats, "spanned"]  # by the intervals that have ended in this period
    missed: Annotated[Floats, "missed"]  # of that time
    evidence: Annotated[Floats, "evidence"]
    is_intermittent: Annotated[Mask, "is_intermittent"]

    @classmethod
    def none(cls, channels: int) -> "Gaps":
        usual_interval, least_interval = np.full((2, channels), np.inf)
        spanned, missed, evidence = np.zeros((3, channels))
        return cls(usual_interval, least_interval, spanned, missed, evidence, np.zeros(channels, bool))

    def add(self, interval: Floats, silence: Floats) -> None:
        """Takes the `interval` (rows, channels) before each reading. One beyond `silence` is an outage."""
        _add(interval, silence, self.usual_interval, self.least_interval, self.spanned, self.missed)

    def end_period(self, step_s: float) -> None:
        trial = np.maximum(_TRIAL_S / step_s, self.usual_interval)
        log_ratio = binomial_log_ratio(self.missed, self.spanned, _SOUND_FRACTION, _INTERMITTENT_FRACTION)
        cusum(self.is_intermittent, self.evidence, log_ratio / trial)
        _follow_least_interval(self.usual_interval, self.least_interval)
        self.least_interval[:], self.spanned[:], self.missed[:] = np.inf, 0, 0


@compiled
def _add(
    intervals: Floats, silence: Floats, usual: Floats, least: Floats, spanned: Floats, missed: Floats
) -> None:
    for row in range(len(intervals)):
        for channel, interval in enumerate(intervals[row]):
            if interval < least[channel]:
                least[channel] = interval
            if interval <= silence[channel] and math.isfinite(usual[channel]):
                spanned[channel] += interval
                # Even sampling gives intervals that differ by a row at most.
                if interval >= max(1.5 * usual[channel], usual[channel] + 2):
                    missed[channel] += interval - usual[channel]


@compiled
def _follow_least_interval(usual: Floats, least: Floats) -> None:
    for channel in range(len(usual)):
        if math.isinf(usual[channel]):
            usual[channel] = least[channel]
        elif math.isfinite(least[channel]):
            usual[channel] = min(max(least[channel], _SHRINKING * usual[channel]), _GROWING * usual[channel])
