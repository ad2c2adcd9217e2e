"""Decides how far a running site's time may go, from the progress of its sensors and the passing of time."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from streams.block import SECOND_NS, Block
from twin.config.site import Site
from twin.journal.entries import Samples, Tick
from twin.monitor.monitor import Monitor
from twin.service.refused_stamps import RefusedStamps
from twin.service.source_progress import FURTHEST_AHEAD_NS, LONGEST_WAIT_S, SourceProgress
from twin.service.watermark import IdleWatermark


class SiteClock:
    """Only the site's loop uses it. Each `now_s` is by the `IngestClock`, and `date_ns` reads the machine's.

    `lateness_s` is the shortest of the sources', and `grace_s` is for the `IdleWatermark`.
    """

    def __init__(
        self,
        site: Site,
        monitor: Monitor,
        lateness_s: float,
        grace_s: float,
        now_s: float,
        date_ns: Callable[[], int] = time.time_ns,
        monotonic_ns: Callable[[], int] = time.monotonic_ns,
    ) -> None:
        self._site_lateness_ns = round(site.estimate.lateness_s * SECOND_NS)
        self._date_ns = date_ns
        self.refused = RefusedStamps(site, date_ns, monotonic_ns)
        self._progress = SourceProgress(site)
        if monitor.clock_ns is not None:
            self._progress.resume(monitor.last_sample_ns, monitor.clock_ns, now_s)
        self._idle = IdleWatermark(now_s, lateness_s, grace_s)
        self._held_back_from_ns: int | None = None  # where the site would be, if it awaited no sensor
        self._confirmed_ns = 0  # the newest stamp beyond a gap that agreed with the date

    def timed(self, samples: Samples, channels: Sequence[Block], monitor: Monitor, now_s: float) -> Samples:
        """Adds how far the monitor may believe and use the samples. `channels` are theirs, converted."""
        progress, date_ns, clock_ns = self._progress, self._date_ns(), monitor.clock_ns
        self.refused.note(samples, channels)
        sent = progress.deliveries(channels)
        latest_ns = progress.latest_credible_ns(sent, now_s, date_ns)
        deliveries = [delivery.until(latest_ns) for delivery in sent if delivery.time_ns[0] <= latest_ns]
        moved_to_ns = progress.note(deliveries, samples.lateness_s, now_s, date_ns)
        # The site waits for a clock that has been put back a little, or its samples would be late for good.
        if moved_to_ns is not None and moved_to_ns > (clock_ns or 0) - FURTHEST_AHEAD_NS:
            self.note_progress(moved_to_ns, samples.lateness_s, now_s)

        newest_ns = max((int(delivery.time_ns[-1]) for delivery in deliveries), default=0)
        awaited_ns = progress.awaited_ns(clock_ns or 0, monitor.released_ns, now_s, date_ns)
        own_ns = newest_ns - round(samples.lateness_s * SECOND_NS)
        # The monitor follows any stamps that continue its own, even a slow clock's. The date corrects that.
        wait_ns = LONGEST_WAIT_S * SECOND_NS
        is_beyond_a_gap = clock_ns and any(one.time_ns[0] > clock_ns + wait_ns for one in deliveries)
        is_confirmed = is_beyond_a_gap and 0 <= date_ns - newest_ns < wait_ns
        self._confirmed_ns = newest_ns if is_confirmed else self._confirmed_ns
        if is_confirmed or (awaited_ns is not None and awaited_ns < own_ns):
            self._held_back_from_ns = max(own_ns, self._held_back_from_ns or 0)
        elif own_ns >= (self._held_back_from_ns or 0):
            self._held_back_from_ns = None
        uploads_due_ns = progress.next_uploads_ns(deliveries, monitor.released_ns)
        return replace(samples, latest_ns=latest_ns, awaited_ns=awaited_ns, uploads_due_ns=uploads_due_ns)

    def note_progress(self, newest_ns: int, lateness_s: float, now_s: float) -> None:
        """Notes that the stamps have moved on, so that the site is not silent."""
        self._idle.postpone(newest_ns, max(self._progress.longest_pause_s, lateness_s), now_s)

    def due_tick(self, monitor: Monitor, now_s: float) -> Tick | None:
        """A tick is due when data is overdue, or when the sensors that held the site back are given up."""
        clock_ns, date_ns = monitor.clock_ns, self._date_ns()
        if clock_ns is not None and (held_ns := self._held_back_from_ns) is not None:
            if self._progress.awaited_ns(clock_ns, monitor.released_ns, now_s, date_ns) is not None:
                return None
            self._held_back_from_ns = None
            return Tick(min(held_ns + self._site_lateness_ns, max(clock_ns, self._confirmed_ns)))
        return self._idle.due_tick(clock_ns, now_s, date_ns)
