"""Gateway, workers and page against real Apache Kafka. One broker serves all, since a start is slow."""

import json
import signal
import threading
import time
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from kafka import KafkaProducer

from models.outputs import DISPLACEMENT, Quantity
from streams import wire
from streams.block import Block, RawBlock
from testbed.alarms import rule
from testbed.fleet import SAME_M, Fleet, Loggers, Replayed, bodies, estimate_table, timed, until
from testbed.influx_server import influx_server
from testbed.kafka_broker import PASSWORD, USERNAME, Broker
from testbed.servers import attempt_once, free_port, receiving
from testbed.service import gusty, make_site, message, seconds_of, source
from testbed.synthetic_results import results
from testbed.synthetic_site import (
    ACCELEROMETER,
    HEIGHT_M,
    START_NS,
    SURVEYED_GNSS,
    WEATHER,
    saved,
    write_site,
)
from testbed.trial_output import ROTATION, add_rotation
from twin.errors import SiteError
from twin.fleet.clients import Admin, Batch, Message, OffsetOutOfRange, Producer, Reader, partition_of
from twin.fleet.messages import estimate_messages
from twin.fleet.settings import cluster_of
from twin.fleet.timeouts import Timeouts
from twin.fleet.topic_sender import TopicSender, TopicWriter, memory_outbox
from twin.jobs.init import EXAMPLES
from twin.jobs.page import showing
from twin.jobs.publish import publish_files
from twin.jobs.replay import replay
from twin.jobs.retrain import retrain
from twin.jobs.simulate import simulate
from twin.jobs.worker import working
from twin.monitor.period_statistics import PERIOD_NS
from twin.service.settings import ServiceSettings
from twin.store import Store, parts
from twin.util.threads import Threads

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("broker"), secure=True) as broker:
        yield broker


@pytest.fixture
def webhook():
    with receiving() as server:
        yield server


class Latin1(str):
    def encode(self, *_):
        return super().encode("latin-1")


def recorded(folder, seconds):
    block = gusty(seconds)
    stamps = pl.Series("time", block.time_ns).cast(pl.Datetime("ns", "UTC"))
    return saved(pl.DataFrame(block.values, block.channels, orient="row").insert_column(0, stamps), folder)


def test_kills_a_rebalance_and_outages_change_nothing_of_what_replay_gives(broker, tmp_path):
    site, files = make_site(tmp_path / "river"), recorded(tmp_path, 240)
    replay(site, files, tmp_path / "replayed")
    replayed = Replayed(tmp_path / "replayed")
    assert len(replayed.alarms) > 10
    with (
        influx_server(tmp_path / "influx") as influx,
        Fleet(tmp_path, broker.address, 2, TWIN_INFLUX_URL=influx.url) as fleet,
    ):
        names = fleet.add_sites(site.folder, 2)
        estimates, alarms = fleet.listen(fleet.cluster.estimates), fleet.listen(fleet.cluster.alarms)
        first, second = fleet.start_worker(), fleet.start_worker()
        fleet.wait_until_shared()
        url, gateway = fleet.gateway()
        loggers = Loggers(fleet, url, names, files, speed=1, span_s=1)

        def flows_on():
            sent_ns = loggers.sent_ns
            until(lambda: min(map(estimates.newest_ns, names)) > sent_ns)

        until(
            lambda: all(any(event["rule"] == "swing" for event in bodies(alarms.of(name))) for name in names)
        )
        influx.stop()
        fleet.end(first, signal.SIGKILL)
        fleet.start_worker()
        flows_on()
        fleet.wait_until_shared()
        broker.stop()
        until(lambda: all(len(part.spool) > 2 for part in gateway.sites))
        broker.start()
        flows_on()
        assert fleet.end(second, signal.SIGTERM) == 0
        flows_on()
        influx.start()
        assert loggers.is_sending
        loggers.hurry()

        until(lambda: min(map(estimates.newest_ns, names)) > replayed.end_ns)
        count = f"SELECT count(value_m) FROM twin_displacement WHERE time <= {replayed.end_ns}"
        until(lambda: influx.query(count)[0]["count"] == 2 * len(replayed.estimates))
        assert fleet.end(fleet.workers[0], signal.SIGTERM) == 0
        for name in names:
            store = Store(fleet.site(name))
            for table in (estimate_table(estimates.of(name)), timed(store.estimates())):
                assert replayed.compare(table) == (0, 0, pytest.approx(0, abs=SAME_M))
            for events in (bodies(alarms.of(name)), map(vars, store.events())):
                assert replayed.of_the_record(events) == replayed.alarms
            np.testing.assert_array_equal(parts.to_block(store.raw()).time_ns, gusty(240).time_ns)


def test_a_worker_survives_bad_messages_takes_actions_and_tells_silence(broker, webhook, tmp_path):
    settings = {"service": ServiceSettings(source_outage_s=0), "timeouts": Timeouts(settle_s=1)}
    lost = source("rover", "tcp", f'host = "127.0.0.1"\nport = {free_port()}\nformat = "nmea"')
    hook = f'[[notify]]\nname = "hook"\nkind = "webhook"\nurl = "{webhook.url}"\n'
    silence = rule("silent-site", unit="s", critical=5)
    template, block = make_site(tmp_path / "river", lost, hook, silence).folder, gusty(60)
    login = {"USERNAME": USERNAME, "PASSWORD": PASSWORD, "CA_FILE": str(broker.folder / "ca.pem")}
    with Fleet(tmp_path, broker.address, 2) as fleet:
        name, broken = fleet.add_sites(template, 2)
        (fleet.sites / broken / "site.toml").write_text(f'name = "{broken}"\n[[sensor]]\n')
        topics = fleet.cluster.estimates, fleet.cluster.alarms, fleet.cluster.dead_letters
        estimates, alarms, dead = map(fleet.listen, topics)
        (sound,) = wire.encode([RawBlock("logger", seconds_of(block, 0, 10))])
        bad = {
            b"\xff\xfe": "not JSON",
            b"": "not JSON",
            sound[:-1]: "cut off",
            b"BTWB\x02\x00\x01\x00": "Upgrade",
            b'{"time": "soon", "Acc": 1}': "not a time",
            b'{"time": 1717200000, "Acc [g]": 1}': "the unit m/s2",
            b" " * 4_000_001: "larger than 4 MB",
        }
        for value in (*bad, sound):
            fleet.send(name, value)
        fleet.send(None, sound)
        fleet.send("nowhere", sound)
        with KafkaProducer(bootstrap_servers=broker.address, compression_type="zstd") as another:
            wrong = 1 - partition_of(name.encode(), 2)
            another.send(fleet.cluster.samples, message(block, 10, 21), name.encode(), partition=wrong).get(
                60
            )

        secured = cluster_of(
            broker.sasl_address, fleet.environment | {f"TWIN_KAFKA_{k}": v for k, v in login.items()}
        )
        page = fleet.enter_context(showing([fleet.sites]))

        def overview(site):
            return next(
                overview for overview in fleet.http.get(f"{page}api/sites").json() if overview["name"] == site
            )

        def events(rule_name):
            return [event for event in bodies(alarms.of(name)) if event["rule"] == rule_name]

        assert "No worker" in overview(name)["troubles"][0]
        with working([fleet.sites], secured, failed := threading.Event(), schedules=False, **settings) as url:
            until(lambda: events("swing") and len(dead.of(name)) == len(bad))
            for dead_letter, (value, reason) in zip(dead.of(name), bad.items(), strict=True):
                assert reason in dead_letter.headers["reason"]
                assert (dead_letter.value, dead_letter.headers["bytes"]) == (value[:900_000], str(len(value)))
            assert "no key" in until(lambda: dead.of(None))[0].headers["reason"]
            assert "No site is named 'nowhere'" in until(lambda: dead.of("nowhere"))[0].headers["reason"]

            until(lambda: events("swing")[0]["id"] in [json.loads(body)["id"] for body in webhook.bodies])
            until(lambda: overview(name)["alarms"])
            action = {"action": "acknowledge", "rule": "swing", "operator": "Ada"}
            assert fleet.http.post(f"{page}api/actions", params={"site": name}, json=action).is_success
            until(lambda: [event for event in events("swing") if event["operator"] == "Ada"])
            span = fleet.http.get(f"{page}api/span", params={"site": name}).json()
            assert span["first"] == START_NS // 10**6
            assert "<html" in fleet.http.get(page).text
            assert "site.toml" in until(
                lambda: "site.toml" in (problem := overview(broken)["troubles"][0]) and problem
            )
            assert fleet.http.get(f"{page}api/span", params={"site": broken}).status_code == 503

            with closing(Producer(fleet.cluster)) as producer:
                producer.send(fleet.cluster.samples, [Message(name.encode(), sound, {Latin1("é"): ""})])
            until(lambda: any("not UTF-8" in dead_letter.headers["reason"] for dead_letter in dead.of(None)))
            fleet.gateway()
            assert "Source 'rover' is out" in until(lambda: events("source"))[0]["message"]
            until(lambda: any("silen" in event["rule"] for event in bodies(alarms.of(name))))
            assert estimates.newest_ns(name) > block.time_ns[50 * 20]
            assert fleet.http.get(f"{url}health/ready").is_success
            assert f'twin_kafka_unsent{{site="{name}"}}' in fleet.http.get(f"{url}metrics").text
        assert not failed.is_set()
        with closing(Admin(fleet.cluster)) as admin, pytest.raises(ConnectionError, match="missing"):
            admin.describe(fleet.cluster.outputs)
        assert fleet.http.get(f"{page}api/span", params={"site": name}).status_code == 503


def test_what_is_retrained_from_a_workers_archive_reaches_that_worker(broker, tmp_path, caplog):
    caplog.set_level("INFO", "twin")
    pytest.importorskip("torch")
    service = ServiceSettings(segment_s=1)
    rows = np.arange(9 * 144)
    air_c = 15 + 5 * np.sin(2 * np.pi * rows / 144) + 3 * np.sin(rows / 144)
    height_m = HEIGHT_M - 0.004 * (air_c - 15) + np.random.default_rng(0).normal(0, 0.003, len(rows))
    means = Block(("Height", "Temperature"), START_NS + rows * PERIOD_NS, np.column_stack([height_m, air_c]))
    days = (next(wire.encode([RawBlock("logger", means.rows(day))])) for day in np.split(rows, 9))
    with Fleet(tmp_path, broker.address, 1) as fleet:
        (name,) = fleet.add_sites(
            write_site(tmp_path / "river", ACCELEROMETER, SURVEYED_GNSS, WEATHER).folder, 1
        )
        site, estimates = fleet.site(name), fleet.listen(fleet.cluster.estimates)
        for _ in range(7):
            fleet.send(name, next(days))
        with working([fleet.sites], fleet.cluster, threading.Event(), schedules=False, service=service):
            until(lambda: (Store(site).span("raw") or [0])[-1] == means.time_ns[7 * 144 - 1])
            assert {body["version"] for body in bodies(until(lambda: estimates.of(name)))} == {""}
            assert retrain(site).promoted
            until(lambda: "version 0001 takes over" in caplog.text)
            for day in days:
                fleet.send(name, day)
            until(lambda: bodies(estimates.of(name)[-1:])[0]["version"] == "0001")


def test_samples_are_fetched_once_and_a_stalled_reader_fails_the_probe_and_loses_nothing(
    broker, tmp_path, caplog
):
    caplog.set_level("DEBUG", "twin.fleet.group_membership")
    block, stalled, fetched = gusty(30), threading.Event(), []

    class StallingReader(Reader):
        def fetch(self, topic, partition, offset, must_advance):
            if stalled.is_set():
                time.sleep(0.05)
                return Batch([], offset)
            batch = super().fetch(topic, partition, offset, must_advance)
            fetched.extend(message.offset for message in batch.messages)
            return batch

    def send(seconds):
        for start_s in seconds:
            fleet.send(name, message(block, start_s, start_s + 1))

    def is_live():
        return fleet.http.get(f"{url}health/live").is_success

    with Fleet(tmp_path, broker.address, 1) as fleet:
        (name,) = fleet.add_sites(make_site(tmp_path / "river").folder, 1)
        estimates = fleet.listen(fleet.cluster.estimates)
        settings = {"timeouts": Timeouts(settle_s=1, hung_s=2), "reader_class": StallingReader}
        with working([fleet.sites], fleet.cluster, threading.Event(), schedules=False, **settings) as url:
            until(lambda: fleet.http.get(f"{url}health/ready").is_success)
            send(range(5))
            until(lambda: estimates.of(name) and is_live())
            stalled.set()
            send(range(5, 12))
            until(lambda: not is_live() and f"{name} makes no progress" in caplog.text)
            stalled.clear()
            until(lambda: estimates.newest_ns(name) > block.time_ns[50 * 9] and is_live())
    assert set(np.diff(estimate_table(estimates.of(name))["time_ns"])) == {100_000_000}
    assert fetched == list(range(12))
    assert "Faust fetched" not in caplog.text


@pytest.mark.parametrize("way", ["SCRAM-SHA-256", "PLAIN", "certificate"])
def test_files_are_published_over_tls_with_a_password_or_a_certificate(broker, tmp_path, way):
    site, files, folder = make_site(tmp_path / "river"), recorded(tmp_path, 5), broker.folder
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    given = {"USERNAME": USERNAME, "PASSWORD_FILE": tmp_path / "password", "MECHANISM": way}
    if way == "certificate":
        given = {"CERT_FILE": folder / "client.pem", "KEY_FILE": folder / "client.key"}
    given |= {"CA_FILE": folder / "ca.pem", "PREFIX": way, "PARTITIONS": 1}
    address = broker.mutual_address if way == "certificate" else broker.sasl_address
    cluster = cluster_of(address, {f"TWIN_KAFKA_{name}": str(value) for name, value in given.items()})

    sent = publish_files(site, files, cluster, speed=np.inf)

    with closing(Reader(cluster)) as reader:
        records = list(reader.read(sent.topic, 0, 0, sent.messages))
    raw_blocks = [raw for record in records for raw in wire.decode(record.value)]
    assert {record.key for record in records} == {b"river"}
    np.testing.assert_array_equal(np.vstack([raw.block.values for raw in raw_blocks]), gusty(5).values)


@pytest.mark.parametrize(
    ("password", "cause"), [("a wrong one", "credentials"), (PASSWORD, "CERTIFICATE_VERIFY")]
)
def test_a_wrong_password_or_an_unknown_authority_is_named_at_once(broker, tmp_path, password, cause):
    given = {"TWIN_KAFKA_TLS": "true", "TWIN_KAFKA_USERNAME": USERNAME, "TWIN_KAFKA_PASSWORD": password}
    given |= {"TWIN_KAFKA_CA_FILE": str(broker.folder / "ca.pem")} if password != PASSWORD else {}
    with pytest.raises(SiteError, match=cause) as raised:
        publish_files(make_site(tmp_path), recorded(tmp_path, 1), cluster_of(broker.sasl_address, given))
    assert password not in str(raised.value)


def test_what_an_earlier_worker_has_sent_is_not_sent_again(broker, tmp_path):
    with Fleet(tmp_path, broker.address, 1) as fleet:
        alarms = fleet.listen(fleet.cluster.alarms)
        sender = TopicSender(TopicWriter(fleet.cluster, fleet.cluster.alarms))
        with Threads(threading.Event(), sender.run):
            for key, numbers in ((b"river", range(5)), (b"creek", range(3, 200)), (b"river", range(2, 8))):
                outbox = memory_outbox()
                outbox.add(Message(key, b"", {"id": str(number)}) for number in numbers)
                sender.attach(outbox)
                assert sender.wait_until_sent(outbox, 60)
                sender.detach(outbox)
        until(lambda: alarms.of("river") and alarms.of("river")[-1].headers["id"] == "7")
        assert [int(message.headers["id"]) for message in alarms.of("river")] == list(range(8))


def test_a_reader_names_the_nearest_offset_when_it_is_asked_for_one_out_of_range(broker, tmp_path):
    with Fleet(tmp_path, broker.address, 1) as fleet, closing(Reader(fleet.cluster)) as reader:
        fleet.send("river", b"only")
        with pytest.raises(OffsetOutOfRange) as raised:
            reader.fetch(fleet.cluster.samples, 0, 5, must_advance=True)
        assert raised.value.nearest == 1
        assert reader.fetch(fleet.cluster.samples, 0, 0, must_advance=True).messages[0].value == b"only"


def test_another_quantity_has_its_own_topic_and_unit_and_leaves_the_estimates_topic_as_it_is(
    broker, tmp_path, monkeypatch
):
    add_rotation(monkeypatch)
    with Fleet(tmp_path, broker.address, 1) as fleet:
        (name,) = fleet.add_sites(EXAMPLES / "forth", 1)
        site, estimates = fleet.site(name), fleet.listen(fleet.cluster.estimates)
        simulate(site, "storm", 0.25, 1, tmp_path / "storm")
        publish_files(site, [tmp_path / "storm" / "sensors"], fleet.cluster, speed=np.inf)
        with working([fleet.sites], fleet.cluster, threading.Event(), schedules=False):
            until(lambda: sum(len(body["time_ns"]) for body in bodies(estimates.of(name))) > 50)
        with closing(Reader(fleet.cluster)) as reader:
            span = reader.offset_range(fleet.cluster.outputs, 0)
            rotations = bodies(reader.read(fleet.cluster.outputs, 0, *span))

    for body in bodies(estimates.of(name)):
        assert "quantity" not in body
        assert list(map(tuple, body["series"])) == list(site.reported[DISPLACEMENT])
    assert {(body["quantity"], body["unit"]) for body in rotations} == {("rotation", "rad")}
    assert not any("value_m" in body for body in rotations)
    stored = Store(site).estimates(quantity=ROTATION)
    for column in ("value_rad", "std_rad"):
        sent = np.concatenate([np.array(body[column], float).ravel() for body in rotations])
        np.testing.assert_allclose(sent[np.isfinite(sent)], stored[column], rtol=0, atol=1e-10)


def test_the_look_up_of_the_last_message_tells_quantities_with_the_same_times_apart(broker, tmp_path):
    strain = Quantity("strain", "1", "µε", 1e6)
    messages = [
        message
        for second in range(3)
        for quantity in (ROTATION, strain)
        for message in estimate_messages("river", results([second], [1e-3], quantity=quantity).outputs[0])
    ]
    with Fleet(tmp_path, broker.address, 1) as fleet:
        topic = fleet.cluster.outputs
        with closing(TopicSender(TopicWriter(fleet.cluster, topic, creates_topic=True))) as sender:
            for count in (4, 6):  # The second worker repeats what the first has sent.
                outbox = memory_outbox()
                outbox.add(messages[:count])
                sender.attach(outbox)
                attempt_once(sender)
                assert (sender.problem, len(outbox)) == (None, 0)
        with closing(Reader(fleet.cluster)) as reader:
            sent = list(reader.read(topic, 0, *reader.offset_range(topic, 0)))
    assert [message.value for message in sent] == [message.value for message in messages]
