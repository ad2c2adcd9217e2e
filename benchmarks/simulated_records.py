"""The checks on simulated Sutong records, under the reference conditions of docs/how-to/simulation.md."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from fem.simulation.scenarios import ScenarioName
from models.evaluation.scores import SETTLING_S, Score, by_axis, dynamic_part
from streams.block import SECOND_NS, Block
from twin.config.site import Site
from twin.jobs.simulate import simulate
from twin.jobs.train import train
from twin.monitor.monitor import Monitor
from twin.registry.storage import load_predictors
from twin.registry.version import ModelVersion
from twin.results import Estimates
from twin.simulation.records import against_truth, simulate_site, true_bridge
from twin.site.labelled_record import LabelledRecord


@dataclass(frozen=True)
class Trial:
    """Whole records, one for each seed. Record n is made by bridge n modulo `bridges`."""

    scenario: ScenarioName = "storm"
    seeds: Sequence[int] = range(101, 111)
    minutes: float = 10
    bridges: int = 5

    def records(self, site: Site) -> Iterator[list[LabelledRecord]]:
        for number, seed in enumerate(self.seeds):
            yield list(
                simulate_site(
                    site, true_bridge(site, number % self.bridges), self.scenario, 60 * self.minutes, seed
                )
            )


def without(predictors: ModelVersion, *kinds: str) -> ModelVersion:
    return replace(
        predictors,
        predictors=tuple(each for each in predictors.predictors if each.metadata.kind not in kinds),
    )


def estimate(
    site: Site, predictors: ModelVersion, record: list[LabelledRecord], out: Sequence[str] = ()
) -> list[Estimates]:
    """`out` are the kinds of sensor that send nothing."""
    monitor, silent = Monitor(site, predictors), {channel.name for channel in site.channels_of(*out)}
    slices = ([block for block in passage.blocks if set(block.channels) - silent] for passage in record)
    results = [*(monitor.feed(*blocks) for blocks in slices), monitor.finish()]
    return [estimates for each in results for estimates in each.estimates if estimates.delay_s <= 1]


def score(
    site: Site, estimates: list[Estimates], record: list[LabelledRecord], dynamic: bool = False
) -> dict[str, Score]:
    """By axis. With `dynamic`, of what lies above the site's `lowest_hz` in both estimate and truth."""
    series = site.displacement_series
    value_m, std_m, truth_m = against_truth(estimates, record, series)
    if dynamic:
        step_s = np.diff(estimates[0].time_ns[:2])[0] / 1e9
        value_m, truth_m = (
            dynamic_part(each, step_s, site.estimate.lowest_hz) for each in (value_m, truth_m)
        )
    return by_axis([each.axis for each in estimates[0].series], value_m, truth_m, std_m)


def beside_the_truth(record: Path, replayed: Path) -> pl.DataFrame:
    """The settled estimates of `twin replay`, with `truth_m` from the folder of `twin simulate`."""
    truth = pl.read_parquet(record / "truth.parquet").rename({"value_m": "truth_m"})
    settled = truth.filter(pl.col("time") >= pl.col("time").min() + pl.duration(seconds=SETTLING_S))
    return pl.read_parquet(replayed / "displacement.parquet").join(settled, on=["time", "point", "axis"])


def pooled(scores: Iterable[dict[str, Score]]) -> dict[str, Score]:
    records = list(scores)
    return {axis: sum((each[axis] for each in records), Score()) for axis in records[0]}


def ablation(
    site: Site, records: Iterable[list[LabelledRecord]], kind: str, out: Sequence[str], dynamic: bool = False
) -> tuple[Score, Score]:
    """The pooled score with every predictor, and without those of one kind."""
    predictors, having, lacking = load_predictors(site), Score(), Score()
    for record in records:
        having += score(site, estimate(site, predictors, record, out), record, dynamic)["all"]
        lacking += score(site, estimate(site, without(predictors, kind), record, out), record, dynamic)["all"]
    return having, lacking


def mfnn_without_model(
    site: Site, records: Iterable[list[LabelledRecord]], training: Trial, folder: Path
) -> tuple[Score, Score]:
    """As `ablation`, for the deck's GNSS points on a site that knows only their sensors and the gauges.

    The records are of bridge 0, as are those that it is trained on. It loses GNSS after a minute of each.
    """
    table = site.model_dump(by_alias=True, include={"name", "sensors"})
    points = {each.point for each in site.channels_of("gnss")} & {
        each.point for each in site.channels_of("accelerometer")
    }
    table["sensor"] = [
        each for each in table["sensor"] if each["kind"] == "strain" or each["point"] in points
    ]
    bare = Site.model_validate(table, context=folder)
    for seed in training.seeds:
        simulate(site, training.scenario, training.minutes, seed, folder / "training" / str(seed))
    train(bare, [folder / "training"])

    predictors, having, lacking = load_predictors(bare), Score(), Score()
    for record in records:
        lost_ns = record[0].truth_ns[0] + 60 * SECOND_NS
        seen = [
            replace(each, blocks=[_as_seen(bare, block, lost_ns) for block in each.blocks]) for each in record
        ]
        having += score(site, estimate(bare, predictors, seen), record)["all"]
        lacking += score(site, estimate(bare, without(predictors, "mfnn"), seen), record)["all"]
    return having, lacking


def _as_seen(site: Site, block: Block, gnss_lost_ns: int) -> Block:
    channels = [channel for channel in site.channels if channel.name in block.channels]
    names = tuple(channel.name for channel in channels)
    is_gnss = any(channel.kind == "gnss" for channel in channels)
    return Block(names, block.time_ns, block.columns(names)).rows(
        (block.time_ns < gnss_lost_ns) | (not is_gnss)
    )
