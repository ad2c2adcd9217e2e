"""The monthly report's first page: what needs doing, and the month's main figures."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_args

import numpy as np

from models.outputs import DISPLACEMENT
from models.seasonal_change import FEWEST_EARLIER_DAYS
from streams.times import HOUR_NS
from twin.config.alarm_rules import all_rules
from twin.config.cables import AXIAL, CABLE_FORCE_LOSS
from twin.config.channels import Channel
from twin.config.rules.readings import SensorRule
from twin.results import SystemAlarmName, statistics_group
from twin.util.formatting import AXIS_WORDS, Z_95, counted, listed, moment, percent, significant
from twin.views.assessment_tables import TYPICAL_DAYS, damage_percent, life_years
from twin.views.monthly.channels import ChannelMonth
from twin.views.monthly.record import Alarm, MonthlyRecord

LEAST_AVAILABLE = 0.9  # of the hours of the month
_MOST_FINDINGS = 7  # which fill the page
_URGENT_LIFE_YEARS, _SHORT_LIFE_YEARS = 10, 50
_NAMED = 3

# By the kind of an alarm's rule: what it means, and what to do.
_MEANINGS = {
    "cable-force-loss": ("A cable has lost force.", "Have the cable and its anchorages inspected."),
    "bearing-sticking": ("A bearing has stuck.", "Have it inspected, cleaned and freed."),
    "overload": (
        "A vehicle was over the weight limit.",
        "Check it against the permits and the bridge's rating.",
    ),
    "fatigue-damage": ("A detail has used much of its fatigue life.", "Have it inspected for cracks."),
    "earthquake": ("The bridge was shaken suddenly.", "Have it inspected, if that has not been done since."),
    "gap": ("The bridge's shape has changed.", "Have its levels surveyed, and its supports inspected."),
    "structural-change": ("The structure has changed.", "Have an engineer inspect the bridge."),
}
# The section that has a finding's details, where that is not the list of events.
_SECTIONS = {"cable-force-loss": "cables", "bearing-sticking": "bearings", "fatigue-damage": "fatigue"}
_REPAIR = "Have the monitoring system checked and repaired."
_ANY_OTHER = ("A limit was passed.", "Have an engineer review it.")


class Finding(NamedTuple):
    is_urgent: bool
    title: str
    evidence: str
    action: str
    section: str  # the id of the section that has the details


class KeyFigure(NamedTuple):
    label: str
    value: str
    remark: str


@dataclass(frozen=True)
class Summary:
    headline: str
    findings: list[Finding]  # those of the first page, with the urgent ones first
    further_findings: list[Finding]
    figures: list[KeyFigure]
    limits: list[str]  # what the report cannot tell

    def as_text(self) -> str:
        """The body of the e-mail."""
        findings = [
            f"{'Act now' if one.is_urgent else 'Follow up'}: {one.title}\n{one.evidence}\n{one.action}"
            for one in self.findings + self.further_findings
        ]
        figures = "\n".join(f"{one.label}: {one.value} ({one.remark})" for one in self.figures)
        return "\n\n".join(filter(None, [self.headline, *findings, figures, *self.limits]))


def summarise(
    record: MonthlyRecord, channels: Sequence[ChannelMonth], thermometer: Channel | None
) -> Summary:
    findings = [
        *_of_alarms(record),
        *_of_fatigue(record),
        *_of_changes(channels),
        *_of_gaps(record, channels),
        *_of_the_alarm_system(record),
    ]
    findings.sort(key=lambda one: not one.is_urgent)
    urgent = sum(one.is_urgent for one in findings)
    if not record.has_data:
        headline = f"There are no data for {record.month.label}, so this tells nothing."
    elif urgent:
        headline = f"{_matters(urgent)} action now."
        if len(findings) > urgent:
            headline += f" {len(findings) - urgent} more should be followed up."
    elif findings:
        headline = f"Nothing that was measured is urgent. {_matters(len(findings))} following up."
    else:
        headline = "Nothing that was measured needs action."
    figures = list(_key_figures(record, channels, thermometer))
    limits = list(_limits(record, channels, thermometer))
    return Summary(headline, findings[:_MOST_FINDINGS], findings[_MOST_FINDINGS:], figures, limits)


def _matters(count: int) -> str:
    return "1 matter needs" if count == 1 else f"{count} matters need"


def _readings(count: int) -> str:
    return "A reading has" if count == 1 else f"{count} readings have"


def _monitoring_rules(record: MonthlyRecord) -> set[str]:
    """The alarms that are about the sensors and the service, and not about the bridge."""
    of_sensors = (rule.name for rule in all_rules(record.site) if isinstance(rule, SensorRule))
    return {*of_sensors, *get_args(SystemAlarmName)}


def _of_alarms(record: MonthlyRecord) -> Iterator[Finding]:
    """One for each rule. It is urgent if it was critical, or is a warning that still stands."""
    by_rule: dict[str, list[Alarm]] = defaultdict(list)
    for alarm in record.alarms:
        by_rule[alarm.worst.rule].append(alarm)
    kinds = {rule.name: rule.model_dump()["kind"] for rule in all_rules(record.site)}
    for rule in [rule for rule in by_rule if rule not in _monitoring_rules(record)]:
        alarms = by_rule[rule]
        standing = [one for one in alarms if one.cleared_ns is None]
        worst = alarms[0]
        if standing:
            state = f"has stood since {moment(standing[0].raised_ns)[:10]}"
            if not any(one.acknowledged_by for one in standing):
                state += ", and nobody has acknowledged it"
        elif len(alarms) > 1:
            state = f"was raised {len(alarms)} times, and has cleared"
        else:
            state = f"was raised on {moment(worst.raised_ns)[:10]}, and has cleared"
        is_urgent = worst.level == "critical" or any(one.level == "warning" for one in standing)
        title, action = _MEANINGS.get(kind := kinds.get(rule, rule), _ANY_OTHER)
        alarm_name = "The alarm" if rule == kind else f"The alarm “{rule}”"
        evidence = f"{worst.worst.message} {alarm_name} {state}."
        yield Finding(is_urgent, title, evidence, action, _SECTIONS.get(kind, "events"))


def _of_fatigue(record: MonthlyRecord) -> Iterator[Finding]:
    totals = sorted(record.assessment.fatigue.values(), key=lambda one: one.life_years)
    short = [
        one
        for one in totals
        if (one.life_low_years if math.isfinite(one.damage_high) else one.life_years) < _SHORT_LIFE_YEARS
    ]
    if short:
        worst, names = short[0], listed((one.detail for one in short), _NAMED)
        evidence = (
            f"{'It' if len(short) == 1 else worst.detail} has used {damage_percent(worst.damage)} % of its "
            "life. At the counted traffic "
            f"it has {life_years(worst.life_years)} years left, "
            f"and perhaps only {life_years(worst.life_low_years)}."
        )
        if not (is_typical := worst.counted_days >= TYPICAL_DAYS):
            evidence += " But less than a week has been counted, which may not be typical."
        limits_mpa = {detail.name: detail.curve.limit_pa / 1e6 for detail in record.site.details}
        if is_below_limit := worst.largest_range_mpa < limits_mpa.get(worst.detail, 0):
            evidence += " No range has yet passed its fatigue limit, and while none does its life has no end."
        is_urgent = worst.life_years < _URGENT_LIFE_YEARS and is_typical and not is_below_limit
        action = (
            "Have it inspected for cracks." if is_urgent else "Include it in the next inspection for cracks."
        )
        title = f"The fatigue life of {names} may end within {_SHORT_LIFE_YEARS} years."
        yield Finding(is_urgent, title, evidence, action, "fatigue")


def _of_changes(channels: Sequence[ChannelMonth]) -> Iterator[Finding]:
    changes = [(one, one.change) for one in channels if one.change]
    changes.sort(key=lambda pair: -abs(pair[1].change) / pair[1].usual_change)
    action = "Check the sensor. If it is sound, have an engineer inspect that part of the bridge."
    if steps := [(one, change) for one, change in changes if change.has_changed]:
        evidence = " ".join(
            f"The sensor {one.shown.label} reads {one.text(abs(change.change))} {one.shown.unit} "
            f"{'above' if change.change > 0 else 'below'} what earlier months predict, "
            f"where up to {one.text(change.usual_change)} {one.shown.unit} is usual."
            for one, change in steps[:_NAMED]
        )
        title = f"{_readings(len(steps))} changed by more than the temperature explains."
        yield Finding(False, title, evidence, action, "channels")
    if trends := [(one, change) for one, change in changes if change.has_trend]:
        evidence = " ".join(
            f"The reading of {one.shown.label} has {'risen' if change.per_year > 0 else 'fallen'} by "
            f"{one.text(abs(change.per_year))} {one.shown.unit} a year."
            for one, change in trends[:_NAMED]
        )
        title = f"{_readings(len(trends))} drifted steadily over the last year."
        yield Finding(False, title, evidence, action, "channels")


def _of_gaps(record: MonthlyRecord, channels: Sequence[ChannelMonth]) -> Iterator[Finding]:
    shares: dict[str, float] = {}
    for one in sorted(channels, key=lambda one: one.available):
        shares.setdefault(one.channel.sensor, one.available)
    if poor := [f"{name} ({percent(share)})" for name, share in shares.items() if share < LEAST_AVAILABLE]:
        title = f"{len(poor)} of {counted(len(shares), 'sensor')} had no data for over a tenth of the month."
        evidence = f"The share of hours with data was low for {listed(poor, 5)}. The gaps were not watched."
        action, hours = _REPAIR, np.flatnonzero(np.any([one.hours for one in channels], axis=0))
        if len(hours) and hours[-1] + 24 < min(record.expected_hours.stop, len(channels[0].hours)):
            last_day = moment(record.month.start_ns + int(hours[-1]) * HOUR_NS)[:10]
            title, evidence = f"All data stopped on {last_day}.", "The bridge was not watched after that."
            action = "Have the monitoring started again, unless it was meant to stop."
        yield Finding(max(shares.values()) < 0.5, title, evidence, action, "availability")


def _of_the_alarm_system(record: MonthlyRecord) -> Iterator[Finding]:
    own = _monitoring_rules(record)
    if standing := [one for one in record.alarms if one.cleared_ns is None and one.worst.rule in own]:
        evidence = " ".join(f"{one.worst.rule}: {one.worst.message}" for one in standing[:2])
        is_urgent = standing[0].level == "critical"
        yield Finding(
            is_urgent, "The monitoring system had a fault at the month's end.", evidence, _REPAIR, "events"
        )
    if record.unarmed:
        title = (
            f"{counted(len(record.unarmed), 'alarm rule')} could not have raised an alarm at the month's end."
        )
        evidence = " ".join(f"“{rule}”: {reason}" for rule, reason in list(record.unarmed.items())[:2])
        yield Finding(
            False,
            title,
            evidence,
            "Have whoever runs the monitoring mend that. Until then, a limit can be passed unseen.",
            "events",
        )
    if all(rule.name in own for rule in record.site.alarms):
        evidence = "So a large movement, stress or load would raise no alarm."
        action = "Have an engineer add [[alarm]] tables to the site file."
        yield Finding(False, "No limits are set for this bridge.", evidence, action, "events")


def _key_figures(
    record: MonthlyRecord, channels: Sequence[ChannelMonth], thermometer: Channel | None
) -> Iterator[KeyFigure]:
    site, daily, assessment = record.site, record.daily, record.assessment
    available = float(np.mean([one.available for one in channels]))
    yield KeyFigure(
        "Data available", percent(available), f"of the hours, over {counted(len(channels), 'channel')}"
    )
    own = _monitoring_rules(record)
    of_monitoring = sum(one.worst.rule in own for one in record.alarms)
    remark = f"and {of_monitoring or 'none'} about the monitoring system"
    yield KeyFigure("Alarms about the bridge", str(len(record.alarms) - of_monitoring or "None"), remark)
    for one in (one for one in channels if one.channel is thermometer):
        low, high = (significant(each, 1) for each in (one.month.lowest, one.month.highest))
        yield KeyFigure("Temperature", f"{low} to {high} °C", f"by the sensor {one.shown.label}")

    keys = [(statistics_group(DISPLACEMENT), *series) for series in site.displacement_series]
    if ranges_m := {key: days.highest - days.lowest for key in keys if (days := daily.of(key, 0))}:
        key = max(ranges_m, key=ranges_m.__getitem__)
        range_mm = significant(1000 * ranges_m[key], 1000 * ranges_m[key])
        yield KeyFigure("Largest range of movement", f"{range_mm} mm", f"at {key[1]}, {AXIS_WORDS[key[2]]}")
    for heaviest in assessment.heaviest[:1]:
        weight = f"{heaviest.tonnes:,.0f} ± {max(Z_95 * heaviest.tonnes_std, 1):,.0f} t"
        caveat = "" if heaviest.calibrated else ", not calibrated"
        remark = f"of {counted(assessment.count, 'crossing')}{caveat}"
        yield KeyFigure("Heaviest vehicle", weight, remark)
    for worst in sorted(assessment.fatigue.values(), key=lambda one: (one.life_years, -one.damage))[:1]:
        years, fewest = life_years(worst.life_years), life_years(worst.life_low_years)
        remark = f"at {worst.detail}" if fewest == years else f"at {worst.detail}; perhaps only {fewest}"
        yield KeyFigure("Shortest fatigue life left", f"{years} years", remark)
    cables = [name for name, _ in site.indicators.get(CABLE_FORCE_LOSS, ())]
    losses = {name: daily.of((CABLE_FORCE_LOSS.name, name, AXIAL), 0).last_day.average for name in cables}
    if known := {name: loss for name, loss in losses.items() if math.isfinite(loss)}:
        name = max(known, key=known.__getitem__)
        remark = f"in {name}; {counted(len(known), 'cable')} measured"
        yield KeyFigure("Largest loss of cable force", f"{max(100 * known[name], 0):.1f} %", remark)


def _limits(
    record: MonthlyRecord, channels: Sequence[ChannelMonth], thermometer: Channel | None
) -> Iterator[str]:
    if first := (expected := record.expected_hours).start:
        yield f"The data begin on {moment(record.month.start_ns + first * HOUR_NS)[:10]}."
    if expected.stop < len(channels[0].hours):
        yield "The month has not ended."
    if not thermometer:
        yield "No thermometer worked, so slow changes could not be told from the seasons."
    elif not any(one.change for one in channels):
        yield f"Slow changes are looked for once a gauge has {FEWEST_EARLIER_DAYS} earlier days."
    yield "This report speaks only for what the sensors can measure. It does not replace an inspection."
