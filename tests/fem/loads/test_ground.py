import numpy as np
import pytest

from fem.loads.ground import Earthquake

TIME_S = np.arange(300 * 50) / 50


def shaking(seed, record_s=300):
    return Earthquake.random(np.random.default_rng(seed), 50, record_s).at(TIME_S)


def test_horizontal_peaks_fill_the_stated_range():
    peaks = np.array([np.abs(shaking(seed)).max(axis=0) for seed in range(100)])
    horizontal = peaks[:, :2].max(axis=1)
    assert 0.3 <= horizontal.min() < 0.4
    assert 1.9 < horizontal.max() <= 2
    assert peaks[:, 2] == pytest.approx(0.65 * horizontal)
    assert set(peaks.argmax(axis=1)) == {0, 1}


@pytest.mark.parametrize("seed", range(5))
def test_the_first_minute_is_still_and_the_ground_comes_to_rest(seed):
    acceleration = shaking(seed)
    velocity = acceleration.cumsum(axis=0) / 50
    displacement = velocity.cumsum(axis=0) / 50
    assert not acceleration[TIME_S < 60].any()
    assert np.abs(displacement[-1]).max() < 0.01 * np.abs(displacement).max()
    assert np.abs(np.corrcoef(acceleration.T) - np.eye(3)).max() < 0.3


@pytest.mark.parametrize("record_s", [35, 60, 90])
def test_a_short_record_still_holds_the_peak(record_s):
    assert TIME_S[np.abs(shaking(0, record_s)).max(axis=1).argmax()] < record_s
