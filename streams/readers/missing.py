"""What loggers and spreadsheets write where there is no value."""

from collections.abc import Sequence

import numpy as np

from streams.block import Floats

_WORDS = frozenset(
    {"", "-", "--", "---", "–", "—", ".", "?", "na", "n/a", "n.a.", "null", "none", "nil", "missing", "\\n"}
    | {"<na>", "nat", "nan", "-nan", "inf", "+inf", "-inf", "infinity", "-infinity"}
    | {"#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "1.#qnan", "-1.#ind", "1.#inf", "-1.#inf"}
)
_NUMBERS = (-999, -999.9, -999.99, -6999, -7999, -9999, -9999.9, -9999.99, -99999, -999999, -1e6, -(2**31))
_OVERFLOW = 1e30  # instruments write 9.9e37 or the largest float when out of range


def missing_words(extra: Sequence[float | str] = ()) -> frozenset[str]:
    """In lower case, with the user's own."""
    return _WORDS | {mark.strip().lower() for mark in extra if isinstance(mark, str)}


def blank_marks(values: Floats, extra: Sequence[float | str] = ()) -> Floats:
    """`values` with NaN for each number that means no value: a copy, unless there is no such number."""
    marks = np.array([*_NUMBERS, *(mark for mark in extra if not isinstance(mark, str))], dtype=np.float64)
    marks = marks[np.abs(marks) < _OVERFLOW]
    if not values.size or (values.min() > marks.max() and values.max() < _OVERFLOW):
        return values
    values = np.where(np.abs(values) < _OVERFLOW, values, np.nan)
    suspects = values <= marks.max()
    if suspects.any():
        marked = np.isin(values[suspects], [*marks, *marks.astype(np.float32)])
        values[suspects] = np.where(marked, np.nan, values[suspects])
    return values
