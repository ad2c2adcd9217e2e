"""`twin simulate` with recorded loads, both solvers and every kind of structure."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tomlkit

from fem.loads.settings import Traffic
from fem.modal import ModalModel
from streams.errors import RecordingError
from testbed.commands import twin
from testbed.paths import SMALL_BRIDGE
from tests.fem.importers import test_script, test_table
from twin.config.site_file import load_site
from twin.jobs.init import init
from twin.simulation.measured_loads import read_ground

STILL = "--traffic 0 --wind-speed 0 --no-temperature"
IMPORTED_SITE = {
    "name": "beam",
    "sensor": [
        {
            "name": "acc",
            "kind": "accelerometer",
            "point": "middle",
            "unit": "g",
            "columns": {"y": "ay", "z": "az"},
        },
        {"name": "wind", "kind": "anemometer", "unit": "m/s", "columns": {"y": "across"}},
    ],
}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    shutil.copy(SMALL_BRIDGE, folder / "site.toml")
    return folder


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def simulate(site, options, status=0):
    return twin(f"simulate --out out {options}", site, status=status)


def truth(point, axis):
    return pl.read_parquet("out/truth.parquet").filter(point=point, axis=axis)["value_m"].to_numpy()


def write_ground(name, heading, scale, rows=300):
    pulse = np.sin(np.arange(rows) * 2 * np.pi / 100)
    lines = [f"{row / 100:.2f},{scale * value:.6f}" for row, value in enumerate(pulse)]
    Path(name).write_text("\n".join([f"time (s),{heading}", *lines]) + "\n")
    return pulse


def imported_site(kind):
    structure, site = (test_script if kind == "script" else test_table).SETTINGS, Path(kind)
    site.mkdir()
    texts = {f"{name}.csv": text for name, text in test_table.files().items()} | {
        "bridge.py": test_script.BUILT
    }
    for name, text in texts.items():
        (site / name).write_text(text)
    point = {"name": "middle", "at": {"node": 110 if kind == "script" else 11}}
    (site / "site.toml").write_text(tomlkit.dumps(IMPORTED_SITE | {"point": [point], "structure": structure}))
    return site


def test_a_wind_file_in_the_sites_own_units_is_the_load(small):
    speed_km_h = 72 + 18 * np.sin(np.arange(60) / 4)
    lines = [f"2024-03-01 10:00:{second:02},{speed:.2f},120" for second, speed in enumerate(speed_km_h)]
    Path("wind.csv").write_text("\n".join(["time,v,from", *lines]) + "\n")
    simulate(small, "--wind wind.csv --traffic 0")
    read = pl.read_parquet("out/sensors/anemometer.parquet")
    assert (len(read), read["time"][0].isoformat()) == (600, "2024-03-01T10:00:00+00:00")
    assert read["v"].mean() == pytest.approx(speed_km_h.mean(), rel=0.03)
    assert np.corrcoef(read["v"][::10], speed_km_h)[0, 1] > 0.9
    assert read["from"].median() == pytest.approx(120, abs=5)
    assert truth("midspan", "y").mean() > 0.005
    assert re.search("lasts 1 minutes", simulate(small, "--wind wind.csv --minutes 2", status=2))


def test_a_ground_file_shakes_its_own_axis_alike_under_both_solvers(small):
    write_ground("quake.csv", "east (cm/s2)", 100)
    options = f"--ground-y quake.csv --ground-peak 0.5 --minutes 0.05 {STILL}"
    assert "peaks at 0.5 m/s2, starts 0 s into the record and lasts 3 s" in simulate(small, options)
    modal_m = truth("midspan", "y")
    assert modal_m.std() > max(0.01, 20 * truth("midspan", "x").std())
    simulate(small, f"{options} --solver direct")
    assert 0 < (truth("midspan", "y") - modal_m).std() < 0.03 * modal_m.std()


def test_vortices_are_planted_from_the_command_line(small):
    said = simulate(
        small, f"--vortex-hz 0.4 --vortex-amplitude 0.1 --vortex-minutes 0.5 2 --minutes 2 {STILL}"
    )
    assert "drive the vertical mode at 0.4" in said
    rise_m = np.abs(truth("midspan", "z"))
    assert rise_m[:300].max() == 0
    assert 0.06 < rise_m.max() < 0.1


def test_a_ground_motion_comes_out_in_si_without_its_offset():
    pulse = write_ground("a.csv", "north", 0.2)
    write_ground("b.csv", "up [g]", 0.1, rows=200)
    ground = read_ground({"x": "a.csv", "z": "b.csv#up"}, unit="ft/s2")
    assert ground.step_s == pytest.approx(0.01)
    expected = np.outer(pulse, [0.2 * 0.3048, 0, 0.980665])
    expected[200:, 2] = 0
    assert ground.acceleration == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("text", "source", "message"),
    [
        ("time,a\n0,1\n0.01,2\n", "", "a has no unit. Give --ground-unit"),
        ("time,a (mm)\n0,1\n0.01,2\n", "", "is in mm, which is no acceleration"),
        ("time,a (g),b (g)\n0,1,1\n0.01,2,2\n", "", "Write FILE#COLUMN with one of a, b"),
        ("time,a (g)\n0,1\n0.01,2\n", "#c", "no column 'c'"),
        ("a (g),b\n1,1\n2,2\n", "#a", "no times"),
        ("time,a (g)\n0,1\n0.01,2\n0.02,1\n0.03,1\n2,1\n", "", "gap 0.03 s after its start"),
        ("time,a (g)\n0,-300\n0.01,300\n", "", "check its unit"),
    ],
)
def test_an_unusable_ground_file_is_named_with_its_fix(text, source, message):
    Path("ground.csv").write_text(text)
    with pytest.raises(RecordingError, match=f"ground.csv.*{message}"):
        read_ground({"x": f"ground.csv{source}"})


def test_real_peer_and_csmip_records_are_ground_motions(reference_data):
    field = reference_data / "field"
    peer = {"x": "RSN753_LOMAP_CLS000.AT2", "y": "IELC180.AT2"}
    ground = read_ground({axis: str(field / "ground-motions" / name) for axis, name in peer.items()})
    assert ground.step_s == pytest.approx(0.005)
    assert np.abs(ground.acceleration).max(axis=0) / 9.80665 == pytest.approx([0.645, 0.313, 0], abs=0.002)
    csmip = field / "earthquakes" / "calexico_04apr2010_14607652_CE01336P.ZIP" / "CHAN027.V2"
    assert np.abs(read_ground({"y": str(csmip)}).acceleration).max() == pytest.approx(4.435, abs=0.01)


def test_the_girder_carries_the_papers_traffic():
    init(Path("girder"), "girder")
    assert load_site(Path("girder")).traffic == Traffic(
        (744, 1050, 669, 522), (51, 81, 123, 21), (18, 3, 0, 12), speed_km_h=(40, 80)
    )
    simulate("girder", "--scenario traffic --minutes 1 --no-temperature")
    sag_m, strain = -truth("cg-5", "z"), pl.read_parquet("out/sensors/strain.parquet")["strain_cg_5"]
    assert len(sag_m) == len(strain) == 3000
    assert np.corrcoef(sag_m, strain)[0, 1] > 0.9
    assert 0.5e-3 < sag_m.max() < 7e-3


@pytest.mark.parametrize("kind", ["script", "table"])
def test_an_imported_structure_is_simulated_by_its_modes_alone(kind):
    site = imported_site(kind)
    simulate(site, "--scenario mixed --minutes 0.7")
    assert truth("middle", "z").std() > 1e-3
    assert 18 < abs(pl.read_parquet("out/sensors/anemometer.parquet")["across"].mean()) < 38
    assert re.search(
        r"site\.toml.*parametric structure", simulate(site, "--solver direct --minutes 0.1", status=2)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--wind wind.csv --wind-speed 5", "either --wind or --wind-speed"),
        ("--ground-peak 2", "need --ground-x"),
        ("--ground-x a.csv --ground-peak -1", "above 0"),
        ("--ground-x a.csv --no-earthquake", "not both"),
        ("--vortex-minutes 5 2", "end after it starts"),
    ],
)
def test_options_that_make_no_sense_are_refused_before_any_work(options, message):
    assert re.search(message, simulate("nowhere", options, status=2))


def test_the_rail_example_carries_trains_and_its_abutment_can_settle():
    site = init(Path("rail"), "rail").parent
    simulate(site, "--scenario traffic --minutes 1 --no-temperature")
    # Axles of 22.5 t are about 50 kN on each metre, for which 5 q L⁴ / (384 E I) is 2.5 mm.
    assert -4e-3 < truth("midspan", "z").min() < -2e-3
    [kept] = (site / "bridges").glob("*.npz")
    replace(ModalModel.load(kept), supports=None).save(kept)  # as release 0.1.0 kept it
    simulate(site, f"--minutes 1 {STILL} --settle 20 0.008 --settle-minutes 0.25 0.5")
    assert truth("three-quarter", "z")[[0, -1]] == pytest.approx([0, -0.006], abs=1e-6)
    assert "needs --settle" in simulate(site, "--settle-minutes 1 2", status=2)


def test_a_crack_gauge_is_left_out_and_named():
    site = imported_site("table")
    settings = tomlkit.loads((site / "site.toml").read_text())
    settings["sensor"].append({"name": "joint", "kind": "crack", "unit": "mm", "columns": {"value": "gap"}})
    (site / "site.toml").write_text(tomlkit.dumps(settings))
    assert "does not give what they read: joint" in " ".join(simulate(site, "--minutes 0.1").split())
    assert {path.stem for path in Path("out/sensors").iterdir()} == {"accelerometer", "anemometer"}
