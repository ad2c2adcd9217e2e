"""Exponential moving averages over rows that arrive in pieces."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from models.arrays import Floats, Integers
from streams.compiled import compiled

SLOW_S = 60.0  # the slow part of a displacement is its exponential average with this time constant
# The fraction of the variance of gusts, lorries and earthquakes that remains in the slow part.
DYNAMIC_LEFT_IN_SLOW = 0.1
_BRIDGED_GAP_S = 3700.0  # a shorter interval is no gap, so that hourly weather is unbroken
_NEGLIGIBLE_FRACTION = 1e-100  # A fraction that decayed on to underflow would slow every step.
_NEVER = np.iinfo(np.int64).min // 4


def linear_scan(decay: Floats | float, drive: Floats, before: Floats) -> Floats:
    """Solves y[k] = decay[k] y[k − 1] + drive[k] down the rows, from y[−1] = `before`."""
    total, decays = np.array(drive, float, order="C"), np.empty(drive.shape)
    decays[:] = decay
    _scan_in_place(decays, total, np.array(before, float))
    return total


@compiled
def _scan_in_place(decay: Floats, total: Floats, latest: Floats) -> None:
    for row in range(len(total)):
        for column in range(len(latest)):
            total[row, column] = latest[column] = decay[row, column] * latest[column] + total[row, column]


@dataclass
class ExponentialAverage:
    """The exponential average of each column, at any spacing of rows and across any gap.

    After an interval Δt, the average m becomes a m + (1 − a) x, with a = exp(−Δt / time constant). So the
    past before a column's first value, or within a gap, is imputed to equal the value that follows it.
    """

    TAG: ClassVar[str] = "Trailing"
    mean: Annotated[Floats, "mean"]
    imputed_fraction: Annotated[Floats, "doubt"]  # the fraction of the mean that rests on an imputed past
    latest_ns: Annotated[Integers, "latest_ns"]  # the time of each column's last value

    @classmethod
    def empty(cls, columns: int) -> "ExponentialAverage":
        return cls(np.zeros(columns), np.ones(columns), np.full(columns, _NEVER))

    def update(
        self, time_ns: Integers, values: Floats, time_constant_s: Floats | float
    ) -> tuple[Floats, Floats]:
        """The average and its imputed fraction at each row of `values`. A missing value has no average."""
        means, imputed = np.array(values, float, order="C"), np.empty(values.shape)
        state = self.mean.copy(), self.imputed_fraction.copy(), self.latest_ns.copy()
        _average_in_place(time_ns.copy(), np.array(time_constant_s, float, ndmin=1), state, means, imputed)
        self.mean, self.imputed_fraction, self.latest_ns = state
        return means, imputed


@compiled
def _average_in_place(
    time_ns: Integers,
    time_constant_s: Floats,
    state: tuple[Floats, Floats, Integers],
    values: Floats,
    imputed: Floats,
) -> None:
    """Replaces the `values` with their averages, fills `imputed`, and brings the `state` up to date.

    There is one time constant for each column, or one for all.
    """
    mean, imputed_fraction, latest_ns = state
    interval_ns, decay = np.empty(len(mean), np.int64), np.empty(len(mean))
    for column in range(len(mean)):
        latest_ns[column] = latest_ns[column] if latest_ns[column] < time_ns[0] else _NEVER
        interval_ns[column], decay[column] = 0, 1
    for row in range(len(time_ns)):
        for column in range(len(mean)):
            if math.isfinite(values[row, column]):
                if time_ns[row] - latest_ns[column] != interval_ns[column]:
                    interval_ns[column] = time_ns[row] - latest_ns[column]
                    decays = interval_ns[column] / 1e9 / time_constant_s[column % len(time_constant_s)]
                    decay[column] = math.exp(-min(decays, 100.0))
                kept, is_gap = decay[column], interval_ns[column] > 1e9 * _BRIDGED_GAP_S
                values[row, column] = mean[column] = kept * mean[column] + (1 - kept) * values[row, column]
                fraction = kept * imputed_fraction[column] + (1 - kept) * is_gap
                imputed_fraction[column] = fraction if fraction > _NEGLIGIBLE_FRACTION else 0.0
                latest_ns[column] = time_ns[row]
            else:
                values[row, column] = np.nan
            imputed[row, column] = imputed_fraction[column]
