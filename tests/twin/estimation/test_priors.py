"""The site's `[priors]` and `[traffic]` reach the filter, and its response to load reaches the store."""

import numpy as np
import polars as pl
import pytest

from streams.block import SECOND_NS, Block
from twin.config.sensors import Sensor
from twin.config.site_file import load_site
from twin.errors import SiteError
from twin.estimation.priors import noise_of, priors_of
from twin.jobs.init import EXAMPLES
from twin.monitor.monitor import Monitor
from twin.registry.learned import NOTHING_LEARNED
from twin.registry.storage import load_predictors
from twin.registry.version import ModelVersion
from twin.store import parts


def forth_with(folder, tables):
    text = (EXAMPLES / "forth/site.toml").read_text(encoding="utf-8")
    (folder / "site.toml").write_text(f"{text}\n{tables}\n", "utf-8")
    return load_site(folder)


def at_rest(site, example):
    """The filter's estimates from ten seconds of readings that are all zero."""
    site, model = site.with_zeros_known(), load_predictors(load_site(EXAMPLES / example)).model
    names, time_ns = tuple(channel.name for channel in site.filter_channels), np.arange(500) * SECOND_NS // 50
    noise = np.random.default_rng(0).normal(
        0, [channel.noise for channel in site.filter_channels], (500, len(names))
    )
    return Monitor(site, ModelVersion(model=model)).feed(Block(names, time_ns, noise)).estimates[-1]


def test_a_wider_prior_widens_the_error_bars(tmp_path):
    usual, wide = (
        at_rest(forth_with(tmp_path, f"[priors]\nmultipath = {times}"), "forth") for times in (0.7, 3)
    )
    assert wide.std_m[-1].mean() > 1.3 * usual.std_m[-1].mean()


def test_a_prior_out_of_range_is_named(tmp_path):
    with pytest.raises(SiteError, match="multipath_s must be from"):
        forth_with(tmp_path, "[priors]\nmultipath_s = 0")


@pytest.mark.parametrize(
    ("flow", "tonnes", "speed_m_s"),
    [
        ("lorries = 100", 32, 80 / 3.6),
        ("trains = 4\naxle_tonnes = 25", 500, 110 / 3.6),
        ("walkers = 500", 0.08, 5 / 3.6),
    ],
)
def test_the_traffic_sets_the_loads(tmp_path, flow, tonnes, speed_m_s):
    priors = priors_of(forth_with(tmp_path, f"[traffic]\n{flow}"))
    assert (priors.vehicle_tonnes, priors.speed_m_s) == pytest.approx((tonnes, speed_m_s))


def test_the_response_to_load_is_stored_without_the_thermal_allowance():
    estimates = at_rest(load_site(EXAMPLES / "rail"), "rail")
    table = parts.estimate_frame([estimates])
    last = table.filter(pl.col("time") == pl.col("time").max(), axis="z")
    assert (last["load_std_m"] < 0.5 * last["std_m"]).all()
    (restored,) = parts.to_estimates(table, estimates.quantity)
    np.testing.assert_allclose(restored.load_m, estimates.load_m, atol=1e-7)


@pytest.mark.parametrize(("stated", "expected"), [({}, 2e-3), ({"noise": 3e-4}, 3e-4)])
def test_a_stated_noise_holds_even_if_it_is_the_default_of_its_kind(stated, expected):
    table = {"name": "a", "kind": "accelerometer", "point": "p", "unit": "m/s2", "columns": {"z": "a"}}
    (channel,) = Sensor.model_validate(table | stated).channels
    assert channel.noise == channel.model.noise
    learned = NOTHING_LEARNED.model_copy(update={"noise": {"a.z": 2e-3}, "step_ns": SECOND_NS // 50})
    assert noise_of(channel, learned, step_s=0.02) == expected
