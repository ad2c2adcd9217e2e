"""What the operator is told when the bridge moves, and when a sensor only says so."""

import numpy as np
import pytest

from streams.block import SECOND_NS, Block
from testbed.alarms import REST, Rig, missing, path, rule, sensor
from testbed.planted_events import Trials
from testbed.population.cache import Cache
from testbed.synthetic_site import START_NS

ACCELEROMETERS = [sensor(f"acc-{number}") for number in range(3)]
SHOCK = rule("rms-acceleration", unit="m/s2", warning=0.3, window_s=2)
SAG = rule("displacement", unit="mm", warning=100)
TIME_S = np.arange(60 * 200) / 200


def shaken(folder, added):
    """Three accelerometers at 200 Hz, with `added` (samples, 3) on top of a slight vibration."""
    rig, rng = Rig(folder, *ACCELEROMETERS, SHOCK), np.random.default_rng(0)
    values = added + 0.02 * np.sin(19 * TIME_S)[:, None] + rng.normal(0, 1e-3, added.shape)
    names = tuple(channel.name for channel in rig.site.channels)
    rig.keep(rig.monitor.feed(Block(names, START_NS + np.round(TIME_S * SECOND_NS).astype(int), values)))
    return rig.keep(rig.monitor.finish())


def ringing(from_s, hz):
    since_s = np.maximum(TIME_S - from_s, 0)[:, None]
    return 2 * np.sin(2 * np.pi * hz * since_s) * np.exp(-since_s / 2)


def blamed(rig):
    return {change.sensor for change in rig.all("health") if change.state == "faulty"}


def largest(rig):
    return max(period.high.max() for period in rig.all("statistics") if period.of == "channels")


@pytest.mark.parametrize("size", [0.7, 30])
def test_a_glitch_in_one_accelerometer_is_named_and_is_neither_an_alarm_nor_a_peak(tmp_path, size):
    noise = np.random.default_rng(1).normal(0, size, len(TIME_S))
    rig = shaken(tmp_path, np.outer(noise * (np.abs(TIME_S - 40.5) < 0.5), [1, 0, 0]))
    assert (rig.history, blamed(rig)) == ([], {"acc-0"})
    assert largest(rig) < 0.1


@pytest.mark.parametrize("hz", [3, 40])
def test_a_blow_that_the_others_feel_a_little_is_kept_whole(tmp_path, hz):
    rig = shaken(tmp_path, ringing(40, hz) * [1, 0.15, 0.1])
    assert (rig.history[0], blamed(rig)) == ((40, "raised", "warning"), set())
    assert largest(rig) > 1.8


def test_a_span_that_rings_by_itself_is_believed_from_its_first_ringing_on(tmp_path):
    rig = shaken(tmp_path, (ringing(15, 7) / 2 + ringing(50, 7)) * [1, 0, 0])
    assert (rig.history, blamed(rig)) == ([(50, "raised", "warning")], set())
    assert largest(rig) > 1.8


def test_a_series_that_lacks_a_quarter_of_its_readings_is_named_and_still_watched(tmp_path):
    def sag(time_s):
        return np.where(time_s % 11 < 2.86, np.nan, path((400, 0), (420, -0.2))(time_s))

    rig = Rig(tmp_path, sensor("laser", extra="zero = 0"), sensor("acc"), SAG).play(430, {"laser.z": sag})
    messages = {alarm.rule: alarm.message for alarm in rig.monitor.active_alarms}
    assert "Many of its readings are missing" in messages["sensor-fault"]
    assert "displacement" in messages


@pytest.mark.parametrize(("gap_s", "step_m"), [(1, 0.15), (4, -0.4)])
def test_a_wrong_fix_after_a_gap_blames_the_receiver_and_raises_no_sag(tmp_path, gap_s, step_m):
    rig = Rig(tmp_path, sensor("gnss", extra="zero = 0"), sensor("acc", point="gnss"), SAG)
    rig.play(110, {"gnss.z": missing(path((69.9, 0), (70, step_m)), 70 - gap_s, 70), "acc.z": REST})
    assert ({event.rule for event in rig.events}, blamed(rig)) == ({"sensor-fault"}, {"gnss"})
    assert "displacement" in rig.monitor.unarmed


def test_a_clock_that_is_off_is_reported_with_its_offset(tmp_path):
    hz, phase = np.random.default_rng(0).uniform([[0.2], [0]], [[0.6], [2 * np.pi]], (2, 30))

    def swing(time_s, derivative=0):
        omega = 2 * np.pi * hz
        return np.sin(np.outer(time_s, omega) + phase + derivative * np.pi / 2) @ (0.01 * omega**derivative)

    rig = Rig(tmp_path, sensor("gnss"), sensor("acc", point="gnss"))
    rig.play(150, {"gnss.z": swing, "acc.z": lambda time_s: swing(time_s + 7, 2)})
    (alarm,) = rig.monitor.active_alarms
    assert "Its clock is 7.0 s behind that of gnss" in alarm.message


def test_on_a_footbridge_a_drifting_gauge_raises_nothing_and_an_overload_does(tmp_path):
    trials = Trials(11, Cache(tmp_path), tmp_path / "site")
    drift, overload = trials.fault("drift"), trials.event("overload")
    assert (drift.raised, drift.blamed) == (set(), {drift.detail})
    assert (overload.raised, overload.blamed) == ({"sag"}, set())


def test_a_settlement_in_a_span_without_a_position_sensor_blames_no_gauge_and_is_not_hidden(tmp_path):
    outcome = Trials(1021, Cache(tmp_path), tmp_path / "site").event("settlement")
    assert not outcome.blamed
    assert "sag" in outcome.not_armed
    assert outcome.wrong_s <= 2


def test_glitches_in_a_row_do_not_pass_for_a_span_that_rings(tmp_path):
    begins_s = np.r_[20, np.arange(30, 36, 0.4), 50]
    in_glitch = (np.abs(TIME_S[:, None] - begins_s) < 0.05).any(axis=1)
    rig = shaken(
        tmp_path, np.outer(np.random.default_rng(1).normal(0, 10, len(TIME_S)) * in_glitch, [1, 0, 0])
    )
    assert (rig.history, blamed(rig)) == ([], {"acc-0"})


def test_a_knock_that_strong_vibration_hides_is_named(tmp_path):
    rig = shaken(tmp_path, np.sin(15 * TIME_S)[:, None] + np.outer(TIME_S > 30, [0.6, 0, 0]))
    assert blamed(rig) == {"acc-0"}


def test_a_long_glitch_does_not_make_the_next_one_believed(tmp_path):
    in_glitch = (np.abs(TIME_S - 17) < 2) | (np.abs(TIME_S - 55.5) < 0.5)
    rig = shaken(
        tmp_path, np.outer(np.random.default_rng(1).normal(0, 3, len(TIME_S)) * in_glitch, [1, 0, 0])
    )
    assert any(
        each.state == "faulty" and each.time_ns > START_NS + 55 * SECOND_NS for each in rig.all("health")
    )


def test_a_reading_that_nothing_can_confirm_raises_its_rule_and_is_marked(tmp_path):
    limit = rule("reading", sensors="laser", unit="mm", warning=100)
    rig = Rig(tmp_path, sensor("laser", extra="zero = 0"), limit).play(
        30, {"laser.z": path((19.9, 0), (20, 0.2))}
    )
    assert "Caveat: unconfirmed" in rig.events[0].message
