"""The monthly report's charts of one series. The month is blue, and the earlier months are grey."""

import numpy as np

from streams.block import Floats, Times
from twin.views.charts import Chart, Curve, Role, Scale
from twin.views.monthly.daily import EARLIER_MONTHS, DailyFigures, DailySeries
from twin.views.time_charts import SMALL

_MONTH_LABEL = "%b \N{RIGHT SINGLE QUOTATION MARK}%y"


def month_chart(month: DailySeries, scale: float) -> Chart | None:
    """Each day's mean and range."""
    if not month:
        return None
    day, low, high = np.arange(1, len(month.mean) + 1, dtype=float), scale * month.low, scale * month.high
    curves = [Curve("band", day, low, high, 1.5), _line("estimate", day, scale * month.mean, 1.6)]
    ticks = {float(each): str(each) for each in (1, 8, 15, 22, 28)}
    return Chart(SMALL, Scale(0, len(day) + 1, ticks), Scale.around(np.r_[low, high], 4), curves)


def year_chart(daily: DailyFigures, value: Floats, least_share: float = 0.0) -> Chart | None:
    """A value (days,) for each day of the month and of those before it.

    The axis reaches `least_share` of the median to either side, so that scatter does not look like a change.
    """
    if len(known := np.flatnonzero(np.isfinite(value))) < 2:
        return None
    day, now = np.arange(len(value), dtype=float), daily.is_in_month
    months = [ago for ago in range(EARLIER_MONTHS + 1) if daily.days_of(ago).stop > known[0]]
    ticks = {
        float(daily.days_of(ago).start): daily.month.plus(-ago).first_day.strftime(_MONTH_LABEL)
        for ago in months[:: 1 + len(months) // 5]
    }
    shown = np.r_[value, np.median(value[known]) * np.array([1 - least_share, 1 + least_share])]
    curves = [_line("measured", day[~now], value[~now], 1.2), _line("estimate", day[now], value[now], 1.8)]
    return Chart(
        SMALL, Scale(daily.days_of(months[-1]).start, len(day), ticks), Scale.around(shown, 4), curves
    )


def temperature_chart(daily: DailyFigures, value: Floats, temperature_c: Floats) -> Chart | None:
    """Each day's value (days,) against its temperature."""
    if not (known := np.isfinite(value + temperature_c)).any():
        return None

    def dots(role: Role, days: Times, size: float) -> Curve:
        return Curve(role, temperature_c[days], value[days], value[days], size, range(len(days)))

    earlier, now = (np.flatnonzero(known & days) for days in (~daily.is_in_month, daily.is_in_month))
    curves = [dots("measured", earlier, 2.2), dots("dots", now, 3.6)]
    return Chart(SMALL, Scale.around(temperature_c[known], 5), Scale.around(value[known], 4), curves)


def _line(role: Role, x: Floats, y: Floats, width: float) -> Curve:
    return Curve(role, x, y, y, width)
