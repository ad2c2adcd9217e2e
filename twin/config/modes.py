"""The site file's `[[mode]]` and `[update]` tables: what was measured, and how the model is fitted to it."""

from collections.abc import Collection, Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from twin.config.base import ANY_CASE, ANY_SPELLING, ONE_OR_MORE, Name, Settings

Method = Literal["sensitivity", "bayesian", "response-surface", "l-bfgs-b", "slsqp"]
MOST_MEASURED_MODES = 100

_USUAL_UNCERTAINTY = 0.15
_USUAL_BOUNDS = (0.6, 1.6)


def _around_one(bounds: tuple[float, float]) -> tuple[float, float]:
    if not 0 < bounds[0] < 1 < bounds[1]:
        raise ValueError("bounds are factors on the site file's value, one below 1 and one above: [0.6, 1.6]")
    return bounds


_Motion = Annotated[Literal["lateral", "vertical", "torsional", "longitudinal"], ANY_CASE]
_Symmetry = Annotated[Literal["symmetric", "antisymmetric"], ANY_CASE]
_Fraction = Annotated[float, Field(gt=0, le=1)]
_Bounds = Annotated[tuple[float, float], AfterValidator(_around_one)]


class MeasuredMode(Settings):
    """A `[[mode]]` table: one measured mode, known by its type and order, or by its shape."""

    frequency_hz: float = Field(gt=0, le=1000)
    """The measured frequency."""
    std_hz: float = Field(default=0.0, ge=0)
    """Its standard deviation."""
    type: Annotated[tuple[_Motion, ...], ONE_OR_MORE] = ()
    """`vertical`, `lateral`, `torsional` or `longitudinal`; a list for motions that the bridge couples."""
    symmetry: _Symmetry | None = None
    """`symmetric` or `antisymmetric` about the deck's middle."""
    order: int | None = Field(default=None, ge=1, le=100)
    """Its number, from 1, among the modes of that type and symmetry."""
    shape: dict[str, float] = Field(default_factory=dict)
    """In place of type and order, its shape, such as `{ "acc-1.z" = 1, "acc-2.z" = -0.6 }`."""
    fit: bool = True
    """`false` keeps it out of the fit, as a check on the result."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.type) != bool(self.order) or not (self.type or self.shape):
            raise ValueError(
                'say which mode it is, with type and order (type = "vertical", order = 1) or a shape'
            )
        if self.shape and (len(self.shape) < 2 or not any(self.shape.values())):
            raise ValueError(
                'shape needs two channels or more, not all 0, such as { "a.z" = 1, "b.z" = -0.5 }'
            )
        return self


class UpdateSettings(Settings):
    """The `[update]` table. `uncertainty` and `bounds` apply to factors on the structure's parameters."""

    method: Annotated[Method, ANY_SPELLING] = "sensitivity"
    """Or `"l-bfgs-b"`, `"slsqp"`, `"bayesian"` or `"response-surface"`, which all need more solves."""
    parameters: tuple[Name, ...] = Field(default=(), max_length=100)
    """What may be wrong; by default all the structure's parameters. All else is taken as exact."""
    most_parameters: int = Field(default=5, ge=1, le=30)
    """How many of them are fitted."""
    most_solves: int | None = Field(default=None, ge=2, le=5000)
    """A limit on all FE solves. By default the search gets 10 for each fitted parameter."""
    model_error: float = Field(default=0.01, gt=0, le=0.2)
    """The share by which a frequency may be off even with the right parameters."""
    uncertainty: dict[str, _Fraction] | _Fraction = _USUAL_UNCERTAINTY
    """A factor's standard deviation before updating: one number, or a table by parameter."""
    bounds: dict[str, _Bounds] | _Bounds = _USUAL_BOUNDS
    """A factor's limits: one pair, or a table by parameter."""

    def uncertainty_of(self, name: str) -> float:
        stated = self.uncertainty
        return stated.get(name, _USUAL_UNCERTAINTY) if isinstance(stated, dict) else stated

    def bounds_of(self, name: str) -> tuple[float, float]:
        return self.bounds.get(name, _USUAL_BOUNDS) if isinstance(self.bounds, dict) else self.bounds

    @property
    def named(self) -> set[str]:
        """The parameters that have an uncertainty or bounds of their own."""
        return {
            name for table in (self.uncertainty, self.bounds) if isinstance(table, dict) for name in table
        }


def check_modes(modes: Sequence[MeasuredMode], channels: Collection[str]) -> None:
    """Checks that no mode is listed twice, and that shapes name only these `channels`."""
    first_number: dict[object, int] = {}
    for number, mode in enumerate(modes, start=1):
        if unknown := [name for name in mode.shape if name not in channels]:
            raise ValueError(
                f"mode number {number}: shape has '{unknown[0]}', which is no channel that measures motion "
                'or strain. Write a sensor and its axis in quotes, such as "acc-mid.z"'
            )
        if not mode.type:
            continue
        first = first_number.setdefault((frozenset(mode.type), mode.symmetry, mode.order), number)
        if first != number:
            raise ValueError(f"modes number {first} and {number} have the same type and order. Correct one")
