"""Measures the static evidence of one window: its shapes, and the mean of each channel."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fem.static.shapes import (
    RESONANCES_HZ,
    TRAFFIC_BANDS_HZ,
    Complexes,
    Shape,
    resonance_shapes,
    traffic_shape,
)
from models.learning.segments import HANN_POWER, Segmenter
from models.learning.sensor_errors import drift_power
from streams.block import Floats
from twin.config.site import Site
from twin.estimation.priors import priors_of, slow_error_of
from twin.tracking.static_channels import kinds_of, static_channels

_SEGMENT_S = 120.0
_NOISE_MARGIN = 3.0  # sensors may have this many times the noise and the drift that are assumed


@dataclass(frozen=True, eq=False)
class StaticWindow:
    """Each array has a value for each of the site's `static_channels`."""

    shapes: dict[int, Shape]  # by the number of the band, with those of `TRAFFIC_BANDS_HZ` first
    means: Floats


class StaticLines:
    """The transforms of a window's segments. `record` gives consecutive rows of the `static_channels`."""

    def __init__(self, site: Site, record: Iterable[Floats], step_s: float) -> None:
        channels = static_channels(site)
        self._kinds, segmenter = kinds_of(channels), Segmenter(len(channels), step_s, _SEGMENT_S)
        line_hz, is_acceleration = segmenter.frequency_hz, self._kinds == 0
        is_kept = (line_hz >= TRAFFIC_BANDS_HZ[0][0]) & (line_hz < RESONANCES_HZ[1])
        self._line_hz = line_hz[is_kept]
        self._bands = [
            (low_hz <= self._line_hz) & (self._line_hz < high_hz) for low_hz, high_hz in TRAFFIC_BANDS_HZ
        ]
        lines, sums, rows = [], np.zeros((2, len(channels))), 0
        for chunk in record:
            time_ns = (rows + np.arange(len(chunk))) * round(step_s * 1e9)
            for segment in segmenter.add(time_ns, chunk):
                as_displacement = segment.displacement(is_acceleration, line_hz)
                lines.append(np.where(segment.is_valid[1], as_displacement[is_kept], np.nan))
            sums += [np.nansum(chunk, axis=0), np.isfinite(chunk).sum(axis=0)]
            rows += len(chunk)
        self.lines: Complexes = np.reshape(lines, (len(lines), is_kept.sum(), len(channels)))
        self._means = sums[0] / np.where((sums[1] > 0) & ~is_acceleration, sums[1], np.nan)

        errors = [slow_error_of(channel, priors_of(site)) for channel in channels]
        white = HANN_POWER * np.array([channel.noise**2 for channel in channels]) / segmenter.rows
        std, time_constant_s = np.reshape([(each.std, each.time_constant_s) for each in errors], (-1, 2)).T
        drift = drift_power(std, time_constant_s, segmenter.duration_s, np.flatnonzero(is_kept))
        self._noise_power = _NOISE_MARGIN**2 * (white + drift)

    def measured(self, lines: Complexes | None = None) -> StaticWindow:
        """The evidence in all the segments, or in `lines`, which are some of them."""
        lines, shapes = self.lines if lines is None else lines, {}
        for number, (band_hz, within) in enumerate(zip(TRAFFIC_BANDS_HZ, self._bands, strict=True)):
            # An accelerometer is too noisy in these bands.
            static = np.where(self._kinds == 0, np.nan, lines[:, within])
            if within.any() and (
                shape := traffic_shape(static, self._noise_power[within].mean(axis=0), band_hz)
            ):
                shapes[number] = shape
        first = int(self._line_hz.searchsorted(RESONANCES_HZ[0]))
        if len(self._line_hz) > first + 1:
            of_modes = resonance_shapes(lines[:, first:], self._line_hz[first:], self._kinds)
            shapes |= {len(TRAFFIC_BANDS_HZ) + band: shape for band, shape in of_modes.items()}
        return StaticWindow(shapes, self._means)
