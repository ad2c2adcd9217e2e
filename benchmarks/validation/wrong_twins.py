"""What one pass of retraining gains on the population's twins, which are wrong as in the wide conditions.

One record of traffic stands for the week. The error is that of the vertical response to load, on a record of
another day. The twin as commissioned is scored with its online learning off and then on, so what the monitor
learns by itself is told apart from what the pass adds.

`python -m benchmarks.validation.wrong_twins 2 3 7` scores those seeds, for development.
"""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

from benchmarks.figures import Figure
from benchmarks.validation.population import spread
from models.filters.slow_levels import SlowLevels
from models.statespace.assembly import ModalSystem, modal_system
from models.statespace.gauge_system import DRIFT_LEVELS
from testbed.population import FIRST_FINAL_SEED
from testbed.population.bridge import TRAINING
from testbed.population.cache import Cache, draw
from testbed.population.scoring import Scores
from twin.estimation.scale import RunningScale
from twin.jobs.commission import commission
from twin.jobs.replay import replay
from twin.jobs.retrain import retrain
from twin.registry.storage import load_predictors, store_predictors
from twin.registry.version import ModelVersion

_OFF, _ON = "as commissioned", "online learning"


@dataclass(frozen=True)
class Plan:
    seeds: Sequence[int] = range(2 * FIRST_FINAL_SEED, 2 * FIRST_FINAL_SEED + 16)
    training_minutes: float = 24
    test_minutes: float = 5
    thoroughness: float = 0.0  # of `twin commission`; at 0 the model is solved and no network is trained


@dataclass
class Outcome:
    """The RMS errors of one bridge, as commissioned and then after each of the pass's changes in turn."""

    seed: int
    verdict: str = ""
    errors_m: dict[str, float] = field(default_factory=dict)
    whole_ratio: float = 1.0  # of the vertical displacement with its thermal part, after over before

    def ratio(self, to: str) -> float:
        return list(self.errors_m.values())[-1] / self.errors_m[to]

    def __str__(self) -> str:
        bridge = draw(self.seed)
        errors = ", ".join(f"{name} {1e3 * error_m:.4f}" for name, error_m in self.errors_m.items())
        return (
            f"{self.seed}: {bridge.design.frame.use} {bridge.design.frame.form}, {bridge.instruments.mix}. "
            f"{self.verdict}\n  mm: {errors}; ratios {self.ratio(_OFF):.2f} and {self.ratio(_ON):.2f}, "
            f"with thermal {self.whole_ratio:.2f}"
        )


@contextmanager
def learning_off() -> Iterator[None]:
    """The monitor keeps the assumed scale, noise, drift and multipath. It still follows zeros and loads."""
    adapt = SlowLevels.__init__

    def only_loads(levels: SlowLevels, system: ModalSystem) -> None:
        groups = {name: states for name, states in system.slow_groups.items() if name == "standing_loads"}
        adapt(levels, replace(system, slow_groups=groups))

    with (
        patch.object(RunningScale, "add"),
        patch("models.filters.gauge_zeros._NOISE_RANGE", 1.0),
        patch.object(SlowLevels, "__init__", only_loads),
        patch("models.statespace.gauge_system.DRIFT_LEVELS", np.ones_like(DRIFT_LEVELS)),
        patch("models.filters.gauge_zeros.DRIFT_LEVELS", np.ones_like(DRIFT_LEVELS)),
        patch("twin.estimation.filters._last_system", modal_system),  # whose cache has every level of drift
    ):
        yield


def steps(old: ModelVersion, new: ModelVersion) -> Iterator[tuple[str, ModelVersion]]:
    """The versions on the way from the old to the new, each with one more of its changes."""
    version = replace(old, model=new.model, layout=new.layout)
    if new.model_digest != old.model_digest:
        yield "FE update", version
    if new.learned.ratios:
        version = replace(version, learned=new.learned.model_copy(update={"noise": {}}))
        yield "learned scale", version
    yield "learned noise", (version := replace(version, learned=new.learned))
    for kind in ("mha_bilstm", "mfnn", "bnn"):
        if networks := [each for each in new.predictors if each.metadata.kind == kind]:
            yield kind, (version := version.with_predictors_added(networks))


def outcome_of(seed: int, plan: Plan, cache: Cache) -> Outcome:
    record, outcome = cache.record(seed, plan.test_minutes), Outcome(seed)
    with tempfile.TemporaryDirectory() as scratch:
        site, out = cache.site(seed, Path(scratch, "site")), Path(scratch, "out")
        if plan.thoroughness:
            commission(site, plan.thoroughness)
            site = site.model_copy(
                update={"retrain": site.retrain.model_copy(update={"thoroughness": 4 * plan.thoroughness})}
            )

        def scored(name: str) -> Scores:
            replay(site, record.files, out)
            scores = Scores.of(pl.read_parquet(out / "displacement.parquet"), record)
            outcome.errors_m[name] = scores.load.rmse_m
            return scores

        with learning_off():
            old, before = load_predictors(site), scored(_OFF)
        outcome.whole_ratio = scored(_ON).vertical.rmse_m / before.vertical.rmse_m
        result = retrain(site, cache.record(seed, plan.training_minutes, TRAINING).files)
        outcome.verdict = f"{result.outcome}: {result.reason}" + " It raised an alarm." * bool(result.alarm)
        for name, version in steps(old, load_predictors(site)) if result.promoted else ():
            store_predictors(site, version)
            outcome.whole_ratio = scored(name).vertical.rmse_m / before.vertical.rmse_m
    return outcome


def figures_of(plan: Plan, folder: Path) -> Iterator[Figure]:
    cache, outcomes = Cache(folder), []
    for seed in plan.seeds:
        outcomes.append(outcome_of(seed, plan, cache))
        print(outcomes[-1], flush=True)
    name = "Simulated, error after one pass over that before, with learning off"
    ratios, of_pass = ([each.ratio(to) for each in outcomes] for to in (_OFF, _ON))
    yield from spread(name, ratios, at_most=0.5)
    yield Figure(f"{name}: the largest", max(ratios), at_most=1.05)
    yield from spread(f"{name}, with thermal movement", [each.whole_ratio for each in outcomes])
    yield from spread("Simulated, error after one pass over that before, with learning on", of_pass)
    yield Figure("Passes that were promoted", sum(len(each.errors_m) > 2 for each in outcomes))
    gains: dict[str, float] = {}
    for each in outcomes:
        for step, gain in zip([*each.errors_m][1:], -np.diff(np.log([*each.errors_m.values()])), strict=True):
            gains[step] = gains.get(step, 0.0) + gain
    for step, gain in gains.items():
        yield Figure(
            f"Share of the fall in ln(error) that comes from {step}, %", 100 * gain / sum(gains.values())
        )


def figures(folder: Path) -> Iterator[Figure]:
    return figures_of(Plan(), folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+")
    parser.add_argument("--thoroughness", type=float, default=0)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(*figures_of(Plan(given.seeds, thoroughness=given.thoroughness), Path(scratch)), sep="\n")


if __name__ == "__main__":
    main()
