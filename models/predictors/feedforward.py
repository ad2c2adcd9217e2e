"""What the BNN and the MFNN share: one row of inputs gives one row of displacements.

Each copes with missing inputs and says when it extrapolates in the same way, from the `InputSpace` that it
was trained on.
"""

from dataclasses import replace

import numpy as np

from models.arrays import Floats, Integers, rows_by_pattern
from models.averages import ExponentialAverage
from models.predictors.metadata import BnnMetadata, InputSpace, MfnnMetadata
from models.predictors.protocol import Prediction
from models.predictors.runtime import Network

HIGH_PASS_S = 10.0  # the time constant of the high-pass on strain; within it a gauge's zero holds still
_NEGLIGIBLE_FRACTION = 0.01  # an input of which less is unknown counts as known
_RANGE_MARGIN = 0.1  # an input further outside its training range than this fraction of it is extrapolated
_EXTRAPOLATION_ERROR = 0.3  # as a fraction of the response to the distance outside the range
_RIDGE = 1e-4  # the fraction by which the inputs' variances are raised, so that their covariance inverts


def predict(
    network: Network, metadata: BnnMetadata | MfnnMetadata, inputs: Floats, imputed_fraction: Floats
) -> Prediction:
    """Runs the network on `inputs` (rows, inputs), which are NaN where missing.

    `imputed_fraction` is the fraction of an input that is unknown although the input is there. The variance
    is the sum of the network's own, that of its held-out errors, and those of imputing and extrapolating.
    """
    space = metadata.inputs
    read = slice(len(space.mean))  # the features of the clock come last, and not every BNN reads them
    inputs, missing = inputs[:, read], np.isnan(inputs[:, read])
    unknown_fraction = np.where(missing, 1, imputed_fraction[:, read])
    filled, imputation_m2 = impute(space, np.where(missing, 0, inputs), unknown_fraction)

    # Hidden units say nothing sound beyond their training range, so from its edge a straight line goes on.
    clipped = filled.clip(space.lowest, space.highest)
    value_m, variance_m2 = network(clipped)
    is_used, extrapolated = (space.sensitivity != 0).T, np.zeros(value_m.shape, bool)
    if (outside := filled - clipped).any():
        value_m += outside @ space.sensitivity.T
        variance_m2 += (_EXTRAPOLATION_ERROR * np.abs(outside) @ np.abs(space.sensitivity).T) ** 2
        # A load that did nothing within its training range may do much beyond it.
        ranges_outside = np.abs(outside) / (space.highest - space.lowest + 1e-30)
        furthest_load = (ranges_outside * space.is_load).max(axis=1, keepdims=True)
        variance_m2 += metadata.held_out_rmse_m**2 * furthest_load**2
        extrapolated = (ranges_outside > _RANGE_MARGIN) @ (is_used + space.is_load[:, None]) > 0

    basis = error_basis(space, filled, value_m)
    variance_m2 += np.einsum("trs,ts->rs", basis, metadata.error_terms) + imputation_m2
    dynamic_m2 = np.zeros(value_m.shape)
    if metadata.kind == "bnn":
        dynamic_m2 = np.einsum("trs,ts->rs", basis, metadata.dynamic_terms)
    if missing.any():
        # A series needs one of the inputs that it uses, or any input if it uses none.
        value_m[~missing @ (is_used | ~is_used.any(axis=0)).astype(float) == 0] = np.nan
    return Prediction(value_m, variance_m2, dynamic_m2, extrapolated)


def add_high_pass_correction(
    shape: Prediction, metadata: MfnnMetadata, average: ExponentialAverage, time_ns: Integers, strain: Floats
) -> Prediction:
    """Takes out of the MFNN's `shape` the noise that it lets in.

    To cancel drift and apparent strain the MFNN sets gauges against each other, which adds up their noise.
    That is needless for the high-pass strain, which is the strain less its recent `average` and is free of
    both. So a linear term in the high-pass strain corrects the shape.
    """
    if metadata.high_pass_gain is None:
        return shape
    filled = strain
    if (missing := np.isnan(strain)).any():
        filled, _ = impute(metadata.inputs, np.where(missing, 0, strain), missing.astype(float))
        filled[missing.all(axis=1)] = np.nan
    high_pass_strain = filled - average.update(time_ns, filled, HIGH_PASS_S)[0]
    return replace(shape, value_m=shape.value_m + high_pass_strain @ metadata.high_pass_gain.T)


def error_basis(space: InputSpace, inputs: Floats, value_m: Floats) -> Floats:
    """The terms (3, rows, series) of an error's variance: a constant, the response squared, and the load.

    The load is the mean square of the inputs that are loads, each divided by its mean square in training.
    """
    mean_square = space.covariance.diagonal() + space.mean**2
    load = (inputs**2 / mean_square) @ space.is_load / max(space.is_load.sum(), 1)
    basis = np.empty((3, *value_m.shape))
    basis[0], basis[1], basis[2] = 1, value_m**2, load[:, None]
    return basis


def impute(space: InputSpace, known: Floats, unknown_fraction: Floats) -> tuple[Floats, Floats]:
    """Fills the unknown fraction of each input (rows, inputs) with what the known inputs imply.

    The inputs are taken as jointly Gaussian, so the unknown ones u, given the known ones k, have the mean
    μᵤ + Σᵤₖ Σₖₖ⁻¹ (k − μₖ) and the covariance Σᵤᵤ − Σᵤₖ Σₖₖ⁻¹ Σₖᵤ. Also returns the variance (rows, series)
    that this covariance gives to the prediction.
    """
    filled, variance_m2 = known.copy(), np.zeros((len(known), len(space.sensitivity)))
    for lost, rows in rows_by_pattern(unknown_fraction > _NEGLIGIBLE_FRACTION):
        if not lost.any():
            continue
        of_kept, of_lost = space.covariance[~lost], space.covariance[lost]
        among_kept, between = of_kept[:, ~lost], of_kept[:, lost]
        slopes = np.linalg.solve(among_kept * (1 + _RIDGE * np.eye(len(of_kept))), between)
        own, fraction = filled[rows], unknown_fraction[rows][:, lost]
        own[:, lost] += fraction * (space.mean[lost] + (own - space.mean)[:, ~lost] @ slopes)
        covariance, sensitivity = of_lost[:, lost] - between.T @ slopes, space.sensitivity[:, lost]
        if (fraction == fraction[0]).all():  # Then one row's variance serves for all.
            fraction = fraction[:1]
        weights = fraction[:, None] * sensitivity
        filled[rows], variance_m2[rows] = own, np.vecdot(weights @ covariance, weights)
    return filled, variance_m2
