"""Trains a twin's predictors on simulated records of bridges that differ from it as a real one would."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fem.modal import ModalModel
from models.filters.gain_schedule import reusing_gains
from models.predictors.metadata import Signature, Situation
from models.training.datasets import FOLDS, Examples
from streams.block import Block, Floats
from streams.timing.grid import choose_grid
from twin.config.channels import Channel
from twin.config.site import Site
from twin.estimation.filters import ModalPhysics
from twin.estimation.rate import at_rate_of
from twin.registry.version import ModelVersion
from twin.simulation.records import simulate_site_means
from twin.training import common
from twin.training.synthetic_data import (
    TRAINING,
    SimulationRun,
    simulation_runs,
    with_failures,
    with_worse_accelerometers,
)
from twin.training.workload import record_duration_s
from twin.util.progress import Progress

_RECORD_S = 240.0  # at 10 Hz
_RECORDS, _STEPS = 70, 2500  # at a thoroughness of 1
_DAYS_OF_MEANS = 60  # of each bridge, for the BNN
# The most measured rows, as a share of the simulated ones. Their truth is only an estimate.
_MEASURED_SHARE = 0.2
_WITHHELD_ONE_IN = 3  # of the sensors, from a measured record


def train_on_simulations(
    site: Site,
    twin: ModalModel,
    bridges: Sequence[ModalModel],
    thoroughness: float,
    progress: Progress,
    start: ModelVersion | None = None,
    measured: Sequence[Block] = (),
) -> common.Trained:
    """Simulates the `bridges`, runs the filter of the `twin` on their records, and trains the predictors.

    A network is fine-tuned from the one in `start` that has the same inputs and outputs, if there is one.
    Each block of `measured` is consecutive aligned rows less their zeros, which the networks learn too.
    """
    from models.training.bnn import train_bnn
    from models.training.mfnn import train_mfnn
    from models.training.mha_bilstm import train_mha_bilstm

    start = start or ModelVersion()
    site = at_rate_of(site, replace(start, model=twin)).with_zeros_known()
    grid, _ = choose_grid(None, site.estimate.rate_hz)
    training_set = _TrainingSet(site, twin, grid.step_s)
    count, record_s = max(FOLDS, round(_RECORDS * thoroughness)), record_duration_s(_RECORD_S, grid.step_s)
    with reusing_gains():
        for number, run in enumerate(simulation_runs(site, bridges, grid, count, record_s, TRAINING)):
            progress("Simulating storms, earthquakes and traffic", number / count)
            training_set.add_simulated(run)
    training_set.add_measured(measured, round(_MEASURED_SHARE * count * record_s / grid.step_s))
    steps, trained = _STEPS * thoroughness, common.Trained()

    if channels := common.weather_channels(site):
        progress("Training the BNN", None)
        means = [
            simulate_site_means(site, bridge, _DAYS_OF_MEANS, (TRAINING, number)).examples(channels, number)
            for number, bridge in enumerate(bridges[: 2 * FOLDS])
        ]
        signature = Signature(origin="simulated", channels=channels, series=site.displacement_series)
        trained.attempt("BNN", partial(train_bnn, means, training_set.weather, signature))
    if site.strain_channels:
        signature = _signature(site, site.strain_channels)
        budget = common.training_budget(site, progress, "MFNN", min(steps, _STEPS))
        previous = common.previous_predictor(start, "mfnn-simulated", signature)
        training = partial(train_mfnn, training_set.strain, signature, budget, common.mfnn_start(previous))
        trained.attempt("MFNN", training)
    for situation, examples in training_set.filter_errors.items():
        name, signature = f"MHA-BiLSTM ({situation})", _signature(site, site.acceleration_channels)
        budget = common.training_budget(site, progress, name, steps)
        previous = common.previous_predictor(start, f"mha_bilstm-simulated-{situation}", signature)
        onnx = previous.onnx if previous else None
        trained.attempt(
            name,
            partial(train_mha_bilstm, examples, signature, situation, grid.step_s, common.HOP, budget, onnx),
        )
    return trained


class _TrainingSet:
    """Keeps of each record only what the predictors will learn from, so that the record can be dropped."""

    def __init__(self, site: Site, twin: ModalModel, step_s: float) -> None:
        self.strain: list[Examples] = []  # for the MFNN
        self.weather: list[Examples] = []  # for the BNN's variance of the dynamic part
        self.filter_errors: dict[Situation, list[Examples]] = {}  # for the two MHA-BiLSTMs
        self._site, self._step_s = site, step_s
        self._physics = ModalPhysics(site, twin, step_s)
        self._positions = tuple(channel.name for channel in site.position_channels)
        self._gauges = tuple(channel.name for channel in site.strain_channels)
        self._rng = np.random.default_rng(TRAINING)

    def add_simulated(self, run: SimulationRun) -> None:
        site, record, group, rng = self._site, run.record, run.bridge, self._rng
        self.strain.append(record.examples(self._gauges, group).every(10))
        if not run.scenario.earthquake:  # which no weather explains
            self.weather.append(record.examples(common.weather_channels(site), group).every(5))

        rows = with_failures(site, with_worse_accelerometers(site, record.rows, rng), rng)
        self._add_filter_errors("alone", self._accelerometers_only(rows), record.truth_m, group)
        if self._positions or self._gauges:
            # If either kind of sensor can aid the filter, each is withheld from one record in six.
            outages: list[tuple[str, ...]] = [(), (), (), ()]
            if self._positions and self._gauges:
                outages += [self._positions, self._gauges]
            aided = common.without(rows, outages[rng.integers(len(outages))])
            self._add_filter_errors("aided", aided, record.truth_m, group)

    def add_measured(self, runs: Sequence[Block], most_rows: int) -> None:
        """The filter's estimate from every sensor is the truth for an estimate from some of them.

        The rows join the first group, which is never the one that is held out.
        """
        site, aids = self._site, self._positions + self._gauges
        for run in runs:
            rows = run.rows(np.arange(len(run)) < most_rows)
            if len(rows) < record_duration_s(_RECORD_S, self._step_s) / 2 / self._step_s:
                continue
            most_rows -= len(rows)
            self._physics.filter.restart()
            estimate, _ = self._physics.run(rows)
            aided_m = np.where(estimate.unaided, np.nan, estimate.value)
            if self._gauges and np.isfinite(aided_m).all(axis=1).any():
                known = np.flatnonzero(np.isfinite(aided_m).all(axis=1))[::10]
                strain = rows.columns(self._gauges)[known]
                self.strain.append(Examples(rows.time_ns[known], strain, aided_m[known], 0))
            if aids:
                self._add_filter_errors("alone", self._accelerometers_only(rows), aided_m, group=0)
            sensors = list(dict.fromkeys(channel.sensor for channel in site.filter_channels))
            withheld = sensors[self._rng.integers(_WITHHELD_ONE_IN) :: _WITHHELD_ONE_IN]
            fewer = common.without(
                rows, [each.name for each in site.filter_channels if each.sensor in withheld]
            )
            self._add_filter_errors("aided" if aids else "alone", fewer, estimate.value, group=0)

    def _accelerometers_only(self, rows: Block) -> Block:
        return common.without(rows, self._positions + self._gauges)

    def _add_filter_errors(self, situation: Situation, rows: Block, truth_m: Floats, group: int) -> None:
        signature = _signature(self._site, self._site.acceleration_channels)
        if signature.channels:
            examples = common.filter_error_examples(
                self._site, self._physics, rows, truth_m, signature, self._step_s, group
            )
            self.filter_errors.setdefault(situation, []).append(examples)


def _signature(site: Site, inputs: list[Channel]) -> Signature:
    channels = tuple(channel.name for channel in inputs)
    return Signature(origin="simulated", channels=channels, series=site.displacement_series)
