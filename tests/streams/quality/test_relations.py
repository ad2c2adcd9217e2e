"""Accelerometers are held to the way in which they have moved together so far."""

import numpy as np
import pytest

from streams.quality.relations import RelationState, RelationTest

PLACES = np.arange(1, 7) / 7
FIRST, SECOND = np.sin(np.pi * PLACES), np.sin(2 * np.pi * PLACES)
THIRD_SENSOR = np.arange(6) == 2


def flagged(*windows):
    """Each window is a list of shapes, which vibrate independently. The first mode alone goes before."""
    state, rng, every = RelationState.none(6), np.random.default_rng(0), np.ones(6, bool)
    test = RelationTest(np.eye(6), every, state, 0.1)
    for shapes in ([FIRST], [FIRST], *windows):
        test.add(100 * rng.normal(size=(200, len(shapes))) @ shapes + rng.normal(size=(200, 6)), every, False)
    return np.flatnonzero(state.is_flagged).tolist()


REVERSED = [FIRST * (1 - 2 * THIRD_SENSOR)]
LATE = [FIRST * ~THIRD_SENSOR, FIRST * THIRD_SENSOR]
STILL = [0 * FIRST]


@pytest.mark.parametrize("fault", [REVERSED, LATE])
def test_a_channel_that_stops_following_is_named_at_the_second_train_and_returns_when_it_follows(fault):
    assert flagged(fault, STILL, STILL) == []
    assert flagged(fault, STILL, STILL, fault) == [2]
    assert flagged(fault, fault, fault, [FIRST], [FIRST]) == []


@pytest.mark.parametrize("shapes", [[SECOND], [FIRST, 3 * SECOND], [FIRST, 10 * THIRD_SENSOR]])
def test_a_new_mode_or_a_local_vibration_blames_no_sensor(shapes):
    assert flagged(shapes, shapes, shapes) == []


def test_a_channel_that_follows_far_less_closely_than_before_is_named():
    partly_late = [FIRST * (1 - 0.4 * THIRD_SENSOR), 0.8 * FIRST * THIRD_SENSOR]
    assert flagged(partly_late, partly_late, partly_late) == [2]
