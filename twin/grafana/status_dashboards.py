"""The dashboards about alarms and sensors, for one bridge and for the whole fleet."""

from collections.abc import Sequence

from twin.config.alarm_rules import alarm_names
from twin.config.sensor_kinds import SENSOR_KINDS
from twin.config.site import Site
from twin.grafana import queries
from twin.grafana.names import FLEET_UID, Json, among, title, uid, where
from twin.grafana.panels import (
    HEARTBEAT_INTERVAL,
    LEVEL_LABELS,
    LEVEL_STYLE,
    PROBLEM_COUNT_STYLE,
    SENSOR_STATE_STYLE,
    STATE_LABELS,
    Page,
    Row,
    coded,
    graph,
    link,
    table,
    target,
    thresholds,
    tile,
    timeline,
)

_MAX_OPEN_TILES = 48


def status_row(site: Site) -> Row:
    """Makes the tiles at the top of a site's dashboards, from its latest heartbeat."""

    def now(name: str, description: str, field: str, style: Json) -> Json:
        return tile(name, description, queries.last(field, "twin_site", where(site=site.name)), style)

    # Stamps that are ahead of the machine's clock are as wrong as old ones.
    longest_s = queries.longest_lag_s(site)
    age = thresholds((-queries.SILENT_AFTER_S, "green"), (longest_s, "red")) | {"unit": "s", "decimals": 0}
    tiles = [
        now("Alarm level", "Of the most severe alarm that stands, shelved or not.", "level", LEVEL_STYLE),
        now("Alarms standing", "Each rule has at most one.", "alarms", PROBLEM_COUNT_STYLE),
        now(
            "Unacknowledged",
            "Acknowledge them on the monitor's own page.",
            "unacknowledged",
            PROBLEM_COUNT_STYLE,
        ),
        now("Rules not armed", "They cannot watch all that they should.", "not_armed", PROBLEM_COUNT_STYLE),
        now("Sensors out", "Silent, faulty, or yet to send a sample.", "sensors_out", PROBLEM_COUNT_STYLE),
        now(
            "Age of the newest data",
            "From any sensor. If it is red, the rest is out of date too.",
            "age_s",
            age,
        ),
    ]
    return Row("Now", tiles)


def alarms_page(site: Site) -> Page:
    rows = where(site=site.name)
    fields = f'{coded("state")}, "subject", "message", "acknowledged", "shelved", "stale" AS "data missing"'
    states = queries.over_time('max("state")', "twin_alarm", rows, '"rule"')
    panels = [
        table(
            "Rules now",
            "The most severe first.",
            queries.latest_rows(fields, "twin_alarm", rows, '"rule"'),
            {"state": LEVEL_LABELS},
            "state",
        ),
        timeline(
            "Levels", "The most severe of each interval.", states, "rule", LEVEL_STYLE, len(alarm_names(site))
        ),
        _alarm_history(rows),
    ]
    return Page(
        uid(site.name, "alarms"), title(site.name, "alarms"), [status_row(site), Row("Alarms", panels)], "24h"
    )


def _alarm_history(rows: str, first_columns: str = "") -> Json:
    fields = f'{first_columns}"rule", "event", {coded("level")}, "subject", "message", "operator"'
    query, description = queries.log(fields, "twin_event", rows), "The latest 1,000 in the range."
    return table("Alarm history", description, query, {"level": LEVEL_LABELS}, empty="None recorded")


def sensors_page(site: Site) -> Page:
    rows = where(site=site.name)
    latest = queries.latest_rows(
        f'{coded("state")}, "age_s" AS "data age, s", "reason"', "twin_sensor", rows, '"sensor"'
    )
    changes = queries.log(f'"sensor", {coded("state")}, "reason"', "twin_sensor_event", rows)
    states = queries.over_time('max("state")', "twin_sensor", rows, '"sensor"')
    ages = target(queries.over_time('max("age_s")', "twin_sensor", rows, '"sensor"'), alias="$tag_sensor")
    panels = [
        table("Sensors now", "The worst first.", latest, {"state": STATE_LABELS}, "state", width=12),
        table(
            "Changes",
            "The latest 1,000 in the range.",
            changes,
            {"state": STATE_LABELS},
            width=12,
            empty="None recorded",
        ),
        graph("Data age", "Since each sensor's latest usable sample.", [ages], "s", HEARTBEAT_INTERVAL, 24),
        timeline(
            "States", "The worst of each interval.", states, "sensor", SENSOR_STATE_STYLE, len(site.sensors)
        ),
    ]
    page_rows = [status_row(site), Row("Sensors", panels), Row("Scatter", _scatter(site))]
    return Page(uid(site.name, "sensors"), title(site.name, "sensors"), page_rows, "6h", "30s")


def _scatter(site: Site) -> list[Json]:
    """Makes a graph of the channels' ten-minute standard deviations for each kind of sensor."""
    panels = []
    for kind, traits in SENSOR_KINDS.items():
        sensors = [sensor.name for sensor in site.sensors if sensor.kind == kind]
        if sensors and traits.display:
            unit, scale = traits.display
            rows = f"{where(site=site.name, of='channels')} AND {among('subject', sensors)}"
            query = queries.over_time(
                f'max("std") * {scale}', "twin_statistics", rows, '"subject", "component"'
            )
            targets = [target(query, alias="$tag_subject $tag_component")]
            description = (
                "Standard deviation over ten minutes. A channel that leaves the rest may be failing."
            )
            panels.append(graph(f"Scatter: {kind}", description, targets, f"suffix: {unit}", "10m"))
    return panels


def fleet_page(sites: Sequence[Site]) -> Page:
    rows = among("site", (site.name for site in sites))

    def total(name: str, description: str, summary: str, field: str, style: Json) -> Json:
        return tile(name, description, queries.across(summary, field, "twin_site", rows, '"site"'), style, 6)

    silent, reporting = f'{len(sites)} - count("latest")', "Of the bridges that report."
    totals = [
        total(
            "Bridges not reporting",
            f"Of {len(sites)}.",
            silent,
            "level",
            thresholds((0, "green"), (1, "red")),
        ),
        total("Most severe alarm", reporting, 'max("latest")', "level", LEVEL_STYLE),
        total("Unacknowledged", reporting, 'sum("latest")', "unacknowledged", PROBLEM_COUNT_STYLE),
        total("Sensors out", reporting, 'sum("latest")', "sensors_out", PROBLEM_COUNT_STYLE),
    ]
    # Each site has its own panel, since a series that has stopped would vanish from a shared one unnoticed.
    tiles = [
        tile(
            title(site.name),
            "Its most severe alarm.",
            queries.last("level", "twin_site", where(site=site.name)),
            LEVEL_STYLE | {"links": [link("Live", uid(site.name, "live"))]},
        )
        for site in sites
    ]
    fields = (
        f'{coded("level")}, "alarms", "unacknowledged", "not_armed" AS "not armed", '
        '"sensors_out" AS "sensors out", "age_s" AS "data age, s"'
    )
    latest = queries.latest_rows(fields, "twin_site", rows, '"site"')
    last_heartbeats = queries.latest_rows(
        '"sensors"', "twin_site", rows, '"site"', queries.within_last(30 * 86_400)
    )
    tables = [
        table(
            "Bridges reporting", "The most severe first.", latest, {"level": LEVEL_LABELS}, "level", width=16
        ),
        table(
            "Last heard",
            "The longest silent first, within 30 days.",
            last_heartbeats,
            {},
            ascending=True,
            width=8,
        ),
        _alarm_history(rows, '"site", '),
    ]
    page_rows = [
        Row("Now", totals),
        Row("Bridges", tiles, len(sites) > _MAX_OPEN_TILES),
        Row("Details", tables),
    ]
    return Page(FLEET_UID, "Fleet", page_rows, "24h")
