"""`twin inspect` and `twin init --from`."""

import json
import tomllib

import numpy as np
import polars as pl
import pytest

from streams.block import concatenate
from streams.errors import RecordingError
from testbed.commands import twin
from testbed.logger_files import gga, rmc, saved, zipped
from twin.config.site_file import load_site
from twin.errors import SiteError
from twin.jobs.check import check
from twin.jobs.init import init_from
from twin.site.recordings import Recordings

SECONDS = np.arange(3000) / 10
NOISE = np.random.default_rng(0).normal(size=(2, len(SECONDS)))
SWAY_M = 0.02 * np.sin(2 * np.pi * 0.4 * SECONDS)
SWAY_M_S2 = -((2 * np.pi * 0.4) ** 2) * SWAY_M + 1e-3 * NOISE[0]


def table(folder, columns, name="log.csv", day="2024-03-15"):
    stamps = np.datetime64(day, "ms") + np.rint(1000 * SECONDS).astype(int)
    pl.DataFrame({"time": stamps, **columns}).write_csv(folder / name)
    return folder / name


def drafted(folder, *paths):
    draft = init_from(folder / "site", paths)
    return draft, tomllib.loads(draft.text).get("sensor", [])


def channels(folder, *paths):
    return concatenate(
        [block for blocks in Recordings(load_site(folder / "site"), paths).slices() for block in blocks]
    )


@pytest.mark.parametrize(
    ("text", "start", "rate_hz"),
    [
        (
            "time,a [g]\n2024-03-15T13:00:00.25+01:00,1\n2024-03-15T13:00:00.75+01:00,2\n",
            "2024-03-15T12:00:00.250Z",
            2,
        ),
        ("time,a [g]\n15.03.2024 1:00:00 PM,1\n15.03.2024 1:00:01 PM,2\n", "2024-03-15T13:00:00", 1),
        ("time,a [g]\n23:59:59,1\n00:00:01,2\n", "23:59:59", 0.5),
        ("t,a [g]\n0,1\n0.1,2\n", None, 10),
        ("a [g]\n1\n2\n", None, None),
    ],
)
def test_inspect_says_as_much_of_the_time_as_the_file_does(tmp_path, text, start, rate_hz):
    (channel,) = json.loads(twin("inspect --json", saved(tmp_path, text)))["channels"]
    assert [channel[key] for key in ("name", "unit", "samples", "start", "rate_hz")] == [
        "a",
        "g",
        2,
        start,
        rate_hz,
    ]


def test_inspect_prints_each_member_of_an_archive(tmp_path):
    path = zipped(
        tmp_path / "a.zip", {"1.log": rmc("120000", "150324") + gga("120000"), "2.csv": "[bold]x\n1\n2\n"}
    )
    printed = twin("inspect", path)
    assert "1.log: nmea, 2024-03-15T12:00:00Z to 2024-03-15T12:00:00Z" in printed
    assert "[bold]x" in printed
    assert "It has no time" in printed


def test_inspect_names_the_columns_that_it_cannot_read_as_numbers(tmp_path):
    path = saved(tmp_path, 't,a,b\n0,1.5,"1,200"\n1,2.5,"1,300"\n')
    assert "need [files] decimal: b." in twin("inspect", path)


def test_init_takes_several_files_and_their_stated_units(tmp_path):
    first = table(tmp_path, {"ACC01_z [mg]": SWAY_M_S2 / 9.80665e-3, "Temp [°F]": 68 + 0 * SECONDS}, "a.csv")
    second = table(tmp_path, {"gnss01_z_mm": 1000 * SWAY_M, "gnss01_z_std": NOISE[0]}, "b.csv")
    assert "fused" in twin("init", tmp_path / "site", "--from", first, second)
    found = channels(tmp_path, first, second).columns(["acc-01.z", "gnss-01.z", "weather.temperature"])
    np.testing.assert_allclose(np.nanmax(found, axis=0), [SWAY_M_S2.max(), 0.02, 20], rtol=0.01)


@pytest.mark.parametrize(("unit", "size"), [("g", 9.80665), ("m/s2", 1), ("cm/s2", 0.01)])
def test_an_accelerometers_unit_is_found_from_the_receiver_beside_it(tmp_path, unit, size):
    path = table(tmp_path, {"Acc_Z": SWAY_M_S2 / size, "GPS_Z": 100 + SWAY_M + 0.002 * NOISE[1]})
    draft, sensors = drafted(tmp_path, path)
    assert ([each["unit"] for each in sensors], draft.questions) == ([unit, "m"], [])
    assert f'unit = "{unit}" # GUESS' in draft.text


def test_an_accelerometers_unit_is_found_from_gravity(tmp_path):
    _, (sensor,) = drafted(tmp_path, table(tmp_path, {"ax": SWAY_M_S2, "az": 9.8 + SWAY_M_S2}))
    assert (sensor["unit"], sensor["columns"]) == ("m/s2", {"x": "ax", "z": "az"})


@pytest.mark.parametrize("heading", ["acc_z", "deflection", "acc_z [V]"])
def test_a_unit_that_nothing_tells_is_left_open_and_the_site_refuses_to_run(tmp_path, heading):
    draft, _ = drafted(tmp_path, table(tmp_path, {heading: SWAY_M_S2}))
    assert "unit" in draft.questions[0]
    with pytest.raises(SiteError, match="unit is missing"):
        load_site(tmp_path / "site")


def test_volts_need_a_gain(tmp_path):
    path = table(tmp_path, {"acc_z [V]": SWAY_M_S2})
    draft, _ = drafted(tmp_path, path)
    saved(tmp_path / "site", draft.text.replace('# unit = "?"', 'unit = "g"'), "site.toml")
    with pytest.raises(RecordingError, match=r"is in V, but .* no gain"):
        channels(tmp_path, path)


def test_files_of_one_period_are_two_sensors_and_those_that_follow_are_one(tmp_path):
    for place, size in (("north", 1), ("south", 2)):
        for day in ("2024-03-15", "2024-03-16"):
            table(tmp_path, {"acc_z [g]": size * NOISE[0]}, f"{place}_{day}.csv", day)
    paths = sorted(tmp_path.glob("*.csv"))
    _, sensors = drafted(tmp_path, *paths)
    assert [(each["point"], each["file"]) for each in sensors] == [
        ("north", "north_*.csv"),
        ("south", "south_*.csv"),
    ]
    assert np.isfinite(channels(tmp_path, *paths).values).sum() == 4 * len(SECONDS)


def test_a_receivers_log_gives_metres_from_its_first_fix(tmp_path):
    path = saved(tmp_path, rmc("120000", "150324") + gga("120000", 10) + gga("120001", 10.025))
    drafted(tmp_path, path)
    np.testing.assert_allclose(channels(tmp_path, path).columns(["gnss.z"])[:, 0], [0, 0.025], atol=1e-6)


def test_what_the_files_leave_open_is_marked(tmp_path):
    draft, _ = drafted(tmp_path, saved(tmp_path, "time,disp [mm]\n01/02/2024 10:00,1\n01/02/2024 10:01,2\n"))
    assert "day_first = true # GUESS" in draft.text
    assert 'timezone = "UTC" # GUESS' in draft.text


def test_a_columns_name_cannot_write_settings(tmp_path):
    names = ['x\n[[alarm]]\nname = "y"', 'acc "z" \\ [g]']
    path = tmp_path / "log.parquet"
    pl.DataFrame({"time": [1.7e9, 1.7e9 + 0.1], **{name: [1.0, 2.0] for name in names}}).write_parquet(path)
    draft, (sensor,) = drafted(tmp_path, path)
    assert (set(tomllib.loads(draft.text)), sensor["columns"]) == ({"name", "sensor"}, {"z": 'acc "z" \\'})


def test_a_lone_undated_file_serves_only_where_no_date_is_needed(tmp_path):
    drafted(tmp_path, table(tmp_path, {"acc_z [g]": NOISE[0]}))
    site, path = load_site(tmp_path / "site"), saved(tmp_path, "t,acc_z\n0,1\n0.1,2\n")
    assert Recordings(site, [path], need_date=False).fastest.step_s == 0.1
    for paths, need_date in (([path], True), ([path, tmp_path / "log.csv"], False)):
        with pytest.raises(RecordingError, match=r"Set \[files\] start"):
            Recordings(site, paths, need_date)


def receivers(folder, height="Height", zone=""):
    """One in latitude and longitude with NMEA's codes, and one on a map grid with RTKLIB's."""
    floats = np.arange(len(SECONDS)) < 100
    geodetic = {"Latitude": 50 + 1e-8 * NOISE[0], "Longitude": 8 + 1e-8 * NOISE[1], "Height": 187 + SWAY_M}
    grid = {"Easting": 5e5 + 1e-3 * NOISE[0], "Northing": 5e6 + 1e-3 * NOISE[1], height: 140 - SWAY_M}
    first = table(folder, geodetic | {"Elevation": 140 + SWAY_M, "Fix": 4 + floats}, "GNSS01_20240315.csv")
    first.write_text(first.read_text().replace("time", f"time{zone}"))
    return first, table(folder, grid | {"Fix": 1 + floats}, "GNSS02_20240315.csv")


@pytest.mark.parametrize("height", ["Height", "Up"])
def test_each_receivers_file_gives_a_whole_sensor_with_the_quality_of_its_fixes(tmp_path, height):
    paths = (*receivers(tmp_path, height), table(tmp_path, {"ACC02_Z [m/s2]": -SWAY_M_S2}))
    draft, sensors = drafted(tmp_path, *paths)
    assert [(each["point"], *each["columns"]) for each in sensors] == [
        ("point-01", "latitude", "longitude", "height", "fix"),
        ("point-02", "east", "north", "up", "fix"),
        ("point-02", "z"),
    ]
    assert not draft.questions
    for std_m in channels(tmp_path, *paths).columns(["gnss-01.z_std", "gnss-02.z_std"]).T:
        assert np.unique(std_m[np.isfinite(std_m)], return_counts=True)[1].tolist() == [2900, 100]


def test_loggers_hours_apart_must_be_given_their_zone(tmp_path):
    in_utc, local = receivers(tmp_path, zone=" (UTC)")
    local.write_text(local.read_text().replace("T00:", "T01:"))
    draft, sensors = drafted(tmp_path, in_utc, local)
    assert [len(each["columns"]) for each in sensors] == [4, 4]
    assert "they begin 1 h after" in draft.questions[0]
    with pytest.raises(SiteError, match="timezone"):
        load_site(tmp_path / "site")
    for zone, is_noted in (("UTC", True), ("Europe/Berlin", False)):
        saved(tmp_path / "site", draft.text.replace('"?"', f'"{zone}"'), "site.toml")
        notes = check(load_site(tmp_path / "site"), [in_utc, local]).notes
        assert ("These begin and end 1 h after gnss-01: gnss-02. Check timezone." in notes) == is_noted


def test_sensors_that_are_not_fused_are_pointed_out(tmp_path):
    draft, _ = drafted(tmp_path, table(tmp_path, {"acc_mid_z [g]": NOISE[0], "gps_z [m]": SWAY_M}))
    assert "If it is beside one of acc-mid" in draft.text
    assert "Not fused" in check(load_site(tmp_path / "site")).notes[-1]


@pytest.mark.parametrize(("frequency_hz", "rate_hz"), [(2.0, None), (4.3, 20), (8.0, 50)])
def test_a_stiff_bridge_gets_a_rate_that_keeps_its_peaks(tmp_path, frequency_hz, rate_hz):
    seconds, path = np.arange(len(SECONDS)) / 100, tmp_path / "log.csv"
    ringing, hum = (np.sin(2 * np.pi * each * seconds) for each in (frequency_hz, 12.0))
    columns = {"acc_z [g]": 1 + 0.01 * ringing + 1e-4 * NOISE[0], "acc_x [g]": 1e-3 * hum}
    pl.DataFrame({"time": 1.7e9 + seconds, **columns}).write_csv(path)
    draft, _ = drafted(tmp_path, path)
    site = load_site(tmp_path / "site")
    assert (site.estimate.rate_hz, check(site, [path]).notes) == (rate_hz, [])
    if rate_hz:
        saved(tmp_path / "site", draft.text.replace("rate_hz", "# "), "site.toml")
        assert f"Set rate_hz = {rate_hz} " in check(load_site(tmp_path / "site"), [path]).notes[0]


def test_check_gives_each_sensor_one_line_however_slow(tmp_path):
    rows = "".join(f"2024-03-15 1{hour}:00,{hour},{2 * hour}\n" for hour in range(3))
    path = saved(tmp_path, "time,disp_y [mm],disp_z [mm]\n" + rows)
    drafted(tmp_path, path)
    printed = twin("check", tmp_path / "site", path)
    assert "disp y z 3 0.000278 0 0.0 2024-03-15 10:00:00 12:00:00" in " ".join(printed.split())


@pytest.mark.parametrize("distance_m", [15, 152])
def test_a_lasers_distance_is_not_taken_for_a_deflection(tmp_path, distance_m):
    path = table(tmp_path, {"laser distance [mm]": 1000 * (distance_m + SWAY_M)})
    drafted(tmp_path, path)
    np.testing.assert_allclose(channels(tmp_path, path).values[:, 0], SWAY_M, atol=1e-6)


MAP_M, EARTH_M = (4.7e5, 5.5e6, 140), (4.05e6, 6.1e5, 4.87e6)


@pytest.mark.parametrize(
    ("headings", "means", "expected"),
    [
        ("dE (m),dN (m),dH (m)", 0, "gnss east north up"),
        ("E,N,H", MAP_M, "gnss east north up"),
        ("Rechtswert [m],Hochwert [m],Höhe [m]", MAP_M, "gnss east north up"),
        ("GPS1_Easting (m),GPS1_Northing (m),GPS1_Elev (m)", MAP_M, "gnss east north up"),
        ("North pier GPS East (m),North pier GPS North (m)", 0, "gnss east north"),
        ("lat_deg,lon_deg,ellipsoidal_height_m", (50, 8, 18), "gnss latitude longitude height"),
        ("X (m),Y (m),Z (m)", MAP_M, "gnss east north up"),
        ("GNSS X (m),GNSS Y (m),GNSS Z (m)", EARTH_M, "gnss x_ecef y_ecef z_ecef"),
        ("GNSS X (mm),GNSS Y (mm),GNSS Z (mm)", (7e4, 5e3, 0), "gnss x y z"),
        ("Disp E [mm],Disp N [mm],Disp U [mm]", 0, "displacement east north up"),
        ("Acc EW (gal),Acc NS (gal),Acc UD (gal)", 0, "accelerometer east north up"),
        ("ACC1_L [g],ACC1_T [g],ACC1_V [g]", 0, "accelerometer x y z"),
        ("Acc Long [g],Acc Lat [g],Acc Z [g]", 0, "accelerometer x y z"),
        ("Acc_H [g],Acc_V [g]", 0, "accelerometer y z"),
        ("East tower acc X [g],North tower acc X [g]", 0, "accelerometer x, accelerometer x"),
        ("Acc E [g],Acc N [g],Acc S [g]", 0, "accelerometer z, accelerometer z, accelerometer z"),
        ("Crack1 [mm],Bearing_disp [mm]", 0, "crack value, displacement x"),
        ("Incl1 X [mrad],Incl1 Y [mrad],Tilt 2 [deg]", 0, "tilt x y, tilt y"),
        ("Crack gauge 1", 0, ""),
        ("Load cell 3 [kN],Load step", 40, "force value"),
        ("Steel temp [°C],T top [°C]", 14, "temperature deck, temperature top"),
        ("Air temp on deck [°C]", 14, "weather temperature"),
        ("laser distance [m]", 152, "displacement z"),
        ("Range [mm]", 152e3, "displacement z"),
        ("Laser X [m],Laser Y [m],Laser Z [m]", (152, 3, 40), "displacement x y z"),
        ("X (m),Y (m),Z (m)", (300, 5, 60), "gnss x y z"),
        ("X (m),Y (m),Z (m)", (*MAP_M[:2], 40), "gnss east north up"),
        ("X (m),Z (m)", MAP_M[::2], "gnss up"),
        ("Y (m),Z (m)", MAP_M[1:], "gnss up"),
        ("GNSS X (m),GNSS Z (m)", EARTH_M[::2], ""),
        ("T_east,T_north", (12, 14), ""),
        ("tilt_E,tilt_N", 0, ""),
        ("Temp_east,Temp_north", (12, 14), "weather temperature, weather temperature"),
        ("P1_E,P1_N,P1_H", 0, "gnss east north up"),
        ("Mid_E,Mid_N,Mid_H", MAP_M, "gnss east north up"),
        ("WS_ms_Avg,WindDir", (5, 200), "anemometer speed direction"),
    ],
)
def test_columns_are_understood_beside_each_other(tmp_path, headings, means, expected):
    names = headings.split(",")
    values = np.add(means, 1e-3 * np.resize(NOISE, (len(SECONDS), len(names))))
    _, sensors = drafted(tmp_path, table(tmp_path, dict(zip(names, values.T, strict=True))))
    assert ", ".join(" ".join([each["kind"], *each["columns"]]) for each in sensors) == expected


def test_a_draft_of_gauges_alone_is_a_valid_site(tmp_path):
    path = table(tmp_path, {"SG1 [µm/m]": NOISE[0], "Girder temp [°F]": 68 + 0 * SECONDS})
    draft, _ = drafted(tmp_path, path)
    assert not draft.questions
    assert channels(tmp_path, path).columns(["temp-girder.deck"])[0] == pytest.approx(20, abs=1e-3)
