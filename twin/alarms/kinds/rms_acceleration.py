"""The RMS acceleration, by which users' comfort is judged."""

import numpy as np

from streams.stats.rolling import MovingMean
from twin.alarms.kinds.acceleration import AccelerationEvaluator
from twin.alarms.kinds.evaluator import AlarmContext, AlarmInputs, Bounds
from twin.config.rules.readings import RmsAcceleration


class RmsEvaluator(AccelerationEvaluator):
    """The RMS is taken about the mean of a moving window, so that a sensor's bias does not count."""

    TAG = "RmsWatch"

    def __init__(self, rule: RmsAcceleration, context: AlarmContext) -> None:
        super().__init__(rule, context, rule.window_s)
        self.means = [MovingMean(2 * len(self.columns), rule.window_s, context.grid.step_ns)]

    def evaluate(self, inputs: AlarmInputs) -> Bounds:
        rms = np.sqrt(self.variance(self.means[0], inputs))

        def describe(row: int, member: int) -> str:
            sensor, axis = self.members[member]
            return f"The RMS acceleration at {sensor} in {axis} reached {self.rule.format(rms[row, member])}."

        return self.bounds(inputs, rms, describe)
