"""The sites of a service that run in one process."""

import gc
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from twin.service.letterbox import Letterbox, letterboxes
from twin.service.relay import Heartbeat
from twin.service.station import Station, open_station
from twin.service.threads import side_by_side
from twin.site import Site
from twin.web import RunningSite

_MOST_HEAD_START = 0.75  # so that none stores while all design their first gains


class Wing:
    """What the server needs of them, by their names."""

    def __init__(self, stations: list[Station], heartbeat: Heartbeat) -> None:
        self.stations, self.beat = stations, heartbeat.beat
        self.sites: dict[str, RunningSite] = {each.site.name: each.running for each in stations}
        self.boxes: dict[str, dict[str, Letterbox]] = {each.site.name: letterboxes(each) for each in stations}


@contextmanager
def open_wing(sites: Sequence[Site], stop: threading.Event) -> Iterator[Wing]:
    heartbeat = Heartbeat()
    stations = [
        open_station(site, stop, heartbeat, head_start=_MOST_HEAD_START * number / len(sites))
        for number, site in enumerate(sites)
    ]
    with side_by_side(stations) as opened:
        gc.freeze()  # else each full collection walks every imported module, and holds up an estimate
        try:
            yield Wing(opened, heartbeat)
        finally:
            gc.unfreeze()
