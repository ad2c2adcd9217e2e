"""The fast loop of one site: blocks of samples and clock ticks go in, and estimates and alarms come out.

`Monitor.feed` and the methods below it follow one sample through the four stages: align, quality, estimate
and alarm. Operators' actions, a change of version, the present status and the saved state come after that.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat

from streams.block import SECOND_NS, Block
from streams.timing.align import AlignerState, Rows
from streams.timing.grid import Grid, choose_grid
from twin.alarms.engine import AlarmEngine
from twin.alarms.exceedances import Exceedance
from twin.alarms.kinds.evaluator import AlarmContext
from twin.alarms.late import LateAlarms
from twin.config.site import Site
from twin.errors import SiteError
from twin.estimation.model_fit import ModelFit
from twin.estimation.rate import rate_hz
from twin.indicators.fatigue_totals import LateCycles
from twin.monitor import saved_state
from twin.monitor.hot_swap import ModelSwap, SwapState
from twin.monitor.indicators import Indicators
from twin.monitor.period_statistics import PeriodStatistics
from twin.monitor.pipeline import Pipeline
from twin.monitor.saved_state import MonitorSettings
from twin.monitor.screening import ScreenedSlice, screen_record
from twin.monitor.wind import Anemometry
from twin.quality.sensor_health import ScreenedRows
from twin.registry.version import ModelVersion
from twin.results import ActiveAlarm, Condition, Estimates, OperatorAction, Results, SensorHealth, Wind
from twin.site.alignment import aligner_for
from twin.util.components import Component, SavedComponents, matches, saved_states, take_over, within


class Monitor:
    """A deterministic state machine: it does no I/O and never reads the wall clock.

    Its results do not depend on how the samples are cut into blocks, on their order within the site's
    `lateness_s`, or on a save and restore. `fastest` is the sampling of the site's fastest sensor, which
    matters only if that is slower than 10 Hz.
    """

    def __init__(self, site: Site, predictors: ModelVersion, fastest: Grid | None = None) -> None:
        self._site = site
        self._grid, self._rows_per_output = choose_grid(fastest, rate_hz(site, predictors))
        self._swap = ModelSwap(Pipeline(site, predictors, self._grid), self._grid)
        self._settings = MonitorSettings(site, self._grid, predictors, None)
        self._hop = self._swap.hop
        self._aligner = aligner_for(site, self._grid, self._hop)
        self._last_row_ns: int | None = None
        self._wind = Anemometry(site, self._grid.step_ns)
        self.indicators = Indicators(site, predictors, self._grid)
        self._alarms = AlarmEngine(self._alarm_context())
        self._late_alarms = LateAlarms(site)
        estimator = self._swap.current.estimator
        self._statistics = PeriodStatistics(
            site, estimator.reported, self._wind.sensors, estimator.has_late_estimates
        )

    # The path of a sample.

    def feed(self, *blocks: Block, lateness_s: float | None = None, awaited_ns: int | None = None) -> Results:
        """Takes blocks of the site's channels (see `twin.site.conversion`) that arrived together.

        `lateness_s` is that of their source, in place of the site's. `awaited_ns` holds the estimates back,
        because other samples from that time on are still to come.
        """
        self._check_channels(blocks)
        # 1. Align. The samples wait until no earlier one can come, and are then resampled onto one grid.
        return self._process(self._aligner.feed(blocks, _in_ns(lateness_s), awaited_ns))

    def _process_rows(
        self, rows: Rows, screened: ScreenedRows | None, is_last: bool
    ) -> tuple[list[Estimates], Wind | None]:
        """Takes consecutive rows through the other three stages. They may have been `screened` already."""
        before_the_gap: list[Estimates] = []
        gap_ns = 0 if self._last_row_ns is None else rows.time_ns[0] - self._grid.step_ns - self._last_row_ns
        if gap_ns:  # in all data
            before_the_gap = self._end_record()
            self._swap.restart(abs(gap_ns) / SECOND_NS)
            self._alarms.restart()
        self._last_row_ns = int(rows.time_ns[-1])
        pipeline = self._swap.current

        # 2. Quality. Each channel's zero is subtracted, and faulty readings are taken out.
        zeroed = pipeline.estimator.zeros.apply(rows)
        screened = screened or pipeline.health.screen(rows, zeroed)

        # 3. Estimate. The filter and the predictors give the outputs, with their standard deviations.
        delay_s = self._aligner.delay_ns / SECOND_NS
        (displacement, *other_quantities), late = self._swap.run(rows, screened, delay_s)
        outputs = [displacement, *([late] if late else []), *other_quantities]
        wind = self._wind.run(screened.rows)
        self._statistics.add(screened.rows, screened.within, outputs, wind)

        # 4. Alarm, on the estimates and on the indicators that follow from them and from the samples.
        # A point that has only an accelerometer is evaluated on its late estimates.
        evaluated = pipeline.with_baseline(
            displacement.or_else(late) if late else displacement, screened.rows
        )
        by_quantity = {estimates.quantity: estimates for estimates in (evaluated, *other_quantities)}
        indicators = self.indicators.run(rows, screened.zeroed, by_quantity)
        indicators += self.indicators.finish(self._last_row_ns) if is_last else []
        self._alarms.run(zeroed, screened, by_quantity, wind, indicators)
        return [*before_the_gap, *outputs], wind

    def _end_record(self) -> list[Estimates]:
        """Gives the late estimates up to the last row, since no more of their samples will come."""
        if (last_row_ns := self._last_row_ns) is None:
            return []
        self.indicators.finish(last_row_ns)
        if not (late := self._swap.current.estimator.finish(last_row_ns)):
            return []
        self._statistics.add_outputs([late])
        self._alarms.run_late(late, last_row_ns)
        return [late]

    def _process(
        self, runs: Iterable[Rows], end_ns: int | None = None, screened: Sequence[ScreenedRows] = ()
    ) -> Results:
        """Processes the rows that the aligner has released, and gathers the results."""
        outputs: list[Estimates] = []
        winds: list[Wind] = []
        events: list[Results] = []
        for rows, checked in zip(self._swap.split(runs), chain(screened, repeat(None)), strict=False):
            is_last = end_ns is not None and rows.time_ns[-1] >= end_ns
            estimated, wind = self._process_rows(rows, checked, is_last)
            outputs += (self._at_output_rate(estimates, end_ns) for estimates in estimated)
            if wind and is_last and end_ns is not None:  # The last hop may reach beyond the record.
                wind = wind.rows(wind.time_ns <= end_ns)
            winds += [wind] if wind and len(wind.time_ns) else []
            if self._swap.hand_over():
                events.append(self._alarms.drain_events())
                self.indicators.use(self._swap.current.predictors)
                self._update_settings()
                self._rearm_alarms()

        now_ns = end_ns or self._aligner.released_ns
        if now_ns is None:
            return Results()
        if end_ns or now_ns != self._last_row_ns:
            outputs += (self._at_output_rate(estimates, end_ns) for estimates in self._end_record())
        self._alarms.advance_to(now_ns)
        if end_ns:
            self._alarms.finish(end_ns)
        events += self._alarms.drain_events(), self._late_alarms.advance_to(now_ns)
        return Results(
            outputs=tuple(estimates for estimates in outputs if estimates.present.any()),
            alarms=tuple(event for drained in events for event in drained.alarms),
            wind=tuple(winds),
            health=tuple(change for drained in events for change in drained.health),
            statistics=tuple(self._statistics.close(None if end_ns else now_ns)),
            captures=tuple(capture for drained in events for capture in drained.captures),
            indicators=self.indicators.drain(),
        )

    def _at_output_rate(self, estimates: Estimates, end_ns: int | None) -> Estimates:
        """Keeps the rows that the site's `rate_hz` asks for, up to the end of the record."""
        wanted = (estimates.time_ns - self._grid.phase_ns) % (self._rows_per_output * self._grid.step_ns) == 0
        if end_ns is not None:
            wanted &= estimates.time_ns <= end_ns
        return estimates if wanted.all() else estimates.rows(wanted)

    def _check_channels(self, blocks: Sequence[Block]) -> Sequence[Block]:
        if unknown := {name for block in blocks for name in block.channels} - set(self._aligner.channels):
            raise SiteError(
                f"The site has no channel '{min(unknown)}'. Channels are named like "
                f"'{self._aligner.channels[0]}'; twin.to_channels makes them of a logger's columns."
            )
        return blocks

    # A whole record, in two halves that may run side by side. There must be no `switch` meanwhile.

    def screen(self, slices: Iterable[Sequence[Block]]) -> Iterator[ScreenedSlice]:
        """Aligns and checks successive slices of a record, and then its end; see `twin.monitor.screening`."""
        return screen_record(self._aligner, self._swap.current, map(self._check_channels, slices))

    def take(self, part: ScreenedSlice) -> Results:
        """Returns what `feed` would have for the next slice from `screen`, or `finish` for the last."""
        self._aligner.state = part.aligner
        return self._process(part.aligned, self._aligner.end_ns if part.is_last else None, part.screened)

    # The other inputs.

    def tick(self, now_ns: int, lateness_s: float | None = None) -> Results:
        """Moves the clock on when no samples do."""
        runs = list(self._aligner.tick(now_ns, _in_ns(lateness_s)))
        if not runs and (released_ns := self._aligner.released_ns) is not None:
            self._alarms.liveness.begin(released_ns)  # A site that has never sent a sample is silent too.
        return self._process(runs)

    def expect_uploads(self, due_ns: Mapping[str, int]) -> None:
        """Says that these sensors upload late batches, and so are not silent before these times."""
        self._alarms.liveness.state.uploads_due_ns.update(due_ns)

    def finish(self) -> Results:
        """Ends the record, and returns all that was waiting for later samples."""
        runs = self._aligner.finish()
        return self._process(runs, end_ns=self._aligner.end_ns)

    def act(self, action: OperatorAction, is_recorded: bool = False) -> Results:
        """Returns the event that records the action, or none if there is no such alarm to act on.

        An action that `is_recorded` in a journal was accepted then, and so needs no name.
        """
        if action.action == "acknowledge" and not (action.operator.strip() or is_recorded):
            raise SiteError("An acknowledgement needs a name. Give it an operator.")
        if any(alarm.late and alarm.rule == action.rule for alarm in self.active_alarms):
            return self._late_alarms.act(action)
        self._alarms.act(action)
        return self._alarms.drain_events()

    def report(self, condition: Condition) -> Results:
        """Raises or clears an alarm that has no rule. Like `act`, it does not move the clock."""
        self._alarms.report(condition)
        return self._alarms.drain_events()

    def report_late(self, exceedances: Iterable[Exceedance]) -> Results:
        """Raises and clears late alarms for what an estimate in hindsight has shown."""
        return self._late_alarms.report(exceedances)

    def add_late_cycles(self, counts: Sequence[LateCycles]) -> Results:
        """Adds the cycles of stress that a revision has counted in late samples, and gives the new totals."""
        if not (counts and self.indicators.fatigue and self.released_ns):
            return Results()
        return Results(indicators=tuple(self.indicators.fatigue.add_late(counts, self.released_ns)))

    # A change of version.

    def prepare(self, predictors: ModelVersion) -> Pipeline:
        """Does the slow part of a `switch`. Another thread may call it beforehand."""
        return Pipeline(self._site, predictors, self._grid)

    def switch(self, predictors: ModelVersion | Pipeline) -> None:
        """Lets other predictors take over, once they have settled; see `twin.monitor.hot_swap`."""
        self._swap.begin(predictors if isinstance(predictors, Pipeline) else self.prepare(predictors))
        self._update_settings()
        self._set_hop(max(self._hop, self._swap.hop))

    def _update_settings(self) -> None:
        current, successor = self._swap.current, self._swap.successor
        next_predictors = successor.predictors if successor else None
        self._settings = MonitorSettings(self._site, self._grid, current.predictors, next_predictors)

    def _set_hop(self, hop: int) -> None:
        state = self._aligner.state
        self._hop, self._aligner = hop, aligner_for(self._site, self._grid, hop)
        self._aligner.state = state

    def _alarm_context(self) -> AlarmContext:
        return AlarmContext.of(self._site, self._swap.current.predictors, self._grid, self._wind.sensors)

    def _rearm_alarms(self) -> None:
        """Builds the alarm rules anew if the new version changes them, as a first BNN arms the gap rules."""
        context = self._alarm_context()
        if context != self._alarms.context:
            saved = saved_states(self._alarms.components())
            self._alarms = AlarmEngine(context)
            take_over(self._alarms.components(), saved)
            self._alarms.latch_standing_alarms()

    # The present status.

    @property
    def version(self) -> str:
        """The version of the predictors that give the estimates now."""
        return self._swap.current.predictors.version

    @property
    def next_version(self) -> str | None:
        """The version that is about to take over, if there is one."""
        return self._swap.successor.predictors.version if self._swap.successor else None

    @property
    def model_fit(self) -> ModelFit | None:
        """How well the FE model, if there is one, has fitted the samples so far."""
        return self._swap.current.estimator.model_fit

    @property
    def clock_ns(self) -> int | None:
        """The time that the samples and ticks have reached."""
        return self._aligner.state.clock_ns

    @property
    def released_ns(self) -> int | None:
        """The time up to which the samples have been used. An earlier one now comes too late."""
        return self._aligner.released_ns

    @property
    def active_alarms(self) -> tuple[ActiveAlarm, ...]:
        """The alarms that stand, with the highest level first."""
        return self._late_alarms.listed_with(self._alarms.active)

    @property
    def live_alarms(self) -> tuple[ActiveAlarm, ...]:
        """The same, without the late alarms."""
        return self._alarms.active

    @property
    def late_alarms(self) -> list[Exceedance]:
        """The exceedances of the late alarms that stand."""
        return self._late_alarms.standing

    @property
    def unarmed(self) -> dict[str, str]:
        """The reason for each rule that cannot evaluate all that it names."""
        return self._alarms.unarmed

    @property
    def rule_names(self) -> set[str]:
        """The names of the rules in force. The default gap rule is among them only once there is a BNN."""
        return self._alarms.rule_names

    @property
    def sensor_health(self) -> tuple[SensorHealth, ...]:
        """The present state of every sensor."""
        return tuple(self._alarms.liveness.state.health)

    @property
    def last_sample_ns(self) -> dict[str, int]:
        """The time of the latest usable sample of each sensor that has sent any."""
        return self._alarms.liveness.last_sample_ns

    # The saved state. `twin.util.components` explains the mechanism.

    def save(self) -> bytes:
        return saved_state.dump(self.components(), self._settings)

    def restore(self, saved: bytes) -> None:
        """Carries on from a `save` of a monitor with the same site, rate, predictors and `switch`."""
        components = self.components()
        take_over(components, saved_state.load(saved, components, self._settings, must_match=True))

    def take_over(self, saved: bytes, restart_filters: bool = False) -> Results:
        """Makes a new monitor carry on from a `save` with any settings, as far as they allow.

        With `restart_filters` it takes only the alarms and the provisional zeros. The results are the events
        of the alarms that have lost their rule.
        """
        components = self.components()
        states = saved_state.load(saved, components, self._settings)
        take_over(self._lasting_components() if restart_filters else components, states)
        self._alarms.latch_standing_alarms()
        return self._alarms.drain_events()

    def read_state(self, saved: bytes) -> SavedComponents:
        """The components of a `save` with any settings."""
        return saved_state.load(saved, self.components(), self._settings)

    def continues_the_rows_of(self, saved: bytes) -> bool:
        """Whether, after `take_over`, its first row would be the one after the saved monitor's last."""
        states = self.read_state(saved)
        return all(matches(component, states) for component in self._input_components())

    def components(self) -> list[Component]:
        """All the components of its state, each with the settings that it depends on."""
        return [*self._lasting_components(), *self._input_components(), *self._estimate_components()]

    def _lasting_components(self) -> list[Component]:
        """These outlast any edit, except that a zero depends on the calibration of its own channel."""
        zeros = self._swap.current.estimator.zeros.components()
        alarms = [*self._alarms.lasting_components(), self._late_alarms.component()]
        return [*zeros, *self.indicators.components(), *alarms]

    def _input_components(self) -> list[Component]:
        """These depend on how the samples are read and aligned, and not on the model."""
        components = [
            Component.of("aligner", self._aligner, AlignerState),
            # This comes after the aligner's state, which `_set_hop` moves into a new aligner.
            Component("aligner/hop", "", int, lambda: self._hop, self._set_hop),
            Component("aligner/last-row", "", int | None, lambda: self._last_row_ns, self._set_last_row),
            *self._wind.components(),
            *self._statistics.input_components(),
            self._alarms.liveness_component(),
        ]
        return within("", components, self._settings.of_inputs, self._swap.current.hop, self._swap.hop)

    def _estimate_components(self) -> list[Component]:
        """These also depend on the structure, the points and the version."""
        settings, successor = self._settings, self._swap.successor
        of_swap = [Component.of("hot-swap", self._swap, SwapState)]
        if successor:
            of_swap += within(
                "successor/", [*successor.estimator.zeros.components(), *successor.components()]
            )
        components = [
            *within("current/", self._swap.current.components()),
            *within("", of_swap, settings.of_successor),
            *self._statistics.output_components(),
            *self._alarms.rule_components(),
        ]
        return within("", components, settings.of_estimates, self._swap.current.hop, self._swap.hop)

    def _set_last_row(self, time_ns: int | None) -> None:
        self._last_row_ns = time_ns


def _in_ns(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * SECOND_NS)
