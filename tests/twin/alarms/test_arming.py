"""A rule says that it is not armed whenever it could not tell that its limit is passed, and only then."""

import numpy as np
import pytest

from testbed.alarms import REST, Rig, missing, path, rule, seconds, sensor
from twin.config.notify import Webhook

RULES = {
    "displacement": ("laser", "z", rule("displacement", name="own", unit="mm", warning=100)),
    "rms": ("acc", "z", rule("rms-acceleration", name="own", unit="m/s2", warning=1, window_s=4)),
    "earthquake": ("acc", "y", rule("earthquake", name="own", unit="m/s2", warning=1)),
    "gust": ("wind", "y", rule("gust", name="own", unit="m/s", warning=20)),
}
NOISY = sensor("gnss", extra="zero = 0\nnoise = 0.045")  # Multipath alone makes its interval ± 61 mm.


@pytest.mark.parametrize("kind", RULES)
def test_a_rule_is_not_armed_while_its_sensor_is_out(tmp_path, kind):
    name, axis, limit = RULES[kind]
    others = sensor("laser-2", "x") if kind != "displacement" else sensor("acc-2", "x", point="laser")
    rig = Rig(
        tmp_path, sensor(name, axis), others, limit.replace("\n", '\naxes = "z"\n', kind == "displacement")
    )
    signals = {f"{name}.{axis}": missing(REST, 20, 50)}
    assert name in rig.play(45, signals).monitor.unarmed["own"] or kind == "earthquake"
    assert not rig.play(100, signals).monitor.unarmed
    (lost_s, _, lost), (back_s, _, back) = rig.arming
    assert (lost, back) == ("not-armed", "armed")
    assert 22 <= lost_s <= 26
    assert 79 <= back_s <= 83


def test_a_poor_link_makes_one_event_and_a_dropout_none(tmp_path):
    def arming(outage_s):
        def signal(time_s):
            return np.where((time_s > 15) & (time_s % 20 < outage_s), np.nan, 0)

        rig = Rig(tmp_path, sensor("laser"), RULES["displacement"][2])
        return [event for *_, event in rig.play(100, {"laser.z": signal}).arming]

    assert (arming(1), arming(8)) == ([], ["not-armed"])


@pytest.mark.parametrize("ticks", [[500], [31, 45, 61, 500]])
def test_a_silent_site_disarms_its_rules_whatever_the_ticks(tmp_path, ticks):
    rig = Rig(tmp_path, sensor("laser"), rule("displacement", unit="mm", warning=100, on_delay_s=25)).play(20)
    for until_s in ticks:
        rig.wait(until_s)
    assert rig.arming == [(45, "displacement", "not-armed")]


def test_a_limit_inside_a_wide_interval_is_told_to_every_recipient(tmp_path):
    def played(warning):
        rig = Rig(tmp_path, NOISY, rule("displacement", unit="mm", warning=warning))
        return rig.play(30, {"gnss.z": path((0, 0.026))})

    assert not played(150).all("alarms")
    rig = played(50)
    (event,) = rig.all("alarms")
    assert (event.event, event.subject, seconds(event.time_ns)) == ("not-armed", "gnss", 12)
    assert "error bar is too wide" in rig.monitor.unarmed["displacement"]
    assert Webhook(name="duty", url="https://example.org", level="critical").wants(event)


def test_a_brief_doubt_is_told_unless_the_alarm_follows(tmp_path):
    def events(peak_m, cuts=(60,)):
        rig = Rig(tmp_path, NOISY, rule("displacement", unit="mm", warning=200))
        whole = rig.block(0, 60, {"gnss.z": path((20, 0), (26, peak_m), (32, 0))})
        for start_s, end_s in zip((0, *cuts), cuts, strict=False):
            rig.keep(rig.monitor.feed(whole.rows(slice(10 * start_s, 10 * end_s))))
        return rig.all("alarms")

    assert [event.event for event in events(0.22)] == ["not-armed"]
    assert [event.event for event in events(0.5)] == ["raised"]
    assert events(0.22) == events(0.22, range(1, 61))


def test_a_narrow_interval_about_the_limit_is_armed(tmp_path):
    rig = Rig(tmp_path, sensor("laser"), rule("displacement", unit="mm", warning=100))
    assert not rig.play(40, {"laser.z": path((0, 0.0997))}).arming


def test_a_record_too_short_for_a_rule_says_so(tmp_path):
    rig = Rig(tmp_path, sensor("acc"), rule("rms-acceleration", unit="m/s2", warning=1)).play(30)
    assert not rig.arming
    (event,) = rig.monitor.finish().alarms
    assert "the record ended before the rule had a value" in event.message


def test_accelerometers_alone_cannot_watch_a_total_displacement(tmp_path):
    rules = [
        rule("displacement", name=part, part=part, unit="mm", warning=99) for part in ("total", "dynamic")
    ]
    assert Rig(tmp_path, sensor("acc"), *rules).play(100).arming == [(0, "total", "not-armed")]


def test_rules_of_one_name_give_one_notice_of_one_outage(tmp_path):
    rules = [
        rule("displacement", name="own", points=name, unit="mm", warning=100) for name in ("laser", "gnss")
    ]
    rig = Rig(tmp_path, sensor("laser"), sensor("gnss", extra="zero = 0"), sensor("acc"), *rules)
    rig.play(80, {"laser.z": missing(REST, 20, 30), "gnss.z": missing(REST, 21, 30)})
    assert [event for *_, event in rig.arming] == ["not-armed", "armed"]


@pytest.mark.parametrize(("outage_s", "told"), [(8, False), (20, True)])
def test_an_outage_that_is_short_beside_the_window_is_not_told(tmp_path, outage_s, told):
    rig = Rig(
        tmp_path,
        sensor("acc"),
        sensor("laser"),
        rule("rms-acceleration", unit="m/s2", warning=1, window_s=200),
    )
    assert bool(rig.play(160, {"acc.z": missing(REST, 120, 120 + outage_s)}).arming) == told


@pytest.mark.parametrize("outage_s", [4, 25])  # The wind is held through one, and the rows stop in the other.
def test_an_outage_of_the_whole_site_is_sent_once_and_that_of_one_sensor_for_each_rule(tmp_path, outage_s):
    def played(signals, cuts):
        rules = [
            rule("displacement", name=name, points="laser", unit="mm", warning=100)
            for name in ("first", "second")
        ]
        rig = Rig(tmp_path, sensor("laser"), sensor("acc"), sensor("wind", "y"), *rules)
        whole = rig.block(0, 100, dict.fromkeys(signals, missing(REST, 20, 20 + outage_s)))
        for start_s, end_s in zip((0, *cuts), cuts, strict=False):
            rig.keep(rig.monitor.feed(whole.rows(slice(10 * start_s, 10 * end_s))))
        return rig.all("alarms")

    def sent(events, **keys):
        recipient = Webhook(name="duty", url="https://example.org", **keys)
        return [(event.rule, event.event) for event in events if recipient.wants(event)]

    events = played(["laser.z", "acc.z", "wind.y"], [100])
    assert events == played(["laser.z", "acc.z", "wind.y"], range(1, 101))
    assert sent(events) == [("first", "not-armed"), ("first", "armed")]
    assert "Most of the site's sensors were not reporting" in events[0].message
    assert sent(events, rules="second") == [("second", "not-armed"), ("second", "armed")]
    assert len(sent(played(["laser.z"], [100]))) == 4
