"""Two workers on a real Kafka. One is frozen, a backlog with a sag comes, and the frozen one is woken."""

import signal
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from testbed.fleet import Fleet, bodies, until
from testbed.kafka_broker import Broker
from testbed.service import alarm_history, gusty, journal_results, make_site, message
from twin.store import Store


def figures(folder: Path) -> Iterator[Figure]:
    record = gusty(128)  # It swings past the limit at 20, 60 and 100 s.
    with Broker(folder / "broker") as broker, Fleet(folder, broker.address, 2) as fleet:
        names = fleet.add_sites(make_site(folder / "river").folder, 2)
        alarms = fleet.listen(fleet.cluster.alarms)
        frozen, other = fleet.start_worker(), fleet.start_worker()
        fleet.wait_until_shared()
        url, _ = fleet.gateway()
        [name] = fleet.sites_of(frozen)

        def send(start_s: int, end_s: int) -> None:
            for second in range(start_s, end_s, 4):
                body = message(record, second, second + 4)
                fleet.http.post(f"{url}api/samples", params={"site": name}, content=body).raise_for_status()

        def raised() -> list[bool]:
            events = {event["id"]: event for event in bodies(alarms.of(name))}.values()
            return [
                event["late"] for event in events if (event["rule"], event["event"]) == ("swing", "raised")
            ]

        send(0, 40)
        until(raised)
        frozen.send_signal(signal.SIGSTOP)
        began_s = time.monotonic()
        until(lambda: len(fleet.sites_of(other)) == len(names))
        yield Figure("A frozen worker's site runs elsewhere after, s", time.monotonic() - began_s, at_most=60)

        send(80, 128)
        until(lambda: len(raised()) == 2)
        send(40, 80)
        until(lambda: len(raised()) == 3)
        revisions = fleet.listen(fleet.cluster.revisions)
        until(lambda: revisions.of(name))
        frozen.send_signal(signal.SIGCONT)
        until(lambda: "has given up" in frozen.log.read_text())
        fleet.wait_until_shared()
        for worker in (frozen, other):
            assert fleet.end(worker, signal.SIGTERM) == 0
        wrong = raised() != [False, False, True]
        yield Figure("Its alarms on Kafka are other than two live ones and a late one", wrong, at_most=0)
        site = fleet.site(name)
        differs = Store(site).events() != alarm_history(journal_results(site))
        yield Figure("Its journal's alarm history differs from its store's", differs, at_most=0)
