"""Trains the MHA-BiLSTM, a bidirectional LSTM with multi-head attention that corrects the filter.

It maps a window of accelerations and of the filter's estimate to the error in that estimate's dynamic part.
The window is pooled into tokens that lengthen with age, reduced to principal components and divided by its
own RMS, so that one network serves calm and storm. A ridge regression on the tokens takes the linear part of
the error, and the BiLSTM with its attention learns what depends on the kind of motion.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from models.arrays import Floats, Integers
from models.predictors.metadata import MhaBiLstmMetadata, Signature, Situation
from models.training import regression
from models.training.datasets import FOLDS, Examples, TooLittleData, folds
from models.training.export import export, load_weights, stored_weights
from models.training.loop import TrainingBudget, evaluate, fit, tensor
from models.training.sequence import Architecture, SequenceNetwork

WINDOW = 250  # rows
# Each token is the mean of the rows whose ages lie between two neighbours of this list.
_TOKEN_AGES = (0, 1, 2, 3, 4, 5, 7, 9, 12, 15, 20, 25, 30, 40, 50, 65, 85, 110, 145, 190, WINDOW)
_COMPONENTS = 26  # kept of the accelerations, of the estimate, and of the error
# A component with less than this share of the largest one's standard deviation is left out.
_WEAKEST_COMPONENT = 3e-3
_ARCHITECTURE = Architecture(hidden=40, heads=4)
_PENALTIES = (1e-3, 1e-2, 1e-1, 1.0, 10.0, 100.0)
_LEAST_LEVEL = 0.1  # as a share of the usual level of motion; calmer windows are not scaled up further
_LEAST_GAIN = 0.02  # the share of the held-out squared error that the correction must remove
_FEWEST_WINDOWS, _MOST_WINDOWS = 300, 80_000
_WINDOWS_AT_ONCE = 32  # which stay in the processor's cache while they become tokens
_SAMPLE_WINDOWS = 500  # from which the inputs' principal components are taken


class Tokeniser(nn.Module):
    """Turns windows (batch, WINDOW, inputs) into normalised tokens. `projection` is (inputs, components)."""

    def __init__(self, projection: Floats) -> None:
        super().__init__()
        age = np.arange(WINDOW)[::-1]
        pools = np.array([(newest <= age) & (age < oldest) for newest, oldest in pairwise(_TOKEN_AGES)])
        # The window's mean is taken off, as bias and slow displacement say nothing about the dynamic error.
        pooling = pools / pools.sum(axis=1, keepdims=True) - 1 / WINDOW
        self.pooling = nn.Buffer(tensor(pooling[::-1].copy()))
        self.projection = nn.Buffer(tensor(projection))

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the tokens, whose last feature is the log of the level, and the level (batch, 1, 1)."""
        # Taking off the last row changes no token, but spares single precision the sums of large offsets.
        tokens = self.pooling @ (windows - windows[:, -1:]) @ self.projection
        level = (tokens.square().mean(dim=(1, 2), keepdim=True) + _LEAST_LEVEL**2).sqrt()
        return torch.cat([tokens / level, level.log().expand(-1, tokens.shape[1], 1)], dim=2), level


class MhaBiLstm(nn.Module):
    """The trained network, as it is exported. `shapes_m` (components, series) expands its outputs."""

    def __init__(self, tokeniser: Tokeniser, linear: Floats, sequence: nn.Module, shapes_m: Floats) -> None:
        super().__init__()
        self.tokeniser = tokeniser
        self.attending = sequence
        self.constant = nn.Buffer(tensor(linear[0]))
        self.slope = nn.Buffer(tensor(linear[1:]))
        self.shapes_m = nn.Buffer(tensor(shapes_m))

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the corrections (batch, hop, series) in m for each window's last rows, and its level."""
        tokens, level = self.tokeniser(windows)
        components = self.constant + tokens.flatten(1) @ self.slope + self.attending(tokens)
        return components.unflatten(1, (-1, len(self.shapes_m))) @ self.shapes_m * level, level[:, 0, 0]


def train_mha_bilstm(
    records: Sequence[Examples],
    signature: Signature,
    situation: Situation,
    step_s: float,
    hop: int,
    budget: TrainingBudget,
    start: bytes | None = None,
) -> tuple[MhaBiLstmMetadata, bytes]:
    """Trains on records whose inputs are the accelerations and the estimate, and whose target is its error.

    Each window corrects its last `hop` rows. `start` is the ONNX graph of an earlier network with the same
    inputs and outputs, which is then fine-tuned.
    """
    windowed, fold = _select_windows(records, step_s, hop)
    held_out = fold == fold.max()
    sample_stride = 1 + len(fold) // _SAMPLE_WINDOWS
    sample = np.concatenate([_windows(record, ends[::sample_stride]) for record, ends in windowed])
    stored = stored_weights(start) if start else {}

    projection = stored["tokeniser.projection"] if start else _projection(sample, len(signature.channels))
    tokeniser = Tokeniser(projection)
    tokens, level = _tokenise(tokeniser, windowed)

    last_rows = np.arange(1 - hop, 1)
    error_m = np.concatenate([record.target_m[ends[:, None] + last_rows] for record, ends in windowed])
    normalised_error = (error_m / level).reshape(-1, error_m.shape[2])
    shapes_m = stored["shapes_m"] if start else _error_shapes(normalised_error)
    target = (normalised_error @ np.linalg.pinv(shapes_m)).reshape(len(tokens), -1)

    torch.manual_seed(budget.seed)
    sequence = SequenceNetwork(_ARCHITECTURE, tokens.shape[1], tokens.shape[2], target.shape[1])
    linear = np.zeros((1 + tokens[0].numel(), target.shape[1]))
    start_output = np.zeros_like(target)
    if start:  # the few new records then only correct what was learned from many
        load_weights(sequence, start, prefix="attending.")
        linear, start_output = np.vstack([stored["constant"], stored["slope"]]), evaluate(sequence, tokens)
    flat = tokens.flatten(1).numpy()
    change, residual = _fit_linear(flat, target - linear[0] - flat @ linear[1:] - start_output, fold)
    linear, residual = linear + change, residual + start_output
    fit(sequence, tokens, tensor(residual), held_out, budget)

    components = (target - residual)[held_out] + evaluate(sequence, tokens[held_out])
    correction_m = np.concatenate(components.reshape(held_out.sum(), hop, -1) @ shapes_m * level[held_out])
    uncorrected_m = error_m[held_out].reshape(correction_m.shape)
    weight = regression.correction_weight(correction_m, uncorrected_m, _LEAST_GAIN)
    if not weight.any():
        raise TooLittleData("it did no better than the filter on held-out data")
    metadata = MhaBiLstmMetadata(
        signature=signature,
        situation=situation,
        step_s=step_s,
        window=WINDOW,
        hop=hop,
        highest_level=float(level.max()),
        weight=weight,
        held_out_rmse_m=regression.rms(uncorrected_m - weight * correction_m),
        uncorrected_rmse_m=regression.rms(uncorrected_m),
    )
    return metadata, export(MhaBiLstm(tokeniser, linear, sequence, shapes_m), sample)


def _select_windows(
    records: Sequence[Examples], step_s: float, hop: int
) -> tuple[list[tuple[Examples, Integers]], Integers]:
    """Returns each record that has complete windows with their last rows, and the fold of every window."""
    stride = max(3, sum(len(record.time_ns) for record in records) // _MOST_WINDOWS)
    all_ends = [_window_ends(record, hop, stride) for record in records]
    if sum(map(len, all_ends)) < _FEWEST_WINDOWS:
        raise TooLittleData(
            f"it needs {(_FEWEST_WINDOWS * stride + WINDOW) * step_s:.0f} s of unbroken acceleration"
        )
    fold = np.concatenate([row_folds[ends] for row_folds, ends in zip(folds(records), all_ends, strict=True)])
    if fold.min() == fold.max():
        raise TooLittleData(
            f"it needs unbroken acceleration in more than one of {FOLDS} parts of the records"
        )
    return [(record, ends) for record, ends in zip(records, all_ends, strict=True) if len(ends)], fold


def _window_ends(record: Examples, hop: int, stride: int) -> Integers:
    """The last rows of the windows that have complete inputs and targets."""
    gaps_before = np.r_[0, np.cumsum(~np.isfinite(record.inputs).all(axis=1))]
    ends = np.arange(WINDOW - 1, len(record.inputs), stride)
    ends = ends[gaps_before[ends + 1] == gaps_before[ends + 1 - WINDOW]]
    return np.compress(np.isfinite(record.target_m[ends[:, None] - np.arange(hop)]).all(axis=(1, 2)), ends)


def _windows(record: Examples, ends: Integers) -> Floats:
    """The inputs (windows, WINDOW, inputs) of the windows that end at these rows."""
    return np.take(record.inputs, ends[:, None] + np.arange(1 - WINDOW, 1), axis=0)


def _tokenise(tokeniser: Tokeniser, windowed: Sequence[tuple[Examples, Integers]]) -> tuple[Tensor, Floats]:
    """The tokens and the level of every window."""
    parts = [
        tokeniser(tensor(_windows(record, ends[first : first + _WINDOWS_AT_ONCE])))
        for record, ends in windowed
        for first in range(0, len(ends), _WINDOWS_AT_ONCE)
    ]
    return torch.cat([tokens for tokens, _ in parts]), torch.cat([level for _, level in parts]).numpy()


def _principal_directions(rows: Floats) -> Floats:
    """The leading eigenvectors (columns, components) of XᵀX, the largest first, up to its numerical rank.

    A short span has fewer modes than series, so its series are linearly dependent. The other directions hold
    only round-off and traces of the model. Whitening and regression would amplify those a millionfold, into
    an output that depends on the order of a sum, and that leaps when a real bridge moves in such a direction.
    """
    rows = rows.astype(float)
    energy, directions = np.linalg.eigh(rows.T @ rows)
    rank = np.count_nonzero(energy >= _WEAKEST_COMPONENT**2 * energy[-1])
    return np.asarray(directions[:, ::-1][:, : min(rank, _COMPONENTS)])


def _error_shapes(errors: Floats) -> Floats:
    """The principal shapes (components, series) of the errors, scaled for amplitudes with an RMS of 1."""
    directions = _principal_directions(errors)
    return np.asarray(directions.T * np.sqrt(np.mean((errors @ directions) ** 2)))


def _projection(sample: Floats, accelerations: int) -> Floats:
    """Projects (inputs, components) the accelerations and the estimate on their own principal components.

    Each window of the sample counts alike, however strong its motion. Each component is divided by the square
    root of its standard deviation, which whitens it halfway.
    """
    centred = sample - sample.mean(axis=1, keepdims=True)
    projection = np.zeros((sample.shape[2], 0))
    for group in (slice(accelerations), slice(accelerations, None)):
        windows = centred[:, ::5, group]
        window_rms = np.sqrt(np.mean(windows**2, axis=(1, 2), keepdims=True)) + 1e-12
        rows = (windows / window_rms).reshape(-1, windows.shape[2])
        directions = _principal_directions(rows)
        block = np.zeros((sample.shape[2], directions.shape[1]))
        block[group] = directions / np.sqrt(np.std(rows @ directions, axis=0) + 1e-3) / np.median(window_rms)
        projection = np.hstack([projection, block])
    return projection


def _fit_linear(tokens: Floats, target: Floats, fold: Integers) -> tuple[Floats, Floats]:
    """Ridge regression without the last fold, which chooses the penalty. Returns weights and residuals."""
    design, held_out = regression.with_constant(tokens), fold == fold.max()
    scale = np.sqrt(np.einsum("rc,rc->c", design, design) / len(design))
    scale = scale.clip(min=1e-3 * scale.max())  # a token that hardly varies is not scaled up further
    design /= scale
    validation = regression.CrossValidation.of(design, target, held_out.astype(np.int64))
    fits = [validation.weights(list(range(len(scale))), penalty)[1] for penalty in _PENALTIES]
    x, y = design[held_out], target[held_out]
    best = min(fits, key=lambda weights: np.sum((y - x @ weights) ** 2))
    return best / scale[:, None], target - design @ best
