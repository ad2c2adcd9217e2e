"""Passes on a road bridge of the population that has only gauges and accelerometers, and a wrong model."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from fem.static.shapes import Shape
from fem.updating.pairing import Measured, MeasuredShape
from testbed.commands import twin
from testbed.local_damage import damaged
from testbed.population.bridge import Loads
from testbed.population.cache import draw
from testbed.population.records import write_record
from testbed.population.site_files import write_site
from twin.config.site_file import load_site
from twin.layout import probe_of
from twin.registry.storage import load_predictors
from twin.retraining.exclusion import modes_without_excluded, shapes_without_excluded

pytest.importorskip("torch")

DESIGNED = draw(3)
LENGTH_M = DESIGNED.design.frame.length_m
NEUTRAL_AXIS_M = np.full(len(DESIGNED.design.frame.members), 0.18 * DESIGNED.design.frame.bottom_m)
BRIDGE = replace(DESIGNED, built=replace(DESIGNED.built, neutral_axis_m=NEUTRAL_AXIS_M))


def recorded(folder, day, minutes, bridge=BRIDGE):
    loads = Loads.draw(bridge, minutes, day, "none")
    response = loads.response(bridge)
    return write_record(folder / f"day-{day}", loads, response, bridge.read(response, loads))


def answer(*words):
    return json.loads(twin(*words, "--json"))


@pytest.fixture(scope="module")
def first_day(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("first-day"), 0, 20)


@pytest.fixture
def site(tmp_path):
    twin("commission", folder := write_site(BRIDGE, tmp_path / "site"), "--filter-only")
    return folder


def test_from_commissioning_through_a_promotion_and_a_change_to_its_acceptance(site, first_day, tmp_path):
    retrained = answer("retrain", site, *first_day.files)
    assert (retrained["outcome"], retrained["alarm"]) == ("promoted", ""), retrained
    version = load_predictors(load_site(site))
    assert list(version.layout.strain_factors.values()) == pytest.approx([0.82] * 3, abs=0.07)
    assert {channel.split("-")[0] for channel in version.learned.noise} == {"accelerometer"}

    def alarm_after(days, bridge):
        files = [file for day in days for file in recorded(tmp_path, day, 5, bridge).files]
        return answer("track", site, *files)["alarm"]

    softened = damaged(BRIDGE, 0, LENGTH_M, loss=0.15)
    assert alarm_after([1, 2], BRIDGE) is None
    assert alarm_after(range(3, 8), softened)["level"] == "critical"
    assert answer("accept", site, "--by", "an engineer")["alarm"]
    assert alarm_after([8, 9], softened) is None

    # A gauge that is recalibrated loses its factor, or its gain would be corrected twice.
    text = (
        (site / "site.toml").read_text(encoding="utf-8").replace('"strain-1"\n', '"strain-1"\nsign = -1\n', 1)
    )
    (site / "site.toml").write_text(text, encoding="utf-8")
    recalibrated = load_predictors(load_site(site))
    assert list(recalibrated.layout.strain_factors) == list(version.layout.strain_factors)[1:]
    solved = recalibrated.layout.solve()
    assert abs(recalibrated.model.shapes) == pytest.approx(abs(solved.shapes), rel=1e-3, abs=1e-9)


def spoiled(record, folder, columns, gain):
    folder.mkdir()
    for path in record.files[0].iterdir():
        pl.read_parquet(path).with_columns(pl.col(f"^{columns}$") * gain).write_parquet(folder / path.name)
    return folder


@pytest.mark.parametrize(
    ("columns", "gain", "reason"),
    [
        ("strain-2-value", 1.7, "strain-2.value is mis-scaled"),
        ("accelerometer-.*", 1.3, "The gauges all read about 0.59"),
    ],
)
def test_a_pass_on_mis_scaled_sensors_is_refused(site, first_day, tmp_path, columns, gain, reason):
    retrained = answer("retrain", site, spoiled(first_day, tmp_path / "spoiled", columns, gain))
    assert retrained["outcome"] == "refused"
    assert reason in retrained["reason"]


def test_an_excluded_sensor_is_left_out_of_the_shapes_and_the_modes(site):
    with (site / "site.toml").open("a", encoding="utf-8") as file:
        file.write('\n[retrain]\nwithout = ["strain-2", "accelerometer-1"]\n')
    site = load_site(site)
    [shape] = shapes_without_excluded(site, [Shape(np.ones(5), np.zeros(5))])
    assert np.isnan(shape.values).tolist() == [False, True, False, True, False]
    probes = tuple(probe_of(each) for each in site.acceleration_channels if each.component == "z")
    [mode] = modes_without_excluded(site, [Measured(3, shape=MeasuredShape(probes, (True,) * 2, np.ones(2)))])
    assert mode.shape.probes == probes[1:]
