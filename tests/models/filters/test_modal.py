import copy
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from models.evaluation.scores import Score
from models.filters.gain_schedule import reusing_gains
from models.filters.modal import ModalFilter
from models.filters.riccati import RiccatiMap
from models.statespace.assembly import modal_system
from testbed.beam import beam_model
from testbed.beam_storm import ACCELEROMETERS, DISPLACEMENTS, GAUGES, GNSS, MIDSPAN_Z, record, system

ROW = np.arange(2400)
MIDSPAN_GNSS = GNSS.start + MIDSPAN_Z


def estimated(readings):
    return ModalFilter(system()).run(readings)[0]


def score(estimate, truth_m, rows=slice(600, None), series=slice(None)):
    arrays = estimate.value, truth_m, np.sqrt(estimate.variance)
    return Score.of(*(array[rows, series] for array in arrays))


def textbook(space, readings):
    """The outputs and their variances, by the full recursion over the channels present at each step."""
    a, c = space.transition, space.output
    mean, covariance, steps = np.zeros(len(a)), space.prior[0], []
    for reading in readings:
        there = np.isfinite(reading)
        h, r = space.observation[there], space.observation_noise[0][np.ix_(there, there)]
        gain = covariance @ h.T @ np.linalg.inv(h @ covariance @ h.T + r)
        mean, kept = mean + gain @ (reading[there] - h @ mean), np.eye(len(a)) - gain @ h
        covariance = kept @ covariance @ kept.T + gain @ r @ gain.T
        steps.append([c @ mean, np.diag(c @ covariance @ c.T) + space.output_noise[0]])
        mean, covariance = a @ mean, a @ covariance @ a.T + space.process_noise[0]
    return np.swapaxes(steps, 0, 1)


def test_with_one_regime_it_follows_the_textbook_filter_through_an_outage():
    whole = system()
    by_regime = ("prior", "process_noise", "observation_noise", "output_noise")
    space = replace(whole.space, **{name: getattr(whole.space, name)[1:2] for name in by_regime})
    readings = record()[0][10:1500]
    readings[800:1100, GNSS] = np.nan
    readings[2, 0] = np.nan

    one_regime = replace(
        whole,
        space=space,
        regime_state_variance=whole.regime_state_variance[1:2],
        interpolation=replace(whole.interpolation, is_earthquake=whole.interpolation.is_earthquake[1:2]),
    )
    estimate, _ = ModalFilter(one_regime).run(readings)
    value_m, variance_m2 = textbook(space, readings / whole.channel_scale)
    assert_allclose(estimate.value[:3], value_m[:3], atol=1e-6)  # until the first gain is held
    assert np.sqrt(np.mean((estimate.value - value_m) ** 2 / variance_m2)) < 0.3
    rows, timeout = np.arange(100, 1090), 6  # a channel is given up only after so many missed steps
    assert_allclose(np.sqrt(estimate.variance[rows + timeout]), np.sqrt(variance_m2[rows]), rtol=0.1)


@pytest.mark.parametrize("scenario", ["storm", "mixed"])
def test_it_is_accurate_and_its_error_bars_hold(scenario):
    readings, truth_m = record(scenario)
    scored = score(estimated(readings), truth_m)
    assert scored.r2 > 0.974
    assert 0.9 < scored.coverage < 0.995


@pytest.mark.parametrize(
    ("rows", "channels", "worst_rmse_m", "least_coverage"),
    [
        pytest.param(ROW % 10 > 0, GNSS, 0.007, 0.9, id="1 Hz GNSS"),
        pytest.param(ROW % 10 > 0, slice(None), 0.02, 0.9, id="all at 1 Hz"),
        pytest.param(ROW % 20 < 10, ACCELEROMETERS, 0.007, 0.9, id="flapping"),
        pytest.param(ROW >= 0, slice(GNSS.start, None), 0.15, 0.9, id="accelerometers alone"),
    ],
)
def test_error_bars_hold_with_readings_missing(rows, channels, worst_rmse_m, least_coverage):
    readings, truth_m = record()
    readings[rows, channels] = np.nan
    scored = score(estimated(readings), truth_m)
    assert scored.rmse_m < worst_rmse_m
    assert scored.coverage > least_coverage


def test_error_bars_hold_with_gnss_twice_a_minute():
    """Each record's error is mostly one draw of the gauges' drift, so coverage is judged over four."""
    coverages = []
    for seed in range(1, 5):
        readings, truth_m = record(seed=seed)
        readings[ROW % 300 > 0, GNSS] = np.nan
        scored = score(estimated(readings), truth_m)
        assert scored.rmse_m < 0.012
        coverages.append(scored.coverage)
    assert np.mean(coverages) > 0.9


def test_error_bars_grow_through_an_outage_and_shrink_after_it():
    readings, truth_m = record()
    readings[1000:2000, GNSS] = np.nan
    estimate = estimated(readings)
    before, early, late, after = estimate.variance[[990, 1200, 1990, 2390], MIDSPAN_Z]
    assert before < early < late
    assert after < late
    assert estimate.unaided[[990, 1200, 1990, 2390], MIDSPAN_Z].tolist() == [False, True, True, False]
    assert score(estimate, truth_m, slice(1000, 2000)).coverage > 0.9


def test_an_hour_of_silence_leaves_it_bounded_and_unsure():
    readings, truth_m = record()
    estimate = estimated(np.vstack([readings[:1000], np.full((36000, 15), np.nan)]))
    assert np.abs(estimate.value).max() < 2 * np.abs(truth_m).max()
    assert np.all(np.sqrt(estimate.variance[-1]) > truth_m.std(axis=0))


def test_a_short_false_fix_is_refused():
    readings, truth_m = record()
    readings[1000:1080, MIDSPAN_GNSS] += 2
    assert score(estimated(readings), truth_m, slice(1000, 1200)).rmse_m < 0.007


@pytest.mark.parametrize(("channel", "jump"), [(MIDSPAN_GNSS, 0.15), (MIDSPAN_GNSS, 2), (GAUGES.start, 3e-4)])
def test_a_lasting_fault_is_not_passed_on_with_confidence(channel, jump):
    readings, truth_m = record()
    readings[1000:, channel] += jump
    assert score(estimated(readings), truth_m, slice(1600, None), MIDSPAN_Z).coverage > 0.9


def test_the_error_of_a_false_receiver_leaves_with_it():
    readings, truth_m = record()
    readings[1200:, MIDSPAN_GNSS] = np.nan
    sound = score(estimated(readings), truth_m, slice(1400, None))
    readings[600:1200, MIDSPAN_GNSS] += np.linspace(0, 0.3, 600)
    scored = score(estimated(readings), truth_m, slice(1400, None))
    assert scored.rmse_m < 1.3 * sound.rmse_m
    assert scored.coverage > 0.9


def test_cutting_and_restoring_change_nothing():
    readings = record()[0][:400]
    readings[100:200, GNSS] = np.nan
    state, parts = ModalFilter(system()).state, []
    for rows in np.split(readings, [1, 7, 103, 150, 333]):
        fresh = ModalFilter(system())
        fresh.state = state = copy.deepcopy(state)
        parts.append(fresh.run(rows)[0])
    whole = estimated(readings)
    assert_allclose(np.vstack([part.value for part in parts]), whole.value, atol=1e-8)
    assert_allclose(np.vstack([part.variance for part in parts]), whole.variance, rtol=1e-6)


def test_a_missing_reading_is_completed():
    readings = record()[0][:800]
    holed = readings.copy()
    holed[700:, 3] = np.nan
    _, completed = ModalFilter(system()).run(holed)
    assert_array_equal(completed[10:700], readings[10:700])
    assert Score.of(completed[700:, 3], readings[700:, 3]).r2 > 0.9


@pytest.mark.parametrize("step_s", [0.001, 0.02, 600, 3600])
def test_a_grid_may_keep_every_mode_or_none(step_s):
    estimate, _ = ModalFilter(system(step_s)).run(np.zeros((50, 15)))
    assert_array_equal(estimate.value, 0)
    assert np.all((estimate.variance > 0) & (estimate.variance < 1))


def test_a_site_with_no_structural_sensor_is_unaided():
    estimate, _ = ModalFilter(modal_system(beam_model(), [], DISPLACEMENTS, 0.1)).run(np.zeros((5, 0)))
    assert estimate.unaided.all()
    assert np.all(estimate.variance > 0)


def test_a_noisier_reading_counts_for_less_and_at_last_for_nothing():
    readings = record()[0][:300]
    readings[-1, MIDSPAN_GNSS] += 0.04

    def last(times, added=0.0):
        noise_scale, changed = np.ones(readings.shape), readings.copy()
        noise_scale[-1, MIDSPAN_GNSS], changed[-1, MIDSPAN_GNSS] = times, changed[-1, MIDSPAN_GNSS] + added
        return ModalFilter(system()).run(changed, noise_scale)[0].value[-1, MIDSPAN_Z]

    absent = last(1, np.nan)
    assert 0.05 < (last(3) - absent) / (last(1) - absent) < 0.4
    assert last(1e4) == pytest.approx(absent, abs=1e-8)


@pytest.mark.parametrize(("regime", "receivers", "is_accepted"), [(2, 2, True), (2, 1, False), (1, 2, False)])
def test_only_an_earthquake_lets_several_readings_outrun_the_model(regime, receivers, is_accepted):
    readings = record()[0][:301]
    settled = ModalFilter(system())
    settled.run(readings[:-1])
    settled.state.log_weights = np.where(np.arange(3) == regime, 0.0, -30.0)

    def last(jump_m):
        fresh, row = ModalFilter(system()), readings[-1:].copy()
        fresh.state = copy.deepcopy(settled.state)
        row[:, MIDSPAN_GNSS : MIDSPAN_GNSS + receivers] += jump_m
        return fresh.run(row)[0].value

    assert (np.abs(last(2.0) - last(np.nan)).max() > 1e-3) == is_accepted


def test_gains_that_are_reused_or_restored_are_not_designed_again(monkeypatch):
    readings, shared = record()[0][:90], system()
    others = np.where(np.arange(readings.shape[1]) == MIDSPAN_GNSS, np.nan, readings)
    expected, expected_of_others = estimated(readings), estimated(others)
    with reusing_gains():
        (earlier := ModalFilter(shared)).run(readings[:80])
        assert_array_equal(ModalFilter(shared).run(others)[0].variance, expected_of_others.variance)
        monkeypatch.setattr(RiccatiMap, "advance", lambda *_: pytest.fail("a gain is designed"))
        assert_array_equal(ModalFilter(shared).run(readings)[0].variance, expected.variance)
    (restored := ModalFilter(shared)).state = copy.deepcopy(earlier.state)
    assert_allclose(restored.run(readings[80:])[0].variance, expected.variance[80:])
