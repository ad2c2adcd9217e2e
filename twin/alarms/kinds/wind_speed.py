"""The speed of the horizontal wind: its 3 s gust, or its ten-minute mean."""

import numpy as np

from twin.alarms.kinds.evaluator import AlarmContext, AlarmInputs, Bounds, Member, SignalEvaluator
from twin.config.rules.readings import WindSpeed
from twin.results import GUST_S, MEAN_S


class WindEvaluator(SignalEvaluator):
    TAG = "WindWatch"

    def __init__(self, rule: WindSpeed, context: AlarmContext) -> None:
        sensors = list(dict.fromkeys(channel.sensor for channel in rule.targets(context.site)))
        self._is_gust = rule.kind == "gust"
        members = [Member(sensor, rule.kind) for sensor in sensors]
        super().__init__(rule, members, GUST_S if self._is_gust else MEAN_S)
        self._columns = np.array([context.anemometers.index(sensor) for sensor in sensors])

    def evaluate(self, inputs: AlarmInputs) -> Bounds:
        wind = inputs.wind
        assert wind  # A site with no anemometer has no such rule.
        speed_m_s = (wind.gust_m_s if self._is_gust else wind.mean_m_s).take(self._columns, axis=1)

        def describe(row: int, member: int) -> str:
            label = "A gust" if self._is_gust else "The ten-minute mean wind"
            sensor = self.members[member].subject
            return f"{label} at {sensor} reached {self.rule.format(speed_m_s[row, member])}."

        is_silent = np.isnan(wind.speed_m_s.take(self._columns, axis=1))
        return Bounds(speed_m_s, np.where(is_silent, np.nan, speed_m_s), describe)
