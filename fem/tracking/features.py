"""The regressors of the environmental regression: the temperature, wind and traffic of each window.

The response to each is piecewise linear. It is a sum of the hinge functions max(x − knot, 0) and
min(x − knot, 0). Each regressor has a normal prior on its slope, with a mean of zero.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from fem.modal import Floats, Mask
from fem.tracking.observations import FeatureSeries
from fem.tracking.times import DAY_NS, HOUR_NS, Times

REFERENCE_C = 15.0
FROST_REGRESSORS = slice(-6, None)  # These act only below freezing.
_LAYER_DEGREE_HOURS = (120.0, 600.0, 3000.0)  # So much frost freezes each of three layers right through.
LAYER_REGRESSORS = slice(len(_LAYER_DEGREE_HOURS))  # among the slow ones
_SETTLING_H = 6.0  # A bridge shows the temperature of unmeasured hours for about this long.
# These are the thermal time constants of a deck, its surfacing and concrete towers, and of the ice in them.
_LAGS_H = (2.0, 12.0, 72.0, 5.0, 30.0)
_GROUND_LAG_H = 30 * 24.0
_YEAR_NS = 36525 * DAY_NS // 100
# Under a clear sky a deck freezes while the air is at 4 °C, and ice melts only in air above about 2 °C.
_FREEZING_C, _MELTING_C = 4.0, 2.0
_MILD_C, _ICE_HOURS = 8.0, 24.0  # A day of frost stores as much ice as counts for its degrees.
_FIRST_THAW_FACTOR = 10.0
_FAMILIAR_AFTER_NS = 2 * DAY_NS
_DIFFERENCE_STEP_C = 4.0
_LONG_GAP_NS = 4 * HOUR_NS
_STUCK_WINDOWS = 6  # A thermometer whose mean has not changed for this long is stuck.


@dataclass(frozen=True, eq=False)
class Features:
    """The regressors of every window, and how well its temperature is known."""

    values: Floats  # (windows, features)
    prior_std: Floats  # (features,), of each slope, as a share of the frequency
    per_degree: Floats  # (windows, features): the derivative of `values` by the bridge's temperature
    has_temperature: Mask  # (windows,)
    gap_effect: Floats  # (windows,): 1 just after a gap in the temperature record, and then decaying
    frost_c: Floats  # (windows,): above 0 where the bridge or the ground may hold ice
    unseen_c: Floats  # (windows,): how far the temperature lies outside the range of earlier days
    # These regressors change too slowly to be fitted within a week, so only the detector uses them.
    slow_values: Floats
    slow_prior_std: Floats


def features(series: FeatureSeries) -> Features:
    """Computes the regressors. Each row depends only on that window and earlier ones."""
    temperature_c = _without_stuck_values(series.temperature_c)
    air = _forward_filled(temperature_c, REFERENCE_C)
    temperatures = np.array([air, *(_first_order_lag(series.time_ns, air, hours) for hours in _LAGS_H)])
    wind = _forward_filled(series.wind_m_s, 0.0)
    log_rms = np.log(series.vibration_rms)
    traffic = _forward_filled(log_rms - log_rms[np.isfinite(log_rms).argmax()], 0.0)
    day_angle = 2 * np.pi * (series.time_ns % DAY_NS) / DAY_NS
    values, prior_std = _regressors(temperatures, wind, traffic, day_angle)
    colder, _ = _regressors(temperatures - _DIFFERENCE_STEP_C, wind, traffic, day_angle)
    warmer, _ = _regressors(temperatures + _DIFFERENCE_STEP_C, wind, traffic, day_angle)
    known = np.isfinite(temperature_c)
    return Features(
        values,
        prior_std,
        (warmer - colder) / (2 * _DIFFERENCE_STEP_C),
        known,
        _gap_effect(series.time_ns, known),
        _frost_c(series.time_ns, temperatures),
        _unseen_c(series.time_ns, np.where(known, temperatures[2], np.nan)),
        *_slow_regressors(series.time_ns, air, known),
    )


def _slow_regressors(time_ns: Times, air: Floats, known: Mask) -> tuple[Floats, Floats]:
    """Returns the frozen layers, the ground's temperature, and the harmonics of the year.

    The harmonics stand in for a thermometer. They count from its last reading, so are zero while it works.
    """
    year_angle = 2 * np.pi * (time_ns % _YEAR_NS) / _YEAR_NS
    last_known = _forward_filled(np.where(known, year_angle, np.nan), year_angle[0])
    columns = [
        *((share, 2.0) for share in _frozen_shares(time_ns, air, known)),
        (_first_order_lag(time_ns, air, _GROUND_LAG_H) - REFERENCE_C, 0.01),
        *(
            (wave(harmonic * year_angle) - wave(harmonic * last_known), percent)
            for harmonic, percent in ((1, 2.0), (2, 0.7))
            for wave in (np.sin, np.cos)
        ),
    ]
    values, prior_percent = zip(*columns, strict=True)
    return np.column_stack(values), np.array(prior_percent) / 100


def _frozen_shares(time_ns: Times, air: Floats, known: Mask) -> Iterator[Floats]:
    """Yields the frozen share of a thin layer, such as the surfacing, and of ever thicker ones.

    It is the root of the degree-hours of frost that the layer has stored (Stefan's law). A record that begins
    cold begins with ice, whose effect stays unknown until some has melted. So its first thaw is no change.
    """
    cold, at_first = -air * known * _step_h(time_ns), float(np.clip(1 - air[0] / _MILD_C, 0, 1))
    for most in _LAYER_DEGREE_HOURS:
        added = (cold / most).tolist()
        stored = accumulate(added, lambda share, more: min(max(share + more, 0), 1), initial=at_first)
        yield np.sqrt(np.fromiter(stored, float)[1:])


def _frost_c(time_ns: Times, temperatures: Floats) -> Floats:
    """Returns the degrees of frost, in the coldest part of the bridge or stored as ice.

    Ice outlasts a frost until as many degree-hours of warmth have passed as there were of cold, and its depth
    goes with the root of that freezing index (Stefan's law). A record that begins cold may begin with ice.
    """
    at_first = max(_MILD_C - temperatures[0, 0], 0) * _ICE_HOURS
    balance = at_first + np.cumsum((_MELTING_C - temperatures[0]) * _step_h(time_ns))
    freezing_index = balance - np.minimum(np.minimum.accumulate(balance), 0)
    return np.asarray(
        np.maximum(_FREEZING_C - temperatures.min(axis=0), np.sqrt(freezing_index / _ICE_HOURS))
    )


def _step_h(time_ns: Times) -> Floats:
    """Returns the hours for which each window's temperature counts, which after a gap is a day at most."""
    return np.asarray(np.minimum(np.abs(np.diff(time_ns, prepend=time_ns[:1])) / HOUR_NS, 24))


def _unseen_c(time_ns: Times, temperature_c: Floats) -> Floats:
    """Returns the distance from the range that had been seen two days earlier, or 0 if either is unknown.

    The degrees of a first thaw count many times, since all the ice may go within a few of them.
    """
    elapsed_ns = np.abs(np.diff(time_ns, prepend=time_ns[:1])).cumsum()
    earlier = elapsed_ns.searchsorted(elapsed_ns - _FAMILIAR_AFTER_NS)
    lowest, highest = (extreme.accumulate(temperature_c)[earlier] for extreme in (np.fmin, np.fmax))
    warmer = (temperature_c - highest) * np.where(highest < _FREEZING_C, _FIRST_THAW_FACTOR, 1)
    return np.asarray(np.fmax(np.fmax(lowest - temperature_c, warmer), 0))


def _regressors(
    temperatures: Floats, wind: Floats, traffic: Floats, day_angle: Floats
) -> tuple[Floats, Floats]:
    """Returns the regressors (windows, features) and the prior standard deviation of each one's slope."""
    air, deck, surfacing, towers, *ice = temperatures
    # The priors are in per cent of a frequency for each unit. Frost can stiffen surfacing and ground
    # abruptly, so the hinges at and below 0 °C have wide ones.
    columns = [
        (deck - REFERENCE_C, 0.1),
        *((np.maximum(deck - knot, 0), 0.015) for knot in range(15, 45, 5)),
        *((np.minimum(deck - knot, 0), 0.015) for knot in (10, 5, -10, -20)),
        *((part_c - deck, 0.03) for part_c in (air, surfacing, towers)),
        (wind, 0.03),
        *((np.maximum(wind - knot, 0), 0.05) for knot in (8, 14, 20, 28)),
        (traffic, 0.3),
        *((np.maximum(traffic - knot, 0), 0.15) for knot in (0, 0.7, 1.4, 2.5)),
        *((np.minimum(traffic - knot, 0), 0.15) for knot in (-0.7, -1.4)),
        *((wave(harmonic * day_angle), 0.1) for harmonic in (1, 2) for wave in (np.sin, np.cos)),
        *((np.minimum(part_c, 0), 0.3) for part_c in (deck, deck + 5, surfacing, towers, *ice)),
    ]
    values, prior_percent = zip(*columns, strict=True)
    return np.column_stack(values), np.array(prior_percent) / 100


def _gap_effect(time_ns: Times, known: Mask) -> Floats:
    ends_a_gap = np.zeros(len(known), bool)
    ends_a_gap[known] = np.abs(np.diff(time_ns[known], prepend=0)) > _LONG_GAP_NS
    since_h = (time_ns - _forward_filled(np.where(ends_a_gap, time_ns, np.nan), 0.0)) / HOUR_NS
    return np.asarray(known * np.exp(-np.abs(since_h) / _SETTLING_H))


def _without_stuck_values(values: Floats) -> Floats:
    rows = np.arange(len(values))
    changed = np.maximum.accumulate(np.where(np.diff(values, prepend=np.nan) != 0, rows, 0))
    return np.where(rows - changed >= _STUCK_WINDOWS, np.nan, values)


def _forward_filled(values: Floats, initial: float) -> Floats:
    """Replaces each NaN by the last known value, or by `initial` before the first."""
    latest = np.maximum.accumulate(np.where(np.isfinite(values), np.arange(1, len(values) + 1), 0))
    return np.asarray(np.r_[initial, values][latest])


def _first_order_lag(time_ns: Times, values: Floats, hours: float) -> Floats:
    """Filters with y ← a y + (1 − a) x, where a = exp(−Δt / hours). It restarts where time steps back."""
    step_h = np.diff(time_ns, prepend=time_ns[:1]) / HOUR_NS
    kept = np.where(step_h > 0, np.exp(-np.abs(step_h) / hours), 0)
    means, mean = [], 0.0
    for share, value in zip(kept.tolist(), values.tolist(), strict=True):
        mean = share * mean + (1 - share) * value
        means.append(mean)
    return np.array(means)


def vibration_rms(record: Iterable[Floats], channels: Mask) -> float:
    """Returns the median over `channels` of the RMS about the mean, or NaN if there is no vibration.

    `record` gives consecutive arrays (rows, channels). A row that lacks any of the channels is left out.
    """
    sums = np.zeros((3, int(channels.sum())))
    origin = None  # Subtracting the first row keeps gravity or a coordinate from swamping the sums.
    for chunk in record:
        rows = chunk[:, channels]
        rows = rows[np.isfinite(rows).all(axis=1)]
        if len(rows):
            origin = rows[0] if origin is None else origin
            sums += [((rows - origin) ** power).sum(axis=0) for power in (0, 1, 2)]
    if origin is None or not channels.any():
        return np.nan
    count, total, squares = sums
    variance = np.maximum(squares / count - (total / count) ** 2, 0)
    return float(np.median(np.sqrt(variance))) or np.nan
