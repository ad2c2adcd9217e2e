"""Calibrates a twin's fused estimate on simulated records of bridges that nothing was trained on.

The site must be at the rate of its model, and have its zeros known.
"""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from fem.modal import ModalModel
from models.estimator import PredictorFusion
from models.evaluation.scores import SETTLING_S
from models.measurements import Measurements, Readings
from models.outputs import Estimate
from models.training.calibration import ValidationErrors, with_shares, with_variance
from models.uncertainty.calibration import FusionCalibration
from streams.block import Block, Floats
from streams.timing.grid import choose_grid
from twin.config.site import Site
from twin.estimation.filters import ModalPhysics
from twin.estimation.fusion import modal_fusion
from twin.registry.version import ModelVersion
from twin.training import common
from twin.training.synthetic_data import VALIDATION, simulation_runs, with_failures
from twin.training.workload import record_duration_s, work_share

_INFLATED_SHARE = 0.1  # a sample is left out if disagreement among sensors adds this much to its variance


@dataclass(frozen=True)
class ValidationPlan:
    """How much is simulated for the calibration."""

    records: int = 24
    fewest_records: int = 12  # with fewer, the error bars are not calibrated
    record_s: float = 360.0  # at 10 Hz
    row_stride: int = 7  # one row in so many is used, as neighbouring rows have much the same errors

    @classmethod
    def for_bridge(cls, model: ModalModel) -> "ValidationPlan":
        """The plan for a long span, cut down as far as this bridge's periods allow.

        Half of it still has every kind of load.
        """
        records = 2 * round(cls.records / 2 * max(work_share(model), 0.5))
        return cls(records, records // 2)


@dataclass(frozen=True, eq=False)
class FilteredRun:
    """A validation record with what the filter made of it, which no calibration changes."""

    rows: Block
    estimate: Estimate
    readings: Readings
    truth_m: Floats


def validation_runs(
    site: Site, twin: ModalModel, bridges: Iterable[ModalModel], plan: ValidationPlan
) -> Iterator[list[FilteredRun]]:
    """Simulates the plan's records one at a time, and yields the filter's runs on each."""
    grid, _ = choose_grid(None, site.estimate.rate_hz)
    physics, rng = ModalPhysics(site, twin, grid.step_s), np.random.default_rng(VALIDATION)
    record_s = record_duration_s(plan.record_s, grid.step_s)

    def filtered(rows: Block, truth_m: Floats) -> FilteredRun:
        physics.filter.restart()
        estimate, readings = physics.run(rows)
        # All the runs are held at once, so what the calibration does not read is dropped.
        return FilteredRun(rows, replace(estimate, load=None, scale_variance=0.0), readings, truth_m)

    simulating = simulation_runs(site, list(bridges), grid, plan.records, record_s, VALIDATION)
    for number, run in enumerate(simulating):
        rows = with_failures(site, run.record.rows, rng)
        rows = rows.rows(np.arange(len(rows) - len(rows) % common.HOP))
        yield [
            filtered(common.without(rows, outage), run.record.truth_m) for outage in _outages(site, number)
        ]


def calibrate_fusion(
    site: Site, version: ModelVersion, runs: Sequence[FilteredRun], plan: ValidationPlan
) -> FusionCalibration:
    """Sets each predictor's share, and then the error bars of the estimate that has those shares."""
    grid, _ = choose_grid(None, site.estimate.rate_hz)

    def errors_with(calibration: FusionCalibration) -> list[ValidationErrors]:
        simulated = version.keeping(lambda predictor: not predictor.is_measured)
        candidate = replace(simulated, fusion_calibration=calibration)

        def errors(run: FilteredRun) -> ValidationErrors:
            return _errors(modal_fusion(site, candidate, grid.step_s), run, grid.step_s, plan.row_stride)

        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(errors, runs))

    identity = FusionCalibration.identity(site.displacement_series)
    calibration = identity.model_copy(update={"step_s": grid.step_s})
    calibration = with_shares(calibration, errors_with(calibration))
    return with_variance(calibration, errors_with(calibration))


def _outages(site: Site, record_number: int) -> list[list[str]]:
    """The channels to withhold in each run of a record.

    Every record is run with none withheld. Every second one is run again without its position sensors, and
    every fourth then loses its strain gauges too.
    """
    if record_number % 2 or not site.position_channels:
        return [[]]
    withheld = site.quasi_static_channels if record_number % 4 else site.position_channels
    return [[], [channel.name for channel in withheld]]


def _errors(fusion: PredictorFusion, run: FilteredRun, step_s: float, row_stride: int) -> ValidationErrors:
    rows, filtered = run.rows, run.estimate
    fused = fusion.run(Measurements(rows, rows), filtered, run.readings)
    scored = np.arange(min(round(SETTLING_S / step_s), len(rows) // 3), len(rows), row_stride)
    return ValidationErrors(
        errors_m=run.truth_m[scored] - np.array([stage_m[scored] for stage_m in fused.stages_m]),
        variance_basis=fused.variance_basis[:, scored],
        unaided=filtered.unaided[scored],
        inflated=(filtered.excess_variance > _INFLATED_SHARE * filtered.variance)[scored],
    )
