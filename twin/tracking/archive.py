"""Reads the hours of raw data in the store that have yet to be tracked."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from streams.errors import RecordingError
from streams.times import HOUR_NS
from twin.config.channels import Channel
from twin.site.recordings import Recordings
from twin.store import Store
from twin.store.recordings import write_recordings
from twin.tracking.database import ModeDatabase, Window
from twin.tracking.windows import BandChooser, windows_of_files
from twin.util.formatting import moment

# An hour is tracked only this long after its end, for loggers that upload in batches.
_LATE_NS = HOUR_NS // 4
# A backlog is thinned to its newest hours and a sample of the rest.
_NEWEST_HOURS, _MOST_OLDER_HOURS = 48, 96
_ANY_RAW = "SELECT 1 FROM parts WHERE kind = 'raw' AND last_ns >= ? AND first_ns < ? LIMIT 1"

Period = tuple[int, int]


def untracked_hours(
    store: Store, modes_db: ModeDatabase, until_ns: int | None, every_hour: bool
) -> list[Period]:
    """Returns the start and end of each whole hour that is due.

    A long backlog is thinned unless `every_hour`.

    A site that has tracked nothing yet gets the part of an hour before `until_ns`, for its first retraining.
    """
    if not (raw := store.span("raw")):
        return []
    # The monitor's clock ignores outlying time stamps, so the span of its estimates is preferred.
    first_ns, last_ns = store.span("estimates") or raw
    first_ns = max(first_ns, raw[0], modes_db.read_value("archive_ns") or first_ns)
    starts = range(first_ns, last_ns - _LATE_NS - HOUR_NS + 1, HOUR_NS)
    hours = [
        (start_ns, start_ns + HOUR_NS)
        for start_ns in starts
        if store.index.rows(_ANY_RAW, start_ns, start_ns + HOUR_NS)
    ]
    if until_ns is not None and not len(modes_db) and first_ns < until_ns < first_ns + HOUR_NS:
        return [(first_ns, until_ns)]
    if every_hour:
        return hours
    older = hours[:-_NEWEST_HOURS]
    stride = max(1, -(-len(older) // _MOST_OLDER_HOURS))
    while stride % 2 == 0 or stride % 3 == 0:  # so that every hour of the day has its turn
        stride += 1
    return older[::stride] + hours[-_NEWEST_HOURS:]


def windows_of_archive(
    store: Store,
    modes_db: ModeDatabase,
    hours: list[Period],
    channels: list[Channel],
    band_hz: BandChooser,
    notes: list[str],
) -> Iterator[Window]:
    """Identifies the modes of each hour, and records how far the store has been tracked.

    An hour that cannot be read is skipped with a note, because it would otherwise hold up all later ones.
    """
    for start_ns, end_ns in hours:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                if sum(write_recordings(store, start_ns, end_ns, Path(scratch))):
                    recordings = Recordings(store.site, [Path(scratch)])
                    yield from windows_of_files(store.site, recordings, channels, band_hz)
            except RecordingError as error:
                reason = str(error).replace(scratch, "the store")
                notes.append(f"The hour from {moment(start_ns)} UTC is left out: {reason}")
        modes_db.write_value("archive_ns", end_ns)
        modes_db.commit()
