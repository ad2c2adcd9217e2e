"""A `[[sensor]]` of the site file, with its dated calibrations."""

from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, BeforeValidator, Field, ValidationError, model_validator

from streams.times import to_ns
from twin.config.base import Settings, optional
from twin.config.sensor_checks import check_sensor
from twin.config.sensor_table import SensorTable, for_key
from twin.config.transducers import Compensation, FibreBragg, VibratingWire


def _with_a_zone(time: object) -> object:
    """A bare year would be taken for seconds since 1970, and so apply to every record."""
    if not (isinstance(time, str) and "-" in time) and not getattr(time, "tzinfo", None):
        raise ValueError("give the date, the time and its zone, such as 2026-03-02T09:30:00+01:00")
    return time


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
        return to_ns(self.since)

    def applied_to(self, sensor: "Sensor") -> "Sensor":
        """The sensor under this calibration. A table by key changes only the keys that it has."""
        table = sensor.model_dump(exclude={"calibration"}, exclude_unset=True)
        for name, setting in self.model_dump(exclude={"since", "note"}, exclude_none=True).items():
            if name in ("sign", "gain", "zero") and isinstance(setting, dict):
                before = {key: for_key(getattr(sensor, name), key) for key in sensor.calibration_keys}
                setting = {key: value for key, value in before.items() if value is not None} | setting
            table[name] = setting
        return Sensor.model_validate(table)


class Sensor(SensorTable):
    """A `[[sensor]]` table."""

    calibration: tuple[DatedCalibration, ...] = optional((), max_length=200)

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_sensor(self)
        self._check_dates()
        return self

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

    @cached_property
    def _dated_periods(self) -> list[tuple[int, "Sensor"]]:
        """The undated period is not cached, since comparing a sensor that holds itself would never end."""
        periods: list[tuple[int, Sensor]] = []
        for dated in self.calibration:
            periods.append((dated.since_ns, dated.applied_to(periods[-1][1] if periods else self)))
        return periods

    @property
    def periods(self) -> list[tuple[int, "Sensor"]]:
        """Each time from which a calibration holds, with the sensor as it then was. The first is undated."""
        return [(-(2**63), self), *self._dated_periods]
