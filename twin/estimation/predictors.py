"""Connects a site's channels and series to its stored predictors."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from models.predictors.bnn import Bnn
from models.predictors.channel_map import ChannelMap
from models.predictors.metadata import Signature
from models.predictors.mfnn import Mfnn
from models.predictors.mha_bilstm import MhaBiLstm
from models.predictors.protocol import Predictor
from models.predictors.runtime import Network
from twin.config.site import REFERENCE_TEMPERATURE_C, Site
from twin.estimation.offsets import is_relative
from twin.registry.version import StoredPredictor

# The class that runs each kind of predictor. It is built from the metadata, the network and a `ChannelMap`.
_PREDICTOR_CLASSES: dict[str, Any] = {"mha_bilstm": MhaBiLstm, "mfnn": Mfnn, "bnn": Bnn}


def usable_predictors(site: Site, stored: Iterable[StoredPredictor], step_s: float) -> list[Predictor]:
    """Those that can run on the site at this step. Measured ones come last, and so take precedence."""
    predictors = []
    for predictor in sorted(stored, key=lambda predictor: predictor.is_measured):
        metadata, predictor_class = predictor.metadata, _PREDICTOR_CLASSES[predictor.metadata.kind]
        if predictor_class.is_usable(metadata, step_s, shares_zero(site, predictor)):
            predictors.append(predictor_class(metadata, *connection(site, predictor)))
    return predictors


def shares_zero(site: Site, predictor: StoredPredictor) -> bool:
    """Whether it learned the site's zero. A simulated one knows no provisional zero."""
    return predictor.is_measured or not is_relative(site)


def connection(site: Site, predictor: StoredPredictor) -> tuple[Network, ChannelMap]:
    """The predictor's network on the site's device, and its map to the site's channels and series."""
    return Network(predictor.onnx, site.estimate.device), _channel_map(site, predictor.metadata.signature)


def _channel_map(site: Site, signature: Signature) -> ChannelMap:
    shifts, all_series = _zero_shifts(site, signature), site.displacement_series
    input_shift = np.array([shifts.get(name, 0.0) for name in signature.channels])
    # Of the position sensors of a series, only the one that it was learned from has a shift.
    output_shift_m = np.array(
        [sum(shifts.get(channel.name, 0.0) for channel in site.positions_at(series)) for series in all_series]
    )
    return ChannelMap(signature, all_series, input_shift, output_shift_m)


def _zero_shifts(site: Site, signature: Signature) -> dict[str, float]:
    """What to add to each channel to refer it to the zero of training. NaN makes it count as missing."""
    if signature.origin == "simulated":
        # The model's zero is its unloaded shape at the reference temperature, and its gauges know theirs.
        shift_c = REFERENCE_TEMPERATURE_C - site.estimate.zero_temperature_c
        shifts = {channel.name: shift_c for channel in site.channels if channel.is_air_temperature}
        return shifts | {channel.name: np.nan for channel in site.strain_channels if channel.zero is None}
    zeros = {channel.name: channel.zero for channel in site.channels}
    return {
        name: zero - assumed
        for name, assumed in signature.assumed_zeros.items()
        if (zero := zeros.get(name)) is not None
    }
