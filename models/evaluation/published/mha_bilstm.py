"""The published MHA-BiLSTM, and the LSTM, GRU and transformer with which its paper compares it.

Each maps half a second of one direction's accelerations to displacement. The paper gives the layers, the
window, the stride, the standardisation and the shares of the split. It gives no optimiser, batch size or
number of epochs, so those are the product's loop, run until the error stops falling.

The paper trains on one record, and adds white noise at 30 dB. Here the noise is the simulated sensors' own,
and each record's mean is taken off, so that bias does no harm. The paper gives no sizes for the other
networks, so they have the MHA-BiLSTM's two layers and its head.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from models.arrays import Floats, Integers, Mask
from models.evaluation.scores import Score
from models.predictors.runtime import Device
from models.training.datasets import Examples
from models.training.device import torch_device
from models.training.loop import TrainingBudget, evaluate, fit, tensor
from models.training.sequence import Architecture, SequenceNetwork

RATE_HZ, WINDOW, STRIDE = 200, 100, 5
RECORD_S = 321.25  # the length of the paper's one record
_PUBLISHED = Architecture(
    hidden=128, heads=8, layers=2, summary="mean", dropout=0.2, head_dropout=0.3, zero_initialised=False
)
PRESETS = {
    "mha-bilstm": _PUBLISHED,
    "lstm": replace(_PUBLISHED, encoder="lstm", heads=0),
    "gru": replace(_PUBLISHED, encoder="gru", heads=0),
    "transformer": replace(_PUBLISHED, encoder="transformer"),
}
FULL_BUDGET = TrainingBudget(
    steps=5000, batch=256, learning_rate=2e-3, weight_decay=0.01, checks=25, patience=8
)
_TRAINING_SHARE, _VALIDATION_SHARE = 0.7, 0.1  # of a single record's windows; the rest are its test set
_VALIDATION_RECORD_SHARE = 0.15  # of several records


class SlidingWindows:
    """Windows of a signal that are cut only when they are indexed, since each sample lies in twenty."""

    def __init__(self, signal: Tensor, ends: Integers) -> None:
        self._signal, self._ends = signal, torch.as_tensor(ends, device=signal.device)
        self._offsets = torch.arange(1 - WINDOW, 1, device=signal.device)

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, rows: Tensor) -> Tensor:
        return self._signal[self._ends[rows, None] + self._offsets]


@dataclass(frozen=True, eq=False)
class DirectionNetwork:
    """The network for one direction, with the standardisation of its inputs and outputs."""

    network: SequenceNetwork
    input_scale: Floats
    mean_m: Floats
    scale_m: Floats
    device: str

    def windows(
        self, accelerations: Sequence[Floats], ends: Integers, bias: Floats | None = None
    ) -> SlidingWindows:
        """The standardised windows that end at the rows `ends` of records laid end to end.

        `bias`, or else each record's own mean, is taken off, because it would swamp the motion.
        """
        centred = np.concatenate([_centred(acceleration, bias) for acceleration in accelerations])
        return SlidingWindows(tensor(centred / self.input_scale).to(self.device), ends)

    def __call__(self, acceleration: Floats, ends: Integers, bias: Floats | None = None) -> Floats:
        """Estimates the displacement (ends, series) at the last row of each window. A gap reads as rest."""
        outputs = evaluate(self.network.to(self.device), self.windows([acceleration], ends, bias))
        return self.mean_m + self.scale_m * outputs


def untrained(
    architecture: Architecture, channels: int, series: int, device: Device = "auto"
) -> DirectionNetwork:
    network = SequenceNetwork(architecture, WINDOW, channels, series)
    return DirectionNetwork(
        network, np.ones(channels), np.zeros(series), np.ones(series), torch_device(device)
    )


def train(
    architecture: Architecture, records: Sequence[Examples], budget: TrainingBudget
) -> tuple[DirectionNetwork, Score | None]:
    """Trains on records of one direction's accelerations and displacements at `RATE_HZ`.

    With a single record it also returns the score on the paper's test windows. Those overlap the training
    windows, so that score says nothing about another record.
    """
    starts = np.cumsum([0, *(len(record.inputs) for record in records)])
    ends = np.concatenate([np.arange(start + WINDOW - 1, stop, STRIDE) for start, stop in pairwise(starts)])
    training, validation = split_windows(ends, starts, budget.seed)
    target_m = np.concatenate([record.target_m for record in records])[ends]

    torch.manual_seed(budget.seed)
    direction = replace(
        untrained(architecture, records[0].inputs.shape[1], target_m.shape[1], budget.device),
        input_scale=np.sqrt(np.mean([record.inputs.var(axis=0) for record in records], axis=0)) + 1e-12,
        mean_m=target_m[training].mean(axis=0),
        scale_m=target_m[training].std(axis=0) + 1e-12,
    )
    used = training | validation
    windows = direction.windows([record.inputs for record in records], ends[used])
    target = tensor((target_m[used] - direction.mean_m) / direction.scale_m)
    fit(direction.network, windows, target, validation[used], budget)
    if used.all():
        return direction, None
    return direction, Score.of(direction(records[0].inputs, ends[~used]), target_m[~used], np.nan)


def split_windows(ends: Integers, starts: Integers, seed: int) -> tuple[Mask, Mask]:
    """Marks the windows for training, and those for validation, which stops the training.

    `starts` holds the first row of each record, and then the total number of rows. Of several records, the
    last ones are for validation. A single record's windows are shuffled, as the paper does.
    """
    records = len(starts) - 1
    if records > 1:
        validation = ends >= starts[-1 - max(1, round(_VALIDATION_RECORD_SHARE * records))]
        return ~validation, validation
    rank = np.random.default_rng(seed).permutation(len(ends)) / len(ends)
    return rank < _TRAINING_SHARE, rank >= 1 - _VALIDATION_SHARE


def _centred(acceleration: Floats, bias: Floats | None) -> Floats:
    present = np.isfinite(acceleration)
    mean = np.sum(acceleration, axis=0, where=present) / np.maximum(present.sum(axis=0), 1)
    return np.where(present, acceleration - (mean if bias is None else bias), 0)
