"""The modal filter in hindsight: each estimate is revised with the readings that came after it.

The filter's mean is smoothed with the gain of the regime that was likeliest at each step, much as Kim (1994)
smooths a switching system. `smoother_gain` has the equations, and `smoothing_windows` bounds the memory.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from models.arrays import Floats
from models.filters.gain_schedule import GainSchedule
from models.filters.kalman_gain import GainSegment
from models.filters.modal import ModalFilter
from models.filters.modal_outputs import Steps
from models.filters.regime_steps import StepInputs
from models.filters.smoother_gain import BackwardMap, HeldCovariance
from models.filters.smoothing_windows import SmoothingWindows
from models.filters.support_integration import slow_shaking
from models.outputs import Estimate, LoadResponse
from models.statespace.assembly import ModalSystem

# A regime is kept until its log probability is this far below the likeliest's, since each change of regime
# loses some of what later readings tell.
_REGIME_MARGIN = 4.0
_CACHED_MAPS, _LEAP_RATIO = 32, 8


class _Step(NamedTuple):
    mean: Floats  # (states,), after the update
    variance: Floats  # (2 × outputs,), of the whole response and then of the response to load
    probabilities: Floats  # (regimes,)
    on_supports: Floats  # the readings of the accelerometers there, or NaN
    held: HeldCovariance
    resets: int  # how often the filter had started its covariance anew


class ModalSmoother(ModalFilter):
    """Runs as the filter does, and keeps its steps. `revised` gives the result of each `run` again.

    Supports that carry accelerometers are followed down to `lowest_hz`.
    """

    def __init__(self, system: ModalSystem, lowest_hz: float) -> None:
        self._lowest_hz = lowest_hz
        self.windows = SmoothingWindows(self._smooth)
        self._filtered: deque[tuple[Estimate, Floats]] = deque()
        self._regime = self._resets = 0
        self._last_schedule: GainSchedule | None = None
        self._segment: GainSegment | None = None
        self._held: dict[int, HeldCovariance] = {}  # by regime, for that segment
        self._readout = np.vstack([system.space.output, system.space.load_output])
        super().__init__(system)

    def restart(self) -> None:
        self.windows.end_record()
        super().restart()

    def run(self, readings: Floats, noise_scale: Floats | None = None) -> tuple[Estimate, Floats]:
        self._filtered.append(super().run(readings, noise_scale))
        return self._filtered[-1]

    def revised(self) -> tuple[Estimate, Floats]:
        """The result of the earliest `run` that has not been given again, once `windows` has revised it."""
        estimate, completed = self._filtered.popleft()
        revisions = self.windows.take(len(completed))
        shift, load_shift, gained, load_gained = np.hsplit(revisions, 4)
        variance, load = estimate.variance - gained, estimate.load
        return replace(
            estimate,
            value=estimate.value + shift,
            variance=variance,
            slow_variance=estimate.slow_variance * variance / (estimate.variance + 1e-30),
            load=load and LoadResponse(load.value + load_shift, load.variance - load_gained),
        ), completed

    def _steps(self, inputs: StepInputs) -> Steps:
        if self._schedule is not self._last_schedule:
            self._last_schedule, self._resets = self._schedule, self._resets + 1
        if (segment := self._schedule.segment) is not self._segment:
            self._segment, self._held = segment, {}
        steps = super()._steps(inputs)

        variances = steps.variances[:, ::2].reshape(len(steps.mean), -1)
        on_supports = inputs.readings[:, self._system.support_readings.channels]
        least = math.exp(-_REGIME_MARGIN) * steps.probabilities.max(axis=1, keepdims=True)
        for row, is_unlikely in enumerate((steps.probabilities < least).tolist()):
            mean, variance, probabilities = steps.mean[row], variances[row], steps.probabilities[row]
            if is_unlikely[self._regime]:
                self._regime = int(probabilities.argmax())
            size_bytes = 2 * mean.nbytes + 8 * variance.nbytes  # with its estimate, and the smoother's work
            if (held := self._held.get(self._regime)) is None:
                updated = segment.updated_covariance[self._regime].copy()
                held = self._held[self._regime] = HeldCovariance(segment.system, self._regime, updated)
                size_bytes += updated.nbytes
            step = _Step(mean, variance, probabilities, on_supports[row], held, self._resets)
            self.windows.add(step, size_bytes)
        return steps

    def _smooth(self, steps: Sequence[_Step]) -> Floats:
        """For each step, the shift of each row of `_readout`, and then the variance that each has lost."""
        system, supports = self._system, self._system.support_readings
        means, variance, probabilities, on_supports = map(np.array, list(zip(*steps, strict=True))[:4])
        corrections, smoothed = self._run_back(steps, means, variance)
        if len(supports.channels) and len(steps) > 2:
            slow, noise = slow_shaking(
                supports, on_supports, means + corrections, self._step_s, self._lowest_hz
            )
            is_shaken = system.interpolation.of_earthquake(probabilities)
            corrections += is_shaken * slow
            smoothed += is_shaken * noise * np.sum((self._readout @ supports.to_states) ** 2, axis=1)
        before, after = (
            np.tile(system.interpolation.shift(each, probabilities), 2)
            for each in (means, means + corrections)
        )
        gained = variance - smoothed + before**2 - after**2
        return np.hstack([corrections @ self._readout.T + after - before, gained])

    def _run_back(self, steps: Sequence[_Step], means: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The smoother's corrections to the `means`, and its variances in place of the filter's."""
        output_noise = np.tile(self._space.output_noise - self._system.support_readings.resolved_variance, 2)
        updates = means[1:] - (self._space.sparse_transition @ means[:-1].T).T
        corrections, smoothed = np.zeros(means.shape), variance.copy()
        change_back = lru_cache(_CACHED_MAPS)(HeldCovariance.change_back)

        @lru_cache(_CACHED_MAPS)
        def steps_back(held: HeldCovariance, power: int) -> BackwardMap:
            return steps_back(held, power - 1).doubled() if power else held.step_back()

        covariance = steps[-1].held.updated
        for start, stop in reversed(list(_runs(steps[:-1]))):
            own, later = steps[start], steps[stop]
            correction = corrections[stop] + updates[stop - 1]
            if (own.held.regime, own.resets) != (later.held.regime, later.resets):
                change = change_back(own.held, later.held)
                correction, covariance = change.gain @ correction, change.covariance_before(covariance)

            gain = steps_back(own.held, 0).gain
            for row in reversed(range(start, stop)):
                corrections[row] = correction = gain.dot(correction)
                correction += updates[row - 1]

            noise = output_noise[own.held.regime]
            for power, first, end in _leaps(start, stop):
                covariance = steps_back(own.held, power).covariance_before(covariance)
                at_first = np.sum(self._readout @ covariance * self._readout, axis=1) + noise
                smoothed[first:end] = np.linspace(at_first, smoothed[end], end - first, endpoint=False)
        return corrections, smoothed.clip(0, variance)


class SmoothedModalFilter(ModalFilter):
    """Stands in for the filter in a second pass over the same rows, and gives the smoother's estimates."""

    def __init__(self, system: ModalSystem, smoother: ModalSmoother) -> None:
        super().__init__(system)
        self._smoother = smoother

    def run(self, readings: Floats, noise_scale: Floats | None = None) -> tuple[Estimate, Floats]:
        return self._smoother.revised()


def _runs(steps: Sequence[_Step]) -> Iterator[tuple[int, int]]:
    """The start and the stop of each run of steps that share a covariance."""
    stop = 0
    for _, run in groupby(step.held for step in steps):
        start, stop = stop, stop + len(list(run))
        yield start, stop


def _leaps(start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Cuts a run into pieces that grow eightfold from its end, where the smoothed covariance changes fastest.

    The covariance is computed once for each, and interpolated within it. Each comes as the power of two that
    is nearest to its length, its first row, and the row after its last.
    """
    lengths = [stop - start]
    while lengths[0] >= _LEAP_RATIO:
        lengths.insert(0, lengths[0] // _LEAP_RATIO)
    for done, length in pairwise([0, *lengths]):
        yield round(math.log2(length - done)), stop - length, stop - done
