"""The variance of vibration that is too fast for the rate of the estimates, on a site without an FE model."""

from collections.abc import Mapping, Sequence

import numpy as np

from models.arrays import Floats, Mask, zero_where_missing
from models.averages import ExponentialAverage
from models.measurements import Measurements
from models.outputs import DISPLACEMENT, Estimate, Quantity
from models.uncertainty.budget import VarianceBudget

_MEMORY_S = 1.0
_NOISE_SIGMAS = 1.5  # a displacement sensor's noise is smoothed away too, and is no movement
# The error is this many times what is smoothed away, as the filter cannot follow all of what is left either.
_ERROR_FACTOR = 1.5


class OutOfBandVariance:
    """Allows for the most that the anti-alias filter has lately removed from any sensor of each series.

    `noise_m` (channels,) is the part of that which is noise, and `at_series` (series, channels) says which
    channels measure each series. Its state is the recent mean square of what was removed.
    """

    def __init__(self, channels: Sequence[str], noise_m: Floats, at_series: Mask) -> None:
        self._channels, self._noise_m, self._at_series = channels, noise_m, at_series
        self.state = ExponentialAverage.empty(len(channels))

    def budgets(
        self,
        measurements: Measurements,
        filtered: Mapping[Quantity, Estimate],
        fused: Mapping[Quantity, Estimate],
    ) -> dict[Quantity, VarianceBudget]:
        """The budget of the displacement, which is the only quantity that such a site has."""
        variance_m2, removed = fused[DISPLACEMENT].variance, measurements.out_of_band_m
        if removed is None:
            return {DISPLACEMENT: VarianceBudget(variance_m2)}
        square_m2 = zero_where_missing(removed.columns(self._channels)) ** 2
        mean_square_m2, _ = self.state.update(removed.time_ns, square_m2, _MEMORY_S)
        by_channel_m2 = _ERROR_FACTOR**2 * (mean_square_m2 - (_NOISE_SIGMAS * self._noise_m) ** 2)
        by_series_m2 = np.max(by_channel_m2[:, None] * self._at_series, axis=2, initial=0)
        return {DISPLACEMENT: VarianceBudget(variance_m2, out_of_band=by_series_m2)}
