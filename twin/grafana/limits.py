"""Draws the site file's alarm limits as threshold lines on Grafana's graphs."""

import math
from collections.abc import Iterable

from models.outputs import Quantity
from twin.config.rules.base import Rule
from twin.config.rules.estimates import OutputLimit
from twin.config.rules.readings import WindSpeed
from twin.config.site import Site
from twin.grafana.names import Json
from twin.grafana.panels import LEVEL_COLOURS, thresholds
from twin.results import Series


def output_limits(site: Site, quantity: Quantity) -> dict[Series, Json]:
    """Returns each series' thresholds, in the quantity's display unit.

    The graphs show the total, so a limit on the dynamic part is left out.
    """
    rules_by_series: dict[Series, list[OutputLimit]] = {}
    for rule in site.alarms:
        if isinstance(rule, OutputLimit) and rule.quantity == quantity and rule.part == "total":
            for series in rule.targets(site):
                rules_by_series.setdefault(series, []).append(rule)
    scale = quantity.display_scale
    return {
        series: _lines(
            below=_tightest((rule for rule in rules if rule.direction != "positive"), scale),
            above=_tightest((rule for rule in rules if rule.direction != "negative"), scale),
        )
        for series, rules in rules_by_series.items()
    }


def wind_limits(site: Site, sensor: str, kind: str) -> Json | None:
    """Returns the thresholds, in m/s, of one anemometer's rules of one kind."""
    rules = [
        rule
        for rule in site.alarms
        if isinstance(rule, WindSpeed) and rule.kind == kind
        if any(channel.sensor == sensor for channel in rule.targets(site))
    ]
    return _lines([], _tightest(rules, 1)) if rules else None


def _tightest(rules: Iterable[Rule], scale: float) -> list[tuple[float, str]]:
    """Returns the lowest limit of each level that a rule uses, with the level's colour, in rising order."""
    lowest = map(min, zip(*(rule.limits for rule in rules), strict=True))
    coloured = zip(lowest, LEVEL_COLOURS, strict=False)
    return sorted((round(limit * scale, 6), colour) for limit, colour in coloured if math.isfinite(limit))


def _lines(below: list[tuple[float, str]], above: list[tuple[float, str]]) -> Json:
    """Grafana colours upward from a threshold, so a negative limit starts the next milder level's colour."""
    colours = [*(colour for _, colour in reversed(below)), "transparent"]
    steps = [(-limit, colour) for (limit, _), colour in zip(reversed(below), colours[1:], strict=True)]
    return thresholds(*steps, *above, base=colours[0])
