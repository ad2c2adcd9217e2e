"""The twist of the deck between two points."""

import numpy as np

from models.outputs import DISPLACEMENT
from streams.block import Floats
from twin.alarms.kinds.evaluator import AlarmContext, Member
from twin.alarms.kinds.output_limit import EstimateEvaluator
from twin.config.rules.estimates import Twist
from twin.config.twists import TWIST, twist_series


class TwistEvaluator(EstimateEvaluator):
    """The twist is (z₁ − z₂) / b, for two points a width b apart.

    With an FE model it is an output of the filter, whose variance allows for the error that the two edges
    share. Without one, each edge is estimated from its own sensors alone, so their errors are independent.
    """

    TAG = "MotionWatch"

    def __init__(self, rule: Twist, context: AlarmContext) -> None:
        site, self._is_output = context.site, TWIST in context.series
        members = [Member(f"{first} to {second}", "twist") for first, second in rule.pairs]
        self._per_m = 1 / np.array(rule.widths_m(site))
        if self._is_output:
            super().__init__(rule, context, TWIST, [twist_series(pair) for pair in rule.pairs], members)
            # The output has the width of the first rule that names the pair.
            self._scale = self._per_m * [site.twist_widths_m[pair] for pair in rule.pairs]
        else:
            super().__init__(rule, context, DISPLACEMENT, rule.targets(site), members)

    def combine(self, value: Floats, std: Floats) -> tuple[Floats, Floats]:
        if self._is_output:
            return value * self._scale, std * self._scale
        difference_m, std_m = value[:, ::2] - value[:, 1::2], np.hypot(std[:, ::2], std[:, 1::2])
        return difference_m * self._per_m, std_m * self._per_m

    def label(self, member: int) -> str:
        return f"The twist from {self.members[member].subject}"
