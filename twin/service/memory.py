"""Gives freed memory back to the system."""

import threading

import pyarrow as pa

from streams.background import repeat

_EVERY_S = 5.0


def release_freed_memory(stop: threading.Event) -> None:
    """Runs until `stop` is set. One thread serves a whole process.

    Allocators keep what each thread has freed, which after a design of gains is some 20 MB for each.
    """

    def release() -> None:
        for pool in (pa.system_memory_pool(), pa.default_memory_pool()):  # The first is NumPy's too.
            pool.release_unused()

    repeat(release, stop, _EVERY_S)
