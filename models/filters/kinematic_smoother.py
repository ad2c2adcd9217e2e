"""The kinematic filter in hindsight: each estimate is revised with the readings that came after it.

The bank is merged at each step into one mean and one covariance, weighted by its members' probabilities. The
Rauch-Tung-Striebel smoother then runs back over those; `smoother_gain` has its equations.

A reading may also shift the probabilities, or be accepted as a step. Both count as process noise of that
step. Otherwise the smoother would explain them by a movement during the calm before, with a narrow error bar.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from models.arrays import Floats
from models.filters.kinematic import KinematicFilter
from models.filters.kinematic_steps import COASTING_TRANSITION, POSITION, STEP, TRANSITION
from models.filters.smoother_gain import whitening_of
from models.filters.smoothing_windows import SmoothingWindows
from models.outputs import Estimate

_STEP_BYTES, _SERIES_BYTES = 1200, 900  # what a step keeps in use, with the smoother's work


class KinematicSmoother(KinematicFilter):
    """Runs as the filter does, and keeps its steps. `revised` gives the result of each `run` again."""

    def __init__(self, like: KinematicFilter) -> None:
        self.windows = SmoothingWindows(_smooth)
        self._filtered: deque[Estimate] = deque()
        super().__init__(*like.arguments)

    def restart(self) -> None:
        self.windows.end_record()
        super().restart()

    def run(
        self, position_m: Floats, acceleration_m_s2: Floats, noise_scale: Floats | None = None
    ) -> Estimate:
        self._filtered.append(super().run(position_m, acceleration_m_s2, noise_scale))
        return self._filtered[-1]

    def revised(self) -> Estimate:
        """The result of the earliest `run` that has not been given again, once `windows` has revised it."""
        estimate = self._filtered.popleft()
        shift_m, gained_m2 = np.hsplit(self.windows.take(len(estimate.value)), 2)
        return replace(estimate, value=estimate.value + shift_m, variance=estimate.variance - gained_m2)

    def _steps(self, position_m: Floats, acceleration: Floats, noise_scale: Floats) -> NDArray[np.void]:
        steps = super()._steps(position_m, acceleration, noise_scale)
        for step in steps:
            self.windows.add(step, _STEP_BYTES + _SERIES_BYTES * len(step))
        return steps


class SmoothedKinematicFilter(KinematicFilter):
    """Stands in for the filter in a second pass over the same rows, and gives the smoother's estimates."""

    def __init__(self, smoother: KinematicSmoother) -> None:
        super().__init__(*smoother.arguments)
        self._smoother = smoother

    def run(
        self, position_m: Floats, acceleration_m_s2: Floats, noise_scale: Floats | None = None
    ) -> Estimate:
        return self._smoother.revised()


def _smooth(steps: Sequence[NDArray[np.void]]) -> Floats:
    """For each step, the shift of each series, and then the variance that each has lost."""
    joined = np.array(steps, STEP)
    predicted, updated, reweighting, was_measured, follows_on = (
        joined[name] for name in ("predicted", "updated", "reweighting", "was_measured", "follows_on")
    )
    predicted[follows_on, :, 1:] += _unexpected(reweighting[follows_on], predicted[follows_on, :, 1:])
    covariance, next_covariance = updated[:-1, ..., 1:], predicted[1:, ..., 1:]
    transition = np.where(was_measured[1:, :, None, None], TRANSITION, COASTING_TRANSITION)
    whitening = whitening_of(np.where(follows_on[1:, :, None, None], next_covariance, np.eye(3)))
    gains = follows_on[1:, :, None, None] * (covariance @ transition.mT @ whitening @ whitening.mT)

    # The mean and the covariance go back together: the difference from the prediction is C d, and C D Cᵀ.
    updates, changes = updated - predicted, np.zeros(updated.shape)
    for row in reversed(range(len(gains))):
        changes[row] = change = gains[row] @ (changes[row + 1] + updates[row + 1])
        changes[row, ..., 1:] = change[..., 1:] @ gains[row].mT

    share = 1 - joined["reading_share"]  # A precise sensor's own reading stays.
    variance_m2 = updated[..., POSITION, 1 + POSITION]
    gained_m2 = np.clip(-changes[..., POSITION, 1 + POSITION], 0, variance_m2)
    return np.hstack([share * changes[..., POSITION, 0], share**2 * gained_m2])


def _unexpected(shift: Floats, covariance: Floats) -> Floats:
    """What to add to P so that a shift d is most likely: (1 − 1 / m) d dᵀ, where m = dᵀ P⁻¹ d exceeds 1."""
    squared_distance = (np.vecmat(shift, whitening_of(covariance)) ** 2).sum(axis=1)
    share = 1 - 1 / np.maximum(squared_distance, 1)
    return np.asarray(share[:, None, None] * shift[:, :, None] * shift[:, None, :])
