"""What ISA-18.2 asks of an alarm that has returned to normal, of its message, and of a shelf."""

import re

import numpy as np
import pytest

from testbed.alarms import Rig, rule, seconds, sensor
from twin.config.notify import Webhook
from twin.errors import SiteError
from twin.results import OperatorAction

LIMITS = {"name": "sag", "unit": "mm", "notice": 100, "warning": 200, "critical": 300, "off_delay_s": 5}


def sagging(folder):
    return Rig(folder, sensor("laser"), rule("displacement", **LIMITS))


def hump(peak_m, start_s=0):
    return {
        "laser.z": lambda time_s: peak_m * np.sin(np.pi * np.clip((time_s - start_s - 5) / 30, 0, 1)) ** 2
    }


def act(rig, action, **more):
    return rig.keep(rig.monitor.act(OperatorAction(action, "sag", "night shift", **more))).results[-1].alarms


def reached_mm(message):
    return float(re.search(r"reached (\S+) mm", message)[1])


def test_a_warning_that_clears_unseen_is_listed_until_it_is_acknowledged(tmp_path):
    saved = sagging(tmp_path).play(50, hump(0.26)).monitor.save()
    rig = sagging(tmp_path)
    rig.monitor.restore(saved)
    (alarm,) = rig.monitor.active_alarms
    assert (alarm.level, alarm.stands, alarm.stale, seconds(alarm.cleared_ns)) == (
        "warning",
        False,
        False,
        34,
    )
    assert not act(rig, "shelve")
    (event,) = act(rig, "acknowledge", event_id=alarm.event_id)
    assert (event.event, event.level, event.alarm_id) == ("acknowledged", "warning", alarm.alarm_id)
    assert not rig.monitor.active_alarms


def test_an_acknowledgement_needs_a_name(tmp_path):
    monitor = sagging(tmp_path).play(23, hump(0.26)).monitor
    with pytest.raises(SiteError, match="needs a name"):
        monitor.act(OperatorAction("acknowledge", "sag", " "))
    assert monitor.act(OperatorAction("acknowledge", "sag"), is_recorded=True).alarms


def test_a_notice_and_an_acknowledged_alarm_leave_the_list_when_they_clear(tmp_path):
    assert not sagging(tmp_path).play(50, hump(0.15)).monitor.active_alarms
    rig = sagging(tmp_path).play(23, hump(0.26))
    act(rig, "acknowledge")
    assert not rig.play(50, hump(0.26)).monitor.active_alarms


def test_a_later_notice_does_not_hide_a_critical_alarm_that_nobody_saw(tmp_path):
    rig = sagging(tmp_path).play(50, hump(0.4)).play(70, hump(0.15, 50))
    assert "An earlier critical alarm was never acknowledged" in rig.monitor.active_alarms[0].message
    (alarm,) = rig.play(100, hump(0.15, 50)).monitor.active_alarms
    assert (alarm.level, alarm.stands) == ("critical", False)


def test_an_alarm_carries_its_worst_value(tmp_path):
    rig = sagging(tmp_path).play(25, hump(0.29))
    assert reached_mm(rig.events[-1].message) < 215
    assert reached_mm(rig.monitor.active_alarms[0].message) == pytest.approx(290, abs=5)
    rig.play(34, hump(0.29))
    assert rig.monitor.active_alarms[0].message.startswith("It has eased")
    cleared = rig.play(50, hump(0.29)).events[-1]
    assert (cleared.event, reached_mm(cleared.message)) == ("cleared", pytest.approx(290, abs=5))


def test_a_shelf_outlasts_its_alarm_in_sight_and_can_be_ended(tmp_path):
    rig = sagging(tmp_path).play(23, hump(0.26))
    act(rig, "shelve")
    (alarm,) = rig.play(50, hump(0.26)).monitor.active_alarms
    assert alarm.shelved_until_ns
    assert not alarm.stands
    assert [event.event for event in act(rig, "unshelve")] == ["unshelved"]
    assert not rig.monitor.active_alarms
    assert not rig.play(70, hump(0.26, 50)).events[-1].shelved


def test_whoever_was_told_of_an_alarm_is_told_that_it_cleared(tmp_path):
    rig = sagging(tmp_path).play(23, hump(0.26))
    act(rig, "shelve")
    rig.play(50, hump(0.26)).play(100, hump(0.26, 50))  # It comes back and clears again, on the shelf.
    recipient = Webhook(name="duty", url="https://example.org")
    assert [event.event for event in rig.events if recipient.wants(event)] == ["escalated", "cleared"]


def test_a_later_and_smaller_alarm_does_not_erase_a_worse_one_of_its_level(tmp_path):
    (alarm,) = sagging(tmp_path).play(50, hump(0.9)).play(100, hump(0.35, 50)).monitor.active_alarms
    assert reached_mm(alarm.message.partition("never acknowledged")[2]) == pytest.approx(900, abs=5)


def test_a_shelf_whose_alarm_has_cleared_does_not_silence_another_point(tmp_path):
    rig = Rig(tmp_path, sensor("laser"), sensor("laser-2"), rule("displacement", **LIMITS)).play(
        20, hump(0.4)
    )
    act(rig, "shelve", duration_s=3600)
    rig.play(50, hump(0.4)).play(100, {"laser-2.z": hump(0.35, 50)["laser.z"]})
    assert not any(event.shelved for event in rig.events if event.subject == "laser-2")
    assert [alarm.subject for alarm in rig.monitor.active_alarms] == ["laser-2"]
