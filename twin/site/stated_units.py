"""Compares the unit that a file or a message states for a column with the one that the site file gives."""

import re

from streams.geo import coordinate_frames
from streams.readers.columns import SET_THE_ENCODING, UNREADABLE, fold, is_raw_unit
from streams.units import ANGLE, WEATHER_UNITS, is_unit, to_si, weather_scale
from twin.config.sensors import Sensor
from twin.config.transducers import TEMPERATURE

_TRANSDUCER_UNITS = ("nm", "pm", "hz", "khz", "digit", "digits")
_GAIN_TOLERANCE = 0.1  # a gain that converts a unit may also correct the sensor by this much
# What brackets in a heading often hold in place of a unit: a direction, a place, a statistic or a number.
_NO_UNIT = re.compile(
    r"[+-]?[xyzenuvwlth]|[a-z]+[ .#=-]?\d+[a-z]?|.*\b(?:axis|north|south|east|west|up|down|left|right"
    r"|top|bottom|mid\w*|cent(?:re|er)|upper|lower|(?:up|down)stream|vert\w*|horiz\w*|long\w*|lat\w*|trans\w*"
    r"|span|pier|deck|tower|girder|avg|average|mean|min|max|smp|raw|filtered|corrected|calibrated)\b.*"
    r"|none|unitless|n/?a|units?|eu|\?+"
)


def unit_problem(sensor: Sensor, key: str, stated: str | None, site_file: object) -> str | None:
    """Says why a column's numbers would be misread, in words that follow the column's name.

    A unit that is not understood is no agreement. With a `gain`, the user has said how to convert it.
    """
    if not stated or key == "fix":
        return None
    gives = f"{site_file} gives sensor '{sensor.name}'"
    if sensor.traits.quantity and (sensor.transducer or key in sensor.auxiliary_keys):
        wanted = _unit_of_raw_column(sensor, key, stated)
        return (
            wanted
            and f"is in {stated}, but {gives} it as a column in {wanted}. Correct the one that is wrong."
        )
    has_gain = key in sensor.gain if isinstance(sensor.gain, dict) else "gain" in sensor.model_fields_set
    has_gain |= bool(sensor.is_turned and not sensor.is_polar and "gain" in sensor.model_fields_set)
    if UNREADABLE in stated:
        return None if has_gain else f"has a unit that is not UTF-8 ({stated}). {SET_THE_ENCODING}"
    if agrees := _agrees(sensor, key, stated):
        return None
    if agrees is False and not sensor.traits.dimension:
        gain, zero = weather_scale(_weather_key(sensor, key), stated) or (1, 0)
        setting = f"gain = {{ {key} = {gain:.6g} }}" + (f" and zero = {{ {key} = {zero:g} }}" if zero else "")
        return f"is in {stated}, but {gives} no conversion from that. Set {setting}."
    if agrees is False and key not in coordinate_frames.ANGLES:
        return f"is in {stated}, but {gives} the unit {sensor.unit}. Correct the one that is wrong."
    if key in coordinate_frames.ANGLES and key != "direction" and is_unit(stated):
        return f"is in {stated}, but {gives} it as a {key} in degrees. Offsets are east and north."
    if has_gain or (not is_unit(stated) and not is_raw_unit(stated) and _NO_UNIT.fullmatch(fold(stated))):
        return None
    own = "degrees" if key in coordinate_frames.ANGLES else sensor.unit or "of its units"
    if is_raw_unit(stated):
        return f"is in {stated}, but {gives} no gain. Add gain: how many {own} make one of those."
    return (
        f'is in "{stated}", which is not a known unit for the {key} of a {sensor.kind}, and {gives} no gain. '
        f"Check the column, or add gain: how many {own} make one of those, which may be 1."
    )


def _unit_of_raw_column(sensor: Sensor, key: str, stated: str) -> str | None:
    """The unit that a gauge's conversion takes this column in, if the stated one is plainly another."""
    if key == TEMPERATURE:
        return None if weather_scale(key, stated) in (None, (1, 0)) else "°C"
    wanted = sensor.transducer.logged_unit if sensor.transducer else ""
    is_other = is_unit(stated) or fold(stated) in _TRANSDUCER_UNITS
    return wanted if is_other and fold(stated).rstrip("s") != wanted.lower().rstrip("s") else None


def _weather_key(sensor: Sensor, key: str) -> str:
    return TEMPERATURE if sensor.traits.is_temperature else key


def _agrees(sensor: Sensor, key: str, stated: str) -> bool | None:
    """Whether the site file converts from this unit, or None if it is no unit of what the column measures."""
    if key in coordinate_frames.ANGLES:
        size = to_si(stated, ANGLE)
        return None if size is None else size == to_si("deg", ANGLE)
    if dimension := sensor.traits.dimension:
        size = to_si(stated, dimension)
        return None if size is None else abs(size / (to_si(sensor.unit or "", dimension) or 1) - 1) < 1e-9
    if (quantity := _weather_key(sensor, key)) not in WEATHER_UNITS:
        return True
    if not (scale := weather_scale(quantity, stated)):
        return None
    gain, zero = scale
    is_converted = abs(abs(sensor.scale(key)) / gain - 1) < _GAIN_TOLERANCE
    return scale == (1, 0) or (is_converted and abs(sensor.offset(key) - zero) <= (zero / 2 or float("inf")))
