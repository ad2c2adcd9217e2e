"""The parts of a fleet that can be tried without a broker."""

import threading
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streams import wire
from streams.block import RawBlock
from testbed.servers import attempt_once, free_port, until
from testbed.service import gusty, make_site, message, post, seconds_of
from twin.errors import SiteError
from twin.fleet.clients import Batch, Message, OffsetOutOfRange
from twin.fleet.discovery import WorkerAddressFile
from twin.fleet.end_offsets import EndOffsetPoller, EndOffsets
from twin.fleet.partition_reader import PartitionReader, Subscription
from twin.fleet.settings import cluster_of
from twin.fleet.site_catalog import SiteCatalog
from twin.fleet.site_lease import SiteLease
from twin.fleet.spool import SPOOL_FORMAT, open_spool
from twin.fleet.timeouts import Timeouts
from twin.fleet.topic_sender import TopicSender, TopicWriter, memory_outbox
from twin.fleet.worker_context import WorkerContext
from twin.jobs.page import showing
from twin.jobs.publish import publishing
from twin.jobs.worker import working
from twin.journal.input_log import Journal
from twin.service.settings import DEFAULT_SETTINGS, ServiceSettings
from twin.store import Store, parts
from twin.util.threads import Threads


def cluster(brokers="kafka.example.org", **given):
    return cluster_of(brokers, {f"TWIN_KAFKA_{name}": value for name, value in given.items()})


def test_tls_is_the_default_off_loopback_and_a_password_is_never_shown():
    assert cluster().brokers == ("kafka.example.org:9092",)
    assert cluster().tls.check_hostname
    assert cluster("127.0.0.1:1, other:2").tls
    assert not cluster("[::1]:9092").tls
    assert not cluster(TLS="False", USERNAME="", PASSWORD="").tls
    assert "sesame" not in repr(cluster(USERNAME="ali", PASSWORD="sesame"))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"brokers": None}, "Say where Kafka is"),
        ({"brokers": "kafka://ali:sesame@host"}, "Broker 1 .* not an address"),
        ({"brokers": "a:1,b:70000"}, "Broker 2"),
        ({"TLS": "perhaps"}, "true or false"),
        ({"TLS": "no", "CA_FILE": "ca.pem"}, "only with TLS"),
        ({"CA_FILE": __file__}, "CA_FILE: .* PEM"),
        ({"CERT_FILE": "absent.pem"}, "CERT_FILE: absent.pem"),
        ({"PASSWORD": "sesame"}, "SASL needs"),
        ({"USERNAME": "ali", "PASSWORD_FILE": "absent"}, "no readable text"),
        ({"USERNAME": "ali", "PASSWORD": "sesame", "MECHANISM": "plain", "TLS": "0"}, "in the clear"),
        ({"USERNAME": "ali", "PASSWORD": "sesame", "MECHANISM": "kerberos"}, "Use one of"),
        ({"PREFIX": "my fleet"}, "Use letters"),
        ({"PARTITIONS": "0"}, "Give 1 to"),
    ],
)
def test_a_wrong_setting_is_named(given, cause):
    with pytest.raises(SiteError, match=cause) as raised:
        cluster(**given)
    assert "sesame" not in str(raised.value)


def test_a_worker_with_a_wrong_influx_setting_does_not_start(tmp_path, monkeypatch):
    monkeypatch.setenv("TWIN_INFLUX_URL", "influx")
    worker = working([make_site(tmp_path).folder], cluster(f"127.0.0.1:{free_port()}"), threading.Event())
    with pytest.raises(SiteError, match="TWIN_INFLUX_URL"), worker:
        pass


def test_a_copied_site_is_left_out_and_shown_as_unwatched(tmp_path):
    make_site(tmp_path / "a-copy"), Store(make_site(tmp_path / "river"))
    assert SiteCatalog([tmp_path]).folders == {"river": tmp_path / "river"}
    WorkerAddressFile(tmp_path / "river").write(url=f"http://127.0.0.1:{free_port()}/")
    with showing([tmp_path]) as url, httpx.Client(base_url=url, trust_env=False) as client:
        own, copy = client.get("api/sites").json()
        assert own["status"]["state"] == "stale"
        assert "does not answer" in own["troubles"][0]
        assert "also named 'river'" in copy["troubles"][0]
        assert 'twin_has_worker{site="river"} 0.0' in client.get("metrics").text
    with pytest.raises(SiteError, match="is no site"):
        SiteCatalog([tmp_path / "river" / "data"])


def test_the_page_wants_its_token_for_all_but_health(tmp_path, monkeypatch):
    monkeypatch.setenv("TWIN_TOKEN", "sixteen-letters-or-more")
    with showing([make_site(tmp_path).folder]) as url, httpx.Client(base_url=url, trust_env=False) as client:
        paths = ("", "api/sites", "api/span", "metrics", "health/live")
        assert [client.get(path).status_code for path in paths] == [401, 401, 401, 401, 200]


def test_without_a_broker_a_gateway_keeps_samples_for_its_next_run(tmp_path):
    site, block, away = make_site(tmp_path), gusty(4), cluster(f"127.0.0.1:{free_port()}")
    with publishing([tmp_path], away, threading.Event()) as (url, _):
        assert [post(url, message(block, start, start + 2)).json()["rows"] for start in (0, 2)] == [100, 100]
        assert post(url, b'{"time": 1717200000, "Acc [g]": 1}').status_code == 400
        with (
            pytest.raises(SiteError, match="another twin publish"),
            publishing([tmp_path], away, threading.Event()),
        ):
            pass
    with closing(open_spool(site.folder / "data" / "spool.sqlite", b"river")) as spool:
        spooled = [raw.block.values for entry in spool.oldest() for raw in wire.decode(entry.item.value)]
    np.testing.assert_array_equal(np.vstack(spooled), block.values)


def test_a_full_spool_acknowledges_nothing_but_still_sends_in_order(tmp_path):
    def add(number):
        (entry,) = spool.add([Message(b"river", bytes([number]) * 50_000)])
        return entry.is_on_disk

    def send():
        spool.acknowledge(batch := spool.oldest())
        return [entry.item.value[0] for entry in batch]

    small = replace(SPOOL_FORMAT, pragmas=(*SPOOL_FORMAT.pragmas, "max_page_count = 32"))
    with closing(open_spool(tmp_path / "spool.sqlite", b"river", small)) as spool:
        assert [add(number) for number in range(6)] == [True, True] + [False] * 4
        assert "full" in spool.write_failure
        assert (send(), send(), len(spool)) == ([0, 1], [2, 3, 4, 5], 0)
        assert add(6)
        assert (spool.write_failure, send()) == (None, [6])


def test_what_a_broken_connection_did_deliver_is_not_sent_again():
    ids, breaks_after = [], iter([3])

    def send(messages):
        count = next(breaks_after, None)
        ids.extend(message.headers["id"] for message in messages[:count])
        if count:
            raise ConnectionError("reset")

    sender = TopicSender(SimpleNamespace(topic="alarms", send=send, last_id=lambda key: ids[-1]))
    sender.attach(outbox := memory_outbox())
    outbox.add(Message(b"river", b"", {"id": name}) for name in "abcde")
    attempt_once(sender)
    assert sender.problem == "The topic alarms takes nothing (reset)."
    attempt_once(sender)
    assert ("".join(ids), len(outbox), sender.problem) == ("abcde", 0, None)


class Partition:
    """Stands in for a `Reader` of a list of messages, in which an offset may be missing."""

    def __init__(self, messages, wait_s=0):
        self.messages, self.first, self.fetched, self.wait_s = messages, 0, [], wait_s
        self.end_offsets = EndOffsetPoller(cluster(f"127.0.0.1:{free_port()}"), Timeouts())

    @property
    def end(self):
        return self.messages[-1].offset + 1 if self.messages else 0

    def close(self):
        pass

    def fetch(self, topic, partition, offset, must_advance):
        first, end = self.first, self.end
        if not first <= offset <= end:
            raise OffsetOutOfRange("out of range", min(max(offset, first), end))
        next_offset = min(offset + 7, end)
        messages = [message for message in self.messages if offset <= message.offset < next_offset]
        self.fetched += [message.offset for message in messages]
        time.sleep(0 if messages else self.wait_s)
        return Batch(messages, next_offset)

    def report_end(self):
        self.end_offsets.latest = EndOffsets(time.monotonic(), "id", 1, {0: self.end})

    def reader(self):
        return PartitionReader("samples", 0, self.end_offsets, lambda: self)


class Consumer:
    """Takes one key's messages from a subscription, on the test's own thread."""

    def __init__(self, reader, key, offset):
        self.offsets, self.subscription = [], Subscription(reader, lambda message: message.key == key, 0)
        self.subscription.open(offset)
        self._batches = self.subscription.batches(threading.Event())

    def take(self, count=1):
        for _ in range(count):
            self.offsets += [message.offset for message in next(self._batches).messages]


def two_sites(offsets, size_bytes=0):
    return [Message(b"b" if offset % 3 else b"a", bytes(size_bytes), offset=offset) for offset in offsets]


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 3)), max_size=8), *[st.integers(0, 20)] * 2)
def test_each_subscription_gets_its_messages_once_and_in_order_from_any_offset(steps, start_a, start_b):
    messages = two_sites(offset for offset in range(60) if offset % 11 != 5)
    partition = Partition(messages[:20])
    reader, starts = partition.reader(), {b"a": start_a, b"b": start_b}
    consumers = {key: Consumer(reader, key, start) for key, start in starts.items()}
    for arrivals, batches_taken in [*steps, *[(60, 3)] * 12]:
        partition.messages = messages[: len(partition.messages) + arrivals]
        reader.read_round(partition)
        partition.report_end()
        for consumer in consumers.values():
            consumer.take(batches_taken)
    for key, consumer in consumers.items():
        assert consumer.subscription.has_caught_up
        assert consumer.offsets == [
            message.offset for message in messages if message.key == key and message.offset >= starts[key]
        ]


def test_subscriptions_that_have_met_share_each_fetch():
    partition = Partition(two_sites(range(5)))
    reader = partition.reader()
    for key, offset in ((b"a", 0), (b"b", 3)):
        Consumer(reader, key, offset)
    for end in (5, 9, 12):
        partition.messages = two_sites(range(end))
        reader.read_round(partition)
    assert partition.fetched == list(range(12))


def test_a_backlog_takes_bounded_memory_and_holds_up_no_other_site():
    partition = Partition(two_sites(range(70), size_bytes=500_000))
    reader = partition.reader()
    live, behind = Consumer(reader, b"a", 63), Consumer(reader, b"b", 0)
    for _ in range(10):
        reader.read_round(partition)
    live.take()
    assert live.offsets == [63, 66, 69]
    assert behind.subscription.fetch_offset == 28
    for _ in range(10):
        behind.take(2)
        reader.read_round(partition)
    assert behind.offsets == [offset for offset in range(70) if offset % 3]


def test_a_new_site_starts_at_the_oldest_message_and_one_past_the_end_goes_back_to_it():
    partition = Partition(two_sites(range(10, 20)))
    partition.first, reader = 10, partition.reader()
    new, ahead = Consumer(reader, b"a", 0), Consumer(reader, b"b", 50)
    for end in (20, 20, 20, 23):
        partition.messages = two_sites(range(10, end))
        reader.read_round(partition)
        new.take(), ahead.take()
    assert (new.offsets, new.subscription.lost, ahead.offsets) == ([12, 15, 18, 21], 0, [20, 22])


class LeasedSite(ExitStack):
    """A site that a lease holds, with a list for its partition. Setting `cut_off` makes Kafka fall silent."""

    def __init__(self, folder, service=DEFAULT_SETTINGS, **timeouts):
        super().__init__()
        self.site, self.partition = make_site(folder), Partition([], wait_s=0.01)
        self.cut_off, self.stop = threading.Event(), threading.Event()
        away, timeouts = cluster(f"127.0.0.1:{free_port()}"), Timeouts(delivery_s=0, **timeouts)
        self.partition.end_offsets = end_offsets = EndOffsetPoller(away, timeouts)
        topics = (away.estimates, away.outputs, away.revisions, away.alarms, away.dead_letters)
        senders = {topic: TopicSender(TopicWriter(away, topic)) for topic in topics}
        context = WorkerContext(away, end_offsets, senders, "http://here/", False, timeouts, service)
        reader = self.partition.reader()
        self.lease = SiteLease(context, "river", folder, "id", reader)
        targets = (self._report_ends, reader.run, lambda _: self.lease.run(self.stop))
        self.enter_context(Threads(threading.Event(), *targets, wake=self.stop.set))
        self.runner = until(lambda: self.lease.session).runner

    def _report_ends(self, stop):
        while not (stop.wait(0.05) or self.cut_off.is_set()):
            self.partition.report_end()

    def send(self, start_s, end_s):
        (value,) = wire.encode([RawBlock("logger", seconds_of(gusty(30), start_s, end_s))])
        self.partition.messages.append(Message(b"river", value, offset=self.partition.end))

    def deliveries(self):
        return self.runner.status().counters["deliveries"]


@pytest.fixture
def leased(tmp_path):
    with LeasedSite(tmp_path) as leased:
        yield leased


def test_cut_off_a_worker_holds_the_clock_raises_the_alarm_and_yields_to_another(tmp_path):
    service = ServiceSettings(silence_grace_s=0)
    with LeasedSite(tmp_path, service, disconnected_s=0.5, warning_s=0, critical_s=3) as leased:
        leased.send(0, 1)
        monitor = leased.runner.monitor
        clock_ns = until(lambda: monitor.clock_ns)
        leased.cut_off.set()
        critical = [("Kafka", "critical")]
        until(lambda: [(alarm.subject, alarm.level) for alarm in monitor.active_alarms] == critical)
        assert monitor.clock_ns == clock_ns
        until(lambda: WorkerAddressFile(tmp_path).request_handover() or not leased.lease.session)


def test_a_kafka_that_never_settles_does_not_hide_silence(tmp_path):
    with LeasedSite(tmp_path, critical_s=2) as leased:
        until(lambda: any("steadily" in text for text in leased.runner.system_alarms.messages()))


def test_no_checkpoint_passes_results_that_kafka_lacks(leased):
    leased.send(0, 10)
    until(lambda: leased.runner.store.span())
    leased.stop.set()
    until(lambda: Store(leased.site).span())
    until(lambda: not leased.lease.session)
    assert Journal(leased.site.folder / "data" / "journal").checkpoint()[1] is None


def test_what_a_full_disk_refused_is_read_from_kafka_again(leased, monkeypatch):
    def refuse(journal, entries):
        journal.close()
        raise OSError("no space")

    leased.send(0, 5)
    until(lambda: leased.runner.source_offset == "id/0/1")
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "append", refuse)
        leased.send(5, 10)
        until(lambda: leased.deliveries() == 2)
        leased.send(10, 15)
        until(lambda: leased.deliveries() == 3)
    until(lambda: leased.deliveries() == 5)
    journal = Journal(leased.site.folder / "data" / "journal")
    entries = [entry for number in journal.numbers() for entry in journal.entries(number)]
    assert sum(len(block) for entry in entries for _, block in getattr(entry, "blocks", ())) == 50 * 15
    assert len(parts.to_block(leased.runner.store.raw())) == 50 * 15


def test_messages_deleted_before_they_were_read_raise_an_alarm(leased):
    leased.send(0, 1)
    until(lambda: leased.lease.session.subscription.offset == 1)
    leased.partition.first = 3
    leased.partition.messages += [Message(b"other", b"", offset=offset) for offset in range(1, 4)]
    until(lambda: any("retention" in event.message for event in leased.runner.store.events()))
