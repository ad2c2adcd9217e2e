"""A viaduct of the population, whose fifth mode is lengthwise and has no sensor."""

import polars as pl

from testbed.population.cache import Cache
from testbed.population.scoring import Scores
from twin.jobs.replay import replay


def test_a_mode_that_no_sensor_reads_does_not_hold_the_filter_in_an_earthquake(tmp_path):
    cache = Cache(tmp_path)
    record = cache.record(13, 2, event="none")
    replay(cache.site(13, tmp_path / "site"), record.files, tmp_path / "out")
    scores = Scores.of(pl.read_parquet(tmp_path / "out" / "displacement.parquet"), record)
    assert scores.load.mean_std_m < 3 * scores.load.rmse_m
