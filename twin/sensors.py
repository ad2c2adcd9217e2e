"""A `[[sensor]]` of the site file, and the channels that it gives."""

from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from streams.units import Dimension, known_units, to_si

Kind = Literal["accelerometer", "gnss", "displacement", "strain", "anemometer", "weather"]
Name = Annotated[str, Field(min_length=1, max_length=200)]
Position = tuple[float, float, float]

AXES = ("x", "y", "z")
POSITION_KINDS: tuple[Kind, ...] = ("gnss", "displacement")
MOTION_KINDS: tuple[Kind, ...] = ("accelerometer", *POSITION_KINDS)
_POLAR = ("speed", "direction")


@dataclass(frozen=True)
class _Traits:
    keys: tuple[str, ...]
    dimension: Dimension | None
    noise: float = 0.0  # typical RMS within the estimate's band, in SI units


_TRAITS: dict[Kind, _Traits] = {
    "accelerometer": _Traits(AXES, "acceleration", 3e-4),
    "gnss": _Traits(AXES, "length", 0.005),
    "displacement": _Traits(AXES, "length", 1e-4),
    "strain": _Traits(("value",), "strain", 0.5e-6),
    "anemometer": _Traits((*AXES, *_POLAR), "speed"),
    "weather": _Traits(("temperature", "humidity", "pressure"), None),
}


class Settings(BaseModel):
    """A table of the site file. A misspelt key is an error, never a silent default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True)


@dataclass(frozen=True)
class Channel:
    """One quantity of one sensor, in SI units and bridge axes."""

    sensor: str
    kind: Kind
    component: str
    point: str | None
    place: str
    noise: float
    zero: float | None  # None where the site file gives none and the kind has no natural one

    @property
    def name(self) -> str:
        return f"{self.sensor}.{self.component}"


def _lower(text: object) -> object:
    return text.strip().lower() if isinstance(text, str) else text


class Sensor(Settings):
    name: Name
    kind: Annotated[Kind, BeforeValidator(_lower)]
    columns: dict[str, Name] = Field(min_length=1)
    point: Name | None = None
    at: Position | None = None
    unit: str | None = None
    file: str | None = None
    sign: dict[str, Literal[-1, 1]] | Literal[-1, 1] = 1
    gain: dict[str, float] | float = 1.0
    zero: dict[str, float] | float | None = None
    noise: dict[str, float] | float | None = None

    @field_validator("columns", "sign", "gain", "zero", "noise", mode="before")
    @classmethod
    def _keys_in_any_case(cls, table: object) -> object:
        return {_lower(key): value for key, value in table.items()} if isinstance(table, dict) else table

    @model_validator(mode="after")
    def _check(self) -> Self:
        traits = _TRAITS[self.kind]
        if wrong := [key for key in self.columns if key not in traits.keys]:
            raise ValueError(
                f"columns has no key '{wrong[0]}' for a {self.kind}. Use {', '.join(traits.keys)}"
            )
        if self.is_polar and (not set(self.columns) >= set(_POLAR) or {"x", "y"} & set(self.columns)):
            raise ValueError("columns must give both speed and direction, or else x and y")
        if self.kind in MOTION_KINDS and self.point is None:
            raise ValueError('point is missing. Name the place that it measures, such as point = "midspan"')
        if traits.dimension and to_si(self.unit or "", traits.dimension) is None:
            problem = (
                f"unit '{self.unit}' is not a known unit of {traits.dimension}"
                if self.unit
                else "unit is missing"
            )
            raise ValueError(f"{problem}. Use one of {', '.join(known_units(traits.dimension))}")
        if not traits.dimension and self.unit:
            raise ValueError(
                "weather takes no unit: it is in °C, % and hPa. Convert others with gain and zero"
            )
        if self.file is not None and not (
            PurePath(self.file).stem and not PurePath(self.file).anchor and ".." not in self.file
        ):
            raise ValueError(
                'file must be a pattern for the end of a path, such as "midspan*.csv" or "north/*"'
            )
        self._check_calibration()
        return self

    def _check_calibration(self) -> None:
        for name in ("sign", "gain", "zero", "noise"):
            table = getattr(self, name)
            if isinstance(table, dict) and (wrong := set(table) - set(self.columns)):
                raise ValueError(f"{name} has the key '{min(wrong)}', which columns lacks")
        for key in self.columns:
            if self.scale(key) == 0:
                raise ValueError("gain must not be 0")
            if (noise := _of(self.noise, key)) is not None and noise <= 0:
                raise ValueError("noise must be above 0")

    @property
    def is_polar(self) -> bool:
        return any(key in self.columns for key in _POLAR)

    @property
    def place(self) -> str:
        """Where a model is probed for it: its point, unless it has a position of its own."""
        return self.point if self.point and not self.at else f"sensor {self.name}"

    def scale(self, key: str) -> float:
        """SI value = (reading − offset) × scale. A wind direction stays in degrees."""
        dimension = _TRAITS[self.kind].dimension
        unit = to_si(self.unit or "", dimension) if dimension and key != "direction" else 1.0
        gain = _of(self.gain, key)
        return (unit or 1.0) * (_of(self.sign, key) or 1) * (1.0 if gain is None else gain)

    def reads(self, path: Path) -> bool:
        """Whether `path` fits the sensor's `file` pattern, whatever its letter case and file type."""
        if self.file is None:
            return True
        pattern = PurePath(self.file.casefold()).with_suffix("")
        return PurePath(str(path.absolute()).casefold()).with_suffix("").match(str(pattern))

    def contradicts(self, key: str, stated_unit: str) -> bool:
        """Whether a file's own word for a column's unit is a known unit other than the sensor's."""
        dimension = _TRAITS[self.kind].dimension
        if dimension is None or key == "direction":
            return False
        return to_si(stated_unit, dimension) not in (None, to_si(self.unit or "", dimension))

    def offset(self, key: str) -> float:
        return _of(self.zero, key) or 0.0

    @property
    def channels(self) -> list[Channel]:
        keys = [key for key in self.columns if key not in _POLAR]
        return [self._channel(key) for key in (["x", "y", *keys] if self.is_polar else keys)]

    def _channel(self, key: str) -> Channel:
        typical = _TRAITS[self.kind].noise * (2 if (self.kind, key) == ("gnss", "z") else 1)
        noise = (_of(self.noise, key) or 0) * abs(self.scale(key)) or typical
        known = _of(self.zero, key) is not None or self.kind not in ("accelerometer", "gnss", "strain")
        zero = self.offset(key) * self.scale(key) if known else None
        return Channel(self.name, self.kind, key, self.point, self.place, noise, zero)


def _of(setting: "dict[str, float] | dict[str, Literal[-1, 1]] | float | None", key: str) -> float | None:
    """A setting may be one number for all of a sensor's columns, or a table by key."""
    return setting.get(key) if isinstance(setting, dict) else setting
