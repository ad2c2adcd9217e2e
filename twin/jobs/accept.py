"""`twin accept`: records a person's decision on a structural-change or gap alarm."""

import time
from dataclasses import dataclass
from typing import Annotated, ClassVar

from streams.times import DAY_NS
from twin.config.site import Site
from twin.errors import SiteError
from twin.retraining.acceptance import accept_bnn
from twin.tracking import ChangeAlarm, database
from twin.tracking.database import Decision, EvidenceKind, Verdict


@dataclass(frozen=True)
class Accepted:
    """What the decision changed. The tags are the keys of `twin accept --json`."""

    TAG: ClassVar[str] = "Accepted"
    alarm: Annotated[ChangeAlarm | None, "alarm"]  # the structural-change alarm that it ended
    baseline_from_ns: Annotated[int | None, "baseline_from_ns"]  # where the new baseline begins, if it moved
    version: Annotated[str | None, "version"]  # whose BNN the gap alarm now uses, if that was accepted
    baselines: Annotated[list[EvidenceKind], "baselines"]  # the kinds of evidence whose baseline has moved


def accept(site: Site, by: str, note: str = "", keep_baseline: bool = False) -> Accepted:
    """Takes the bridge as it now is for normal. With `keep_baseline` it only dismisses the alarm as false.

    A small change that is dismissed is raised again when it grows, comes back, or has lasted a season.
    Of the frequencies and the gauges, only those that have raised the alarm get a new baseline, so that no
    drift is hidden in the others. The gap alarm's baseline always moves, unless the alarm is dismissed.
    """
    if not (by := by.strip()):
        raise SiteError("--by is empty. Give the name of the person who has decided.")
    with database.writing(site.folder) as modes_db:
        number, alarm = modes_db.active_alarm() or (None, None)
        version = None if keep_baseline else accept_bnn(site, by, note)
        if not (alarm or version):
            and_no_bnn = "" if keep_baseline else ", and there is no BNN to accept"
            raise SiteError(
                f"{site.folder}: no structural-change alarm stands{and_no_bnn}. Nothing was changed."
            )
        baseline = None  # the first tracked window of the new baseline
        if alarm and not keep_baseline:
            baseline = max(alarm.onset, modes_db.history().first_within(DAY_NS, len(modes_db)))
        decision: Verdict = "dismissed" if keep_baseline else "accepted"
        modes_db.put_decision(
            Decision(time.time_ns(), decision, by, note, number, len(modes_db), baseline, version)
        )
        if baseline is None or number is None:
            return Accepted(alarm, None, version, [])
        return Accepted(alarm, modes_db.earliest_ns(baseline), version, modes_db.evidence_of(number))
