"""Bridges of four kinds, each built as a `Frame` from a few settings."""
