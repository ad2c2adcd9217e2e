"""The demo, simulation and replay, timed as a user runs them, start-up included, beside the last release."""

import os
import subprocess
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.speed import published
from benchmarks.timing import (
    MONITOR_SCRIPT,
    TWIN,
    beside_the_release,
    cost,
    pace,
    python_cost,
    released_cost,
    released_source,
)

# For each length in minutes: the least speed as a multiple of the last release's, and how often it is run.
Records = Mapping[float, tuple[float | None, int]]
SUTONG_RECORDS: Records = {1: (None, 3), 10: (1.5, 3), 60: (2, 1), 600: (None, 1)}
LONGEST_COMPARED_MINUTES = 60


def first_displacement_s(folder: Path) -> float:
    """The first run in a folder also compiles the monitor's loops, as the first after an install does."""
    start, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": str(folder / "compiled")}
    command = [TWIN, "demo", "--out", folder / "out"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as demo:
        assert demo.stdout
        next(line for line in demo.stdout if "displacement" in line)
        demo.terminate()
        return time.perf_counter() - start


def figures(folder: Path, records: Records = SUTONG_RECORDS) -> Iterator[Figure]:
    yield Figure("twin --help, s", min(cost("--help").wall_s for _ in range(3)), at_most=0.3)
    for run in ("after an install", "run again"):
        yield Figure(
            f"twin demo, {run}: first displacement, s", first_displacement_s(folder / "demo"), at_most=15
        )
    site, record, out = folder / "sutong", folder / "record", folder / "out"
    source, old_site, sensors = released_source(folder / "released"), folder / "old", record / "sensors"
    cost("init", site, "--example", "sutong")
    released_cost(source, "init", old_site, "--example", "sutong")
    in_torch = published.times_real_time("cpu")
    yield Figure("Published set-up in torch, on the CPU: times real time", in_torch)
    for minutes, (at_least, runs) in records.items():
        simulated = cost("simulate", site, "--minutes", minutes, "--seed", 900 + minutes, "--out", record)
        yield pace("twin simulate, Sutong", minutes, simulated)
        replayed = min(cost("replay", site, sensors, "--out", out) for _ in range(runs))
        yield pace("twin replay, Sutong", minutes, replayed)
        name = f"twin replay, Sutong, {minutes} min"
        yield Figure(f"{name}: peak memory, MB", replayed.peak_mb, at_most=1000)
        if at_least:
            times = 60 * minutes / replayed.wall_s / in_torch
            yield Figure(f"{name}: times the published set-up's speed", times, at_least=50)
        if minutes <= LONGEST_COMPARED_MINUTES:
            yield pace("Python's Monitor, Sutong", minutes, python_cost(MONITOR_SCRIPT, site, sensors))
            released = min(
                released_cost(source, "replay", old_site, sensors, "--out", out) for _ in range(runs)
            )
            yield beside_the_release(name, replayed, released, at_least)
