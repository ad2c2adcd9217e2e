"""Builds the fusion of a site's predictors, with as much of their calibration as still holds."""

import numpy as np

from fem.modal import ModalModel
from models.estimator import PredictorFusion
from models.learning.network_evidence import NetworkEvidence, Reference
from models.statespace.kriging import first_vertical_hz
from models.uncertainty.calibration import STAGES, FusionCalibration
from twin.config.site import Site
from twin.estimation.predictors import usable_predictors
from twin.estimation.scale import vertical_motion_channels
from twin.registry.version import ModelVersion


def modal_fusion(site: Site, stored: ModelVersion, step_s: float) -> PredictorFusion:
    """The fusion that follows the modal filter, which reads every channel, the gauges included."""
    return PredictorFusion(
        usable_predictors(site, stored.predictors, step_s),
        _valid_calibration(site, stored, step_s),
        aiding_channels=[channel.name for channel in site.quasi_static_channels],
        motion_channels=[channel.name for channel in site.filter_channels],
        filter_reads_strain=True,
    )


def kinematic_fusion(site: Site, stored: ModelVersion, step_s: float) -> PredictorFusion:
    """The fusion that follows the kinematic filter. Only a model can simulate records to calibrate it on."""
    return PredictorFusion(
        usable_predictors(site, stored.predictors, step_s),
        FusionCalibration.identity(site.sensed_series),
        aiding_channels=[channel.name for channel in site.position_channels],
        motion_channels=[channel.name for channel in site.filter_channels],
        filter_reads_strain=False,
    )


def network_evidence(site: Site, model: ModalModel, networks: int, step_s: float) -> NetworkEvidence:
    """The evidence that the site's vertical motion sensors give for its simulated networks."""
    references = [
        Reference(channel.name, column, channel.traits.is_acceleration)
        for channel in vertical_motion_channels(site)
        for column, series in enumerate(site.displacement_series)
        if series == (channel.point, channel.component)
    ]
    return NetworkEvidence(references, networks, step_s, first_vertical_hz(model))


def _valid_calibration(site: Site, stored: ModelVersion, step_s: float) -> FusionCalibration:
    """The stored calibration, for the site as it is now.

    It may narrow an error bar only where the rate, the channels and the predictors are those that it was
    made with, and where a position sensor with a known zero goes on checking the axis.
    """
    all_series, calibration = site.displacement_series, stored.fusion_calibration
    if calibration is None:
        return FusionCalibration.identity(all_series)
    measured = [predictor.metadata for predictor in stored.predictors if predictor.is_measured]
    simulated = [predictor.metadata for predictor in stored.predictors if not predictor.is_measured]
    taken_over = {(metadata.kind, series) for metadata in measured for series in metadata.signature.series}
    is_replaced = np.array([[(stage, series) in taken_over for series in all_series] for stage in STAGES])

    needed_channels = {name for metadata in simulated for name in metadata.signature.channels}
    has_channels = needed_channels <= {channel.name for channel in site.channels}
    checked_axes = {channel.component for channel in site.position_channels if channel.zero is not None}
    is_checked = np.array([series.axis in checked_axes for series in all_series])
    may_narrow = (calibration.step_s == step_s and has_channels) & is_checked & ~is_replaced.any(axis=0)
    return calibration.adapted_to(all_series, is_replaced, may_narrow)
