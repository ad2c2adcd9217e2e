"""The physics filter without an FE model: at each point, integrated acceleration corrected by position.

It is a multi-rate Kalman filter (Smyth and Wu, 2007), with the accelerometer's bias as a third state:

    x = (displacement, velocity, bias)
    x[k + 1] = A x[k] + (the integrals of the measured acceleration) + w,   w ~ N(0, σ² Q)
    y[k] = displacement + v,                                                v ~ N(0, σ²)

How far the accelerometer can be trusted differs a thousandfold between installations, so the filter adapts by
multiple-model estimation (Magill, 1965). A bank of filters spans the plausible values of Q. Each estimates
σ² from its own innovations, and they are weighted by their likelihood.

The step is the unit of time, and covariances are in units of σ². Arrays are (series, members, ...).
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from numpy.typing import NDArray

from models.arrays import Floats, Mask
from models.filters.kinematic_steps import MEMBERS, SERIES, STEP, run_steps
from models.outputs import Estimate
from models.sensors import MULTIPATH


@dataclass
class KinematicState:
    TAG: ClassVar[str] = "KinematicState"
    mean: Annotated[Floats, "mean"]  # (series, members, 3)
    covariance: Annotated[Floats, "covariance"]  # (series, members, 3, 3)
    # Fading sums over the position samples, for each member's likelihood: of 1, of ν² / S and of log S,
    # where ν is the innovation and S its variance.
    samples: Annotated[Floats, "samples"]
    nis_sum_m2: Annotated[Floats, "squares"]
    log_variance_sum: Annotated[Floats, "log_spreads"]
    probabilities: Annotated[Floats, "weights"]  # (series, members)
    # The rest are (series,).
    acceleration: Annotated[Floats, "acceleration"]  # at the last step
    acceleration_variance: Annotated[Floats, "shaking"]  # recent, of the acceleration less its bias
    centre_m: Annotated[Floats, "centre_m"]
    dynamic_variance_m2: Annotated[Floats, "swing_m2"]
    aided_steps: Annotated[Floats, "anchored_steps"]  # the number that have gone into those two
    position_age_s: Annotated[Floats, "age_s"]  # of the last accepted position; infinite before the first
    position_interval_s: Annotated[Floats, "interval_s"]  # between the last two
    outlier_s: Annotated[Floats, "doubted_s"]  # for how long the positions have been outliers
    acceleration_age_s: Annotated[Floats, "unsensed_s"]
    # The part of the lasting error of poor fixes that the estimate has taken on.
    fix_error_m: Annotated[Floats, "inherited_m"]


class KinematicFilter:
    """Filters several series at once, each with one position sensor and at most one accelerometer.

    `noise_m` is the stated noise of each position sensor, and `is_gnss` marks those with multipath. Where
    `is_provisional`, one reading was taken as zero, so its error is in all the others.
    """

    def __init__(
        self, noise_m: Floats, is_gnss: Mask, step_s: float, is_provisional: Mask | bool = False
    ) -> None:
        self.arguments = noise_m, is_gnss, step_s, is_provisional  # for a smoother of the same series
        self._noise_m2, self._step_s = noise_m**2, step_s
        # Multipath cannot be told from slow movement, so no amount of averaging removes it.
        self._multipath_m2 = (MULTIPATH * noise_m * is_gnss) ** 2
        self._series = series = np.zeros(len(noise_m), SERIES)
        series["step_s"], series["noise_m2"], series["is_gnss"] = step_s, noise_m**2, is_gnss
        series["zero_variance"] = is_provisional * (1 + MULTIPATH**2 * is_gnss)
        self.restart()

    def restart(self) -> None:
        """Forgets everything. Each series starts again at its next position."""
        series, members = len(self._noise_m2), MEMBERS
        self.state = KinematicState(
            mean=np.zeros((series, members, 3)),
            covariance=np.zeros((series, members, 3, 3)),
            samples=np.ones((series, 1)),
            nis_sum_m2=np.ones((series, members)) * self._noise_m2[:, None],
            log_variance_sum=np.zeros((series, members)),
            probabilities=np.ones((series, members)) / members,
            acceleration=np.full(series, np.nan),
            acceleration_variance=np.zeros(series),
            centre_m=np.zeros(series),
            dynamic_variance_m2=np.zeros(series),
            aided_steps=np.zeros(series),
            position_age_s=np.full(series, np.inf),
            position_interval_s=np.zeros(series),
            outlier_s=np.zeros(series),
            acceleration_age_s=np.zeros(series),
            fix_error_m=np.zeros(series),
        )

    def run(
        self, position_m: Floats, acceleration_m_s2: Floats, noise_scale: Floats | None = None
    ) -> Estimate:
        """Filters consecutive readings (rows, series), which are NaN where missing.

        `noise_scale` is how many times its sensor's usual noise each position has.
        """
        if not position_m.size:  # A site of gauges alone has no series.
            return Estimate(position_m, position_m, position_m, position_m > 0)
        noise_scale = np.ones(position_m.shape) if noise_scale is None else noise_scale
        steps = self._steps(position_m, acceleration_m_s2 * self._step_s**2, noise_scale)
        slow_m2 = steps["slow_m2"] + self._multipath_m2
        return Estimate(steps["value_m"].copy(), steps["fast_m2"] + slow_m2, slow_m2, steps["unaided"].copy())

    def _steps(self, position_m: Floats, acceleration: Floats, noise_scale: Floats) -> NDArray[np.void]:
        """Moves the state on, and returns a record of `STEP` for each row and series."""
        for name, values in vars(self.state).items():
            self._series[name] = values
        steps = np.zeros(position_m.shape, STEP)
        # They are copied, since each order in memory or write protection needs a compilation of its own.
        readings = np.array([position_m, acceleration, noise_scale], float, order="C")
        run_steps(self._series, readings[0], readings[1], readings[2], steps)
        self.state = KinematicState(**{name: self._series[name].copy() for name in vars(self.state)})
        return steps
