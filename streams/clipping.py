"""Clipping: a signal that runs into the end of its sensor's range, and lies flat against it."""

import numpy as np

from streams.block import Floats, Mask

CONTEXT = 32
_STEEP = 8  # times the finest step seen; a peak that only rounding makes flat is approached more gently


def clipped(values: Floats) -> Mask | None:
    """Where in `values` (rows, channels) a third equal sample ends a steep run to an extreme, if anywhere."""
    same = values[1:] == values[:-1]
    if len(values) <= CONTEXT or not same.any():
        return None
    flat = same[CONTEXT - 1 :] & same[CONTEXT - 2 : -1] & ~same[CONTEXT - 3 : -2] & ~same[CONTEXT - 4 : -3]
    start, channel = np.nonzero(flat)
    before = values[start[:, None] + np.arange(CONTEXT - 1), channel[:, None]]
    before = before * np.sign(before[:, -1:] - before[:, -2:-1])  # so that every run is upwards
    steps = np.diff(before)
    finest = np.min(np.abs(steps), axis=1, where=steps != 0, initial=np.inf)
    found = (steps[:, -3:] > 0).all(axis=1) & (steps[:, -2] > _STEEP * finest)
    found &= before[:, -1] >= before.max(axis=1)
    marks = np.zeros(values.shape, bool)
    marks[start[found] + CONTEXT, channel[found]] = True
    return marks
