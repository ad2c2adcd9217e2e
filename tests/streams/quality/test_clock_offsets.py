"""Of an accelerometer, the receiver beside it and the gauges, the one whose clock differs is named."""

import numpy as np
import pytest

from streams.quality.clock_offsets import ClockPair, ClockState, ClockTest

BESIDE, ELSEWHERE, RECEIVER, GAUGE = range(4)  # The first two are accelerometers.
PAIRS = [
    ClockPair(BESIDE, np.array([RECEIVER]), np.ones(1), False, "beside", "receiver"),
    ClockPair(BESIDE, np.array([GAUGE]), np.ones(1), True, "beside", "gauges", is_second=True),
    ClockPair(ELSEWHERE, np.array([GAUGE]), np.ones(1), True, "elsewhere", "gauges"),
]


@pytest.mark.parametrize("wrong", [BESIDE, ELSEWHERE, RECEIVER, GAUGE])
def test_the_sensor_that_is_outvoted_is_named_until_its_clock_is_right(wrong):
    hz, phase = np.random.default_rng(0).uniform([[0.2], [0]], [[0.6], [2 * np.pi]], (2, 30))
    test, omega = ClockTest(PAIRS, 4, ClockState.initial(len(PAIRS)), 0.1), 2 * np.pi * hz
    gain = np.array([-(omega**2), -(omega**2), omega**0, omega**0])

    def play(windows, late_s):
        for window in windows:
            time_s = 20 * window + 0.1 * np.arange(200)[:, None] - late_s * (np.arange(4) == wrong)
            test.add(np.sum(gain * np.sin(time_s[..., None] * omega + phase), axis=2))
        return [(finding.channel, finding.ahead_s) for finding in test.findings()]

    assert play(range(8), 0) == []
    assert play(range(8, 18), 7) == [(wrong, pytest.approx(7))]
    assert np.flatnonzero(test.mistimed).tolist() == [wrong]
    assert play(range(18, 28), 0) == []
