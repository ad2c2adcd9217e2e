"""A worker with 20 Sutong sites is killed, and the one that is left takes all of them over.

The sites go on sending a second of samples at a time. The time runs from the kill until every site's
estimates are live again.
"""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.service_process import cpu_s
from benchmarks.speed.service import logged, start_of, sutong
from streams import wire
from streams.block import SECOND_NS
from streams.sources.portions import between
from testbed.fleet import Fleet, until
from testbed.kafka_broker import Broker
from twin.fleet.clients import Message, Producer
from twin.util.threads import Threads

_BACKLOG_S, _RECORD_S = 110, 400  # The filters are older than their first gains by the time of the kill.
_LIVE_NS = 4 * SECOND_NS  # the estimates' own delay, the lateness and one message come to 3 s


def figures(folder: Path, sites: int = 20) -> Iterator[Figure]:
    site = sutong(folder / "sutong")
    raw_blocks = logged(site, "storm", _RECORD_S)
    edges_ns = range(start_ns := start_of(raw_blocks), start_ns + _RECORD_S * SECOND_NS, SECOND_NS)
    values = [next(wire.encode(between(raw_blocks, edge, edge + SECOND_NS))) for edge in edges_ns]
    sent_ns: list[int] = []

    def send_the_next() -> None:
        value = values[len(sent_ns)]
        producer.send(fleet.cluster.samples, [Message(name.encode(), value) for name in names])
        sent_ns.append(edges_ns[len(sent_ns)] + SECOND_NS)

    def send_in_time(stop: threading.Event) -> None:
        began_s = time.perf_counter() - len(sent_ns)
        while not stop.wait(began_s + len(sent_ns) - time.perf_counter()):
            send_the_next()

    def are_live() -> bool:
        assert not failed.is_set(), "the record ended before the sites were live"
        return min(map(estimates.newest_ns, names)) >= sent_ns[-1] - _LIVE_NS

    with (
        Broker(folder / "broker", short_lived=False) as broker,
        Fleet(folder, broker.address, partitions=1) as fleet,  # so that one of two workers has no site
        closing(Producer(fleet.cluster)) as producer,
    ):
        names, estimates = fleet.add_sites(site.folder, sites), fleet.listen(fleet.cluster.estimates)
        workers, failed = (fleet.start_worker(), fleet.start_worker()), threading.Event()
        for worker in workers:
            until(lambda worker=worker: fleet.http.get(f"{fleet.url(worker)}health/ready").is_success)
        for _ in range(_BACKLOG_S):
            send_the_next()
        with Threads(failed, send_in_time):
            until(are_live)
            survivor, busy = sorted(workers, key=lambda worker: len(fleet.sites_of(worker)))
            began_s, used_s = time.perf_counter(), cpu_s(survivor.pid)
            fleet.end(busy, signal.SIGKILL)
            until(lambda: len(fleet.sites_of(survivor)) == sites)
            opened_s = time.perf_counter() - began_s
            until(are_live)
            taken_s, used_s = time.perf_counter() - began_s, cpu_s(survivor.pid) - used_s
    detail = f"all were open after {opened_s:.1f} s; {used_s / sites:.2f} s of CPU for each"
    yield Figure(f"twin worker: takeover of {sites} Sutong sites after a kill, s", taken_s, None, 20, detail)
