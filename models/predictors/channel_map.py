"""Translates between a predictor's channels and series, as they were in training, and those of a site."""

from collections.abc import Sequence

from models.arrays import Floats, indices_in, pick
from models.measurements import Readings
from models.predictors.metadata import Signature
from models.predictors.protocol import Prediction


class ChannelMap:
    """The site's `series` may be more, fewer or in another order than the predictor's, and zeros may differ.

    `input_shift` (the predictor's channels,) is added to the readings, and `output_shift_m` (the site's
    series,) is taken off the prediction.
    """

    def __init__(
        self,
        signature: Signature,
        series: Sequence[tuple[str, str]],
        input_shift: Floats,
        output_shift_m: Floats,
    ) -> None:
        self._channels, self._has_same_series = signature.channels, tuple(series) == signature.series
        self._input_shift, self._output_shift_m = input_shift, output_shift_m
        self._to_site = indices_in(series, among=signature.series)
        self._from_site = indices_in(signature.series, among=series)

    def inputs(self, rows: Readings) -> Floats:
        """The readings (rows, the predictor's channels), relative to the zeros of training."""
        return rows.columns(self._channels) + self._input_shift

    def to_site(self, array: Floats) -> Floats:
        """An array whose last axis is the predictor's series, for the site's series."""
        return array if self._has_same_series else pick(array, self._to_site)

    def from_site(self, array: Floats) -> Floats:
        """An array whose last axis is the site's series, for the predictor's series."""
        return array if self._has_same_series else pick(array, self._from_site)

    def outputs(self, prediction: Prediction) -> Prediction:
        """The prediction for the site's series, relative to the site's zeros."""
        return Prediction(
            self.to_site(prediction.value_m) - self._output_shift_m,
            self.to_site(prediction.variance_m2),
            self.to_site(prediction.dynamic_variance_m2),
            self.to_site(prediction.extrapolated.astype(float)) == 1,
        )
