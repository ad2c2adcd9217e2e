"""The gap between what a position sensor reads and what the BNN expects of it in the present weather."""

from statistics import NormalDist

import numpy as np

from models.outputs import DISPLACEMENT
from streams.stats.rolling import MovingMean
from twin.alarms.kinds.evaluator import (
    AlarmContext,
    AlarmInputs,
    Bounds,
    Member,
    SignalEvaluator,
    with_caveats,
)
from twin.config.rules.estimates import Gap
from twin.results import Caveat, Series
from twin.util.formatting import listed


class GapEvaluator(SignalEvaluator):
    """The bounds are |mean(reading − expected)| ∓ z mean(σ) over the rule's window, where σ is the BNN's.

    It does not use the fused estimate, which partly follows the BNN and would therefore hide a gap.
    """

    TAG = "GapWatch"

    def __init__(self, rule: Gap, context: AlarmContext) -> None:
        targets = rule.targets(context.site)
        self._channels = [channel for channel in targets if channel.name in context.predicted_channels]
        members = [Member(channel.point or "", channel.name) for channel in self._channels]
        super().__init__(rule, members, rule.window_s)
        if unpredicted := [channel.sensor for channel in targets if channel not in self._channels]:
            self.unarmed_reason = (
                f"No BNN knows what {listed(unpredicted)} should read from its zero. "
                "Teach one with twin train, or set the zero with twin zero."
            )
        self._channel_columns = context.columns(self._channels)
        series = (Series(channel.point or "", channel.component) for channel in self._channels)
        self._series_columns = np.array([context.series[DISPLACEMENT].index(one) for one in series], np.intp)
        self._z = NormalDist().inv_cdf(rule.confidence)
        self.means = [MovingMean(2 * len(members), rule.window_s, context.grid.step_ns, least_share=0)]

    def evaluate(self, inputs: AlarmInputs) -> Bounds:
        estimates, count = inputs.estimates[DISPLACEMENT], len(self.members)
        expected_m, std_m = estimates.parts.get("bnn"), estimates.expected_std
        if expected_m is None or std_m is None:
            expected_m = std_m = np.full_like(estimates.value, np.nan)
        gap_m = inputs.readings(self._channel_columns) - expected_m.take(self._series_columns, axis=1)
        std_m = std_m.take(self._series_columns, axis=1)
        # The BNN's error is persistent, so averaging does not shrink its standard deviation.
        means_m = self.means[0].update(inputs.rows.time_ns, np.concatenate([gap_m, std_m], axis=1))
        mean_gap_m, margin_m = means_m[:, :count], self._z * means_m[:, count:]
        size_m = inputs.where_working(self._channel_columns, np.abs(mean_gap_m))

        def describe(row: int, member: int) -> str:
            channel, gap = self._channels[member], self.rule.format(mean_gap_m[row, member])
            message = f"{channel.name} reads {gap} more than the BNN expects of {channel.point}."
            caveats = int(estimates.caveats[row, self._series_columns[member]])
            return with_caveats(message, caveats & Caveat.UNCONFIRMED)

        return Bounds(size_m - margin_m, size_m + margin_m, describe, margin_m)
