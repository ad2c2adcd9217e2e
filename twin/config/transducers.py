"""The tables of a `[[sensor]]` that convert a gauge's raw reading, and correct it for temperature."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from streams.block import Floats
from twin.config.base import ANY_CASE, Settings

# The keys of `columns` for a gauge's own thermometer, in °C, and for its reference grating, in nm.
TEMPERATURE, REFERENCE = "temperature", "reference"

_WIDEST_SHIFT_NM = 40.0  # over 3 % of strain; an interrogator that has lost the peak writes 0


class FibreBragg(Settings):
    """A grating whose wavelength λ is logged in nm. It reads (Δλ/λ₀ − ratio × Δλᵣ/λᵣ₀) / k.

    The second term is that of a reference grating that feels the temperature alone. For strain, k is the
    gauge factor. For any other quantity it is the sensitivity over λ₀.
    """

    wavelength_nm: float = Field(ge=400, le=2500)
    """The grating's wavelength at rest."""
    gauge_factor: float = Field(default=0.78, gt=0)
    """For strain, 1 less the photoelastic coefficient of silica."""
    pm_per_unit: float | None = None
    """For any other quantity, the sensitivity."""
    reference_nm: float | None = Field(default=None, ge=400, le=2500)
    """The wavelength at rest of the grating in the column `reference`."""
    reference_ratio: float = 1.0
    """How many times further temperature shifts the gauge than the reference."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.pm_per_unit == 0:
            raise ValueError("pm_per_unit must not be 0")
        return self

    @property
    def logged_unit(self) -> str:
        return "nm"

    def value(self, logged: Floats, reference: Floats | None, unit_si: float) -> Floats:
        """The reading in the sensor's unit, whose size is `unit_si`."""
        shift = _relative_shift(logged, self.wavelength_nm)
        if self.reference_nm and reference is not None:
            shift = shift - self.reference_ratio * _relative_shift(reference, self.reference_nm)
        return shift / self._shift_per_unit(unit_si)

    def logged(self, value: Floats, unit_si: float) -> Floats:
        """The inverse of `value`, with the reference at rest."""
        return self.wavelength_nm * (1 + value * self._shift_per_unit(unit_si))

    def _shift_per_unit(self, unit_si: float) -> float:
        return (
            1e-3 * self.pm_per_unit / self.wavelength_nm if self.pm_per_unit else self.gauge_factor * unit_si
        )


class VibratingWire(Settings):
    """A wire whose tension goes with its digits R = f² / 1000, with f in Hz.

    It reads G (R − R₀) + A (R² − R₀²). Its calibration sheet gives G alone, or a polynomial with A and G.
    """

    logs: Annotated[Literal["Hz", "digits"], BeforeValidator(lambda x: "Hz" if x == "hz" else x), ANY_CASE]
    """`"Hz"`, or `"digits"`, which are Hz² / 1,000."""
    gauge_factor: float
    """The sheet's linear factor on digits or, with `quadratic_factor`, the B of its polynomial."""
    quadratic_factor: float = 0.0
    """The A of the polynomial A R² + B R + C."""
    initial: float = Field(default=0.0, ge=0)
    """What it logged at installation."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.gauge_factor:
            raise ValueError("gauge_factor must not be 0")
        return self

    @property
    def logged_unit(self) -> str:
        return self.logs

    def value(self, logged: Floats, reference: Floats | None, unit_si: float) -> Floats:
        """The reading in the sensor's unit. A wire that did not ring is logged as 0, and is missing."""
        valid = np.where(logged > 0, logged, np.nan)
        return self._polynomial(valid) - self._polynomial(np.array(self.initial))

    def logged(self, value: Floats, unit_si: float) -> Floats:
        """The inverse of `value`."""
        total = (value + self._polynomial(np.array(self.initial))) / self.gauge_factor
        digits = 2 * total / (1 + np.sqrt(1 + 4 * total * self.quadratic_factor / self.gauge_factor))
        return np.asarray(np.sqrt(1000 * digits.clip(min=0)) if self.logs == "Hz" else digits)

    def _polynomial(self, logged: Floats) -> Floats:
        digits = logged**2 / 1000 if self.logs == "Hz" else logged
        return digits * (self.gauge_factor + self.quadratic_factor * digits)


class Compensation(Settings):
    """Temperature alone adds `per_c` × (T − `reference_c`) to the reading, in the sensor's unit."""

    per_c: dict[str, float] | float
    """What each °C in the column `temperature` adds to the reading."""
    reference_c: float = 20.0
    """The temperature at which nothing is added."""


def _relative_shift(wavelength_nm: Floats, at_rest_nm: float) -> Floats:
    shift_nm = wavelength_nm - at_rest_nm
    return np.where(np.abs(shift_nm) < _WIDEST_SHIFT_NM, shift_nm / at_rest_nm, np.nan)
