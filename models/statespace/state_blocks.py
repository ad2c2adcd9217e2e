"""The named blocks of states of the modal Kalman filter, and how the sensors and the outputs depend on each.

The loads are unknown, so they are states too, as in the augmented Kalman filter of Lourens et al. (2012).

    vibration        modal displacements, velocities and forces, and the shaking of the ground and supports
    steady_loads     the sizes of the patterns of mean wind and lasting traffic
    temperatures     the warming of the deck, the cables and the towers, and the gradient across the deck
    apparent_strain  what temperature adds to all the strain gauges at once
    unknown_zeros    the error of each zero that is provisional
    sensor_errors    each channel's own slow error: bias, multipath or drift
    residual_loads   the static response to traffic that the kept modes leave out
    standing_loads   on a long span, loads that stay for minutes, such as a jam or a parked load
    slow_multipath   a second, slower error of each receiver's channel
    settlement       of the supports; an output's band counts it with the temperatures, as neither is load
    passing_loads    on a short span without gauges, the sag under a load that hardly shakes it
    recent_drift     on a short span, how far each gauge has drifted since its zero was last read

The first three move the structure, and an output's `band` chooses among them. Residual and passing loads
count as vibration, and the standing loads as steady. The rest affect readings alone. Saved states that lack
a block carry on, if it is added at the end.

With `separate_zeros`, the slow errors of gauges and tiltmeters are left to `models.filters.gauge_zeros`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from fem.modal import SIDEWAYS, ModalModel
from models.arrays import Floats, consecutive_slices
from models.outputs import Output, ResponseBlock, in_band, probe_weights
from models.sensors import Observation
from models.statespace import load_priors
from models.statespace.deck_interpolation import shift_of_probes
from models.statespace.discretisation import StateBlock, discretise, gauss_markov
from models.statespace.gauge_system import zero_window_s
from models.statespace.load_priors import Regime
from models.statespace.passing_loads import passing_loads, sag_shapes
from models.statespace.priors import Priors
from models.statespace.spans import crossing_s, is_short_span
from models.statespace.supports import (
    ACCELERATION,
    DISPLACEMENT,
    SupportReadings,
    carrying_supports,
    resolve_patterns,
    settlement_influence,
    support_shaking,
)

BlockName = Literal[
    ResponseBlock,
    "apparent_strain",
    "unknown_zeros",
    "sensor_errors",
    "residual_loads",
    "standing_loads",
    "slow_multipath",
    "settlement",
    "passing_loads",
    "recent_drift",
]

MOST_MODES = 60
_DAY_S = 86400.0
USABLE_BAND = 0.3  # as a fraction of the rate; above it the anti-alias filter has begun to cut
_PASSED_BAND = 0.6  # as a fraction of the rate; above it the anti-alias filter lets no vibration through
# The ground's acceleration is white noise through a second-order filter with this frequency and damping.
_GROUND_HZ, _GROUND_DAMPING = 3.0, 0.9

# An earthquake excites modes of the real bridge that the model's symmetry leaves still. This is the spectral
# density of that force on each mode, divided by the variance of the mean modal force.
_GROUND_LEAK_S = 6e-4
# Soil and bearings may make a short bridge several times softer than its model. Where the supports' shaking
# is measured, each mode has an unknown force of this many times the earthquake's own, so that the model does
# not overrule the deck's accelerometers.
_SEISMIC_FORCE_ERROR = 3.0
_LEAST_RESIDUAL, _LEAST_STANDING = 0.01, 0.1  # see `_principal_patterns`
_SLOW_SHARE, _SLOWER = 0.1, 10.0  # of the variance of multipath, this share is so many times slower
_ERROR_ON_SUPPORT = 0.1  # of the model's usual error; a sensor on a support has little but that of its gain
_INTEGRATED_SHARE = 0.8  # of the variance of slow shaking; the rest is too slow even for a double integral
# Of the variance of the drift since a zero was read. With all of it, the start of a load passes for drift.
_RECENT_DRIFT_SHARE = 0.3
_ERROR_CROSSINGS = 3.0  # the model's error at a gauge lasts while so many loads cross, as in a train


class ModalStates:
    """Builds the blocks of states for one FE model, set of channels, set of outputs and time step.

    A "row" is a channel or an output. The channels come first.
    """

    def __init__(
        self,
        model: ModalModel,
        observations: Sequence[Observation],
        outputs: Sequence[Output],
        step_s: float,
        priors: Priors,
        separate_zeros: bool,
    ) -> None:
        self._priors = priors
        # The time constant of the modal forces. A load crosses a short span faster than a gust passes.
        self._force_time_s = min(load_priors.GUST_TIME_S, crossing_s(model, priors.speed_m_s))
        self._has_own_zero = np.array([separate_zeros and one.drifts_like_load for one in observations], bool)
        self._zeroed_gauges = [at for at, one in enumerate(observations) if separate_zeros and one.is_gauge]
        self._model, self._observations, self._outputs, self._step_s = model, observations, outputs, step_s
        self.modes = min(MOST_MODES, int(np.searchsorted(model.frequency_hz, USABLE_BAND / step_s)))
        self._kept_modes, self._truncated_modes = slice(self.modes), slice(self.modes, None)
        rows = consecutive_slices({"channels": len(observations), "outputs": len(outputs)})
        self.channel_rows, self.output_rows = rows["channels"], rows["outputs"]
        self._probe_axes = np.array(
            [[probe.quantity == axis for axis in "xyz"] for probe in model.probes], float
        )
        self._shaking = support_shaking(model, observations, step_s)
        self.is_on_support = carrying_supports(model, observations).any(axis=1)  # (channels,)
        self._is_seismic = self.is_on_support.any() and is_short_span(model)
        # Where each part of the block "vibration" lies within it.
        self.vibration_parts = consecutive_slices(
            {
                "modal_displacement": self.modes,
                "modal_velocity": self.modes,
                "modal_force": self.modes,
                "ground_velocity": 3,
                "ground_acceleration": 3,
                "supports": len(self._shaking.dynamics),
            }
        )

        # Each row is a weighted sum of the probes' responses and of their accelerations: (rows, probes).
        self._response_weights = np.zeros((len(observations) + len(outputs), len(model.probes)))
        self._acceleration_weights = np.zeros_like(self._response_weights)
        for row, observation in enumerate(observations):
            response = observation.weights(observation.model.row.response)
            acceleration = observation.weights(
                observation.model.row.acceleration or observation.model.row.swing
            )
            self._acceleration_weights[row, model.rows(list(acceleration))] = list(acceleration.values())
            self._response_weights[row, model.rows(list(response))] = list(response.values())
        self._response_weights[self.output_rows] = probe_weights(model, outputs)

    def blocks(self, regime: Regime) -> dict[BlockName, StateBlock]:
        """All the blocks, in the order of the state vector. Saved states depend on that order."""
        vibration, steady_loads = self._vibration(regime), self._steady_loads(regime)
        return {
            "vibration": vibration,
            "steady_loads": steady_loads,
            "temperatures": self._temperatures(),
            "apparent_strain": self._apparent_strain(),
            "unknown_zeros": self._unknown_zeros(),
            "sensor_errors": self._sensor_errors(vibration, steady_loads),
            "residual_loads": self._residual_loads(regime),
            "standing_loads": self._standing_loads,
            "slow_multipath": self._slow_multipath(),
            "settlement": self._settlement(),
            "passing_loads": self._passing_loads(regime),
            "recent_drift": self._recent_drift(),
        }

    def _vibration(self, regime: Regime) -> StateBlock:
        """The modal equations q̈ + 2ζω q̇ + ω² q = f − Γᵀ a + white noise.

        The forces f of gusts and lorries are a Gauss-Markov process, and a is the acceleration of the
        ground and of each pattern of `models.statespace.supports`.
        """
        parts = self.vibration_parts
        velocity, force, ground = parts["modal_velocity"], parts["modal_force"], parts["ground_acceleration"]
        force_covariance, bounce_density = self._modal_forces(regime, self._kept_modes)
        participation = self._model.participation[:, self._kept_modes]
        if self._is_seismic:
            error = _SEISMIC_FORCE_ERROR * regime.ground_m_s2
            force_covariance = force_covariance + np.diag(error**2 * np.sum(participation**2, axis=0))
        total_leak = _GROUND_LEAK_S * regime.ground_m_s2**2 * np.sum(participation**2)
        ground_density = 4 * _GROUND_DAMPING * 2 * np.pi * _GROUND_HZ * regime.ground_m_s2**2

        density = np.zeros_like(self._dynamics)
        density[velocity, velocity] = bounce_density + np.eye(self.modes) * total_leak / max(self.modes, 1)
        density[force, force] = 2 * force_covariance / self._force_time_s
        density[ground, ground] = ground_density * np.eye(3)
        own_m_s2 = self._priors.support_shaking * regime.ground_m_s2
        density[parts["supports"], parts["supports"]] = own_m_s2**2 * self._shaking.noise_density
        readout = self._within_band(self._vibration_readout, "vibration")
        return discretise(self._dynamics, density, self._step_s, readout)

    def _steady_loads(self, regime: Regime) -> StateBlock:
        """Gauges with zeros of their own read a vertical load afresh at each step, so it needs no memory.

        With one, what a train left in these states would stay when the deck is empty, and pass for drift.
        """
        patterns = load_priors.steady_patterns(self._model)
        response = np.tensordot(patterns, self.flexibility, axes=2).T
        covariance = np.diag(load_priors.steady_variances(regime))
        readout = self._within_band(response, "steady_loads")
        is_read = ~patterns[:, SIDEWAYS].any(axis=1) & bool(self._zeroed_gauges)
        time_s = np.where(is_read, self._force_time_s, load_priors.WIND_TIME_S)
        return gauss_markov(covariance, time_s, self._step_s, readout)

    def _temperatures(self) -> StateBlock:
        readout = self._within_band(self._response_weights @ self._model.thermal.T, "temperatures")
        readout[self.channel_rows][self._has_own_zero] = 0
        priors = self._priors
        if not is_short_span(self._model):  # Its bow is a small part of its thermal movement.
            priors = replace(priors, gradient_c=priors.uneven_warming_c)
        covariance = load_priors.warming_covariance(priors)
        return gauss_markov(covariance, load_priors.WARMING_TIME_S, self._step_s, readout)

    def _settlement(self) -> StateBlock:
        influence = settlement_influence(self._model, self._observations)
        readout = self._within_band(self._response_weights @ influence.T, "temperatures")
        readout[self.channel_rows][self._has_own_zero] = 0
        covariance = (1e-3 * self._priors.settlement_mm) ** 2 * np.eye(len(influence))
        time_s = load_priors.SETTLEMENT_TIME_S
        lasting = covariance * time_s / (2 * _DAY_S)  # so that it gains its prior variance in a day
        return replace(gauss_markov(lasting, time_s, self._step_s, readout), prior=covariance)

    def _apparent_strain(self) -> StateBlock:
        readout = np.zeros((len(self._response_weights), 1))
        readout[self.channel_rows, 0] = [
            observation.model.row.response.get("strain", 0.0) for observation in self._observations
        ]
        readout[self.channel_rows][self._has_own_zero] = 0
        covariance = np.array([[(1e-6 * self._priors.apparent_strain_um_m) ** 2]])
        return gauss_markov(covariance, load_priors.WARMING_TIME_S, self._step_s, readout)

    def _unknown_zeros(self) -> StateBlock:
        zero_std = np.array([observation.zero_std for observation in self._observations])
        channels = np.flatnonzero(zero_std * ~self._has_own_zero)
        readout = np.eye(len(self._response_weights))[:, channels]
        return gauss_markov(np.diag(zero_std[channels] ** 2), math.inf, self._step_s, readout)

    def _sensor_errors(self, vibration: StateBlock, steady_loads: StateBlock) -> StateBlock:
        """One Gauss-Markov state for each channel, with the channel's own time constant.

        A gauge whose zero has been taken off keeps the model's error, which lasts as long as the load. Were
        that white, the filter would average it away and explain it by large loads that nearly cancel.
        """
        decays, process_noises, variances = [], [], []
        of_vibration, of_steady_loads = vibration.readout_variance, steady_loads.readout_variance
        for channel, observation in enumerate(self._observations):
            error = observation.slow_error
            variance = error.variance(observation.noise, of_steady_loads[channel])
            if self._has_own_zero[channel]:
                error = replace(error, time_constant_s=_ERROR_CROSSINGS * self._force_time_s)
                variance = observation.model.model_error**2 * of_vibration[channel]
            decays.append(float(np.exp(-self._step_s / error.time_constant_s)))
            process_noises.append(-variance * np.expm1(-2 * self._step_s / error.time_constant_s))
            variances.append(variance)
        readout = np.eye(len(self._response_weights), len(self._observations))
        return StateBlock(np.diag(decays), np.diag(process_noises), np.diag(variances), readout)

    def _slow_multipath(self) -> StateBlock:
        """Its prior is small, until `models.filters.slow_levels` finds multipath to be slow."""
        channels = np.flatnonzero([observation.is_receiver for observation in self._observations])
        std = [self._priors.multipath * one.noise for one in self._observations if one.is_receiver]
        readout = np.eye(len(self._response_weights))[:, channels]
        time_constant_s = _SLOWER * self._priors.multipath_s
        return gauss_markov(_SLOW_SHARE * np.diag(std) ** 2, time_constant_s, self._step_s, readout)

    def _recent_drift(self) -> StateBlock:
        """Without it, the drift of gauges on an empty deck would be read as a small load."""
        channels, window_s = self._zeroed_gauges, zero_window_s(self._model, self._priors)
        errors = [self._observations[channel].slow_error for channel in channels]
        variances = [
            _RECENT_DRIFT_SHARE * error.std**2 * window_s / error.time_constant_s for error in errors
        ]
        readout = np.eye(len(self._response_weights))[:, channels]
        return gauss_markov(np.diag(variances), window_s, self._step_s, readout)

    def _residual_loads(self, regime: Regime) -> StateBlock:
        readout = self._within_band(self._residual_patterns, "vibration")
        covariance = regime.traffic_n2_m * np.eye(readout.shape[1])
        return gauss_markov(covariance, self._force_time_s, self._step_s, readout)

    def _passing_loads(self, regime: Regime) -> StateBlock:
        response, acceleration = self._sag_readouts
        return passing_loads(response, acceleration, regime.passing_n2_m, self._force_time_s, self._step_s)

    @cached_property
    def _sag_readouts(self) -> tuple[Floats, Floats]:
        """What each row reads (rows, shapes) of each shape of sag, and of its acceleration."""
        model, kept = self._model, self._kept_modes
        # Gauges read the sag itself, so with them the regimes follow it.
        is_needed = is_short_span(model) and not any(one.is_gauge for one in self._observations)
        modal = model.load_shapes[:, :, kept] / model.angular_frequency[kept] ** 2 * is_needed
        covariance = load_priors.traffic_covariance(model, np.concatenate([modal, self.flexibility], axis=2))
        shapes = sag_shapes(covariance[kept, kept])
        response = covariance[self.modes :, kept] @ np.linalg.pinv(shapes).T
        acceleration = self._acceleration_weights @ model.shapes[:, kept] @ shapes
        return self._within_band(response, "vibration"), acceleration

    @cached_property
    def _residual_patterns(self) -> Floats:
        """A long span needs none, because its many modes leave little out."""
        least = _LEAST_RESIDUAL if is_short_span(self._model) else math.inf
        return self._principal_patterns(self._truncated_traffic_covariance, least)

    @cached_property
    def _standing_loads(self) -> StateBlock:
        """Every regime has the same small prior, which `models.filters.slow_levels` raises at need."""
        least = math.inf if is_short_span(self._model) else _LEAST_STANDING
        patterns = self._principal_patterns(self._whole_traffic_covariance, least)
        covariance = load_priors.standing_n2_m(self._priors) * np.eye(patterns.shape[1])
        readout = self._within_band(patterns, "steady_loads")
        return gauss_markov(covariance, load_priors.STANDING_TIME_S, self._step_s, readout)

    def _principal_patterns(self, covariance: Floats, least_fraction: float) -> Floats:
        """The response (rows, patterns) to the principal components of a covariance (rows, rows).

        The components are those of the quasi-static channels, each in units of its noise, and every row is
        regressed on them. One is kept if it has `least_fraction` of the channels' whole response to traffic.
        """
        weights = np.array([(not one.model.row.acceleration) / one.noise for one in self._observations])
        cross = covariance[:, self.channel_rows] * weights
        variances, directions = np.linalg.eigh(weights[:, None] * cross[self.channel_rows])
        whole = weights**2 @ np.diag(self._whole_traffic_covariance)[self.channel_rows] + 1e-30
        is_kept = variances / whole > least_fraction**2
        return np.asarray(cross @ directions[:, is_kept] / np.sqrt(variances[is_kept]))

    def unmodelled(self, regime: Regime, blocks: Mapping[BlockName, StateBlock]) -> tuple[Floats, Floats]:
        """What no state describes: the covariance R among the channels, and the variance at each output.

        R is the sum of the sensors' white noise, the error of the model, and the static and resonant
        response of the modes that are truncated, less the residual loads. An output has only the static part.
        """
        model, truncated, channels = self._model, self._truncated_modes, self.channel_rows
        static = regime.pressure_pa**2 * self._truncated_gust_covariance
        patterns = self._residual_patterns
        static += regime.traffic_n2_m * (self._truncated_traffic_covariance - patterns @ patterns.T)

        force_variance, bounce_density = map(np.diag, self._modal_forces(regime, truncated))
        omega = model.angular_frequency[truncated]
        force_density = bounce_density + 2 * force_variance / (self._force_time_s * omega**2)
        is_passed = model.frequency_hz[truncated] < _PASSED_BAND / self._step_s
        # Under white noise of density S, a mode's resonant acceleration has the variance S ω / 4ζ.
        modal_variance = is_passed * force_density * omega / (4 * model.damping_ratio[truncated])
        shapes = self._acceleration_weights[channels] @ model.shapes[:, truncated]
        resonant = shapes * modal_variance @ shapes.T

        noise = np.array([observation.noise for observation in self._observations])
        model_error = np.array([observation.model.model_error for observation in self._observations])
        model_error[self.is_on_support] *= _ERROR_ON_SUPPORT
        white = noise**2 + model_error**2 * blocks["vibration"].readout_variance[channels]
        observation_noise = static[channels, channels] + resonant + np.diag(white)
        at_outputs = np.diag(static)[self.output_rows].clip(0)
        at_outputs += self._slow_shaking_variance(regime, np.eye(len(self._shaking.influence)))
        return observation_noise, at_outputs * in_band(self._outputs, "vibration")

    def _slow_shaking_variance(self, regime: Regime, patterns: Floats) -> Floats:
        """The variance (outputs,) that the slow shaking of supports gives, within these `patterns` of it."""
        response = self._response_weights[self.output_rows] @ self._shaking.influence.T @ patterns
        own_m_s2 = self._priors.support_shaking * regime.ground_m_s2
        return np.asarray(own_m_s2**2 * self._shaking.slow_variance * np.sum(response**2, axis=1))

    def support_readings(self, regimes: Sequence[Regime], state_scale: Floats) -> SupportReadings:
        """`state_scale` has the unit of every state. The block "vibration" is the first."""
        # Vertically, the slow shaking is less than what tilt adds to the double integral.
        is_level = ["z" not in observation.model.row.acceleration for observation in self._observations]
        channels = np.flatnonzero(self.is_on_support & np.array(is_level, bool))
        noise = np.array([observation.noise for observation in self._observations])[channels]
        of_patterns = self._acceleration_weights[channels] @ self._shaking.influence.T
        of_ground = self._acceleration_weights[channels] @ self._probe_axes
        resolved = resolve_patterns(of_patterns, of_ground)
        displacement = np.zeros((len(resolved), len(state_scale)))
        displacement[:, self.vibration_parts["supports"]] = np.kron(np.eye(len(resolved)), DISPLACEMENT)
        slow = [self._slow_shaking_variance(regime, resolved @ of_patterns) for regime in regimes]
        return SupportReadings(
            channels,
            readout=of_patterns @ (displacement * state_scale) / noise[:, None],
            to_states=(displacement / state_scale).T @ resolved * noise,
            resolved_variance=_INTEGRATED_SHARE * np.array(slow) * in_band(self._outputs, "vibration"),
        )

    def _within_band(self, readout: Floats, block: ResponseBlock) -> Floats:
        """The readout of a block, with zeros for the outputs whose band leaves the block out."""
        is_included = np.ones(len(readout), bool)
        is_included[self.output_rows] = in_band(self._outputs, block)
        return np.asarray(readout * is_included[:, None])

    def _modal_forces(self, regime: Regime, modes: slice) -> tuple[Floats, Floats]:
        """The covariance of the slowly changing modal forces, and the spectral density of the white ones."""
        traffic = regime.traffic_n2_m * self._modal_traffic_covariance[modes, modes]
        force = traffic + regime.pressure_pa**2 * self._modal_gust_covariance[modes, modes]
        # A mode whose stiffness is wrong moves as if pushed in proportion to its displacement.
        force += self._priors.stiffness_error**2 * np.diag(np.diag(force))
        return force, load_priors.BOUNCE_S * traffic

    @cached_property
    def _modal_traffic_covariance(self) -> Floats:
        return load_priors.traffic_covariance(self._model, self._model.load_shapes)

    @cached_property
    def _whole_traffic_covariance(self) -> Floats:
        return load_priors.traffic_covariance(self._model, self.flexibility)

    @cached_property
    def _truncated_traffic_covariance(self) -> Floats:
        return load_priors.traffic_covariance(self._model, self._truncated_flexibility)

    @cached_property
    def _modal_gust_covariance(self) -> Floats:
        return load_priors.gust_covariance(self._model, self._model.load_shapes, self._priors)

    @cached_property
    def _truncated_gust_covariance(self) -> Floats:
        return load_priors.gust_covariance(self._model, self._truncated_flexibility, self._priors)

    @cached_property
    def _static_shapes(self) -> Floats:
        """The static response (modes, rows) to a unit modal force."""
        return (self._response_weights @ self._model.shapes / self._model.angular_frequency**2).T

    @cached_property
    def _truncated_flexibility(self) -> Floats:
        """The static response (3, stations, rows) to a unit load that the kept modes leave out."""
        model, truncated = self._model, self._truncated_modes
        of_truncated_modes = model.load_shapes[:, :, truncated] @ self._static_shapes[truncated]
        return model.load_flexibility @ self._response_weights.T + of_truncated_modes

    @cached_property
    def flexibility(self) -> Floats:
        """The whole static response (3, stations, rows) to a unit load."""
        kept = self._kept_modes
        return self._truncated_flexibility + self._model.load_shapes[:, :, kept] @ self._static_shapes[kept]

    @cached_property
    def _dynamics(self) -> Floats:
        """The matrix F of ẋ = F x + w for the block "vibration"."""
        model, kept, parts = self._model, self._kept_modes, self.vibration_parts
        displacement, velocity = parts["modal_displacement"], parts["modal_velocity"]
        force, ground_velocity = parts["modal_force"], parts["ground_velocity"]
        ground = parts["ground_acceleration"]
        omega, ground_omega = model.angular_frequency[kept], 2 * np.pi * _GROUND_HZ
        size = max(part.stop for part in parts.values())

        dynamics = np.zeros((size, size))
        dynamics[displacement, velocity] = np.eye(self.modes)
        dynamics[velocity, displacement] = np.diag(-(omega**2))
        dynamics[velocity, velocity] = np.diag(-2 * model.damping_ratio[kept] * omega)
        dynamics[velocity, force] = np.eye(self.modes)
        dynamics[velocity, ground] = -model.participation[:, kept].T
        dynamics[force, force] = -np.eye(self.modes) / self._force_time_s
        dynamics[ground_velocity, ground] = np.eye(3)
        dynamics[ground, ground_velocity] = -(ground_omega**2) * np.eye(3)
        dynamics[ground, ground] = -2 * _GROUND_DAMPING * ground_omega * np.eye(3)
        dynamics[parts["supports"], parts["supports"]] = self._shaking.dynamics
        dynamics[velocity, parts["supports"]] = np.kron(-self._shaking.participation[:, kept].T, ACCELERATION)
        return dynamics

    @cached_property
    def _vibration_readout(self) -> Floats:
        """How each row depends on the block "vibration". Only accelerations include the ground's motion."""
        model, parts, acceleration = self._model, self.vibration_parts, self._acceleration_weights
        readout = acceleration @ model.shapes[:, self._kept_modes] @ self._dynamics[parts["modal_velocity"]]
        readout[:, parts["ground_acceleration"]] += acceleration @ self._probe_axes
        readout[:, parts["supports"]] += np.kron(acceleration @ self._shaking.influence.T, ACCELERATION)
        return np.asarray(readout + self._response_weights @ self._probe_readout)

    @cached_property
    def _probe_readout(self) -> Floats:
        """How the response of each probe depends on the block "vibration"."""
        model, truncated, parts = self._model, self._truncated_modes, self.vibration_parts
        # The truncated modes follow the acceleration of the ground and of the supports statically.
        static, shaking = (model.shapes / model.angular_frequency**2)[:, truncated].T, self._shaking
        of_ground = model.ground_flexibility - model.participation[:, truncated] @ static
        of_supports = shaking.flexibility - shaking.participation[:, truncated] @ static
        readout = np.zeros((len(model.probes), len(self._dynamics)))
        readout[:, parts["modal_displacement"]] = model.shapes[:, self._kept_modes]
        readout[:, parts["ground_acceleration"]] = of_ground.T
        readout[:, parts["supports"]] = np.kron(shaking.influence.T, DISPLACEMENT)
        readout[:, parts["supports"]] += np.kron(of_supports.T, ACCELERATION)
        return readout

    def interpolation_readout(self) -> Floats:
        """What `models.statespace.deck_interpolation` adds to the outputs, by the block "vibration"."""
        if not self._is_seismic:
            return np.zeros((len(self._outputs), len(self._dynamics)))
        weight = self._priors.earthquake_model_weight
        of_probes, of_supports = shift_of_probes(self._model, self._observations, weight)
        shift = of_probes @ self._probe_readout
        of_patterns = np.einsum("pas,nas->pn", of_supports, self._shaking.movement)
        shift[:, self.vibration_parts["supports"]] += np.kron(of_patterns, DISPLACEMENT)
        return self._within_band(self._response_weights @ shift, "vibration")[self.output_rows]
