"""Exports a network to ONNX, checks that the export computes the same, and reads its weights back."""

import io
import warnings

import numpy as np
import torch
from onnx import load_from_string, numpy_helper
from torch import nn

from models.arrays import Floats
from models.errors import ExportMismatch
from models.predictors.runtime import Network
from models.training.loop import tensor

_BATCH_SIZES = (1, 2, 17)  # exports of LSTM and attention can freeze the size that they were traced at
_TOLERANCE = 1e-3  # as a share of each output's largest value


def export(network: nn.Module, examples: Floats) -> bytes:
    """Returns the checked ONNX graph. `examples` are real inputs in SI units, as the network scales them.

    It uses torch's tracing exporter, which takes 0.1 s. The one that is built on `torch.export` unrolls the
    LSTM to find its shapes, and takes 5 s. The first is deprecated, so `pyproject.toml` admits only versions
    of torch that have it.
    """
    network.eval()
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # the exporter warns about its own internals
        torch.onnx.export(
            network,
            (tensor(np.resize(examples, (3, *examples.shape[1:]))),),
            file,  # type: ignore[arg-type]
            dynamo=False,
            input_names=["inputs"],
            dynamic_axes={"inputs": {0: "batch"}},
            # With these two the weights keep their names and shapes, for `load_weights`.
            do_constant_folding=False,
            keep_initializers_as_inputs=True,
        )
    model = load_from_string(file.getvalue())
    del model.graph.input[1:]  # the weights, which ONNX Runtime may then treat as constants
    onnx: bytes = model.SerializeToString()
    compare(network, Network(onnx), examples)
    return onnx


def stored_weights(onnx: bytes) -> dict[str, Floats]:
    """The parameters and buffers of an exported network, by their names in the torch module."""
    initialisers = load_from_string(onnx).graph.initializer
    return {weights.name: numpy_helper.to_array(weights).copy() for weights in initialisers}


def load_weights(network: nn.Module, onnx: bytes, prefix: str = "") -> None:
    """Loads `network` with the weights of the exported part whose names begin with `prefix`."""
    stored = stored_weights(onnx)
    network.load_state_dict({name: tensor(stored[prefix + name]) for name in network.state_dict()})


def compare(source: nn.Module, exported: Network, examples: Floats) -> None:
    """Raises `ExportMismatch` unless both give the same outputs at several batch sizes."""
    batches = [examples[np.linspace(0, len(examples) - 1, size).astype(int)] for size in _BATCH_SIZES]
    with torch.no_grad():
        outputs = [[output.numpy() for output in source(tensor(batch))] for batch in batches]
    # Round-off does not shrink with the output, so each tolerance is set over all the batches.
    tolerances = [
        _TOLERANCE * np.abs(np.concatenate(output_by_batch)).max() + 1e-7
        for output_by_batch in zip(*outputs, strict=True)
    ]
    for size, batch, source_outputs in zip(_BATCH_SIZES, batches, outputs, strict=True):
        for expected, actual, tolerance in zip(source_outputs, exported(batch), tolerances, strict=True):
            if actual.shape != expected.shape or not np.all(np.abs(actual - expected) <= tolerance):
                raise ExportMismatch(
                    f"the export of {type(source).__name__} differs from its source at batch size {size}. "
                    "That is a fault of bridgetwin and not of your files, so please report it"
                )
