"""The commands, as a user runs them."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from testbed import commands
from testbed.commands import LISTING_IMPORTS, imported
from testbed.paths import SMALL_BRIDGE
from testbed.synthetic_site import ACCELEROMETER, GNSS, SURVEYED_GNSS, record, rms, write_site

TWIN = Path(sys.executable).with_name("twin")


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def twin(line, status=0):
    """Its output, or its error, which must be one line."""
    said = commands.twin(line, status=status)
    if status:
        (said,) = [each for each in said.splitlines() if not each.endswith(" ...")]
        assert said.startswith("Error: ")
    return said


def against_truth(folder):
    truth = pl.read_parquet(f"{folder}/truth.parquet").rename({"value_m": "truth_m"})
    both = pl.read_parquet("out/displacement.parquet").join(truth, on=["time", "point", "axis"])
    settled = both.filter(pl.col("time") >= pl.col("time").min() + pl.duration(seconds=60))
    return settled.with_columns(error_m=pl.col("value_m") - pl.col("truth_m"))


def test_help_imports_no_numerical_library():
    done = subprocess.run([TWIN, "--help"], env=LISTING_IMPORTS, capture_output=True, text=True, check=True)
    assert imported(done.stderr) & {"typer", "numpy", "scipy", "pyarrow", "polars", "pydantic"} == {"typer"}


def test_the_monitor_imports_no_table_library():
    command = [sys.executable, "-c", "import twin.monitor.monitor"]
    done = subprocess.run(command, env=LISTING_IMPORTS, capture_output=True, text=True, check=True)
    assert imported(done.stderr) & {"numpy", "pyarrow", "torch"} == {"numpy"}


def test_a_wrong_site_file_gets_one_line_and_status_2():
    Path("site.toml").write_text('name = "river"' + GNSS.replace('"m"', '"furlong"'))
    done = subprocess.run([TWIN, "check", "."], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "site.toml: sensor 'gnss': unit 'furlong'" in done.stderr


def test_names_that_the_terminal_cannot_show_are_escaped():
    write_site(Path(), GNSS.replace('name = "gnss"', 'name = "跨中"'))
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run([TWIN, "check", "."], env=ascii_only, capture_output=True, check=True)
    assert rb"\u8de8\u4e2d" in done.stdout


@pytest.mark.parametrize("command", ["check river a.csv", "replay river a.csv --out out", "zero river a.csv"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("time,Height\n", "no rows"),
        ("time,Other\n2024-06-01T00:00:00Z,1\n", "none of the site's columns (Height). Its own are Other"),
        ("time,Height [mm]\n2024-06-01T00:00:00Z,1\n", "Height is in mm"),
        (None, "No such file"),
    ],
)
def test_a_useless_file_gets_one_message(command, text, message):
    write_site(Path("river"), GNSS)
    if text is not None:
        Path("a.csv").write_text(text)
    error = twin(command, status=2)
    assert "a.csv" in error
    assert message in error
    assert not list(Path().glob("out/*"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("check nowhere", "twin init nowhere"),
        ("check a.csv", "a.csv is not a site"),
        ("init river", "already exists"),
        ("init other --example tacoma", "Use forth, girder, rail, sutong"),
        ("simulate river --out out", "has no [structure]"),
        ("commission river", "has no [structure]"),
        ("zero river a.csv --sensor gps", "has no sensor named 'gps'"),
        ("zero river a.csv --start 2030-01-01", "holds no reading"),
        ("replay river a.csv --out a.csv", "a.csv"),
    ],
)
def test_a_command_that_cannot_work_says_why(command, message):
    write_site(Path("river"), GNSS)
    record(5).write_csv("a.csv")
    assert message in twin(command, status=2)


def test_a_file_that_lacks_some_sensors_runs_and_says_which():
    write_site(Path("river"), ACCELEROMETER, GNSS)
    record(20).drop("Acc").write_csv("a.csv")
    said = twin("replay river a.csv --out out")
    assert "The files lack these sensors: acc." in said
    assert "relative to 2024-06-01 00:00:00" in said
    assert {each.name for each in Path("out").iterdir()} == {
        "displacement.parquet",
        "alarms.csv",
        "report.html",
    }


def test_init_check_and_zero_start_a_site():
    twin("init river")
    assert "No zero is set for gnss-mid" in twin("check river")
    record(70, 0.002).select("time", GPS_Y=pl.col("Height") + 1, GPS_Z="Height").write_csv("a.csv")
    zeros = json.loads(twin("zero river a.csv --json"))["zeros"]
    assert zeros == pytest.approx({"gnss-mid.y": 114, "gnss-mid.z": 113}, abs=0.002)
    checked = json.loads(twin("check river a.csv --json"))
    assert checked["notes"] == ["The files lack these sensors: acc-mid."]
    assert [(each["samples"], each["rate_hz"]) for each in checked["channels"]] == [(700, 10)] * 2


@pytest.mark.parametrize(
    ("sensors", "note"),
    [
        (ACCELEROMETER + "sign = -1" + SURVEYED_GNSS, "acc.z has the opposite sign to gnss.z"),
        (ACCELEROMETER.replace("m/s2", "g") + SURVEYED_GNSS, "times what gnss.z implies"),
        (ACCELEROMETER + GNSS + "zero = 0", "Over 30 m from their zero, so not used: gnss.z"),
    ],
    ids=["sign", "unit", "zero"],
)
def test_check_finds_sensors_that_are_set_up_wrongly(sensors, note):
    write_site(Path("river"), sensors)
    record(240).write_parquet("a.parquet")
    assert note in twin("check river a.parquet")


def test_the_example_replays_a_simulated_storm_without_torch_or_opensees():
    twin("init sutong --example sutong")
    twin("simulate sutong --minutes 2.5 --seed 5 --out storm")
    command = [TWIN, "replay", "sutong", "storm/sensors", "--out", "out"]
    done = subprocess.run(command, env=LISTING_IMPORTS, capture_output=True, text=True, check=True)
    assert imported(done.stderr) & {"onnxruntime", "torch", "openseespy"} == {"onnxruntime"}
    found = against_truth("storm")
    assert len(found) == 66 * 900
    assert rms(found["error_m"]) < 0.1 * rms(found["truth_m"])
    assert "m/s" in twin("zero sutong storm/sensors", status=2)

    site = Path("sutong/site.toml")
    site.write_text(site.read_text().replace("damping_ratio = 0.01", "damping_ratio = 0.02"))
    assert "twin commission sutong" in twin("replay sutong storm/sensors --out out", status=2)


@pytest.mark.parametrize("pattern", ["predictors/*/model.npz", "bridges/*.npz"])
def test_a_damaged_model_is_named(pattern):
    twin("init sutong --example sutong")
    for path in Path("sutong").glob(pattern):
        path.write_text("cut short")
    assert str(path.parent) in twin("simulate sutong --minutes 1 --out storm", status=2)


@pytest.mark.parametrize("rate_hz", [8, 30])
def test_the_truth_falls_on_the_estimates_times_at_any_rate(rate_hz):
    twin("init sutong --example sutong")
    site = Path("sutong/site.toml")
    site.write_text(f"{site.read_text()}\n[estimate]\nrate_hz = {rate_hz}\n")
    twin("simulate sutong --minutes 0.1 --out storm")
    times_ns = pl.read_parquet("storm/truth.parquet")["time"].cast(pl.Int64).unique()
    assert (times_ns % round(1e9 / rate_hz) == 0).sum() == 6 * rate_hz


def test_a_small_bridge_is_commissioned_and_then_followed():
    pytest.importorskip("torch")
    Path("site.toml").write_text(SMALL_BRIDGE.read_text())
    assert "twin commission" in twin("check .")
    trained = json.loads(twin("commission . --thoroughness 0.01 --json"))
    assert {"bnn-simulated", "mfnn-simulated"} <= set(trained["held_out_rmse_m"])
    twin("simulate . --minutes 2 --seed 3 --out storm")
    twin("replay . storm/sensors --out out")
    found = against_truth("storm")
    assert rms(found["error_m"]) < 0.3 * rms(found["truth_m"])
    assert (found["error_m"].abs() < 1.96 * found["std_m"]).mean() > 0.85

    twin("simulate . --scenario ambient --minutes 2 --out calm")
    twin("zero . calm/sensors")
    air_c = pl.read_parquet("calm/sensors/weather.parquet")["air"].mean()
    assert f"zero_temperature_c = {air_c:.1f}" in Path("site.toml").read_text()
    twin("replay . calm/sensors --out out")
    assert (
        against_truth("calm").group_by("point", "axis").agg(pl.mean("value_m"))["value_m"].abs().max() < 0.01
    )


def test_on_a_terminal_the_demo_stays_up_until_ctrl_c():
    screen, terminal = pytest.importorskip("pty").openpty()
    demo = subprocess.Popen(
        [TWIN, "demo", "--example", "rail", "--minutes", "1.5", "--speed", "1000"],
        stdout=terminal,
        stderr=terminal,
        # A test run in the background would hand down an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(terminal)
    with os.fdopen(screen, encoding="utf-8") as shown:
        try:
            assert any("until Ctrl-C" in line for line in shown)
            with pytest.raises(subprocess.TimeoutExpired):
                demo.wait(1.5)
            demo.send_signal(signal.SIGINT)
            assert demo.wait(30) == 0
        finally:
            demo.kill()
            demo.wait()
