"""Loggers' clock faults, from the files to the estimate."""

import numpy as np
import polars as pl
import pytest

from benchmarks import real_records
from benchmarks.validation import clock
from streams.block import SECOND_NS
from testbed.synthetic_site import (
    ACCELEROMETER,
    START_NS,
    SURVEYED_GNSS,
    as_block,
    record,
    replayed,
    rms,
    saved,
    write_site,
)
from twin.config.site_file import load_site
from twin.errors import SiteError
from twin.jobs.check import check
from twin.site.conversion import to_channels, to_columns

SENSORS = (SURVEYED_GNSS, ACCELEROMETER)
WEEKS_1024_NS = 1024 * 7 * 86400 * SECOND_NS


def restamped(table, time_ns):
    return table.with_columns(time=pl.Series(time_ns).cast(pl.Datetime("ns", "UTC")))


def stamps(table):
    return table["time"].cast(pl.Int64).to_numpy()


def test_an_offset_is_reported_within_20_ms_and_its_setting_removes_it(tmp_path):
    clock.write_records(tmp_path, 600, late_s=0.3, ppm=0, seed=0)
    found = clock.reported(tmp_path)
    assert (found.sensor, found.reference, found.late_s) == ("acc", "gnss", pytest.approx(0.3, abs=0.02))
    assert found.setting in " ".join(check(load_site(tmp_path), [tmp_path / "records"]).notes)

    (tmp_path / "site.toml").write_text(clock.SITE + found.setting)
    assert not check(load_site(tmp_path), [tmp_path / "records"]).notes


def test_a_setting_that_is_partly_right_is_added_to(tmp_path):
    clock.write_records(tmp_path, 600, late_s=18, ppm=0, seed=0)  # GPS time, taken for UTC
    (tmp_path / "site.toml").write_text(clock.SITE + "clock = { offset_s = -17 }")
    assert float(clock.reported(tmp_path).setting.split()[-2]) == pytest.approx(-18, abs=0.02)


def test_a_drifting_clock_is_reported_with_a_setting_that_removes_it(tmp_path):
    assert clock.error_with_the_setting_s(tmp_path, 3 * 3600, ppm=100) < 0.01


@pytest.mark.parametrize(
    ("setting", "late_s", "ppm"),
    [
        ("offset_s = -0.3", 0.3, 0),
        ("offset_s = 3600", -3600, 0),
        ("offset_s = -1, drift_ppm = 3000, at = 2024-06-01T00:00:01Z", 1, 3000),  # minutes a day
    ],
)
def test_the_site_file_corrects_one_sensor_of_a_file(tmp_path, setting, late_s, ppm):
    site = write_site(tmp_path, *SENSORS, f"clock = {{ {setting} }}")
    table = record(60)
    logged_ns = START_NS + ((stamps(table) - START_NS) * (1 + ppm / 1e6) + late_s * SECOND_NS).astype(
        np.int64
    )
    apart = [restamped(table.select("time", "Acc"), logged_ns), table.select("time", "Height")]
    assert rms(replayed(tmp_path, pl.concat(apart, how="diagonal"), after_s=30)["error_m"]) < 0.003

    channels = to_channels(site, as_block(apart[0]))
    assert np.abs(to_columns(site, channels, site.sensors).time_ns - logged_ns).max() < 10_000


def test_a_drift_needs_its_start(tmp_path):
    with pytest.raises(SiteError, match="sensor 'acc', clock: drift_ppm needs the time"):
        write_site(tmp_path, *SENSORS, "clock = { drift_ppm = 100 }")


def shifted(table, row, by_ns):
    return restamped(table, stamps(table) + by_ns * (np.arange(len(table)) == row))


FAULTS = {
    "a stamp 1,024 weeks late": lambda table: shifted(table, 1001, WEEKS_1024_NS),
    "a stamp 1,024 weeks early": lambda table: shifted(table, 1001, -WEEKS_1024_NS),
    "a stamp at the epoch": lambda table: shifted(table, 1, -START_NS),
    "repeated stamps": lambda table: pl.concat([table, table[500:900]]),
    "out of order": lambda table: table.sample(fraction=1, shuffle=True, seed=0),
    "jitter": lambda table: restamped(
        table, stamps(table) + np.random.default_rng(0).integers(-8_000_000, 8_000_000, len(table))
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_stamps_leaves_the_estimate_as_good(tmp_path, fault):
    write_site(tmp_path, *SENSORS)
    found = replayed(tmp_path, FAULTS[fault](record(60)), after_s=-np.inf)
    assert found["seconds"].is_between(-0.1, 60.1).all()
    assert len(found) >= 598
    assert rms(found["error_m"][300:]) < 0.003
    assert "raised" not in (tmp_path / "out" / "alarms.csv").read_text()


def test_check_gives_each_channels_sampling_and_counts_wild_stamps(tmp_path):
    table = record(120)
    jitter_ns = np.random.default_rng(0).normal(0, 1e6, len(table))
    table = restamped(table, START_NS + ((stamps(table) - START_NS) / 1.0005 + jitter_ns).astype(np.int64))
    checked = check(write_site(tmp_path, ACCELEROMETER), saved(shifted(table, 1001, WEEKS_1024_NS), tmp_path))
    assert checked.channels[0].drift_ppm == pytest.approx(500, abs=50)
    assert checked.channels[0].jitter_s == pytest.approx(0.001, rel=0.1)
    assert checked.notes == ["Rows left out for a time stamp far from their neighbours': 1."]


def test_an_offset_planted_in_a_real_record_is_reported_within_20_ms(reference_data, tmp_path):
    site = real_records.example_site("gnss-accelerometer", tmp_path)
    table = pl.read_csv(reference_data / "field" / "gnss-accelerometer" / "record.csv", try_parse_dates=True)
    (found,) = check(site, saved(table.with_columns(pl.col("Acc_Y", "Acc_Z").shift(30)), tmp_path)).clocks
    assert found.late_s == pytest.approx(0.3, abs=0.02)


def test_the_total_stations_second_is_found(reference_data, tmp_path):
    heights = 'kind = "{1}"\npoint = "p"\nunit = "m"\nfile = "{0}"\ncolumns = {{ z = "column3" }}\n'
    sensors = [("gnss", "gnss"), ("totalstation", "displacement")]
    tables = (f'[[sensor]]\nname = "{each[0]}"\n' + heights.format(*each) for each in sensors)
    site = write_site(tmp_path, "[files]\nstart = 2018-01-01T00:00:00\n", *tables)
    checked = check(site, [reference_data / "field" / "total-station"])
    (found,) = checked.clocks
    assert (found.sensor, found.late_s) == ("totalstation", pytest.approx(-1, abs=0.3))
    assert found.setting
    assert not checked.faults
