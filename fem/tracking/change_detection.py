"""Tests a history of modes for structural change.

Besides the sequential test of their frequencies, the known modes must still be found, and a site's first
hours are compared with its FE model, since it has no baseline yet.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fem.modal import Floats
from fem.tracking.localisation import FeSensitivity, compare_with_model
from fem.tracking.observations import DetectorState, ModeHistory
from fem.tracking.periods import NOISE_FLOOR
from fem.tracking.robust_averages import clipped_mean, median
from fem.tracking.sequential_test import Detection, Findings, detect_changes
from fem.tracking.shift import Shift
from fem.tracking.times import DAY_NS, HOUR_NS, Times

_SHORT_BASELINE_WINDOWS = 48  # Until there are more, the FE model serves as a reference too.
_DAILY_STD = 1.5e-3
_LEAST_EXPECTED, _LOST_SHARE, _LEAST_PRESENCE = 8, 0.25, 1 / 3
_USUALLY, _SELDOM = 0.7, 0.1  # as shares of the windows
_JUMP_RANGE, _JUMP_STD = (-0.7, -0.12), 0.005  # in ln(frequency); after a smaller fall a mode keeps its track


def detect_modal_changes(
    history: ModeHistory, state: DetectorState, model: FeSensitivity | None = None, least_change: float = 0.0
) -> Findings:
    """Returns the changes on which no person has decided. One under `least_change` is not reported."""
    findings = detect_changes(history.series, state, model.sensitivity if model else None, least_change)
    detections = findings.detections
    if model and state.is_commissioning and not detections:
        detections = list(_differences_from_model(history, model))
    lost = list(_lost_modes(history, state)) or list(_jumped_modes(history, state))
    detections = [*detections, *lost]
    return replace(findings, detections=sorted(detections, key=lambda detection: detection.stop))


def _differences_from_model(history: ModeHistory, model: FeSensitivity) -> Iterator[Detection]:
    """Compares the mean of the first hours with the model, every three hours."""
    last = min(len(history), _SHORT_BASELINE_WINDOWS)
    for stop in [*range(3, last, 3), last]:
        rows = slice(history.first_within(7 * DAY_NS, stop), stop)
        weights = np.nan_to_num(1 / (history.relative_std[rows] ** 2 + NOISE_FLOOR**2))
        log_hz, variance = clipped_mean(history.log_hz[rows], weights, np.array(_DAILY_STD))
        shift, fitted = compare_with_model(model, log_hz, variance, history.temperature_c[rows])
        if fitted is not None:
            yield Detection("model", rows.start, stop, shift, fitted)


def _lost_modes(history: ModeHistory, state: DetectorState) -> Iterator[Detection]:
    """Finds the first time at which new modes have replaced those of the baseline.

    The known ones have then jumped too far, or changed shape, to stay on their tracks.
    """
    every_mode = np.r_[0, history.mode_count.cumsum()]
    for span_ns in (3 * HOUR_NS, DAY_NS):
        starts, stops, presence, counts = _sightings(history, state, span_ns)
        is_regular = presence >= _LEAST_PRESENCE
        expected = (presence * is_regular).sum(axis=1) * (stops - starts)
        observed = (counts * is_regular).sum(axis=1)
        others = every_mode[stops] - every_mode[starts] - observed
        are_lost = (
            (expected >= _LEAST_EXPECTED) & (observed <= _LOST_SHARE * expected) & (others > expected / 2)
        )
        if are_lost.any():
            first, nothing = are_lost.argmax(), Shift(np.zeros(0, np.intp), np.zeros(0), np.zeros((0, 0)))
            yield Detection(
                "lost", int(starts[first]), int(stops[first]), nothing, np.zeros(len(history.modes))
            )


def _jumped_modes(history: ModeHistory, state: DetectorState) -> Iterator[Detection]:
    """Finds the first day on which a usual mode is gone, and a new one is as usual far below it."""
    starts, stops, presence, counts = _sightings(history, state, DAY_NS)
    lengths = (stops - starts)[:, None]
    is_gone = (presence >= _USUALLY) & (counts <= _SELDOM * lengths) & (lengths >= _LEAST_EXPECTED)
    is_new = (presence <= _SELDOM) & (counts >= _USUALLY * lengths)
    for day in np.flatnonzero(is_gone.any(axis=1) & is_new.any(axis=1) & (history.mode_count[stops - 1] > 0)):
        start, stop = int(starts[day]), int(stops[day])
        jumps = (
            median(history.log_hz[start:stop]) - median(history.log_hz[state.baseline_row : start])[:, None]
        )
        is_jump = np.outer(is_gone[day], is_new[day]) & (_JUMP_RANGE[0] < jumps) & (jumps < _JUMP_RANGE[1])
        if len(gone := np.flatnonzero(is_jump.any(axis=1))):
            fitted = np.zeros(len(history.modes))
            fitted[gone] = np.where(is_jump, jumps, -np.inf)[gone].max(axis=1)
            yield Detection(
                "step", start, stop, Shift(gone, fitted[gone], _JUMP_STD**2 * np.eye(len(gone))), fitted
            )
            return


def _sightings(
    history: ModeHistory, state: DetectorState, span_ns: int
) -> tuple[Times, Times, Floats, Floats]:
    """Counts each mode in the span before each window on which nobody has decided.

    It returns the first row and the stop of each span, the share of the baseline's earlier windows that have
    each mode, and how many of the span's have it. The last two are (spans, modes).
    """
    has_modes = history.mode_count[state.baseline_row :] > 0  # Imported frequencies have tracks of their own.
    baseline = history.baseline(state.baseline_row + int(has_modes.argmax()))
    found = np.insert(np.isfinite(history.log_hz).cumsum(0), 0, 0, 0)
    stops = np.arange(max(baseline.start + 1, state.decided_rows), len(history)) + 1
    starts = np.maximum(history.firsts_within(span_ns)[stops - 1], state.decided_rows)
    starts = np.maximum(starts, (baseline.start + stops) // 2)  # A young history has only its first half.
    ends = np.minimum(starts, baseline.stop)
    presence = (found[ends] - found[baseline.start]) / (ends - baseline.start)[:, None]
    return starts, stops, presence, found[stops] - found[starts]
