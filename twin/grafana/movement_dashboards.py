"""The two dashboards about a bridge's movement: Live shows the present, and Twin the long term."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from models.filters.fir_integrator import PERIODS_OF_DELAY
from models.outputs import DISPLACEMENT, Quantity
from twin.config.site import Site
from twin.grafana import queries
from twin.grafana.limits import output_limits, wind_limits
from twin.grafana.names import Json, title, uid, where
from twin.grafana.panels import (
    GRID_COLUMNS,
    NO_DATA_COLOUR,
    Page,
    Row,
    coded,
    graph,
    stroke,
    table,
    target,
    tile,
)
from twin.grafana.status_dashboards import status_row
from twin.results import PARTS, Series, statistics_group
from twin.sinks.influx.points import PROVISIONAL_ZERO, measurement_of
from twin.util.formatting import Z_95
from twin.views.caveats import CAVEAT_WORDS

_OPEN_POINTS = 3
_NARROWEST_PANEL = 4
# InfluxDB 3 Core refuses a query of over 432 files, and writes at least one for every ten minutes.
_LONGEST_SPAN = "2d"
_AXES = {"x": "Along (x)", "y": "Across (y)", "z": "Vertical (z)"}
_CAVEATS = {caveat.value: words.label for caveat, words in CAVEAT_WORDS.items()}
_CAVEATS[PROVISIONAL_ZERO] = "provisional zero"


def live_page(site: Site) -> Page:
    rows = [status_row(site)]
    for quantity in site.reported:
        rows += _point_rows(site, quantity, partial(_live_panels, limits=output_limits(site, quantity)))
    anemometers = [sensor.name for sensor in site.sensors if sensor.traits.is_wind]
    for index, sensor in enumerate(anemometers):
        rows.append(Row(title("Wind", sensor), _wind_panels(site, sensor), collapsed=index > 0))
    quantities = dict.fromkeys([DISPLACEMENT, *site.reported])
    rows.append(Row("All points", [_latest_estimates(site, quantity) for quantity in quantities]))
    return Page(uid(site.name, "live"), title(site.name, "live"), _open_first(rows), _recent_span(site))


def twin_page(site: Site) -> Page:
    rows = [Row("Now", [_version_tile(site)]), Row("Modes", _mode_panels(site))]
    for quantity in site.reported:
        rows += _point_rows(site, quantity, _twin_panels)
    return Page(uid(site.name, "twin"), title(site.name, "twin"), _open_first(rows), _LONGEST_SPAN, "5m")


@dataclass(frozen=True)
class _Plotted:
    """One series of one quantity, and the width of its panels in grid columns."""

    site: Site
    quantity: Quantity
    series: Series
    width: int

    @property
    def title(self) -> str:
        if self.quantity == DISPLACEMENT:
            return _AXES[self.series.axis]
        return title(f"{self.quantity.label.capitalize()} ({self.series.axis})")

    @property
    def unit(self) -> str:
        return f"suffix: {self.quantity.display_unit}"

    @property
    def scale(self) -> str:
        """The factor from the stored SI unit to the display unit."""
        return _literal(self.quantity.display_scale)

    def target(self, fields: str, condition: str = "") -> Json:
        """Queries the series' estimates over time."""
        tags = where(site=self.site.name, point=self.series.point, axis=self.series.axis)
        rows = f"{tags} AND {condition}" if condition else tags
        return target(queries.over_time(fields, measurement_of(self.quantity), rows))


def _literal(number: float) -> str:
    """Writes a number without an exponent, which InfluxQL does not accept."""
    return np.format_float_positional(number, precision=12, fractional=False, trim="-")


def _open_first(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: row.collapsed)


def _recent_span(site: Site) -> str:
    """Returns a span of time that holds some estimates, even where loggers upload in batches."""
    return f"{max(10, queries.longest_lag_s(site) // 30)}m"


def _is_fresh(site: Site) -> str:
    """Returns the condition that an estimate is no older than a healthy site's latest can be."""
    longest_delay_s = round(PERIODS_OF_DELAY / site.estimate.lowest_hz)
    return queries.within_last(queries.longest_lag_s(site) + longest_delay_s)


def _shortest_interval(site: Site) -> str:
    """Returns an interval that always holds an estimate, so that only a real gap breaks a line."""
    return f"{max(200, round(1000 / (site.estimate.rate_hz or 10)))}ms"


def _point_rows(site: Site, quantity: Quantity, panels_of: Callable[[_Plotted], list[Json]]) -> list[Row]:
    """Makes a row for each point, with its series side by side.

    Only a few rows are open: those of points with position sensors, and then the first of the others.
    """
    series_by_point: dict[str, list[Series]] = {}
    for series in site.reported[quantity]:
        series_by_point.setdefault(series.point, []).append(series)
    measured = {channel.point for channel in site.position_channels}
    open_points = sorted(series_by_point, key=lambda point: point not in measured)[:_OPEN_POINTS]
    heading = "Point" if quantity == DISPLACEMENT else quantity.label.capitalize()
    rows = []
    for point, point_series in series_by_point.items():
        width = max(_NARROWEST_PANEL, GRID_COLUMNS // len(point_series))
        columns = [panels_of(_Plotted(site, quantity, series, width)) for series in point_series]
        panels = [panel for side_by_side in zip(*columns, strict=True) for panel in side_by_side]
        rows.append(Row(title(heading, point), panels, collapsed=point not in open_points))
    return rows


def _live_panels(plotted: _Plotted, limits: Mapping[Series, Json]) -> list[Json]:
    """Draws the extremes of a series in their error band, with its alarm limits."""
    value, std, scale = plotted.quantity.column("value"), plotted.quantity.column("std"), plotted.scale
    band = (
        f'(max("{value}") + {Z_95} * max("{std}")) * {scale} AS "95 % upper", '
        f'(min("{value}") - {Z_95} * max("{std}")) * {scale} AS "95 % lower", '
        f'max("{value}") * {scale} AS "highest", min("{value}") * {scale} AS "lowest"'
    )
    with_caveat = f'mean("{value}") * {scale} AS "has a caveat"'
    styles = {
        "95 % upper": stroke("light-blue", dotted=True),
        "95 % lower": stroke("light-blue", dotted=True),
        "highest": stroke("blue"),
        "lowest": stroke("blue"),
        "has a caveat": stroke("purple"),
    }
    description = (
        "Each interval's extremes, so that no peak is averaged away, in their dotted 95 % error band. "
        "Dashed lines are alarm limits. The table of all points names the caveats."
    )
    panel = graph(
        plotted.title,
        description,
        [plotted.target(band), plotted.target(with_caveat, '"caveats" > 0')],
        plotted.unit,
        _shortest_interval(plotted.site),
        plotted.width,
        styles,
        limits.get(plotted.series),
    )
    return [panel]


def _latest_estimates(site: Site, quantity: Quantity) -> Json:
    unit, scale = quantity.display_unit, quantity.display_scale
    fields = (
        f'"{quantity.column("value")}" * {_literal(scale)} AS "{quantity.label}, {unit}", '
        f'"{quantity.column("std")}" * {_literal(Z_95 * scale)} AS "± 95 %, {unit}", {coded("caveats")}'
    )
    query = queries.latest_rows(
        fields, measurement_of(quantity), where(site=site.name), '"point", "axis"', _is_fresh(site)
    )
    caveat_labels = {0: ("none", "transparent")}
    for bits in range(1, 2 * max(_CAVEATS)):
        caveat_labels[bits] = (
            ", ".join(text for bit, text in sorted(_CAVEATS.items()) if bits & bit),
            "orange",
        )
    name = "Latest estimates" if quantity == DISPLACEMENT else f"Latest estimates of {quantity.label}"
    description = "A point with no recent estimate is left out."
    return table(name, description, query, {"caveats": caveat_labels}, sort="point", ascending=True)


def _wind_panels(site: Site, sensor: str) -> list[Json]:
    def targets(fields: str) -> list[Json]:
        return [target(queries.over_time(fields, "twin_wind", where(site=site.name, sensor=sensor)))]

    def speed(name: str, description: str, field: str, rule_kind: str) -> Json:
        limits = wind_limits(site, sensor, rule_kind)
        return graph(name, description, targets(field), "suffix: m/s", "2s", width=8, limits=limits)

    # The added turn keeps the angle positive, since InfluxQL's % keeps the sign.
    turn_deg = (site.bearing_deg or 0) % 360 + 360
    direction = (
        f'(atan2(mean("y_m_s"), -1 * mean("x_m_s")) * 57.29577951308232 + {turn_deg:f}) % 360 AS "from"'
    )
    origin = "the x axis" if site.bearing_deg is None else "north"
    description = f"Of the mean vector, clockwise from {origin}."
    return [
        speed("Gust", "The highest 3-second mean.", 'max("gust_m_s") AS "gust"', "gust"),
        speed("Mean wind", "Over 10 minutes.", 'max("mean_m_s") AS "mean"', "mean-wind"),
        graph("Direction", description, targets(direction), "degree", "10s", width=8, dots=True),
    ]


def _version_tile(site: Site) -> Json:
    query = queries.last("version", measurement_of(DISPLACEMENT), where(site=site.name), _is_fresh(site))
    none = {"type": "special", "options": {"match": "empty", "result": {"text": "none", "color": "blue"}}}
    known = {"type": "regex", "options": {"pattern": "(.+)", "result": {"text": "$1", "color": "blue"}}}
    style = {"mappings": [none, known], "color": {"mode": "fixed", "fixedColor": NO_DATA_COLOUR}}
    description = "The version of the predictors behind the latest estimate."
    return tile("Predictors", description, query, style, fields="/^last$/")


def _mode_panels(site: Site) -> list[Json]:
    def dots(name: str, description: str, field: str, unit: str) -> Json:
        query = queries.over_time(field, "twin_mode", where(site=site.name), '"mode"')
        return graph(name, description, [target(query, alias="$tag_mode")], unit, "10m", width=8, dots=True)

    change = '(mean("corrected_hz") / mean("baseline_hz") - 1) * 100'
    return [
        dots("Frequency", "As identified from ambient vibration.", 'mean("frequency_hz")', "suffix: Hz"),
        dots(
            "Change from the baseline",
            "Without the effects of temperature, wind and traffic.",
            change,
            "percent",
        ),
        dots("Damping", "As a share of critical damping.", 'mean("damping_ratio") * 100', "percent"),
    ]


def _twin_panels(plotted: _Plotted) -> list[Json]:
    return [_long_term_range(plotted), _predictors(plotted)]


def _long_term_range(plotted: _Plotted) -> Json:
    scale, (point, component) = plotted.scale, plotted.series
    fields = (
        f'max("high") * {scale} AS "highest", min("low") * {scale} AS "lowest", '
        f'mean("mean") * {scale} AS "mean"'
    )
    group = statistics_group(plotted.quantity)
    rows = where(site=plotted.site.name, of=group, subject=point, component=component)
    targets = [target(queries.over_time(fields, "twin_statistics", rows))]
    styles = {"highest": stroke("light-blue"), "lowest": stroke("light-blue"), "mean": stroke("blue")}
    description = (
        "From the ten-minute statistics. The outer lines are the range of the movement, not its error."
    )
    return graph(f"{plotted.title}: range", description, targets, plotted.unit, "10m", plotted.width, styles)


def _predictors(plotted: _Plotted) -> Json:
    names = {"value": "estimate"} | {part: part.replace("_", "-") for part in PARTS}
    fields = ", ".join(
        f'mean("{plotted.quantity.column(stem)}") * {plotted.scale} AS "{name}"'
        for stem, name in names.items()
    )
    panel = graph(
        f"{plotted.title}: predictors",
        "The fused estimate beside each predictor's own series. The BNN's is the slow part to expect.",
        [plotted.target(fields)],
        plotted.unit,
        _shortest_interval(plotted.site),
        plotted.width,
    )
    # Days of every estimate would be too much to read.
    return panel | {"timeFrom": _recent_span(plotted.site)}
