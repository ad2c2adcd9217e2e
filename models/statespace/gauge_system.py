"""The model of the strain gauges' zeros on a short span, which `models.filters.gauge_zeros` estimates.

Their slow errors are as large as the strain under a lorry. As states of the main filter they would absorb a
part of every load that lasts some seconds, and the deflection would fade under a train.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from fem.modal import ModalModel
from models.arrays import Floats, Integers, Mask
from models.sensors import Observation
from models.statespace import load_priors
from models.statespace.priors import Priors
from models.statespace.spans import crossing_s, is_short_span

_LONGEST_STEP_S = 1.0  # a slower grid does not show when the deck is empty
DRIFT_LEVELS = np.array([0.15, 0.5, 1.6, 5])  # the drift may be so many times its prior
_SHORTEST_WINDOW_S, _LONGEST_WINDOW_S = 15.0, 40.0
_WIND_SHARE = 0.1  # of the strains of loads; this much is in the directions that gusts produce
_LEAST_SHAPE_ERROR = 0.03  # the fraction by which a load may strain each gauge otherwise than the model says


@dataclass(frozen=True, eq=False)
class GaugeSystem:
    """The zeros are H z, where each state in z is a Gauss-Markov process. All is in SI units.

    The rows of `load_covariance` are the filter's channels and then its outputs.
    """

    channels: Integers  # (gauges,), their places among the filter's channels
    noise: Floats  # (gauges,), the white noise of a reading
    observation: Floats  # H (gauges, states)
    priors: Floats  # (levels, states, states), for each level of drift from the least to the most
    time_constant_s: Floats  # (states,)
    warming: slice  # the states that are temperatures
    crossing_s: float  # the time for which one load strains the gauges
    window_s: float  # see `zero_window_s`
    load_shape: Floats  # (gauges, gauges), the covariance of the strains of loads, with a trace of 1
    influence: Floats  # (gauges, places), the strains under a downward load at each place in the lanes
    mean_load: Floats  # (gauges,), the mean strains of one load whose mean square is 1 over all the gauges
    load_covariance: Floats  # (rows, rows), of the static response to typical loads
    channel_error: Floats  # (channels,), the variance of a reading's error under those loads
    quasi_static: Integers  # the channels that sense a standing load

    def sensitivity(self, is_live: Mask, lasting: Floats | float = 0.0) -> Floats:
        """How far the outputs follow an error of each gauge (outputs, gauges), by kriging from live channels.

        It is Cov(outputs, y) (Cov(y, y) + E)⁻¹, where y are the static readings and E is their error.
        `lasting` (rows, rows) is the covariance of any other movement that could explain such an error.
        """
        channels, movement = len(self.channel_error), self.load_covariance + lasting
        used = self.quasi_static[is_live[self.quasi_static]]
        covariance = movement[np.ix_(used, used)] + np.diag(self.channel_error[used])
        scale = np.sqrt(np.diag(covariance))
        weights = np.zeros((len(self.load_covariance) - channels, channels))
        cross = movement[used, channels:] / scale[:, None]
        weights[:, used] = np.linalg.solve(covariance / np.outer(scale, scale), cross).T / scale
        return weights[:, self.channels]


def has_separate_zeros(model: ModalModel, step_s: float) -> bool:
    """Whether the deck is empty often enough, and seen to be, for its gauges' zeros to be learned then."""
    return step_s <= _LONGEST_STEP_S and is_short_span(model)


def zero_window_s(model: ModalModel, priors: Priors) -> float:
    """The time over which the deck is judged to be empty. The zeros are read at its middle."""
    return min(max(crossing_s(model, priors.speed_m_s), _SHORTEST_WINDOW_S), _LONGEST_WINDOW_S)


def gauge_system(
    model: ModalModel,
    observations: Sequence[Observation],
    channels: Integers,
    flexibility: Floats,
    typical: load_priors.Regime,
    priors: Priors,
) -> GaugeSystem:
    """The model of the zeros of these `channels`, which are the strain gauges or else the tiltmeters.

    `flexibility` (3, stations, rows) is the static response of all channels and outputs to a unit load.
    """
    gauges = [observations[channel] for channel in channels]
    identity, of_gauges = np.eye(len(gauges)), flexibility[:, :, channels]
    probes = [next(iter(gauge.weights(gauge.model.row.response))) for gauge in gauges]
    thermal = model.thermal[:, model.rows(probes)].T
    has_unknown_zero = np.array([gauge.zero_std > 0 for gauge in gauges])
    # Each gauge's drift, the error of each provisional zero, the apparent strain, and the temperatures.
    drift = np.diag([gauge.slow_error.variance(gauge.noise, 0.0) for gauge in gauges])
    others = block_diag(
        np.diag([gauge.zero_std**2 for gauge in gauges if gauge.zero_std]),
        np.array([[1e-6 * priors.apparent_strain_um_m]]) ** 2,
        load_priors.warming_covariance(priors),
    )
    time_constant_s = np.r_[
        [gauge.slow_error.time_constant_s for gauge in gauges],
        np.full(has_unknown_zero.sum(), np.inf),
        np.full(1 + thermal.shape[1], load_priors.WARMING_TIME_S),
    ]

    lanes = load_priors.lane_influence(model, of_gauges)
    lengths_m = np.tile(model.deck_length_m[model.deck_length_m > 0], len(model.lanes_y_m))
    traffic, gusts = lanes.T * lengths_m @ lanes, load_priors.gust_covariance(model, of_gauges, priors)
    shape = _with_unit_trace(traffic) + _WIND_SHARE * _with_unit_trace(gusts)
    # One load is taken to act over the length in which it strains the gauges much: (∫ s dx)² / ∫ s² dx.
    square = np.sum(lanes**2, axis=1)
    mean_load = -lengths_m @ lanes * np.sqrt(square**2 @ lengths_m / (square @ lengths_m + 1e-60) ** 3)

    covariance = typical.traffic_n2_m * load_priors.traffic_covariance(model, flexibility)
    covariance += typical.pressure_pa**2 * load_priors.gust_covariance(model, flexibility, priors)
    errors = [
        one.noise**2
        + one.model.model_error**2 * variance
        + (
            0
            if one.is_gauge or one in gauges
            else one.slow_error.variance(one.noise, variance) + one.zero_std**2
        )
        for one, variance in zip(observations, np.diag(covariance), strict=False)
    ]
    return GaugeSystem(
        channels=channels,
        noise=np.array([gauge.noise for gauge in gauges]),
        observation=np.hstack([identity, identity[:, has_unknown_zero], np.ones((len(gauges), 1)), thermal]),
        priors=np.array([block_diag(level**2 * drift, others) for level in DRIFT_LEVELS]),
        time_constant_s=time_constant_s,
        warming=slice(-thermal.shape[1], None),
        crossing_s=crossing_s(model, priors.speed_m_s),
        window_s=zero_window_s(model, priors),
        load_shape=shape + _LEAST_SHAPE_ERROR**2 * np.diag(np.diag(shape)),
        influence=-lanes.T / (np.abs(lanes).max(initial=0) or 1),
        mean_load=mean_load,
        load_covariance=covariance,
        channel_error=np.array(errors),
        quasi_static=np.flatnonzero([not one.model.row.acceleration for one in observations]),
    )


def _with_unit_trace(covariance: Floats) -> Floats:
    return covariance / (float(np.trace(covariance)) or 1.0)
