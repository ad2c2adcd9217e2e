"""What is usual for each channel: its mean, its change between readings, and how often it repeats one.

Each is an exponentially weighted average, to which a period's sums are added when the period ends.
"""

import math

import numpy as np

from streams.block import Floats, Mask
from streams.compiled import compiled
from streams.quality.readings import SETTLED_READINGS
from streams.quality.sequential import THRESHOLD, period_rows
from streams.quality.steps import JUMP_SIGMAS, MAX_INTERVAL_S

# The fraction of a varying channel's readings that repeat the last: the least assumed, and the most allowed.
_MIN_REPEAT_FRACTION, _MAX_REPEAT_FRACTION = 0.02, 0.7
# The least RMS change between a varying channel's readings, as a fraction of its noise.
_MIN_VARIATION = 0.3
# The time constants of the averages that say what is usual.
_REPEATS_MEMORY_S, _MEAN_MEMORY_S, _CHANGE_MEMORY_S = 300.0, 60.0, 10.0


class UsualValues:
    """Works in place on arrays of `signal_checks.SignalChecksState`. Its attributes are (channels,)."""

    def __init__(
        self, noise: Floats, min_step: Floats, sums: tuple[Floats, Floats, Floats], step_s: float
    ) -> None:
        self._noise, self._min_step = noise, min_step
        self._period_sums, self._usual_sums, self._max_repeats = sums
        memories_s = np.array([_REPEATS_MEMORY_S, _MEAN_MEMORY_S, _CHANGE_MEMORY_S])
        # On a slow grid the averages still need to span several readings.
        least_decay = 0.9 if step_s > MAX_INTERVAL_S else 0.0
        self._decay = np.maximum(np.exp(-period_rows(step_s) * step_s / memories_s), least_decay)
        self.mean, self.change, self.min_jump = self._derived = np.empty((3, len(noise)))
        self._derive()

    def add(self, repeated: Mask, values: Floats, changes: Floats, spiked: Mask, is_left_out: Mask) -> None:
        """Adds rows (rows, channels) to the period's sums."""
        _add_to_period((repeated, values, changes, spiked), is_left_out, self.min_jump, self._period_sums)

    def end_period(self) -> None:
        _add_to_usual(
            self._period_sums, self._decay, self._noise, THRESHOLD, self._usual_sums, self._max_repeats
        )
        self._period_sums[:] = 0
        self._derive()

    def _derive(self) -> None:
        _derive(self._usual_sums, self._noise, self._min_step, SETTLED_READINGS, JUMP_SIGMAS, self._derived)


@compiled
def _add_to_period(
    summed: tuple[Mask, Floats, Floats, Mask], is_left_out: Mask, min_jump: Floats, sums: Floats
) -> None:
    repeated, values, changes, spiked = summed
    for row in range(len(values)):
        for channel, value in enumerate(values[row]):
            if not is_left_out[row, channel]:
                sums[0, channel] += 1
                sums[1, channel] += repeated[row, channel]
                sums[2, channel] += value
                sums[3, channel] += min(abs(changes[row, channel]), 4 * min_jump[channel]) ** 2
                sums[4, channel] += spiked[row, channel]


@compiled
def _add_to_usual(
    period_sums: Floats, decay: Floats, noise: Floats, threshold: float, usual: Floats, max_repeats: Floats
) -> None:
    for channel in range(len(noise)):
        count, repeated, squares = period_sums[0, channel], period_sums[1, channel], period_sums[3, channel]
        # What was usual is forgotten only as new readings replace it.
        for index in range(3 if count else 0):
            usual[0, index, channel] = decay[index] * usual[0, index, channel] + count
            usual[1, index, channel] = (
                decay[index] * usual[1, index, channel] + period_sums[index + 1, channel]
            )
        if count > repeated:
            # A channel that repeats with probability p does so n times running with probability pⁿ, so each
            # repeat adds −log p to the evidence of the sequential test.
            probability = max((usual[1, 0, channel] + 1) / (usual[0, 0, channel] + 1), _MIN_REPEAT_FRACTION)
            # A quiet sensor that flickers between two steps of its scale may rest on either for long.
            changes_enough = squares > (count - repeated) * (_MIN_VARIATION * noise[channel]) ** 2
            is_varying = probability < _MAX_REPEAT_FRACTION and changes_enough
            max_repeats[channel] = -threshold / math.log(probability) if is_varying else np.inf


@compiled
def _derive(
    usual: Floats, noise: Floats, min_step: Floats, fewest_readings: int, jump_sigmas: float, derived: Floats
) -> None:
    for channel in range(len(noise)):
        derived[0, channel] = usual[1, 1, channel] / max(usual[0, 1, channel], 1e-9)
        change = max(math.sqrt(usual[1, 2, channel] / max(usual[0, 2, channel], 1e-9)), noise[channel])
        is_settled = usual[0, 0, channel] >= fewest_readings
        derived[1, channel] = change
        derived[2, channel] = max(jump_sigmas * change, min_step[channel]) if is_settled else np.inf
