"""What temperature, wind and traffic do to each frequency.

    log f = level(t) + features(weather, t) · slopes + noise

The slopes are learned only from how frequency and weather vary *within* a week, about that week's own
mean and trend. Levels are never fitted, so a slow drift cannot pass for the seasons however well the two
line up. The response is piecewise linear with a prior on each bend, so weather that has not yet been seen
keeps the prior's uncertainty.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from streams.block import Floats, Mask, Times
from streams.times import DAY_NS, HOUR_NS, WEEK_NS
from twin.tracking.history import History

REFERENCE_C = 15.0
_LAGS_H = (2.0, 12.0, 72.0)  # of a deck, of its surfacing and of concrete towers
_STUCK_WINDOWS = 6
_NOISE_FLOOR = 1e-3
_WINDOWS_PER_LESSON = 8  # what the weather leaves unexplained lasts for hours
_LEAST_IN_WEEK = 6
_SCATTER_WINDOWS, _DAY_WINDOWS = 672, 24
_LEAST_DAYS, _FIRST_WANDER, _LEAST_WANDER = 5, 1.5e-3, 7e-4
_MAD_TO_STD = 1.4826


@dataclass(frozen=True, eq=False)
class Features:
    values: Floats  # (windows, features); the first is the deck's temperature
    prior_std: Floats  # (features,), of each slope, as a share of the frequency
    has_temperature: Mask  # (windows,)


def features(history: History) -> Features:
    """Each row depends only on that window and earlier ones."""
    temperature_c = _unstuck(history.temperature_c)
    air = _held(temperature_c, REFERENCE_C)
    deck, surfacing, towers = (_lagged(history.time_ns, air, hours) for hours in _LAGS_H)
    wind = _held(history.wind_m_s, 0.0)
    activity = np.log(history.activity)
    activity = _held(activity - activity[np.isfinite(activity).argmax()], 0.0)
    day = 2 * np.pi * (history.time_ns % DAY_NS) / DAY_NS
    # Each with its prior, in per cent for each unit. Frost can stiffen surfacing and ground abruptly.
    columns = [
        (deck - REFERENCE_C, 0.1),
        *((np.maximum(deck - knot, 0), 0.015) for knot in range(15, 45, 5)),
        *((np.minimum(deck - knot, 0), 0.015) for knot in (10, 5, -10, -20)),
        *((np.minimum(each, 0), 0.3) for each in (deck, deck + 5, surfacing, towers)),
        *((each - deck, 0.03) for each in (air, surfacing, towers)),
        (wind, 0.03),
        *((np.maximum(wind - knot, 0), 0.05) for knot in (8, 14, 20, 28)),
        (activity, 0.3),
        *((np.maximum(activity - knot, 0), 0.15) for knot in (0, 0.7, 1.4, 2.5)),
        *((np.minimum(activity - knot, 0), 0.15) for knot in (-0.7, -1.4)),
        *((wave(harmonic * day), 0.1) for harmonic in (1, 2) for wave in (np.sin, np.cos)),
    ]
    values, prior_percent = zip(*columns, strict=True)
    return Features(np.column_stack(values), np.array(prior_percent) / 100, np.isfinite(temperature_c))


def _unstuck(values: Floats) -> Floats:
    rows = np.arange(len(values))
    changed = np.maximum.accumulate(np.where(np.diff(values, prepend=np.nan) != 0, rows, 0))
    return np.where(rows - changed >= _STUCK_WINDOWS, np.nan, values)


def _held(values: Floats, at_first: float) -> Floats:
    """The last known value where there is none."""
    latest = np.maximum.accumulate(np.where(np.isfinite(values), np.arange(1, len(values) + 1), 0))
    return np.asarray(np.r_[at_first, values][latest])


def _lagged(time_ns: Times, values: Floats, hours: float) -> Floats:
    step_h = np.diff(time_ns, prepend=time_ns[:1]) / HOUR_NS
    kept = np.where(step_h > 0, np.exp(-np.abs(step_h) / hours), 0)
    means, mean = [], 0.0
    for share, value in zip(kept.tolist(), values.tolist(), strict=True):
        means.append(mean := share * mean + (1 - share) * value)
    return np.array(means)


@dataclass(frozen=True, eq=False)
class Response:
    slopes: Floats  # (modes, features)
    covariance: Floats  # (modes, features, features)
    scatter: Floats  # (modes,): the variance of a window over what the identifier states
    wander: Floats  # (modes,): the standard deviation of a day's mean that nothing explains


class Learner:
    """Gives the response as it could be known at any row. Ask in rising order."""

    def __init__(self, history: History, breaks: Iterable[int] = ()) -> None:
        self.history, self.features = history, features(history)
        self.weights = np.nan_to_num(1 / (history.relative_std**2 + _NOISE_FLOOR**2))
        weeks = (history.time_ns - history.time_ns[history.run_starts]) // WEEK_NS
        begins = (np.diff(weeks, prepend=0) != 0) | (history.run_starts == np.arange(len(history)))
        self.breaks = {*np.flatnonzero(begins).tolist(), *breaks}
        modes, size = len(history.modes), len(self.features.prior_std)
        self._sums, self._summed = np.zeros((modes, size, size + 1)), 0
        self._response = self._solved(self._sums, np.ones(modes), 0)

    def unexplained(self, response: Response, rows: slice) -> Floats:
        """(rows, modes)."""
        return self.history.log_hz[rows] - self.features.values[rows] @ response.slopes.T

    def before(self, stop: int) -> Response:
        for end in sorted(each for each in self.breaks if self._summed < each <= stop):
            self._sums += self._week(slice(self._summed, end))
            self._summed = end
            self._response = self._solved(self._sums, self._response.scatter, end)
        sums = self._sums + self._week(slice(self._summed, stop))
        self._response = self._solved(sums, self._response.scatter, stop)
        return self._response

    def _week(self, rows: slice) -> Floats:
        """(modes, features, features + 1): the normal equations, less each mode's own mean and trend."""
        if rows.stop - rows.start < _LEAST_IN_WEEK:
            return np.zeros_like(self._sums)
        weights, left = self.weights[rows], self.unexplained(self._response, rows)
        stray = np.abs(left - median(left)) * np.sqrt(weights)
        scale = 3 * _MAD_TO_STD * np.fmax(median(stray), 0.3)
        weights = np.nan_to_num(weights / (1 + (stray / scale) ** 4))
        if self.features.has_temperature[rows].any():
            weights = weights * self.features.has_temperature[rows, None]

        days = (self.history.time_ns[rows] - self.history.time_ns[rows.start]) / DAY_NS
        design = np.column_stack([np.ones(len(days)), days, self.features.values[rows]])
        weighted = design.T * weights.T[:, None]
        log_hz = np.nan_to_num(self.history.log_hz[rows] - median(self.history.log_hz[rows]))
        sums = np.concatenate([weighted @ design, weighted @ log_hz.T[:, :, None]], axis=2)
        own = np.linalg.solve(sums[:, :2, :2] + 1e-6 * np.eye(2), sums[:, :2, 2:])
        return np.asarray(sums[:, 2:, 2:] - sums[:, 2:, :2] @ own)

    def _solved(self, sums: Floats, scatter: Floats, stop: int) -> Response:
        sums = sums / (_WINDOWS_PER_LESSON * scatter[:, None, None])
        covariance = np.asarray(np.linalg.inv(sums[:, :, :-1] + np.diag(self.features.prior_std**-2)), float)
        slopes = (covariance @ sums[:, :, -1:])[:, :, 0]
        response = Response(slopes, covariance, scatter, np.full(len(slopes), _FIRST_WANDER))
        days = min(stop, _SCATTER_WINDOWS) // _DAY_WINDOWS
        if not days:
            return response

        rows = slice(stop - days * _DAY_WINDOWS, stop)
        left = self.unexplained(response, rows).reshape(days, _DAY_WINDOWS, -1).swapaxes(0, 1)
        daily = median(left)
        stray = np.abs(left - daily).swapaxes(0, 1).reshape(-1, len(slopes)) * np.sqrt(self.weights[rows])
        scatter = np.fmax(np.nan_to_num(_MAD_TO_STD * median(stray), nan=1), 0.7) ** 2
        wander = response.wander
        if days >= _LEAST_DAYS:
            # From day to day, so that neither a step nor a drift can raise the bar against itself.
            wander = _MAD_TO_STD * median(np.abs(daily[2:] - daily[:-2])) / np.sqrt(2)
            wander = np.fmax(np.nan_to_num(wander, nan=_FIRST_WANDER), _LEAST_WANDER)
        return Response(slopes, covariance, scatter, wander)


def median(values: Floats) -> Floats:
    """Down the first axis, of the values that are there; NaN where none is. Quicker than NumPy's own."""
    ordered, count = np.sort(values, axis=0), (values == values).sum(axis=0, keepdims=True)
    low, high = (np.take_along_axis(ordered, each, 0)[0] for each in ((count - 1) // 2, count // 2))
    return np.asarray((low + high) / 2)
