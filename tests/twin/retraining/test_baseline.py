"""Retraining never learns a sag away: the gap baseline moves only when a person accepts it."""

import numpy as np
import pytest

from streams.timing.grid import Grid
from testbed import service
from testbed import synthetic_site as made
from testbed.retraining import WEEK_NS, altered, logged, sagging, weekly
from testbed.servers import until
from testbed.thermal_site import ONSET_NS, SENSORS, a_pass, better, week
from twin.config.site_file import load_site
from twin.jobs.accept import accept
from twin.jobs.train import train
from twin.monitor.monitor import Monitor
from twin.monitor.period_statistics import PERIOD_NS
from twin.registry.storage import load_predictors
from twin.retraining import gate
from twin.tracking import ChangeAlarm, database

pytest.importorskip("torch")


def test_a_sag_is_not_learned_away_and_its_alarm_ends_when_a_person_accepts_it(site):
    ramp = sagging(week(4, 6), ["gnss.z"], 0.03, ONSET_NS, ONSET_NS + 4 * WEEK_NS)
    weeks = weekly(site, ramp, ONSET_NS, 6, site.folder)
    passes, results = zip(*(next(weeks) for _ in range(4)), strict=True)
    assert passes[0].promoted
    assert "learns nothing from under the alarm" in passes[3].notes[-1]
    assert not passes[3].promoted
    events = [
        alarm.event for result in results for alarm in result.alarms if alarm.rule == "unexpected-shape"
    ]
    assert events == ["raised"]
    stored, last = load_predictors(site), results[3].estimates[-1]
    assert stored.baseline.acceptance.version == "0001" != last.version
    assert stored.bnn_digest != stored.baseline.version.bnn_digest

    next(weeks)
    assert accept(site, "an engineer").version
    retrained, _ = next(weeks)
    monitor = Monitor(site, load_predictors(site), Grid(PERIOD_NS, 0))
    results = monitor.feed(*altered(week(10), lambda values: values - 0.03, "gnss.z"))
    assert retrained.promoted
    assert not [each for each in monitor.active_alarms if each.rule == "unexpected-shape"]
    estimates = results.estimates[0]
    assert np.nanmean(estimates.parts["bnn"] - estimates.value_m) == pytest.approx(0, abs=0.002)


def gap_alarms(site, blocks):
    monitor = Monitor(site, load_predictors(site), Grid(PERIOD_NS, 0))
    return [each.event for each in monitor.feed(*blocks).alarms if each.rule == "unexpected-shape"]


def test_a_changed_sensor_costs_the_baseline_only_if_that_was_learned_from_it_and_says_so(site):
    text, files = site.path.read_text(), logged(site, week(6, sag_m=0.03), site.folder / "sagged")
    site.path.write_text(text.replace('kind = "accelerometer"', 'kind = "accelerometer"\nsign = -1'))
    assert "keeps its earlier BNN" in train(load_site(site.folder), files).notes[-1]
    site.path.write_text(text.replace('kind = "gnss"', 'kind = "gnss"\ngain = 1.01'))
    assert "has lost its baseline" in train(load_site(site.folder), files).notes[-1]


def test_training_afresh_on_a_sagged_bridge_leaves_the_alarm_until_a_person_accepts_it(site):
    trained = train(site, logged(site, week(6, sag_m=0.03), site.folder / "sagged"))
    assert "twin accept" in trained.notes[-1]
    assert gap_alarms(site, week(7, sag_m=0.03)) == ["raised"]
    accept(site, "an engineer")
    assert gap_alarms(site, week(7, sag_m=0.03)) == []


def test_a_forming_baseline_takes_nothing_from_months_later(tmp_path):
    site = made.write_site(tmp_path, *SENSORS)
    assert a_pass(site, week(0)).promoted
    first = load_predictors(site).baseline.version.bnn_digest
    a_pass(site, week(20, sag_m=0.008))
    assert load_predictors(site).baseline.version.bnn_digest == first


def test_a_forming_baseline_takes_nothing_from_a_step_whose_alarm_has_yet_to_come(tmp_path):
    site = made.write_site(tmp_path, *SENSORS)
    a_pass(site, week(0))
    (block,) = week(1)
    block.values[-100:, 0] -= 0.03
    a_pass(site, [block])
    (baseline,) = load_predictors(site).baseline.bnns
    assert block.time_ns[0] < baseline.metadata.replay_buffer.time_ns[-1] < block.time_ns[-100]


def test_a_first_pass_over_months_takes_only_their_first_weeks_for_the_baseline(tmp_path):
    site = made.write_site(tmp_path, *SENSORS)
    months = sagging(week(0, 16), ["gnss.z"], 0.03, ONSET_NS + 2 * WEEK_NS, ONSET_NS + 3 * WEEK_NS)
    a_pass(site, months)
    assert gap_alarms(site, week(16, sag_m=0.03)) == ["raised"]


def test_a_step_within_the_first_records_does_not_become_the_baseline(tmp_path):
    site, onset_ns = made.write_site(tmp_path, *SENSORS), made.START_NS + 3 * WEEK_NS // 7
    first, later = (sagging(week(each), ["gnss.z"], 0.02, onset_ns, onset_ns + 1) for each in (0, 1))
    assert "twin accept" in " ".join(a_pass(site, first).notes)
    assert gap_alarms(site, later) == ["raised"]
    assert gap_alarms(site, week(1)) == []

    assert not load_predictors(site).bnns  # the gate refused it, so there is only the baseline to accept
    accept(site, "an engineer")
    assert gap_alarms(site, later) == []
    assert a_pass(site, later).promoted
    estimates = Monitor(site, load_predictors(site), Grid(PERIOD_NS, 0)).feed(*later).estimates[0]
    assert np.nanmean(estimates.parts["bnn"] - estimates.value_m) == pytest.approx(0, abs=0.002)


def test_no_bnn_learns_under_a_structural_alarm(site):
    with database.writing(site.folder) as book:
        alarm = ChangeAlarm(0, ONSET_NS, ONSET_NS, "warning", 0.02, "deck", "It has softened.")
        book.put_alarm(alarm, ["frequencies"])
    result = a_pass(site, better())
    assert (result.promoted, result.alarm) == (False, "It has softened.")
    with service.service(site) as (_, station):
        until(lambda: "It has softened." in [each.message for each in station.store.events()])


def test_the_baseline_forms_in_the_first_weeks_even_if_the_gate_refuses_them(tmp_path, monkeypatch):
    site = made.write_site(tmp_path, *SENSORS)
    assert a_pass(site, week(0)).promoted
    first = load_predictors(site)
    monkeypatch.setattr(gate, "rejection_reason", lambda *_: "No.")
    assert not a_pass(site, week(1, 3)).promoted
    formed = load_predictors(site)
    assert (first.baseline.acceptance.is_forming, formed.baseline.acceptance.is_forming) == (True, False)
    assert formed.bnn_digest == first.bnn_digest != formed.baseline.version.bnn_digest
