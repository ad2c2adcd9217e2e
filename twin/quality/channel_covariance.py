"""How the channels on a site's structure should vary together, for the health checks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fem.modal import ModalModel
from models.statespace.modal_rows import USABLE_BAND
from streams.block import Mask
from streams.quality.consistency import ChannelCovariance
from streams.quality.expected_covariance import from_colocation, from_state_space
from twin.config.channels import Channel
from twin.config.site import Site
from twin.estimation.filters import system_of

_TILT_HZ = 1.0  # above this, a tiltmeter reads more of the deck's level acceleration than of its rotation


def covariance_with_model(
    site: Site, model: ModalModel, step_s: float, window_rows: int
) -> ChannelCovariance:
    """The covariances of `site.filter_channels` under the Kalman filter's prior, before any reading."""
    system, channels = system_of(site, model, step_s, raw_gauges=True), site.filter_channels
    is_acceleration = np.array([channel.traits.is_acceleration for channel in channels])
    expected = from_state_space(
        transition=system.space.transition,
        observation=system.space.observation,
        prior=system.space.prior[0],
        observation_noise=system.space.observation_noise.mean(axis=0),
        bias_states=system.blocks["sensor_errors"],
        noise=system.channel_scale,
        is_acceleration=is_acceleration,
        step_s=step_s,
        window_rows=window_rows,
        band=USABLE_BAND,
    )
    same_axis = equal_labels([channel.component for channel in channels])
    band = np.where([bool(channel.model.row.swing) for channel in channels], _TILT_HZ * step_s, USABLE_BAND)
    peers = same_axis & np.outer(is_acceleration, is_acceleration)
    return replace(expected, peers=peers, band=band.clip(max=USABLE_BAND))


def covariance_without_model(channels: Sequence[Channel]) -> ChannelCovariance:
    """The covariances that follow from which sensors share a point."""
    return from_colocation(
        noise=np.array([channel.noise for channel in channels]),
        is_acceleration=np.array([channel.traits.is_acceleration for channel in channels], bool),
        is_position=np.array([channel.traits.is_position for channel in channels], bool),
        lacks_zero=np.array([channel.zero is None for channel in channels], bool),
        colocated=colocated(channels),
        redundant=redundant(channels),
    )


def colocated(channels: Sequence[Channel]) -> Mask:
    """(channels, channels): the pairs on the same axis at the same point."""
    return equal_labels([f"{channel.place}\n{channel.component}" for channel in channels])


def redundant(channels: Sequence[Channel]) -> Mask:
    """(channels, channels): the pairs that should read the same. Each channel is paired with itself."""
    return colocated(channels) & equal_labels([_measurand(channel) for channel in channels])


def equal_labels(labels: Sequence[str]) -> Mask:
    """(labels, labels): the pairs that are equal."""
    _, number = np.unique(labels, return_inverse=True)
    return np.asarray(number[:, None] == number)


def _measurand(channel: Channel) -> str:
    """A label that is the same for the channels at a point that measure the same thing."""
    if channel.traits.is_position:
        return "position"
    # Two gauges at one point may still lie on different fibres.
    return channel.name if channel.traits.is_strain else channel.kind
