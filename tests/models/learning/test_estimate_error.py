import numpy as np

from models.learning.estimate_error import error_at_accelerometers

STEP_S, NOISE = 0.05, np.array([1e-3])
TIME_S = np.arange(0, 300, STEP_S)[:, None]
OMEGA = 2 * np.pi * np.array([0.6, 2.1])
TRUTH_M = 1e-3 * np.sin(OMEGA * TIME_S).sum(axis=1, keepdims=True)
ACCELERATION = 0.02 - 1e-3 * (OMEGA**2 * np.sin(OMEGA * TIME_S)).sum(axis=1, keepdims=True)
READ = np.random.default_rng(0).normal(ACCELERATION, NOISE)


def rms(values):
    return np.sqrt(np.mean(values[400:-400] ** 2))


def test_an_estimate_that_reads_low_is_corrected_whatever_its_slow_part():
    estimate_m = 0.7 * TRUTH_M - 5e-3 * np.tanh((TIME_S - 10) / 20)
    error_m = error_at_accelerometers(estimate_m, READ, NOISE, STEP_S)
    assert rms(error_m - 0.3 * TRUTH_M) < 0.1 * rms(0.3 * TRUTH_M)


def test_the_accelerometers_noise_is_no_error_of_a_right_estimate():
    assert rms(error_at_accelerometers(TRUTH_M, READ, NOISE, STEP_S)) < 0.01 * rms(TRUTH_M)


def test_a_point_with_a_missing_reading_is_left_as_it_is():
    read = np.where(TIME_S[100] == TIME_S, np.nan, READ)
    assert not error_at_accelerometers(0.7 * TRUTH_M, read, NOISE, STEP_S).any()
