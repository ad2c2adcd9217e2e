"""Spreads a topic's independent cases over the cores that the runner has given it."""

import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

CORES_VARIABLE = "TWIN_BENCHMARK_CORES"

Case, Outcome = TypeVar("Case"), TypeVar("Outcome")


def process_pool(processes: int, tasks_each: int | None = None) -> ProcessPoolExecutor:
    """The processes start afresh, since one that is forked beside polars' threads may hang."""
    spawn = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(processes, spawn, max_tasks_per_child=tasks_each)


def on_its_cores(function: Callable[[Case], Outcome], cases: Iterable[Case]) -> Iterator[Outcome]:
    """Yields the outcomes in the order of the cases. Outside the runner it uses one core."""
    if (cores := int(os.environ.get(CORES_VARIABLE, 1))) == 1:
        yield from map(function, cases)
        return
    with process_pool(cores) as pool:
        yield from pool.map(function, cases)
