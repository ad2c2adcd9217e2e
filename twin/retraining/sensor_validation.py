"""Finds the sensors that a candidate must not learn from: the dead, the faulty and the mis-scaled.

The gate cannot be left to find them. It scores against the same sensors, so a candidate that had learned a
wrong gain would pass.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, compress, product

import numpy as np

from fem.modal import ModalModel
from fem.static.shapes import TRAFFIC_BANDS_HZ, Shape
from models.evaluation.modal_consistency import CHANNELS_PER_MODE, leave_one_out
from models.learning.segments import Segmenter, hann
from models.predictors.metadata import MfnnMetadata
from models.predictors.mfnn import Mfnn
from models.statespace.modal_rows import USABLE_BAND
from streams.block import Block, Floats
from streams.quality.consistency import is_within_band, lag_rows
from streams.quality.faults import FAULTS, MESSAGES
from streams.quality.gain_and_lag import apparent_gain
from streams.quality.gain_errors import (
    LOW_MODES_TOLERANCE,
    MEASURED_TOLERANCE,
    MIN_RECORD_ROWS,
    STEADY_TOLERANCE,
    UNRESPONSIVE_GAIN,
    WITHHOLD_TOLERANCE,
    is_corroborated,
    is_gain_wrong,
    wrong_gain,
)
from streams.times import DAY_NS
from twin.config.channels import Channel
from twin.config.site import Site
from twin.estimation.baseline import BaselineModel, in_batches
from twin.estimation.filters import ModalPhysics
from twin.estimation.predictors import connection
from twin.estimation.rate import resolves_vibration
from twin.layout import probe_of
from twin.quality.channel_covariance import covariance_with_model
from twin.registry.version import ModelVersion
from twin.retraining.dataset import RetrainingData
from twin.retraining.shape_gains import ShapeGains
from twin.tracking.static_channels import as_modelled, static_channels
from twin.training import common

_FAULTY_SHARE = 0.25  # of a channel's readings; shorter faults are simply left out of the training data
_DIAGNOSES = {"stuck": "dead", "silent": "dead or mis-scaled", "at-odds": "mis-scaled"}  # by fault
_LOW_MODES_S = 1.0  # means over this long leave the lowest modes, which the model knows best
_NEUTRAL_AXIS_STDS = 2.5  # of its prior, up to which it explains a factor that all the gauges share
_ANTI_ALIAS_HZ = 3.5  # well above the band in which an acceleration is compared with a position
_GROUPS = 3  # of sensors, each of which is predicted from the others
_FEWEST_TILTMETERS = 3
# A tiltmeter is judged if its RMS should be so many times its noise, and this share of the others'.
_CLEAR_OF_NOISE, _LEAST_TILT = 10.0, 0.5

# For horizontal accelerometers that are compared in pairs.
_LOWEST_MODES = 40
_SHAPE_TOLERANCE = 0.05  # the share by which their mode shapes may differ
_SECTION_M = 1.0  # they are in one section if they are this close along the bridge
_LEAST_SIGNAL_TO_NOISE = 2.0


@dataclass(frozen=True)
class _GainError:
    """A channel that reads `gain` times what it should, going by the evidence that `against` names."""

    channel: str
    gain: float
    against: str

    @property
    def size(self) -> float:
        return _size(self.gain)

    def is_borne_out(self, in_shapes: float | None) -> bool:
        """Whether the channel's gain in the measured shapes, if it has one, shows half of the error."""
        return in_shapes is None or _size(in_shapes) > self.size / 2

    def __str__(self) -> str:
        if abs(self.gain) < UNRESPONSIVE_GAIN:
            return f"{self.channel} is dead or mis-scaled: it hardly follows {self.against}."
        rounded = float(f"{self.gain:.2g}")
        return f"{self.channel} is mis-scaled: it reads about {rounded:g} times {self.against}."


def _size(gain: float) -> float:
    """The modulus of the gain's complex logarithm, in which a wrong sign counts as π."""
    return float(np.abs(np.log(complex(gain + 1e-9))))


def first_problem(data: RetrainingData, current: ModelVersion, shapes: Sequence[Shape] = ()) -> str | None:
    """Describes the first problem that is found with the sensors, or returns None if they are sound.

    The cheapest tests come first, and a dead sensor would only confuse the later ones. A wrong model can make
    a sound sensor look wrong, so one is blamed only if the measured `shapes` bear that out.
    """
    in_shapes = ShapeGains.of(data.site, current, shapes)
    gains = in_shapes.own
    sound = {name for name, gain in gains.items() if not is_gain_wrong(gain, STEADY_TOLERANCE)}
    if faults := list(_faults(data, sound)):
        more = f" So are {len(faults) - 3} more channels." if len(faults) > 3 else ""
        return " ".join(faults[:3]) + more
    for test in (
        _against_partner_in_section,
        _against_other_accelerometers,
        _against_other_tiltmeters,
        _against_position_sensor,
        _against_filter,
        _against_measured_predictors,
    ):
        errors = [error for error in test(data, current) if error.is_borne_out(gains.get(error.channel))]
        if errors := sorted(errors, key=lambda error: -error.size):
            # A wrong sensor makes the other of a pair look wrong by nearly as much, so both are named.
            suspects = [error for error in errors[:2] if error.size > 0.8 * errors[0].size]
            return " Or else ".join(map(str, suspects))
    worst = max(gains, key=lambda name: _size(gains[name]), default=None)
    if worst and is_gain_wrong(gains[worst], STEADY_TOLERANCE):
        return str(_GainError(worst, gains[worst], "what the other sensors imply in the mode shapes"))
    if is_gain_wrong(in_shapes.shared, math.exp(_NEUTRAL_AXIS_STDS * data.site.priors.strain_scale_error)):
        return (
            f"The gauges all read about {in_shapes.shared:.2g} times what the other sensors imply, so the "
            "gain of one kind is wrong. If instead the model's neutral axis is so far off, raise "
            "strain_scale_error in [priors]."
        )
    return None


def _faults(data: RetrainingData, sound_in_shapes: set[str]) -> Iterator[str]:
    """Describes each channel that often fails the health checks, has no readings, or never changes."""
    site, history, slow = data.site, data.history, data.slow
    is_long = np.ptp(slow.time_ns) >= DAY_NS  # weather may well stand still for hours
    motion = [channel.name for channel in site.filter_channels]
    tested = data.channels & {*motion, *common.weather_channels(site)}
    for column, channel in enumerate(site.channels):
        if channel.name not in tested:
            continue
        values = slow.values[np.isfinite(slow.values[:, column]), column]
        # A position sensor that drifts may be showing a real movement, and gaps spoil no reading.
        excused = {"drifting", "intermittent", *(["at-odds"] if channel.name in sound_in_shapes else [])}
        counts = history.fault_counts[:, column] * [fault not in excused for fault in FAULTS]
        if counts.sum() > _FAULTY_SHARE * history.reading_counts[column]:
            fault = FAULTS[counts.argmax()]
            message = MESSAGES[fault]
            yield f"{channel.name} is {_DIAGNOSES.get(fault, 'faulty')}: {message[0].lower()}{message[1:]}"
        elif not len(values):
            yield f"{channel.name} is dead or mis-scaled: it has no usable reading."
        elif not np.ptp(values) and (is_long or channel.name in motion):
            yield f"{channel.name} is dead: it never changes."


def _against_partner_in_section(data: RetrainingData, current: ModelVersion) -> Iterator[_GainError]:
    """Compares pairs of horizontal accelerometers that every mode moves equally far.

    If the modes also move both the same way, their signals are compared. Otherwise only their RMS can be.
    """
    (rows,), model = data.most_active(data.stretches, 1), current.model
    channels = [channel for channel in _present_accelerometers(data.site, rows) if channel.component != "z"]
    if not (model and channels) or len(rows) < MIN_RECORD_ROWS:
        return
    shapes = model.shapes[model.rows([probe_of(channel) for channel in channels])][:, :_LOWEST_MODES]
    for (first, first_shapes), (second, second_shapes) in combinations(zip(channels, shapes, strict=True), 2):
        apart_m = abs(model.places_m[first.place][0] - model.places_m[second.place][0])
        readings = rows.columns([first.name, second.name]).T
        tolerance, gain = _SHAPE_TOLERANCE * np.linalg.norm(first_shapes), None
        if np.linalg.norm(first_shapes - second_shapes) < tolerance:
            gain = wrong_gain(readings[0], readings[1], first.noise, LOW_MODES_TOLERANCE)
        elif np.linalg.norm(abs(first_shapes) - abs(second_shapes)) < tolerance and apart_m < _SECTION_M:
            rms = np.nanstd(readings, axis=1) + 1e-30
            is_above_noise = rms.max() > _LEAST_SIGNAL_TO_NOISE * max(first.noise, second.noise)
            ratio = float(rms[0] / rms[1])
            gain = ratio if is_above_noise and is_gain_wrong(ratio, STEADY_TOLERANCE) else None
        if gain is not None:
            yield _GainError(f"{first.name} or {second.name}", gain, "what the second implies")


def _against_other_accelerometers(data: RetrainingData, current: ModelVersion) -> Iterator[_GainError]:
    """Compares each vertical accelerometer with what the others imply through the lowest mode shapes."""
    (rows,), model = data.most_active(data.stretches, 1), current.model
    channels = [channel for channel in _present_accelerometers(data.site, rows) if channel.component == "z"]
    if not model or len(channels) < 2 * CHANNELS_PER_MODE or len(rows) < MIN_RECORD_ROWS:
        return
    shapes = model.shapes[model.rows([probe_of(channel) for channel in channels])]
    readings = rows.columns([channel.name for channel in channels])
    for column, read, implied in leave_one_out(readings, shapes, model.frequency_hz, data.grid.step_s):
        gain = wrong_gain(read, implied, channels[column].noise, LOW_MODES_TOLERANCE)
        if gain is not None:
            yield _GainError(channels[column].name, gain, "what the other accelerometers imply")


def _against_other_tiltmeters(data: RetrainingData, current: ModelVersion) -> Iterator[_GainError]:
    """Compares each tiltmeter's RMS under traffic, as a share of the model's, with the median share.

    The filter cannot judge their gains, because it knows poorly the level acceleration that they also read.
    """
    site, channels = data.site, static_channels(data.site)
    columns = [at for at, each in enumerate(channels) if each.model.row.swing and each.name in data.channels]
    if not current.model or len(columns) < _FEWEST_TILTMETERS:
        return
    names, (low_hz, high_hz) = [channels[at].name for at in columns], TRAFFIC_BANDS_HZ[-1]
    segmenter, powers, noises = Segmenter(len(names), data.grid.step_s, 0), [], []
    in_band = (low_hz <= segmenter.frequency_hz) & (segmenter.frequency_hz < high_hz)
    for rows in data.stretches:
        for segment in segmenter.add(rows.time_ns, rows.columns(names)):
            if segment.is_valid[in_band].all():
                powers.append(np.mean(np.abs(hann(segment.transform)[in_band]) ** 2, axis=0))
                noises.append(segment.noise_power)
    if not (powers and in_band.any()):
        return
    expected = as_modelled(site, current.model).traffic_rms(current.model, (low_hz, high_hz))[columns]
    share = np.sqrt(np.mean(powers, axis=0)) / (expected + 1e-30)
    is_clear = np.median(share) * expected > _CLEAR_OF_NOISE * np.sqrt(np.median(noises))
    is_clear &= expected > _LEAST_TILT * np.median(expected)
    for name, gain in compress(zip(names, share / np.median(share), strict=True), is_clear):
        if is_gain_wrong(gain, WITHHOLD_TOLERANCE):
            yield _GainError(name, gain, "what the other tiltmeters imply")


def _present_accelerometers(site: Site, rows: Block) -> list[Channel]:
    channels = site.acceleration_channels
    return [channel for channel in channels if np.isfinite(rows.columns([channel.name])).mean() > 0.9]


def _against_position_sensor(data: RetrainingData, current: ModelVersion) -> Iterator[_GainError]:
    """Compares each accelerometer with the position sensors at its point.

    With a model only the vertical is compared, because the deck's tilt looks like a horizontal gain.
    """
    site, rows = data.site, max(data.stretches, key=len)
    for series in site.sensed_series:
        if current.model and series.axis != "z":
            continue
        for accelerometer, position in product(site.accelerations_at(series), site.positions_at(series)):
            acceleration, position_m = rows.columns([accelerometer.name, position.name]).T
            gain = apparent_gain(_low_passed(acceleration, data.grid.step_s), position_m, data.grid.step_s)
            if gain is not None and is_gain_wrong(gain, MEASURED_TOLERANCE):
                yield _GainError(f"{accelerometer.name} or {position.name}", gain, "what the second implies")


def _low_passed(acceleration: Floats, step_s: float) -> Floats:
    """Removes the higher modes, which would alias at a position sensor's rate and pass for a larger gain."""
    from scipy.signal import butter, sosfiltfilt  # slow to import

    is_read, rows = np.isfinite(acceleration), np.arange(len(acceleration))
    if _ANTI_ALIAS_HZ * step_s >= 0.5 or is_read.sum() < MIN_RECORD_ROWS:
        return acceleration
    filled = np.interp(rows, rows[is_read], acceleration[is_read])
    return np.where(
        is_read, sosfiltfilt(butter(4, _ANTI_ALIAS_HZ, fs=1 / step_s, output="sos"), filled), np.nan
    )


def _against_filter(data: RetrainingData, current: ModelVersion) -> Iterator[_GainError]:
    """Withholds groups of sensors in turn, and compares each with what the modal filter predicts for it."""
    site = data.site
    channels = [channel for channel in site.filter_channels if channel.name in data.channels]
    sensors = list(dict.fromkeys(channel.sensor for channel in channels))
    if not current.model or len(sensors) < 2 or not resolves_vibration(site, data.grid):
        return
    physics = ModalPhysics(site, current.model, data.grid.step_s)
    (rows,) = map(data.zeros.apply_final_offsets, data.most_active(data.stretches, 1))
    settled = slice(len(rows) // 5, None)
    mean_rows = max(1, round(_LOW_MODES_S / data.grid.step_s))

    def low_modes(values: Floats) -> Floats:
        """The change from one second's mean to the next, which is a band-pass around the lowest modes."""
        return np.convolve(values, np.repeat([1, -1], mean_rows) / mean_rows, "valid")

    pairs = {}
    for group in range(min(_GROUPS, len(sensors))):
        withheld = [channel for channel in channels if sensors.index(channel.sensor) % _GROUPS == group]
        physics.filter.restart()
        _, implied = physics.run(common.without(rows, [channel.name for channel in withheld]))
        for channel in withheld:
            pairs[channel.name] = [block.columns([channel.name])[settled, 0] for block in (rows, implied)]
    gauges = {each.name: pairs[each.name] for each in channels if each.traits.is_strain}
    for channel in channels:
        read, expected = pairs[channel.name]
        if not is_within_band(np.ma.masked_invalid(read).anom().filled(0), USABLE_BAND):
            continue  # it follows modes that are above the filter's band
        # Horizontal accelerations rest on the bearings and the deck's tilt, which a model knows least.
        is_horizontal = channel.traits.is_acceleration and channel.component != "z"
        noise, tolerance = (0, WITHHOLD_TOLERANCE) if is_horizontal else (channel.noise, STEADY_TOLERANCE)
        gain = wrong_gain(read, expected, noise, tolerance)
        if gain is None and not (is_horizontal or channel.traits.is_strain):
            gain = wrong_gain(low_modes(read), low_modes(expected), channel.noise, LOW_MODES_TOLERANCE)
        if gain is not None and gain > 1 and channel.name in gauges:
            shortfall = _shortfall([pair for name, pair in gauges.items() if name != channel.name])
            gain = wrong_gain(read, shortfall * expected, noise, tolerance) and gain
        if channel.model.row.swing and gain is not None and gain > 0:
            continue  # `_against_other_tiltmeters` judges all but the sign
        if gain is not None and _peers_corroborate(data, current.model, rows, channel, gain):
            yield _GainError(channel.name, gain, "what the other sensors imply")


def _shortfall(pairs: list[list[Floats]]) -> float:
    """The factor by which gauges commonly read more than a filter with few inputs implies."""
    ratios = [np.nanstd(read) / (np.nanstd(implied) + 1e-30) for read, implied in pairs]
    return float(np.clip(np.median(ratios or [1]), 1, STEADY_TOLERANCE))


def _peers_corroborate(
    data: RetrainingData, model: ModalModel, rows: Block, channel: Channel, gain: float
) -> bool:
    """Whether the others on its axis bear out an accelerometer's gain. Other kinds need no such check."""
    if not channel.traits.is_acceleration:
        return True
    channels, lag = list(data.site.filter_channels), lag_rows(data.grid.step_s)
    expected = covariance_with_model(data.site, model, data.grid.step_s, window_rows=1)
    assert expected.peers is not None
    readings = np.ma.masked_invalid(rows.columns([each.name for each in channels])) / expected.noise
    power = np.ma.mean((readings[lag:] - readings[:-lag]) ** 2, axis=0).filled(np.nan)
    column = channels.index(channel)
    peers = expected.peers[column] & np.isfinite(power)
    return is_corroborated(gain, column, power, np.diag(expected.changes), peers)


def _against_measured_predictors(data: RetrainingData, current: ModelVersion) -> Iterator[_GainError]:
    """Compares each reference sensor with the measured BNN and MFNN.

    A mismatch means that the reference sensor or one of the predictor's inputs has changed its gain.
    """
    site, rows = data.site, data.slow
    measured = [predictor for predictor in current.predictors if predictor.is_measured]
    estimated = site.displacement_series

    def gain_errors(expected_m: Floats, inputs: str) -> Iterator[_GainError]:
        for series, reference in data.references.items():
            read_m = rows.columns([reference.name])[:, 0]
            gain = wrong_gain(read_m, expected_m[:, estimated.index(series)], 0, MEASURED_TOLERANCE)
            if gain is not None:
                yield _GainError(f"{reference.name} or {inputs}", gain, "what earlier records imply")

    weather_model = BaselineModel(site, measured, {})
    if weather_model.bnns and np.ptp(rows.time_ns) >= DAY_NS:
        yield from gain_errors(weather_model.run(rows).value_m, "a wind or weather sensor")
    for predictor in measured:
        if isinstance(predictor.metadata, MfnnMetadata):
            mfnn = Mfnn(predictor.metadata, *connection(site, predictor))
            shape_m = np.concatenate([mfnn.run(part).value_m for part in in_batches(rows)])
            yield from gain_errors(shape_m, "a strain gauge")
