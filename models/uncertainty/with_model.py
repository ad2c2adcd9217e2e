"""The terms that follow the fusion in the variance budget of a site with an FE model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from models.arrays import Floats
from models.measurements import Measurements, Readings
from models.outputs import DISPLACEMENT, Estimate, Quantity
from models.uncertainty.budget import VarianceBudget
from models.uncertainty.inflation import VarianceInflation, output_factors
from models.uncertainty.model_error import ModelErrorVariance
from models.uncertainty.zero_shape import ZeroShapeVariance


@dataclass(frozen=True, eq=False)
class ModalUncertainty:
    """Its arrays cover all the outputs, and `columns` says where those of each quantity lie."""

    columns: Mapping[Quantity, slice]
    inflation: VarianceInflation
    reference_noise_scale: Callable[[Readings], Floats]  # (rows, the sensors of `inflation`)
    variance_per_m2: Floats  # (outputs, axes); see `models.statespace.output_axes`
    thermal_variance: Floats  # (outputs,)
    settlement_variance: Floats  # (outputs,)
    zero_shape: ZeroShapeVariance
    model_error: ModelErrorVariance

    def budgets(
        self,
        measurements: Measurements,
        filtered: Mapping[Quantity, Estimate],
        fused: Mapping[Quantity, Estimate],
    ) -> dict[Quantity, VarianceBudget]:
        """The budget of each quantity, from its estimate before the predictors and after them."""
        zeroed, displacement = measurements.zeroed, fused[DISPLACEMENT]
        noise_scale = self.reference_noise_scale(zeroed)
        axis_factors = self.inflation.update(zeroed, noise_scale, displacement.value, displacement.variance)
        inflation = output_factors(axis_factors, self.variance_per_m2)
        filter_variance = np.concatenate([filtered[quantity].variance for quantity in self.columns], axis=1)
        zero_shape = self.zero_shape.update(zeroed, filter_variance)
        value = np.concatenate([fused[quantity].value for quantity in self.columns], axis=1)
        load = np.concatenate(
            [each.load.value for quantity in self.columns if (each := filtered[quantity]).load], axis=1
        )
        model_error = self.model_error.update(zeroed.time_ns, value, load)
        return {
            quantity: VarianceBudget(
                fused=fused[quantity].variance,
                inflation=inflation[:, columns],
                strain_scale=filtered[quantity].scale_variance,
                model_error=model_error[:, columns],
                thermal=self.thermal_variance[columns],
                settlement=self.settlement_variance[columns],
                zero_shape=zero_shape[:, columns],
            )
            for quantity, columns in self.columns.items()
        }
