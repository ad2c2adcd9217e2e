"""Runs exported predictors in ONNX Runtime."""

import numpy as np

from models.arrays import Floats
from models.errors import PredictorError


class Network:
    """One ONNX graph, whose inputs and outputs all have the batch as their first axis."""

    def __init__(self, onnx: bytes) -> None:
        import onnxruntime  # sites with no predictors should not wait for it

        options = onnxruntime.SessionOptions()
        # Batches are small, and idle threads would spin on the cores that the filter needs.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        try:
            self._session = onnxruntime.InferenceSession(onnx, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # its errors share no narrower base
            raise PredictorError(f"a predictor is not valid ONNX ({error}). Train it again.") from error
        self._names = [each.name for each in self._session.get_inputs()]

    def __call__(self, *inputs: Floats) -> list[Floats]:
        feed = {name: np.asarray(each, np.float32) for name, each in zip(self._names, inputs, strict=True)}
        return [output.astype(np.float64) for output in self._session.run(None, feed)]
