"""The health routes for a supervisor, and the metrics for Prometheus."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from twin.results import LEVELS
from twin.web import schema
from twin.web.running import BUSY_AFTER_S, HUNG_AFTER_S, AllSites, RunningSite

_SENSOR_STATES = get_args(schema.Sensor.model_fields["state"].annotation)
_HELP = {
    "loop_idle_seconds": "The time since the site's loop last ran.",
    "live": "1 while current estimates arrive.",
    "newest_estimate_timestamp_seconds": "The time of the newest estimate; 0 before the first.",
    "alarms": "Alarms that stand, shelved ones included.",
    "unacknowledged_alarms": "Alarms that are neither acknowledged nor shelved.",
    "unarmed_rules": "Rules that cannot raise an alarm.",
    "sensors": "Sensors in each state.",
    "troubles": "Faults of the service itself.",
    "estimates": "Values estimated.",
    "alarm_events": "Lines added to the alarm history.",
}

health_router = APIRouter(prefix="/health")
metrics_router = APIRouter()


def is_live(site: RunningSite) -> bool:
    return site.status().idle_s < HUNG_AFTER_S


def is_ready(site: RunningSite) -> bool:
    """Silent sensors do not count, since a server that is out of service could not hear them come back."""
    return site.feed.revision > 0 and site.status().idle_s < BUSY_AFTER_S


@health_router.get("/live", responses={503: {"model": schema.Health, "description": "Restart it"}})
def live(sites: AllSites, response: Response) -> schema.Health:
    """Fails when a site's loop has not run for two minutes. Needs no token."""
    return _health([is_live(site) for site in sites], response)


@health_router.get("/ready", responses={503: {"model": schema.Health, "description": "Wait"}})
def ready(sites: AllSites, response: Response) -> schema.Health:
    """Fails until each site has started, and while a loop has not run for 15 s. Needs no token."""
    return _health([is_ready(site) for site in sites], response)


def _health(passed: list[bool], response: Response) -> schema.Health:
    response.status_code = 200 if all(passed) else 503
    return schema.Health(sites=len(passed), failing=passed.count(False))


@metrics_router.get("/metrics", response_class=Response)
def metrics(sites: AllSites) -> Response:
    """In Prometheus's text format."""
    return metrics_response(site_metrics(sites))


def metrics_response(families: list[Metric]) -> Response:
    """Returns these metrics, and those of this process, in Prometheus's text format."""
    registry = CollectorRegistry()
    registry.register(_FixedCollector(families))
    ProcessCollector(registry=registry)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass(eq=False)
class _FixedCollector(Collector):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


def site_metrics(sites: Sequence[RunningSite]) -> list[Metric]:
    """Returns one family for each metric, with samples that are labelled by site."""
    families: dict[str, Metric] = {}
    for site in sites:
        for name, labels, value in _samples(site):
            if name not in families:
                stem = name.removesuffix("_total")
                help_text = _HELP.get(stem, f"{stem.replace('_', ' ').capitalize()}.")
                families[name] = Metric(f"twin_{stem}", help_text, "gauge" if stem == name else "counter")
            families[name].add_sample(f"twin_{name}", {"site": site.feed.name} | labels, value)
    return list(families.values())


def _samples(site: RunningSite) -> Iterator[tuple[str, dict[str, str], float]]:
    """Yields each name with its labels and value. Zeros are included, as a missing series raises no alert."""
    overview, status = site.feed.overview(), site.status()
    gauges = {
        **status.gauges,
        "loop_idle_seconds": status.idle_s,
        "live": overview.status.state == "live",
        "newest_estimate_timestamp_seconds": (overview.newest or 0) / 1e3,
        "unacknowledged_alarms": sum(
            not alarm.acknowledged and alarm.shelved_until is None for alarm in overview.alarms
        ),
        "unarmed_rules": len(overview.unarmed),
        "troubles": len(status.problems),
    }
    for name, value in gauges.items():
        yield name, {}, value
    for name, count in {**status.counters, **site.feed.counts()}.items():
        yield f"{name}_total", {}, count
    for level in LEVELS:
        standing = sum(alarm.level == level and not alarm.cleared for alarm in overview.alarms)
        yield "alarms", {"level": level}, standing
    for state in _SENSOR_STATES:
        yield "sensors", {"state": state}, sum(sensor.state == state for sensor in overview.sensors)
