"""`twin worker`: runs those sites of a fleet that Kafka gives this process."""

import gc
import ipaddress
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from twin.config.notify import is_web_address
from twin.config.site_file import load_site
from twin.errors import USER_ERRORS, SiteError
from twin.fleet.clients import Reader
from twin.fleet.health_endpoints import health_application
from twin.fleet.settings import Cluster
from twin.fleet.site_catalog import SiteCatalog
from twin.fleet.timeouts import DEFAULT_TIMEOUTS, Timeouts
from twin.fleet.worker import Worker
from twin.service.settings import DEFAULT_SETTINGS, ServiceSettings
from twin.sinks.influx.sink import InfluxSink, influx_of
from twin.web import access_for
from twin.web.access import LOOPBACK
from twin.web.server import application, serve_application

_ADVERTISE = "Give --advertise the address at which the page can reach this worker, as http://HOST:PORT."


@contextmanager
def working(
    paths: Sequence[Path],
    cluster: Cluster,
    failed: threading.Event,
    port: int = 0,
    host: str = LOOPBACK,
    advertise: str | None = None,
    schedules: bool = True,
    timeouts: Timeouts = DEFAULT_TIMEOUTS,
    reader_class: type[Reader] = Reader,
    service: ServiceSettings = DEFAULT_SETTINGS,
) -> Iterator[str]:
    """Runs a worker while the block does, and yields its URL. If it cannot go on, it sets `failed`."""
    access, catalog = access_for(host), SiteCatalog(paths)
    _check_influx(catalog)
    worker = Worker(cluster, catalog, timeouts, reader_class)
    app = health_application(access, worker.count_faults, lambda: worker.is_ready)
    app.mount("/", application(worker.sites, access))
    with ExitStack() as stack:
        own_url = stack.enter_context(serve_application(app, port, host))
        url = _checked_url(advertise) if advertise else _reachable_url(own_url, host)
        gc.freeze()  # Otherwise a full collection walks every imported module, and delays an estimate.
        stack.callback(gc.unfreeze)
        stack.enter_context(worker.started(url, schedules, failed, service))
        yield url


def _check_influx(catalog: SiteCatalog) -> None:
    """Fails on a mistake in the shared InfluxDB settings, before the worker takes sites from a good one."""
    for folder in catalog.folders.values():
        try:
            site = load_site(folder)
        except USER_ERRORS:
            continue
        if not site.influx:
            if settings := influx_of(site):
                InfluxSink(site, settings).close()
            return


def _checked_url(url: str) -> str:
    if not is_web_address(url):
        raise SiteError(f"'{url}' is not a URL. {_ADVERTISE}")
    return f"{url.rstrip('/')}/"


def _reachable_url(url: str, host: str) -> str:
    """Replaces a wildcard host by the address that the machine's name resolves to."""
    if host not in ("0.0.0.0", "::"):
        return url
    with suppress(OSError):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        address = ipaddress.ip_address(socket.getaddrinfo(socket.gethostname(), None, family)[0][4][0])
        own_host = f"[{address}]" if address.version == 6 else str(address)
        return f"http://{own_host}:{urlsplit(url).port}/"
    raise SiteError(f"This machine's name has no address. {_ADVERTISE}")
