"""The store: Parquet files for samples and estimates, SQLite for the rest. See docs/reference/formats.md."""

from twin.store.extremes import History
from twin.store.space import gigabytes_a_day
from twin.store.store import Store, data_folder, period_ns

__all__ = ["History", "Store", "data_folder", "gigabytes_a_day", "period_ns"]
