"""Takes the measurements for a retraining pass from what the service has stored.

A short archive is read whole, as raw samples. A long one is read as its ten-minute means, and as raw samples
for only a few periods.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from streams.block import Block, concatenate
from streams.times import DAY_NS
from twin.config.site import Site
from twin.monitor.period_statistics import PERIOD_NS
from twin.registry.version import ModelVersion
from twin.retraining.dataset import RetrainingData, from_files, motion_level, split_time_ns
from twin.retraining.exclusion import excluded_channels
from twin.store import Store, data_folder
from twin.store.recordings import write_recordings
from twin.training import common
from twin.util.progress import Progress

MOST_RAW_WINDOWS = 30  # each of about a million raw samples, in an archive that is read whole

_LONGEST_NS = 28 * DAY_NS
_LEAD_NS = 2 * DAY_NS  # read before what is new, for the weather's lags and the gap alarm's delay
_TRAINING_PERIODS, _HELD_OUT_PERIODS = 3, 2
_DEFAULT_NOISE = 0.2  # for wind and weather channels, which state none

_Period = tuple[int, int]  # its start, and the time just after its end, in ns


def from_archive(
    site: Site, current: ModelVersion, progress: Progress, most_raw_windows: int = MOST_RAW_WINDOWS
) -> RetrainingData | None:
    """Reads what has come since the current version's training data ended. Returns None if nothing has."""
    store = _open_store(site)
    span = _stored_span(store) if store else None
    if not (store and span):
        return None
    learned, end_ns = current.provenance.learned, span[1] + 1
    # Training data that ends after the archive came from files, and says nothing about what is new here.
    learned_until_ns = learned.end_ns + 1 if learned and learned.end_ns <= end_ns else 0
    since_ns = max(end_ns - _LONGEST_NS, learned_until_ns)
    means, std = archived_statistics(site, end_ns - since_ns + _LEAD_NS)
    new_std = std.rows(std.time_ns >= since_ns)
    is_short = len(list(store.windows("raw", since_ns, end_ns))) <= most_raw_windows and store.span("raw")
    periods = [(since_ns, end_ns)] if is_short or len(new_std) < 2 else _raw_periods(site, new_std)

    progress("Reading the archive", None)
    with tempfile.TemporaryDirectory(prefix="twin-") as scratch:
        written = [sum(write_recordings(store, *period, Path(scratch, str(period[0])))) for period in periods]
        data = from_files(site, [Path(scratch)], current, progress) if sum(written) else None
    if not data:
        return None
    data = replace(data, sources=("archive",))
    if len(periods) == 1:
        return data
    valid = means.time_ns >= _means_valid_from_ns(site, means, concatenate(data.stretches), periods)
    return replace(
        data,
        slow=common.without(means.rows(valid), excluded_channels(site)),
        slow_std=std.rows(valid),
        since_ns=since_ns,
        split_ns=split_time_ns(new_std) - PERIOD_NS // 2,
    )


def archived_statistics(site: Site, duration_ns: int) -> tuple[Block, Block]:
    """Each channel's ten-minute means and standard deviations over the archive's last `duration_ns`.

    The rows are stamped at the middles of their periods.
    """
    names = tuple(channel.name for channel in site.channels)
    store = _open_store(site)
    span = _stored_span(store) if store else None
    if not (store and span):
        empty = Block(names, np.empty(0, np.int64), np.empty((0, len(names))))
        return empty, empty
    table = store.statistics(span[1] - duration_ns).filter(of="channels")
    starts_ns, rows = np.unique(table["start"].cast(pl.Int64).to_numpy(), return_inverse=True)
    column_of = {(channel.sensor, channel.component): column for column, channel in enumerate(site.channels)}
    # Sensors that the site file no longer has go to a spare last column, which is then dropped.
    columns = np.array([column_of.get(key, -1) for key in table.select("name", "component").rows()], np.intp)
    values = np.full((2, len(starts_ns), len(names) + 1), np.nan)
    values[:, rows, columns] = table.select("mean", "std").to_numpy().T
    middles_ns = starts_ns + PERIOD_NS // 2
    return Block(names, middles_ns, values[0, :, :-1]), Block(names, middles_ns, values[1, :, :-1])


def _open_store(site: Site) -> Store | None:
    return Store(site, create=False) if (data_folder(site) / "store.sqlite").exists() else None


def _stored_span(store: Store) -> tuple[int, int] | None:
    """The span of the estimates comes first, because raw samples may have wrong time stamps."""
    return store.span("estimates") or store.span("raw")


def _raw_periods(site: Site, std: Block) -> list[_Period]:
    """The periods to read as raw samples: the first, and the most active on each side of the split."""
    channels = site.filter_channels
    level = motion_level(channels, std.columns([channel.name for channel in channels]))
    ranked_ns = std.time_ns[np.argsort(-level)]
    is_training = ranked_ns < split_time_ns(std)
    middles_ns = {
        std.time_ns[0],
        *ranked_ns[is_training][:_TRAINING_PERIODS],
        *ranked_ns[~is_training][:_HELD_OUT_PERIODS],
    }
    return [(int(middle) - PERIOD_NS // 2, int(middle) + PERIOD_NS // 2) for middle in sorted(middles_ns)]


def _means_valid_from_ns(site: Site, means: Block, raw_rows: Block, periods: Sequence[_Period]) -> int:
    """The time from which the stored means agree with the raw samples.

    The means were computed under the site file of their day, and the raw samples are converted under today's.
    A period in which the two differ therefore lies before a change of a zero or a gain.
    """
    channels = [channel for channel in site.measured_channels if not channel.traits.is_acceleration]
    names = [channel.name for channel in channels]
    noise = np.array([channel.noise or _DEFAULT_NOISE for channel in channels])

    def during(block: Block, start_ns: int, end_ns: int) -> np.ma.MaskedArray:
        rows = block.rows((block.time_ns >= start_ns) & (block.time_ns < end_ns))
        return np.ma.masked_invalid(rows.columns(names))

    valid_from_ns, previous_differed = 0, False
    for start_ns, end_ns in periods:
        raw, stored = during(raw_rows, start_ns, end_ns), during(means, start_ns, end_ns)
        if not (len(raw) and len(stored)):
            continue
        differs = (np.abs(raw.mean(axis=0) - stored[0]) > noise + raw.std(axis=0)).filled(False).any()
        if differs:
            valid_from_ns = end_ns
        elif previous_differed:
            valid_from_ns = start_ns
        previous_differed = differs
    return valid_from_ns
