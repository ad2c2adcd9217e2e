"""Turns the shapes and the mean readings of successive windows into features for a test of change.

A feature is one channel's departure from the usual, as a share of the RMS of the channels of its kind.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from fem.modal import Floats
from fem.static.shapes import TRAFFIC_BANDS_HZ, Shape, fitted_to, most_distinct, rms_of_kinds

_SHAPE_ERROR = 0.01  # keeps the least noisy channel from setting a shape's factor alone
_MOST_SCATTER = 0.1  # a channel that is less certain in one window says nothing
_MOST_MODES, _LEAST_MAC = 8, 0.9
_LEAST_PRESENCE = 0.5  # of the windows of the most often seen mode
_HOUR_NS = 3600 * 10**9
_FEWEST_HOURS, _LEAST_SWING_C, _LAG_H = 20, 3.0, 3.0


@dataclass(frozen=True, eq=False)
class ShapeHistory:
    """One mode's shape, or one band's, in every window."""

    values: Floats  # (windows, channels), NaN where unknown
    std: Floats
    frequency_hz: Floats  # (windows,), NaN for traffic
    band_hz: tuple[float, float] | None = None

    def median(self, kinds: NDArray[np.intp], rows: slice | list[int] = slice(None)) -> Shape | None:
        """The median shape of these windows, with the standard deviation of one window."""
        values, std = self.values[rows], self.std[rows]
        if not (known := np.isfinite(values).sum(axis=1)).any():
            return None
        fullest = len(known) - 1 - known[::-1].argmax()
        tolerance = Shape(values[fullest], std[fullest]).tolerance(kinds, _SHAPE_ERROR)
        scaled = fitted_to(values, values[fullest], tolerance)
        frequency_hz = float(known_median(self.frequency_hz[rows]))
        return Shape(
            known_median(scaled), known_median(_rescaled(std, values, scaled)), frequency_hz, self.band_hz
        )

    def of_one_mode(self, kinds: NDArray[np.intp]) -> "ShapeHistory":
        """The same without the windows in which another mode than the usual one ruled the band."""
        known = np.isfinite(self.values)
        if not known.any():
            return self
        values = np.nan_to_num(self.values[:, kinds == kinds[known.any(axis=0)].min()])
        directions = values / np.linalg.norm(values, axis=1, keepdims=True).clip(min=1e-300)
        usual = np.linalg.eigh(directions.T @ directions).eigenvectors[:, -1]
        # A channel that a window lacks does not count against it.
        likeness = (directions @ usual) ** 2 / ((values != 0) @ usual**2).clip(min=1e-300)
        is_usual = likeness > _LEAST_MAC
        return replace(
            self,
            values=np.where(is_usual[:, None], self.values, np.nan),
            frequency_hz=np.where(is_usual, self.frequency_hz, np.nan),
        )


@dataclass(frozen=True, eq=False)
class StaticHistory:
    """All the static evidence of a site."""

    shapes: list[ShapeHistory]  # of the bands of traffic, and of the clearest modes that are often seen
    means: Floats  # (windows, channels)
    kinds: NDArray[np.intp]

    @classmethod
    def of(
        cls, by_band: Mapping[int, ShapeHistory], means: Floats, kinds: NDArray[np.intp]
    ) -> "StaticHistory":
        """Takes the shapes of every band, of which those of `TRAFFIC_BANDS_HZ` have the first numbers."""
        traffic = [
            replace(by_band[band], band_hz=hz) for band, hz in enumerate(TRAFFIC_BANDS_HZ) if band in by_band
        ]
        modes = [
            each.of_one_mode(kinds) for band, each in sorted(by_band.items()) if band >= len(TRAFFIC_BANDS_HZ)
        ]
        seen = np.array([np.isfinite(mode.values).any(axis=1).sum() for mode in modes])
        usual = [
            (mode, shape)
            for mode, count in zip(modes, seen, strict=True)
            if count >= _LEAST_PRESENCE * seen.max() and (shape := mode.median(kinds))
        ]
        chosen = most_distinct([shape for _, shape in usual], kinds, _MOST_MODES)
        return cls([*traffic, *(usual[number][0] for number in chosen)], means, kinds)

    def medians(self, rows: list[int]) -> list[Shape]:
        """The median shapes of these windows, with the standard deviations of those medians."""
        return [
            replace(shape, std=shape.std / np.sqrt(np.isfinite(history.values[rows]).sum(axis=0).clip(min=1)))
            for history in self.shapes
            if (shape := history.median(self.kinds, rows))
        ]


class Departures:
    """Measures shapes against the `usual` one.

    Their factor is set by the channels of kind 0 if it has any. Those read displacement, so a change in the
    strain for a given deflection shows in full at the gauges.
    """

    def __init__(self, usual: Shape, kinds: NDArray[np.intp]) -> None:
        self.usual = usual
        self.unit = rms_of_kinds(usual.values, kinds)
        self.is_used = usual.std < _MOST_SCATTER * self.unit
        sets_factor = self.is_used & (kinds == 0) if (self.is_used & (kinds == 0)).any() else self.is_used
        self._tolerance = np.where(sets_factor, usual.tolerance(kinds, _SHAPE_ERROR), np.nan)
        if sets_factor.sum() == 1:  # it would never depart
            self.is_used = self.is_used & ~sets_factor

    def of(self, values: Floats) -> Floats:
        """The features (..., used channels) of values (..., channels)."""
        scaled = fitted_to(values, self.usual.values, self._tolerance)
        return np.asarray(((scaled - self.usual.values) / self.unit)[..., self.is_used])

    def std_of(self, history: ShapeHistory) -> Floats:
        scaled = fitted_to(history.values, self.usual.values, self._tolerance)
        return np.asarray((_rescaled(history.std, history.values, scaled) / self.unit)[:, self.is_used])

    def between(self, before: Floats, after: Floats) -> Floats:
        """How the features would move if a model's shape (channels,) became each of (..., channels)."""
        before = fitted_to(before, self.usual.values, self._tolerance)
        return self.of(self.usual.values + fitted_to(after, before, self._tolerance) - before)


def thermal_response(
    time_ns: NDArray[np.int64], temperature_c: Floats, means: Floats
) -> tuple[Floats, Floats]:
    """Each channel's response to 1 °C and its standard deviation, at the last window of each day, or NaN.

    A day's hourly means (windows, channels) are regressed on the temperature, on how far that leads its own
    lagged value, and on time. So neither the structure's lag nor a sensor's drift enters the slope.
    """
    slopes, std = np.full((2, *means.shape), np.nan)
    day = time_ns // (24 * _HOUR_NS)
    for rows in np.split(np.arange(len(day)), np.flatnonzero(np.diff(day)) + 1)[:-1]:
        last, rows = rows[-1], rows[np.isfinite(temperature_c[rows])]
        if len(rows) < _FEWEST_HOURS or np.ptp(air_c := temperature_c[rows]) < _LEAST_SWING_C:
            continue
        hours, kept = (time_ns[rows] - time_ns[rows[0]]) / _HOUR_NS, np.exp(-1 / _LAG_H)
        warming = air_c - air_c[0]
        lead = warming - lfilter([1 - kept], [1, -kept], warming)
        # The last regressor is the decay of the heat that the day began with.
        regressors = np.c_[warming, lead, np.ones(len(rows)), hours, np.exp(-hours / _LAG_H)]
        inverse = np.linalg.pinv(regressors)
        fitted = inverse @ means[rows]
        variance = np.sum((means[rows] - regressors @ fitted) ** 2, axis=0) / (len(rows) - len(inverse))
        slopes[last], std[last] = fitted[0], np.sqrt(variance * (inverse[0] @ inverse[0]))
    return slopes, std


def _rescaled(std: Floats, values: Floats, scaled: Floats) -> Floats:
    """The standard deviations (windows, channels) of `values`, under the factors that made them `scaled`."""
    old, new = (np.nansum(np.abs(each), axis=1, keepdims=True) for each in (values, scaled))
    return np.asarray(std * new / np.where(new > 0, old, np.nan))


def known_median(values: Floats, axis: int = 0) -> Floats:
    """The median without NaN, which is NaN where nothing else is left."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.asarray(np.nanmedian(values, axis))
