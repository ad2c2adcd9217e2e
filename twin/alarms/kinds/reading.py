"""Limits on the reading of any channel, and on its rate of change."""

import numpy as np

from streams.block import Floats
from streams.quality.states import State
from streams.stats.rolling import MovingMean
from twin.alarms.kinds.evaluator import (
    AlarmContext,
    AlarmInputs,
    Bounds,
    Member,
    SignalEvaluator,
    watched_size,
    with_caveats,
)
from twin.config.rules.readings import ChannelRule, Rate, Reading
from twin.results import Caveat
from twin.util.formatting import listed

_MOST_UNEVEN = 0.05  # the share of a window by which the mean times of two windows may be too near or far


class _ChannelEvaluator(SignalEvaluator):
    """Its values are in the rule's own unit, since what a unit means may depend on the kind of sensor."""

    def __init__(self, rule: ChannelRule, context: AlarmContext, window_s: float) -> None:
        self._channels = rule.targets(context.site)
        super().__init__(rule, [Member(one.sensor, one.component) for one in self._channels], window_s)
        self._columns = context.columns(self._channels)
        self._unit_si = np.array([rule.size_of_unit(channel) for channel in self._channels], float)
        self._direction = rule.direction

    def _readings(self, inputs: AlarmInputs) -> Floats:
        return np.asarray(inputs.readings(self._columns) / self._unit_si)

    def _size(self, inputs: AlarmInputs, value: Floats) -> Floats:
        return inputs.where_working(self._columns, watched_size(value, self._direction))

    def _marked(self, message: str, inputs: AlarmInputs, row: int, member: int) -> str:
        state = State.SOUND if inputs.states is None else inputs.states[row, self._columns[member]]
        return with_caveats(message, Caveat.UNCONFIRMED * (state in (State.SUSPECT, State.UNCONFIRMED)))

    def _name(self, member: int) -> str:
        channel = self._channels[member]
        return channel.sensor if channel.component == "value" else f"{channel.sensor} ({channel.component})"


class ReadingEvaluator(_ChannelEvaluator):
    """The value is the reading, or its mean over the rule's window, less the rule's `reference`."""

    TAG = "ReadingWatch"

    def __init__(self, rule: Reading, context: AlarmContext) -> None:
        super().__init__(rule, context, rule.window_s or 0.0)
        self._reference = rule.reference
        if rule.window_s:
            self.means = [MovingMean(len(self.members), rule.window_s, context.grid.step_ns, least_share=0)]
        self._armed = np.array([one.zero is not None or not one.traits.needs_zero for one in self._channels])
        if without := [
            one.sensor for one, armed in zip(self._channels, self._armed, strict=True) if not armed
        ]:
            self.unarmed_reason = f"The zero of {listed(without)} is provisional. Set it with: twin zero"
            self.unarmed_members = ~self._armed

    def evaluate(self, inputs: AlarmInputs) -> Bounds:
        readings = np.where(self._armed, self._readings(inputs), np.nan)
        if self.means:
            readings = self.means[0].update(inputs.rows.time_ns, readings)
        size = self._size(inputs, readings - self._reference)

        def describe(row: int, member: int) -> str:
            reading = readings[row, member]
            message = f"{self._name(member)} read {self.rule.format(reading, digits=4)}"
            if self._reference:
                difference = self.rule.format(abs(reading - self._reference))
                side = "above" if reading > self._reference else "below"
                message += f", which is {difference} {side} its reference"
            return self._marked(f"{message}.", inputs, row, member)

        return Bounds(size, size, describe)


class RateEvaluator(_ChannelEvaluator):
    """The value is the mean over the latest window less that over the one before, divided by the window.

    With a window of a day, the daily cycle of temperature cancels.
    """

    TAG = "RateWatch"

    def __init__(self, rule: Rate, context: AlarmContext) -> None:
        super().__init__(rule, context, 2 * rule.window_s)
        self._window_s, self._per_s = rule.window_s, rule.per_s
        self.means = [
            MovingMean(2 * len(self.members), rule.window_s, context.grid.step_ns, least_share=0, lag_s=lag_s)
            for lag_s in (0.0, rule.window_s)
        ]
        self.arrays = [np.full(1, np.nan)]  # the time from which seconds are counted

    def evaluate(self, inputs: AlarmInputs) -> Bounds:
        time_ns, readings, count = inputs.rows.time_ns, self._readings(inputs), len(self.members)
        if np.isnan(self.arrays[0][0]):
            self.arrays = [time_ns[:1] / 1e9]
        time_s = (time_ns / 1e9 - self.arrays[0])[:, None] + 0 * readings
        latest, earlier = (mean.update(time_ns, np.hstack([readings, time_s])) for mean in self.means)
        change, apart_s = np.hsplit(latest - earlier, [count])
        # The readings' mean times lie a window apart only if both windows are evenly filled.
        is_even = np.abs(apart_s / self._window_s - 1) < _MOST_UNEVEN
        rate = change / np.where(is_even, apart_s, np.nan) * self._per_s
        size = self._size(inputs, rate)

        def describe(row: int, member: int) -> str:
            message = f"{self._name(member)} changed by {self.rule.format(rate[row, member])}."
            return self._marked(message, inputs, row, member)

        return Bounds(size, size, describe)
