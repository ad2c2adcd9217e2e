from dataclasses import fields, replace

import numpy as np
import pytest
from scipy.signal import lfilter

from benchmarks.validation import frost, tracking
from fem.tracking.change_detection import detect_modal_changes
from fem.tracking.environmental_regression import EnvironmentalRegression
from fem.tracking.localisation import FeSensitivity, compare_with_model, rank_parameters
from fem.tracking.observations import DetectorState
from fem.tracking.periods import periods_of
from fem.tracking.robust_averages import clipped_mean
from fem.tracking.sequential_test import detect_changes
from fem.tracking.shift import Shift
from fem.tracking.times import DAY_NS
from fem.tracking.weather_correction import correct_for_weather
from testbed import seasons
from testbed.frost_years import frost_year
from testbed.tracking import PER_DEGREE, air, history, step

SPRING = np.linspace(0, 20, 24 * 70)


def first(hours, start=0, state=None, least_change=0.0):
    detections = detect_modal_changes(hours, state or DetectorState(), least_change=least_change).detections
    return next((detection for detection in detections if detection.stop > start), None)


def only(hours, rows):
    names = (field.name for field in fields(hours) if field.name != "modes")
    return replace(hours, **{name: getattr(hours, name)[rows] for name in names})


def test_a_drift_that_follows_the_seasons_does_not_bias_the_regression():
    warming = air(70, 10) + SPRING
    slopes = [
        EnvironmentalRegression(history(warming, drift)).fit_before(len(warming)).slopes[:, :5].sum(axis=1)
        for drift in (0, -1e-3 * SPRING[:, None])
    ]
    assert slopes[0] == pytest.approx(PER_DEGREE, rel=0.2)
    assert slopes[1] == pytest.approx(slopes[0], rel=0.02)  # a plain regression's would nearly double


def test_a_first_summer_raises_nothing_and_a_drift_that_hides_behind_it_does():
    warming = air(70, 10) + SPRING
    assert first(history(warming)) is None  # although every frequency has fallen by 2 %
    detection = first(history(warming, -1e-3 * SPRING[:, None]))
    assert detection.kind == "drift"
    assert detection.fitted.max() <= 0


def test_a_first_frost_widens_the_error_bar_and_raises_nothing():
    temperature_c = air(24) - 27 * step(24, 22, 1.0)[:, 0]
    hours = history(temperature_c, 3e-3 * np.maximum(-temperature_c, 0)[:, None])  # up to 6 % stiffer
    assert first(hours) is None
    mild, frozen = (
        correct_for_weather(hours, DetectorState()).mean(slice(24 * day, 24 * day + 24))[1]
        for day in (20, 23)
    )
    assert (frozen > 10 * mild).all()


@pytest.mark.parametrize("modes", [[1, 1, 1], [0, 1, 0]])
@pytest.mark.parametrize("size", [-0.01, 0.01])
def test_a_step_is_reported_within_two_days_with_its_onset_and_its_modes(modes, size):
    detection = first(history(air(24), step(24, 20, size) * modes))
    assert 20 * 24 < detection.stop <= 22 * 24
    assert abs(detection.onset - 20 * 24) <= 3
    assert (np.sign(detection.fitted) == np.sign(size) * np.array(modes)).all()


def test_the_detector_never_looks_ahead():
    hours = history(air(30), step(30, 20, -0.01))
    whole = first(hours)
    assert first(only(hours, slice(whole.stop))).fitted == pytest.approx(whole.fitted)


def test_a_traffic_jam_and_a_spurious_pole_raise_nothing():
    change = np.zeros((24 * 22, 3))
    change[480:483], change[500, 1] = -0.01, 0.1
    assert first(history(air(22), change)) is None


@pytest.mark.parametrize("reading", [np.nan, 15.0])
def test_a_dead_or_stuck_thermometer_raises_nothing_in_a_heatwave_and_hides_no_large_change(reading):
    late = step(26, 20, 1.0)[:, 0]
    temperature_c = air(26) + 10 * step(26, 21, 1.0)[:, 0]
    thermometer = np.where(late, reading, temperature_c)
    assert first(history(temperature_c, 0, thermometer)) is None
    assert first(history(temperature_c, step(26, 23, -0.04), thermometer))


def test_a_bridge_still_warm_from_hours_that_were_not_measured_raises_nothing():
    temperature_c = air(34)
    temperature_c[720:792] += 12
    hours = history(temperature_c)
    deck_c = lfilter([0.15], [1, -0.85], temperature_c - 15)
    hours.log_hz[:] += -3e-3 * deck_c[:, None]
    assert first(only(hours, np.r_[:720, 792:816]), start=720) is None


def test_a_step_is_seen_with_a_thermometer_that_often_fails():
    hours = history(air(24), step(24, 20, -0.01), np.where(np.arange(24 * 24) % 2, np.nan, air(24)))
    hours.log_hz[:] -= 2e-3 * air(24)[:, None]
    assert 20 * 24 < first(hours).stop <= 22 * 24


def test_two_spurious_poles_in_three_hours_raise_nothing():
    hours = history(air(22))
    hours.log_hz[480, :2] = hours.relative_std[480, :2] = np.nan
    hours.log_hz[481, :2] += 0.1
    assert first(hours) is None


def test_a_day_that_scatters_more_than_identification_states_is_less_sure():
    noise, weights = np.random.default_rng(0).normal(size=(24, 1)), np.ones((24, 2))
    _, (calm, wild) = clipped_mean(noise * [0.5, 2], weights, np.zeros(2))
    assert wild > 2 * calm


def long_span(seed, hours, forks=()):
    """Commissioned in midwinter, if the seed is even."""
    drawn = seasons.year(seasons.long_span(), seed)
    return tracking.TrackedYear(seasons.Year(*(values[:hours] for values in vars(drawn).values())), forks)


def test_an_error_that_the_precise_modes_share_is_not_ruled_out_by_the_noisy_ones():
    assert first(long_span(3004, 3300).history(), start=3000) is None


def test_a_step_in_a_frost_just_after_the_baseline_is_reported_within_two_days():
    hours = long_span(4014, 387, [339]).history(339, np.full((48, 18), np.log(0.99)))
    assert first(hours).stop > 339


def dismissed_on_day_22(change, from_day=22):
    state = DetectorState(decided_rows=24 * 22, change_points=(24 * 20,), dismissed_onset=24 * 20)
    days = len(change) // 24
    detection = first(history(air(days), change), 24 * from_day, state, least_change=0.005)
    return detection and detection.stop / 24


@pytest.mark.parametrize(
    ("later", "raised_on_day"),
    [
        (0.0, None),
        (step(36, 30, -0.01), 30),
        (step(36, 30, -0.01) * [0, 1, 0], 30),
        (step(36, 24, 0.012) - step(36, 30, 0.012), 30),
        (step(36, 20, -0.03), 22),
    ],
    ids=["stays", "grows", "one mode goes on", "passes and returns", "is large"],
)
def test_a_dismissal_covers_its_own_change_and_no_other(later, raised_on_day):
    found = dismissed_on_day_22(step(36, 20, -0.012) + later)
    assert found == (raised_on_day and pytest.approx(raised_on_day + 1, abs=1))


@pytest.mark.parametrize(
    "later",
    [step(64, 24, -0.012), np.interp(np.arange(24 * 64) / 24, [24, 84], [0, -0.02])[:, None]],
    ids=["step", "drift"],
)
def test_a_dismissed_change_of_one_mode_delays_no_smaller_one_of_another(later):
    dismissed, later = step(64, 20, -0.025) * [1, 0, 0], later * [0, 0, 1]
    assert dismissed_on_day_22(dismissed) is None
    alone = first(history(air(64), later), least_change=0.005).stop / 24
    assert dismissed_on_day_22(dismissed + later) == pytest.approx(alone, abs=2)


@pytest.mark.parametrize("fall", [-0.01, -0.02])
def test_a_dismissed_rise_hides_no_fall(fall):
    assert dismissed_on_day_22(step(30, 20, 0.02)) is None
    assert 26 < dismissed_on_day_22(step(30, 20, 0.02) + step(30, 26, fall)) <= 27


def test_a_dismissed_change_that_lasts_a_season_is_raised_again():
    assert dismissed_on_day_22(step(114, 20, -0.012), from_day=109) == pytest.approx(112, abs=0.2)


def test_modes_that_give_way_to_others_raise_it_and_silence_does_not():
    hours = history(air(18))
    hours.log_hz[400:] = hours.relative_std[400:] = np.nan
    assert first(hours).kind == "lost"
    hours.mode_count[400:] = 0
    assert first(hours) is None


@pytest.mark.parametrize("prepared", [lambda year: year, frost.without_thermometer])
def test_ice_that_outlasts_its_frost_raises_nothing_and_damage_under_it_is_not_learned_away(prepared):
    year = frost_year(9)
    coldest = int(year.temperature_c.argmin())
    assert frost.alarm_stops(prepared(year)) == []
    assert min(frost.alarm_stops(frost.with_fall(prepared(year), coldest, coldest + 400))) > coldest


@pytest.mark.parametrize(("seed", "days"), [(6002, 60), (6010, 85), (6015, 50)])
def test_the_first_thaw_of_a_record_that_begins_frozen_raises_nothing(seed, days):
    year = frost_year(seed)
    stop = int(year.time_ns.searchsorted(year.time_ns[0] + days * DAY_NS))
    assert frost.alarm_stops(frost.with_fall(year, stop, stop)) == []


def test_the_wide_scatter_of_a_track_that_is_seldom_observed_is_learned_and_raises_nothing():
    hours = history(air(60), np.random.default_rng(1).normal(size=(24 * 60, 1)) * [0, 0, 0.04])
    is_missed = np.arange(len(hours)) % 7 > 0
    hours.log_hz[is_missed, 2] = hours.relative_std[is_missed, 2] = np.nan
    assert np.sqrt(periods_of(hours.series).variance[-8:, 2].min()) == pytest.approx(0.04, rel=0.3)
    assert first(hours, start=24 * 14) is None


def test_without_a_thermometer_one_mode_is_judged_against_the_others():
    weather = lfilter([0.25], [1, -0.97], np.random.default_rng(0).normal(size=24 * 60))
    swings = history(15 + 6 * weather, step(60, 55, -0.02) * [0, 1, 0], np.full(24 * 60, np.nan))
    detection = first(swings, least_change=0.005)
    assert 55 * 24 < detection.stop <= 58 * 24
    assert np.flatnonzero(detection.fitted).tolist() == [1]


@pytest.mark.parametrize("days", [0.25, 0.5])
def test_one_mode_that_is_mistaken_for_hours_raises_nothing(days):
    assert first(history(air(24), (step(24, 20, -0.03) - step(24, 20 + days, -0.03)) * [1, 0, 0])) is None


def test_other_features_are_tested_in_their_given_pattern_and_in_both_directions():
    pattern = np.array([1.0, 0, -1])
    series = replace(history(air(24) - 20, step(24, 20, 0.03) * pattern).series, are_frequencies=False)
    detection = detect_changes(series, DetectorState(), pattern[:, None]).detections[0]
    assert (detection.onset, detection.fitted) == (480, pytest.approx(0.03 * pattern, abs=0.005))


def test_a_simulated_year_with_seasons():
    outcome = tracking.outcome(seasons.short_span(), seed=2000)
    assert outcome.false_alarms <= 1
    assert max(outcome.drop_hours) <= 48
    assert outcome.drift_percent < 2


SENSITIVITY = np.array(
    [[0.5, 0.5, 0.5, 0, 0, 0], [0, 0, 0, 0.5, 0.5, 0.5], [-0.5, -0.4, -0.1, -0.5, -0.3, -0.1]]
).T
MODEL = FeSensitivity(np.zeros(6), ("",) * 6, ("vertical", "lateral", "mass"), SENSITIVITY, scatter=0.01)


@pytest.mark.parametrize(("factor", "is_alarming"), [(-0.02, False), (-0.08, True), (0.2, False)])
def test_only_a_bridge_softer_than_its_model_is_alarming(factor, is_alarming):
    _, fitted = compare_with_model(MODEL, factor * SENSITIVITY[:, 0], np.full(6, 1e-6), np.array([15.0]))
    assert (fitted is not None) == is_alarming


@pytest.mark.parametrize("others", [5, 1, 0])
def test_one_mode_far_below_the_model_is_not_alarming(others):
    log_hz = np.r_[np.where(np.arange(5) < others, 0, np.nan), -0.25]
    assert compare_with_model(MODEL, log_hz, np.full(6, 1e-6), np.array([15.0]))[1] is None


def test_the_parameters_that_changed_are_named_and_none_if_none_explains_it():
    def ranked(change):
        return rank_parameters(MODEL, Shift(np.arange(6), change, 1e-6 * np.eye(6)))

    likely = {
        cause.parameter: cause.change
        for cause in ranked(SENSITIVITY @ [-0.08, 0, 0.03])
        if cause.probability > 0.15
    }
    assert likely == pytest.approx({"vertical": -0.077, "mass": 0.03}, abs=0.003)
    assert ranked(np.array([0.02, -0.02, 0.02, -0.02, 0.02, -0.02])) == []
