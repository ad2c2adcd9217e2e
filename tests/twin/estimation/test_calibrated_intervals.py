"""Commissioning ends by calibrating the error bars, which narrows them only where nothing has changed."""

from dataclasses import replace

import numpy as np
import pytest

from models.measurements import Measurements
from models.outputs import Estimate
from models.uncertainty.calibration import FusionCalibration
from streams.block import Block
from testbed.paths import SMALL_BRIDGE
from twin.config.site import Site
from twin.config.site_file import load_site
from twin.estimation.fusion import modal_fusion
from twin.jobs import commission
from twin.jobs.demo import demo_site
from twin.monitor.monitor import Monitor
from twin.registry.storage import load_predictors
from twin.simulation.records import simulate_site
from twin.training import calibration, common, from_simulation


def test_commissioning_stores_the_calibration_and_the_monitor_uses_it(tmp_path, monkeypatch):
    monkeypatch.setattr(common, "has_training_extra", lambda: True)
    monkeypatch.setattr(commission, "train_predictors", lambda *_: common.Trained())
    monkeypatch.setattr(from_simulation, "simulation_runs", lambda *_: iter(()))
    monkeypatch.setattr(common, "weather_channels", lambda _: ())
    monkeypatch.setattr(commission, "FOLDS", 1)
    plan = calibration.ValidationPlan(records=6, fewest_records=6, record_s=90.0, row_stride=1)
    text = SMALL_BRIDGE.read_text()
    (tmp_path / "site.toml").write_text(f"{text}\n[estimate]\nrate_hz = 12.5\n")
    commission.commission(load_site(tmp_path), validation=plan)

    site = load_site(tmp_path).with_zeros_known()
    stored = load_predictors(site)
    assert stored.fusion_calibration.step_s == 0.08
    (chunk,) = simulate_site(site, stored.model, "ambient", 10, seed=1)

    def first_variance_m2(fitted):
        estimates = Monitor(site, replace(stored, fusion_calibration=fitted)).feed(*chunk.blocks).estimates[0]
        return estimates.std_m[0] ** 2  # before any motion or disagreement adds to it

    factors = stored.fusion_calibration.variance_terms[0, 0]
    assert np.abs(factors - 1).max() > 0.1
    assert first_variance_m2(stored.fusion_calibration) == pytest.approx(
        factors * first_variance_m2(None), rel=0.01
    )


def sutong(change=lambda sensors: sensors):
    table = demo_site().model_dump(by_alias=True)
    return Site.model_validate(table | {"sensor": change(table["sensor"])}, context=demo_site().folder)


def factors(site, step_s=0.1, origin="simulated"):
    """The factors on a variance that the calibration halved for aided series and doubled for the rest."""
    series, stored = site.displacement_series, load_predictors(demo_site())
    fitted = FusionCalibration.identity(series)
    fitted.variance_terms[:, 0] = [[0.5], [2.0]]
    mfnn = next(predictor for predictor in stored.predictors if predictor.metadata.kind == "mfnn")
    metadata = mfnn.metadata.model_copy(
        update={"signature": mfnn.metadata.signature.model_copy(update={"origin": origin})}
    )
    fusion = modal_fusion(
        site,
        replace(stored, predictors=(replace(mfnn, metadata=metadata),), fusion_calibration=fitted),
        step_s,
    )

    names, zero = tuple(channel.name for channel in site.channels), np.zeros((2, len(series)))
    silent = Block(names, np.array([1, 2]) * 10**8, np.full((2, len(names)), np.nan))
    filtered = Estimate(zero, zero + 1, zero, np.indices(zero.shape)[0] == 1, zero)
    return fusion.run(Measurements(silent, silent), filtered, silent).estimate.variance[:, 0]


def test_as_calibrated_an_interval_is_narrowed_or_widened():
    assert factors(sutong()) == pytest.approx([0.5, 2])


def without_gnss_zeros(sensors):
    return [sensor | {"zero": None} if sensor["kind"] == "gnss" else sensor for sensor in sensors]


def without_a_gauge(sensors):
    gauge = next(sensor for sensor in sensors if sensor["kind"] == "strain")
    return [sensor for sensor in sensors if sensor is not gauge]


@pytest.mark.parametrize("change", [without_gnss_zeros, without_a_gauge])
def test_with_other_sensors_an_interval_is_only_widened(change):
    assert factors(sutong(change)) == pytest.approx([1, 2])


@pytest.mark.parametrize("change", [{"step_s": 1.0}, {"origin": "measured"}])
def test_at_another_rate_or_with_a_measured_predictor_an_interval_is_only_widened(change):
    assert factors(sutong(), **change) == pytest.approx([1, 2])
