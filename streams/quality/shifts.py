"""The prompt test of gauges and position sensors: each period's mean, less its mean of the last minutes.

A drift can pass an alarm's limit before two windows of the consistency checks have ended. This residual
needs no zero and holds little thermal movement, so the others predict it closely, and within seconds.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from numpy.typing import NDArray

from streams.block import Floats, Mask
from streams.quality.covariance import Covariance
from streams.quality.explanations import Explainer, Explanation, Patterns
from streams.quality.leave_one_out import (
    DEVIANT_SIGMAS,
    FOLLOWED_SHARE,
    SOUND_SIGMAS,
    level_sigmas,
    neighbours_stand_still,
)
from streams.quality.sequential import cusum, gaussian_log_ratio
from streams.quality.states import References, State

BASELINE_S = 300.0
_FIRST_PERIODS = 5
_DOUBTFUL_SIGMAS = 3.5
# Against the best load, a sound channel stays within the first of these, as the load is no longer its noise.
_SOUND_FAULT_SIGMAS, _DEVIANT_FAULT_SIGMAS = 2.5, 6.5
# An error bar can be far too narrow before a settlement is sure, so from this on the estimates have a caveat.
_FIRST_SETTLEMENT_SIGMAS = 1.5
_NOTICED_SHARE = 0.5  # of the least shift that can be a fault
_LEAST_LOAD_LEVEL = 0.1  # of the prior, which allows for the heaviest load
_NAMED_AFTER_S = 40.0  # a load may stand on one sensor for a while


@dataclass
class ShiftState:
    """Arrays are (channels,), and readings are in units of their noise."""

    TAG: ClassVar[str] = "ShiftState"
    baseline: Annotated[Floats, "baseline"]
    periods: Annotated[Floats, "periods"]  # that the baseline rests on
    is_flagged: Annotated[Mask, "is_flagged"]
    evidence: Annotated[Floats, "evidence"]
    contradicted_s: Annotated[Floats, "contradicted_s"]  # for how long the others have contradicted it
    states: Annotated[NDArray[np.uint8], "states"]  # of `State`
    is_beyond_model: Annotated[bool, "is_beyond_model"] = False  # several have shifted as no load explains
    has_settled: Annotated[bool, "has_settled"] = False  # the settlement of a support explains them best
    may_have_reshaped: Annotated[bool, "may_have_reshaped"] = False  # there are first signs of either
    # Of the receivers' shifts since a jolt, over the least shift, for as long as their mean stands out.
    sum_since_jolt: Annotated[Floats | None, "sum_since_jolt"] = None
    periods_since_jolt: Annotated[int, "periods_since_jolt"] = 0

    @classmethod
    def none(cls, channels: int) -> "ShiftState":
        baseline, periods, evidence, contradicted_s = np.zeros((4, channels))
        return cls(
            baseline,
            periods,
            np.zeros(channels, bool),
            evidence,
            contradicted_s,
            np.zeros(channels, np.uint8),
        )


class ShiftTest:
    """`covariance` is that of the shifts, in units of `noise`."""

    def __init__(
        self, covariance: Floats, patterns: Patterns, noise: Floats, references: References, state: ShiftState
    ) -> None:
        self._noise, self._references, self._state = noise, references, state
        self._covariance, self._least_shift = Covariance(covariance), references.least_shift / noise
        own_error = np.where(references.is_acceleration, 1, self._least_shift / _DOUBTFUL_SIGMAS)
        self._explainer = Explainer(_LEAST_LOAD_LEVEL**2 * covariance + np.diag(own_error**2), patterns)

    def add(
        self, means: Floats, period_s: float, is_faulty: Mask, is_believed: Mask, is_jolted: bool
    ) -> None:
        """Takes a period's `means`. Other tests have found that a channel `is_faulty`, or `is_believed`."""
        state, shifts = self._state, self._shifts(means, period_s)
        sigmas, trusted = level_sigmas(shifts, self._covariance, state.is_flagged | is_faulty)
        is_lost = np.isnan(sigmas) & np.isfinite(shifts)  # too many deviate for any to be judged
        best, sigmas = self._explain(shifts, np.isfinite(shifts) & ~is_faulty), np.fmax(sigmas, 0)
        log_ratio = np.maximum(
            gaussian_log_ratio(sigmas, SOUND_SIGMAS, DEVIANT_SIGMAS),
            gaussian_log_ratio(best.fault_sigmas, _SOUND_FAULT_SIGMAS, _DEVIANT_FAULT_SIGMAS),
        )
        cusum(state.is_flagged, state.evidence, log_ratio)

        deviates = (sigmas > _DOUBTFUL_SIGMAS) | (best.fault_sigmas > _SOUND_FAULT_SIGMAS) | is_lost
        deviates, sigmas = deviates & ~is_faulty, np.maximum(sigmas, best.fault_sigmas)
        state.has_settled = bool(best.settlement_sigmas > _DOUBTFUL_SIGMAS)
        state.is_beyond_model = state.has_settled or bool(np.count_nonzero(is_lost))
        state.states = np.zeros(len(means), np.uint8)
        if np.count_nonzero(deviates) or np.count_nonzero(state.contradicted_s):
            follows = deviates & (is_lost | (sigmas > FOLLOWED_SHARE * sigmas[:, None]))
            is_confirmed = is_believed | state.has_settled | (self._references.alike & follows).any(axis=1)
            state.is_beyond_model |= bool((deviates & is_confirmed & ~trusted).any())
            self._judge(shifts, period_s, deviates, is_confirmed, trusted, is_faulty)
        if is_jolted or state.periods_since_jolt:
            self._follow_jolt(np.where(is_faulty, np.nan, shifts))
        state.may_have_reshaped = (
            bool(best.settlement_sigmas > _FIRST_SETTLEMENT_SIGMAS) or state.periods_since_jolt > 0
        )

    def _judge(
        self,
        shifts: Floats,
        period_s: float,
        deviates: Mask,
        is_confirmed: Mask,
        trusted: Mask,
        is_faulty: Mask,
    ) -> None:
        """Gives a `State` to each channel that `deviates`, or that the others have been contradicting."""
        state, is_position = self._state, self._references.is_position
        # A position that drifts would pass a limit before it is flagged, so it is set aside in the meantime.
        is_judged = (state.is_flagged | (is_position & (state.evidence > 0))) & np.isfinite(shifts)
        is_contradicted = state.contradicted_s > 0  # A passing load does not undo a contradiction.
        for channel in np.flatnonzero(is_judged & deviates & ~is_contradicted).tolist():
            is_contradicted[channel] = self._is_contradicted(channel, shifts, trusted, is_faulty)
        is_contradicted &= is_judged & ~is_confirmed
        state.contradicted_s = (state.contradicted_s + period_s) * is_contradicted
        is_doubtful = deviates & ~is_confirmed & (is_position | state.is_flagged)
        state.states[is_contradicted | is_doubtful] = State.SUSPECT
        state.states[state.contradicted_s > _NAMED_AFTER_S] = State.FAULTY

    def _shifts(self, means: Floats, period_s: float) -> Floats:
        """The means less their baselines, which it moves on."""
        state, present = self._state, np.isfinite(means) & ~self._references.is_acceleration
        change = np.where(present, means - state.baseline, 0)
        shifts = np.where(present & (state.periods >= _FIRST_PERIODS), change, np.nan)
        # The baselines of the others go on, so a channel that has been away begins afresh.
        state.periods = (state.periods + 1) * present
        state.baseline += change * np.maximum(1 / np.maximum(state.periods, 1), period_s / BASELINE_S)
        return shifts

    def _follow_jolt(self, shifts: Floats) -> None:
        """A lost cable bends a long span as a load would, but no load jolts the whole bridge."""
        state, references = self._state, self._references
        size = np.nan_to_num(shifts) / self._least_shift * (references.is_receiver & references.is_vertical)
        state.sum_since_jolt = size + (0 if state.sum_since_jolt is None else state.sum_since_jolt)
        state.periods_since_jolt += 1
        if np.abs(state.sum_since_jolt).max() < _NOTICED_SHARE * state.periods_since_jolt:
            state.sum_since_jolt, state.periods_since_jolt = None, 0

    def _explain(self, shifts: Floats, used: Mask) -> Explanation:
        size = np.where(used, np.abs(shifts) / self._least_shift, 0)
        if size.max() < _NOTICED_SHARE:
            return Explanation(np.zeros(len(shifts)), 0.0)
        best = self._explainer.explain(shifts, used)
        return best._replace(fault_sigmas=best.fault_sigmas * (size > 1))

    def _is_contradicted(self, channel: int, shifts: Floats, trusted: Mask, is_faulty: Mask) -> bool:
        if self._references.is_position[channel]:
            neighbours = self._references.neighbours[channel] & ~is_faulty
            return neighbours_stand_still(channel, shifts, self._covariance, self._noise, neighbours, trusted)
        return bool((self._references.contradicting[channel] & trusted).any())
