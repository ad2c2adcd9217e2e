"""Chooses the device on which torch trains, and its number of threads."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from models.errors import PredictorError
from models.predictors.runtime import Device

log = logging.getLogger(__name__)


def torch_device(wanted: Device) -> str:
    """Returns "cuda" or "cpu". "auto" takes CUDA if that works, and "cuda" fails if it does not."""
    if wanted == "cpu":
        return "cpu"
    problem = _cuda_problem() if torch.cuda.is_available() else "torch finds no GPU"
    if problem and wanted == "cuda":
        raise PredictorError(
            f'device = "cuda" was asked for, but {problem}. Check the driver with nvidia-smi, '
            'or set device = "auto" under [estimate] in site.toml.'
        )
    return "cpu" if problem else "cuda"


@contextmanager
def leaving_one_core() -> Iterator[None]:
    """Gives torch one thread fewer. Its threads wait for each other, so they must not share a core."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads - 1))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@cache
def _cuda_problem() -> str:
    """Tries a small LSTM, which needs torch's own kernels and cuDNN's, and returns why it fails, if it does.

    torch calls CUDA available for any card that the driver knows, even one that it has no kernels for.
    """
    try:
        lstm = torch.nn.LSTM(1, 1, device="cuda")
        lstm(torch.ones(1, 1, device="cuda"))[0].sum().item()
    except (RuntimeError, AssertionError) as error:  # A build without CUDA raises the second.
        problem = f"torch cannot run on this GPU ({str(error).partition(chr(10))[0]})"
        log.warning("The GPU is not used, as %s.", problem)
        return problem
    return ""
