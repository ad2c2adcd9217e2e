"""Accuracy and speed, measured: `make validate` and `make bench`. The tests run small versions."""
