"""`twin zero`: sets the sensors' zeros from a calm period, or carries a replaced sensor's series on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np

from streams.block import SECOND_NS, Block
from streams.geo.fix_quality import POOR
from streams.stats.column_summaries import ColumnSummaries, ColumnSummary
from streams.times import MINUTE_NS, WEEK_NS, to_ns
from twin.config.channels import Channel
from twin.config.sensors import Sensor
from twin.config.site import Site
from twin.config.site_file import load_site
from twin.config.zero_writer import write_zeros
from twin.errors import SiteError
from twin.estimation.noise_scale import NoiseScale
from twin.monitor.monitor import Monitor
from twin.registry.provenance import Provenance
from twin.registry.storage import matched_to_site, read_current, store_predictors, without_outdated_predictors
from twin.registry.version import ModelVersion, StoredPredictor
from twin.results import Caveat, Series
from twin.site.calibration import calibrations, recalibrated
from twin.site.recordings import Recordings
from twin.site.rest_period import median_readings, rejection_reason
from twin.util.formatting import listed, moment

# An estimate that is less sure than this cannot say where a replaced receiver stood.
_MAX_STD_M = 0.03
# A series carries on from its mean over its last ten minutes, which must lie within a week.
_LEVEL_NS, _LONGEST_PAUSE_NS = 10 * MINUTE_NS, WEEK_NS
_END_OF_TIME_NS = 2**63 - 1

Period = tuple[int, int]  # its first and last time, in ns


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
    since_ns = _time_ns(site, since, -_END_OF_TIME_NS)
    # The period must lie under one calibration of each replaced sensor, which is its latest.
    earliest_ns = max([since_ns, *(sensor.periods[-1][0] for sensor in sensors)])
    period = (max(_time_ns(site, start, -_END_OF_TIME_NS), earliest_ns), _time_ns(site, end, _END_OF_TIME_NS))
    readings = _summarise(site, recordings, period)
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
        levels_at_rest |= median_readings(_within(recordings, period), gauges) if gauges else {}
        zeros = _write_zeros_at_rest(site, readings, levels_at_rest, files[0])
        return ZeroResult(zeros, notes + _update_predictors(site, current, []))

    from_ns = {sensor.name: _replaced_ns(sensor, readings, since_ns) for sensor in sensors}
    if value is None:
        levels = _estimated_positions(site, current, recordings, period, replaced)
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
        advice = "" if since else " If it was replaced earlier, correct since in the site file."
        notes.append(f"The zero of {name} holds from {moment(dated[name])} UTC.{advice}")
    return ZeroResult(zeros, _update_predictors(site, current, undated) + notes)


def _write_zeros_at_rest(
    site: Site, readings: dict[str, ColumnSummary], levels: dict[str, float], path: Path
) -> dict[str, float]:
    """Makes these `levels` of the channels, and the period's temperatures, those of the zero shape."""
    position_m = {channel.name: at_m for channel, at_m in _measured_positions(site, readings).items()}
    shifts = {name: level - position_m.get(name, 0.0) for name, level in levels.items()}
    at_rest_c = {one.name: readings[one.name].mean for one in site.warming_channels if one.name in readings}
    return write_zeros(site, shifts, _temperature_c(site, readings, path), thermometers_c=at_rest_c)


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
        if since and _time_ns(site, since, 0) < sensor.periods[-1][0]:
            raise SiteError(f"{site.path}: '{sensor.name}' has a calibration that is later than --since.")
    return sensors


def _replaced_ns(sensor: Sensor, readings: dict[str, ColumnSummary], since_ns: int) -> int:
    """As stated, or the date of a calibration that awaits its zero, or else the period's first reading."""
    if since_ns > -_END_OF_TIME_NS:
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
    if earlier := _summarise(site, recordings, week).get(channel.name):
        last_ns = round((earlier.first_s + earlier.span_s) * SECOND_NS)
        return last_ns, _summarise(site, recordings, (last_ns - _LEVEL_NS, week[1]))[channel.name].mean
    from twin.store import Store, data_folder
    from twin.store.opening import holds_a_store

    if not holds_a_store(data_folder(site)):
        return None
    periods = Store(site, create=False).statistics(week[0], before_ns - _LEVEL_NS + 1)
    own = periods.filter(of="channels", name=channel.sensor, component=channel.component).drop_nulls("mean")
    return (own["end"].dt.epoch("ns")[-1], own["mean"][-1]) if len(own) else None


def _time_ns(site: Site, given: datetime | None, otherwise: int) -> int:
    return otherwise if given is None else to_ns(given, site.files.timezone)


def _within(recordings: Recordings, period: Period) -> Iterator[list[Block]]:
    start_ns, end_ns = period
    for blocks in recordings.slices():
        cut = (block.rows((start_ns <= block.time_ns) & (block.time_ns <= end_ns)) for block in blocks)
        yield [block for block in cut if len(block)]


def _summarise(site: Site, recordings: Recordings, period: Period) -> dict[str, ColumnSummary]:
    """Summarises each channel's readings in the period, without poor fixes."""
    summaries = ColumnSummaries(channel.name for channel in site.channels)
    noise_scale = NoiseScale(site, site.channels)
    for blocks in _within(recordings, period):
        for block in blocks:
            usable = np.where(noise_scale(block) > POOR, np.nan, block.columns(summaries.names))
            summaries.add(block.time_ns, usable)
    return summaries.by_name()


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


def _receivers_at(site: Site, series: Series) -> list[Channel]:
    return [channel for channel in site.positions_at(series) if channel.traits.is_receiver]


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
            position_m |= dict.fromkeys(_receivers_at(site, series), means[0])
    return position_m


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
    for blocks in _within(recordings, period):
        for estimates in monitor.feed(*map(of_others, blocks)).estimates:
            known = (estimates.std_m < _MAX_STD_M) & (estimates.caveats & Caveat.LACKS_SLOW_PART == 0)
            if known.any():  # which it never is for an accelerometer alone, whose series are fewer
                summaries.add(estimates.time_ns, np.where(known, estimates.value_m, np.nan))
    estimated = summaries.by_name()
    return {
        channel: estimated[name].mean
        for series, name in zip(all_series, summaries.names, strict=True)
        for channel in _receivers_at(site, series)
        if name in estimated
    }


def _update_predictors(before: Site, current: ModelVersion, replaced: list[Channel]) -> list[str]:
    """Stores a version in which the predictors learned from records fit the new zeros, and returns notes.

    A predictor corrects its inputs for a zero that has moved since its training. The first zero of a
    `replaced` sensor only continues its series, so the zero that the predictor assumes moves with it.
    """
    if not current.calibrations or recalibrated(before, current.calibrations):
        return []
    now = calibrations(load_site(before.folder))
    # Without a zero, nothing says what the old gauge read at rest.
    lost = {channel.name for channel in replaced if channel.traits.is_strain}
    old = {name: zero.value for name, zero in current.zeros.items()}
    jumps = {channel.name: (now[channel.name].zero or 0) - old.get(channel.name, 0) for channel in replaced}
    kept, notes = [], []
    for predictor in current.predictors:
        if lost & set(predictor.metadata.signature.assumed_zeros):
            notes.append(f"{predictor.name} is dropped: the old gauge had no zero. Run: twin train")
        else:
            kept.append(_with_shifted_zeros(predictor, jumps))
    known = {name: now.get(name, then) for name, then in current.calibrations.items()}
    if baseline := current.separate_baseline:
        baseline = baseline.with_bnns(_with_shifted_zeros(bnn, jumps) for bnn in baseline.bnns)
    updated = replace(current, predictors=tuple(kept), separate_baseline=baseline, calibrations=known)
    store_predictors(before, updated, Provenance(made_by="zero"))
    return notes


def _with_shifted_zeros(predictor: StoredPredictor, jumps: dict[str, float]) -> StoredPredictor:
    metadata, signature = predictor.metadata, predictor.metadata.signature
    zeros = {name: then + jumps.get(name, 0) for name, then in signature.assumed_zeros.items()}
    signature = signature.model_copy(update={"assumed_zeros": zeros})
    return StoredPredictor(metadata.model_copy(update={"signature": signature}), predictor.onnx)
