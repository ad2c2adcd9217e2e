"""Collects all that Grafana needs for a fleet: one data source, the dashboards and the alert rules."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from twin.config.influx import server_address
from twin.config.site import Site
from twin.errors import SiteError
from twin.grafana.alerts import rule_groups
from twin.grafana.channel_dashboards import channels_page
from twin.grafana.movement_dashboards import live_page, twin_page
from twin.grafana.names import DATASOURCE, FLEET_UID, Json
from twin.grafana.panels import link
from twin.grafana.status_dashboards import alarms_page, fleet_page, sensors_page
from twin.sinks.influx.sink import required_influx

# This is not the monitor's token, since whoever can use a data source can do all that its token allows.
READ_TOKEN_VARIABLE = "TWIN_INFLUX_READ_TOKEN"

_PAGES = {
    "Live": live_page,
    "Alarms": alarms_page,
    "Sensors": sensors_page,
    "Channels": channels_page,
    "Twin": twin_page,
}


@dataclass(frozen=True)
class Bundle:
    """The objects of Grafana's HTTP API, which `files.py` writes and `push.py` sends."""

    datasource: Json  # without its token
    dashboards: list[Json]
    rule_groups: list[Json]

    @property
    def rules(self) -> list[Json]:
        return [rule for group in self.rule_groups for rule in group["rules"]]


def bundle(sites: Sequence[Site], influx_url: str | None = None) -> Bundle:
    """Makes the bundle. Give `influx_url` if Grafana reaches InfluxDB at another address than the sites."""
    counts = Counter(site.name for site in sites)
    if duplicate := next((site for site in sites if counts[site.name] > 1), None):
        raise SiteError(
            f"{duplicate.path}: two of these sites are named '{duplicate.name}'. Give each its own name."
        )
    datasource = _datasource(sites, influx_url)
    dashboards = [fleet_page(sites).dashboard([])]
    for site in sites:
        pages = {name: make(site) for name, make in _PAGES.items()}
        links = [link("Fleet", FLEET_UID), *(link(name, page.uid) for name, page in pages.items())]
        dashboards += [page.dashboard(links) for page in pages.values()]
    return Bundle(datasource, dashboards, [group for site in sites for group in rule_groups(site)])


def _datasource(sites: Sequence[Site], url: str | None) -> Json:
    first = required_influx(sites[0])
    for site in sites:
        influx = required_influx(site)
        if (influx.bucket, influx.org) != (first.bucket, first.org) or (not url and influx.url != first.url):
            raise SiteError(
                f"{site.path}: it writes to another InfluxDB or bucket than {sites[0].path}, and a fleet's "
                "dashboards read one. Make their [influx] tables agree."
            )
    try:
        url = server_address(url) if url else first.url
    except ValueError as error:
        raise SiteError(f"--influx-url: {error}.") from None
    settings: Json = {
        "version": "InfluxQL",
        "dbName": first.bucket,
        "httpMode": "POST",
        "httpHeaderName1": "Authorization",
    }
    secure = {}
    if first.ca_file:
        settings["tlsAuthWithCACert"] = True
        secure["tlsCACert"] = (sites[0].folder / first.ca_file).read_text(encoding="utf-8", errors="replace")
    return DATASOURCE | {
        "name": "bridgetwin",
        "access": "proxy",
        "url": url,
        "jsonData": settings,
        "secureJsonData": secure,
    }
