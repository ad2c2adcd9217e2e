"""Passes on a road bridge of the population that has only gauges and accelerometers, and a wrong model."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from testbed.commands import twin
from testbed.local_damage import damaged
from testbed.population.bridge import Loads
from testbed.population.cache import draw
from testbed.population.records import write_record
from testbed.population.site_files import write_site
from twin.config.site_file import load_site
from twin.registry.storage import load_predictors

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


def test_a_pass_on_a_mis_scaled_gauge_is_refused(site, first_day, tmp_path):
    (spoiled := tmp_path / "spoiled").mkdir()
    for path in first_day.files[0].iterdir():
        table = pl.read_parquet(path).with_columns(pl.col("^strain-2-value$") * 1.7)
        table.write_parquet(spoiled / path.name)
    retrained = answer("retrain", site, spoiled)
    assert retrained["outcome"] == "refused"
    assert "strain-2.value is mis-scaled" in retrained["reason"]
