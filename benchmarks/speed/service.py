"""The live service's latency on Sutong, through a real Mosquitto."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.figures import Figure
from streams.block import SECOND_NS, Block, RawBlock, concatenate
from streams.sources.message import encode
from streams.sources.portions import between
from testbed.service import Broker, mqtt_source, service, until
from twin.config.site import Site
from twin.config.site_file import load_site
from twin.jobs.init import init
from twin.simulation.records import simulate_site, true_bridge
from twin.site.conversion import to_columns

LIVE_S, MESSAGE_NS = 125, SECOND_NS // 10
UNTIMED_S = range(45, 95)  # are sent without pauses, to get to the first writing of the archive


def sutong(folder: Path, more: str = "") -> Site:
    with init(folder, "sutong").open("a", encoding="utf-8") as file:
        file.write(f"\n{more}")
    return load_site(folder)


def logged(site: Site, scenario: str, seconds: float) -> list[RawBlock]:
    """A simulated record in the loggers' own columns, one block for each kind of sensor."""
    chunks = [chunk.blocks for chunk in simulate_site(site, true_bridge(site, 0), scenario, seconds, 77)]
    blocks = (concatenate(same_kind) for same_kind in zip(*chunks, strict=True))
    return [RawBlock("logger", to_columns(site, block, site.sensors)) for block in blocks]


def start_of(raw_blocks: list[RawBlock]) -> int:
    return min(int(raw.block.time_ns[0]) for raw in raw_blocks)


def messages_of(raw_blocks: list[RawBlock], seconds: int, length_ns: int) -> list[bytes]:
    edges_ns = start_of(raw_blocks) + np.arange(0, seconds * SECOND_NS, length_ns)
    return [encode(between(raw_blocks, edge, edge + length_ns)) for edge in edges_ns]


def shifted(raw_blocks: list[RawBlock], by_ns: int) -> list[RawBlock]:
    return [
        replace(raw, block=Block(raw.block.channels, raw.block.time_ns + by_ns, raw.block.values))
        for raw in raw_blocks
    ]


def latencies_ms(folder: Path) -> np.ndarray:
    """From just before a message is published until the first estimate that needed it is on the page's feed.

    Each message holds 0.1 s of every sensor, so none comes late and the source's lateness_s is 0.
    """
    broker = Broker(shutil.which("mosquitto") or "/usr/sbin/mosquitto", folder / "broker")
    site = sutong(folder / "live", mqtt_source(broker.port, "lateness_s = 0"))
    raw_blocks = logged(site, "storm", LIVE_S)
    start_ns, messages = start_of(raw_blocks), messages_of(raw_blocks, LIVE_S, MESSAGE_NS)
    sent_s, waits_s = [], []

    with broker, broker.publisher() as publish, service(site) as (_, runner):
        show_on_page = runner.feed.publish

        def timed(results, *status):
            show_on_page(results, *status)
            for estimates in results.estimates:
                needed = (
                    int(estimates.time_ns[0]) + round(estimates.delay_s * SECOND_NS) + 1 - start_ns
                ) // MESSAGE_NS
                if needed * MESSAGE_NS // SECOND_NS not in UNTIMED_S:
                    waits_s.append(time.perf_counter() - sent_s[min(needed, len(sent_s) - 1)])

        runner.feed.publish = timed
        until(lambda: publish(b"{}") or runner.status().counters["set_aside"])  # it has subscribed
        due_s = time.perf_counter()
        for number, message in enumerate(messages):
            time.sleep(max(0, due_s - time.perf_counter()))
            sent_s.append(time.perf_counter())
            publish(message)
            if number * MESSAGE_NS // SECOND_NS in UNTIMED_S:
                until(lambda: runner.status().counters["deliveries"] == len(sent_s))
                due_s = time.perf_counter()
            else:
                due_s += MESSAGE_NS / SECOND_NS
        assert any(runner.store.folder.glob("raw/*/*.parquet")), "no archive was written"
    return 1000 * np.array(waits_s)


def figures(folder: Path) -> Iterator[Figure]:
    waits_ms = latencies_ms(folder)
    name = (
        f"twin run, Sutong over MQTT, {len(waits_ms)} releases: from the last needed sample to the estimate"
    )
    yield Figure(f"{name}, median, ms", float(np.median(waits_ms)))
    yield Figure(f"{name}, 99th percentile, ms", float(np.quantile(waits_ms, 0.99)), at_most=100)
