"""Compresses one channel's values without loss, to about the bits that its logger resolved.

A logger measures whole counts, and scales and rounds them to floats whose lower bits only look random. The
values are first numbered in the form in which they were written: as decimals, or as floats of 32 or 64 bits.
Each method then looks for the counts in one way, and the shortest result is kept. Every method gives back
each bit of any values, whether or not it suits them.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streams.block import Floats
from twin.journal.integer_codec import Integers, compress, decompress

_DECIMAL_SCALES = 10.0 ** np.arange(13)
_SHORT_ENOUGH_BYTES = 1.0  # for each value. Below this, the further methods gain too little for their time.
_MOST_COUNTS = 2.0**32
_MOST_LEVELS_SHARE = 0.95  # of the values. A list of more levels only repeats the values.


@np.errstate(all="ignore")
def encode(values: Floats) -> tuple[str, list[bytes]]:
    """Returns the names of the form and the best method, and its arrays. None of the values may be NaN."""
    form, results = _form_of(values), []
    for method, arrays in _candidates(values, form):
        compressed = list(map(compress, arrays))
        results.append((size := sum(map(len, compressed)), f"{form} {method}", compressed))
        if size <= _SHORT_ENOUGH_BYTES * len(values):
            break
    return min(results)[1:]


@np.errstate(all="ignore")
def decode(names: str, compressed: Sequence[bytes]) -> Floats:
    """Reverses `encode`."""
    (form, method), arrays = names.split(), list(map(decompress, compressed))
    if method == "plain":
        (ordinals,) = arrays
    elif method == "ranks":
        levels, ranks = arrays
        ordinals = levels[ranks]
    else:
        line, counts, residuals = arrays
        ordinals = _on_line(line.view(np.float64), counts, form) + residuals
    return _as_values(ordinals, form)


def _candidates(values: Floats, form: str) -> Iterator[tuple[str, list[Integers]]]:
    ordinals = _as_ordinals(values, form)
    yield "plain", [ordinals]

    # Any rounding or calibration curve maps counts to levels in order, so a level's rank serves as a count.
    in_order = np.sort(ordinals)
    levels = np.append(in_order[:1], in_order[1:][in_order[1:] != in_order[:-1]])  # quicker than np.unique
    if len(levels) < _MOST_LEVELS_SHARE * len(values):
        yield "ranks", [levels, np.unique(ordinals, return_inverse=True)[1]]

    # Where few levels recur, the line value = first + count × step costs less than their list.
    if (line := _fit_line(np.unique(_as_values(levels, form)))) is not None:
        counts = np.rint((values - line[0]) / line[1]).astype(np.int64)
        yield "counts", [line.view(np.int64), counts, ordinals - _on_line(line, counts, form)]


def _fit_line(levels: Floats) -> Floats | None:
    """Returns the level nearest to 0 and the step, taking the smallest gap of sorted levels for one count."""
    gaps = np.diff(levels)
    if not len(gaps) or not (levels[-1] - levels[0]) / (step := gaps.min()) < _MOST_COUNTS:
        return None
    # The step that short gaps give is exact enough to count longer ones.
    for most_counts in (1.5, 8, 64, 4096, np.inf):
        short = gaps[gaps <= most_counts * step]
        step = short.sum() / np.rint(short / step).sum()
    return np.array([levels[np.abs(levels).argmin()], step])


def _on_line(line: Floats, counts: Integers, form: str) -> Integers:
    return _as_ordinals(line[0] + counts * line[1], form)


def _form_of(values: Floats) -> str:
    """Returns the shortest form that holds the values: "e3" for three decimals, say, or else "f4" or "f8"."""
    some = values[:16, None]
    places = np.flatnonzero((np.rint(some * _DECIMAL_SCALES) / _DECIMAL_SCALES == some).all(axis=0))
    for form in (*(f"e{count}" for count in places), "f4"):
        if _as_values(_as_ordinals(values, form), form).tobytes() == values.tobytes():
            return form
    return "f8"


def _as_ordinals(values: Floats, form: str) -> Integers:
    """Numbers all values of a form in their order, so that neighbours differ by 1. A decimal -0 is -1."""
    if form.startswith("e"):
        magnitudes = np.minimum(np.rint(np.abs(values) * 10 ** int(form[1:])), 2.0**53).astype(np.int64)
        return np.asarray(np.where(np.signbit(values), ~magnitudes, magnitudes))
    return np.asarray(_reverse_negatives(values.astype(form).view(f"i{form[1]}")), np.int64)


def _as_values(ordinals: Integers, form: str) -> Floats:
    if form.startswith("e"):
        magnitudes = np.where(ordinals < 0, ~ordinals, ordinals) / 10 ** int(form[1:])
        return np.asarray(np.where(ordinals < 0, -magnitudes, magnitudes))
    return np.asarray(_reverse_negatives(ordinals.astype(f"i{form[1]}")).view(form), np.float64)


def _reverse_negatives(bits: NDArray[Any]) -> NDArray[Any]:
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)
