"""Estimates a span of a running site again, in hindsight and from its archive, and judges the rules on it.

Run as a module, this is the child process that a `Reviser` starts. It writes only in its own scratch folder,
so it does no harm if it outlives the service.
"""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, ClassVar

from streams.block import SECOND_NS, Block
from twin.alarms.exceedances import Exceedance, exceedances
from twin.config.alarm_rules import all_rules
from twin.config.rules.readings import SensorRule
from twin.config.site import Site
from twin.errors import SiteError
from twin.indicators.fatigue_totals import LateCycles
from twin.journal.entries import BelievedSpan, Snapshot
from twin.journal.input_log import Journal
from twin.monitor.hindsight import Hindsight
from twin.monitor.period_statistics import PERIOD_NS
from twin.monitor.saved_state import provisional_zeros
from twin.registry.storage import load_version
from twin.registry.version import ProvisionalZero
from twin.results import AlarmEvent
from twin.service.journal_applier import FOREIGN_STATE_ERRORS, parse_site
from twin.store import Store
from twin.store.archived_channels import archived_channels
from twin.store.revision_writer import PeriodWriter
from twin.store.revisions import Revisions
from twin.util.state_codec import from_tagged, to_tagged

REQUEST, FOUND = "request.json", "findings.json"  # in the scratch folder
STATES = "states"  # the folder of the monitor's states at the ends of revised periods

_LEAD_NS = PERIOD_NS  # A revision starts this long before its span, so that its filters have settled.
_OLDEST_STATE_NS = 2 * 3600 * SECOND_NS  # to start from an older state would cost too much time
_MOST_SEGMENTS = 20_000  # that are searched for a state
_NICENESS = 5  # The live monitor comes first, but a late alarm must not starve on a busy machine.


@dataclass(frozen=True)
class RevisionRequest:
    """`start_ns` and `end_ns` are limits of ten-minute periods."""

    TAG: ClassVar[str] = "RevisionRequest"
    start_ns: Annotated[int, "start_ns"]
    end_ns: Annotated[int, "end_ns"]
    horizon_ns: Annotated[int, "horizon_ns"]  # how far the live monitor has come
    margin_ns: Annotated[int, "margin_ns"]  # how far past its end the samples still change its estimates

    @property
    def revised_until_ns(self) -> int:
        return min(self.end_ns, self.horizon_ns)

    @property
    def read_until_ns(self) -> int:
        return min(self.end_ns + self.margin_ns, self.horizon_ns)


@dataclass(frozen=True)
class Findings:
    """What a revision has for the live monitor."""

    TAG: ClassVar[str] = "Findings"
    exceedances: Annotated[list[Exceedance], "exceedances"]  # in its span and in its margins
    cycles: Annotated[list[LateCycles], "cycles"]


def revise(site_folder: Path, request: RevisionRequest, out: Path) -> Findings:
    """Writes the span's periods and states in `out`."""
    _, snapshot = Journal(site_folder / "data" / "journal").checkpoint()
    if snapshot is None:
        raise SiteError("The journal has no checkpoint, which says how the site is set up.")
    site = parse_site(snapshot.site_toml, site_folder)
    store = Store(site, create=False)
    hindsight = _started(store, snapshot, request.start_ns - _LEAD_NS)
    if fatigue := hindsight.monitor.indicators.fatigue:
        live = hindsight.monitor.read_state(snapshot.state)
        fatigue.count_only_late(live, request.start_ns, request.end_ns, request.horizon_ns)
    standing = [
        Exceedance(alarm.rule, alarm.level, alarm.subject, alarm.message, alarm.raised_ns)
        for alarm in hindsight.monitor.live_alarms
        if alarm.stands
    ]
    periods = PeriodWriter(Revisions(out), request.start_ns, request.revised_until_ns)
    events: list[AlarmEvent] = []
    slices = _slices(store, request, snapshot.unrevised.believed, hindsight, periods, out / STATES)
    for results in hindsight.run(slices):
        periods.add(results)
        events += (event for event in results.alarms if not event.late)
    periods.finish()
    judged = hindsight.monitor.rule_names - _rules_of_silence(site)
    worst = {alarm.rule: alarm.message for alarm in hindsight.monitor.live_alarms}
    found = (one for one in exceedances(events, standing) if one.rule in judged)
    return Findings(
        [one if one.cleared_ns else replace(one, message=worst[one.rule]) for one in found],
        fatigue.late_cycles if fatigue else [],
    )


def _rules_of_silence(site: Site) -> set[str]:
    """Whether samples come in time is for the live monitor alone to say."""
    rules = (rule for rule in all_rules(site) if isinstance(rule, SensorRule))
    return {rule.name for rule in rules if rule.kind.startswith("silent")}


def _started(store: Store, snapshot: Snapshot, latest_ns: int) -> Hindsight:
    """Starts from an earlier state, which has what was learned, the zeros and the rules' windows."""
    site = store.site
    predictors = load_version(site, snapshot.predictors)
    revised = sorted((store.revisions.folder / STATES).glob("[0-9]*"), key=lambda path: int(path.stem))
    # A sensor that the live monitor never sees has its zero only in revisions. Each hands it to the next.
    last_written = sorted(revised, key=lambda path: path.stat().st_mtime_ns)[-1:]
    known = _zeros(site, *(path.read_bytes() for path in last_written), snapshot.state)

    def with_zeros(zeros: dict[str, ProvisionalZero]) -> Hindsight:
        return Hindsight(site, replace(predictors, zeros=zeros | predictors.zeros), snapshot.fastest)

    earlier = list(_earlier_states(store, revised, latest_ns))
    for state in earlier:
        own = _zeros(site, state)
        hindsight = with_zeros({name: zero for name, zero in known.items() if name not in own})
        with suppress(*FOREIGN_STATE_ERRORS):
            hindsight.take_over(state)
            if latest_ns - _OLDEST_STATE_NS <= (hindsight.monitor.released_ns or 0) <= latest_ns:
                break
    else:
        hindsight = with_zeros(known)
    for state in earlier:  # A cable's baseline and a bearing's travel outlast any gap.
        with suppress(*FOREIGN_STATE_ERRORS):
            hindsight.inherit(state)
    return hindsight


def _zeros(site: Site, *states: bytes) -> dict[str, ProvisionalZero]:
    """The provisional zeros of saved monitors. Where several have one, the last counts."""
    zeros: dict[str, ProvisionalZero] = {}
    for state in filter(None, states):
        with suppress(*FOREIGN_STATE_ERRORS):
            zeros |= provisional_zeros(site, state)
    return zeros


def _earlier_states(store: Store, revised: list[Path], latest_ns: int) -> Iterator[bytes]:
    """That of an earlier revision comes first, since it has had the late samples too. Then a live one."""
    for path in [path for path in revised if int(path.stem) <= latest_ns][-1:]:
        yield path.read_bytes()
    journal = Journal(store.folder / "journal")
    for number in filter(journal.begins, islice(journal.newest_first(), _MOST_SEGMENTS)):
        first = next(journal.entries(number), None)
        if isinstance(first, Snapshot) and first.state and first.estimated_ns < latest_ns:
            yield first.state
            return


def _slices(
    store: Store,
    request: RevisionRequest,
    believed: Sequence[BelievedSpan],
    hindsight: Hindsight,
    periods: PeriodWriter,
    states: Path,
) -> Iterator[list[Block]]:
    """Yields the samples, and saves the state at the end of each period for later revisions to start from."""
    first_ns = hindsight.monitor.released_ns or request.start_ns - _LEAD_NS
    states.mkdir(parents=True, exist_ok=True)
    for start_ns in range(first_ns - first_ns % PERIOD_NS, request.read_until_ns, PERIOD_NS):
        end_ns = start_ns + PERIOD_NS
        period = max(start_ns, first_ns), min(end_ns, request.read_until_ns)
        # The live estimates had the samples of a sensor that has since been renamed or removed.
        yield from archived_channels(store, *period, partial(periods.leave_out, start_ns), believed)
        if request.start_ns <= end_ns <= request.revised_until_ns:
            (states / f"{end_ns}.state").write_bytes(hindsight.save())


if __name__ == "__main__":
    os.nice(_NICENESS)
    folder, scratch = map(Path, sys.argv[1:3])
    found = revise(
        folder, from_tagged(RevisionRequest, json.loads((scratch / REQUEST).read_bytes())), scratch
    )
    (scratch / FOUND).write_text(json.dumps(to_tagged(found)), encoding="utf-8")
