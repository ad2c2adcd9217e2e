"""The guard: has the bridge changed by more than the weather explains?

It walks through the windows as they came and never looks ahead, so files give what the live run would have.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from streams.block import Floats
from streams.times import DAY_NS, HOUR_NS
from twin.tracking.contrast import Contrast, Stretch, contrast, stretch, strongest
from twin.tracking.environment import Learner, Response
from twin.tracking.history import Footing, History
from twin.tracking.yardstick import Yardstick, against_model

_FORTNIGHT_WINDOWS = 336
_JUDGED_EVERY_NS = 3 * HOUR_NS
_HORIZONS_NS = (3 * HOUR_NS, DAY_NS, 7 * DAY_NS)
_ALARM_STDS, _LONG_ALARM_STDS, _LONG_WINDOWS = 4.5, 4.0, 96  # a year has fewer weeks than days to err in
_THIN_BASELINE = 48  # windows; until it has them, the FE model is a baseline too
_LEAST_EXPECTED, _LOST_SHARE = 8, 0.25

Against = Literal["baseline", "earlier", "model", "lost"]


@dataclass(frozen=True, eq=False)
class Finding:
    against: Against
    now: Stretch
    then: Stretch | None  # None for the model
    contrast: Contrast
    fitted: Floats  # (modes,): the part of the change that stands out
    onset: int

    @property
    def size(self) -> float:
        return float(np.abs(self.fitted).max(initial=0))


class Guard:
    def __init__(
        self,
        history: History,
        footing: Footing,
        yardstick: Yardstick | None = None,
        least_change: float = 0.0,
        onset: int | None = None,
    ) -> None:
        """`onset` is that of an alarm that stands: nothing after it serves as a reference."""
        self._history, self._footing, self._yardstick = history, footing, yardstick
        self._least_change, self._onset = least_change, onset
        self._learner = Learner(history, [*footing.breaks, *([onset] if onset else [])])
        self._patterns = yardstick.sensitivity if yardstick else np.zeros((len(history.modes), 0))
        self._baseline = history.baseline(footing.baseline)
        self._learned, self._response = 0, self._learner.before(0)
        self._stretches: dict[tuple[int, int], Stretch] = {}

    def walk(self, start: int = 0, to_the_end: bool = False) -> Iterator[Finding]:
        """What is found every three hours from row `start` on, and `to_the_end` after the last window too."""
        history = self._history
        periods = (history.time_ns + HOUR_NS) // _JUDGED_EVERY_NS
        due = periods != history.time_ns // _JUDGED_EVERY_NS
        due[:-1] |= np.abs(np.diff(history.time_ns) - HOUR_NS) > HOUR_NS  # before a gap or a jump back
        due[-1] |= to_the_end
        for row in np.flatnonzero(due).tolist():
            if row >= max(start, self._footing.decided) and (finding := self._judge(row + 1)):
                if self._onset is None:
                    self._onset = finding.onset
                    self._learner.breaks.add(finding.onset)
                yield finding

    def _judge(self, stop: int) -> Finding | None:
        history = self._history
        settled = history.settled(stop)
        if settled > self._learned:
            self._learned, self._response, self._stretches = settled, self._learner.before(settled), {}

        starts = {max(history.first_within(span, stop), self._footing.decided) for span in _HORIZONS_NS}
        findings = []
        halfway = (self._baseline.start + stop) // 2  # a young history is compared with its own first half
        for start in sorted({max(each, halfway) for each in starts}):
            now = stretch(self._learner, self._response, slice(start, stop))
            for against, rows in self._references(start, settled):
                findings.append(self._compare(against, now, self._stretch(rows)))
        if self._yardstick and self._footing.is_commissioning and stop <= _THIN_BASELINE:
            now = stretch(self._learner, self._response, slice(min(starts), stop))
            findings.append(self._compare_with_model(self._yardstick, now))
        return max(filter(None, findings), key=_merit, default=None)

    def _references(self, start: int, settled: int) -> Iterator[tuple[Against, slice]]:
        first, stop = self._baseline.start, start if self._onset is None else min(start, self._onset)
        # Where the first fortnight had few windows, a fortnight's worth of them is a baseline as well.
        ends = {self._baseline.stop}
        if self._baseline.stop - first < _FORTNIGHT_WINDOWS / 2:
            ends.add(first + _FORTNIGHT_WINDOWS)
        for end in sorted({min(each, stop) for each in ends}):
            if end > first:
                yield "baseline", slice(first, end)
        if self._baseline.stop < (end := min(settled, stop)) and start >= settled:
            yield "earlier", slice(max(end - _FORTNIGHT_WINDOWS, first), end)

    def _stretch(self, rows: slice) -> Stretch:
        if (key := (rows.start, rows.stop)) not in self._stretches:
            self._stretches[key] = stretch(self._learner, self._response, rows)
        return self._stretches[key]

    def _compare(self, against: Against, now: Stretch, then: Stretch) -> Finding | None:
        found = contrast(self._response, now, then)
        if self._are_lost(now, then):
            return Finding("lost", now, then, found, np.zeros(len(now.level)), now.rows.start)
        stds, fitted = strongest(found, self._patterns)
        needed_stds = _LONG_ALARM_STDS if now.windows >= _LONG_WINDOWS else _ALARM_STDS
        if stds < needed_stds or np.abs(fitted).max() < self._least_change:
            return None
        onset = self._onset if self._onset is not None else self._began(fitted, now, then, self._response)
        return Finding(against, now, then, found, fitted, onset)

    def _compare_with_model(self, yardstick: Yardstick, now: Stretch) -> Finding | None:
        temperature_c = self._history.temperature_c[now.rows]
        measured = now.level + (now.weather * self._response.slopes).sum(axis=1)
        found, fitted = against_model(yardstick, measured, now.variance, temperature_c)
        return None if fitted is None else Finding("model", now, None, found, fitted, now.rows.start)

    def _are_lost(self, now: Stretch, then: Stretch) -> bool:
        """Modes are still found, but not the old ones: they have jumped too far, or changed their shapes."""
        regular, per_window = np.isfinite(then.level), now.windows / then.windows
        expected = then.sightings[regular].sum() * per_window
        if expected < _LEAST_EXPECTED or now.sightings[regular].sum() > _LOST_SHARE * expected:
            return False
        others = self._history.found[now.rows].sum() - now.sightings[regular].sum()
        return bool(others > expected / 2)

    def _began(self, fitted: Floats, now: Stretch, then: Stretch, response: Response) -> int:
        """The row since which the windows have, on the whole, shown a quarter of the change."""
        first = min(max(then.rows.stop, self._footing.decided), now.rows.start)
        rows = slice(first, now.rows.stop)
        weights = self._learner.weights[rows] * fitted
        change = np.nan_to_num(self._learner.unexplained(response, rows) - then.level)
        shown = (weights * change).sum(axis=1) / np.maximum(weights @ fitted, 1e-12)
        surplus = np.cumsum(np.r_[0, np.clip(shown[:-1], -1, 2) - 0.25])
        return first + int(np.argmin(surplus))


def _merit(finding: Finding) -> tuple[bool, float]:
    """A measured reference says more than the model, and a larger change more than a diluted one."""
    return finding.then is not None, finding.size
