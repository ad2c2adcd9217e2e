"""Finds the one channel that no longer moves with the others of its kind, while those still agree.

Let S be a window's second moments, and P the inverse of the covariance that the channels should have. The
misfit of channel i is (P S P)ᵢᵢ / Pᵢᵢ. A channel is at odds only if its misfit is clearly the largest, and
the others have little once it is left out. A new shape of the bridge spreads its misfit over several
channels, and a local event makes a channel read more than the others imply, so neither counts.

A model knows how steady loads strain and deflect a bridge, but not which modes its traffic shakes. So gauges
and position sensors are held to the model's covariance, in their sign alone, and accelerometers to the
covariance of their own last hour.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from streams.block import Floats, Mask
from streams.quality.leave_one_out import Outcome
from streams.quality.sequential import MOST_EVIDENCE, cusum

_MEMORY_S = 3600.0  # of the learned covariance and of the evidence, since trains may be far apart
_SMOOTHING_S = 0.5
_RIDGE = 0.01  # the share of its variance that a channel is taken to have for itself
_LEAST_EXPLAINED = 0.7  # the share of a channel's variance that the others must imply for it to be judged
_MOST_MISFIT_LEFT = 0.35  # as a share of the worst channel's, once that is left out
_AGREEING, _UNRELATED = 0.7, 0.3  # correlations of a channel with what the others imply
_LEAST_IMPLIED_SHARE = 0.25  # of the channel's power
_UNEXPLAINED_FACTOR = 6.0  # an accelerometer's unexplained share may be this many times the usual one
_DOUBTED_WINDOWS = 4  # only one in so many is learned, so that a fault is named before it becomes usual


@dataclass
class RelationState:
    """Arrays are (channels,), and readings are in units of their noise."""

    TAG: ClassVar[str] = "RelationState"
    moments: Annotated[Floats, "moments"]  # (channels, channels): of the accelerometers, summed over windows
    is_flagged: Annotated[Mask, "is_flagged"]
    evidence: Annotated[Floats, "evidence"]
    failed_in_spell: Annotated[Mask, "failed_in_spell"]  # of strong motion, which is still going on
    doubted: Annotated[int, "doubted"] = 0  # the windows so far in which a relation did not hold

    @classmethod
    def none(cls, channels: int) -> "RelationState":
        return cls(
            np.zeros((channels, channels)),
            np.zeros(channels, bool),
            np.zeros(channels),
            np.zeros(channels, bool),
        )


class RelationTest:
    """`expected` is the model's covariance of the changes that it is given."""

    def __init__(self, expected: Floats, is_acceleration: Mask, state: RelationState, step_s: float) -> None:
        self._expected, self._is_acceleration, self._state = expected, is_acceleration, state
        self._step_s = step_s

    def add(self, changes: Floats, in_band: Mask, is_strong: bool) -> None:
        """Takes a window's `changes` (rows, channels). The model describes the channels that are `in_band`.

        Motion that `is_strong` may be an earthquake, whose shapes are its own. So each spell counts once.
        """
        state, is_acceleration = self._state, self._is_acceleration
        present = np.isfinite(changes.sum(axis=0))
        changes = np.where(present, changes, 0)
        rows, sums = max(round(_SMOOTHING_S / self._step_s), 1), changes.cumsum(axis=0)
        smoothed = _moments((sums[rows:] - sums[:-rows]) / rows)
        static = _outcome(
            smoothed, self._expected, present & ~is_acceleration, state.is_flagged, by_sign=True
        )

        moments = _moments(changes * is_acceleration)
        learned = state.moments + np.diag(_RIDGE * np.diag(state.moments) + 1)
        vibration = _outcome(moments, learned, present & is_acceleration, state.is_flagged, by_sign=False)

        failed = (static.failed & in_band) | vibration.failed
        is_repeat = state.failed_in_spell & is_strong
        state.failed_in_spell = (state.failed_in_spell | failed) & is_strong
        decay = np.exp(-len(changes) * self._step_s / _MEMORY_S)
        state.evidence *= decay
        outcome = 1.0 * (failed & ~is_repeat) - (static.passed | vibration.passed)
        cusum(state.is_flagged, state.evidence, MOST_EVIDENCE * outcome)
        sound = present & is_acceleration & ~(state.is_flagged | failed)
        if _test(moments[np.ix_(sound, sound)], learned[np.ix_(sound, sound)], by_sign=False)[0].any():
            state.doubted += 1
            if state.doubted % _DOUBTED_WINDOWS:
                return
        # A channel that is missing or in doubt is replaced by what the others imply, and so teaches nothing.
        weights = np.linalg.solve(learned[np.ix_(sound, sound)], learned[sound])
        state.moments = decay * state.moments + weights.T @ moments[np.ix_(sound, sound)] @ weights


def _moments(values: Floats) -> Floats:
    return values.T @ values / len(values)


def _outcome(moments: Floats, covariance: Floats, present: Mask, flagged: Mask, by_sign: bool) -> Outcome:
    """Tests the channels that are not flagged together, and then each flagged one against those."""
    failed, passed = np.zeros((2, len(present)), bool)
    trusted = present & ~flagged
    for extra in (None, *np.flatnonzero(present & flagged)):
        is_extra = np.arange(len(present)) == extra
        used = trusted | is_extra
        if np.count_nonzero(used) > 2:
            found, among = np.zeros((2, len(present)), bool), np.ix_(used, used)
            found[:, used] = _test(moments[among], covariance[among], by_sign)
            if found[0].any():
                found[0, used] &= _is_culprit(moments[among], np.asarray(np.linalg.inv(covariance[among])))
            judged = used if extra is None else is_extra
            failed[judged], passed[judged] = found[:, judged]
    return Outcome(failed, passed)


def _test(moments: Floats, covariance: Floats, by_sign: bool) -> tuple[Mask, Mask]:
    """Which channels correlate too little with what the others imply, and which correlate well."""
    precision = np.asarray(np.linalg.inv(covariance))
    own = np.diag(precision)
    weights = np.eye(len(own)) - precision / own[:, None]  # row i gives what the others imply for channel i
    crossed = weights @ moments
    reading, cross, implied = moments.diagonal(), crossed.diagonal(), np.vecdot(crossed, weights)
    correlation = cross / np.sqrt(reading * implied + 1e-300)
    unexplained = 1 / (own * np.diag(covariance))
    # A change holds the noise of two readings, of the channel itself and of each that implies it.
    noise = (2 + 2 * np.sum(weights**2, axis=1)) / (reading + 1e-300)
    least = np.sqrt(np.maximum(1 - _UNEXPLAINED_FACTOR * (unexplained + noise), _UNRELATED**2))
    failed = (1 - unexplained > _LEAST_EXPLAINED) & (correlation < (-_AGREEING if by_sign else least))
    failed &= implied > _LEAST_IMPLIED_SHARE * reading
    return failed, (correlation > _AGREEING) & ~failed


def _is_culprit(moments: Floats, precision: Floats) -> Mask:
    """The channel with the largest misfit, if leaving it out removes most of the others' too."""
    misfits = _misfits(moments, precision)
    runner_up, worst = misfits.argsort()[-2:]
    without = precision - np.outer(precision[worst], precision[worst]) / precision[worst, worst]
    rest = np.ix_(*[np.arange(len(misfits)) != worst] * 2)
    left = _misfits(moments[rest], without[rest]).max()
    is_clear = left < _MOST_MISFIT_LEFT * misfits[worst] and misfits[worst] - misfits[runner_up] > left / 2
    return np.asarray((misfits == misfits[worst]) & is_clear)


def _misfits(moments: Floats, precision: Floats) -> Floats:
    return np.asarray(np.sum(precision @ moments * precision, axis=1) / np.diag(precision))
