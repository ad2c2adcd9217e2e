"""What a site with gauges and accelerometers learns of itself, through the commands that a user runs."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from testbed import commands
from testbed.population.bridge import TRAINING
from testbed.population.cache import Cache, draw
from testbed.population.scoring import Scores
from twin.config.site_file import load_site
from twin.estimation.filters import system_of
from twin.monitor.monitor import Monitor
from twin.registry.storage import load_predictors
from twin.site.recordings import Recordings

SEED = 3  # a simply supported road bridge, with three gauges and two accelerometers


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return Cache(tmp_path_factory.mktemp("population"))


@pytest.fixture(scope="module")
def record(cache):
    return cache.record(SEED, 3, event="none")


@pytest.fixture(scope="module")
def training(cache):
    return cache.record(SEED, 4, TRAINING, event="none")


@pytest.fixture
def site(cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return cache.site(SEED, tmp_path / "site")


def with_gauges_times(record, factor, name="logs"):
    """A copy of the record's files, in which every gauge reads so many times the strain."""
    Path(name).mkdir()
    for file in record.files:
        table = pl.read_parquet(file)
        table.with_columns(pl.col("^strain.*$") * factor).write_parquet(Path(name, file.name))
    return name


def replayed(logs):
    commands.twin(f"replay site {logs} --out out")
    return pl.read_parquet("out/displacement.parquet")


def test_the_monitor_learns_the_scale_as_it_runs(site, record):
    sound, strained = (
        Scores.of(replayed(with_gauges_times(record, factor, str(factor))), record, from_s=120).under_load
        for factor in (1, 1.25)
    )
    assert strained.rmse_m < 1.5 * sound.rmse_m


def test_training_needs_neither_a_position_sensor_nor_torch(site, record, training, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    logs = with_gauges_times(record, 1.25)
    before = replayed(logs)
    said = commands.twin(f"train site {with_gauges_times(training, 1.25, 'training')}")
    after = replayed(logs)
    assert "version 0002" in said
    assert "is scaled by 0.8" in said
    # In its first second the monitor has learned neither zeros nor scale, so that shows what was stored.
    at_first = (pl.col("time") < pl.col("time").min() + pl.duration(seconds=1)) & (pl.col("axis") == "z")
    ratio = after.filter(at_first)["load_m"].std() / before.filter(at_first)["load_m"].std()
    assert ratio == pytest.approx(0.85, abs=0.07)
    assert Scores.of(after, record).under_load.coverage > 0.85


def test_the_filter_uses_the_learned_noise_until_a_sensor_is_recalibrated(site, training):
    commands.twin(f"train site {training.folder / 'sensors'}")
    version, gauge = load_predictors(site), draw(SEED).instruments.sensors[0]
    step_s = version.learned.step_ns / 1e9
    true_noise = gauge.errors["value"].noise / np.sqrt(gauge.rate_hz * step_s)
    learned_noise = system_of(site, version.model, step_s, version.learned).channel_scale[0]
    assert learned_noise == pytest.approx(true_noise, rel=0.2)
    assert version.learned.ratios

    text = site.path.read_text(encoding="utf-8")
    site.path.write_text(text.replace('kind = "strain"', 'kind = "strain"\ngain = 1.1', 1), encoding="utf-8")
    still_valid = version.learned.valid_for(load_site(site.folder))
    assert not still_valid.ratios
    assert set(version.learned.noise) - set(still_valid.noise) == {f"{gauge.name}.value"}


def test_records_that_are_too_short_to_learn_from_store_nothing(site, record):
    Path("logs").mkdir()
    for file in record.files:
        table = pl.read_parquet(file)
        table.head(len(table) // 20).write_parquet(Path("logs", file.name))
    assert "too short" in commands.twin("train site logs", status=2)
    assert load_predictors(site).version == "0001"


def test_what_was_learned_survives_a_save(site, record):
    recordings = Recordings(site, record.files)
    slices, version = list(recordings.slices()), load_predictors(site)
    whole, restored = (Monitor(site, version, recordings.fastest) for _ in range(2))
    whole.feed(*(block for blocks in slices[:-1] for block in blocks))
    restored.restore(whole.save())
    one, other = (monitor.feed(*slices[-1]).estimates[0] for monitor in (whole, restored))
    assert other.value == pytest.approx(one.value, abs=1e-12)
    assert restored.model_fit == whole.model_fit


def test_a_sound_model_is_said_to_fit(site, record):
    checked = json.loads(commands.twin(f"check site {record.folder / 'sensors'} --json"))
    assert checked["fit"]["verdict"] == "good"
    assert not replayed(record.folder / "sensors")["poor_fit"].any()
    assert "fits these records well" in Path("out/report.html").read_text(encoding="utf-8")


def test_gauges_that_are_all_reversed_give_a_verdict_a_caveat_and_wide_error_bars(site, record):
    logs = with_gauges_times(record, -1)
    assert "does not fit these records" in commands.twin(f"check site {logs}")
    last = replayed(logs).filter(pl.col("time") > pl.col("time").max() - pl.duration(seconds=60), axis="z")
    assert last["poor_fit"].all()
    assert last["load_std_m"].mean() > 0.5 * last["load_m"].std()
    assert "does not fit these records" in Path("out/report.html").read_text(encoding="utf-8")


def test_each_sensor_is_scored_against_its_prediction(site, record):
    commands.twin(f"score site {record.folder / 'sensors'} --against each --out out")
    withheld = pl.read_csv("out/withheld.csv")
    assert set(withheld["sensor"]) == {sensor.name for sensor in site.sensors if sensor.kind != "weather"}
    assert (withheld.filter(pl.col("axis").is_in(["z", "value"]))["r2"] > 0.7).all()


def test_a_withheld_sensor_shows_its_wrong_gain(site, record):
    shutil.copytree(record.folder / "sensors", "logs")
    for file in Path("logs").iterdir():
        pl.read_parquet(file).with_columns(pl.col("^strain-2.*$") * 2).write_parquet(file)
    said = commands.twin("score site logs --against strain-2 --out out --json")
    (line,) = json.loads(said)["withheld"]
    assert line["gain"] == pytest.approx(2, rel=0.15)


def test_a_method_cannot_be_scored_against_a_gauge(site, record):
    line = f"score site {record.folder / 'sensors'} --against strain-1 --method fused --out out"
    assert "name a position sensor" in commands.twin(line, status=2)
