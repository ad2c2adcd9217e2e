"""Trains the predictors and exports them to ONNX. Needs the `train` extra."""
