import numpy as np
import pytest

from models.filters.availability import SLOW_FRACTION, ChannelAvailability


def sample_fractions(present):
    """Each fraction that is announced for one channel."""
    reporting = ChannelAvailability.initial(1).run(present[:, None], np.zeros(1))
    return reporting.sample_fraction[reporting.has_changed, 0]


@pytest.mark.parametrize("first_step", range(6))
def test_a_channel_at_half_the_rate_is_slow_whenever_it_starts(first_step):
    steps = np.arange(200) - first_step
    assert sample_fractions((steps >= 0) & (steps % 2 == 0))[-1] < SLOW_FRACTION


def test_it_ceases_to_be_slow_once_it_reports_at_every_step():
    steps = np.arange(400)
    assert sample_fractions((steps % 2 == 0) | (steps > 200))[-1] > SLOW_FRACTION


def test_a_dropped_sample_brings_no_new_gains():
    assert sample_fractions(np.arange(200) % 20 != 10).tolist() == [1]
