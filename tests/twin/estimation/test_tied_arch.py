"""A railway arch of the population, whose sliding bearing sticks and takes half of the deck's tension."""

import numpy as np
import polars as pl
import pytest

from models.statespace.tie import Tie
from testbed.population.cache import Cache
from testbed.population.scoring import Scores
from twin.jobs.replay import replay


def test_the_tension_that_a_sticking_bearing_takes_is_learned_and_is_in_the_error_bar(tmp_path):
    cache = Cache(tmp_path)
    record = cache.record(1007, 8, event="none")
    replay(cache.site(1007, tmp_path / "site"), record.files, tmp_path / "out")
    scores = Scores.of(pl.read_parquet(tmp_path / "out" / "displacement.parquet"), record, from_s=240)
    assert abs(scores.peak_error) < 0.25
    assert scores.under_load.coverage > 0.7


def test_a_missing_gauge_is_filled_in_from_the_others():
    tie = Tie(np.array([[1, -0.5], [-0.5, 1]]), np.array([0.5, 0.5]), np.ones(2, bool))
    strain = np.array([[4, 2], [4, np.nan], [np.nan, np.nan]])
    assert tie.axial_strain(strain) == pytest.approx([3, (4 - 2) / 2, 0])
