"""A monitor's first two stages, alignment and the health checks, for a whole record.

They use nothing that the estimator finds. So they can run ahead of it on another thread, and the two monitors
of a run in hindsight can share their results.
"""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy, deepcopy
from typing import NamedTuple

from streams.block import Block
from streams.timing.align import Aligner, AlignerState, Rows
from twin.monitor.pipeline import Pipeline
from twin.quality.sensor_health import ScreenedRows


class ScreenedSlice(NamedTuple):
    """The runs of rows that one slice of a record has completed, before and after the health checks."""

    aligned: list[Rows]
    screened: list[ScreenedRows]
    aligner: AlignerState  # after the slice
    is_last: bool


def screen_record(
    aligner: Aligner, pipeline: Pipeline, slices: Iterable[Sequence[Block]]
) -> Iterator[ScreenedSlice]:
    """Runs the pipeline's own health checks, with copies of the aligner and of the zeros."""
    aligner, zeros = copy(aligner), copy(pipeline.estimator.zeros)
    aligner.state, zeros.state = aligner.state.copy(), deepcopy(zeros.state)

    def screened(runs: Iterable[Rows], is_last: bool) -> ScreenedSlice:
        aligned = list(runs)
        checked = [pipeline.health.screen(rows, zeros.apply(rows)) for rows in aligned]
        return ScreenedSlice(aligned, checked, aligner.state.copy(), is_last)

    for blocks in slices:
        yield screened(aligner.feed(blocks), is_last=False)
    yield screened(aligner.finish(), is_last=True)
