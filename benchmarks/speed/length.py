"""Every command that reads a record, on one and on one ten times as long: time linear, and memory flat.

Commands that can take simulated Sutong get it, because a record of 500 MB shows at once if it is held.
Others get a site with no model: eight accelerometers, GNSS, a gauge and a thermometer in one CSV at 10 Hz.
Two run at a time, on a thread each. The `replay` topic has Sutong's replay and simulation.
"""

import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

from benchmarks.figures import Figure
from benchmarks.timing import Cost, cost, growth
from streams.block import SECOND_NS
from testbed.ambient_vibration import vibration
from testbed.paths import SMALL_BRIDGE
from testbed.synthetic_site import GAUGE, HEIGHT_M, START_NS, SURVEYED_GNSS, WEATHER, as_block, write_site
from twin.config.site import Site
from twin.results import Estimates, Results
from twin.store import Store

RATE_HZ, ACCELEROMETERS = 10, 8
STORED_TIMES = 3  # as long as the record, so that the shorter store too fills the window that is read at once
BATCH_ROWS = 600 * RATE_HZ  # as the service stores them

_ACCELEROMETER = """
[[sensor]]
name = "acc-{0}"
kind = "accelerometer"
point = "{1}"
unit = "m/s2"
columns = {{ z = "Acc{0}" }}
"""


def logged(hours: int) -> pl.DataFrame:
    """A calm span, which sags by a millimetre for each degree. The first accelerometer is at midspan."""
    rng, shaking = np.random.default_rng(hours), vibration(1, ACCELEROMETERS, 3600 * hours, RATE_HZ, noise=0)
    acceleration = 0.005 * (shaking.rows - shaking.rows.mean(axis=0))
    seconds, hz = np.arange(len(acceleration)) / RATE_HZ, np.fft.rfftfreq(len(acceleration), 1 / RATE_HZ)
    twice_integrated = -np.fft.rfft(acceleration[:, 0]) / (2 * np.pi * np.maximum(hz, 0.05)) ** 2
    warming_c = 5 * np.sin(2 * np.pi * seconds / 86_400)
    midspan_m = np.fft.irfft(twice_integrated) - 1e-3 * warming_c
    return pl.DataFrame(
        {
            "time": pl.Series(START_NS + np.arange(len(seconds)) * SECOND_NS // RATE_HZ).cast(
                pl.Datetime("ns", "UTC")
            ),
            **{f"Acc{number}": rng.normal(each, 2e-4) for number, each in enumerate(acceleration.T)},
            "Height": rng.normal(HEIGHT_M + midspan_m, 0.01),
            "Strain": rng.normal(300 - 1000 * midspan_m, 1),
            "Temperature": rng.normal(15 + warming_c, 0.05),
        }
    )


def fill_the_store(site: Site, table: pl.DataFrame) -> None:
    """With the samples, and with each accelerometer's readings standing in for its point's estimates."""
    store, series = Store(site), site.sensed_series
    for block in map(as_block, table.iter_slices(BATCH_ROWS)):
        value, zeros = block.values[:, :ACCELEROMETERS], (None,) * ACCELEROMETERS
        parts, caveats = {"filter": value}, np.zeros(value.shape, np.uint8)
        store.write_raw(site.sensors, block)
        store.write(
            Results((Estimates(block.time_ns, series, value, abs(value), parts, caveats, zeros, 1.0, ""),))
        )
        store.commit()


def without_a_model(folder: Path, hours: int) -> dict[str, Cost]:
    points = ["midspan", *(f"deck-{number}" for number in range(1, ACCELEROMETERS))]
    sensors = [_ACCELEROMETER.format(*each) for each in enumerate(points)] + [SURVEYED_GNSS, GAUGE, WEATHER]
    site, record = write_site(folder / "site", *sensors), folder / "record.csv"
    logged(hours).write_csv(record, float_precision=6)
    fill_the_store(site, logged(STORED_TIMES * hours))
    stored = f"a store of {STORED_TIMES} h"
    return {
        f"report, {stored}": cost("report", site.folder, "--out", folder / "report.html"),
        f"export, {stored}": cost("export", site.folder, "--out", folder / "exported"),
        f"backup, {stored}": cost("backup", site.folder, folder / "copy"),
        f"track, {stored}": cost("track", site.folder),
        "track, a CSV of 1 h": cost("track", write_site(folder / "untracked", *sensors).folder, record),
        "init --from, a CSV of 1 h": cost("init", folder / "drafted", "--from", record),
    } | {f"{name}, a CSV of 1 h": cost(name, site.folder, record) for name in ("zero", "train", "retrain")}


def of_sutong(folder: Path, times: int) -> dict[str, Cost]:
    site, record = folder / "site", folder / "record"
    sensors = record / "sensors"
    cost("init", site, "--example", "sutong")
    cost("simulate", site, "--scenario", "ambient", "--minutes", 10 * times, "--seed", 940, "--out", record)
    commands = {
        "inspect": ("inspect", sensors / "accelerometer.parquet"),
        "check": ("check", site, sensors),
        "report": ("report", site, sensors, "--out", folder / "report.html"),
        "replay --hindsight": ("replay", site, sensors, "--hindsight", "--out", folder / "hindsight"),
        "score": ("score", site, record, "--method", "filter", "--out", folder / "scores"),
        "identify": ("identify", site, sensors),
        "simulate --wind": ("simulate", site, "--wind", sensors, "--minutes", 1, "--out", folder / "windy"),
    }
    return {f"{name}, 10 min of Sutong": cost(*arguments) for name, arguments in commands.items()}


def of_a_small_bridge(folder: Path, times: int) -> dict[str, Cost]:
    """Sutong's FE solves would hide the reading."""
    folder.mkdir()
    shutil.copy(SMALL_BRIDGE, folder / "site.toml")
    cost("simulate", folder, "--scenario", "ambient", "--minutes", 15 * times, "--seed", 941, "--out", folder)
    return {"update, 15 min of a small bridge": cost("update", folder, folder / "sensors")}


def figures(folder: Path) -> Iterator[Figure]:
    with patch.dict(os.environ, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"), ThreadPoolExecutor(2) as pool:
        started = [
            [pool.submit(costs, folder / f"{costs.__name__}-{times}", times) for times in (10, 1)]
            for costs in (without_a_model, of_sutong, of_a_small_bridge)
        ]
        for long, short in ([each.result() for each in pair] for pair in started):
            for name in short:
                yield from growth(f"twin {name}, and ten times that", short[name], long[name])
