"""Writes the manual's tables of site keys and thresholds, and of measured figures. `make docs` runs this.

A table stands directly under a comment such as `<!--sensor-->`, which names an entry of `TABLES`.
"""

import ast
import inspect
import json
import math
import re
from collections import defaultdict
from dataclasses import is_dataclass
from functools import cache, partial
from itertools import pairwise
from typing import get_args

from pydantic import BaseModel
from pydantic.dataclasses import dataclass as pydantic_dataclass

from testbed.paths import ROOT
from testbed.quoted_figures import figure_tables
from twin.config.alarm_rules import DEFAULT_GAP, DEFAULT_RULES, RULE_CLASSES
from twin.config.bearings import DEFAULT_STICKING_RULE
from twin.config.cables import DEFAULT_LOSS_RULE
from twin.config.rules.estimates import IndicatorLimit, OutputLimit
from twin.config.sensor_kinds import SENSOR_KINDS
from twin.config.sensors import DatedCalibration, Sensor
from twin.config.site import Site
from twin.results import LEVELS

MARKED_TABLE = re.compile(r"^<!--([\w.-]+)-->\n(?:\|.*\n)*", re.MULTILINE)
_OPEN_KINDS = {OutputLimit: "other outputs", IndicatorLimit: "indicators"}  # rules named by a quantity


def tables_in(annotation):
    """The classes in a field's type that stand for tables of the site file."""
    if isinstance(annotation, type) and (issubclass(annotation, BaseModel) or is_dataclass(annotation)):
        return [annotation]
    return [table for each in get_args(annotation) for table in tables_in(each)]


@cache
def fields_of(table):
    """pydantic's description of each field of a model or a dataclass, by the field's name."""
    model = table if issubclass(table, BaseModel) else pydantic_dataclass(table, frozen=True)
    return model.__pydantic_fields__


@cache
def _descriptions(table):
    """The string under each field in the source of a class and of its bases."""
    found = {name: field.description for name, field in fields_of(table).items() if field.description}
    for base in (each for each in table.__mro__ if each not in BaseModel.__mro__):
        for field, below in pairwise(ast.parse(inspect.getsource(base)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr):
                found.setdefault(field.target.id, " ".join(below.value.value.split()))
    return found


def _as_toml(value):
    if isinstance(value, tuple):
        return f"[{', '.join(map(_as_toml, value))}]"
    return f"{value:g}".replace("e+0", "e") if isinstance(value, float) else json.dumps(value)


def _default(field):
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    return "" if value in (None, "", (), {}) else f"`{_as_toml(value)}`"


def _kinds(table):
    fields = fields_of(table)
    field = fields.get("kind") or fields["type"]
    return [f"`{kind}`" for kind in get_args(field.annotation)] or [_OPEN_KINDS[table]]


def _inner_tables(table):
    """The classes of each table within a table, by its key. `at` is a value, though it may look like one."""
    fields = fields_of(table)
    inner = {name: tables_in(field.annotation) for name, field in fields.items() if name != "at"}
    return {name: RULE_CLASSES if name == "alarms" else found for name, found in inner.items() if found}


def keys(table):
    yield "Key", "Default", "Meaning"
    for name, field in fields_of(table).items():
        is_the_sensors = table is DatedCalibration and name in fields_of(Sensor)
        if name not in _inner_tables(table) and not is_the_sensors:
            yield f"`{field.alias or name}`", _default(field), _descriptions(table)[name]


def keys_by_kind(tables):
    """One table for all kinds of rule, recipient or source. One kind may describe a key for the others."""
    yield "Key", "For", "Default", "Meaning"
    meanings = {name: text for table in reversed(tables) for name, text in _descriptions(table).items()}
    of_kind = {kind: fields_of(table) for table in tables for kind in _kinds(table)}
    names = dict.fromkeys(name for fields in of_kind.values() for name in fields)
    for name in sorted(names, key=lambda name: name not in ("kind", "type")):
        fields = {kind: its[name] for kind, its in of_kind.items() if name in its}
        kinds_by_default = defaultdict(list)
        for kind, field in fields.items():
            kinds_by_default[_default(field)].append(kind)
        usual, *others = sorted(kinds_by_default, key=lambda default: -len(kinds_by_default[default]))
        exceptions = [f"{one} for {', '.join(kinds_by_default[one])}" for one in others if one]
        default = "; ".join(filter(None, [usual, *exceptions]))
        if name in ("kind", "type"):
            default = "required"
        elif name == "name" and "kind" in fields_of(tables[0]):  # A validator fills in the kind.
            default = ""
        key = next(iter(fields.values())).alias or name
        yield f"`{key}`", "all" if len(fields) == len(of_kind) else ", ".join(fields), default, meanings[name]


def _amounts(kind, values):
    """The distinct values that are in use, in the unit in which people read that kind of sensor."""
    unit, scale = kind.display or ("", 1)
    numbers = dict.fromkeys(f"{value * scale:g}" for value in values if 0 < value < math.inf)
    return f"{' or '.join(numbers)} {unit}" if numbers else ""


def _duration(seconds):
    size, unit = (3600, "h") if seconds >= 3600 else (1, "s")
    return "" if seconds == math.inf else f"{seconds / size:g} {unit}"


def sensor_kinds():
    yield "Kind", "Keys of `columns`", "Units", "Default noise"
    first_with = {}
    for name, kind in SENSOR_KINDS.items():
        first = first_with.setdefault(kind.dimension, name)
        units = ", ".join(kind.dimension.units) if kind.dimension else ""
        yield (
            f"`{name}`",
            ", ".join(f"`{key}`" for key in kind.models),
            units if first == name or not units else f"as `{first}`",
            _amounts(kind, (model.noise for model in kind.models.values())),
        )


def fault_thresholds():
    yield "Kind", "Stuck, if it was varying", "Stuck in any case", "Least step"
    for name, kind in SENSOR_KINDS.items():
        faults = next(iter(kind.models.values())).faults
        yield (
            f"`{name}`",
            _duration(faults.stuck_s),
            _duration(faults.dead_s),
            _amounts(kind, [faults.min_step]),
        )


def default_rules():
    yield "Kind", "Limits", "Window", "On delay", "Off delay"
    rules = [rule.model_dump() for rule in (*DEFAULT_RULES, DEFAULT_GAP)]
    for rule in (*rules, DEFAULT_LOSS_RULE, DEFAULT_STICKING_RULE):
        limits = ", ".join(
            f"{level} at {rule[level]:g} {rule['unit']}" for level in LEVELS if rule.get(level)
        )
        times_s = (rule.get(key) or math.inf for key in ("window_s", "on_delay_s", "off_delay_s"))
        yield f"`{rule['kind']}`", limits, *map(_duration, times_s)


def _key_tables(outer, prefix=""):
    for name, classes in _inner_tables(outer).items():
        if name != "structure":  # Its page is written by hand, and a test holds it to the code.
            rows = partial(keys, *classes) if len(classes) == 1 else partial(keys_by_kind, classes)
            yield prefix + (fields_of(outer)[name].alias or name), rows


TABLES = {
    "site": partial(keys, Site),
    **dict(_key_tables(Site)),
    **dict(_key_tables(Sensor, "sensor.")),
    "sensor-kinds": sensor_kinds,
    "fault-thresholds": fault_thresholds,
    "default-rules": default_rules,
    **figure_tables(),
}


def with_current_tables(page):
    """The text of a page, with each of its marked tables written afresh."""

    def written(marked):
        header, *rows = (f"| {' | '.join(row)} |\n" for row in TABLES[marked[1]]())
        return "".join([f"<!--{marked[1]}-->\n", header, "|---" * (header.count("|") - 1), "|\n", *rows])

    return MARKED_TABLE.sub(written, page)


if __name__ == "__main__":
    for path in (ROOT / "docs").rglob("*.md"):
        path.write_text(with_current_tables(path.read_text(encoding="utf-8")), encoding="utf-8")
