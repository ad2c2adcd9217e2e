"""A railway span at 100 estimates a second, with stress, fatigue and crossings, through each interface.

Each gets a record and then one ten times as long. The girder is the short span that the last release had.
"""

import math
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.service_process import TwinRun, posted
from benchmarks.speed.service import logged, messages_of
from benchmarks.timing import (
    MONITOR_SCRIPT,
    beside_the_release,
    cost,
    growth,
    pace,
    python_cost,
    released_cost,
    released_source,
    seconds,
)
from streams.block import SECOND_NS
from twin.config.site_file import load_site
from twin.jobs.init import init

MINUTES, LIVE_MINUTES = (6, 60), (1, 10)
_TABLES = """
[estimate]
rate_hz = 100

[[detail]]
name = "between the gauges"
at = [12, 0, -1.25]
category_mpa = 71

[[detail]]
name = "at a gauge"
gauge = "strain-mid"
category_mpa = 71
"""


def rail_figures(folder: Path) -> Iterator[Figure]:
    site, record, out = folder / "rail", folder / "record", folder / "out"
    with init(site, "rail").open("a", encoding="utf-8") as file:
        file.write(_TABLES)
    cost("commission", site)
    name, sensors, hindsights = "rail at 100 Hz with fatigue", record / "sensors", []
    for minutes in MINUTES:
        is_longest = minutes == max(MINUTES)
        cost("simulate", site, "--scenario", "traffic", "--minutes", minutes, "--seed", 960, "--out", record)
        replayed = cost("replay", site, sensors, "--out", out)
        yield pace(f"twin replay, {name}", minutes, replayed, 500 if is_longest else None)
        hindsights.append(cost("replay", site, sensors, "--out", out, "--hindsight"))
        ratio, detail = hindsights[-1].wall_s / replayed.wall_s, str(hindsights[-1])
        yield Figure(f"twin replay --hindsight, {minutes} min: times as long as that", ratio, None, 3, detail)
        yield pace(f"Python's Monitor, {name}", minutes, python_cost(MONITOR_SCRIPT, site, sensors))
    yield from growth("twin replay --hindsight", *hindsights, is_flat=False)

    live_s = 60 * sum(LIVE_MINUTES)
    messages = messages_of(logged(load_site(site), "traffic", live_s), live_s, SECOND_NS)
    with TwinRun(site) as service:
        for minutes in LIVE_MINUTES:
            sent, messages = messages[: 60 * minutes], messages[60 * minutes :]
            taken_s = seconds(lambda sent=sent: posted(service.url, site, sent, -math.inf))
            yield Figure(f"twin run by HTTP, {name}, {minutes} min: times real time", 60 * minutes / taken_s)


def girder_figures(folder: Path) -> Iterator[Figure]:
    source, record, out = released_source(folder / "released"), folder / "record", folder / "out"
    cost("init", site := folder / "girder", "--example", "girder")
    released_cost(source, "init", old_site := folder / "old", "--example", "girder")
    for minutes in (2, 20):
        loads = "--scenario", "traffic", "--minutes", minutes, "--seed", 961
        yield pace("twin simulate, the girder", minutes, cost("simulate", site, *loads, "--out", record))
        replayed = cost("replay", site, record / "sensors", "--out", out)
        yield pace("twin replay, the girder at 50 Hz", minutes, replayed)
        released = released_cost(source, "replay", old_site, record / "sensors", "--out", out)
        yield beside_the_release(f"twin replay, the girder at 50 Hz, {minutes} min", replayed, released)


def figures(folder: Path) -> Iterator[Figure]:
    yield from rail_figures(folder / "rail")
    yield from girder_figures(folder / "girder")
