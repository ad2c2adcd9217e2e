"""What the data can say of the parameters.

A Jacobian is (residuals, parameters): each residual in its standard deviations, for one of the prior's.
"""

import numpy as np
from scipy.sparse.csgraph import connected_components

from fem.modal import Floats

_Z_95 = 1.96
_LEAST_EFFECT = 0.5  # in standard deviations of the data
_LEAST_LINK = 0.15


def choose(jacobian: Floats, residuals: Floats, most: int) -> list[int]:
    """Of the parameters that move the modes, each time the one that explains most of what is left.

    Sensitivity alone would pass over a lesser parameter even when it is the one that has changed.
    """

    def least_cost(columns: list[int]) -> float:
        spread = np.eye(len(residuals)) + jacobian[:, columns] @ jacobian[:, columns].T
        return float(residuals @ np.linalg.solve(spread, residuals))

    effect = np.linalg.norm(jacobian, axis=0)
    left = np.flatnonzero(effect >= min(_LEAST_EFFECT, effect.max())).tolist()
    chosen: list[int] = []
    while left and len(chosen) < most:
        chosen.append(left.pop(int(np.argmin([least_cost([*chosen, index]) for index in left]))))
    return sorted(chosen)


def intervals(jacobian: Floats, residuals: Floats, point: Floats, misfit_ratio: float) -> Floats:
    """(2, parameters): the ends of each 95 % interval, from the posterior linearised at `point`.

    It is the posterior of all the parameters, fitted or not, since a fit takes up whatever is wrong in those
    left at 1. A misfit larger than the stated errors explain counts as larger errors.
    """
    jacobian, residuals = (each / max(1.0, misfit_ratio) for each in (jacobian, residuals))
    covariance = np.linalg.inv(jacobian.T @ jacobian + np.eye(len(point)))
    mean = point - covariance @ (jacobian.T @ residuals + point)
    half_width = _Z_95 * np.sqrt(covariance.diagonal())
    return np.array([np.minimum(mean - half_width, point), np.maximum(mean + half_width, point)])


def inseparable(jacobian: Floats) -> list[list[int]]:
    """Groups of parameters that can change together with less effect than the data's own error."""
    information, directions = np.linalg.eigh(jacobian.T @ jacobian)
    blind = directions[:, information < 1]
    count, group = connected_components(np.abs(blind @ blind.T) > _LEAST_LINK)
    return [members for each in range(count) if len(members := np.flatnonzero(group == each).tolist()) > 1]
