"""Keeps one series' recent estimates for the live page, and scores them against a simulation's truth."""

from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray

from models.evaluation.scores import Score
from streams.block import SECOND_NS, Floats, Times
from twin.results import LOAD_COLUMNS, PARTS, Estimates

HISTORY_NS = 600 * SECOND_NS
RECENT_NS = 70 * SECOND_NS  # enough for the deflected shape, and for the live charts as they open
FEWEST_ROWS = 600  # so that a series with a row every ten minutes has a history too
MOST_ROWS = 120_000  # of estimates, and of truth that waits for its estimates

# Values are in SI units. `revision` says when a row last changed, so that a page can ask for what it lacks.
ROW = np.dtype(
    [("time_ns", "i8"), ("revision", "i8"), ("value", "f8"), ("caveats", "u1")]
    + [(name, "f4") for name in ("std", "truth", *PARTS, *LOAD_COLUMNS)],
    align=True,
)
_ROW_BYTES = np.dtype((np.void, ROW.itemsize))  # in this view rows are copied whole, not field by field


def estimate_rows(estimates: Estimates, revision: int) -> NDArray[np.void]:
    """Returns the estimates as an array (series, times) of `ROW`."""
    rows = np.empty(estimates.value.shape, ROW, order="F")
    rows["time_ns"], rows["revision"], rows["truth"] = estimates.time_ns[:, None], revision, np.nan
    rows["value"], rows["std"], rows["caveats"] = estimates.value, estimates.std, estimates.caveats
    details = estimates.parts | estimates.load_columns
    for name in (*PARTS, *LOAD_COLUMNS):
        rows[name] = details.get(name, np.nan)
    return rows.T


class SeriesBuffer:
    """The last `history_ns` of one series, in time order."""

    def __init__(self, history_ns: int) -> None:
        self._history_ns = history_ns
        self._has_dropped_rows = False
        self.score = Score()  # of all rows so far that had a truth
        self.step_ns: int | None = None  # the shortest time between two rows
        self.delay_s = 0.0
        self.relative_to_ns: int | None = None
        self._buffer = np.empty(0, ROW)
        self._start = self._stop = 0  # the part of the buffer that is in use
        self._unscored = 0  # how many of the last rows the truth has not reached
        self._truth_ns: Times = np.empty(0, np.int64)
        self._truth: Floats = np.empty(0)

    @property
    def rows(self) -> NDArray[np.void]:
        return self._buffer[self._start : self._stop]

    def add(self, new: NDArray[np.void], delay_s: float, relative_to_ns: int | None, revision: int) -> None:
        """Takes in this series' part of `estimate_rows`."""
        if delay_s != self.delay_s:
            new = self._switch_delay(new)
            if not len(new):
                return
        self.delay_s, self.relative_to_ns = delay_s, relative_to_ns
        self._append(new)
        time_ns = self.rows["time_ns"][-len(new) - 1 :]
        if len(steps_ns := time_ns[1:] - time_ns[:-1]):
            self.step_ns = int(steps_ns.min(initial=self.step_ns or steps_ns[0]))
        self._unscored += len(new)
        self._match_truth(revision)
        self._drop_old_rows()

    @property
    def lacks_history(self) -> bool:
        """Whether it has dropped rows that a buffer of the whole `HISTORY_NS` would still have."""
        return self._has_dropped_rows and self._history_ns < HISTORY_NS

    def add_history(self, earlier: NDArray[np.void]) -> None:
        """Takes back the rows that it has dropped, and from now on keeps the whole `HISTORY_NS`."""
        _, in_order = np.unique(earlier["time_ns"], return_index=True)
        dropped = in_order[earlier["time_ns"][in_order] < self.rows["time_ns"][0]]
        self._buffer, self._history_ns = np.concatenate([earlier[dropped], self.rows]), HISTORY_NS
        self._start, self._stop = 0, len(self._buffer)
        self._drop_old_rows()

    def add_truth(self, time_ns: Times, value: Floats, revision: int) -> None:
        self._truth_ns = np.concatenate([self._truth_ns[-MOST_ROWS:], time_ns])
        self._truth = np.concatenate([self._truth[-MOST_ROWS:], value])
        self._match_truth(revision)

    def _switch_delay(self, new: NDArray[np.void]) -> NDArray[np.void]:
        """Returns those of the rows with another delay that should be kept, and drops the rows they replace.

        A series may come with two delays, each empty where the other has values. The rows that are kept
        begin with the first value that is later than all the values so far.
        """
        known_ns = self.rows["time_ns"][~np.isnan(self.rows["value"])]
        later = np.flatnonzero(~np.isnan(new["value"]) & (new["time_ns"] > known_ns.max(initial=0)))
        if not len(later):
            return new[:0]
        kept = new[later[0] :]
        replaced = len(self.rows) - int(np.searchsorted(self.rows["time_ns"], kept["time_ns"][0]))
        self._stop -= replaced
        self._unscored = max(self._unscored - replaced, 0)
        return kept

    def _append(self, new: NDArray[np.void]) -> None:
        if self._stop + len(new) > len(self._buffer):
            kept = self.rows
            self._buffer = np.concatenate([kept, np.empty(len(new) + len(kept) // 4, ROW)])
            self._start, self._stop = 0, len(kept)
        self._buffer.view(_ROW_BYTES)[self._stop : self._stop + len(new)] = new.view(_ROW_BYTES)
        self._stop += len(new)

    def _drop_old_rows(self) -> None:
        time_ns = self.rows["time_ns"]
        old = bisect_left(time_ns, time_ns[-1] - self._history_ns)  # NumPy would copy the column
        if (kept := min(max(len(time_ns) - old, FEWEST_ROWS), MOST_ROWS)) < len(time_ns):
            self._start, self._has_dropped_rows = self._stop - kept, True

    def _match_truth(self, revision: int) -> None:
        """Scores, once, each row that the truth has reached. The truth may be on another time grid."""
        if not (self._unscored and len(self._truth_ns)):
            return
        unscored = self.rows[-self._unscored :]
        rows = unscored[: np.searchsorted(unscored["time_ns"], self._truth_ns[-1], side="right")]
        self._unscored = len(unscored) - len(rows)
        if not len(rows):
            return
        origin_ns = self._truth_ns[0]  # floats cannot hold whole time stamps
        truth = np.interp(rows["time_ns"] - origin_ns, self._truth_ns - origin_ns, self._truth, left=np.nan)
        rows["truth"], rows["revision"] = truth, revision
        scored_truth = np.where(np.isnan(rows["value"]), np.nan, truth)
        self.score += Score.of(rows["value"][:, None], scored_truth[:, None], rows["std"][:, None])
        first_needed = max(int(np.searchsorted(self._truth_ns, rows["time_ns"][-1])) - 1, 0)
        self._truth_ns, self._truth = self._truth_ns[first_needed:], self._truth[first_needed:]
