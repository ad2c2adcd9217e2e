"""Three tiltmeters and an accelerometer on a span of the simulated population."""

import polars as pl
import pytest

from benchmarks.validation.tilt import scores_of, single_spans


def test_the_bow_of_a_sunlit_deck_is_thermal_movement_and_not_load(tmp_path):
    scores = scores_of(next(single_spans(3)), tmp_path, minutes=2)  # The sun lifts it by a third of the peak.
    assert abs(scores.peak_error) < 0.06
    assert scores.vertical.rmse_m < 0.3e-3


def test_the_lengthwise_shaking_of_an_arch_is_neither_deflection_nor_a_fault(tmp_path):
    assert scores_of(next(single_spans(15)), tmp_path, minutes=2).peak_error == pytest.approx(0, abs=0.06)
    assert pl.read_csv(tmp_path / "out" / "alarms.csv").is_empty()


def test_the_error_bars_of_a_truss_allow_for_the_shape_that_the_tilts_imply(tmp_path):
    assert scores_of(next(single_spans(4)), tmp_path).under_load.coverage > 0.8
