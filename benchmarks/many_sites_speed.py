"""Forty Sutongs live in one `twin run`, from a cold start. Nothing is shared between them."""

import http.client
import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from benchmarks.figures import Figure
from benchmarks.meter import RSS_PER_MB, TWIN
from benchmarks.service_speed import logged, messages_of, sutong
from streams.block import SECOND_NS
from tests.twin.service.rig import HEADERS
from twin.site_file import load_site

SITES, LIVE_S = 40, 90
SETTLED_S = 30  # the time allowed for all the filters' first gains
FAILING_SITES = 4  # lose their GNSS, one after another


def named(folder: Path, name: str) -> Path:
    path = sutong(folder / name).path
    path.write_text(
        re.sub(r'(?m)^name = ".*"', f'name = "{name}"', path.read_text("utf-8"), count=1), "utf-8"
    )
    return path.parent


def posted(url: str, site: Path, messages: list[bytes], began_s: float) -> list[tuple[float, int]]:
    """One a second. For each, the time from when it is due to its estimates, and its late rows."""
    found = []
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as link:
        for number, message in enumerate(messages):
            time.sleep(max(0, began_s + number - time.perf_counter()))
            link.request("POST", f"/api/samples?site={site.name}", message, HEADERS)
            answer = link.getresponse()
            receipt = answer.read()
            assert answer.status == 200, receipt
            found.append((time.perf_counter() - began_s - number, json.loads(receipt)["late_rows"]))
    return found


def figures(folder: Path) -> Iterator[Figure]:
    sites = [named(folder, f"bridge-{number}") for number in range(SITES)]
    site = load_site(sites[0])
    pieces, gnss = (
        logged(site, "storm", LIVE_S),
        {each.columns["z"] for each in site.sensors if each.kind == "gnss"},
    )
    whole = messages_of(pieces, LIVE_S, SECOND_NS)
    blind = messages_of([each for each in pieces if gnss.isdisjoint(each.block.channels)], LIVE_S, SECOND_NS)
    failures_s = np.linspace(SETTLED_S, LIVE_S, FAILING_SITES + 2, dtype=int)[1:-1]
    feeds = [whole[:at] + blind[at:] for at in failures_s] + [whole] * (SITES - FAILING_SITES)

    launched_s = time.perf_counter()
    service = subprocess.Popen([TWIN, "run", *sites, "--port", "0"], stdout=subprocess.PIPE, text=True)
    try:
        url = service.stdout.readline().split()[-1]
        ready_s = time.perf_counter()
        phases_s = ready_s + np.random.default_rng(0).random(SITES)
        with ThreadPoolExecutor(SITES) as loggers:
            found = list(loggers.map(posted, [url] * SITES, sites, feeds, phases_s))
    finally:
        service.terminate()
        *_, usage = os.wait4(service.pid, 0)

    waits, late_rows = np.moveaxis(found, -1, 0)
    name, settled_ms = f"twin run, {SITES} Sutongs", 1000 * waits[:, SETTLED_S:]
    cores = (usage.ru_utime + usage.ru_stime) / (time.perf_counter() - launched_s)
    yield Figure(f"{name}: until it listens, s", ready_s - launched_s)
    yield Figure(f"{name}: cores in use, from start to stop", cores, at_most=1.5)
    yield Figure(f"{name}: rows too late for the estimate", late_rows.sum(), at_most=0)
    yield Figure(f"{name}: peak memory, MB", usage.ru_maxrss / RSS_PER_MB)
    yield Figure(f"{name}, cold start: longest wait for an estimate, s", waits[:, :SETTLED_S].max())
    yield Figure(
        f"{name}, after {SETTLED_S} s: from a message to its estimate, median, ms", np.median(settled_ms)
    )
    yield Figure(
        f"{name}, after {SETTLED_S} s: from a message to its estimate, 99th percentile, ms",
        np.quantile(settled_ms, 0.99),
        at_most=1000,
    )
