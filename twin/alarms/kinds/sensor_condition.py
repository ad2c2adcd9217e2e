"""Faulty sensors, silent sensors and a silent site."""

from collections.abc import Collection

import numpy as np

from twin.alarms.kinds.evaluator import Bounds, Evaluator, Member
from twin.alarms.liveness import SensorStatus
from twin.config.rules.readings import SensorRule
from twin.config.site import Site


class SensorEvaluator(Evaluator):
    """The value is how long the fault or the silence has lasted. Only samples can show that it is over."""

    TAG = "SensorWatch"

    rule: SensorRule

    def __init__(self, rule: SensorRule, site: Site, sensors: Collection[str]) -> None:
        column_of = {sensor.name: column for column, sensor in enumerate(site.sensors)}
        names = [name for name in column_of if name in sensors]
        self._columns = np.array([column_of[name] for name in names], int)
        subjects = [site.name] if rule.kind == "silent-site" else names
        super().__init__(rule, [Member(subject, rule.kind) for subject in subjects], min(rule.limits))
        self.clear_message = "It is sound again." if rule.kind == "sensor-fault" else "It reports again."

    def evaluate(self, status: SensorStatus) -> Bounds:
        kind, columns = self.rule.kind, self._columns
        # In a gap in the rows, nothing shows that a sensor is well.
        if_well = np.nan if status.reporting is None else 0.0
        if kind == "silent-site":
            duration_s = status.site_overdue_s
            upper = np.where(duration_s > 0, np.inf, if_well)
        elif kind == "silent-sensor":
            duration_s = status.overdue_alone_s[:, columns]
            upper = np.where(status.overdue_s[:, columns] > 0, np.inf, if_well)
        else:
            duration_s, is_overdue = status.faulty_s[:, columns], status.overdue_s[:, columns] > 0
            upper = np.where(duration_s > 0, np.inf, np.where(is_overdue, np.nan, if_well))
            duration_s = np.where(is_overdue, np.nan, duration_s) + if_well

        def describe(row: int, member: int) -> str:
            if kind == "sensor-fault":
                return status.describe_fault(row, columns[member])
            subject = self.members[member].subject
            opening = "No sensor has sent" if kind == "silent-site" else f"{subject} has sent no"
            return f"{opening} usable data for at least {self.rule.format(duration_s[row, member])}."

        return Bounds(duration_s, upper, describe)

    def limit_message(self, level: int) -> str:
        return ""
