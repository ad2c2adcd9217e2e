"""Small versions of the simulated checks of docs/validation.md, on the shipped example and its one bridge."""

import pytest

from benchmarks import simulated_records
from benchmarks.validation.estimate import LEAST_LOSS
from benchmarks.validation.sutong import SEED, failing
from models.filters.gain_schedule import reusing_gains
from twin.config.site_file import load_site
from twin.jobs.init import EXAMPLES, init
from twin.registry.storage import load_predictors
from twin.scoring.product import product
from twin.scoring.scores import score_record
from twin.scoring.spooled_record import SpooledRecord
from twin.scoring.training_data import TrainingData
from twin.simulation.records import simulate_site, true_bridge
from twin.training.from_records import MeasuredTrainer


@pytest.fixture(scope="module", autouse=True)
def gains_designed_once():
    with reusing_gains():
        yield


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return load_site(init(tmp_path_factory.mktemp("sutong"), "sutong"))


@pytest.fixture(scope="module")
def storms(site):
    return list(simulated_records.Trial(seeds=range(101, 105), minutes=4, bridges=1).records(site))


def test_the_example_is_under_five_megabytes():
    files = [path for path in (EXAMPLES / "sutong").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} >= {".onnx", ".npz"}
    assert sum(path.stat().st_size for path in files) < 5e6


def test_fresh_storms_are_as_accurate_as_the_readme_says(site):
    """Ten records of ten minutes, as in docs/validation.md. One alone gives an R² from 0.98 to 0.994."""
    predictors = load_predictors(site)
    storms = simulated_records.Trial(seeds=range(SEED, SEED + 10), minutes=10, bridges=1)
    pooled = simulated_records.pooled(
        simulated_records.score(site, simulated_records.estimate(site, predictors, each), each)
        for each in storms.records(site)
    )
    assert pooled["all"].samples == 10 * 66 * 5400
    assert pooled["all"].r2 >= 0.991
    assert pooled["z"].rmse_m <= 0.0055
    assert 0.97 <= pooled["all"].coverage <= 0.98  # any higher, and the intervals are needlessly wide


def test_losing_the_accelerometers_at_midspan_costs_little(site):
    spooled = SpooledRecord.simulated(site, simulate_site(site, true_bridge(site, 0), "mixed", 200, seed=32))
    fused = product(
        TrainingData(site, load_predictors(site), ["mixed"]), with_predictors=True, accelerometers_only=False
    )
    spoiled = failing(spooled, [f"acc-{section}-{side}" for section in (3, 4) for side in ("left", "right")])
    usual, found = (
        score_record(fused.estimate(each), spooled)["whole", "all"].score for each in (spooled, spoiled)
    )
    assert found.rmse_m < 1.15 * usual.rmse_m
    assert found.coverage > 0.9


def test_the_bnn_carries_the_slow_part_when_gnss_is_out(site, storms):
    having, lacking = simulated_records.ablation(site, storms, "bnn", out=["gnss"])
    assert lacking.rmse_m >= LEAST_LOSS * having.rmse_m


def test_the_mha_bilstm_sharpens_the_dynamic_part_from_accelerometers_alone(site, storms):
    others = ["gnss", "strain", "anemometer", "weather"]
    having, lacking = simulated_records.ablation(site, storms, "mha_bilstm", out=others, dynamic=True)
    assert lacking.rmse_m >= LEAST_LOSS * having.rmse_m


def test_the_mfnn_carries_a_site_with_no_model(site, storms, tmp_path, monkeypatch):
    # An MHA-BiLSTM takes five times as long to train, and corrects only vibration. `make validate` has it.
    monkeypatch.setattr(MeasuredTrainer, "train_mha_bilstm", lambda *_: None)
    training = simulated_records.Trial(seeds=range(1, 6), minutes=3)
    having, lacking = simulated_records.mfnn_without_model(site, storms[:2], training, tmp_path)
    assert lacking.rmse_m >= LEAST_LOSS * having.rmse_m
