"""The live latency of `twin run` while it takes a day's backlog and revises it.

The site has an accelerometer at 50 Hz and GNSS at 10 Hz. Live messages hold 0.1 s each, with no lateness.
Latency runs from when a message is due until its receipt, which follows the estimates that it completes.

The whole backlog is sent, but revising it takes some ten minutes, three hours of it at a time. So the topic
watches the first two minutes, and `python -m benchmarks.speed.revision` watches to the end.
"""

import http.client
import json
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from benchmarks.figures import Figure
from benchmarks.service_process import TwinRun
from streams.block import SECOND_NS, Block, RawBlock
from streams.sources.message import encode
from testbed.service import HEADERS, source
from testbed.synthetic_site import ACCELEROMETER, HEIGHT_M, SURVEYED_GNSS, motion, write_site
from twin.store import Store

BACKLOG_S, BACKLOG_MESSAGE_S, QUIET_S = 86_400, 300, 20
MESSAGE_NS, ROW_NS = SECOND_NS // 10, SECOND_NS // 50


def message(start_ns: int, length_ns: int) -> bytes:
    time_ns = start_ns + np.arange(0, length_ns, ROW_NS)
    noise = np.random.default_rng(start_ns).normal(size=(2, len(time_ns)))
    acceleration = motion(time_ns, derivative=2) + 0.001 * noise[0]
    height = HEIGHT_M + motion(time_ns) + 0.01 * noise[1]
    blocks = (
        Block(("Acc",), time_ns, acceleration[:, None]),
        Block(("Height",), time_ns[::5], height[::5, None]),
    )
    return encode([RawBlock("logger", block) for block in blocks])


def post(link: http.client.HTTPConnection, body: bytes) -> None:
    link.request("POST", "/api/samples", body, HEADERS)
    answer = link.getresponse()
    receipt = json.loads(answer.read())
    assert answer.status == 200, receipt


def live(url: str, start_ns: int, stop: threading.Event) -> np.ndarray:
    """Returns each message's latency in ms."""
    waits_ms = []
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as link:
        for first_ns in count(start_ns, MESSAGE_NS):
            body = message(first_ns, MESSAGE_NS)
            if stop.wait((first_ns + MESSAGE_NS - time.time_ns()) / SECOND_NS):
                break
            post(link, body)
            waits_ms.append((time.time_ns() - first_ns - MESSAGE_NS) / 1e6)
    return np.array(waits_ms)


def figures(folder: Path, watched_s: float = 120) -> Iterator[Figure]:
    site = write_site(folder, ACCELEROMETER, SURVEYED_GNSS, source("loggers", "http", "lateness_s = 0"))
    end_ns = time.time_ns() // SECOND_NS * SECOND_NS
    period = end_ns - BACKLOG_S * SECOND_NS, end_ns
    length_ns = BACKLOG_MESSAGE_S * SECOND_NS
    backlog = [message(first_ns, length_ns) for first_ns in range(*period, length_ns)]
    stop = threading.Event()
    with TwinRun(folder) as run, ThreadPoolExecutor() as pool:
        waits = pool.submit(live, run.url, (time.time_ns() // SECOND_NS + 1) * SECOND_NS, stop)
        try:
            time.sleep(QUIET_S + 1)
            began_s, revisions = time.monotonic(), Store(site, create=False).revisions
            with closing(http.client.HTTPConnection(urlsplit(run.url).netloc)) as link:
                for body in backlog:
                    post(link, body)
            sent_s = time.monotonic() - began_s
            taken_s = revised_s = 0
            while revised_s < BACKLOG_S and taken_s < watched_s:
                time.sleep(1)
                revised_s = sum(last - first for first, last in revisions.spans(*period)) / SECOND_NS
                taken_s = time.monotonic() - began_s
        finally:
            stop.set()
    before, during = np.split(waits.result(), [QUIET_S * SECOND_NS // MESSAGE_NS])
    yield Figure("Live latency before the backlog, 99th percentile, ms", np.quantile(before[30:], 0.99))
    detail = f"in {taken_s:.0f} s, of which sending the day took {sent_s:.0f} s"
    yield Figure("Hours of a day's backlog that are revised", revised_s / 3600, at_least=1, detail=detail)
    yield Figure("Live latency meanwhile, median, ms", np.median(during), detail=f"{len(during)} messages")
    yield Figure("Live latency meanwhile, 99th percentile, ms", np.quantile(during, 0.99), at_most=250)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(*figures(Path(scratch), watched_s=3600), sep="\n")
