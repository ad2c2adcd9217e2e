"""Whether the static evidence alone reports a local loss of stiffness in the population, and places it.

The false alarms of an unchanged year are those of the static evidence and of the frequencies together, as
they raise one alarm. The frequencies are those of the short span of `testbed.seasons`, in the same weather.

`testbed.local_damage` says how the months are simulated. `python -m benchmarks.validation.local_damage 0 15`
scores those seeds, for development.
"""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from benchmarks.figures import Figure
from benchmarks.validation.tracking import TrackedYear, alarms
from fem.tracking.observations import DetectorState
from testbed import seasons
from testbed.local_damage import SHARE_OF_SPAN, Hours, damaged, months
from testbed.population import FIRST_FINAL_SEED
from testbed.population.cache import Cache, draw
from twin.registry.storage import load_predictors
from twin.tracking.static_evidence import StaticEvidence

MINUTES, TRIALS, WEEK_H = 30, 6, 7 * 24


@dataclass
class Outcome:
    """How one bridge fared. A trial is reported or not, and is placed in the right span or not."""

    seed: int
    trials: list[tuple[bool, bool]] = field(default_factory=list)
    places: list[float] = field(default_factory=list)  # of the middle of each loss, as a share of its span
    false_alarms: int = 0

    def __str__(self) -> str:
        frame = draw(self.seed).design.frame
        marks = ", ".join(
            f"{('missed', 'reported', 'placed')[sum(trial)]} at {place:.2f}"
            for trial, place in zip(self.trials, self.places, strict=True)
        )
        bridge = f"{frame.use} {frame.form}, {len(frame.spans_m)} spans"
        return f"{self.seed}: {bridge}: {marks}; {self.false_alarms} false"


def gauged_spans(seed: int) -> list[tuple[float, float]]:
    """The ends of each span that has a gauge."""
    bridge = draw(seed)
    frame, instruments = bridge.design.frame, bridge.instruments
    gauges = [instruments.fibres[each.place] for each in instruments.sensors if each.kind == "strain"]
    ends_m = np.cumsum([0, *frame.spans_m])
    spans = np.unique(np.searchsorted(ends_m, [frame.middle_x_m(gauge.member) for gauge in gauges]))
    return [(ends_m[span - 1], ends_m[span]) for span in spans]


def outcome_of(seed: int, cache: Cache) -> Outcome:
    bridge, rng, spans, outcome = draw(seed), np.random.default_rng(seed), gauged_spans(seed), Outcome(seed)
    with tempfile.TemporaryDirectory() as scratch:
        site = cache.site(seed, Path(scratch))
        model = load_predictors(site).model
    hours = Hours.drawn(bridge, site, MINUTES)

    for trial in range(TRIALS):
        first_m, last_m = spans[rng.integers(len(spans))]
        length_m = SHARE_OF_SPAN * (last_m - first_m)
        start_m, onset = rng.uniform(first_m, last_m - length_m), int(rng.integers(3 * WEEK_H, 5 * WEEK_H))
        change = onset, damaged(bridge, start_m, start_m + length_m)
        windows, static = months(bridge, site, hours, TRIALS * seed + trial, onset + WEEK_H, change)
        evidence = StaticEvidence(site, static, windows, model)
        found = [each for each in evidence.detections(DetectorState()) if each.stop > onset]
        first = next((each for each in found if each.kind != "standing"), None)  # not an earlier false alarm
        location = evidence.locate(replace(found[-1], onset=first.onset)) if first else None
        is_placed = len(bridge.design.frame.spans_m) == 1 or (
            location is not None and first_m < (location.start_m + location.end_m) / 2 < last_m
        )
        outcome.trials.append((bool(first), bool(first) and is_placed))
        outcome.places.append((start_m + length_m / 2 - first_m) / (last_m - first_m))

    windows, static = months(bridge, site, hours, seed, seasons.HOURS)
    found = StaticEvidence(site, static, windows, model).detections(DetectorState())
    modes = TrackedYear(seasons.year(seasons.short_span(), seed), []).history()
    outcome.false_alarms = sum(each.kind != "standing" for each in found) + len(alarms(modes))
    return outcome


def figures_of(seeds: Sequence[int], folder: Path) -> Iterator[Figure]:
    cache, outcomes = Cache(folder), []
    for seed in filter(gauged_spans, seeds):
        outcomes.append(outcome_of(seed, cache))
        print(outcomes[-1], flush=True)
    reported, placed = np.concatenate([each.trials for each in outcomes]).T
    name, detail = (
        "Simulated loss of 15 % over a tenth of a span",
        f"{len(outcomes)} bridges, {len(placed)} trials",
    )
    yield Figure(f"{name}: reported within a week, %", 100 * reported.mean(), at_least=90, detail=detail)
    yield Figure(f"{name}: reported, and placed in the right span, %", 100 * placed.mean(), at_least=90)
    if several := [each.trials for each in outcomes if len(draw(each.seed).design.frame.spans_m) > 1]:
        yield Figure(
            f"{name}: the same on bridges of several spans, %", 100 * np.mean(several, (0, 1))[1], 90
        )
    in_all = np.mean([np.all(each.trials) for each in outcomes])
    yield Figure(f"{name}: bridges on which all {TRIALS} were reported and placed, %", 100 * in_all)
    counts = [each.false_alarms for each in outcomes]
    yield Figure(
        "Most false alarms in an unchanged year", max(counts), at_most=1, detail=f"{sum(counts)} in all"
    )


def figures(folder: Path) -> Iterator[Figure]:
    return figures_of(range(3 * FIRST_FINAL_SEED, 3 * FIRST_FINAL_SEED + 24), folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("last", type=int, help="the last seed")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(*figures_of(range(given.first, given.last + 1), Path(scratch)), sep="\n")


if __name__ == "__main__":
    main()
