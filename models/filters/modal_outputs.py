"""Turns the steps of the modal filter into its outputs, with the variance that its covariance leaves out."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from models.arrays import Floats, Integers, Mask
from models.averages import linear_scan
from models.filters.availability import Reporting
from models.filters.gauge_zeros import FollowedZeros
from models.filters.modal_state import ModalFilterState
from models.outputs import Estimate, LoadResponse
from models.statespace.assembly import ModalSystem
from models.statespace.strain_scale import StrainScale

# A position sensor disagrees with the model if its mean NIS, or its slow error, exceeds these.
_NIS_MEMORY_S, _USUAL_NIS = 10.0, 2.0
USUAL_ERROR_SIGMAS = 4.0
_AIDED_S = 10.0  # for how long a position reading aids its axis


class Steps(NamedTuple):
    """What the filter found at consecutive steps, which are the first axis of each array."""

    mean: Floats  # These four are those of `StepResults`.
    probabilities: Floats
    likeliest: Integers
    nis: Floats
    variances: Floats  # (rows, 3, outputs): of the whole, slow and load response
    innovation_variance: Floats
    error_before_outage: Floats
    is_raised: Mask  # (rows, 1): whether a group of slow states has more than its prior variance


class GaugeReadings(NamedTuple):
    """The gauges at the same steps."""

    strain: Floats  # (rows, gauges), less the zeros, and as predicted where there is no reading
    scales: Mapping[int, StrainScale]  # by the row from which each holds
    zeros: FollowedZeros | None


class ModalOutputs:
    def __init__(self, system: ModalSystem) -> None:
        self._system = system
        self._positions = np.flatnonzero(system.position_channels.any(axis=0))
        self._sensitivity = lru_cache(maxsize=16)(self._sensitivity_to_gauges)

    def estimate(
        self, state: ModalFilterState, steps: Steps, reporting: Reporting, gauges: GaugeReadings
    ) -> Estimate:
        system, mean, is_live = self._system, steps.mean, reporting.sample_fraction > 0
        is_recent = (reporting.age * system.step_s <= _AIDED_S) & is_live
        is_axis_unaided = is_recent.astype(float) @ system.position_channels.T == 0
        unaided = is_axis_unaided.astype(float) @ system.output_axes.aiding.T > 0

        shift = system.interpolation.shift(mean, steps.probabilities)
        of_standing_loads = np.abs(mean[:, system.blocks["standing_loads"]]) @ system.standing_error.T
        excess = self._disagreement_variance(state, steps) + of_standing_loads**2 + shift**2
        zero_variance, scale_variance = self._gauge_variances(gauges, is_live)
        variance, slow_variance, load_variance = steps.variances.swapaxes(0, 1) + zero_variance[[0, 0, 1]]
        # Slow states that are less certain than the whole are confounded with the vibration, so knowing them
        # would gain less than their own variance.
        slow_variance = np.minimum(slow_variance, variance**2 / (slow_variance + 1e-30))
        load = LoadResponse(mean @ system.space.load_output.T + shift, load_variance + excess)
        value = mean @ system.space.output.T + shift
        return Estimate(
            value, variance + excess, slow_variance, unaided, excess, load, scale_variance, steps.is_raised
        )

    def _disagreement_variance(self, state: ModalFilterState, steps: Steps) -> Floats | float:
        """The variance (rows, outputs) to add where position sensors keep disagreeing with the model.

        A disagreement shows first in the innovations, and then in the slow error that the filter ascribes to
        the sensor. The largest on an axis applies to every output that depends on that axis.
        """
        system, channels = self._system, self._positions
        decay = float(np.exp(-system.step_s / _NIS_MEMORY_S))
        mean_nis = linear_scan(decay, (1 - decay) * steps.nis, state.mean_nis)
        state.mean_nis = mean_nis[-1].copy()
        excess_nis = mean_nis[:, channels] - _USUAL_NIS
        excess_error = steps.mean[:, system.blocks["sensor_errors"]][:, channels] ** 2 - USUAL_ERROR_SIGMAS**2
        if not (np.maximum(excess_nis, excess_error) > 0).any():
            return 0.0
        innovation_m2 = steps.innovation_variance[:, channels] * system.channel_scale[channels] ** 2
        excess_m2 = np.maximum(excess_nis, 0) * innovation_m2
        excess_m2 += np.maximum(excess_error, 0) * system.sensor_error_scale[channels] ** 2
        on_each_axis_m2 = np.max(excess_m2[:, None] * system.position_channels[:, channels], axis=2)
        return np.asarray(on_each_axis_m2 @ system.output_axes.variance_per_m2.T)

    def _gauge_variances(self, gauges: GaugeReadings, is_live: Mask) -> tuple[Floats, Floats]:
        """The variances from the gauges' zeros (2, rows, outputs), and from their scale (rows, outputs).

        The first are of the whole response and of that to load. Where position sensors hold the whole, a
        wrong zero passes for thermal movement, and spoils the response to load alone.
        """
        shape = len(is_live), len(self._system.space.output)
        of_zeros, of_scale = np.zeros((2, *shape)), np.zeros(shape)
        if not self._system.gauges:
            return of_zeros, of_scale
        changes = (1 + np.flatnonzero((is_live[1:] != is_live[:-1]).any(axis=1))).tolist()
        if gauges.zeros:
            for start, stop in pairwise([0, *changes, len(is_live)]):
                rows, (_, to_lasting) = slice(start, stop), self._sensitivity(is_live[start].tobytes())
                of_zeros[:, rows] = [gauges.zeros.variance(each, rows) for each in to_lasting]
        scale = gauges.scales[0]
        for start, stop in pairwise(sorted({*changes, *gauges.scales, len(is_live)})):
            scale, (sensitivity, _) = (
                gauges.scales.get(start, scale),
                self._sensitivity(is_live[start].tobytes()),
            )
            of_scale[start:stop] = scale.variance(gauges.strain[start:stop], sensitivity)
        return of_zeros, of_scale

    def _sensitivity_to_gauges(self, is_live: bytes) -> tuple[Floats, Floats]:
        """The sensitivity (outputs, gauges) to a passing error, and the two to a lasting one."""
        gauges, live = self._system.gauges, np.frombuffer(is_live, bool)
        assert gauges
        to_lasting = [gauges.sensitivity(live, lasting) for lasting in self._system.lasting_covariance]
        return gauges.sensitivity(live), np.array(to_lasting)
