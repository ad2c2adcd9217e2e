"""Runs exported predictors in ONNX Runtime, on the device that was asked for."""

import io
from contextlib import redirect_stdout
from functools import cache
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from models.arrays import Floats
from models.errors import PredictorError

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

Device = Literal["auto", "cpu", "cuda"]

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# TF32 keeps three digits, which is millimetres in a storm, and would make replay depend on the machine.
_FULL_PRECISION = {"use_tf32": "0"}


class Network:
    """One ONNX graph, whose inputs and outputs all have the batch as their first axis.

    `device` is where it really runs. "auto" takes CUDA if that works, and "cuda" fails if it does not.
    """

    def __init__(self, onnx: bytes, device: Device = "cpu") -> None:
        self._session = _cpu_session(onnx)  # first, so that a damaged file is never blamed on the GPU
        self.device: Device = "cpu"
        if device != "cpu":
            try:
                self._session, self.device = _cuda_session(onnx), "cuda"
            except _NoCuda as reason:
                if device == "cuda":
                    raise PredictorError(
                        f'device = "cuda" was asked for, but {reason}. Install as '
                        'docs/how-to/deployment.md says, or set device = "auto" under [estimate] '
                        "in site.toml."
                    ) from reason
        self._names = [node.name for node in self._session.get_inputs()]

    def __call__(self, *inputs: ArrayLike) -> list[Floats]:
        """Runs the graph in single precision, and returns its outputs in double precision."""
        feed = {name: np.asarray(array, np.float32) for name, array in zip(self._names, inputs, strict=True)}
        return [output.astype(np.float64) for output in self._session.run(None, feed)]


class _NoCuda(Exception):
    """CUDA cannot be used. The message says why, as a clause."""


def _cpu_session(onnx: bytes) -> "InferenceSession":
    try:
        return _session(onnx, [_CPU])
    except Exception as error:  # its errors share no narrower base
        raise PredictorError(f"a predictor is not valid ONNX ({error}). Train it again.") from error


def _cuda_session(onnx: bytes) -> "InferenceSession":
    import onnxruntime

    if _CUDA not in onnxruntime.get_available_providers():
        raise _NoCuda("the ONNX Runtime in use is the CPU build, not onnxruntime-gpu")
    load_error = _load_cuda_libraries()
    try:
        session = _session(onnx, [(_CUDA, _FULL_PRECISION), _CPU])
    except Exception as error:
        raise _NoCuda(f"CUDA did not start ({_in_one_line(error)})") from error
    # The GPU build lists CUDA whether or not it works, and goes on without it if a library is missing.
    if _CUDA not in session.get_providers():
        raise _NoCuda(f"ONNX Runtime fell back to the CPU ({load_error or 'no GPU or driver answered'})")
    # A card that the build has no kernels for fails only when the graph is run.
    shapes = {
        node.name: [size if isinstance(size, int) else 1 for size in node.shape]
        for node in session.get_inputs()
    }
    try:
        session.run(None, {name: np.zeros(shape, np.float32) for name, shape in shapes.items()})
    except Exception as error:
        raise _NoCuda(f"the predictor does not run on this GPU ({_in_one_line(error)})") from error
    return session


def _in_one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:600]


@cache
def _load_cuda_libraries() -> str:
    """Loads them from NVIDIA's wheels, which are on no search path. Returns the first error, if any."""
    import onnxruntime

    with redirect_stdout(io.StringIO()) as printed:  # it prints, and stdout may be carrying JSON
        onnxruntime.preload_dlls()
    return printed.getvalue().partition("\n")[0]


def _session(onnx: bytes, providers: list[object]) -> "InferenceSession":
    import onnxruntime  # sites with no predictors should not wait for it

    options = onnxruntime.SessionOptions()
    # Batches are small, and idle threads would spin on the cores that the filter needs.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # Its own fallback would move to the CPU at any later failure too, and only print a line.
    return onnxruntime.InferenceSession(onnx, options, providers=providers, enable_fallback=False)
