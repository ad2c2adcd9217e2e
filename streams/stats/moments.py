"""The count, mean, standard deviation and extremes of columns whose rows arrive in pieces."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray

from streams.block import Floats
from streams.compiled import compiled


@dataclass
class RunningMoments:
    """Sums from which the statistics of each column follow. All arrays are (columns,).

    This is the shifted-data algorithm (Chan, Golub and LeVeque 1983). With d = x - origin,

        mean = origin + Σd / n,    variance = Σd² / n - (Σd / n)².

    The origin is the column's first value. Without that shift, the millions of metres in a coordinate would
    leave no digits for its millimetres of scatter. A NaN is a missing value, and is not counted.

    The fields have tags, so that a subclass with a `TAG` can be saved as state.
    """

    origin: Annotated[Floats, "origin"]
    count: Annotated[NDArray[np.int64], "count"]
    total: Annotated[Floats, "total"]  # Σd
    squares: Annotated[Floats, "squares"]  # Σd²
    low: Annotated[Floats, "low"]  # NaN while the count is 0, like `high`
    high: Annotated[Floats, "high"]

    @classmethod
    def empty(cls, columns: int, **other_fields: Any) -> Self:
        """Returns the moments of no rows. A subclass gives its own fields by keyword."""
        origin, low, high = np.full((3, columns), np.nan)
        total, squares = np.zeros((2, columns))
        count = np.zeros(columns, np.int64)
        return cls(
            origin=origin, count=count, total=total, squares=squares, low=low, high=high, **other_fields
        )

    def add(self, values: Floats) -> None:
        """Takes in `values` (rows, columns), which has at least one row."""
        missing = np.isnan(values)
        # Slow data has one row a period, for years on end.
        if len(values) == 1 and not (self.count.any() or np.isinf(values).any()):
            self.origin, self.low, self.high = values.repeat(3, axis=0)
            self.count += ~missing[0]
            return
        if not self.count.all():
            first = values[missing.argmin(axis=0), np.arange(values.shape[1])]
            first[np.isinf(first)] = 0
            self.origin = np.where(self.count > 0, self.origin, first)
        shifted = values - self.origin
        self.count += len(values)
        if missing.any():
            shifted[missing] = 0
            self.count -= missing.sum(axis=0)
        self.total += shifted.sum(axis=0)
        self.squares += np.einsum("ij,ij->j", shifted, shifted)
        self.low = np.fmin(self.low, np.fmin.reduce(values))
        self.high = np.fmax(self.high, np.fmax.reduce(values))

    def widen(self, low: Floats, high: Floats, variance: Floats) -> None:
        """Says that the rows just added were means of samples with these extremes and variances."""
        self.squares += np.fmax(variance, 0).sum(axis=0)
        self.low = np.fmin(self.low, np.fmin.reduce(low))
        self.high = np.fmax(self.high, np.fmax.reduce(high))

    def merge(self, other: "RunningMoments") -> None:
        """Takes in all the rows that `other` has taken in, by moving its sums to this origin."""
        self.origin = np.where(self.count > 0, self.origin, other.origin)
        shift = np.where(other.count > 0, other.origin - self.origin, 0)
        self.squares += other.squares + shift * (2 * other.total + other.count * shift)
        self.total += other.total + other.count * shift
        self.count += other.count
        self.low = np.fmin(self.low, other.low)
        self.high = np.fmax(self.high, other.high)

    def column(self, index: int) -> "RunningMoments":
        """Returns a copy of the moments of one column."""
        only = [index]
        return RunningMoments(
            self.origin[only],
            self.count[only],
            self.total[only],
            self.squares[only],
            self.low[only],
            self.high[only],
        )

    @property
    def mean(self) -> Floats:
        """The mean, which is NaN for a column with no value."""
        return self.origin + self._per_value(self.total)

    @property
    def std(self) -> Floats:
        """The standard deviation about the mean, with n as its divisor."""
        variance = self._per_value(self.squares) - self._per_value(self.total) ** 2
        return np.sqrt(np.maximum(variance, 0))

    def _per_value(self, sums: Floats) -> Floats:
        return sums / np.where(self.count > 0, self.count, np.nan)


@compiled
def column_means(values: Floats) -> Floats:
    """The mean of the values that each column of `values` (rows, columns) has, or NaN if it has none."""
    means = np.empty(values.shape[1])
    for column in range(len(means)):
        total, count = 0.0, 0
        for row in range(len(values)):
            if math.isfinite(values[row, column]):
                total, count = total + values[row, column], count + 1
        means[column] = total / count
    return means
