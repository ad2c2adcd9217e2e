"""The limits of the signal checks on a site's channels, from the model of each channel."""

from collections.abc import Sequence

import numpy as np

from fem.modal import ModalModel
from streams.quality.signal_checks import SignalThresholds
from twin.config.channels import Channel
from twin.quality.references import positions_beside_accelerometers, references

# The noise of wind and weather channels that state none, in m/s, °C, % and hPa.
_WEATHER_NOISE = 0.2
_LONGEST_INTEGRATED_STEP_S = 0.25


def signal_thresholds(
    channels: Sequence[Channel], model: ModalModel | None, step_s: float
) -> SignalThresholds:
    """An FE `model` links sensors at different points."""
    limits = [channel.model.faults for channel in channels]
    pairs = positions_beside_accelerometers(channels)
    return SignalThresholds(
        noise=np.array([channel.noise or _WEATHER_NOISE for channel in channels]),
        stuck_s=np.array([limit.stuck_s for limit in limits], float),
        dead_s=np.array([limit.dead_s for limit in limits], float),
        rests_at_zero=np.array([limit.rests_at_zero for limit in limits]),
        min_step=np.array([limit.min_step for limit in limits], float),
        max_rate=np.array([limit.max_rate for limit in limits], float),
        references=references(channels, model),
        pairs=pairs if step_s <= _LONGEST_INTEGRATED_STEP_S else pairs[:, :0],
    )
