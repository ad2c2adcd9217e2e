"""What the evaluators of accelerometers' readings share."""

from collections.abc import Callable

import numpy as np

from streams.block import Floats, Mask
from streams.stats.rolling import MovingMean
from twin.alarms.kinds.evaluator import (
    SLOWEST_VIBRATION_RATE_HZ,
    AlarmContext,
    AlarmInputs,
    Bounds,
    Member,
    SignalEvaluator,
)
from twin.config.rules.readings import AccelerationRule

_SAMPLES_A_PERIOD = 2.2  # Nyquist's two, and a tenth for a logger's anti-alias filter
_RATE_TOLERANCE = 0.95  # for jitter


class AccelerationEvaluator(SignalEvaluator):
    """Each of the rule's channels is one member. The rules work on the samples at their own rate."""

    def __init__(self, rule: AccelerationRule, context: AlarmContext, window_s: float) -> None:
        self.channels = rule.targets(context.site)
        self.columns = context.columns(self.channels)
        members = [Member(channel.sensor, channel.component) for channel in self.channels]
        super().__init__(rule, members, window_s)
        self.unarmed_reason = context.why_no_vibration
        self._least_rate_hz = max(SLOWEST_VIBRATION_RATE_HZ, _SAMPLES_A_PERIOD * context.first_mode_hz)
        self.why_too_slow = f"it needs at least {self._least_rate_hz:.3g} samples a second"

    def variance(self, window: MovingMean, inputs: AlarmInputs) -> Floats:
        """The variance (rows, channels) of all the samples in a window that has two columns a channel."""
        mean, within = inputs.readings(self.columns), inputs.within_rows
        if within is None:
            return window.variance(inputs.rows.time_ns, mean)
        mean = mean + within.mean[:, self.columns]
        return window.variance(inputs.rows.time_ns, mean, within.variance[:, self.columns])

    def is_too_slow(self, inputs: AlarmInputs) -> Mask:
        """(rows, channels): whether it is sampled too slowly to show the bridge's first mode."""
        if inputs.within_rows is None:
            return np.zeros((len(inputs.rows), len(self.columns)), bool)
        return inputs.within_rows.rate_hz[:, self.columns] < _RATE_TOLERANCE * self._least_rate_hz

    def bounds(self, inputs: AlarmInputs, values: Floats, describe: Callable[[int, int], str]) -> Bounds:
        """Of exact `values` (rows, channels), which cannot clear where a channel is out or too slow."""
        is_too_slow = self.is_too_slow(inputs)
        upper = np.where(is_too_slow, np.nan, inputs.where_working(self.columns, values))
        return Bounds(values, upper, describe, unfit=is_too_slow, why_unfit=self.why_too_slow)
