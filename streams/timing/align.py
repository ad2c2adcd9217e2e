"""Time alignment: puts samples of any rate, arriving in any order, onto one grid of event time.

Samples are buffered, cleared of jitter and spikes, and resampled. A row of the grid depends only on the
samples stamped near it, never on how they were cut into blocks. The row is released once the watermark has
passed its time plus the filter's delay and the allowed lateness, whether or not every sensor has reported.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from streams.block import SECOND_NS, Block, Floats, Mask, Times
from streams.timing import clipping, jitter, spikes
from streams.timing.grid import Grid
from streams.timing.raw_samples import RawSamples
from streams.timing.resample import hold, reach_ns, resample, smoothed_away_m
from streams.timing.timebases import gather, split_by_timebase
from streams.timing.watermark import Watermark, WatermarkState

_IDLE_NS = 10 * SECOND_NS  # rows stop this long after the last sample of any sensor
_LONGEST_RUN_ROWS = 4096
_KEPT_SAMPLES = 2 + max(jitter.CONTEXT, clipping.CONTEXT, spikes.CONTEXT)


@dataclass(frozen=True, eq=False)
class Rows(Block):
    """Consecutive rows of the grid, with the defects that only the raw samples show, as (rows, channels).

    A spike or a clipped sample marks the first row whose anti-alias filter reaches it.
    """

    TAG: ClassVar[str] = "Rows"
    spikes: Annotated[Floats, "spikes"]  # the size of the largest spike that was removed, or 0
    clipped: Annotated[Mask, "clipped"]
    # The displacement that the anti-alias filter removed from the aligner's `motions`; 0 for the rest.
    smoothed_m: Annotated[Floats, "smoothed_m"]
    samples: Annotated[tuple[RawSamples, ...], "samples"] = ()  # behind the rows, by time base

    def part(self, which: slice) -> "Rows":
        marks = self.spikes[which], self.clipped[which], self.smoothed_m[which]
        samples = tuple(raw.part(which) for raw in self.samples)
        return Rows(self.channels, self.time_ns[which], self.values[which], *marks, samples)


class _CleanSamples(NamedTuple):
    """Samples on one time base after cleaning, and the defects that were found in them."""

    samples: Block
    spikes: Floats | None
    clipped: Mask | None


@dataclass
class AlignerState:
    TAG: ClassVar[str] = "AlignerState"
    samples: Annotated[list[Block], "samples"] = field(default_factory=list)
    clock: Annotated[WatermarkState, "clock"] = field(default_factory=WatermarkState)
    next_row: Annotated[int | None, "next_row"] = None

    @property
    def clock_ns(self) -> int | None:
        return self.clock.now_ns

    def copy(self) -> "AlignerState":
        """A copy that shares the blocks, which never change."""
        return AlignerState(
            [*self.samples], replace(self.clock, waiting=[*self.clock.waiting]), self.next_row
        )


class Aligner:
    """Buffers the samples of all channels, and releases rows of the grid as they become complete.

    - `hold_ns` names the slowly changing channels, whose last sample stays valid for at least that long.
    - `hop` is the number of rows released at a time, for consumers that estimate several rows at once.
    - `steady` channels are sampled evenly, so the jitter in their stamps is removed.
    - `verbatim` channels are not physical signals, so they are not searched for spikes or clipping.
    - `motions` names the channels whose `smoothed_m` is wanted: true for an acceleration, and false for a
      displacement.
    """

    def __init__(
        self,
        channels: Sequence[str],
        grid: Grid,
        lateness_ns: int,
        hold_ns: Mapping[str, int],
        hop: int = 1,
        steady: Collection[str] = (),
        verbatim: Collection[str] = (),
        motions: Mapping[str, bool] | None = None,
    ) -> None:
        self.channels = tuple(channels)
        self.grid = grid
        self.state = AlignerState()
        self._column = {name: column for column, name in enumerate(channels)}
        self._lateness_ns, self._hold_ns, self._hop = lateness_ns, hold_ns, hop
        self._treatment = {name: (name in steady, name in verbatim) for name in channels}
        self._motions = motions or {}
        self._reach_ns = reach_ns(grid.step_ns)
        self._ahead_ns = min(self._reach_ns, grid.step_ns // 2)  # a sample this late belongs to the row
        self._idle_ns = max(_IDLE_NS, grid.step_ns - self._ahead_ns - 1)
        # Taking out jitter may move two stamps towards each other, each by the lookahead.
        self._history_ns = 2 * spikes.LOOKAHEAD_NS + self._reach_ns + 2 * grid.step_ns

    @property
    def set_aside(self) -> int:
        """The number of rows of samples that were rejected because their stamps were outliers."""
        return self.state.clock.set_aside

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
        if (now_ns := self.state.clock_ns) is None:
            return None
        return self.grid.time_ns(self.grid.index(now_ns - self._ahead_ns - 1) + 1)

    def feed(
        self, blocks: Sequence[Block], lateness_ns: int | None = None, awaited_ns: int | None = None
    ) -> Iterator[Rows]:
        """Takes blocks that arrived together, and returns the rows now complete as runs of consecutive rows.

        `lateness_ns` is that of their source, so a source with a long lateness delays no other.
        `awaited_ns` is the time from which another source's samples are known to be still to come.
        """
        blocks = [block for block in blocks if len(block)]
        lateness_ns = self._lateness_ns if lateness_ns is None else lateness_ns
        if not (blocks and (reached := self._watermark.feed(blocks, lateness_ns, awaited_ns is not None))):
            return iter(())
        self.state.samples += reached
        until_ns = max(int(block.time_ns.max()) for block in reached) - lateness_ns
        return self._release_before(until_ns if awaited_ns is None else min(until_ns, awaited_ns))

    def tick(self, now_ns: int, lateness_ns: int | None = None) -> Iterator[Rows]:
        """Advances the watermark to the real time, and returns the rows now complete."""
        self.state.samples += self._watermark.tick(now_ns)
        return self._release_before(now_ns - (self._lateness_ns if lateness_ns is None else lateness_ns))

    def finish(self) -> Iterator[Rows]:
        """Returns the remaining rows, to the end of the hop that holds the latest sample."""
        self.state.samples += self._watermark.finish()
        if self.end_ns is None:
            return iter(())
        return self._release((self.grid.index(self.end_ns) // self._hop + 1) * self._hop)

    @property
    def _watermark(self) -> Watermark:
        return Watermark(self.state.clock, self.grid.step_ns)

    def _release_before(self, awaited_ns: int) -> Iterator[Rows]:
        """Releases the rows that no sample stamped `awaited_ns` or later can affect."""
        complete_ns = awaited_ns - self._reach_ns - spikes.LOOKAHEAD_NS - 1
        return self._release((self.grid.index(complete_ns) + 1) // self._hop * self._hop)

    def _release(self, stop: int) -> Iterator[Rows]:
        start = self.state.next_row
        if start is not None and stop <= start:
            return iter(())
        blocks = gather(self.state.samples)
        by_block = [list(split_by_timebase(block)) for block in blocks]
        horizon_ns = self.grid.time_ns(stop) - self._history_ns
        self.state.samples = [_recent(*pair, horizon_ns) for pair in zip(blocks, by_block, strict=True)]
        self.state.next_row = stop

        raw = [timebase for timebases in by_block for timebase in timebases]
        clean = [cleaned for timebase in raw for cleaned in self._cleaned(timebase)]
        return (self._rows(clean, grid_ns) for grid_ns in self._active_runs(raw, start, stop))

    def _cleaned(self, timebase: Block) -> Iterator[_CleanSamples]:
        treatments = dict.fromkeys(self._treatment[name] for name in timebase.channels)
        for steady, verbatim in treatments:
            names = tuple(name for name in timebase.channels if self._treatment[name] == (steady, verbatim))
            values = timebase.values if len(treatments) == 1 else timebase.columns(names)
            time_ns = jitter.dejitter(timebase.time_ns, spikes.LOOKAHEAD_NS) if steady else timebase.time_ns
            if verbatim:
                yield _CleanSamples(Block(names, time_ns, values), None, None)
                continue
            repaired = spikes.repair_spikes(timebase.time_ns, values, time_ns)
            sizes = None if repaired is values else np.abs(repaired - values)
            yield _CleanSamples(Block(names, time_ns, repaired), sizes, clipping.clipped(values))

    def _active_runs(self, raw: list[Block], start: int | None, stop: int) -> Iterator[Times]:
        """Yields the grid times near any sample, in whole hops, so that a long gap costs nothing."""
        if not raw:
            return
        stamps = np.sort(np.concatenate([timebase.time_ns for timebase in raw]), kind="stable")
        breaks = np.flatnonzero(np.diff(stamps) > max(self._idle_ns, self.grid.step_ns))
        for first_ns, last_ns in zip(stamps[np.r_[0, breaks + 1]], stamps[np.r_[breaks, -1]], strict=True):
            first = self.grid.index(int(first_ns) - self._ahead_ns - 1) + 1
            last = self.grid.index(int(last_ns) + self._idle_ns)
            first = first // self._hop * self._hop
            first = first if start is None else max(first, start)
            start = max(first, min((last // self._hop + 1) * self._hop, stop))
            longest = _LONGEST_RUN_ROWS // self._hop * self._hop
            if start == first:  # these samples are too old to reach any row that is still to come
                continue
            whole = first // self._hop * self._hop  # less than `first` only where the hop has just grown
            for row in range(whole, start, longest):
                yield self.grid.times(max(row, first), min(row + longest, start))

    def _rows(self, clean: list[_CleanSamples], grid_ns: Times) -> Rows:
        values = np.full((len(grid_ns), len(self.channels)), np.nan)
        marks, smoothed_m = np.zeros((2, *values.shape)), np.zeros(values.shape)
        for timebase, *defects in clean:
            resampled = resample(timebase.time_ns, timebase.values, grid_ns, self.grid.step_ns)
            for at_least_ns in {self._hold_ns[name] for name in timebase.channels if name in self._hold_ns}:
                held = np.array([self._hold_ns.get(name) == at_least_ns for name in timebase.channels])
                latest = hold(timebase.time_ns, timebase.values, grid_ns, at_least_ns)
                resampled = np.where(held & np.isnan(resampled), latest, resampled)
            columns = np.array([self._column[name] for name in timebase.channels])
            values[:, columns] = resampled
            if names := [name for name in timebase.channels if name in self._motions]:
                accelerates = np.array([self._motions[name] for name in names])
                smoothed_m[:, [self._column[name] for name in names]] = smoothed_away_m(
                    timebase.time_ns, timebase.columns(names), grid_ns, self.grid.step_ns, accelerates
                )
            for on_grid, on_samples in zip(marks, defects, strict=True):
                if on_samples is not None:
                    sample, channel = np.nonzero(on_samples)
                    row = -((grid_ns[0] + self._reach_ns - timebase.time_ns[sample]) // self.grid.step_ns)
                    here = (row >= 0) & (row < len(grid_ns))
                    np.maximum.at(
                        on_grid, (row[here], columns[channel[here]]), on_samples[sample, channel][here]
                    )
        edges_ns = np.append(grid_ns[0] - self.grid.step_ns, grid_ns) + self._ahead_ns
        samples = tuple(RawSamples.of(cleaned.samples, edges_ns) for cleaned in clean)
        return Rows(self.channels, grid_ns, values, marks[0], marks[1] > 0, smoothed_m, samples)


def _recent(block: Block, timebases: list[Block], horizon_ns: int) -> Block:
    """Keeps the samples that later rows can need: all since the horizon, and each channel's last few."""
    keep = block.time_ns >= horizon_ns
    for timebase in timebases:
        if len(last := timebase.time_ns[: np.searchsorted(timebase.time_ns, horizon_ns)][-_KEPT_SAMPLES:]):
            keep |= last[np.minimum(np.searchsorted(last, block.time_ns), len(last) - 1)] == block.time_ns
    return block.rows(keep)
