"""Predicts every sensor from all the others, under the Kalman filter's own model, without rerunning it.

The readings of x' = A x + w, y = H x + v have the spectral density

    S(f) = M + ε² diag(M) + N,    M = G Q Gᴴ,    G = H (z I − A)⁻¹,    z = exp(2πi f Δt)

where N is the sensors' white noise, and ε is the error of the model's shapes. The filter's own R will not do
for those two. It spreads the vibration of the highest modes over all frequencies, as a white noise must.

The lines of a long segment are nearly independent (Whittle, 1953), so with P = S⁻¹ the residual of sensor s,
given the whole segment of every other sensor, is (Pₛₛ)⁻¹ (P y)ₛ at each line, with the covariance (Pₛₛ)⁻¹.
That is what a Kalman smoother would leave if the sensor were withheld with all of its channels. The filter's
innovations cannot give it, because their prediction has seen the sensor's own past.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import eye_array
from scipy.sparse.linalg import splu

from models.arrays import Floats, Integers, Mask
from models.learning.segments import HANN_POWER, Complexes, Segment, hann
from models.statespace.system import StateSpace

_SHAPE_ERROR = 0.05  # ε


@dataclass(frozen=True, eq=False)
class Withheld:
    """One segment after a Hann window, in SI units. Arrays are (lines, channels), and 0 where not valid."""

    reading: Complexes
    prediction: Complexes  # from the other sensors
    expected_share: Floats  # of the reading's power that the model expects the prediction to miss
    noise_power: Floats  # what the noise and drift of the channel and of its predictors add to the residual


class LeaveOneOut:
    """Works on the lowest lines of segments of `rows` rows.

    `space` has its readings in units of `channel_scale`. `drift_power` (lines, channels) is what their slow
    errors may add to lines 1 and up, in SI units.
    """

    def __init__(self, space: StateSpace, channel_scale: Floats, rows: int, drift_power: Floats) -> None:
        self._space, self._channel_scale, self._rows = space, channel_scale, rows
        self._drift_power, self._lines = drift_power, len(drift_power)
        self._latest: tuple[Mask, Complexes, Floats] | None = None
        self._maps_for: object = None  # the regime and the valid channels seldom change between segments
        self._maps: list[tuple[Complexes, Floats]] = []

    def predict(self, segment: Segment, groupings: Sequence[Integers]) -> Iterator[Withheld]:
        """Yields the result for each grouping (channels,), in which equal numbers are withheld together.

        It takes the regime under which the segment is likeliest.
        """
        # Line 0 holds the mean, which is unknown. The window needs one more line above the last.
        used, scale = slice(1, self._lines + 1), self._channel_scale
        is_valid = segment.is_valid[used]
        precisions, log_determinant = self._precision_among(is_valid)
        reading = segment.transform[used] * is_valid / scale
        windowed = _windowed(reading)[1:] * np.sqrt(self._rows / HANN_POWER)
        quadratic = np.vecdot(windowed, np.matvec(precisions[:, :-1], windowed)).real.sum(axis=1)
        regime = int(np.argmin(quadratic + log_determinant))

        noise_power = (np.nan_to_num(segment.noise_power) + self._drift_power) / scale**2
        is_kept = np.pad(is_valid[1:], ((1, 0), (0, 0)))
        if self._maps_for != (key := (regime, is_valid.tobytes(), np.array(groupings).tobytes())):
            self._maps_for, self._maps = key, [_residual_map(precisions[regime], each) for each in groupings]
        for to_residual, variance in self._maps:
            yield Withheld(
                reading=_windowed(reading) * scale * is_kept,
                prediction=_windowed(reading - np.matvec(to_residual, reading)) * scale * is_kept,
                expected_share=_from_line_0(variance / self._model[1][regime]) * is_kept,
                noise_power=_from_line_0(np.matvec(abs(to_residual) ** 2, noise_power)) * scale**2 * is_kept,
            )

    @cached_property
    def _model(self) -> tuple[Complexes, Floats, Floats]:
        """P (regimes, lines, channels, channels), the diagonal of S, and log |S| summed over the lines."""
        space = self._space
        identity, observation = eye_array(len(space.transition)), space.observation.T.astype(complex)
        spectra = []
        for z in np.exp(2j * np.pi * np.arange(1, self._lines + 1) / self._rows):
            response = splu((z * identity - space.sparse_transition.T).tocsc()).solve(observation).T
            driven = response.real @ space.process_noise + 1j * (response.imag @ space.process_noise)
            signal = driven @ response.conj().T
            spectra.append(signal + (1 + _SHAPE_ERROR**2 * signal) * np.eye(len(response)))
        spectrum = np.stack(spectra, axis=1)
        diagonal = np.diagonal(spectrum, axis1=-2, axis2=-1).real.copy()
        return np.linalg.inv(spectrum), diagonal, np.linalg.slogdet(spectrum[:, :-1]).logabsdet.sum(axis=1)

    def _precision_among(self, is_valid: Mask) -> tuple[Complexes, Floats]:
        """P and log |S| among each line's valid channels, by Schur complements. Others have a row of I."""
        precision, _, log_determinant = self._model
        if is_valid.all():
            self._latest = None  # It is as large as the model.
            return precision, log_determinant
        if self._latest is None or not np.array_equal(self._latest[0], is_valid):
            precision, log_determinant = precision.copy(), log_determinant.copy()
            for line in np.flatnonzero(~is_valid.all(axis=1)):
                missing, at_line = np.flatnonzero(~is_valid[line]), precision[:, line]
                among = at_line[:, missing][:, :, missing]
                at_line -= at_line[:, :, missing] @ np.linalg.solve(among, at_line[:, missing])
                at_line[:, missing], at_line[:, :, missing] = 0, 0
                at_line[:, missing, missing] = 1
                log_determinant += np.linalg.slogdet(among).logabsdet * (line < self._lines - 1)
            self._latest = is_valid, precision, log_determinant
        return self._latest[1:]


def _residual_map(precision: Complexes, grouping: Integers) -> tuple[Complexes, Floats]:
    """The rows (Pₛₛ)⁻¹ Pₛ (lines, channels, channels) of every group s, and the diagonals of (Pₛₛ)⁻¹."""
    to_residual, variance = np.zeros_like(precision), np.zeros(precision.shape[:2])
    groups = [np.flatnonzero(grouping == number) for number in np.unique(grouping)]
    for size in set(map(len, groups)):
        channels = np.array([group for group in groups if len(group) == size])
        covariance = np.linalg.inv(precision[:, channels[:, :, None], channels[:, None]])
        to_residual[:, channels] = covariance @ precision[:, channels]
        variance[:, channels] = np.diagonal(covariance, axis1=-2, axis2=-1).real
    return to_residual, variance


def _windowed(from_line_1: Complexes) -> Complexes:
    """Lines 0 to n − 1 after a Hann window, from lines 1 to n before it."""
    return hann(np.pad(from_line_1, ((1, 0), (0, 0))))[:-1]


def _from_line_0(from_line_1: Floats) -> Floats:
    return np.pad(from_line_1[:-1], ((1, 0), (0, 0)))
