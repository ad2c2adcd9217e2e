"""A virtual gauge's weights for vibration, which strains a bridge in other shapes than a standing load does.

In each octave the strains have the covariance C of static traffic, plus R = Σ g v φ φᵀ over the modes. Here v
is a mode's variance under that traffic, and g is its resonant gain, which falls with its distance from the
octave. The static weights w are corrected by kriging what they leave of R:

    Δw = (C + R + E)⁻¹ (R[gauges, place] − R[gauges, gauges] w)

where E is the gauges' own error.
"""

from collections.abc import Sequence

import numpy as np

from fem.modal import ModalModel, Probe
from models.arrays import Floats, Mask
from models.statespace.load_priors import traffic_covariance

_RESONANT_GAIN = 200.0  # of a mode's variance in its own octave, as a damping of about 1 % gives
_SPREAD_OCTAVES = 0.8  # Octaves overlap, and a real mode lies beside the model's.
_GAUGE_ERROR, _LEAST_ERROR_SHARE = 0.05, 0.1


class ResonantStrains:
    def __init__(self, model: ModalModel, probes: Sequence[Probe], factors: Floats) -> None:
        """The probes are the gauges and then the places, as for `TypicalStrains`."""
        rows, stiffness = model.rows(probes), model.angular_frequency**2
        self._shapes, self._frequency_hz = model.shapes[rows] * factors[:, None], model.frequency_hz
        residual = model.load_flexibility[:, :, rows] * factors
        self._static = traffic_covariance(model, model.load_shapes / stiffness @ self._shapes.T + residual)
        self._variances = np.diag(traffic_covariance(model, model.load_shapes)) / stiffness**2

    def weights(self, place: int, static_weights: Floats, works: Mask, hz: float) -> Floats:
        """The weights (gauges,) of the probe numbered `place`, in the octave around this frequency."""
        used, weights = np.flatnonzero(works), static_weights.copy()
        gains = _RESONANT_GAIN * np.exp(-((np.log2(self._frequency_hz / hz) / _SPREAD_OCTAVES) ** 2) / 2)
        shapes = self._shapes[used]
        excited = shapes * (gains * self._variances)
        covariance = self._static[np.ix_(used, used)] + excited @ shapes.T
        own = np.diag(covariance)
        covariance += np.diag(_GAUGE_ERROR**2 * (own + _LEAST_ERROR_SHARE * own.max()))
        weights[used] += np.linalg.solve(covariance, excited @ (self._shapes[place] - weights[used] @ shapes))
        return weights
