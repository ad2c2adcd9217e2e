"""Each kind of rule measures what it says, and is quiet for what only looks alike."""

import re
from dataclasses import replace

import numpy as np
import pytest

from streams.block import SECOND_NS
from streams.timing.grid import Grid
from testbed import planted_alarms
from testbed.alarms import REST, Rig, missing, path, rule, seconds, sensor
from twin.alarms.kinds.evaluator import AlarmContext
from twin.alarms.kinds.registry import signal_evaluators
from twin.config.alarm_rules import DEFAULT_GAP, gap_rules
from twin.config.site import Site
from twin.jobs.demo import demo_site
from twin.monitor.monitor import Monitor
from twin.registry.storage import load_predictors
from twin.registry.version import ModelVersion
from twin.results import ARMING
from twin.simulation.records import simulate_site, true_bridge


def tone(amplitude, frequency_hz, start_s=0, rise_s=5):
    return lambda time_s: (
        amplitude * np.clip((time_s - start_s) / rise_s, 0, 1) * np.sin(2 * np.pi * frequency_hz * time_s)
    )


def test_an_uncertain_exceedance_needs_more_than_a_sure_one(tmp_path):
    def raised_s(**settings):
        limit = rule("displacement", unit="mm", warning=100, **settings)
        rig = Rig(tmp_path, sensor("gnss", extra="zero = 0\nnoise = 0.03"), limit)
        return rig.play(200, {"gnss.z": path((0, 0), (200, 0.2))}).history[0][0]

    assert raised_s(confidence=0.5) == pytest.approx(100, abs=8)
    assert raised_s() > 125  # multipath alone leaves 0.7 × 30 mm in the error bar, and the ramp is 1 mm/s


def test_an_absolute_limit_is_not_armed_on_a_provisional_zero(tmp_path):
    rules = [
        rule("displacement", name=part, part=part, unit="mm", warning=100) for part in ("total", "dynamic")
    ]
    rig = Rig(tmp_path, sensor("gnss"), *rules).play(100, {"gnss.z": tone(0.2, 0.1, start_s=60)})
    assert [(event.rule, event.event) for event in rig.all("alarms")] == [
        ("total", "not-armed"),
        ("dynamic", "raised"),
    ]
    assert rig.monitor.unarmed == {"total": "The zero of gnss is provisional. Set it with: twin zero"}


def test_an_accelerometer_alone_raises_late_and_clears(tmp_path):
    rig = Rig(tmp_path, sensor("acc"), rule("displacement", unit="mm", warning=100, off_delay_s=20))
    swing = tone(0.15 * (2 * np.pi * 0.3) ** 2, 0.3, start_s=60)
    rig.play(220, {"acc.z": lambda time_s: swing(time_s) * np.clip((120 - time_s) / 5, 0, 1)})
    assert [entry[1] for entry in rig.history] == ["raised", "cleared"]
    assert 60 + 21 < rig.history[0][0] < 66 + 22
    assert rig.events[0].message.endswith(" Caveat: lacks slow part. The warning limit is 100 mm.")


@pytest.mark.parametrize(("other_way", "history"), [(1, []), (-1, [(27, "raised", "warning")])])
def test_twist_is_the_difference_across_the_deck(tmp_path, other_way, history):
    limit = rule("twist", pairs=[["laser-l", "laser-r"]], width_m=20, unit="deg", warning=1)
    signals = {"laser-l.z": path((10, 0), (40, 0.3)), "laser-r.z": path((10, 0), (40, 0.3 * other_way))}
    assert (
        Rig(tmp_path, sensor("laser-l"), sensor("laser-r"), limit).play(50, signals).history == history
    )  # at 175 mm


def test_a_gust_is_the_mean_over_three_seconds_from_any_side(tmp_path):
    rig = Rig(tmp_path, sensor("laser"), sensor("wind", "xy"), rule("gust", unit="km/h", warning=72))
    shape = path((10, 0), (10.5, 1), (11.5, 1), (12, 0), (30, 0), (30.5, 1))
    rig.play(60, {"wind.x": lambda time_s: -18 * shape(time_s), "wind.y": lambda time_s: 24 * shape(time_s)})
    assert rig.history == [(32, "raised", "warning")]
    (wind,) = rig.all("wind")
    assert (wind.gust_m_s[-1, 0], wind.direction_deg[-1, 0]) == pytest.approx((30, 53.13), abs=0.1)


def test_rules_of_one_name_make_one_alarm(tmp_path):
    rules = (
        rule("gust", name="wind", unit="m/s", notice=15),
        rule("mean-wind", name="wind", unit="m/s", critical=15),
    )
    rig = Rig(tmp_path, sensor("laser"), sensor("wind", "y"), *rules).play(
        1100, {"wind.y": path((700, 10), (702, 20))}
    )
    assert [entry[1:] for entry in rig.history] == [("raised", "notice"), ("escalated", "critical")]
    assert rig.history[1][0] == pytest.approx(1001, abs=6)


def test_rms_acceleration_ignores_bias_and_is_held_by_a_dead_sensor(tmp_path):
    limit = rule("rms-acceleration", name="comfort", unit="m/s2", warning=0.5, off_delay_s=0)
    rig = Rig(tmp_path, sensor("acc"), sensor("laser"), limit)
    shaking = tone(1.0, 0.5, start_s=600, rise_s=0.01)
    rig.play(2000, {"acc.z": missing(lambda time_s: 9.81 + shaking(time_s), 1000)})
    (event,) = (event for event in rig.events if event.rule == "comfort")
    assert seconds(event.time_ns) == pytest.approx(900, abs=6)  # half the window at an RMS of √½


def test_vortex_shedding_is_one_lasting_tone(tmp_path):
    def events(signal):
        return (
            Rig(tmp_path, sensor("acc"), rule("vortex", unit="m/s2", warning=0.1))
            .play(300, {"acc.z": signal})
            .all("alarms")
        )

    (event,) = events(tone(0.2, 0.23))
    assert event.message.startswith(
        "acc shows a steady vibration in z at 0.23 Hz, of 0.2 m/s2 or about 96 mm."
    )
    assert not events(tone(0.09, 0.23))
    assert not events(
        lambda time_s: sum(tone(0.3, frequency_hz)(time_s) for frequency_hz in (0.2, 0.4, 0.65, 0.9))
    )
    assert not events(lambda time_s: tone(0.5, 0.23, 50)(time_s) * np.exp(-np.abs(time_s - 55) / 10))


@pytest.mark.parametrize(
    ("shaken", "rise_s", "raised"),
    [("abc", 1, True), ("a", 1, False), ("abc", 600, False)],
    ids=["quake", "knock", "gale"],
)
def test_an_earthquake_is_sudden_and_widely_felt(tmp_path, shaken, rise_s, raised):
    rig = Rig(
        tmp_path,
        *(sensor(f"acc-{letter}", "y") for letter in "abc"),
        rule("earthquake", unit="g", warning=0.03),
    )
    start_s = 600 - rise_s
    rig.play(700, {f"acc-{letter}.y": tone(0.6, 1.0, start_s, rise_s) for letter in shaken})
    assert rig.history == ([(600, "raised", "warning")] if raised else [])


@pytest.mark.parametrize("start_s", [0, 1500], ids=["first data", "after an outage"])
@pytest.mark.parametrize(
    ("knots", "raised_s"),
    [
        ([(0, 0.4)], None),
        ([(10, 0.08), (15, 0.35)], None),
        ([(70, 0.08), (75, 0.35)], None),
        ([(0, 0.8)], 0),
        ([(8, 0.01), (10, 0.35)], 10),
        ([(70, 0.01), (72, 0.35)], 72),
        ([(20, 0.15), (22, 0.8)], 22),
    ],
    ids=[
        "gale",
        "early gust",
        "gust",
        "quake under way",
        "early weak quake",
        "weak quake",
        "quake in a gale",
    ],
)
def test_a_short_background_tells_a_gust_from_an_earthquake(tmp_path, start_s, knots, raised_s):
    rig = Rig(
        tmp_path, sensor("acc-a", "y"), sensor("acc-b", "y"), rule("earthquake", unit="m/s2", warning=0.25)
    )
    if start_s:
        rig.play(100).wait(start_s)

    def shaking(time_s):
        return path(*knots)(time_s - start_s) * np.sin(2 * np.pi * time_s)

    rig.play(start_s + 100, {"acc-a.y": shaking, "acc-b.y": shaking})
    events_s = [seconds(event.time_ns) - start_s for event in rig.events if event.rule == "earthquake"]
    assert events_s == ([] if raised_s is None else [pytest.approx(raised_s, abs=1)])
    if raised_s is None and len(knots) > 1:  # A gust this sudden could have been an earthquake.
        assert any(time_s > start_s + knots[0][0] and event == "not-armed" for time_s, _, event in rig.arming)


def test_the_first_gusts_of_a_simulated_storm_are_no_earthquake():
    site = demo_site()
    monitor = Monitor(site, load_predictors(site))
    record = simulate_site(site, true_bridge(site, 0), "storm", 150, seed=8001)
    events = [event for chunk in record for event in monitor.feed(*chunk.blocks).alarms]
    assert {event.rule for event in events if event.event == "raised"} == {"wind"}


def sutong_with(*rules):
    site = demo_site()
    return Site.model_validate(site.model_dump(by_alias=True) | {"alarm": rules}, context=site.folder)


def test_a_gap_is_measured_against_the_bnn_alone():
    site = sutong_with({"kind": "gap", "unit": "mm", "warning": 100, "window_s": 20, "on_delay_s": 20})
    (chunk,) = simulate_site(site, true_bridge(site, 0), "ambient", 100, seed=5)

    def run(sag_m):
        monitor, start_ns = Monitor(site, load_predictors(site)), chunk.truth_ns[0]
        blocks = []
        for block in chunk.blocks:
            sag = sag_m * np.clip((block.time_ns - start_ns) / (30 * SECOND_NS), 0, 1)
            blocks.append(
                replace(block, values=block.values - np.outer(sag, np.equal(block.channels, "gnss-deck-4.z")))
            )
        return monitor.feed(*blocks)

    assert "raised" not in {event.event for event in run(0).alarms}
    results = run(0.4)
    (event,) = (event for event in results.alarms if (event.rule, event.event) == ("gap", "raised"))
    column = results.estimates[0].series.index(("deck-4-left", "z"))
    expected_m = results.estimates[0].parts["bnn"][-1, column]
    gap_mm = float(re.search(r"gnss-deck-4.z reads (\S+) mm", event.message)[1])
    assert gap_mm / 1000 == pytest.approx(chunk.truth_m[-1, column] - 0.4 - expected_m, abs=0.04)


def test_a_site_with_a_bnn_and_no_gap_rule_gets_one():
    def gap_rules_in_force(site, predictors):
        context = AlarmContext.of(site, predictors, Grid(SECOND_NS // 10, 0), ())
        return [
            (gap.rule.name, gap.unarmed_reason)
            for gap in signal_evaluators(context)
            if gap.rule.kind == "gap"
        ]

    site, own = sutong_with(), sutong_with({"kind": "gap", "unit": "mm", "warning": 100})
    assert gap_rules_in_force(site, load_predictors(site)) == [("unexpected-shape", "")]
    assert gap_rules_in_force(own, load_predictors(own)) == [("gap", ""), ("unexpected-shape", "")]
    assert gap_rules_in_force(site, ModelVersion()) == []


@pytest.mark.parametrize(
    ("keys", "keeps_the_default"),
    [
        ({"warning": 10}, False),
        ({"warning": 10, "points": "deck-4-left"}, True),
        ({"warning": 10, "axes": "y"}, True),
        ({"warning": 50, "name": "unexpected-shape"}, False),
    ],
)
def test_the_default_gap_rule_gives_way_only_to_limits_as_low_or_to_its_own_name(keys, keeps_the_default):
    assert (DEFAULT_GAP in gap_rules(sutong_with({"kind": "gap", "unit": "mm"} | keys))) == keeps_the_default


def test_a_gap_rule_with_no_bnn_says_so(tmp_path):
    rig = Rig(tmp_path, sensor("laser"), rule("gap", unit="mm", warning=10)).play(10, {"laser.z": REST})
    assert rig.arming == [(0, "gap", "not-armed")]


def test_sutong_is_quiet_through_faults_and_quick_at_an_exceedance():
    site = demo_site()
    assert not [
        event
        for event in planted_alarms.calm(site, 4 / 60, 50, fault_rate=10)
        if event.rule not in planted_alarms.SENSOR_RULE_NAMES and event.event not in ARMING
    ]
    assert -1 < planted_alarms.swing(site, true_bridge(site, 0), 51, "z", 1.5, 8).delay_s(site) < 2
