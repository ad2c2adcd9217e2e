"""Which ten-minute periods must be estimated again in hindsight.

It is worked out from the journal's entries alone and saved with each snapshot, so a crash forgets none.
"""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from streams.block import Block, Times
from streams.times import DAY_NS, HOUR_NS
from streams.timing.grid import Grid
from twin.journal.entries import BelievedSpan, Revised, Unrevised, UnrevisedPeriod
from twin.monitor.period_statistics import PERIOD_NS
from twin.results import Capture

# A filter forgets by the step, so a sample changes the estimates for so many steps either side of it.
_INFLUENCE_STEPS, _SHORTEST_INFLUENCE_NS, _LONGEST_INFLUENCE_NS = 360, PERIOD_NS // 2, HOUR_NS
_OLDEST_NS = 366 * DAY_NS  # an older stamp comes from a clock that was not set


class RevisionBacklog:
    """Only the site's loop changes it. Any thread may read its `state`."""

    def __init__(self, state: Unrevised, fastest: Grid | None) -> None:
        """`fastest` is the sampling of the site's fastest sensor."""
        steps_ns = _INFLUENCE_STEPS * int(fastest.step_ns) if fastest else 0
        self._influence_ns = min(max(steps_ns, _SHORTEST_INFLUENCE_NS), _LONGEST_INFLUENCE_NS)
        self.margin_ns = max(self._influence_ns, PERIOD_NS)  # A revision reads this far past its span.
        self._changes, self._believed = state.changes, state.believed
        self._periods = {period.start_ns: period for period in state.periods}

    @property
    def state(self) -> Unrevised:
        periods = sorted(self._periods.copy().values(), key=lambda period: period.start_ns)
        return Unrevised(self._changes, periods, self._believed)

    def is_final(self, start_ns: int, horizon_ns: int) -> bool:
        """Whether the site has come so far that later samples would no longer change a period's estimates."""
        return start_ns + PERIOD_NS + self.margin_ns <= horizon_ns

    def note_samples(self, blocks: Iterable[Block], used_until_ns: int, ignored: Collection[str]) -> None:
        """Notes the samples that the monitor has passed already, other than those of `ignored` channels."""
        for block in blocks:
            is_late = (block.time_ns <= used_until_ns) & (block.time_ns > used_until_ns - _OLDEST_NS)
            if is_late.any():
                columns = [name not in ignored for name in block.channels]
                self._add_unjudged(block.time_ns[is_late & np.isfinite(block.values[:, columns]).any(axis=1)])

    def note_believed(self, spans: Sequence[BelievedSpan]) -> None:
        self._believed = [*self._believed, *spans]
        for span in spans:
            self._add_unjudged(_each_period(max(span.first_ns, span.last_ns - _OLDEST_NS), span.last_ns))

    def note_captures(self, captures: Iterable[Capture]) -> None:
        for capture in captures:
            if capture.end_ns is not None:
                self._add(_each_period(capture.start_ns, capture.end_ns))

    def note_revised(self, revised: Revised, follows_on: bool) -> None:
        """`follows_on` says that a late alarm still stands, whose end only the next period can show."""
        for start_ns in range(revised.start_ns, revised.end_ns, PERIOD_NS):
            period = self._periods.get(start_ns)
            if period and period.change <= revised.changes:  # or else more samples have come meanwhile
                if self.is_final(start_ns, revised.horizon_ns):
                    del self._periods[start_ns]
                else:
                    self._periods[start_ns] = UnrevisedPeriod(start_ns, period.change, False)
        if follows_on:
            self._add(np.array([revised.end_ns]))

    def _add_unjudged(self, time_ns: Times) -> None:
        for shift_ns in range(self._influence_ns, 0, -PERIOD_NS):
            self._add(np.r_[time_ns - shift_ns, time_ns + shift_ns])
        self._add(time_ns, is_unjudged=True)

    def _add(self, time_ns: Times, is_unjudged: bool = False) -> None:
        self._changes += 1
        for start_ns in np.unique(time_ns - time_ns % PERIOD_NS).tolist():
            was_unjudged = start_ns in self._periods and self._periods[start_ns].is_unjudged
            self._periods[start_ns] = UnrevisedPeriod(start_ns, self._changes, is_unjudged or was_unjudged)


def _each_period(first_ns: int, last_ns: int) -> Times:
    """Returns a time in each period that the span reaches."""
    return np.append(np.arange(first_ns, last_ns, PERIOD_NS), last_ns)
