"""The saved state of the rules, in components, so that an edit of one rule restarts no other."""

import json
from collections.abc import Sequence
from functools import partial

from twin.alarms.arming import ArmingState
from twin.alarms.arming_notices import ArmingNotices
from twin.alarms.kinds.evaluator import LATCH_KEYS, Evaluator, EvaluatorState, SignalEvaluator
from twin.alarms.latches import LatchState
from twin.alarms.members import LatchedMember, numbered
from twin.util.components import Component, fingerprint_of


def rule_components(
    evaluators: Sequence[Evaluator],
    all_members: Sequence[LatchedMember],
    latches: LatchState,
    notices: ArmingNotices,
) -> list[Component]:
    """Each rule's latches, moving windows and arming."""
    components, start = [], 0
    arming_of = {arming.evaluator: arming for arming in notices.armings}
    names = numbered(json.dumps([evaluator.rule.name, evaluator.TAG]) for evaluator in evaluators)
    for evaluator, name in zip(evaluators, names, strict=True):
        rule, members = evaluator.rule, slice(start, start + len(evaluator.members))
        start = members.stop
        keys = [member.key for member in all_members[members]]
        fingerprint = fingerprint_of(rule.model_dump_json(), keys)
        get_state, set_state = partial(latches.of_members, members), partial(latches.set_members, members)
        components.append(Component(f"alarms/latches/{name}", fingerprint, LatchState, get_state, set_state))
        if isinstance(evaluator, SignalEvaluator):
            settings = rule.model_dump_json(exclude=LATCH_KEYS)
            components.append(Component.of(f"alarms/evaluators/{name}", evaluator, EvaluatorState, settings))
            components.append(
                Component.of(f"alarms/arming/{name}", arming_of[evaluator], ArmingState, fingerprint)
            )

    # The rules that are not armed are announced again whenever any rule has changed.
    of_all_rules = fingerprint_of(*(component.fingerprint for component in components))
    announcement = Component(
        "alarms/not-armed",
        of_all_rules,
        bool,
        lambda: notices.has_announced,
        partial(setattr, notices, "has_announced"),
    )
    return [*components, announcement]
