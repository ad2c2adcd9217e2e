"""The dashboard of a site's indicators and of its channels' readings."""

from itertools import groupby

from models.outputs import Quantity
from twin.assessments import DYNAMIC_AMPLIFICATION, REMAINING_LIFE, VEHICLE_SPEED, VEHICLE_WEIGHT
from twin.config.site import Site
from twin.grafana import queries
from twin.grafana.names import Json, among, title, uid, where
from twin.grafana.panels import Page, Row, graph, target
from twin.grafana.status_dashboards import status_row
from twin.views.slow_series import slow_series


def channels_page(site: Site) -> Page:
    quantities = [*site.indicators, *([REMAINING_LIFE] if site.details else [])]
    indicators = [_indicator_graph(site, quantity) for quantity in quantities]
    rows = [status_row(site), Row("Indicators", indicators), Row("Readings", _reading_graphs(site))]
    return Page(
        uid(site.name, "channels"),
        title(site.name, "channels"),
        [row for row in rows if row.panels],
        "2d",
        "5m",
    )


def _indicator_graph(site: Site, quantity: Quantity) -> Json:
    rows = f'{where(site=site.name, quantity=quantity.name)} AND "replaced" = false'
    is_of_vehicles = quantity in (VEHICLE_WEIGHT, VEHICLE_SPEED, DYNAMIC_AMPLIFICATION)
    function, words = ("max", "highest") if is_of_vehicles else ("mean", "mean")
    field = f'{function}("value") * {quantity.display_scale:.12f}'
    query = queries.over_time(field, "twin_indicator", rows, '"point", "component"')
    targets, unit = [target(query, alias="$tag_point $tag_component")], f"suffix: {quantity.display_unit}"
    return graph(
        quantity.label.capitalize(), f"The {words} of each interval.", targets, unit, "10m", dots=True
    )


def _reading_graphs(site: Site) -> list[Json]:
    """Makes a graph of the ten-minute means for each kind of sensor and each of its units."""
    panels = []
    channels = sorted(
        (one for one in slow_series(site) if one.is_channel), key=lambda one: (one.heading, one.unit)
    )
    for (heading, unit, scale), members in groupby(channels, lambda one: (one.heading, one.unit, one.scale)):
        _, sensors, components = map(dict.fromkeys, zip(*(one.key for one in members), strict=True))
        rows = " AND ".join(
            [where(site=site.name, of="channels"), among("subject", sensors), among("component", components)]
        )
        query = queries.over_time(
            f'mean("mean") * {scale:.12f}', "twin_statistics", rows, '"subject", "component"'
        )
        targets = [target(query, alias="$tag_subject $tag_component")]
        panels.append(
            graph(f"{heading}, {unit}", "The mean over ten minutes.", targets, f"suffix: {unit}", "10m")
        )
    return panels
