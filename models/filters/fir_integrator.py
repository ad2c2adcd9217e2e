"""Displacement from an accelerometer alone, above a lowest frequency: a linear-phase FIR double integral.

The filter is a weighted least-squares fit: strictly to −1/ω² within the band, loosely to the same just below
it, and barely to zero further down, so that bias and drift cannot grow into displacement. A filter three
periods long cannot turn sharply, and this leaves all of its turning outside the band.
`record_ends` takes over where part of its window is missing.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, ClassVar

import numpy as np

from models.arrays import Floats, Mask, zero_where_missing
from models.averages import linear_scan
from models.filters.record_ends import integrate_incomplete
from models.windows import empty_history, slide

PERIODS_OF_DELAY = 1.5  # of the lowest frequency
_TRANSITION = 0.75  # the transition band runs from this fraction of the lowest frequency up to it
_TRANSITION_WEIGHT, _STOP_WEIGHT = 0.2, 0.01
# The movement between the lowest frequency and this multiple of it suggests how much was lost below the band.
_INNER_EDGE = 2.0
_GAIN_ERROR = 0.03
_ALIASED_FRACTION = 0.15  # of what is put back; this much may have passed the low-pass at a lower frequency
_WANTED, _ANSWERED, _WITHHELD = range(3)  # the status of a row
_SHORTEST_RUN = 0.1  # of the window; fewer unbroken rows cannot tell a bias from the movement
_REACH_ROWS = 6  # the anti-alias filter gives no value for so many rows at each end of the samples
_BATCH_CELLS = 50_000  # incomplete windows are integrated a few at a time, to bound the memory


@dataclass
class FirIntegratorState:
    """The first three fields are the rows that the next windows begin with."""

    TAG: ClassVar[str] = "LoneState"
    accelerations: Annotated[Floats, "accelerations"]
    status: Annotated[Floats, "answered"]
    out_of_band_m: Annotated[Floats, "smoothed_m"]
    variance_m2: Annotated[Floats, "doubt_m2"]  # (series,), of the band's edge and the error of gain


class FirIntegrator:
    """Integrates accelerations that arrive in pieces. Each displacement comes `delay_rows` rows late."""

    def __init__(self, noise_m_s2: Floats, lowest_hz: float, step_s: float, delay_rows: int) -> None:
        self._noise_m_s2, self._lowest_hz, self._step_s = noise_m_s2, lowest_hz, step_s
        self.delay_rows = delay_rows
        self.restart()

    def restart(self) -> None:
        series = len(self._noise_m_s2)
        self.state = FirIntegratorState(
            accelerations=empty_history(2 * self.delay_rows + 1, series),
            status=empty_history(2 * self.delay_rows + 1, series),
            out_of_band_m=empty_history(self.delay_rows + 1, series),
            variance_m2=np.zeros(series),
        )

    def run(
        self,
        acceleration_m_s2: Floats,
        out_of_band_m: Floats,
        has_estimate: Mask,
        withheld: Mask | bool = False,
    ) -> tuple[Floats, Floats] | None:
        """The delayed displacement and its variance, or None if there is none. All arrays are (rows, series).

        A row that `has_estimate` from other sensors gets NaN. What the anti-alias filter removed is put back,
        so that the peaks of a stiff bridge are not cut, and a row where that is NaN had no sample. A reading
        that was `withheld` as faulty casts doubt on its neighbours, so no window that holds one is used.
        """
        state = self.state
        windows, state.accelerations = slide(state.accelerations, acceleration_m_s2)
        # A saved state may have the statuses of only half a window.
        earlier = np.pad(state.status, ((2 * self.delay_rows - len(state.status), 0), (0, 0)))
        statuses, state.status = slide(earlier, np.where(withheld, _WITHHELD, has_estimate * _ANSWERED))
        removed_m, state.out_of_band_m = slide(state.out_of_band_m, out_of_band_m)
        is_wanted, put_back_m = statuses[:, self.delay_rows] == _WANTED, removed_m[:, 0]
        if 4 * self._lowest_hz * self._step_s > 1:  # the rate leaves no band above the lowest frequency
            return None
        in_band_m, edge_m, lacking_m2 = np.zeros((3, *is_wanted.shape))
        if is_wanted.any():
            in_band_m, edge_m = np.where(is_wanted, (self._taps @ windows).swapaxes(0, 1), 0)
            incomplete = np.argwhere(np.isnan(in_band_m) & np.isfinite(put_back_m))
            batch = max(1, _BATCH_CELLS // windows.shape[1])
            for start in range(0, len(incomplete), batch):
                row, series = incomplete[start : start + batch].T
                known = _run_at_the_centre(np.isfinite(windows[row, :, series]))
                is_usable = known.mean(axis=1) >= _SHORTEST_RUN
                is_usable &= (statuses[row, :, series] != _WITHHELD).all(axis=1)
                row, series, known = row[is_usable], series[is_usable], known[is_usable]
                if len(row):
                    (in_band_m[row, series], edge_m[row, series]), lacking_m2[row, series] = (
                        integrate_incomplete(
                            windows[row, :, series], known, self._taps, self._noise_m_s2[series], self._step_s
                        )
                    )

        decay = float(np.exp(-self._step_s * self._lowest_hz))
        error_m2 = zero_where_missing(edge_m**2 + (_GAIN_ERROR * in_band_m) ** 2)
        # Vibration that is partly in the band and partly put back is near the Nyquist frequency, of the grid
        # or of a slow accelerometer. Neither part is exact there.
        error_m2 += zero_where_missing(np.minimum(in_band_m**2, put_back_m**2))
        mean_error_m2 = linear_scan(decay, (1 - decay) * error_m2, state.variance_m2)
        state.variance_m2 = mean_error_m2[-1].copy()
        value_m = np.where(is_wanted, in_band_m + put_back_m, np.nan)
        if np.isnan(value_m).all():
            return None
        noise_m2 = self._noise_m_s2**2 * np.sum(self._taps[0] ** 2)
        return value_m, mean_error_m2 + (_ALIASED_FRACTION * put_back_m) ** 2 + noise_m2 + lacking_m2

    def finish(self) -> tuple[Floats, Floats] | None:
        """Ends the record and restarts. Returns what `run` would for the last `delay_rows` rows."""
        missing = np.full((self.delay_rows, len(self._noise_m_s2)), np.nan)
        is_waiting = np.isfinite(self.state.out_of_band_m).any()
        integrated = self.run(missing, missing, np.zeros(missing.shape, bool)) if is_waiting else None
        self.restart()
        return integrated

    @property
    def _taps(self) -> Floats:
        return integrator_taps(self._lowest_hz, self._step_s, self.delay_rows)


def _run_at_the_centre(present: Mask) -> Mask:
    """The unbroken run of rows that holds the centre of each window (windows, rows), or nearly reaches it."""
    distance = np.abs(np.arange(present.shape[1]) - present.shape[1] // 2)
    nearest = np.where(present, distance, np.inf).argmin(axis=1)[:, None]
    run = np.cumsum(~present, axis=1)
    return np.asarray(
        present & (run == np.take_along_axis(run, nearest, axis=1)) & (distance[nearest] <= _REACH_ROWS)
    )


@lru_cache(maxsize=256)  # a long filter takes seconds to design, and each new model version needs it again
def integrator_taps(lowest_hz: float, step_s: float, half_length: int) -> Floats:
    """The taps (2, 2 × half_length + 1) for the displacement, and for its part near the band's edge."""
    whole, inner = (_design(edge * lowest_hz, step_s, half_length) for edge in (1, _INNER_EDGE))
    taps = np.array([whole, whole - inner])
    taps.flags.writeable = False
    return taps


def _design(lowest_hz: float, step_s: float, half_length: int) -> Floats:
    nyquist_hz = 0.5 / step_s
    frequency_hz = np.unique(
        np.r_[np.linspace(0, nyquist_hz, 3 * half_length), np.linspace(0, 4 * lowest_hz, 200)]
    )
    frequency_hz = frequency_hz[frequency_hz <= nyquist_hz]
    omega, ratio = 2 * np.pi * frequency_hz, frequency_hz / lowest_hz
    wanted = np.where(ratio >= _TRANSITION, -1 / np.maximum(omega, omega[1]) ** 2, 0)
    weight = np.select(
        [ratio >= 1, ratio >= _TRANSITION], [ratio, _TRANSITION_WEIGHT * ratio**2], _STOP_WEIGHT
    )
    weight *= np.sqrt(np.gradient(omega))
    # cos − 1 makes the taps sum to zero, and their symmetry then removes a steady drift too.
    response = 2 * (np.cos(np.outer(omega * step_s, np.arange(1, half_length + 1))) - 1)
    one_side = np.linalg.lstsq(response * weight[:, None], wanted * weight)[0]
    return np.asarray(np.r_[one_side[::-1], -2 * one_side.sum(), one_side])
