"""The gain and the time lag between two sensors at one point, from their cross-spectrum.

One signal is a position. The other is a second position, or an acceleration, which should equal −ω² times
the position at each frequency ω. Spectra are averaged by Welch's method.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streams.block import SECOND_NS, Block, Floats, Mask
from streams.quality.gain_errors import SPECTRAL_COHERENCE
from streams.stats.spectra import hann_window, welch_segments, windowed_fft

_SEGMENT_S, _FEWEST_SAMPLES = 25.0, 8  # in a segment
LONGEST_GAIN_STEP_S = _SEGMENT_S / (_FEWEST_SAMPLES - 0.5)  # Slower rows give no spectrum.
# Below the lower frequency, tilt and drift swamp an acceleration.
_LOWEST_HZ, _HIGHEST_HZ = 0.15, 2.0
_MIN_SEGMENTS = 8
# The probability that noise alone looks coherent at one frequency.
_FALSE_COHERENCE_PROBABILITY = 1e-4
_MAX_LAG_S = 60.0
# The margin in χ² by which one lag must beat any other, such as the lag one cycle later.
_CLEAR_MARGIN = 8.0
# The error of phase that no averaging removes, because sensors have filters of their own.
_PHASE_STD_RAD = 0.02


class Lag(NamedTuple):
    """The first signal is the second, `seconds` later and times `sign`."""

    seconds: float
    std_s: float
    sign: int


@dataclass(frozen=True, eq=False)
class _Spectra:
    """The auto- and cross-spectra of a signal and a position, at the frequencies that both can show."""

    frequency_hz: Floats
    signal_power: Floats
    position_power: Floats
    cross: NDArray[np.complex128]  # with an acceleration's sign reversed, so that agreement is a phase of 0
    segments: float

    @property
    def coherence(self) -> Floats:
        return np.asarray(np.abs(self.cross) ** 2 / (self.signal_power * self.position_power + 1e-300))

    @property
    def chance_coherence(self) -> float:
        """The coherence that unrelated noise exceeds only with `_FALSE_COHERENCE_PROBABILITY`."""
        return float(1 - _FALSE_COHERENCE_PROBABILITY ** (1 / (self.segments - 1)))


class _Resampled(NamedTuple):
    """Two signals at every row that they span together."""

    signal: Floats
    position: Floats
    spacing: float  # the number of rows between the slower signal's samples
    samples: int  # of the slower signal


def apparent_gain(
    signal: Floats, position_m: Floats, step_s: float, accelerates: bool = True
) -> float | None:
    """An acceleration (or another position) over what the position implies, where they move together.

    It is 1 for sensors that agree, and negative where one is mounted the other way round.
    It is None if they share no motion, or the record is too short to tell.
    """
    if not (spectra := _spectra(signal, position_m, step_s, accelerates)):
        return None
    coherent = spectra.coherence > max(SPECTRAL_COHERENCE, spectra.chance_coherence)
    if not coherent.any():
        return None
    # This is the H2 estimator: dividing by the cross-spectrum keeps the position sensor's far larger noise
    # out of the ratio.
    transfer = (2 * np.pi * spectra.frequency_hz) ** (2 * accelerates)
    weight = 1 / (spectra.position_power * transfer**2)[coherent]
    measured = np.sum(weight * spectra.signal_power[coherent])
    return float(measured / np.sum(weight * (transfer * spectra.cross.real)[coherent]))


def apparent_gain_of_blocks(
    acceleration: Block, position: Block, rate_hz: float, max_rows: int
) -> float | None:
    """The `apparent_gain` of two one-channel blocks in order of time, both resampled at `rate_hz`."""
    overlaps = (position.time_ns >= acceleration.time_ns[0]) & (position.time_ns <= acceleration.time_ns[-1])
    if not overlaps.any():
        return None
    shared_ns, step_ns = position.time_ns[overlaps], SECOND_NS / rate_hz
    grid_ns = np.arange(min(int(np.ptp(shared_ns) / step_ns), max_rows)) * step_ns
    signal, reference = (
        np.interp(grid_ns, block.time_ns - shared_ns[0], block.values[:, 0])
        for block in (acceleration, position)
    )
    return apparent_gain(signal, reference, 1 / rate_hz)


def lag(signal: Floats, position_m: Floats, step_s: float, accelerates: bool) -> Lag | None:
    """How late `signal` is against `position_m`, up to a minute either way. None if the record cannot tell.

    The lag τ maximises |Σ w cos(φ + ωτ)| over the cross-spectrum's phases φ, where w is their precision.
    A single steady frequency cannot tell a lag from that lag plus a period. The smallest lag that fits is
    then taken, but only if it is under a quarter of that period.
    """

    def fit_around(rows: int) -> tuple[float, Lag] | None:
        return _fit_phases(_spectra(delayed(signal, -rows), position_m, step_s, accelerates), rows * step_s)

    starts = dict.fromkeys(_coarse_lags(signal, position_m, step_s, accelerates))
    if not (fits := [fit for fit in map(fit_around, starts) if fit]):
        return None
    _, rough = max(fits)
    # A lag smears each segment's phases, so they are measured again with most of it removed.
    _, fine = fit_around(round(rough.seconds / step_s)) or max(fits)
    return fine if abs(fine.seconds - rough.seconds) < step_s + 4 * rough.std_s else rough


def delayed(signal: Floats, rows: int) -> Floats:
    """The signal that many rows later, with NaN where it has not begun or has ended."""
    moved = np.roll(signal, rows)
    moved[slice(rows) if rows >= 0 else slice(rows, None)] = np.nan
    return moved


def _fit_phases(spectra: _Spectra | None, removed_s: float) -> tuple[float, Lag] | None:
    """The score of the best lag, and that lag, for spectra from which a lag of `removed_s` was removed."""
    if not spectra or not (coherent := spectra.coherence > spectra.chance_coherence).any():
        return None
    coherence = np.minimum(spectra.coherence[coherent], 0.9999)
    omega = 2 * np.pi * spectra.frequency_hz[coherent]
    precision = 1 / ((1 - coherence) / (coherence * spectra.segments) + _PHASE_STD_RAD**2)
    trial_s = np.arange(-_SEGMENT_S / 5, _SEGMENT_S / 5, 0.001)
    fit = np.cos(np.angle(spectra.cross[coherent]) + np.outer(trial_s, omega)) @ precision
    score = np.abs(fit)
    peaks = 1 + np.flatnonzero((score[1:-1] >= score[:-2]) & (score[1:-1] > score[2:]))
    plausible = peaks[2 * score[peaks] > 2 * score.max() - _CLEAR_MARGIN]
    if not len(plausible):
        return None
    best = plausible[np.abs(trial_s[plausible] + removed_s).argmin()]
    seconds, typical_omega = trial_s[best] + removed_s, np.sqrt(precision @ omega**2 / precision.sum())
    if len(plausible) > 1 and abs(seconds) * typical_omega > np.pi / 2:
        return None
    std_s = 1 / np.sqrt(precision @ omega**2)
    # A fit that needs no coarse lag is preferred, as the simpler explanation.
    preference = 1.2 if removed_s == 0 else 1
    return float(score[best] * preference), Lag(float(seconds), float(std_s), int(np.sign(fit[best])))


def _coarse_lags(signal: Floats, position_m: Floats, step_s: float, accelerates: bool) -> list[int]:
    """The lags in rows from which to search: none, and the peak of the partly whitened cross-correlation."""
    if not (pair := _resampled(signal, position_m)):
        return []
    length = 2 * len(pair.signal)
    frequency_hz = np.fft.rfftfreq(length, step_s).astype(float)
    signal_fft, position_fft = (
        np.fft.rfft(values - values.mean(), length) for values in (pair.signal, pair.position)
    )
    cross = signal_fft * position_fft.conj() * _in_band(frequency_hz, step_s, accelerates)
    correlation = np.abs(np.fft.irfft(cross / np.sqrt(np.abs(cross) + 1e-300), length))
    max_rows = min(round(_MAX_LAG_S / step_s), len(pair.signal) // 4)
    return [0, int(np.roll(correlation, max_rows)[: 2 * max_rows + 1].argmax()) - max_rows]


def _spectra(signal: Floats, position_m: Floats, step_s: float, accelerates: bool) -> _Spectra | None:
    if not (pair := _resampled(signal, position_m)):
        return None
    length = round(_SEGMENT_S / step_s)
    segments = pair.samples * pair.spacing / max(length, 1)
    if length < _FEWEST_SAMPLES * pair.spacing or segments < _MIN_SEGMENTS or len(pair.signal) < length:
        return None
    frequency_hz = np.fft.rfftfreq(length, step_s).astype(float)
    in_band = _in_band(frequency_hz, pair.spacing * step_s, accelerates)
    windows = welch_segments(np.array([pair.signal, pair.position]), length)
    signal_fft, position_fft = windowed_fft(windows, hann_window(length))[..., in_band]
    cross = np.mean(signal_fft * position_fft.conj(), axis=0) * (-1 if accelerates else 1)
    signal_power, position_power = np.mean(np.abs([signal_fft, position_fft]) ** 2, axis=1)
    return _Spectra(frequency_hz[in_band], signal_power, position_power, cross, segments)


def _in_band(frequency_hz: Floats, interval_s: float, accelerates: bool) -> Mask:
    highest_hz = min(_HIGHEST_HZ, 0.5 / interval_s)  # above it, interpolation leaves only images
    return (frequency_hz > (_LOWEST_HZ if accelerates else 0)) & (frequency_hz < highest_hz)


def _resampled(signal: Floats, position: Floats) -> _Resampled | None:
    """Fills in the missing rows of both signals. It is None if they share too little, or one is constant.

    Both are drawn through the slower one's rows, so that interpolation takes the same from each.
    """
    signal_rows, position_rows = np.flatnonzero(np.isfinite(signal)), np.flatnonzero(np.isfinite(position))
    slower, faster = sorted([signal_rows, position_rows], key=len)
    if len(slower) < 2:
        return None
    spacing = float(np.median(np.diff(slower)))
    after = np.clip(np.searchsorted(faster, slower), 1, len(faster) - 1)
    furthest_neighbour = np.maximum(np.abs(faster[after] - slower), np.abs(faster[after - 1] - slower))
    slower = slower[furthest_neighbour <= spacing]
    signal = np.interp(slower, signal_rows, signal[signal_rows])
    position = np.interp(slower, position_rows, position[position_rows])
    if len(slower) < 2 or np.ptp(signal) == 0 or np.ptp(position) == 0:
        return None
    rows = np.arange(slower[0], slower[-1] + 1)
    return _Resampled(
        np.interp(rows, slower, signal), np.interp(rows, slower, position), spacing, len(slower)
    )
