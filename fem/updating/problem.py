"""What every method minimises: the squared misfit, plus the squared departure from the prior."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from fem.modal import Floats
from fem.updating.misfit import STEP, Evaluation, Misfit

_STILL_LINEAR = 0.05  # a Jacobian serves until a factor has moved by this much
_PARALLEL_SOLVES = 2


@dataclass(frozen=True)
class Parameter:
    """A factor on the structure. Its prior is log-normal about 1."""

    name: str
    uncertainty: float
    bounds: tuple[float, float]


class OutOfSolves(Exception):
    """The search has used all the FE solves that it may."""


class Problem:
    """The cost |r(x)|² + |x|², where r is the misfit, over the `chosen` parameters. The others stay at 1.

    Each x is the logarithm of a factor, in standard deviations of its prior.
    """

    def __init__(
        self,
        misfit: Misfit,
        parameters: Sequence[Parameter],
        chosen: Sequence[int],
        most_solves: float = np.inf,
    ) -> None:
        self.size, self.most_solves = len(chosen), most_solves
        self._misfit = misfit
        self._chosen = list(chosen)
        self._count = len(parameters)
        self.scale = np.array([parameters[index].uncertainty for index in chosen])
        self.lower, self.upper = np.log([parameters[index].bounds for index in chosen]).T / self.scale
        self.best, self._least_cost = np.zeros(self.size), np.inf
        self._linearised: tuple[Floats, Floats] | None = None
        self.cost(self.best)

    @property
    def solves_left(self) -> float:
        return self.most_solves - self._misfit.solves

    def evaluate(self, point: Floats) -> Evaluation:
        logs = np.zeros(self._count)
        logs[self._chosen] = point * self.scale
        if self.solves_left < 1 and not self._misfit.is_cached(logs):
            raise OutOfSolves
        return self._misfit(logs)

    def residuals(self, point: Floats) -> Floats:
        """Returns the measurements' residuals and then the prior's, and keeps the best point so far."""
        residuals = np.concatenate([self.evaluate(point).residuals, point])
        if (cost := float(residuals @ residuals)) < self._least_cost:
            self.best, self._least_cost = point.copy(), cost
        return residuals

    def cost(self, point: Floats) -> float:
        return float(np.sum(self.residuals(point) ** 2))

    def jacobian(self, point: Floats) -> Floats:
        """Returns the Jacobian of `residuals`, by one-sided finite differences."""
        steps = STEP / self.scale * np.where(point + STEP / self.scale > self.upper, -1, 1)
        here = self.evaluate(point).residuals
        # Near the limit the solves go singly, so as not to pass it.
        with ThreadPoolExecutor(_PARALLEL_SOLVES if self.solves_left >= self.size else 1) as pool:
            moved = pool.map(self.evaluate, point + np.diag(steps))
            changes = np.column_stack([evaluation.residuals - here for evaluation in moved])
        self._linearised = point.copy(), np.vstack([changes / steps, np.eye(self.size)])
        return self._linearised[1]

    def nearby_jacobian(self, point: Floats) -> Floats:
        """Reuses the last Jacobian if its point is near enough, which saves a solve for each parameter."""
        if self._linearised and np.all(np.abs(point - self._linearised[0]) * self.scale < _STILL_LINEAR):
            return self._linearised[1]
        return self.jacobian(point)

    def gradient(self, point: Floats) -> Floats:
        return 2 * self.residuals(point) @ self.jacobian(point)
