"""The variance budget: every term of an error bar, by name.

These make up the variance that the fusion hands over, which is the term `fused`:

    state covariance    C P Cᵀ of the Kalman filter                              `filters.kalman_gain`
    truncation          the static response of the modes that have no state      `statespace.unmodelled`
    gauge zeros         on a short span, their covariance and their bias         `filters.gauge_zeros`
    standing loads      the error of the model's response to them                `statespace.assembly`
    tilt zeros          the same, and the error of the shape that they give      `filters.tilt_zeros`
    interpolation       in an earthquake, the shift toward the deck's sensors    `filters.modal_outputs`
    shape floor         a point that the model holds still never quite is        `statespace.assembly`
    excess variance     position sensors disagree with the filter just now       `filters.modal_outputs`
    kinematic terms     without a model: multipath, the zero's noise, drift      `filters.kinematic`
    predictors          their own errors, missing inputs and extrapolation       `predictors.feedforward`
    conflict            two estimates cannot both be right                       `fusion`
    calibration         the scale that held-out simulated records gave           `uncertainty.calibration`

The last three apply to displacement alone. `VarianceBudget` holds the terms that follow. Two error bars are
set elsewhere: that of an accelerometer alone, in `filters.fir_integrator`, and the widening while one model
version fades into the next, in `twin.monitor.hot_swap`.
"""

from dataclasses import dataclass

from models.arrays import Floats


@dataclass(frozen=True, eq=False)
class VarianceBudget:
    """The variance of one quantity's outputs. Terms broadcast to (rows, series), in its SI unit squared."""

    fused: Floats
    # The factor by which position sensors' residuals have lately exceeded `fused`; `uncertainty.inflation`.
    inflation: Floats | float = 1.0
    # The error of the scale from strain to displacement; `statespace.strain_scale`.
    strain_scale: Floats | float = 0.0
    # The FE model's error, where it fails to predict withheld sensors; `uncertainty.model_error`.
    model_error: Floats | float = 0.0
    # The thermal movement that no sensor feels, and a short span's sway; `statespace.observability`.
    thermal: Floats | float = 0.0
    # The settlement of supports, which no position sensor would show; `statespace.observability`.
    settlement: Floats | float = 0.0
    # The unknown shape of the bridge at the moment of a provisional zero; `uncertainty.zero_shape`.
    zero_shape: Floats | float = 0.0
    # Without a model, the vibration that is too fast for the rate; `uncertainty.out_of_band`.
    out_of_band: Floats | float = 0.0

    @property
    def total(self) -> Floats:
        return (
            self.fused * self.inflation
            + self.strain_scale
            + self.model_error
            + self.thermal
            + self.settlement
            + self.zero_shape
            + self.out_of_band
        )
