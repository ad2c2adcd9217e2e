"""Turns the arming of all a site's rules into notices. Rules that share a name give notice as one."""

from collections.abc import Callable, Iterator, Sequence

from streams.block import SECOND_NS
from streams.timing.grid import Grid
from twin.alarms.arming import Arming, ArmingChange
from twin.alarms.kinds.evaluator import Evaluator, SignalEvaluator
from twin.config.alarm_rules import STORM

_SAME_CAUSE_NS = 3 * SECOND_NS  # The sensors of one logger are overdue within this time of each other.


class ArmingNotices:
    def __init__(self, evaluators: Sequence[Evaluator], grid: Grid) -> None:
        self._evaluators = evaluators
        signals = [each for each in evaluators if isinstance(each, SignalEvaluator)]
        self.armings = [Arming(evaluator, grid) for evaluator in signals]
        self.has_announced = False

    @property
    def never_armed(self) -> dict[str, str]:
        """The reason for each rule that the site's settings keep from watching all that it names."""
        return {each.rule.name: each.unarmed_reason for each in self._evaluators if each.unarmed_reason}

    @property
    def unarmed(self) -> dict[str, str]:
        """The reason for each rule that cannot watch all that it names now."""
        unarmed = self.never_armed
        for arming in self.armings:
            if (rule := arming.evaluator.rule.name) != STORM and arming.state.reason:
                unarmed[rule] = f"{unarmed.get(rule, '')} {arming.state.reason}".strip()
        return unarmed

    def announce(self, time_ns: int) -> Iterator[tuple[str, ArmingChange]]:
        """The notices of the rules that are `never_armed`, unless they have been given."""
        if not self.has_announced:
            self.has_announced = True
            for rule, reason in self.never_armed.items():
                yield rule, ArmingChange(time_ns, "", reason)

    def follow(self, step: Callable[[int, Arming], list[ArmingChange]]) -> Iterator[tuple[str, ArmingChange]]:
        """Takes a `step` with each numbered arming, and gives the notices by rule, in order of time."""
        disarmed_ns = {arming: arming.state.disarmed_ns for arming in self.armings if arming.state.reason}
        changes = [
            (change, arming)
            for index, arming in enumerate(self.armings)
            if arming.evaluator.rule.name != STORM
            for change in step(index, arming)
        ]
        for change, arming in sorted(changes, key=lambda pair: pair[0].time_ns):
            rule = arming.evaluator.rule.name
            if not change.reason:
                disarmed_ns.pop(arming, None)
            since_ns = [
                time_ns for other, time_ns in disarmed_ns.items() if other.evaluator.rule.name == rule
            ]
            if change.reason:
                disarmed_ns[arming] = change.time_ns
                if all(change.time_ns - time_ns > _SAME_CAUSE_NS for time_ns in since_ns):
                    yield rule, change
            elif not since_ns and rule not in self.never_armed:
                yield rule, change
