"""The demo, simulation and replay, timed as a user runs them, start-up included."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure

TWIN = Path(sys.executable).with_name("twin")
RECORD_MINUTES = (10, 60, 600)


def run(*arguments: object) -> tuple[float, float]:
    """The command's wall time in seconds, and its peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [TWIN, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"twin {arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def first_displacement_s(folder: Path) -> float:
    start = time.perf_counter()
    with subprocess.Popen([TWIN, "demo", "--out", folder], stdout=subprocess.PIPE, text=True) as demo:
        assert demo.stdout
        next(line for line in demo.stdout if "displacement" in line)
        demo.terminate()
        return time.perf_counter() - start


def figures(folder: Path) -> Iterator[Figure]:
    yield Figure("twin --help, s", min(run("--help")[0] for _ in range(3)))
    yield Figure("twin demo: first displacement, s", first_displacement_s(folder / "demo"), at_most=15)
    site = folder / "sutong"
    run("init", site, "--example", "sutong")
    for minutes in RECORD_MINUTES:
        record = folder / "record"
        seconds, _ = run("simulate", site, "--minutes", minutes, "--seed", 900 + minutes, "--out", record)
        yield Figure(f"twin simulate, Sutong, {minutes} min: times real time", 60 * minutes / seconds)
        seconds, memory_mb = run("replay", site, record / "sensors", "--out", folder / "out")
        yield Figure(
            f"twin replay, Sutong, {minutes} min: times real time", 60 * minutes / seconds, at_least=100
        )
        yield Figure(f"twin replay, Sutong, {minutes} min: peak memory, MB", memory_mb, at_most=1000)
