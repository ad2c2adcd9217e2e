"""The sites of a service that run in one process."""

import gc
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from twin.config.site import Site
from twin.service.http_queue import http_queues
from twin.service.memory import release_freed_memory
from twin.service.settings import ServiceSettings
from twin.service.site_runner import SiteRunner, open_site_runner
from twin.service.transport import HttpTransport
from twin.util.threads import Threads, enter_concurrently

# Sites write to the store in turn, but none so early that the others are still designing their first gains.
_LARGEST_HEAD_START = 0.75


class SiteGroup:
    """The running sites of this process, in the forms that its HTTP server needs."""

    def __init__(self, runners: list[SiteRunner], transport: HttpTransport) -> None:
        self.runners = runners
        self.transport = transport
        self.sites = [runner.running for runner in runners]
        self.queues = {runner.site.name: http_queues(runner.site, runner.ingests) for runner in runners}


@contextmanager
def open_site_group(
    sites: Sequence[Site], stop: threading.Event, settings: ServiceSettings
) -> Iterator[SiteGroup]:
    """Recovers the sites in parallel, and runs them while the block does. A site that fails sets `stop`."""
    transport = HttpTransport(settings)
    unopened = [
        open_site_runner(
            site, stop, transport, head_start=_LARGEST_HEAD_START * number / len(sites), settings=settings
        )
        for number, site in enumerate(sites)
    ]
    with Threads(stop, release_freed_memory), enter_concurrently(unopened) as runners:
        gc.freeze()  # otherwise each full collection walks every imported module, and delays an estimate
        try:
            yield SiteGroup(runners, transport)
        finally:
            gc.unfreeze()
