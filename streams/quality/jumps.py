"""Finds the jumps in readings, and in their residuals from an accelerometer, that `steps` then judges."""

import numpy as np
from numpy.typing import NDArray

from streams.block import Floats, Mask
from streams.compiled import compiled


@compiled
def spread_residuals(
    found: Floats,
    positions: NDArray[np.intp],
    outlier_sigmas: float,
    min_step: Floats,
    residual: Floats,
    std: Floats,
    jumped: Mask,
) -> None:
    """Spreads what was `found` for the pairs over all channels. An outlier that came at once has `jumped`."""
    for row in range(len(residual)):
        for pair, channel in enumerate(positions):
            size, change, deviation = found[0, row, pair], found[1, row, pair], found[2, row, pair]
            residual[row, channel], std[row, channel] = size, deviation
            is_outlier = abs(size) > outlier_sigmas * deviation and abs(size) > min_step[channel]
            jumped[row, channel] = is_outlier and change * size > size**2 / 2  # over half of it is new


@compiled
def find_jumps(
    changes: Floats,
    interval_s: Floats,
    limits: tuple[Floats, Floats, Floats, Mask, float],
    jumped: Mask,
    is_too_fast: Mask,
    is_eventful: Mask,
) -> None:
    """Adds the jumps of the readings to those of the residuals, and marks the rows with a jump or shaking."""
    min_jump, max_rate, shaken, is_motion, longest_s = limits
    for row in range(len(changes)):
        for channel, change in enumerate(changes[row]):
            size, least, since_s = abs(change), min_jump[channel], interval_s[row, channel]
            is_too_fast[row, channel] = size > least + max_rate[channel] * max(since_s - 0.1, 0.0)
            is_own = (
                size > least if is_motion[channel] else is_too_fast[row, channel] and since_s <= longest_s
            )
            jumped[row, channel] = is_own or (jumped[row, channel] and size > 0 and least < np.inf)
            is_eventful[row] |= jumped[row, channel] or size > shaken[channel]
