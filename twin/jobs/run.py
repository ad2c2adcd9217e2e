"""`twin run`: the live service, for one site or several."""

import gc
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from twin.errors import SiteError
from twin.service.posts import samples_router
from twin.service.station import Station, open_station
from twin.site import Site
from twin.store import data_folder
from twin.web import serve, token_for
from twin.web.access import LOOPBACK


@contextmanager
def running(
    sites: Sequence[Site], stop: threading.Event, port: int = 0, host: str = LOOPBACK
) -> Iterator[tuple[str, list[Station]]]:
    """Runs the sites while the block does, and yields the page's URL. A site that fails sets `stop`."""
    token_for(host)  # a mistake in it should not wait for every site to recover
    names = [site.name for site in sites]
    if twice := next((site for site in sites if names.count(site.name) > 1), None):
        raise SiteError(f"{twice.path}: two of these sites are named '{twice.name}'. Give each its own name.")
    with ExitStack() as stack:
        stations = [stack.enter_context(open_station(site, stop)) for site in sites]
        url = stack.enter_context(
            serve([each.running for each in stations], port, host, [samples_router(stations)])
        )
        for site in sites:
            note = data_folder(site) / "url"  # by which `twin replay --speed` finds the site's service
            stack.callback(note.unlink, missing_ok=True)
            with suppress(OSError):
                note.write_text(url, encoding="utf-8")
        gc.freeze()  # else each full collection walks every imported module, and holds up an estimate
        stack.callback(gc.unfreeze)
        yield url, stations
