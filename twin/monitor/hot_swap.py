"""Hands a running monitor from one version of its predictors to the next, with no gap and no jump.

1. The successor takes over every component of state whose fingerprint matches: the zeros, the averages of
   the weather, and the filter's state if the model and the zeros are the same.
2. It runs beside the current version, which goes on giving the estimates, until a new filter has settled.
3. It takes over between two rows. The step between the two versions' estimates then fades out linearly,
   and what is left of it widens the error bars.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from math import ceil, lcm
from typing import Annotated, ClassVar

import numpy as np

from streams.block import Block, Floats
from streams.timing.align import Rows
from streams.timing.grid import Grid
from twin.estimation.estimator import EstimatedRows
from twin.monitor.pipeline import BASELINE_PREFIX, Pipeline
from twin.quality.sensor_health import HealthState, ScreenedRows
from twin.results import Estimates
from twin.util.components import Component, saved_states, take_over, within

WARMING_S, FADING_S = 60.0, 30.0
_FEWEST_ROWS = 5  # of warming or of fading, on a slow grid


@dataclass
class SwapState:
    TAG: ClassVar[str] = "_Progress"
    # The rows that the successor must still run before it takes over. It is None until the successor begins.
    warming_rows: Annotated[int | None, "warming_rows"] = None
    fading_rows: Annotated[int, "fading_rows"] = 0  # that are still to come
    # The previous version's estimates less the new one's at the hand-over, for all outputs, in SI units.
    step: Annotated[Floats | None, "step_m"] = None


class ModelSwap:
    """Runs the estimator of the `current` pipeline, and that of its `successor` while there is one."""

    def __init__(self, pipeline: Pipeline, grid: Grid) -> None:
        self.current = pipeline
        self.successor: Pipeline | None = None
        self.state = SwapState()
        self._grid = grid
        self._fading_rows = self._rows_in(FADING_S)
        self._latest_step = np.zeros(0)

    @property
    def hop(self) -> int:
        """The number of rows that is a whole number of hops for both pipelines."""
        return lcm(self.current.hop, self.successor.hop if self.successor else 1)

    def begin(self, successor: Pipeline) -> None:
        """Starts a swap, in place of any that is still warming up."""
        is_new = successor.predictors.version != self.current.predictors.version
        self.successor = successor if is_new else None
        self.state.warming_rows = None

    def split(self, runs: Iterable[Rows]) -> Iterator[Rows]:
        """Splits the runs where a successor begins and takes over, so that blocks do not move those rows."""
        for rows in runs:
            while self.successor:
                count = self._rows_before_hop(rows) or self._rows_to_warm(self.successor)
                if count >= len(rows):
                    break
                yield rows.part(slice(count))
                rows = rows.part(slice(count, None))
            yield rows

    def run(self, aligned: Rows, screened: ScreenedRows, delay_s: float) -> EstimatedRows:
        """Estimates one run of rows from `split`, which the health checks have `screened`."""
        rows, state = screened.rows, self.state
        successor = None if self._rows_before_hop(rows) else self.successor
        if successor and state.warming_rows is None:
            state.warming_rows = self._rows_to_warm(successor)
            self._pass_state_to(successor, with_filter=self._shares_the_filter(successor))
        withheld = np.isnan(rows.values) & ~np.isnan(aligned.values)
        prompt, late = self.current.estimator.run(
            rows, screened.zeroed, delay_s, aligned.smoothed_m, withheld
        )
        prompt = self._with_fading_step(prompt)
        if successor and state.warming_rows:
            zeroed = replace(screened.zeroed, values=screened.zeroed.values + self._zero_shift(successor))
            pairs = zip(prompt, successor.estimator.run(rows, zeroed, delay_s).prompt, strict=True)
            self._latest_step = np.nan_to_num(
                np.hstack([old.value[-1] - new.value[-1] for old, new in pairs])
            )
            state.warming_rows -= len(rows)
        prompt = self.current.lasting_movement.apply(prompt, screened)
        return EstimatedRows(self.current.coasting.apply(prompt, screened.zeroed), late)

    def hand_over(self) -> bool:
        """Makes the successor current if it has warmed up, and returns whether it did."""
        successor = self.successor
        if not successor or self.state.warming_rows != 0:
            return False
        self._pass_state_to(successor, with_filter=False)
        health = self.current.health.state
        # To the health checks, readings less another zero would look like a jump.
        has_other_zeros = self._zero_shift(successor).any()
        successor.health.state = HealthState(health.codes) if has_other_zeros else health
        self.current, self.successor = successor, None
        self.state = SwapState(None, self._fading_rows, self._latest_step)
        return True

    def restart(self, gap_s: float) -> None:
        """Forgets the bridge's motion, after a gap in the rows."""
        self.current.estimator.restart(gap_s)
        self.current.coasting.restart()
        if self.successor:
            self.successor.estimator.restart(gap_s)
        self.state.fading_rows = 0

    def _pass_state_to(self, successor: Pipeline, with_filter: bool) -> None:
        def components_of(pipeline: Pipeline) -> list[Component]:
            estimator = pipeline.estimator
            return [
                *estimator.zeros.components(),
                *(estimator.filter_components() if with_filter else ()),
                *estimator.other_components(),
                *pipeline.marking_components(),
                *pipeline.baseline_components(),
            ]

        # A BNN that was current may become the baseline. A bridge lags its thermometer by hours, which the
        # BNN would have to wait out if it lost its averages of the weather.
        as_baseline = within(BASELINE_PREFIX, self.current.estimator.other_components())
        take_over(components_of(successor), saved_states([*as_baseline, *components_of(self.current)]))

    def _zero_shift(self, successor: Pipeline) -> Floats:
        """(channels,): what turns readings less the current zeros into readings less the successor's."""
        return np.nan_to_num(self.current.estimator.zeros.state.value - successor.fixed_zeros)

    def _shares_the_filter(self, successor: Pipeline) -> bool:
        same_filter = self.current.predictors.filter_digest == successor.predictors.filter_digest
        return same_filter and not self._zero_shift(successor).any()

    def _rows_before_hop(self, rows: Block) -> int:
        """How many of the rows come before the first whole hop."""
        return -self._grid.index(int(rows.time_ns[0])) % self.hop

    def _rows_to_warm(self, successor: Pipeline) -> int:
        if self.state.warming_rows is not None:
            return self.state.warming_rows
        rows = 1 if self._shares_the_filter(successor) else self._rows_in(WARMING_S)
        return ceil(rows / self.hop) * self.hop

    def _rows_in(self, seconds: float) -> int:
        return max(round(seconds / self._grid.step_s), _FEWEST_ROWS)

    def _with_fading_step(self, outputs: list[Estimates]) -> list[Estimates]:
        state = self.state
        if not state.fading_rows or state.step is None:
            return outputs
        rows_left = np.maximum(state.fading_rows - np.arange(len(outputs[0].time_ns)) - 1, 0)
        state.fading_rows = int(rows_left[-1])
        ends = np.cumsum([len(estimates.series) for estimates in outputs])
        # A quantity that was added after the step was saved has no step.
        steps = np.split(np.pad(state.step, (0, ends[-1])), ends)
        offsets = [np.outer(rows_left / self._fading_rows, step) for step in steps[: len(outputs)]]
        return list(map(_shifted, outputs, offsets))


def _shifted(estimates: Estimates, offset: Floats) -> Estimates:
    """The estimates plus `offset`, with error bars that allow for it. The load is not shifted."""
    load_std_m = None if estimates.load_std_m is None else np.hypot(estimates.load_std_m, offset)
    return replace(
        estimates, value=estimates.value + offset, std=np.hypot(estimates.std, offset), load_std_m=load_std_m
    )
