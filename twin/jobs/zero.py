"""`twin zero`: sets the sensors' zeros from a calm period, or carries a replaced sensor's series on."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np

from streams.stats.column_summaries import ColumnSummary
from streams.times import to_ns
from twin.config.channels import Channel
from twin.config.sensors import Sensor
from twin.config.site import Site
from twin.config.zero_writer import write_zeros
from twin.errors import SiteError
from twin.jobs.zero_predictors import update_predictors
from twin.jobs.zero_readings import END_OF_TIME_NS, Period, receivers_at, summarise, within
from twin.jobs.zero_replacement import continue_series
from twin.registry.storage import read_current
from twin.site.recordings import Recordings
from twin.site.rest_period import median_readings, rejection_reason
from twin.util.formatting import listed


@dataclass(frozen=True)
class ZeroResult:
    """The zeros that were written, and notes for the user."""

    TAG: ClassVar[str] = "Zeroed"
    zeros: Annotated[dict[str, float], "zeros"]  # by channel, each in its sensor's unit
    notes: Annotated[list[str], "notes"]


def zero(
    site: Site,
    files: Sequence[Path],
    start: datetime | None = None,
    end: datetime | None = None,
    replaced: Sequence[str] = (),
    since: datetime | None = None,
    value: float | None = None,
) -> ZeroResult:
    """Writes the zeros into the site file. Load the site again to use them.

    With no `replaced` sensors named, the calm period becomes the zero of displacement. Otherwise each of them
    gets a zero that holds from `since`, with which it reads `value` in the period or else carries its series
    on. `value` is in the sensor's unit.
    """
    sensors = _named_sensors(site, replaced, since, value)
    current, recordings = read_current(site), Recordings(site, files)
    period = _period(site, sensors, start, end, since)
    readings = summarise(site, recordings, period)
    wanted = [one for one in site.measured_channels if one.sensor in replaced] or site.zeroed_channels
    chosen = [channel for channel in wanted if channel.name in readings]
    nothing_to_zero = "the period holds no reading to zero, or only poor fixes"
    if problem := rejection_reason(site, readings, chosen) if chosen else nothing_to_zero:
        raise SiteError(
            f"{files[0]}: {problem}. Choose some calm minutes with --start and --end, or other files."
        )

    notes = []
    thermometers = [] if replaced else site.warming_channels
    if absent := [channel.name for channel in (*wanted, *thermometers) if channel.name not in readings]:
        notes.append(f"Left as they were, having no readings in the period: {listed(absent)}.")
    if not replaced:
        gauges = [channel.name for channel in chosen if channel.traits.quantity]
        levels_at_rest = {channel.name: readings[channel.name].mean for channel in chosen}
        levels_at_rest |= median_readings(within(recordings, period), gauges) if gauges else {}
        zeros = _write_zeros_at_rest(site, readings, levels_at_rest, files[0])
        return ZeroResult(zeros, notes + update_predictors(site, current, []))

    since_ns = to_ns(since, site.files.timezone) if since else None
    zeros, replacement_notes = continue_series(
        site, current, recordings, period, readings, since_ns, sensors, value
    )
    return ZeroResult(zeros, notes + replacement_notes)


def _period(
    site: Site,
    sensors: Sequence[Sensor],
    start: datetime | None,
    end: datetime | None,
    since: datetime | None,
) -> Period:
    """The period must lie under one calibration of each replaced sensor, which is its latest."""
    zone = site.files.timezone
    starts_ns = [to_ns(given, zone) for given in (start, since) if given]
    starts_ns += [sensor.periods[-1][0] for sensor in sensors]
    return max([-END_OF_TIME_NS, *starts_ns]), to_ns(end, zone) if end else END_OF_TIME_NS


def _named_sensors(
    site: Site, names: Sequence[str], since: datetime | None, value: float | None
) -> list[Sensor]:
    sensors = [sensor for sensor in site.sensors if sensor.name in names]
    if unknown := set(names) - {sensor.name for sensor in sensors}:
        raise SiteError(f"{site.path} has no sensor named '{min(unknown)}'. Check --sensor.")
    if not sensors and (since or value is not None):
        raise SiteError("--since and --value are for a sensor that was replaced. Name it with --sensor.")
    for sensor in sensors:
        if sensor.is_polar:
            raise SiteError(
                f"{site.path}: give the zeros of the speed and direction of '{sensor.name}' by hand."
            )
        if value and len(sensor.components) > 1 and not sensor.traits.is_temperature:
            raise SiteError(f"--value is one reading, but '{sensor.name}' has {listed(sensor.components)}.")
        if since and to_ns(since, site.files.timezone) < sensor.periods[-1][0]:
            raise SiteError(f"{site.path}: '{sensor.name}' has a calibration that is later than --since.")
    return sensors


def _write_zeros_at_rest(
    site: Site, readings: dict[str, ColumnSummary], levels: dict[str, float], path: Path
) -> dict[str, float]:
    """Makes these `levels` of the channels, and the period's temperatures, those of the zero shape."""
    position_m = {channel.name: at_m for channel, at_m in _measured_positions(site, readings).items()}
    shifts = {name: level - position_m.get(name, 0.0) for name, level in levels.items()}
    at_rest_c = {one.name: readings[one.name].mean for one in site.warming_channels if one.name in readings}
    return write_zeros(site, shifts, _temperature_c(site, readings, path), thermometers_c=at_rest_c)


def _temperature_c(site: Site, readings: dict[str, ColumnSummary], path: Path) -> float | None:
    """The mean temperature of the period. A model must know at which the bridge had its zero shape."""
    thermometers = [channel.name for channel in site.channels if channel.is_air_temperature]
    if not (site.structure and thermometers):
        return None
    if not (means := [readings[name].mean for name in thermometers if name in readings]):
        raise SiteError(
            f"{path}: the model needs the temperature at its zero. Add the files with {listed(thermometers)}."
        )
    return float(np.mean(means))


def _measured_positions(site: Site, readings: dict[str, ColumnSummary]) -> dict[Channel, float]:
    """Where each GNSS channel's point stood, by the most precise sensor there whose zero stays."""
    position_m: dict[Channel, float] = {}
    for series in site.sensed_series:
        means = [
            readings[channel.name].mean
            for channel in site.positions_at(series)
            if not channel.traits.needs_zero and channel.name in readings
        ]
        if means:
            position_m |= dict.fromkeys(receivers_at(site, series), means[0])
    return position_m
