"""Running counts and extremes of estimates and alarms."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from twin.results import AlarmEvent, Caveat, Estimates, Series

LISTED_ALARMS_PER_LEVEL = 100


@dataclass(frozen=True)
class Peak:
    """The value furthest from zero, with all that qualifies it."""

    series: Series
    time_ns: int
    value_m: float
    std_m: float
    caveats: int
    relative_to_ns: int | None


@dataclass
class SeriesTally:
    first_ns: int
    last_ns: int
    step_ns: float = math.inf  # the shortest time between two rows
    values: int = 0
    lowest_m: float = math.inf
    highest_m: float = -math.inf
    peak: Peak | None = None

    def slots(self, start_ns: int, end_ns: int) -> int:
        """How many values the series would have over this period without gaps."""
        inside = round((self.last_ns - self.first_ns) / self.step_ns) + 1
        outside = (self.first_ns - start_ns) // self.step_ns + (end_ns - self.last_ns) // self.step_ns
        return max(inside + int(outside), self.values)


@dataclass
class EstimateTally:
    series: dict[Series, SeriesTally] = field(default_factory=dict)
    caveats: Counter[Caveat] = field(default_factory=Counter)  # values that carry each
    zeros: dict[int, Counter[Series]] = field(default_factory=dict)  # values, by provisional zero's date

    def add(self, estimates: Estimates) -> None:
        time_ns, value_m = estimates.time_ns, estimates.value_m
        present = ~np.isnan(value_m)
        bits = estimates.caveats * present
        self.caveats.update({caveat: int(np.count_nonzero(bits & caveat.value)) for caveat in Caveat})

        first_ns, last_ns = int(time_ns[0]), int(time_ns[-1])
        step_ns = int(np.diff(time_ns).min()) if len(time_ns) > 1 else math.inf
        counts = present.sum(axis=0).tolist()
        lowest_m, highest_m = np.fmin.reduce(value_m).tolist(), np.fmax.reduce(value_m).tolist()
        for column, series in enumerate(estimates.series):
            tally = self.series.get(series) or self.series.setdefault(series, SeriesTally(first_ns, first_ns))
            tally.step_ns = min(tally.step_ns, step_ns or math.inf, first_ns - tally.last_ns or math.inf)
            tally.last_ns = last_ns
            if not counts[column]:
                continue
            tally.values += counts[column]
            tally.lowest_m = min(tally.lowest_m, lowest_m[column])
            tally.highest_m = max(tally.highest_m, highest_m[column])
            if tally.peak is None or max(tally.highest_m, -tally.lowest_m) > abs(tally.peak.value_m):
                tally.peak = _peak(estimates, column)
            if (zero_ns := estimates.relative_to_ns[column]) is not None:
                self.zeros.setdefault(zero_ns, Counter())[series] += counts[column]


def _peak(estimates: Estimates, column: int) -> Peak:
    row = np.nanargmax(np.abs(estimates.value_m[:, column]))
    return Peak(
        estimates.series[column],
        int(estimates.time_ns[row]),
        float(estimates.value_m[row, column]),
        float(estimates.std_m[row, column]),
        int(estimates.caveats[row, column]),
        estimates.relative_to_ns[column],
    )


@dataclass
class AlarmTally:
    """Lists the first events of each level, so that a flood of notices cannot hide a critical one."""

    listed: list[AlarmEvent] = field(default_factory=list)
    events: Counter[str] = field(default_factory=Counter)  # by level
    raised: Counter[str] = field(default_factory=Counter)  # by level
    standing: set[tuple[str, str]] = field(default_factory=set)  # rule and subject

    def add(self, alarm: AlarmEvent) -> None:
        self.events[alarm.level] += 1
        if self.events[alarm.level] <= LISTED_ALARMS_PER_LEVEL:
            self.listed.append(alarm)
        if alarm.event == "raised":
            self.raised[alarm.level] += 1
            self.standing.add((alarm.rule, alarm.subject))
        else:
            self.standing.discard((alarm.rule, alarm.subject))
