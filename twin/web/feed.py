"""Where the thread that makes results meets the threads that serve the page."""

import threading
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from time import monotonic

import numpy as np

from streams.block import Floats, Times
from twin.report.wording import AXIS_WORDS
from twin.results import Results, Series
from twin.site import Site
from twin.web import messages
from twin.web.messages import Json
from twin.web.track import Score, Track


class LiveFeed:
    """A site's recent results. Any thread may call any method."""

    def __init__(self, site: Site, simulated: bool = False) -> None:
        self.name = site.name
        positions_m = {point.name: point.at for point in site.points}
        self._site: Json = {
            "feed": uuid.uuid4().hex,  # tells a page that was left open that the server has been restarted
            "name": site.name,
            "simulated": simulated,
            "axes": AXIS_WORDS,
            "positions": [{"point": point, "at": list(map(float, at))} for point, at in positions_m.items()],
        }
        self._lock = threading.Lock()
        self._tracks: defaultdict[Series, Track] = defaultdict(Track)
        self._revision = 0
        self._heard_at_s: float | None = None
        self._summary: str | None = None

    def publish(self, results: Results, active_alarms: Iterable[object] = ()) -> None:
        """`active_alarms` are the monitor's, after these results."""
        with self._lock:
            self._alarms = tuple(active_alarms)
            self._revision += 1
            for estimates in results.estimates:
                if not len(estimates.time_ns):
                    continue
                for column, series in enumerate(estimates.series):
                    self._tracks[series].add(estimates, column, self._revision)
                if not np.isnan(estimates.value_m).all():  # rows without values must not look like life
                    self._heard_at_s = monotonic()

    def publish_truth(self, time_ns: Times, series: Sequence[Series], value_m: Floats) -> None:
        """`value_m` is (times, series). It may come before or after the estimates of the same times."""
        with self._lock:
            self._revision += 1
            for column, one in enumerate(series):
                self._tracks[one].add_truth(time_ns, value_m[:, column], self._revision)

    def finish(self, summary: str) -> None:
        with self._lock:
            self._summary = summary

    def site(self) -> Json:
        """What never changes."""
        return self._site

    def update(self, since: int = 0, point: str | None = None) -> Json:
        """What has changed after revision `since`, with every detail of one point."""
        with self._lock:
            tracks = {series: track for series, track in self._tracks.items() if len(track.rows)}
            newest_ns = max((int(track.rows["time_ns"][-1]) for track in tracks.values()), default=0)
            entries = []
            for series, track in tracks.items():
                entry = series._asdict() | messages.trace(track, since, charted=series.point == point)
                if series.point == point:
                    entry |= {
                        "reading": messages.reading(track, newest_ns),
                        "score": messages.score(track.score),
                    }
                entries.append(entry)
            step_ns = min((track.step_ns for track in tracks.values() if track.step_ns), default=None)
            return {
                "feed": self._site["feed"],
                "revision": self._revision,
                "newest": newest_ns // 1_000_000 if tracks else None,
                "status": self._status(step_ns),
                "score": messages.score(sum((track.score for track in tracks.values()), Score())),
                "series": entries,
            }

    def _status(self, step_ns: int | None) -> Json:
        if self._summary is not None:
            return {"state": "ended", "summary": self._summary}
        if self._heard_at_s is None:
            return {"state": "waiting"}
        silent_s = monotonic() - self._heard_at_s
        return {
            "state": "stale" if silent_s > messages.patience_s(step_ns) else "live",
            "silent": silent_s * 1e3,
        }
