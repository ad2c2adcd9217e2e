"""What the tiltmeters of a short span read while its deck is empty, and the thermal movement that this shows.

The sun bows a deck as much as a lorry bends it, and in much the same shape. Only time tells the two apart. So
the filter of `gauge_zeros` follows the tilts at rest, and the main filter gets what loads add to them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from models.arrays import Floats
from models.filters.gauge_zeros import GaugeZeros, GaugeZerosState
from models.outputs import Estimate, LoadResponse
from models.statespace.gauge_system import GaugeSystem

_SHAPE_ERROR = 0.15  # of the movement that the model infers from the tilts


class AtRest(NamedTuple):
    readings: Floats  # (rows, the filter's channels), with 0 for all but the tiltmeters
    thermal: Floats  # (rows, outputs), like the variances
    thermal_variance: Floats  # less its prior, which the main filter keeps
    zero_variance: Floats
    load_error: float  # the share of the response to load that may be wrong, if only the tilts show it

    def added_to(self, estimate: Estimate) -> Estimate:
        assert estimate.load
        of_load = self.zero_variance + (self.load_error * estimate.load.value) ** 2
        load = LoadResponse(estimate.load.value, estimate.load.variance + of_load)
        change = self.thermal_variance + of_load
        return replace(
            estimate,
            value=estimate.value + self.thermal,
            variance=np.maximum(estimate.variance + change, load.variance),
            slow_variance=np.maximum(estimate.slow_variance + change, 0),
            load=load,
        )


class TiltZeros(GaugeZeros):
    def __init__(self, system: GaugeSystem, step_s: float, per_c: Floats) -> None:
        """`per_c` (thermal cases, outputs) is the response to the warming that the tilts are to give."""
        super().__init__(system, step_s)
        self._per_c = per_c
        self._load_error = _SHAPE_ERROR * (len(system.quasi_static) == len(system.channels))
        self._sensitivity = system.sensitivity(np.ones(len(system.channel_error), bool))

    def run(self, state: GaugeZerosState, readings: Floats) -> AtRest:
        """Takes consecutive readings of all the filter's channels."""
        channels, warming, per_c = self.system.channels, self.system.warming, self._per_c
        zeros = self.follow(state, readings[:, channels])
        history, at_rest = zeros.history, np.zeros(readings.shape)
        at_rest[:, channels] = zeros.by_row
        thermal = history.warming @ per_c
        prior = np.tensordot(history.weights, self.system.priors[:, warming, warming], 1)
        explained = np.sum(per_c * ((prior - history.warming_covariance) @ per_c), axis=1)
        variance = (_SHAPE_ERROR * thermal) ** 2 - explained
        rows = zeros.entry_of_row
        zero_variance = zeros.variance(self._sensitivity)
        return AtRest(at_rest, thermal[rows], variance[rows], zero_variance, self._load_error)
