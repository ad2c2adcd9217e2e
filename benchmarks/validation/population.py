"""The accuracy and the error bars over a population of simulated bridges, under the wide conditions.

`python -m benchmarks.validation.population 0 15` scores the filter alone on those seeds, for development.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.figures import Figure
from benchmarks.processes import on_its_cores
from testbed.population import FIRST_FINAL_SEED
from testbed.population.bridge import TRAINING, Bridge
from testbed.population.cache import Cache, draw
from testbed.population.scoring import Scores, expansion_rmse_m
from twin.jobs.commission import commission
from twin.jobs.replay import replay
from twin.jobs.train import train

STAGES = ("untrained", "trained", "hindsight")
TRAINING_MINUTES = 15
LEARNED_AFTER_S = 600  # the error bars are held to their targets from here on, in a record that is longer


@dataclass(frozen=True)
class Plan:
    seeds: Sequence[int] = range(FIRST_FINAL_SEED, FIRST_FINAL_SEED + 60)
    stages: Sequence[str] = STAGES
    minutes: float = 15
    thoroughness: float = 1.0  # of `twin commission`; at 0 the model is solved and no network is trained


@dataclass
class Outcome:
    """How one bridge fared."""

    seed: int
    event: str = ""
    expansion_m: float = np.nan
    textbook_m: float = np.nan  # see `expansion_rmse_m`
    scores: dict[str, Scores] = field(default_factory=dict)  # by stage
    late: Scores | None = None  # untrained, and after `LEARNED_AFTER_S`
    failure: str = ""

    @property
    def bridge(self) -> Bridge:
        return draw(self.seed)

    def __str__(self) -> str:
        bridge, frame = self.bridge, self.bridge.design.frame
        lines = [
            f"{bridge.seed}: {frame.use} {frame.form}, {max(frame.spans_m):g} m, "
            f"{bridge.design.vertical_hz:.2f} Hz, {'table' if bridge.is_table else 'script'}; "
            f"{bridge.instruments.mix}; event: {self.event}; expansion {1e3 * self.expansion_m:.3f} mm"
        ]
        lines += [
            f"  {stage:<9} load: RMSE {1e3 * each.load.rmse_m:.3f} mm = {self.over_expansion(stage):.2f} x, "
            f"peak {each.peak_error:+.0%}, std/RMSE {each.load.mean_std_m / each.load.rmse_m:.1f}, "
            f"covered {each.load.coverage:.0%}, loaded {each.under_load.coverage:.0%} | "
            f"whole z: RMSE {1e3 * each.vertical.rmse_m:.3f}, covered {each.vertical.coverage:.0%} | "
            f"xyz {each.whole.coverage:.0%}"
            for stage, each in self.scores.items()
        ]
        lines += [f"  FAILED: {self.failure}"] * bool(self.failure)
        return "\n".join(lines)

    def over_expansion(self, stage: str) -> float:
        return self.scores[stage].load.rmse_m / self.expansion_m


def outcome_of(seed: int, plan: Plan, cache: Cache) -> Outcome:
    """Commissions the bridge, and replays one record at each stage. It is trained on another."""
    record = cache.record(seed, plan.minutes)
    outcome = Outcome(seed, record.event)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            site, out = cache.site(seed, Path(scratch, "site")), Path(scratch, "out")
            outcome.expansion_m = expansion_rmse_m(outcome.bridge, site, record)
            outcome.textbook_m = expansion_rmse_m(outcome.bridge, site, record, textbook=True)
            if plan.thoroughness:
                commission(site, plan.thoroughness)
            for stage in plan.stages:
                if stage == "trained":
                    training = cache.record(seed, TRAINING_MINUTES, TRAINING)
                    train(site, training.files, thoroughness=max(plan.thoroughness, 0.02))
                replay(site, record.files, out, **({"hindsight": True} if stage == "hindsight" else {}))
                estimates = pl.read_parquet(out / "displacement.parquet")
                outcome.scores[stage] = Scores.of(estimates, record)
                if stage == "untrained" and 60 * plan.minutes > LEARNED_AFTER_S:
                    outcome.late = Scores.of(estimates, record, LEARNED_AFTER_S)
        except Exception as error:  # a failure is a result, and the other bridges are still scored
            outcome.failure = f"{type(error).__name__}: {error}"
    return outcome


def spread(name: str, values: Sequence[float], worst: Callable = max, **target: float) -> Iterator[Figure]:
    """The median, to which the target applies, and the value that the worst tenth reaches."""
    if len(values):
        yield Figure(f"{name}: median", float(np.median(values)), **target, detail=f"{len(values)} bridges")
        yield Figure(f"{name}: worst tenth", float(np.percentile(values, worst(10, 90))))


def stage_figures(stage: str, outcomes: list[Outcome]) -> Iterator[Figure]:
    scored = [each for each in outcomes if stage in each.scores]
    gauged = [each for each in scored if each.bridge.instruments.mix == "gauges and accelerometers"]
    others = [each for each in scored if each not in gauged and np.isfinite(each.expansion_m)]
    own, every = ([each.scores[stage] for each in group] for group in (gauged, scored))
    is_trained, name = stage != "untrained", f"Simulated, {stage}, gauges and accelerometers"

    ratios = [each.over_expansion(stage) for each in gauged]
    yield from spread(f"{name}: RMSE over modal expansion's", ratios, at_most=0.5 if is_trained else 1.1)
    ratios = [each.scores[stage].load.rmse_m / each.textbook_m for each in gauged]
    yield from spread(f"{name}: RMSE over textbook modal expansion's", ratios)
    for what, values, worst, target in (
        ("error of the peak, %", [100 * abs(each.peak_error) for each in own], max, {"at_most": 3}),
        ("coverage under load, %", [100 * each.under_load.coverage for each in own], min, {"at_least": 85}),
        (
            "load_std_m over RMSE",
            [each.load.mean_std_m / each.load.rmse_m for each in own],
            max,
            {"at_most": 3},
        ),
    ):
        yield from spread(f"{name}: {what}", values, worst, **(target if is_trained else {}))

    name = f"Simulated, {stage}"
    ratios = [each.over_expansion(stage) for each in others]
    yield from spread(f"{name}, with position sensors: RMSE over modal expansion's", ratios)
    yield from spread(f"{name}, all: coverage, %", [100 * each.whole.coverage for each in every], min)
    yield from spread(
        f"{name}, all: coverage under load, %", [100 * each.under_load.coverage for each in every], min
    )
    if every:
        worst = max(each.whole.rmse_m / each.filter_alone.rmse_m for each in every)
        yield Figure(f"{name}, all: the largest RMSE over the filter's alone", worst, at_most=1.02)


def figures_of(plan: Plan, folder: Path) -> Iterator[Figure]:
    outcomes = []
    for outcome in on_its_cores(partial(outcome_of, plan=plan, cache=Cache(folder)), plan.seeds):
        outcomes.append(outcome)
        print(outcome, flush=True)
    failures = sum(bool(each.failure) for each in outcomes)
    yield Figure(f"Bridges that fail to commission, train or replay, of {len(outcomes)}", failures, at_most=0)
    for stage in plan.stages:
        yield from stage_figures(stage, outcomes)
    if late := [each.late.whole.coverage for each in outcomes if each.late]:
        name, honest = (
            "Simulated, untrained, after ten minutes",
            np.mean([0.9 <= each <= 0.99 for each in late]),
        )
        yield Figure(f"{name}: bridges with a coverage of 90-99 %, %", 100 * float(honest), at_least=90)
        yield Figure(f"{name}: the mean coverage, %", 100 * float(np.mean(late)))
        yield Figure(f"{name}: the lowest coverage, %", 100 * min(late), at_least=80)


def figures(folder: Path) -> Iterator[Figure]:
    return figures_of(Plan(), folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("last", type=int, help="the last seed")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES[:1])
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--thoroughness", type=float, default=0)
    given = parser.parse_args()
    plan = Plan(range(given.first, given.last + 1), given.stages, given.minutes, given.thoroughness)
    with tempfile.TemporaryDirectory() as scratch:
        print(*figures_of(plan, Path(scratch)), sep="\n")


if __name__ == "__main__":
    main()
