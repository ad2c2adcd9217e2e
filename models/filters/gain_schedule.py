"""The gains and variances of a time-varying Kalman filter, at little more than a steady-state one's cost.

The covariance does not depend on the readings, only on which channels report. So it is computed exactly at
1, 2, 4, ... steps after that set last changed, and the gain is held in between. Error bars therefore shrink
after a start and grow through an outage as they should.
"""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from models.arrays import Floats
from models.filters.kalman_gain import GainSegment, inverse_among
from models.filters.riccati import Doublings, RiccatiMap
from models.statespace.system import StateSpace

_SINGLE_STEPS = 4  # the covariance falls too steeply at first for a gain to be held
_LONGEST_SEGMENT = 2**14
_REUSED_SEGMENTS = 96  # those of about seven sets of channels, from their start

# The segment that follows each start, with the one that was used longest ago first.
_reused: ContextVar[dict[Hashable, GainSegment] | None] = ContextVar("reused segments", default=None)


@contextmanager
def reusing_gains() -> Iterator[None]:
    """Within this, a filter that starts again with the same channels has the gains that it had before.

    On records of a few minutes, that saves most of a long span's time. A monitor cannot spare the memory.
    """
    token = _reused.set({})
    try:
        yield
    finally:
        _reused.reset(token)


@dataclass
class ScheduleState:
    TAG: ClassVar[str] = "ScheduleState"
    covariance: Annotated[Floats, "covariance"]  # at the start of this segment
    sample_fraction: Annotated[Floats, "duty"]
    # The steps from the last change of the sample fractions to the start of this segment.
    elapsed: Annotated[int, "elapsed"] = 0
    step: Annotated[int, "step"] = 0  # within this segment
    # At the end of this segment, once it is known. A restart would take many doublings to find it again.
    end_covariance: Annotated[Floats | None, "end_covariance"] = None


class GainSchedule:
    """The sequence of `GainSegment`s. It keeps `state` up to date in place."""

    def __init__(self, system: StateSpace, state: ScheduleState) -> None:
        self.system, self.state = system, state
        self.segment = GainSegment(system, state.covariance, state.sample_fraction)
        self._next: GainSegment | None = None
        if state.end_covariance is not None:
            self._next = GainSegment(system, state.end_covariance, state.sample_fraction)
        self._doublings: Doublings | None = None

    @property
    def segment_steps(self) -> int:
        """The length of the current segment."""
        return 1 if self.state.elapsed < _SINGLE_STEPS else min(self.state.elapsed, _LONGEST_SEGMENT)

    @property
    def steps_left(self) -> int:
        """The steps for which the current segment still holds."""
        return self.segment_steps - self.state.step

    def advance(self, probabilities: Floats) -> Floats:
        """Moves on by a step for each row of the regimes' `probabilities`, and by at most `steps_left`.

        Returns `GainSegment.output_variances` (3, rows, outputs) over all regimes, interpolated between the
        ends of the segment.
        """
        state, steps = self.state, self.segment_steps
        variances: Floats = probabilities @ self.segment.output_variances
        if (stop := state.step + len(probabilities)) > 1:
            fraction = np.arange(state.step, stop)[:, None] / steps
            variances += (
                fraction * probabilities @ self._next_segment().output_variances - fraction * variances
            )
        state.step = stop
        if stop == steps:
            self._begin(self._next_segment(), state.elapsed + steps)
        return variances

    def change_channels(self, sample_fraction: Floats) -> None:
        """Starts again with short segments, from the covariance at this step."""
        covariance = self.covariance()
        self._doublings = None
        self._begin(GainSegment(self.system, covariance, sample_fraction), elapsed=0)

    def covariance(self, regime: int | slice = slice(None)) -> Floats:
        """P at this step, interpolated between the ends of the segment."""
        at_the_start: Floats = self.state.covariance[regime]
        if fraction := self.state.step / self.segment_steps:
            return (1 - fraction) * at_the_start + fraction * self._next_segment().covariance[regime]
        return at_the_start

    def _begin(self, segment: GainSegment, elapsed: int) -> None:
        self.segment, self._next = segment, None
        self.state.covariance, self.state.sample_fraction = segment.covariance, segment.sample_fraction
        self.state.elapsed, self.state.step, self.state.end_covariance = elapsed, 0, None

    def _next_segment(self) -> GainSegment:
        if self._next is None:
            reused = _reused.get()
            self._next = self._new_segment() if reused is None else self._reused_segment(reused)
            self.state.end_covariance = self._next.covariance
        return self._next

    def _reused_segment(self, reused: dict[Hashable, GainSegment]) -> GainSegment:
        start = self.state.covariance.tobytes() + self.state.sample_fraction.tobytes()
        key = self.system, self.segment_steps, hash(start)
        reused[key] = reused.pop(key) if key in reused else self._new_segment()
        if len(reused) > _REUSED_SEGMENTS:
            del reused[next(iter(reused))]
        return reused[key]

    def _new_segment(self) -> GainSegment:
        is_single_step = self.segment_steps == 1
        covariance = self.segment.next_covariance() if is_single_step else self._covariance_at_the_end()
        return GainSegment(self.system, covariance, self.state.sample_fraction)

    def _covariance_at_the_end(self) -> Floats:
        if self.segment.has_slow_channels:  # Their noise depends on P, so no map serves twice.
            return self._single_step_map().repeated(self.segment_steps).advance(self.state.covariance)
        self._doublings = self._doublings or Doublings(self._single_step_map(), _LONGEST_SEGMENT)
        return self._doublings.advance(self.state.covariance, self.segment_steps)

    def _single_step_map(self) -> RiccatiMap:
        """A channel that reports at every nth step gives an nth of its information Hᵀ R⁻¹ H at each."""
        system, sample_fraction = self.system, self.state.sample_fraction
        observation = np.sqrt(sample_fraction)[:, None] * system.observation
        noise_precision = inverse_among(self.segment.averaged_noise, sample_fraction > 0)
        information = observation.T @ noise_precision @ observation
        return RiccatiMap(system.transition, information, system.process_noise)
