"""The units that files state, against those of the site file and in its draft."""

import tomllib

import numpy as np
import pytest

from streams.errors import RecordingError
from testbed.logger_files import saved
from twin.config.site_file import load_site
from twin.jobs.init import init_from
from twin.jobs.inspect import inspect
from twin.site.recordings import Recordings

SITE = """name = "s"
[[sensor]]
name = "d"
kind = "displacement"
point = "p"
unit = "mm"
columns = { z = "D" }
[[sensor]]
name = "air"
kind = "weather"
columns = { temperature = "T" }
[[sensor]]
name = "wind"
kind = "anemometer"
unit = "m/s"
columns = { speed = "WS", direction = "WD" }
"""


def logged(folder, headings, first="1,20,5,90", step=0.0, name="log.csv", year=2024, encoding="utf-8"):
    values = np.array(first.split(","), dtype=float)
    rows = "".join(f"{year}-01-01 10:00:0{i},{','.join(map(str, values + i * step))}\n" for i in range(5))
    return saved(folder, f"time,{headings}\n{rows}".encode(encoding), name)


def opened(folder, *paths, site=SITE):
    saved(folder, site, "site.toml")
    return Recordings(load_site(folder), paths)


@pytest.mark.parametrize(
    ("headings", "message"),
    [
        ("D [inches],T,WS,WD", "D is in inches, but .* the unit mm"),
        ("D [kN],T,WS,WD", '"kN", which is not a known unit'),
        ("D,T,WS [miles/hour],WD", "WS is in miles/hour, but .* the unit m/s"),
        ("D,T,WS (Beaufort),WD", '"Beaufort", which is not a known unit'),
        ("D,T,WS,WD [rad]", "how many degrees"),
        ("D,T [Deg F],WS,WD", r"gain = \{ temperature = 0.555556 \} and zero = \{ temperature = 32 \}"),
        ("D [µm],T,WS,WD", r"not UTF-8.*\[files\] encoding"),
        ("D,T [°C],WS,WD", r"not UTF-8.*\[files\] encoding"),
    ],
)
def test_a_unit_that_differs_or_is_not_understood_is_refused(tmp_path, headings, message):
    with pytest.raises(RecordingError, match=message):
        opened(tmp_path, logged(tmp_path, headings, encoding="cp1252"))


@pytest.mark.parametrize(
    "headings",
    ["D [millimetres],T [Deg C],WS [meters/second],WD [Degrees]", "D (north),T [°C],WS (CH2),WD [°]"],
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_other_spellings_and_labels_agree(tmp_path, headings, encoding):
    site = f'{SITE}[files]\nencoding = "{encoding}"\n'
    assert len(opened(tmp_path, logged(tmp_path, headings, encoding=encoding), site=site).channels) == 4


def test_a_gain_converts_a_unit_that_is_not_understood(tmp_path):
    path = logged(tmp_path, "D [thou],T,WS,WD")
    recordings = opened(tmp_path, path, site=SITE.replace('"mm"', '"mm"\ngain = 0.0254'))
    assert next(recordings.slices())[0].columns(["d.z"])[0, 0] == pytest.approx(25.4e-6)


def test_gps_seconds_that_pass_for_unix_time_are_refused_beside_the_other_files(tmp_path):
    seconds = "".join(f"{1388138418 + row},{row}.5\n" for row in range(5))  # from 2024-01-01 10:00 UTC
    paths = saved(tmp_path, f"seconds,D\n{seconds}", "rover.csv"), logged(tmp_path, "T,WS,WD", "20,5,90")
    with pytest.raises(RecordingError, match=r"rover\.csv: .*GPS time.*time_scale"):
        opened(tmp_path, *paths)
    recordings = opened(
        tmp_path, *paths, site=f'{SITE}[files]\ntime_column = "seconds"\ntime_scale = "gps"\n'
    )
    assert len({int(block.time_ns[0]) for block in next(recordings.slices())}) == 1


def test_a_file_of_1970_beside_dated_ones_is_left_out(tmp_path):
    paths = [logged(tmp_path, "D,T,WS,WD", name=f"{year}.csv", year=year) for year in (1970, 2024)]
    recordings = opened(tmp_path, *paths)
    assert sum(len(block) for blocks in recordings.slices() for block in blocks) == 5
    assert "1970.csv" in recordings.notes[0]


@pytest.mark.parametrize(
    ("speed", "direction"), [("WS_mph_Avg", "WindDir"), ("WS_mph_S_WVT", "WindDir_D1_WVT")]
)
def test_a_campbell_table_in_american_units_is_drafted_whole(tmp_path, speed, direction):
    names = f"RECORD,LVDT_Avg,AirTF_Avg,PTemp_C,BP_inHg,{speed},{direction},WindDir_SD1_WVT,WS_mph_Max"
    units = "TS,RN,inches,Deg F,Deg C,inHg,miles/hour,Deg,Deg,miles/hour\n,,Avg,Avg,Smp,Smp,Avg,Smp,Smp,Max"
    path = logged(tmp_path, f"{names}\n{units}", "0,1,68,30,30,10,180,5,20")
    path.write_text('"TOA5","x"\n' + path.read_text().replace("time", "TIMESTAMP"))
    assert not init_from(tmp_path / "site", [path]).questions
    block = next(Recordings(load_site(tmp_path / "site"), [path]).slices())[0]
    expected = {
        "disp.z": 0.0254,
        "weather.temperature": 20,
        "weather.pressure": 1015.9,
        "wind.x": 4.4704,
        "wind.y": 0,
    }
    assert dict(zip(block.channels, block.values[0], strict=True)) == pytest.approx(
        expected, rel=1e-4, abs=1e-9
    )


def test_a_kind_that_only_the_unit_tells_is_marked_and_milligauss_are_no_acceleration(tmp_path):
    draft = init_from(tmp_path / "site", [logged(tmp_path, "Mx (mG),K7 [mm]", "200,1")])
    assert len(draft.sensors) == 1
    assert 'kind = "displacement" # GUESS: going by the unit alone' in draft.text


def test_a_latitude_that_moves_by_whole_units_is_an_offset(tmp_path):
    draft = init_from(tmp_path / "site", [logged(tmp_path, "lon,lat,ver", "0,0,0", step=3)])
    (sensor,) = tomllib.loads(draft.text)["sensor"]
    assert (sensor["columns"], "origin" in sensor) == ({"east": "lon", "north": "lat", "up": "ver"}, False)


def test_an_encoding_is_asked_for_and_not_guessed(tmp_path):
    path = logged(tmp_path, "挠度(mm)", "1", encoding="gbk")
    draft = init_from(tmp_path / "site", [path])
    assert ("files" in tomllib.loads(draft.text) and tomllib.loads(draft.text)["files"]) == {}
    assert draft.questions[0].startswith("[files] encoding")
    assert "[files] encoding" in " ".join(inspect(path).notes)
