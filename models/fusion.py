"""The rules that combine several estimates of a displacement into one value and one variance.

Arrays are (rows, series), and NaN where there is no estimate. `models.estimator` applies the rules in turn.
No prediction gets more weight than its `weight_limit`.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from models.arrays import Floats, zero_where_missing
from models.averages import DYNAMIC_LEFT_IN_SLOW
from models.outputs import Estimate
from models.predictors.protocol import Prediction

_CONFLICT_SIGMAS = 3.0  # two estimates that are further apart than this cannot both be right


def combine_correlated(estimates: Sequence[Estimate]) -> Estimate:
    """The inverse-variance mean of estimates that may share readings.

    With the weights wᵢ, its variance is (Σ wᵢ σᵢ)², as for fully correlated errors, plus the weighted scatter
    of the estimates about the mean. So it never claims more precision than the best of them has.
    """
    if len(estimates) == 1:
        return estimates[0]
    values = np.array([estimate.value for estimate in estimates])
    present = np.isfinite(values)
    variances = np.where(present, [estimate.variance for estimate in estimates], 1.0)
    weights = present / variances
    weights /= np.where(present.any(axis=0), weights.sum(axis=0), np.nan)
    values = np.where(present, values, 0)
    mean = np.sum(weights * values, axis=0)
    scatter = np.sum(weights * (values - mean) ** 2, axis=0)
    return Estimate(
        mean,
        np.sum(weights * np.sqrt(variances), axis=0) ** 2 + scatter,
        np.sum(weights * zero_where_missing(np.array([each.slow_variance for each in estimates])), axis=0),
        np.all([estimate.unaided for estimate in estimates], axis=0),
    )


def coalesce(predictions: Sequence[Prediction]) -> Prediction:
    """Takes each value, and what goes with it, from the last of the predictions that has one."""
    merged = predictions[0]
    for later in predictions[1:]:
        has_value = np.isfinite(later.value_m)
        merged = Prediction(
            **{name: np.where(has_value, array, vars(merged)[name]) for name, array in vars(later).items()}
        )
    return merged


def add_correction(base: Estimate, filtered_m: Floats, corrected: Prediction, share: Floats) -> Estimate:
    """Adds the MHA-BiLSTM's correction of `filtered_m`, times its weight and its `share`."""
    correction_m = zero_where_missing(corrected.value_m - filtered_m)
    weight = np.minimum(share * corrected.weight, corrected.weight_limit)
    return replace(base, value=base.value + weight * correction_m)


def fuse_correlated(
    base: Estimate, shape: Prediction, shares_readings: bool, share: Floats | float = 1.0
) -> tuple[Estimate, Floats]:
    """Fuses the MFNN's `shape` with `base`, and returns the result and the MFNN's weight.

    For independent estimates with the variances b and s, the weight is b / (b + s). Where the filter has read
    the same gauges, the MFNN brings no new evidence. Its weight is then max(b − s, 0) / (b + s), and the
    variance is that of fully correlated errors. `share` scales the weight.
    """
    has_base, has_shape = np.isfinite(base.value), np.isfinite(shape.value_m)
    base_m2, shape_m2 = np.where(has_base, base.variance, 1), np.where(has_shape, shape.variance_m2, 1)
    weight = np.maximum(base_m2 - shape_m2 * shares_readings, 0) / (base_m2 + shape_m2)
    weight = np.where(has_base, np.minimum(share * weight, shape.weight_limit) * has_shape, has_shape)
    from_base_m, from_shape_m = (1 - weight) * np.sqrt(base_m2), weight * np.sqrt(shape_m2)
    variance = from_base_m**2 + from_shape_m**2 + 2 * shares_readings * from_base_m * from_shape_m
    difference_m = zero_where_missing(shape.value_m - base.value)
    variance += _conflict_variance(difference_m, base_m2 + shape_m2) * (weight > 0)
    value = np.where(has_base, base.value + weight * difference_m, shape.value_m)
    # A gauge drifts, so half of the MFNN's variance is slow.
    slow_variance = (1 - weight) ** 2 * zero_where_missing(base.slow_variance) + from_shape_m**2 / 2
    unaided = base.unaided & (weight < 0.5)
    return Estimate(value, variance, np.minimum(slow_variance, variance), unaided), weight


def fuse_prior(
    base: Estimate,
    base_slow_m: Floats,
    expected: Prediction,
    base_dynamic_m2: Floats | float = 0.0,
    share: Floats | float = 1.0,
) -> tuple[Estimate, Floats]:
    """Moves the slow part of `base` toward the BNN's value, and returns the result and the BNN's weight.

    This is a scalar Kalman update of the slow part, whose variance is p, by an expectation whose variance is
    r. The weight is p / (p + r), times `share`. Where there is no `base`, the expectation stands for the
    whole displacement, and the variance of the dynamic part is added to its own.
    """
    has_base, has_expected = np.isfinite(base.value), np.isfinite(expected.value_m)
    difference_m = zero_where_missing(expected.value_m - base_slow_m)
    # Vibration that the weather does not explain leaks into the slow part, and is no evidence against it.
    unexplained_m2 = np.maximum(base_dynamic_m2 - expected.dynamic_variance_m2, 0)
    expected_m2 = expected.variance_m2 + DYNAMIC_LEFT_IN_SLOW * unexplained_m2
    conflict_m2 = _conflict_variance(difference_m, base.variance + expected_m2)
    # A bridge that is measured to be far from where it should be has changed, and the estimate must show it.
    # Where nothing measures it, either side may be the wrong one.
    discount_m2, widening_m2 = conflict_m2 * ~base.unaided, conflict_m2 * base.unaided
    weight = base.slow_variance / (base.slow_variance + expected_m2 + discount_m2)
    weight = np.where(
        has_base & has_expected, np.minimum(share * weight, expected.weight_limit), has_expected
    )
    removed_m2 = weight * base.slow_variance
    fused_m2 = base.variance - removed_m2 + zero_where_missing(widening_m2)
    estimate = Estimate(
        np.where(has_base, base.value + weight * difference_m, expected.value_m),
        np.where(has_base, fused_m2, expected.variance_m2 + expected.dynamic_variance_m2),
        np.where(has_base, base.slow_variance - removed_m2, expected.variance_m2),
        base.unaided & ~has_expected,
    )
    return estimate, weight


def _conflict_variance(difference_m: Floats, variance_m2: Floats) -> Floats:
    """Where two estimates cannot both be right, enough variance for the interval to reach either."""
    return np.maximum(difference_m**2 - _CONFLICT_SIGMAS**2 * variance_m2, 0) / 4
