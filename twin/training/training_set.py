"""The examples from which the simulated predictors learn."""

from collections.abc import Sequence

import numpy as np

from fem.modal import ModalModel
from models.predictors.metadata import Signature, Situation
from models.training.datasets import Examples
from streams.block import Block, Floats
from twin.config.channels import Channel
from twin.config.site import Site
from twin.estimation.filters import ModalPhysics
from twin.training import common
from twin.training.measured_truth import MeasuredRun
from twin.training.synthetic_data import (
    TRAINING,
    SimulationRun,
    with_failures,
    with_worse_accelerometers,
)

_WITHHELD_ONE_IN = 3  # of the sensors, from a measured record


class TrainingSet:
    """Keeps of each record only what the predictors will learn from, so that the record can be dropped."""

    def __init__(self, site: Site, twin: ModalModel, step_s: float) -> None:
        self.strain: list[Examples] = []  # for the MFNN
        self.means: list[Examples] = []  # for the BNN
        self.weather: list[Examples] = []  # for the BNN's variance of the dynamic part
        self.filter_errors: dict[Situation, list[Examples]] = {}  # for the two MHA-BiLSTMs
        self.site, self.step_s = site, step_s
        self._physics = ModalPhysics(site, twin, step_s)
        self._positions = tuple(channel.name for channel in site.position_channels)
        self._gauges = tuple(channel.name for channel in site.strain_channels)
        self._rng = np.random.default_rng(TRAINING)

    def add_simulated(self, run: SimulationRun) -> None:
        site, record, group, rng = self.site, run.record, run.bridge, self._rng
        self.strain.append(record.examples(self._gauges, group).every(10))
        if not run.scenario.earthquake:  # which no weather explains
            self.weather.append(record.examples(common.weather_channels(site), group).every(5))

        rows = with_failures(site, with_worse_accelerometers(site, record.rows, rng), rng)
        self._add_filter_errors(
            "alone", self._accelerometers_only(rows), record.truth_m, group, self._physics
        )
        if self._positions or self._gauges:
            # If either kind of sensor can aid the filter, each is withheld from one record in six.
            outages: list[tuple[str, ...]] = [(), (), (), ()]
            if self._positions and self._gauges:
                outages += [self._positions, self._gauges]
            aided = common.without(rows, outages[rng.integers(len(outages))])
            self._add_filter_errors("aided", aided, record.truth_m, group, self._physics)

    def add_measured(self, runs: Sequence[MeasuredRun], most_rows: int, fewest_rows: float) -> None:
        """Adds the filter's errors with all the sensors, with some of them, and with accelerometers alone.

        The rows join the first group, which is never the one that is held out. A run that is shorter than
        `fewest_rows` is left out.
        """
        site, aids = self.site, self._positions + self._gauges
        sensors = list(dict.fromkeys(channel.sensor for channel in site.filter_channels))
        for run in runs:
            rows, truth_m = run.rows.rows(slice(most_rows)), run.truth_m[:most_rows]
            if len(rows) < fewest_rows:
                continue
            aided_m = np.where(run.unaided[:most_rows], np.nan, truth_m)
            most_rows -= len(rows)
            if self._gauges and len(known := np.flatnonzero(np.isfinite(aided_m).all(axis=1))[::10]):
                strain = rows.columns(self._gauges)[known]
                self.strain.append(Examples(rows.time_ns[known], strain, aided_m[known], 0))
            if aids:
                self._add_filter_errors("alone", self._accelerometers_only(rows), aided_m, 0, run.physics)
            withheld = sensors[self._rng.integers(_WITHHELD_ONE_IN) :: _WITHHELD_ONE_IN]
            for lost in ([], [each.name for each in site.filter_channels if each.sensor in withheld]):
                self._add_filter_errors(
                    "aided" if aids else "alone", common.without(rows, lost), truth_m, 0, run.physics
                )

    def _accelerometers_only(self, rows: Block) -> Block:
        return common.without(rows, self._positions + self._gauges)

    def _add_filter_errors(
        self, situation: Situation, rows: Block, truth_m: Floats, group: int, physics: ModalPhysics
    ) -> None:
        signature = simulated_signature(self.site, self.site.acceleration_channels)
        if signature.channels:
            examples = common.filter_error_examples(
                self.site, physics, rows, truth_m, signature, self.step_s, group
            )
            self.filter_errors.setdefault(situation, []).append(examples)


def simulated_signature(site: Site, inputs: list[Channel]) -> Signature:
    channels = tuple(channel.name for channel in inputs)
    return Signature(origin="simulated", channels=channels, series=site.displacement_series)
