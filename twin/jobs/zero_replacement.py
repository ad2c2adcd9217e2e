"""Gives a replaced sensor the zero with which it carries on the series of the old one."""

from collections.abc import Sequence

import numpy as np

from streams.block import SECOND_NS, Block
from streams.stats.column_summaries import ColumnSummaries, ColumnSummary
from streams.times import MINUTE_NS, WEEK_NS
from twin.config.channels import Channel
from twin.config.sensors import Sensor
from twin.config.site import Site
from twin.config.zero_writer import write_zeros
from twin.errors import SiteError
from twin.jobs.zero_predictors import update_predictors
from twin.jobs.zero_readings import Period, receivers_at, summarise, within
from twin.monitor.monitor import Monitor
from twin.registry.storage import matched_to_site, without_outdated_predictors
from twin.registry.version import ModelVersion
from twin.results import Caveat
from twin.site.recordings import Recordings
from twin.util.formatting import moment

# An estimate that is less sure than this cannot say where a replaced receiver stood.
_MAX_STD_M = 0.03
# A series carries on from its mean over its last ten minutes, which must lie within a week.
_LEVEL_NS, _LONGEST_PAUSE_NS = 10 * MINUTE_NS, WEEK_NS


def continue_series(
    site: Site,
    current: ModelVersion,
    recordings: Recordings,
    period: Period,
    readings: dict[str, ColumnSummary],
    since_ns: int | None,
    sensors: Sequence[Sensor],
    value: float | None,
) -> tuple[dict[str, float], list[str]]:
    """Writes the new zeros of replaced `sensors`, from their `readings` in the period. Returns notes too."""
    measured = (channel for sensor in sensors for channel in sensor.channels if channel.is_measurement)
    chosen = [channel for channel in measured if channel.name in readings]
    from_ns = {sensor.name: _replaced_ns(sensor, readings, since_ns) for sensor in sensors}
    notes: list[str] = []
    if value is None:
        levels = _estimated_positions(site, current, recordings, period, list(from_ns))
        unplaced = [channel for channel in chosen if channel not in levels]
        levels |= _earlier_levels(site, recordings, unplaced, from_ns, notes)
    else:
        levels = {channel: value * sensor.unit_si for sensor in sensors for channel in sensor.channels}
    shifts = {channel.name: readings[channel.name].mean - levels[channel] for channel in chosen}
    # Without an earlier zero there is nothing to keep, and the new one holds for all time.
    undated = [channel for channel in chosen if channel.zero is None and channel.traits.needs_zero]
    dated = {name: at_ns for name, at_ns in from_ns.items() if all(one.sensor != name for one in undated)}
    zeros = write_zeros(site, shifts, None, dated)
    for name in dict.fromkeys(channel.sensor for channel in chosen if channel.sensor in dated):
        advice = (
            "" if since_ns is not None else " If it was replaced earlier, correct since in the site file."
        )
        notes.append(f"The zero of {name} holds from {moment(dated[name])} UTC.{advice}")
    return zeros, update_predictors(site, current, undated) + notes


def _replaced_ns(sensor: Sensor, readings: dict[str, ColumnSummary], since_ns: int | None) -> int:
    """As stated, or the date of a calibration that awaits its zero, or else the period's first reading."""
    if since_ns is not None:
        return since_ns
    if sensor.calibration and sensor.calibration[-1].zero is None:
        return sensor.calibration[-1].since_ns
    firsts_s = [readings[channel.name].first_s for channel in sensor.channels if channel.name in readings]
    return max(int(min(firsts_s, default=0)) * SECOND_NS, sensor.periods[-1][0])


def _earlier_levels(
    site: Site, recordings: Recordings, channels: Sequence[Channel], from_ns: dict[str, int], notes: list[str]
) -> dict[Channel, float]:
    """What each channel read last before its sensor was replaced. It adds to the `notes`."""
    levels = {}
    for channel in channels:
        traits = channel.traits
        if traits.is_acceleration or traits.is_on_cable:
            levels[channel] = 0.0
        elif traits.is_wind or traits.is_weather or traits.is_temperature:
            raise SiteError(
                f"The weather changes while {channel.sensor} is replaced. Give its true reading with --value."
            )
        elif channel.zero is not None and (
            last := _last_level(site, recordings, channel, from_ns[channel.sensor])
        ):
            levels[channel], (unit, scale) = last[1], channel.display
            notes.append(
                f"{channel.name} carries on from {scale * last[1]:z.5g} {unit}, at {moment(last[0])} UTC."
            )
        elif traits.needs_zero:
            levels[channel] = 0.0
            notes.append(f"Nothing else says where {channel.name} stood, so the period is taken as 0.")
        else:
            raise SiteError(
                f"Nothing says what {channel.name} read before it was replaced. Add a file from before "
                "and give --since, or give what it should read with --value."
            )
    return levels


def _last_level(
    site: Site, recordings: Recordings, channel: Channel, before_ns: int
) -> tuple[int, float] | None:
    """The time and the mean of the channel's last ten minutes before a time, from the files or the store."""
    week = (before_ns - _LONGEST_PAUSE_NS, before_ns - 1)
    if earlier := summarise(site, recordings, week).get(channel.name):
        last_ns = round((earlier.first_s + earlier.span_s) * SECOND_NS)
        return last_ns, summarise(site, recordings, (last_ns - _LEVEL_NS, week[1]))[channel.name].mean
    from twin.store import Store, data_folder
    from twin.store.opening import holds_a_store

    if not holds_a_store(data_folder(site)):
        return None
    periods = Store(site, create=False).statistics(week[0], before_ns - _LEVEL_NS + 1)
    own = periods.filter(of="channels", name=channel.sensor, component=channel.component).drop_nulls("mean")
    return (own["end"].dt.epoch("ns")[-1], own["mean"][-1]) if len(own) else None


def _estimated_positions(
    site: Site, current: ModelVersion, recordings: Recordings, period: Period, replaced: Sequence[str]
) -> dict[Channel, float]:
    """Where the other sensors and the predictors put each replaced GNSS channel's point, if they know."""
    if not any(sensor.traits.is_receiver and sensor.name in replaced for sensor in site.sensors):
        return {}
    monitor = Monitor(
        site, matched_to_site(site, without_outdated_predictors(site, current)), recordings.fastest
    )
    all_series = site.displacement_series
    others = {channel.name for channel in site.channels if channel.sensor not in replaced}

    def of_others(block: Block) -> Block:
        names = tuple(name for name in block.channels if name in others)
        return Block(names, block.time_ns, block.columns(names))

    summaries = ColumnSummaries(f"{point} {axis}" for point, axis in all_series)
    for blocks in within(recordings, period):
        for estimates in monitor.feed(*map(of_others, blocks)).estimates:
            known = (estimates.std_m < _MAX_STD_M) & (estimates.caveats & Caveat.LACKS_SLOW_PART == 0)
            if known.any():  # which it never is for an accelerometer alone, whose series are fewer
                summaries.add(estimates.time_ns, np.where(known, estimates.value_m, np.nan))
    estimated = summaries.by_name()
    return {
        channel: estimated[name].mean
        for series, name in zip(all_series, summaries.names, strict=True)
        for channel in receivers_at(site, series)
        if name in estimated
    }
