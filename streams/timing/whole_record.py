"""Aligns a whole record, for uses that read files rather than follow a live feed."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from streams.block import SECOND_NS, Block, Floats
from streams.timing.align import Aligner, Rows
from streams.timing.grid import Grid
from streams.timing.timebases import gather, split_by_timebase

# A gap of this length separates two stretches of a record as well as any longer one.
_LONGEST_GAP_S = 60


def aligned(aligner: Aligner, slices: Iterable[Sequence[Block]]) -> Iterator[Rows]:
    """Feeds the aligner successive `slices` of a record, and yields all its rows."""
    for blocks in slices:
        yield from aligner.feed(blocks)
    yield from aligner.finish()


def aligned_runs(slices: Iterable[list[Block]], names: list[str], grid: Grid) -> Iterator[Block]:
    """The named channels of a record on `grid`, taking each to be evenly sampled."""
    aligner = Aligner(names, grid, SECOND_NS, {}, steady=names)

    def wanted(block: Block) -> Block:
        held = tuple(name for name in block.channels if name in names)
        return Block(held, block.time_ns, block.columns(held))

    return aligned(aligner, ([block for block in map(wanted, blocks) if block.channels] for blocks in slices))


def consecutive_rows(runs: Iterable[Block], grid: Grid) -> Iterator[Floats]:
    """The values of aligned `runs`, with rows of NaN in the gaps between them."""
    next_row = None
    for run in runs:
        row = grid.index(int(run.time_ns[0]))
        if next_row is not None and row > next_row:
            missing = min(row - next_row, int(_LONGEST_GAP_S / grid.step_s) + 1)
            yield np.full((missing, len(run.channels)), np.nan)
        next_row = row + len(run)
        yield run.values


def exact_grid(slices: Iterable[list[Block]], name: str, nominal: Grid) -> Grid:
    """A channel's unrounded sampling, since a grid that slides along the samples would modulate them."""
    for blocks in slices:
        for block in gather(blocks):
            for timebase in split_by_timebase(block):
                if name not in timebase.channels:
                    continue
                intervals_ns = np.diff(timebase.time_ns)
                regular = np.abs(intervals_ns - nominal.step_ns) < nominal.step_ns / 2
                if regular.any():
                    step_ns = round(intervals_ns[regular].mean())
                    first_ns = int(timebase.time_ns[regular.argmax()])
                    return nominal if step_ns == nominal.step_ns else Grid(step_ns, first_ns % step_ns)
    return nominal
