"""The keys of a `[[sensor]]` table, and what follows from them."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator
from pydantic_core import PydanticKnownError

from streams.geo import coordinate_frames, fix_quality
from streams.geo.coordinate_frames import BRIDGE, POLAR, Frame
from streams.units import to_si
from twin.config.base import ANY_CASE, Name, Position, Settings, lower_case, optional
from twin.config.channels import FIX_QUALITY, Channel
from twin.config.clock import Clock
from twin.config.places import Place
from twin.config.sensor_kinds import SENSOR_KINDS, SensorKind
from twin.config.transducers import REFERENCE, TEMPERATURE, Compensation, FibreBragg, VibratingWire


def _known_kind(kind: object) -> object:
    if not isinstance(kind, str) or kind not in SENSOR_KINDS:
        *others, last = map(repr, SENSOR_KINDS)
        raise PydanticKnownError("literal_error", {"expected": f"{', '.join(others)} or {last}"})
    return kind


class SensorTable(Settings):
    """A sensor under one calibration. `Sensor` adds the dated ones, and checks that the keys agree."""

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

    @field_validator("columns", "sign", "gain", "zero", "noise", mode="before")
    @classmethod
    def _keys_in_any_case(cls, table: object) -> object:
        return {lower_case(key): value for key, value in table.items()} if isinstance(table, dict) else table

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
        if self.traits.quantity:
            return TEMPERATURE, REFERENCE
        return fix_quality.KEYS if self.traits.is_receiver else ()

    @cached_property
    def frame(self) -> Frame | None:
        """The frame in which its columns give a vector, or None if they give scalars."""
        return coordinate_frames.frame_of(set(self.columns) - set(fix_quality.KEYS), self.traits.frames)

    @property
    def is_turned(self) -> bool:
        """Whether its x and y depend on the site's `bearing_deg`."""
        frame = self.frame
        return frame is not None and frame != BRIDGE and any(key in self.columns for key in frame.horizontal)

    @property
    def is_polar(self) -> bool:
        return self.frame == POLAR

    @property
    def components(self) -> list[str]:
        """The components that it measures, once its columns are rotated into the bridge's axes."""
        frame = self.frame
        if frame is None or frame == BRIDGE:
            return [key for key in self.columns if key not in self.auxiliary_keys]
        horizontal = ["x", "y"] if self.is_turned else []
        return [*horizontal, "z"] if frame.vertical in self.columns else horizontal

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
        gain = for_key(self.gain, key)
        return unit * (for_key(self.sign, key) or 1) * (1.0 if gain is None else gain)

    def apparent_per_c(self, key: str) -> float:
        """What each °C adds to the reading, in the sensor's own unit."""
        return for_key(self.compensation.per_c if self.compensation else None, key) or 0.0

    def reads(self, path: Path) -> bool:
        """Whether `path` fits the sensor's `file` pattern, whatever its letter case and file type."""
        if self.file is None:
            return True
        pattern = PurePath(self.file.casefold()).with_suffix("")
        return PurePath(str(path.absolute()).casefold()).with_suffix("").match(str(pattern))

    def offset(self, key: str) -> float:
        """The reading that means zero, in the sensor's own unit."""
        return for_key(self.zero, key) or 0.0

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
        stated_noise = for_key(self.noise, key)
        has_zero = for_key(self.zero, key) is not None or self.traits.zeroing is None
        return Channel(
            self.name,
            self.kind,
            key,
            self.point,
            self.place,
            noise=stated_noise * abs(self.scale(key)) if stated_noise else self.traits.models[key].noise,
            zero=self.offset(key) * self.scale(key) if has_zero else None,
            zero_temperature_c=for_key(self.zero_temperature_c, key),
            is_noise_stated=stated_noise is not None,
        )


def for_key(setting: "dict[str, float] | dict[str, Literal[-1, 1]] | float | None", key: str) -> float | None:
    """The value for one key, of a setting that is one number for all columns or a table by key."""
    return setting.get(key) if isinstance(setting, dict) else setting
