"""The channels that give static evidence, and what they read of an FE model."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fem.modal import Floats, ModalModel, Probe
from fem.static.prediction import Channels
from twin.config.channels import Channel
from twin.config.site import Site
from twin.estimation.priors import priors_of


def static_channels(site: Site) -> list[Channel]:
    """Gauges, tiltmeters and the sensors of vertical motion. A receiver is too noisy to show a ratio."""
    return [
        channel
        for channel in site.filter_channels
        if not channel.traits.is_receiver and (channel.component == "z" or not channel.traits.is_motion)
    ]


def kinds_of(channels: Sequence[Channel]) -> NDArray[np.intp]:
    """A number for each channel, which is 0 for accelerometers and else the same for each kind."""
    kinds = ["", *dict.fromkeys(channel.kind for channel in channels)]
    return np.array(
        [0 if each.traits.is_acceleration else kinds.index(each.kind) for each in channels], np.intp
    )


def as_modelled(site: Site, model: ModalModel) -> Channels:
    """The site's `static_channels`, as weights on the model's probes."""
    channels = static_channels(site)

    def weights(channel: Channel, by_quantity: Mapping[str, float]) -> Floats:
        row = np.zeros(len(model.probes))
        row[model.rows([Probe._make((channel.place, name)) for name in by_quantity])] = [
            *by_quantity.values()
        ]
        return row

    response, acceleration = np.zeros((2, len(channels), len(model.probes)))
    for number, channel in enumerate(channels):
        row = channel.model.row
        if channel.traits.is_acceleration:
            response[number] = weights(channel, row.acceleration)
        else:
            response[number] = weights(channel, row.response)
            acceleration[number] = weights(channel, row.acceleration)
    gauges = {number: channel.place for number, channel in enumerate(channels) if channel.traits.is_strain}
    return Channels(response, acceleration, kinds_of(channels), gauges, priors_of(site).speed_m_s)
