"""Tests a site's windows for structural change, and raises or updates its alarm."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from operator import attrgetter

import numpy as np

from fem.importers.settings import ModeTable
from fem.tracking.change_detection import detect_modal_changes
from fem.tracking.localisation import FeSensitivity
from fem.tracking.model_modes import ModelModes, pair_with_tracks, solve_model_modes
from fem.tracking.observations import ChangeAlarm, ModeHistory
from fem.tracking.sequential_test import Detection
from twin.config.channels import Channel
from twin.config.site import Site
from twin.registry.storage import matched_to_site, read_current
from twin.tracking.channels import measured_shape
from twin.tracking.database import EvidenceKind, ModeDatabase
from twin.tracking.messages import SINCE, describe_detection
from twin.util.progress import Progress
from twin.util.state_codec import from_tagged, to_tagged

_ADVICE = "Inspect the bridge. The alarm stands until a person runs twin accept."
# A model that has met no measured mode may be off by this share of a parameter, with the bridge sound.
_UNFITTED_SCATTER = 0.15


@dataclass(frozen=True)
class Evidence:
    """The changes that one kind of feature shows, such as the frequencies."""

    kind: EvidenceKind
    detections: Sequence[Detection]
    describe: Callable[[Detection], tuple[str, str]]  # It gives the alarm's subject and its message.
    critical_change: float | None = None  # By default it is that of [tracking].
    others: Sequence[Detection] = ()  # These are worded too, since the largest does not show them.


def reference_model(
    site: Site, modes_db: ModeDatabase, history: ModeHistory, channels: list[Channel], progress: Progress
) -> FeSensitivity | None:
    """Returns the FE model's frequencies and sensitivities for the tracked modes, if it can be solved.

    The model is solved once, when that is first possible, so retraining does not move this reference.
    """
    if not (tagged := modes_db.read_value("survey")):
        can_solve = isinstance(site.structure, ModeTable) or find_spec("openseespy")
        if not (site.structure and can_solve and (version := read_current(site)).layout):
            return None
        layout = matched_to_site(site, version).layout
        assert layout
        model_modes = solve_model_modes(
            lambda factors, modes: layout.with_factors(factors).spectrum(modes),
            layout.factors,
            site.update.parameters or layout.parameters,
            [channel.name for channel in channels],
            measured_shape(channels, ()),
            lambda share: progress("Solving the commissioned model, once", share),
        )
        if not (layout.factors or site.modes):
            model_modes = replace(model_modes, scatter=_UNFITTED_SCATTER)
        tagged = to_tagged(model_modes)
        modes_db.write_value("survey", tagged)
        modes_db.commit()
    return pair_with_tracks(from_tagged(ModelModes, tagged), modes_db.tracker(), history.modes)


def modal_evidence(
    site: Site, modes_db: ModeDatabase, history: ModeHistory, model: FeSensitivity | None
) -> Evidence:
    """Tests the tracked modes, and records the periods whose weather was too new for them to be judged."""
    findings = detect_modal_changes(history, modes_db.detector_state(), model, site.tracking.least_change)
    edges = np.flatnonzero(np.diff(~findings.is_judged, prepend=False, append=False))
    modes_db.write_value("not_judged", edges.reshape(-1, 2).tolist())
    describe = partial(describe_detection, site, modes_db, history, model)
    others = list(_other_changes(findings.detections))
    return Evidence("frequencies", findings.detections, describe, others=others)


def _other_changes(detections: Sequence[Detection]) -> Iterator[Detection]:
    """Yields each change that moves a mode in a direction in which no larger one does.

    A dismissal covers every change before it, so the person must have been told of each.
    """
    worded: set[tuple[int, float]] = set()
    for rank, detection in enumerate(sorted(detections, key=attrgetter("size"), reverse=True)):
        if rank and detection.kind not in ("step", "drift"):
            continue
        is_large = np.abs(detection.fitted) > detection.size / 2
        moves = {(mode, np.sign(detection.fitted[mode])) for mode in np.flatnonzero(is_large).tolist()}
        if rank and not moves <= worded:
            yield detection
        worded |= moves


def update_change_alarm(site: Site, modes_db: ModeDatabase, evidence: Sequence[Evidence]) -> None:
    """Raises the alarm, or updates it if the change has grown, or there is another, or more evidence."""
    if not (evidence := [source for source in evidence if source.detections]):
        return
    _, alarm = modes_db.active_alarm() or (None, None)
    if alarm is None:
        first = min((source.detections[0] for source in evidence), key=attrgetter("stop"))
        alarm = ChangeAlarm(first.onset, 0, modes_db.middle_ns(first.stop - 1), "warning", size=-1.0)
    largest = [max(source.detections, key=attrgetter("size")) for source in evidence]
    subjects, messages = zip(
        *(
            source.describe(replace(detection, onset=min(alarm.onset, detection.onset)))
            for source, detection in zip(evidence, largest, strict=True)
        ),
        *(source.describe(detection) for source in evidence for detection in source.others),
        strict=True,
    )
    size = max(detection.size for detection in largest)
    has_more = len(messages) > alarm.message.count(SINCE)
    has_more |= not set(", ".join(subjects).split(", ")) <= set(alarm.subject.split(", "))
    if size > alarm.size or has_more:
        subject, message = ", ".join(dict.fromkeys(subjects)), " ".join([*messages, _ADVICE])
        alarm = replace(alarm, size=max(size, alarm.size), subject=subject, message=message)
    for source, detection in zip(evidence, largest, strict=True):
        if detection.size >= (source.critical_change or site.tracking.critical_change):
            alarm = replace(alarm, level="critical")
    alarm = replace(alarm, onset_ns=modes_db.earliest_ns(alarm.onset))
    modes_db.put_alarm(alarm, [source.kind for source in evidence])
