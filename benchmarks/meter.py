"""The one way to measure: a command in a process of its own, start-up included, or a call in this one."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

TWIN = Path(sys.executable).with_name("twin")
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


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def cost(*arguments: object) -> Cost:
    """Of a `twin` command."""
    return _metered(TWIN, *arguments)


def python_cost(script: str, *arguments: object) -> Cost:
    return _metered(sys.executable, "-c", script, *arguments)


def _metered(*command: object) -> Cost:
    words = list(map(str, command))
    done = subprocess.run([sys.executable, "-c", _METER, *words], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} failed: {done.stderr}")
    wall_s, cpu_s, rss = map(float, done.stdout.split())
    return Cost(wall_s, cpu_s, rss / RSS_PER_MB)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
