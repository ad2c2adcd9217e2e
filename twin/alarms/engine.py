"""Runs all of a site's alarm rules: evaluators, then latches, then the lifecycle, then captures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from models.outputs import Quantity
from streams.block import SECOND_NS, Block, Times
from twin.alarms.arming import Arming, ArmingChange
from twin.alarms.arming_notices import ArmingNotices
from twin.alarms.captures import Captures, CaptureState
from twin.alarms.kinds.evaluator import (
    AlarmContext,
    AlarmInputs,
    Bounds,
    Evaluator,
    SignalEvaluator,
)
from twin.alarms.kinds.output_limit import EstimateEvaluator
from twin.alarms.kinds.registry import sensor_evaluators, signal_evaluators
from twin.alarms.kinds.sensor_condition import SensorEvaluator
from twin.alarms.latches import NO_LEVEL, AlarmLatches, Counts
from twin.alarms.lifecycle import EASED, AlarmLifecycle, Cause, LifecycleState
from twin.alarms.liveness import LivenessState, SensorLiveness, SensorStatus
from twin.alarms.members import describe, locate, members_of
from twin.alarms.rule_state import rule_components
from twin.alarms.site_outages import SiteOutages, silent_times
from twin.config.alarm_rules import STORM
from twin.quality.sensor_health import ScreenedRows
from twin.results import (
    ANNOUNCEMENTS,
    LEVELS,
    ActiveAlarm,
    AlarmEvent,
    Capture,
    Condition,
    Estimates,
    Indicator,
    OperatorAction,
    Results,
    SensorHealth,
    Wind,
)
from twin.util.components import Component, within

_STALE_NS = 30 * SECOND_NS
_NO_TIMES = np.zeros(0, np.int64)
_RULE_REMOVED = "Its rule has left the site file."
_REPORTED_KEY = "reported"  # the key of a cause that comes from a `Condition`, and so has no latch


@dataclass
class _Events:
    alarms: list[AlarmEvent] = field(default_factory=list)
    health: list[SensorHealth] = field(default_factory=list)
    captures: list[Capture] = field(default_factory=list)


class AlarmEngine:
    """Events collect in the engine until `drain_events` is called."""

    def __init__(self, context: AlarmContext) -> None:
        site, grid = context.site, context.grid
        self.context = context
        self._sensor_evaluators = sensor_evaluators(site)
        self._signal_evaluators = signal_evaluators(context)
        self._evaluators: list[Evaluator] = [*self._sensor_evaluators, *self._signal_evaluators]
        self._members = members_of(self._evaluators)
        self._sensor_member_count = sum(len(evaluator.members) for evaluator in self._sensor_evaluators)

        rules = [evaluator.rule for evaluator in self._evaluators]
        member_counts = [len(evaluator.members) for evaluator in self._evaluators]
        self.liveness = SensorLiveness(site, grid, [evaluator.rule for evaluator in self._sensor_evaluators])
        self._latches = AlarmLatches(rules, member_counts, grid.step_ns)
        self._notices = ArmingNotices(self._evaluators, grid)
        self._outages = SiteOutages()
        self._lifecycle = AlarmLifecycle(site.name)
        self._captures = Captures(site.capture)
        self._events = _Events()

    def run(
        self,
        zeroed: Block,
        screened: ScreenedRows,
        estimates: Mapping[Quantity, Estimates],
        wind: Wind | None,
        indicators: Sequence[Indicator] = (),
    ) -> None:
        """Evaluates consecutive rows. `zeroed` holds them less their zeros, before they were `screened`."""
        first_ns = int(zeroed.time_ns[0])
        before_ns = first_ns - self.context.grid.step_ns
        self.liveness.begin(before_ns)
        self.advance_to(before_ns)
        for rule, change in self._notices.announce(first_ns):
            self._events.alarms.append(self._notice(rule, change))
        status = self.liveness.update(zeroed, screened.codes, screened.clock_messages)
        inputs = AlarmInputs(
            screened.judged,
            estimates,
            wind,
            status.working if status else None,
            screened.within,
            indicators,
            screened.is_beyond_model,
            screened.states,
        )
        signal_bounds = [evaluator.evaluate(inputs) for evaluator in self._signal_evaluators]
        first_event = len(self._events.alarms)
        self._latch(zeroed.time_ns, status, signal_bounds)
        silent_ns = silent_times(status) if status else _NO_TIMES
        self._follow_arming(
            lambda index, arming: arming.run(zeroed.time_ns, signal_bounds[index]), first_event, silent_ns
        )

    def run_late(self, late: Estimates, last_row_ns: int) -> None:
        """Evaluates the late estimates that a record's end releases. Events get its last row's time."""
        context, count = self.context, len(late.time_ns)
        # The rules go on from their last row, as they would have with more rows.
        due_ns = last_row_ns + context.grid.step_ns * np.arange(1, count + 1)
        estimates = replace(late.of(context.series[late.quantity]), time_ns=due_ns)
        channels = tuple(channel.name for channel in context.site.channels)
        no_rows = Block(channels, due_ns, np.full((count, len(channels)), np.nan))
        inputs = AlarmInputs(no_rows, {late.quantity: estimates}, None, None)
        bounds = [
            evaluator.evaluate(inputs)
            if isinstance(evaluator, EstimateEvaluator)
            else Bounds.uniform(np.nan, count, len(evaluator.members))
            for evaluator in self._signal_evaluators
        ]
        unknown = Bounds.uniform(np.nan, count, self._sensor_member_count)
        time_ns, first_event = np.full(count, last_row_ns), len(self._events.alarms)
        self._run_latches(time_ns, [unknown, *bounds])
        self._follow_arming(lambda index, arming: arming.run(time_ns, bounds[index]), first_event)

    def advance_to(self, now_ns: int) -> None:
        """Moves time on to `now_ns`, up to which there will be no more rows."""
        last_ns, first_event = self.liveness.state.now_ns or now_ns, len(self._events.alarms)
        if status := self.liveness.advance_to(now_ns):
            signal_member_count = len(self._members) - self._sensor_member_count
            unknown = Bounds.uniform(np.nan, len(status.time_ns), signal_member_count)
            self._latch(status.time_ns, status, [unknown])
            self._follow_arming(lambda _, arming: arming.advance_to(now_ns, last_ns), first_event, None)
            self._outages.silent_ns = now_ns

    def restart(self) -> None:
        """Forgets whatever a gap in the rows makes invalid."""
        for evaluator in self._signal_evaluators:
            evaluator.restart()

    def finish(self, end_ns: int) -> None:
        self._follow_arming(lambda _, arming: arming.finish(end_ns), len(self._events.alarms))
        self._events.captures += self._captures.close(end_ns)

    def act(self, action: OperatorAction) -> None:
        if action.rule != STORM:
            self._emit(self._lifecycle.act(action))

    def report(self, condition: Condition) -> None:
        level = LEVELS.index(condition.level) if condition.level else NO_LEVEL
        cause = Cause(_REPORTED_KEY, level, condition.subject, condition.message)
        self._emit(
            self._lifecycle.update(condition.rule, condition.time_ns, [cause], False, condition.message)
        )
        unarmed, reason = self._lifecycle.state.unarmed, condition.unarmed_reason
        if bool(unarmed.pop(condition.rule, "")) != bool(reason):
            event = self._lifecycle.arming(condition.rule, condition.time_ns, self.context.site.name, reason)
            self._events.alarms.append(event)
        if reason:
            unarmed[condition.rule] = reason

    def drain_events(self) -> Results:
        """Returns all that has happened since the last call."""
        events, self._events = self._events, _Events()
        return Results(
            alarms=tuple(events.alarms), health=tuple(events.health), captures=tuple(events.captures)
        )

    @property
    def active(self) -> tuple[ActiveAlarm, ...]:
        stale_before_ns = (self.liveness.state.now_ns or 0) - max(_STALE_NS, 3 * self.context.grid.step_ns)
        stale_columns = np.flatnonzero(self._latches.state.known_ns < stale_before_ns)
        stale_keys = {self._members[column].key for column in stale_columns}
        return tuple(alarm for alarm in self._lifecycle.active(stale_keys) if alarm.rule != STORM)

    @property
    def unarmed(self) -> dict[str, str]:
        return self._notices.unarmed | self._lifecycle.state.unarmed

    @property
    def rule_names(self) -> set[str]:
        return {evaluator.rule.name for evaluator in self._evaluators}

    def _follow_arming(
        self,
        step: Callable[[int, Arming], list[ArmingChange]],
        first_event: int,
        silent_ns: Times | None = _NO_TIMES,
    ) -> None:
        """Takes a step with each rule's arming, and sorts its events among those from `first_event` on.

        `silent_ns` are the times within the step at which the site was out. None stands for all of them.
        """
        events, notices = self._events.alarms, []
        for rule, change in self._notices.follow(step):
            self._outages.note_silence(
                np.array([change.time_ns]) if silent_ns is None else silent_ns, change.time_ns
            )
            notices.append(self._outages.marked(self._notice(rule, change), change.lacks_data))
        if silent_ns is not None and len(silent_ns):
            self._outages.silent_ns = int(silent_ns[-1])
        if notices:
            events[first_event:] = sorted(events[first_event:] + notices, key=lambda event: event.time_ns)

    def _notice(self, rule: str, change: ArmingChange) -> AlarmEvent:
        return self._lifecycle.arming(rule, change.time_ns, change.subject, change.reason)

    def _latch(self, times_ns: Times, status: SensorStatus | None, signal_bounds: list[Bounds]) -> None:
        """Adds the bounds of the sensors' own rules, and runs the latches."""
        if status:
            self._events.health += self.liveness.health_changes(status)
        if status and (status.working is not None or status.reporting is None):
            sensor_bounds = [evaluator.evaluate(status) for evaluator in self._sensor_evaluators]
        else:
            sensor_bounds = [Bounds.uniform(0.0, len(times_ns), self._sensor_member_count)]
        self._run_latches(times_ns, [*sensor_bounds, *signal_bounds])

    def _run_latches(self, times_ns: Times, all_bounds: list[Bounds]) -> None:
        """Runs the latches over the rows, and turns each change of a latch into a change of a cause."""
        lower = np.concatenate([bounds.lower for bounds in all_bounds], axis=1)
        upper = np.concatenate([bounds.upper for bounds in all_bounds], axis=1)

        since_row = 0
        for row, levels_before, levels_after in self._latches.run(times_ns, lower, upper):
            self._note_worst(all_bounds, slice(since_row, row), levels_before)
            since_row = row
            time_ns = int(times_ns[row])
            self._expire_until(time_ns)
            unobserved = np.flatnonzero(np.isnan(upper[row]) & (levels_before != NO_LEVEL))
            unobserved_keys = {self._members[column].key for column in unobserved}
            by_alarm: dict[str, tuple[Evaluator, list[Cause]]] = {}
            for column in np.flatnonzero(levels_before != levels_after).tolist():
                (evaluator, position, key), level = self._members[column], int(levels_after[column])
                message = EASED
                if level > levels_before[column]:
                    message = describe(all_bounds, row, column, evaluator, level)
                _, causes = by_alarm.setdefault(evaluator.rule.name, (evaluator, []))
                causes.append(Cause(key, level, evaluator.members[position].subject, message))
            for evaluator, causes in by_alarm.values():
                self._update_alarm(evaluator, time_ns, causes, unobserved_keys)
        if self._latches.state.on.any():
            self._note_worst(all_bounds, slice(since_row, len(times_ns)), self._latches.levels)
        self._expire_until(int(times_ns[-1]))

    def _note_worst(self, all_bounds: list[Bounds], rows: slice, levels: Counts) -> None:
        """Tells each alarm the highest value that was surely past its limit in rows that had these levels."""
        for column in np.flatnonzero(levels != NO_LEVEL).tolist():
            evaluator, level = self._members[column].evaluator, int(levels[column])
            if not isinstance(evaluator, SignalEvaluator):
                continue
            bounds, member = locate(all_bounds, column)
            lower, limit = bounds.lower[rows, member], evaluator.rule.limits[level]
            margin = np.broadcast_to(bounds.margin, bounds.lower.shape)[rows, member]
            ratio = np.where(lower > limit, lower + margin, 0) / limit
            if ratio.any():
                message = partial(
                    describe, all_bounds, rows.start + int(ratio.argmax()), column, evaluator, level
                )
                self._lifecycle.note_value(evaluator.rule.name, level, float(ratio.max()), message)

    def _update_alarm(
        self, evaluator: Evaluator, time_ns: int, causes: list[Cause], unobserved_keys: set[str]
    ) -> None:
        rule = evaluator.rule.name
        standing_keys = {cause.key for cause in self._lifecycle.causes(rule)}
        # A second sensor is a second fault. A second point is taken for the same movement of the bridge,
        # unless the points for which the alarm stands have no data.
        stands_without_data = bool(standing_keys) and standing_keys <= unobserved_keys
        is_independent = isinstance(evaluator, SensorEvaluator) or stands_without_data
        events = self._lifecycle.update(rule, time_ns, causes, is_independent, evaluator.clear_message)
        self._emit(events, evaluator)

    def _emit(self, events: list[AlarmEvent], evaluator: Evaluator | None = None) -> None:
        """Collects the events, and opens or ends captures for them."""
        for event in events:
            if event.rule != STORM:
                self._events.alarms.append(event)
            if event.event == "cleared":
                self._captures.end(event.rule, event.time_ns)
            elif event.event in ANNOUNCEMENTS and evaluator and evaluator.rule.capture:
                onset_ns = event.time_ns - round(evaluator.lookback_s * SECOND_NS)
                self._events.captures += self._captures.begin(event.rule, event.time_ns, onset_ns)

    def _expire_until(self, now_ns: int) -> None:
        """Ends the shelves and the capture whose time is over."""
        self._emit(self._lifecycle.advance_to(now_ns))
        self._events.captures += self._captures.advance_to(now_ns)

    def latch_standing_alarms(self) -> None:
        """Brings the latches into line with alarms that were taken over from another engine.

        An alarm stands until data clears it, unless the site no longer has its rule or its limit.
        """
        column_of = {member.key: column for column, member in enumerate(self._members)}
        levels = self._latches.levels

        def latched(cause: Cause) -> Cause:
            column = column_of.get(cause.key)
            if column is None:
                return replace(cause, level=NO_LEVEL)
            if levels[column] == cause.level:
                return cause
            return replace(cause, level=self._latches.force_on(column, cause.level))

        now_ns = self._lifecycle.state.now_ns
        for alarm in self._lifecycle.state.alarms:
            causes = [cause for cause in alarm.causes if cause.key != _REPORTED_KEY]
            if (updated := [latched(cause) for cause in causes]) != causes:
                self._emit(self._lifecycle.update(alarm.rule, now_ns, updated, False, _RULE_REMOVED))

    def components(self) -> list[Component]:
        return [*self.lasting_components(), self.liveness_component(), *self.rule_components()]

    def lasting_components(self) -> list[Component]:
        """These depend on no setting. After taking them over, call `latch_standing_alarms`."""
        return [
            Component.of("alarms/lifecycle", self._lifecycle, LifecycleState),
            Component.of("alarms/captures", self._captures, CaptureState),
        ]

    def liveness_component(self) -> Component:
        return Component.of("alarms/liveness", self.liveness, LivenessState)

    def rule_components(self) -> list[Component]:
        """The latches and the moving windows of each rule, which depend on no other rule."""
        components = rule_components(self._evaluators, self._members, self._latches.state, self._notices)
        outages = Component(
            "alarms/outages", "", SiteOutages, lambda: self._outages, partial(setattr, self, "_outages")
        )
        return within("", [*components, outages], self.context.fingerprint)
