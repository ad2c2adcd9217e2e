"""Estimators: physics filters, networks, their training and runtime, fusion and scoring."""
