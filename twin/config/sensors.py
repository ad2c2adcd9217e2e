"""A `[[sensor]]` of the site file, and the channels that it gives."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import (
    AwareDatetime,
    BeforeValidator,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticKnownError

from models.sensors import SensorModel
from streams.block import SECOND_NS, Times
from streams.geo import coordinate_frames, fix_quality
from streams.geo.coordinate_frames import BRIDGE, ECEF, INSTRUMENT, POLAR, Frame
from streams.geo.geodesy import is_origin
from streams.units import LENGTH, known_units, to_si, weather_scale
from twin.config.base import ANY_CASE, Name, Position, Settings, lower_case, optional
from twin.config.places import Place
from twin.config.sensor_kinds import SENSOR_KINDS, SensorKind
from twin.config.transducers import REFERENCE, TEMPERATURE, Compensation, FibreBragg, VibratingWire

# The kind of a channel that carries the standard deviation of a receiver's channel, in m.
FIX_QUALITY = "quality"
_FIX_QUALITY_TRAITS = SensorKind(models={}, dimension=LENGTH)
_NO_MODEL = SensorModel()


class Clock(Settings):
    """How a logger's stamps differ from the site's time."""

    offset_s: float = Field(default=0.0, ge=-4e9, le=4e9)
    """What to add to each stamp."""
    drift_ppm: float = Field(default=0.0, ge=-1e5, le=1e5)
    """How fast the clock runs."""
    at: AwareDatetime | None = None
    """The stamp for which `offset_s` alone is right; a drift needs it."""
    steady: bool = True
    """Whether the logger samples evenly, so that uneven stamps are jitter."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.drift_ppm and not self.at:
            raise ValueError(
                "drift_ppm needs the time that it counts from, such as at = 2025-06-01T00:00:00Z"
            )
        return self

    def true_ns(self, stamp_ns: Times) -> Times:
        """The site's time at each of the logger's stamps."""
        return stamp_ns + self._correction_ns(stamp_ns) if self.offset_s or self.drift_ppm else stamp_ns

    def stamp_ns(self, true_ns: Times) -> Times:
        """The inverse of `true_ns`, by fixed-point iteration."""
        first_guess_ns = true_ns - round(self.offset_s * SECOND_NS)
        return true_ns - self._correction_ns(true_ns - self._correction_ns(first_guess_ns))

    def _correction_ns(self, stamp_ns: Times) -> Times:
        since_ns = stamp_ns - (self.at.timestamp() * SECOND_NS if self.at else 0.0)
        gained_ns = since_ns * self.drift_ppm / (1e6 + self.drift_ppm)
        return round(self.offset_s * SECOND_NS) - np.rint(gained_ns).astype(np.int64)


@dataclass(frozen=True)
class Channel:
    """One quantity that one sensor measures, in SI units and in the bridge's axes."""

    sensor: str
    kind: str  # a key of `SENSOR_KINDS`, or `FIX_QUALITY`
    component: str  # an axis of the bridge, or a key of the sensor's `columns`
    point: str | None
    place: str  # where the FE model is probed for it
    noise: float  # the RMS of its white noise
    zero: float | None  # None where the site file gives none and the kind has no natural one
    zero_temperature_c: float | None = None  # what a structural thermometer read at the bridge's zero shape

    @property
    def name(self) -> str:
        return f"{self.sensor}.{self.component}"

    @property
    def is_measurement(self) -> bool:
        """Whether it is a reading, and not the stated quality of one."""
        return self.kind != FIX_QUALITY

    @property
    def traits(self) -> SensorKind:
        """The properties of its kind."""
        return SENSOR_KINDS[self.kind] if self.is_measurement else _FIX_QUALITY_TRAITS

    @property
    def model(self) -> SensorModel:
        return self.traits.models.get(self.component, _NO_MODEL)

    @property
    def display(self) -> tuple[str, float]:
        """The unit in which people read it, and the number of those in one SI unit."""
        return self.traits.display or (self.traits.unit_by_key.get(self.component, ""), 1)

    @property
    def is_thermometer(self) -> bool:
        """Whether it reads the temperature of the air."""
        return self.traits.is_weather and self.component == "temperature"


def _with_a_zone(time: object) -> object:
    """A bare year would be taken for seconds since 1970, and so apply to every record."""
    if not (isinstance(time, str) and "-" in time) and not getattr(time, "tzinfo", None):
        raise ValueError("give the date, the time and its zone, such as 2026-03-02T09:30:00+01:00")
    return time


def _known_kind(kind: object) -> object:
    if not isinstance(kind, str) or kind not in SENSOR_KINDS:
        *others, last = map(repr, SENSOR_KINDS)
        raise PydanticKnownError("literal_error", {"expected": f"{', '.join(others)} or {last}"})
    return kind


class DatedCalibration(Settings):
    """A `[[sensor.calibration]]` table. Each key that it gives replaces the sensor's from that time on."""

    since: Annotated[AwareDatetime, BeforeValidator(_with_a_zone)]
    """The time from which this table holds."""
    note: Annotated[str, Field(max_length=500)] = ""
    """Why it was needed."""
    sign: dict[str, Literal[-1, 1]] | Literal[-1, 1] | None = None
    gain: dict[str, float] | float | None = None
    zero: dict[str, float] | float | None = None
    fibre_bragg: FibreBragg | None = None
    vibrating_wire: VibratingWire | None = None
    compensation: Compensation | None = None

    @property
    def since_ns(self) -> int:
        return round(self.since.timestamp() * 1e6) * 1000

    def applied_to(self, sensor: "Sensor") -> "Sensor":
        """The sensor under this calibration. A table by key changes only the keys that it has."""
        table = sensor.model_dump(exclude={"calibration"}, exclude_unset=True)
        for name, setting in self.model_dump(exclude={"since", "note"}, exclude_none=True).items():
            if name in ("sign", "gain", "zero") and isinstance(setting, dict):
                before = {key: _for_key(getattr(sensor, name), key) for key in sensor.calibration_keys}
                setting = {key: value for key, value in before.items() if value is not None} | setting
            table[name] = setting
        return Sensor.model_validate(table)


class Sensor(Settings):
    """A `[[sensor]]` table."""

    name: Name
    """A name that no other sensor has."""
    kind: Annotated[str, BeforeValidator(_known_kind), ANY_CASE]
    """One of the kinds in the next table."""
    columns: dict[str, Name] = Field(min_length=1)
    """The logger's column for each of the kind's keys."""
    point: Name | None = None
    """The point that it measures; accelerometers and position sensors need one."""
    at: Place | None = None
    """Its place on the model, by default that of its point."""
    unit: str | None = None
    """The unit of its columns. Weather and temperature take none, and are in °C, % and hPa."""
    file: str | None = None
    """A pattern for the end of the path, such as `"north/*"`, where loggers share column names."""
    sign: dict[str, Literal[-1, 1]] | Literal[-1, 1] = 1
    """-1 for a sensor that is mounted the other way round."""
    gain: dict[str, float] | float = 1.0
    """A calibration factor. Columns in volts or counts need one."""
    zero: dict[str, float] | float | None = None
    """Its reading with the bridge at rest; `twin zero` sets it."""
    noise: dict[str, float] | float | None = None
    """Its RMS noise within the estimate's band, in its own unit; by default that of its kind."""
    origin: Position | None = None
    """Any place near a GNSS antenna, as latitude, longitude and height or as ECEF."""
    bearing_deg: float | None = None
    """The compass bearing of its own north, or of its u axis."""
    zero_bearing_deg: float | None = None
    """The site's bearing when `twin zero` set the zero."""
    fix_codes: Annotated[fix_quality.Codes, ANY_CASE] = "nmea"
    """`"rtklib"` for a table that codes the quality of a fix as RTKLIB does."""
    clock: Clock = Clock()
    fibre_bragg: FibreBragg | None = optional()
    vibrating_wire: VibratingWire | None = optional()
    compensation: Compensation | None = optional()
    zero_temperature_c: dict[str, float] | float | None = optional()
    """What a structural thermometer read when `twin zero` set the bridge's zero."""
    calibration: tuple[DatedCalibration, ...] = optional((), max_length=200)

    @field_validator("columns", "sign", "gain", "zero", "noise", mode="before")
    @classmethod
    def _keys_in_any_case(cls, table: object) -> object:
        return {lower_case(key): value for key, value in table.items()} if isinstance(table, dict) else table

    @model_validator(mode="after")
    def _check(self) -> Self:
        traits = self.traits
        keys = (*traits.column_keys, *self.auxiliary_keys)
        self._check_conversion()
        if wrong := [key for key in self.columns if key not in keys]:
            raise ValueError(f"columns has no key '{wrong[0]}' for a {self.kind}. Use {', '.join(keys)}")
        if traits.frames:
            self._check_frame()
        if traits.is_motion and self.point is None:
            raise ValueError('point is missing. Name the place that it measures, such as point = "midspan"')
        if traits.dimension and to_si(self.unit or "", traits.dimension) is None:
            problem = (
                f"unit '{self.unit}' is not a known unit of {traits.dimension}"
                if self.unit
                else "unit is missing"
            )
            raise ValueError(f"{problem}. Use one of {', '.join(known_units(traits.dimension))}")
        is_celsius = traits.is_temperature and weather_scale(TEMPERATURE, self.unit or "") == (1, 0)
        if not traits.dimension and self.unit and not is_celsius:
            raise ValueError(
                f"{self.kind} takes no unit: it is in {'°C, % and hPa' if traits.is_weather else '°C'}. "
                "Convert others with gain and zero"
            )
        if self.file is not None and not (
            PurePath(self.file).stem and not PurePath(self.file).anchor and ".." not in self.file
        ):
            raise ValueError(
                'file must be a pattern for the end of a path, such as "midspan*.csv" or "north/*"'
            )
        self._check_calibration()
        self._check_dates()
        return self

    def _check_conversion(self) -> None:
        """Checks the tables of a gauge's transducer and compensation against its kind and its columns."""
        traits, grating = self.traits, self.fibre_bragg
        if self.zero_temperature_c is not None and not traits.is_temperature:
            raise ValueError("zero_temperature_c is for a temperature sensor. The site's goes in [estimate]")
        if not traits.quantity:
            if self.transducer or self.compensation:
                gauges = ", ".join(name for name, kind in SENSOR_KINDS.items() if kind.quantity)
                raise ValueError(
                    f"fibre_bragg, vibrating_wire and compensation are for these kinds: {gauges}"
                )
            return
        if grating and self.vibrating_wire:
            raise ValueError("a gauge is a fibre_bragg or a vibrating_wire, and not both")
        if not self.components or (self.transducer and len(self.components) > 1):
            raise ValueError(f"columns must give one reading, under one of: {', '.join(traits.models)}")
        if grating and not grating.pm_per_unit and not traits.is_strain:
            raise ValueError(f"fibre_bragg needs pm_per_unit: how many pm make one {self.unit or '°C'}")
        if (TEMPERATURE in self.columns) != bool(self.compensation):
            raise ValueError(
                "the column temperature and the table compensation go together, as in "
                'columns = { value = "S1", temperature = "T1" } and compensation = { per_c = 2.2 }'
            )
        if (REFERENCE in self.columns) != bool(grating and grating.reference_nm):
            raise ValueError("the column reference and the key reference_nm of fibre_bragg go together")
        per_c = self.compensation.per_c if self.compensation else 0.0
        if isinstance(per_c, dict) and set(per_c) != set(self.components):
            raise ValueError(f"per_c must be one number, or have the keys {', '.join(self.components)}")

    def _check_dates(self) -> None:
        times_ns = [dated.since_ns for dated in self.calibration]
        if times_ns != sorted(set(times_ns)):
            raise ValueError("its calibrations must be in the order of their dates, each with its own")
        try:
            later = self.periods[1:]
        except ValidationError as error:
            problem = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise ValueError(f"in a dated calibration, {problem}") from None
        for _, calibrated in later:
            for then, now in zip(self.channels, calibrated.channels, strict=True):
                if then.zero is None and now.zero is not None and not self.traits.is_acceleration:
                    raise ValueError("a dated zero needs an undated one for the time before. Run: twin zero")

    def _check_frame(self) -> None:
        frame, choices = self.frame, self.traits.frames
        given = {key for key in self.columns if key not in fix_quality.KEYS}
        if not given or frame is None or not given >= self._needed_keys(frame):
            ways = "; ".join(", ".join(choice.keys) for choice in choices)
            raise ValueError(f"columns must give one of these sets, or its level or upright part: {ways}")
        on_the_earth = self.is_turned and frame in coordinate_frames.ON_THE_EARTH
        if on_the_earth and not (self.origin and is_origin(self.origin)):
            raise ValueError(
                "origin must be a place near the antenna, such as its first fix: "
                "origin = [latitude, longitude, height], or its three ECEF coordinates"
            )
        if on_the_earth and to_si(self.unit or "m", LENGTH) != 1:
            raise ValueError('coordinates on the earth need unit = "m"')
        if self.origin and not on_the_earth:
            raise ValueError("origin is only for latitude and longitude, or ECEF. Use zero")
        if self.is_turned and frame == INSTRUMENT and self.bearing_deg is None:
            raise ValueError("u and v need the sensor's bearing_deg: 0 where +u points north, 90 where east")
        if self.bearing_deg is not None and (on_the_earth or not self.is_turned):
            raise ValueError(
                "bearing_deg cannot turn these columns. The bridge's goes at the top of the file"
            )

    def _needed_keys(self, frame: Frame) -> set[str]:
        """A level vector can be rotated only as a whole, and an ECEF position needs all three coordinates."""
        if frame == ECEF:
            return set(frame.keys)
        return set(frame.level) if self.is_turned else set()

    def _check_calibration(self) -> None:
        for name in ("sign", "gain", "zero", "noise", "zero_temperature_c"):
            table = getattr(self, name)
            if isinstance(table, dict) and (wrong := set(table) - set(self.calibration_keys)):
                raise ValueError(
                    f"{name} has the key '{min(wrong)}', which columns lacks. "
                    f"Use {', '.join(self.calibration_keys)}"
                )
        for key in self.calibration_keys:
            if self.scale(key) == 0:
                raise ValueError("gain must not be 0")
            if (noise := _for_key(self.noise, key)) is not None and noise <= 0:
                raise ValueError("noise must be above 0")

    @property
    def traits(self) -> SensorKind:
        """The properties of its kind."""
        return SENSOR_KINDS[self.kind]

    @property
    def transducer(self) -> FibreBragg | VibratingWire | None:
        return self.fibre_bragg or self.vibrating_wire

    @property
    def auxiliary_keys(self) -> tuple[str, ...]:
        """The keys of `columns` that qualify its reading. Several sensors may share such a column."""
        return (
            (TEMPERATURE, REFERENCE) if self.traits.quantity else fix_quality.KEYS * self.traits.is_receiver
        )

    @cached_property
    def _dated_periods(self) -> list[tuple[int, "Sensor"]]:
        """The sensor itself is not among these, since it could then not be compared with another."""
        periods: list[tuple[int, Sensor]] = []
        for dated in self.calibration:
            periods.append((dated.since_ns, dated.applied_to(periods[-1][1] if periods else self)))
        return periods

    @property
    def periods(self) -> list[tuple[int, "Sensor"]]:
        """Each time from which a calibration holds, with the sensor as it then was. The first is undated."""
        return [(-(2**63), self), *self._dated_periods]

    @cached_property
    def frame(self) -> Frame | None:
        """The frame in which its columns give a vector, or None if they give scalars."""
        return coordinate_frames.frame_of(set(self.columns) - set(fix_quality.KEYS), self.traits.frames)

    @property
    def is_turned(self) -> bool:
        """Whether its x and y depend on the site's `bearing_deg`."""
        frame = self.frame
        return frame is not None and frame != BRIDGE and any(key in self.columns for key in frame.level)

    @property
    def is_polar(self) -> bool:
        return self.frame == POLAR

    @property
    def components(self) -> list[str]:
        """The components that it measures, once its columns are rotated into the bridge's axes."""
        frame = self.frame
        if frame is None or frame == BRIDGE:
            return [key for key in self.columns if key not in self.auxiliary_keys]
        level = ["x", "y"] if self.is_turned else []
        return [*level, "z"] if frame.vertical in self.columns else level

    @property
    def calibration_keys(self) -> list[str]:
        """The keys of `sign`, `gain`, `zero` and `noise`."""
        return list(self.columns) if self.is_polar else self.components

    @property
    def place(self) -> str:
        """Where a model is probed for it: its point, unless it has a position of its own."""
        return self.point if self.point and not self.at else f"sensor {self.name}"

    @property
    def unit_si(self) -> float:
        """The size of its `unit` in SI units."""
        dimension = self.traits.dimension
        return (dimension and to_si(self.unit or "", dimension)) or 1.0

    def scale(self, key: str) -> float:
        """SI value = (reading − offset) × scale. A wind direction stays in degrees."""
        unit = 1.0 if key == "direction" else self.unit_si
        gain = _for_key(self.gain, key)
        return unit * (_for_key(self.sign, key) or 1) * (1.0 if gain is None else gain)

    def apparent_per_c(self, key: str) -> float:
        """What each °C adds to the reading, in the sensor's own unit."""
        return _for_key(self.compensation.per_c if self.compensation else None, key) or 0.0

    def reads(self, path: Path) -> bool:
        """Whether `path` fits the sensor's `file` pattern, whatever its letter case and file type."""
        if self.file is None:
            return True
        pattern = PurePath(self.file.casefold()).with_suffix("")
        return PurePath(str(path.absolute()).casefold()).with_suffix("").match(str(pattern))

    def offset(self, key: str) -> float:
        """The reading that means zero, in the sensor's own unit."""
        return _for_key(self.zero, key) or 0.0

    @cached_property
    def channels(self) -> list[Channel]:
        """Its channels. If its columns give the quality of its fixes, one more carries that for each axis."""
        measured = [self._channel(key) for key in self.components]
        if set(self.columns).isdisjoint(fix_quality.KEYS):
            return measured
        return measured + [
            replace(channel, kind=FIX_QUALITY, component=fix_quality.quality_of(channel.component), zero=0.0)
            for channel in measured
        ]

    def _channel(self, key: str) -> Channel:
        typical = self.traits.models[key].noise
        noise = (_for_key(self.noise, key) or 0) * abs(self.scale(key)) or typical
        has_zero = _for_key(self.zero, key) is not None or self.traits.zeroing is None
        zero = self.offset(key) * self.scale(key) if has_zero else None
        at_zero_c = _for_key(self.zero_temperature_c, key)
        return Channel(self.name, self.kind, key, self.point, self.place, noise, zero, at_zero_c)


def _for_key(
    setting: "dict[str, float] | dict[str, Literal[-1, 1]] | float | None", key: str
) -> float | None:
    """A setting may be one number for all of a sensor's columns, or a table by key."""
    return setting.get(key) if isinstance(setting, dict) else setting
