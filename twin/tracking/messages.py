"""Words a detected change for the alarm: what has changed, since when, and where."""

import numpy as np

from fem.tracking.association import ModeTracker
from fem.tracking.localisation import CandidateParameter, FeSensitivity, most_changed_channel, rank_parameters
from fem.tracking.observations import DAY_WINDOWS, ModeHistory
from fem.tracking.robust_averages import median
from fem.tracking.sequential_test import Detection
from twin.config.site import Site
from twin.tracking.database import ModeDatabase
from twin.util.formatting import Z_95, moment

SINCE = "Since about"  # The description of each change begins so.
_NAMED_MODES = 3
_LIKELY, _POSSIBLE = 0.6, 0.15

_COMPARED_WINDOWS = 14 * DAY_WINDOWS

_REFERENCE_WORDS = {
    "step": "those before by more than the weather and traffic explain",
    "drift": "those before, by a steady drift that the weather and traffic do not explain",
    "standing": "the baseline by more than the weather and traffic explain",
    "model": "the commissioned FE model by more than a bridge built to it should",
}


def describe_detection(
    site: Site,
    modes_db: ModeDatabase,
    history: ModeHistory,
    model: FeSensitivity | None,
    detection: Detection,
) -> tuple[str, str]:
    """Returns the alarm's subject and its message."""
    since = f"{SINCE} {moment(history.time_ns[detection.onset])[:16]} UTC"
    if detection.kind == "lost":
        return site.name, (
            f"{since} the known modes are no longer found, and others are. Either the bridge has changed "
            "greatly, or sensors were moved, turned or swapped."
        )

    shift = detection.shift
    moved = np.argsort(-np.abs(shift.change / shift.std) * (detection.fitted[shift.columns] != 0))
    moved = moved[: min(_NAMED_MODES, np.count_nonzero(detection.fitted))]
    changes = ", ".join(_mode_change(history, detection, model, index) for index in moved)
    reference = _REFERENCE_WORDS[detection.kind]
    sentences = [f"{since} the frequencies differ from {reference}: {changes}."]
    if history.time_ns[detection.stop - 1] < history.time_ns[0]:
        sentences.append(
            "These records are older than the baseline, so in order of time the change has the opposite sign."
        )

    cause_sentences, subjects = _causes(rank_parameters(model, shift) if model else [])
    sentences += cause_sentences

    tracker = modes_db.tracker()
    places = {channel.name: channel.place for channel in site.channels}
    if tracker.channels and (changed := _changed_channel(modes_db, history, detection, tracker.channels)):
        sentences.append(f"Their shapes have changed most at {changed}, unless that sensor's gain has.")
        subjects.append(places.get(changed, changed))
    elif peaks := _peak_channels(tracker, [history.modes[column] for column in shift.columns[moved]]):
        sentences.append(f"These modes move most at {', '.join(dict.fromkeys(peaks))}.")
        subjects = subjects or [places.get(name, name) for name in peaks]
    return ", ".join(dict.fromkeys(subjects)) or site.name, " ".join(sentences)


def _mode_change(history: ModeHistory, detection: Detection, model: FeSensitivity | None, index: int) -> str:
    """Words the change of one mode of the shift, such as "0.5 Hz (vertical) by −1.2 ± 0.3 %"."""
    shift = detection.shift
    column = shift.columns[index]
    log_hz = history.log_hz[: detection.stop, column]
    before = log_hz[: detection.onset][np.isfinite(log_hz[: detection.onset])]
    hz = np.exp(median(before[-_COMPARED_WINDOWS:] if len(before) else log_hz))
    kind = model.kinds[column] if model and model.kinds[column] != "other" else ""
    change = _percent_with_interval(np.expm1(shift.change[index]), shift.std[index])
    return f"{hz:.4g} Hz{f' ({kind})' if kind else ''} by {change}"


def _causes(candidates: list[CandidateParameter]) -> tuple[list[str], list[str]]:
    """Returns sentences on the FE parameters that may have changed, and the names of the likeliest."""
    possible = [cause for cause in candidates if cause.probability > _POSSIBLE]
    likely = [cause for cause in possible if cause.probability > _LIKELY]
    phrases = [f"{cause.parameter} {_percent_with_interval(cause.change, cause.std)}" for cause in possible]
    sentences = []
    if likely:
        sentences.append(f"In the FE model the likeliest cause is {' with '.join(phrases[: len(likely)])}.")
    if others := phrases[len(likely) :]:
        opening = "It could also involve" if likely else "In the FE model it could be"
        sentences.append(f"{opening} {' or '.join(others)}.")
    return sentences, [cause.parameter for cause in likely or possible]


def _peak_channels(tracker: ModeTracker, modes: list[int]) -> list[str]:
    """Names the channel at which each of these tracks has its largest motion."""
    shapes = {track.number: track.shape for track in tracker.tracks}
    return [tracker.channels[np.nanargmax(np.abs(shapes[mode]))] for mode in modes if mode in shapes]


def _percent_with_interval(change: float, std: float) -> str:
    return f"{100 * change:+.1f} ± {100 * Z_95 * std:.1f} %".replace("-", "−")


def _changed_channel(
    modes_db: ModeDatabase, history: ModeHistory, detection: Detection, channels: list[str]
) -> str | None:
    """Names the channel at which the shapes of the compared modes have changed most."""
    before = slice(max(detection.onset - _COMPARED_WINDOWS, 0), detection.onset)
    after = slice(max(detection.onset, detection.stop - _COMPARED_WINDOWS), detection.stop + DAY_WINDOWS)
    modes = [history.modes[column] for column in detection.shift.columns]
    shapes = (
        (modes_db.shapes(mode, before, channels), modes_db.shapes(mode, after, channels)) for mode in modes
    )
    index = most_changed_channel(shapes, len(channels))
    return None if index is None else channels[index]
