"""Means over a sliding window of time, at a cost that does not grow with the window."""

from dataclasses import dataclass

import numpy as np

from streams.block import SECOND_NS, Floats, Times

_MARKS = 100  # a long window's start moves in steps of this fraction of its length


@dataclass
class Sums:
    """Running totals of each column and, beside them, of how many values it had."""

    total: Floats  # (2 × columns,)
    marks_ns: Times
    at_marks: Floats  # (marks, 2 × columns): the totals just before each mark's row


class MovingMean:
    """The window ends at each row, or `lag_s` before it. It needs values in `least_share` of its rows."""

    def __init__(
        self, columns: int, window_s: float, step_ns: int, least_share: float = 0.5, lag_s: float = 0.0
    ) -> None:
        rows = max(round(window_s * SECOND_NS / step_ns), 1)
        self._window_ns, self._lag_ns = rows * step_ns, round(lag_s * SECOND_NS)
        self._stride_ns = max(rows // _MARKS, 1) * step_ns
        self._least, self._columns = max(least_share * rows, 1), columns
        self.state = Sums(np.zeros(2 * columns), np.zeros(0, np.int64), np.zeros((0, 2 * columns)))

    def update(self, time_ns: Times, values: Floats) -> Floats:
        """The mean at each row of `values` (rows, columns); NaN where too much is missing."""
        state, present = self.state, values == values
        totals = np.empty((len(values) + 1, 2 * self._columns))
        totals[0], totals[1:, self._columns :] = state.total, present
        totals[1:, : self._columns] = np.where(present, values, 0)
        totals = totals.cumsum(axis=0)

        strides = time_ns // self._stride_ns
        marked = np.empty(len(strides), bool)
        marked[0] = not len(state.marks_ns) or strides[0] != state.marks_ns[-1] // self._stride_ns
        marked[1:] = strides[1:] != strides[:-1]
        marks_ns = np.concatenate([state.marks_ns, time_ns[marked]])
        at_marks = np.concatenate([state.at_marks, totals[:-1][marked]])

        first = marks_ns.searchsorted(time_ns - self._lag_ns - self._window_ns, "right")
        at_end = totals[1:]
        if self._lag_ns:
            at_end = at_marks.take(marks_ns.searchsorted(time_ns - self._lag_ns, "right"), 0, mode="clip")
        sums = at_end - at_marks[first]
        oldest = at_marks[first[-1]]  # counting from here keeps the totals small for ever
        self.state = Sums(totals[-1] - oldest, marks_ns[first[-1] :], at_marks[first[-1] :] - oldest)
        counts = sums[:, self._columns :]
        return np.asarray(sums[:, : self._columns] / np.where(counts >= self._least, counts, np.nan))

    def variance(self, time_ns: Times, values: Floats) -> Floats:
        """As `update`, about the window's own mean. It takes two of the columns for each of `values`."""
        means = self.update(time_ns, np.concatenate([values, values * values], axis=1))
        count = values.shape[1]
        return np.maximum(means[:, count:] - means[:, :count] ** 2, 0)
