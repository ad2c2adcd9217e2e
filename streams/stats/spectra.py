"""Spectra of windowed segments: the parts of Welch's method, and the strongest tone of a segment.

Time runs along the last axis of every array. `scipy.signal` is not used, because it takes longer to import
than a short replay takes to run.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from streams.block import Floats
from streams.compiled import compiled

_HALF_LOBE = 2  # a Hann window puts a tone's power within this many bins of the tone's own
_LOWEST_TONE_BIN = 3  # below it, the main lobe would reach the frequency 0
_LEAST_PRESENT = 0.8  # the share of a segment's samples that a tone needs
SHORTEST_TONE_SEGMENT = 4 * (2 * _HALF_LOBE + 1)


def hann_window(length: int, periodic: bool = True) -> Floats:
    """Returns a Hann window. Periodic ones that overlap by half add up to a constant."""
    return np.hanning(length + 1)[:-1] if periodic else np.hanning(length)


def welch_segments(signals: NDArray[Any], length: int) -> NDArray[Any]:
    """Cuts `signals` (..., samples) into segments that overlap by half: a view (..., segments, length)."""
    return sliding_window_view(signals, length, axis=-1)[..., :: length // 2, :]


def windowed_fft(segments: Floats, window: Floats) -> NDArray[np.complex128]:
    """Returns the one-sided discrete Fourier transform of each segment, less its mean and under the window.

    X[k] = Σ w[n] (x[n] - mean x) exp(-2πi k n / N), for k from 0 to N / 2.
    """
    return fft.rfft((segments - segments.mean(axis=-1, keepdims=True)) * window)


def windowed_power(segments: Floats, window: Floats) -> Floats:
    """Returns |X[k]|² of `windowed_fft`."""
    spectrum = windowed_fft(segments, window)
    return spectrum.real**2 + spectrum.imag**2


def periodogram(segments: Floats, step_s: float) -> Floats:
    """Returns the one-sided power spectral density of each segment under a Hann window, in unit²/Hz.

    S[k] = 2 Δt |X[k]|² / Σ w², at the frequencies k / (N Δt). The first and the last bin are left out. The
    mean of these over `welch_segments` is Welch's estimate (Welch 1967).
    """
    window = hann_window(segments.shape[-1])
    return np.asarray(2 * step_s * windowed_power(segments, window)[..., 1:-1] / np.sum(window**2))


class Tone(NamedTuple):
    """The strongest sinusoid in each of some segments. The arrays are (segments,)."""

    amplitude: Floats  # in the signal's unit; NaN where too much of the segment is missing
    purity: Floats  # the tone's share of the power, where each bin's power is divided by its frequency
    cycles: Floats  # in one segment


def strongest_tone(segments: Floats, window: Floats) -> Tone:
    """Finds the strongest tone in each of `segments` (segments, samples), under the Hann `window`.

    The amplitude follows from the power in the main lobe by Parseval's theorem: A = 2 √(Σ|X[k]|² / (N Σw²)).
    The frequency is the centroid of that power. Tones are ranked by power over frequency, so that the
    high-frequency vibration from traffic counts for less. A missing sample takes the segment's mean, and
    its weight is left out of Σw².
    """
    windowed, tone = np.array(segments, order="C"), np.empty((3, len(segments)))
    window_energy = np.full(len(segments), window @ window, float)
    _centre_under_window(windowed, window, window_energy)
    spectra = fft.rfft(windowed, overwrite_x=True)
    _find_tones(spectra.view(windowed.dtype), np.empty(spectra.shape[1]), tone)
    lobe_power, purity, cycles = tone
    return Tone(2 * np.sqrt(lobe_power / (len(window) * window_energy)), purity, cycles)


@compiled
def _centre_under_window(segments: Floats, window: Floats, window_energy: Floats) -> None:
    """Works in place, and takes the weight of each missing sample off its segment's `window_energy`."""
    for number, segment in enumerate(segments):
        total, count, lost = 0.0, 0, 0.0
        for index in range(len(window)):
            is_present = not math.isnan(segment[index])
            total += segment[index] if is_present else 0.0
            lost += 0.0 if is_present else window[index] ** 2
            count += is_present
        mean = total / max(count, 1)
        for index in range(len(window)):
            segment[index] = 0.0 if math.isnan(segment[index]) else (segment[index] - mean) * window[index]
        window_energy[number] -= lost if count >= _LEAST_PRESENT * len(window) else np.nan


@compiled
def _find_tones(spectra: Floats, weighted: Floats, tones: Floats) -> None:
    """Fills in each tone's power, purity and bin. `spectra` has each real part and then its imaginary one."""
    for number, parts in enumerate(spectra):
        total = 0.0
        for index in range(len(weighted)):
            power = parts[2 * index] ** 2 + parts[2 * index + 1] ** 2 + 1e-30  # A constant signal has none.
            weighted[index] = power / max(index, _LOWEST_TONE_BIN)
            total += weighted[index]
        peak, highest = _LOWEST_TONE_BIN, 0.0
        for index in range(_LOWEST_TONE_BIN, len(weighted) - _HALF_LOBE):
            if weighted[index] > highest:
                peak, highest = index, weighted[index]
        lobe_power, lobe_weighted, moment = 0.0, 0.0, 0.0
        for index in range(peak - _HALF_LOBE, peak + _HALF_LOBE + 1):
            power = weighted[index] * max(index, _LOWEST_TONE_BIN)
            lobe_power, lobe_weighted = lobe_power + power, lobe_weighted + weighted[index]
            moment += index * power
        tones[0, number], tones[1, number] = lobe_power, lobe_weighted / total
        tones[2, number] = moment / lobe_power
