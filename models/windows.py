"""Sliding windows over rows that arrive in pieces."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from models.arrays import Floats


def slide(history: Floats, rows: Floats, hop: int = 1) -> tuple[Floats, Floats]:
    """Returns one window for each `hop` new rows, ending with them, and the history for the next call.

    `history` (length − hop, channels) starts as `empty_history`, and `rows` come in whole hops.
    The windows are a view, (rows / hop, length, channels).
    """
    joined = np.concatenate([history, rows])
    return sliding_windows(joined, len(history) + hop, hop), joined[len(rows) :].copy()


def sliding_windows(rows: NDArray[Any], length: int, hop: int) -> NDArray[Any]:
    """The view (windows, length, channels) of the windows that begin at every `hop` rows."""
    return sliding_window_view(rows, length, axis=0)[::hop].swapaxes(1, 2)


def sliding_range(rows: Floats, length: int, hop: int) -> Floats:
    """The highest less the lowest value (windows, channels) of each of the `sliding_windows`.

    Extremes over 2 n rows follow from those over n, so this takes log₂(length) passes.
    """
    size = math.gcd(length, hop)
    blocks = np.hstack([rows, -rows]).reshape(-1, size, 2 * rows.shape[1])
    highest, covered = blocks.max(axis=1), 1
    while shift := min(covered, length // size - covered):
        highest, covered = np.maximum(highest[:-shift], highest[shift:]), covered + shift
    return np.asarray(np.add(*np.hsplit(highest[:: hop // size], 2)))


def empty_history(length: int, channels: int, hop: int = 1) -> Floats:
    return np.full((length - hop, channels), np.nan)
