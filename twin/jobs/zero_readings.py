"""The readings from which `twin zero` works."""

from collections.abc import Iterator

import numpy as np

from streams.block import Block
from streams.geo.fix_quality import POOR
from streams.stats.column_summaries import ColumnSummaries, ColumnSummary
from twin.config.channels import Channel
from twin.config.site import Site
from twin.estimation.noise_scale import NoiseScale
from twin.results import Series
from twin.site.recordings import Recordings

END_OF_TIME_NS = 2**63 - 1
Period = tuple[int, int]  # its first and last time, in ns


def within(recordings: Recordings, period: Period) -> Iterator[list[Block]]:
    """Yields the slices of the recordings, cut to the period."""
    start_ns, end_ns = period
    for blocks in recordings.slices():
        cut = (block.rows((start_ns <= block.time_ns) & (block.time_ns <= end_ns)) for block in blocks)
        yield [block for block in cut if len(block)]


def summarise(site: Site, recordings: Recordings, period: Period) -> dict[str, ColumnSummary]:
    """Summarises each channel's readings in the period, without poor fixes."""
    summaries = ColumnSummaries(channel.name for channel in site.channels)
    noise_scale = NoiseScale(site, site.channels)
    for blocks in within(recordings, period):
        for block in blocks:
            usable = np.where(noise_scale(block) > POOR, np.nan, block.columns(summaries.names))
            summaries.add(block.time_ns, usable)
    return summaries.by_name()


def receivers_at(site: Site, series: Series) -> list[Channel]:
    return [channel for channel in site.positions_at(series) if channel.traits.is_receiver]
