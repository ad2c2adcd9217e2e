"""The service in this process, fed over HTTP."""

import base64
import json
import shutil
import socket
import subprocess
import time
from functools import reduce

import httpx
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from streams.block import SECOND_NS, Block, RawBlock
from streams.sources.message import LARGEST_BYTES, encode
from testbed.commands import twin
from testbed.servers import receiving, until
from testbed.service import (
    Broker,
    alarm_history,
    estimate_table,
    gusty,
    hurry,
    journal_results,
    make_site,
    message,
    mqtt_source,
    post,
    seconds_of,
    service,
    source,
)
from testbed.synthetic_site import LASER, START_NS, write_site
from twin.config.site_file import load_site
from twin.errors import SiteError
from twin.jobs.drill import drill
from twin.jobs.replay import replay
from twin.monitor.monitor import Monitor
from twin.results import OperatorAction
from twin.store import Store, parts
from twin.store.space import DiskForecast

NOTIFY = '[[notify]]\nname = "hook"\nkind = "webhook"\nurl = "http://127.0.0.1:{port}/"\n'


def reported(*words):
    return json.loads(twin(*words, "--json"))


def events(runner, rule):
    return [event.event for event in runner.store.events() if event.rule == rule]


def logged(block, path):
    columns = dict(zip(block.channels, block.values.T, strict=True))
    pl.DataFrame({"time": pl.Series(block.time_ns).cast(pl.Datetime("ns", "UTC"))} | columns).write_parquet(
        path
    )
    return path


def test_a_drill_the_files_the_journal_and_an_export_all_give_the_same(tmp_path):
    site, record = make_site(tmp_path / "site"), logged(gusty(75), tmp_path / "record.parquet")
    with service(site) as (_, runner):
        assert reported("replay", site.folder, record, "--speed", 100)["late_rows"] == 0
        runner.act(OperatorAction("shelve", "swing", "Night shift"))
        again = reported("replay", site.folder, record, "--speed", "inf")
    assert again["late_rows"] > 3500
    assert "in hindsight" in again["notes"][0]
    assert "No service runs" in twin("replay", site.folder, record, "--speed", 1, status=2)

    assert reported("export", site.folder, "--out", tmp_path / "live")["samples"] == 75 * 60
    sources = {"files": record, "journal": site.folder / "data/journal", "exported": tmp_path / "live/raw"}
    live = pl.read_parquet(tmp_path / "live/displacement.parquet")
    assert len(live) > 720
    for name, path in sources.items():
        replay(site, [path], tmp_path / name)
        replayed = pl.read_parquet(tmp_path / name / "displacement.parquet").head(len(live))
        assert_frame_equal(replayed, live, rel_tol=0, abs_tol=1e-7)
    history = (tmp_path / "live/alarms.csv").read_text()
    assert history == (tmp_path / "journal/alarms.csv").read_text()
    assert history.count(",raised,") == 2


def test_alarms_and_acknowledgements_outlast_a_restart_and_a_changed_site_file(tmp_path):
    site, sent = make_site(tmp_path), gusty(40)
    with service(site) as (url, runner):
        post(url, message(sent, 0, 21))
        runner.act(OperatorAction("acknowledge", "swing", "Night shift"))
    site.path.write_text(site.path.read_text().replace("warning = 60", "warning = 61"))
    site = load_site(tmp_path)
    with service(site) as (url, runner):
        assert [(alarm.rule, alarm.acknowledged) for alarm in runner.feed.overview().alarms] == [
            ("swing", True)
        ]
        post(url, message(sent, 21, 40))
        assert events(runner, "swing") == ["raised", "acknowledged", "cleared"]
    assert Store(site).events() == alarm_history(journal_results(site))


def test_a_lost_checkpoint_is_made_up_from_the_journal(tmp_path):
    site, sent = make_site(tmp_path), gusty(30)
    for starts_s in ((0, 10), (20,)):
        with service(site, segment_values=1000) as (url, _):
            for start_s in starts_s:
                post(url, message(sent, start_s, start_s + 10))
        (checkpoint,) = tmp_path.glob("data/journal/*.checkpoint")
        checkpoint.write_bytes(checkpoint.read_bytes()[:-5])
    estimates = Store(site).estimates()
    assert len(estimates) > 280
    assert_frame_equal(estimates, estimate_table(journal_results(site, ignoring_restarts=True)))


def test_bad_messages_are_counted_and_kept_and_the_stream_goes_on(tmp_path):
    site, sent = make_site(tmp_path), gusty(10)
    wrong_unit = b'{"time": "2024-06-01T00:00:00Z", "Acc [g]": 0.1}'
    with service(site) as (url, runner):
        assert "Acc is in g" in post(url, wrong_unit).json()["detail"]
        assert post(url, message(sent)[:-9]).status_code == 400
        assert post(url, b" " * (LARGEST_BYTES + 1)).status_code == 413
        assert post(url, message(sent), source="other").status_code == 404
        assert post(url, message(sent)).json() == {"rows": 500, "late_rows": 0, "future_rows": 0}
        assert runner.status().counters["set_aside"] == 3
        assert "input is set aside" in runner.status().problems[-1]
    with service(site, most_messages_per_s=0.001) as (url, _):
        assert post(url, message(sent)).status_code == 429
    (aside,) = tmp_path.glob("data/set-aside/*")
    assert base64.b64decode(json.loads(aside.read_text().splitlines()[0])["base64"]) == wrong_unit


def test_late_and_future_samples_are_archived_and_a_slow_source_delays_nothing(tmp_path):
    sources = source("fast", "http") + source("slow", "http", "lateness_s = 600")
    site, sent = make_site(tmp_path, LASER, sources), gusty(20)

    def laser(start_ns):
        return encode([RawBlock("", Block(("Laser",), start_ns + np.arange(50) * 10**8, np.ones((50, 1))))])

    with service(site) as (url, runner):
        assert post(url, laser(START_NS), source="slow").json()["late_rows"] == 0
        assert runner.store.span() is None
        post(url, message(sent, 0, 15))
        assert runner.store.span()[1] > START_NS + 13 * SECOND_NS
        assert post(url, laser(START_NS + 5 * SECOND_NS), source="slow").json()["late_rows"] == 50
        assert post(url, laser(time.time_ns() + 8 * 3600 * SECOND_NS)).json()["future_rows"] == 50
        assert post(url, message(sent, 15, 20)).json()["late_rows"] == 0
    assert len(Store(site).raw().filter(sensor="laser")) == 150
    assert len(Store(site).estimates()) > 180


def test_silence_after_old_stamps_is_dated_by_them(tmp_path, monkeypatch):
    hurry(monkeypatch)
    site = make_site(tmp_path)
    with service(site) as (url, runner):
        post(url, message(gusty(5)))
        until(lambda: len(runner.store.events()) > 1)
        unarmed, silence = runner.store.events()
    assert unarmed.event == "not-armed"
    assert "silen" in silence.rule
    assert silence.time_ns == pytest.approx(START_NS + 35 * SECOND_NS, abs=2 * SECOND_NS)
    assert [unarmed, silence] == alarm_history(journal_results(site))


def test_slow_data_keeps_its_own_rate(tmp_path):
    site, time_ns = write_site(tmp_path, LASER), START_NS + np.arange(60) * 60 * SECOND_NS
    sent = Block(("Laser",), time_ns, np.sin(np.arange(60.0) / 9)[:, None])
    for start_s in (0, 1800):
        with service(site) as (url, _):
            post(url, message(sent, start_s, start_s + 1800))
    stamps = parts.stamps(Store(site).estimates())
    assert len(stamps) > 55
    np.testing.assert_array_equal(stamps, time_ns[: len(stamps)])


def test_a_fault_in_the_monitor_is_an_alarm_and_not_the_end(tmp_path, monkeypatch):
    site, sent, real = make_site(tmp_path), gusty(15), Monitor.feed

    def feed(monitor, *blocks, **how):
        assert blocks[0].time_ns[0] != START_NS + 5 * SECOND_NS, "a planted fault"
        return real(monitor, *blocks, **how)

    monkeypatch.setattr(Monitor, "feed", feed)
    with service(site) as (url, runner):
        for start_s in (0, 5, 10):
            assert post(url, message(sent, start_s, start_s + 5)).status_code == 200
        assert events(runner, "monitor-fault") == ["raised"]
    assert Store(site).span()[1] > START_NS + 13 * SECOND_NS
    assert len(Store(site).raw()) == 15 * 60


def test_a_week_before_the_disk_fills_an_alarm_warns(tmp_path, monkeypatch):
    days = [7.1]
    monkeypatch.setattr(DiskForecast, "days_left", lambda *_: days[0])
    with service(make_site(tmp_path), housekeeping_s=0.01) as (_, runner):
        until(lambda: runner.status().gauges.get("disk_days_left"))
        assert not any("full" in problem for problem in runner.status().problems)
        days[0] = 6.9
        (warning,) = until(runner.store.events)
    assert (warning.rule, warning.level) == ("disk-space", "warning")
    assert "full in 6.9 days" in warning.message


def test_an_alarm_keeps_its_raw_data_ready_for_replay(tmp_path):
    site, sent = make_site(tmp_path, "[capture]\nbefore_s = 8\nafter_s = 5\n"), gusty(45)
    with service(site, housekeeping_s=0.01, segment_values=1) as (url, runner):
        post(url, message(sent))
        (folder,) = until(lambda: list(tmp_path.glob("data/captures/[!.]*")))
        raised, (capture,) = runner.store.events()[0], runner.store.captures()
    assert capture.start_ns <= raised.time_ns - 8 * SECOND_NS
    replay(site, [folder], tmp_path / "out")
    replayed = pl.read_parquet(tmp_path / "out/displacement.parquet")
    assert parts.stamps(replayed)[0] == pytest.approx(capture.start_ns, abs=SECOND_NS / 5)
    assert pl.read_csv(tmp_path / "out/alarms.csv").row(0)[1:4] == ("swing", "warning", "raised")


def test_two_services_cannot_share_a_site_but_one_runs_two_sites(tmp_path):
    river = make_site(tmp_path / "river")
    shutil.copytree(river.folder, tmp_path / "gorge")
    with pytest.raises(SiteError, match="named 'river'"), service(river, load_site(tmp_path / "gorge")):
        pass
    (tmp_path / "gorge/site.toml").write_text(river.path.read_text().replace("river", "gorge"))
    with service(river, load_site(tmp_path / "gorge")) as (url, first, second):
        with pytest.raises(SiteError, match="in use by another twin run"), service(river):
            pass
        assert post(url, message(gusty(5))).status_code == 404
        assert post(url, message(gusty(5)), site="gorge").status_code == 200
        assert (len(first.store.raw()), len(second.store.raw())) == (0, 300)


def test_with_a_token_samples_need_it_and_a_drill_sends_it(tmp_path, monkeypatch):
    monkeypatch.setenv("TWIN_TOKEN", "a-token-for-this-test")
    site, sent = make_site(tmp_path), seconds_of(gusty(1), 0, 0.5)
    with service(site) as (url, runner):
        assert post(url, message(sent)).status_code == httpx.codes.UNAUTHORIZED
        assert (
            reported("replay", site.folder, logged(sent, tmp_path / "a.parquet"), "--to", url, "--from-now")[
                "rows"
            ]
            == 25
        )
        assert runner.store.span("raw")[0] == pytest.approx(time.time_ns(), abs=60 * SECOND_NS)


def test_a_broker_with_tls_and_a_password(system_program, tmp_path, monkeypatch):
    key, certificate, passwords = (tmp_path / name for name in ("key.pem", "ca.pem", "passwords"))
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
    request += "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    for command in (
        [system_program("openssl"), *request.split(), "-keyout", key, "-out", certificate],
        [system_program("mosquitto_passwd"), "-b", "-c", passwords, "twin", "right"],
    ):
        subprocess.run(command, check=True, capture_output=True)
    settings = f"certfile {certificate}\nkeyfile {key}\npassword_file {passwords}"
    with Broker(system_program("mosquitto"), tmp_path / "broker", settings) as broker:
        login = 'tls = true\nca_file = "ca.pem"\nusername = "twin"\npassword_env = "BROKER_PASSWORD"'
        site = make_site(tmp_path, mqtt_source(broker.port, login))
        with pytest.raises(SiteError, match="BROKER_PASSWORD, which is not set"), service(site):
            pass
        monkeypatch.setenv("BROKER_PASSWORD", "wrong")
        with service(site) as (_, runner):
            until(lambda: "Check username" in " ".join(runner.status().problems))
        monkeypatch.setenv("BROKER_PASSWORD", "right")
        with service(site) as (_, runner), broker.publisher(certificate, ("twin", "right")) as publish:
            until(lambda: publish(message(gusty(1))) or runner.store.span("raw"))
            assert len(runner.store.raw()) == 60


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('type = "mqtt"\nhost = "127.0.0.1"\ntopic = "a/#/b"', "# must be the last"),
        ('type = "tcp"\nhost = "127.0.0.1"\nport = 1', "'format' is missing"),
        ('type = "http"\nsensors = ["nobody"]', "lists the sensor 'nobody'"),
        ('type = "folder"\npath = "."', "would watch the service's own files"),
    ],
)
def test_a_mistake_in_a_source_is_named(tmp_path, table, said):
    with (
        pytest.raises(SiteError, match=said),
        service(make_site(tmp_path, f'[[source]]\nname = "s"\n{table}\n')),
    ):
        pass


def test_a_gill_stream_and_a_folder_reach_the_store_and_the_folder_is_not_read_twice(tmp_path):
    mast = '[[sensor]]\nname = "mast"\nkind = "anemometer"\nunit = "m/s"\ncolumns = { x = "u", y = "v" }\n'
    body = b"Q,+003.00,-004.00,+000.10,M,00,"
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text("time;laser\n2024-06-01 00:00:00;1,5\n2024-06-01 00:00:01;2,5\n")
    with socket.create_server(("127.0.0.1", 0)) as device:
        device.settimeout(30)
        address = f'host = "127.0.0.1"\nport = {device.getsockname()[1]}\nformat = "gill"'
        site = write_site(
            tmp_path, LASER, mast, source("gill", "tcp", address), source("ftp", "folder", 'path = "in"')
        )
        with service(site) as (_, runner), device.accept()[0] as link:
            link.sendall(b"\x02%s\x03%02X\r\n" % (body, reduce(int.__xor__, body)))
            until(lambda: len(runner.store.raw()) == 4)
    assert Store(site).raw().select("column", "value").rows() == [
        ("Laser", 1.5),
        ("Laser", 2.5),
        ("u", 3),
        ("v", -4),
    ]

    with (tmp_path / "in/a.csv").open("a") as file:
        file.write("2024-06-01 00:00:02;3,5\n")
    site.path.write_text(site.path.read_text().replace(source("gill", "tcp", address), ""))
    with service(load_site(tmp_path)) as (_, runner):
        assert until(lambda: runner.status().counters["samples"]) == 1


def test_a_store_that_fails_for_long_is_filled_from_the_journal(tmp_path):
    site, sent = make_site(tmp_path), gusty(12)
    with service(site, segment_values=1) as (url, runner):
        (blocker := runner.store.folder / "raw").touch()
        for start_s in range(12):
            assert post(url, message(sent, start_s, start_s + 1)).status_code == 200
        blocker.unlink()
        until(lambda: "Restart" in " ".join(runner.status().problems))
    assert len(Store(site).raw()) < 12 * 60
    with service(site, segment_values=1):
        pass
    assert len(Store(site).raw()) == 12 * 60


def test_an_alarm_is_sent_once_although_a_restart_meets_it_again(tmp_path):
    with receiving() as server:
        site, sent = make_site(tmp_path, NOTIFY.format(port=server.server_port)), gusty(40)
        for number in (0, 1):
            with service(site) as (url, runner):
                post(url, message(sent, 21 * number, 21 * number + 21))
                until(lambda number=number: len(server.bodies) > number)
            next(tmp_path.glob("data/journal/*.checkpoint")).unlink()
    assert [json.loads(body)["id"] for body in server.bodies] == [event.id for event in runner.store.events()]


def test_a_drill_is_named_as_one_and_a_real_site_refuses_it(tmp_path):
    sent = gusty(62)
    with receiving() as server:
        site = make_site(tmp_path, NOTIFY.format(port=server.server_port))
        files = [logged(seconds_of(sent, 0, 21), tmp_path / "record.parquet")]
        with service(site) as (_, runner):
            drill(site, files, speed=1000)
            assert "drill" in runner.status().problems[-1]
        live = make_site(tmp_path, source("uploads", "folder", 'path = "in"'))
        with pytest.raises(SiteError, match="holds a drill"), service(live):
            pass
        site = make_site(tmp_path, NOTIFY.format(port=server.server_port))
        with service(site) as (url, _):
            post(url, message(sent, 21))
            until(lambda: len(server.bodies) == 3)
        with service(site), pytest.raises(SiteError, match="takes no drill"):
            drill(site, files, speed=1000)
    said = [(body["drill"], body["text"].startswith("DRILL")) for body in map(json.loads, server.bodies)]
    assert said == [(True, True), (False, False), (False, False)]
