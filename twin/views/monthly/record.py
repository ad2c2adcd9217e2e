"""All that the monthly report is made from. It comes from the store, or from a monitor's results."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import polars as pl

from models.outputs import Quantity
from streams.times import HOUR_NS
from twin import assessments
from twin.config.site import Site
from twin.results import (
    ANNOUNCEMENTS,
    LEVELS,
    WORST,
    ActiveAlarm,
    AlarmEvent,
    Level,
    Results,
    statistics_group,
)
from twin.store import Store
from twin.store.daily import day_rows
from twin.store.row_reader import to_indicators
from twin.util.months import Month
from twin.util.progress import Progress
from twin.views.assessment_tables import AssessmentSummary
from twin.views.monthly.daily import DailyFigures
from twin.views.slow_series import CHANNELS, slow_series, slow_values

CROSSINGS = (assessments.CROSSING_TIME.name, assessments.DECK, "on deck")  # Every crossing has this one.


@dataclass
class Alarm:
    """One alarm, from when it was raised."""

    raised_ns: int
    worst: AlarmEvent  # the latest announcement at its highest level
    subjects: dict[str, None] = field(default_factory=dict)
    cleared_ns: int | None = None
    acknowledged_by: str | None = None

    @property
    def level(self) -> Level:
        return self.worst.level

    def note_worst(self, message: str) -> None:
        """Takes the message of its worst moment, if that is known, in place of the announcement's."""
        self.worst = replace(self.worst, message=message or self.worst.message)


class MonthlyRecord:
    def __init__(self, site: Site, month: Month) -> None:
        self.site, self.month = site, month
        # Without a model, the gauges' own quantities only repeat their channels.
        self.estimated: list[Quantity] = [
            quantity
            for quantity, series in site.reported.items()
            if series and quantity not in site.reported_channels
        ]
        outputs = ((statistics_group(each), *one) for each in self.estimated for one in site.reported[each])
        self.daily = DailyFigures(month, [*(one.key for one in slow_series(site)), *outputs, CROSSINGS])
        self.assessment = AssessmentSummary()
        self.unarmed: dict[str, str] = {}  # why each of these rules could not watch at the month's end
        self._alarms: dict[str, Alarm] = {}

    @property
    def alarms(self) -> list[Alarm]:
        """Those that stood at any time in the month, with the most severe first."""
        return sorted(self._alarms.values(), key=lambda one: (-LEVELS.index(one.level), one.raised_ns))

    @property
    def has_data(self) -> bool:
        return any(
            self.daily.of((CHANNELS, one.sensor, one.component), 0) for one in self.site.measured_channels
        )

    @property
    def expected_hours(self) -> slice:
        """The hours of the month that should have data: none before the first, and none still to come."""
        keys = [(CHANNELS, one.sensor, one.component) for one in self.site.measured_channels]
        first = 0
        if not any(self.daily.before_month(key) for key in keys):
            first = int(np.any([self.daily.hours_with_data(key) for key in keys], axis=0).argmax())
        return slice(first, max((time.time_ns() - self.month.start_ns) // HOUR_NS, first + 1))

    def add(self, results: Results) -> None:
        """Takes a monitor's next results."""
        start_ns, end_ns = self.month.start_ns, self.month.end_ns
        groups = self.daily.groups
        for values in slow_values([one for one in results.statistics if one.of in groups], ()):
            self.daily.add(values, is_of_periods=True)
        for values in slow_values((), results.indicators):
            self.daily.add(values, is_of_periods=False)
        self.assessment.add(one for one in results.indicators if start_ns <= one.time_ns < end_ns)
        self._add_events(event for event in results.alarms if event.time_ns < end_ns)

    def add_standing(self, alarms: Iterable[ActiveAlarm]) -> None:
        """Takes the alarms that stand where the data end, whose messages tell of their worst moments."""
        for alarm in alarms:
            if alarm.stands and alarm.alarm_id in self._alarms:
                self._alarms[alarm.alarm_id].note_worst(alarm.message)

    def read(self, store: Store, progress: Progress) -> None:
        """Takes the month and the twelve before it from the store."""
        days = list(pairwise(self.daily.edges_ns.tolist()))
        for day, span in enumerate(days):
            progress("Reading the store", day / len(days))
            self.daily.add_day(day, day_rows(store.index, *span, self.daily.groups))
        is_assessed = pl.col("quantity").is_in([quantity.name for quantity in assessments.QUANTITIES])
        for span in days[self.daily.days_of(0)]:
            self.assessment.add(to_indicators(store.indicators(*span).filter(is_assessed)))
        # That a rule can never watch is said at each start and never taken back, so it may be out of date.
        events = store.events(end_ns=self.month.end_ns)
        self._add_events(event for event in events if event.subject or event.event != "not-armed")

    def _add_events(self, events: Iterable[AlarmEvent]) -> None:
        for event in events:
            alarm = self._alarms.get(event.alarm_id)
            if event.event == "not-armed":
                self.unarmed[event.rule] = event.message
            elif event.event == "armed":
                self.unarmed.pop(event.rule, None)
            elif event.event in ANNOUNCEMENTS:
                alarm = self._alarms.setdefault(event.alarm_id, Alarm(event.time_ns, event))
                alarm.worst = max(event, alarm.worst, key=lambda one: LEVELS.index(one.level))
                alarm.subjects[event.subject], alarm.acknowledged_by = None, None
            elif alarm and event.event == "acknowledged":
                alarm.acknowledged_by = event.operator
            elif alarm and event.event == "cleared":
                alarm.cleared_ns = event.time_ns
                alarm.note_worst(event.message.partition(WORST)[2])
                if event.time_ns < self.month.start_ns:
                    del self._alarms[event.alarm_id]
