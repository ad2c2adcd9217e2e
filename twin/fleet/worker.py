"""A worker runs each site whose partition Kafka has given it, and hands over the sites that it loses.

For each of its partitions it runs a `PartitionReader` and a `MisroutedMessageHandler`, and for each site a
`SiteLease`, all on threads of their own. Its main loop starts and stops these as the assignment changes.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial

from streams.background import Backoff, repeat
from twin.fleet.clients import Reader, partition_of
from twin.fleet.dead_letters import MisroutedMessageHandler
from twin.fleet.end_offsets import EndOffsetPoller, EndOffsets
from twin.fleet.group_membership import stay_in_group
from twin.fleet.messages import key_of
from twin.fleet.partition_reader import PartitionReader
from twin.fleet.settings import Cluster
from twin.fleet.site_catalog import SiteCatalog
from twin.fleet.site_lease import SiteLease
from twin.fleet.timeouts import Timeouts
from twin.fleet.topic_sender import TopicSender, TopicWriter
from twin.fleet.worker_context import WorkerContext
from twin.service.memory import release_freed_memory
from twin.service.settings import ServiceSettings
from twin.util.threads import Threads
from twin.web import RunningSite

_ROUND_S = 0.1
_REJOIN = Backoff(1.0, 1.0)
_FETCH_WAIT_MS = 250  # The broker holds a fetch for this long if it has no message, which spares the CPU.

log = logging.getLogger(__name__)

_Job = PartitionReader | MisroutedMessageHandler | SiteLease


class _Task:
    """A job that runs on its own thread until `stop` is set."""

    def __init__(self, job: _Job) -> None:
        self.job, self.stop = job, threading.Event()
        self.thread = threading.Thread(target=job.run, args=(self.stop,), daemon=True)
        self.thread.start()


class Worker:
    def __init__(
        self,
        cluster: Cluster,
        catalog: SiteCatalog,
        timeouts: Timeouts,
        reader_class: type[Reader] = Reader,
    ) -> None:
        self.sites: list[RunningSite] = []  # The web application holds this list, so it is updated in place.
        self.is_ready = False  # It stays ready through an outage, so that its alarms can still be reached.
        self._cluster, self._catalog, self._timeouts = cluster, catalog, timeouts
        self._new_reader_client = partial(reader_class, cluster, _FETCH_WAIT_MS)
        self._end_offsets = EndOffsetPoller(cluster, timeouts)
        self._readers: dict[int, PartitionReader] = {}
        self._tasks: dict[Hashable, _Task] = {}
        self._leases: list[SiteLease] = []
        self._site_keys: frozenset[bytes] = frozenset()
        self._last_round_s = time.monotonic()
        self._outside_group_since_s = time.monotonic()  # It is infinite while the worker is a member.

    def count_faults(self) -> int:
        """Counts and logs what only a restart mends, which is neither a lost broker nor a silent site."""
        now_s, hung_s = time.monotonic(), self._timeouts.hung_s
        faults = [
            f"{lease.name} makes no progress"
            for lease in self._leases
            if (session := lease.session) and session.is_stuck
        ]
        if now_s - self._last_round_s >= hung_s:
            faults.append("the worker's loop hangs")
        if now_s - self._outside_group_since_s >= hung_s:
            faults.append("the worker cannot join its group")
        if faults:
            log.error("This worker needs a restart: %s.", "; ".join(faults))
        return len(faults)

    @contextmanager
    def started(
        self, url: str, schedules: bool, failed: threading.Event, service: ServiceSettings
    ) -> Iterator[None]:
        """On the way out the sites close first, so that the next owner finds them free and checkpointed."""
        cluster = self._cluster
        senders = {
            topic: TopicSender(TopicWriter(cluster, topic))
            for topic in (cluster.samples, cluster.estimates, cluster.alarms, cluster.dead_letters)
        }
        for topic in (cluster.outputs, cluster.revisions):  # Only a fleet that writes to these gets them.
            senders[topic] = TopicSender(TopicWriter(cluster, topic, creates_topic=True))
        self._context = WorkerContext(
            cluster, self._end_offsets, senders, url, schedules, self._timeouts, service
        )
        sending = (sender.run for sender in senders.values())
        with (
            Threads(failed, self._end_offsets.run, self._run_membership, release_freed_memory, *sending),
            Threads(failed, self._run_tasks),
        ):
            yield

    def _run_membership(self, stop: threading.Event) -> None:
        def join() -> None:
            if self._end_offsets.is_connected:  # Then the topics exist.
                stay_in_group(self._cluster, self._on_assignment, stop)

        def log_failure(error: Exception) -> None:  # The sites read on meanwhile.
            log.warning("The worker joins its group again. %s", error)

        repeat(join, stop, _ROUND_S, on_failure=log_failure, backoff=_REJOIN)

    def _on_assignment(self, partitions: frozenset[int] | None) -> None:
        """Sites run on through a rebalance, since most will stay, and the folder's lock guards the rest."""
        if partitions is None:
            self._outside_group_since_s = min(self._outside_group_since_s, time.monotonic())
            return
        if partitions != self._end_offsets.partitions:
            log.info("This worker has the partitions %s.", sorted(partitions))
        self._end_offsets.partitions, self._outside_group_since_s = partitions, math.inf
        self._end_offsets.wake.set()

    def _run_tasks(self, stop: threading.Event) -> None:
        try:
            repeat(self._round, stop, _ROUND_S)
        finally:
            self._reconcile({})
            for task in self._tasks.values():
                task.thread.join()

    def _round(self) -> None:
        self._last_round_s = time.monotonic()
        self._catalog.refresh()
        if latest := self._end_offsets.latest:
            self._reconcile(self._wanted_jobs(latest))
        is_member = self._outside_group_since_s == math.inf
        if not is_member and not self._end_offsets.is_connected:
            self._outside_group_since_s = time.monotonic()  # An outage is not the worker's fault.
        if is_member and latest and self._end_offsets.partitions <= set(latest.ends):
            runs_a_site_if_it_has_any = bool(self.sites) or not self._leases
            self.is_ready |= runs_a_site_if_it_has_any and all(lease.has_tried for lease in self._leases)

    def _wanted_jobs(self, latest: EndOffsets) -> dict[Hashable, Callable[[], _Job]]:
        """Returns a function that makes each job. A job's key holds all that it must be restarted for."""
        context, topic_id, count = self._context, latest.topic_id, latest.partition_count
        folders, own_partitions = self._catalog.folders, self._end_offsets.partitions & set(latest.ends)
        self._site_keys = frozenset(map(key_of, folders))
        wanted: dict[Hashable, Callable[[], _Job]] = {}
        for partition in own_partitions:
            wanted["reader", partition] = partial(self._reader_of, partition)
            wanted["misrouted", topic_id, partition, count] = partial(
                MisroutedMessageHandler, context, self._reader_of(partition), count, lambda: self._site_keys
            )
        for name, folder in folders.items():
            if (partition := partition_of(key_of(name), count)) in own_partitions:
                wanted["site", topic_id, partition, name, folder] = partial(
                    SiteLease, context, name, folder, topic_id, self._reader_of(partition)
                )
        return wanted

    def _reader_of(self, partition: int) -> PartitionReader:
        """A reader outlasts its thread, so that subscriptions stay valid if the thread is started again."""
        if partition not in self._readers:
            self._readers[partition] = PartitionReader(
                self._cluster.samples, partition, self._end_offsets, self._new_reader_client
            )
        return self._readers[partition]

    def _reconcile(self, wanted: dict[Hashable, Callable[[], _Job]]) -> None:
        """Stops the tasks that are not wanted, and starts each wanted one once its predecessor has ended."""
        self._tasks = {key: task for key, task in self._tasks.items() if task.thread.is_alive()}
        for key in self._tasks.keys() - wanted.keys():
            self._tasks[key].stop.set()
        for key in wanted.keys() - self._tasks.keys():
            self._tasks[key] = _Task(wanted[key]())
        leases = [task.job for task in self._tasks.values() if isinstance(task.job, SiteLease)]
        self._leases = sorted(leases, key=lambda lease: lease.name)
        self.sites[:] = [session.running for lease in self._leases if (session := lease.session)]
