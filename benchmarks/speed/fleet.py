"""One worker with 20 Sutong sites, on the same cores as the broker, and what 1,000 such sites would need."""

import signal
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.figures import Figure
from benchmarks.service_process import cpu_s, peak_mb
from benchmarks.speed.service import logged, sutong
from streams import wire
from streams.block import SECOND_NS
from streams.sources.portions import between
from testbed.fleet import Fleet, bodies, until
from testbed.kafka_broker import Broker
from testbed.service import source
from twin.fleet.clients import Message, Producer

FLEET, MESSAGE_NS = 1000, SECOND_NS // 5
_A_SECOND = SECOND_NS // MESSAGE_NS
_BACKLOG_S, _SETTLED_S, _WARM_UP_S, _DAY_S = 70, 105, 2, 86_400


def size_gb(folder: Path, pattern: str) -> float:
    return sum(path.stat().st_size for path in folder.glob(pattern) if path.is_file()) / 1e9


def figures(folder: Path, sites: int = 20, live_s: int = 80) -> Iterator[Figure]:
    """Every site sends 0.2 s of all its sensors at the same instant, so `lateness_s` is 0.

    The timing starts once the worker has caught up with a backlog and the filters have run for 105 s. Until
    then they design a new gain whenever their age doubles, here all at the same instant.
    """
    site = sutong(folder / "sutong", source("kafka", "http", "lateness_s = 0"))
    raw_blocks = logged(site, "storm", longest_s := 2 * _SETTLED_S + live_s)
    start_ns = min(int(raw.block.time_ns[0]) for raw in raw_blocks)
    edges_ns = range(start_ns, start_ns + longest_s * SECOND_NS, MESSAGE_NS)
    values = [next(wire.encode(between(raw_blocks, edge, edge + MESSAGE_NS))) for edge in edges_ns]

    with (
        Broker(folder / "broker", short_lived=False) as broker,
        Fleet(folder, broker.address, partitions=12) as fleet,
        closing(Producer(fleet.cluster)) as producer,
    ):

        def send(number: int) -> None:
            sent_s.append(time.perf_counter())
            producer.send(fleet.cluster.samples, [Message(name.encode(), values[number]) for name in names])

        def send_the_next_in_time() -> None:
            due_s = began_s + (len(sent_s) / _A_SECOND - _BACKLOG_S)
            time.sleep(max(0, due_s - time.perf_counter()))
            send(len(sent_s))

        def has_caught_up() -> bool:
            return min(map(estimates.newest_ns, names)) >= edges_ns[len(sent_s) - 1] - 2 * SECOND_NS

        def files() -> np.ndarray:
            return np.array([len(list(fleet.sites.glob(f"{name}/data/raw/*/*.parquet"))) for name in names])

        names, estimates = fleet.add_sites(site.folder, sites), fleet.listen(fleet.cluster.estimates)
        worker, sent_s = fleet.start_worker(), []
        for number in range(_BACKLOG_S * _A_SECOND):
            send(number)
        began_s = time.perf_counter()
        while len(sent_s) < _SETTLED_S * _A_SECOND or not has_caught_up():
            assert len(sent_s) < 2 * _SETTLED_S * _A_SECOND, "the worker does not catch up"
            send_the_next_in_time()

        processes, first, filed = (worker.pid, broker.process.pid), len(sent_s), files()
        used_s = np.array([*map(cpu_s, processes)])
        for _ in range(live_s * _A_SECOND):
            send_the_next_in_time()
        until(has_caught_up)
        worker_cores, broker_cores = (np.array([*map(cpu_s, processes)]) - used_s) / live_s
        memory_gb, filed, seconds = (
            peak_mb(worker.pid) / 1e3,
            (files() > filed).sum(),
            len(sent_s) / _A_SECOND,
        )
        assert fleet.end(worker, signal.SIGTERM) == 0

        waits_s = []
        for name in names:
            for (_, received_s), body in zip(
                estimates.received[name], bodies(estimates.of(name)), strict=False
            ):
                needed_ns = body["time_ns"][0] + round(body["delay_s"] * SECOND_NS) + 1 - start_ns
                if first + _WARM_UP_S * _A_SECOND <= needed_ns // MESSAGE_NS < len(sent_s):
                    waits_s.append(received_s - sent_s[needed_ns // MESSAGE_NS])

        name = f"twin worker, {sites} Sutong sites"
        yield Figure(f"{name}: sites that wrote their archive while it was timed", filed, at_least=sites)
        yield Figure(
            f"{name}: last needed sample sent to estimate read, median, ms", 1e3 * np.median(waits_s)
        )
        yield Figure(
            f"{name}: 99th percentile of {len(waits_s)}, ms", 1e3 * np.quantile(waits_s, 0.99), at_most=500
        )
        yield Figure(f"{name}: longest, ms", 1e3 * max(waits_s))
        yield Figure(f"{name}: cores of the worker", worker_cores, at_most=1)
        yield Figure(f"{name}: cores of the broker", broker_cores)
        yield Figure(f"{name}: the worker's peak memory, GB", memory_gb)

        scale, daily = FLEET / sites, FLEET / sites * _DAY_S / seconds / 1e3
        name = f"Calculated for {FLEET:,} sites"
        yield Figure(f"{name}: cores of the workers", scale * worker_cores)
        yield Figure(f"{name}: cores of the brokers, for one copy", scale * broker_cores)
        yield Figure(f"{name}: memory of {scale:.0f} workers, GB", scale * memory_gb)
        samples_gb, estimates_gb = (
            size_gb(broker.folder, f"logs/*.{topic}-*/*.log") for topic in ("samples", "estimates")
        )
        for what, gb in (
            (
                "archive",
                sum(size_gb(fleet.sites, f"*/data/{kind}/*/*") for kind in ("raw", "estimates", "wind")),
            ),
            ("journal", size_gb(fleet.sites, "*/data/journal/*/*.log")),
            ("samples' topic, one copy", samples_gb),
            ("estimates' topic, one copy", estimates_gb),
            ("both topics, one copy", samples_gb + estimates_gb),
        ):
            yield Figure(f"{name}: {what}, TB a day", daily * gb)
