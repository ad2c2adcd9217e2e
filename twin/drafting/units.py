"""Gives each draft sensor its unit: the one that its file states, or one that its values make plain."""

import math
from collections.abc import Sequence

import numpy as np

from fem.modal import GRAVITY_M_S2
from streams.block import Block, concatenate
from streams.quality.gain_and_lag import apparent_gain_of_blocks
from streams.units import ACCELERATION, LENGTH, to_si, weather_scale
from twin.drafting.columns import FileColumn
from twin.drafting.infer_kinds import unit_in_weather_name
from twin.drafting.sensors import DraftSensor, DraftSetting

_MOST_COMPARED = 200_000  # samples
_LEAST_STANDOFF_M = 2.0  # no bridge stays this far from rest


def infer_units(sensors: Sequence[DraftSensor]) -> None:
    """Sets the units in place. Accelerometers come last, as one can be compared with a position sensor."""
    for sensor in sorted(sensors, key=lambda sensor: sensor.traits.is_acceleration):
        dimension, stated = sensor.traits.dimension, sensor.stated_unit
        if not dimension:
            sensor.settings |= _weather_scales(sensor)
        elif stated and to_si(stated, dimension):
            is_stated = any(column.unit for column in sensor.columns.values())
            guess = None if is_stated else "going by the columns' names"
            sensor.settings |= {"unit": DraftSetting(stated, guess), **_standoff(sensor, stated)}
        elif stated:  # volts, counts, or a unit that is not understood
            question = (
                f"the file is in {stated}: give a unit, and a gain for how many of it make one of those"
            )
            sensor.settings |= {
                "unit": DraftSetting("?", question=question),
                "gain": DraftSetting("?", question=question),
            }
        else:
            choices = ", ".join(list(dimension.units)[:7])
            question = f"neither the file nor its values tell the unit ({choices})"
            sensor.settings["unit"] = _from_values(sensor, sensors) or DraftSetting("?", question=question)


def _standoff(sensor: DraftSensor, unit: str) -> dict[str, DraftSetting]:
    """The zero of a displacement sensor that reads a distance, which would otherwise pass for deflection."""
    means = {key: round(column.summary.mean or 0, 6) for key, column in sensor.columns.items()}
    furthest_m = max(map(abs, means.values())) * (to_si(unit, LENGTH) or 0)
    if sensor.kind != "displacement" or furthest_m < _LEAST_STANDOFF_M:
        return {}
    guess = "it reads a distance, so its mean stands in for its reading at rest"
    return {"zero": DraftSetting(means, guess)}


def _from_values(sensor: DraftSensor, sensors: Sequence[DraftSensor]) -> DraftSetting | None:
    """The unit that the size of a sensor's values suggests, if they suggest one."""
    summaries = [column.summary for column in sensor.columns.values()]
    largest = max(max(abs(summary.minimum or 0), abs(summary.maximum or 0)) for summary in summaries)
    if sensor.kind == "accelerometer":
        return _from_gravity(math.hypot(*(summary.mean or 0 for summary in summaries))) or _from_neighbour(
            sensor, sensors
        )
    if sensor.kind == "gnss":
        if {"latitude", "x_ecef"} & set(sensor.columns):
            return DraftSetting("m", "coordinates on the earth are in metres")
        change = max(summary.usual_change or 0 for summary in summaries)
        # A fix jitters by millimetres.
        unit = "m" if 1e-4 <= change < 0.05 else "mm" if 2 < change < 50 else None
        return DraftSetting(unit, f"it moves by {change:.2g} from one fix to the next") if unit else None
    if sensor.kind == "strain":
        unit = "um/m" if largest > 10 else "m/m" if largest < 0.002 else None
        return DraftSetting(unit, f"its values reach {largest:.3g}") if unit else None
    if sensor.kind == "anemometer":
        return DraftSetting("m/s", "it is the usual one; wind alarms depend on it")
    return None


def _from_gravity(steady: float) -> DraftSetting | None:
    """The unit in which a steady reading is gravity, if there is one."""
    for unit in ("g", "m/s2", "ft/s2", "cm/s2"):
        if abs(steady * (to_si(unit, ACCELERATION) or 0) / GRAVITY_M_S2 - 1) < 0.04:
            other = " (mg would be 2 % less)" if unit == "cm/s2" else ""
            return DraftSetting(unit, f"it reads a steady {steady:.4g}, as gravity does{other}")
    return None


def _from_neighbour(accelerometer: DraftSensor, sensors: Sequence[DraftSensor]) -> DraftSetting | None:
    """The usual units lie ten times apart, so a position sensor's second derivative tells them apart."""
    for other in (
        sensor for sensor in sensors if sensor.traits.is_position and sensor.point == accelerometer.point
    ):
        to_m = to_si(str(other.settings["unit"].value), LENGTH)
        positions = {"z" if key in ("up", "height") else key: column for key, column in other.columns.items()}
        for axis in (key for key in "zyx" if to_m and key in positions and key in accelerometer.columns):
            gain = _gain(accelerometer.columns[axis], positions[axis])
            for unit in ("m/s2", "g", "cm/s2", "mm/s2"):
                ratio = abs(gain or 0) * (to_si(unit, ACCELERATION) or 1) / (to_m or 1)
                if 0.67 < ratio < 1.5:
                    return DraftSetting(
                        unit, f"in that unit it shows {ratio:.0%} of the motion that {other.name} does"
                    )
    return None


def _gain(acceleration: FileColumn, position: FileColumn) -> float | None:
    """The acceleration over what the position implies, each in its file's own unit."""
    if not (rate_hz := position.summary.rate_hz):
        return None
    return apparent_gain_of_blocks(
        _first_samples(acceleration), _first_samples(position), rate_hz, _MOST_COMPARED
    )


def _first_samples(column: FileColumn) -> Block:
    blocks: list[Block] = []
    for block in column.recording.blocks([column.name]):
        blocks.append(block.rows(np.isfinite(block.values[:, 0])))
        if sum(map(len, blocks)) > _MOST_COMPARED:
            break
    whole = concatenate(blocks)
    return whole.rows(np.argsort(whole.time_ns, kind="stable"))


def _weather_scales(sensor: DraftSensor) -> dict[str, DraftSetting]:
    """The `gain` and `zero` that convert the columns of a thermometer or a weather station to °C and hPa."""
    units = {key: column.unit or unit_in_weather_name(column.name) for key, column in sensor.columns.items()}
    is_structural = sensor.traits.is_temperature  # whose keys are places
    scales = {
        key: weather_scale("temperature" if is_structural else key, unit or "") for key, unit in units.items()
    }
    if unknown := [key for key, unit in units.items() if unit and not scales[key]]:
        question = f"how many °C, % or hPa make one {units[unknown[0]]}, a unit that is not known"
        return {"gain": DraftSetting(dict.fromkeys(unknown, "?"), question=question)}
    gains = {key: round(scale[0], 6) for key, scale in scales.items() if scale and scale[0] != 1}
    zeros = {key: scale[1] for key, scale in scales.items() if scale and scale[1]}
    if not all(column.unit for column in sensor.columns.values()):
        sensor.assumptions.append("where the file states no unit, they are as named, or in °C, % and hPa")
    return {name: DraftSetting(table) for name, table in (("gain", gains), ("zero", zeros)) if table}
