"""Whether an accelerometer and a position sensor at one point tell the same story."""

import numpy as np
from scipy.signal import csd

from streams.block import Floats

_SEGMENT_S = 25.0
_BAND_HZ = (0.15, 2.0)  # below it, tilt and drift swamp the acceleration
_FEWEST_SEGMENTS = 8
_CHANCE = 1e-4  # that noise alone looks coherent at one frequency


def apparent_gain(acceleration_m_s2: Floats, position_m: Floats, step_s: float) -> float | None:
    """The acceleration over the position's second derivative, at frequencies where they move together.

    It is 1 for sensors that agree, and negative where one is mounted the other way round.
    It is None if they share no motion, or the record is too short to tell.
    """
    known = np.flatnonzero(np.isfinite(acceleration_m_s2) & np.isfinite(position_m))
    length = round(_SEGMENT_S / step_s)
    if len(known) < 2 or np.ptp(acceleration_m_s2[known]) == 0 or np.ptp(position_m[known]) == 0:
        return None
    spacing = np.median(np.diff(known))  # in rows, of the slower sensor
    segments = len(known) * spacing / max(length, 1)
    if length < 8 * spacing or segments < _FEWEST_SEGMENTS:
        return None
    rows = np.arange(known[0], known[-1] + 1)
    a, d = (np.interp(rows, known, signal[known]) for signal in (acceleration_m_s2, position_m))
    frequency_hz, cross = csd(d, a, 1 / step_s, nperseg=length)
    aa, dd = (csd(each, each, 1 / step_s, nperseg=length)[1].real for each in (a, d))

    coherence = np.abs(cross) ** 2 / (aa * dd + 1e-300)
    least = max(0.3, 1 - _CHANCE ** (1 / (segments - 1)))
    highest_hz = min(_BAND_HZ[1], 0.5 / (spacing * step_s))  # above it, interpolation leaves only images
    shared = (coherence > least) & (_BAND_HZ[0] < frequency_hz) & (frequency_hz < highest_hz)
    if not shared.any():
        return None
    # Dividing by the cross-spectrum keeps the position sensor's far larger noise out of the ratio.
    weight = 1 / (dd * frequency_hz**4)[shared]
    return float(
        np.sum(weight * aa[shared]) / np.sum(weight * -((2 * np.pi * frequency_hz) ** 2 * cross.real)[shared])
    )
