"""Puts samples of any rate, arriving in any order, onto one event-time grid.

A row depends only on the samples stamped near it, never on how they were cut into blocks. It is released
once the clock has passed its time, the delay and the lateness, whether or not every sensor has spoken.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from streams import spikes
from streams.block import SECOND_NS, Block, Times
from streams.grid import Grid
from streams.resample import hold, reach_ns, resample
from streams.tracks import gather, tracks

_IDLE_NS = 10 * SECOND_NS  # rows stop this long after the last sample of any sensor
_LONGEST_RUN_ROWS = 4096


@dataclass
class AlignerState:
    samples: list[Block] = field(default_factory=list)
    clock_ns: int | None = None
    next_row: int | None = None


class Aligner:
    """`hold_ns` names the slowly changing channels, whose last sample stands in for at least that long.

    Rows are released `hop` at a time, for consumers that estimate several rows at once.
    """

    def __init__(
        self, channels: Sequence[str], grid: Grid, lateness_ns: int, hold_ns: Mapping[str, int], hop: int = 1
    ) -> None:
        self.channels = tuple(channels)
        self.grid = grid
        self.state = AlignerState()
        self._column = {name: column for column, name in enumerate(channels)}
        self._lateness_ns, self._hold_ns, self._hop = lateness_ns, hold_ns, hop
        self._reach_ns = reach_ns(grid.step_ns)
        self._ahead_ns = min(self._reach_ns, grid.step_ns // 2)  # a sample this much after a row is its own
        self._idle_ns = max(_IDLE_NS, grid.step_ns - self._ahead_ns - 1)
        self._history_ns = spikes.CONTEXT_NS + self._reach_ns + 2 * grid.step_ns

    @property
    def delay_ns(self) -> int:
        """No row waits for a sample later than its own time plus this."""
        return self._reach_ns + spikes.LOOKAHEAD_NS + (self._hop - 1) * self.grid.step_ns

    @property
    def released_ns(self) -> int | None:
        """The time up to which rows have been released."""
        return None if self.state.next_row is None else self.grid.time_ns(self.state.next_row - 1)

    @property
    def end_ns(self) -> int | None:
        """The time of the row to which a sample stamped now belongs."""
        if self.state.clock_ns is None:
            return None
        return self.grid.time_ns(self.grid.index(self.state.clock_ns - self._ahead_ns - 1) + 1)

    def feed(self, blocks: Sequence[Block]) -> Iterator[Block]:
        """Takes blocks that arrived together; gives the rows now complete, as runs of consecutive rows."""
        blocks = [block for block in blocks if len(block)]
        if not blocks:
            return iter(())
        self.state.samples += blocks
        return self.tick(max(int(block.time_ns.max()) for block in blocks))

    def tick(self, now_ns: int) -> Iterator[Block]:
        before_ns = self.state.clock_ns
        clock_ns = self.state.clock_ns = now_ns if before_ns is None else max(now_ns, before_ns)
        complete_ns = clock_ns - self._lateness_ns - self._reach_ns - spikes.LOOKAHEAD_NS - 1
        return self._release((self.grid.index(complete_ns) + 1) // self._hop * self._hop)

    def finish(self) -> Iterator[Block]:
        """The remaining rows, to the end of the hop that holds the latest sample."""
        if self.end_ns is None:
            return iter(())
        return self._release((self.grid.index(self.end_ns) // self._hop + 1) * self._hop)

    def _release(self, stop: int) -> Iterator[Block]:
        start = self.state.next_row
        if start is not None and stop <= start:
            return iter(())
        blocks = gather(self.state.samples)
        by_block = [list(tracks(block)) for block in blocks]
        horizon_ns = self.grid.time_ns(stop) - self._history_ns
        self.state.samples = [_recent(*pair, horizon_ns) for pair in zip(blocks, by_block, strict=True)]
        self.state.next_row = stop

        clean = [
            Block(track.channels, track.time_ns, spikes.repair_spikes(track.time_ns, track.values))
            for group in by_block
            for track in group
        ]
        return (self._rows(clean, grid_ns) for grid_ns in self._active_runs(clean, start, stop))

    def _active_runs(self, clean: list[Block], start: int | None, stop: int) -> Iterator[Times]:
        """The grid times in whole hops near any sample, so that a silent year costs nothing."""
        if not clean:
            return
        stamps = np.sort(np.concatenate([track.time_ns for track in clean]), kind="stable")
        breaks = np.flatnonzero(np.diff(stamps) > max(self._idle_ns, self.grid.step_ns))
        for first_ns, last_ns in zip(stamps[np.r_[0, breaks + 1]], stamps[np.r_[breaks, -1]], strict=True):
            first = self.grid.index(int(first_ns) - self._ahead_ns - 1) + 1
            last = self.grid.index(int(last_ns) + self._idle_ns)
            first = first // self._hop * self._hop
            first = first if start is None else max(first, start)
            start = max(first, min((last // self._hop + 1) * self._hop, stop))
            longest = _LONGEST_RUN_ROWS // self._hop * self._hop
            for row in range(first, min(start, stop), longest):
                yield self.grid.times(row, min(row + longest, start))

    def _rows(self, clean: list[Block], grid_ns: Times) -> Block:
        values = np.full((len(grid_ns), len(self.channels)), np.nan)
        for track in clean:
            found = resample(track.time_ns, track.values, grid_ns, self.grid.step_ns)
            for at_least_ns in {self._hold_ns[name] for name in track.channels if name in self._hold_ns}:
                held = np.array([self._hold_ns.get(name) == at_least_ns for name in track.channels])
                latest = hold(track.time_ns, track.values, grid_ns, at_least_ns)
                found = np.where(held & np.isnan(found), latest, found)
            values[:, [self._column[name] for name in track.channels]] = found
        return Block(self.channels, grid_ns, values)


def _recent(block: Block, its_tracks: list[Block], horizon_ns: int) -> Block:
    """The samples that later rows can need: all since the horizon, and each channel's last two before it."""
    keep = block.time_ns >= horizon_ns
    for track in its_tracks:
        for stamp in track.time_ns[: np.searchsorted(track.time_ns, horizon_ns)][-2:]:
            keep |= block.time_ns == stamp
    return block.rows(keep)
