import shutil

import numpy as np
import polars as pl
import pytest

from streams.block import Block
from testbed.moving_axles import MODULUS_PA, START_NS, Vehicle, blocks, readings, strain_at, write_site
from testbed.simulated_service import SimulatedService
from twin.assessments import Crossing, Fatigue
from twin.config.site_file import load_site
from twin.errors import SiteError
from twin.jobs.replay import replay
from twin.monitor.monitor import Monitor
from twin.registry.storage import load_predictors
from twin.store.row_reader import to_indicators

DETAILS = """
[[detail]]
name = "weld"
at = [18, 0, -1.0]
aashto = "E"
[[detail]]
name = "=gauged"
gauge = "e15"
category_mpa = 36
"""
LORRIES = [Vehicle(6 + 9 * n, 20 + n, 40) for n in range(4)]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return write_site(tmp_path_factory.mktemp("beam"), DETAILS)


def true_range_mpa(x_m):
    return MODULUS_PA * np.ptp(strain_at(x_m, np.arange(0, 15, 0.001), LORRIES[:1])) / 1e6


def indicators(monitor, table, rows=100_000, finish=True):
    all_results = [monitor.feed(block) for block in blocks(table, rows)] + (
        [monitor.finish()] if finish else []
    )
    return [each for results in all_results for each in results.indicators]


def latest(found):
    return {each.detail: each for each in Fatigue.among(found)}


def test_a_replay_gives_the_stress_and_the_damage_between_gauges(site, tmp_path):
    readings(LORRIES, 45).write_parquet(tmp_path / "record.parquet")
    replay(site, [tmp_path / "record.parquet"], tmp_path)

    stress = pl.read_parquet(tmp_path / "stress.parquet").filter(detail="weld")
    assert 44.5 * 200 < len(stress) <= 45 * 200  # The first and the last rows of a record are not judged.
    true_pa = MODULUS_PA * strain_at(18, (stress["time"].cast(pl.Int64).to_numpy() - START_NS) / 1e9, LORRIES)
    assert ((stress["value_pa"] - true_pa).abs() < 1.96 * stress["std_pa"]).mean() > 0.95
    assert stress["value_pa"].max() == pytest.approx(true_pa.max(), rel=0.04)

    weld, gauged = pl.read_csv(tmp_path / "fatigue.csv").iter_rows(named=True)
    damage = 4 * (true_range_mpa(18) / 6.894757) ** 3 / 11e8  # AASHTO's category E, in ksi
    assert weld["cycles"] == pytest.approx(4, abs=0.5)
    assert weld["damage"] == pytest.approx(damage, rel=0.1)
    assert damage / 2 < weld["damage_low"] < damage < weld["damage_high"] < 2 * damage
    assert weld["life_years"] == pytest.approx(45 / damage / 3.156e7, rel=0.1)
    assert gauged["detail"] == "'=gauged"
    assert gauged["largest_range_mpa"] == pytest.approx(true_range_mpa(15), rel=0.02)
    assert "weld" in (tmp_path / "report.html").read_text(encoding="utf-8").split('id="fatigue"')[1]


def test_what_temperature_adds_to_the_gauges_is_neither_stress_nor_a_cycle_between_them(site, tmp_path):
    warm = readings(LORRIES, 45).with_columns(pl.exclude("time") + 30e-6)
    warm.write_parquet(tmp_path / "record.parquet")
    replay(site, [tmp_path / "record.parquet"], tmp_path)
    stress = pl.read_parquet(tmp_path / "stress.parquet").filter(detail="weld")
    assert stress["value_pa"][0] < 2 * stress["std_pa"][0]
    assert abs(stress["value_pa"].tail(800).mean()) < 0.5e6
    weld = pl.read_csv(tmp_path / "fatigue.csv").row(0, named=True)
    assert weld["largest_range_mpa"] == pytest.approx(true_range_mpa(18), rel=0.04)
    assert weld["cycles"] == pytest.approx(4, abs=0.5)


def test_a_category_may_be_typed_in_lower_case_with_a_prime(tmp_path):
    table = '[[detail]]\nname = "a"\ngauge = "e15"\naashto = "e\N{PRIME}"\n'
    assert write_site(tmp_path, table, has_model=False).details[0].aashto == "E'"


def test_the_results_depend_neither_on_the_blocks_nor_on_a_restart(site):
    table, version = readings(LORRIES[:3], 32), load_predictors(site)
    whole = indicators(Monitor(site, version), table)
    first, second = Monitor(site, version), Monitor(site, version)
    cut = indicators(first, table.head(3170), 137, finish=False)  # while a lorry is on the deck
    second.restore(first.save())
    cut += indicators(second, table.slice(3170), 211)
    assert len(Crossing.among(whole)) == 3
    assert [(each.time_ns // 1000, each.quantity) for each in cut] == [
        (x.time_ns // 1000, x.quantity) for x in whole
    ]
    assert [each.value for each in cut] == pytest.approx([each.value for each in whole], rel=1e-6, abs=0)


def test_the_count_outlasts_an_edit_and_a_gap_is_taken_to_have_had_the_same_traffic(site, tmp_path):
    first = Monitor(site, load_predictors(site))
    before = latest(indicators(first, readings(LORRIES, 45)))["weld"]
    shutil.copytree(site.folder, tmp_path / "edited")
    edited = write_site(
        tmp_path / "edited", DETAILS.replace('"E"', '"D"\ninitial_damage = 0.25').replace("=gauged", "toe")
    )
    second = Monitor(edited, load_predictors(edited))
    second.take_over(first.save())
    later = [each._replace(enters_s=each.enters_s + 135) for each in LORRIES]
    after, renamed = latest(indicators(second, readings(later, 45, start_s=135))).values()
    assert (renamed.detail, round(86_400 * renamed.counted_days)) == ("toe", pytest.approx(90, abs=1))
    assert after.cycles == pytest.approx(2 * before.cycles, abs=0.5)
    assert 86_400 * after.gap_days == pytest.approx(90.5, abs=0.5)
    # Four times the time, at a category that is twice as strong.
    assert after.damage - 0.25 == pytest.approx(2 * before.damage, rel=0.03)


def test_the_other_gauges_stand_in_for_a_details_own_with_a_wider_interval(site):
    table, version = readings(LORRIES, 45), load_predictors(site)
    own, others = (
        latest(indicators(Monitor(site, version), x))["=gauged"] for x in (table, table.drop("e15"))
    )
    assert others.largest_range_mpa == pytest.approx(own.largest_range_mpa, rel=0.15)
    assert others.damage_low < own.damage_low < own.damage_high < others.damage_high


def test_samples_too_slow_for_traffic_give_the_damage_no_upper_bound(tmp_path):
    site = write_site(tmp_path, DETAILS[DETAILS.rindex("[[") :], has_model=False)
    totals = latest(indicators(Monitor(site, load_predictors(site)), readings(LORRIES, 45).gather_every(100)))
    assert totals["=gauged"].damage_high == np.inf
    assert totals["=gauged"].life_low_years == 0


def test_damage_and_stress_raise_alarms_and_the_totals_come_every_ten_minutes(tmp_path):
    rules = """initial_damage = 0.6
[[alarm]]
kind = "fatigue-damage"
unit = "%"
warning = 50
[[alarm]]
kind = "stress"
unit = "MPa"
warning = 15
"""
    site = write_site(tmp_path, DETAILS[DETAILS.rindex("[[") :] + rules, has_model=False)
    (block,) = blocks(readings([Vehicle(590, 20, 40)], 30, start_s=580))
    results = Monitor(site, load_predictors(site)).feed(block)
    raised = {each.rule: (each.time_ns - START_NS) / 1e9 for each in results.alarms if each.event == "raised"}
    assert raised == {"stress": pytest.approx(591, abs=0.5), "fatigue-damage": pytest.approx(602.5, abs=0.2)}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("at = [1, 0, 0]\ncategory_mpa = 71", r"needs a \[structure\]"),
        ('gauge = "e99"\ncategory_mpa = 71', "no strain gauge named 'e99'"),
        ('gauge = "e15"', "either category_mpa"),
        ('gauge = "e15"\naashto = "C"\n[[detail]]\nname = "a"\ngauge = "e7"\naashto = "C"', "two details"),
    ],
)
def test_a_detail_that_cannot_be_counted_is_refused(tmp_path, keys, message):
    with pytest.raises(SiteError, match=message):
        write_site(tmp_path, f'[[detail]]\nname = "a"\n{keys}\n', has_model=False)


def test_a_backlog_is_counted_and_weighed_once_and_the_live_results_stay_on_record(site, tmp_path):
    lorries = [Vehicle(5, 22, 40), Vehicle(25, 22, 60), Vehicle(60, 22, 40)]
    table = readings(lorries, 75)
    with (shutil.copytree(site.folder, tmp_path / "site") / "site.toml").open("a") as file:
        file.write('[[alarm]]\nkind = "overload"\nunit = "t"\nwarning = 44\n')
    service = SimulatedService(load_site(tmp_path / "site"))
    time_ns, values = table["time"].cast(pl.Int64).to_numpy(), table.drop("time")
    record = Block(tuple(values.columns), time_ns - START_NS + service.date_ns(), values.to_numpy())

    def deliver(start_s, end_s):
        service.deliver(record.rows(slice(200 * start_s, 200 * end_s)))

    for now_s in range(5, 130, 5):
        service.wait_until(now_s)
        if now_s <= 15 or 40 < now_s <= 75:
            deliver(now_s - 5, now_s)
    for _ in range(2):
        deliver(15, 40)
        service.start()
        assert service.revise()
    best, live = (list(to_indicators(service.store.indicators(live=live))) for live in (False, True))
    assert [(round(one.tonnes, -1), one.hindsight) for one in Crossing.among(best)] == [
        (40, True),
        (60, True),
        (40, True),
    ]
    assert [event.late for event in service.events("overload") if event.event == "raised"] == [True]
    assert [one.hindsight for one in Crossing.among(live)] == [False] * 2
    whole, totals = (
        latest(indicators(Monitor(site, load_predictors(site)), table))["weld"],
        latest(best)["weld"],
    )
    assert totals.counted_days * 86_400 == pytest.approx(75, abs=2)
    assert totals.damage_low == pytest.approx(whole.damage_low, rel=0.05)
