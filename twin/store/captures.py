"""Copies the raw samples around an alarm or a storm into a folder that outlives their retention."""

import shutil
import threading

from streams.block import SECOND_NS
from twin.store.recordings import write_recordings
from twin.store.store import Store

_ONSET_S = 3 * 3600  # a rule may date an onset some hours before it notices


def write_captures(store: Store, ended_ns: int, stop: threading.Event | None = None) -> None:
    """Those that ended by `ended_ns`. A folder appears only when whole."""
    # A monitor that starts afresh may never say when an open one ends.
    longest_ns = round((store.site.capture.before_s + store.site.capture.longest_s + _ONSET_S) * SECOND_NS)
    query = "SELECT id, start_ns, coalesce(end_ns, start_ns + ?) AS until_ns FROM captures "
    query += "WHERE NOT written AND until_ns <= ?"
    for name, start_ns, end_ns in store.index.rows(query, longest_ns, ended_ns):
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
