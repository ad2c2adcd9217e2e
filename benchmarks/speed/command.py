"""The short commands, the other kinds of site, and the Python API, each in a process of its own."""

import os
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from benchmarks.figures import Figure
from benchmarks.timing import MONITOR_SCRIPT, Cost, cost, pace, python_cost
from testbed.synthetic_site import ACCELEROMETER, SURVEYED_GNSS, record, write_site

MINUTES = (2, 20)


def _taken(title: str, taken: Cost) -> Figure:
    return Figure(f"{title}: s", taken.wall_s, detail=str(taken))


def figures(folder: Path) -> Iterator[Figure]:
    sutong, out = folder / "sutong", folder / "out"
    yield _taken("twin init --example sutong", cost("init", sutong, "--example", "sutong"))
    for command in ("check", "versions list", "gauges"):
        yield _taken(f"twin {command}, Sutong", cost(*command.split(), sutong))
    with patch.dict(os.environ, TWIN_INFLUX_URL="https://influx.example"):  # only written into the files
        yield _taken("twin grafana write, Sutong", cost("grafana", "write", sutong, "--out", out))

    cost("init", versioned := folder / "versioned", "--example", "sutong")
    yield _taken("twin accept, Sutong", cost("accept", versioned, "--by", "bench"))  # it makes version 2
    for command, *versions in map(
        str.split, ("history", "compare 1", "rollback", "promote 2", "pin", "unpin")
    ):
        yield _taken(f"twin versions {command}, Sutong", cost("versions", command, versioned, *versions))

    cost("init", site := folder / "forth", "--example", "forth")
    for minutes in MINUTES:
        simulated = cost("simulate", site, "--minutes", minutes, "--seed", 950 + minutes, "--out", out)
        yield pace("twin simulate, Forth", minutes, simulated)
        yield pace(
            "twin replay, Forth", minutes, cost("replay", site, out / "sensors", "--out", site / "out")
        )

    site, path = write_site(folder / "plain", ACCELEROMETER, SURVEYED_GNSS).folder, folder / "record.csv"
    for minutes in (6, 60):
        record(60 * minutes, seed=minutes).write_csv(path, float_precision=6)
        yield pace("twin replay, a point with no model", minutes, cost("replay", site, path, "--out", out))
        yield pace("Python's Monitor, the same point", minutes, python_cost(MONITOR_SCRIPT, site, path))
