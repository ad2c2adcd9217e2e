"""Assembles the blocks of states into one linear stochastic system for the bridge and its sensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from fem.modal import ModalModel, Probe
from models.arrays import Floats, Integers, Mask, consecutive_slices
from models.outputs import Output, in_band, largest_of_quantity
from models.sensors import Observation
from models.statespace import load_priors
from models.statespace.deck_interpolation import DeckInterpolation
from models.statespace.gauge_system import GaugeSystem, gauge_system, has_separate_zeros
from models.statespace.modal_rows import ModalRows
from models.statespace.output_axes import AXES, OutputAxes, output_axes
from models.statespace.priors import DEFAULT_PRIORS, Priors
from models.statespace.state_blocks import BlockName, ModalStates
from models.statespace.strain_scale import StrainScale
from models.statespace.supports import SupportReadings
from models.statespace.system import StateSpace
from models.statespace.tie import tie_of
from models.statespace.unmodelled import unmodelled

_REGIME_MODES = 6  # the number of modes whose amplitude helps to tell the regimes apart
# A point that the model holds still never quite is. So every output has at least this standard deviation,
# as a fraction of the largest steady response among the outputs of its quantity.
_SHAPE_FLOOR = 0.003
_ROUNDING = 1e-15  # The matrix exponential leaves such entries where A has zeros, and each would cost time.


@dataclass(frozen=True, eq=False)
class ModalSystem:
    """The state-space model of a bridge, and what the filter needs to know of its states and channels.

    In `space`, each state is divided by its largest prior standard deviation and each reading by
    `channel_scale`. The outputs are in SI units.
    """

    space: StateSpace
    step_s: float
    blocks: dict[BlockName, slice]  # where each block lies in the state vector
    channel_scale: Floats  # (channels,), each channel's white noise in SI units
    sensor_error_scale: Floats  # (channels,), the unit of each channel's slow error in SI units
    regime_states: Integers  # the states whose size tells the regimes apart
    regime_state_variance: Floats  # (regimes, regime states), the stationary variance of those
    position_channels: Mask  # (axes, channels), the channels that read displacement along each axis
    output_axes: OutputAxes
    interpolation: DeckInterpolation
    support_readings: SupportReadings
    slow_groups: dict[str, Integers]  # the groups of states whose prior variance is adapted to the readings
    # (outputs, standing loads): the standard deviation that each standing load gives to each output,
    # because the real bridge's response to it differs from the model's by the error of its stiffness.
    standing_error: Floats
    gauge_channels: Integers  # the channels that read strain
    strain_scale: StrainScale  # the prior of their scale
    # It is None without gauges, and on a long span where position sensors check them.
    gauges: GaugeSystem | None
    # (2, rows, rows): the covariance of thermal movement and settlement among the channels and the outputs,
    # and the same with outputs that are the response to load alone.
    lasting_covariance: Floats
    separate_zeros: bool  # whether the gauges' zeros are left to a filter of their own
    tiltmeters: GaugeSystem | None  # where their zeros are left to one too
    # (thermal cases, outputs): the response to the warming that those show. Position sensors come first.
    tilt_thermal: Floats


def modal_system(
    model: ModalModel,
    observations: Sequence[Observation],
    outputs: Sequence[Output],
    step_s: float,
    priors: Priors = DEFAULT_PRIORS,
    *,
    raw_gauges: bool = False,
) -> ModalSystem:
    """The system whose channels are `observations` and whose outputs are `outputs`, in those orders.

    With `raw_gauges`, the states describe the gauges' zeros on a short span too, and tiltmeters read rotation
    alone. That suits the health checks, which must not count on a swing that is known so poorly.
    """
    if raw_gauges:
        observations = [observation.without_swing() for observation in observations]
    gauge_channels = np.flatnonzero([observation.is_gauge for observation in observations])
    is_often_empty = not raw_gauges and has_separate_zeros(model, step_s)
    separate_zeros = is_often_empty and bool(len(gauge_channels))
    tilt_channels = np.flatnonzero([is_often_empty and one.is_tiltmeter for one in observations])
    rows = ModalRows(model, observations, outputs, step_s, priors)
    states = ModalStates(rows, is_often_empty)
    regimes = load_priors.regimes(model, priors, senses_ground=bool(rows.is_on_support.any()))
    covariances, process_noises, observation_noises, output_noises = [], [], [], []
    for regime in regimes:
        blocks = states.blocks(regime)
        covariances.append(block_diag(*(block.prior for block in blocks.values())))
        process_noises.append(block_diag(*(block.process_noise for block in blocks.values())))
        observation_noise, truncation_variance = unmodelled(states, regime, blocks["vibration"])
        observation_noises.append(observation_noise)
        steady_variance = blocks["steady_loads"].readout_variance[rows.output_rows]
        floor = _SHAPE_FLOOR**2 * largest_of_quantity(outputs, steady_variance)
        output_noises.append(truncation_variance + floor * in_band(outputs, "steady_loads"))

    # The regimes differ in their covariances alone, so the last one's A, H and C serve for all.
    slices = consecutive_slices({name: len(block.prior) for name, block in blocks.items()})
    transition = block_diag(*(block.transition for block in blocks.values()))
    # States and readings span twelve orders of magnitude, and the covariance algebra needs them near one.
    prior_variances = np.diagonal(covariances, axis1=1, axis2=2)
    state_scale = np.sqrt(prior_variances.max(axis=0)) + 1e-30
    channel_scale = np.array([observation.noise for observation in observations])
    readout = np.hstack([block.readout for block in blocks.values()]) * state_scale
    channel_readout, output = readout[rows.channel_rows], readout[rows.output_rows]
    slow_output, load_output = output.copy(), output.copy()
    for fast in ("vibration", "residual_loads", "passing_loads"):
        slow_output[:, slices[fast]] = 0
    load_output[:, slices["temperatures"]] = load_output[:, slices["settlement"]] = 0
    # A record may begin in any weather, so all regimes start from the same covariance.
    common_prior = np.average(covariances, axis=0, weights=[regime.initial_odds for regime in regimes])
    prior = np.array([common_prior] * len(regimes))
    if separate_zeros or len(tilt_channels):
        # A storm's steady wind would take up the mean traffic for the first hour.
        steady = slices["steady_loads"]
        prior[:, steady, steady] = np.array(covariances)[:, steady, steady]
    transition = transition * state_scale / state_scale[:, None]
    space = StateSpace(
        transition=np.where(np.abs(transition) > _ROUNDING, transition, 0),
        observation=channel_readout / channel_scale[:, None],
        output=output,
        slow_output=slow_output,
        load_output=load_output,
        prior=prior / np.outer(state_scale, state_scale),
        process_noise=np.array(process_noises) / np.outer(state_scale, state_scale),
        observation_noise=np.array(observation_noises) / np.outer(channel_scale, channel_scale),
        output_noise=np.array(output_noises),
    )

    index = np.arange(len(state_scale))
    lowest_modes = index[slices["vibration"]][states.vibration.parts["modal_displacement"]][:_REGIME_MODES]
    drag = index[slices["steady_loads"]][load_priors.MEAN_DRAG]
    regime_states = np.r_[lowest_modes, drag, index[slices["passing_loads"]]]
    position_axes = [observation.model.row.position_axis for observation in observations]
    errors = index[slices["sensor_errors"]]
    slow_groups = {
        "position_errors": errors[np.flatnonzero([bool(axis) for axis in position_axes])],
        "slow_multipath": index[slices["slow_multipath"]],
        "gauge_drift": errors[gauge_channels[:0] if separate_zeros else gauge_channels],
        "standing_loads": index[slices["standing_loads"]],
    }
    shift = states.vibration.interpolation_readout()
    gauges, calm = None, regimes[load_priors.CALM]
    if separate_zeros or (len(gauge_channels) and not any(position_axes)):
        gauges = gauge_system(model, observations, gauge_channels, rows.flexibility, calm, priors)
    strains = [Probe(each.place, "strain") for each in observations if each.is_gauge]
    tie, tiltmeters = tie_of(model, strains) if gauges else None, None
    if len(tilt_channels):
        tiltmeters = gauge_system(model, observations, tilt_channels, rows.flexibility, calm, priors)
    slow = (blocks["temperatures"], blocks["settlement"])
    lasting = np.sum([block.readout @ block.prior @ block.readout.T for block in slow], axis=0)
    is_channel = np.arange(len(lasting)) < len(observations)
    return ModalSystem(
        space=space,
        step_s=step_s,
        blocks=slices,
        channel_scale=channel_scale,
        sensor_error_scale=np.diagonal(channel_readout[:, slices["sensor_errors"]]),
        regime_states=regime_states,
        regime_state_variance=(prior_variances / state_scale**2)[:, regime_states] + 1e-30,
        position_channels=np.array([[read == axis for read in position_axes] for axis in AXES], bool),
        output_axes=output_axes(model, outputs, priors),
        interpolation=DeckInterpolation(
            shift * state_scale[: shift.shape[1]], np.array([one.is_earthquake for one in regimes])
        ),
        support_readings=states.vibration.support_readings(regimes, state_scale),
        slow_groups={name: members for name, members in slow_groups.items() if len(members)},
        standing_error=priors.stiffness_error * np.abs(output[:, slices["standing_loads"]]),
        gauge_channels=gauge_channels,
        strain_scale=StrainScale.unknown(len(gauge_channels), priors, tie),
        gauges=gauges,
        lasting_covariance=np.array([lasting, lasting * np.outer(is_channel, is_channel)]),
        separate_zeros=separate_zeros,
        tiltmeters=tiltmeters,
        tilt_thermal=blocks["temperatures"].readout[rows.output_rows].T * (not any(position_axes)),
    )
