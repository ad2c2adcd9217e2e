"""Exponential moving averages over rows that arrive in pieces."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from models.arrays import Floats, Integers

SLOW_S = 60.0  # the slow part of a displacement is its exponential average with this time constant
# The fraction of the variance of gusts, lorries and earthquakes that remains in the slow part.
DYNAMIC_LEFT_IN_SLOW = 0.1
_BRIDGED_GAP_S = 3700.0  # a shorter interval is no gap, so that hourly weather is unbroken
_NEVER = np.iinfo(np.int64).min // 4


def linear_scan(decay: Floats | float, drive: Floats, before: Floats) -> Floats:
    """Solves y[k] = decay[k] y[k − 1] + drive[k] down the rows, from y[−1] = `before`.

    This is a parallel prefix scan (Brent and Kung, 1982). It needs only log₂(rows) rounds of array
    operations, each on half as many rows as the last.
    """
    total = drive.copy()
    factor = np.ones((len(drive), 1)) * decay
    total[0] += factor[0] * before
    _scan_in_place(factor, total)
    return total


def _scan_in_place(factor: Floats, total: Floats) -> None:
    """The odd rows obey a recursion of the same form by themselves, and each even row follows from one."""
    if len(total) > 1:
        total[1::2] += factor[1::2] * total[:-1:2]
        _scan_in_place(factor[1::2] * factor[:-1:2], total[1::2])
        total[2::2] += factor[2::2] * total[1:-1:2]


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
        present = np.isfinite(values)
        previous_ns = np.where(self.latest_ns < time_ns[0], self.latest_ns, _NEVER)
        value_times_ns = np.vstack([previous_ns, np.where(present, time_ns[:, None], _NEVER)])
        latest_ns = np.maximum.accumulate(value_times_ns)
        interval_s = np.diff(latest_ns, axis=0) / 1e9
        decay = np.exp(-np.minimum(interval_s / time_constant_s, 100))
        mean = linear_scan(decay, (1 - decay) * np.where(present, values, 0), self.mean)
        imputed = linear_scan(decay, (1 - decay) * (interval_s > _BRIDGED_GAP_S), self.imputed_fraction)
        self.mean, self.imputed_fraction = mean[-1].copy(), imputed[-1].copy()
        self.latest_ns = latest_ns[-1].copy()
        return np.where(present, mean, np.nan), imputed
