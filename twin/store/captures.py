"""Copies the raw samples around an alarm or a storm into a folder that outlives their retention."""

import shutil
import threading

from twin.store.recordings import write_recordings
from twin.store.store import Store


def write_captures(store: Store, ended_ns: int, stop: threading.Event | None = None) -> None:
    """Those that ended by `ended_ns`. A folder appears only when whole."""
    query = "SELECT id, start_ns, end_ns FROM captures WHERE NOT written AND end_ns <= ?"
    for name, start_ns, end_ns in store.index.rows(query, ended_ns):
        folder = store.folder / "captures" / name
        scratch = folder.with_name(f".{name}.partial")
        if not folder.exists():
            shutil.rmtree(scratch, ignore_errors=True)
            try:
                scratch.mkdir(parents=True)
                for _ in write_recordings(store, start_ns, end_ns, scratch):
                    if stop and stop.is_set():
                        return
                scratch.rename(folder)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
        with store.index.transaction() as database:
            database.execute("UPDATE captures SET written = 1 WHERE id = ?", (name,))
