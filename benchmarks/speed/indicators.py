"""The commands for vehicles, cables and bearings, on a record and on one ten times as long."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.figures import Figure
from benchmarks.timing import MONITOR_SCRIPT, Cost, cost, growth, python_cost
from streams.block import SECOND_NS, Times
from streams.times import iso
from testbed import moving_axles, sliding_bearing
from testbed.stay_cable import Stay
from testbed.synthetic_site import START_NS, write_site

_CABLE_HZ, _HEADWAY_S = 50, 20
_DETAIL = '[[detail]]\nname = "weld"\nat = [18, 0, -1.0]\ncategory_mpa = 71\n'


def replayed(title: str, site: Path, record: Path) -> dict[str, Cost]:
    return {
        f"twin replay, {title}": cost("replay", site, record, "--out", site / "out"),
        f"Python's Monitor, {title}": python_cost(MONITOR_SCRIPT, site, record),
    }


def saved(path: Path, time_ns: Times, **columns: object) -> Path:
    pl.DataFrame({"time": pl.Series(time_ns).cast(pl.Datetime("ns", "UTC")), **columns}).write_parquet(path)
    return path


def of_vehicles(folder: Path, times: int) -> dict[str, Cost]:
    site, rng, length_s = (
        moving_axles.write_site(folder, _DETAIL).folder,
        np.random.default_rng(5),
        180 * times,
    )
    lorries = [
        moving_axles.Vehicle(at_s, rng.uniform(15, 25), rng.uniform(20, 44))
        for at_s in range(_HEADWAY_S, length_s, _HEADWAY_S)
    ]
    moving_axles.readings(lorries, length_s).write_parquet(record := folder / "record.parquet")
    first, empty, loaded, end = (
        iso(moving_axles.START_NS + s * SECOND_NS) for s in (_HEADWAY_S + 1, 0, 15, 30)
    )
    (steps := folder / "steps.csv").write_text(
        f"step,start,end,tonnes,x_m,y_m\nempty,{empty},{loaded},0,15,0\nlorry,{loaded},{end},30,15,0\n",
        "utf-8",
    )
    title = "3 min of lorries"
    return replayed(f"{title} weighed", site, record) | {
        f"twin load-test, {title}": cost(
            "load-test", site, record, "--steps", steps, "--out", folder / "test"
        ),
        f"twin calibrate, {title}": cost(
            "calibrate", site, record, "--tonnes", lorries[0].tonnes, "--at", first
        ),
    }


def of_a_cable(folder: Path, times: int) -> dict[str, Cost]:
    stay = Stay.draw(5, 150)
    site, values = write_site(folder, stay.tables()).folder, stay.record(5, 1800 * times, _CABLE_HZ)
    time_ns = START_NS + np.arange(len(values)) * (SECOND_NS // _CABLE_HZ)
    return replayed("30 min of a stay cable", site, saved(folder / "record.parquet", time_ns, stay=values))


def of_a_bearing(folder: Path, times: int) -> dict[str, Cost]:
    site, block = (
        write_site(folder, sliding_bearing.TABLES).folder,
        sliding_bearing.bearing_record(5, 14 * times).block,
    )
    slide_m, air_c = block.values.T
    record = saved(folder / "record.parquet", block.time_ns, Slide=1000 * slide_m, Air=air_c)
    return replayed("14 days of a bearing", site, record)


def figures(folder: Path) -> Iterator[Figure]:
    for costs in (of_vehicles, of_a_cable, of_a_bearing):
        short, long = (costs(folder / f"{costs.__name__}-{times}", times) for times in (1, 10))
        for name in short:
            yield from growth(f"{name}, and ten times that", short[name], long[name], is_flat=False)
