"""Clock faults, planted in simulated records of one point: how well each is found and corrected."""

import tomllib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import fftconvolve

from benchmarks.figures import Figure
from streams.block import SECOND_NS, Floats, Times
from streams.timing import jitter
from streams.timing.spikes import LOOKAHEAD_NS
from twin.config.clock import Clock
from twin.config.site_file import load_site
from twin.jobs.check import check
from twin.quality.colocated_sensors import ClockOffset

START_NS = 1_717_200_000 * SECOND_NS
DAY_S = 86_400
SITE = """name = "clocks"
[[sensor]]
name = "gnss"
kind = "gnss"
point = "midspan"
unit = "m"
columns = { z = "height" }
zero = 0
[[sensor]]
name = "acc"
kind = "accelerometer"
point = "midspan"
unit = "m/s2"
columns = { z = "acc" }
"""
_RATE_HZ = 20
_MODES = {0.19: 0.02, 0.22: 0.01, 0.42: 0.005}  # Hz, and RMS in m: a long span in ordinary weather


def random_vibration(seconds: float, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Displacement and acceleration at 20 Hz, of modes with 1 % damping."""
    rows, ringing_s = round(seconds * _RATE_HZ), np.arange(400 * _RATE_HZ) / _RATE_HZ
    position_m = np.zeros(rows + 2)
    for frequency_hz, size_m in _MODES.items():
        phase = 2 * np.pi * frequency_hz * ringing_s
        response = np.exp(-0.01 * phase) * np.sin(phase)
        pushes = rng.normal(size=rows + len(response) + 1)
        position_m += fftconvolve(pushes, size_m * response / np.linalg.norm(response), "valid")
    return position_m[1:-1], np.diff(position_m, 2) * _RATE_HZ**2


def write_records(folder: Path, seconds: float, late_s: float, ppm: float, seed: int) -> tuple[Times, Times]:
    """Writes a site and its two loggers' files. Returns the accelerometer's stamps, and their true times."""
    rng = np.random.default_rng(seed)
    position_m, acceleration = random_vibration(seconds, rng)
    since_ns = np.arange(len(position_m)) * (SECOND_NS // _RATE_HZ)
    stamp_ns = START_NS + np.rint(since_ns * (1 + ppm / 1e6) + late_s * SECOND_NS).astype(np.int64)
    (folder / "records").mkdir(parents=True, exist_ok=True)
    (folder / "site.toml").write_text(SITE)
    for name, time_ns, values, noise in (
        ("acc", stamp_ns, acceleration + 0.02, 0.001),
        ("height", START_NS + since_ns[::2], position_m[::2], 0.01),
    ):
        time = pl.Series(time_ns).cast(pl.Datetime("ns", "UTC"))
        table = pl.DataFrame({"time": time, name: rng.normal(values, noise)})
        table.write_parquet(folder / "records" / f"{name}.parquet")
    return stamp_ns, START_NS + since_ns


def reported(folder: Path) -> ClockOffset:
    (offset,) = check(load_site(folder), [folder / "records"]).clocks
    return offset


def error_with_the_setting_s(folder: Path, seconds: float, ppm: float) -> float:
    """The worst error of stamps that are counted off a fast clock, with what `twin check` says to set."""
    stamp_ns, true_ns = write_records(folder, seconds, late_s=0, ppm=ppm, seed=1)
    clock = Clock.model_validate(tomllib.loads(reported(folder).setting or "clock = {}")["clock"])
    return float(np.abs(clock.true_ns(stamp_ns) - true_ns).max()) / SECOND_NS


def errors_of_steadied_s(seconds: float, rate_hz: float, ppm: float, jitter_s: float) -> Floats:
    """The error left in each stamp of a fast clock, which a computer stamps with jitter."""
    true_ns = np.arange(round(seconds * rate_hz)) * SECOND_NS / (rate_hz * (1 + ppm / 1e6))
    stamp_ns = np.random.default_rng(0).normal(true_ns, jitter_s * SECOND_NS).astype(np.int64)
    return (jitter.dejitter(START_NS + np.sort(stamp_ns), LOOKAHEAD_NS) - START_NS - true_ns) / SECOND_NS


def figures(folder: Path) -> Iterator[Figure]:
    errors_s = []
    for seed in range(10):
        write_records(folder / "offset", 600, late_s=0.3, ppm=0, seed=seed)
        errors_s.append(abs(reported(folder / "offset").late_s - 0.3))
    yield Figure(
        "An offset of 0.3 s, worst error in ten 10-minute records, ms", 1e3 * max(errors_s), at_most=20
    )
    left_s = errors_of_steadied_s(DAY_S, rate_hz=100, ppm=100, jitter_s=0.002)[-360_000:]
    name = "100 Hz, 100 ppm fast, stamped with 2 ms of jitter"
    yield Figure(f"{name}: worst error in the 24th hour, ms", 1e3 * np.abs(left_s).max(), at_most=10)
    yield Figure(f"{name}: RMS error in the 24th hour, ms", 1e3 * float(np.sqrt(np.mean(left_s**2))))
    worst_s = error_with_the_setting_s(folder / "drift", DAY_S, ppm=100)
    yield Figure(
        "Stamps 100 ppm fast, with check's setting: worst error in a day, ms", 1e3 * worst_s, at_most=10
    )
