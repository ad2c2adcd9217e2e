"""A load, a settlement and a sensor's fault are told apart by the pattern in which the channels shift."""

import numpy as np
import pytest

from streams.quality.explanations import Explainer, Patterns

LOADS = np.array([[3, 1, -1, 0], [0, -1, 1, 3]], float)
SETTLEMENTS = np.array([[1, 2, 2, 1]], float)


def explained(shifts):
    return Explainer(np.eye(4), Patterns(LOADS, SETTLEMENTS)).explain(
        np.array(shifts, float), np.ones(4, bool)
    )


@pytest.mark.parametrize("size", [10, -1000])
def test_a_load_of_any_size_is_neither_a_fault_nor_a_settlement(size):
    found = explained(size * LOADS[0])
    assert not found.fault_sigmas.any()
    assert found.settlement_sigmas == 0


def test_a_channel_that_shifts_alone_is_a_fault_by_what_no_load_explains():
    found = explained([0, 11, 0, 0])
    assert found.fault_sigmas == pytest.approx([0, np.sqrt(11**2 - 11), 0, 0])
    assert found.settlement_sigmas == 0


def test_a_settlement_is_less_sure_beside_a_misfit_that_nothing_explains():
    clean, blurred = (explained(10 * SETTLEMENTS[0] + np.array([0, size, -size, 0])) for size in (0, 5))
    assert clean.settlement_sigmas > 3 * blurred.settlement_sigmas > 0
