"""`twin run`: the live service, for one site or several."""

import gc
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from twin.errors import SiteError
from twin.service.posts import samples_router
from twin.service.relay import Heartbeat
from twin.service.station import Station, open_station
from twin.service.threads import side_by_side
from twin.site import Site
from twin.store import data_folder
from twin.web import token_for
from twin.web.access import LOOPBACK
from twin.web.server import application, serve_application


@contextmanager
def running(
    sites: Sequence[Site], stop: threading.Event | None = None, port: int = 0, host: str = LOOPBACK
) -> Iterator[tuple[str, list[Station]]]:
    """Runs the sites while the block does, and yields the page's URL. A site that fails sets `stop`."""
    token = token_for(host)  # a mistake in it should not wait for every site to recover
    names = [site.name for site in sites]
    if twice := next((site for site in sites if names.count(site.name) > 1), None):
        raise SiteError(f"{twice.path}: two of these sites are named '{twice.name}'. Give each its own name.")
    stop, heartbeat = stop or threading.Event(), Heartbeat()
    with ExitStack() as stack:
        stations = stack.enter_context(side_by_side([open_station(site, stop, heartbeat) for site in sites]))
        app = application([each.running for each in stations], token, [samples_router(stations)])
        url = stack.enter_context(serve_application(app, port, host, heartbeat.beat))
        for site in sites:
            note = data_folder(site) / "url"  # by which `twin replay --speed` finds the site's service
            stack.callback(note.unlink, missing_ok=True)
            with suppress(OSError):
                note.write_text(url, encoding="utf-8")
        gc.freeze()  # else each full collection walks every imported module, and holds up an estimate
        stack.callback(gc.unfreeze)
        yield url, stations
