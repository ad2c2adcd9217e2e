"""Finds a sensor whose clock differs from that of the sensors that see the same motion.

For any time L, a displacement x and its acceleration a obey

    x(t + L) − 2 x(t) + x(t − L) = ∫ (L − |s|) a(t + s) ds,   over |s| < L

so the two sides can be compared at the position's own readings, however far apart those are. The clocks
differ if the two correlate far better at some lag than at none, whatever their sign at none.

The accelerometer is taken to be the one that is wrong, unless it meanwhile agrees with a second reference.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from streams.block import Floats, Mask
from streams.compiled import compiled
from streams.quality.sequential import cusum, outcome_log_ratio
from streams.stats.moments import column_means

_SPAN_S, _LONGEST_SPAN_S = 0.8, 3.2  # L, as nearly as the readings allow
_BIN_S = 0.05  # both sides are kept as means over this time, or over a row if that is longer
_KEPT_S, _LEAST_OVERLAP_S = 140.0, 25.0
_LEAST_OFFSET_S, _MOST_OFFSET_S = 0.15, 60.0
_LEAST_CORRELATION = 0.7
# With no lag, the unexplained share of the variance must be this many times that at the best lag, and more.
_WORSE_BY_FACTOR, _WORSE_BY_SHARE = 2.0, 0.15
# Two vehicles look alike, so a position that is only inferred must all but fail to correlate with no lag.
_MOST_INFERRED_CORRELATION = 0.4
_LEAST_ENERGY = 0.4  # the share of each side's energy that must lie where the two overlap
_SAME_OFFSET_S = 0.3


class ClockPair(NamedTuple):
    """An accelerometer, and the channels whose weighted sum is its displacement."""

    accelerometer: int
    channels: NDArray[np.intp]
    weights: Floats
    is_inferred: bool  # through a model, and not measured at the same point
    sensor: str  # the accelerometer's
    reference: str  # those channels, in words
    is_second: bool = False  # It only tells which side of the accelerometer's other pair is wrong.


class ClockFinding(NamedTuple):
    """A channel whose clock is `ahead_s` of that of the sensors that `reference` names."""

    channel: int
    ahead_s: float
    reference: str


@dataclass
class ClockState:
    """Arrays are (pairs,) unless they say otherwise."""

    TAG: ClassVar[str] = "ClockState"
    # (2, pairs, bins): the integral, and the second difference.
    sides: Annotated[NDArray[np.float32], "sides"]
    is_mistimed: Annotated[Mask, "is_mistimed"]
    evidence: Annotated[Floats, "evidence"]
    ahead_s: Annotated[Floats, "ahead_s"]  # the accelerometer's clock, as last found while it was not flagged
    reference_is_wrong: Annotated[Mask | None, "reference_is_wrong"] = None

    @classmethod
    def initial(cls, pairs: int) -> "ClockState":
        return cls(
            np.empty((2, pairs, 0), np.float32), np.zeros(pairs, bool), np.zeros(pairs), np.zeros(pairs)
        )

    def forget_readings(self) -> None:
        self.sides = self.sides[..., :0]


class ClockTest:
    """Compares the clocks of the `pairs`, which are among this many `channels`."""

    def __init__(self, pairs: list[ClockPair], channels: int, state: ClockState, step_s: float) -> None:
        self._pairs, self._state, self._step_s = pairs, state, step_s
        if state.reference_is_wrong is None:
            state.reference_is_wrong = np.zeros(len(pairs), bool)
        self._reference_is_wrong = state.reference_is_wrong
        self._is_inferred = np.array([pair.is_inferred for pair in pairs], bool)
        self._is_second = np.array([pair.is_second for pair in pairs], bool)
        sensors, references = np.array([[pair.sensor, pair.reference] for pair in pairs]).reshape(-1, 2).T
        self._same_reference = references[:, None] == references
        self._other_reference = (sensors[:, None] == sensors) & ~self._same_reference
        self.mistimed = np.zeros(channels, bool)
        self._mark_mistimed()

    def add(self, window: Floats) -> None:
        """Takes the next `window` (rows, channels) of readings, and updates the state and `mistimed`."""
        state = self._state
        if not self._pairs or self._step_s > _SPAN_S:
            return
        bin_s = self._add_sides(window)
        differs, agrees = np.zeros((2, len(self._pairs)), bool)
        best_s = np.zeros(len(self._pairs))

        def search(chosen: Mask) -> None:
            if chosen.any():
                found = _compare(state.sides[:, chosen], self._is_inferred[chosen], bin_s)
                differs[chosen], agrees[chosen], best_s[chosen] = found

        # The search is costly, and no lag can fit far better where the fit with none is good already.
        good_enough = np.where(self._is_inferred, _MOST_INFERRED_CORRELATION, math.sqrt(1 - _WORSE_BY_SHARE))
        in_question = state.is_mistimed | (
            (_size_of_correlation(state.sides) < good_enough) & ~self._is_second
        )
        search(in_question)
        if differs.any():
            search(~in_question)

        state.evidence *= state.is_mistimed | (np.abs(best_s - state.ahead_s) <= _SAME_OFFSET_S)
        state.ahead_s = np.where(differs & ~state.is_mistimed, best_s, state.ahead_s)
        log_ratio = outcome_log_ratio(differs & ~self._is_second, agrees, state.is_mistimed)
        cusum(state.is_mistimed, state.evidence, log_ratio)
        self._reference_is_wrong &= (state.is_mistimed | differs) & ~(self._other_reference @ differs)
        self._reference_is_wrong |= self._same_reference @ (differs & (self._other_reference @ agrees))
        self._mark_mistimed()

    def findings(self) -> Iterator[ClockFinding]:
        for number in np.flatnonzero(self._state.is_mistimed).tolist():
            pair, ahead_s = self._pairs[number], float(self._state.ahead_s[number])
            if self._reference_is_wrong[number]:
                yield from (ClockFinding(each, -ahead_s, pair.sensor) for each in pair.channels.tolist())
            else:
                yield ClockFinding(pair.accelerometer, ahead_s, pair.reference)

    def _mark_mistimed(self) -> None:
        self.mistimed[:] = False
        self.mistimed[[finding.channel for finding in self.findings()]] = True

    def _add_sides(self, window: Floats) -> float:
        """Appends the window's sides of the equation to the state. Returns the length of their bins."""
        state, step_s, count = self._state, self._step_s, len(self._pairs)
        latest = np.full((2, count, len(window)), np.nan)
        by_channel, reports = window.T.copy(), np.isfinite(window).sum(axis=0) > 0
        is_usable = reports.copy()  # to infer a position from
        for number in np.flatnonzero(state.is_mistimed & self._reference_is_wrong & ~self._is_inferred):
            is_usable[self._pairs[number].channels] = False
        for pair, integral, difference in zip(self._pairs, *latest, strict=True):
            if np.count_nonzero(used := (is_usable if pair.is_inferred else reports)[pair.channels]):
                position = pair.weights[used] @ by_channel[pair.channels[used]]
                _fill_sides(by_channel[pair.accelerometer], position, step_s, integral, difference)
        latest -= column_means(latest.reshape(-1, len(window)).T.copy()).reshape(2, -1, 1)

        rows_in_bin = next(
            rows for rows in range(max(int(_BIN_S / step_s), 1), 0, -1) if not len(window) % rows
        )
        binned = column_means(latest.reshape(-1, rows_in_bin).T.copy()).reshape(2, count, -1)
        bin_s = rows_in_bin * step_s
        joined = np.concatenate([state.sides, binned], axis=2, dtype=np.float32)
        state.sides = joined[..., -round(_KEPT_S / bin_s) :]
        return bin_s


def _compare(sides: NDArray[np.float32], is_inferred: Mask, bin_s: float) -> tuple[Mask, Mask, Floats]:
    """For each pair, whether its clocks surely differ, whether they surely agree, and the best lag."""
    lags_s, correlation = _correlations(sides, bin_s)
    at_none = np.abs(correlation[:, np.abs(lags_s) < _LEAST_OFFSET_S]).max(axis=1)
    best, best_s = correlation.max(axis=1), lags_s[correlation.argmax(axis=1)]
    fits = best > _LEAST_CORRELATION
    for number in np.flatnonzero(fits & (np.abs(best_s) >= _LEAST_OFFSET_S)):
        # A lag leaves out one end of each side, which must not be what makes it fit better.
        bins = round(abs(best_s[number]) / bin_s)
        shortened = np.stack([sides[:, number, bins:], sides[:, number, :-bins]], axis=1)
        at_none[number] = _size_of_correlation(shortened).max(initial=at_none[number])
    differs = fits & (1 - at_none**2 > _WORSE_BY_FACTOR * (1 - best**2) + _WORSE_BY_SHARE)
    differs &= at_none < np.where(is_inferred, _MOST_INFERRED_CORRELATION, 1)
    return differs, (at_none > _LEAST_CORRELATION) & (at_none > 0.9 * best) & ~differs, best_s


@compiled
def _fill_sides(
    acceleration: Floats, position: Floats, step_s: float, integral: Floats, difference: Floats
) -> None:
    """Fills in the two sides (rows,) of the equation, as far as L from each end of the rows."""
    spacing = _median_spacing(position)
    span = spacing * max(round(_SPAN_S / step_s / max(spacing, 1)), 1)
    if 0 < span * step_s <= _LONGEST_SPAN_S:
        for row in range(span, len(position) - span):
            around, total = acceleration[row - span : row + span + 1], 0.0
            for index in range(2 * span + 1):
                total += (span - abs(index - span)) * around[index]
            integral[row] = total * step_s**2
            difference[row] = position[row + span] - 2 * position[row] + position[row - span]


@compiled
def _median_spacing(readings: Floats) -> int:
    """The median number of rows from one reading to the next, rounded down. It is 0 with under three."""
    counts, last, intervals = np.zeros(len(readings), np.int64), -1, 0
    for row in range(len(readings)):
        if math.isfinite(readings[row]):
            if last >= 0:
                counts[row - last], intervals = counts[row - last] + 1, intervals + 1
            last = row
    lower, upper, passed = 0, 0, 0
    for spacing in range(len(counts) if intervals >= 2 else 0):
        lower = spacing if passed <= (intervals - 1) // 2 else lower
        upper = spacing if passed <= intervals // 2 else upper
        passed += counts[spacing]
    return (lower + upper) // 2


def _correlations(sides: NDArray[np.float32], bin_s: float) -> tuple[Floats, Floats]:
    """The accelerometer's lags, and the correlation (pairs, lags), which is 0 where it cannot be told."""
    present = np.isfinite(sides)
    values = np.where(present, sides, 0)
    values /= np.abs(values).max(axis=2, keepdims=True) + np.float32(1e-30)  # so that no product underflows
    most = min(round(_MOST_OFFSET_S / bin_s), sides.shape[-1] - 1)
    lags, length = np.arange(-most, most + 1), fft.next_fast_len(sides.shape[-1] + most, real=True)
    spectra = fft.rfft(np.array([values, values**2, present]), length)
    products = spectra[[0, 1, 2, 2], 0] * spectra[[0, 2, 1, 2], 1].conj()
    cross, integral_energy, difference_energy, count = fft.irfft(products, length).take(lags, axis=2)
    count = count.round()
    share = present[1].mean(axis=1, keepdims=True)  # of the bins, that have a position
    energies = np.sum(values**2, axis=2, keepdims=True)
    is_told = (count * bin_s > _LEAST_OVERLAP_S * share) & (difference_energy > _LEAST_ENERGY * energies[1])
    is_told &= (integral_energy > _LEAST_ENERGY * share * energies[0]) & (energies.prod(axis=0) > 0)
    is_told &= is_told[:, [most]]
    return lags * bin_s, is_told * cross / np.sqrt(np.where(is_told, integral_energy * difference_energy, 1))


def _size_of_correlation(sides: NDArray[np.float32]) -> Floats:
    """The absolute correlation (pairs,) of the sides (2, pairs, bins), with no lag."""
    integral, difference = np.where(np.isfinite(sides).all(axis=0), sides, 0).astype(float)
    energies = np.vecdot(integral, integral) * np.vecdot(difference, difference)
    return np.asarray(np.abs(np.vecdot(integral, difference)) / np.sqrt(energies + 1e-300))
