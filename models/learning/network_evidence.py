"""Limits the weight of a network that has seen only simulation, by what the site's own sensors show.

Over a whole segment, an accelerometer's double integral is a better measure of the vibration than any causal
estimate, and a position sensor measures it directly. Let r be such a measure less the filter's estimate, and
d the change that a network proposes. With the weight w, the squared error changes by

    w² P − 2 w C,    P = Σ |d|²,    C = Σ Re(r d̄)

so the network does no harm up to w = 2 C / P. The limit is that, with C less two of its standard errors. It
is 0 until there is evidence, and stays 0 where no sensor can give any.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from models.arrays import Floats, zero_where_missing
from models.learning.segments import FIRST_ACCELERATION_LINE, Segment, Segmenter, SegmenterState
from models.measurements import Readings

_PERIODS = (
    6.0  # of the first mode in a segment; they are short so that a sound network counts within a minute
)
_STANDARD_ERRORS = 2.0
_MEMORY_SEGMENTS = 30


class Reference(NamedTuple):
    """A channel that reads the displacement of one estimated series, or its acceleration."""

    channel: str
    column: int  # of that series
    is_acceleration: bool


@dataclass
class EvidenceState:
    TAG: ClassVar[str] = "EvidenceState"
    segmenter: Annotated[SegmenterState, "segmenter"]
    sums: Annotated[Floats, "sums"]  # (3, networks): C, its variance, and P


class NetworkEvidence:
    """Gathers the evidence for a number of networks, and gives the limit of each one's weight."""

    def __init__(
        self, references: Sequence[Reference], networks: int, step_s: float, first_mode_hz: float
    ) -> None:
        self._channels = [reference.channel for reference in references]
        self._columns = [reference.column for reference in references]
        self._is_acceleration = np.array([reference.is_acceleration for reference in references], bool)
        self._same_kind = np.equal.outer(self._is_acceleration, self._is_acceleration)
        self._segmenter = Segmenter((2 + networks) * len(references), step_s, _PERIODS / first_mode_hz)
        self._sums = np.zeros((3, networks))

    def run(self, zeroed: Readings, filtered_m: Floats, proposed_m: Sequence[Floats]) -> Floats:
        """The limits (rows, networks), each from the segments that ended before its row.

        `filtered_m` (rows, series) is the filter's estimate, and `proposed_m` holds that of each network.
        """
        time_ns, at_sensors_m = zeroed.time_ns, filtered_m[:, self._columns]
        limits = np.tile(self._limits(), (len(time_ns), 1))
        changes_m = [zero_where_missing(value_m[:, self._columns] - at_sensors_m) for value_m in proposed_m]
        rows = np.hstack([zeroed.columns(self._channels), at_sensors_m, *changes_m])
        ends = self._segmenter.segment_ends(time_ns)
        for end, segment in zip(ends, self._segmenter.add(time_ns, rows), strict=True):
            self._add(segment)
            limits[end:] = self._limits()
        return limits

    def _add(self, segment: Segment) -> None:
        """Each segment counts alike, as does each kind of sensor, however large its residuals are."""
        shape = (len(segment.transform), 2 + self._sums.shape[1], len(self._channels))
        is_acceleration = np.zeros(shape[1:], bool)
        is_acceleration[0] = self._is_acceleration
        lines = segment.displacement(is_acceleration.ravel(), self._segmenter.frequency_hz).reshape(shape)
        lines = (lines * segment.is_valid.reshape(shape).all(axis=1, keepdims=True))[FIRST_ACCELERATION_LINE:]
        residual, change = lines[:, :1] - lines[:, 1:2], lines[:, 2:]
        power = np.sum(np.abs(change) ** 2, axis=0)
        weight = 1 / ((np.sum(np.abs(residual) ** 2, axis=0) + power) @ self._same_kind + 1e-60)
        # The sensors err together, so the variance of C is taken over lines.
        by_line = np.sum(weight * (residual * change.conj()).real, axis=2)
        added = [by_line.sum(axis=0), np.sum(by_line**2, axis=0), np.sum(weight * power, axis=1)]
        decay = np.where(power.any(axis=1), 1 - 1 / _MEMORY_SEGMENTS, 1)
        self._sums = self._sums * [decay, decay**2, decay] + added

    def _limits(self) -> Floats:
        cross, variance, power = self._sums
        return np.asarray(np.clip(2 * (cross - _STANDARD_ERRORS * np.sqrt(variance)) / (power + 1e-60), 0, 1))

    @property
    def state(self) -> EvidenceState:
        return EvidenceState(self._segmenter.state, self._sums)

    @state.setter
    def state(self, state: EvidenceState) -> None:
        self._segmenter.state, self._sums = state.segmenter, state.sums
