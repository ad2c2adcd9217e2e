import numpy as np
import pytest
from numpy.testing import assert_array_equal

from models.windows import empty_history, slide, windows_and_ranges


@pytest.mark.parametrize("cuts", [[], [2], [4], [2, 4]])
def test_each_hop_ends_a_window_however_the_rows_are_cut(cuts):
    history, found = empty_history(3, channels=2, hop=2), []
    for rows in np.split(np.arange(6.0)[:, None] * [1, -1], cuts):
        windows, history = slide(history, rows, hop=2)
        found += list(windows)
    assert_array_equal(found, np.array([[np.nan, 0, 1], [1, 2, 3], [3, 4, 5]])[..., None] * [1, -1])


@pytest.mark.parametrize(("length", "hop"), [(250, 5), (7, 1), (6, 4), (3, 3)])
def test_each_window_comes_with_its_range(length, hop):
    rows = np.random.default_rng(0).normal(size=(length + 9 * hop, 3))
    starts = hop * np.array([0, 1, 4, 9])
    expected = np.array([rows[start : start + length] for start in starts])
    windows, ranges = windows_and_ranges(rows, starts, length)
    assert_array_equal(windows, expected.astype(np.float32))
    assert_array_equal(ranges, np.ptp(expected, axis=1))
