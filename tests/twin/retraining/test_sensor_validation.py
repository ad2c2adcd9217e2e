"""Mis-scaled sensors: among Sutong's fourteen accelerometers, and among a viaduct's tiltmeters."""

from dataclasses import replace

import numpy as np
import pytest

from streams.quality.gain_and_lag import apparent_gain
from testbed.population.cache import Cache
from testbed.retraining import altered, logged, simulated
from twin.jobs.demo import demo_site
from twin.registry.storage import load_predictors
from twin.retraining.dataset import from_files
from twin.retraining.sensor_validation import _against_other_tiltmeters, _low_passed, first_problem
from twin.simulation.records import true_bridge
from twin.util.progress import ignore_progress


@pytest.fixture(scope="module")
def accelerations():
    site = demo_site()
    return [
        each
        for each in simulated(site, true_bridge(site, 0), "storm", 1.5, 3)
        if "acc-3-right.z" in each.channels
    ]


@pytest.mark.parametrize(
    ("channel", "gain", "problem"),
    [
        ("acc-3-right.z", 2, "acc-3-right.z is mis-scaled: it reads about 2 times"),
        ("acc-3-left.y", 1.4, "acc-3-left.y or acc-3-right.y is mis-scaled: it reads about 1.4 times"),
        ("acc-5-left.x", 2, "acc-5-left.x or acc-5-right.x is mis-scaled: it reads about"),
    ],
)
def test_the_others_reveal_an_accelerometers_gain(accelerations, tmp_path, channel, gain, problem):
    site = demo_site()
    current, blocks = load_predictors(site), altered(accelerations, lambda g: gain * g, channel)
    data = from_files(
        site, logged(site, blocks, tmp_path / "in"), replace(current, model=None), ignore_progress
    )
    assert first_problem(data, current).startswith(problem)


def test_a_mode_that_aliases_at_the_position_sensors_rate_is_no_error_of_gain():
    rng, time_s = np.random.default_rng(0), np.arange(30_000) / 50
    hz, phases = (
        rng.uniform(0.9, 1.1, (2, 200, 1)) + np.reshape([0, 10], (2, 1, 1)),
        rng.uniform(0, 7, (2, 200, 1)),
    )
    slow, fast = np.sin(2 * np.pi * hz * time_s + phases)
    acceleration = (-((2 * np.pi * hz[0]) ** 2) * slow + 45 * fast).sum(axis=0)
    position_m = np.where(
        np.arange(len(acceleration)) % 5, np.nan, slow.sum(axis=0) + rng.normal(size=len(time_s))
    )
    assert apparent_gain(acceleration, position_m, 0.02) > 1.6
    assert apparent_gain(_low_passed(acceleration, 0.02), position_m, 0.02) == pytest.approx(1, abs=0.1)


def test_a_tiltmeter_is_held_against_the_others_under_traffic(tmp_path):
    cache = Cache(tmp_path)
    site, record = cache.site(1, tmp_path / "site"), cache.record(1, 4, event="none")
    current = load_predictors(site)
    data = from_files(site, record.files, replace(current, model=None), ignore_progress)
    assert not list(_against_other_tiltmeters(data, current))
    doubled = replace(data, stretches=altered(data.stretches, lambda rad: 2 * rad, "tilt-5.y"))
    [error] = _against_other_tiltmeters(doubled, current)
    assert (error.channel, error.gain) == ("tilt-5.y", pytest.approx(2, rel=0.1))
