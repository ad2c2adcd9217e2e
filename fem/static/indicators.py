"""Condenses the static features into one indicator for each way in which they may change.

The errors of a shape's channels go together, since a neighbouring mode or a lorry in another lane moves them
all. So each signature s gets a matched filter w = Σ⁻¹ s, where Σ is the covariance of two days' mean: the
scatter that successive windows show, and errors that no averaging removes.
"""

from collections.abc import Sequence

import numpy as np

from fem.modal import Floats
from fem.static.history import Departures, ShapeHistory

# These errors last: that of each sensor's gain, and each feature's own in a mode and under traffic, whose
# lanes and speeds change from week to week.
_GAIN_STD, _MODE_STD, _TRAFFIC_STD = 2.5e-3, 1e-3, 1e-2
_LASTING_SHARE = 0.1  # of the scatter of single windows, as a standard deviation
_WINDOWS = 48
_OUTLIER_STDS = 4.0
_ALIKE = 0.95  # Of two indicators with this correlation, one is enough.
_LEAST_SEEN = 0.3  # of a signature, in a window that lacks some features


def gain_signatures(departures: Sequence[Departures]) -> Floats:
    """Returns how the features move for each unit of a channel's gain, (features, channels)."""
    step = 0.01
    moved = [each.of(each.usual.values * (1 + step * np.eye(len(each.is_used)))) for each in departures]
    return np.hstack(moved).T / step


class Indicators:
    """The features are those of each of the `histories` in turn, measured by its `departures`."""

    def __init__(self, departures: Sequence[Departures], histories: Sequence[ShapeHistory]) -> None:
        pairs = list(zip(departures, histories, strict=True))
        self._values = np.hstack([each.of(history.values) for each, history in pairs])
        self._std = np.hstack([each.std_of(history) for each, history in pairs])
        self._scatter, gains = _scatter(self._values), _GAIN_STD * gain_signatures(departures)
        own_std = np.repeat(
            [_TRAFFIC_STD if each.usual.band_hz else _MODE_STD for each in departures],
            [each.is_used.sum() for each in departures],
        )
        self._lasting = gains @ gains.T + np.diag(own_std**2) + _LASTING_SHARE**2 * self._scatter

    def of(self, signatures: Floats) -> tuple[Floats, Floats]:
        """Returns the indicators (windows, indicators) of the distinct signatures, and their deviations.

        Each is scaled so that its lasting error is that of one sensor's gain.
        """
        signatures = signatures[:, np.abs(signatures).max(axis=0) > 1e-9]
        weights = np.linalg.solve(self._lasting + self._scatter / _WINDOWS, signatures)
        overlap = weights.T @ signatures
        is_alike = overlap**2 > _ALIKE**2 * np.outer(overlap.diagonal(), overlap.diagonal())
        kept: list[int] = []
        for number, alike in enumerate(is_alike):
            if not alike[kept].any():
                kept.append(number)
        weights, signatures = weights[:, kept], signatures[:, kept]
        weights *= _GAIN_STD / np.sqrt(np.sum(weights * (self._lasting @ weights), axis=0))

        seen = np.isfinite(self._values) @ (weights * signatures) / np.sum(weights * signatures, axis=0)
        seen[seen < _LEAST_SEEN] = np.nan
        # A missing feature counts at its recent level, or else a sensor that fails would undo a known change.
        levels = _recent_levels(self._values)
        values = levels @ weights + np.nan_to_num(self._values - levels) @ weights / seen
        stated = np.sqrt(np.nan_to_num(self._std) ** 2 @ weights**2) / seen
        # The stated deviations rank the windows. Their size comes from the differences between those.
        steps = np.abs(np.diff(values, axis=0)) / np.hypot(stated[1:], stated[:-1]).clip(min=1e-12)
        factor = np.sqrt(np.pi / 2) * np.nansum(steps, axis=0) / np.isfinite(steps).sum(axis=0).clip(min=1)
        return values, stated * factor

    def change(self, before: slice, after: slice) -> tuple[Floats, Floats]:
        """Returns each feature's change between these windows, or NaN, and the covariance of that."""
        spans = [np.ma.masked_invalid(self._values[rows]) for rows in (before, after)]
        first, second = (span.mean(axis=0).filled(np.nan) for span in spans)
        share = np.sqrt(sum(1 / span.count(axis=0).clip(min=1) for span in spans))
        return second - first, self._lasting + np.outer(share, share) * self._scatter


def _recent_levels(values: Floats) -> Floats:
    """Returns for each window the mean of each feature's last `_WINDOWS` values, or 0 before its first."""
    levels = np.zeros_like(values)
    for feature, is_seen in enumerate(np.isfinite(values).T):
        sums, stops = np.r_[0, values[is_seen, feature].cumsum()], is_seen.cumsum()
        starts = np.maximum(stops - _WINDOWS, 0)
        levels[:, feature] = (sums[stops] - sums[starts]) / np.maximum(stops - starts, 1)
    return levels


def _scatter(values: Floats) -> Floats:
    """Returns the covariance of single windows from their differences, which a lasting change hardly enters.

    The fewer windows there are for each feature, the less their correlation is trusted.
    """
    steps = np.diff(values, axis=0)
    counts = np.isfinite(steps).sum(axis=0).clip(min=1)
    steps = np.nan_to_num(steps)
    limit = _OUTLIER_STDS * np.sqrt(np.sum(steps**2, axis=0) / counts)
    steps = steps.clip(-limit, limit) / np.sqrt(2 * counts)
    covariance = steps.T @ steps
    return np.asarray(covariance + np.diag(covariance.diagonal() * len(counts) / counts))
