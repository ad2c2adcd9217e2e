"""The monthly report's tables of the estimates, the cables, the bearings, the traffic and the alarms."""

import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, time

from models.outputs import Quantity
from streams.block import SECOND_NS
from streams.times import DAY_NS
from twin.assessments import DECK, FATIGUE_DAMAGE, VEHICLE_WEIGHT
from twin.config.bearings import BEARING_MOVEMENT, BEARING_STICKING, BEARING_TRAVEL, SLIDING
from twin.config.cables import AXIAL, CABLE_FORCE_LOSS, MEASURED_CABLE_FORCE
from twin.config.details import Detail
from twin.results import statistics_group
from twin.util.formatting import AXIS_WORDS, Z_95, duration, listed, moment, significant
from twin.views.assessment_tables import TextTable, crossing_table, damage_percent, fatigue_table
from twin.views.monthly.daily import EARLIER_MONTHS
from twin.views.monthly.record import CROSSINGS, MonthlyRecord

_MOST_ALARMS = 50


def estimate_tables(record: MonthlyRecord) -> Iterator[TextTable]:
    headings = ("Of", "Lowest", "Highest", "Lowest in earlier months", "Highest in earlier months")
    for quantity in record.estimated:
        extremes = {}
        for point, part in record.site.reported[quantity]:
            key = statistics_group(quantity), point, part
            now, before = record.daily.of(key, 0), record.daily.before_month(key)
            if now or before:
                label = f"{point}, {AXIS_WORDS[part]}" if part in AXIS_WORDS else point
                extremes[label] = (now.lowest, now.highest, before.lowest, before.highest)
        spread = max((abs(x) for row in extremes.values() for x in row if math.isfinite(x)), default=0) / 10
        rows = [(label, *(_number(x, quantity, spread) for x in row)) for label, row in extremes.items()]
        title = f"{quantity.label.capitalize()}, in {quantity.display_unit}"
        note = "The twin's best estimates. The page, and an event's own report, give their error bars."
        yield TextTable(quantity.name, title, note, headings, rows)


def fatigue_with_the_month(record: MonthlyRecord) -> TextTable:
    """The table of fatigue, with what the month has added in place of the time of each total."""
    table = fatigue_table(list(record.assessment.fatigue.values()))
    added = {detail.name: _damage_in_the_month(record, detail) for detail in record.site.details}
    rows = [(*row[:-1], added.get(row[0], "—")) for row in table.rows]
    note = f"Totals since monitoring began. {table.note}"
    return replace(table, note=note, headings=(*table.headings[:-1], "Damage this month, %"), rows=rows)


def _damage_in_the_month(record: MonthlyRecord, detail: Detail) -> str:
    key, totals = (FATIGUE_DAMAGE.name, detail.name, "estimate"), record.assessment.fatigue.get(detail.name)
    now = record.daily.of(key, 0).last_day.highest
    before = record.daily.before_month(key).last_day.highest
    if totals and detail.opened:  # The totals hold the years before monitoring, which change with the count.
        opened_ns = datetime.combine(detail.opened, time(), UTC).timestamp() * SECOND_NS
        first_ns = totals.time_ns - DAY_NS * (totals.counted_days + totals.gap_days)
        if opened_ns < first_ns:
            now *= (totals.time_ns - first_ns) / (totals.time_ns - opened_ns)
            before *= (record.month.start_ns - first_ns) / (record.month.start_ns - opened_ns)
    return damage_percent(max(now - before, 0)) if math.isfinite(now - before) else "—"


def cable_table(record: MonthlyRecord) -> TextTable:
    rows: list[tuple[str, ...]] = []
    for name, _ in record.site.indicators.get(MEASURED_CABLE_FORCE, ()):
        now, before, last_year = (
            record.daily.of((MEASURED_CABLE_FORCE.name, name, AXIAL), ago) for ago in (0, 1, 12)
        )
        loss, half_width = record.daily.of((CABLE_FORCE_LOSS.name, name, AXIAL), 0), Z_95 * now.average_std
        forces = (now.last_day.average, half_width, before.average, last_year.average)
        latest, interval, *earlier = (_number(each, MEASURED_CABLE_FORCE, half_width) for each in forces)
        force = f"{latest} ± {interval}" if now else "no result"
        rows.append((name, force, *earlier, _number(loss.last_day.average, CABLE_FORCE_LOSS, 0.05)))
    headings = ("Cable", "Force on its last day, kN", "Month before, kN", "A year ago, kN", "Force lost, %")
    note = (
        "From each cable's frequencies, with a 95 % interval. The loss is counted from its reference force."
    )
    return TextTable("cables", "Cables", note, headings, rows)


def bearing_table(record: MonthlyRecord) -> TextTable:
    daily, rows = record.daily, list[tuple[str, ...]]()
    for name in (bearing.name for bearing in record.site.bearings):
        travel, movement, sticking = (
            (quantity.name, name, SLIDING)
            for quantity in (BEARING_TRAVEL, BEARING_MOVEMENT, BEARING_STICKING)
        )
        total_m, before = daily.of(travel, 0).highest, daily.before_month(travel)
        this_month_m = total_m - (before.highest if before else daily.of(travel, 0).lowest)
        slopes = (daily.of(movement, 0).last_day.average, daily.before_month(movement).average)
        rows.append(
            (
                name,
                *(_number(each, BEARING_TRAVEL, 0.5) for each in (this_month_m, total_m)),
                *(_number(each, BEARING_MOVEMENT, 5e-4) for each in slopes),
                _number(daily.of(sticking, 0).last_day.average, BEARING_STICKING, 0.5),
            )
        )
    headings = ("Bearing", "Slid this month, m", "Slid in all, m", "mm per °C on its last day")
    note = "A free bearing moves by the same distance for each degree. One that sticks loses that movement."
    more = ("mm per °C in earlier months", "Movement lost, %")
    return TextTable("bearings", "Bearings and joints", note, (*headings, *more), rows)


def heaviest_table(record: MonthlyRecord) -> TextTable:
    note = "The ± is a 95 % interval. Amplification is the peak strain over that of a crawling vehicle."
    return crossing_table("heaviest", "The heaviest vehicles", note, record.assessment.heaviest)


def traffic_table(record: MonthlyRecord) -> TextTable:
    rows: list[tuple[str, ...]] = []
    for ago in range(EARLIER_MONTHS + 1) if VEHICLE_WEIGHT in record.site.indicators else ():
        if crossings := record.daily.of(CROSSINGS, ago):
            weights = record.daily.of((VEHICLE_WEIGHT.name, DECK, "gross"), ago)
            tonnes = (_number(each, VEHICLE_WEIGHT, 5000) for each in (weights.average, weights.highest))
            counts = (f"{each.count.sum():,.0f}" for each in (crossings, weights))
            rows.append((record.month.plus(-ago).label, *counts, *tonnes))
    note = f"Vehicles of {record.site.crossings.lightest_tonnes:g} t or more, while the gauges worked."
    headings = ("Month", "Crossings", "Of those, weighed", "Mean weight, t", "Heaviest, t")
    return TextTable("traffic", "Traffic by month", note, headings, rows)


def alarm_table(record: MonthlyRecord) -> TextTable:
    alarms = record.alarms
    rows: list[tuple[str, ...]] = [
        (
            moment(one.raised_ns)[:-3],
            one.level,
            f"{one.worst.rule}: {listed(filter(None, one.subjects), 4)}".removesuffix(": "),
            "still stood" if one.cleared_ns is None else duration(one.cleared_ns - one.raised_ns),
            "nobody" if one.acknowledged_by is None else one.acknowledged_by or "an operator",
            one.worst.message,
        )
        for one in alarms[:_MOST_ALARMS]
    ]
    note = "Every alarm that stood in the month, with the most severe first."
    if len(alarms) > _MOST_ALARMS:
        note = f"The {_MOST_ALARMS} most severe of the {len(alarms):,} alarms that stood in the month."
    headings = ("Raised, UTC", "Level", "Alarm", "Lasted", "Acknowledged by", "What happened")
    return TextTable("events", "Events", note, headings, rows)


def _number(value: float, quantity: Quantity, spread: float) -> str:
    """Formats an SI value in its display unit, to the second digit of `spread`."""
    scale = quantity.display_scale
    return significant(scale * value, scale * spread) if math.isfinite(value) else "—"
