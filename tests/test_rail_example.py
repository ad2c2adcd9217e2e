"""The shipped rail example works as it comes, with neither torch nor OpenSees."""

import re
import sys

import polars as pl
import pytest

from testbed.commands import twin
from twin.cli import serving


@pytest.fixture(autouse=True)
def _plain_install(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for package in ("torch", "openseespy"):
        monkeypatch.setitem(sys.modules, package, None)


def test_a_simulated_train_is_followed():
    twin("init rail --example rail")
    twin("simulate rail --scenario traffic --minutes 1.5 --out trains")
    twin("replay rail trains/sensors --out out")
    truth = pl.read_parquet("trains/truth.parquet")
    found = pl.read_parquet("out/displacement.parquet").join(
        truth, on=["time", "point", "axis"], suffix="_true"
    )
    midspan = found.filter(point="midspan", axis="z")
    assert midspan["value_m_true"].min() < -0.002
    assert midspan["load_m"].min() == pytest.approx(midspan["value_m_true"].min(), rel=0.15)


def test_the_demo_plays_trains_and_stays_up_when_asked(monkeypatch):
    monkeypatch.setattr(serving, "wait", lambda announcement, _: print(announcement))
    said = twin("demo --example rail --minutes 4 --speed 1000 --stay")
    assert "until Ctrl-C" in said
    assert "Simulated trains on the rail example" in said
    assert float(re.search(r"RMSE in z .*R² (\S+)\)", said)[1]) > 0.95
