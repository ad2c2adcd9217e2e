"""A hundred Sutongs live in one `twin run`, from a cold start. Nothing is shared between them."""

import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.figures import Figure
from benchmarks.service_process import TwinRun, cpu_s, peak_mb, posted
from benchmarks.speed.service import logged, messages_of, sutong
from streams.block import SECOND_NS
from twin.config.site_file import load_site

SITES, LIVE_S = 100, 90
BACKLOG_S = 20  # come after those, without pauses
SETTLED_S = 30  # the time allowed for all the filters' first gains
FAILING_SITES = 4  # lose their GNSS, one after another


def named(folder: Path, name: str) -> Path:
    path = sutong(folder / name).path
    path.write_text(
        re.sub(r'(?m)^name = ".*"', f'name = "{name}"', path.read_text("utf-8"), count=1), "utf-8"
    )
    return path.parent


def figures(folder: Path, count: int = SITES) -> Iterator[Figure]:
    sites = [named(folder, f"bridge-{number}") for number in range(count)]
    site = load_site(sites[0])
    raw_blocks = logged(site, "storm", all_s := LIVE_S + BACKLOG_S)
    gnss = {sensor.columns["z"] for sensor in site.sensors if sensor.kind == "gnss"}
    whole = messages_of(raw_blocks, all_s, SECOND_NS)
    blind = messages_of([raw for raw in raw_blocks if gnss.isdisjoint(raw.block.channels)], all_s, SECOND_NS)
    failures_s = np.linspace(SETTLED_S, LIVE_S, FAILING_SITES + 2, dtype=int)[1:-1]
    feeds = [whole[:at] + blind[at:] for at in failures_s] + [whole] * (count - FAILING_SITES)

    phases_s, name = np.random.default_rng(0).random(count), f"twin run, {count} Sutongs"

    def sent(part: slice, is_live: bool = True) -> np.ndarray:
        """(2, sites, messages): the waits and the late rows."""
        began_s = time.perf_counter() + phases_s if is_live else np.zeros(count)
        with ThreadPoolExecutor(count) as loggers:
            waits = loggers.map(partial(posted, service.url), sites, [feed[part] for feed in feeds], began_s)
            return np.moveaxis(list(waits), -1, 0)

    launched_s = time.perf_counter()
    with TwinRun(*sites) as service:
        yield Figure(f"{name}: until it listens, s", time.perf_counter() - launched_s, parts={"sites": count})
        live = sent(slice(LIVE_S))
        cores = cpu_s(service.pid) / (time.perf_counter() - launched_s)
        stored = sum(any(path.glob("data/raw/*/*.parquet")) for path in sites)
        began_s, used_s = time.perf_counter(), cpu_s(service.pid)
        backlog = sent(slice(LIVE_S, None), is_live=False)
        backlog_s, used_s = time.perf_counter() - began_s, cpu_s(service.pid) - used_s
        memory_mb, began_s = peak_mb(service.pid), time.perf_counter()
    yield Figure(f"{name}: until it has stopped, s", time.perf_counter() - began_s)
    yield Figure(f"{name}: cores in use, from its start to {LIVE_S} s", cores)
    yield Figure(f"{name}: a backlog is taken at, times real time", BACKLOG_S / backlog_s)
    yield Figure(f"{name}: CPU for each site's second of that backlog, ms", 1000 * used_s / count / BACKLOG_S)
    yield Figure(f"{name}: rows too late for the estimate", live[1].sum() + backlog[1].sum(), at_most=0)
    yield Figure(f"{name}: warnings in the log", service.log.count(" WARNING "), at_most=0)
    yield Figure(f"{name}: sites that wrote their archive while live", stored, at_least=count / 3)
    yield Figure(f"{name}: peak memory, MB", memory_mb, at_most=6000)
    cold_ms = 1000 * np.quantile(live[0], 0.99)
    yield Figure(f"{name}, from a cold start: the wait's 99th percentile, ms", cold_ms, at_most=250)
    yield Figure(f"{name}, cold start: longest wait for an estimate, s", live[0, :, :SETTLED_S].max())
    wait, settled_ms = (
        f"{name}, after {SETTLED_S} s: from a message to its estimate",
        1000 * live[0, :, SETTLED_S:],
    )
    yield Figure(f"{wait}, median, ms", np.median(settled_ms))
    yield Figure(f"{wait}, 99th percentile, ms", np.quantile(settled_ms, 0.99), at_most=250)
