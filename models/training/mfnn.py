"""Trains the multilayer feed-forward network (MFNN), which maps strains to the deflected shape.

With z the standardised strains, it gives c + z B + w f(z). A bridge is nearly linear, so the ridge regression
c + z B does most of the work and extrapolates soundly. Two sigmoid layers f learn its residual, and their
weight w is 0 for each series where they did not help on held-out data.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import torch
from torch import Tensor, nn

from models.arrays import Floats
from models.averages import ExponentialAverage
from models.gauges import with_zero_errors
from models.predictors.feedforward import HIGH_PASS_S, error_basis
from models.predictors.metadata import MfnnMetadata, Signature
from models.training import regression
from models.training.datasets import FOLDS, Examples, ExampleTable
from models.training.export import export, load_weights
from models.training.loop import TrainingBudget, evaluate, fit, tensor, zero_initialised_layer

FEWEST_ROWS = 100
_HIDDEN_WIDTH = 64
# The shares of the held-out squared error that the hidden layers, and the high-passed strain, must remove.
_LEAST_GAIN = 0.1
_LEAST_HIGH_PASS_GAIN = 0.02  # less, because most of the error is drift, which a high-pass cannot see


class Mfnn(nn.Module):
    """The trained MFNN, as it is exported. `linear` (1 + gauges, series) is the constant and the slopes."""

    def __init__(
        self, table: ExampleTable, linear: Floats, hidden: nn.Module, hidden_scale_m: Floats
    ) -> None:
        super().__init__()
        self.mean = nn.Buffer(tensor(table.inputs.mean(axis=0)))
        self.gain = nn.Buffer(tensor(table.usable / table.scale))
        self.constant = nn.Buffer(tensor(linear[0]))
        self.slope = nn.Buffer(tensor(linear[1:]))
        self.hidden = hidden
        self.hidden_scale_m = nn.Buffer(tensor(hidden_scale_m))

    def forward(self, strain: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the displacement (batch, series) in m, and zeros in place of the BNN's variance."""
        inputs = (strain - self.mean) * self.gain
        value = self.constant + inputs @ self.slope + self.hidden(inputs) * self.hidden_scale_m
        return value, torch.zeros_like(value)


def sigmoid_layers(inputs: int, widths: Sequence[int], last: nn.Linear) -> nn.Sequential:
    """Fully connected sigmoid layers of the given widths, followed by `last`."""
    layers = [(nn.Linear(*sizes), nn.Sigmoid()) for sizes in pairwise((inputs, *widths))]
    return nn.Sequential(*chain(*layers), last)


def train_mfnn(
    records: Sequence[Examples],
    signature: Signature,
    budget: TrainingBudget,
    start: tuple[MfnnMetadata, bytes] | None = None,
) -> tuple[MfnnMetadata, bytes]:
    """Trains on records whose inputs are strains and whose targets are displacements.

    `start` is an earlier MFNN. If it has the same gauges and series, the regression is shrunk towards its
    slopes and not towards 0, so that a shape which these records do not show is kept.
    """
    if start and not _has_same_columns(start[0].signature, signature):
        start = None
    table = ExampleTable.of(records, FEWEST_ROWS)
    high_passed = _high_pass_strain(records, table)
    if signature.origin == "simulated":
        table = replace(table, inputs=with_zero_errors(table.inputs) * table.usable)
    design, target_m = regression.with_constant(table.standardised), table.target_m
    if signature.origin == "measured":
        is_inlier = np.column_stack([regression.inliers(design, series_m) for series_m in target_m.T])
        target_m = np.where(is_inlier, target_m, np.nan)

    prior = np.zeros((design.shape[1], len(signature.series)))
    if start:
        prior[1:] = (start[0].inputs.sensitivity * table.scale * table.usable).T
    linear, error_m = regression.cross_validated_ridge(design, target_m - design @ prior, table.fold)
    linear += prior
    high_pass_gain, error_m = _fit_high_pass_gain(high_passed, error_m, table)

    torch.manual_seed(budget.seed)
    last_layer = zero_initialised_layer(_HIDDEN_WIDTH, len(signature.series))
    hidden = sigmoid_layers(design.shape[1] - 1, [_HIDDEN_WIDTH] * 2, last_layer)
    if start:
        load_weights(hidden, start[1], "hidden.")
    residual_m = target_m - design @ linear - high_passed @ high_pass_gain.T
    scale_m, inputs = regression.rms(residual_m) + 1e-9, tensor(table.standardised)
    # One fold stops the training. Another, which has no influence on the training, sets the weight.
    is_validation, is_test = table.fold == FOLDS - 1, table.fold == FOLDS // 2
    fit(hidden, inputs[~is_test], tensor(residual_m / scale_m)[~is_test], is_validation[~is_test], budget)
    correction_m = evaluate(hidden, inputs[is_test]) * scale_m
    weight = regression.correction_weight(correction_m, residual_m[is_test], _LEAST_GAIN)

    space = table.input_space(linear[1:], is_load=table.usable)
    metadata = MfnnMetadata(
        signature=signature,
        inputs=space,
        error_terms=regression.variance_terms(error_basis(space, table.inputs, design @ linear), error_m),
        held_out_rmse_m=regression.rms(error_m),
        high_pass_gain=high_pass_gain if high_pass_gain.any() else None,
    )
    return metadata, export(Mfnn(table, linear, hidden, weight * scale_m), table.inputs)


def _has_same_columns(one: Signature, other: Signature) -> bool:
    return (one.channels, one.series) == (other.channels, other.series)


def _high_pass_strain(records: Sequence[Examples], table: ExampleTable) -> Floats:
    """The strain less its moving average, (rows of the table, gauges).

    It is 0 for a record whose rows are too far apart to show it.
    """
    high_passed = []
    for record in records:
        average, _ = ExponentialAverage.empty(len(table.usable)).update(
            record.time_ns, record.inputs, HIGH_PASS_S
        )
        is_dense = len(average) > 1 and np.median(np.diff(record.time_ns)) <= HIGH_PASS_S / 10 * 1e9
        has_target = np.isfinite(record.target_m).any(axis=1, keepdims=True)
        strain = np.where(has_target, (record.inputs - average) * is_dense, np.nan)
        high_passed.append(replace(record, target_m=strain))  # so that the table selects the same rows
    return np.where(table.usable, ExampleTable.of(high_passed, FEWEST_ROWS).target_m, 0)


def _fit_high_pass_gain(high_passed: Floats, error_m: Floats, table: ExampleTable) -> tuple[Floats, Floats]:
    """Regresses the error on the high-passed strain, and returns the gain and the error that is left.

    The gain is (series, gauges), and 0 for a series where it does not help on held-out data.
    """
    scale = high_passed.std(axis=0) + 1e-30
    design = regression.with_constant(high_passed / scale)
    weights, remaining_m = regression.cross_validated_ridge(design, error_m, table.fold)
    helps = regression.rms(remaining_m) ** 2 < (1 - _LEAST_HIGH_PASS_GAIN) * regression.rms(error_m) ** 2
    return (weights[1:] * helps).T / scale, np.where(helps, remaining_m, error_m)
