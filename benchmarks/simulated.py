"""The checks on simulated Sutong records, under the reference conditions of docs/simulation.md."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fem.scenarios import ScenarioName
from models.scoring import Score, by_axis, dynamic_part
from twin.monitor import Monitor
from twin.predictors import PredictorSet
from twin.rehearsal import Passage, against_truth, rehearse, true_bridge
from twin.results import Estimates
from twin.sensors import Kind
from twin.site import Site


@dataclass(frozen=True)
class Trial:
    """Whole records, one for each seed. Record n is made by bridge n modulo `bridges`."""

    scenario: ScenarioName = "storm"
    seeds: Sequence[int] = range(101, 111)
    minutes: float = 10
    bridges: int = 5

    def records(self, site: Site) -> Iterator[list[Passage]]:
        for number, seed in enumerate(self.seeds):
            yield list(
                rehearse(
                    site, true_bridge(site, number % self.bridges), self.scenario, 60 * self.minutes, seed
                )
            )


def without(predictors: PredictorSet, *kinds: str) -> PredictorSet:
    return replace(
        predictors, predictors=tuple(each for each in predictors.predictors if each.card.kind not in kinds)
    )


def estimate(
    site: Site, predictors: PredictorSet, record: list[Passage], out: Sequence[Kind] = ()
) -> list[Estimates]:
    """`out` are the kinds of sensor that send nothing."""
    monitor, silent = Monitor(site, predictors), {channel.name for channel in site.channels_of(*out)}
    slices = ([block for block in passage.blocks if block.channels[0] not in silent] for passage in record)
    results = [*(monitor.feed(*blocks) for blocks in slices), monitor.finish()]
    return [estimates for each in results for estimates in each.estimates if estimates.delay_s <= 1]


def score(
    site: Site, estimates: list[Estimates], record: list[Passage], dynamic: bool = False
) -> dict[str, Score]:
    """By axis. With `dynamic`, of what lies above the site's `lowest_hz` in both estimate and truth."""
    series = site.series(with_model=True)
    value_m, std_m, truth_m = against_truth(estimates, record, series)
    if dynamic:
        step_s = np.diff(estimates[0].time_ns[:2])[0] / 1e9
        value_m, truth_m = (
            dynamic_part(each, step_s, site.estimate.lowest_hz) for each in (value_m, truth_m)
        )
    return by_axis([each.axis for each in estimates[0].series], value_m, truth_m, std_m)


def pooled(scores: Iterable[dict[str, Score]]) -> dict[str, Score]:
    records = list(scores)
    return {axis: sum((each[axis] for each in records), Score()) for axis in records[0]}
