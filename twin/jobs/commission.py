"""`twin commission`: solves and updates the FE model, simulates it, and trains the predictors on that.

The filter needs only the model. So a site that has no model of its structure gets one as soon as it is
solved, and a site that has one keeps its version until the new one is whole.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import TypeVar

import numpy as np

from models.filters.gain_schedule import reusing_gains
from models.training.datasets import FOLDS
from twin.config.site import Site
from twin.errors import USER_ERRORS, SiteError
from twin.estimation import unobservable
from twin.estimation.rate import at_rate_of
from twin.jobs.update import updated_layout
from twin.layout import Layout, Seed
from twin.registry.learned import Learned
from twin.registry.storage import read_current, store_predictors
from twin.registry.version import ModelVersion
from twin.simulation.records import solve_bridges
from twin.training import common
from twin.training.calibration import FilteredRun, ValidationPlan, calibrate_fusion, validation_runs
from twin.training.from_simulation import simulate_training_set, train_predictors
from twin.training.synthetic_data import TRAINING, VALIDATION
from twin.training.workload import work_share
from twin.util.progress import Progress, ignore_progress
from twin.util.read_ahead import read_ahead

Item = TypeVar("Item")


def commission(
    site: Site,
    thoroughness: float = 1.0,
    progress: Progress = ignore_progress,
    *,
    filter_only: bool = False,
    validation: ValidationPlan | None = None,
) -> common.Trained:
    """Stores a new version with the twin's modal model and predictors. `thoroughness` scales the work.

    With `filter_only`, or where torch is not installed, nothing is simulated or trained.
    """
    wanted = Layout.of(site)  # raises for a site without a structure, before any other error can
    current = read_current(site)
    has_model = current.layout is not None and current.layout.mismatch(wanted) is None
    if has_model and not filter_only and any(not old.is_measured for old in current.predictors):
        common.need_training_extra()  # since these predictors would be lost

    layout, notes = updated_layout(site, progress)
    progress("Solving the FE model", None)
    twin = layout.solve()
    notes += unobservable.notes(site, twin)
    # A measured MHA-BiLSTM corrects the filter that has no model, which this version does not use.
    kept = tuple(old for old in current.predictors if old.is_measured and old.metadata.kind != "mha_bilstm")
    new = replace(current, predictors=kept, model=twin, layout=layout, fusion_calibration=None)
    if not has_model:
        new = replace(new, learned=Learned())  # a sensor's node or element may now be another place
    if filter_only or not common.has_training_extra():
        advice = "Commission without --filter-only to add them." if filter_only else common.NEEDS_TORCH
        notes.append(f"The filter runs without simulated predictors. {advice}")
        return common.Trained(notes=notes, version=store_predictors(site, new))

    outcome = f"Version {current.version} stays in use."
    if not has_model:
        new = replace(new, version=store_predictors(site, new))
        outcome = f"Version {new.version} is in use, with the filter alone."
    try:
        new, trained = _with_predictors(site, new, thoroughness, validation, progress)
    except USER_ERRORS as error:
        raise SiteError(f"Training failed: {str(error).rstrip('.')}. {outcome}") from error
    except Exception as error:
        error.add_note(outcome)
        raise
    return common.Trained(trained.predictors, notes + trained.notes, store_predictors(site, new))


def _with_predictors(
    site: Site, new: ModelVersion, thoroughness: float, validation: ValidationPlan | None, progress: Progress
) -> tuple[ModelVersion, common.Trained]:
    """Adds the simulated predictors and the calibration of their fusion to a version that has its model."""
    assert new.model
    validation = validation or ValidationPlan.for_bridge(new.model)
    records = round(validation.records * thoroughness)
    validation = replace(validation, records=records if records >= validation.fewest_records else 0)
    site = at_rate_of(site, ModelVersion(model=new.model)).with_zeros_known()
    trained, runs = _train_and_validate(site, new, thoroughness, validation, progress)
    new = replace(new, predictors=(*trained.predictors, *new.predictors))
    if runs:
        new = replace(new, fusion_calibration=calibrate_fusion(site, new, runs, validation))
    else:
        trained.notes.append("At this thoroughness the error bars are the filter's own, and not calibrated.")
    return new, trained


def _train_and_validate(
    site: Site, new: ModelVersion, thoroughness: float, validation: ValidationPlan, progress: Progress
) -> tuple[common.Trained, list[FilteredRun]]:
    """Trains the predictors, while another core simulates and filters the validation records."""
    from models.training.device import leaving_one_core

    assert new.model
    assert new.layout
    # The number of records grows with the thoroughness, and the number of bridges with its square root.
    training_count = FOLDS * max(1, round(2 * np.sqrt(thoroughness)))
    validation_count = round(FOLDS * np.sqrt(thoroughness)) if validation.records else 0
    seeds: list[Seed] = [(TRAINING, number) for number in range(training_count)]
    seeds += [(VALIDATION, number) for number in range(validation_count)]

    share, records = thoroughness * work_share(new.model), validation.records
    with closing(solve_bridges(new.layout, seeds)) as solved:
        bridges = list(_reported(solved, training_count, "Solving variants of the FE model", progress))
        training_set = simulate_training_set(site, new.model, bridges, share, progress)
        validating = validation_runs(site, new.model, solved, validation)
        with reusing_gains(), read_ahead(validating, records) as validated, leaving_one_core():
            trained = train_predictors(training_set, share, progress)
            by_record = _reported(validated, records, "Calibrating the error bars on other bridges", progress)
            return trained, list(chain.from_iterable(by_record))


def _reported(items: Iterator[Item], count: int, task: str, progress: Progress) -> Iterator[Item]:
    """Yields the first `count` items, and reports the progress before each."""
    for number in range(count):
        progress(task, number / count)
        yield next(items)
