"""The store keeps samples and estimates in Parquet files, and all else in SQLite.

docs/reference/formats.md describes its files. The names below are imported on first use, because they need
polars, and a replay that only writes `result_tables` should not wait for that.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from twin.store.space import gigabytes_a_day
    from twin.store.store import Store, data_folder
    from twin.store.time_range import period_ns

__all__ = ["Store", "data_folder", "gigabytes_a_day", "period_ns"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'twin.store' has no attribute '{name}'")
        module = {"gigabytes_a_day": "space", "period_ns": "time_range"}.get(name, "store")
        return getattr(import_module(f"twin.store.{module}"), name)
