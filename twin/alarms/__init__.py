"""Alarms: `rules` from the site file, `watches` that measure, `latches` that time, and the `board`."""
