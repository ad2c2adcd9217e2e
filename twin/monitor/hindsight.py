"""The monitor in hindsight: each estimate also uses the samples that came after it.

Two monitors take the same rows. The first runs ahead, and its filter keeps its steps for a smoother. The
second follows once those are smoothed, and has the smoother's estimates in place of its filter's. So the
error bars, the alarms and the statistics are made by the same code as live ones.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from models.filters.kinematic_smoother import KinematicSmoother, SmoothedKinematicFilter
from models.filters.modal_smoother import ModalSmoother, SmoothedModalFilter
from models.filters.smoothing_windows import MOST_STEPS
from streams.block import Block
from streams.timing.grid import Grid
from twin.config.site import Site
from twin.estimation.estimator import ModalEstimator, ModelFreeEstimator
from twin.monitor.monitor import Monitor
from twin.monitor.screening import ScreenedSlice
from twin.registry.version import ModelVersion
from twin.results import Results


def hindsight(
    site: Site, predictors: ModelVersion, slices: Iterable[Sequence[Block]], fastest: Grid | None = None
) -> Iterator[Results]:
    """Estimates any span of time from its samples, and yields what a `Monitor` would return for them.

    `slices` are successive stretches of the span, each with the blocks that `Monitor.feed` takes. Memory does
    not grow with their number. The span's ends are less certain, so give it a margin where there is one.
    """
    return Hindsight(site, predictors, fastest).run(slices)


class Hindsight:
    """Estimates one span. `monitor` is the one that gives the results, and its status is that of the last."""

    def __init__(self, site: Site, predictors: ModelVersion, fastest: Grid | None = None) -> None:
        self._ahead = _LeadingMonitor(site, predictors, fastest)
        self._windows = self._ahead.smoother.windows
        self.monitor: Monitor = _FollowingMonitor(site, predictors, fastest, self._ahead.smoother)

    def take_over(self, saved: bytes) -> None:
        """Carries on from a monitor's `save`, as far as its settings allow. Call it before `run`."""
        self._ahead.take_over(saved)
        self.monitor.take_over(saved)

    def inherit(self, saved: bytes) -> None:
        """Takes the indicators' baselines from an earlier `save`, where those are better than its own."""
        states = self.monitor.read_state(saved)
        for monitor in (self._ahead, self.monitor):
            monitor.indicators.inherit(states)

    def save(self) -> bytes:
        """The state that a live monitor would have after the slices that `run` has taken so far."""
        return self._ahead.save()

    def run(self, slices: Iterable[Sequence[Block]]) -> Iterator[Results]:
        """Yields the results of each slice once it has been smoothed, and then those of the span's end."""
        return self.estimate(self.screen(slices))

    def screen(self, slices: Iterable[Sequence[Block]]) -> Iterator[ScreenedSlice]:
        """The first half of `run`. While it runs ahead on another thread, `save` must not be called."""
        return self._ahead.screen(slices)

    def estimate(self, parts: Iterable[ScreenedSlice]) -> Iterator[Results]:
        """The second half of `run`."""
        waiting: deque[tuple[ScreenedSlice, int]] = deque()  # each with the filter's steps up to its end
        for part in parts:
            self._ahead.take(part)
            waiting.append((part, self._windows.steps_added))
            if part.is_last:
                self._windows.end_record()
            while waiting and (part.is_last or waiting[0][1] <= self._windows.steps_revised):
                yield self._with_its_delay(self.monitor.take(waiting.popleft()[0]))

    def _with_its_delay(self, results: Results) -> Results:
        window_s = MOST_STEPS * self._ahead.step_s
        outputs = tuple(
            replace(each, delay_s=each.delay_s + window_s, hindsight=True) for each in results.outputs
        )
        indicators = tuple(replace(each, hindsight=True) for each in results.indicators)
        return replace(results, outputs=outputs, indicators=indicators)


class _LeadingMonitor(Monitor):
    """Its filter keeps its steps for the `smoother`."""

    def __init__(self, site: Site, predictors: ModelVersion, fastest: Grid | None) -> None:
        super().__init__(site, predictors, fastest)
        self.step_s, estimator = self._grid.step_s, self._swap.current.estimator
        self.smoother: ModalSmoother | KinematicSmoother
        if isinstance(estimator, ModalEstimator):
            self.smoother = ModalSmoother(estimator.physics.system, site.estimate.lowest_hz)
            estimator.physics.filter = self.smoother
        elif isinstance(estimator, ModelFreeEstimator):
            estimator.physics.filter = self.smoother = KinematicSmoother(estimator.physics.filter)


class _FollowingMonitor(Monitor):
    """Has the estimates of a `smoother` in place of its filter's."""

    def __init__(
        self,
        site: Site,
        predictors: ModelVersion,
        fastest: Grid | None,
        smoother: ModalSmoother | KinematicSmoother,
    ) -> None:
        super().__init__(site, predictors, fastest)
        estimator = self._swap.current.estimator
        if isinstance(estimator, ModalEstimator) and isinstance(smoother, ModalSmoother):
            estimator.physics.filter = SmoothedModalFilter(estimator.physics.system, smoother)
        elif isinstance(estimator, ModelFreeEstimator) and isinstance(smoother, KinematicSmoother):
            estimator.physics.filter = SmoothedKinematicFilter(smoother)
