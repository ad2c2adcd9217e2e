import numpy as np
import pytest

from models.uncertainty.inflation import ReferenceSensor, VarianceInflation, output_factors
from streams.block import Block

NAMES = ("a", "b", "c")
SENSORS = [ReferenceSensor(name, column, "z", 0.007) for column, name in enumerate(NAMES)]
AXES = np.eye(3)[[2, 2, 2, 2, 1]]  # z at the three sensors, and then z and y at a point without one
VARIANCE_M2 = 0.005**2


def factors(readings_m, first_m2=VARIANCE_M2):
    """By how much the variance of an estimate of zero is widened: (rows, series)."""
    rows = Block(NAMES, np.arange(1, len(readings_m) + 1) * 10**8, readings_m)
    zero = np.zeros((len(rows), len(AXES)))
    variance_m2 = zero + np.r_[first_m2, [VARIANCE_M2] * (len(AXES) - 1)]
    by_axis = VarianceInflation(SENSORS).update(rows, np.ones(readings_m.shape), zero, variance_m2)
    return variance_m2 * output_factors(by_axis, AXES) / VARIANCE_M2


def noise_m(times=1.0):
    return np.random.default_rng(0).normal(0, 0.01 * times, (12_000, 3))


def test_white_noise_is_not_blamed_on_the_estimate():
    assert factors(noise_m(times=3)).max() < 1.05


def test_a_lasting_residual_widens_its_whole_axis_until_it_is_covered():
    *_, unseen_z, unseen_y = factors(noise_m() + 0.02)[-1]
    assert np.sqrt(unseen_z * VARIANCE_M2) == pytest.approx(0.018, abs=0.002)
    assert unseen_y == 1


def test_the_factor_is_held_through_an_outage():
    readings_m = noise_m() + 0.02
    readings_m[6000:] = np.nan
    factor = factors(readings_m)[:, -2]
    assert factor[5999] > 5
    assert (factor[6000:] == factor[5999]).all()


def test_one_false_fix_is_soon_forgotten():
    readings_m = noise_m()
    readings_m[6000:6020, 0] += 2.0
    assert factors(readings_m)[9000:].max() < 1.05


@pytest.mark.parametrize("stiff_m2", [0.0, 0.0005**2])
def test_a_sensor_where_the_bridge_hardly_moves_neither_hides_an_error_nor_feigns_one(stiff_m2):
    deck_is_off = factors(noise_m() + np.r_[0, 0.02, 0.02], stiff_m2)[-1, -2]
    assert np.sqrt(deck_is_off * VARIANCE_M2) == pytest.approx(0.018, abs=0.002)
    assert factors(noise_m() + np.r_[0.012, 0, 0], stiff_m2)[:, -2].max() < 1.05
