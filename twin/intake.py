"""Where data enters: a logger's columns become the site's channels, in SI units and bridge axes."""

from collections.abc import Sequence

import numpy as np

from streams.block import Block, Floats, Mask
from twin.sensors import Sensor
from twin.site import Site

# Beyond these a number is a logger's code for a fault, not a measurement.
_POSSIBLE = {
    "accelerometer": (-200.0, 200.0),
    "gnss": (-1e8, 1e8),
    "displacement": (-100.0, 100.0),
    "strain": (-0.1, 0.1),
    "anemometer": (-120.0, 120.0),
    "speed": (0.0, 120.0),
    "direction": (-360.0, 720.0),
    "temperature": (-70.0, 100.0),
    "humidity": (0.0, 110.0),
    "pressure": (400.0, 1200.0),
}
_NEAR_ORIGIN_M = 1.0


def to_channels(site: Site, block: Block, sensors: Sequence[Sensor] | None = None) -> Block:
    """The channels of `sensors` (by default all the site's) whose columns are in `block`."""
    column = {name: index for index, name in enumerate(block.channels)}
    found: dict[str, Floats] = {}
    bearing_deg = site.bearing_deg or 0.0
    for sensor in site.sensors if sensors is None else sensors:
        readings = {
            key: _calibrated(sensor, key, block.values[:, column[name]])
            for key, name in sensor.columns.items()
            if name in column
        }
        if sensor.kind == "gnss" and readings:
            lost = _has_no_fix(sensor, block)
            readings = {key: np.where(lost, np.nan, values) for key, values in readings.items()}
        speed, direction = readings.pop("speed", None), readings.pop("direction", None)
        if speed is not None and direction is not None:
            # The wind blows from `direction`, clockwise from north; y points to the left of x.
            angle = np.radians(np.where(speed == 0, 0, direction) - bearing_deg)
            readings |= {"x": -speed * np.cos(angle), "y": speed * np.sin(angle)}
        found |= {f"{sensor.name}.{key}": values for key, values in readings.items()}
    return _block(found, block)


def to_columns(site: Site, block: Block, sensors: Sequence[Sensor]) -> Block:
    """The reverse of `to_channels`: what the site's loggers would have written."""
    found: dict[str, Floats] = {}
    bearing_deg = site.bearing_deg or 0.0
    for sensor in sensors:
        names = {channel.component: channel.name for channel in sensor.channels}
        if not set(names.values()) <= set(block.channels):
            continue
        readings = dict(zip(names, block.columns(list(names.values())).T, strict=True))
        if sensor.is_polar:
            x, y = readings["x"], readings["y"]
            direction = (np.degrees(np.arctan2(y, -x)) + bearing_deg) % 360
            readings |= {"speed": np.hypot(x, y), "direction": direction}
        found |= {
            name: readings[key] / sensor.scale(key) + sensor.offset(key)
            for key, name in sensor.columns.items()
        }
    return _block(found, block)


def _block(columns: dict[str, Floats], like: Block) -> Block:
    values = np.array(list(columns.values())).reshape(len(columns), len(like))
    return Block(tuple(columns), like.time_ns, values.T)


def _has_no_fix(sensor: Sensor, block: Block) -> Mask:
    """Receivers without a fix write 0 on every axis. That is a position only if the zero is near it."""
    if all(each.zero is not None and abs(each.zero) < _NEAR_ORIGIN_M for each in sensor.channels):
        return np.zeros(len(block), bool)
    readings = np.nan_to_num(block.columns(list(sensor.columns.values())))
    return np.asarray(np.all(readings == 0, axis=1))


def _calibrated(sensor: Sensor, key: str, readings: Floats) -> Floats:
    values = (readings - sensor.offset(key)) * sensor.scale(key)
    low, high = _POSSIBLE.get(key) or _POSSIBLE[sensor.kind]
    values[(values < low) | (values > high)] = np.nan
    return values
