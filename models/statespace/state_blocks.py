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
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from fem.modal import SIDEWAYS
from models.arrays import Floats
from models.outputs import ResponseBlock
from models.statespace import load_priors
from models.statespace.discretisation import StateBlock, gauss_markov
from models.statespace.gauge_system import zero_window_s
from models.statespace.load_priors import Regime
from models.statespace.modal_rows import ModalRows
from models.statespace.passing_loads import passing_loads, sag_shapes
from models.statespace.spans import is_short_span
from models.statespace.supports import settlement_influence
from models.statespace.vibration import Vibration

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

_DAY_S = 86400.0
_LEAST_RESIDUAL, _LEAST_STANDING = 0.01, 0.1  # see `_principal_patterns`
_SLOW_SHARE, _SLOWER = 0.1, 10.0  # of the variance of multipath, this share is so many times slower
# Of the variance of the drift since a zero was read. With all of it, the start of a load passes for drift.
_RECENT_DRIFT_SHARE = 0.3
_ERROR_CROSSINGS = 3.0  # the model's error at a gauge lasts while so many loads cross, as in a train


class ModalStates:
    """Builds the blocks of states that these `rows` read."""

    def __init__(self, rows: ModalRows, separate_zeros: bool) -> None:
        self.rows, self.vibration, observations = rows, Vibration(rows), rows.observations
        self._has_own_zero = np.array([separate_zeros and one.drifts_like_load for one in observations], bool)
        self._zeroed_gauges = [at for at, one in enumerate(observations) if separate_zeros and one.is_gauge]

    def blocks(self, regime: Regime) -> dict[BlockName, StateBlock]:
        """All the blocks, in the order of the state vector. Saved states depend on that order."""
        vibration, steady_loads = self.vibration.block(regime), self._steady_loads(regime)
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

    def _steady_loads(self, regime: Regime) -> StateBlock:
        """Gauges with zeros of their own read a vertical load afresh at each step, so it needs no memory.

        With one, what a train left in these states would stay when the deck is empty, and pass for drift.
        """
        rows = self.rows
        patterns = load_priors.steady_patterns(rows.model)
        response = np.tensordot(patterns, rows.flexibility, axes=2).T
        covariance = np.diag(load_priors.steady_variances(regime))
        readout = rows.within_band(response, "steady_loads")
        is_read = ~patterns[:, SIDEWAYS].any(axis=1) & bool(self._zeroed_gauges)
        time_s = np.where(is_read, rows.force_time_s, load_priors.WIND_TIME_S)
        return gauss_markov(covariance, time_s, rows.step_s, readout)

    def _temperatures(self) -> StateBlock:
        rows = self.rows
        readout = rows.within_band(rows.response_weights @ rows.model.thermal.T, "temperatures")
        readout[rows.channel_rows][self._has_own_zero] = 0
        priors = rows.priors
        if not is_short_span(rows.model):  # Its bow is a small part of its thermal movement.
            priors = replace(priors, gradient_c=priors.uneven_warming_c)
        covariance = load_priors.warming_covariance(priors)
        return gauss_markov(covariance, load_priors.WARMING_TIME_S, rows.step_s, readout)

    def _settlement(self) -> StateBlock:
        rows = self.rows
        influence = settlement_influence(rows.model, rows.observations)
        readout = rows.within_band(rows.response_weights @ influence.T, "temperatures")
        readout[rows.channel_rows][self._has_own_zero] = 0
        covariance = (1e-3 * rows.priors.settlement_mm) ** 2 * np.eye(len(influence))
        time_s = load_priors.SETTLEMENT_TIME_S
        lasting = covariance * time_s / (2 * _DAY_S)  # so that it gains its prior variance in a day
        return replace(gauss_markov(lasting, time_s, rows.step_s, readout), prior=covariance)

    def _apparent_strain(self) -> StateBlock:
        rows = self.rows
        readout = np.zeros((len(rows.response_weights), 1))
        readout[rows.channel_rows, 0] = [
            observation.model.row.response.get("strain", 0.0) for observation in rows.observations
        ]
        readout[rows.channel_rows][self._has_own_zero] = 0
        covariance = np.array([[(1e-6 * rows.priors.apparent_strain_um_m) ** 2]])
        return gauss_markov(covariance, load_priors.WARMING_TIME_S, rows.step_s, readout)

    def _unknown_zeros(self) -> StateBlock:
        rows = self.rows
        zero_std = np.array([observation.zero_std for observation in rows.observations])
        channels = np.flatnonzero(zero_std * ~self._has_own_zero)
        readout = np.eye(len(rows.response_weights))[:, channels]
        return gauss_markov(np.diag(zero_std[channels] ** 2), math.inf, rows.step_s, readout)

    def _sensor_errors(self, vibration: StateBlock, steady_loads: StateBlock) -> StateBlock:
        """One Gauss-Markov state for each channel, with the channel's own time constant.

        A gauge whose zero has been taken off keeps the model's error, which lasts as long as the load. Were
        that white, the filter would average it away and explain it by large loads that nearly cancel.
        """
        rows = self.rows
        decays, process_noises, variances = [], [], []
        of_vibration, of_steady_loads = vibration.readout_variance, steady_loads.readout_variance
        for channel, observation in enumerate(rows.observations):
            error = observation.slow_error
            variance = error.variance(observation.noise, of_steady_loads[channel])
            if self._has_own_zero[channel]:
                error = replace(error, time_constant_s=_ERROR_CROSSINGS * rows.force_time_s)
                variance = observation.model.model_error**2 * of_vibration[channel]
            decays.append(float(np.exp(-rows.step_s / error.time_constant_s)))
            process_noises.append(-variance * np.expm1(-2 * rows.step_s / error.time_constant_s))
            variances.append(variance)
        readout = np.eye(len(rows.response_weights), len(rows.observations))
        return StateBlock(np.diag(decays), np.diag(process_noises), np.diag(variances), readout)

    def _slow_multipath(self) -> StateBlock:
        """Its prior is small, until `models.filters.slow_levels` finds multipath to be slow."""
        rows = self.rows
        channels = np.flatnonzero([observation.is_receiver for observation in rows.observations])
        std = [rows.priors.multipath * one.noise for one in rows.observations if one.is_receiver]
        readout = np.eye(len(rows.response_weights))[:, channels]
        time_constant_s = _SLOWER * rows.priors.multipath_s
        return gauss_markov(_SLOW_SHARE * np.diag(std) ** 2, time_constant_s, rows.step_s, readout)

    def _recent_drift(self) -> StateBlock:
        """Without it, the drift of gauges on an empty deck would be read as a small load."""
        rows = self.rows
        channels, window_s = self._zeroed_gauges, zero_window_s(rows.model, rows.priors)
        errors = [rows.observations[channel].slow_error for channel in channels]
        variances = [
            _RECENT_DRIFT_SHARE * error.std**2 * window_s / error.time_constant_s for error in errors
        ]
        readout = np.eye(len(rows.response_weights))[:, channels]
        return gauss_markov(np.diag(variances), window_s, rows.step_s, readout)

    def _residual_loads(self, regime: Regime) -> StateBlock:
        rows = self.rows
        readout = rows.within_band(self.residual_patterns, "vibration")
        covariance = regime.traffic_n2_m * np.eye(readout.shape[1])
        return gauss_markov(covariance, rows.force_time_s, rows.step_s, readout)

    def _passing_loads(self, regime: Regime) -> StateBlock:
        rows = self.rows
        response, acceleration = self._sag_readouts
        return passing_loads(response, acceleration, regime.passing_n2_m, rows.force_time_s, rows.step_s)

    @cached_property
    def _sag_readouts(self) -> tuple[Floats, Floats]:
        """What each row reads (rows, shapes) of each shape of sag, and of its acceleration."""
        rows = self.rows
        model, kept = rows.model, rows.kept_modes
        # Gauges read the sag itself, so with them the regimes follow it.
        is_needed = is_short_span(model) and not any(one.is_gauge for one in rows.observations)
        modal = model.load_shapes[:, :, kept] / model.angular_frequency[kept] ** 2 * is_needed
        covariance = load_priors.traffic_covariance(model, np.concatenate([modal, rows.flexibility], axis=2))
        shapes = sag_shapes(covariance[kept, kept])
        response = covariance[rows.modes :, kept] @ np.linalg.pinv(shapes).T
        acceleration = rows.acceleration_weights @ model.shapes[:, kept] @ shapes
        return rows.within_band(response, "vibration"), acceleration

    @cached_property
    def residual_patterns(self) -> Floats:
        """A long span needs none, because its many modes leave little out."""
        rows = self.rows
        least = _LEAST_RESIDUAL if is_short_span(rows.model) else math.inf
        return self._principal_patterns(rows.truncated_traffic_covariance, least)

    @cached_property
    def _standing_loads(self) -> StateBlock:
        """Every regime has the same small prior, which `models.filters.slow_levels` raises at need."""
        rows = self.rows
        least = math.inf if is_short_span(rows.model) else _LEAST_STANDING
        patterns = self._principal_patterns(rows.whole_traffic_covariance, least)
        covariance = load_priors.standing_n2_m(rows.priors) * np.eye(patterns.shape[1])
        readout = rows.within_band(patterns, "steady_loads")
        return gauss_markov(covariance, load_priors.STANDING_TIME_S, rows.step_s, readout)

    def _principal_patterns(self, covariance: Floats, least_fraction: float) -> Floats:
        """The response (rows, patterns) to the principal components of a covariance (rows, rows).

        The components are those of the quasi-static channels, each in units of its noise, and every row is
        regressed on them. One is kept if it has `least_fraction` of the channels' whole response to traffic.
        """
        rows = self.rows
        weights = np.array([(not one.model.row.acceleration) / one.noise for one in rows.observations])
        cross = covariance[:, rows.channel_rows] * weights
        variances, directions = np.linalg.eigh(weights[:, None] * cross[rows.channel_rows])
        whole = weights**2 @ np.diag(rows.whole_traffic_covariance)[rows.channel_rows] + 1e-30
        is_kept = variances / whole > least_fraction**2
        return np.asarray(cross @ directions[:, is_kept] / np.sqrt(variances[is_kept]))
