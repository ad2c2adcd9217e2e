"""Every command that reads a record, on one and on one ten times as long: time linear, and memory flat.

The site has no model: eight accelerometers, a GNSS receiver, a gauge and a thermometer in one CSV at 10 Hz.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.figures import Figure
from benchmarks.meter import Cost, cost
from benchmarks.vibration import vibration
from streams.block import SECOND_NS
from tests.twin.made_up_site import GAUGE, HEIGHT_M, START_NS, SURVEYED_GNSS, WEATHER, as_block, write_site
from twin.results import Estimates, Results
from twin.site import Site
from twin.store import Store

HOURS, RATE_HZ, ACCELEROMETERS = 1, 10, 8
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
    store, series = Store(site), site.series(with_model=False)
    for block in map(as_block, table.iter_slices(BATCH_ROWS)):
        value, zeros = block.values[:, :ACCELEROMETERS], (None,) * ACCELEROMETERS
        parts, caveats = {"filter": value}, np.zeros(value.shape, np.uint8)
        store.write_raw(site.sensors, block)
        store.write(
            Results((Estimates(block.time_ns, series, value, abs(value), parts, caveats, zeros, 1.0, ""),))
        )
        store.commit()


def costs(folder: Path, hours: int) -> dict[str, Cost]:
    points = ["midspan", *(f"deck-{number}" for number in range(1, ACCELEROMETERS))]
    sensors = [_ACCELEROMETER.format(*each) for each in enumerate(points)] + [SURVEYED_GNSS, GAUGE, WEATHER]
    site, record = write_site(folder / "site", *sensors), folder / "record.csv"
    logged(hours).write_csv(record, float_precision=6)
    fill_the_store(site, logged(STORED_TIMES * hours))
    commands = {
        "inspect": ("inspect", record),
        "check": ("check", site.folder, record),
        "replay": ("replay", site.folder, record, "--out", folder / "replayed"),
        "report, of a file": ("report", site.folder, record, "--out", folder / "report.html"),
        "report, of the store": ("report", site.folder, "--out", folder / "report.html"),
        "export, of the store": ("export", site.folder, "--out", folder / "exported"),
        "identify": ("identify", site.folder, record),
        "track": ("track", site.folder, record),
        "zero": ("zero", site.folder, record),
        "train": ("train", site.folder, record),
        "retrain": ("retrain", site.folder, record),
    }
    return {name: cost(*arguments) for name, arguments in commands.items()}


def figures(folder: Path) -> Iterator[Figure]:
    short, long = (costs(folder / str(hours), hours) for hours in (HOURS, 10 * HOURS))
    for name in short:
        (_, short_s, short_mb), (_, long_s, long_mb) = short[name], long[name]
        hours = HOURS * (STORED_TIMES if name.endswith("store") else 1)
        title = f"twin {name}, {hours} h and {10 * hours} h"
        yield Figure(f"{title}: CPU {short_s:.1f} and {long_s:.1f} s, ratio", long_s / short_s, at_most=10)
        yield Figure(f"{title}: {short_mb:.0f} and {long_mb:.0f} MB, ratio", long_mb / short_mb, at_most=1.25)
