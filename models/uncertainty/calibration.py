"""The calibration of the fusion on held-out records: each predictor's share, and the scale of the variance.

`models.training.calibration` fits it, and this module applies it.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import ConfigDict, Field

from models.arrays import Floats, Integers, Mask, zero_where_missing
from models.averages import ExponentialAverage
from models.predictors.metadata import Array
from models.stored import StoredModel

STAGES = ("mha_bilstm", "mfnn", "bnn")  # the kinds of predictor, in the order in which they are fused
_CENTRE_S, _MEAN_SQUARE_S = 10.0, 3.0  # the time constants of the mean, and of the mean square about it
_LEAST_MOTION_M = 1e-9  # Less is the rounding error of an estimate that no sensor informs.
_HALF_LEVEL_SIGMAS = 2.0  # movement of this many nominal standard deviations gives a motion level of a half


class FusionCalibration(StoredModel):
    """The first axis of each array has two entries: for a series that is aided, and for one that is not."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    series: Annotated[tuple[tuple[str, str], ...], Field(alias="series")]
    # (2, stages, series): the factor on the weight that each predictor would otherwise get.
    shares: Annotated[Array, Field(alias="shares")]
    # (2, terms, series): the factors on the terms of `MotionLevel.basis`, whose sum is the variance.
    variance_terms: Annotated[Array, Field(alias="variance_terms")]
    step_s: Annotated[float, Field(alias="step_s")] = 0.1  # of the records that it was fitted to

    @classmethod
    def identity(cls, series: tuple[tuple[str, str], ...]) -> "FusionCalibration":
        """The calibration that changes neither a weight nor the variance."""
        terms = np.zeros((2, MotionLevel.TERMS, len(series)))
        terms[:, 0] = 1
        return cls(series=series, shares=np.ones((2, len(STAGES), len(series))), variance_terms=terms)

    def adapted_to(
        self, series: tuple[tuple[str, str], ...], is_replaced: Mask, may_narrow: Mask
    ) -> "FusionCalibration":
        """This calibration for another list of series. A series that it does not know is left uncalibrated.

        Where another predictor has replaced the calibrated one (stages, series), the share is 1 again. A
        series that is not marked `may_narrow` keeps the factors that widen its error bar, and no others.
        """
        identity = self.identity(series)
        columns = np.array([self.series.index(name) if name in self.series else -1 for name in series])
        is_known = columns >= 0
        shares = np.where(is_known & ~is_replaced, self.shares[..., columns], identity.shares)
        terms = np.where(is_known, self.variance_terms[..., columns], identity.variance_terms)
        terms = np.where(may_narrow, terms, np.maximum(terms, identity.variance_terms))
        return FusionCalibration(series=series, shares=shares, variance_terms=terms, step_s=self.step_s)

    def share(self, stage: str, unaided: Mask) -> Floats:
        """The factor (rows, series) on the weight of one of the `STAGES`."""
        when_aided, when_unaided = self.shares[:, STAGES.index(stage)]
        return np.asarray(np.where(unaided, when_unaided, when_aided))

    def variance_m2(self, basis: Floats, unaided: Mask) -> Floats:
        """The calibrated variance (rows, series), from `MotionLevel.basis`."""
        when_aided, when_unaided = np.einsum("ats,trs->ars", self.variance_terms, basis)
        return np.asarray(np.where(unaided, when_unaided, when_aided))


@dataclass
class MotionLevel:
    """How much each series has lately moved. Errors grow with that, and a filter's variance does not."""

    TAG: ClassVar[str] = "Liveliness"

    TERMS = 3

    mean_m: Annotated[ExponentialAverage, "centres"]
    dynamic_m2: Annotated[ExponentialAverage, "powers"]  # the mean square about that mean

    @classmethod
    def empty(cls, series: int) -> "MotionLevel":
        return cls(ExponentialAverage.empty(series), ExponentialAverage.empty(series))

    def basis(self, time_ns: Integers, value_m: Floats, nominal_m2: Floats, by_axis: Floats) -> Floats:
        """The terms (3, rows, series) that the calibrated variance is made of, in m².

        They are the nominal variance v, then v times the motion level, and then the mean square d of the
        dynamic part. The level is d̄ / (d̄ + 4 v̄), with means over the series of an axis, and lies between
        0 and 1. `by_axis` is from `axis_means`.
        """
        dynamic_m = value_m - self.mean_m.update(time_ns, value_m, _CENTRE_S)[0]
        dynamic_m2 = zero_where_missing(self.dynamic_m2.update(time_ns, dynamic_m**2, _MEAN_SQUARE_S)[0])
        dynamic_m2 *= dynamic_m2 > _LEAST_MOTION_M**2
        axis_m2 = dynamic_m2 @ by_axis
        half_level_m2 = _HALF_LEVEL_SIGMAS**2 * zero_where_missing(nominal_m2) @ by_axis
        return np.array([nominal_m2, nominal_m2 * axis_m2 / (axis_m2 + half_level_m2 + 1e-30), dynamic_m2])


def axis_means(axes: list[str]) -> Floats:
    """The matrix (series, series) that replaces each series with the mean of those on its axis."""
    same = np.equal.outer(axes, axes)
    return np.asarray(same / same.sum(axis=0))
