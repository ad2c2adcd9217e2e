"""Writes the monthly report as one HTML file."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from streams.block import Floats
from streams.times import HOUR_NS
from twin.assessments import FATIGUE_DAMAGE
from twin.config.bearings import BEARING_MOVEMENT
from twin.config.cables import MEASURED_CABLE_FORCE
from twin.errors import SiteError
from twin.util import formatting
from twin.views.charts import Chart, chart_svg
from twin.views.html import write_page
from twin.views.monthly import charts, tables
from twin.views.monthly.channels import (
    ChannelMonth,
    channel_months,
    daily_temperature_c,
    thermometer_of,
    whole_days,
)
from twin.views.monthly.record import MonthlyRecord
from twin.views.monthly.summary import Summary, summarise
from twin.views.report.availability import Outage, Strip
from twin.views.report.structure import structure_section
from twin.views.trends import trends

# For each table: the quantity charted below it, the least share of that which its axis shows, and its name.
_CHARTED = {
    "fatigue": (FATIGUE_DAMAGE, 0, "Life used"),
    "cables": (MEASURED_CABLE_FORCE, 0.05, "Force"),
    "bearings": (BEARING_MOVEMENT, 0.5, "Movement"),
}


def write_monthly_report(record: MonthlyRecord, path: Path, notes: Sequence[str] = ()) -> Summary:
    structure = None
    try:
        structure = structure_section(trends(record.site))
    except SiteError as error:  # The rest is still worth having.
        notes = [*notes, f"The structure's history is left out. {error}"]
    thermometer = thermometer_of(record)
    temperature_c = daily_temperature_c(record, thermometer)
    channels = channel_months(record, temperature_c)
    summary = summarise(record, channels, thermometer)
    all_tables = [
        *tables.estimate_tables(record),
        tables.fatigue_with_the_month(record),
        tables.cable_table(record),
        tables.bearing_table(record),
        tables.heaviest_table(record),
        tables.traffic_table(record),
    ]
    write_page(
        path,
        "views/monthly/templates/monthly.html",
        say=formatting,
        svg=chart_svg,
        site=record.site,
        month=record.month,
        summary=summary,
        notes=notes,
        thermometer=next((one.shown.label for one in channels if one.channel is thermometer), None),
        groups=[list(group) for _, group in groupby(channels, lambda one: one.shown.heading)],
        unusual=[one for one in channels if one.is_unusual],
        charts_of=lambda one: _channel_charts(record, one, temperature_c),
        tables=[(table, _indicator_charts(record, table.id)) for table in all_tables if table.rows],
        structure=structure,
        events=tables.alarm_table(record),
        unarmed=record.unarmed,
        strips=_strips(record, channels),
    )
    return summary


def _channel_charts(record: MonthlyRecord, one: ChannelMonth, temperature_c: Floats) -> list[Chart | None]:
    value = one.shown.scale * whole_days(one.days)
    return [
        charts.month_chart(one.month, one.shown.scale),
        charts.year_chart(record.daily, value),
        charts.temperature_chart(record.daily, value, temperature_c),
    ]


def _indicator_charts(record: MonthlyRecord, table_id: str) -> dict[str, Chart | None]:
    """The charts that follow a table, by their captions."""
    if table_id not in _CHARTED:
        return {}
    quantity, least_share, name = _CHARTED[table_id]
    return {
        f"{name} at {place}, in {quantity.display_unit}": charts.year_chart(
            record.daily,
            quantity.display_scale * record.daily.of((quantity.name, place, component)).mean,
            least_share,
        )
        for place, component in record.site.indicators.get(quantity, ())
        if component != "high"
    }


def _strips(record: MonthlyRecord, channels: Sequence[ChannelMonth]) -> list[Strip]:
    """Sensors with the same gaps share a strip. An hour counts if all of a sensor's channels have data."""
    span, hours = (record.month.start_ns, record.month.end_ns), dict[str, np.ndarray]()
    for one in channels:
        hours[one.channel.sensor] = hours.get(one.channel.sensor, one.hours) & one.hours
    alike: dict[bytes, list[str]] = {}
    for sensor, has_data in hours.items():
        alike.setdefault(has_data.tobytes(), []).append(sensor)
    strips, expected = [], record.expected_hours
    for sensors in alike.values():
        edges = np.flatnonzero(np.diff(hours[sensors[0]], prepend=True, append=True))
        edges_ns = (span[0] + HOUR_NS * edges).reshape(-1, 2).tolist()
        gaps = [Outage(start_ns, end_ns, "silent") for start_ns, end_ns in edges_ns]
        strips.append(
            Strip.of(formatting.listed(sensors, 3), float(hours[sensors[0]][expected].mean()), gaps, *span)
        )
    return sorted(strips, key=lambda strip: strip.share)
