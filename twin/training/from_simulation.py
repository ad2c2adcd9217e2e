"""Trains a twin's predictors on simulated records of bridges that differ from it as a real one would."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from fem.modal import ModalModel
from models.filters.gain_schedule import reusing_gains
from models.predictors.metadata import Signature
from models.training.datasets import FOLDS
from streams.timing.grid import choose_grid
from twin.config.site import Site
from twin.estimation.rate import at_rate_of
from twin.registry.version import ModelVersion
from twin.simulation.records import simulate_site_means
from twin.training import common
from twin.training.measured_truth import MeasuredRun
from twin.training.synthetic_data import (
    TRAINING,
    simulation_runs,
)
from twin.training.training_set import TrainingSet, simulated_signature
from twin.training.workload import record_duration_s
from twin.util.progress import Progress
from twin.util.read_ahead import read_ahead

_RECORD_S = 240.0  # at 10 Hz
_RECORDS, _STEPS = 70, 2500  # at a thoroughness of 1
_RECORDS_AHEAD = 8  # are simulated while the filter runs, which is slow after a sensor fails
_DAYS_OF_MEANS = 60  # of each bridge, for the BNN
# The most measured rows, as a share of the simulated ones. Their truth is only an estimate.
_MEASURED_SHARE = 0.5


def train_on_simulations(
    site: Site,
    twin: ModalModel,
    bridges: Sequence[ModalModel],
    thoroughness: float,
    progress: Progress,
    start: ModelVersion | None = None,
    measured: Sequence[MeasuredRun] = (),
) -> common.Trained:
    """Simulates a training set, and trains the predictors on it."""
    training_set = simulate_training_set(site, twin, bridges, thoroughness, progress, start, measured)
    return train_predictors(training_set, thoroughness, progress, start)


def simulate_training_set(
    site: Site,
    twin: ModalModel,
    bridges: Sequence[ModalModel],
    thoroughness: float,
    progress: Progress,
    start: ModelVersion | None = None,
    measured: Sequence[MeasuredRun] = (),
) -> TrainingSet:
    """Simulates the `bridges`, and runs the filter of the `twin` on their records.

    The networks learn the `measured` runs too.
    """
    site = at_rate_of(site, replace(start or ModelVersion(), model=twin)).with_zeros_known()
    grid, _ = choose_grid(None, site.estimate.rate_hz)
    training_set = TrainingSet(site, twin, grid.step_s)
    count, record_s = max(FOLDS, round(_RECORDS * thoroughness)), record_duration_s(_RECORD_S, grid.step_s)
    simulating = simulation_runs(site, bridges, grid, count, record_s, TRAINING)
    with reusing_gains(), read_ahead(simulating, _RECORDS_AHEAD) as runs:
        for number, run in enumerate(runs):
            progress("Simulating storms, earthquakes and traffic", number / count)
            training_set.add_simulated(run)
    record_rows = record_s / grid.step_s
    training_set.add_measured(measured, round(_MEASURED_SHARE * count * record_rows), record_rows / 2)
    if channels := common.weather_channels(site):
        training_set.means = [
            simulate_site_means(site, bridge, _DAYS_OF_MEANS, (TRAINING, number)).examples(channels, number)
            for number, bridge in enumerate(bridges[: 2 * FOLDS])
        ]
    return training_set


def train_predictors(
    training_set: TrainingSet, thoroughness: float, progress: Progress, start: ModelVersion | None = None
) -> common.Trained:
    """Trains each network. One that `start` has with the same inputs and outputs is fine-tuned."""
    from models.training.bnn import train_bnn
    from models.training.mfnn import train_mfnn
    from models.training.mha_bilstm import train_mha_bilstm

    site, step_s, start = training_set.site, training_set.step_s, start or ModelVersion()
    steps, trained = _STEPS * thoroughness, common.Trained()

    if channels := common.weather_channels(site):
        progress("Training the BNN", None)
        signature = Signature(origin="simulated", channels=channels, series=site.displacement_series)
        trained.attempt("BNN", partial(train_bnn, training_set.means, training_set.weather, signature))
    if site.strain_channels:
        signature = simulated_signature(site, site.strain_channels)
        budget = common.training_budget(site, progress, "MFNN", min(steps, _STEPS))
        previous = common.previous_predictor(start, "mfnn-simulated", signature)
        training = partial(train_mfnn, training_set.strain, signature, budget, common.mfnn_start(previous))
        trained.attempt("MFNN", training)
    for situation, examples in training_set.filter_errors.items():
        name, signature = f"MHA-BiLSTM ({situation})", simulated_signature(site, site.acceleration_channels)
        budget = common.training_budget(site, progress, name, steps)
        previous = common.previous_predictor(start, f"mha_bilstm-simulated-{situation}", signature)
        onnx = previous.onnx if previous else None
        trained.attempt(
            name,
            partial(train_mha_bilstm, examples, signature, situation, step_s, common.HOP, budget, onnx),
        )
    return trained
