"""The one way to measure: a command in a process of its own, start-up included, or a call in this one."""

import compileall
import io
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.figures import Figure
from testbed.synthetic_site import ACCELEROMETER, SURVEYED_GNSS, record, saved, write_site

TWIN = Path(sys.executable).with_name("twin")
RELEASED = "97fdb57"  # the commit of release 0.1.0
RSS_PER_MB = 1e6 if sys.platform == "darwin" else 1e3

# A child's peak memory counts its parent's at the fork, so a small process stands between it and this one.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status)
"""
# It takes a site's folder and its records.
MONITOR_SCRIPT = """
import pathlib, sys, twin
site = twin.load_site(sys.argv[1])
recordings = twin.Recordings(site, [pathlib.Path(sys.argv[2])])
monitor = twin.Monitor(site, twin.load_predictors(site), recordings.fastest)
results = (monitor.feed(*blocks) for blocks in recordings.slices())
assert sum(len(each.outputs) + len(each.indicators) for each in results)
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.wall_s:.2f} s, {self.cpu_s:.2f} s of CPU, {self.peak_mb:.0f} MB"


def cost(*arguments: object) -> Cost:
    """Of a `twin` command."""
    return _metered(TWIN, *arguments)


def compile_the_loops(folder: Path) -> None:
    """Runs each kind of site, so that no timing includes what Numba does once after an install."""
    for example in ("sutong", "rail"):
        cost("demo", "--example", example, "--minutes", 1.5, "--speed", 1000, "--out", folder / example)
    site = write_site(folder / "no model", ACCELEROMETER, SURVEYED_GNSS).folder
    cost("replay", site, *saved(record(120), site), "--out", site / "out")


def released_cost(source: Path, *arguments: object) -> Cost:
    """Of a `twin` command as the last release ran it. `source` is what `released_source` gave."""
    return python_cost(
        f"import sys; sys.path[0] = {str(source)!r}; import twin.cli; twin.cli.main()", *arguments
    )


def released_source(folder: Path) -> Path:
    """Writes the source of the last release in a new folder, from this repository's history."""
    archive = subprocess.check_output(["git", "archive", RELEASED], cwd=Path(__file__).parents[1])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    compileall.compile_dir(folder, quiet=2)
    return folder


def beside_the_release(title: str, ours: Cost, released: Cost, at_least: float | None = None) -> Figure:
    detail = f"{ours}, against {released}"
    return Figure(
        f"{title}: times as fast as release 0.1.0", released.wall_s / ours.wall_s, at_least, detail=detail
    )


def pace(title: str, minutes: float, taken: Cost, at_least: float | None = None) -> Figure:
    name = f"{title}, {minutes:,g} min: times real time"
    return Figure(name, 60 * minutes / taken.wall_s, at_least, detail=str(taken), parts=taken._asdict())


def python_cost(script: str, *arguments: object) -> Cost:
    return _metered(sys.executable, "-c", script, *arguments)


def _metered(*command: object) -> Cost:
    words = list(map(str, command))
    done = subprocess.run([sys.executable, "-c", _METER, *words], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} failed: {done.stderr}")
    wall_s, cpu_s, rss = map(float, done.stdout.split())
    return Cost(wall_s, cpu_s, rss / RSS_PER_MB)


def growth(title: str, short: Cost, long: Cost, is_flat: bool = True) -> Iterator[Figure]:
    """`long` is for ten times the input. CPU time is compared, since other work changes it little."""
    for what, unit, form, small, large, most in (
        ("CPU time", "s", ".2f", short.cpu_s, long.cpu_s, 10),
        ("memory", "MB", ".0f", short.peak_mb, long.peak_mb, 1.25 if is_flat else None),
    ):
        detail, parts = f"{small:{form}} and {large:{form}} {unit}", {"short": small, "long": large}
        yield Figure(f"{title}: {what} grows", large / small, at_most=most, detail=detail, parts=parts)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
