"""Adapts the prior variance of groups of slow states, such as multipath or standing loads, to the readings.

This is variance component estimation (Helmert, 1907). With the states in units of their prior standard
deviation, their estimate x has the covariance M = I − P if that prior is right. So the ratio

    r = xᵀ x / tr M

has the mean 1 and the variance 2 tr M² / (tr M)². A group's level multiplies its prior variance. It is raised
by the factor r as soon as r is too large to be chance, and halved, down to 1, when r has long been low.

The gauges' white noise and their recent drift have levels too, which `models.filters.gauge_zeros` measures.
Without them, gauges that are worse than the site file says would pass for heavy traffic.
"""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np

from models.arrays import Floats
from models.statespace.assembly import ModalSystem
from models.statespace.system import StateSpace

_PERIOD_S = 10.0  # between two tests
_CHANCE_SIGMAS = 4.0  # r is skewed and is tested often, so usual sensors pass three sigmas now and then
_LEAST_RAISE, _MOST_RAISE = 2.0, 16.0  # each change costs new Kalman gains
_HIGHEST_LEVEL = 1e5
_LARGEST_SIGMAS = 4.0  # a state counts for at most this, so that one false sensor does not blame its kind
_MEMORY_PERIODS, _LOW_RATIO = 60, 0.6
GAUGE_NOISE, RECENT_DRIFT = "gauge_noise", "recent_drift"


@dataclass
class SlowLevelsState:
    TAG: ClassVar[str] = "SlowLevelsState"
    levels: Annotated[dict[str, float], "levels"]  # by group; one that is missing has the level 1
    mean_ratios: Annotated[dict[str, float], "mean_ratios"]  # r since the level last changed, fading from 1
    steps: Annotated[int, "steps"] = 0  # since the last test

    @property
    def is_raised(self) -> bool:
        return any(level > 1 for level in self.levels.values())


class SlowLevels:
    """The states of each of the system's `slow_groups` must be independent, and alike in every regime."""

    def __init__(self, system: ModalSystem) -> None:
        self._space, self._groups, self._gauges = system.space, system.slow_groups, system.gauge_channels
        drift = system.blocks["recent_drift"]
        self._scaled = self._groups | {RECENT_DRIFT: np.arange(drift.start, drift.stop)}
        self.period_steps = max(round(_PERIOD_S / system.step_s), 1)

    def space_at(self, levels: dict[str, float]) -> StateSpace:
        """The system whose groups have these levels."""
        if all(level == 1 for level in levels.values()):
            return self._space
        prior, process_noise = self._space.prior.copy(), self._space.process_noise.copy()
        for name, states in self._scaled.items():
            prior[:, states, states] *= levels.get(name, 1)
            process_noise[:, states, states] *= levels.get(name, 1)
        noise = self._space.observation_noise.copy()  # in units of each channel's stated white noise
        noise[:, self._gauges, self._gauges] += levels.get(GAUGE_NOISE, 1) - 1
        return replace(self._space, prior=prior, process_noise=process_noise, observation_noise=noise)

    def test(
        self, state: SlowLevelsState, mean: Floats, covariance: Floats, measured: dict[str, float]
    ) -> bool:
        """Tests each group on one regime's mean and covariance, and says whether a level has changed.

        `measured` has the levels that are known from elsewhere.
        """
        before = state.levels
        for name, level in measured.items():
            if not 1 / _LEAST_RAISE < level / before.get(name, 1.0) < _LEAST_RAISE:
                state.levels = state.levels | {name: level}
        for name, states in self._groups.items():
            level = before.get(name, 1.0)
            std = np.sqrt(level * self._space.prior[0, states, states])
            expected = np.eye(len(states)) - covariance[np.ix_(states, states)] / np.outer(std, std)
            if (trace := expected.trace()) < 1e-6:  # nothing observes the group
                continue
            squares = np.minimum((mean[states] / std) ** 2, _LARGEST_SIGMAS**2 * expected.diagonal())
            ratio = float(squares.sum() / trace)
            mean_ratio = state.mean_ratios.get(name, 1.0)
            mean_ratio += (ratio - mean_ratio) / _MEMORY_PERIODS
            if ratio > max(1 + _CHANCE_SIGMAS * np.sqrt(2 * np.sum(expected**2)) / trace, _LEAST_RAISE):
                level = min(level * min(ratio, _MOST_RAISE), _HIGHEST_LEVEL)
            elif mean_ratio < _LOW_RATIO:
                level = max(level / _LEAST_RAISE, 1.0)
            if level != before.get(name, 1.0):
                state.levels, mean_ratio = state.levels | {name: level}, 1.0
            state.mean_ratios = state.mean_ratios | {name: mean_ratio}
        return state.levels != before
