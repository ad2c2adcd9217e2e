"""Leave-one-out tests: each channel against what all the others imply, given their covariance.

With P the inverse of the covariance of the readings x, the conditional mean of channel i given the others is
xᵢ − (P x)ᵢ / Pᵢᵢ, and its conditional standard deviation is 1 / √Pᵢᵢ. A faulty channel spoils what is implied
for its neighbours, so the worst channel is removed before the rest are judged (backward elimination).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streams.block import Floats, Mask
from streams.quality.covariance import Covariance
from streams.quality.gain_errors import (
    SOUND_TOLERANCE,
    WINDOW_COHERENCE,
    WITHHOLD_TOLERANCE,
    GainRegression,
    is_corroborated,
)

# A gain is judged only where the others are expected to explain this fraction of the channel's variance.
_MIN_EXPLAINED = 0.8
# A level is sound within the first of these, and deviates beyond the second. The test divides them midway.
SOUND_SIGMAS, DEVIANT_SIGMAS = 3.0, 9.0
# If more channels than this fail at once, it is the covariance that is wrong.
_MAX_FAULTS = 8
FOLLOWED_SHARE = 0.3  # a neighbour that has moved by less than this share of a change has not followed it


@dataclass(frozen=True, eq=False)
class Outcome:
    """The outcome of a test for each channel. A channel that neither failed nor passed gave no evidence."""

    failed: Mask
    passed: Mask


# A test takes the inverse covariance of the channels in use, and the mask of those channels. For each of
# them it returns whether it failed, whether it passed, and the size of its residual.
_Test = Callable[[Floats, Mask], tuple[Mask, Mask, Floats]]


def check_gains(changes: Floats, covariance: Covariance, flagged: Mask, peers: Mask | None) -> Outcome:
    """Tests each channel's sign and gain, from `changes` (rows, channels) that should have this `covariance`.

    Each channel is in units of its noise. Channels that are already `flagged` imply nothing for the others.
    For `peers`, see `consistency.ChannelCovariance`.
    """
    moments, variance = changes.T @ changes / len(changes), covariance.matrix.diagonal()

    def test(precision: Floats, used: Mask) -> tuple[Mask, Mask, Floats]:
        own_precision, used_moments = np.diag(precision), moments[used][:, used]
        # Row i of `weights` gives the value that the other channels imply for channel i.
        weights = np.eye(len(own_precision)) - precision / own_precision[:, None]
        cross_moments = weights @ used_moments
        gain = GainRegression(
            reading_power=np.diag(used_moments),
            implied_power=np.sum(cross_moments * weights, axis=1),
            cross_power=np.diag(cross_moments),
        )
        predictable = 1 - 1 / (own_precision * variance[used]) > _MIN_EXPLAINED
        coherent = predictable & gain.is_coherent(WINDOW_COHERENCE)
        # A change holds the noise of two readings, of the channel itself and of each that implies it.
        noise_power = 2 + 2 * np.sum(weights**2, axis=1)
        failed = coherent & gain.is_outside(WITHHOLD_TOLERANCE)
        failed |= predictable & gain.is_unresponsive(noise_power)
        if peers is not None:
            numbers, powers = np.flatnonzero(used), (np.diag(moments), variance)
            for row in np.flatnonzero(failed & np.diag(peers)[used]):
                sign = np.sign(gain.cross_power[row]) if coherent[row] else 1
                found = sign * np.sqrt(gain.reading_power[row] / gain.implied_power[row])
                failed[row] = is_corroborated(found, numbers[row], *powers, peers[numbers[row]] & used)
        passed = coherent & ~gain.is_outside(SOUND_TOLERANCE)
        residual_power = gain.reading_power - 2 * gain.cross_power + gain.implied_power
        return failed, passed, residual_power * own_precision

    return _eliminate(test, covariance, np.isfinite(moments.diagonal()), flagged)


def level_sigmas(
    means: Floats, covariance: Covariance, flagged: Mask, peers: Mask | bool = True
) -> tuple[Floats, Mask]:
    """Each channel's residual in standard deviations, or NaN, and the channels that imply the others.

    A load or a movement beyond the prior enlarges the residuals of all the `peers`. So they are studentised,
    by the mean square of those among them that are trusted.
    """
    trusted = np.isfinite(means) & ~flagged
    for _ in range(_MAX_FAULTS + 1):
        precision = covariance.precision(trusted)
        own = np.abs(precision @ means[trusted]) / np.sqrt(precision.diagonal())
        if not np.count_nonzero(own >= (SOUND_SIGMAS + DEVIANT_SIGMAS) / 2):
            break
        trusted[np.flatnonzero(trusted)[own.argmax()]] = False
    else:
        return np.full(len(means), np.nan), trusted
    sigmas = np.full(len(means), np.nan)
    sigmas[trusted] = own
    if np.count_nonzero(others := np.isfinite(means) & ~trusted):
        residual, std = residual_from(means, covariance, trusted, others)
        sigmas[others] = np.abs(residual) / std
    of_peers = sigmas[trusted & peers]
    scale = math.sqrt(of_peers @ of_peers / max(len(of_peers), 1))
    return sigmas / np.where(peers, max(scale, 1), 1), trusted


def neighbours_stand_still(
    channel: int, means: Floats, covariance: Covariance, noise: Floats, neighbours: Mask, trusted: Mask
) -> bool:
    """Whether a position has `neighbours`, and each lies where the `trusted` sensors beyond them imply."""
    neighbours = neighbours & np.isfinite(means)
    compared, residual_m = neighbours | (np.arange(len(means)) == channel), np.zeros(len(means))
    residual_m[compared], _ = residual_from(means, covariance, trusted & ~compared, compared)
    residual_m *= noise * np.sign(residual_m[channel])
    return bool(neighbours.any() and (residual_m[neighbours] < FOLLOWED_SHARE * residual_m[channel]).all())


def residual_from(means: Floats, covariance: Covariance, given: Mask, wanted: Mask) -> tuple[Floats, Floats]:
    """The `wanted` channels less what the `given` ones imply for them, and the standard deviation of that."""
    cross = covariance.matrix[given][:, wanted]
    weights = np.linalg.solve(covariance.matrix[given][:, given], cross)
    variance = covariance.matrix.diagonal()[wanted] - np.sum(weights * cross, axis=0)
    return means[wanted] - means[given] @ weights, np.sqrt(np.maximum(variance, 1e-12))


def _eliminate(test: _Test, covariance: Covariance, present: Mask, flagged: Mask) -> Outcome:
    """Removes the worst channel until none fails, and then tests each removed channel against the rest."""
    failed, passed = np.zeros((2, len(present)), bool)

    def run_on(used: Mask) -> Floats:
        results = np.zeros((3, len(used)))
        if used.any():
            results[:, used] = test(covariance.precision(used), used)
        return results

    trusted = present & ~flagged
    for _ in range(_MAX_FAULTS + 1):
        failing, passing, residual = run_on(trusted)
        if not failing.any():
            break
        trusted[np.argmax(failing * residual)] = False
    else:
        return Outcome(failed, passed)
    passed |= passing > 0
    for channel in np.flatnonzero(present & ~trusted):
        with_channel = trusted | (np.arange(len(present)) == channel)
        failed[channel], passed[channel], _ = run_on(with_channel)[:, channel]
    return Outcome(failed, passed)
