"""Passes on a site with no model, whose midspan falls 4 mm for each °C, and what follows from them."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from streams.block import SECOND_NS, Block
from streams.grid import Grid
from tests.commands import twin
from tests.servers import until
from tests.twin import made_up_site as made
from tests.twin.retraining.rig import WEEK_NS, altered, logged, sagging, weekly
from tests.twin.service import rig
from twin import predictors
from twin.errors import SiteError
from twin.intake import to_channels, to_columns
from twin.jobs.accept import accept
from twin.jobs.retrain import retrain
from twin.jobs.track import Tracked
from twin.jobs.train import train
from twin.learning.course import Course
from twin.monitor import Monitor
from twin.predictors import Predictor, load_predictors
from twin.progress import quietly
from twin.retraining import evidence, gate, versions
from twin.retraining.ledger import Ledger
from twin.retraining.provenance import Contest
from twin.service import steward
from twin.site_file import load_site
from twin.statistics import PERIOD_NS
from twin.store import Store
from twin.tracking import Alarm, Standing, logbook

pytest.importorskip("torch")

SENSORS = (made.ACCELEROMETER, made.SURVEYED_GNSS, made.WEATHER)
NO_MODES = Tracked(0, [], [], Standing(), [])
ONSET_NS = made.START_NS + 4 * WEEK_NS


def week(number, count=1, sag_m=0.0):
    """Ten-minute means. The sag has all come by the end of the week after `ONSET_NS`."""
    time_ns = made.START_NS + np.arange(number * WEEK_NS, (number + count) * WEEK_NS, PERIOD_NS)
    days = (time_ns - made.START_NS) / (86_400 * SECOND_NS)
    air_c = 15 + 5 * np.sin(2 * np.pi * days) + 3 * np.sin(days)
    height_m = -0.004 * (air_c - 15) + np.random.default_rng(number).normal(0, 0.003, len(days))
    blocks = [Block(("gnss.z", "air.temperature"), time_ns, np.column_stack([height_m, air_c]))]
    return sagging(blocks, ["gnss.z"], sag_m, ONSET_NS, ONSET_NS + WEEK_NS)


def a_pass(site, blocks):
    return retrain(site, logged(site, blocks, site.folder / f"records-{len(Ledger(site.folder).history())}"))


@pytest.fixture(scope="module")
def begun(tmp_path_factory):
    site = made.write_site(tmp_path_factory.mktemp("begun"), *SENSORS)
    assert a_pass(site, week(0, 4)).promoted
    return site.folder


@pytest.fixture
def site(begun, tmp_path):
    """With version 0001, from its first four weeks."""
    return load_site(shutil.copytree(begun, tmp_path / "site"))


def better():
    """A week that a new BNN follows better, and that raises no alarm."""
    return altered(week(4), lambda values: values - 0.008, "gnss.z")


def copied(site):
    return predictors.store_predictors(site, load_predictors(site))


def test_a_sag_is_not_learned_away_and_its_alarm_ends_when_a_person_accepts_it(site):
    ramp = sagging(week(4, 6), ["gnss.z"], 0.03, ONSET_NS, ONSET_NS + 4 * WEEK_NS)
    weeks = weekly(site, ramp, ONSET_NS, 6, site.folder)
    passes, results = zip(*(next(weeks) for _ in range(4)), strict=True)
    assert passes[0].promoted
    assert "learns nothing from under the alarm" in passes[3].notes[-1]
    assert not passes[3].promoted
    events = [each.event for its in results for each in its.alarms if each.rule == "unexpected-shape"]
    assert events == ["raised"]
    stored, last = load_predictors(site), results[3].estimates[-1]
    assert stored.acceptance.version == "0001" != last.version
    assert stored.bnn_digest != stored.as_accepted.bnn_digest

    next(weeks)
    assert accept(site, "an engineer").version
    retrained, _ = next(weeks)
    monitor = Monitor(site, load_predictors(site), Grid(PERIOD_NS, 0))
    results = monitor.feed(*altered(week(10), lambda values: values - 0.03, "gnss.z"))
    assert retrained.promoted
    assert not [each for each in monitor.active_alarms if each.rule == "unexpected-shape"]
    estimates = results.estimates[0]
    assert np.nanmean(estimates.parts_m["bnn"] - estimates.value_m) == pytest.approx(0, abs=0.002)


def gap_alarms(site, blocks):
    monitor = Monitor(site, load_predictors(site), Grid(PERIOD_NS, 0))
    return [each.event for each in monitor.feed(*blocks).alarms if each.rule == "unexpected-shape"]


def test_training_afresh_on_a_sagged_bridge_leaves_the_alarm_until_a_person_accepts_it(site):
    trained = train(site, logged(site, week(6, sag_m=0.03), site.folder / "sagged"))
    assert "twin accept" in trained.notes[-1]
    assert gap_alarms(site, week(7, sag_m=0.03)) == ["raised"]
    accept(site, "an engineer")
    assert gap_alarms(site, week(7, sag_m=0.03)) == []


def test_a_young_baseline_takes_nothing_from_months_later(tmp_path):
    site = made.write_site(tmp_path, *SENSORS)
    assert a_pass(site, week(0)).promoted
    first = load_predictors(site).as_accepted.bnn_digest
    a_pass(site, week(20, sag_m=0.008))
    assert load_predictors(site).as_accepted.bnn_digest == first


def test_a_young_baseline_takes_nothing_from_a_step_whose_alarm_has_yet_to_come(tmp_path):
    site = made.write_site(tmp_path, *SENSORS)
    a_pass(site, week(0))
    (block,) = week(1)
    block.values[-100:, 0] -= 0.03
    a_pass(site, [block])
    (baseline,) = load_predictors(site).accepted_bnns
    assert block.time_ns[0] < baseline.card.memory.time_ns[-1] < block.time_ns[-100]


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
    assert np.nanmean(estimates.parts_m["bnn"] - estimates.value_m) == pytest.approx(0, abs=0.002)


def test_no_bnn_learns_under_a_structural_alarm(site):
    with logbook.writing(site.folder) as book:
        book.put_alarm(Alarm(0, ONSET_NS, ONSET_NS, "warning", 0.02, "deck", "It has softened."))
    result = a_pass(site, better())
    assert (result.promoted, result.alarm) == (False, "It has softened.")
    with rig.service(site) as (_, station):
        until(lambda: "It has softened." in [each.message for each in station.store.events()])


@pytest.mark.parametrize(
    ("channel", "change", "reason"),
    [
        (
            "gnss.z",
            lambda values: 1.6 * values,
            "gnss.z or a wind or weather sensor is mis-scaled: it reads about 1.6",
        ),
        ("gnss.z", lambda values: 1e4 * values, "gnss.z is dead or mis-scaled"),
        ("air.temperature", lambda values: 1.8 * values + 32, "mis-scaled: it reads about 0.5"),
        ("air.temperature", lambda values: 0 * values, "air.temperature is dead"),
        ("gnss.z", lambda values: np.nan * values, "gnss.z is dead"),
    ],
)
def test_a_bad_sensor_is_refused_with_the_reason(site, channel, change, reason):
    result = a_pass(site, altered(week(4), change, channel))
    assert not result.promoted
    assert reason in result.reason
    assert Ledger(site.folder).versions() == ["0001"]


def test_an_accelerometer_is_held_against_the_gnss_beside_it_and_can_be_left_out(site):
    logger = made.as_block(made.record(300))
    blocks = altered(
        [to_channels(site, logger, [each]) for each in site.sensors[:2]], lambda g: 1.5 * g, "acc.z"
    )
    assert "acc.z or gnss.z is mis-scaled: it reads about 1." in a_pass(site, blocks).reason
    site = made.write_site(site.folder, *SENSORS, '[retrain]\nwithout = ["acc"]')
    assert evidence.from_files(
        site, [site.folder / "records-1"], load_predictors(site), quietly
    ).channels == {"gnss.z"}


@pytest.mark.parametrize(
    ("measured", "simulated", "objection"),
    [
        ([0.99], [1.01, 0.99], None),
        ([1.0], [0.5], "no better"),
        ([0.9], [1.05, 1.0], "worse in the simulated extremes"),
        ([0.9], [1.15, 0.7], "worse in one contest"),
        ([0.5, 1.2], [], "worse in one contest"),
        ([np.nan], [], "not numbers"),
        ([], [0.5], "too few readings"),
    ],
)
def test_the_gates_rule(measured, simulated, objection):
    contests = [
        Contest(name="", is_simulated=ratios is simulated, current_m=1, candidate_m=ratio)
        for ratios in (measured, simulated)
        for ratio in ratios
    ]
    found = gate.objection(contests)
    assert objection in found if objection else found is None


@pytest.mark.parametrize(("ratio", "is_chance"), [(0.97, True), (0.9, False)])
def test_a_gain_must_exceed_its_doubt_and_a_tie_in_another_contest_does_not_dilute_it(ratio, is_chance):
    tie = Contest(name="", is_simulated=False, current_m=1, candidate_m=1)
    contests = [tie, tie.model_copy(update={"candidate_m": ratio, "doubt": 0.03})]
    assert gate.objection(contests, has_changed=True) is None
    found = gate.objection(contests)
    assert "may be chance" in found if is_chance else found is None


@pytest.mark.parametrize(("ratios", "stands"), [([0.9], 0.9), ([2, 0.9, 1.0], 1.0), ([2, 0.9, 1.5], 1.5)])
def test_a_loss_on_one_simulated_bridge_stands_only_if_another_bears_it_out(monkeypatch, ratios, stands):
    bridges = SimpleNamespace(layout=SimpleNamespace(solve=lambda seed: ratios[seed[1]]))
    contest = partial(Contest, name="storm", is_simulated=True, current_m=1)
    monkeypatch.setattr(gate, "_on_bridge", lambda *given: [contest(candidate_m=given[-1])])
    assert gate._on_extremes(None, bridges, None, (), True) == [contest(candidate_m=stands)]


def test_what_is_held_out_teaches_nothing(site):
    """The bridge moves only in the held-out days, so a candidate that had seen them would win."""
    blocks = week(4)
    blocks[0].values[3 * len(blocks[0]) // 4 :, 0] += 0.008
    blocks[0].values[: 3 * len(blocks[0]) // 4, 0] -= 0.004
    assert not a_pass(site, blocks).promoted


def test_a_full_disk_or_a_corrupt_model_leaves_the_old_version_and_the_next_pass_succeeds(site):
    write, bnn, ledger = predictors._write, Course.bnn, Ledger(site.folder)

    def fill_the_disk(path, content):
        write(path, content[:10])
        raise OSError(errno.ENOSPC, "No space left on device")

    def export_rubbish(course, *records):
        bnn(course, *records)
        course.trained.predictors[0] = Predictor(course.trained.predictors[0].card, b"rubbish")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(predictors, "_write", fill_the_disk)
        with pytest.raises(OSError, match="No space"):
            a_pass(site, better())
        assert (ledger.last_pass().event, ledger.versions()) == ("failed", ["0001"])
        patch.setattr(
            predictors,
            "_write",
            lambda path, whole: write(path, whole[: -9 if "onnx" in path.name else None]),
        )
        assert "corrupt" in a_pass(site, better()).reason
        patch.setattr(Course, "bnn", export_rubbish)
        assert "corrupt" in a_pass(site, better()).reason
    assert ledger.current == "0001"
    assert a_pass(site, better()).promoted

    (ledger.folder / ledger.current / "bnn-measured.onnx").write_bytes(b"")
    result = a_pass(site, better())
    assert result.promoted
    assert "damaged, so 0001 is back in use" in result.notes[0]


HALF_WRITTEN = """
import fcntl, pathlib, sys
folder = pathlib.Path(sys.argv[1])
locks = [open(folder / name, "a") for name in (".retraining", ".writing")]
for each in locks:
    fcntl.flock(each, fcntl.LOCK_EX)
(folder / ".partial").mkdir()
(folder / ".partial/manifest.json").write_text("{")
with open(folder / "history.jsonl", "a") as file:
    file.write('{"event": "prom')
print(flush=True)
sys.stdin.read()
"""


def test_two_passes_cannot_overlap_and_one_that_is_killed_holds_up_none(site):
    command = [sys.executable, "-c", HALF_WRITTEN, site.folder / "predictors"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with pytest.raises(SiteError, match="already being retrained"):
            retrain(site)
        other.kill()
    report = json.loads(twin("retrain", site.folder, *logged(site, better(), site.folder / "week"), "--json"))
    assert (report["promoted"], report["version"]) == (True, "0002")
    assert Ledger(site.folder).last_pass().reason == report["reason"]


def test_a_pin_holds_through_retraining_and_rollbacks_go_further_back_each_time(site):
    twin("versions pin", site.folder)
    result = a_pass(site, better())
    assert (result.promoted, result.candidate) == (False, "0002")
    assert "0001 is pinned" in result.reason
    assert "slow displacement" in twin("versions compare", site.folder, 2)
    twin("versions unpin", site.folder)
    twin("versions promote", site.folder, 2, "--note", "[checked]")
    copied(site)
    assert [versions.roll_back(site) for _ in range(2)] == ["0002", "0001"]
    with pytest.raises(SiteError, match="no sound version"):
        versions.roll_back(site)
    with pytest.raises(SiteError, match="from 0001 to 0003"):
        versions.promote(site, "../7")
    listed = json.loads(twin("versions list", site.folder, "--json"))["versions"]
    assert [each["is_current"] for each in listed] == [True, False, False]
    assert listed[1]["provenance"]["learned"]["end_ns"] < listed[1]["provenance"]["held_out"]["start_ns"]
    assert "[checked]" in twin("versions history", site.folder)


def archive(site, first_means_off_m=0.0):
    store, (block,) = Store(site), better()
    store.write_raw(site.sensors[1:], to_columns(site, block, site.sensors))
    block.values[:50, 0] += first_means_off_m  # as an earlier site file made them
    store.write(Monitor(site, predictors.PredictorSet(), Grid(PERIOD_NS, 0)).feed(block))
    store.commit()


@pytest.mark.parametrize("most_windows", [30, 0], ids=["whole", "as means"])
def test_a_pass_learns_from_what_is_new_in_the_archive(site, monkeypatch, most_windows):
    monkeypatch.setattr(evidence, "_MOST_WINDOWS", most_windows)
    monkeypatch.setattr("twin.jobs.retrain.track", lambda *_, **__: NO_MODES)  # which means cannot show
    assert retrain(site).reason == "There are no new records to learn from."
    archive(site)
    assert retrain(site).promoted
    made_of = versions.describe(site).provenance
    assert made_of.sources == ("archive",)
    following = evidence.from_archive(site, load_predictors(site), quietly)
    assert (following.swing is None) == bool(most_windows)
    assert following.slow.time_ns[following.is_lesson][0] >= made_of.held_out.start_ns


def test_means_from_before_a_change_of_zero_are_left_out(site, monkeypatch):
    monkeypatch.setattr(evidence, "_MOST_WINDOWS", 0)
    archive(site, first_means_off_m=0.5)
    assert (
        np.nanmax(evidence.from_archive(site, load_predictors(site), quietly).slow.columns(["gnss.z"])) < 0.1
    )


def test_the_service_follows_versions_refuses_a_damaged_one_and_its_journal_repeats_that(site, monkeypatch):
    monkeypatch.setattr(steward, "FOLLOW_S", 0.02)
    logger, seconds = made.as_block(made.record(60).select("time", "Acc", "Height")), iter(range(0, 60, 2))

    def shows(station, version):
        rig.post(url, rig.message(logger, start_s := next(seconds), start_s + 2))
        return version in station.store.estimates()["version"]

    def is_wanted(station, version):
        return until(lambda: station._keeper.engine.wanted == version)

    with rig.service(site) as (url, station):
        until(lambda: shows(station, "0001"))
        is_wanted(station, copied(site))
        until(lambda: shows(station, "0002"))
        damaged = predictors.write_version(site, stored := load_predictors(site), stored.provenance)
        (site.folder / "predictors" / damaged / "bnn-measured.onnx").write_bytes(b"")
        (site.folder / "predictors/current").write_text(damaged)
        until(lambda: any("so 0002 runs on" in each.message for each in station.store.events()))
    with rig.service(site) as (url, station):
        shows(station, "0002")
    versions.promote(site, "1")
    with rig.service(site) as (url, station):
        is_wanted(station, "0001")
        shows(station, "")
        shows(station, "")
    live = Store(site).estimates().filter(delay_s=Store(site).estimates()["delay_s"].min())
    assert live["version"].rle().struct.field("value").to_list() == ["0001", "0002", "0001"]
    assert live["time"].diff().drop_nulls().n_unique() == 1
    assert rig.estimate_table(rig.journal_results(site)).equals(Store(site).estimates().sort("time"))


def test_the_service_starts_a_due_pass_at_low_priority_and_notes_that_it_was_killed(site, monkeypatch):
    monkeypatch.setattr(steward, "SCHEDULE_S", 0.02)
    monkeypatch.setattr(steward, "FOLLOW_S", 0.02)
    ledger, children, start = Ledger(site.folder), [], subprocess.Popen
    ledger.note(ledger.last_pass().model_copy(update={"time_ns": made.START_NS}))
    monkeypatch.setattr(
        subprocess, "Popen", lambda *args, **more: children.append(start(*args, **more)) or children[-1]
    )
    with rig.service(site) as (_, station):
        until(lambda: children and os.getpriority(os.PRIO_PROCESS, children[0].pid) == 19)
        children[0].send_signal(signal.SIGKILL)
        until(lambda: any("killed by signal 9" in each.message for each in station.store.events()))
    assert (len(children), ledger.current) == (1, "0001")


def test_the_baseline_forms_in_the_first_weeks_even_if_the_gate_refuses_them(tmp_path, monkeypatch):
    site = made.write_site(tmp_path, *SENSORS)
    assert a_pass(site, week(0)).promoted
    first = load_predictors(site)
    monkeypatch.setattr(gate, "objection", lambda *_: "No.")
    assert not a_pass(site, week(1, 3)).promoted
    formed = load_predictors(site)
    assert (first.acceptance.is_forming, formed.acceptance.is_forming) == (True, False)
    assert formed.bnn_digest == first.bnn_digest != formed.as_accepted.bnn_digest
