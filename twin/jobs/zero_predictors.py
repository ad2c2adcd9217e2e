"""Keeps the stored predictors valid when `twin zero` moves the zeros that they were trained with."""

from dataclasses import replace

from twin.config.channels import Channel
from twin.config.site import Site
from twin.config.site_file import load_site
from twin.registry.provenance import Provenance
from twin.registry.storage import store_predictors
from twin.registry.version import ModelVersion, StoredPredictor
from twin.site.calibration import calibrations, recalibrated


def update_predictors(before: Site, current: ModelVersion, replaced: list[Channel]) -> list[str]:
    """Stores a version in which the predictors learned from records fit the new zeros, and returns notes.

    A predictor corrects its inputs for a zero that has moved since its training. The first zero of a
    `replaced` sensor only continues its series, so the zero that the predictor assumes moves with it.
    """
    if not current.calibrations or recalibrated(before, current.calibrations):
        return []
    now = calibrations(load_site(before.folder))
    # Without a zero, nothing says what the old gauge read at rest.
    lost = {channel.name for channel in replaced if channel.traits.is_strain}
    old = {name: zero.value for name, zero in current.zeros.items()}
    jumps = {channel.name: (now[channel.name].zero or 0) - old.get(channel.name, 0) for channel in replaced}
    kept, notes = [], []
    for predictor in current.predictors:
        if lost & set(predictor.metadata.signature.assumed_zeros):
            notes.append(f"{predictor.name} is dropped: the old gauge had no zero. Run: twin train")
        else:
            kept.append(_with_shifted_zeros(predictor, jumps))
    known = {name: now.get(name, then) for name, then in current.calibrations.items()}
    if baseline := current.separate_baseline:
        baseline = baseline.with_bnns(_with_shifted_zeros(bnn, jumps) for bnn in baseline.bnns)
    updated = replace(current, predictors=tuple(kept), separate_baseline=baseline, calibrations=known)
    store_predictors(before, updated, Provenance(made_by="zero"))
    return notes


def _with_shifted_zeros(predictor: StoredPredictor, jumps: dict[str, float]) -> StoredPredictor:
    metadata, signature = predictor.metadata, predictor.metadata.signature
    zeros = {name: then + jumps.get(name, 0) for name, then in signature.assumed_zeros.items()}
    signature = signature.model_copy(update={"assumed_zeros": zeros})
    return StoredPredictor(metadata.model_copy(update={"signature": signature}), predictor.onnx)
