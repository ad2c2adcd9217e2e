import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

from benchmarks.validation.identification import coverage, score
from fem.identification.automated_ssi import identify
from fem.identification.free_vibration import loaded_rows, without_rows
from fem.identification.moments import WindowMoments
from fem.similarity import mac
from testbed.ambient_vibration import vibration

RECORD = vibration(500, channels=6, duration_s=3600, rate_hz=10.0)


def found_in(rows):
    return identify(lambda: [rows], RECORD.rate_hz)


def assert_has_the_true_modes(found):
    assert [mode.frequency_hz for mode in found.modes] == pytest.approx(RECORD.frequency_hz, rel=0.01)
    shapes = np.array([mode.shape[found.used] for mode in found.modes])
    assert mac(shapes, RECORD.shapes[:, found.used]).diagonal().min() > 0.98


@given(cuts=st.lists(st.integers(0, 200), max_size=4), holes=st.lists(st.integers(0, 199), max_size=5))
def test_moments_are_those_of_the_windows_without_a_gap(cuts, holes):
    rows = np.random.default_rng(0).normal(3, 1, (200, 2))
    rows[holes, 1] = np.nan
    moments = WindowMoments(channels=2, width=4)
    for piece in np.split(rows, sorted(cuts)):
        moments.add(piece)
    windows = sliding_window_view(rows, (4, 2)).reshape(-1, 8)
    whole = windows[np.isfinite(windows).all(axis=1)]
    assert moments.windows == len(whole)
    np.testing.assert_allclose(moments.covariance().reshape(8, 8), np.cov(whole.T, bias=True), atol=1e-12)


def test_finds_every_mode_and_no_other_with_honest_uncertainty():
    total = score(range(500, 512), channels=6, duration_s=1800, noise=0.1)
    assert (len(total.frequency), total.spurious) == (total.modes, 0)
    for errors in (total.frequency, total.damping, total.shape):
        assert coverage(errors) >= 0.88
        assert np.std(errors) > 0.7  # and no wider than it need be


def test_a_clean_mode_reaches_the_cramer_rao_bound():
    """For a lightly damped oscillator the variance of ω is at least ζω / duration."""
    record = vibration(501, channels=1, duration_s=7200, rate_hz=10.0, modes=1, noise=0.01)
    (mode,) = found_in(record.rows).modes
    bound_hz = np.sqrt(record.damping_ratio[0] * record.frequency_hz[0] / (2 * np.pi * 7200))
    assert mode.frequency_std_hz == pytest.approx(bound_hz, rel=0.4)


def test_the_result_does_not_depend_on_how_the_record_is_cut():
    whole, cut = found_in(RECORD.rows), identify(lambda: np.array_split(RECORD.rows, 77), RECORD.rate_hz)
    assert_has_the_true_modes(whole)
    assert [mode.frequency_hz for mode in cut.modes] == [mode.frequency_hz for mode in whole.modes]


@pytest.mark.parametrize(
    ("start", "stop", "reading"),
    [(0, None, np.nan), (0, None, 9.81), (12_000, None, np.nan), (12_000, None, 0.0), (0, 20_000, np.nan)],
)
def test_a_dead_channel_is_ignored(start, stop, reading):
    rows = RECORD.rows.copy()
    rows[start:stop, 2] = reading
    found = found_in(rows)
    assert found.used.tolist() == [True, True, False, True, True, True]
    assert found.duration_s == 3600
    assert_has_the_true_modes(found)


def test_a_channel_of_noise_alone_is_ignored():
    rows = RECORD.rows.copy()
    rows[:, 2] = np.random.default_rng(0).normal(0, 5, len(rows))
    found = found_in(rows)
    assert np.flatnonzero(~found.used).tolist() == [2]
    assert_has_the_true_modes(found)


def test_gaps_lost_samples_drift_and_a_large_offset_do_no_harm():
    rng = np.random.default_rng(0)
    rows = RECORD.rows + 4e6 + np.outer(np.linspace(0, 20, len(RECORD.rows)), rng.normal(size=6))
    rows[rng.random(rows.shape) < 0.01] = np.nan
    rows[:5000], rows[20_000:21_000, 3] = np.nan, np.nan
    assert_has_the_true_modes(found_in(rows))


def test_a_machine_s_hum_is_no_mode():
    hum = np.sin(2 * np.pi * 3.3 * np.arange(len(RECORD.rows)) / RECORD.rate_hz)
    assert_has_the_true_modes(found_in(RECORD.rows + hum[:, None]))


@pytest.mark.parametrize("memory", [0, 0.9, 1])
@pytest.mark.parametrize("channels", [1, 6])
def test_white_or_red_noise_has_no_modes(memory, channels):
    noise = np.random.default_rng(0).normal(size=(36_000, channels))
    found = found_in(lfilter([1], [1, -memory], noise, axis=0))
    assert found.diagrams
    assert not found.modes


@pytest.mark.parametrize("rows", [RECORD.rows[:0], RECORD.rows[:1], RECORD.rows[:200], np.ones((9000, 2))])
def test_too_little_gives_nothing(rows):
    found = found_in(rows)
    assert (found.modes, found.diagrams) == ([], [])


def test_the_time_under_a_train_is_left_out_and_its_free_decay_is_kept():
    time_s = np.arange(30_000) / 100
    is_on_deck, since_s = (time_s > 100) & (time_s < 110), (time_s - 110).clip(min=0)
    strain = 2e-4 + 8e-5 * is_on_deck + 5e-6 * np.exp(-since_s / 2) * np.sin(35 * since_s)
    chunks = np.array_split(np.c_[strain, np.nan * strain], 7)
    is_left_out = np.isnan(np.concatenate(list(without_rows(chunks, loaded_rows(chunks, 0.01))))[:, 0])
    assert time_s[is_left_out][[0, -1]] == pytest.approx([99.75, 110.25], abs=0.02)
