"""Follows each channel from one reading to the next, to find silence, repeated values and clipping.

Times are numbers of rows. The arrays of a channel's past are those of `signal_checks.SignalChecksState`.
"""

import math

from streams.block import Floats, Mask
from streams.compiled import compiled

# A channel is silent after this long without a reading, and after this many of its own intervals.
SILENT_S, SILENT_INTERVALS = 30.0, 3
SETTLED_READINGS = 20
# A channel stays stuck or clipped for this long after the last sign of it.
_HOLD_S = 10.0
# The relative change that the low-pass filter's rounding leaves in a constant signal.
_ROUNDING = 1e-13


@compiled
def follow_intervals(
    first: int,
    step_s: float,
    values: Floats,
    poor: Mask,
    past: tuple[Floats, Floats, Floats],
    found: tuple[Floats, Mask, Mask],
) -> None:
    """Finds the interval since the last reading, and the channels that are silent or have only poor fixes."""
    (last_row, last_interval, last_poor_row), (interval, silent, imprecise) = past, found
    for row in range(len(values)):
        number = first + row
        for channel, value in enumerate(values[row]):
            interval[row, channel] = number - last_row[channel]
            if math.isfinite(value):
                last_row[channel], last_interval[channel] = number, interval[row, channel]
            if poor[row, channel]:
                last_poor_row[channel] = number
            if number - last_row[channel] > max(SILENT_S / step_s, SILENT_INTERVALS * last_interval[channel]):
                imprecise[row, channel] = last_poor_row[channel] > number - SILENT_S / step_s
                silent[row, channel] = not imprecise[row, channel]


@compiled
def follow_values(
    first: int,
    step_s: float,
    values: Floats,
    limits: tuple[Floats, Floats, Floats, Floats, Mask],
    past: tuple[Floats, Floats, Floats, Floats],
    found: tuple[Floats, Floats, Mask, Mask, Mask],
) -> None:
    """Finds each channel's latest reading and its change, and whether it follows, repeats or is stuck on one.

    The change is 0 where there is no new reading, and at the first after being stuck, which only catches up
    with the bridge.
    """
    noise, max_repeats, stuck_s, dead_s, rests_at_zero = limits
    last_value, last_change_row, repeats, last_stuck_row = past
    latest, changes, follows, repeated, stuck = found
    for row in range(len(values)):
        number = first + row
        for channel, value in enumerate(values[row]):
            change = value - last_value[channel]
            follows[row, channel] = math.isfinite(change)
            was_stuck = last_stuck_row[channel] >= last_change_row[channel]
            changes[row, channel] = change if follows[row, channel] and not was_stuck else 0.0
            if math.isfinite(value):
                last_value[channel] = value
                repeated[row, channel] = abs(change) <= _ROUNDING * (abs(value) + noise[channel])
                if repeated[row, channel]:
                    repeats[channel] += 1
                else:
                    last_change_row[channel], repeats[channel] = number, 0
            latest[row, channel], constant_s = (
                last_value[channel],
                (number - last_change_row[channel]) * step_s,
            )
            is_at_rest = rests_at_zero[channel] and last_value[channel] == 0
            is_improbable = repeats[channel] >= max_repeats[channel] and not is_at_rest
            is_dead = constant_s >= dead_s[channel] and repeats[channel] >= SETTLED_READINGS
            if is_dead or (is_improbable and constant_s >= stuck_s[channel]):
                stuck[row, channel], last_stuck_row[channel] = True, number


@compiled
def hold(first: int, step_s: float, signs: Mask, last_row: Floats, is_held: Mask) -> None:
    """Marks the rows that come soon after one of the `signs` of a fault, or after a channel's `last_row`."""
    for row in range(len(signs)):
        for channel, has_sign in enumerate(signs[row]):
            if has_sign:
                last_row[channel] = first + row
            is_held[row, channel] = last_row[channel] > first + row - _HOLD_S / step_s
