"""Change detection in frost, with and without a thermometer, on the Z24 bridge and in simulated years."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import real_records
from benchmarks.figures import Figure
from fem.tracking.observations import DetectorState, FeatureSeries
from fem.tracking.sequential_test import detect_changes
from fem.tracking.times import DAY_NS, Times
from testbed.frost_years import frost_year
from twin.config.tracking import TrackingSettings

SEEDS = range(7000, 7020)
_FALL, _WARM_C, _FIRST_DAYS, _FALLS_IN_YEAR = np.log(0.98), 2.0, 30, 3


def z24(path: Path) -> FeatureSeries:
    table = pl.read_csv(path, try_parse_dates=True)
    log_hz, unknown = np.log(table.select(r"^f\d$").to_numpy()), np.full(len(table), np.nan)
    weather = table["temperature"].to_numpy(), unknown, unknown
    return FeatureSeries(table["time"].dt.epoch("ns").to_numpy(), *weather, log_hz, 3e-3 + 0 * log_hz, True)


def alarm_stops(series: FeatureSeries) -> list[int]:
    """Returns the row after each new change."""
    findings = detect_changes(series, DetectorState(), least_change=TrackingSettings().least_change)
    return [detection.stop for detection in findings.detections if detection.kind != "standing"]


def regression_stops(series: FeatureSeries) -> list[int]:
    """The simple method: a line in temperature, fitted to the first month's warm hours.

    It alarms when the mean of all modes lies three standard deviations low on two warm days in a row.
    """
    day, is_warm = _days(series), series.temperature_c > _WARM_C
    mean, fitted = series.values.mean(axis=1), is_warm & (day < _FIRST_DAYS)
    residual = mean - np.polyval(
        np.polyfit(series.temperature_c[fitted], mean[fitted], 1), series.temperature_c
    )
    days = np.unique(day[is_warm])
    daily = np.array([np.median(residual[is_warm & (day == number)]) for number in days])
    is_low = daily < -3 * daily[days < _FIRST_DAYS].std()
    return day.searchsorted(days[1:][is_low[1:] & is_low[:-1]], "right").tolist()


def planted_rows(series: FeatureSeries) -> list[tuple[int, int]]:
    """Returns the start of each warm day after the first month, and the end of the third warm day from it."""
    day = _days(series)
    warm = [n for n in np.unique(day) if n >= _FIRST_DAYS and series.temperature_c[day == n].mean() > _WARM_C]
    return list(zip(day.searchsorted(warm[:-2]), day.searchsorted(warm[2:], "right"), strict=True))


def with_fall(series: FeatureSeries, start: int, stop: int) -> FeatureSeries:
    values = series.values + _FALL * (np.arange(len(series.values)) >= start)[:, None]
    columns = series.time_ns, series.temperature_c, series.wind_m_s, series.vibration_rms, values, series.std
    return FeatureSeries(*(column[:stop] for column in columns), are_frequencies=True)


def share_reported(series: FeatureSeries, trials: Sequence[tuple[int, int]], method=alarm_stops) -> float:
    return np.mean([max(method(with_fall(series, *rows)), default=0) > rows[0] for rows in trials])


def without_thermometer(series: FeatureSeries) -> FeatureSeries:
    return replace(series, temperature_c=np.nan * series.temperature_c)


def _days(series: FeatureSeries) -> Times:
    return (series.time_ns - series.time_ns[0]) // DAY_NS


def _on_z24(series: FeatureSeries) -> Iterator[Figure]:
    trials = planted_rows(series)
    falls = f"of {len(trials)} falls of 2 %, the share reported in three warm days"
    for name, given in (("Z24", series), ("Z24 without its thermometer", without_thermometer(series))):
        yield Figure(f"{name}: false alarms", len(alarm_stops(given)), at_most=0)
        yield Figure(f"{name}: {falls}", share_reported(given, trials), at_least=0.9)
    yield Figure("Z24, by a regression: days under a false alarm", len(regression_stops(series)))
    yield Figure(f"Z24, by a regression: {falls}", share_reported(series, trials, regression_stops))


def figures(folder: Path) -> Iterator[Figure]:
    if (path := real_records.RECORDS / "z24" / "frequencies.csv").exists():
        yield from _on_z24(z24(path))
    else:
        print("Z24 is skipped: set TWIN_REFERENCE_DATA to the folder of the real records.")
    years, rng = [frost_year(seed) for seed in SEEDS], np.random.default_rng(0)
    trials = [rng.choice(planted_rows(year), _FALLS_IN_YEAR).tolist() for year in years]
    for name, given in (("Frost", years), ("Frost, no thermometer", list(map(without_thermometer, years)))):
        false = [len(alarm_stops(year)) for year in given]
        yield Figure(f"{name}: false alarms in {len(false)} simulated years", sum(false))
        yield Figure(f"{name}: the most in one year", max(false))
        share = np.mean(list(map(share_reported, given, trials)))
        yield Figure(f"{name}: the share of falls of 2 % reported in three warm days", share)
