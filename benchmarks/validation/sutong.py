"""The shipped Sutong example beside the classical baselines, on simulated records that it never saw."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.figures import Figure
from fem.simulation.scenarios import SCENARIOS, ScenarioName
from models.evaluation.scores import SETTLING_S, Score
from models.filters.gain_schedule import reusing_gains
from streams.block import SECOND_NS, Block
from twin.config.site import Site
from twin.config.site_file import load_site
from twin.jobs.init import init
from twin.registry.storage import load_predictors
from twin.scoring.catalogue import choose
from twin.scoring.method import Scores
from twin.scoring.record_sources import Simulation
from twin.scoring.scores import pooled, score_record
from twin.scoring.spool import TimeRange
from twin.scoring.spooled_record import SpooledRecord
from twin.scoring.training_data import TrainingData

SEED = 1101  # nothing was tuned or diagnosed on the records from here up
SEVERE: tuple[ScenarioName, ...] = ("storm", "earthquake", "mixed")
_BASELINES = ("gnss-modes", "gnss-regression", "kalman", "fir")
_METHODS = ("fused", "filter", "fused-accelerometers", "filter-accelerometers", *_BASELINES)
_FAULTS = ("all GNSS out", "four accelerometers dead or stuck", "the four at midspan dead or stuck")


class _SharedTrainingData(TrainingData):
    """Simulates the records once for all the baselines that are fitted to them."""

    @cached_property
    def _ample_records(self) -> list[SpooledRecord]:
        return list(super().ample_records())

    def ample_records(self) -> Iterator[SpooledRecord]:
        return iter(self._ample_records)


def failing(record: SpooledRecord, sensors: list[str]) -> SpooledRecord:
    """Once scoring has begun, every other one of `sensors` reads zero, and the rest repeat one reading."""
    start_ns = record.start_ns + int(SETTLING_S + 1) * SECOND_NS
    frozen = {}
    for channel in (each for each in record.site.channels if each.sensor in sensors):
        time_ns, values = record.samples([channel.name], TimeRange(start_ns, start_ns + SECOND_NS))[0]
        frozen[channel.name] = values[np.searchsorted(time_ns, start_ns)] * (
            sensors.index(channel.sensor) % 2
        )

    def spoiled(block: Block) -> Block:
        held = np.array([frozen.get(name, np.nan) for name in block.channels])
        is_held = (block.time_ns >= start_ns)[:, None] & np.isfinite(held)
        return Block(block.channels, block.time_ns, np.where(is_held, held, block.values))

    return replace(record, slices=record.slices.mapped(lambda blocks: list(map(spoiled, blocks))))


def faulty(record: SpooledRecord, rng: np.random.Generator) -> dict[str, SpooledRecord]:
    site = record.site
    x_m = {
        each.name: site.positions_m[each.place][0] for each in site.sensors if each.kind == "accelerometer"
    }
    central = sorted(x_m, key=lambda name: abs(x_m[name] - np.median(list(x_m.values()))))[:4]
    records = (
        record.with_only(each.name for each in site.channels if each.kind != "gnss"),
        failing(record, rng.choice(list(x_m), 4, replace=False).tolist()),
        failing(record, central),
    )
    return dict(zip(_FAULTS, records, strict=True))


@reusing_gains()
def pooled_scores(site: Site, simulation: Simulation, scenario: ScenarioName) -> dict[str, Scores]:
    training = _SharedTrainingData(site, load_predictors(site), [scenario])
    specs = choose(site, _METHODS if scenario in SEVERE else _METHODS[:2])
    methods = {name: spec.prepare(training) for name, spec in specs.items()}
    scores: dict[str, Scores] = defaultdict(dict)
    rng = np.random.default_rng(simulation.seed)
    for record in simulation.simulate(site, scenario):
        by_method = {name: method.estimate(record) for name, method in methods.items()}
        if scenario in SEVERE:
            by_method |= {
                name: methods["fused"].estimate(spoiled) for name, spoiled in faulty(record, rng).items()
            }
        for name, estimates in by_method.items():
            scores[name] = pooled(scores[name], score_record(estimates, record))
    return scores


def figures_of(scenario: ScenarioName, scores: dict[str, Scores]) -> Iterator[Figure]:
    def score(method: str, axis: str = "all", part: str = "whole") -> Score:
        return scores[method][part, axis].score

    name, is_severe, fused = f"Simulated {scenario}", scenario in SEVERE, score("fused")
    yield Figure(f"{name}: R²", fused.r2, at_least=0.987 if is_severe else None)
    yield Figure(f"{name}: coverage, %", 100 * fused.coverage, at_least=92, at_most=98)
    if scenario == "storm":
        yield Figure(f"{name}: error of the largest displacement, %", 100 * fused.peak_error, at_most=3)
    for axis in "xyz":
        own = score("fused", axis)
        detail = f"R² {own.r2:.3f}, coverage {100 * own.coverage:.0f} %"
        yield Figure(f"{name}: RMSE in {axis}, mm ({detail})", 1e3 * own.rmse_m, at_most=7)
        for rival, most in (("filter", 1), ("gnss-modes", 0.5)):
            if rival in scores:
                other_m = score(rival, axis).rmse_m
                yield Figure(
                    f"{name}: that over {rival}'s {1e3 * other_m:.2f}", own.rmse_m / other_m, at_most=most
                )
    if not is_severe:
        return
    for baseline, axis in product(_BASELINES, "xyz"):
        if (other := score(baseline, axis)).samples:
            yield Figure(f"{name}, {baseline}: RMSE in {axis}, mm (R² {other.r2:.3f})", 1e3 * other.rmse_m)
    for part, most in (("dynamic", 0.85), ("whole", None)):
        own_m, other_m = (score(f"{each}-accelerometers", part=part).rmse_m for each in ("fused", "filter"))
        detail = f"{part} RMSE over the filter's {1e3 * other_m:.2f} mm"
        yield Figure(f"{name}, accelerometers alone: {detail}", own_m / other_m, at_most=most)
    yield Figure(f"{name}, accelerometers alone: coverage, %", 100 * score("fused-accelerometers").coverage)
    for fault in _FAULTS:
        yield Figure(f"{name}, {fault}: coverage, %", 100 * score(fault).coverage, at_least=90)
        most = None if "GNSS" in fault else 1.15
        yield Figure(
            f"{name}, {fault}: RMSE over the usual", score(fault).rmse_m / fused.rmse_m, at_most=most
        )


def figures(folder: Path) -> Iterator[Figure]:
    site = load_site(init(folder / "sutong", "sutong"))
    for scenario in SCENARIOS:
        yield from figures_of(scenario, pooled_scores(site, Simulation(seed=SEED), scenario))
