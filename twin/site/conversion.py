"""Where data enters: a logger's columns become the site's channels, in SI units and bridge axes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streams.block import Block, Floats, Mask, Times, concatenate
from streams.geo import coordinate_frames, fix_quality
from streams.units import LENGTH, to_si
from twin.config.clock import Clock
from twin.config.sensor_kinds import AXES, SENSOR_KINDS
from twin.config.sensors import Sensor
from twin.config.site import Site
from twin.config.transducers import REFERENCE, TEMPERATURE

# A receiver whose zero is within this distance of 0 may really read 0 on every axis.
_NEAR_ORIGIN_M = 1.0
_POSSIBLE_C = SENSOR_KINDS["temperature"].possible_range
_NO_DIRECTION = -1  # Anemometers write this in a calm, or when their vane has failed.


class _Identical(tuple[Sensor, ...]):
    """Sensors as a key of a cache. They hold dictionaries and so have no hash, but they never change."""

    def __hash__(self) -> int:
        return hash(tuple(map(id, self)))


class _Plan(NamedTuple):
    """How to convert blocks of the same columns. The sensors that are only scaled are converted together."""

    columns: list[tuple[Sensor, dict[str, int]]]  # each sensor in the block, with its columns by key
    scaled_channels: tuple[str, ...]
    scaled_columns: NDArray[np.intp]
    terms: Floats  # of `_scaled`
    only_clock: Clock | None  # if every sensor is only scaled, and they share a clock


def to_channels(site: Site, block: Block, sensors: Sequence[Sensor] | None = None) -> Block:
    """The channels of `sensors` (by default all the site's) whose columns are in `block`, in the site's time.

    Sensors whose clocks differ get rows of their own.
    """
    plan = _plan(_Identical(site.sensors if sensors is None else sensors), block.channels)
    scaled = _scaled(block.values.T[plan.scaled_columns], plan.terms)
    if plan.only_clock:
        return Block(plan.scaled_channels, plan.only_clock.true_ns(block.time_ns), scaled.T)
    by_clock: dict[Clock, dict[str, Floats]] = defaultdict(dict)
    remaining = iter(scaled)
    for sensor, columns in plan.columns:
        if _is_only_scaled(sensor):
            measured = {key: next(remaining) for key in columns}
        else:
            readings = {key: block.values[:, column] for key, column in columns.items()}
            time_ns = sensor.clock.true_ns(block.time_ns) if sensor.calibration else block.time_ns
            measured = _as_dated(partial(_measured, site), sensor, time_ns, readings)
        for key, values in measured.items():
            by_clock[sensor.clock][f"{sensor.name}.{key}"] = values
    return _joined(by_clock, Clock.true_ns, block.time_ns)


def to_columns(site: Site, block: Block, sensors: Sequence[Sensor]) -> Block:
    """The reverse of `to_channels`: what the site's loggers would have written, with every fix a good one."""
    by_clock: dict[Clock, dict[str, Floats]] = defaultdict(dict)
    for sensor in sensors:
        names = {key: f"{sensor.name}.{key}" for key in sensor.components}
        if set(names.values()) <= set(block.channels):
            values = dict(zip(names, block.columns(list(names.values())).T, strict=True))
            readings = _as_dated(partial(_logged, site), sensor, block.time_ns, values)
            by_clock[sensor.clock] |= {name: readings[key] for key, name in sensor.columns.items()}
    return _joined(by_clock, Clock.stamp_ns, block.time_ns)


def rotation_deg(site: Site, sensor: Sensor) -> float:
    """How far the bridge's x axis is clockwise of the sensor's north."""
    return (site.bearing_deg or 0.0) - (sensor.bearing_deg or 0.0)


@lru_cache(maxsize=4096)  # a live source sends the same columns every time
def _plan(sensors: _Identical, names: tuple[str, ...]) -> _Plan:
    position = {name: index for index, name in enumerate(names)}
    present = [
        (sensor, columns)
        for sensor in sensors
        if (columns := {key: position[name] for key, name in sensor.columns.items() if name in position})
    ]
    scaled = [(sensor, key) for sensor, columns in present if _is_only_scaled(sensor) for key in columns]
    clocks = {sensor.clock for sensor, _ in present}
    is_uniform = len(clocks) == 1 and all(_is_only_scaled(sensor) for sensor, _ in present)
    return _Plan(
        present,
        tuple(f"{sensor.name}.{key}" for sensor, key in scaled),
        np.array([position[sensor.columns[key]] for sensor, key in scaled], np.intp),
        _terms(scaled),
        clocks.pop() if is_uniform else None,
    )


def _is_only_scaled(sensor: Sensor) -> bool:
    """Whether each of its channels is one column less a zero, times a factor."""
    has_own_steps = (
        sensor.transducer or sensor.compensation or sensor.calibration or sensor.traits.is_receiver
    )
    return not has_own_steps and sensor.frame in (None, coordinate_frames.BRIDGE)


def _as_dated(
    convert: Callable[[Sensor, dict[str, Floats]], dict[str, Floats]],
    sensor: Sensor,
    time_ns: Times,
    columns: dict[str, Floats],
) -> dict[str, Floats]:
    """Converts each row by the calibration that held at its time."""
    converted = convert(sensor, dict(columns))
    for since_ns, calibrated in sensor.periods[1:]:
        if (is_later := time_ns >= since_ns).any():
            later = convert(calibrated, dict(columns))
            converted = {key: np.where(is_later, later[key], values) for key, values in converted.items()}
    return converted


def _in_own_unit(sensor: Sensor, readings: dict[str, Floats]) -> dict[str, Floats]:
    """A gauge's readings in its unit, without what temperature adds. One that cannot be corrected is NaN."""
    auxiliary = {key: readings.pop(key, None) for key in sensor.auxiliary_keys if key in sensor.columns}
    if any(column is None for column in auxiliary.values()):
        return {key: np.full_like(column, np.nan) for key, column in readings.items()}
    if transducer := sensor.transducer:
        reference, unit_si = auxiliary.get(REFERENCE), sensor.unit_si
        readings = {key: transducer.value(column, reference, unit_si) for key, column in readings.items()}
    if sensor.compensation and (at_c := auxiliary[TEMPERATURE]) is not None:
        is_possible = (at_c >= _POSSIBLE_C[0]) & (at_c <= _POSSIBLE_C[1])
        warming_c = np.where(is_possible, at_c - sensor.compensation.reference_c, np.nan)
        readings = {key: column - sensor.apparent_per_c(key) * warming_c for key, column in readings.items()}
    return readings


def _measured(site: Site, sensor: Sensor, readings: dict[str, Floats]) -> dict[str, Floats]:
    """One sensor's channels by component, from its readings by the keys of its `columns`."""
    stated_quality = {key: readings.pop(key) for key in fix_quality.KEYS if key in readings}
    if sensor.transducer or sensor.compensation:
        readings = _in_own_unit(sensor, readings)
    if sensor.is_polar:  # whose calibration applies to speed and direction, before they are rotated
        return _in_bridge_axes(site, sensor, _calibrated(sensor, readings))
    values = _calibrated(sensor, _in_bridge_axes(site, sensor, readings))
    if sensor.traits.is_receiver and values:
        no_fix = _has_no_fix(sensor, readings)
        values = {key: np.where(no_fix, np.nan, column) for key, column in values.items()}
    return _with_quality(sensor, values, stated_quality) if stated_quality else values


def _in_bridge_axes(site: Site, sensor: Sensor, readings: dict[str, Floats]) -> dict[str, Floats]:
    frame = sensor.frame
    if frame is None or frame == coordinate_frames.BRIDGE:
        return readings
    if not (sensor.is_turned and readings.keys() >= set(frame.horizontal)):
        # Without both horizontal columns only the vertical is of use, unless it needs an origin.
        return {"z": readings[frame.vertical]} if frame.vertical in readings and not sensor.origin else {}
    horizontal = [np.where(np.isfinite(readings[key]), readings[key], np.nan) for key in frame.horizontal]
    unmeasured = np.full_like(horizontal[0], np.nan if frame.vertical in sensor.columns else 0.0)
    columns = np.column_stack([*horizontal, readings.get(frame.vertical, unmeasured)])
    vectors = coordinate_frames.to_bridge(frame, columns, rotation_deg(site, sensor), sensor.origin)
    axes = AXES if frame.vertical in readings else AXES[:2]
    return dict(zip(axes, vectors.T, strict=False))


def _with_quality(sensor: Sensor, values: dict[str, Floats], stated: dict[str, Floats]) -> dict[str, Floats]:
    """Drops the fixes that are useless, and adds a channel with the standard deviation of the rest."""
    to_m = to_si(sensor.unit or "", LENGTH) or 1.0
    stated = {key: column if key == "fix" else column * to_m for key, column in stated.items()}
    with_quality = {}
    for channel in sensor.channels:
        if (key := channel.component) not in values:
            continue
        std_m = fix_quality.std_m(stated, sensor.fix_codes, key, channel.noise)
        usable = np.isfinite(values[key]) & (std_m <= fix_quality.USELESS * channel.noise)
        with_quality[key] = np.where(usable, values[key], np.nan)
        with_quality[fix_quality.quality_of(key)] = np.where(usable, std_m, np.nan)
    return with_quality


def _logged(site: Site, sensor: Sensor, values: dict[str, Floats]) -> dict[str, Floats]:
    """The inverse of `_measured`."""
    frame, zeros = sensor.frame, 0 * next(iter(values.values()))
    readings = values if sensor.is_polar else _uncalibrated(sensor, values)
    if frame is not None and frame != coordinate_frames.BRIDGE:
        vectors = np.column_stack([readings.get(axis, zeros) for axis in AXES])
        in_frame = coordinate_frames.from_bridge(frame, vectors, rotation_deg(site, sensor), sensor.origin)
        readings = dict(zip(frame.keys, in_frame.T, strict=True))
    if sensor.is_polar:
        return _uncalibrated(sensor, readings)
    if transducer := sensor.transducer:
        readings = {key: transducer.logged(column, sensor.unit_si) for key, column in readings.items()}
    if sensor.compensation:
        readings[TEMPERATURE] = zeros + sensor.compensation.reference_c
    if sensor.fibre_bragg and sensor.fibre_bragg.reference_nm:
        readings[REFERENCE] = zeros + sensor.fibre_bragg.reference_nm
    good_fix = {"fix": zeros + fix_quality.FIXED[sensor.fix_codes]}
    return readings | dict.fromkeys(fix_quality.STATED, zeros) | good_fix


def _joined(
    by_clock: dict[Clock, dict[str, Floats]], retime: Callable[[Clock, Times], Times], time_ns: Times
) -> Block:
    """One block of all the columns, in which those of each clock have their own times."""
    blocks = [
        Block(tuple(columns), retime(clock, time_ns), np.array(list(columns.values())).T)
        for clock, columns in by_clock.items()
    ]
    if len(blocks) > 1:
        return concatenate([block.rows(~np.all(np.isnan(block.values), axis=1)) for block in blocks])
    return blocks[0] if blocks else Block((), time_ns, np.empty((len(time_ns), 0)))


def _has_no_fix(sensor: Sensor, readings: dict[str, Floats]) -> Mask:
    """Receivers without a fix write 0 on every axis. That is a position only if the zero is near it."""
    near_origin = all(
        channel.zero is not None and abs(channel.zero) < _NEAR_ORIGIN_M for channel in sensor.channels
    )
    return np.asarray(np.all(np.nan_to_num(list(readings.values())) == 0, axis=0) & (not near_origin))


def _terms(keys: Sequence[tuple[Sensor, str]]) -> Floats:
    """The zero, the factor, and the least and greatest possible value of each sensor's key, (4, keys, 1)."""
    terms = []
    for sensor, key in keys:
        limits = sensor.traits.possible_range_by_key.get(key, sensor.traits.possible_range)
        terms.append((sensor.offset(key), sensor.scale(key), *limits))
    return np.array(terms, np.float64).reshape(-1, 4).T[..., None]


def _scaled(readings: Floats, terms: Floats) -> Floats:
    """Readings (keys, rows) in SI units and less their zeros, with NaN for those that cannot be."""
    zero, factor, low, high = terms
    values: Floats = (readings - zero) * factor
    values[(values < low) | (values > high)] = np.nan
    return values


def _calibrated(sensor: Sensor, readings: dict[str, Floats]) -> dict[str, Floats]:
    if not readings:
        return {}
    values = _scaled(np.array(list(readings.values())), _terms([(sensor, key) for key in readings]))
    calibrated = dict(zip(readings, values, strict=True))
    if "direction" in readings:
        calibrated["direction"][readings["direction"] == _NO_DIRECTION] = np.nan
    return calibrated


def _uncalibrated(sensor: Sensor, values: dict[str, Floats]) -> dict[str, Floats]:
    return {key: column / sensor.scale(key) + sensor.offset(key) for key, column in values.items()}
