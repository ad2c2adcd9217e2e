"""Scores a replay of a record against its truth, and beside modal expansion."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.ndimage import median_filter

from fem.modal import SIDEWAYS, TWISTING, UPWARD, Probe
from models.evaluation.scores import SETTLING_S, Score
from testbed.population.bridge import Bridge
from testbed.population.records import Record
from twin.config.site import Site
from twin.registry.storage import load_predictors

LOADED_ABOVE = 0.2  # the share of the record's peak from which the bridge counts as loaded


@dataclass(frozen=True)
class Scores:
    """The scores of one replay. All but `whole` and `filter_alone` are of z."""

    whole: Score  # of `value_m`, on all three axes
    filter_alone: Score  # the same of `filter_m`
    vertical: Score
    load: Score  # of `load_m`
    under_load: Score  # the same, while the bridge is loaded
    peak_error: float  # of `load_m` where the truth is largest, against its peak at the simulation's rate

    @classmethod
    def of(cls, estimates: pl.DataFrame, record: Record, from_s: float = SETTLING_S) -> "Scores":
        """`estimates` is a `displacement.parquet`. A missing estimate counts as 0 ± 0."""
        estimates = estimates.filter(_seconds(estimates, record) >= from_s)
        time_s = _seconds(estimates, record)
        grid_s, row = np.unique(time_s, return_inverse=True)
        names = [name for name in record.truth.columns if name[-2:] in (" x", " y", " z")]
        series = pl.format("{} {}", "point", "axis").replace_strict(names, range(len(names)))
        column, is_z = estimates.select(series).to_series().to_numpy(), np.char.endswith(names, "z")

        def estimated(name: str) -> np.ndarray:
            values = np.zeros((len(grid_s), len(names)))
            values[row, column] = np.nan_to_num(estimates[name].to_numpy())
            return values

        value_m, std_m, truth_m = estimated("value_m"), estimated("std_m"), _truth(record, names, grid_s)
        load_names = [f"{name} load" for name in np.array(names)[is_z]]
        load_m, load_std_m = (estimated(name)[:, is_z] for name in ("load_m", "load_std_m"))
        true_load_m = _truth(record, load_names, grid_s)
        peaks_m = np.abs(record.truth[load_names].to_numpy()[_seconds(record.truth, record) >= from_s]).max(
            axis=0
        )
        loaded = np.abs(true_load_m).max(axis=1) > LOADED_ABOVE * peaks_m.max()
        return cls(
            whole=Score.of(value_m, truth_m, std_m),
            filter_alone=Score.of(estimated("filter_m"), truth_m),
            vertical=Score.of(value_m[:, is_z], truth_m[:, is_z], std_m[:, is_z]),
            load=Score.of(load_m, true_load_m, load_std_m),
            under_load=Score.of(load_m[loaded], true_load_m[loaded], load_std_m[loaded]),
            peak_error=float(np.abs(load_m[:, peaks_m.argmax()]).max() / peaks_m.max() - 1),
        )


def expansion_rmse_m(bridge: Bridge, site: Site, record: Record, *, textbook: bool = False) -> float:
    """The RMSE of modal expansion in the vertical response to load, or NaN if no sensor allows it.

    The twin's lowest vertical modes are fitted by least squares to the gauges, or to the position sensors, at
    each sample. The number of modes and the way of taking the zeros are whichever does best on this record.
    The `textbook` form fits as many modes as there are sensors, and takes off each sensor's median.
    """
    frame, points, model = bridge.design.frame, bridge.instruments.points, load_predictors(site).model
    motion = np.sum(model.load_shapes**2, axis=1)
    vertical = motion[UPWARD] > motion[SIDEWAYS] + motion[TWISTING] * frame.width_m**2 / 12
    at_points = model.shapes[model.rows([Probe(name, "z") for name in points])][:, vertical]
    errors_m = []
    for probes, rate_hz, readings in _slow_readings(bridge, site, record):
        at_sensors, first = model.shapes[model.rows(probes)][:, vertical], round(SETTLING_S * rate_hz)
        truth_m = _truth(record, [f"{name} z load" for name in points], np.arange(len(readings)) / rate_hz)
        running = median_filter(readings[::rate_hz], size=(121, 1)).repeat(rate_hz, axis=0)
        median, most = np.median(readings, axis=0), min(at_sensors.shape)
        for zeros in (median,) if textbook else (0, median, running):
            for count in range(most if textbook else 1, most + 1):
                value_m = (readings - zeros) @ (
                    at_points[:, :count] @ np.linalg.pinv(at_sensors[:, :count])
                ).T
                errors_m.append(np.sqrt(np.mean((value_m - truth_m)[first:] ** 2)))
    return float(min(errors_m, default=np.nan))


def _slow_readings(
    bridge: Bridge, site: Site, record: Record
) -> Iterator[tuple[list[Probe], int, np.ndarray]]:
    """For each kind of sensor that sees a steady deflection, its probes, rate and readings."""
    for kind, key, quantity in (
        ("strain", "value", "strain"),
        ("gnss", "z", "z"),
        ("displacement", "z", "z"),
    ):
        if sensors := [sensor for sensor in bridge.instruments.sensors if sensor.kind == kind]:
            rate_hz, columns = sensors[0].rate_hz, [f"{sensor.name}-{key}" for sensor in sensors]
            readings = pl.read_parquet(record.folder / "sensors" / f"{rate_hz}hz.parquet", columns=columns)
            yield (
                [Probe(each.place, quantity) for each in site.sensors if each.kind == kind],
                rate_hz,
                readings.to_numpy(),
            )


def _seconds(table: pl.DataFrame, record: Record) -> np.ndarray:
    return (table["time"].cast(pl.Int64).to_numpy() - record.truth["time"].cast(pl.Int64)[0]) / 1e9


def _truth(record: Record, names: list[str], time_s: np.ndarray) -> np.ndarray:
    known_s = _seconds(record.truth, record)
    return np.column_stack([np.interp(time_s, known_s, record.truth[name].to_numpy()) for name in names])
