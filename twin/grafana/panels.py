"""Builds Grafana's panels and lays them out. Missing data is purple or a gap, never green or the last value.

Grafana's published schema lets an override hold only objects. So a single series or column can differ only in
colour, line style and cell type, and all else is set for the whole panel.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from twin.grafana.names import DATASOURCE, Json
from twin.results import LEVELS
from twin.sinks.influx.status import HEARTBEAT_S, NOT_ARMED, SENSOR_STATES

Labels = Mapping[int, tuple[str, str]]  # the text and the colour for each number

NO_DATA, NO_DATA_COLOUR = "NO DATA", "purple"
LEVEL_COLOURS = ("yellow", "orange", "red")
HEARTBEAT_INTERVAL = f"{2 * HEARTBEAT_S}s"  # An interval of this length always holds a heartbeat.

GRID_COLUMNS = 24
# A table's value mappings apply to all its columns, so codes are offset beyond any other number in it.
_CODES_FROM = 10**9


def labelled(labels: Labels, first: int = 0) -> Json:
    """Returns a style that shows each number, offset by `first`, as a text on a colour."""
    options = {
        str(first + number): {"text": text, "color": colour} for number, (text, colour) in labels.items()
    }
    unknown = {"mode": "fixed", "fixedColor": NO_DATA_COLOUR}
    return {"mappings": [{"type": "value", "options": options}], "color": unknown}


def coded(field: str) -> str:
    """Selects a field as a code, which a `table` shows by its label."""
    return f'"{field}" + {_CODES_FROM} AS "{field}"'


def thresholds(*steps: tuple[float, str], base: str = NO_DATA_COLOUR) -> Json:
    """Returns a style in which each step's colour applies from its value upward."""
    all_steps = [
        {"value": None, "color": base},
        *({"value": start, "color": colour} for start, colour in steps),
    ]
    return {"color": {"mode": "thresholds"}, "thresholds": {"mode": "absolute", "steps": all_steps}}


LEVEL_LABELS = {NOT_ARMED: ("Not armed", "blue"), 0: ("No alarm", "green")} | {
    number: (name.upper(), LEVEL_COLOURS[number - 1]) for number, name in enumerate(LEVELS, 1)
}
STATE_LABELS = dict(enumerate(zip(SENSOR_STATES, ("green", "blue", "orange", "red"), strict=True)))
LEVEL_STYLE, SENSOR_STATE_STYLE = labelled(LEVEL_LABELS), labelled(STATE_LABELS)
PROBLEM_COUNT_STYLE = thresholds((0, "green"), (1, "orange"))


def target(query: str, shape: str = "time_series", alias: str = "$col") -> Json:
    """Wraps an InfluxQL query for a panel or an alert rule."""
    return {"datasource": DATASOURCE, "query": query, "rawQuery": True, "resultFormat": shape, "alias": alias}


def link(title: str, uid: str) -> Json:
    """Makes a link to another dashboard."""
    flags = dict.fromkeys(("asDropdown", "targetBlank", "includeVars", "keepTime"), False)
    return {
        "title": title,
        "url": f"/d/{uid}",
        "type": "link",
        "icon": "dashboard",
        "tooltip": "",
        "tags": [],
    } | flags


def tile(title: str, description: str, query: str, style: Json, width: int = 4, fields: str = "") -> Json:
    """Makes a stat panel, which shows one latest value on a coloured background."""
    missing = {
        "type": "special",
        "options": {"match": "null+nan", "result": {"text": NO_DATA, "color": NO_DATA_COLOUR}},
    }
    style = style | {"mappings": [*style.get("mappings", ()), missing]}
    reduction = {"calcs": ["last"], "fields": fields, "values": False}
    options = {
        "reduceOptions": reduction,
        "colorMode": "background",
        "graphMode": "none",
        "textMode": "value",
    }
    return _panel("stat", title, description, [target(query)], (width, 3), style, options)


def graph(
    title: str,
    description: str,
    targets: Sequence[Json],
    unit: str,
    interval: str,
    width: int = 12,
    series: Mapping[str, Json] | None = None,
    limits: Json | None = None,
    dots: bool = False,
) -> Json:
    """Makes a time series panel. `series` styles series by name, and `limits` are drawn as dashed lines."""
    custom = {
        "drawStyle": "points" if dots else "line",
        "lineWidth": 1,
        "pointSize": 4,
        "showPoints": "auto",
        "spanNulls": False,
        "thresholdsStyle": {"mode": "dashed" if limits else "off"},
    }
    style = (limits or {}) | {"unit": unit, "color": {"mode": "palette-classic"}, "custom": custom}
    options = {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom"},
        "tooltip": {"mode": "multi"},
    }
    panel = _panel("timeseries", title, description, targets, (width, 8), style, options, series)
    return panel | {"interval": interval}


def stroke(colour: str, dotted: bool = False) -> Json:
    """Returns the style of one series of a `graph`."""
    line = {"fill": "dot", "dash": [1, 3]} if dotted else {"fill": "solid"}
    return {"color": {"mode": "fixed", "fixedColor": colour}, "custom.lineStyle": line}


def timeline(title: str, description: str, query: str, tag: str, style: Json, rows: int) -> Json:
    """Makes a state timeline, with one coloured bar for each value of `tag`."""
    options = {"mergeValues": True, "showValue": "never", "rowHeight": 0.8, "legend": {"showLegend": True}}
    style = style | {"custom": {"fillOpacity": 80, "lineWidth": 0, "spanNulls": False}}
    targets, size = [target(query, alias=f"$tag_{tag}")], (GRID_COLUMNS, min(4 + rows * 2 // 3, 60))
    description += " A blank is no data."
    panel = _panel("state-timeline", title, description, targets, size, style, options)
    return panel | {"interval": HEARTBEAT_INTERVAL}


def table(
    title: str,
    description: str,
    query: str,
    labels: Mapping[str, Labels],
    sort: str = "Time",
    ascending: bool = False,
    width: int = GRID_COLUMNS,
    empty: str = NO_DATA,
) -> Json:
    """Makes a table. `labels` are for the one column, if any, that the query has `coded`."""
    styles = {name: {"custom.cellOptions": {"type": "color-background"}} for name in labels}
    options = {"showHeader": True, "sortBy": [{"displayName": sort, "desc": not ascending}]}
    style: Json = {"noValue": empty, "custom": {"filterable": True, "inspect": True}}
    for column_labels in labels.values():
        style |= labelled(column_labels, _CODES_FROM)
    # Without this mapping, an empty text would show as `empty`, which is meant for missing data.
    blank = {"type": "special", "options": {"match": "empty", "result": {"text": "–"}}}
    style["mappings"] = [*style.get("mappings", ()), blank]
    return _panel("table", title, description, [target(query, "table")], (width, 11), style, options, styles)


def _panel(
    kind: str,
    title: str,
    description: str,
    targets: Sequence[Json],
    size: tuple[int, int],
    style: Json,
    options: Json,
    by_name: Mapping[str, Json] | None = None,
) -> Json:
    overrides = [
        {
            "matcher": {"id": "byNames", "options": {"mode": "include", "names": [name]}},
            "properties": [{"id": key, "value": value} for key, value in properties.items()],
        }
        for name, properties in (by_name or {}).items()
    ]
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": DATASOURCE,
        "targets": [query | {"refId": chr(ord("A") + index)} for index, query in enumerate(targets)],
        "gridPos": dict(zip("wh", size, strict=True)),
        "fieldConfig": {"defaults": {"noValue": NO_DATA} | style, "overrides": overrides},
        "options": options,
    }


@dataclass(frozen=True)
class Row:
    """Panels under one heading. Grafana runs none of the queries of a collapsed row."""

    title: str
    panels: Sequence[Json]
    collapsed: bool = False


@dataclass(frozen=True)
class Page:
    """One dashboard."""

    uid: str
    title: str
    rows: Sequence[Row]
    span: str  # the range of time that it opens with
    refresh: str = f"{HEARTBEAT_S}s"

    def dashboard(self, links: Iterable[Json]) -> Json:
        return {
            "uid": self.uid,
            "title": self.title,
            "description": "Made by twin grafana from the site files. Save a copy to change it.",
            "tags": ["bridgetwin"],
            "schemaVersion": 39,
            "editable": False,
            "graphTooltip": 1,
            "timezone": "browser",
            "time": {"from": f"now-{self.span}", "to": "now"},
            "refresh": self.refresh,
            "templating": {"list": []},
            "annotations": {"list": []},
            "links": list(links),
            "panels": self._laid_out(),
        }

    def _laid_out(self) -> list[Json]:
        """Places each row's panels from left to right, and wraps them at the edge of the grid."""
        ids, bottom = count(1), 0
        placed: list[Json] = []
        for row in filter(lambda row: row.panels, self.rows):
            place = {"x": 0, "y": bottom, "w": GRID_COLUMNS, "h": 1}
            heading = {
                "type": "row",
                "id": next(ids),
                "title": row.title,
                "collapsed": row.collapsed,
                "gridPos": place,
            }
            x, y, panels = 0, bottom + 1, []
            bottom = y
            for panel in row.panels:
                size = panel["gridPos"]
                if x + size["w"] > GRID_COLUMNS:
                    x, y = 0, bottom
                panels.append(panel | {"id": next(ids), "gridPos": size | {"x": x, "y": y}})
                x, bottom = x + size["w"], max(bottom, y + size["h"])
            if row.collapsed:  # Grafana keeps a collapsed row's panels inside it, and an open row's after it.
                placed.append(heading | {"panels": panels})
            else:
                placed += [heading | {"panels": []}, *panels]
        return placed
