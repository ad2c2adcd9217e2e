"""Gains are judged against neighbours, except while the ground shakes them in a pattern of its own."""

import numpy as np
import pytest

from streams.quality.consistency import ChannelCovariance, ConsistencyChecks, ConsistencyChecksState
from streams.quality.states import References

CHANNELS, ROWS = 6, 200
USUAL, FIRST_REVERSED = np.ones(CHANNELS), np.r_[-1, np.ones(CHANNELS - 1)]
NO_REFERENCES = References(*np.zeros((5, CHANNELS, CHANNELS), bool), *np.zeros((7, CHANNELS), bool))


def inconsistent(*patterns):
    """The channels that are flagged after a window of motion in each pattern."""
    together, none = 1e4 + np.eye(CHANNELS), np.zeros(CHANNELS, bool)
    state, rng = ConsistencyChecksState.at(0, ROWS, CHANNELS), np.random.default_rng(0)
    checks = ConsistencyChecks(
        ChannelCovariance(np.ones(CHANNELS), together, together, together, none, none, []),
        NO_REFERENCES,
        state,
        0.1,
    )
    for number, pattern in enumerate(patterns):
        motion = 100 * np.outer(rng.normal(size=ROWS), pattern)
        checks.add(number * ROWS, motion + rng.normal(size=motion.shape), none, False)
    return np.flatnonzero(checks.inconsistent).tolist()


@pytest.mark.parametrize(("strength", "flagged"), [(1, [0]), (30, [])])
def test_a_channel_that_moves_against_the_others_is_flagged_except_in_an_earthquake(strength, flagged):
    assert inconsistent(USUAL, *[strength * FIRST_REVERSED] * 3) == flagged


def test_strong_motion_that_lasts_is_judged_again():
    assert inconsistent(USUAL, *[30 * FIRST_REVERSED] * 25) == [0]


@pytest.mark.parametrize(("frequency_hz", "flagged"), [(1.3, [0]), (4.3, [])])
def test_vibration_above_the_band_that_is_described_flags_nothing(frequency_hz, flagged):
    together, none = 1e4 + np.eye(CHANNELS), np.zeros(CHANNELS, bool)
    expected = ChannelCovariance(np.ones(CHANNELS), together, together, together, none, none, [], band=0.3)
    checks = ConsistencyChecks(expected, NO_REFERENCES, ConsistencyChecksState.at(0, ROWS, CHANNELS), 0.1)
    motion = 100 * np.outer(np.sin(2 * np.pi * frequency_hz * np.arange(ROWS) / 10), FIRST_REVERSED)
    for number in range(3):
        checks.add(
            number * ROWS, motion + np.random.default_rng(number).normal(size=motion.shape), none, False
        )
    assert np.flatnonzero(checks.inconsistent).tolist() == flagged
