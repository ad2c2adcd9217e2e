"""The variance that an FE model's own error gives, where the site's sensors show that it does not fit.

If withheld sensors are missed by the fraction m of their movement, so is an output that has no sensor. With
d the square of its response to load, or the recent mean square of its dynamic part if that is larger, the
variance is m² d.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from models.arrays import Floats, Integers, zero_where_missing
from models.averages import ExponentialAverage

_CENTRE_S, _MEAN_SQUARE_S = 20.0, 3.0  # the time constants of the mean, and of the mean square about it


@dataclass
class ModelErrorState:
    TAG: ClassVar[str] = "ModelErrorState"
    centre: Annotated[ExponentialAverage, "centre"]
    mean_square: Annotated[ExponentialAverage, "mean_square"]


class ModelErrorVariance:
    """Follows the movement of the outputs. A caller keeps `misfit`, which is m, up to date."""

    def __init__(self, outputs: int) -> None:
        self.misfit: Floats | float = 0.0
        self.state = ModelErrorState(ExponentialAverage.empty(outputs), ExponentialAverage.empty(outputs))

    def update(self, time_ns: Integers, value: Floats, load: Floats) -> Floats:
        """The variance (rows, outputs) of the estimates `value`, whose response to load is `load`."""
        dynamic = value - self.state.centre.update(time_ns, value, _CENTRE_S)[0]
        mean_square, _ = self.state.mean_square.update(time_ns, dynamic**2, _MEAN_SQUARE_S)
        return self.misfit**2 * zero_where_missing(np.fmax(mean_square, load**2))
