import numpy as np
import pytest

from models.fatigue.damage import YEAR_S, Interval, damage_rate, miner_sum, remaining_years
from models.fatigue.denoising import denoised, octave_hz, octaves_of, white_noise
from models.fatigue.sn_curves import SnCurve


def test_category_71_passes_through_the_points_of_en_1993_1_9():
    # The standard gives 0.737 of the category at 5 million cycles, and 0.549 of that at 100 million.
    damage = SnCurve.eurocode(71e6).damage(71e6 * np.array([1, 0.737, 0.737 * 0.5495, 0.737 * 0.54]))
    assert damage * [2e6, 5e6, 1e8, 1] == pytest.approx([1, 1, 1, 0], rel=0.005)


def test_aashto_category_c_has_the_constant_of_the_metric_edition():
    assert 1 / SnCurve.aashto("C").damage(np.array([100e6])) == pytest.approx(14.4e11 / 100**3, rel=0.005)


def test_a_range_just_under_the_cut_off_still_has_an_upper_bound_on_its_damage():
    damage = miner_sum(SnCurve.eurocode(71e6), np.array([28e6]), np.array([1000.0]), error=0.05)
    assert damage.best == damage.low == 0 < damage.high


def test_few_damaging_cycles_widen_the_interval_of_the_life():
    damage = Interval(0.01, 0.008, 0.0125)
    few, many = (remaining_years(damage, damage_rate(damage, count, YEAR_S)) for count in (3, 1e6))
    assert few.best == many.best == pytest.approx(99)
    assert few.low < 40 < many.low == pytest.approx(79, abs=0.5)


def without_noise(strain, step_s):
    levels, [noise] = len(octave_hz(len(strain), step_s)), white_noise(strain[:, None])
    octaves, smooth = octaves_of(strain[:, None], levels)
    return smooth[:, 0] + denoised(octaves[:, :, 0], np.full(levels, noise)), noise


def test_noise_is_removed_and_a_sharp_peak_is_kept():
    time_s = np.arange(4000) / 200
    peak = 100e-6 * np.maximum(1 - np.abs(time_s - 10) / 0.2, 0)
    clean, noise = without_noise(peak + np.random.default_rng(0).normal(0, 2e-6, 4000), 1 / 200)
    assert noise == pytest.approx(2e-6, rel=0.1)
    assert np.ptp(clean[:1500]) < 3e-6
    assert clean.max() == pytest.approx(100e-6, rel=0.06)


def test_a_fast_steady_vibration_is_not_taken_for_noise():
    vibration = 30e-6 * np.sin(2 * np.pi * 17 * np.arange(1000) / 50)
    assert np.ptp(without_noise(vibration, 1 / 50)[0][100:-100]) == pytest.approx(60e-6, rel=0.03)
