import re
import shutil
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from testbed.moving_axles import RATE_HZ, START_NS, Vehicle, readings, strain_at, write_site
from twin.config.site_file import load_site
from twin.errors import SiteError
from twin.jobs.calibrate import calibrate
from twin.jobs.load_test import load_test
from twin.jobs.replay import replay

OVERLOAD = '[[alarm]]\nkind = "overload"\nunit = "t"\nwarning = 44\n'
TRAIN_M = np.add.outer(16 * np.arange(10), [0, 2, 10, 12]).ravel()


@pytest.fixture(scope="module")
def commissioned(tmp_path_factory):
    return write_site(tmp_path_factory.mktemp("beam"), OVERLOAD)


@pytest.fixture
def site(commissioned, tmp_path):
    return load_site(shutil.copytree(commissioned.folder, tmp_path / "site"))


def recorded(site, table):
    table.write_parquet(site.folder / "record.parquet")
    return [site.folder / "record.parquet"]


def crossings(site, table):
    replay(site, recorded(site, table), site.folder / "out")
    listed = pl.read_csv(
        site.folder / "out" / "crossings.csv", schema_overrides={"time": pl.Datetime("ns", "UTC")}
    )
    return listed.with_columns(enters_s=(pl.col("time").cast(pl.Int64) - START_NS) / 1e9)


def at(seconds):
    return datetime.fromtimestamp(START_NS / 1e9 + seconds, UTC)


def test_lorries_in_both_directions_and_a_train_are_timed_and_weighed(site):
    vehicles = [Vehicle(5, 22, 40), Vehicle(12, -15, 12, (0, 4.5)), Vehicle(22, 30, 800, TRAIN_M)]
    found = crossings(site, readings([*vehicles, Vehicle(18, 25, 1.5, (0,))], 35))
    assert found["enters_s"].to_list() == pytest.approx([5, 12, 22], abs=0.15)
    assert (found["speed_m_s"] * found["direction"]).to_list() == pytest.approx([22, -15, 30], rel=0.03)
    assert found["tonnes"].to_list() == pytest.approx([40, 12, 800], rel=0.03)
    assert found["length_m"].to_list() == pytest.approx([10.9, 4.5, 156], rel=0.03, abs=3)
    assert found["dynamic_amplification"].to_list() == pytest.approx([1, 1, 1], abs=0.03)
    assert not found["overlaps"].any()


def test_lorries_that_share_the_deck_are_each_listed_and_marked(site):
    found = crossings(site, readings([Vehicle(5, 22, 30), Vehicle(5.9, -18, 35)], 13))
    assert found["overlaps"].to_list() == [True, True]
    assert found["tonnes"].to_list() == pytest.approx([30, 35], rel=0.1)


def test_lorries_are_weighed_beside_a_parked_load_and_in_busy_traffic_after_it(site):
    table = readings([Vehicle(start_s, 20, 30) for start_s in (28, 46, 53, 60)], 66)
    share = np.interp(np.arange(len(table)) / RATE_HZ, [4, 7, 36, 39], [0, 1, 1, 0])
    found = crossings(site, table.with_columns(pl.exclude("time") + 90e-6 * share)).drop_nulls("tonnes")
    assert found["tonnes"].to_list() == pytest.approx([30] * 4, rel=0.03)
    assert found["overlaps"].to_list() == [True, False, False, False]


def test_a_record_that_starts_under_a_lorry_loses_only_that_one(site):
    found = crossings(site, readings([Vehicle(start_s, 15, 30) for start_s in (-0.9, 8, 15)], 21))
    assert found.drop_nulls("tonnes")["enters_s"].to_list() == pytest.approx([8, 15], abs=0.2)


def test_traffic_that_never_lets_the_deck_rest_disarms_the_overload_rule(tmp_path):
    site = write_site(tmp_path, OVERLOAD + "[crossings]\ninfluence_area = { e15 = 50 }\n", has_model=False)
    crossings(
        site,
        readings([Vehicle(5 + 3 * n, 12 + n % 3, 10 + 7 * n % 30) for n in range(120)], 360).gather_every(10),
    )
    unarmed = pl.read_csv(tmp_path / "out" / "alarms.csv").filter(rule="overload", event="not-armed")
    assert unarmed["message"].str.contains("too seldom").any()


def test_vibration_gives_the_dynamic_amplification_and_adds_no_weight(site):
    time_s = np.arange(12 * RATE_HZ) / RATE_HZ
    table, factor = readings([Vehicle(5, 10, 40)], 12), 1 + 0.2 * np.sin(2 * np.pi * 4.5 * time_s)
    found = crossings(site, table.with_columns(pl.exclude("time") * factor))
    assert found["dynamic_amplification"].item() == pytest.approx(1.2, abs=0.04)
    assert found["tonnes"].item() == pytest.approx(40, rel=0.03)


def test_a_train_that_the_record_cuts_is_listed_with_no_weight(site):
    assert crossings(site, readings([Vehicle(5, 20, 800, TRAIN_M)], 10))["tonnes"].to_list() == [None]


@pytest.mark.parametrize("has_model", [True, False])
def test_one_known_lorry_corrects_the_weights_and_only_the_overloaded_one_raises_the_alarm(site, has_model):
    site = site if has_model else write_site(site.folder.with_name("plain"), OVERLOAD, has_model=False)
    table = readings([Vehicle(5, 20, 30), Vehicle(13, 24, 40, (0, 4.5)), Vehicle(21, 17, 62)], 29, gain=1.25)
    calibrate(site, recorded(site, table), 30, at(6), speed_km_h=72)
    found = crossings(load_site(site.folder), table)
    assert found["tonnes"].to_list() == pytest.approx([30, 40, 62], rel=0.03)
    assert found["speed_m_s"].to_list() == pytest.approx([20, 24, 17], rel=0.03)
    assert found["calibrated"].all()
    raised = pl.read_csv(site.folder / "out" / "alarms.csv").filter(event="raised", rule="overload")
    assert raised["message"].str.extract(r"A vehicle of ([\d.]+) t").cast(float).to_list() == pytest.approx(
        [62], rel=0.03
    )


@pytest.mark.parametrize(
    ("tonnes", "seconds", "message"),
    [
        (30, None, "Choose one with --at"),
        (30, 500, "nothing crosses"),
        (30, 12, "shared the deck"),
        (3e4, 5, "too far"),
    ],
)
def test_a_calibration_that_would_be_wrong_is_refused_and_writes_nothing(site, tonnes, seconds, message):
    files = recorded(site, readings([Vehicle(5, 20, 30), Vehicle(12, 22, 30), Vehicle(12.9, -18, 35)], 19))
    with pytest.raises(SiteError, match=message):
        calibrate(site, files, tonnes, seconds and at(seconds))
    assert not load_site(site.folder).crossings.influence_area


def test_a_load_test_gives_the_ratio_to_the_model_and_what_is_left_after_unloading(site, tmp_path):
    table, step = readings([], 30), np.arange(30 * RATE_HZ) // (10 * RATE_HZ)
    loaded = strain_at(15, np.array([12.0]), [Vehicle(0, 1, 40, (0, 4))])[0]  # axles at 12 m and 8 m
    table = table.with_columns(pl.col("e15") + 30e-6 + 0.9 * loaded * np.array([0, 1, 0.1])[step])
    rows = [("before", 0, "0,"), ("lorry", 10, "20,12"), ("lorry", 10, "20,8"), ("after", 20, "0,")]
    lines = [
        f"{name},{at(start).isoformat()},{at(start + 10).isoformat()},{load}" for name, start, load in rows
    ]
    (tmp_path / "steps.csv").write_text("\n".join(["step,start,end,tonnes,x_m", *lines]), encoding="utf-8")
    load_test(site, recorded(site, table), tmp_path / "steps.csv", tmp_path)
    _, lorry, after = (
        pl.read_csv(tmp_path / "load-test.csv").filter(channel="e15.value").iter_rows(named=True)
    )
    assert lorry["ratio"] == pytest.approx(0.9, abs=0.005)
    assert after["residual"] == pytest.approx(0.1, abs=0.005)

    saved = "Load test\n" + (tmp_path / "steps.csv").read_text().replace(",", ";").replace("step;", "Step;")
    saved = re.sub(r"(\d{4})-(\d\d)-(\d\d)T", r"\1/\2/\3 ", saved)
    (tmp_path / "excel.csv").write_text(saved.replace("20;8", "20,0;8,0") + "\n;;;;\n", encoding="utf-8-sig")
    ratios = [one.ratio for one in load_test(site, recorded(site, table), tmp_path / "excel.csv", tmp_path)]
    assert pytest.approx(lorry["ratio"]) in ratios

    (tmp_path / "steps.csv").write_text((tmp_path / "steps.csv").read_text().replace("20,8", "20,80"))
    with pytest.raises(SiteError, match="line 4: x_m must be on the deck"):
        load_test(site, recorded(site, table), tmp_path / "steps.csv", tmp_path)


def test_a_calibration_of_a_gauge_that_the_site_lacks_is_refused(tmp_path):
    table = '[crossings]\nvehicles = "Lorries"\ninfluence_area = { e51 = 4 }\n'
    with pytest.raises(SiteError, match="no strain gauge named 'e51'"):
        write_site(tmp_path, table, has_model=False)


def test_a_heavy_transporter_is_one_vehicle_though_it_is_longer_than_a_lorry(site):
    site = write_site(site.folder, '[crossings]\nvehicles = "lorries"\n')
    axles_m = (0, 3.5, 5, 9, 10.5, 12, 13.5, 15, 31, 32.5, 34, 35.5, 37, 38.5)
    found = crossings(site, readings([Vehicle(5, 10, 160, axles_m)], 16))
    assert found["tonnes"].to_list() == pytest.approx([160], rel=0.03)


def test_without_a_model_two_lorries_in_one_passage_are_marked_and_not_weighed_as_one(tmp_path):
    site = write_site(tmp_path, "[crossings]\ninfluence_area = { e15 = 50 }\n", has_model=False)
    found = crossings(site, readings([Vehicle(5, 20, 38), Vehicle(7.5, 20, 38)], 14))
    assert found.select("overlaps", "tonnes").rows() == [(True, None)]
