"""The noise that stands for all that no state of the modal filter describes."""

import numpy as np

from models.arrays import Floats
from models.outputs import in_band
from models.statespace.discretisation import StateBlock
from models.statespace.load_priors import Regime
from models.statespace.state_blocks import ModalStates

_PASSED_BAND = 0.6  # as a fraction of the rate; above it the anti-alias filter lets no vibration through
_ERROR_ON_SUPPORT = 0.1  # of the model's usual error; a sensor on a support has little but that of its gain


def unmodelled(states: ModalStates, regime: Regime, vibration: StateBlock) -> tuple[Floats, Floats]:
    """What no state describes: the covariance R among the channels, and the variance at each output.

    R is the sum of the sensors' white noise, the error of the model, and the static and resonant
    response of the modes that are truncated, less the residual loads. An output has only the static part.
    """
    rows = states.rows
    model, truncated, channels = rows.model, rows.truncated_modes, rows.channel_rows
    static = regime.pressure_pa**2 * rows.truncated_gust_covariance
    patterns = states.residual_patterns
    static += regime.traffic_n2_m * (rows.truncated_traffic_covariance - patterns @ patterns.T)

    force_variance, bounce_density = map(np.diag, rows.modal_forces(regime, truncated))
    omega = model.angular_frequency[truncated]
    force_density = bounce_density + 2 * force_variance / (rows.force_time_s * omega**2)
    is_passed = model.frequency_hz[truncated] < _PASSED_BAND / rows.step_s
    # Under white noise of density S, a mode's resonant acceleration has the variance S ω / 4ζ.
    modal_variance = is_passed * force_density * omega / (4 * model.damping_ratio[truncated])
    shapes = rows.acceleration_weights[channels] @ model.shapes[:, truncated]
    resonant = shapes * modal_variance @ shapes.T

    noise = np.array([observation.noise for observation in rows.observations])
    model_error = np.array([observation.model.model_error for observation in rows.observations])
    model_error[rows.is_on_support] *= _ERROR_ON_SUPPORT
    white = noise**2 + model_error**2 * vibration.readout_variance[channels]
    observation_noise = static[channels, channels] + resonant + np.diag(white)
    at_outputs = np.diag(static)[rows.output_rows].clip(0)
    at_outputs += states.vibration.slow_shaking_variance(regime)
    return observation_noise, at_outputs * in_band(rows.outputs, "vibration")
