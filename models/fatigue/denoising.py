"""Splits a strain into octaves, and takes a gauge's white noise out of them, since it widens every range.

A low-pass filter would cut the peaks under axles too. So the strain is split by the stationary wavelet
transform, and each octave is shrunk by a gain that falls with λ σ² / (its local mean square), as in block
thresholding (Cai, 1999). An octave stays whole where it stands clear of the noise, and otherwise goes.
"""

from functools import cache

import numpy as np
from scipy.ndimage import uniform_filter1d

from models.arrays import Floats

_LONGEST_SCALE_S = 0.4
# The maximally flat half-band filter of Deslauriers and Dubuc.
_KERNEL = np.array([-1, 0, 9, 16, 9, 0, -1]) / 32
# The mean square is over this many steps of an octave to either side, and no fewer than so many samples.
_BLOCK, _FEWEST_SAMPLES = 4, 32
_THRESHOLD = 2.4  # λ
MARGIN_S = 2 * _LONGEST_SCALE_S * 3  # a result depends little on any sample further away


def octave_hz(samples: int, step_s: float) -> Floats:
    """The middle of each octave into which so many samples are split, the highest first."""
    levels = int(np.clip(np.log2(2 * _LONGEST_SCALE_S / step_s), 0, np.log2(samples / 8 + 1)))
    return np.asarray(2.0 ** -(np.arange(levels) + 1.5) / step_s)


def octaves_of(strain: Floats, levels: int) -> tuple[Floats, Floats]:
    """The octaves (levels, samples, gauges), and what lies below them. They sum to the strain."""
    octaves = np.empty((levels, *strain.shape))
    for level in range(levels):
        step = 2**level
        padded = np.concatenate([strain[3 * step - 1 :: -1], strain, strain[: -3 * step - 1 : -1]])
        smooth = sum(tap * padded[n * step :][: len(strain)] for n, tap in enumerate(_KERNEL) if tap)
        octaves[level], strain = strain - smooth, np.asarray(smooth)
    return octaves, strain


def white_noise(strain: Floats) -> Floats:
    """The RMS (gauges,) of the noise in the strains (samples, gauges), from the periodogram's median."""
    window = np.hanning(len(strain) + 2)[1:-1]
    lines = np.fft.rfft(window[:, None] * (strain - strain.mean(axis=0)), axis=0)
    return np.asarray(np.sqrt(np.median(np.abs(lines) ** 2, axis=0) / (window @ window) / np.log(2)))


def denoised(octaves: Floats, noise: Floats) -> Floats:
    """The sum of the octaves (levels, samples). Each is of a strain with this RMS `noise` (levels,)."""
    total = np.zeros(octaves.shape[1])
    for level, (octave, left) in enumerate(zip(octaves, noise * _noise_gains(len(octaves)), strict=True)):
        mean_square = uniform_filter1d(octave**2, 2 * max(_BLOCK * 2**level, _FEWEST_SAMPLES) + 1)
        # This gain comes to 1 sooner than Wiener's, so that it leaves clear peaks their height.
        ratio = _THRESHOLD * left**2 / np.maximum(mean_square, 1e-40)
        total += octave * (1 - np.minimum(ratio, 1) ** 2)
    return total


@cache
def _noise_gains(levels: int) -> Floats:
    """The RMS of each octave of white noise whose own RMS is 1."""
    impulse = np.zeros((8 * 2**levels + 1, 1))
    impulse[len(impulse) // 2] = 1
    return np.asarray(np.linalg.norm(octaves_of(impulse, levels)[0][:, :, 0], axis=1))
