"""The array types of this package, and a few operations on arrays that several modules need."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Integers = NDArray[np.int64]

_Name = TypeVar("_Name")


def indices_in(wanted: Sequence[object], among: Sequence[object]) -> Integers:
    """The index in `among` of each wanted item, or −1 for one that is not there, as `pick` takes them."""
    return np.array([among.index(item) if item in among else -1 for item in wanted])


def pick(array: Floats, columns: Integers) -> Floats:
    """The `columns` of the last axis, with NaN for each −1."""
    if not array.shape[-1]:
        return np.full((*array.shape[:-1], len(columns)), np.nan)
    picked = array.take(columns, axis=-1).astype(float, copy=False)
    picked[..., columns < 0] = np.nan
    return picked


def zero_where_missing(array: Floats) -> Floats:
    """The array with 0 for all that is not finite. On a live block, `np.nan_to_num` is far slower."""
    return np.where(np.isfinite(array), array, 0.0)


def rows_by_pattern(mask: Mask) -> Iterator[tuple[Mask, Mask | slice]]:
    """Each distinct row of `mask` (rows, columns), with the rows that equal it."""
    if (mask == mask[:1]).all():
        yield from ((pattern, slice(None)) for pattern in mask[:1])
        return
    packed = np.ascontiguousarray(np.packbits(mask, axis=1))  # As bytes, the rows are quick to sort.
    patterns = packed.view(f"V{packed.shape[1]}").ravel()
    _, first_rows, of_row = np.unique(patterns, return_index=True, return_inverse=True)
    for number, first_row in enumerate(first_rows):
        yield mask[first_row], of_row == number


def consecutive_slices(sizes: Mapping[_Name, int]) -> dict[_Name, slice]:
    """Where each named part of a vector lies, when parts of these sizes follow one another."""
    slices, start = {}, 0
    for name, size in sizes.items():
        slices[name] = slice(start, start + size)
        start += size
    return slices


def symmetric(matrix: Floats) -> Floats:
    """The symmetric part of a matrix, which removes the asymmetry that rounding leaves in a covariance."""
    return (matrix + matrix.mT) / 2


def flush_to_zero(matrix: Floats) -> Floats:
    """The matrix with its entries near underflow set to zero. They slow a product a hundredfold."""
    return np.where(np.abs(matrix) < 1e-60, 0.0, matrix)
