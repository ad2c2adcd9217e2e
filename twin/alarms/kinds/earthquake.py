"""Earthquakes: shaking that is strong, far above what came before, and felt by several sensors at once."""

import numpy as np

from streams.block import Floats, Times
from streams.stats.rolling import MovingMean
from twin.alarms.kinds.acceleration import AccelerationEvaluator
from twin.alarms.kinds.evaluator import AlarmContext, AlarmInputs, Bounds, Member
from twin.config.rules.readings import Earthquake

_SHORT_TERM_S = 2.0
_LONG_TERM_S, _LONG_TERM_LAG_S = 600.0, 30.0  # The lag keeps an earthquake out of its own background.
_INTERIM_S, _INTERIM_LAG_S = 30.0, 4.0  # This background serves until the long-term one has data.
_STRONG_FACTOR = 2.0  # Shaking of this many times the lowest limit counts even against a short background.


class EarthquakeEvaluator(AccelerationEvaluator):
    """An STA/LTA trigger (short-term over long-term average) with a coincidence count.

    A sensor's STA is the variance of its strongest axis over 2 s, and its LTA is the lagged ten-minute
    mean of that. Its amplitude is √(2 STA) where STA ≥ suddenness² × LTA, and otherwise 0. The rule's one
    member is the highest amplitude that `agreeing` sensors reach together.
    """

    TAG = "EarthquakeWatch"

    rule: Earthquake

    def __init__(self, rule: Earthquake, context: AlarmContext) -> None:
        super().__init__(rule, context, _SHORT_TERM_S)
        self.members = [Member(context.site.name, "shaking")]
        sensor_of_channel = [channel.sensor for channel in self.channels]
        self._sensors = list(dict.fromkeys(sensor_of_channel))
        self._first_channels = np.array([sensor_of_channel.index(sensor) for sensor in self._sensors])
        self._agreeing = min(rule.agreeing, len(self._sensors))
        self._step_s = context.grid.step_s
        self._strong_variance = (_STRONG_FACTOR * min(rule.limits)) ** 2 / 2

        step_ns, count = context.grid.step_ns, len(self._sensors)
        self._short_term = MovingMean(2 * len(self.channels), _SHORT_TERM_S, step_ns)
        self._long_term = MovingMean(
            count, _LONG_TERM_S, step_ns, _SHORT_TERM_S / _LONG_TERM_S, _LONG_TERM_LAG_S
        )
        self._interim = MovingMean(count, _INTERIM_S, step_ns, _SHORT_TERM_S / _INTERIM_S, _INTERIM_LAG_S)
        self.means = [self._short_term, self._long_term, self._interim]

    def evaluate(self, inputs: AlarmInputs) -> Bounds:
        time_ns = inputs.rows.time_ns
        channel_variance = self.variance(self._short_term, inputs)
        variance = np.fmax.reduceat(channel_variance, self._first_channels, axis=1)
        usual, raised = self._trigger_variances(time_ns, variance)
        amplitude = np.sqrt(2 * variance) * (variance >= raised)
        # Between the two thresholds it may be an earthquake, so the rule then says that it is not armed.
        agreed, possible = self._agreed(amplitude), self._agreed(np.sqrt(2 * variance) * ~(variance < usual))

        def describe(row: int, member: int) -> str:
            reached, strongest = self.rule.format(agreed[row, 0]), self._sensors[np.nanargmax(amplitude[row])]
            return f"Sudden shaking reached {reached}, and is strongest at {strongest}."

        is_too_slow = self.is_too_slow(inputs)
        is_watched = ~(is_too_slow | np.isnan(channel_variance))
        watching = np.logical_or.reduceat(is_watched, self._first_channels, axis=1).sum(axis=1, keepdims=True)
        is_blind = watching < self._agreeing
        unfit = is_blind & is_too_slow.any(axis=1, keepdims=True)
        upper = np.where(is_blind, np.nan, possible)
        return Bounds(agreed, upper, describe, np.nan_to_num(possible - agreed) / 2, unfit, self.why_too_slow)

    def _agreed(self, amplitude: Floats) -> Floats:
        return -np.sort(-amplitude, axis=1)[:, self._agreeing - 1, None]

    def _trigger_variances(self, time_ns: Times, variance: Floats) -> tuple[Floats, Floats]:
        """The STA (rows, sensors) from which shaking counts as sudden: as the rule states it, and raised.

        A background of only T seconds may be a lull between gusts. The threshold is therefore raised by
        the factor √(600 s / T), though not beyond the variance of strong shaking.
        """
        background, rows = self._long_term.with_counts(time_ns, variance)
        threshold = self.rule.suddenness**2 * background
        # The interim background is kept up for a while longer, so that it is ready before it is needed.
        if not rows.min() * self._step_s > 2 * _INTERIM_S:
            interim = self._interim.with_counts(time_ns, variance)
            background, rows = np.where(np.isnan(rows), interim, (background, rows))
        usual = self.rule.suddenness**2 * background
        raised = usual * np.sqrt(_LONG_TERM_S / self._step_s / rows)
        raised = np.fmax(threshold, np.fmin(raised, self._strong_variance))
        return np.minimum(usual, raised), raised
