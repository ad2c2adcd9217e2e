"""Bridges of the population, each of which needs one part of the estimator."""

import polars as pl

from testbed.population.cache import Cache
from testbed.population.scoring import Scores
from twin.jobs.replay import replay


def scored(folder, seed, minutes, event="none", from_s=60):
    cache = Cache(folder)
    record = cache.record(seed, minutes, event=event)
    replay(cache.site(seed, folder / "site"), record.files, folder / "out")
    return Scores.of(pl.read_parquet(folder / "out" / "displacement.parquet"), record, from_s)


def test_a_lengthwise_mode_that_no_sensor_reads_does_not_hold_a_viaduct_in_an_earthquake(tmp_path):
    load = scored(tmp_path, 13, 6, "settlement").load
    assert load.mean_std_m < 3 * load.rmse_m


def test_the_tension_that_a_sticking_bearing_takes_from_a_tied_arch_is_learned(tmp_path):
    scores = scored(tmp_path, 1007, 8, from_s=240)
    assert abs(scores.peak_error) < 0.25
    assert scores.under_load.coverage > 0.7


def test_the_steady_lift_of_a_storm_that_the_gauges_zeros_take_up_is_in_the_error_bar(tmp_path):
    assert scored(tmp_path, 18, 6, "storm").load.coverage > 0.8
