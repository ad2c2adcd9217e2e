import pytest

from testbed.synthetic_site import GAUGE, GNSS, WEATHER, write_site
from twin.config.site_file import load_site
from twin.errors import SiteError
from twin.jobs.init import EXAMPLES

SUTONG = (EXAMPLES / "sutong" / "site.toml").read_text(encoding="utf-8")
RIVER = 'name = "river"\n'

MISTAKES = {
    "'name' is missing": "",
    "Add a [[sensor]] table": RIVER,
    "not valid TOML: Invalid value (at line 1": "name = river",
    "Put text in quotes": "name = river",
    "Use straight quotes": "name = \u201criver\u201d\n",
    "no-break space": 'name =\xa0"river"\n',
    "backslashes in single quotes": RIVER + 'path = "C:\\logs"\n',
    "with a decimal point": RIVER + "bearing_deg = 62,5\n",
    "without its unit": RIVER + "bearing_deg = 62 deg\n",
    "write [[sensor]] with double brackets": RIVER + GNSS.replace("[[sensor]]", "[sensor]"),
    "sensor 'gnss': 'colums' is not a setting here. Did you mean 'columns'?": RIVER
    + GNSS.replace("columns", "colums"),
    "sensor 'gnss': unit 'furlong' is not a known unit of length": RIVER + GNSS.replace('"m"', '"furlong"'),
    "sensor 'gnss': unit is missing": RIVER + GNSS.replace('unit = "m"', ""),
    "sensor 'gnss', kind: it should be 'accelerometer'": RIVER
    + GNSS.replace('kind = "gnss"', 'kind = "gps"'),
    "sensor 'gnss': point is missing": RIVER + GNSS.replace('point = "midspan"', ""),
    "columns has no key 'down'": RIVER + GNSS.replace("z =", "down ="),
    "sign: it should be -1 or 1, not 2": RIVER + GNSS + "sign = 2",
    "zero: it should be a valid number": RIVER + GNSS + 'zero = "1,5"',
    "zero: it should be a finite number": RIVER + GNSS + "zero = nan",
    "zero has the key 'y', which columns lacks": RIVER + GNSS + "zero = { y = 1 }",
    "gain must not be 0": RIVER + GNSS + "gain = 0",
    "two sensors are named 'gnss'": RIVER + GNSS + GNSS,
    "the column 'height' is used twice": RIVER + GNSS + GAUGE.replace("Strain", "Height"),
    "there is nothing to estimate": RIVER + WEATHER,
    'timezone "Berlin" is unknown': RIVER + 'timezone = "Berlin"' + GNSS,
    "timezone: it should be a valid string": RIVER + "timezone = 1" + GNSS,
    "estimate, rate_hz: it should be": RIVER + "[estimate]\nrate_hz = 0" + GNSS,
    "files: 'dayfirst' is not a setting here": RIVER + "[files]\ndayfirst = true" + GNSS,
    "structure: 'damping' is not a setting here": SUTONG.replace("damping_ratio", "damping"),
    "structure, towers, leg_base: 'wall' is not": SUTONG.replace("wall_m = 1.47", "wall_m = 1.47, wall = 2"),
    "structure, deck: elastic_modulus_pa is in pascals": SUTONG.replace("= 210e9", "= 210"),
    "sensor 'gnss' has no position on the structure": SUTONG + GNSS,
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named_with_its_file_and_place(tmp_path, message):
    (tmp_path / "site.toml").write_text(MISTAKES[message], encoding="utf-8")
    with pytest.raises(SiteError) as refusal:
        load_site(tmp_path)
    assert str(refusal.value).startswith(str(tmp_path / "site.toml"))
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_a_file_as_windows_saves_it_means_the_same(tmp_path):
    clean = write_site(tmp_path, GNSS)
    typed = RIVER + GNSS.replace('kind = "gnss"', 'kind = "GNSS "').replace("z =", "Z =")
    clean.path.write_text(typed, encoding="utf-8-sig", newline="\r\n")
    assert load_site(tmp_path).channels == clean.channels


def test_choices_match_in_any_spelling_and_one_name_needs_no_list(tmp_path):
    tables = """
[[alarm]]
kind = "{}"
unit = "mm"
warning = 5
direction = "{}"
part = "{}"
[[source]]
name = "rover"
type = "{}"
host = "rover.example.org"
port = 4001
format = "{}"
[tracking]
sensors = {}
"""
    words = ("displacement", "negative", "dynamic", "tcp", "nmea")
    clean = write_site(tmp_path, GNSS + tables.format(*words, '["gnss"]'))
    assert write_site(tmp_path, GNSS + tables.format(*map(str.title, words), '"gnss"')) == clean
