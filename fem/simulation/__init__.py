"""Simulated records: a scenario's loads, the bridge's response, and what its instruments read."""
