"""Finds the points and sensors that the patterns of a rule name."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from twin.config.base import hyphenated
from twin.config.channels import Channel
from twin.config.rules.base import Names
from twin.results import Series


def at_points(patterns: Names, candidates: list[Series], description: str) -> list[Series]:
    points = matching(patterns, (series.point for series in candidates), description)
    return [series for series in candidates if series.point in points]


def of_sensors(patterns: Names, channels: Iterable[Channel], axes: Sequence[str], kind: str) -> list[Channel]:
    candidates = [channel for channel in channels if channel.component in axes]
    sensors = matching(patterns, (channel.sensor for channel in candidates), f"{kind} in {' or '.join(axes)}")
    return [channel for channel in candidates if channel.sensor in sensors]


def matching(patterns: Names, names: Iterable[str], description: str) -> set[str]:
    """The names that match any pattern. A pattern that matches none is a ValueError."""
    known, matched = set(names), set()
    for pattern in patterns:
        matches = {pattern} if pattern in known else {name for name in known if fnmatchcase(name, pattern)}
        if not known:
            raise ValueError(f"the site has no {description}. Add one, or remove the rule")
        if not matches:
            raise ValueError(
                f"the site has no {description} named {pattern!r}. Use a name such as '{min(known)}'"
            )
        matched |= matches
    return matched


def unwatched(names: Sequence[str], kind: str, tables: Iterable[dict[str, Any]]) -> list[str]:
    """The names that no `[[alarm]]` table of this kind has among its `points`. The tables are unchecked."""
    patterns: list[str] = []
    for table in tables:
        if hyphenated(table.get("kind")) == kind:
            points = table.get("points", "*")
            patterns += map(str, points) if isinstance(points, list | tuple) else [str(points)]
    return [name for name in names if not any(name == each or fnmatchcase(name, each) for each in patterns)]
