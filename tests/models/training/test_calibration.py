import numpy as np
import pytest

from models.training.calibration import ValidationErrors, with_shares, with_variance
from models.uncertainty.calibration import FusionCalibration, MotionLevel, axis_means

SERIES = (("a", "y"), ("a", "z"), ("b", "z"))
ROWS = 3000


def validation_errors(seed, size=1.0, claimed=1.0, unaided=False):
    """The first predictor's step is twice too long, the second's is noise, and the third's is right."""
    rng = np.random.default_rng(seed)
    first, noise, third, rest = size * rng.normal(size=(4, ROWS, len(SERIES)))
    errors = (first + third + rest) - np.cumsum([0 * first, 2 * first, noise, third], axis=0)
    basis = np.zeros((MotionLevel.TERMS, ROWS, len(SERIES)))
    basis[0] = claimed
    flags = np.zeros(first.shape, bool)
    return ValidationErrors(errors, basis, flags | unaided, flags)


def test_each_predictor_gets_the_share_that_lowers_the_error():
    calibration = with_shares(
        FusionCalibration.identity(SERIES), [validation_errors(seed) for seed in range(6)]
    )
    aided, unaided = calibration.shares
    assert aided == pytest.approx(np.outer([0.5, 0, 1], [1, 1, 1]), abs=0.04)
    assert (unaided == 1).all()  # no record was unaided


def test_a_storm_does_not_outweigh_calm_records():
    storm = validation_errors(0, size=100)
    storm.errors_m[1:] = storm.errors_m[0]
    storm.errors_m[2:] = 0  # here alone the second predictor is right
    calibration = with_shares(
        FusionCalibration.identity(SERIES), [storm, *(validation_errors(seed) for seed in range(1, 30))]
    )
    assert calibration.shares[0, 1].max() < 0.5


@pytest.mark.parametrize(
    ("claimed", "unaided", "factor"),
    [(1.5, False, 2), (6, False, 0.5), (300, False, 0.35), (1.5, True, 2), (6, True, 1)],
)
def test_the_variance_is_scaled_to_the_errors_but_shrinks_only_where_position_sensors_check_it(
    claimed, unaided, factor
):
    records = [
        validation_errors(seed, claimed=claimed, unaided=unaided) for seed in range(3)
    ]  # of variance 3
    calibration = with_variance(FusionCalibration.identity(SERIES), records)
    found = calibration.variance_m2(records[0].variance_basis, records[0].unaided)
    assert found == pytest.approx(factor * claimed, rel=0.06)


def test_a_new_series_or_predictor_inherits_no_share():
    calibration = with_shares(
        FusionCalibration.identity(SERIES), [validation_errors(seed) for seed in range(3)]
    )
    replaced = np.zeros((3, 3), bool)
    replaced[1, 2] = True
    moved = calibration.adapted_to((("b", "z"), ("new", "z"), ("a", "z")), replaced, np.ones(3, bool))
    assert moved.shares[0, :2] == pytest.approx(np.array([[0.5, 1, 0.5], [0, 1, 1]]), abs=0.04)


def test_a_vibrating_axis_has_a_high_motion_level_and_a_steady_offset_has_not():
    time_ns = np.arange(600) * 10**8
    value_m = np.column_stack([np.full(600, 0.3), *[0.1 * np.sin(time_ns / 1e9)] * 2])
    basis = MotionLevel.empty(3).basis(time_ns, value_m, np.full((600, 3), 1e-6), axis_means(["y", "z", "z"]))
    assert basis[1, -1] == pytest.approx([0, 1e-6, 1e-6], abs=1e-8)
    assert basis[2, 300:].mean(axis=0) == pytest.approx([0, 0.005, 0.005], abs=3e-4)


def test_the_rounding_errors_of_a_series_that_stands_still_are_no_motion():
    """A calibration would scale them by 10²⁸, and a smoother's larger ones would then give bars of metres."""
    value_m = np.random.default_rng(0).normal(0, 1e-15, (600, 1))
    nominal_m2 = np.full((600, 1), 1e-6)
    assert not MotionLevel.empty(1).basis(np.arange(600) * 10**8, value_m, nominal_m2, np.eye(1))[1:].any()


def test_a_correction_that_helps_some_bridges_and_harms_as_many_is_not_used():
    records = [validation_errors(seed) for seed in range(6)]
    for record, sign in zip(records, [1, -1] * 3, strict=True):
        record.errors_m[1:] = record.errors_m[0] * (1 - 0.2 * sign)
    assert not with_shares(FusionCalibration.identity(SERIES), records).shares[0, 0].any()
