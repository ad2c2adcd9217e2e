"""Finds a glitch: a short burst in one accelerometer's own samples, which the others do not feel.

A row's amplitude is the RMS of its samples about their mean, together with the change of that mean, so it
holds every frequency that was sampled. A burst is set aside for as long as the other accelerometers
contradict it. A glitch ends abruptly. A burst that fades shows that its sensor stands on a part
that moves by itself, such as a span of its own, and that sensor is believed from then on.
"""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from streams.block import Floats, Mask
from streams.compiled import compiled
from streams.quality.sequential import PERIOD_S
from streams.quality.states import References
from streams.quality.steps import (
    DECISION_S,
    FELT_SHARE_OF_JOLT,
    JUMP_SIGMAS,
    MAX_INTERVAL_S,
    RISE_S,
    SHAKEN_SIGMAS,
)

_LEAST_M_S2 = 0.1
_LONE_FACTOR = 5.0  # a burst is this many times the amplitude of every accelerometer that contradicts it
_SIGMAS_AFTER_OUTAGE = 60.0  # one of this size that an outage brings needs no other sensor
_FULL_SHARE, _ABRUPT_S = 0.25, 0.25  # a glitch ends within this time of having that share of its size
_USUAL_MEMORY_S = 10.0
_NAMED_S = 2.0
_DISTRUSTED_S = 60.0  # after a glitch, since several in a row look like ringing


@dataclass
class BurstState:
    """Arrays are (channels,), and times are in seconds."""

    TAG: ClassVar[str] = "BurstState"
    usual_sums: Annotated[Floats, "usual_sums"]  # (2, channels): weights, and weighted squared amplitudes
    period_sums: Annotated[Floats, "period_sums"]
    peak: Annotated[Floats, "peak"]  # the largest recent amplitude, which fades
    size: Annotated[Floats, "size"]  # of the open burst, or 0
    calm: Annotated[Floats, "calm"]  # the amplitude below which that has ended
    began_s: Annotated[Floats, "began_s"]
    loud_s: Annotated[Floats, "loud_s"]  # when it was last above `calm`
    full_s: Annotated[Floats, "full_s"]  # when it last had `_FULL_SHARE` of its size
    believed_s: Annotated[Floats, "believed_s"]  # the latest time of a burst that is the bridge's
    glitched_s: Annotated[Floats, "glitched_s"]
    is_independent: Annotated[Mask, "is_independent"]

    @classmethod
    def none(cls, channels: int) -> "BurstState":
        usual_sums, period_sums = np.zeros((2, 2, channels))
        peak, size, calm, began_s, loud_s, full_s = np.zeros((6, channels))
        believed_s, glitched_s = np.full((2, channels), -np.inf)
        times_s = began_s, loud_s, full_s, believed_s, glitched_s
        return cls(usual_sums, period_sums, peak, size, calm, *times_s, np.zeros(channels, bool))


class BurstTest:
    def __init__(self, references: References, noise: Floats, state: BurstState, step_s: float) -> None:
        self._is_acceleration, self._noise = references.is_acceleration, noise
        self._contradicting = references.contradicting & self._is_acceleration
        self._confirming = references.confirming & self._is_acceleration
        self._state, self._step_s = state, step_s
        self._derive_usual()

    def run(self, first: int, amplitude: Floats, interval: Floats, has_step: Mask) -> tuple[Mask, Mask]:
        """Which readings (rows, channels) are set aside, and where a glitch is named.

        `amplitude` is NaN where a channel does not work, and `interval` is the number of rows since its last
        reading. A channel that `has_step` is named by that test.
        """
        state, step_s, peak = self._state, self._step_s, np.empty(amplitude.shape)
        withheld, glitched = np.zeros((2, *amplitude.shape), bool)
        fading = math.exp(-min(step_s, PERIOD_S) / RISE_S)
        has_large = _follow_peaks(amplitude, self._is_acceleration, self._least, fading, state.peak, peak)
        if has_large or np.count_nonzero(state.size) or first * step_s - state.glitched_s.max() < _NAMED_S:
            works, known = np.isfinite(amplitude), np.nan_to_num(amplitude) * self._is_acceleration
            large = known * (known > self._least)
            for row, largest in enumerate(large.max(axis=1).tolist()):
                time_s = step_s * (first + row)
                if largest:
                    self._open(time_s, large[row], peak[row], works[row], interval[row] * step_s)
                if np.count_nonzero(state.size):
                    self._decide(time_s, known[row], peak[row], has_step[row])
                    withheld[row] = (state.size > 0) & (state.believed_s < state.began_s)
                glitched[row] = time_s - state.glitched_s < _NAMED_S
        _add_usual_rows(amplitude, self._is_acceleration, self._least, withheld, state.period_sums)
        return withheld, glitched

    def end_period(self, period_s: float) -> None:
        state = self._state
        state.usual_sums *= np.where(state.period_sums[0], math.exp(-period_s / _USUAL_MEMORY_S), 1)
        state.usual_sums += state.period_sums
        state.period_sums[:] = 0
        self._derive_usual()

    def _derive_usual(self) -> None:
        weight, squares = self._state.usual_sums
        self._usual = np.maximum(np.sqrt(squares / np.maximum(weight, 1)), self._noise)
        self._least = np.where(weight, np.maximum(JUMP_SIGMAS * self._usual, _LEAST_M_S2), np.inf)

    def _open(self, time_s: float, large: Floats, peak: Floats, works: Mask, interval_s: Floats) -> None:
        state, others = self._state, self._contradicting & works
        goes_on = (large > 0) & (time_s - state.believed_s < DECISION_S)
        state.believed_s[goes_on] = time_s
        is_lone = others.any(axis=1) & (large > _LONE_FACTOR * (others * peak).max(axis=1))
        follows_outage = (interval_s > MAX_INTERVAL_S) & (large > _SIGMAS_AFTER_OUTAGE * self._usual)
        opens = (state.size == 0) & ~goes_on & ((is_lone & ~state.is_independent) | follows_outage)
        state.began_s[opens], state.size[opens] = time_s, large[opens]
        state.calm[opens] = SHAKEN_SIGMAS * self._usual[opens]

    def _decide(self, time_s: float, amplitude: Floats, peak: Floats, has_step: Mask) -> None:
        state, is_open = self._state, self._state.size > 0
        size = np.maximum(state.size, amplitude)
        state.full_s[amplitude > _FULL_SHARE * size] = time_s
        state.loud_s[amplitude > np.maximum(state.calm, FELT_SHARE_OF_JOLT * size)] = time_s
        shaken = peak * (peak > SHAKEN_SIGMAS * self._usual)
        is_felt = is_open & ((self._confirming * shaken).max(axis=1) > FELT_SHARE_OF_JOLT * size)
        is_alone, has_ended = is_open & ~is_felt, time_s - state.loud_s >= RISE_S
        has_ended &= ~has_step | (time_s - state.began_s >= DECISION_S)  # A knock is still being judged.
        has_faded = state.loud_s - state.full_s > _ABRUPT_S
        is_trusted = is_alone & (time_s - state.glitched_s > _DISTRUSTED_S)
        # A long burst is believed while it lasts, but only its end shows whether it was the bridge's.
        is_long, has_rung = ~has_ended & (time_s - state.began_s >= DECISION_S), has_ended & has_faded
        state.glitched_s[is_alone & has_ended & ~(has_faded | has_step)] = time_s
        state.believed_s[is_felt | (is_trusted & (is_long | has_rung))] = time_s
        state.is_independent |= is_trusted & has_rung
        state.size = size * (is_alone & ~has_ended)


@compiled
def _follow_peaks(
    amplitude: Floats, is_acceleration: Mask, least: Floats, fading: float, latest: Floats, peak: Floats
) -> bool:
    """Fills `peak` (rows, channels) from the `latest` on, and says whether any amplitude is above `least`."""
    has_large = False
    for row in range(len(amplitude)):
        for channel, size in enumerate(amplitude[row]):
            latest[channel] *= fading
            if is_acceleration[channel] and size > latest[channel]:
                latest[channel] = size
            peak[row, channel] = latest[channel]
            has_large |= is_acceleration[channel] and size > least[channel]
    return has_large


@compiled
def _add_usual_rows(
    amplitude: Floats, is_acceleration: Mask, least: Floats, withheld: Mask, sums: Floats
) -> None:
    for row in range(len(amplitude)):
        for channel, size in enumerate(amplitude[row]):
            if math.isfinite(size) and not withheld[row, channel]:
                sums[0, channel] += 1
                sums[1, channel] += min(size * is_acceleration[channel], least[channel]) ** 2
