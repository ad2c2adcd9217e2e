"""The frequencies are left out here, so every alarm comes from the static evidence."""

import re

import numpy as np
import polars as pl
import pytest

from fem.static.shapes import Shape
from streams.times import HOUR_NS
from testbed.commands import twin
from testbed.local_damage import Hours, damaged, months
from testbed.population.cache import Cache, draw
from testbed.tracking import START_NS, air
from twin.config.site_file import load_site
from twin.jobs.accept import accept
from twin.jobs.track import track
from twin.tracking import database
from twin.tracking.static_channels import static_channels
from twin.tracking.static_table import StaticTable
from twin.tracking.static_windows import StaticWindow

FOOTBRIDGE = 8  # three continuous spans, given as a table of modes
GAUGES = """
name = "span"
sensor = [
  { name = "acc", kind = "accelerometer", point = "mid", unit = "g", columns = { z = "A" } },
  { name = "west", kind = "strain", unit = "um/m", columns = { value = "B" } },
  { name = "east", kind = "strain", unit = "um/m", columns = { value = "C" } },
]
"""


def logged(site, air_c, windows):
    """Adds the hours to those that the site has, and returns the alarm."""
    with database.writing(site.folder) as modes_db:
        table, none = StaticTable(site, modes_db.connection), np.empty(0)
        for temperature_c, window in zip(air_c, windows, strict=True):
            start_ns = START_NS + len(modes_db) * HOUR_NS
            conditions = start_ns, start_ns + HOUR_NS, temperature_c, np.nan, np.nan
            row = modes_db.add(database.Window(*conditions, [], none, none, none, np.empty((0, 0))))
            table.add(row, window)
    return track(site).standing.alarm


def made_up(site, days, gains=(1, 1, 1), per_degree=(1, 1, 1)):
    rng, air_c = np.random.default_rng(days), air(days)
    values = np.multiply([1.0, 40, 30], gains) * rng.normal(1, 0.004, (len(air_c), 3))
    means = np.outer(air_c, per_degree) * [np.nan, 5e-6, 5e-6] + rng.normal(0, 1e-6, values.shape)
    shapes = [{12: Shape(each, 0.004 * each, 2.4)} for each in values]
    return logged(site, air_c, list(map(StaticWindow, shapes, means)))


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site.toml").write_text(GAUGES)
    site = load_site(tmp_path)
    assert made_up(site, 15) is None
    return site


def test_a_local_loss_is_placed_in_its_span_and_ends_when_it_is_accepted(tmp_path):
    bridge, site = draw(FOOTBRIDGE), Cache(tmp_path).site(FOOTBRIDGE, tmp_path / "site")
    first_m, second_m = bridge.design.frame.spans_m[:2]
    weakened = damaged(bridge, first_m + 0.3 * second_m, first_m + 0.4 * second_m)
    windows, static = months(bridge, site, Hours.drawn(bridge, site, 8), 0, 24 * 28, (24 * 16, weakened))
    hours = [
        StaticWindow(
            {
                number + 2 * (not each.band_hz): Shape(
                    each.values[row], each.std[row], each.frequency_hz[row]
                )
                for number, each in enumerate(static.shapes)
            },
            static.means[row],
        )
        for row in range(len(windows))
    ]
    air_c = windows.temperature_c
    assert logged(site, air_c[: 24 * 16], hours[: 24 * 16]) is None
    alarm = logged(site, air_c[24 * 16 : 24 * 23], hours[24 * 16 : 24 * 23])
    assert alarm.subject == "span 2"
    start_m, end_m = map(float, re.search(r"x = (\d+) and (\d+) m", alarm.message).groups())
    assert (start_m + end_m) / 2 == pytest.approx(first_m + 0.35 * second_m, abs=0.15 * second_m)
    accept(site, "an engineer")
    assert logged(site, air_c[24 * 23 :], hours[24 * 23 :]) is None


def test_without_a_model_the_alarm_names_the_gauge_and_says_that_its_gain_may_be_the_cause(site):
    alarm = made_up(site, 3, gains=(1, 1, 1.1))
    assert alarm.subject == "east"
    assert "A change in the gain of east" in alarm.message


def test_a_gauge_that_is_recalibrated_in_the_site_file_raises_nothing(site):
    site.path.write_text(GAUGES.replace('{ value = "C" }', '{ value = "C" }, gain = { value = 1.1 }'))
    site = load_site(site.folder)
    assert [channel.sensor for channel in static_channels(site)] == ["acc", "west", "east"]
    assert made_up(site, 3, gains=(1, 1, 1.1)) is None
    assert any("gives east.value another gain" in note for note in track(site).notes)


def test_a_gauge_that_fails_after_its_change_was_accepted_raises_nothing(site):
    assert made_up(site, 3, gains=(1, 1, 1.1))
    accept(site, "an engineer")
    assert made_up(site, 4, gains=(1, 1, 1.1)) is None
    assert made_up(site, 5, gains=(1, 1, np.nan)) is None


def test_accepting_a_gauges_change_leaves_the_frequencies_their_baseline(site):
    assert made_up(site, 3, gains=(1, 1, 1.1))
    assert "The frequencies keep their baseline" in twin("accept", site.folder, "--by", "an engineer")
    with database.reading(site.folder) as modes_db:
        assert modes_db.detector_state("frequencies").baseline_row == 0
        assert modes_db.detector_state("static").baseline_row >= 24 * 15


def test_the_sharing_of_traffic_is_tested_while_the_accelerometer_is_silent(tmp_path):
    (tmp_path / "site.toml").write_text(GAUGES)
    site, rng = load_site(tmp_path), np.random.default_rng(0)

    def hours(days, east, with_mode):
        for mode, traffic in rng.normal(1, 0.004, (24 * days, 2, 3)) * [1.0, 40, east]:
            shapes = {0: Shape(*np.outer([1, 0.004], traffic * [np.nan, 1, 1]))}
            shapes |= {12: Shape(mode, 0.004 * mode, 2.4)} if with_mode else {}
            yield StaticWindow(shapes, np.full(3, np.nan))

    assert logged(site, air(18), [*hours(15, 30, True), *hours(3, 30, False)]) is None
    assert "share of the traffic" in logged(site, air(4), list(hours(4, 35, False))).message


def test_a_record_of_gauges_alone_gives_a_window(site):
    rows = 20 * 600
    crossings = np.convolve(np.random.default_rng(0).random(rows) < 0.002, np.hanning(80), "same")
    time = (START_NS + 20 * 24 * HOUR_NS + np.arange(rows) * 50_000_000).astype("M8[ns]")
    table = pl.DataFrame({"time": time, "B": 400 * crossings, "C": 300 * crossings})
    table.write_parquet(path := site.folder / "gauges.parquet")
    found = track(site, [path])
    assert found.windows == 1
    assert found.shapes[0].values[2] / found.shapes[0].values[1] == pytest.approx(0.75, rel=0.01)


def test_a_changed_response_to_temperature_is_reported(site):
    alarm = made_up(site, 8, per_degree=(1, 4, 1))
    assert alarm.subject == "west"
    assert "response to temperature" in alarm.message


def test_a_second_change_of_another_kind_is_worded_too(site):
    assert made_up(site, 3, gains=(1, 1, 1.1))
    message = made_up(site, 8, gains=(1, 1, 1.1), per_degree=(1, 4, 1)).message
    assert ("east by +" in message, "Check the bearings" in message) == (True, True)


def test_gauges_that_change_together_point_to_the_accelerometer(site):
    assert "gain of the accelerometers" in made_up(site, 3, gains=(1.03, 1, 1)).message
