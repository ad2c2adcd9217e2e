"""The units in which a rule may state its limits."""

import unicodedata
from collections.abc import Iterable

from models.outputs import Quantity
from streams.units import ACCELERATION, ANGLE, FORCE, LENGTH, SPEED, STRAIN, to_si


def size_of_quantity_unit(unit: str, quantity: Quantity) -> float:
    """A rule takes the quantity's SI and display units, and the others of a dimension that has a table."""
    own_units = {quantity.unit: 1.0, quantity.display_unit: 1 / quantity.display_scale}
    for own, size in own_units.items():
        if _with_plain_micro(own) == _with_plain_micro(unit):  # Case matters, as in mPa and MPa.
            return size
    for dimension in (LENGTH, SPEED, ACCELERATION, STRAIN, FORCE, ANGLE):
        if to_si(quantity.unit, dimension) == 1 and (other_size := to_si(unit, dimension)):
            return other_size
    raise unknown_unit(unit, quantity.label, own_units)


def unknown_unit(unit: str, of: str, known: Iterable[str]) -> ValueError:
    return ValueError(f"'{unit}' is no unit of {of}. Use one of {', '.join(known)}")


def _with_plain_micro(unit: str) -> str:
    return unicodedata.normalize("NFKC", unit).replace("μ", "u")
