"""Sliding windows over rows that arrive in pieces."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from models.arrays import Floats, Integers
from streams.compiled import compiled


def slide(history: Floats, rows: Floats, hop: int = 1) -> tuple[Floats, Floats]:
    """Returns one window for each `hop` new rows, ending with them, and the history for the next call.

    `history` (length − hop, channels) starts as `empty_history`, and `rows` come in whole hops.
    The windows are a view, (rows / hop, length, channels).
    """
    joined = np.concatenate([history, rows])
    windows = sliding_window_view(joined, len(history) + hop, axis=0)[::hop].swapaxes(1, 2)
    return windows, joined[len(rows) :].copy()


@compiled
def windows_and_ranges(rows: Floats, starts: Integers, length: int) -> tuple[NDArray[np.float32], Floats]:
    """The windows (windows, length, channels) that begin at these rows, in single precision.

    The second result (windows, channels) is the highest less the lowest value in each. All must be finite.
    """
    channels = rows.shape[1]
    windows, ranges = np.empty((len(starts), length, channels), np.float32), np.empty((len(starts), channels))
    highest, lowest = np.empty(channels), np.empty(channels)
    for number in range(len(starts)):
        highest.fill(-math.inf)
        lowest.fill(math.inf)
        window = rows[starts[number] :]
        for row in range(length):
            for channel in range(channels):
                windows[number, row, channel] = value = window[row, channel]
                # Unlike `max` and `min`, these become vector instructions.
                highest[channel] = value if value > highest[channel] else highest[channel]
                lowest[channel] = value if value < lowest[channel] else lowest[channel]
        for channel in range(channels):
            ranges[number, channel] = highest[channel] - lowest[channel]
    return windows, ranges


def empty_history(length: int, channels: int, hop: int = 1) -> Floats:
    return np.full((length - hop, channels), np.nan)
