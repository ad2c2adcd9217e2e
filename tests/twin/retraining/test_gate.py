"""What keeps a candidate from use: a bad sensor, a lost comparison, or a gain that may be chance."""

from functools import partial

import numpy as np
import pytest

from testbed import synthetic_site as made
from testbed.retraining import altered
from testbed.thermal_site import SENSORS, a_pass, week
from twin.registry.provenance import Comparison
from twin.registry.registry import ModelRegistry
from twin.registry.storage import load_predictors
from twin.retraining import dataset, gate
from twin.site.conversion import to_channels
from twin.util.progress import ignore_progress

pytest.importorskip("torch")


@pytest.mark.parametrize(
    ("channel", "change", "reason"),
    [
        (
            "gnss.z",
            lambda values: 1.6 * values,
            "gnss.z or a wind or weather sensor is mis-scaled: it reads about 1.6",
        ),
        ("gnss.z", lambda values: 1e4 * values, "gnss.z is dead or mis-scaled"),
        ("air.temperature", lambda values: 1.8 * values + 32, "mis-scaled: it reads about 0.5"),
        ("air.temperature", lambda values: 0 * values, "air.temperature is dead"),
        ("gnss.z", lambda values: np.nan * values, "gnss.z is dead"),
    ],
)
def test_a_bad_sensor_is_refused_with_the_reason(site, channel, change, reason):
    result = a_pass(site, altered(week(4), change, channel))
    assert not result.promoted
    assert reason in result.reason
    assert ModelRegistry(site.folder).versions() == ["0001"]


def test_an_accelerometer_is_held_against_the_gnss_beside_it_and_can_be_left_out(site):
    logger = made.as_block(made.record(300))
    blocks = altered(
        [to_channels(site, logger, [each]) for each in site.sensors[:2]], lambda g: 1.5 * g, "acc.z"
    )
    assert "acc.z or gnss.z is mis-scaled: it reads about 1." in a_pass(site, blocks).reason
    site = made.write_site(site.folder, *SENSORS, '[retrain]\nwithout = ["acc"]')
    assert dataset.from_files(
        site, [site.folder / "records-1"], load_predictors(site), ignore_progress
    ).channels == {"gnss.z"}


@pytest.mark.parametrize(
    ("measured", "simulated", "reason"),
    [
        ([0.99], [1.01, 0.99], None),
        ([1.0], [0.5], "no better"),
        ([0.9], [1.05, 1.0], "worse in the simulated extremes"),
        ([0.9], [1.15, 0.7], "worse in one comparison"),
        ([0.5, 1.2], [], "worse in one comparison"),
        ([np.nan], [], "not numbers"),
        ([], [0.5], "too few readings"),
    ],
)
def test_the_gates_rule(measured, simulated, reason):
    comparisons = [
        Comparison(name="", is_simulated=ratios is simulated, current_m=1, candidate_m=ratio)
        for ratios in (measured, simulated)
        for ratio in ratios
    ]
    found = gate.rejection_reason(comparisons)
    assert reason in found if reason else found is None


@pytest.mark.parametrize(("ratio", "is_chance"), [(0.97, True), (0.9, False)])
def test_a_gain_must_exceed_its_standard_error_and_a_tie_in_another_comparison_does_not_dilute_it(
    ratio, is_chance
):
    tie = Comparison(name="", is_simulated=False, current_m=1, candidate_m=1)
    comparisons = [tie, tie.model_copy(update={"candidate_m": ratio, "standard_error": 0.03})]
    found = gate.rejection_reason(comparisons)
    assert "may be chance" in found if is_chance else found is None


@pytest.mark.parametrize(("ratios", "stands"), [([0.9], 0.9), ([2, 0.9, 1.0], 1.0), ([2, 0.9, 1.5], 1.5)])
def test_a_loss_on_one_simulated_bridge_stands_only_if_another_bears_it_out(ratios, stands):
    storm = partial(Comparison, name="storm", is_simulated=True, current_m=1)
    first, *others = ([storm(candidate_m=ratio)] for ratio in ratios)
    assert gate.retried_on_loss(first, lambda: others) == [storm(candidate_m=stands)]


def test_what_is_held_out_is_not_learned(site):
    """The bridge moves only in the held-out days, so a candidate that had seen them would win."""
    blocks = week(4)
    blocks[0].values[3 * len(blocks[0]) // 4 :, 0] += 0.008
    blocks[0].values[: 3 * len(blocks[0]) // 4, 0] -= 0.004
    assert not a_pass(site, blocks).promoted


@pytest.mark.parametrize(("steady_change", "passes"), [(0.01, True), (0.06, False)])
def test_one_decisive_gain_is_enough_unless_another_comparison_is_clearly_lost(steady_change, passes):
    compared = partial(Comparison, name="", is_simulated=False, current_m=1)
    steady = compared(candidate_m=1 + steady_change, standard_error=0.02)
    telling = compared(candidate_m=0.5, standard_error=0.15)
    assert (gate.rejection_reason([steady, telling]) is None) == passes


@pytest.mark.parametrize(("standard_error", "passes"), [(0.04, True), (0.02, False)])
def test_no_gain_makes_up_for_a_moderate_loss_that_is_beyond_doubt(standard_error, passes):
    compared = partial(Comparison, name="", is_simulated=False, current_m=1)
    lost = compared(candidate_m=1.08, standard_error=standard_error)
    won = compared(candidate_m=0.7, standard_error=0.02)
    assert (gate.rejection_reason([lost, won]) is None) == passes
