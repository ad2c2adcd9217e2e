"""Averages the windows of a series over periods of six hours, which are the steps of the change detector."""

from dataclasses import dataclass

import numpy as np

from fem.modal import Floats
from fem.tracking.features import features
from fem.tracking.observations import FeatureSeries
from fem.tracking.robust_averages import median
from fem.tracking.times import HOUR_NS, Times

PERIOD_NS = 6 * HOUR_NS
_SINGLE_WINDOWS = 3  # The first windows are periods of their own, so that two short records can be compared.
NOISE_FLOOR = 1e-3  # No window's value is taken to be more precise than this share.
_WEATHER_IN_PERIOD = 3e-3  # the standard deviation by which the weather moves a value within a period
_OUTLIER_STDS = 3.0
_PRIOR_WINDOWS, _LEAST_NOISE_FACTOR = 12, 0.5
_NEIGHBOURS_NS = 36 * HOUR_NS  # Daily values lie further apart, and the weather would pass for their noise.


@dataclass(frozen=True, eq=False)
class Periods:
    """The robust means of each period. Arrays are (periods,) unless marked."""

    starts: Times  # the first row
    stops: Times  # the row after the last
    elapsed_h: Floats  # since the first period; a step back in time counts like one forward
    values: Floats  # (periods, features), NaN where a feature is missing
    variance: Floats  # (periods, features), from the scatter of single windows; infinite where it is missing
    counts: Floats  # (periods, features): how many windows had the feature
    regressors: Floats  # (periods, features, regressors), averaged with each feature's own weights
    prior_std: Floats  # (regressors,)
    per_degree: Floats  # (periods, regressors)
    without_temperature: Floats  # the share of the windows; this and the rest are as in `Features`
    gap_effect: Floats
    frost_c: Floats
    unseen_c: Floats

    def __len__(self) -> int:
        return len(self.starts)


def periods_of(series: FeatureSeries) -> Periods:
    """Averages the series. Each period depends only on its own windows and on earlier ones."""
    time_ns, weather = series.time_ns, features(series)
    is_first = np.r_[True, (np.diff(time_ns // PERIOD_NS) != 0) | (np.diff(time_ns) <= 0)]
    is_first[:_SINGLE_WINDOWS] = True
    starts, period = np.flatnonzero(is_first), is_first.cumsum() - 1
    lengths = np.diff(starts, append=len(time_ns))

    def tabulated(values: Floats, padding: float) -> Floats:
        """Returns (periods, windows of a period, columns)."""
        table = np.full((len(starts), lengths.max(), values.shape[1]), padding)
        table[period, np.arange(len(period)) - starts[period]] = values
        return table

    def mean(values: Floats) -> Floats:
        return np.asarray((np.add.reduceat(values, starts).T / lengths).T)

    stated_variance = np.where(np.isnan(series.values), np.nan, series.std**2 + NOISE_FLOOR**2)
    variance = tabulated(stated_variance * _noise_factor(series, stated_variance) ** 2, np.nan)
    values = tabulated(series.values, np.nan)
    departure = values - median(values.swapaxes(0, 1))[:, None]
    outlying = departure**2 / (_OUTLIER_STDS**2 * (variance + _WEATHER_IN_PERIOD**2))
    weights = np.nan_to_num(1 / (variance * (1 + outlying**2)))
    total = weights.sum(axis=1)
    shares = weights / np.where(total > 0, total, 1)[:, None]
    has_temperature = tabulated(weather.has_temperature[:, None].astype(float), np.nan)[:, :, 0]
    return Periods(
        starts,
        starts + lengths,
        np.abs(np.diff(time_ns[starts], prepend=time_ns[0])).cumsum() / HOUR_NS,
        np.where(total > 0, (shares * np.nan_to_num(values)).sum(axis=1), np.nan),
        np.divide(1, total, out=np.full_like(total, np.inf), where=total > 0),
        (weights > 0).sum(axis=1).astype(float),
        shares.swapaxes(1, 2) @ tabulated(np.c_[weather.slow_values, weather.values], 0.0),
        np.r_[weather.slow_prior_std, weather.prior_std],
        mean(np.c_[np.zeros_like(weather.slow_values), weather.per_degree]),
        np.clip(1 - 2 * np.nanmean(has_temperature, axis=1), 0, 1),  # Every other reading is enough.
        mean(weather.gap_effect),
        mean(weather.frost_c),
        mean(weather.unseen_c),
    )


def _noise_factor(series: FeatureSeries, stated_variance: Floats) -> Floats:
    """Returns the real scatter of each value over the stated one, from the windows up to its own.

    It is the mean absolute second difference of a feature's successive values, in which the weather nearly
    cancels. They need not lie in successive windows, since a track of spurious poles is seldom observed.
    """
    ratio = np.full_like(stated_variance, np.nan)
    for feature, is_seen in enumerate(np.isfinite(stated_variance).T):
        rows, time_ns = np.flatnonzero(is_seen), series.time_ns[is_seen]
        values, variance = series.values[rows, feature], stated_variance[rows, feature]
        std = np.sqrt(variance[2:] + 4 * variance[1:-1] + variance[:-2])
        are_close = np.abs(time_ns[2:] - time_ns[:-2]) <= _NEIGHBOURS_NS
        ratio[rows[2:], feature] = np.where(are_close, np.abs(np.diff(values, 2)) / std, np.nan)
    ratio *= np.sqrt(np.pi / 2)
    factor = (_PRIOR_WINDOWS + np.nancumsum(ratio, axis=0)) / (_PRIOR_WINDOWS + np.isfinite(ratio).cumsum(0))
    return np.asarray(np.maximum(factor, _LEAST_NOISE_FACTOR))
