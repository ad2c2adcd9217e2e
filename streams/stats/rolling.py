"""Means over a sliding window of time, at a cost that does not grow with the window.

The sum over a window is the difference of two cumulative sums. These are kept only at about a hundred marked
rows in each window, so the window's start moves in steps of a hundredth of its length.
"""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from streams.block import SECOND_NS, Floats, Times
from streams.compiled import compiled

_MARKS_PER_WINDOW = 100


@dataclass
class Sums:
    """The state of a `MovingMean`: the cumulative sum of each column, then each column's count of values."""

    TAG: ClassVar[str] = "Sums"
    total: Annotated[Floats, "total"]  # (2 × columns,), up to the latest row
    marks_ns: Annotated[Times, "marks_ns"]
    at_marks: Annotated[Floats, "at_marks"]  # (marks, 2 × columns): the totals just before each mark's row


class MovingMean:
    """The mean of each column over a window that ends at each row, or `lag_s` before it.

    A mean is NaN unless the window has values in at least `least_share` of its rows.
    """

    def __init__(
        self, columns: int, window_s: float, step_ns: int, least_share: float = 0.5, lag_s: float = 0.0
    ) -> None:
        rows = max(round(window_s * SECOND_NS / step_ns), 1)
        self._window_ns = rows * step_ns
        self._lag_ns = round(lag_s * SECOND_NS)
        self._stride_ns = max(rows // _MARKS_PER_WINDOW, 1) * step_ns
        self._fewest_values = max(least_share * rows, 1.0)
        self.state = Sums(np.zeros(2 * columns), np.zeros(0, np.int64), np.zeros((0, 2 * columns)))

    def update(self, time_ns: Times, values: Floats) -> Floats:
        """Takes in `values` (rows, columns), and returns the mean at each of those rows."""
        return self.with_counts(time_ns, values)[0]

    def with_counts(self, time_ns: Times, values: Floats) -> tuple[Floats, Floats]:
        """Works like `update`, and also returns how many values each mean rests on."""
        state, kept = self.state, len(self.state.marks_ns)
        room = min(len(time_ns), int(time_ns[-1] - time_ns[0]) // self._stride_ns + 2)
        total, marks_ns = state.total.copy(), np.concatenate([state.marks_ns, np.empty(room, np.int64)])
        at_marks = np.concatenate([state.at_marks, np.empty((room, len(total)))])
        means, counts = np.array(values, float, order="C"), np.empty(values.shape)
        window = self._stride_ns, self._lag_ns, self._window_ns, self._fewest_values
        oldest, stop = _slide(time_ns.copy(), window, total, marks_ns, at_marks, kept, means, counts)
        marks_ns, at_marks = marks_ns[oldest:stop], at_marks[oldest:stop]
        if oldest:  # Counting from the oldest mark keeps the totals small for ever.
            total, marks_ns, at_marks = total - at_marks[0], marks_ns.copy(), at_marks - at_marks[0]
        self.state = Sums(total, marks_ns, at_marks)
        return means, counts

    def variance(self, time_ns: Times, values: Floats, within: Floats | float = 0.0) -> Floats:
        """Works like `update`, but returns the variance about each window's own mean: E[x²] - E[x]².

        The object must have been made with twice as many columns as `values` has. Where each value is the
        mean of several samples, `within` is their variance about it.
        """
        means = self.update(time_ns, np.concatenate([values, values * values + within], axis=1))
        columns = values.shape[1]
        return np.maximum(means[:, columns:] - means[:, :columns] ** 2, 0)


@compiled
def _slide(
    time_ns: Times,
    window: tuple[int, int, int, float],
    total: Floats,
    marks_ns: Times,
    at_marks: Floats,
    marks: int,
    values: Floats,
    counts: Floats,
) -> tuple[int, int]:
    """Replaces the `values` with their means. Returns the range of the marks that later windows need.

    The first row of each stride is marked, after the `marks` that there are already.
    """
    stride_ns, lag_ns, window_ns, fewest_values = window
    start, end, columns = 0, 0, values.shape[1]
    for row in range(len(time_ns)):
        if not marks or time_ns[row] // stride_ns != marks_ns[marks - 1] // stride_ns:
            marks_ns[marks] = time_ns[row]
            for column in range(2 * columns):
                at_marks[marks, column] = total[column]
            marks += 1
        while start < marks - 1 and marks_ns[start] <= time_ns[row] - lag_ns - window_ns:
            start += 1
        while end < marks - 1 and marks_ns[end] <= time_ns[row] - lag_ns:
            end += 1
        at_end = at_marks[end] if lag_ns else total
        for column in range(columns):
            if not math.isnan(values[row, column]):
                total[column] += values[row, column]
                total[columns + column] += 1
            count = at_end[columns + column] - at_marks[start, columns + column]
            counts[row, column] = count if count >= fewest_values else np.nan
            values[row, column] = (at_end[column] - at_marks[start, column]) / counts[row, column]
    return start, marks
