import numpy as np
import pytest

from fem.errors import StructureError
from fem.loads.ground import Earthquake, GroundRecord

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


@pytest.mark.parametrize("step_s", [0.02, 0.005, 1 / 128])
def test_a_recorded_motion_keeps_its_shape_at_any_step(step_s):
    def pulse(time_s):
        return np.outer(np.exp(-((time_s - 5) ** 2)) * np.sin(4 * np.pi * time_s), [1, 0, -2])

    record = GroundRecord(step_s, pulse(np.arange(0, 10, step_s)))
    time_s = np.arange(10_000) / 100
    assert record.earthquake(100, 100).at(time_s) == pytest.approx(pulse(time_s - 62), abs=0.005)
    assert [record.onset_in(record_s) for record_s in (40, 5)] == [30, 0]
    assert np.abs(record.scaled_to(4).acceleration).max(axis=0) == pytest.approx([2, 0, 4])


def test_shaking_above_the_load_rate_does_not_pose_as_slow_shaking():
    hum = np.outer(np.sin(2 * np.pi * 99 * np.arange(4000) / 400) * np.hanning(4000), [1, 1, 1])
    assert np.abs(GroundRecord(1 / 400, hum).earthquake(100, 100).acceleration).max() < 0.01


@pytest.mark.parametrize("value", [0.0, 340.0, np.nan])
def test_a_motion_in_the_wrong_unit_or_without_values_is_refused(value):
    with pytest.raises(StructureError, match="check its unit"):
        GroundRecord(0.01, np.full((9, 3), value))
