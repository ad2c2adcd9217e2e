"""How the frequencies of one stretch of windows differ from those of another, and how surely."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streams.block import Floats, Mask
from streams.times import DAY_NS
from twin.tracking.environment import Learner, Response, median

_LEAST_PRESENCE = 1 / 3
_FEW_SIGHTINGS = 4  # of which one stray pole can be the median
_CLIPPED_STDS = 2.5
_SEASON_DAYS = 90

# What no fit within a week can see, as standard deviations and shares of a frequency.
_SPELL, _SPELL_WINDOWS = 4e-3, 3  # a traffic jam, a downpour or low sun, for about that many hours
_SEASONAL = 1.2e-3  # moisture and the ground's warmth
_CORRECTION_DOUBT = 0.08  # a season may not act quite as a warm week does
_UNKNOWN_C = (4.0, 12.0)  # how much the temperature differs within days, and more over a season
_SHARED, _OWN = 0.8, 0.5  # of that variance; they add up to over 1, as the split is not known


@dataclass(frozen=True, eq=False)
class Stretch:
    """The mean of some windows with the weather taken out. Arrays are (modes,) unless marked."""

    rows: slice
    level: Floats  # NaN for a mode that is seldom seen there
    variance: Floats
    sightings: Floats
    weather: Floats  # (modes, features), as each mode's sightings weigh it
    days: float  # since 1970
    blind: float  # the share of the windows with no temperature

    @property
    def windows(self) -> int:
        return int(self.rows.stop - self.rows.start)


def clipped_mean(values: Floats, weights: Floats, wander: Floats) -> tuple[Floats, Floats]:
    """Of (windows, modes), with stray poles drawn in, and its weight. NaN for a mode that is seldom seen."""
    centre, seen = median(values), weights > 0
    reach = _CLIPPED_STDS * np.sqrt(1 / np.where(seen, weights, 1) + wander**2)
    offset = np.where(seen, weights * np.minimum(np.maximum(values - centre, -reach), reach), 0).sum(axis=0)
    total, is_regular = weights.sum(axis=0) + 1e-12, seen.sum(axis=0) >= _LEAST_PRESENCE * len(values)
    return np.where(is_regular, centre + offset / total, np.nan), total


def stretch(learner: Learner, response: Response, rows: slice) -> Stretch:
    weights = learner.weights[rows] / response.scatter
    level, total = clipped_mean(learner.unexplained(response, rows), weights, response.wander)
    return Stretch(
        rows,
        level,
        1.2 / total,  # for the clipping
        (weights > 0).sum(axis=0),
        weights.T @ learner.features.values[rows] / total[:, None],
        float(learner.history.time_ns[rows].mean() / DAY_NS),
        1 - float(learner.features.has_temperature[rows].mean()),
    )


@dataclass(frozen=True, eq=False)
class Contrast:
    columns: NDArray[np.intp]  # the history's modes that it holds
    change: Floats  # (columns,), in the logarithm of frequency
    covariance: Floats  # (columns, columns), if the bridge is unchanged
    is_thin: Mask  # (columns,): it rests on few sightings

    @property
    def std(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())

    def of(self, kept: Mask) -> "Contrast":
        covariance = self.covariance[kept][:, kept]
        return Contrast(self.columns[kept], self.change[kept], covariance, self.is_thin[kept])


def contrast(response: Response, now: Stretch, then: Stretch) -> Contrast:
    apart, season = now.weather - then.weather, min(abs(now.days - then.days) / _SEASON_DAYS, 1)
    slope_variance = response.slopes[:, 0] ** 2 + response.covariance[:, 0, 0]
    unknown_c = max(now.blind, then.blind) * (_UNKNOWN_C[0] + season * _UNKNOWN_C[1])
    doubt = (
        (apart[:, None] @ response.covariance @ apart[:, :, None])[:, 0, 0]
        + (_CORRECTION_DOUBT * (apart * response.slopes).sum(axis=1)) ** 2
        + unknown_c**2 * slope_variance
        + (season * _SEASONAL) ** 2
        + _passing(response, now)
        + _passing(response, then)
    )
    change, std = now.level - then.level, np.sqrt(doubt)
    covariance = _SHARED * np.outer(std, std) + np.diag(_OWN * doubt + now.variance + then.variance)
    is_thin = np.minimum(now.sightings, then.sightings) < _FEW_SIGHTINGS
    return Contrast(np.arange(len(change)), change, covariance, is_thin).of(np.isfinite(change))


def _passing(response: Response, its: Stretch) -> Floats:
    """The variance of what comes and goes, which a longer stretch averages away."""
    spell = _SPELL * min(_SPELL_WINDOWS / its.windows, 1)
    return spell**2 + response.wander**2 * min(96 / its.windows, 1)


def strongest(found: Contrast, patterns: Floats) -> tuple[float, Floats]:
    """The pattern of change that stands out most, by how many standard deviations, and scaled to fit.

    It tries each mode alone, all together, and `patterns` (history's modes, patterns), which is also the
    shape of the result's first axis.
    """
    if found.is_thin.any():  # so that one stray pole decides nothing
        worst = np.argmax(found.is_thin * np.abs(found.change) / found.std)
        found = found.of(np.arange(len(found.change)) != worst)
    fitted, count = np.zeros(len(patterns)), len(found.change)
    if not count:
        return 0.0, fitted
    tried = np.hstack([np.ones((count, 1)), np.eye(count)[:, ~found.is_thin], patterns[found.columns]])
    # A pattern that rests on one thinly seen mode is that mode alone.
    weight = tried**2 / found.covariance.diagonal()[:, None]
    tried = tried[:, (weight * found.is_thin[:, None]).max(axis=0) <= 0.8 * weight.sum(axis=0)]
    if not tried.size:
        return 0.0, fitted
    filters = np.linalg.solve(found.covariance, tried)
    information = np.maximum((filters * tried).sum(axis=0), 1e-12)
    score = found.change @ filters
    best = np.argmax(score**2 / information)
    fitted[found.columns] = tried[:, best] * score[best] / information[best]
    return float(abs(score[best]) / np.sqrt(information[best])), fitted
