"""Measures the ratios between channels that depend on the structure and not on the size of its loads.

Each function takes `lines` (segments, lines, channels), the transforms of windowed segments of a record.
Accelerations are given as displacements, and a channel that was silent in a segment is NaN there. Lines above
a slow channel's own band are 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fem.modal import Floats, Mask
from fem.similarity import mac

Complexes = NDArray[np.complex128]
Band = tuple[float, float]

# A crossing's response is its influence line, drawn in time. These bands hold the area and the peak of that.
TRAFFIC_BANDS_HZ: tuple[Band, ...] = ((0.025, 0.12), (0.12, 0.5))
RESONANCES_HZ = (0.0625, 32.0)
_LEAST_PEAK = 0.003  # of the power of the highest
_RESONANCE_WIDTH, _RESONANCE_LINES = 0.02, 2  # on each side of a mode, whichever is wider
_SAME_MODE_WITHIN, _SAME_MODE_MAC = 2.0, 0.9  # a ratio of frequencies, and a likeness of shapes
_FEWEST_SEGMENTS = 4
_LEAST_AVAILABILITY = 0.8
_CLEAR_OF_NOISE = 10.0  # as a ratio of powers


@dataclass(frozen=True, eq=False)
class Shape:
    """What each channel reads in one mode, or under the traffic of one band, up to a common factor."""

    values: Floats  # (channels,), NaN where unknown
    std: Floats
    frequency_hz: float = np.nan  # of a mode
    band_hz: Band | None = None  # of traffic

    def tolerance(self, kinds: NDArray[np.intp], share: float) -> Floats:
        """Each value's standard deviation, with a `share` of the RMS of its kind of channel added to it."""
        return np.hypot(self.std, share * rms_of_kinds(self.values, kinds))

    def scatter(self, kinds: NDArray[np.intp]) -> float:
        """The mean standard deviation over the values' RMS, for the least certain kind of channel."""
        shares = self.std / rms_of_kinds(self.values, kinds)
        is_known = np.isfinite(shares)
        return float(np.max(np.bincount(kinds, np.nan_to_num(shares)) / np.bincount(kinds, is_known).clip(1)))


def rms_of_kinds(values: Floats, kinds: NDArray[np.intp]) -> Floats:
    """Returns for each channel the RMS of the known values of its kind."""
    is_known = np.isfinite(values)
    squares = np.bincount(kinds, np.where(is_known, values, 0) ** 2)
    return np.sqrt(squares / np.maximum(np.bincount(kinds, is_known), 1))[kinds]


def most_distinct(shapes: Sequence[Shape], kinds: NDArray[np.intp], most: int) -> list[int]:
    """Chooses the clearest of some modes' shapes, without any that repeats a clearer one near its frequency.

    The flank of a resonance, or the pace of walkers, has the shape of the nearest mode.
    """
    chosen: list[int] = []
    for number in sorted(range(len(shapes)), key=lambda each: shapes[each].scatter(kinds)):
        shape = shapes[number]
        weights = np.nan_to_num(1 / shape.tolerance(kinds, 1.0))
        near = [
            shapes[each]
            for each in chosen
            if abs(np.log(shapes[each].frequency_hz / shape.frequency_hz)) < np.log(_SAME_MODE_WITHIN)
        ]
        vectors = np.nan_to_num([each.values * weights for each in (shape, *near)])
        if len(chosen) < most and not (mac(vectors[:1], vectors[1:]) > _SAME_MODE_MAC).any():
            chosen.append(number)
    return chosen


def resonance_shapes(lines: Complexes, line_hz: Floats, kinds: NDArray[np.intp]) -> dict[int, Shape]:
    """The shape at the highest peak of each half octave that has much power, by the number of that band.

    This is frequency-domain decomposition (Brincker, Zhang and Andersen, 2000), on the channels of the lowest
    kind. It needs no identified mode, and under trains or walkers those are often only the loads' harmonics.
    """
    lines, is_known = _complete(lines)
    if len(lines) < _FEWEST_SEGMENTS or is_known.sum() < 2:
        return {}
    is_reference = is_known & (kinds == kinds[is_known].min())
    power = np.sum(np.abs(lines[..., is_reference]) ** 2, axis=(0, 2))
    if kinds[is_known].min() == 0:
        power *= line_hz**4  # as accelerations, whose noise is white
    widths_hz = np.maximum(_RESONANCE_WIDTH * line_hz, _RESONANCE_LINES * np.diff(line_hz[:2]))
    starts, stops = np.searchsorted(line_hz, [line_hz - widths_hz, line_hz + widths_hz])
    sums = np.r_[0, power.cumsum()]
    smoothed = (sums[stops] - sums[starts]) / (stops - starts)
    bands, shapes = np.floor(2 * np.log2(line_hz / RESONANCES_HZ[0])).astype(int), {}
    for band in np.unique(bands[smoothed > _LEAST_PEAK * smoothed.max()]).tolist():
        peak = np.argmax(smoothed * (bands == band))
        near = slice(starts[peak], stops[peak])
        frequency_hz = float(np.average(line_hz[near], weights=(power[near] / smoothed[peak]) ** 2))
        values, std = _regressed(lines[:, near], is_reference, kinds)
        if shape := _of_known(Shape(values, std, frequency_hz), is_known & (values != 0)):
            shapes[band] = shape
    return shapes


def _regressed(lines: Complexes, is_reference: Mask, kinds: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """Regresses each channel y on the references' first principal component q, as Σ |q|² q̄ y / Σ |q|⁴.

    The weight |q|² favours the resonance, where the other modes add least. Each kind of channel loses its
    common phase, so a small offset between the clocks of two loggers does no harm.
    """
    lines = lines.reshape(-1, len(kinds))
    references = lines[:, is_reference]
    coordinate = references @ np.linalg.eigh((references.conj().T @ references).real).eigenvectors[:, -1]
    coordinate /= np.abs(coordinate).max()
    power = np.abs(coordinate) ** 2
    slope = (power * coordinate.conj()) @ lines / (power @ power)
    squares = slope**2
    phase = np.angle(np.bincount(kinds, squares.real) + 1j * np.bincount(kinds, squares.imag)) / 2
    # Neighbouring lines and segments overlap, which doubles the variance of each part of the complex slope.
    std = np.sqrt(power**3 @ np.abs(lines - np.outer(coordinate, slope)) ** 2) / (power @ power)
    return (slope * np.exp(-1j * phase[kinds])).real, std


def traffic_shape(lines: Complexes, noise_power: Floats, band_hz: Band) -> Shape | None:
    """The RMS of each channel in a band. The same vehicles cross every section, so these compare them.

    `noise_power` (channels,) is the most that noise and drift may add to a line. Up to that, the power of the
    quietest segments is taken off, or else the ratios would depend on the amount of traffic.
    """
    lines, is_known = _complete(lines)
    if len(lines) < _FEWEST_SEGMENTS:
        return None
    power = np.mean(np.abs(lines) ** 2, axis=1)
    floor = np.minimum(np.quantile(power, 0.1, axis=0), noise_power)
    is_known &= power.mean(axis=0) > _CLEAR_OF_NOISE * floor
    if is_known.sum() < 2:
        return None
    mean = np.where(is_known, power.mean(axis=0) - floor, 1.0)
    shares = (power - floor) / mean
    scatter = np.std(shares - shares[:, is_known].mean(axis=1, keepdims=True), axis=0, ddof=1)
    rms = np.sqrt(mean)
    return _of_known(Shape(rms, rms * scatter / (2 * np.sqrt(len(power))), band_hz=band_hz), is_known)


def fitted_to(values: Floats, reference: Floats, tolerance: Floats) -> Floats:
    """Scales `values` (..., channels) to the reference by weighted least squares. NaN is left out."""
    weights = np.where(np.isfinite(values * reference * tolerance), values / tolerance**2, 0.0)
    overlap, square = (np.nansum(weights * each, axis=-1, keepdims=True) for each in (reference, values))
    return np.asarray(values * overlap / np.where(square > 0, square, np.nan))


def _complete(lines: Complexes) -> tuple[Complexes, Mask]:
    """The segments that hold all of the usual channels, and which those are. The others become 0."""
    is_present = np.isfinite(lines[:, 0])
    is_known = is_present.sum(axis=0) >= _LEAST_AVAILABILITY * len(lines)
    return np.where(is_known, lines[is_present[:, is_known].all(axis=1)], 0), is_known


def _of_known(shape: Shape, is_known: Mask) -> Shape | None:
    values, std = np.where(is_known, [shape.values, shape.std], np.nan)
    return Shape(values, std, shape.frequency_hz, shape.band_hz) if is_known.sum() > 1 else None
