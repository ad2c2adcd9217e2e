"""Reads the hours of raw data in the store that have yet to be tracked.

An hour is tracked soon after its end, with the samples that it has, so a silent sensor delays nothing. It is
tracked again whenever more of its samples reach the store.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from streams.errors import RecordingError
from streams.times import HOUR_NS
from twin.config.channels import Channel
from twin.site.recordings import Recordings
from twin.store import Store, parts
from twin.store.recordings import write_recordings
from twin.tracking.channels import tracked_channels
from twin.tracking.database import ModeDatabase, Window
from twin.tracking.static_channels import static_channels
from twin.tracking.weather import thermometers
from twin.tracking.windows import BandChooser, windows_of_files
from twin.util.formatting import moment

_DELAY_NS = HOUR_NS // 4  # after its end, so that few hours have to be tracked twice
_MOST_HOURS = 30 * 24  # A longer backlog is tracked in parts, so that its first weeks are judged soon.
_OVERLAPPING = "SELECT batch FROM parts WHERE kind = 'raw' AND last_ns >= ? AND first_ns < ?"
_NEWEST_BATCH = "SELECT coalesce(max(batch), 0) FROM parts WHERE kind = 'raw'"
_LATE_BATCHES = "SELECT batch, first_ns, last_ns FROM parts WHERE kind = 'raw' AND batch > ? AND first_ns < ?"

Period = tuple[int, int]


def untracked_hours(
    store: Store, modes_db: ModeDatabase, until_ns: int | None, every_hour: bool
) -> list[Period]:
    """Brings the stored list of hours that are due up to date, and returns those to track now, in order.

    A site that has tracked nothing yet gets the part of an hour before `until_ns`, for its first retraining.
    """
    if not (raw := store.span("raw")):
        return []
    # The monitor's clock ignores outlying time stamps, so the span of its estimates is preferred.
    first_ns, last_ns = store.span("estimates") or raw
    first_ns = max(first_ns, raw[0])
    [(newest_batch,)] = store.index.rows(_NEWEST_BATCH)
    due = {*map(tuple, modes_db.read_value("due_hours") or ()), *_hours_with_late_samples(store, modes_db)}
    due = {(start_ns, end_ns) for start_ns, end_ns in due if end_ns > first_ns}

    first_ns = max(first_ns, modes_db.read_value("archive_ns") or first_ns)
    starts = range(first_ns, last_ns - _DELAY_NS - HOUR_NS + 1, HOUR_NS)
    new = [(start_ns, start_ns + HOUR_NS) for start_ns in starts]
    if until_ns is not None and not len(modes_db) and first_ns < until_ns < first_ns + HOUR_NS:
        new = [(first_ns, until_ns)]
    hours = sorted(due.union(hour for hour in new if store.index.rows(f"{_OVERLAPPING} LIMIT 1", *hour)))
    if new:
        modes_db.write_value("archive_ns", new[-1][1])
    modes_db.write_value("archive_batch", newest_batch)
    modes_db.write_value("due_hours", hours)
    return hours if every_hour or until_ns is not None else hours[:_MOST_HOURS]


def _hours_with_late_samples(store: Store, modes_db: ModeDatabase) -> Iterator[Period]:
    """Yields each hour that has been due before, and for which the store has had samples since."""
    seen_batch, until_ns = modes_db.read_value("archive_batch"), modes_db.read_value("archive_ns")
    if seen_batch is None or until_ns is None:
        return
    for batch, first_ns, last_ns in store.index.rows(_LATE_BATCHES, seen_batch, until_ns):
        for start_ns in _hours_in_batch(store, batch, (first_ns, min(last_ns + 1, until_ns)), until_ns):
            yield start_ns, start_ns + HOUR_NS


def _hours_in_batch(store: Store, batch: int, span_ns: Period, any_start_ns: int) -> list[int]:
    """Returns the start of each hour in which one batch has samples of the sensors that tracking uses."""
    site, time_ns = store.site, pl.col("time").cast(pl.Int64)
    used = (*tracked_channels(site), *static_channels(site), *thermometers(site), *site.wind_channels)
    is_wanted = pl.col("sensor").is_in([channel.sensor for channel in used]) & (time_ns < span_ns[1])
    others = {number for (number,) in store.index.rows(_OVERLAPPING, *span_ns)} - {batch}

    def starts() -> pl.LazyFrame:
        samples = pl.concat([parts.as_frame("raw", []).lazy(), *store.files.scan("raw", *span_ns, others)])
        return samples.filter(is_wanted).select((time_ns - (time_ns - any_start_ns) % HOUR_NS).unique())

    return store.files.collect("raw", *span_ns, starts).to_series().to_list()


def windows_of_archive(
    store: Store,
    modes_db: ModeDatabase,
    hours: list[Period],
    channels: list[Channel],
    band_hz: BandChooser,
    notes: list[str],
) -> Iterator[Window]:
    """Measures each hour, and takes it off the list of those that are due.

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
        due = modes_db.read_value("due_hours")
        modes_db.write_value("due_hours", [hour for hour in due if hour != [start_ns, end_ns]])
        modes_db.commit()
