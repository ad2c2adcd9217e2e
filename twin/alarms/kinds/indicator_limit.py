"""Limits on indicators, such as a cable's force."""

from statistics import NormalDist

import numpy as np

from twin.alarms.kinds.evaluator import (
    AlarmContext,
    AlarmInputs,
    Bounds,
    Member,
    SignalEvaluator,
    watched_size,
)
from twin.config.rules.estimates import IndicatorLimit
from twin.results import Series
from twin.util.formatting import Z_95


class IndicatorEvaluator(SignalEvaluator):
    """The bounds are |y| ∓ z σ of each series' latest value, until that is `valid_s` old."""

    TAG = "IndicatorWatch"

    def __init__(self, rule: IndicatorLimit, context: AlarmContext) -> None:
        self._quantity, self._series = rule.quantity, rule.targets(context.site)
        super().__init__(
            rule, [Member(point, f"{self._quantity.name} {part}") for point, part in self._series]
        )
        self._column = {series: column for column, series in enumerate(self._series)}
        self._direction = rule.direction
        self._z, self._valid_ns = NormalDist().inv_cdf(rule.confidence), rule.valid_s * 1e9
        self.arrays = [np.full((3, len(self._series)), np.nan)]  # the latest time, value and deviation

    def evaluate(self, inputs: AlarmInputs) -> Bounds:
        time_ns = inputs.rows.time_ns
        held = np.repeat(self.arrays[0][:, None], len(time_ns), axis=1)
        for one in inputs.indicators:
            column = self._column.get(Series(one.place, one.component))
            if one.quantity == self._quantity and column is not None:
                first = min(int(time_ns.searchsorted(one.known_ns)), len(time_ns) - 1)
                held[:, first:, column] = [[time_ns[first]], [one.value], [np.nan_to_num(one.std)]]
        self.arrays = [held[:, -1].copy()]
        since_ns, value, std = held
        value = np.where(time_ns[:, None] - since_ns <= self._valid_ns, value, np.nan)
        size = watched_size(value, self._direction)

        def describe(row: int, member: int) -> str:
            point, component = self._series[member]
            reached = self.rule.format(value[row, member])
            if std[row, member]:
                reached += f" ± {self.rule.format(Z_95 * std[row, member], digits=2)}"
            return f"The {self._quantity.label} of {point} ({component}) reached {reached}."

        margin, why_unknown = self._z * std, f"it has no recent value of the {self._quantity.label}"
        return Bounds(size - margin, size + margin, describe, margin, np.isnan(value), why_unknown)
