"""`twin train`: learns a site's scales and noise from its own records, and trains predictors on them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fem.modal import ModalModel
from streams.block import Block, concatenate
from streams.timing.grid import choose_grid
from twin.config.site import Site
from twin.errors import NotCommissioned, SiteError
from twin.estimation.offsets import OffsetEstimator
from twin.estimation.rate import rate_hz
from twin.quality.sensor_health import HealthChecks
from twin.registry.provenance import Provenance, Span
from twin.registry.storage import matched_to_site, read_current, store_predictors, without_outdated_predictors
from twin.registry.version import ModelVersion
from twin.retraining.gaps import under_gap_alarm
from twin.site.recordings import Recordings
from twin.tracking import standing
from twin.training import common
from twin.training.from_records import MeasuredTrainer
from twin.training.measured_records import BoundedHistory, read_history
from twin.training.references import reference_sensors
from twin.training.site_learner import SiteLearner
from twin.util.progress import Progress, ignore_progress


def train(
    site: Site, files: Sequence[Path], progress: Progress = ignore_progress, *, thoroughness: float = 1.0
) -> common.Trained:
    """Learns from scratch, and stores a new version. `thoroughness` scales the number of training steps.

    What these records cannot give is kept from the current version. With an FE model they give the scale of
    the gauges and the sensors' errors. Predictors need a position sensor as their reference, and torch.
    """
    recordings, stored = Recordings(site, files), read_current(site)
    current = without_outdated_predictors(site, stored)
    grid, _ = choose_grid(recordings.fastest, rate_hz(site, current))
    learner = SiteLearner(site, model, grid) if (model := _usable_model(site, current)) else None
    if not learner and site.position_channels:
        common.need_training_extra()
    zeros, health = OffsetEstimator(site, current.zeros), HealthChecks(site, grid)
    history = read_history(site, recordings, grid, zeros, health, progress, learner.add if learner else None)
    runs = history.runs

    references = reference_sensors(site, runs)
    trainer = MeasuredTrainer(site, grid, zeros, references, progress, thoroughness=thoroughness)
    trained, new = trainer.trained, current
    if references and common.has_training_extra():
        new = _with_predictors(trainer, current, history)
    elif references:
        trained.notes.append(f"No predictor was trained. {common.NEEDS_TORCH}")
    if learner and not (learned := learner.learned).is_empty:
        new = replace(new, learned=learned.over(current.learned.valid_for(site)))
        trained.notes[:0] = learner.notes()
    elif not trained.predictors:
        raise SiteError(f"{files[0]}: {_why_nothing(site, trainer, has_model=model is not None)}")

    trained.notes[:0] = recordings.notes
    if dropped := {old.name for old in stored.predictors} - {kept.name for kept in new.predictors}:
        trained.notes.append(f"Dropped, as a sensor's settings have changed: {', '.join(sorted(dropped))}.")
    if len(current.baseline.bnns) < len(stored.baseline.bnns):
        trained.notes.append(
            "The gap alarm has lost its baseline, as the settings of a sensor behind it have changed. "
            "A sag that these records already show will not be reported."
        )
    span = Span(start_ns=int(runs[0].time_ns[0]), end_ns=int(runs[-1].time_ns[-1]))
    provenance = Provenance(made_by="train", sources=tuple(file.name for file in files), learned=span)
    trained.version = store_predictors(site, new, provenance)
    return trained


def _usable_model(site: Site, current: ModelVersion) -> ModalModel | None:
    """A site that has position sensors may train its predictors before it is commissioned."""
    try:
        return matched_to_site(site, current).model
    except NotCommissioned:
        if site.position_channels:
            return None
        raise


def _with_predictors(
    trainer: MeasuredTrainer, current: ModelVersion, history: BoundedHistory
) -> ModelVersion:
    """Adds the predictors that the records give. Only a site's first measured BNN becomes the baseline."""
    site, trained, runs = trainer.site, trainer.trained, history.runs
    sound_runs = _outside_structural_alarms(site, runs)
    if sum(map(len, sound_runs)) < sum(map(len, runs)):
        trained.notes.append("The BNN learns nothing from under a structural alarm that nobody has accepted.")
    if sound_runs:
        trainer.train_bnn(sound_runs, sound_runs)
    trainer.train_mfnn(runs)
    trainer.train_mha_bilstm(history.stretches)
    if not trained.predictors:
        return current

    new = trainer.added_to(current, trained.predictors)
    if not any(predictor.is_bnn for predictor in trained.predictors):
        return new
    if not _keeps_its_baseline(site, current, trainer.zeros, concatenate(runs)):
        return replace(new, separate_baseline=None)
    trained.notes.append(
        "The gap alarm keeps its earlier BNN. If the bridge is in order as these records show it, "
        f"run: twin accept {site.folder} --by NAME"
    )
    return replace(new, separate_baseline=current.baseline)


def _why_nothing(site: Site, trainer: MeasuredTrainer, has_model: bool) -> str:
    if trainer.references:
        why = (
            " ".join(trainer.trained.notes) or "The site has no strain, wind or weather sensor to learn from."
        )
        return f"no predictor can be learned from these records. {why}"
    if has_model:
        return (
            "these records are too short or too slow to learn from. Give some minutes of unbroken readings."
        )
    return (
        "these records have no displacement to learn from. Give records that include a gnss or displacement "
        f"sensor of the site, or give {site.path} a [structure]."
    )


def _outside_structural_alarms(site: Site, runs: Sequence[Block]) -> list[Block]:
    status = standing(site)
    parts = (run.rows(~status.is_under_alarm(run.time_ns)) for run in runs)
    return [part for part in parts if len(part)]


def _keeps_its_baseline(site: Site, current: ModelVersion, zeros: OffsetEstimator, rows: Block) -> bool:
    """A measured baseline always stays. A simulated one stays only if the records raise its gap alarm."""
    if any(bnn.is_measured for bnn in current.baseline.bnns):
        return True
    try:
        return bool(under_gap_alarm(site, matched_to_site(site, current), zeros, rows).any())
    except NotCommissioned:
        return False
