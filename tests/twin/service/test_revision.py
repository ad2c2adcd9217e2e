"""Late samples and captured events are estimated again in hindsight, and what that finds is raised once."""

import os
import shutil
import time

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from streams.block import SECOND_NS, Block
from testbed.service import alarm_history, journal_results
from testbed.simulated_service import SimulatedService
from testbed.synthetic_site import HEIGHT_M, LASER, START_NS, SURVEYED_GNSS, write_site
from twin.config.site_file import load_site
from twin.monitor.hindsight import hindsight
from twin.registry.storage import load_predictors
from twin.results import OperatorAction, Series
from twin.service import crash_recovery
from twin.store import Store, compaction, parts
from twin.store.archived_channels import archived_channels
from twin.store.export import export_period
from twin.store.index import DAY_S
from twin.store.time_range import EARLIEST_NS, LATEST_NS

SAG = """
[[alarm]]
name = "sag"
kind = "displacement"
unit = "mm"
warning = 100
critical = 200
off_delay_s = 20

[capture]
before_s = 30
after_s = 30
"""
STEP_S = 2


@pytest.fixture
def service(tmp_path):
    return SimulatedService(write_site(tmp_path, SURVEYED_GNSS, LASER.replace("midspan", "bearing"), SAG))


def at(seconds):
    return START_NS + seconds * SECOND_NS


def samples(column, start_s, end_s, *sags):
    """Each sag is its start, its end and its depth in m."""
    time_s = np.arange(start_s, end_s, STEP_S)
    value_m = 0.001 * np.sin(1.7 * time_s)
    for first_s, last_s, depth_m in sags:
        value_m -= depth_m * np.clip(np.minimum(time_s - first_s, last_s - time_s) / 20, 0, 1)
    value = HEIGHT_M + value_m if column == "Height" else 1000 * value_m
    return Block((column,), at(time_s), value[:, None])


def live(service, start_s, end_s, *sags, columns=("Height",)):
    for second in range(start_s, end_s, 100):
        service.wait_until(second + 100)
        blocks = [samples(column, second, second + 100, *sags) for column in columns]
        service.deliver(Block(columns, blocks[0].time_ns, np.hstack([block.values for block in blocks])))


def outage(service, start_s, end_s):
    for second in range(start_s + 50, end_s + 1, 50):
        service.wait_until(second)


def sag_events(service):
    return [(event.event, event.level, event.late) for event in service.events("sag")]


def test_a_backlog_is_judged_once_whatever_is_repeated_or_killed_and_the_journal_repeats_it(
    service, tmp_path
):
    live(service, 0, 200)
    outage(service, 200, 600)
    live(service, 600, 800)
    backlog = samples("Height", 200, 600, (300, 400, 0.3))
    service.deliver(backlog)
    service.start()
    assert service.revise()
    assert sag_events(service) == [("raised", "critical", True), ("cleared", "critical", True)]
    assert at(300) < service.events("sag")[0].time_ns < at(315)
    assert "30" in service.events("sag")[0].message

    service.deliver(backlog)
    service.start()
    assert service.revise()
    assert len(sag_events(service)) == 2
    [listed] = [alarm for alarm in service.monitor.active_alarms if alarm.rule == "sag"]
    service.submit(OperatorAction("acknowledge", "sag", "Ada", event_id=listed.event_id))
    assert "sag" not in [alarm.rule for alarm in service.monitor.active_alarms]
    assert service.store.events() == alarm_history(journal_results(service.site))
    assert [capture.reason for capture in service.store.captures()] == ["sag"]

    # Every reader gives the best estimate and says which, and the live one is kept.
    store, midspan = service.store, Series("midspan", "z")
    for width_s in (1, 60, 3600):
        history = store.history(midspan, at(0), at(3600), 3600 // width_s)
        assert history.low.min() == pytest.approx(-0.3, abs=0.02)
    assert store.statistics().filter(of="series")["low"].min() == pytest.approx(-0.3, abs=0.02)
    export_period(store, (EARLIEST_NS, LATEST_NS), tmp_path / "out")
    best, said = (pl.read_parquet(tmp_path / "out" / f"{name}displacement.parquet") for name in ("", "live/"))
    assert best.filter(pl.col("value_m") < -0.25)["hindsight"].unique().to_list() == [True]
    assert best["time"].is_unique().all()
    assert said["value_m"].min() > -0.01
    assert not said["hindsight"].any()

    for path in store.revisions.folder.glob("*/*.parquet"):
        path.write_bytes(path.read_bytes()[:100])
    assert store.estimates().equals(said)


def test_an_uploaded_drop_stands_until_an_upload_shows_its_end_and_the_result_is_that_of_a_replay(service):
    drop = 1000, 2600, 0.15
    for start_s in range(0, 3600, 1200):
        live(service, start_s, start_s + 1200)
        service.deliver(samples("Laser", start_s, start_s + 1200, drop))
        service.revise()
        assert bool(service.monitor.late_alarms) == (start_s < 2400)
    assert sag_events(service) == [("raised", "warning", True), ("cleared", "warning", True)]
    assert at(2600) < service.events("sag")[1].time_ns < at(2640)

    store, fastest = service.store, service.durable.applier.last_snapshot.fastest
    slices = archived_channels(store, at(0), at(3600))
    results = hindsight(service.site, load_predictors(service.site), slices, fastest)
    replayed = parts.estimate_frame([one for each in results for one in each.outputs])
    both = store.estimates(at(0), at(3500)).join(replayed, on=["time", "point"], how="left")
    assert len(both) == 2 * 3500 / STEP_S
    assert (both["value_m"] - both["value_m_right"]).abs().max() < 1e-4


def test_a_live_alarm_is_not_repeated_and_hides_no_second_exceedance_in_a_backlog(service):
    live(service, 0, 200, (150, 240, 0.15))
    outage(service, 200, 600)
    live(service, 600, 700)
    service.deliver(samples("Height", 200, 600, (150, 240, 0.15), (400, 480, 0.15)))
    service.revise()
    raised = [event for event in service.events("sag") if event.event == "raised"]
    assert [(event.late, (event.time_ns - START_NS) // (100 * SECOND_NS)) for event in raised] == [
        (False, 1),
        (True, 4),
    ]


def test_a_captured_event_is_revised_once_its_margin_has_passed(service):
    live(service, 0, 1100, (200, 300, 0.15))
    assert not service.revise()
    live(service, 1100, 1400)
    assert service.revise() == 1
    assert service.store.revisions.spans(at(0), at(1300)) == [(at(0), at(600))]
    assert [late for _, _, late in sag_events(service)] == [False, False]
    assert not service.durable.applier.backlog.state.periods


def revised_backlog(service):
    live(service, 0, 200)
    outage(service, 200, 600)
    live(service, 600, 1900)
    service.store_segment()
    shutil.copy(service.store.index.path, service.site.folder / "old.sqlite")
    service.deliver(samples("Height", 200, 600, (300, 400, 0.3)))


def lowest_m(store):
    return store.history(Series("midspan", "z"), at(0), at(3600), 1).low.min()


@pytest.mark.parametrize("damage", ["old index", "no index", "cut estimates", "no revisions"])
def test_a_revision_of_merged_samples_outlasts_damage_and_raises_nothing_twice(service, damage):
    revised_backlog(service)
    service.store_segment()
    for merge in compaction.due_merges(service.store, time.time() / DAY_S + 1):
        compaction.merge(service.store, *merge)
    assert compaction.drop_second_copies(service.store)
    service.revise()
    service.stop()
    store = service.store
    best = store.estimates()
    {
        "old index": lambda: shutil.copy(service.site.folder / "old.sqlite", store.index.path),
        "no index": store.index.path.unlink,
        "cut estimates": lambda: os.truncate(min(store.revisions.folder.glob("*/*.parquet")), 100),
        "no revisions": lambda: shutil.rmtree(store.revisions.folder),
    }[damage]()
    lost = {loss.kind for loss in Store(service.site, create=False).losses()}
    assert lost == (set() if "index" in damage else {"revised"})

    service.start()
    assert bool(service.revise()) == bool(lost)
    assert_frame_equal(service.store.estimates(), best, abs_tol=1e-4)
    assert (lowest_m(service.store), service.store.losses()) == (pytest.approx(-0.3, abs=0.02), [])
    assert [event for event, _, _ in sag_events(service)] == ["raised", "cleared"]
    assert service.store.events() == alarm_history(journal_results(service.site))


def test_live_estimates_stay_where_their_samples_are_lost_and_the_backlog_is_still_judged(service):
    revised_backlog(service)
    for path in [*service.store.folder.glob("raw/*/*"), service.store.journal.path(1)]:
        path.unlink()
    service.start()
    assert service.revise()
    assert len(service.store.estimates(at(20), at(180), Series("midspan", "z"))) == 160 / STEP_S
    assert sag_events(service)[0] == ("raised", "critical", True)


def test_stamps_from_a_clock_that_was_far_ahead_are_not_believed_later(service):
    live(service, 0, 100)
    for _ in range(2):
        service.deliver(samples("Laser", 800, 900, (800, 900, 0.3)))
    live(service, 100, 1000)
    service.deliver(samples("Laser", 600, 850))
    assert service.revise()
    assert not sag_events(service)
    assert len(service.store.estimates(at(800), at(850), Series("bearing", "z"))) == 50 / STEP_S


@pytest.mark.parametrize("restarts", [False, True])
def test_samples_are_judged_once_a_machines_clock_that_was_behind_is_put_right(service, restarts):
    sag = 300, 400, 0.3
    live(service, 0, 200)
    service.behind_s = 7200
    live(service, 200, 600, sag)
    service.behind_s = 0
    if restarts:  # Then nothing shows which clock was wrong, and the samples must be sent again.
        service.start()
    live(service, 600, 900)
    assert not sag_events(service)
    if restarts:
        service.deliver(samples("Height", 200, 600, sag))
    service.start()
    assert service.revise()
    assert sag_events(service) == [("raised", "critical", True), ("cleared", "critical", True)]
    assert service.store.events() == alarm_history(journal_results(service.site))


def test_a_logger_keeps_its_zero_when_it_returns_after_hours(tmp_path, monkeypatch):
    monkeypatch.setattr(crash_recovery, "_SNAPSHOT_EVERY_S", 0)  # so that there is a live state to start from
    unsurveyed = LASER.replace("midspan", "bearing").replace('"displacement"', '"gnss"')
    service = SimulatedService(write_site(tmp_path, SURVEYED_GNSS, unsurveyed, SAG))
    live(service, 0, 1200)
    service.deliver(samples("Laser", 0, 1000))
    service.revise()
    outage(service, 1200, 9000)
    live(service, 9000, 9500)
    service.store_segment()
    live(service, 9500, 11_500)
    service.deliver(samples("Laser", 10_800, 11_200, (5000, 20_000, 0.15)))
    service.revise()
    dropped = service.store.estimates(at(10_900), at(11_100), Series("bearing", "z"))
    assert dropped["value_m"].mean() == pytest.approx(-0.15, abs=0.005)


def test_true_samples_between_refused_stamps_that_jitter_are_judged(service):
    live(service, 0, 100)
    ahead = samples("Laser", 801, 901, (700, 1000, -0.3))
    jitter_ns = np.random.default_rng(1).integers(0, 10**7, len(ahead))
    service.deliver(Block(ahead.channels, ahead.time_ns + jitter_ns, ahead.values))
    live(service, 100, 1000)
    service.deliver(samples("Laser", 600, 950, (800, 900, 0.3)))
    service.revise()
    assert sag_events(service)[0] == ("raised", "critical", True)
    assert service.store.estimates(at(800), at(900))["value_m"].max() < 0.02


@pytest.mark.parametrize("cause", ["a clock that is put back", "a renamed sensor"])
def test_a_revision_keeps_a_sag_that_was_seen_live(service, cause):
    live(service, 0, 300, (100, 200, 0.3))
    if cause == "a renamed sensor":
        service.stop()
        path, name = service.site.path, service.site.sensors[0].name
        path.write_text(path.read_text().replace(f'name = "{name}"', 'name = "renamed"', 1))
        service.site = load_site(service.site.folder)
        service.start()
    service.deliver(samples("Laser" if "renamed" in cause else "Height", 90, 210))
    assert service.revise()
    assert lowest_m(service.store) == pytest.approx(-0.3, abs=0.02)


def test_late_weather_is_judged_if_a_rule_reads_it(tmp_path):
    air = '[[sensor]]\nname = "air"\nkind = "weather"\ncolumns = { temperature = "Air" }\n'
    rule = '[[alarm]]\nname = "hot"\nkind = "reading"\nsensors = ["air"]\nunit = "degC"\nwarning = 40\n'
    service = SimulatedService(write_site(tmp_path, SURVEYED_GNSS, air, rule))
    live(service, 0, 300)
    time_s = np.arange(0, 200, STEP_S)
    service.deliver(Block(("Air",), at(time_s), 39 + time_s[:, None] / 50))
    service.revise()
    assert [event.late for event in service.events("hot") if event.event == "raised"] == [True]
