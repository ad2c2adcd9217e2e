"""Identification beside pyOMA2 on simulated records.

pyOMA2 is installed in a scratch environment, or taken from the Python named by PYOMA2_PYTHON. Its modes are
the median of its stable poles around each true frequency, which it is told; ours are found unaided.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.figures import Figure
from fem.identification.automated_ssi import identify
from fem.identification.moments import WindowMoments
from fem.identification.subspace import poles, realise
from fem.modal import Floats
from testbed.ambient_vibration import Vibration, vibration

PYOMA2 = "pyOMA-2==1.4.3"
CHANNELS, RATE_HZ, DEPTH, ORDER = 14, 10.0, 25, 60
SEEDS = range(2000, 2010)


def pyoma2_python(folder: Path) -> str | None:
    if named := os.environ.get("PYOMA2_PYTHON"):
        return named
    uv, scratch = [sys.executable, "-m", "uv", "-q"], folder / "pyoma2"
    for step in (["venv", "-p", sys.executable, scratch], ["pip", "install", "-p", scratch, PYOMA2]):
        if (done := subprocess.run([*uv, *step], capture_output=True, text=True)).returncode:
            print(f"Skipping pyOMA2, which cannot be installed: {done.stderr.strip()[-200:]}")
            return None
    return str(scratch / "bin" / "python")


def errors(record: Vibration, frequency_hz: Floats, damping: Floats) -> Floats:
    """(2, modes): the relative error in frequency and damping. NaN for a mode that was not found."""
    found = np.full((2, len(record.frequency_hz)), np.nan)
    for index, true_hz in enumerate(record.frequency_hz):
        if (near := np.abs(frequency_hz / true_hz - 1) < 0.03).any():
            found[:, index] = np.median(frequency_hz[near]), np.median(damping[near])
    return found / [record.frequency_hz, record.damping_ratio] - 1


def at_equal_settings_s(record: Vibration) -> float:
    """One rate, and every second order up to the highest, each with its uncertainty."""
    start = time.process_time()
    moments = WindowMoments(CHANNELS, 2 * DEPTH)
    moments.add(record.rows)
    model = realise(moments.covariance(), moments.effective_windows, RATE_HZ)
    assert model
    for order in range(2, ORDER + 1, 2):
        poles(model, order, (0, RATE_HZ / 2), 0.2)
    return time.process_time() - start


def beside_pyoma2(folder: Path, python: str) -> Iterator[Figure]:
    records = [vibration(seed, CHANNELS, 3600, RATE_HZ) for seed in SEEDS]
    given, answer = folder / "records.npz", folder / "answer.npz"
    np.savez(given, rows=[record.rows for record in records], rate_hz=RATE_HZ, depth=DEPTH, order=ORDER)
    child = Path(__file__).with_name("pyoma2_child.py")
    subprocess.run([python, "-P", child, given, answer], check=True, capture_output=True)
    theirs = np.load(answer)

    seconds, our_errors, their_errors = [], [], []
    for number, record in enumerate(records):
        start = time.process_time()
        modes = identify(lambda rows=record.rows: [rows], RATE_HZ, depth=DEPTH).modes
        seconds.append(time.process_time() - start)
        our_errors.append(errors(record, *np.transpose([(m.frequency_hz, m.damping_ratio) for m in modes])))
        stable = theirs["stable"][number]
        their_errors.append(
            errors(record, *(theirs[key][number][stable] for key in ("frequency_hz", "damping_ratio")))
        )

    name, equal_s = (
        "identify, 1 h of 14 channels",
        np.median([at_equal_settings_s(record) for record in records]),
    )
    with_s, without_s = float(theirs["seconds_with_uncertainty"]), np.median(theirs["seconds"])
    yield Figure(f"{name}: CPU s at pyOMA2's settings", equal_s)
    yield Figure(f"{name}: times as fast as pyOMA2, both with uncertainty", with_s / equal_s, at_least=2)
    yield Figure(f"{name}: times as fast as pyOMA2 without its uncertainty", without_s / equal_s, at_least=2)
    yield Figure(f"{name}: CPU s over all octaves, with modes picked", np.median(seconds))
    yield Figure(
        f"{name}: that, times as fast as pyOMA2 with uncertainty", with_s / np.median(seconds), at_least=2
    )
    ours, pyoma2 = np.hstack(our_errors), np.hstack(their_errors)
    both = ~np.isnan(ours[0] + pyoma2[0])
    yield Figure(
        f"{name}: modes missed, against pyOMA2's", np.isnan(ours[0]).sum(), at_most=np.isnan(pyoma2[0]).sum()
    )
    for row, quantity in enumerate(("frequency", "damping")):
        our_rms, pyoma2_rms = (100 * np.sqrt(np.mean(error[row, both] ** 2)) for error in (ours, pyoma2))
        title = f"{name}: RMS {quantity} error against pyOMA2's, %"
        yield Figure(title, our_rms, at_most=pyoma2_rms, parts={"pyoma2": pyoma2_rms})


def figures(folder: Path) -> Iterator[Figure]:
    if python := pyoma2_python(folder):
        yield from beside_pyoma2(folder, python)
