"""Health for a supervisor, and metrics for Prometheus."""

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
    "loop_idle_seconds": "Since the site's loop last came round.",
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

health_router, metrics_router = APIRouter(prefix="/health"), APIRouter()


@health_router.get("/live", responses={503: {"model": schema.Health, "description": "Restart it"}})
def live(sites: AllSites, response: Response) -> schema.Health:
    """Fails when a site's loop has not come round for two minutes. Needs no token."""
    return _health([site.vitals().idle_s < HUNG_AFTER_S for site in sites], response)


@health_router.get("/ready", responses={503: {"model": schema.Health, "description": "Wait"}})
def ready(sites: AllSites, response: Response) -> schema.Health:
    """Fails until each site has started, and while a loop has not come round for 15 s. Needs no token."""
    # Silent sensors do not count: a server that is taken out of service could neither hear them nor say so.
    return _health(
        [site.feed.revision > 0 and site.vitals().idle_s < BUSY_AFTER_S for site in sites], response
    )


def _health(well: list[bool], response: Response) -> schema.Health:
    response.status_code = 200 if all(well) else 503
    return schema.Health(sites=len(well), failing=well.count(False))


@metrics_router.get("/metrics", response_class=Response)
def metrics(sites: AllSites) -> Response:
    """In Prometheus's text format."""
    registry = CollectorRegistry()
    registry.register(_Sites(sites))
    ProcessCollector(registry=registry)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@dataclass(eq=False)
class _Sites(Collector):
    sites: Sequence[RunningSite]

    def collect(self) -> list[Metric]:
        families: dict[str, Metric] = {}
        for site in self.sites:
            for name, labels, value in _samples(site):
                stem = name.removesuffix("_total")
                kind = "gauge" if stem == name else "counter"
                meaning = _HELP.get(stem, f"{stem.replace('_', ' ').capitalize()}.")
                family = families.setdefault(name, Metric(f"twin_{stem}", meaning, kind))
                family.add_sample(f"twin_{name}", {"site": site.feed.name} | labels, value)
        return list(families.values())


def _samples(site: RunningSite) -> Iterator[tuple[str, dict[str, str], float]]:
    """Every one is always there, because a series that vanishes raises no alert."""
    now, vitals = site.feed.overview(), site.vitals()
    waiting = [each for each in now.alarms if not each.acknowledged and each.shelved_until is None]
    gauges = {
        "loop_idle_seconds": vitals.idle_s,
        "live": now.status.state == "live",
        "newest_estimate_timestamp_seconds": (now.newest or 0) / 1e3,
        "unacknowledged_alarms": len(waiting),
        "unarmed_rules": len(now.unarmed),
        "troubles": len(vitals.troubles),
    }
    yield from ((name, {}, value) for name, value in {**vitals.gauges, **gauges}.items())
    yield from ((f"{name}_total", {}, n) for name, n in {**vitals.counters, **site.feed.counts()}.items())
    for level in LEVELS:
        yield "alarms", {"level": level}, sum(each.level == level for each in now.alarms)
    for state in _SENSOR_STATES:
        yield "sensors", {"state": state}, sum(each.state == state for each in now.sensors)
