"""How the channels and the outputs, which are the rows of the filter's readout, respond to static loads.

The modes that the rate can follow are kept as states, and the others are truncated.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fem.modal import ModalModel
from models.arrays import Floats, consecutive_slices
from models.outputs import Output, ResponseBlock, in_band, probe_weights
from models.sensors import Observation
from models.statespace import load_priors
from models.statespace.load_priors import Regime
from models.statespace.priors import Priors
from models.statespace.spans import crossing_s
from models.statespace.supports import (
    carrying_supports,
)

MOST_MODES = 60
USABLE_BAND = 0.3  # as a fraction of the rate; above it the anti-alias filter has begun to cut


class ModalRows:
    """The rows for one FE model and time step. The channels come first, and then the outputs."""

    def __init__(
        self,
        model: ModalModel,
        observations: Sequence[Observation],
        outputs: Sequence[Output],
        step_s: float,
        priors: Priors,
    ) -> None:
        self.model, self.observations, self.outputs = model, observations, outputs
        self.step_s, self.priors = step_s, priors
        # The time constant of the modal forces. A load crosses a short span faster than a gust passes.
        self.force_time_s = min(load_priors.GUST_TIME_S, crossing_s(model, priors.speed_m_s))
        self.modes = min(MOST_MODES, int(np.searchsorted(model.frequency_hz, USABLE_BAND / step_s)))
        self.kept_modes, self.truncated_modes = slice(self.modes), slice(self.modes, None)
        rows = consecutive_slices({"channels": len(observations), "outputs": len(outputs)})
        self.channel_rows, self.output_rows = rows["channels"], rows["outputs"]
        self.is_on_support = carrying_supports(model, observations).any(axis=1)  # (channels,)

        # Each row is a weighted sum of the probes' responses and of their accelerations: (rows, probes).
        self.response_weights = np.zeros((len(observations) + len(outputs), len(model.probes)))
        self.acceleration_weights = np.zeros_like(self.response_weights)
        for row, observation in enumerate(observations):
            response = observation.weights(observation.model.row.response)
            acceleration = observation.weights(
                observation.model.row.acceleration or observation.model.row.swing
            )
            self.acceleration_weights[row, model.rows(list(acceleration))] = list(acceleration.values())
            self.response_weights[row, model.rows(list(response))] = list(response.values())
        self.response_weights[self.output_rows] = probe_weights(model, outputs)

    def within_band(self, readout: Floats, block: ResponseBlock) -> Floats:
        """The readout of a block, with zeros for the outputs whose band leaves the block out."""
        is_included = np.ones(len(readout), bool)
        is_included[self.output_rows] = in_band(self.outputs, block)
        return np.asarray(readout * is_included[:, None])

    def modal_forces(self, regime: Regime, modes: slice) -> tuple[Floats, Floats]:
        """The covariance of the slowly changing modal forces, and the spectral density of the white ones."""
        traffic = regime.traffic_n2_m * self._modal_traffic_covariance[modes, modes]
        force = traffic + regime.pressure_pa**2 * self._modal_gust_covariance[modes, modes]
        # A mode whose stiffness is wrong moves as if pushed in proportion to its displacement.
        force += self.priors.stiffness_error**2 * np.diag(np.diag(force))
        return force, load_priors.BOUNCE_S * traffic

    @cached_property
    def flexibility(self) -> Floats:
        """The whole static response (3, stations, rows) to a unit load."""
        kept = self.kept_modes
        return self._truncated_flexibility + self.model.load_shapes[:, :, kept] @ self._static_shapes[kept]

    @cached_property
    def whole_traffic_covariance(self) -> Floats:
        return load_priors.traffic_covariance(self.model, self.flexibility)

    @cached_property
    def truncated_traffic_covariance(self) -> Floats:
        return load_priors.traffic_covariance(self.model, self._truncated_flexibility)

    @cached_property
    def truncated_gust_covariance(self) -> Floats:
        return load_priors.gust_covariance(self.model, self._truncated_flexibility, self.priors)

    @cached_property
    def _modal_traffic_covariance(self) -> Floats:
        return load_priors.traffic_covariance(self.model, self.model.load_shapes)

    @cached_property
    def _modal_gust_covariance(self) -> Floats:
        return load_priors.gust_covariance(self.model, self.model.load_shapes, self.priors)

    @cached_property
    def _static_shapes(self) -> Floats:
        """The static response (modes, rows) to a unit modal force."""
        return (self.response_weights @ self.model.shapes / self.model.angular_frequency**2).T

    @cached_property
    def _truncated_flexibility(self) -> Floats:
        """The static response (3, stations, rows) to a unit load that the kept modes leave out."""
        model, truncated = self.model, self.truncated_modes
        of_truncated_modes = model.load_shapes[:, :, truncated] @ self._static_shapes[truncated]
        return model.load_flexibility @ self.response_weights.T + of_truncated_modes
