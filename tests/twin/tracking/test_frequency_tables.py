import json

import numpy as np
import polars as pl
import pytest

from fem.tracking.periods import PERIOD_NS
from streams.errors import RecordingError
from testbed.commands import twin
from testbed.tracking import HZ, air, history, log, step
from twin.config.site import TrackedSite
from twin.config.site_file import load_site
from twin.jobs.track import track, track_frequencies
from twin.tracking import tracked_modes
from twin.tracking.frequency_tables import read_frequency_table
from twin.views.trends import trends

THERMOMETER = '{ name = "air", kind = "weather", columns = { temperature = "air" } }'
ACCELEROMETERS = ", ".join(
    f'{{ name = "{name}", kind = "accelerometer", point = "{name}", '
    f'unit = "g", columns = {{ z = "{name}" }} }}'
    for name in "abc"
)


def site_with(folder, sensors=THERMOMETER):
    (folder / "site.toml").write_text(f'name = "span"\nsensor = [{sensors}]')
    return load_site(folder, TrackedSite)


def saved(folder, hours, rows=slice(None)):
    table = pl.DataFrame(np.exp(hours.log_hz), ["f1", "f2", "f3"])
    table = table.with_columns(time=hours.time_ns.astype("M8[ns]"), air=hours.temperature_c)
    table[rows].write_csv(path := folder / "modes.csv")
    return path


def test_a_growing_table_counts_once_and_its_change_is_raised_and_accepted(tmp_path):
    site, hours = site_with(tmp_path), history(air(26), step(26, 20, -0.015))
    found = json.loads(twin("track", tmp_path, "--frequencies", saved(tmp_path, hours, slice(480)), "--json"))
    assert (found["windows"], found["alarm"]) == (480, None)
    assert [mode["frequency_hz"] for mode in found["modes"]] == pytest.approx(HZ, rel=0.002)

    found = track_frequencies(site, [saved(tmp_path, hours, slice(528))])
    assert found.windows == 48
    assert found.standing.alarm.onset_ns == pytest.approx(hours.time_ns[480], abs=PERIOD_NS)
    assert found.standing.alarm.size == pytest.approx(0.015, abs=0.003)
    twin("accept", tmp_path, "--by", "inspector")
    assert track_frequencies(site, [saved(tmp_path, hours)]).standing.alarm is None
    assert np.isnan(tracked_modes(site)[0].std_hz)


def test_a_mode_that_falls_by_a_quarter_is_an_alarm_and_no_fault_of_the_table(tmp_path):
    hours = history(air(6), step(6, 3, np.log([0.75, 1, 1])))
    assert track_frequencies(site_with(tmp_path), [saved(tmp_path, hours)]).standing.alarm.level == "critical"


def test_a_first_frost_is_said_to_be_learned_and_not_judged(tmp_path):
    temperature_c = air(24) - 25 * step(24, 22, 1.0)[:, 0]
    hours = history(temperature_c, 4e-3 * np.maximum(-temperature_c, 0)[:, None])
    found = track_frequencies(site := site_with(tmp_path), [saved(tmp_path, hours)])
    assert found.standing.alarm is None
    assert "including the newest, had frost" in found.notes[-1]
    assert trends(site).frequencies.learning_since_ns == pytest.approx(hours.time_ns[22 * 24], abs=4e12)


def test_modes_identified_here_may_follow_imported_ones(tmp_path):
    site, hours = site_with(tmp_path, f"{ACCELEROMETERS}, {THERMOMETER}"), history(air(18))
    track_frequencies(site, [saved(tmp_path, hours, slice(360))])
    log(site, hours, slice(360, None))
    found = track(site)
    assert (found.standing.alarm, len(found.modes)) == (None, 3)


def test_an_alarm_for_a_rise_also_names_a_later_and_smaller_fall(tmp_path):
    site = site_with(tmp_path)
    hours = history(air(26), step(26, 18, 0.028) * [1, 0, 0] + step(26, 22, -0.02) * [0, 0, 1])
    assert "by −" not in track_frequencies(site, [saved(tmp_path, hours, slice(504))]).standing.alarm.message
    message = track_frequencies(site, [saved(tmp_path, hours)]).standing.alarm.message
    assert ("by +" in message, "by −" in message) == (True, True)


def test_earlier_days_and_renamed_columns_are_refused_and_a_filled_gap_is_left_out(tmp_path):
    site, hours = site_with(tmp_path), history(air(8))
    track_frequencies(site, [saved(tmp_path, hours, np.r_[48:72, 96:168].tolist())])
    with pytest.raises(RecordingError, match="already been judged"):
        track_frequencies(site, [saved(tmp_path, hours, slice(48))])
    path = saved(tmp_path, hours, slice(168, None))
    path.write_text(path.read_text().replace("f2", "Mode 2"))
    with pytest.raises(RecordingError, match="mode 2 is new, and the table lacks f2"):
        track_frequencies(site, [path])
    found = track_frequencies(site, [saved(tmp_path, hours, slice(48, None))])
    assert found.windows == 24
    assert any("24 new rows" in note for note in found.notes)


def test_a_sparse_column_is_watched_and_one_that_goes_blank_is_named(tmp_path):
    hours = history(air(26), step(26, 20, -0.06) * [1, 0, 0])
    hours.log_hz[np.arange(len(hours)) % 8 > 0, 0] = hours.log_hz[24 * 18 :, 2] = np.nan
    found = track_frequencies(site_with(tmp_path), [saved(tmp_path, hours)])
    assert found.standing.alarm.size == pytest.approx(0.06, abs=0.01)
    assert any("no value in the last week: f3" in note for note in found.notes)


LAYOUTS = {
    "decimal commas, newest first": "Datum;air [°C];f1 [Hz];f2 [Hz]\n"
    "21.03.2020 02:00;7,0;3,92;5,12\n21.03.2020 01:00;6,0;;5,11\n21.03.2020 00:00;5,0;3,90;5,10\n",
    "an index, damping and deviations": ",time,air,Mode 1,damping 1,f1_std,torsion,pressure\n"
    "0,2020-03-21 00:00,5,3.90,1.1,0.01,5.10,1001\n1,2020-03-21 01:00,6,0,1.1,0.01,5.11,1002\n"
    "2,2020-03-21 02:00,7,3.92,1.1,0.01,5.12,1001\n",
    "millihertz, and a row twice": "time,air,first (mHz),second (mHz),lanes\n"
    "2020-03-21T00:00Z,5,3900,5100,2\n"
    "2020-03-21T01:00Z,6,-999,5110,2\n2020-03-21T01:00Z,6,-999,5110,2\n2020-03-21T02:00Z,7,3920,5120,2\n",
    "a steady column without a unit": "time,air,f1,f2,river\n2020-03-21 00:00,5,3.90,5.10,3.2\n"
    "2020-03-21 01:00,6,,5.11,3.1\n2020-03-21 02:00,7,3.92,5.12,3.2\n",
    "a torsional mode": "time,air,V1 [Hz],T1 [Hz],T1 std [Hz]\n2020-03-21 00:00,5,3.90,5.10,0.1\n"
    "2020-03-21 01:00,6,,5.11,0.1\n2020-03-21 02:00,7,3.92,5.12,0.1\n",
    "weather in rows of its own": "time,air,f1,f2\n2020-03-21 00:00,,3.90,5.10\n2020-03-21 00:20,5,,\n"
    "2020-03-21 01:00,,NaN,5.11\n2020-03-21 01:20,6,,\n2020-03-21 02:00,,3.92,5.12\n2020-03-21 02:20,7,,\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_tables_as_people_save_them(tmp_path, layout):
    (path := tmp_path / "modes.csv").write_text(LAYOUTS[layout], encoding="utf-8")
    table = read_frequency_table(site_with(tmp_path), [path])
    np.testing.assert_allclose(table.frequency_hz, [[3.9, 5.1], [np.nan, 5.11], [3.92, 5.12]])
    assert table.temperature_c.tolist() == [5, 6, 7]


def test_a_mode_whose_cells_hold_their_unit_is_said_to_be_left_out(tmp_path):
    text = "time,f1,f2\n2020-03-21 00:00,3.9 Hz,5.1\n2020-03-21 01:00,3.8 Hz,5.2\n"
    (path := tmp_path / "modes.csv").write_text(text)
    first, *others = read_frequency_table(site_with(tmp_path), [path]).notes
    assert ("f1 is left out" in first, len(others)) == (True, 1)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("time,air,humidity\n2020-03-21 00:00,5,80\n2020-03-21 01:00,5,81\n", "no column holds"),
        ("time,mode,frequency\n2020-03-21 00:00,1,3.9\n2020-03-21 00:00,2,9.8\n", "is not one mode"),
        ("time,f1\n2020-03-21 00:00:00,3.9\n2020-03-21 00:00:01,3.8\n", "1 s apart"),
    ],
)
def test_what_is_no_table_of_modes_is_refused_and_nothing_is_stored(tmp_path, text, reason):
    (path := tmp_path / "modes.csv").write_text(text)
    with pytest.raises(RecordingError, match=reason):
        track_frequencies(site_with(tmp_path), [path])
    assert not (tmp_path / "tracking").exists()
