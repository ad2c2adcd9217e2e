"""Checks that the keys of a `[[sensor]]` table agree with its kind and with one another."""

from pathlib import PurePath

from streams.geo import coordinate_frames, fix_quality
from streams.geo.coordinate_frames import ECEF, INSTRUMENT, Frame
from streams.geo.geodesy import is_origin
from streams.units import LENGTH, to_si, weather_scale
from twin.config.sensor_kinds import SENSOR_KINDS
from twin.config.sensor_table import SensorTable, for_key
from twin.config.transducers import REFERENCE, TEMPERATURE


def check_sensor(sensor: SensorTable) -> None:
    """Raises a `ValueError` that says what to change."""
    traits = sensor.traits
    keys = (*traits.column_keys, *sensor.auxiliary_keys)
    _check_conversion(sensor)
    if wrong := [key for key in sensor.columns if key not in keys]:
        raise ValueError(f"columns has no key '{wrong[0]}' for a {sensor.kind}. Use {', '.join(keys)}")
    if traits.frames:
        _check_frame(sensor)
    if traits.is_motion and sensor.point is None:
        raise ValueError('point is missing. Name the place that it measures, such as point = "midspan"')
    _check_unit(sensor)
    if sensor.file is not None:
        pattern = PurePath(sensor.file)
        if not pattern.stem or pattern.anchor or ".." in sensor.file:
            raise ValueError(
                'file must be a pattern for the end of a path, such as "midspan*.csv" or "north/*"'
            )
    _check_calibration(sensor)


def _check_unit(sensor: SensorTable) -> None:
    traits, unit = sensor.traits, sensor.unit or ""
    if traits.dimension and to_si(unit, traits.dimension) is None:
        problem = f"unit '{unit}' is not a known unit of {traits.dimension}" if unit else "unit is missing"
        raise ValueError(f"{problem}. Use one of {', '.join(traits.dimension.units)}")
    is_celsius = traits.is_temperature and weather_scale(TEMPERATURE, unit) == (1, 0)
    if unit and not traits.dimension and not is_celsius:
        raise ValueError(
            f"{sensor.kind} takes no unit: it is in {'°C, % and hPa' if traits.is_weather else '°C'}. "
            "Convert others with gain and zero"
        )


def _check_conversion(sensor: SensorTable) -> None:
    """Checks the tables of a gauge's transducer and compensation against its kind and its columns."""
    traits, grating = sensor.traits, sensor.fibre_bragg
    if sensor.zero_temperature_c is not None and not traits.is_temperature:
        raise ValueError("zero_temperature_c is for a temperature sensor. The site's goes in [estimate]")
    if not traits.quantity:
        if sensor.transducer or sensor.compensation:
            gauges = ", ".join(name for name, kind in SENSOR_KINDS.items() if kind.quantity)
            raise ValueError(f"fibre_bragg, vibrating_wire and compensation are for these kinds: {gauges}")
        return
    if grating and sensor.vibrating_wire:
        raise ValueError("a gauge is a fibre_bragg or a vibrating_wire, and not both")
    if not sensor.components or (sensor.transducer and len(sensor.components) > 1):
        raise ValueError(f"columns must give one reading, under one of: {', '.join(traits.models)}")
    if grating and not grating.pm_per_unit and not traits.is_strain:
        raise ValueError(f"fibre_bragg needs pm_per_unit: how many pm make one {sensor.unit or '°C'}")
    if (TEMPERATURE in sensor.columns) != bool(sensor.compensation):
        raise ValueError(
            "the column temperature and the table compensation go together, as in "
            'columns = { value = "S1", temperature = "T1" } and compensation = { per_c = 2.2 }'
        )
    if (REFERENCE in sensor.columns) != bool(grating and grating.reference_nm):
        raise ValueError("the column reference and the key reference_nm of fibre_bragg go together")
    per_c = sensor.compensation.per_c if sensor.compensation else 0.0
    if isinstance(per_c, dict) and set(per_c) != set(sensor.components):
        raise ValueError(f"per_c must be one number, or have the keys {', '.join(sensor.components)}")


def _check_frame(sensor: SensorTable) -> None:
    frame, choices = sensor.frame, sensor.traits.frames
    given = {key for key in sensor.columns if key not in fix_quality.KEYS}
    if not given or frame is None or not given >= _needed_keys(sensor, frame):
        ways = "; ".join(", ".join(choice.keys) for choice in choices)
        raise ValueError(f"columns must give one of these sets, or its horizontal or vertical part: {ways}")
    on_the_earth = sensor.is_turned and frame in coordinate_frames.ON_THE_EARTH
    if on_the_earth and not (sensor.origin and is_origin(sensor.origin)):
        raise ValueError(
            "origin must be a place near the antenna, such as its first fix: "
            "origin = [latitude, longitude, height], or its three ECEF coordinates"
        )
    if on_the_earth and to_si(sensor.unit or "m", LENGTH) != 1:
        raise ValueError('coordinates on the earth need unit = "m"')
    if sensor.origin and not on_the_earth:
        raise ValueError("origin is only for latitude and longitude, or ECEF. Use zero")
    if sensor.is_turned and frame == INSTRUMENT and sensor.bearing_deg is None:
        raise ValueError("u and v need the sensor's bearing_deg: 0 where +u points north, 90 where east")
    if sensor.bearing_deg is not None and (on_the_earth or not sensor.is_turned):
        raise ValueError("bearing_deg cannot turn these columns. The bridge's goes at the top of the file")


def _needed_keys(sensor: SensorTable, frame: Frame) -> set[str]:
    """A horizontal vector can be rotated only as a whole, and ECEF needs all three coordinates."""
    if frame == ECEF:
        return set(frame.keys)
    return set(frame.horizontal) if sensor.is_turned else set()


def _check_calibration(sensor: SensorTable) -> None:
    for name in ("sign", "gain", "zero", "noise", "zero_temperature_c"):
        table = getattr(sensor, name)
        if isinstance(table, dict) and (wrong := set(table) - set(sensor.calibration_keys)):
            raise ValueError(
                f"{name} has the key '{min(wrong)}', which columns lacks. "
                f"Use {', '.join(sensor.calibration_keys)}"
            )
    for key in sensor.calibration_keys:
        if sensor.scale(key) == 0:
            raise ValueError("gain must not be 0")
        if (noise := for_key(sensor.noise, key)) is not None and noise <= 0:
            raise ValueError("noise must be above 0")
