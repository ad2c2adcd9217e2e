"""What the data can say of the parameters.

A Jacobian is (residuals, parameters): each residual in its standard deviations, for one of the prior's.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import qr
from scipy.sparse.csgraph import connected_components

from fem.modal import Floats

_LEAST_EFFECT = 0.5  # in standard deviations of the data
_LEAST_LINK = 0.15


def choose(jacobian: Floats, most: int) -> list[int]:
    """The most sensitive parameter, then each time the one that does most that those before it cannot do."""
    triangle, ranking = qr(jacobian, mode="r", pivoting=True)
    telling = int(np.sum(np.abs(triangle.diagonal()) > _LEAST_EFFECT))
    return sorted(ranking[: max(1, min(most, telling))].tolist())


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
