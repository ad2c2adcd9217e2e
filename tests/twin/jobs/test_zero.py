from datetime import datetime

import polars as pl
import pytest

from testbed.synthetic_site import (
    GAUGE,
    GNSS,
    HEIGHT_M,
    LASER,
    SURVEYED_GNSS,
    during,
    record,
    replayed,
    saved,
    write_site,
)
from twin.config.site_file import load_site
from twin.errors import SiteError
from twin.jobs.zero import zero

CALM_M = 0.002


def test_a_calm_period_sets_every_zero_and_keeps_the_comments(tmp_path):
    site = write_site(
        tmp_path, "# by the old mill\n", GNSS, "zero = 100 # a guess\n\n# under the deck", GAUGE
    )
    zeroed = zero(site, saved(record(100, CALM_M), tmp_path))
    assert zeroed.zeros == {
        "gnss.z": pytest.approx(HEIGHT_M, abs=0.001),
        "gauge.value": pytest.approx(300, abs=0.1),
    }
    text = site.path.read_text()
    assert all(comment in text for comment in ("# by the old mill", "# a guess", "# under the deck"))
    found = replayed(tmp_path, record(60, sag_m=-0.2))
    assert found["error_m"].mean() == pytest.approx(-0.2, abs=0.002)
    assert found["relative_to"].is_null().all()


def test_a_zero_is_in_the_sensors_own_unit_whatever_its_sign_and_gain(tmp_path):
    site = write_site(tmp_path, GNSS.replace('"m"', '"mm"'), "sign = -1\ngain = 2\nzero = 7\n")
    northing = record(100, CALM_M).with_columns(Height=1000 * (pl.col("Height") + 5e6))
    zero(site, saved(northing, tmp_path))
    assert load_site(tmp_path).sensors[0].offset("z") == pytest.approx(1000 * (HEIGHT_M + 5e6), abs=1)


def test_a_storm_is_refused_but_a_calm_part_of_the_record_serves(tmp_path):
    site = write_site(tmp_path, 'timezone = "Europe/Berlin"\n', GNSS)
    files = saved(pl.concat([record(100, 0.3), record(200, CALM_M).tail(5000)]), tmp_path)
    before = site.path.read_text()
    with pytest.raises(SiteError, match=r"gnss\.z moved too much"):
        zero(site, files)
    assert site.path.read_text() == before
    zeroed = zero(site, files, start=datetime.fromisoformat("2024-06-01T02:01:40"))
    assert zeroed.zeros["gnss.z"] == pytest.approx(HEIGHT_M, abs=0.001)


def test_a_steady_wind_is_refused(tmp_path):
    wind = '[[sensor]]\nname = "mast"\nkind = "anemometer"\nunit = "m/s"\ncolumns = { y = "Wind" }\n'
    with pytest.raises(SiteError, match="wind at mast is 25 m/s"):
        zero(write_site(tmp_path, GNSS, wind), saved(record(100, CALM_M).with_columns(Wind=25.0), tmp_path))


def test_each_sensor_needs_a_minute_of_its_own(tmp_path):
    files = saved(during(record(100, CALM_M), 1, 100, Height=None), tmp_path)
    with pytest.raises(SiteError, match=r"under a minute of gnss\.z"):
        zero(write_site(tmp_path, GNSS, GAUGE), files)


def test_a_sensor_without_readings_is_named(tmp_path):
    zeroed = zero(write_site(tmp_path, GNSS, GAUGE), saved(record(100, CALM_M).drop("Strain"), tmp_path))
    assert list(zeroed.zeros) == ["gnss.z"]
    assert "gauge.value" in zeroed.notes[0]


@pytest.mark.parametrize("replaced", [[], ["gnss"]])
def test_gnss_is_set_to_agree_with_a_displacement_sensor_beside_it(tmp_path, replaced):
    site = write_site(tmp_path, SURVEYED_GNSS, LASER, GAUGE)
    moved = record(100, CALM_M, sag_m=-0.05).with_columns(pl.col("Height") + 40)
    zeros = zero(site, saved(moved, tmp_path), replaced=replaced).zeros
    assert zeros["gnss.z"] == pytest.approx(HEIGHT_M + 40, abs=0.001)
    assert ("gauge.value" in zeros) == (not replaced)


def test_trains_that_pass_in_the_period_do_not_enter_a_gauges_zero(tmp_path):
    calm = record(100, CALM_M)
    with_a_train = during(calm, 30, 45, Strain=pl.col("Strain") + 100)
    zeroed = zero(write_site(tmp_path, GNSS, GAUGE), saved(with_a_train, tmp_path))
    assert zeroed.zeros["gauge.value"] == pytest.approx(300, abs=0.5)


def test_a_thermometer_that_the_files_lack_is_named(tmp_path):
    thermometer = '[[sensor]]\nname = "steel"\nkind = "temperature"\ncolumns = { deck = "T" }\n'
    zeroed = zero(write_site(tmp_path, GNSS, thermometer), saved(record(100, CALM_M), tmp_path))
    assert "steel.deck" in zeroed.notes[0]
