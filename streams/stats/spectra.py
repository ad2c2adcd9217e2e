"""Spectra of windowed segments: the parts of Welch's method, and the strongest tone of a segment.

Time runs along the last axis of every array. `scipy.signal` is not used, because it takes longer to import
than a short replay takes to run.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from streams.block import Floats

_MAIN_LOBE_BINS = np.arange(-2, 3)  # where a Hann window puts a tone's power, about the tone's own bin
_LOWEST_TONE_BIN = 3  # below it, the main lobe would reach the frequency 0
_LEAST_PRESENT = 0.8  # the share of a segment's samples that a tone needs
SHORTEST_TONE_SEGMENT = 4 * len(_MAIN_LOBE_BINS)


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
    present = ~np.isnan(segments)
    if present.all():
        window_energy = window @ window
    else:
        count = present.sum(axis=1)
        mean = np.nansum(segments, axis=1) / np.maximum(count, 1)
        segments = np.where(present, segments, mean[:, None])
        window_energy = np.where(count >= _LEAST_PRESENT * len(window), present @ window**2, np.nan)
    power = windowed_power(segments, window) + 1e-30  # so that a constant signal divides by no zero
    weighted = power / np.maximum(np.arange(power.shape[1], dtype=power.dtype), _LOWEST_TONE_BIN)

    peak_bin = _LOWEST_TONE_BIN + weighted[:, _LOWEST_TONE_BIN:-2].argmax(axis=1)
    lobe_bins = peak_bin + _MAIN_LOBE_BINS[:, None]
    lobe = np.arange(len(segments)), lobe_bins
    lobe_power = power[lobe].sum(axis=0)
    return Tone(
        amplitude=2 * np.sqrt(lobe_power / (len(window) * window_energy)),
        purity=weighted[lobe].sum(axis=0) / weighted.sum(axis=1),
        cycles=(lobe_bins * power[lobe]).sum(axis=0) / lobe_power,
    )
