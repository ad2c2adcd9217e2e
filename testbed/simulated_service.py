"""A site's loop on a simulated clock, so that hours of deliveries, outages and restarts take seconds."""

import tempfile
from pathlib import Path

from streams.block import SECOND_NS
from testbed.synthetic_site import START_NS
from twin.journal.entries import Samples
from twin.results import ARMING
from twin.service.crash_recovery import DurableMonitor
from twin.service.rate_detector import RateDetector
from twin.service.reviser import Reviser
from twin.service.revision import revise
from twin.service.settings import DEFAULT_SETTINGS
from twin.service.site_clock import SiteClock
from twin.service.source_progress import FURTHEST_AHEAD_NS
from twin.store import Store


class SimulatedService:
    """The service's clock, journal, monitor and store, without threads. `now_s` is since `START_NS`."""

    def __init__(self, site):
        self.site, self.now_s, self.published = site, 0.0, []
        self.behind_s = 0  # the error of the machine's clock
        self.start()

    def start(self):
        """Without a `stop` before it, this is the start after a kill."""
        self.store = Store(self.site)
        self.durable = DurableMonitor(self.site, self.store, self.published.append)
        self.durable.recover()
        self._rate = RateDetector(self.site, self.durable.applier.last_snapshot.fastest)
        lateness_s, grace_s = self.site.estimate.lateness_s, DEFAULT_SETTINGS.silence_grace_s
        self._clock = SiteClock(
            self.site, self.monitor, lateness_s, grace_s, self.now_s, self.date_ns, self._true_ns
        )

    def stop(self):
        self.durable.close()
        self.durable.flush_and_checkpoint()

    @property
    def monitor(self):
        return self.durable.applier.monitor

    @property
    def released_s(self):
        return (self.monitor.released_ns - START_NS) / SECOND_NS

    def date_ns(self):
        return self._true_ns() - self.behind_s * SECOND_NS

    def _true_ns(self):
        return START_NS + round(self.now_s * SECOND_NS)

    def deliver(self, block, lateness_s=1.0):
        """Takes a block of a logger's columns. Returns its entry in the journal."""
        names = tuple(
            one.name for one in self.site.sensors if set(one.columns.values()) & set(block.channels)
        )
        samples = Samples(lateness_s, self.date_ns() + FURTHEST_AHEAD_NS, ((names, block),))
        channels = list(self.durable.applier.channels(samples))
        if not self._rate.is_settled and self._rate.update(channels):
            self.durable.regrid(self._rate.fastest)
        self.submit(samples := self._clock.timed(samples, channels, self.monitor, self.now_s))
        return samples

    def wait_until(self, now_s):
        """Returns the tick that this gave, if any."""
        self.now_s = now_s
        if tick := self._clock.due_tick(self.monitor, now_s):
            self.submit(tick)
        if correction := self._clock.refused.due_correction(self.monitor.released_ns):
            self.submit(correction)
        return tick

    def revise(self):
        """Makes all the revisions that are due, in this process. Returns how many that took."""
        reviser, count = Reviser(self.store, self.durable, self.submit), 0
        while request := reviser.next_request(backlog := self.durable.applier.backlog.state):
            self.store_segment()
            with tempfile.TemporaryDirectory(dir=self.site.folder) as scratch:
                reviser.complete(
                    backlog, request, revise(self.site.folder, request, Path(scratch)), Path(scratch)
                )
            count += 1
        return count

    def store_segment(self):
        self.durable.end_segment()
        self.durable.rotate_segment()
        self.durable.flush_and_checkpoint()

    def submit(self, entry):
        self.durable.record([entry])
        self.durable.apply(entry)

    def events(self, rule):
        return [event for event in self.store.events() if event.rule == rule and event.event not in ARMING]
