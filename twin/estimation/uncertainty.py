"""Connects a site to the terms of the variance budget in `models.uncertainty`."""

import numpy as np

from fem.modal import ModalModel
from models.uncertainty.inflation import ReferenceSensor, VarianceInflation
from models.uncertainty.model_error import ModelErrorVariance
from models.uncertainty.out_of_band import OutOfBandVariance
from models.uncertainty.with_model import ModalUncertainty
from models.uncertainty.zero_shape import ZeroShapeVariance
from twin.config.site import Site
from twin.estimation.filters import ModalPhysics, all_outputs
from twin.estimation.noise_scale import NoiseScale
from twin.estimation.offsets import is_relative
from twin.estimation.unobservable import settlement_variance, thermal_variance


def modal_uncertainty(site: Site, model: ModalModel, physics: ModalPhysics) -> ModalUncertainty:
    """The terms for a site with an FE model. Position sensors with known zeros check its estimate."""
    references = [
        (column, channel)
        for column, series in enumerate(site.displacement_series)
        for channel in site.positions_at(series)
        if channel.zero is not None
    ]
    sensors = [
        ReferenceSensor(channel.name, column, channel.component, site.priors.multipath * channel.noise)
        for column, channel in references
    ]
    outputs = all_outputs(site)
    zero_channels = [channel.name for channel in site.position_channels] if is_relative(site) else []
    return ModalUncertainty(
        columns=physics.columns,
        inflation=VarianceInflation(sensors),
        reference_noise_scale=NoiseScale(site, [channel for _, channel in references]),
        variance_per_m2=physics.system.output_axes.variance_per_m2,
        thermal_variance=thermal_variance(site, model, outputs),
        settlement_variance=settlement_variance(site, model, outputs),
        zero_shape=ZeroShapeVariance(zero_channels, len(outputs), physics.filter.initial_variance),
        model_error=ModelErrorVariance(len(outputs)),
    )


def out_of_band_variance(site: Site) -> OutOfBandVariance:
    """The one term for a site without a model. Each series follows its own sensor, so none checks it."""
    channels = [channel for channel in site.channels if channel.traits.follows_vibration]
    at_series = [
        [(channel.place, channel.component) == series for channel in channels]
        for series in site.sensed_series
    ]
    noise_m = np.array([channel.noise * channel.traits.is_position for channel in channels])
    return OutOfBandVariance([channel.name for channel in channels], noise_m, np.array(at_series))
