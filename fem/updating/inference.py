"""What the data can say of the parameters.

A Jacobian is (residuals, parameters): each residual in its standard deviations, for one of the prior's.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from fem.modal import Floats

_LEAST_EFFECT = 0.5  # in standard deviations of the data
_LEAST_LINK = 0.15


def choose(jacobian: Floats, residuals: Floats, most: int) -> list[int]:
    """Of the parameters that the modes are sensitive to, each time the one that explains most of what is left.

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


def posterior_std(jacobian: Floats, chosen: Sequence[int], misfit_ratio: float) -> Floats:
    """Of the chosen parameters, as shares of the prior's.

    The fit takes up whatever is wrong in the parameters left at 1, so their priors widen the result.
    So does a misfit larger than the stated errors explain.
    """
    fitted, left = jacobian[:, chosen], np.delete(jacobian, chosen, axis=1)
    inverse = np.linalg.inv(fitted.T @ fitted + np.eye(len(chosen)))
    gain = inverse @ fitted.T
    from_data = max(1.0, misfit_ratio) * gain
    return np.asarray(np.linalg.norm(np.hstack([from_data, inverse, gain @ left]), axis=1))


def inseparable(jacobian: Floats) -> list[list[int]]:
    """Groups of parameters that can change together with less effect than the data's own error."""
    information, directions = np.linalg.eigh(jacobian.T @ jacobian)
    blind = directions[:, information < 1]
    count, group = connected_components(np.abs(blind @ blind.T) > _LEAST_LINK)
    return [members for each in range(count) if len(members := np.flatnonzero(group == each).tolist()) > 1]
