"""Trains the Bayesian neural network (BNN), which maps wind, weather and the clock to slow displacement.

It is Bayesian linear regression on the standardised inputs z and on a fixed, random sigmoid layer of them:

    φ = [1, z, σ(W [1, z]) - ½],   mean = φᵀw,   variance = |Sᵀφ|²

where w and S Sᵀ are the posterior mean and covariance of the weights (MacKay 1992).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from models.arrays import Floats, Integers
from models.averages import DYNAMIC_LEFT_IN_SLOW, SLOW_S, ExponentialAverage
from models.predictors.feedforward import error_basis
from models.predictors.metadata import BnnMetadata, InputSpace, LastWeather, Signature
from models.predictors.weather_features import WeatherFeatures
from models.training import regression
from models.training.bnn_selection import SeriesFit, SeriesFitter, random_layer
from models.training.datasets import Examples, ExampleTable
from models.training.export import export
from models.training.loop import tensor
from models.training.replay_buffer import fill_buffer, replayed_examples

_FEWEST_ROWS = 48
_ROWS_AT_ONCE = 10_000
_DYNAMIC_ROWS = 200  # of each record, from which the variance of the dynamic part is fitted


class Bnn(nn.Module):
    """The trained BNN, as it is exported. `roots` (columns, series, rank) is S for each series."""

    def __init__(self, table: ExampleTable, layer: Floats, weights: Floats, roots: Floats) -> None:
        super().__init__()
        self.mean = nn.Buffer(tensor(table.inputs.mean(axis=0)))
        self.scale = nn.Buffer(tensor(table.scale))
        self.layer = nn.Buffer(tensor(layer))
        self.weights = nn.Buffer(tensor(weights))
        self.spreads = nn.Buffer(tensor(roots))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the posterior mean in m and its variance in m², each (batch, series)."""
        linear = torch.cat([torch.ones_like(features[:, :1]), (features - self.mean) / self.scale], dim=1)
        design = torch.cat([linear, torch.sigmoid(linear @ self.layer) - 0.5], dim=1)
        projected = torch.unflatten(design @ self.spreads.flatten(1), 1, self.spreads.shape[1:])
        return design @ self.weights, projected.square().sum(dim=2)


def train_bnn(
    slow: Sequence[Examples], fast: Sequence[Examples], signature: Signature, start: BnnMetadata | None = None
) -> tuple[BnnMetadata, bytes]:
    """Fits the slow displacement to the `slow` records, and the dynamic part's variance to the `fast` ones.

    The two may be the same records. Measured records are one history, in time order, while simulated ones are
    independent. With an earlier BNN as `start`, the rows of its replay buffer are learned again.
    """
    weather, series_count = WeatherFeatures(signature.channels), len(signature.series)
    is_measured = signature.origin == "measured"
    if start and start.signature.channels == signature.channels:
        weather.resume(start.last_weather)
    new = _slow_examples(slow, weather, is_measured)
    replayed = replayed_examples(start, signature, new) if start else []
    # A simulation's rush hours and noons are not those of the real site, so its clock inputs are left out.
    used_inputs = slice(None if is_measured else len(weather.measured))
    records = [
        replace(record, inputs=record.inputs[:, used_inputs], target_m=record.target_m[:, :series_count])
        for record in replayed + new
    ]
    table = ExampleTable.of(records, _FEWEST_ROWS)
    last_weather = LastWeather(**vars(weather.state)) if is_measured else None

    recorded_s = _recorded_s(slow, replayed, start) if is_measured else 0.0
    cycles = [columns for needed_s, columns in weather.cycles if recorded_s >= needed_s]

    linear = regression.with_constant(table.standardised)
    layer = random_layer(len(weather.measured), linear.shape[1])
    design = np.hstack([linear, 1 / (1 + np.exp(-linear @ layer)) - 0.5])
    fitter = SeriesFitter(design, table, weather, cycles)
    fits = [
        fitter.fit(target_m, axis, _wind_inputs_of(start, weather, (point, axis)))
        for target_m, (point, axis) in zip(table.target_m.T, signature.series, strict=True)
    ]
    weights = np.column_stack([fit.weights for fit in fits])
    error_m = np.column_stack([fit.error_m for fit in fits])

    is_wind = np.isin(range(len(table.usable)), weather.columns("along", "across"))
    space = table.input_space(np.column_stack([fit.slope for fit in fits]), is_load=is_wind)
    basis = error_basis(space, table.inputs, design @ weights)
    basis[2] *= space.sensitivity[:, is_wind].any(axis=1)  # elsewhere a term in the wind would fit only noise
    slow_terms = regression.variance_terms(basis, error_m)
    dynamic_terms = _dynamic_variance_terms(fast, replayed, signature, space, used_inputs)

    metadata = BnnMetadata(
        signature=signature,
        inputs=space,
        error_terms=slow_terms + DYNAMIC_LEFT_IN_SLOW * dynamic_terms * (not is_measured),
        held_out_rmse_m=regression.rms(error_m),
        dynamic_terms=dynamic_terms,
        last_weather=last_weather,
        replay_buffer=fill_buffer(replayed + new, len(weather.measured), recorded_s) if is_measured else None,
    )
    return metadata, export(Bnn(table, layer, weights, _stacked_roots(fits)), table.inputs)


def _recorded_s(new: Sequence[Examples], replayed: Sequence[Examples], start: BnnMetadata | None) -> float:
    """The duration of the new records, and the replayed rows' share of that of the earlier ones."""
    recorded_s = float(sum(np.ptp(record.time_ns) for record in new)) / 1e9
    if replayed and start and (buffer := start.replay_buffer):
        recorded_s += buffer.recorded_s * len(replayed[0].time_ns) / len(buffer.time_ns)
    return recorded_s


def _stacked_roots(fits: Sequence[SeriesFit]) -> Floats:
    """The covariance roots as one array (columns, series, rank), padded with zeros to the largest rank."""
    roots = [fit.covariance_root for fit in fits]
    rank = max(root.shape[1] for root in roots)
    return np.stack([np.pad(root, [(0, 0), (0, rank - root.shape[1])]) for root in roots], 1)


def _wind_inputs_of(
    start: BnnMetadata | None, weather: WeatherFeatures, series: tuple[str, str]
) -> list[int]:
    """The wind inputs that the earlier BNN used. They stay, as calm records cannot select them again."""
    if start is None or series not in start.signature.series:
        return []
    slopes = start.inputs.sensitivity[start.signature.series.index(series)]
    names = WeatherFeatures(start.signature.channels).names
    used = [name for name, slope in zip(names, slopes, strict=False) if slope]
    return [column for column in weather.columns("along", "across", "lift") if weather.names[column] in used]


def _slow_examples(
    records: Sequence[Examples], weather: WeatherFeatures, is_one_history: bool
) -> list[Examples]:
    """Thins each record to one row in `SLOW_S`, with the weather's features as its inputs.

    The targets (rows, 2 × series) are the slow displacement, and then the dynamic part about it.
    """
    thinned, imputed_fractions = [], []
    for record in records:
        if not is_one_history:
            weather.state = ExponentialAverage.empty(len(weather.measured))
        slow_m = _slow_displacement(record)
        usable = np.flatnonzero(np.isfinite(slow_m).any(axis=1) & np.isfinite(record.inputs).any(axis=1))
        is_last_of_interval = np.diff(record.time_ns[usable] // int(SLOW_S * 1e9), append=-1) != 0
        rows = usable[is_last_of_interval]
        target_m = np.hstack([slow_m[rows], record.target_m[rows] - slow_m[rows]])
        features, imputed_fraction = _features_at(weather, record, rows)
        thinned.append(Examples(record.time_ns[rows], features, target_m, record.group))
        imputed_fractions.append(imputed_fraction)
    # A lag that is longer than the records is mostly imputed, and is not learned from.
    mostly_imputed = 2 * np.concatenate(imputed_fractions).sum(axis=0) > sum(map(len, imputed_fractions))
    for record in thinned:
        record.inputs[:, mostly_imputed] = np.nan
    return thinned


def _features_at(weather: WeatherFeatures, record: Examples, rows: Integers) -> tuple[Floats, Floats]:
    """The features at these rows, and the fraction of each that is imputed.

    The lags need every row of the record, so it is run in parts to bound the memory.
    """
    is_wanted = np.isin(np.arange(len(record.time_ns)), rows)
    features, imputed_fractions = [], []
    for first in range(0, len(is_wanted), _ROWS_AT_ONCE):
        part = slice(first, first + _ROWS_AT_ONCE)
        part_features, part_imputed = weather.update(record.time_ns[part], record.inputs[part])
        features.append(part_features[is_wanted[part]])
        imputed_fractions.append(part_imputed[is_wanted[part]])
    return np.concatenate(features), np.concatenate(imputed_fractions)


def _slow_displacement(record: Examples) -> Floats:
    average = ExponentialAverage.empty(record.target_m.shape[1])
    return average.update(record.time_ns, record.target_m, SLOW_S)[0]


def _dynamic_variance_terms(
    fast: Sequence[Examples],
    replayed: Sequence[Examples],
    signature: Signature,
    space: InputSpace,
    used_inputs: slice,
) -> Floats:
    """Fits how the variance of the movement about the slow displacement depends on the weather."""
    feature_parts, dynamic_parts_m = [], []
    for record in fast:
        rows = np.arange(0, len(record.time_ns), 1 + len(record.time_ns) // _DYNAMIC_ROWS)
        feature_parts.append(_features_at(WeatherFeatures(signature.channels), record, rows)[0])
        dynamic_parts_m.append((record.target_m - _slow_displacement(record))[rows])
    for record in replayed:
        feature_parts.append(record.inputs)
        dynamic_parts_m.append(record.target_m[:, len(signature.series) :])
    features = np.nan_to_num(np.concatenate(feature_parts)[:, used_inputs])
    dynamic_m = np.concatenate(dynamic_parts_m)
    return regression.variance_terms(error_basis(space, features, np.zeros_like(dynamic_m)), dynamic_m)
