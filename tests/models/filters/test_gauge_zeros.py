"""The filter on a short span with six gauges, under loads that cross it slowly or stand on it."""

import copy
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fem.modal import UPWARD
from models.filters.modal import ModalFilter
from models.outputs import displacement
from models.sensors import Observation
from models.statespace.assembly import modal_system
from testbed.beam import SECTIONS, beam_model, static
from twin.config.sensor_kinds import SENSOR_KINDS

SPAN_M, STEP_S = 30, 0.05
MODEL = beam_model(stiffness_factor=256, span_m=SPAN_M)  # 4 Hz
PLACES = [f"{section}-bottom-{edge}" for section in SECTIONS for edge in ("left", "right")]
TIME_S = np.arange(0, 200, STEP_S)
WEIGHT_N = 4e5


@cache
def system(step_s=STEP_S):
    gauge = SENSOR_KINDS["strain"].models["value"]
    observations = [Observation(gauge, place, gauge.noise) for place in PLACES]
    return modal_system(MODEL, observations, [displacement("midspan", "z")], step_s)


def record(places_m, zero=8e-6, noise=0.3e-6):
    """The readings and the true deflection under loads at `places_m` (rows, loads)."""
    x_m = MODEL.stations_m[:, 0]

    def response(*probe):
        influence = [static(MODEL, *probe, UPWARD, x) for x in x_m]
        return -WEIGHT_N * np.interp(places_m, x_m, influence).sum(axis=1)

    strain = np.column_stack([response(place, "strain") for place in PLACES])
    return np.random.default_rng(0).normal(strain + zero, noise), response("midspan", "z")


def estimated(readings):
    estimate, _ = ModalFilter(system()).run(readings)
    return estimate.load.value[:, 0], np.sqrt(estimate.load.variance[:, 0])


TRAIN = 10 * (TIME_S[:, None] - 40) - 10 * np.arange(120)  # two minutes long
PARKED = np.clip(10 * (TIME_S[:, None] - 40), 0, 12)


@pytest.mark.parametrize("places_m", [TRAIN, PARKED], ids=["train", "parked"])
def test_the_sag_does_not_fade_under_a_lasting_load(places_m):
    readings, truth_m = record(places_m)
    value_m, _ = estimated(readings)
    early, late = (
        value_m[rows].mean() / truth_m[rows].mean() for rows in (np.s_[900:1200], np.s_[2800:3100])
    )
    assert late == pytest.approx(early, abs=0.01)
    assert late == pytest.approx(1, abs=0.035)  # three sections miss 3 % of a load that stands between them


def test_zeros_that_drift_on_an_empty_deck_are_followed():
    readings, _ = record(0 * PARKED, zero=1e-6 * (10 + TIME_S[:, None] / 40 * [1, 1.5, 0.8, 1.2, 0.5, 1]))
    value_m, _ = estimated(readings)
    under_one_load_m = record(PARKED)[1][-1]
    assert abs(value_m[-200:].mean()) < 0.03 * abs(under_one_load_m)  # the zeros would give a third of it


def test_gauges_that_are_noisier_than_stated_widen_the_error_bars():
    value_m, std_m = estimated(record(0 * PARKED, noise=2e-6)[0])
    assert np.mean(np.abs(value_m[600:]) < 1.96 * std_m[600:]) > 0.9


def test_gauges_that_are_noisier_than_stated_do_not_pass_for_traffic():
    modal_filter = ModalFilter(system())
    modal_filter.run(record(0 * PARKED, noise=1.5e-6)[0][:1200])
    assert modal_filter.state.log_weights.argmax() >= 4  # one of the two lightest levels of traffic


def test_cutting_and_restoring_change_nothing():
    readings = record(TRAIN)[0][600:1100]
    readings[100:160, 1] = np.nan
    state, parts = ModalFilter(system()).state, []
    for rows in np.split(readings, [1, 7, 103, 150, 333]):
        fresh = ModalFilter(system())
        fresh.state = state = copy.deepcopy(state)
        parts.append(fresh.run(rows)[0].load)
    value_m, std_m = estimated(readings)
    assert_allclose(np.vstack([part.value for part in parts])[:, 0], value_m, atol=1e-10)
    assert_allclose(np.vstack([part.variance for part in parts])[:, 0], std_m**2, rtol=1e-6)


def test_gauges_that_wander_more_than_stated_show_no_load_once_a_lorry_has_left():
    readings, truth_m = record(20 * (TIME_S[:, None] - 100))
    wander = np.random.default_rng(1).normal(0, 0.3e-6 * STEP_S**0.5, readings.shape).cumsum(axis=0)
    value_m, _ = estimated(readings + wander)
    assert value_m.min() == pytest.approx(truth_m.min(), rel=0.1)
    # Each gauge wanders by a microstrain in ten seconds, which is a twentieth of the lorry's strain.
    assert np.sqrt(np.mean(value_m[TIME_S > 110] ** 2)) < 0.01 * -truth_m.min()


def test_a_displacement_sensor_holds_the_whole_response_whatever_the_zeros_are():
    gauge, laser = SENSOR_KINDS["strain"].models["value"], SENSOR_KINDS["displacement"].models["z"]
    observations = [Observation(gauge, place, gauge.noise) for place in PLACES[2:4]]
    observations.append(Observation(laser, "midspan", laser.noise))
    # The deck is never empty, so the zeros stay uncertain.
    strain, truth_m = record(10 * TIME_S[:600, None] - 23 * np.arange(-2, 15))
    with_laser = modal_system(MODEL, observations, [displacement("midspan", "z")], STEP_S)
    estimate, _ = ModalFilter(with_laser).run(np.c_[strain[:, 2:4], truth_m])
    assert estimate.variance[-1, 0] < 0.2 * estimate.load.variance[-1, 0]


def test_a_parked_load_is_still_there_after_a_gap_in_the_data():
    (readings, truth_m), modal = record(PARKED), ModalFilter(system())
    modal.run(readings[:1400])
    modal.resume_after(gap_s=60)
    estimate, _ = modal.run(readings[2600:])
    assert estimate.load.value[-200:].mean() == pytest.approx(truth_m[-1], rel=0.05)


@pytest.mark.parametrize("rise_s", [120, 1200])
def test_a_load_that_builds_up_slowly_is_within_the_error_bar(rise_s):
    loaded, truth_m = record(np.full((1, 1), 15.0), zero=0, noise=0)
    share = np.clip(np.arange(-60, rise_s + 60, 0.5) / rise_s, 0, 1)
    readings = np.random.default_rng(0).normal(8e-6 + share[:, None] * loaded, 0.3e-6)
    estimate, _ = ModalFilter(system(step_s=0.5)).run(readings)
    variance = estimate.load.variance + estimate.scale_variance
    assert (estimate.load.value[-1, 0] - truth_m[0]) ** 2 < 1.96**2 * variance[-1, 0]
    assert variance[100, 0] < (0.05 * truth_m[0]) ** 2  # before it began


def test_a_light_parked_load_outlasts_the_certainty_of_the_zeros():
    loaded, truth_m = record(np.full((1, 1), 15.0), zero=0, noise=0)
    share = 0.07 * (np.arange(-60, 300, 0.5) > 0)  # three tonnes, or 4 µm/m at midspan
    random = np.random.default_rng(0)
    readings = random.normal(8e-6 + share[:, None] * loaded, 0.3e-6)
    readings += random.normal(0, 0.1e-6, readings.shape).cumsum(axis=0)
    estimate, _ = ModalFilter(system(step_s=0.5)).run(readings[:460])
    assert estimate.load.value[350:].mean() == pytest.approx(0.07 * truth_m[0], rel=0.4)
