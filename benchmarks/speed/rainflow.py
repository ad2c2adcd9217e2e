"""The speed of rainflow counting, beside whichever of three libraries are installed.

`pip install typhoon-rainflow pylife rainflow` brings them. They are in Rust, Cython and Python.
"""

import importlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from benchmarks.figures import Figure
from models.fatigue.damage import CycleCount

SAMPLES = 2_000_000


def _typhoon(module, blocks: list[np.ndarray]) -> None:
    residue = None
    for block in blocks:  # It is given classes 1 % of the signal wide, without which it is slower.
        _, residue = module.rainflow(block.astype(np.float32), last_peaks=residue, bin_size=1e-6)


def _pylife(module, blocks: list[np.ndarray]) -> None:
    detector = module.FourPointDetector(recorder=module.LoopValueRecorder())
    for block in blocks:
        detector.process(block)


def _rainflow(module, blocks: list[np.ndarray]) -> None:
    list(module.extract_cycles(np.concatenate(blocks).tolist()))


def _own(blocks: list[np.ndarray]) -> None:
    count = CycleCount()
    for block in blocks:
        count.add(block)


def _rate(count: Callable[..., None], *arguments: object) -> float:
    """Millions of samples in a second of processor time, at the best of three runs."""
    taken_s = []
    for _ in range(3):
        start_s = time.process_time()
        count(*arguments)
        taken_s.append(time.process_time() - start_s)
    return SAMPLES / min(taken_s) / 1e6


def figures(folder: Path) -> Iterator[Figure]:
    libraries = {}
    for name, count in (("typhoon", _typhoon), ("pylife.stress.rainflow", _pylife), ("rainflow", _rainflow)):
        try:
            libraries[name] = count, importlib.import_module(name)
        except ImportError:
            print(f"{name} is not installed")
    noise = 1e-6 * np.random.default_rng(0).normal(size=SAMPLES)
    signals = {"white noise": 20 * noise, "a noisy resonance": lfilter([1], [1, -1.97, 0.995], noise) + noise}
    for signal, strain in signals.items():
        for size in (SAMPLES, 10_000):
            blocks = np.split(strain, SAMPLES // size)
            rates = {name: _rate(*library, blocks) for name, library in libraries.items()}
            yield Figure(
                f"Rainflow, {signal}, in blocks of {size:,}: million samples a second",
                _rate(_own, blocks),
                at_least=max(rates.values(), default=None),
                detail=", ".join(f"{name} {rate:.1f}" for name, rate in rates.items()),
                parts=rates,
            )
