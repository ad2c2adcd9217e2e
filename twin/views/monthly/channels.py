"""Each channel in the month, against the temperature and against the earlier months."""

import math
from dataclasses import dataclass, replace

import numpy as np

from models.seasonal_change import SeasonalChange, seasonal_change
from streams.block import Floats, Mask
from twin.config.channels import Channel
from twin.util.formatting import significant
from twin.views.monthly.daily import DailySeries
from twin.views.monthly.record import MonthlyRecord
from twin.views.slow_series import CHANNELS, SlowSeries, slow_series

_FEWEST_HOURS = 12  # A mean of fewer would hold the daily cycle.


@dataclass(frozen=True, eq=False)
class ChannelMonth:
    channel: Channel
    shown: SlowSeries
    days: DailySeries  # of the month and of the twelve before it
    month: DailySeries
    month_before: DailySeries
    year_before: DailySeries
    hours: Mask  # whether each hour of the month has a usable reading
    available: float  # their share of the hours that should have one
    change: SeasonalChange | None

    @property
    def is_vibration(self) -> bool:
        """If so, its figures are its RMS over ten minutes, since its mean is only its bias."""
        return _is_vibration(self.channel)

    @property
    def is_unusual(self) -> bool:
        return bool(self.change and (self.change.has_changed or self.change.has_trend))

    @property
    def spread(self) -> float:
        """The size, in its display unit, to whose second digit its figures are given."""
        if self.change:
            return self.shown.scale * self.change.usual_change
        return self.shown.scale * (self.days.highest - self.days.lowest) / (100 if self.is_vibration else 10)

    def text(self, value: float, spread_share: float = 1.0, signed: bool = False) -> str:
        """Formats an SI value in its display unit."""
        if not math.isfinite(value):
            return "—"
        digits = significant(value * self.shown.scale, spread_share * self.spread)
        return f"+{digits}" if signed and digits[0] != "−" and float(digits) else digits


def thermometer_of(record: MonthlyRecord) -> Channel | None:
    """One in the deck, or else on the bridge, or else in the air, among those with the most days."""
    thermometers = [
        one for one in record.site.channels if one.traits.is_temperature or one.is_air_temperature
    ]
    days = {one.name: np.isfinite(whole_days(record.daily.of(_key(one)))) for one in thermometers}
    working = [one for one in thermometers if days[one.name][record.daily.is_in_month].any()]
    most = max((days[one.name].sum() for one in working), default=0)
    return max(
        (one for one in working if days[one.name].sum() >= 0.8 * most),
        key=lambda one: ("deck" in one.model.warming, one.traits.is_temperature, days[one.name].sum()),
        default=None,
    )


def daily_temperature_c(record: MonthlyRecord, thermometer: Channel | None) -> Floats:
    if thermometer:
        return whole_days(record.daily.of(_key(thermometer)))
    return np.full(len(record.daily.is_in_month), np.nan)


def channel_months(record: MonthlyRecord, temperature_c: Floats) -> list[ChannelMonth]:
    daily, channels = record.daily, {_key(one): one for one in record.site.measured_channels}
    months, expected = [], record.expected_hours
    for shown in (one for one in slow_series(record.site) if one.is_channel):
        channel, days, change = channels[shown.key], daily.of(shown.key), None
        kind = channel.traits
        if _is_vibration(channel):
            swing = np.fmax(days.high - days.mean, days.mean - days.low)
            days = replace(days, mean=days.std, low=0 * swing, high=swing)
        elif not (kind.is_temperature or kind.is_weather or kind.is_wind):
            change = seasonal_change(whole_days(days), temperature_c, daily.is_in_month, channel.noise)
        now, before, last_year = (days[daily.days_of(ago)] for ago in (0, 1, 12))
        hours = daily.hours_with_data(shown.key)
        available = float(hours[expected].mean())
        months.append(ChannelMonth(channel, shown, days, now, before, last_year, hours, available, change))
    return months


def whole_days(days: DailySeries) -> Floats:
    """The daily means, without those of days that are mostly a gap."""
    hours = np.bitwise_count(days.hours)
    usual = np.median(hours[hours > 0]) if days else 0
    return np.where(hours >= min(_FEWEST_HOURS, usual), days.mean, np.nan)


def _is_vibration(channel: Channel) -> bool:
    return channel.traits.is_acceleration or channel.traits.is_on_cable


def _key(channel: Channel) -> tuple[str, str, str]:
    return CHANNELS, channel.sensor, channel.component
