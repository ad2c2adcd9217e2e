"""Detects clipping, where a signal reaches the end of its sensor's range and stays flat against it."""

import numpy as np

from streams.block import Floats, Mask

CONTEXT = 32  # the number of earlier samples on which the test depends
_STEEP = 30  # times the resolution; a peak that only rounding makes flat is approached more gently
_LEAST_STEP_RATIO = 0.75  # of a step to the one before, since a real peak slows down before it is reached


def clipped(values: Floats) -> Mask | None:
    """Marks each fourth equal sample that follows a steep run to an extreme of `values` (rows, channels).

    Returns None if no two consecutive samples are equal, or if there are too few to test.
    """
    same = values[1:] == values[:-1]
    if len(values) <= CONTEXT or not same.any():
        return None
    same_ago = [same[CONTEXT - 1 - rows : len(same) - rows] for rows in range(5)]
    start, channel = np.nonzero(same_ago[0] & same_ago[1] & same_ago[2] & ~same_ago[3] & ~same_ago[4])
    before = values[start[:, None] + np.arange(CONTEXT - 2), channel[:, None]]
    before = before * np.sign(before[:, -1:] - before[:, -2:-1])  # so that every run is upwards
    steps = np.diff(before)
    # If readings repeat on the way up, the smallest step is the resolution. Otherwise the smallest change
    # of a step is.
    within = (before.min(axis=1)[:, None] < before) & (before < before[:, -1:])
    increments = np.abs(
        np.where(((steps == 0) & within[:, 1:]).any(axis=1)[:, None], steps[:, 1:], np.diff(steps))
    )
    resolution = np.min(increments, axis=1, where=increments > 1e-6 * np.abs(before[:, -1:]), initial=np.inf)
    is_clipped = (steps[:, -3:] > 0).all(axis=1) & (steps[:, -2] > _STEEP * resolution)
    is_clipped &= (before[:, -1] >= before.max(axis=1)) & (steps[:, -2] > _LEAST_STEP_RATIO * steps[:, -3])
    marks = np.zeros(values.shape, bool)
    marks[start[is_clipped] + CONTEXT, channel[is_clipped]] = True
    return marks
