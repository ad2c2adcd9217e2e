"""Builds a site's evaluators: one for each of its rules, and those that every site gets by default."""

from collections.abc import Callable
from typing import Any

from twin.alarms.kinds.crossing_limit import CrossingEvaluator
from twin.alarms.kinds.earthquake import EarthquakeEvaluator
from twin.alarms.kinds.evaluator import AlarmContext, SignalEvaluator
from twin.alarms.kinds.gap import GapEvaluator
from twin.alarms.kinds.indicator_limit import IndicatorEvaluator
from twin.alarms.kinds.output_limit import OutputEvaluator
from twin.alarms.kinds.reading import RateEvaluator, ReadingEvaluator
from twin.alarms.kinds.rms_acceleration import RmsEvaluator
from twin.alarms.kinds.sensor_condition import SensorEvaluator
from twin.alarms.kinds.twist import TwistEvaluator
from twin.alarms.kinds.vortex import VortexEvaluator
from twin.alarms.kinds.wind_speed import WindEvaluator
from twin.config import alarm_rules
from twin.config.rules import estimates, readings
from twin.config.rules.base import Rule
from twin.config.site import Site

# The evaluator for each class of rule. `SensorRule` has other inputs, and is built by `sensor_evaluators`.
EVALUATORS: dict[type[Rule], Callable[[Any, AlarmContext], SignalEvaluator]] = {
    estimates.OutputLimit: OutputEvaluator,
    estimates.Displacement: OutputEvaluator,
    readings.Reading: ReadingEvaluator,
    readings.Rate: RateEvaluator,
    estimates.IndicatorLimit: IndicatorEvaluator,
    estimates.CrossingLimit: CrossingEvaluator,
    estimates.Twist: TwistEvaluator,
    estimates.Gap: GapEvaluator,
    readings.WindSpeed: WindEvaluator,
    readings.RmsAcceleration: RmsEvaluator,
    readings.Vortex: VortexEvaluator,
    readings.Earthquake: EarthquakeEvaluator,
}


def signal_evaluators(context: AlarmContext) -> list[SignalEvaluator]:
    """Those of the site's own rules, then that of the default gap rule, then the one that captures storms."""
    site = context.site
    rules = [rule for rule in site.alarms if not isinstance(rule, readings.SensorRule)]
    evaluators = [EVALUATORS[type(rule)](rule, context) for rule in rules]
    if context.predicted_channels and alarm_rules.has_default_gap_rule(site):
        default_gap = GapEvaluator(alarm_rules.DEFAULT_GAP, context)
        default_gap.unarmed_reason = ""  # The user did not ask for the channels that it leaves out.
        default_gap.reports_wide_intervals = False  # Its limit is meant to apply beyond the BNN's interval.
        evaluators.append(default_gap)
    if context.anemometers:
        evaluators.append(WindEvaluator(site.capture.storm_rule, context))
    return evaluators


def sensor_evaluators(site: Site) -> list[SensorEvaluator]:
    """For each kind of sensor rule, those of the site's own rules and then the default for the rest."""
    evaluators = []
    for default in alarm_rules.DEFAULT_RULES:
        uncovered = {sensor.name for sensor in site.sensors}
        for rule in site.alarms:
            if isinstance(rule, readings.SensorRule) and rule.kind == default.kind:
                sensors = {channel.sensor for channel in rule.targets(site)}
                evaluators.append(SensorEvaluator(rule, site, sensors))
                uncovered -= sensors
        if uncovered:
            evaluators.append(SensorEvaluator(default, site, uncovered))
    return evaluators
