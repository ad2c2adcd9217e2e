"""`twin retrain`: runs one pass of the slow loop."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, ClassVar

from models.errors import PredictorError
from twin.config.site import Site
from twin.jobs.track import Tracked, track
from twin.registry.provenance import Comparison, Provenance, Span
from twin.registry.registry import RETRAIN, EventKind, LatestGap, ModelRegistry, RegistryEvent
from twin.registry.storage import DamagedVersion, load_predictors, write_version
from twin.registry.version import ModelVersion
from twin.retraining import gate
from twin.retraining.acceptance import offered_for_acceptance
from twin.retraining.archive import MOST_RAW_WINDOWS, from_archive
from twin.retraining.candidate import Candidate, fine_tune_on_records, with_baseline_kept
from twin.retraining.comparisons import compare_versions
from twin.retraining.dataset import RetrainingData, from_files
from twin.retraining.exclusion import modes_without_excluded, shapes_without_excluded
from twin.retraining.gaps import latest_gap_m, under_gap_alarm
from twin.retraining.model_update import commissioned_factors, learn_sensor_errors, update_model
from twin.retraining.networks import fine_tune_networks
from twin.retraining.schedule import why_due
from twin.retraining.sensor_validation import first_problem
from twin.retraining.versions import last_sound, roll_back, runnable
from twin.tracking import mark_retrained, standing
from twin.training import common
from twin.util.progress import Progress, ignore_progress


@dataclass(frozen=True)
class Retrained:
    """The outcome of a pass. The tags are the keys of `twin retrain --json`."""

    TAG: ClassVar[str] = "Retrained"
    outcome: Annotated[EventKind, "outcome"]
    reason: Annotated[str, "reason"]
    candidate: Annotated[str, "candidate"] = ""  # its version, if one was stored
    comparisons: Annotated[tuple[Comparison, ...], "contests"] = ()
    factors: Annotated[dict[str, float], "factors"] = field(default_factory=dict)  # of the candidate's model
    needs_a_person: Annotated[bool, "needs_a_person"] = False
    alarm: Annotated[str, "alarm"] = ""  # the message of the structural-change alarm, if one stands
    notes: Annotated[list[str], "notes"] = field(default_factory=list)

    @property
    def promoted(self) -> bool:
        return self.outcome == "promoted"


def retrain(
    site: Site,
    files: Sequence[Path] = (),
    progress: Progress = ignore_progress,
    if_due: bool = False,
    *,
    most_raw_windows: int = MOST_RAW_WINDOWS,
) -> Retrained:
    """Retrains on the files, or without any on the site's archive. If it fails, the version in use stays.

    An archive of more than `most_raw_windows` million samples is read as its ten-minute means.
    """
    if if_due and not why_due(site, time.time()):
        return Retrained("skipped", "No pass is due.")
    common.need_training_extra()
    registry = ModelRegistry(site.folder)
    notes: list[str] = []
    with registry.retraining():
        try:
            current = _load_or_roll_back(site, notes)
            if files:
                data = from_files(site, files, current, progress)
            else:
                data = from_archive(site, current, progress, most_raw_windows)
            if data:
                notes += data.notes
                result = _apply_outcome(site, data, current, _run_pass(data, files, current, progress, notes))
            else:
                result = Retrained("skipped", "There are no new records to learn from.")
                registry.note(RegistryEvent(event="skipped", by=RETRAIN, reason=result.reason))
        except Exception as error:
            with suppress(OSError):  # a full disk may be the cause
                registry.note(
                    RegistryEvent(event="failed", by=RETRAIN, reason=str(error), needs_a_person=True)
                )
            raise
    alarm = standing(site).alarm
    return replace(result, alarm=alarm.message if alarm else "", notes=notes)


def _load_or_roll_back(site: Site, notes: list[str]) -> ModelVersion:
    """Loads the current version. If that is damaged, the last sound one is first put back in use."""
    current = ModelRegistry(site.folder).current
    try:
        return load_predictors(site)
    except DamagedVersion:
        if not last_sound(site):
            raise
    earlier = roll_back(site, note=f"Version {current} is damaged.")
    notes.append(f"Version {current} is damaged, so {earlier} is back in use.")
    return load_predictors(site)


def _run_pass(
    data: RetrainingData, files: Sequence[Path], current: ModelVersion, progress: Progress, notes: list[str]
) -> Retrained:
    """Takes the steps up to the gate's verdict. A "promoted" candidate is stored, but not yet in use."""
    site = data.site
    # Tracking comes first, so that a structural change is reported even if the pass goes no further.
    tracked = track(site, files, progress, until_ns=data.split_ns)
    tracked = replace(
        tracked,
        modes=modes_without_excluded(site, tracked.modes),
        shapes=shapes_without_excluded(site, tracked.shapes),
    )
    notes += [note for note in tracked.notes if note not in notes]
    progress("Checking the sensors", None)
    if problem := first_problem(data, current, tracked.shapes):
        remedy = "Mend the sensor, or list it under without in [retrain]."
        return Retrained("refused", f"{problem} {remedy}", needs_a_person=True)
    if not (data.references or current.model):
        return Retrained(
            "skipped", "With no FE model, a pass needs a GNSS or displacement sensor to learn from."
        )

    try:
        candidate = _make_candidate(data, tracked, current, progress, notes)
        if candidate.version is current:
            result = Retrained("skipped", "The records hold nothing that the current version lacks.")
        else:
            result = _test_and_store(data, candidate, current, progress)
        if candidate.with_extended_baseline and not result.promoted:
            _use_extended_baseline(site, candidate.with_extended_baseline, notes)
        return result
    except (DamagedVersion, PredictorError) as error:
        return Retrained("failed", f"The candidate is corrupt: {error}", needs_a_person=True)


def _make_candidate(
    data: RetrainingData, tracked: Tracked, current: ModelVersion, progress: Progress, notes: list[str]
) -> Candidate:
    candidate = Candidate(current, notes=notes)
    if set(tracked.standing.evidence) - {"frequencies"}:
        notes.append(
            "The model and the gauges' scale stay as they are until a person has decided on the alarm, since "
            "they would take up either the damage or the faulty gauge."
        )
    else:
        update_model(candidate, data, tracked.modes, tracked.shapes, progress)
        learn_sensor_errors(candidate, data)
        fine_tune_networks(candidate, data, current, progress)
    if data.references:
        under_alarm = under_gap_alarm(data.site, current, data.zeros, data.slow)
        under_alarm |= tracked.standing.is_under_alarm(data.slow.time_ns)
        fine_tune_on_records(candidate, data, current, under_alarm, progress)
    mark_retrained(data.site)
    return candidate


def _test_and_store(
    data: RetrainingData, candidate: Candidate, current: ModelVersion, progress: Progress
) -> Retrained:
    """Stores the candidate with the gate's verdict, and reads it back as a monitor would."""
    site, time_ns = data.site, data.slow.time_ns
    new = with_baseline_kept(candidate, current)
    comparisons = tuple(compare_versions(data, current, new, progress))
    rejection = gate.rejection_reason(comparisons)
    provenance = Provenance(
        made_by="retrain",
        sources=data.sources,
        learned=Span(start_ns=max(int(time_ns[0]), data.since_ns), end_ns=data.split_ns - 1),
        held_out=Span(start_ns=data.split_ns, end_ns=int(time_ns[-1])),
        modes_hz=candidate.modes_hz,
        comparisons=comparisons,
        reason=rejection or gate.summary(comparisons),
        commissioned_factors=commissioned_factors(current),
    )
    version = write_version(site, new, provenance)
    runnable(site, version)
    factors = new.layout.factors if new.layout else {}
    return Retrained("refused" if rejection else "promoted", provenance.reason, version, comparisons, factors)


def _use_extended_baseline(site: Site, extended: ModelVersion, notes: list[str]) -> None:
    """Puts in use the same predictors with a longer baseline. That changes no estimate, so needs no gate."""
    registry = ModelRegistry(site.folder)
    if registry.is_pinned:
        return
    reason = "The same predictors, with more days in the gap alarm's baseline."
    provenance = Provenance(made_by="baseline", learned=extended.provenance.learned, reason=reason)
    version = write_version(site, extended, provenance)
    runnable(site, version)
    with registry.writing():
        if _was_replaced(registry, extended):
            return
        registry.put_in_use(RegistryEvent(event="promoted", version=version, by="baseline", reason=reason))
    notes.append(f"Version {version} is in use. {reason}")


def _apply_outcome(site: Site, data: RetrainingData, current: ModelVersion, result: Retrained) -> Retrained:
    """Promotes a candidate that has passed, unless a person has acted meanwhile, and records the outcome.

    The record includes the latest gap, which `twin accept` may later need.
    """
    registry = ModelRegistry(site.folder)
    with registry.writing():
        if result.promoted and registry.is_pinned:
            reason = f"Version {registry.current} is pinned. {result.reason}"
            result = replace(result, outcome="refused", reason=reason)
        elif result.promoted and _was_replaced(registry, current):
            reason = f"Version {registry.current} came into use meanwhile."
            result = replace(result, outcome="refused", reason=reason)

        if result.promoted:
            current = runnable(site, result.candidate)
        elif not current.bnns:  # this pass may have made the first baseline
            current = load_predictors(site)
        event = RegistryEvent(
            event=result.outcome,
            version=result.candidate,
            by=RETRAIN,
            reason=result.reason,
            needs_a_person=result.needs_a_person,
            gap=None if result.needs_a_person else _latest_gap(data, offered_for_acceptance(current)),
        )
        if result.promoted:
            registry.put_in_use(event)
        else:
            registry.note(event)
    return result


def _was_replaced(registry: ModelRegistry, at_start: ModelVersion) -> bool:
    """Whether another version has come into use since the pass began."""
    return bool(at_start.version) and registry.current != at_start.version


def _latest_gap(data: RetrainingData, version: ModelVersion) -> LatestGap | None:
    gap_m = latest_gap_m(data.site, version, data.zeros, data.slow)
    if not gap_m:
        return None
    return LatestGap(time_ns=data.slow.time_ns[-1], bnn_digest=version.bnn_digest, gap_m=gap_m)
