"""The published MHA-BiLSTM set-up in torch, on the CPU and on any GPU. `replay` holds the product against it.

A network's speed does not depend on its weights, so these are untrained.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.figures import Figure
from models.evaluation.published.mha_bilstm import FULL_BUDGET, PRESETS, RATE_HZ, STRIDE, WINDOW, untrained
from models.predictors.runtime import Device
from models.training.loop import fit

ACCELEROMETERS, POINTS, DIRECTIONS = 14, 22, 3
TIMED = {"cpu": (20, 4), "cuda": (600, 200)}  # seconds of data, and training steps


def seconds(work: Callable[[], object], warm_up: Callable[[], object]) -> float:
    warm_up()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def motion(record_s: float) -> tuple[np.ndarray, np.ndarray]:
    """One direction's accelerations, and the ends of its windows."""
    acceleration = np.random.default_rng(0).standard_normal(
        (round(record_s * RATE_HZ) + WINDOW, ACCELEROMETERS)
    )
    return acceleration, np.arange(WINDOW, len(acceleration), STRIDE)


def times_real_time(device: Device) -> float:
    """From arrays in memory to arrays in memory, in batches."""
    record_s = TIMED[device][0]
    acceleration, ends = motion(record_s)
    networks = [untrained(PRESETS["mha-bilstm"], ACCELEROMETERS, POINTS, device) for _ in range(DIRECTIONS)]

    def predict(windows: int) -> list[np.ndarray]:
        return [network(acceleration, ends[:windows]) for network in networks]

    return record_s / seconds(partial(predict, len(ends)), partial(predict, len(ends) // 10))


def training_step_s(device: Device) -> float:
    acceleration, ends = motion(20)
    direction = untrained(PRESETS["mha-bilstm"], ACCELEROMETERS, POINTS, device)
    windows, target = direction.windows([acceleration], ends), torch.randn(len(ends), POINTS)

    def train(steps: int) -> None:
        budget = replace(FULL_BUDGET, steps=steps, checks=1, device=device)
        fit(direction.network, windows, target, ends == ends[0], budget)

    steps = TIMED[device][1]
    return seconds(partial(train, steps), partial(train, 2)) / steps


def figures(folder: Path) -> Iterator[Figure]:
    names: dict[Device, str] = {"cpu": f"{torch.get_num_threads()} CPU threads"}
    if torch.cuda.is_available():
        names["cuda"] = torch.cuda.get_device_name()
    for device, name in names.items():
        yield Figure(f"Published set-up in torch, {name}: times real time", times_real_time(device))
        yield Figure(
            f"Published set-up in torch, {name}: a training step of {FULL_BUDGET.batch} windows, ms",
            1000 * training_step_s(device),
        )
