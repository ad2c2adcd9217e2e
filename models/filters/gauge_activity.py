"""Measures the gauges' white noise, and how far loads move them, in a window around each period.

`models.filters.gauge_zeros` reads the zeros at the middle of that window.
"""

import math
from typing import NamedTuple

import numpy as np

from models.arrays import Floats
from streams.compiled import compiled

FEWEST_PERIODS = 4  # that can tell a zero from a load
NOISE_MARGIN = 3.0  # times the noise of the quietest seconds; so much is not yet activity


class Windowing(NamedTuple):
    period_rows: int
    window_periods: int
    lag_periods: int  # readings that lie so far apart carry unrelated loads
    forgetting: float  # of the least noise, in one period
    white_limits: Floats  # (2, gauges), the least and the most noise that a period's mean may have
    load_shape: Floats  # C (gauges, gauges), the covariance of the strains of loads, with a trace of 1


class Activity(NamedTuple):
    """Arrays are (periods, gauges), for the window that ends with each period."""

    reading: Floats  # the mean of the middle period. Where that is NaN, the last three are 0.
    white: Floats  # the variance of the noise in one period's mean
    slow: Floats  # the semivariance of the means at the lag, less the noise
    lag_periods: Floats  # of that
    vibration: Floats  # the variance within the periods, less the noise
    shared: Floats  # (periods,), the multiple of C that best fits the covariances between the gauges' means


def moments_of(readings: Floats) -> Floats:
    """The mean and the variance (periods, 2, gauges) of the `readings` (periods, rows, gauges) that exist."""
    readings = np.ascontiguousarray(readings.mT)
    present = np.isfinite(readings)
    count = present.sum(axis=2)
    count = np.where(count, count, np.nan)
    mean = np.where(present, readings, 0).sum(axis=2) / count
    deviations = np.where(present, readings - mean[..., None], 0)
    return np.stack([mean, np.vecdot(deviations, deviations) / count], axis=1).copy()


def activity_of(windowing: Windowing, moments: Floats, periods: int, white: Floats) -> Activity:
    """The activity in the last `periods` of the `moments`. Before them the noise was `white` (gauges,)."""
    activity = Activity._make([*np.zeros((5, periods, len(white))), np.zeros(periods)])
    _measure(windowing, moments, white.copy(), activity)
    return activity


@compiled
def _measure(windowing: Windowing, moments: Floats, white: Floats, activity: Activity) -> None:
    for period in range(len(activity.reading)):
        stop = len(moments) - len(activity.reading) + period + 1
        window = moments[max(stop - windowing.window_periods, 0) : stop]
        lag = min(windowing.lag_periods, max(len(window) // 2, 1))
        activity.shared[period] = _shared_variance(window, windowing.load_shape)
        for gauge in range(len(white)):
            # The noise is the least that the means have lately varied from one period to the next (minimum
            # statistics). A few periods may be quiet by chance, so that is remembered only of whole windows.
            if len(window) >= FEWEST_PERIODS:
                is_whole = len(window) == windowing.window_periods
                least = white[gauge] / windowing.forgetting if is_whole else math.inf
                measured = _semivariance(window, gauge, 1)
                least = measured if measured < least else least
                lowest, highest = windowing.white_limits[0, gauge], windowing.white_limits[1, gauge]
                white[gauge] = min(max(least, lowest), highest)
            activity.white[period, gauge], idle = white[gauge], NOISE_MARGIN * white[gauge]
            activity.reading[period, gauge] = window[len(window) // 2, 0, gauge]
            if math.isnan(activity.reading[period, gauge]):
                continue
            semivariance, total, count = _semivariance(window, gauge, lag), 0.0, 0
            if not math.isnan(semivariance):
                activity.slow[period, gauge], activity.lag_periods[period, gauge] = semivariance - idle, lag
            for each in range(len(window)):
                if not math.isnan(window[each, 1, gauge]):
                    total, count = total + window[each, 1, gauge], count + 1
            activity.vibration[period, gauge] = total / count - idle * windowing.period_rows


@compiled
def _shared_variance(window: Floats, load_shape: Floats) -> float:
    """Noise and drift add nothing to it, so it shows loads on a deck that is never quiet."""
    periods, _, gauges = window.shape
    deviations, overlap, square = np.zeros((gauges, periods)), 0.0, 0.0
    for gauge in range(gauges):
        total, count = 0.0, 0
        for period in range(periods):
            if not math.isnan(window[period, 0, gauge]):
                total, count = total + window[period, 0, gauge], count + 1
        for period in range(periods):
            if not math.isnan(window[period, 0, gauge]):
                deviations[gauge, period] = window[period, 0, gauge] - total / count
        for other in range(gauge):
            for period in range(periods):
                is_read = not math.isnan(window[period, 0, gauge] + window[period, 0, other])
                square += load_shape[gauge, other] ** 2 * is_read
                overlap += load_shape[gauge, other] * deviations[gauge, period] * deviations[other, period]
    return overlap / square if square else 0.0


@compiled
def _semivariance(window: Floats, gauge: int, lag: int) -> float:
    """Half the mean square of the change of a gauge's mean over `lag` periods, or NaN."""
    total, count = 0.0, 0
    for period in range(lag, len(window)):
        change = window[period, 0, gauge] - window[period - lag, 0, gauge]
        if not math.isnan(change):
            total, count = total + change**2, count + 1
    return total / count / 2
