"""Measures an estimate's error at accelerometers, in hindsight, so that a network can learn from real rows.

With y the estimate and a the acceleration at its point, R = A + ω² Y is the transform of the error's second
derivative, plus the accelerometer's noise. The error is then −G R / ω². Wiener's gain G = 1 − N / S, for the
power N of the noise and S of R, is 0 at the low frequencies, where the double integral is all noise.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

from models.arrays import Floats
from models.learning.segments import FLAT_BAND

_LINES_AVERAGED = 25
_NOISE_MARGIN = 2.5  # so that the scatter of S seldom lets noise through
_TAPERED_SHARE = 0.05  # of the rows, at each end


def error_at_accelerometers(estimate_m: Floats, acceleration: Floats, noise: Floats, step_s: float) -> Floats:
    """The truth less the estimate (rows, points), for accelerometers with this white `noise` (points,).

    It is 0 for a point that lacks any value.
    """
    rows = len(estimate_m)
    from_end = np.minimum(np.arange(rows), np.arange(rows)[::-1])[:, None]
    taper = np.sin(np.pi / 2 * np.minimum(from_end / (_TAPERED_SHARE * rows), 1)) ** 2
    # Tapering comes after differentiating, so that a sag under the taper adds no acceleration.
    level_m = estimate_m - np.linspace(estimate_m[0], estimate_m[-1], rows)
    cycles_per_row = np.fft.rfftfreq(rows)[:, None]
    squared_omega = (2 * np.pi * cycles_per_row / step_s) ** 2
    residual = acceleration + np.fft.irfft(squared_omega * np.fft.rfft(level_m, axis=0), rows, axis=0)
    lines = np.fft.rfft(np.nan_to_num(taper * (residual - residual.mean(axis=0))), axis=0)

    power = uniform_filter1d(np.abs(lines) ** 2, _LINES_AVERAGED, axis=0) / rows
    gain = 1 - _NOISE_MARGIN * noise**2 / np.maximum(power, _NOISE_MARGIN * noise**2)
    gain[:_LINES_AVERAGED] = 0  # Their mean power is that of the lines above them.
    gain *= cycles_per_row < FLAT_BAND
    return np.fft.irfft(-gain * lines / np.maximum(squared_omega, squared_omega[1]), rows, axis=0)
