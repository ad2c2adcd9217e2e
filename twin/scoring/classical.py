"""The classical baselines as methods. The arithmetic is in `models.evaluation.baselines`.

Each first estimates the displacement at some sensors. With a model, it then expands that to every point.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from fem.modal import Probe
from models.evaluation.baselines import fir, multirate_kalman
from models.evaluation.baselines.expansion import Expansion
from models.evaluation.scores import dynamic_part
from streams.block import SECOND_NS, Floats, Times
from twin.config.channels import Channel
from twin.errors import SiteError
from twin.estimation.rate import resolves_vibration
from twin.layout import probe_of
from twin.results import Series
from twin.scoring.method import Method, MethodEstimate
from twin.scoring.spool import TimeRange, spool
from twin.scoring.spooled_record import SpooledRecord
from twin.scoring.training_data import TrainingData

_LAG_S = 1.0  # of the smoother, which is the delay that the product is allowed


def gnss(training: TrainingData, by_regression: bool) -> Method:
    """Smoothed positions, expanded by the mode shapes or by regression."""
    channels = training.site.position_channels
    at_sensors = partial(_smoothed, channels=channels, with_acceleration=False)
    return _expanded(training, channels, at_sensors, by_regression)


def kalman(training: TrainingData) -> Method:
    """The multi-rate Kalman filter of each position sensor and the accelerometer beside it."""
    channels = training.site.position_channels
    at_sensors = partial(_smoothed, channels=channels, with_acceleration=True)
    return _expanded(training, channels, at_sensors) if training.site.structure else Method(at_sensors)


def double_integration(training: TrainingData) -> Method:
    """FIR double integration of each accelerometer, which gives only the dynamic part."""
    channels = training.site.acceleration_channels

    def at_sensors(record: SpooledRecord) -> Iterator[MethodEstimate]:
        grid, lowest_hz = record.grid, record.site.estimate.lowest_hz
        if not resolves_vibration(record.site, grid):
            raise SiteError(f"fir needs samples at {4 * lowest_hz:g} Hz or more, four times lowest_hz.")
        for period in record.rows.periods(record.stretch_ns):
            rows = record.rows_during(period.widened(fir.half_width(lowest_hz, grid.step_s) * grid.step_ns))
            acceleration = rows.columns([channel.name for channel in channels])
            value_m, inside = fir.integrate(acceleration, lowest_hz, grid.step_s), period.holds(rows.time_ns)
            yield _at_channels(rows.time_ns[inside], channels, value_m[inside])

    if not training.site.structure:
        return Method(at_sensors)
    return _expanded(training, channels, at_sensors, is_dynamic=True)


def _smoothed(
    record: SpooledRecord, channels: Sequence[Channel], with_acceleration: bool
) -> Iterator[MethodEstimate]:
    """Runs the multi-rate Kalman smoother on these position channels."""
    accelerometer_by_column = {
        column: beside[0].name
        for column, channel in enumerate(channels)
        if with_acceleration and (beside := record.site.accelerations_at(_series_of(channel)))
    }
    accelerometers, grid = list(accelerometer_by_column.values()), record.grid
    biases = record.means(accelerometers)

    def increments_at(time_ns: Times) -> Floats:
        """Returns (times, channels, 2), with zeros for a channel that has no accelerometer."""
        epochs_ns = np.r_[time_ns[0] - grid.step_ns, time_ns]
        epochs_s = (epochs_ns - time_ns[0]) / SECOND_NS
        samples = record.samples(accelerometers, TimeRange(epochs_ns[0], epochs_ns[-1]).widened(SECOND_NS))
        increments = np.zeros((len(epochs_ns), len(channels), 2))
        for column, (sample_ns, acceleration), bias in zip(
            accelerometer_by_column, samples, biases, strict=True
        ):
            if len(sample_ns) > 1:
                sample_s = (sample_ns - time_ns[0]) / SECOND_NS
                increments[:, column] = multirate_kalman.increments(sample_s, acceleration - bias, epochs_s)
        return increments[1:]

    # The smoother reads its inputs several times, so they are computed once and spooled with their times.
    names = [channel.name for channel in channels]
    timed_inputs = spool(
        ((rows.time_ns, (rows.columns(names), increments_at(rows.time_ns))) for rows in record.stretches()),
        lambda timed: timed[0],
    )
    noise_m, lag = np.array([channel.noise for channel in channels]), int(_LAG_S * SECOND_NS // grid.step_ns)
    smoothed = multirate_kalman.smooth(timed_inputs.mapped(lambda timed: timed[1]), noise_m, grid.step_s, lag)
    for (time_ns, _), (value_m, std_m) in zip(timed_inputs, smoothed, strict=True):
        yield _at_channels(time_ns, channels, value_m, std_m)


def _at_channels(
    time_ns: Times, channels: Sequence[Channel], value_m: Floats, std_m: Floats | None = None
) -> MethodEstimate:
    """An estimate with a column for each channel.

    A column with no value gets no series. So of two channels at one point, the first with a value is scored.
    """
    series = [
        _series_of(channel) if np.isfinite(column_m).any() else Series("", "")
        for channel, column_m in zip(channels, value_m.T, strict=True)
    ]
    return MethodEstimate(time_ns, series, value_m, std_m)


def _series_of(channel: Channel) -> Series:
    return Series(channel.point or "", channel.component)


def _expanded(
    training: TrainingData,
    channels: Sequence[Channel],
    at_sensors: Callable[[SpooledRecord], Iterator[MethodEstimate]],
    by_regression: bool = False,
    is_dynamic: bool = False,
) -> Method:
    """Fits the expansion from the estimates at these channels to every series, on the training records."""
    twin, all_series = training.twin, training.site.displacement_series
    reading_parts_m, truth_parts_m = [], []
    for record in training.ample_records():
        truth = record.truth_during()
        true_m = truth.truth_m
        if is_dynamic:
            true_m = dynamic_part(true_m, record.grid.step_s, record.site.estimate.lowest_hz)
        for estimate in at_sensors(record):
            _, in_estimate, in_truth = np.intersect1d(estimate.time_ns, truth.truth_ns, return_indices=True)
            reading_parts_m.append(estimate.value_m[in_estimate])
            truth_parts_m.append(true_m[in_truth])
    readings_m, truth_m = np.concatenate(reading_parts_m), np.concatenate(truth_parts_m)

    if by_regression:
        expand = Expansion.by_regression(readings_m, truth_m)
    else:
        shapes = twin.shapes if is_dynamic else np.hstack([twin.thermal.T, twin.shapes])
        at_readings = shapes[twin.rows([probe_of(channel) for channel in channels])]
        at_outputs = shapes[twin.rows([Probe._make(series) for series in all_series])]
        expand = Expansion.by_shapes(at_readings, at_outputs, readings_m, truth_m)

    def run(record: SpooledRecord) -> Iterator[MethodEstimate]:
        for estimate in at_sensors(record):
            yield MethodEstimate(estimate.time_ns, all_series, expand(estimate.value_m))

    return Method(run)
