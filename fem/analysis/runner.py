"""Runs OpenSees in a child process, because it keeps global state and can crash or hang."""

import os
import subprocess
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fem.errors import StructureError

Arrays = dict[str, NDArray[Any]]

TIME_LIMIT_S = 300.0
_STDERR_TAIL_BYTES = 100_000
_MPI_PREFIXES = ("PMI_", "MPIR_CVAR_", "MPICH_")
# MPICH takes the first free port of the range, which lies above those that a busy Linux machine uses up.
_MPI_SETTINGS = {"MPIR_CVAR_CH3_INTERFACE_HOSTNAME": "127.0.0.1", "MPIR_CVAR_CH3_PORT_RANGE": "61000:65535"}


class TimeLimit(StructureError):
    """The child was ended because it ran too long."""


def has_opensees() -> bool:
    return find_spec("openseespy") is not None


def scratch_folder() -> TemporaryDirectory[str]:
    """A folder for a child process. On Windows its files may stay locked for a moment after it has ended."""
    return TemporaryDirectory(prefix="bridgetwin-", ignore_cleanup_errors=True)


def run_child(program: Path, problem: Mapping[str, Any], time_limit_s: float = TIME_LIMIT_S) -> Arrays:
    """Runs `program PROBLEM.npz ANSWER.npz` where it can import OpenSees, and gives the answer's arrays."""
    with scratch_folder() as folder:
        problem_path = Path(folder, "problem.npz")
        answer_path = Path(folder, "answer.npz")
        np.savez(problem_path, **problem)
        _run(program, problem_path, answer_path, time_limit_s)
        with np.load(answer_path) as stored:
            return dict(stored)


def _run(program: Path, problem_path: Path, answer_path: Path, time_limit_s: float) -> None:
    """Runs the child program, and raises a `StructureError` with its reason if it gives no answer."""
    if not has_opensees():
        raise StructureError("this needs OpenSees: pip install 'bridgetwin[fem]'")
    # Into a file, not a pipe, so that a child that prints without end cannot fill this process's memory.
    with answer_path.with_name("stderr").open("w+b") as printed:
        try:
            status = subprocess.run(
                [sys.executable, "-P", program, problem_path, answer_path],
                env=_child_environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=printed,
                timeout=time_limit_s,
            ).returncode
        except subprocess.TimeoutExpired:
            raise TimeLimit(
                f"OpenSees did not finish in {time_limit_s:g} s; use fewer nodes or fewer modes"
            ) from None
        # On some errors OpenSees exits with status 0.
        if status != 0 or not answer_path.exists():
            printed.seek(max(0, printed.tell() - _STDERR_TAIL_BYTES))
            reason = _last_error_line(printed.read().decode(errors="replace"))
            raise StructureError(f"OpenSees stopped with status {status}: {reason}")


def _child_environment() -> dict[str, str]:
    """The environment in which the Linux wheel of OpenSees starts reliably.

    The wheel ships its own BLAS, but does not look there. It also starts MPICH on import, which aborts if it
    cannot look up this machine's name, get a port, or reach a launcher that the environment names.
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_MPI_PREFIXES)}
    environment |= _MPI_SETTINGS
    if (wheel := find_spec("openseespylinux")) and wheel.origin:
        folders = [str(Path(wheel.origin).with_name("lib")), environment.get("LD_LIBRARY_PATH")]
        environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    return environment


def _last_error_line(stderr: str) -> str:
    """Returns the last line of output, other than those that OpenSees prints whatever has happened."""
    routine = ("Process 0 Terminating", "WARNING ZeroLength::setDomain", ":", "system msg for write_line")
    lines = [line for line in stderr.splitlines() if line.strip() and not line.startswith(routine)]
    return " ".join(lines[-1:]) or "it gave no reason"
