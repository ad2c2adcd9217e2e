"""The demo, simulation and replay, timed as a user runs them, start-up included, beside the last release."""

import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.timing import TWIN, beside_the_release, cost, pace, released_cost, released_source

# For each length in minutes: the least speed as a multiple of the last release's, and how often it is run.
SUTONG_RECORDS = {1: (None, 3), 10: (1.5, 3), 60: (2, 1)}
LONGEST_MINUTES = 600


def first_displacement_s(folder: Path) -> float:
    start = time.perf_counter()
    with subprocess.Popen([TWIN, "demo", "--out", folder], stdout=subprocess.PIPE, text=True) as demo:
        assert demo.stdout
        next(line for line in demo.stdout if "displacement" in line)
        demo.terminate()
        return time.perf_counter() - start


def figures(folder: Path) -> Iterator[Figure]:
    yield Figure("twin --help, s", min(cost("--help").wall_s for _ in range(3)), at_most=0.3)
    yield Figure("twin demo: first displacement, s", first_displacement_s(folder / "demo"), at_most=15)
    site, record, out = folder / "sutong", folder / "record", folder / "out"
    source, old_site, sensors = released_source(folder / "released"), folder / "old", record / "sensors"
    cost("init", site, "--example", "sutong")
    released_cost(source, "init", old_site, "--example", "sutong")
    for minutes in (*SUTONG_RECORDS, LONGEST_MINUTES):
        at_least, runs = SUTONG_RECORDS.get(minutes, (None, 1))
        simulated = cost("simulate", site, "--minutes", minutes, "--seed", 900 + minutes, "--out", record)
        yield pace("twin simulate, Sutong", minutes, simulated)
        replayed = min(cost("replay", site, sensors, "--out", out) for _ in range(runs))
        yield pace("twin replay, Sutong", minutes, replayed)
        name = f"twin replay, Sutong, {minutes} min"
        yield Figure(f"{name}: peak memory, MB", replayed.peak_mb, at_most=1000)
        if minutes in SUTONG_RECORDS:
            released = min(
                released_cost(source, "replay", old_site, sensors, "--out", out) for _ in range(runs)
            )
            yield beside_the_release(name, replayed, released, at_least)
