"""Finds the notices of arming that one outage of the whole site has caused, so that only one is sent.

Every rule still gives its own notice, for the history and for a recipient who follows only that rule.
"""

from dataclasses import dataclass, field, replace
from typing import Annotated, ClassVar

import numpy as np

from streams.block import SECOND_NS, Times
from twin.alarms.liveness import SensorStatus
from twin.results import AlarmEvent

_LEAST_OUTAGE_S = 1.5
_AFTERMATH_NS = 60 * SECOND_NS  # A rule with a window may lose its value this long after an outage.
_WHOLE_SITE = " Most of the site's sensors were not reporting, so the same may hold for its other rules."


def silent_times(status: SensorStatus) -> Times:
    """When the site was out. That takes only most of its sensors, since slow ones are not yet overdue."""
    return np.compress((status.overdue_s > _LEAST_OUTAGE_S).mean(axis=1) > 0.5, status.time_ns)


@dataclass
class SiteOutages:
    TAG: ClassVar[str] = "SiteOutages"
    silent_ns: Annotated[int | None, "silent_ns"] = None  # the latest time at which the site was out
    # The rule whose notice stands for all, while it is not armed, and the time of that notice.
    first_rule: Annotated[str, "first_rule"] = ""
    first_ns: Annotated[int, "first_ns"] = 0
    repeating: Annotated[list[str], "repeating"] = field(
        default_factory=list
    )  # the rules not yet armed again

    def note_silence(self, silent_ns: Times, until_ns: int) -> None:
        """Takes those of the ascending times at which the site was out that are not after `until_ns`."""
        if count := silent_ns.searchsorted(until_ns, "right"):
            self.silent_ns = int(silent_ns[count - 1])

    def marked(self, notice: AlarmEvent, lacks_data: bool) -> AlarmEvent:
        """The next notice, marked if it repeats an earlier one. Its rule may be one that now `lacks_data`."""
        was_repeating = notice.rule in self.repeating
        self.repeating = [rule for rule in self.repeating if rule != notice.rule]
        if notice.rule == self.first_rule:
            self.first_rule = ""
        if notice.event == "armed":
            return replace(notice, is_repeat=was_repeating)
        if not lacks_data or self.silent_ns is None or notice.time_ns - self.silent_ns > _AFTERMATH_NS:
            return notice
        if self.first_rule and notice.time_ns - self.first_ns <= 2 * _AFTERMATH_NS:
            self.repeating.append(notice.rule)
            return replace(notice, is_repeat=True)
        self.first_rule, self.first_ns = notice.rule, notice.time_ns
        return replace(notice, message=notice.message + _WHOLE_SITE)
