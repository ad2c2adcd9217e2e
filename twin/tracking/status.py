"""The results of tracking, as the rest of the program and its users read them."""

from dataclasses import dataclass

import numpy as np

from fem.tracking.observations import ChangeAlarm, mode_name
from fem.tracking.weather_correction import correct_for_weather
from streams.block import Mask, Times
from twin.config.site import Site
from twin.results import Condition, ConditionName
from twin.tracking import database

_FOR_EVER_NS = 2**63 - 1


@dataclass(frozen=True)
class ChangeStatus:
    """The active structural-change alarm of a site, if it has one, and the drift of its frequencies."""

    alarm: ChangeAlarm | None = None
    drift: float = 0.0  # the RMS share by which the corrected frequencies have moved since `mark_retrained`
    unarmed_reason: str = ""  # why nothing is being tested, if so
    evidence: tuple[database.EvidenceKind, ...] = ()  # what has raised the alarm

    def is_under_alarm(self, time_ns: Times) -> Mask:
        """Says of each time whether it lies at or after the onset of the active alarm."""
        return time_ns >= (self.alarm.onset_ns if self.alarm else _FOR_EVER_NS)

    def condition(self, time_ns: int) -> Condition:
        """Returns the alarm in the form in which the monitor reports it."""
        rule: ConditionName = "structural-change"
        reason = self.unarmed_reason
        if alarm := self.alarm:
            return Condition(time_ns, rule, alarm.subject, alarm.level, alarm.message, reason)
        return Condition(time_ns, rule, "", None, "A person has decided on it, with twin accept.", reason)


def standing(site: Site) -> ChangeStatus:
    """Reads the site's active structural-change alarm and its drift."""
    with database.reading(site.folder) as modes_db:
        return change_status(modes_db)


def change_status(modes_db: database.ModeDatabase) -> ChangeStatus:
    latest = modes_db.read_value("levels") or {}
    at_retraining = modes_db.read_value("retrained_levels") or {}
    changes = [latest[mode] - at_retraining[mode] for mode in latest.keys() & at_retraining.keys()]
    alarm = modes_db.active_alarm()
    drift = float(np.sqrt(np.mean(np.square(changes or 0))))
    reason = modes_db.read_value("unarmed_reason") or ""
    if not alarm:
        return ChangeStatus(None, drift, reason)
    return ChangeStatus(alarm[1], drift, reason, tuple(modes_db.evidence_of(alarm[0])))


def mark_retrained(site: Site) -> None:
    """Makes the drift count from the frequencies as they are now."""
    with database.writing(site.folder) as modes_db:
        modes_db.write_value("retrained_levels", modes_db.read_value("levels"))


@dataclass(frozen=True)
class TrackedMode:
    """One observation of one tracked mode."""

    serial: int  # the number of its window, counted from 1
    time_ns: int
    mode: str
    frequency_hz: float
    std_hz: float
    damping_ratio: float
    corrected_hz: float
    baseline_hz: float  # NaN for a mode that the baseline lacks


def tracked_modes(site: Site, after: int = 0) -> list[TrackedMode]:
    """Returns the observations of the windows with a serial above `after`, without spurious poles."""
    with database.reading(site.folder) as modes_db:
        if not (observations := modes_db.observations(after)):
            return []
        history = modes_db.history()
        state = modes_db.detector_state()
    corrected = correct_for_weather(history, state)
    columns = {mode: column for column, mode in enumerate(history.modes)}
    corrected_hz = np.exp(corrected.log_hz)
    baseline_hz = np.exp(corrected.baseline_log_hz).tolist()
    return [
        TrackedMode(
            row + 1,
            int(history.time_ns[row]),
            mode_name(mode),
            hz,
            std_hz,
            damping,
            float(corrected_hz[row, column]),
            baseline_hz[column],
        )
        for row, mode, hz, std_hz, damping in observations
        if (column := columns.get(mode)) is not None
    ]
