import numpy as np
import pytest

from models.statespace.tie import Tie


def test_a_missing_gauge_is_filled_in_from_the_others():
    tie = Tie(np.array([[1, -0.5], [-0.5, 1]]), np.array([0.5, 0.5]), np.ones(2, bool))
    strain = np.array([[4, 2], [4, np.nan], [np.nan, np.nan]])
    assert tie.axial_strain(strain) == pytest.approx([3, (4 - 2) / 2, 0])
