"""Cuts a stream of strains into passages: stretches from a deck at rest, through traffic, to rest again.

The strains are averaged over quarter seconds. The deck is loaded while their RMS distance from the resting
level is above both a fixed threshold and the noise. That level follows the gauges' drift while it rests.
"""

import math
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from models.arrays import Floats, zero_where_missing

CELL_S = 0.25
LONGEST_S = 180.0  # a passage is cut here, in traffic that never ends
_STEADY_S = 15.0  # a load that stands still for this long becomes the resting level
_LONGEST_STANDING_S = 900.0  # and after this long it counts as a part of the bridge
_FOLLOWING_S, _LEARNING_CELLS = 8.0, 8
_NOISES = 4.0  # the least threshold, in medians of the noise
_STILL_SHARE = 0.03  # of a passage's peak; mean strains that change by less stand still
# Drift is a passage that peaks within so many thresholds, or an end level within this share of the peak.
_DRIFT_THRESHOLDS, _DRIFT_SHARE = 3.0, 0.1


class Stretch(NamedTuple):
    """A passage, by the numbers of its first cell and of the one after its last."""

    first: int
    stop: int
    ends_at_rest: bool
    beside_standing_load: bool = False


@dataclass
class PassageState:
    TAG: ClassVar[str] = "PassageState"
    first_cells: Annotated[list[Floats], "first_cells"] = field(default_factory=list)
    level: Annotated[Floats | None, "level"] = None  # (gauges,); None while the first cells are gathered
    is_level_sure: Annotated[bool, "is_level_sure"] = True  # or else it was taken while a load was moving
    unloaded: Annotated[Floats | None, "unloaded"] = None  # the level before a load stopped on the deck
    standing_cells: Annotated[int, "standing_cells"] = 0  # since then
    noise: Annotated[float, "noise"] = 0.0
    first: Annotated[int | None, "first"] = None  # of the passage that is under way
    resting_cells: Annotated[int, "resting_cells"] = 0
    steady_cells: Annotated[int, "steady_cells"] = 0
    recent: Annotated[list[Floats], "recent"] = field(default_factory=list)  # its last cells
    peak: Annotated[float, "peak"] = 0.0  # its largest distance from the level


class PassageDetector:
    def __init__(self, threshold: float, rest_s: float) -> None:
        """The deck must rest for `rest_s` between passages. Each includes that much at its ends."""
        self._threshold, self.rest_cells = threshold, math.ceil(rest_s / CELL_S)
        self.state = PassageState()

    def add(self, cell: int, strain: Floats) -> Stretch | None:
        """Takes the next cell's mean strains (gauges,), and returns the passage that it ends, if any."""
        if np.isnan(strain).all():
            return self.finish(cell)
        state = self.state
        if state.level is None:
            self._learn(strain)
            return None
        state.standing_cells = 0 if state.unloaded is None else state.standing_cells + 1
        if state.standing_cells * CELL_S > _LONGEST_STANDING_S:
            state.unloaded = None
        threshold, distance = max(self._threshold, _NOISES * state.noise), _rms(strain - state.level)
        if state.first is None and distance <= threshold:
            following = state.level + zero_where_missing(strain - state.level) * CELL_S / _FOLLOWING_S
            state.level = np.where(np.isnan(following), strain, following)
            state.noise *= 1.01 if distance > state.noise else 1 / 1.01  # This settles on the median.
            return None
        if state.first is None:
            state.first, state.resting_cells, state.steady_cells = cell - self.rest_cells, 0, 0
            state.recent, state.peak = [], 0.0
        state.recent = [*state.recent[1 - 2 * self.rest_cells :], strain]
        state.peak = max(state.peak, distance)
        state.resting_cells = state.resting_cells + 1 if distance <= threshold else 0
        first = state.first
        if state.resting_cells >= self.rest_cells:
            state.first = None
            return Stretch(first, cell + 1, True, state.unloaded is not None)
        if (at_rest := self._settle(state.level, threshold)) is not None:
            return Stretch(first, cell + 1, at_rest, state.unloaded is not None)
        if (cell - first) * CELL_S < LONGEST_S:
            return None
        self.state = PassageState()
        return Stretch(first, cell + 1, False)

    def _settle(self, level: Floats, threshold: float) -> bool | None:
        """Ends the passage if the mean strains stand still, and then says whether at their old level.

        That allows for drift, and for a deck that still rings. Other levels that end it are the one from
        before a load stopped on the deck, and one under a load that has now stood for long.
        """
        state, cells = self.state, self.rest_cells
        if len(state.recent) < 2 * cells:
            return None
        recent = np.array(state.recent)
        earlier, middle, now = (recent[start:][:cells].mean(axis=0) for start in (0, cells // 2, cells))
        is_still = max(_rms(now - earlier), _rms(now - middle)) <= max(threshold, _STILL_SHARE * state.peak)
        scatter = _rms(recent[cells:] - now)
        # A long, even train keeps the means still too, but its bogies scatter the cells.
        state.steady_cells = state.steady_cells + 1 if is_still and scatter <= threshold else 0
        if not is_still:
            return None
        near = max(_DRIFT_THRESHOLDS * threshold, _DRIFT_SHARE * state.peak)
        is_drift = state.peak <= _DRIFT_THRESHOLDS * threshold
        at_rest = is_drift or _rms(now - level) <= max(threshold, _DRIFT_SHARE * state.peak)
        if state.unloaded is not None and _rms(now - state.unloaded) <= near:
            state.unloaded = None
        elif not at_rest and state.is_level_sure:
            if state.steady_cells * CELL_S < _STEADY_S:
                return None
            state.unloaded = level if state.unloaded is None else state.unloaded
        state.level, state.first, state.is_level_sure = now, None, True
        state.noise = max(state.noise, scatter / 2)  # so that ringing starts no passage
        return at_rest

    def finish(self, stop: int) -> Stretch | None:
        """Returns the passage that is under way, where no cell follows, and starts afresh."""
        state, self.state = self.state, PassageState()
        return Stretch(state.first, stop, 2 * state.resting_cells >= self.rest_cells) if state.first else None

    def _learn(self, strain: Floats) -> None:
        state = self.state
        state.first_cells.append(strain)
        if len(state.first_cells) == _LEARNING_CELLS:
            cells, state.first_cells = np.array(state.first_cells), []
            state.level = np.median(cells, axis=0)
            # Second differences leave out a load that is coming or going.
            differences = [_rms(each) for each in np.diff(cells, 2, axis=0)]
            state.noise = max(float(np.median(differences)) / math.sqrt(6), 1e-9)
            movement = _rms(np.diff(cells.reshape(2, _LEARNING_CELLS // 2, -1).mean(axis=1), axis=0))
            state.is_level_sure = movement <= _DRIFT_THRESHOLDS * self._threshold


def _rms(values: Floats) -> float:
    """The RMS of those that are known, or 0."""
    known = values[np.isfinite(values)]
    return math.sqrt(known @ known / len(known)) if len(known) else 0.0
