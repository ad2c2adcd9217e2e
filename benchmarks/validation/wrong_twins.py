"""What one pass of retraining gains on the population's twins, which are wrong as in the wide conditions.

The week's records are those of a logger that keeps ten minutes of each day. The error is that of the vertical
response to load, pooled over the records of two later days, which may hold an event. The twin as commissioned
is scored with its online learning off and then on, so what the monitor learns by itself is told apart from
what the pass adds. The filter is also scored with the true model, which no updating can improve on.

`python -m benchmarks.validation.wrong_twins 2 3 7` scores those seeds, for development.
"""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

from benchmarks.figures import Figure
from benchmarks.processes import on_its_cores
from benchmarks.validation.population import spread
from fem.static.deck import with_strain_factors
from models.filters.slow_levels import SlowLevels
from models.statespace.assembly import ModalSystem, modal_system
from models.statespace.gauge_system import DRIFT_LEVELS
from testbed.population import FIRST_FINAL_SEED
from testbed.population.cache import Cache, draw
from testbed.population.scoring import Scores
from testbed.population.site_files import write_site
from twin.config.site import Site
from twin.config.site_file import load_site
from twin.estimation.scale import RunningScale
from twin.jobs.commission import commission
from twin.jobs.replay import replay
from twin.jobs.retrain import retrain
from twin.layout import Layout
from twin.registry.storage import load_predictors, store_predictors
from twin.registry.version import ModelVersion

_OFF, _ON = "as commissioned", "online learning"
_WEEK, _TEST_DAYS = range(2, 9), (9, 10)


@dataclass(frozen=True)
class Plan:
    seeds: Sequence[int] = range(3 * FIRST_FINAL_SEED, 3 * FIRST_FINAL_SEED + 16)
    minutes_a_day: float = 10
    test_minutes: float = 6
    thoroughness: float = 0.02  # of `twin commission`; at 0 the model is solved and no network is trained


@dataclass
class Outcome:
    """The RMS errors of one bridge, as commissioned and then after each of the pass's changes in turn."""

    seed: int
    verdict: str = ""
    errors_m: dict[str, float] = field(default_factory=dict)
    with_true_model_m: float = np.nan
    is_misjudged: bool = False  # whether a sound sensor was blamed, or the sound bridge raised an alarm

    def ratio(self, to: str) -> float:
        return list(self.errors_m.values())[-1] / self.errors_m[to]

    def __str__(self) -> str:
        bridge = draw(self.seed)
        errors = ", ".join(f"{name} {1e3 * error_m:.4f}" for name, error_m in self.errors_m.items())
        return (
            f"{self.seed}: {bridge.design.frame.use} {bridge.design.frame.form}, {bridge.instruments.mix}. "
            f"{self.verdict}\n  mm: {errors}; ratios {self.ratio(_OFF):.2f} and {self.ratio(_ON):.2f}, "
            f"true model {self.with_true_model_m / self.errors_m[_OFF]:.2f}"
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
        networks = [each for each in new.predictors if each.metadata.kind == kind]
        if {(each.name, each.onnx) for each in networks} - {
            (each.name, each.onnx) for each in old.predictors
        }:
            yield kind, (version := version.with_predictors_added(networks))


def with_the_true_model(seed: int, folder: Path) -> Site:
    """A site whose model has the modes of the bridge as built, its neutral axis and its gauges' gains."""
    bridge = draw(seed)
    built, sensors = bridge.built, bridge.instruments.sensors
    fibres = {name: built.true_fibre(fibre) for name, fibre in bridge.instruments.fibres.items()}
    instruments = replace(bridge.instruments, fibres=fibres)
    site = load_site(
        write_site(replace(bridge, design=built.structure, instruments=instruments, is_table=True), folder)
    )
    gains = {each.name: 1 + each.errors["value"].gain for each in sensors if each.kind == "strain"}
    layout = Layout.of(site)
    model = with_strain_factors(
        layout.solve(), {one.place: gains[one.sensor] for one in site.strain_channels}
    )
    store_predictors(site, ModelVersion(model=model, layout=layout))
    return site


def outcome_of(plan: Plan, cache: Cache, seed: int) -> Outcome:
    tests, outcome = [cache.record(seed, plan.test_minutes, day) for day in _TEST_DAYS], Outcome(seed)
    week = [file for day in _WEEK for file in cache.record(seed, plan.minutes_a_day, day, "none").files]
    with tempfile.TemporaryDirectory() as scratch:
        site, out = cache.site(seed, Path(scratch, "site")), Path(scratch, "out")
        if plan.thoroughness:
            commission(site, plan.thoroughness)
            site = site.model_copy(
                update={"retrain": site.retrain.model_copy(update={"thoroughness": 4 * plan.thoroughness})}
            )

        def error_m(of_site: Site) -> float:
            squares = []
            for record in tests:
                replay(of_site, record.files, out)
                scores = Scores.of(pl.read_parquet(out / "displacement.parquet"), record)
                squares.append(scores.load.rmse_m**2)
            return float(np.sqrt(np.mean(squares)))

        with learning_off():
            old, outcome.errors_m[_OFF] = load_predictors(site), error_m(site)
        outcome.errors_m[_ON] = error_m(site)
        outcome.with_true_model_m = error_m(with_the_true_model(seed, Path(scratch, "true")))
        result = retrain(site, week)
        outcome.verdict = f"{result.outcome}: {result.reason}" + " It raised an alarm." * bool(result.alarm)
        outcome.is_misjudged = result.needs_a_person or bool(result.alarm)
        for name, version in steps(old, load_predictors(site)) if result.promoted else ():
            store_predictors(site, version)
            outcome.errors_m[name] = error_m(site)
    return outcome


def figures_of(plan: Plan, folder: Path) -> Iterator[Figure]:
    outcomes = []
    for outcome in on_its_cores(partial(outcome_of, plan, Cache(folder)), plan.seeds):
        outcomes.append(outcome)
        print(outcome, flush=True)
    name = "Simulated, error after one pass over that before, with learning off"
    ratios, of_pass = ([each.ratio(to) for each in outcomes] for to in (_OFF, _ON))
    yield from spread(name, ratios, at_most=0.5)
    yield Figure(f"{name}: the largest", max(ratios), at_most=1.05)
    of_true_model = [each.with_true_model_m / each.errors_m[_OFF] for each in outcomes]
    yield from spread(
        "Simulated, error with the true model over that before, with learning off", of_true_model
    )
    yield from spread("Simulated, error after one pass over that before, with learning on", of_pass)
    yield Figure("Simulated, the same: the largest", max(of_pass), at_most=1.05)
    yield Figure("Passes that were promoted", sum(len(each.errors_m) > 2 for each in outcomes))
    misjudged = sum(each.is_misjudged for each in outcomes)
    yield Figure("Passes that blamed a sound sensor or raised an alarm", misjudged, at_most=0)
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
    parser.add_argument("--thoroughness", type=float, default=Plan.thoroughness)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(*figures_of(Plan(given.seeds, thoroughness=given.thoroughness), Path(scratch)), sep="\n")


if __name__ == "__main__":
    main()
