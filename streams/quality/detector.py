"""The fault detector: it gives each reading a `State`, names each fault, and says which readings to use.

signal_checks   residuals of its own signal: silence, gaps, repeats, clipping, spikes, bursts and steps
consistency     residuals from what the other channels imply: level, gain and timing
sequential      the test that turns a residual into a flag, at a set rate of false alarms
states          the rule that weighs a lasting change against "the bridge has moved"
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streams.block import Floats, Mask
from streams.quality.clock_offsets import ClockFinding
from streams.quality.consistency import ChannelCovariance, ConsistencyChecks, ConsistencyChecksState
from streams.quality.faults import FAULTS, STILL_USED
from streams.quality.sequential import period_rows
from streams.quality.signal_checks import (
    Marks,
    SignalChecks,
    SignalChecksState,
    SignalThresholds,
)
from streams.quality.states import State

_OF_CONSISTENCY = [FAULTS.index(fault) for fault in ("drifting", "at-odds", "mistimed")]


@dataclass(frozen=True, eq=False)
class Findings:
    """Arrays are (rows, channels)."""

    values: Floats  # the readings, less what knocks have added to an accelerometer's bias
    states: NDArray[np.uint8]  # of `State`
    codes: NDArray[np.uint8]  # 0 for no fault, or else one of `CODES`
    withheld: Mask
    mistimed: Mask  # sound readings, which must not be combined with those of other sensors
    is_beyond_model: Mask  # (rows, 1): several sensors agree on a shape that no load explains
    may_have_reshaped: Mask  # (rows, 1): the first signs of a settlement or of a lost cable
    clocks: dict[int, ClockFinding]  # by column, of each channel that is `mistimed` in any row


class FaultDetector:
    """Judges consecutive rows, and keeps the two states up to date.

    `compared` (channels,) marks those that `expected` describes. Of `rivals` (compared, compared), nothing
    can tell which one is wrong, so both are named and both stay in use.
    """

    def __init__(
        self,
        thresholds: SignalThresholds,
        expected: ChannelCovariance,
        compared: Mask,
        rivals: Mask,
        signal: SignalChecksState,
        consistency: ConsistencyChecksState,
        step_s: float,
    ) -> None:
        self._compared, self._rivals, self._period_rows = compared, rivals, period_rows(step_s)
        self._signal = SignalChecks(thresholds, signal, step_s)
        self._consistency = ConsistencyChecks(
            expected, thresholds.references.among(compared), consistency, step_s
        )
        self._had_findings = False
        self._take_slow_findings()

    def run(self, first: int, values: Floats, marks: Marks) -> Findings:
        """Judges the rows from number `first` on."""
        states, codes = np.zeros((2, *values.shape), np.uint8)
        withheld, mistimed = np.zeros((2, *values.shape), bool)
        beyond_model, reshaped = np.zeros((2, len(values), 1), bool)
        found = Findings(np.empty_like(values), states, codes, withheld, mistimed, beyond_model, reshaped, {})
        for start in range(-(first % self._period_rows), len(values), self._period_rows):
            rows = slice(max(start, 0), start + self._period_rows)
            signal = self._signal.run(first + rows.start, values[rows], marks.rows(rows))
            found.values[rows], mistimed[rows] = signal.values, self._mistimed
            found.clocks.update(self._clocks)
            found.is_beyond_model[rows] = self._consistency.prompt.is_beyond_model
            found.may_have_reshaped[rows] = self._consistency.prompt.may_have_reshaped
            withheld[rows] = signal.withheld | self._withheld
            states[rows] = np.maximum(signal.states, self._states)
            signal.faults[_OF_CONSISTENCY] = self._faults
            if np.count_nonzero(signal.faults):
                codes[rows] = (signal.faults.argmax(axis=0) + 1) * signal.faults.any(axis=0)
            trusted = np.where(signal.withheld | marks.poor[rows], np.nan, signal.values)[:, self._compared]
            has_moved = self._signal.has_moved[self._compared]
            is_jolted = self._signal.is_jolted(first + rows.start + len(trusted))
            self._consistency.add(first + rows.start, trusted, has_moved, is_jolted)
            if self._had_findings or self._consistency.has_findings:
                self._take_slow_findings()
        if np.count_nonzero(codes):
            states[~STILL_USED[codes]] = State.FAULTY
        return found

    def _take_slow_findings(self) -> None:
        """Spreads what the consistency checks have found over all the channels."""
        checks, self._had_findings = self._consistency, self._consistency.has_findings
        mistimed, verdicts = checks.clock_test.mistimed, checks.verdicts
        flagged = np.array([verdicts == State.FAULTY, checks.inconsistent & ~mistimed])
        found = np.zeros((5, len(self._compared)), np.uint8)
        withheld = (flagged.any(axis=0) | checks.in_doubt) & ~self._rivals.any(axis=1)
        found[:, self._compared] = [*(flagged | flagged @ self._rivals), mistimed, withheld, verdicts]
        self._faults, self._states = found[:3, None] > 0, found[4]
        self._mistimed, self._withheld = found[2:4] > 0
        columns = np.flatnonzero(self._compared).tolist()
        self._clocks = {columns[finding.channel]: finding for finding in checks.clock_test.findings()}
