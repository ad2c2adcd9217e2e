"""Writes zeros into `site.toml`."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import tomlkit

from twin.config.sensors import Sensor
from twin.config.site import Site
from twin.config.site_editor import editing

# A zero is written with this many more decimals than its channel's noise has.
_EXTRA_DECIMALS = 4


def write_zeros(
    site: Site,
    shifts: Mapping[str, float],
    temperature_c: float | None,
    since_ns: Mapping[str, int] | None = None,
    thermometers_c: Mapping[str, float] | None = None,
) -> dict[str, float]:
    """Moves the zeros of channels by `shifts` (SI), and returns the latest ones, each in its sensor's unit.

    A sensor that has a time in `since_ns` keeps its earlier zeros for the time before. The zeros of any other
    all move alike. `thermometers_c` are the structural thermometers' readings at the bridge's zero shape.
    """
    written: dict[str, float] = {}
    with editing(site) as document:
        for sensor, table in zip(site.sensors, document.get("sensor", []), strict=True):
            if own_c := _of_sensor(sensor, thermometers_c or {}):
                table["zero_temperature_c"] = _inline({key: round(value, 1) for key, value in own_c.items()})
            if not (own_shifts := _of_sensor(sensor, shifts)):
                continue
            for holder, calibrated in _tables_to_change(sensor, table, (since_ns or {}).get(sensor.name)):
                zeros = _moved_zeros(calibrated, own_shifts)
                holder["zero"] = _inline(zeros)
                written |= {f"{sensor.name}.{key}": zeros[key] for key in own_shifts}
            if sensor.is_turned:  # a zero in the bridge's axes is wrong once they turn
                table["zero_bearing_deg"] = site.bearing_deg or 0.0
        if temperature_c is not None:
            document.setdefault("estimate", tomlkit.table())["zero_temperature_c"] = round(temperature_c, 1)
    return written


def _tables_to_change(sensor: Sensor, table: Any, since_ns: int | None) -> list[tuple[Any, Sensor]]:
    """The tables whose zero moves, each with the sensor as it is under that table. It adds one if need be."""
    holders = [table, *table.get("calibration", ())]
    periods = list(zip(holders, sensor.periods, strict=True))
    if since_ns is None:
        return [(holder, calibrated) for holder, (_, calibrated) in periods]
    holder, (latest_ns, calibrated) = periods[-1]
    if latest_ns != since_ns:
        has_array = isinstance(table.get("calibration"), tomlkit.items.Array)
        is_inline = has_array or not isinstance(table, tomlkit.items.Table)
        holder = tomlkit.inline_table() if is_inline else tomlkit.table()
        holder["since"] = datetime.fromtimestamp(since_ns // 1000 / 1e6, UTC)
        table.setdefault("calibration", tomlkit.array() if is_inline else tomlkit.aot())
        table["calibration"].append(holder)
        holder = table["calibration"][-1]
    return [(holder, calibrated)]


def _moved_zeros(sensor: Sensor, shifts: Mapping[str, float]) -> dict[str, float]:
    zeros = {}
    for channel in (channel for channel in sensor.channels if channel.is_measurement):
        key = channel.component
        if key in shifts:
            resolution = (channel.noise or 0.1) / abs(sensor.scale(key))
            moved = sensor.offset(key) + shifts[key] / sensor.scale(key)
            zeros[key] = round(moved, _EXTRA_DECIMALS - math.floor(math.log10(resolution)))
        elif channel.zero is not None:
            zeros[key] = sensor.offset(key)
    return zeros


def _of_sensor(sensor: Sensor, by_channel: Mapping[str, float]) -> dict[str, float]:
    return {one.component: by_channel[one.name] for one in sensor.channels if one.name in by_channel}


def _inline(values: Mapping[str, float]) -> tomlkit.items.InlineTable:
    table = tomlkit.inline_table()
    table.update(values)
    return table
