import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest

from streams.block import SECOND_NS, Block
from streams.times import DAY_NS, HOUR_NS
from testbed.ambient_vibration import vibration
from testbed.commands import twin
from testbed.paths import SMALL_BRIDGE
from testbed.tracking import HZ, SHAPES, START_NS, air, history, log, step
from twin.config.site_file import load_site
from twin.errors import SiteError
from twin.jobs.accept import accept
from twin.jobs.track import track
from twin.layout import Layout
from twin.monitor.monitor import Monitor
from twin.registry.storage import store_predictors
from twin.registry.version import ModelVersion
from twin.store import Store
from twin.tracking import archive, database, mark_retrained, standing, tracked_modes
from twin.tracking.channels import measured_shape

RATE_HZ = 10
SITE = """
name = "span"
sensor = [
  { name = "a", kind = "accelerometer", point = "west", unit = "m/s2", columns = { z = "a" } },
  { name = "b", kind = "accelerometer", point = "mid", unit = "m/s2", columns = { z = "b" } },
  { name = "c", kind = "accelerometer", point = "east", unit = "m/s2", columns = { z = "c" } },
  { name = "mast", kind = "anemometer", unit = "m/s", columns = { x = "u", y = "v" } },
  { name = "air", kind = "weather", columns = { temperature = "air" } },
]
"""
RECORD = vibration(600, channels=3, duration_s=3 * 3600, rate_hz=RATE_HZ, modes=5)


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site.toml").write_text(SITE)
    return load_site(tmp_path)


def samples(hours, day=0, slower=1.0):
    """A record that is played `slower` has lower frequencies."""
    rows = RECORD.rows[: round(hours * 3600 * RATE_HZ)]
    time_ns = START_NS + day * DAY_NS + np.arange(len(rows)) * round(slower * SECOND_NS / RATE_HZ)
    weather = np.tile([3.0, -4.0, 12.0], (len(rows), 1))
    return Block(("a", "b", "c", "u", "v", "air"), time_ns, np.c_[rows, weather])


def written(site, name, block):
    table = pl.DataFrame(block.values, list(block.channels)).with_columns(time=block.time_ns.astype("M8[ns]"))
    table.write_parquet(path := site.folder / f"{name}.parquet")
    return [path]


def test_files_give_hours_with_their_modes_and_weather_and_count_once(site):
    files = written(site, "record", samples(2.5))
    found = json.loads(twin("track", site.folder, *files, "--json"))
    assert (found["windows"], found["alarm"]) == (3, None)
    assert [mode["frequency_hz"] for mode in found["modes"]] == pytest.approx(RECORD.frequency_hz, rel=0.006)
    with database.reading(site.folder) as modes_db:
        hours = modes_db.history()
    assert (hours.time_ns - START_NS) / HOUR_NS == pytest.approx([0.5, 1.5, 2.25], abs=0.001)
    assert np.c_[hours.temperature_c, hours.wind_m_s] == pytest.approx(np.tile([12, 5], (3, 1)))
    assert hours.vibration_rms == pytest.approx(np.median(RECORD.rows.std(axis=0)), rel=0.15)

    again = track(site, files)
    assert (again.windows, len(again.modes)) == (0, 5)
    assert "No structural-change alarm" in twin("track", site.folder)


@pytest.mark.parametrize("day", [30, 0, -30])
def test_a_changed_bridge_is_found_whatever_the_date_of_its_record(site, day):
    assert not track(site, written(site, "sound", samples(1))).standing.alarm
    found = track(site, written(site, "changed", samples(1, day, slower=1.06)))
    assert found.standing.alarm.level == "critical"
    assert ("opposite sign" in found.standing.alarm.message) == (day < 0)
    assert [mode.frequency_hz for mode in found.modes] == pytest.approx(RECORD.frequency_hz / 1.06, rel=0.01)
    assert found.standing.is_under_alarm(START_NS + day * DAY_NS + np.array([-1, 10]) * HOUR_NS).tolist() == [
        0,
        1,
    ]


def test_modes_for_updating_come_only_from_before_the_cut(site):
    sound, changed = samples(0.5), samples(0.5, day=1, slower=1.02)
    files = written(site, "sound", sound) + written(site, "changed", changed)
    found = track(site, files, until_ns=START_NS + HOUR_NS * 2 // 5)
    assert found.windows == 3
    errors = [min(mode.frequency_hz / RECORD.frequency_hz - 1, key=abs) for mode in found.modes]
    assert len(errors) >= 4
    assert abs(np.mean(errors)) < 0.005


def test_the_archive_is_tracked_in_whole_hours_and_only_once(site):
    assert "no whole hour" in track(site).notes[0]
    store, record = Store(site), samples(2.5)
    for rows, windows in ((slice(50_000), 1), (slice(50_000, None), 1), (slice(0), 0)):
        if len(block := record.rows(rows)):
            store.write_raw(site.sensors, block)
            store.commit()
        found = track(site)
        assert (found.windows, len(found.modes)) == (windows, 5)


def test_an_hour_is_tracked_again_when_a_logger_uploads_its_samples_late(site):
    store, record = Store(site), samples(1.3)

    def tracked_after(*columns):
        store.write_raw(site.sensors, Block(columns, record.time_ns, record.columns(columns)))
        store.commit()
        return track(site)

    waiting = tracked_after("air")
    assert (waiting.windows, waiting.standing.unarmed_reason[:7]) == (0, "No mode")
    first = tracked_after("a", "b")
    assert (first.windows, len(first.modes[0].shape.probes), first.standing.unarmed_reason) == (1, 2, "")
    second = tracked_after("c")
    assert (second.windows, len(second.modes[0].shape.probes)) == (0, 3)
    with database.reading(site.folder) as modes_db:
        assert modes_db.history().temperature_c.tolist() == [12]


def test_a_long_backlog_is_tracked_in_parts_and_no_hour_is_left_out(site, monkeypatch):
    monkeypatch.setattr(archive, "_MOST_HOURS", 1)
    store = Store(site)
    store.write_raw(site.sensors, samples(2.5))
    store.commit()
    assert "1 later hours are left" in track(site).notes[0]
    assert [track(site).windows for _ in range(2)] == [1, 0]


def test_the_alarm_is_not_armed_once_the_modes_have_been_missing_for_days(site):
    log(site, history(air(2)))
    assert not track(site).standing.unarmed_reason
    with database.writing(site.folder) as modes_db:
        none, end_ns = np.empty(0), START_NS + 6 * DAY_NS
        modes_db.add(database.Window(end_ns - HOUR_NS, end_ns, 15, 5, 1, ["a.z"], none, none, none, none))
    assert "The alarm is not armed" in twin("track", site.folder)
    monitor = Monitor(site, ModelVersion())
    assert [alarm.event for alarm in monitor.report(standing(site).condition(end_ns)).alarms] == ["not-armed"]
    assert "since 2026-01-02 23:30" in monitor.unarmed["structural-change"]
    log(site, history(air(7)), slice(24 * 6, None))
    assert [alarm.event for alarm in monitor.report(track(site).standing.condition(end_ns)).alarms] == [
        "armed"
    ]


def test_a_thermometer_on_the_deck_serves_where_there_is_none_in_the_air(site):
    site.path.write_text(
        SITE.replace('"weather", columns = { temperature', '"temperature", columns = { deck')
    )
    site = load_site(site.folder)
    track(site, written(site, "record", samples(0.1)))
    with database.reading(site.folder) as modes_db:
        assert modes_db.history().temperature_c.tolist() == [12]


def test_an_hour_of_the_archive_that_cannot_be_read_does_not_hold_up_the_next(site):
    store, record = Store(site), samples(2.5)
    store.write_raw(site.sensors, record)
    store.write_raw(site.sensors, Block(record.channels, record.time_ns[:9000], record.values[9000:18_000]))
    store.commit()
    found = track(site)
    assert found.windows == 1
    assert found.notes[0].startswith("The hour from 2026-01-01 00:00:00 UTC is left out")


def test_an_alarm_stands_until_a_person_accepts_and_then_the_new_baseline_holds(site):
    hours = history(air(34), step(34, 16, -0.015) + step(34, 30, -0.015))
    log(site, hours, slice(24 * 15))
    assert not track(site).standing.alarm
    mark_retrained(site)
    log(site, hours, slice(24 * 15, 24 * 20), SHAPES * [1, 1, 0.85])
    status = track(site).standing
    assert status.drift == pytest.approx(0.015, abs=0.002)
    assert abs(status.alarm.onset_ns - START_NS - 16 * DAY_NS) <= 3 * HOUR_NS
    assert (status.alarm.subject, "changed most at c.z" in status.alarm.message) == ("east", True)
    latest = tracked_modes(site, after=24 * 19)
    assert len(latest) == 3 * 24
    assert np.mean([mode.corrected_hz / mode.baseline_hz for mode in latest]) == pytest.approx(
        0.985, abs=0.002
    )

    monitor = Monitor(site, ModelVersion())
    assert [alarm.event for alarm in monitor.report(standing(site).condition(START_NS)).alarms] == ["raised"]
    assert "new baseline is the fortnight from 2026-01-20" in twin("accept", site.folder, "--by", "inspector")
    assert [alarm.event for alarm in monitor.report(standing(site).condition(START_NS)).alarms] == ["cleared"]
    with database.reading(site.folder) as modes_db:
        assert [(decision.person, decision.decision) for decision in modes_db.decisions()] == [
            ("inspector", "accepted")
        ]

    log(site, hours, slice(24 * 20, 24 * 30))
    assert track(site).standing.alarm is None
    log(site, hours, slice(24 * 30, None))
    assert track(site).standing.alarm


def test_an_alarm_outlasts_its_cause_and_dismissing_it_keeps_the_baseline(site):
    hours = history(air(22), step(22, 15, -0.02) - step(22, 16, -0.02) + step(22, 20, -0.02))
    log(site, hours, slice(24 * 19))
    assert track(site).standing.alarm
    assert accept(site, "inspector", "ice", keep_baseline=True).baseline_from_ns is None
    log(site, hours, slice(24 * 19, 24 * 20))
    assert [frequency.baseline_hz for frequency in track(site).frequencies] == pytest.approx(HZ, rel=0.002)
    assert not standing(site).alarm
    log(site, hours, slice(24 * 20, None))
    assert track(site).standing.alarm


def test_a_dismissed_change_stays_in_view_and_is_not_raised_again_until_it_grows(site):
    hours = history(air(22), step(22, 15, -0.015) + step(22, 20, -0.01))
    log(site, hours, slice(24 * 17))
    assert track(site).standing.alarm
    accept(site, "inspector", keep_baseline=True)
    log(site, hours, slice(24 * 17, 24 * 20))
    found = track(site)
    assert found.standing.alarm is None
    changes = [frequency.frequency_hz / frequency.baseline_hz - 1 for frequency in found.frequencies]
    assert changes == pytest.approx([-0.015] * 3, abs=0.002)
    log(site, hours, slice(24 * 20, None))
    assert track(site).standing.alarm


def test_mistakes_get_one_message(site):
    with pytest.raises(SiteError, match="no structural-change alarm stands"):
        accept(site, "inspector")
    with pytest.raises(SiteError, match="--by is empty"):
        accept(site, " ")
    with closing(sqlite3.connect(path := database.database_path(site.folder))) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(SiteError, match="newer bridgetwin"):
        standing(site)
    path.write_bytes(b"garbled" * 100)
    with pytest.raises(SiteError, match="restore it from a backup"):
        track(site)
    site.path.write_text(SITE + '[tracking]\nsensors = ["a", "mast"]')
    with pytest.raises(SiteError, match="cannot use the sensor 'mast'"):
        track(load_site(site.folder))


def test_a_record_too_short_for_modes_says_that_nothing_was_judged(site):
    found = track(site, written(site, "short", samples(0.002)))
    assert (found.modes, "no frequency has been judged" in found.notes[-1]) == ([], True)


def test_a_first_hour_is_compared_with_the_commissioned_model_and_the_parameter_is_named(tmp_path):
    text = SMALL_BRIDGE.read_text()
    extra = "".join(
        f'{{ name = "at-{x}", kind = "accelerometer", point = "p{x}", at = [{x}, 7, 0], unit = "g", '
        f'columns = {{ y = "y{x}", z = "z{x}" }} }},\n'
        for x in (60, 140, 200, 300)
    )
    text = text.replace("sensor = [\n", "sensor = [\n" + extra)
    (tmp_path / "site.toml").write_text(
        text + '[update]\nparameters = ["deck_lateral_stiffness", "stay_stiffness"]'
    )
    site = load_site(tmp_path)
    layout, channels = Layout.of(site), site.channels_of("accelerometer")
    model = layout.solve()

    def alarm_with(factors, fitted=True):
        commissioned = layout.with_factors({"stay_stiffness": 1.0} if fitted else {})
        store_predictors(site, ModelVersion(model=model, layout=commissioned))
        shutil.rmtree(tmp_path / "tracking", ignore_errors=True)
        spectrum = layout.with_factors(factors).spectrum(8)
        shapes, hz = measured_shape(channels, ()).in_model(spectrum), spectrum.frequency_hz
        with database.writing(tmp_path) as modes_db:
            names = [channel.name for channel in channels]
            modes_db.add(
                database.Window(START_NS, START_NS + HOUR_NS, 15, 5, 1, names, hz, 2e-3 * hz, 0 * hz, shapes)
            )
        return track(site, until_ns=START_NS + HOUR_NS).standing.alarm

    assert alarm_with({"deck_lateral_stiffness": 0.97}) is None
    assert alarm_with({"deck_lateral_stiffness": 0.8}, fitted=False) is None
    alarm = alarm_with({"deck_lateral_stiffness": 0.8})
    assert alarm.subject == "deck_lateral_stiffness"
    assert "commissioned FE model" in alarm.message


def test_a_fall_that_begins_as_a_rise_is_dismissed_is_reported(site):
    decided, change = 24 * 17 + 1, step(20, 15, np.array([0.028, 0, 0]))
    change[decided:] -= 0.025
    hours = history(air(20), change)
    log(site, hours, slice(decided))
    assert track(site).standing.alarm
    accept(site, "inspector", keep_baseline=True)
    log(site, hours, slice(decided, None))
    assert "−2." in track(site).standing.alarm.message


def test_one_mode_that_falls_too_far_for_its_track_is_reported(site):
    log(site, history(air(10), step(10, 8, np.log([0.8, 1, 1]))))
    alarm = track(site).standing.alarm
    assert (alarm.level, "by −20." in alarm.message or "by −19." in alarm.message) == ("critical", True)
