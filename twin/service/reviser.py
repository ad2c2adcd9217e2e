"""Works through a running site's backlog of revisions, and hands what each finds to the site's loop."""

import json
import logging
import math
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from streams.background import repeat
from streams.block import SECOND_NS
from streams.times import HOUR_NS
from twin.alarms.exceedances import Exceedance, as_now_seen, unannounced
from twin.journal.entries import Revised, Unrevised, UnrevisedPeriod
from twin.monitor.period_statistics import PERIOD_NS
from twin.service.background_job import run_in_background
from twin.service.crash_recovery import DurableMonitor
from twin.service.revision import FOUND, REQUEST, STATES, Findings, RevisionRequest
from twin.service.system_alarms import SystemAlarms
from twin.store import Store
from twin.store.index import DAY_S
from twin.store.revisions import Revisions
from twin.util.formatting import moment
from twin.util.state_codec import from_tagged, to_tagged

_MOST_PERIODS = 18  # in one revision, so that a long backlog's first alarms do not wait for its last
_POLL_S, _IDLE_POLL_S = 0.25, 1.0
# Late samples are judged once no more have come for the first of these times, or after the second at most.
_QUIET_S, _LONGEST_WAIT_S = 1.0, 30.0
_REST_RATIO = 4  # A period that keeps changing rests so many times as long as it took, up to a minute.
_RETRY_S = 60.0
# Besides the latest states, those of whole hours stay for days. A long outage's backlog starts from one.
_KEPT_STATES, _KEPT_HOURLY_STATES = 48, 72
_MOST_EVENTS = 10_000
_ONE_AT_A_TIME = threading.Lock()  # for all the sites of this process

log = logging.getLogger(__name__)


class Reviser:
    """`submit` hands an entry to the site's loop, and returns once the loop has applied it."""

    def __init__(self, store: Store, durable: DurableMonitor, submit: Callable[[Revised], None]) -> None:
        self._store, self._durable, self._submit = store, durable, submit
        self._not_before_s: dict[int, float] = {}  # by the start of a period
        self._changes, self._changed_s, self._waiting_since_s = 0, -math.inf, math.inf

    def run(self, system_alarms: SystemAlarms, stop: threading.Event) -> None:
        repeat(partial(self._poll, system_alarms, stop), stop, _POLL_S)

    def next_request(self, backlog: Unrevised) -> RevisionRequest | None:
        """The earliest periods with unjudged samples come first, and then those that can be final."""
        applier, now_s = self._durable.applier, time.monotonic()
        horizon_ns, margin_ns = applier.used_until_ns, applier.backlog.margin_ns
        self._not_before_s = {start: at_s for start, at_s in self._not_before_s.items() if at_s > now_s}
        lost_ns = (start for start in self._store.lost_revisions if self._has_samples(start, horizon_ns))
        lost = (UnrevisedPeriod(start_ns, 0, False) for start_ns in lost_ns)
        ready = {
            period.start_ns: period
            for period in (*lost, *backlog.periods)
            if (period.is_unjudged or applier.backlog.is_final(period.start_ns, horizon_ns))
            and period.start_ns not in self._not_before_s
        }
        if not ready:
            return None
        start_ns = min(ready.values(), key=lambda period: (not period.is_unjudged, period.start_ns)).start_ns
        for _ in range(0, margin_ns, PERIOD_NS):  # Its samples change the periods before it too.
            start_ns -= PERIOD_NS * (start_ns - PERIOD_NS in ready)
        end_ns = start_ns + PERIOD_NS
        while end_ns in ready and end_ns - start_ns < _MOST_PERIODS * PERIOD_NS:
            end_ns += PERIOD_NS
        return RevisionRequest(start_ns, end_ns, horizon_ns, margin_ns)

    def complete(
        self, backlog: Unrevised, request: RevisionRequest, findings: Findings, scratch: Path
    ) -> None:
        """Stores a revision and then journals it, so that after a crash in between it is made again."""
        self._durable.check_lease()
        store = self._store
        # Where retention may have deleted the other sensors' samples, the live estimates are the better ones.
        if self._has_samples(request.start_ns, request.horizon_ns):
            store.adopt(Revisions(scratch), request.start_ns, request.end_ns)
        store.lost_revisions -= {*range(request.start_ns, request.end_ns, PERIOD_NS)}
        self._keep_states(scratch / STATES)

        found, standing = findings.exceedances, self._durable.applier.monitor.late_alarms
        seen = [
            as_now_seen(one, found, request.start_ns) for one in standing if one.raised_ns < request.end_ns
        ]
        ended = [one for one in seen if one.cleared_ns is not None]
        new = sorted(self._unannounced(found, request, backlog.periods), key=lambda one: one.raised_ns)
        span_ns = request.start_ns, request.end_ns, request.horizon_ns
        self._submit(Revised(*span_ns, backlog.changes, ended + new, findings.cycles))

    def _has_samples(self, start_ns: int, horizon_ns: int) -> bool:
        """Whether a period is too recent for retention to have deleted any of its samples."""
        days = self._store.site.store.days_of("raw")
        return not days or horizon_ns - start_ns < days * DAY_S * SECOND_NS

    def _unannounced(
        self, found: Sequence[Exceedance], request: RevisionRequest, periods: Sequence[UnrevisedPeriod]
    ) -> Iterator[Exceedance]:
        unjudged = {period.start_ns for period in periods if period.is_unjudged}

        def had_late_samples(time_ns: int) -> bool:
            return time_ns >= request.start_ns and time_ns - time_ns % PERIOD_NS in unjudged

        for rule in dict.fromkeys(one.rule for one in found):
            of_rule = [one for one in found if one.rule == rule]
            end_ns = request.read_until_ns + PERIOD_NS
            history = self._store.events(end_ns=end_ns, limit=_MOST_EVENTS, matching={"rule": rule})
            for one in unannounced(of_rule, history, request.read_until_ns, had_late_samples):
                if one.raised_ns < request.revised_until_ns and (one.cleared_ns or end_ns) > request.start_ns:
                    yield one

    def _keep_states(self, written: Path) -> None:
        folder = self._store.revisions.folder / STATES
        folder.mkdir(parents=True, exist_ok=True)
        for path in written.iterdir():
            path.replace(folder / path.name)
        paths = sorted(folder.glob("[0-9]*"), key=lambda path: path.stat().st_mtime_ns)
        hourly = [path for path in paths if int(path.stem) % HOUR_NS == 0]
        for path in {*paths[:-_KEPT_STATES]} - {*hourly[-_KEPT_HOURLY_STATES:]}:
            path.unlink()

    def _poll(self, system_alarms: SystemAlarms, stop: threading.Event) -> float:
        """Makes the next revision, if one is due. Returns the pause before the next call."""
        backlog, now_s = self._durable.applier.backlog.state, time.monotonic()
        if backlog.changes != self._changes:
            self._changes, self._changed_s = backlog.changes, now_s
        if not (request := self.next_request(backlog)):
            return _IDLE_POLL_S
        self._waiting_since_s = min(self._waiting_since_s, now_s)
        is_arriving = now_s < self._changed_s + _QUIET_S and now_s < self._waiting_since_s + _LONGEST_WAIT_S
        if is_arriving or not _ONE_AT_A_TIME.acquire(blocking=False):
            return _POLL_S
        resting, rest_s = range(request.start_ns, request.end_ns, PERIOD_NS), _RETRY_S
        try:
            self._revise(backlog, request, stop)
        except Exception as error:  # Other periods go on, and these are tried again.
            if not stop.is_set():
                problem = f"The period from {moment(request.start_ns)} UTC cannot be revised. {error}"
                system_alarms.set("monitor-fault", "revision", "warning", problem, after_s=_RETRY_S)
        else:
            system_alarms.clear("monitor-fault", "revision")
            rest_s = min(_REST_RATIO * (time.monotonic() - now_s), _RETRY_S)
            if self._durable.applier.backlog.state.changes == backlog.changes:
                rest_s = 0
        finally:
            _ONE_AT_A_TIME.release()
        self._waiting_since_s = math.inf
        self._not_before_s |= dict.fromkeys(resting, time.monotonic() + rest_s)
        return _POLL_S

    def _revise(self, backlog: Unrevised, request: RevisionRequest, stop: threading.Event) -> None:
        # The live results of the span must be stored first, or they would later overwrite the revised ones.
        number, deadline_s = self._durable.end_segment(), time.monotonic() + _RETRY_S
        while self._durable.journal.stored_before() <= number:
            if stop.wait(_POLL_S / 5) or time.monotonic() > deadline_s:
                raise OSError("The live results have not been stored.")
        folder = self._store.revisions.folder
        folder.mkdir(exist_ok=True)
        for abandoned in folder.glob(".*.partial"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with tempfile.TemporaryDirectory(".partial", ".", folder) as name:
            scratch, site = Path(name).absolute(), self._store.site
            (scratch / REQUEST).write_text(json.dumps(to_tagged(request)), encoding="utf-8")
            arguments = [str(site.folder.absolute()), str(scratch)]
            if failure := run_in_background(arguments, stop, "twin.service.revision"):
                raise OSError(failure)
            if not stop.is_set():
                found = from_tagged(Findings, json.loads((scratch / FOUND).read_bytes()))
                self.complete(backlog, request, found, scratch)
                log.info("%s: revised from %s UTC.", site.name, moment(request.start_ns))
