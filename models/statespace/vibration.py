"""The block "vibration": the modes with their forces, and the shaking of the ground and the supports."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from models.arrays import Floats, consecutive_slices
from models.outputs import in_band
from models.statespace.deck_interpolation import shift_of_probes
from models.statespace.discretisation import StateBlock, discretise
from models.statespace.load_priors import Regime
from models.statespace.modal_rows import ModalRows
from models.statespace.spans import is_short_span
from models.statespace.supports import (
    ACCELERATION,
    DISPLACEMENT,
    SupportReadings,
    resolve_patterns,
    support_shaking,
)

# The ground's acceleration is white noise through a second-order filter with this frequency and damping.
_GROUND_HZ, _GROUND_DAMPING = 3.0, 0.9
# An earthquake excites modes of the real bridge that the model's symmetry leaves still. This is the spectral
# density of that force on each mode, divided by the variance of the mean modal force.
_GROUND_LEAK_S = 6e-4
# Soil and bearings may make a short bridge several times softer than its model. Where the supports' shaking
# is measured, each mode has an unknown force of this many times the earthquake's own, so that the model does
# not overrule the deck's accelerometers.
_SEISMIC_FORCE_ERROR = 3.0
_INTEGRATED_SHARE = 0.8  # of the variance of slow shaking; the rest is too slow even for a double integral


class Vibration:
    """`parts` says where each part of the block lies within it."""

    def __init__(self, rows: ModalRows) -> None:
        self._rows, model = rows, rows.model
        self._probe_axes = np.array(
            [[probe.quantity == axis for axis in "xyz"] for probe in model.probes], float
        )
        self._shaking = support_shaking(model, rows.observations, rows.step_s)
        self._is_seismic = rows.is_on_support.any() and is_short_span(model)
        self.parts = consecutive_slices(
            {
                "modal_displacement": rows.modes,
                "modal_velocity": rows.modes,
                "modal_force": rows.modes,
                "ground_velocity": 3,
                "ground_acceleration": 3,
                "supports": len(self._shaking.dynamics),
            }
        )

    def block(self, regime: Regime) -> StateBlock:
        """The modal equations q̈ + 2ζω q̇ + ω² q = f − Γᵀ a + white noise.

        The forces f of gusts and lorries are a Gauss-Markov process, and a is the acceleration of the
        ground and of each pattern of `models.statespace.supports`.
        """
        rows, parts = self._rows, self.parts
        velocity, force, ground = parts["modal_velocity"], parts["modal_force"], parts["ground_acceleration"]
        force_covariance, bounce_density = rows.modal_forces(regime, rows.kept_modes)
        participation = rows.model.participation[:, rows.kept_modes]
        if self._is_seismic:
            error = _SEISMIC_FORCE_ERROR * regime.ground_m_s2
            force_covariance = force_covariance + np.diag(error**2 * np.sum(participation**2, axis=0))
        total_leak = _GROUND_LEAK_S * regime.ground_m_s2**2 * np.sum(participation**2)
        ground_density = 4 * _GROUND_DAMPING * 2 * np.pi * _GROUND_HZ * regime.ground_m_s2**2

        density = np.zeros_like(self._dynamics)
        density[velocity, velocity] = bounce_density + np.eye(rows.modes) * total_leak / max(rows.modes, 1)
        density[force, force] = 2 * force_covariance / rows.force_time_s
        density[ground, ground] = ground_density * np.eye(3)
        own_m_s2 = rows.priors.support_shaking * regime.ground_m_s2
        density[parts["supports"], parts["supports"]] = own_m_s2**2 * self._shaking.noise_density
        readout = rows.within_band(self._readout, "vibration")
        return discretise(self._dynamics, density, rows.step_s, readout)

    def support_readings(self, regimes: Sequence[Regime], state_scale: Floats) -> SupportReadings:
        """`state_scale` has the unit of every state. The block "vibration" is the first."""
        rows = self._rows
        # Vertically, the slow shaking is less than what tilt adds to the double integral.
        is_level = ["z" not in observation.model.row.acceleration for observation in rows.observations]
        channels = np.flatnonzero(rows.is_on_support & np.array(is_level, bool))
        noise = np.array([observation.noise for observation in rows.observations])[channels]
        of_patterns = rows.acceleration_weights[channels] @ self._shaking.influence.T
        of_ground = rows.acceleration_weights[channels] @ self._probe_axes
        resolved = resolve_patterns(of_patterns, of_ground)
        displacement = np.zeros((len(resolved), len(state_scale)))
        displacement[:, self.parts["supports"]] = np.kron(np.eye(len(resolved)), DISPLACEMENT)
        slow = [self.slow_shaking_variance(regime, resolved @ of_patterns) for regime in regimes]
        return SupportReadings(
            channels,
            readout=of_patterns @ (displacement * state_scale) / noise[:, None],
            to_states=(displacement / state_scale).T @ resolved * noise,
            resolved_variance=_INTEGRATED_SHARE * np.array(slow) * in_band(rows.outputs, "vibration"),
        )

    def slow_shaking_variance(self, regime: Regime, patterns: Floats | None = None) -> Floats:
        """The variance (outputs,) that the slow shaking of supports gives, within any `patterns` of it."""
        rows = self._rows
        response = rows.response_weights[rows.output_rows] @ self._shaking.influence.T
        if patterns is not None:
            response = response @ patterns
        own_m_s2 = rows.priors.support_shaking * regime.ground_m_s2
        return np.asarray(own_m_s2**2 * self._shaking.slow_variance * np.sum(response**2, axis=1))

    def interpolation_readout(self) -> Floats:
        """What `models.statespace.deck_interpolation` adds to the outputs, by the block "vibration"."""
        rows = self._rows
        if not self._is_seismic:
            return np.zeros((len(rows.outputs), 0))
        weight = rows.priors.earthquake_model_weight
        of_probes, of_supports = shift_of_probes(rows.model, rows.observations, weight)
        shift = of_probes @ self._probe_readout
        of_patterns = np.einsum("pas,nas->pn", of_supports, self._shaking.movement)
        shift[:, self.parts["supports"]] += np.kron(of_patterns, DISPLACEMENT)
        return rows.within_band(rows.response_weights @ shift, "vibration")[rows.output_rows]

    @cached_property
    def _dynamics(self) -> Floats:
        """The matrix F of ẋ = F x + w for the block "vibration"."""
        rows = self._rows
        model, kept, parts = rows.model, rows.kept_modes, self.parts
        displacement, velocity = parts["modal_displacement"], parts["modal_velocity"]
        force, ground_velocity = parts["modal_force"], parts["ground_velocity"]
        ground = parts["ground_acceleration"]
        omega, ground_omega = model.angular_frequency[kept], 2 * np.pi * _GROUND_HZ
        size = max(part.stop for part in parts.values())

        dynamics = np.zeros((size, size))
        dynamics[displacement, velocity] = np.eye(rows.modes)
        dynamics[velocity, displacement] = np.diag(-(omega**2))
        dynamics[velocity, velocity] = np.diag(-2 * model.damping_ratio[kept] * omega)
        dynamics[velocity, force] = np.eye(rows.modes)
        dynamics[velocity, ground] = -model.participation[:, kept].T
        dynamics[force, force] = -np.eye(rows.modes) / rows.force_time_s
        dynamics[ground_velocity, ground] = np.eye(3)
        dynamics[ground, ground_velocity] = -(ground_omega**2) * np.eye(3)
        dynamics[ground, ground] = -2 * _GROUND_DAMPING * ground_omega * np.eye(3)
        dynamics[parts["supports"], parts["supports"]] = self._shaking.dynamics
        dynamics[velocity, parts["supports"]] = np.kron(-self._shaking.participation[:, kept].T, ACCELERATION)
        return dynamics

    @cached_property
    def _readout(self) -> Floats:
        """How each row depends on the block "vibration". Only accelerations include the ground's motion."""
        rows = self._rows
        model, parts, acceleration = rows.model, self.parts, rows.acceleration_weights
        readout = acceleration @ model.shapes[:, rows.kept_modes] @ self._dynamics[parts["modal_velocity"]]
        readout[:, parts["ground_acceleration"]] += acceleration @ self._probe_axes
        readout[:, parts["supports"]] += np.kron(acceleration @ self._shaking.influence.T, ACCELERATION)
        return np.asarray(readout + rows.response_weights @ self._probe_readout)

    @cached_property
    def _probe_readout(self) -> Floats:
        """How the response of each probe depends on the block "vibration"."""
        rows = self._rows
        model, truncated, parts = rows.model, rows.truncated_modes, self.parts
        # The truncated modes follow the acceleration of the ground and of the supports statically.
        static, shaking = (model.shapes / model.angular_frequency**2)[:, truncated].T, self._shaking
        of_ground = model.ground_flexibility - model.participation[:, truncated] @ static
        of_supports = shaking.flexibility - shaking.participation[:, truncated] @ static
        readout = np.zeros((len(model.probes), len(self._dynamics)))
        readout[:, parts["modal_displacement"]] = model.shapes[:, rows.kept_modes]
        readout[:, parts["ground_acceleration"]] = of_ground.T
        readout[:, parts["supports"]] = np.kron(shaking.influence.T, DISPLACEMENT)
        readout[:, parts["supports"]] += np.kron(of_supports.T, ACCELERATION)
        return readout
