"""The measurements for one retraining pass, split in time into a training part and a held-out part."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from streams.block import Block, Floats, Mask, concatenate
from streams.timing.grid import Grid, choose_grid
from twin.config.channels import Channel
from twin.config.site import Site
from twin.estimation.offsets import OffsetEstimator
from twin.estimation.rate import rate_hz
from twin.quality.sensor_health import HealthChecks
from twin.registry.version import ModelVersion
from twin.retraining.exclusion import excluded_channels
from twin.retraining.live_zeros import live_zeros
from twin.site.labelled_record import LabelledRecord
from twin.site.recordings import Recordings
from twin.training import common
from twin.training.measured_records import BoundedHistory, read_history
from twin.training.references import References, labelled_by, reference_sensors
from twin.util.progress import Progress

HELD_OUT_SHARE = 0.25
_PIECE_ROWS = 3000  # five minutes at 10 Hz


@dataclass(frozen=True, eq=False)
class RetrainingData:
    """All blocks have all the site's channels. They have passed the health checks, and hold their zeros."""

    site: Site
    sources: tuple[str, ...]  # the names of the files, or "archive"
    grid: Grid
    zeros: OffsetEstimator
    history: BoundedHistory
    channels: frozenset[str]  # those that the records have a column for, and that retraining may use
    slow: Block  # the whole period, thinned or as ten-minute means
    slow_std: Block | None  # if `slow` is means, the standard deviation about each
    stretches: list[Block]  # each of consecutive rows at the full rate
    split_ns: int  # rows from this time on are held out for the gate
    notes: list[str]
    since_ns: int = 0  # earlier rows only supply the weather's lags and the gap alarm's delay

    @cached_property
    def references(self) -> References:
        return reference_sensors(self.site, [self.slow])

    def labelled(self, rows: Block) -> LabelledRecord:
        """The rows, with the reference sensors as their truth."""
        return labelled_by(self.references, self.zeros, rows)

    @property
    def is_training_row(self) -> Mask:
        """Marks the rows of `slow` that may be learned from."""
        return (self.slow.time_ns >= self.since_ns) & (self.slow.time_ns < self.split_ns)

    @property
    def training_stretches(self) -> list[Block]:
        parts = (stretch.rows(stretch.time_ns < self.split_ns) for stretch in self.stretches)
        return [part for part in parts if len(part)]

    @property
    def held_out_stretches(self) -> list[Block]:
        parts = (stretch.rows(stretch.time_ns >= self.split_ns) for stretch in self.stretches)
        return [part for part in parts if len(part)]

    def most_active(self, stretches: Sequence[Block], count: int) -> list[Block]:
        """Cuts the stretches into pieces, and returns the `count` most informative ones in order of time.

        A piece ranks by its level of motion times the number of its reference readings, or of any readings
        where there is no reference.
        """
        pieces = [
            stretch.rows(rows)
            for stretch in stretches
            for rows in np.array_split(np.arange(len(stretch)), max(1, round(len(stretch) / _PIECE_ROWS)))
        ]
        channels = self.site.filter_channels
        references = [channel.name for channel in self.references.values() or channels]

        def rank(piece: Block) -> float:
            std = np.ma.masked_invalid(piece.columns([channel.name for channel in channels])).std(axis=0)
            return float(np.isfinite(piece.columns(references)).sum() * motion_level(channels, std.filled(0)))

        return sorted(sorted(pieces, key=rank)[-count:], key=lambda piece: piece.time_ns[0])


def from_files(
    site: Site, files: Sequence[Path], current: ModelVersion, progress: Progress
) -> RetrainingData | None:
    """Reads the recordings. Returns None if they hold no rows."""
    recordings = Recordings(site, files)
    grid, _ = choose_grid(recordings.fastest, rate_hz(site, current))
    zeros = live_zeros(site, current)
    history = read_history(site, recordings, grid, zeros, HealthChecks(site, grid, current.model), progress)
    if not history.runs:
        return None
    excluded = excluded_channels(site)
    slow = common.without(concatenate(history.runs), excluded)
    return RetrainingData(
        site=site,
        sources=tuple(file.name for file in files),
        grid=grid,
        zeros=zeros,
        history=history,
        channels=frozenset(recordings.channels) - excluded,
        slow=slow,
        slow_std=None,
        stretches=[common.without(stretch, excluded) for stretch in history.spread_stretches],
        split_ns=split_time_ns(slow),
        notes=list(recordings.notes),
    )


def split_time_ns(rows: Block) -> int:
    """The time of the first row that is held out."""
    return int(rows.time_ns[int((1 - HELD_OUT_SHARE) * len(rows))])


def motion_level(channels: Sequence[Channel], std: Floats) -> Floats:
    """The mean of ln(1 + std / noise) over the channels, for standard deviations (..., channels)."""
    return np.asarray(np.log1p(np.nan_to_num(std) / [channel.noise for channel in channels]).mean(axis=-1))
