"""Change detection over simulated years. Its constants were set on seeds under 7,000, and not on these."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.figures import Figure
from fem.modal import Floats
from fem.tracking.association import ModeTracker
from fem.tracking.change_detection import detect_modal_changes
from fem.tracking.observations import DetectorState, ModeHistory, Observations
from fem.tracking.sequential_test import Detection
from streams.times import HOUR_NS
from testbed.seasons import Bridge, Year, long_span, short_span, year
from twin.config.tracking import TrackingSettings

SEEDS = range(9000, 9020)
DRIFT_HOURS = 182 * 24
_LEAST_CHANGE = TrackingSettings().least_change
_DROPS, _DROP_ROWS = 4, 120


class TrackedYear:
    """A year's poles put into tracks as the product does it. A change needs only its own rows followed."""

    def __init__(self, drawn: Year, forks: list[int]) -> None:
        self.drawn, self._forks, self._rows = drawn, {}, []
        tracker = ModeTracker()
        for row in range(len(drawn.time_ns)):
            if row in forks:
                self._forks[row] = copy.deepcopy(tracker)
            self._rows.append(self._associate(tracker, row, 0.0))

    def history(self, start: int | None = None, change: Floats | None = None) -> ModeHistory:
        """`change` (rows, columns) is in the logarithm of frequency, from row `start` to the end."""
        rows = self._rows
        if start is not None:
            tracker = copy.deepcopy(self._forks[start])
            rows = rows[:start] + [
                self._associate(tracker, start + at, row_change) for at, row_change in enumerate(change)
            ]
        row, mode, frequency_hz, std_hz = np.concatenate(rows).T
        seen = Observations(row.astype(int), mode.astype(int), frequency_hz, std_hz)
        return ModeHistory.of(self.drawn.time_ns[: len(rows)], self.drawn.weather[: len(rows)], seen)

    def _associate(self, tracker: ModeTracker, row: int, change: Floats | float) -> Floats:
        drawn, seen = self.drawn, np.isfinite(self.drawn.log_hz[row])
        hz, shapes = np.exp(drawn.log_hz[row] + change)[seen], drawn.shapes[row, seen]
        modes = tracker.associate(list(map(str, range(shapes.shape[1]))), hz, shapes)
        return np.column_stack([np.full(len(hz), row), modes, hz, hz * drawn.relative_std[row, seen]])


def alarms(history: ModeHistory) -> list[Detection]:
    """Returns each new change, which would raise an alarm if a person had dismissed the one before."""
    detections = detect_modal_changes(history, DetectorState(), least_change=_LEAST_CHANGE).detections
    return [detection for detection in detections if detection.kind != "standing"]


@dataclass(frozen=True)
class Outcome:
    """The detector's results on one year. A time or a drift is infinite where there was no alarm."""

    false_alarms: int
    drop_hours: list[float]  # from a drop of 1 % in every mode
    lone_drop_hours: list[float]  # and in one, drawn from all
    drift_percent: float  # how far a drift of 2 % in six months had got


def outcome(bridge: Bridge, seed: int) -> Outcome:
    drawn, rng = year(bridge, seed), np.random.default_rng([seed, 8])
    time_ns, columns = drawn.time_ns, drawn.log_hz.shape[1]
    # After the baseline, and where there is data for most of the next two days.
    possible = np.flatnonzero(time_ns[40:] - time_ns[:-40] <= 48 * HOUR_NS)
    drops = rng.choice(possible[(possible > 336) & (possible < len(time_ns) - _DROP_ROWS)], _DROPS).tolist()
    drift = int(rng.integers(336, time_ns.searchsorted(time_ns[-1] - DRIFT_HOURS * HOUR_NS)))
    tracked = TrackedYear(drawn, [*drops, drift])

    def hours_to_alarm(start: int, change: Floats) -> float:
        stops = [alarm.stop for alarm in alarms(tracked.history(start, change)) if alarm.stop > start]
        return (time_ns[stops[0] - 1] - time_ns[start]) / HOUR_NS + 1 if stops else np.inf

    drop = np.full((_DROP_ROWS, columns), np.log(0.99))
    share = (time_ns[drift:] - time_ns[drift]) / (DRIFT_HOURS * HOUR_NS)
    return Outcome(
        len(alarms(tracked.history())),
        [hours_to_alarm(row, drop) for row in drops],
        [hours_to_alarm(row, drop * (np.arange(columns) == rng.integers(columns - 2))) for row in drops],
        2 * hours_to_alarm(drift, np.log(1 - 0.02 * share[share <= 1])) / DRIFT_HOURS,
    )


def summary(name: str, outcomes: list[Outcome]) -> Iterator[Figure]:
    false = [outcome.false_alarms for outcome in outcomes]
    drops, lone = (
        np.ravel([getattr(outcome, key) for outcome in outcomes]) for key in ("drop_hours", "lone_drop_hours")
    )
    drifts = np.array([outcome.drift_percent for outcome in outcomes])
    yield Figure(f"{name}: false alarms in {len(false)} unchanged years", sum(false))
    yield Figure(f"{name}: the most in one year", max(false), at_most=1)
    yield Figure(f"{name}: of {len(drops)} drops of 1 %, the share reported in 48 h", np.mean(drops <= 48), 1)
    yield Figure(f"{name}: hours to the alarm, median", np.median(drops))
    yield Figure(f"{name}: hours to the alarm, longest", drops.max())
    yield Figure(f"{name}: the share reported in 48 h where only one mode drops", np.mean(lone <= 48))
    yield Figure(
        f"{name}: of {len(drifts)} drifts of 2 %, the share reported in time", np.mean(drifts <= 2), 1
    )
    yield Figure(f"{name}: per cent drifted at the alarm, median", np.median(drifts))
    yield Figure(f"{name}: per cent drifted at the alarm, most", drifts.max())


def figures(folder: Path) -> Iterator[Figure]:
    for name, bridge in (("Long span", long_span()), ("Short span", short_span())):
        yield from summary(name, [outcome(bridge, seed) for seed in SEEDS])
