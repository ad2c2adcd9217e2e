"""`twin demo`: a simulated storm on the Sutong example, played to the live page."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from models.scoring import Score, by_axis
from streams.block import SECOND_NS, Block
from twin.jobs.init import EXAMPLES
from twin.monitor import Monitor
from twin.predictors import load_predictors
from twin.rehearsal import Passage, against_truth, rehearse, true_bridge
from twin.report import Report
from twin.results import Estimates, Results
from twin.site import Site
from twin.site_file import load_site
from twin.tables import ResultWriter
from twin.web import LiveFeed

_BURST_S = 0.2  # of the viewer's time


@dataclass(frozen=True)
class Storm:
    minutes: float = 5.0
    seed: int = 0
    speed: float = 10.0  # times real time


def demo_site() -> Site:
    return load_site(EXAMPLES / "sutong")


def play(
    site: Site, storm: Storm, feed: LiveFeed, out: Path, on_estimates: Callable[[Estimates], None]
) -> list[tuple[str, str]]:
    """Plays the storm at its pace, writes the results in `out`, and gives the score as labelled figures."""
    monitor, report = Monitor(site, load_predictors(site)), Report(site.name)
    series = site.series(with_model=True)
    truths: list[Passage] = []
    estimates: list[Estimates] = []

    def played() -> Iterator[Results]:
        due = time.monotonic()
        for passage in rehearse(site, true_bridge(site, 0), "storm", 60 * storm.minutes, storm.seed):
            truths.append(Passage([], passage.truth_ns, passage.truth_m))
            feed.publish_truth(passage.truth_ns, series, passage.truth_m)
            report.add_truth(passage.truth_ns, series, passage.truth_m)
            for blocks in _bursts(passage.blocks, round(_BURST_S * storm.speed * SECOND_NS)):
                yield monitor.feed(*blocks)
                due = max(due + _BURST_S, time.monotonic())
                time.sleep(max(0, due - time.monotonic()))
        yield monitor.finish()

    with ResultWriter(out) as tables:
        for results in played():
            feed.publish(results)
            tables.write(results)
            report.add(results)
            estimates += results.estimates
            for each in results.estimates:
                on_estimates(each)

    value_m, std_m, truth_m = against_truth(estimates, truths, series)
    figures = _figures(by_axis([each.axis for each in series], value_m, truth_m, std_m))
    report.write(out / "report.html", score_rows=figures)
    feed.finish(f"Simulated storm. {figures[0][0]}: {figures[0][1]}.")
    return figures


def _bursts(blocks: list[Block], span_ns: int) -> Iterator[list[Block]]:
    first_ns, last_ns = min(block.time_ns[0] for block in blocks), max(block.time_ns[-1] for block in blocks)
    for start_ns in range(first_ns, last_ns + 1, span_ns):
        yield [
            block.rows(slice(*np.searchsorted(block.time_ns, [start_ns, start_ns + span_ns])))
            for block in blocks
        ]


def _figures(scores: dict[str, Score]) -> list[tuple[str, str]]:
    whole = scores["all"]
    return [
        ("R² over all points and axes", f"{whole.r2:.3f}"),
        *(
            (f"RMSE in {axis}", f"{1000 * each.rmse_m:.1f} mm (R² {each.r2:.3f})")
            for axis, each in scores.items()
            if axis != "all"
        ),
        ("Truth within the 95 % interval", f"{100 * whole.coverage:.1f} %"),
    ]
