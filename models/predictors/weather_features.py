"""The BNN's inputs: what wind, weather and the clock say about the slow displacement."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from models.arrays import Floats, Integers
from models.averages import SLOW_S, ExponentialAverage
from models.predictors.metadata import LastWeather

DAY_S = 86400.0
WEEK_S = 7 * DAY_S
# A deck follows the air within hours, and concrete towers more slowly.
_LAG_HALF_LIVES_H = (1.0, 3.0, 9.0)
# The daily and weekly cycles, as groups of harmonics of the week. Each group is used only with a record long
# enough to separate it from the weather.
# The harmonics next to a daily one let the daily cycle differ at the weekend, in any time zone.
_CYCLES = (
    (3 * DAY_S, (7, 14)),
    (2 * WEEK_S, (1, 2)),
    (3 * DAY_S, (21, 28)),
    (2 * WEEK_S, (3, 4)),
    (2 * WEEK_S, (5, 6, 8, 9)),
    (2 * WEEK_S, (12, 13, 15, 16)),
    (2 * WEEK_S, (19, 20, 22, 23)),
)
_HARMONICS = np.concatenate([np.tile(harmonics, 2) for _, harmonics in _CYCLES])
_PHASES = np.concatenate([np.repeat([0, np.pi / 2], len(harmonics)) for _, harmonics in _CYCLES])

Role = Literal["along", "across", "lift", "level", "lag"]


@dataclass(frozen=True)
class Feature:
    """An exponential average of one channel, by its role.

    For the wind "along" and "across" the bridge it is the average of v|v|, and for "lift" that of v². A
    "level" is the average of the channel itself, and a "lag" is the channel less that average.
    """

    column: int
    role: Role
    time_constant_s: float = SLOW_S


class WeatherFeatures:
    """Turns readings into features: first the `measured` ones, and then sines and cosines of the clock.

    The names of `channels` end in .x or .y for wind, or in .temperature, .humidity or .pressure.
    """

    def __init__(self, channels: Sequence[str]) -> None:
        self.measured = [
            feature for column, name in enumerate(channels) for feature in _features(column, name)
        ]
        self.names = tuple(
            (channels[feature.column], feature.role, feature.time_constant_s) for feature in self.measured
        )
        self.names += tuple(("clock", "level", float(n)) for n in range(len(_HARMONICS)))
        roles = np.array([feature.role for feature in self.measured])
        self._is_drag, self._is_lift = np.isin(roles, ["along", "across"]), roles == "lift"
        self._is_lag = roles == "lag"
        self._columns = np.array([feature.column for feature in self.measured], int)
        self._time_constants_s = np.array([feature.time_constant_s for feature in self.measured])
        self.state = ExponentialAverage.empty(len(self.measured))

    def resume(self, last: LastWeather | None) -> None:
        """Carries on from the averages at the end of training, if there are any."""
        if last:
            self.state = ExponentialAverage(last.mean, last.imputed_fraction, np.array(last.latest_ns))

    def columns(self, *roles: Role) -> list[int]:
        """The columns of the measured features that have one of these roles."""
        return [index for index, feature in enumerate(self.measured) if feature.role in roles]

    @property
    def groups(self) -> list[list[int]]:
        """The sets of measured columns that a model may take.

        A lagged temperature is taken only with the present one, without which it would miss the seasons.
        """
        level = {
            feature.column: index for index, feature in enumerate(self.measured) if feature.role == "level"
        }
        return [
            [level[feature.column], index] if feature.role == "lag" else [index]
            for index, feature in enumerate(self.measured)
        ]

    @property
    def cycles(self) -> list[tuple[float, list[int]]]:
        """The length of record that each group of the clock needs, and the group's columns."""
        edges = len(self.measured) + np.cumsum([0, *(2 * len(harmonics) for _, harmonics in _CYCLES)])
        return [
            (needed_s, list(range(*span)))
            for (needed_s, _), span in zip(_CYCLES, pairwise(edges), strict=True)
        ]

    def update(self, time_ns: Integers, readings: Floats, with_clock: bool = True) -> tuple[Floats, Floats]:
        """The features of `readings` (rows, channels), and the fraction of each that is imputed."""
        now, is_lag = readings.take(self._columns, axis=1), self._is_lag
        source = now * np.where(self._is_drag, np.abs(now), np.where(self._is_lift, now, 1))
        mean, imputed_fraction = self.state.update(time_ns, source, self._time_constants_s)
        features, imputed_fraction = np.where(is_lag, now - mean, mean), imputed_fraction * is_lag
        if not with_clock:
            return features, imputed_fraction
        weeks = time_ns[:, None] % int(WEEK_S * 1e9) / (WEEK_S * 1e9)
        clock = np.sin(2 * np.pi * _HARMONICS * weeks + _PHASES)
        return np.hstack([features, clock]), np.hstack([imputed_fraction, np.zeros(clock.shape)])


def _features(column: int, channel: str) -> list[Feature]:
    match channel.rpartition(".")[2]:
        case "x":
            return [Feature(column, "along")]
        case "y":
            return [Feature(column, "across"), Feature(column, "lift")]
        case "temperature":
            lags = [Feature(column, "lag", hours * 3600 / np.log(2)) for hours in _LAG_HALF_LIVES_H]
            return [Feature(column, "level"), *lags]
        case _:
            return [Feature(column, "level")]
