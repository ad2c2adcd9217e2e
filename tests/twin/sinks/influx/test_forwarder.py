"""An outage of InfluxDB neither stalls the monitor nor loses a point."""

import threading

import numpy as np
import polars as pl
import pytest

from streams.block import SECOND_NS
from testbed import service
from testbed.servers import attempt_once, until
from testbed.synthetic_results import START_NS, results, revise_as, times
from testbed.synthetic_site import GNSS, write_site
from testbed.trial_output import ROTATION, add_rotation
from twin.assessments import VEHICLE_WEIGHT
from twin.config.influx import Influx
from twin.grafana.alerts import rule_groups
from twin.monitor.monitor import Monitor
from twin.registry.storage import load_predictors
from twin.results import (
    AlarmEvent,
    Indicator,
    OperatorAction,
    Results,
    SensorHealth,
    Series,
    Statistics,
    Wind,
)
from twin.sinks.influx.forwarder import Forwarder
from twin.sinks.influx.sink import InfluxSink
from twin.store import Store
from twin.tracking import database

pytestmark = pytest.mark.services

MEASUREMENTS = ("twin_displacement", "twin_wind", "twin_statistics", "twin_event", "twin_sensor_event")


def minute(number):
    """Some of every kind of result. Estimates come as late as a lone accelerometer's, statistics later."""
    seconds = 60 * number + np.arange(0, 60, 5)
    speed, now_ns = seconds[:, None] / 7, int(times(seconds[-1]))
    figures = (np.array([number + 0.5]),) * 4
    start_ns = now_ns - 600 * SECOND_NS
    return Results(
        results(seconds - 20, np.sin(seconds)).estimates,
        (AlarmEvent(now_ns, "wind", "warning", "raised", "s", "m", f"{number:x}"),),
        (Wind(times(seconds), ("mast",), *(speed,) * 5, None),),
        (SensorHealth(now_ns, "gnss", "silent", "why"),),
        (Statistics(start_ns, now_ns, "series", (("mid", "z"),), np.array([12]), *figures),),
    )


class Site:
    """A store and its forwarder, whose rounds the test runs."""

    def __init__(self, influx, folder):
        self.influx, self.site, self.made = influx, write_site(folder, GNSS), []
        self.restart()

    def restart(self, **limits):
        self.store = Store(self.site)
        self.forwarder = Forwarder(self.store, Influx(url=self.influx.url), modes_every_s=0, **limits)

    def send_and_save(self):
        """One round, as if the service stopped after it."""
        attempt_once(self.forwarder)
        self.forwarder.save_position()

    def produce(self, *minutes):
        for result in map(minute, minutes):
            self.made.append(result)
            self.store.write(result)
            self.forwarder.publish(result)

    def settle(self):
        for _ in range(40):
            self.send_and_save()
            assert not self.forwarder.problem
            if not self.forwarder.is_catching_up:
                return
        raise AssertionError("it never caught up")

    def assert_all_is_there(self):
        """As if it had been written at once."""
        self.influx.query("DROP DATABASE direct")
        self.influx.create("direct")
        InfluxSink(self.site, Influx(url=self.influx.url, bucket="direct")).write(*self.made)
        for name in MEASUREMENTS:
            expected = self.influx.query(f"SELECT * FROM {name}", "direct")
            assert len(expected) >= len(self.made)
            assert self.influx.query(f"SELECT * FROM {name}") == expected


@pytest.fixture
def site(influx, tmp_path):
    return Site(influx, tmp_path)


def test_a_killed_server_gets_what_it_missed_from_files_and_from_memory(influx, site):
    site.produce(0)
    site.settle()
    influx.stop()
    try:
        for number in (1, 2, 500_000, 500_001):  # a year's gap must cost no more than a round
            site.produce(number)
            attempt_once(site.forwarder)
            assert "does not answer" in site.forwarder.problem
            if number < 500_001:
                site.store.commit()
    finally:
        influx.start()
    site.produce(500_002)
    site.settle()
    site.assert_all_is_there()


@pytest.mark.parametrize("writes_before_the_outage", range(6))
def test_a_restart_at_any_point_of_an_outage_or_of_the_catch_up_loses_nothing(
    influx, site, writes_before_the_outage
):
    site.produce(0)
    site.settle()
    influx.before_write = lambda: 503
    for number in (1, 200, 400, 600):
        site.produce(number)
        site.store.commit()
    site.send_and_save()

    answers = iter([None] * writes_before_the_outage)
    influx.before_write = lambda: next(answers, 503)
    for number in (601, 602, 603):  # live points get through while older ones are still in the backlog
        site.produce(number)
        site.send_and_save()
    site.produce(604)
    site.store.commit()

    influx.before_write = lambda: None
    site.restart()
    site.settle()
    site.assert_all_is_there()


def test_results_that_overflow_the_queue_come_from_the_store(site):
    site.restart(max_queued_values=50)
    site.settle()
    site.produce(0, 1, 2, 3)
    assert site.forwarder.is_catching_up
    site.settle()
    site.assert_all_is_there()


def test_another_quantity_is_sent_live_and_from_the_backlog(influx, site, monkeypatch):
    def produce(second):
        rotation = results([second], [second * 1.25e-9], [Series("mid", "y")], quantity=ROTATION)
        site.store.write(rotation)
        site.forwarder.publish(rotation)
        attempt_once(site.forwarder)

    add_rotation(monkeypatch)
    site.settle()
    produce(100)
    assert len(influx.query("SELECT * FROM twin_rotation")) == 1
    influx.before_write = lambda: 503
    produce(200)
    site.store.commit()
    produce(300)
    influx.before_write = lambda: None
    site.settle()
    values = [row["value_rad"] for row in influx.query("SELECT value_rad FROM twin_rotation")]
    assert values == pytest.approx([125e-9, 250e-9, 375e-9], rel=0, abs=1e-10)
    assert not influx.query("SELECT * FROM twin_displacement")


def test_a_restart_does_not_send_the_whole_store_again(influx, site):
    site.produce(0, 100)
    site.store.commit()
    site.settle()
    influx.query("DROP MEASUREMENT twin_displacement")
    site.restart()
    site.settle()
    assert (
        influx.query("SELECT first(value_m) FROM twin_displacement")[0]["time"] > START_NS + 5900 * SECOND_NS
    )


def test_an_alarm_with_an_old_stamp_outlasts_a_crash(influx, site):
    site.produce(100)
    site.settle()
    site.store.write(Results(alarms=minute(0).alarms))
    site.store.commit()
    site.restart()
    site.settle()
    assert [row["id"] for row in influx.query("SELECT id FROM twin_event")] == ["0", "64"]


def test_heartbeats_made_in_an_outage_outlast_a_restart(influx, site):
    influx.before_write = lambda: 503
    site.forwarder.heartbeat(Monitor(site.site, load_predictors(site.site)))
    attempt_once(site.forwarder)
    influx.before_write = lambda: None
    site.restart()
    site.settle()
    assert [row["sensors_out"] for row in influx.query("SELECT * FROM twin_site")] == [1]


def test_the_service_alarms_while_influxdb_hangs_and_grafana_then_sees_it_all(influx, tmp_path, monkeypatch):
    monkeypatch.setenv("TWIN_INFLUX_URL", influx.url)
    site, hanging, released = service.make_site(tmp_path), threading.Event(), threading.Event()
    rules = {rule["title"]: rule for rule in rule_groups(site)[0]["rules"]}
    query = rules["river: alarm: swing: warning"]["data"][0]["model"]["query"]

    def level():
        return [row["last"] for row in influx.query(query.replace("$timeFilter", "time > now() - 60s"))]

    def hang():
        hanging.set()
        released.wait(120)
        return 503

    with service.service(site, influx_outage_s=0) as (url, runner):
        until(lambda: level() == [0])
        influx.before_write = hang
        try:
            service.post(url, service.message(service.gusty(22), 0, 5))
            assert hanging.wait(60)
            assert service.post(url, service.message(service.gusty(22), 5)).status_code == 200
            until(lambda: any(event.rule == "swing" for event in runner.store.events()))
        finally:
            released.set()
        until(lambda: any(event.subject == "InfluxDB" for event in runner.store.events()))
        assert level() == [0]
        influx.before_write = lambda: None
        until(lambda: level() == [2])
        runner.act(OperatorAction("shelve", "swing", "Ann"))
        until(lambda: level() == [0])

    stored, written = (
        runner.store.estimates(),
        pl.DataFrame(influx.query("SELECT value_m FROM twin_displacement")),
    )
    assert written["time"].to_list() == stored["time"].cast(pl.Int64).to_list()
    np.testing.assert_allclose(written["value_m"], stored["value_m"], atol=1e-7, rtol=0)
    events = influx.query("SELECT id FROM twin_event")
    assert sorted(row["id"] for row in events) == sorted(event.id for event in runner.store.events())


def test_tracked_modes_are_sent_once_acknowledged_and_again_if_tracking_begins_afresh(influx, site):
    def track(hours, hz):
        with database.writing(site.site.folder) as modes_db:
            for start_ns, end_ns in (times([3600 * hour, 3600 * (hour + 1)]).tolist() for hour in hours):
                figures = np.array([[hz], [0.001], [0.01]])
                modes_db.add(
                    database.Window(start_ns, end_ns, 10, 3, 0.01, ("a", "b"), *figures, np.ones((1, 2)))
                )

    def sent():
        site.settle()
        return [row["frequency_hz"] for row in influx.query("SELECT frequency_hz FROM twin_mode")]

    track(range(30), 0.2)
    assert sent() == [0.2] * 30
    track([30], 0.201)
    influx.before_write = lambda: 503
    site.send_and_save()
    influx.before_write = lambda: None
    influx.query("DROP MEASUREMENT twin_mode")
    site.restart()
    assert sent() == [0.201]

    database.database_path(site.site.folder).unlink()
    track(range(40, 65), 0.3)
    site.restart()
    assert sent() == [0.201] + [0.3] * 25


def test_a_revision_overwrites_the_live_points_even_after_a_restart(influx, site):
    live, revised = (Indicator(int(times(at_s)), VEHICLE_WEIGHT, "deck", "gross", 1e3) for at_s in (70, 71))
    site.produce(1)
    site.store.write(Results(indicators=(live,)))
    site.store.commit()
    site.settle()
    revise_as(site.store, {45: 0.25, 700: 0.5}, [revised])
    site.restart()
    site.settle()
    points = influx.query("SELECT value_m FROM twin_displacement WHERE hindsight = true")
    assert [point["value_m"] for point in points] == [0.25, 0.5]
    assert len(influx.query("SELECT value_m FROM twin_displacement")) == 13
    points = influx.query("SELECT hindsight, replaced FROM twin_indicator")
    assert [(point["hindsight"], point["replaced"]) for point in points] == [(False, True), (True, False)]
