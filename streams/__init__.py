"""Sensor data: sample blocks, file readers, quality checks, alignment and windows."""
