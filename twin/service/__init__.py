"""The live service: sources in, one journal, monitor and store for each site. Start at `station.py`."""
